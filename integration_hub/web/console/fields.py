"""The types of what forms and addresses bring."""

from datetime import date
from typing import Annotated, Any

from annotated_types import Ge, Le, MaxLen
from pydantic import AfterValidator, BeforeValidator

PAGE = 50  # Rows.


def _storable(text: str) -> str:
    if "\0" in text:
        raise ValueError("this holds a NUL character")
    return text


def _blank_is_none(value: Any) -> Any:
    return value or None


Id = Annotated[int, Ge(0), Le(2**63 - 1)]
Text = Annotated[str, MaxLen(1000), AfterValidator(_storable)]
Typed = Annotated[Text, AfterValidator(str.strip)]  # A pasted number often brings a space along.
Day = Annotated[
    Annotated[date, Ge(date(1970, 1, 2)), Le(date(9998, 1, 1))] | None, BeforeValidator(_blank_is_none)
]
