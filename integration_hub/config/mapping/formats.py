"""The settings of each format."""

from typing import Annotated, Any, Literal, Self

import pydantic
from pydantic import AfterValidator, BeforeValidator, PositiveInt, model_validator

from integration_hub.config.base import Model
from integration_hub.config.spellings import or_type


def _known_encoding(name: str) -> str:
    try:
        b"\0\0\0\0".decode(name)
    except LookupError, ValueError:
        raise ValueError(f"'{name}' is not an encoding. Common ones: utf-8, utf-16, cp1252, cp850.") from None
    return name


def _one_character(text: str) -> str:
    text = "\t" if text in ("tab", r"\t") else text
    if len(text) != 1 or text in "\r\n":
        raise ValueError("expected one character, or the word tab.")
    return text


def _header(value: Any) -> Any:
    if isinstance(value, str) and value.isdecimal() and int(value):
        return int(value)
    if isinstance(value, int):
        return value
    if (word := str(value).lower()) in ("true", "yes", "false", "no"):
        return word in ("true", "yes")
    raise ValueError("expected true, false or the number of the header's line.")


Encoding = Annotated[str, AfterValidator(_known_encoding)]
Character = Annotated[str, AfterValidator(_one_character)]
Header = Annotated[bool | int, BeforeValidator(_header)]


class Marks(Model):
    """How numbers are written."""

    decimal: Literal[".", ","] | None = None  # The decimal mark, for numbers that can be read two ways.
    thousands: Literal[".", ",", "'", " "] | None = None  # The mark between groups of digits.

    @model_validator(mode="after")
    def _marks_differ(self) -> Self:
        if self.decimal and self.decimal == self.thousands:
            raise ValueError("decimal and thousands must be different marks.")
        return self


class Xml(Marks):
    type: Literal["xml"]
    encoding: Encoding | None = None  # Overrides the encoding that the file declares.


class Json(Marks):
    """Also reads JSON Lines."""

    type: Literal["json", "jsonl"]
    encoding: Encoding = "utf-8"  # It is never guessed.


class Staged(Marks):
    type: Literal["staged"]


class Records(Marks):
    """A format that is a list of records."""

    # Whether a record that the mapping has no use for is an error.
    strict: bool = False


class Csv(Records):
    type: Literal["csv"]
    encoding: Encoding = "utf-8"  # It is never guessed.
    # One character, or tab. By default, the one under which the header appears.
    delimiter: Character | None = None
    quote: Annotated[str, pydantic.Field(max_length=1)] = '"'  # Empty text turns quoting off.
    header: Header = True  # Whether there is one, or the number of its line.

    @model_validator(mode="after")
    def _quote_differs(self) -> Self:
        if self.quote == self.delimiter or self.quote in ("\r", "\n"):
            raise ValueError("quote must differ from the delimiter and the line end.")
        return self


class Fixed(Records):
    type: Literal["fixed"]
    encoding: Encoding = "utf-8"  # It is never guessed.
    # For files whose records follow each other without line breaks.
    record_length: PositiveInt | None = None
    # What positions count. It matters where a character takes several bytes, as in UTF-8.
    positions: Literal["characters", "bytes"] = "characters"

    @model_validator(mode="after")
    def _check_positions(self) -> Self:
        if self.positions == "bytes" and (self.record_length or len("a".encode(self.encoding)) > 1):
            raise ValueError("positions: bytes needs line breaks, and an encoding with one byte for ASCII.")
        return self


class Excel(Records):
    type: Literal["excel"]
    sheet: str | None = None  # By default, the one visible sheet that has the mapping's columns.
    header: Header = True  # Whether there is one, or the number of its row.


@or_type
def short_for_type(value: Any) -> Any:
    return {"type": value} if isinstance(value, str) else value


Format = Annotated[
    Xml | Json | Csv | Fixed | Excel | Staged,
    pydantic.Field(discriminator="type"),
    BeforeValidator(short_for_type),
]
