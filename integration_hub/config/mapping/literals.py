"""The field types, and how a definition spells a constant of each."""

import re
from datetime import date, datetime
from decimal import Decimal
from typing import Literal

FieldType = Literal["text", "integer", "decimal", "boolean", "date", "datetime", "blob"]

MAX_DIGITS = 18  # Before the decimal mark.
MAX_PLACES = 20  # After it. Together they fill Arrow's 128-bit decimal.
BOOLEANS = dict.fromkeys(("true", "yes", "t", "y", "1"), True) | dict.fromkeys(
    ("false", "no", "f", "n", "0"), False
)

_EXAMPLES = {
    "integer": "12",
    "decimal": "1234.5",
    "boolean": "true",
    "date": "2027-01-31",
    "datetime": "2027-01-31T08:00:00Z",
}


def literal(text: str, kind: FieldType) -> object:
    """Constants are spelt one way, whatever marks and patterns the payload uses."""
    places = rf"(\.\d{{1,{MAX_PLACES}}})?" if kind == "decimal" else ""
    try:
        match kind:
            case "integer" | "decimal":
                if re.fullmatch(rf"-?\d{{1,{MAX_DIGITS}}}{places}", text, re.ASCII):
                    return Decimal(text)
            case "boolean":
                return BOOLEANS[text.lower()]
            case "date":
                return date.fromisoformat(text)
            case "datetime":
                return datetime.fromisoformat(text)
            case _:
                return text
    except KeyError, ValueError:
        pass
    raise ValueError(f"'{text}' is not of type {kind}. Write it like {_EXAMPLES[kind]}.")
