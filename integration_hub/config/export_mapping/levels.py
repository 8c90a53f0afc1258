"""The fields and levels of an export mapping. They are those of imports, plus where and how to write."""

from typing import Annotated, Any, ClassVar, Literal, Self

import pydantic
from pydantic import model_validator

from integration_hub.config.base import Model
from integration_hub.config.mapping import Field, Level
from integration_hub.config.mapping.fields import Places
from integration_hub.config.mapping.formats import Character
from integration_hub.config.mapping.levels import ChildName
from integration_hub.config.outputs import MAX_RECORD, writable_pattern
from integration_hub.config.spellings import TEXT, Schema, typed_as, with_keys

TRAILER = "trailer"  # The record that follows a level's children.
SAME_ROW = "."  # As a child's `from`: its parent's own row.
NOW, POSITION = "_now", "_position"  # Columns that every source has.

_ORIGINS = {"from", "value", "field", "join", "formula", "function", "cases"}
_NUMBERS = ("integer", "decimal")
_APPLIES_TO = {
    "pattern": ("date", "datetime", "blob"),
    "mark": _NUMBERS,
    "grouping": _NUMBERS,
    "implied": _NUMBERS,
    "places": _NUMBERS,
    "sign": _NUMBERS,
}


class Style(Model):
    """Where a finished value goes, and how it is spelt."""

    to: str = ""  # A column, positions or a path. By default, the field's name.
    # The record that it is in. trailer follows the children.
    part: Annotated[str | None, pydantic.Field(alias="record")] = None
    # A date pattern, unix or unix_ms. For a blob, text or base64.
    pattern: Annotated[str | None, pydantic.Field(alias="format")] = None
    mark: Annotated[Literal[".", ","] | None, pydantic.Field(alias="decimal")] = None  # The decimal mark.
    # The mark between groups of digits.
    grouping: Annotated[Literal[".", ",", "'", " "] | None, pydantic.Field(alias="thousands")] = None
    # Exactly this many decimal places, without the mark.
    implied: Annotated[Places | None, pydantic.Field(alias="implied_decimals")] = None
    places: Places | None = None  # Exactly this many decimal places.
    sign: Literal["leading", "trailing"] | None = None  # Where a minus stands.
    # In CSV, the characters that the value is filled to. In fixed width, to says that.
    width: Annotated[int, pydantic.Field(gt=0, le=MAX_RECORD)] | None = None
    # Within its width. By default, numbers stand right and all else left.
    align: Literal["left", "right"] | None = None
    fill: Character | None = None  # What fills its width. By default, a space.
    quote: bool = False  # In CSV, puts this value in quotes even where it needs none.

    # Under these names the pipeline looks for how a value is spelt in a payload. Rows come typed.
    format: ClassVar[Any] = None
    decimal: ClassVar[Any] = None
    thousands: ClassVar[Any] = None
    implied_decimals: ClassVar[Any] = None
    record: ClassVar[Any] = None
    header: ClassVar[Any] = None
    line: ClassVar[Any] = None
    several: ClassVar[Any] = "error"


class ExportField(Style, Field):
    computes_position: ClassVar[bool] = False

    @model_validator(mode="after")
    def _style_fits_the_type(self) -> Self:
        for name, types in _APPLIES_TO.items():
            if getattr(self, name) is not None and self.type not in types:
                key = Style.model_fields[name].alias or name
                raise ValueError(f"{key} needs type: {' or '.join(types)}.")
        if self.type == "blob" and self.pattern not in (None, "text", "base64"):
            raise ValueError("the format of a blob is text or base64.")
        if self.type != "blob" and self.pattern:
            writable_pattern(self.pattern)
        if self.implied is not None and (self.mark or self.grouping or self.places is not None):
            raise ValueError("implied_decimals writes digits alone. Remove decimal, thousands and places.")
        if self.type in _NUMBERS and self.steps and (pad := self.steps[-1].pad) and pad.side == "left":
            raise ValueError(
                "a number is written without the padding of a transform. "
                "Use fill, and in CSV width, or else type: text."
            )
        return self


def _with_short_fields(read: Schema) -> list[Schema]:
    fields = read["properties"]["fields"]
    each = {"anyOf": [TEXT, {"type": "null"}, fields["additionalProperties"]]}
    return [with_keys(read, fields=fields | {"additionalProperties": each})]


class ExportLevel(Level):
    # By name. Text alone is short for to.
    fields: dict[str, ExportField] = {}  # type: ignore[assignment]  # noqa: RUF012
    children: dict[ChildName, ExportChild] = {}  # type: ignore[assignment]  # noqa: RUF012

    @model_validator(mode="before")
    @classmethod
    @typed_as(_with_short_fields)
    def _names_stand_in(cls, data: Any) -> Any:
        """A field's name is the column that it reads and the place that it goes, unless it says otherwise."""
        if not isinstance(data, dict) or not isinstance(data.get("fields"), dict):
            return data
        fields = {}
        for name, spec in data["fields"].items():
            spec = {"to": str(spec)} if isinstance(spec, str | int) else {} if spec is None else spec
            if isinstance(spec, dict):
                spec = {"to": name} | ({} if spec.keys() & _ORIGINS else {"from": name}) | spec
            fields[name] = spec
        return data | {"fields": fields}

    @property
    def written(self) -> dict[str, ExportField]:
        return {name: field for name, field in self.fields.items() if field.keep}

    @property
    def written_children(self) -> dict[str, ExportChild]:
        return {name: child for name, child in self.children.items() if child.keep}


class ExportChild(ExportLevel):
    # The source's child rows. By default, those of this child's name.
    from_: str | None = pydantic.Field(None, alias="from")
    # In XML and JSON, the parent's field that these rows precede. By default they follow all.
    before: str | None = None
    # False for rows that only serve totals.
    keep: bool = True
