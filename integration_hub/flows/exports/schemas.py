"""One schema for batches whose types differ, as those of several reads or of a function do."""

from collections.abc import Iterable, Sequence

import pyarrow as pa

from integration_hub.errors import DataError
from integration_hub.flows.exports.columns import EXACT_TEXT, as_text, is_fractional
from integration_hub.mapping.writers.declared_types import declare_type, get_declared_type


def common_schema(schemas: Sequence[pa.Schema]) -> pa.Schema:
    if schemas and all(schema.equals(schemas[0], check_metadata=True) for schema in schemas):
        return schemas[0]
    return pa.schema(_common_fields(schemas))


def conform(batch: pa.RecordBatch, schema: pa.Schema) -> pa.RecordBatch:
    if batch.schema.equals(schema, check_metadata=True):
        return batch
    return pa.RecordBatch.from_arrays(
        _columns(batch.schema, batch.columns, len(batch), schema), schema=schema
    )


def _common_fields(layouts: Iterable[Iterable[pa.Field]]) -> list[pa.Field]:
    by_name: dict[str, list[pa.Field]] = {}
    for fields in map(list, layouts):
        names = [field.name for field in fields]
        if len(set(names)) < len(names):
            raise DataError(f"Two columns are named '{max(names, key=names.count)}'. Rename one.")
        for field in fields:
            by_name.setdefault(field.name, []).append(field)
    return [_common(name, fields) for name, fields in by_name.items()]


def _common(name: str, fields: Sequence[pa.Field]) -> pa.Field:
    fields = [
        field for field in fields if field.type != pa.null() and get_declared_type(field) != "null"
    ] or fields[:1]
    types = [field.type for field in fields]
    if all(map(pa.types.is_struct, types)):
        return pa.field(name, pa.struct(_common_fields(types)))
    if all(map(pa.types.is_list, types)):
        return pa.field(name, pa.list_(_common(name, [kind.value_field for kind in types]).with_name("item")))
    if any(map(pa.types.is_nested, types)):
        raise DataError(f"The column '{name}' holds child rows in some rows and something else in others.")
    if all(field.type == types[0] and is_fractional(field) == is_fractional(fields[0]) for field in fields):
        return fields[0].with_nullable(True)
    if all(map(pa.types.is_integer, types)) and pa.uint64() not in types:
        return pa.field(name, pa.int64())
    if all(map(pa.types.is_decimal, types)):
        scale = max(kind.scale for kind in types)
        if (precision := scale + max(kind.precision - kind.scale for kind in types)) <= 38:
            return pa.field(name, pa.decimal128(precision, scale))
    # Text is the one type that every value fits exactly.
    others = [field for field in fields if not is_fractional(field) and not pa.types.is_integer(field.type)]
    if others and all(get_declared_type(field) == "decimal" for field in others):
        return declare_type(pa.field(name, pa.string()), "decimal")
    return pa.field(name, pa.string(), metadata=None if others else EXACT_TEXT)


def _columns(
    fields: Iterable[pa.Field], columns: Sequence[pa.Array], count: int, wanted: Iterable[pa.Field]
) -> list[pa.Array]:
    have = {field.name: (field, column) for field, column in zip(fields, columns, strict=True)}
    return [
        _convert(*have[field.name], field.type) if field.name in have else pa.nulls(count, field.type)
        for field in wanted
    ]


def _convert(field: pa.Field, column: pa.Array, kind: pa.DataType) -> pa.Array:
    if column.type == pa.null() or get_declared_type(field) == "null":
        return pa.nulls(len(column), kind)
    if pa.types.is_struct(kind):
        parts = _columns(column.type, column.flatten(), len(column), kind)
        return pa.StructArray.from_arrays(parts, fields=list(kind), mask=column.is_null())
    if pa.types.is_list(kind):
        column = pa.concat_arrays([column])  # A mask takes no sliced offsets.
        rows = _convert(column.type.value_field, column.values, kind.value_type)
        return pa.ListArray.from_arrays(column.offsets, rows, kind, mask=column.is_null())
    return as_text(field, column) if kind == pa.string() else column.cast(kind)
