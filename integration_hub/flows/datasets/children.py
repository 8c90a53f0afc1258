"""Child tables: the lines of documents.

Two Delta tables cannot share a commit. So a header's Parquet file also holds its lines, in a nested column
that the table's schema does not show. They are merged and committed with the header, and a child table is
derived from them file by file, which any later run can finish.
"""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from typing import Any

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from integration_hub.connectors.odata.metadata import Child
from integration_hub.errors import SetupError
from integration_hub.flows.datasets.naming import by_origin, origin, stored_as
from integration_hub.storage.lake import DataFile, LakeTable
from integration_hub.storage.lake.files import Files, hidden

_HEADER = "header "


def field(name: str, child: Child, stored: pa.Schema) -> pa.Field:
    """The nested column: what the ERP serves, and the child table's columns that it no longer does."""
    parts = {part.name.casefold(): part for part in child.rows.schema()}
    for folded, column in by_origin(stored).items():
        if not folded.startswith(_HEADER):
            served = parts.setdefault(folded, pa.field(origin(column), column.type))
            if served.type != column.type:
                raise SetupError(
                    f"'{served.name}' of {name} is now {served.type} in the ERP, and its table holds "
                    f"{column.type}. Move both tables away so that they are loaded anew."
                )
            parts[folded] = served.with_name(origin(column))  # As the older files spell it.
    row = pa.struct(parts.values())
    return pa.field(hidden(name), pa.list_(row) if child.many else row)


def fitted(served: pa.ChunkedArray, kind: pa.DataType) -> pa.ChunkedArray:
    """A page's lines as `field` has them. A cast goes by exact names, and would empty a respelled one."""
    many = pa.types.is_list(kind)
    own, wanted = (served.type.value_type, kind.value_type) if many else (served.type, kind)
    names = {part.name.casefold(): part.name for part in wanted}
    row = pa.struct(part.with_name(names[part.name.casefold()]) for part in own)
    respelled = pa.list_(row) if many else row
    return pa.chunked_array([chunk.view(respelled) for chunk in served.chunks], respelled).cast(kind)


def qualify_column(child: str, column: str) -> str:
    """A child's column as the state records it. Delta's names ignore letter case."""
    return f"{child}/{column.casefold()}"


def header_column(key: pa.Field) -> pa.Field:
    name = origin(key)
    return stored_as(f"header_{name.replace(' ', '_')}", key.type, _HEADER + name)


def unpack(headers: pa.Table, key: Sequence[pa.Field], child: str, stored: pa.Schema) -> pa.Table:
    """A row for each line, led by its header's key."""
    nested = headers[hidden(child)].combine_chunks()
    if pa.types.is_list(nested.type):
        lines, owners = nested.flatten(), pc.list_parent_indices(nested)
    else:
        lines, owners = nested.drop_null(), np.flatnonzero(nested.is_valid())
    known = by_origin(stored)
    fields = [*map(header_column, key), *(stored_as(part.name, part.type, part.name) for part in lines.type)]
    columns = [*(headers[part.name].take(owners) for part in key), *lines.flatten()]
    return pa.Table.from_arrays(
        columns, schema=pa.schema(known.get(origin(part).casefold(), part) for part in fields)
    )


class ChildTable:
    """One company's part of a child table. Its state maps each header file to the file of its lines."""

    def __init__(self, table: LakeTable, name: str, company: str, headers: Files) -> None:
        self.table = table
        self.name = name
        self.before = before = table.partition(company)
        self._headers = headers
        stored = {file.path: file for file in before.files}
        made = msgspec.json.decode(before.state or b"{}", type=dict[str, str | None])
        self._made = {
            header: stored[path] if path else None
            for header, path in made.items()
            if not path or path in stored
        }

    def can_follow(self, headers: Sequence[DataFile]) -> bool:
        """False after another program has rewritten the header's files, and so dropped their lines."""
        new = (file for file in headers if file.path not in self._made)
        return all(hidden(self.name) in self._headers.schema(file).names for file in new)

    def prepare(
        self, headers: Sequence[DataFile], key: Sequence[pa.Field], nested: pa.Field | None = None
    ) -> Callable[[AbstractContextManager[Any]], None]:
        """Writes the lines of new header files, and returns the commit. `nested` brings new columns."""
        before, files = self.before, self.table.files(self.before.company)
        schema = before.schema
        if nested is not None:
            schema = unpack(pa.schema([*key, nested]).empty_table(), key, self.name, schema).schema
        made = {}
        for header in headers:
            if header.path in self._made:
                made[header.path] = self._made[header.path]
            else:
                column = self._headers.schema(header).field(hidden(self.name))
                lines = unpack(self._headers.read(header, pa.schema([*key, column])), key, self.name, schema)
                made[header.path] = files.write(lines) if len(lines) else None
        kept = [file for file in made.values() if file]
        state = msgspec.json.encode(
            {header: file and file.path for header, file in made.items()}, order="sorted"
        )

        def commit(lock: AbstractContextManager[Any]) -> None:
            same = state == before.state and set(kept) == set(before.files)
            if not same or set(schema.names) - set(before.schema.names):
                self.table.commit(before, kept, schema, state, lock)

        return commit
