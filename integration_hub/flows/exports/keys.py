"""Documents' keys as text, and digests of their content.

The store keeps both, so neither may change between releases, nor with the type that a column happens to
get: SQLite and users' functions give 5 as an integer in one read and as 5.0 in the next.
"""

import re
from collections.abc import Collection, Iterable, Sequence
from hashlib import blake2b

import pyarrow as pa
import pyarrow.compute as pc

from integration_hub.config.base import suggest
from integration_hub.errors import SetupError
from integration_hub.flows.exports.columns import as_text, is_fractional, without_trailing_zeros
from integration_hub.mapping.writers.strings import replaced


def join_key(values: Iterable[str]) -> str:
    return "|".join(value.replace("\\", "\\\\").replace("|", "\\|") for value in values)


def split_key(key: str) -> list[str]:
    if "\\" not in key:
        return key.split("|")
    parts = re.findall(r"((?:\\.|[^\\|])*)\|", f"{key}|", re.DOTALL)
    return [re.sub(r"\\(.)", r"\1", part, flags=re.DOTALL) for part in parts]


def key_column(batch: pa.RecordBatch, names: Sequence[str]) -> pa.Array:
    """Each row's key as `join_key` writes it, or null if a part is."""
    parts = []
    for name in names:
        if pa.types.is_binary(column_field(batch.schema, name).type):
            raise SetupError(f"The column '{name}' is binary, so it cannot be a key. Cast it to text.")
        parts.append(replaced(text_column(batch, name), {"\\": "\\\\", "|": "\\|"}))
    return pc.binary_join_element_wise(*parts, "|")


def column_field(schema: pa.Schema, name: str) -> pa.Field:
    if (count := schema.names.count(name)) > 1:
        raise SetupError(f"The export has {count} columns named '{name}'. Rename all but one.")
    if not count:
        raise SetupError(f"The export has no column '{name}'. {suggest(name, schema.names)}")
    return schema.field(name)


def text_column(batch: pa.RecordBatch, name: str) -> pa.Array:
    return _text(column_field(batch.schema, name), batch[name])


def digests(batch: pa.RecordBatch, ignore: Collection[str]) -> pa.Array:
    """64 bits for each row. The order of columns and of child rows does not count."""
    texts = _rows(batch.schema, batch.columns, len(batch), ignore).cast(pa.binary()).to_pylist()
    content = b"".join([blake2b(text, digest_size=8).digest() for text in texts])
    return pa.Array.from_buffers(pa.int64(), len(texts), [None, pa.py_buffer(content)])


def _rows(
    fields: Iterable[pa.Field], columns: Sequence[pa.Array], count: int, ignore: Collection[str]
) -> pa.Array:
    # An empty value is left out with its name, as a function's rows may lack the column altogether.
    cells = [
        pc.binary_join_element_wise(f"\x1e{field.name}", _text(field, column, ignore), "\x1f")
        for field, column in sorted(zip(fields, columns, strict=True), key=lambda pair: pair[0].name)
        if field.name not in ignore
    ]
    return pc.binary_join_element_wise(pa.repeat("", count), *cells, "", null_handling="replace")


def _text(field: pa.Field, column: pa.Array, ignore: Collection[str] = ()) -> pa.Array:
    if pa.types.is_struct(column.type):
        return _rows(column.type, column.flatten(), len(column), ignore)
    if pa.types.is_list(column.type):
        lengths = pc.fill_null(pc.list_value_length(column), 0)
        ends = pc.cumulative_sum(pa.concat_arrays([pa.array([0], pa.int32()), lengths]))
        texts = pc.fill_null(_text(column.type.value_field, column.flatten(), ignore), "")
        rows = pa.table([pc.list_parent_indices(column), texts], ["parent", "text"])
        ordered = texts.take(pc.sort_indices(rows, [("parent", "ascending"), ("text", "ascending")]))
        return pc.binary_join(pa.ListArray.from_arrays(ends, ordered), "\x1d")
    text = as_text(field, column)
    return without_trailing_zeros(text) if is_fractional(field) else text
