"""Carries SQL types from a function's queries to its results, since DataFrames and dicts drop them."""

from zoneinfo import ZoneInfo

import pyarrow as pa

from integration_hub.errors import DataError
from integration_hub.mapping.writers.blocks import Cells
from integration_hub.mapping.writers.declared_types import convert_column, declare_type, get_declared_type
from integration_hub.mapping.writers.text import as_text


class QueriedColumns:
    def __init__(self) -> None:
        self._fields: dict[str, pa.Field] = {}
        self._time_zone: ZoneInfo | None = None

    def add(self, schema: pa.Schema, time_zone: ZoneInfo) -> None:
        self._fields |= {
            field.name: field for field in schema if get_declared_type(field) not in ("", "null")
        }
        self._time_zone = time_zone

    def declare_types(self, batch: pa.RecordBatch) -> pa.RecordBatch:
        if self._time_zone is None or not batch.num_columns:
            return batch
        fields = list(map(self._declare_field, batch.schema, batch.columns, strict=True))
        columns = [column.view(field.type) for field, column in zip(fields, batch.columns, strict=True)]
        return pa.RecordBatch.from_arrays(columns, schema=pa.schema(fields))

    def _declare_field(self, field: pa.Field, column: pa.Array) -> pa.Field:
        if pa.types.is_struct(field.type):
            return field.with_type(
                pa.struct(map(self._declare_field, field.type, column.flatten(), strict=True))
            )
        if pa.types.is_list(field.type):
            return field.with_type(pa.list_(self._declare_field(field.type.value_field, column.flatten())))
        if pa.types.is_timestamp(field.type) and not field.type.tz:
            return declare_type(field, "timestamp", time_zone=self._time_zone)
        queried = self._fields.get(field.name)
        if queried is None or queried.type != field.type or field.metadata:
            return field
        try:
            cells = Cells.of(*convert_column(queried, column, str), str)
            if cells.exact:
                as_text(cells)  # Raises for text that is no number.
        except DataError, pa.ArrowInvalid:
            return field  # The function has formatted the values itself.
        return queried
