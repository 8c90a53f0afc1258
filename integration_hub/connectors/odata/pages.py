"""A page of JSON rows, as a typed Arrow table."""

import codecs
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, date, datetime, time, timedelta
from decimal import Context, Decimal
from functools import cached_property
from typing import Annotated, Any

import msgspec
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.json

from integration_hub.connectors.http.answer import Answer, exact_json
from integration_hub.connectors.odata.metadata import DOUBLE_TYPES, EntitySet, Property, decode_member
from integration_hub.errors import DataError, SetupError

_Digits = Annotated[str, msgspec.Meta(pattern=r"^[0-9]{1,18}$")]
_UNFIT = (pa.ArrowException, ValueError, TypeError, ArithmeticError)
_DOUBLE_SCALE = 20
_TIME_OF_DAY = r"T([01]\d|2[0-3]):[0-5]\d:[0-5]\d(\.\d+)?(Z|[+-]\d\d:\d\d)?$"


class Envelope(msgspec.Struct):
    value: list[msgspec.Raw]
    link: str | None = msgspec.field(default=None, name="@odata.nextLink")
    v3_link: str | None = msgspec.field(default=None, name="odata.nextLink")
    short_link: str | None = msgspec.field(default=None, name="@nextLink")
    count: int | None = msgspec.field(default=None, name="@odata.count")
    v3_count: int | _Digits | None = msgspec.field(default=None, name="odata.count")

    @property
    def next_link(self) -> str | None:
        return self.link or self.v3_link or self.short_link


_ENVELOPE = msgspec.json.Decoder(Envelope)


def one_line(content: bytes) -> bytes:
    content = content.removeprefix(codecs.BOM_UTF8)
    # JSON has line ends only between tokens.
    return content.translate(None, b"\r\n") if b"\n" in content or b"\r" in content else content


def split(content: bytes) -> Envelope:
    """The rows, each still as bytes and on one line. Raises ValueError on anything but a whole page."""
    return _ENVELOPE.decode(one_line(content))


@dataclass(frozen=True)
class Layout:
    """What a read asks for, and so how its rows are parsed."""

    entity: EntitySet
    select: Sequence[str] | None
    children: Sequence[str]
    empty_date: date  # The ERP's way to write "no date".

    @cached_property
    def schema(self) -> pa.Schema:
        return self.entity.schema(self.select, self.children)

    def parse(self, rows: Sequence[msgspec.Raw]) -> pa.Table:
        if not rows:
            return self.schema.empty_table()
        try:
            return self._typed(self._read(b"\n".join(rows)))
        except _UNFIT:
            # Arrow's reader takes no row over 1 MB and no quoted integer, and does not say where it failed.
            return self._parse_slowly([_round_doubles(self.entity, exact_json(row)) for row in rows])

    @cached_property
    def _wire(self) -> pa.Schema:
        return pa.schema([(column.name, _wire_type(column.type)) for column in self.schema])

    def _read(self, lines: bytes) -> pa.Table:
        return pyarrow.json.read_json(
            pa.BufferReader(lines),
            pyarrow.json.ReadOptions(use_threads=False, block_size=min(len(lines) + 1, 2**30)),
            pyarrow.json.ParseOptions(explicit_schema=self._wire, unexpected_field_behavior="ignore"),
        )

    def _typed(self, table: pa.Table) -> pa.Table:
        columns = [
            self._column(
                self.entity, name, column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()
            )
            for name, column in zip(table.column_names, table.columns, strict=True)
        ]
        return pa.Table.from_arrays(columns, schema=self.schema)

    def _column(self, entity: EntitySet, name: str, values: pa.Array) -> pa.Array:
        if name in entity.properties:
            return self._values(entity.properties[name], values, is_key=name in entity.key)
        child = entity.children[name]
        rows = values.values if child.many else values
        parts = zip(child.rows.properties, rows.flatten(), strict=True)
        columns = [self._column(child.rows, part, column) for part, column in parts]
        rows = pa.StructArray.from_arrays(columns, list(child.rows.properties), mask=rows.is_null())
        return pa.ListArray.from_arrays(values.offsets, rows, mask=values.is_null()) if child.many else rows

    def _values(self, declared: Property, values: pa.Array, *, is_key: bool) -> pa.Array:
        """A key is never truncated: two rows could come to share it, and no filter would match it."""
        match declared.kind:
            case "decimal":
                return values.cast(declared.arrow_type)
            case "enum" if any(decode_member(member) != member for member in declared.members):
                coded = values.dictionary_encode()
                names = pa.array(map(decode_member, coded.dictionary.to_pylist()), pa.string())
                return names.take(coded.indices)
            case "date":
                return _without(
                    _dates(values, declared.ignores_time and not is_key), self.empty_date, self.empty_date
                )
            case "instant":
                midnight = datetime.combine(self.empty_date, time(), UTC)
                return _without(_instants(values, not is_key), midnight, midnight + timedelta(hours=12))
        return values

    def _parse_slowly(self, rows: list[Any]) -> pa.Table:
        try:
            plain = [_plain(row, pa.struct(self.schema)) for row in rows]
            return self._typed(pa.Table.from_pylist(plain, self._wire))
        except _UNFIT as error:
            if len(rows) > 1:
                half = len(rows) // 2
                return pa.concat_tables([self._parse_slowly(rows[:half]), self._parse_slowly(rows[half:])])
            raise DataError(
                self._unfit(self.entity, self.schema, rows[0]) or f"{self.entity.name}: {error}."
            ) from None

    def _unfit(self, entity: EntitySet, schema: pa.Schema, row: Any) -> str | None:
        """Names the first value of the row that does not fit."""
        if not isinstance(row, dict):
            return f"{entity.name}: expected a JSON object for each row, and received {row!r:.80}."
        place = f"{entity.name}({', '.join(f'{part}={row[part]}' for part in entity.key if part in row)})"
        for column in schema:
            value = row.get(column.name)
            try:
                self._column(
                    entity, column.name, pa.array([_plain(value, column.type)], _wire_type(column.type))
                )
            except _UNFIT:
                if (child := entity.children.get(column.name)) is None:
                    return f"{place}: {column.name} is {str(value)[:80]}, which does not fit {column.type}."
                for line in value if isinstance(value, list) else [value]:
                    if problem := self._unfit(child.rows, child.rows.schema(), line):
                        return f"{place}: {problem}"
        return None


class Page:
    """Rows of one answer. They are parsed when `table` is first used, in the thread that uses it."""

    def __init__(
        self, layout: Layout, rows: Sequence[msgspec.Raw], answer: Answer, resume: str | None
    ) -> None:
        self.resume = resume  # Continues after this page. None on the last.
        self._layout = layout
        self._count = len(rows)
        self._content: Any = rows
        self._date = answer.date
        self._seconds = int(answer.seconds)

    @property
    def num_rows(self) -> int:
        return self._count

    @property
    def table(self) -> pa.Table:
        # The table replaces the raw rows, which frees them.
        content = self._content
        if not isinstance(content, pa.Table):
            content = self._content = self._layout.parse(content)
        return content

    @property
    def served_at(self) -> datetime:
        """The ERP's clock when it began on this page: changes made while it worked may be missing."""
        if self._date is None:
            raise SetupError(
                "The ERP sends no Date header, so its time is unknown. Let the proxy pass it on."
            )
        return self._date - timedelta(seconds=self._seconds)


def _wire_type(wanted: pa.DataType) -> pa.DataType:
    if pa.types.is_list(wanted):
        return pa.list_(_wire_type(wanted.value_type))
    if pa.types.is_struct(wanted):
        return pa.struct([(part.name, _wire_type(part.type)) for part in wanted])
    if pa.types.is_decimal(wanted):
        # Read at its own width, a value that is too large wraps silently. Narrowing raises.
        return pa.decimal256(76, wanted.scale)
    return pa.string() if pa.types.is_temporal(wanted) else wanted


def _plain(value: Any, wanted: pa.DataType) -> Any:
    """A decoded JSON value as Arrow takes it for the wire type."""
    if value is None:
        return None
    if pa.types.is_list(wanted) and isinstance(value, list):
        return [_plain(item, wanted.value_type) for item in value]
    if pa.types.is_struct(wanted) and isinstance(value, dict):
        return {part.name: _plain(value.get(part.name), part.type) for part in wanted}
    if isinstance(value, bool | list | dict):
        return value
    if pa.types.is_floating(wanted):
        return float(value)  # OData sends INF, -INF and NaN as strings.
    if pa.types.is_decimal(wanted) or pa.types.is_integer(wanted):
        number = Decimal(value)
        if not number.is_finite() or (number and abs(number.adjusted()) > 38):
            raise ValueError("out of range")
        if pa.types.is_decimal(wanted):
            return number or Decimal(0)
        if number != int(number):
            raise ValueError("not whole")
        return int(number)
    return str(value)


def _round_doubles(entity: EntitySet, row: Any) -> Any:
    """Where a double holds an amount, digits past the decimal column's scale are floating-point error."""
    if isinstance(row, list):
        return [_round_doubles(entity, item) for item in row]
    for name, value in row.items() if isinstance(row, dict) else ():
        if isinstance(value, list | dict) and name in entity.children:
            row[name] = _round_doubles(entity.children[name].rows, value)
        elif isinstance(value, Decimal) and value.adjusted() < 0 and name not in entity.key:
            declared = entity.properties.get(name)
            if declared and declared.type in DOUBLE_TYPES and not declared.is_float:
                row[name] = value.quantize(Decimal(f"1e-{_DOUBLE_SCALE}"), context=Context(prec=38))
    return row


def _dates(text: pa.Array, ignores_time: bool) -> pa.Array:
    try:
        return text.cast(pa.date32())
    except pa.ArrowInvalid:
        # Dates that travel as instants: at noon from Finance & Operations, at midnight from SAP.
        time_of_day = _TIME_OF_DAY if ignores_time else r"T(00|12):00:00(\.0+)?Z?$"
        return pc.replace_substring_regex(text, time_of_day, "").cast(pa.date32())


def _instants(text: pa.Array, truncates: bool) -> pa.Array:
    try:
        return text.cast(pa.timestamp("us", "UTC"))
    except pa.ArrowInvalid:
        extra_digits = r"(\.\d{6})\d+" if truncates else r"(\.\d{6})0+($|\D)"
        return pc.replace_substring_regex(text, extra_digits, r"\1" if truncates else r"\1\2").cast(
            pa.timestamp("us", "UTC")
        )


def _without(values: pa.Array, *empty: date) -> pa.Array:
    pc.min_max(values).as_py()  # Raises for a year that Arrow takes and Python cannot hold.
    is_empty = pc.is_in(values, pa.array(empty, values.type))
    return pc.if_else(is_empty, pa.scalar(None, values.type), values) if is_empty.true_count else values
