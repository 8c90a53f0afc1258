"""A field: where its value comes from, what is done to it, and its type."""

import re
from collections.abc import Callable, Iterator
from decimal import Decimal
from typing import Annotated, Any, ClassVar, Literal, NamedTuple, Self

import pydantic
from pydantic import AfterValidator, BeforeValidator, PositiveInt, model_validator

from integration_hub.config.base import LookupId, Model, OneOrMany, TimeZone, suggest
from integration_hub.config.code import FunctionName
from integration_hub.config.mapping import formulas
from integration_hub.config.mapping.conditions import Condition, From, Regex, is_of_message
from integration_hub.config.mapping.formats import Character, Marks
from integration_hub.config.mapping.literals import MAX_PLACES, FieldType, literal
from integration_hub.config.mapping.paths import span
from integration_hub.config.mapping.patterns import UNIX, date_pattern
from integration_hub.config.problems import KeyPath
from integration_hub.config.spellings import or_text, typed_as

Several = Literal["error", "first", "last", "join"]  # What to do when a source matches more than once.
Places = Annotated[int, pydantic.Field(ge=0, le=MAX_PLACES)]

POSITION = "_position"  # As a source, the number of a row within its parent, from 1.

_NUMBERS = ("integer", "decimal")
_APPLIES_TO = {
    "decimal": _NUMBERS,
    "thousands": _NUMBERS,
    "implied_decimals": ("decimal",),
    "multiplier": _NUMBERS,
    "negative_if": _NUMBERS,
    "formula": _NUMBERS,
    "round": (*_NUMBERS, "datetime"),
    "time_zone": ("date", "datetime"),
    "format": ("date", "datetime", "blob"),
    "max_length": ("text", "blob"),
}
_ORIGINS = ("from_", "value", "field", "join", "formula", "function")


def short_for(key: str) -> BeforeValidator:
    return BeforeValidator(
        or_text(lambda value: {key: str(value)} if isinstance(value, str | int) else value)
    )


def parsed_by(parse: Callable[[str], object]) -> AfterValidator:
    def check(text: str) -> str:
        parse(text)
        return text

    return AfterValidator(check)


class Source(NamedTuple):
    """One thing to read from a payload. `record`, `header` and `line` choose another record."""

    path: str
    record: Condition | None = None
    header: Condition | None = None
    line: int | None = None
    several: Several = "error"
    separator: str = " "


class Lookup(Model):
    table: LookupId  # A CSV file in definitions/lookups, without its ending.
    key: str | None = None  # The column with the partner's code. By default, the first.
    value: str | None = None  # The column with its replacement. By default, the second.
    # For a code without an entry: an error, the code itself, or the field's default.
    missing: Literal["error", "keep", "default"] = "error"


class Pad(Model):
    width: Annotated[int, pydantic.Field(gt=0, le=10_000)]  # The length to reach.
    with_: Character = pydantic.Field("0", alias="with")  # The character to fill with.
    side: Literal["left", "right"] = "left"  # Where it goes.


class Replace(Model):
    find: Annotated[str, pydantic.Field(min_length=1)]  # The text to replace.
    with_: str = pydantic.Field("", alias="with")  # What takes its place.


class RegexReplace(Model):
    find: Regex  # A regular expression, in Python's syntax.
    with_: str = pydantic.Field("", alias="with")  # What takes its place, with \1 for the first group.

    @model_validator(mode="after")
    def _groups_exist(self) -> Self:
        try:
            re.sub(self.find, self.with_, "")
        except (re.error, IndexError) as error:
            raise ValueError(f"with does not fit the expression: {error}.") from None
        return self


class Transformation(Model):
    case: Literal["upper", "lower", "title"] | None = None  # Changes the letter case.
    # The characters to take off both ends. Empty text means white space.
    trim: str | None = None
    # Keeps these positions, inclusive and from 1, such as 4-6.
    substring: Annotated[str, parsed_by(span)] | None = None
    pad: Annotated[Pad, short_for("width")] | None = None  # Fills to a width.
    replace: Replace | None = None  # Replaces text.
    regex: RegexReplace | None = None  # Replaces the matches of a regular expression.
    extract: Regex | None = None  # Keeps a regular expression's first group.
    lookup: Annotated[Lookup, short_for("table")] | None = None  # Replaces the value through a code table.
    function: FunctionName | None = None  # Your module:function, called with the text.

    @model_validator(mode="after")
    def _one_step(self) -> Self:
        if sum(value is not None for _, value in self) != 1:
            raise ValueError("give each transformation its own entry in the list.")
        return self


_WORDS = {"trim": {"trim": ""}} | {case: {"case": case} for case in ("upper", "lower", "title")}


@typed_as(lambda read: [{"enum": list(_WORDS)}, read])
def _named_step(value: Any) -> Any:
    if isinstance(value, str) and value not in _WORDS:
        raise ValueError(f"'{value}' is not a transformation that stands alone. {suggest(value, _WORDS)}")
    return _WORDS[value] if isinstance(value, str) else value


class Origin(Model):
    # A path, a column, a span of positions, _position or $message.NAME.
    from_: From | None = pydantic.Field(None, alias="from")
    value: str | None = None  # A constant.
    # Another field, of this row or of a parent.
    field: str | None = None
    join: tuple[str, ...] | None = None  # Several fields as text, leaving out empty ones.
    separator: str = " "  # What stands between joined values.
    # Exact arithmetic on fields, such as quantity * price.
    formula: Annotated[str, parsed_by(formulas.formula)] | None = None
    function: FunctionName | None = None  # Your module:function, from definitions/code.
    arguments: OneOrMany[str] = ()  # The fields to call it with.

    @model_validator(mode="after")
    def _one_origin(self) -> Self:
        count = sum(getattr(self, key) is not None for key in _ORIGINS)
        if count > 1 or not (count or getattr(self, "cases", None)):
            raise ValueError("give exactly one of: from, value, field, join, formula, function.")
        if bool(self.function) != bool(self.arguments):
            raise ValueError("function goes together with arguments, the fields to call it with.")
        if self.join == ():
            raise ValueError("join lists the fields to join.")
        return self


class Case(Origin):
    when: Condition  # This case gives the value if this holds.


class Field(Origin, Marks):
    computes_position: ClassVar[bool] = True  # False where the rows supply POSITION as a column.

    # The first case that holds gives the value; failing all, the field's own origin does.
    cases: tuple[Case, ...] = ()
    record: Condition | None = None  # Reads the record that follows this row and meets this condition.
    header: Condition | None = None  # Reads the last such record before this row.
    line: PositiveInt | None = None  # Reads the record at this line. Only under file.
    several: Several = "error"  # What to take when from matches more than once.
    trim: bool | None = None  # Drops spaces around the value. By default, except around text in JSON.
    null_if: OneOrMany[str] = ()  # Text that stands for no value.
    # Steps that work on the text, in order.
    transform: OneOrMany[Annotated[Transformation, BeforeValidator(_named_step)]] = ()
    # Replaces the value through a code table, as the last step.
    lookup: Annotated[Lookup, short_for("table")] | None = None
    type: FieldType = "text"  # What the text is read as.
    format: str | None = None  # A date pattern, unix or unix_ms. For a blob, text or base64.
    time_zone: TimeZone | None = None  # Overrides the mapping's.
    implied_decimals: Places | None = None  # How many of the last digits are decimal places.
    multiplier: Annotated[Decimal, pydantic.Field(max_digits=38)] | None = None  # Scales the number.
    negative_if: Condition | None = None  # Reverses the sign when this holds.
    round: Places | None = None  # Rounds to this many places. Nothing else rounds.
    # How round rounds. up is away from zero.
    rounding: Literal["half_up", "half_even", "up", "down"] = "half_up"
    max_length: PositiveInt | None = None  # A longer value is an error.
    required: bool = False  # An empty value is an error.
    default: str | None = None  # The value of an empty field, written as 1234.5 or 2027-01-31.
    # False for a field that only serves other fields and checks.
    keep: bool = True

    @model_validator(mode="before")
    @classmethod
    def _formulas_are_decimal(cls, data: Any) -> Any:
        return {"type": "decimal"} | data if isinstance(data, dict) and "formula" in data else data

    @model_validator(mode="after")
    def _settings_fit_the_type(self) -> Self:
        for key, types in _APPLIES_TO.items():
            if getattr(self, key) is not None and self.type not in types:
                raise ValueError(f"{key} needs type: {' or '.join(types)}, and this field is {self.type}.")
        if self.type == "blob" and self.format not in (None, "text", "base64"):
            raise ValueError("the format of a blob is text or base64.")
        if self.type != "blob" and self.format and self.format not in UNIX:
            date_pattern(self.format)
        if sum(scope is not None for scope in (self.record, self.header, self.line)) > 1:
            raise ValueError("give only one of: record, header, line.")
        if self.several == "join" and self.type not in ("text", "blob"):
            raise ValueError(f"several: join makes text, and this field is {self.type}.")
        constants = [self.default, *(origin.value for _, origin in self.origins() if not self.steps)]
        for constant in filter(None, constants):
            literal(constant, self.type)
        return self

    @property
    def steps(self) -> tuple[Transformation, ...]:
        if self.lookup:
            return (*self.transform, Transformation.model_construct(lookup=self.lookup))
        return self.transform

    def source(self, path: str) -> Source:
        return Source(path, self.record, self.header, self.line, self.several, self.separator)

    def origins(self) -> Iterator[tuple[KeyPath, Origin]]:
        yield (), self
        for index, case in enumerate(self.cases):
            yield ("cases", index), case

    def tests(self) -> Iterator[tuple[KeyPath, Condition]]:
        for index, case in enumerate(self.cases):
            yield from case.when.tests(("cases", index, "when"))
        if self.negative_if:
            yield from self.negative_if.tests(("negative_if",))

    def is_position(self, path: str | None) -> bool:
        return self.computes_position and path == POSITION

    @property
    def reads_position(self) -> bool:
        return any(self.is_position(reader.from_) for _, reader in self._list_readers())

    def _list_readers(self) -> list[tuple[KeyPath, Origin | Condition]]:
        return [*self.origins(), *self.tests()]

    def sources(self) -> Iterator[tuple[KeyPath, Source]]:
        for at, reader in self._list_readers():
            if reader.from_ is not None and not (
                is_of_message(reader.from_) or self.is_position(reader.from_)
            ):
                yield (*at, "from"), self.source(reader.from_)

    def inputs(self) -> Iterator[tuple[KeyPath, str | formulas.Total]]:
        """The other fields and the totals that this field is made from."""
        for at, origin in self.origins():
            if origin.field:
                yield (*at, "field"), origin.field
            yield from (((*at, "join"), name) for name in origin.join or ())
            yield from (((*at, "arguments"), name) for name in origin.arguments)
            if origin.formula:
                yield from (((*at, "formula"), x) for x in formulas.inputs(formulas.formula(origin.formula)))
        yield from (((*at, "field"), test.field) for at, test in self.tests() if test.field)
