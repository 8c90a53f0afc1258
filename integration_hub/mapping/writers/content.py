"""The values that an export mapping delivers, as rows that can be compared between runs."""

from collections.abc import Collection

import numpy as np
import pyarrow as pa

from integration_hub.config.export_mapping import ExportField
from integration_hub.config.export_mapping.levels import NOW, POSITION
from integration_hub.mapping.writers.blocks import Block, Cells, listed
from integration_hub.mapping.writers.text import Spelling


def extract_content(files: Block, formatter: Spelling, ignored_columns: Collection[str]) -> pa.RecordBatch:
    """Return a row for each document. `files` has a row for each too, if the file has fields.

    Fields that read only `ignored_columns`, the time of the export or the document's position are omitted.
    """
    [documents] = files.children
    ignored = {NOW, *map(str.casefold, ignored_columns)}
    columns = _extract_columns(documents, formatter, ignored | {POSITION}, ignored)
    if files.columns:
        file = Block(files.name, files.parents, files.columns)
        file_columns = _extract_columns(file, formatter, ignored, ignored)
        columns += [(field.with_name(f"/{field.name}"), array) for field, array in file_columns]
    return pa.RecordBatch.from_struct_array(_build_struct(columns, np.zeros(len(documents), np.int64)))


def _extract_columns(
    block: Block, formatter: Spelling, ignored: set[str], ignored_in_children: set[str]
) -> list[tuple[pa.Field, pa.Array]]:
    columns = []
    for cells in block.columns:
        if not _reads_only(cells, ignored):
            # A number keeps its type, since a source may give 5 in one read and 5.0 in the next.
            array = cells.array if cells.is_number else formatter.text(cells)
            metadata = {"type": "decimal"} if cells.exact else None
            columns.append((pa.field(cells.name, array.type, metadata=metadata), array))
    for child in block.children:
        child_columns = _extract_columns(child, formatter, ignored_in_children, ignored_in_children)
        positions = np.arange(len(child)) - np.searchsorted(child.parents, child.parents)
        array = listed(_build_struct(child_columns, positions), child.parents, len(block))
        columns.append((pa.field(child.name, array.type), array))
    return columns


def _build_struct(columns: list[tuple[pa.Field, pa.Array]], positions: np.ndarray) -> pa.StructArray:
    """The position makes the order of child rows count, and gives a level without fields its length."""
    fields, arrays = zip(*columns, (pa.field(POSITION, pa.int64()), pa.array(positions)), strict=True)
    return pa.StructArray.from_arrays(arrays, fields=fields)


def _reads_only(cells: Cells, column_names: set[str]) -> bool:
    field = cells.style
    if not isinstance(field, ExportField) or any(field.inputs()):
        return False
    paths = {source.path.casefold() for _, source in field.sources()}
    return bool(paths) and paths <= column_names
