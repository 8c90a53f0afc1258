"""Arrow batches from a driver's rows, for databases that do not say what type a result column has.

Any row of a SQLite column may hold any type, so the types are known only after the last row. Batches
wait in a temporary file until then, which also ends the read, and frees its lock, as early as can be.
"""

import weakref
from collections.abc import Iterator, Sequence
from decimal import Decimal
from itertools import chain, zip_longest
from types import NoneType
from typing import Any
from zoneinfo import ZoneInfo

import pyarrow as pa
import pyarrow.compute as pc

from integration_hub.mapping.spool import BatchSpool
from integration_hub.mapping.writers.declared_types import SqlType, declare_type

FETCH_ROWS = 2_000
_BATCH_BYTES = 4 * 1024 * 1024
_EXACT_IN_FLOAT = 2**53


class Fetched:
    """A result's rows so far."""

    def __init__(self, names: Sequence[str]) -> None:
        self.names = names
        self.rows_at_once = FETCH_ROWS // 20 + 1  # Until their size is known.
        self._types: list[set[pa.DataType]] = [set() for _ in names]
        self._too_big_for_float: set[int] = set()
        self._non_numeric_columns: set[int] = set()
        self._spool = BatchSpool()
        weakref.finalize(self, self._spool.close)  # A read may fail, or be given up, at any point.

    def add_rows(self, rows: Sequence[Any]) -> None:
        values, width = list(chain.from_iterable(rows)), len(self.names)
        self.add([values[number::width] for number in range(width)])  # Quicker than zip(*rows).

    def add(self, values: Sequence[Sequence[Any]]) -> None:
        """Some rows, by column."""
        columns = list(map(_column, values))
        for number, column in enumerate(columns):
            self._types[number].add(column.type)
            if column.type == pa.int64() and not _fits_float(column):
                self._too_big_for_float.add(number)
            # Numbers that no single Arrow type holds exactly become text, but are still numbers.
            if number not in self._non_numeric_columns and not _is_numeric(column, values[number]):
                self._non_numeric_columns.add(number)
        batch = pa.RecordBatch.from_arrays(columns, self.names)
        self._spool.add(batch)
        size = batch.get_total_buffer_size() + 1
        self.rows_at_once = min(FETCH_ROWS, len(batch) * _BATCH_BYTES // size + 1)

    def batches(self, sql_types: Sequence[SqlType | None], time_zone: ZoneInfo) -> Iterator[pa.RecordBatch]:
        """At least one batch, all of one schema. `sql_types` has the columns' declared types, if known."""
        schema = pa.schema(
            self._create_field(index, sql_type, time_zone)
            for index, sql_type in zip_longest(range(len(self.names)), sql_types)
        )
        if not self._spool.schemas:
            yield pa.RecordBatch.from_pylist([], schema)
        ready, ready_bytes = [], 0
        for batch in self._spool:
            ready.append(_converted(batch, schema))
            ready_bytes += ready[-1].get_total_buffer_size()
            if ready_bytes >= _BATCH_BYTES:
                yield pa.concat_batches(ready)
                ready, ready_bytes = [], 0
        if ready:
            yield pa.concat_batches(ready)
        self._spool.close()

    def _create_field(self, index: int, sql_type: SqlType | None, time_zone: ZoneInfo) -> pa.Field:
        arrow_type = _common_type(self._types[index], index not in self._too_big_for_float)
        field = pa.field(self.names[index], arrow_type)
        if pa.types.is_timestamp(arrow_type) and not arrow_type.tz:
            sql_type = "timestamp"
        elif arrow_type != pa.string() and sql_type != "real":
            return field
        elif self._types[index] <= {pa.null()}:
            sql_type = "null" if sql_type in (None, "real") else sql_type
        elif arrow_type == pa.string() and index not in self._non_numeric_columns:
            sql_type = "decimal"
        if sql_type == "timestamp":
            return declare_type(field, sql_type, time_zone=time_zone)
        return declare_type(field, sql_type) if sql_type else field


def _column(values: Sequence[Any]) -> pa.Array:
    try:
        column = pa.array(values)
    except pa.ArrowException, OverflowError:
        texts = [value if value is None or isinstance(value, bytes) else _text(value) for value in values]
        return pa.array(texts)
    # Arrow puts the first value's offset into the type, which would then differ between batches.
    return column.cast(pa.timestamp("us", "UTC")) if getattr(column.type, "tz", None) else column


def _is_numeric(column: pa.Array, values: Sequence[Any]) -> bool:
    if column.type == pa.string():
        return set(map(type, values)) <= {int, float, Decimal, NoneType}
    return column.type in (pa.null(), pa.int64(), pa.float64()) or pa.types.is_decimal(column.type)


def _text(value: object) -> str:
    if isinstance(value, float):
        value = Decimal(repr(value).removesuffix(".0"))
    return f"{value:f}" if isinstance(value, Decimal) else str(value)


def _fits_float(integers: pa.Array) -> bool:
    return all(abs(bound) <= _EXACT_IN_FLOAT for bound in pc.min_max(integers).as_py().values())


def _common_type(types: set[pa.DataType], fits_float: bool) -> pa.DataType:
    types = types - {pa.null()}
    if len(types) == 1:
        return types.pop()
    if types == {pa.int64(), pa.float64()} and fits_float:
        return pa.float64()
    if types and all(map(pa.types.is_decimal, types)):
        scale = max(kind.scale for kind in types)
        precision = scale + max(kind.precision - kind.scale for kind in types)
        if precision <= 76:
            return (pa.decimal128 if precision <= 38 else pa.decimal256)(precision, scale)
    return pa.binary() if pa.binary() in types else pa.string()


def _converted(batch: pa.RecordBatch, schema: pa.Schema) -> pa.RecordBatch:
    return pa.RecordBatch.from_arrays(
        list(map(_convert, batch.columns, schema.types, strict=True)), schema=schema
    )


def _convert(column: pa.Array, target: pa.DataType) -> pa.Array:
    if column.type == target:
        return column
    if target in (pa.string(), pa.binary()) and column.type not in (pa.string(), pa.binary(), pa.null()):
        return pa.array([value if value is None else _text(value) for value in column.to_pylist()], target)
    return column.cast(target)
