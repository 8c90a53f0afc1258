"""An ERP's API declares no scale for most amounts. They are read with 20 places, and sent without them."""

import pyarrow as pa

from integration_hub.flows.exports.columns import EXACT_TEXT, as_text, without_trailing_zeros
from integration_hub.flows.exports.plan import Plan

_UNDECLARED = pa.decimal128(38, 20)


def without_padding(plan: Plan, batch: pa.RecordBatch) -> pa.RecordBatch:
    if plan.route.format and plan.route.format.type == "parquet":  # It stores numbers, not their digits.
        return batch
    return pa.RecordBatch.from_struct_array(_trimmed(pa.field("", pa.null()), batch.to_struct_array())[1])


def _trimmed(field: pa.Field, column: pa.Array) -> tuple[pa.Field, pa.Array]:
    if column.type == _UNDECLARED:
        return pa.field(field.name, pa.string(), metadata=EXACT_TEXT), without_trailing_zeros(
            as_text(field, column)
        )
    if pa.types.is_struct(column.type):
        fields, parts = zip(*map(_trimmed, column.type, column.flatten(), strict=True), strict=True)
        column = pa.StructArray.from_arrays(parts, fields=fields, mask=column.is_null())
    elif pa.types.is_list(column.type):
        column = pa.concat_arrays([column])  # A mask takes no sliced offsets.
        rows = _trimmed(column.type.value_field, column.values)[1]
        column = pa.ListArray.from_arrays(column.offsets, rows, mask=column.is_null())
    return field.with_type(column.type), column
