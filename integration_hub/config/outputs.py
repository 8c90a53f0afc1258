"""The settings of each format that exports write."""

import codecs
import re
from datetime import UTC, datetime
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, PositiveInt, model_validator

from integration_hub.config.base import Model
from integration_hub.config.mapping.formats import Character, Encoding, short_for_type
from integration_hub.config.mapping.patterns import UNIX, format_instant
from integration_hub.config.spellings import or_type

MAX_RECORD = 10_000  # Positions in a fixed-width record.

_LETTER = r"A-Za-z_\u00c0-\u00d6\u00d8-\u00f6\u00f8-\u02ff\u0370-\u037d\u037f-\u1fff\u3001-\ud7ff"
_XML_NAME = re.compile(rf"[{_LETTER}][{_LETTER}0-9.-]*")


def writable_pattern(pattern: str) -> str:
    if pattern not in UNIX:
        format_instant(pattern, datetime.now(UTC))
    return pattern


def _xml_name(name: str) -> str:
    if not _XML_NAME.fullmatch(name) or name == "xmlns":
        raise ValueError(f"'{name}' is not a name in XML. Use letters, digits and _, with a letter first.")
    return name


def _sheet_name(name: str) -> str:
    if not re.fullmatch(r"(?!')[^\[\]:*?/\\\x00-\x1f]{1,31}(?<!')", name):
        raise ValueError("a sheet's name has 1 to 31 characters, without [ ] : * ? / or \\.")
    return name


Pattern = Annotated[str, Field(min_length=1), AfterValidator(writable_pattern)]
XmlName = Annotated[str, AfterValidator(_xml_name)]
Codec = Annotated[Encoding, AfterValidator(lambda name: codecs.lookup(name).name)]


class TextOutput(Model):
    """A format in which every value is spelt out."""

    date_format: Pattern | None = None  # A date pattern. By default, ISO 8601.
    datetime_format: Pattern | None = None  # A date pattern for instants. By default, ISO 8601 in UTC.
    encoding: Codec = "utf-8"  # utf-8-sig adds a byte order mark.


class RecordOutput(TextOutput):
    decimal: Literal[".", ","] = "."  # The decimal mark.
    line_end: Literal["crlf", "lf", "none"] = "crlf"  # What ends a record.

    @property
    def ending(self) -> str:
        return {"crlf": "\r\n", "lf": "\n", "none": ""}[self.line_end]


class CsvOutput(RecordOutput):
    type: Literal["csv"]
    delimiter: Character = ","  # One character, or tab.
    header: bool = True  # Whether the first line has the columns' names.
    quoting: Literal["needed", "all"] = "needed"  # Which values are quoted.
    line_end: Literal["crlf", "lf"] = "crlf"
    # Text that a spreadsheet would run gets a leading apostrophe, unless this is keep.
    formulas: Literal["defuse", "keep"] = "defuse"

    @model_validator(mode="after")
    def _usable_delimiter(self) -> Self:
        if self.delimiter == '"':
            raise ValueError("a quote cannot be the delimiter.")
        return self


class FixedOutput(RecordOutput):
    type: Literal["fixed"]
    # Shorter records are filled with spaces.
    record_length: Annotated[PositiveInt, Field(le=MAX_RECORD)] | None = None

    @model_validator(mode="after")
    def _records_can_be_told_apart(self) -> Self:
        if self.line_end == "none" and not self.record_length:
            raise ValueError("records without a line end need a record_length.")
        return self


class JsonOutput(TextOutput):
    type: Literal["json", "jsonl"]
    # As text, for a receiver that would read a number into a float.
    decimals: Literal["number", "text"] = "number"
    empty: Literal["write", "omit"] = "write"  # omit leaves out nulls.


class XmlOutput(TextOutput):
    type: Literal["xml"]
    root: XmlName = "Documents"  # The element around all documents, where no mapping names it.
    document: XmlName = "Document"  # The element around each, where no mapping names it.
    namespace: str | None = None  # The default namespace.
    # The namespace of each prefix.
    prefixes: dict[XmlName, Annotated[str, Field(min_length=1)]] = {}  # noqa: RUF012

    def check_name(self, name: str) -> None:
        *prefix, local = name.split(":", 1)
        _xml_name(local)
        if prefix and prefix[0] not in (*self.prefixes, "xml"):
            raise ValueError(f"the prefix '{prefix[0]}' has no namespace. Add it to the format's prefixes.")


class ExcelOutput(Model):
    type: Literal["excel"]
    sheet: Annotated[str, AfterValidator(_sheet_name)] = "Sheet1"  # The sheet's name.
    header: bool = True  # Whether the first row has the columns' names.


class ParquetOutput(Model):
    type: Literal["parquet"]
    compression: Literal["snappy", "zstd", "gzip", "none"] = "snappy"  # The codec of its pages.


@or_type
def _needs_no_mapping(value: Any) -> Any:
    value = short_for_type(value)
    if isinstance(value, dict) and value.get("type") == "fixed":
        raise ValueError("fixed width needs each field's positions. Name a mapping in place of format.")
    return value


Output = Annotated[
    CsvOutput | JsonOutput | XmlOutput | ExcelOutput | ParquetOutput,
    Field(discriminator="type"),
    BeforeValidator(_needs_no_mapping),
]
MappedOutput = Annotated[
    CsvOutput | FixedOutput | JsonOutput | XmlOutput | ExcelOutput | ParquetOutput,
    Field(discriminator="type"),
    BeforeValidator(short_for_type),
]
