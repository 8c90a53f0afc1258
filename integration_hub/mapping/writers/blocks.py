"""What every format is written from: typed columns that know their place, for each level of a batch."""

from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from integration_hub.config.export_mapping import Style
from integration_hub.config.mapping.paths import Step, Steps
from integration_hub.errors import DataError, SetupError
from integration_hub.mapping.rows import Indexes
from integration_hub.mapping.writers.declared_types import convert_column

Place = Callable[[int], str]  # Words a row's place in the source.

_UNSTYLED = Style.model_construct()


@dataclass(frozen=True)
class Cells:
    name: str
    array: pa.Array
    place: Place
    # A decimal of no fixed scale travels as text.
    exact: bool = False
    style: Style = _UNSTYLED
    # In XML and JSON, the path from its row.
    steps: Steps = ()
    # A constant or a copy. As an attribute, it is no reason to write an element that has no text.
    incidental: bool = False

    @classmethod
    def of(cls, source: pa.Field, array: pa.Array, place: Place) -> Cells:
        if pa.types.is_dictionary(array.type):
            array = array.dictionary_decode()
        marked = (source.metadata or {}).get(b"type") == b"decimal"
        return cls(source.name, array, place, marked, steps=(Step(source.name),))

    @property
    def title(self) -> str:
        return self.style.to or self.name

    @property
    def is_text(self) -> bool:
        return bool(not self.exact and pa.types.is_string(self.array.type))

    @property
    def is_fractional(self) -> bool:
        kind = self.array.type
        return bool(self.exact or pa.types.is_decimal(kind) or pa.types.is_floating(kind))

    @property
    def is_number(self) -> bool:
        return self.is_fractional or bool(pa.types.is_integer(self.array.type))

    def error(self, row: int, reason: str) -> DataError:
        return DataError(f"{self.place(row)}, column '{self.name}': {reason}")

    def refuse(self, bad: pa.Array, shown: pa.Array, reason: str) -> None:
        """Raises for the first row in `bad`, if there is one."""
        if bad.true_count:
            row = pc.index(bad, True).as_py()
            value = str(shown[row].as_py())
            raise self.error(row, f"{value if len(value) <= 80 else value[:77] + '...'!r} {reason}")


@dataclass(frozen=True)
class Block:
    """The rows of one level. The top block has a row for each payload, and the documents as its child."""

    name: str
    # For each row, its row in the level above. Never decreasing.
    parents: Indexes
    columns: list[Cells] = field(default_factory=list)
    children: list[Block] = field(default_factory=list)
    # In XML and JSON, the path from the parent's row, and the parent's field that these rows precede.
    steps: Steps = ()
    before: str | None = None

    def __len__(self) -> int:
        return len(self.parents)

    def all_columns(self) -> Iterator[Cells]:
        yield from self.columns
        for child in self.children:
            yield from child.all_columns()


@dataclass(frozen=True)
class SourceRows:
    """One level of a source's batch."""

    fields: list[pa.Field]
    arrays: list[pa.Array]
    parents: Indexes
    # Each row's number within its parent, from 1.
    positions: Indexes
    place: Place

    @classmethod
    def of(cls, batch: pa.RecordBatch, before: int, parents: Indexes) -> SourceRows:
        positions = np.arange(before + 1, before + 1 + batch.num_rows)
        return cls(list(batch.schema), batch.columns, parents, positions, lambda row: f"Row {positions[row]}")

    def cells(self, index: int, *, as_date: bool = False) -> Cells:
        source, array = convert_column(self.fields[index], self.arrays[index], self.place, as_date=as_date)
        return Cells.of(source, array, self.place)

    def child(self, index: int) -> SourceRows:
        array, name = self.arrays[index], self.fields[index].name
        parents = np.empty(0, np.int64)
        fields, arrays = [], []
        # A list that was always empty has no type to its items.
        if not pa.types.is_null(array.type) and not pa.types.is_null(array.type.value_type):
            counts = pc.list_value_length(array).fill_null(0).to_numpy()
            parents = np.repeat(np.arange(len(array)), counts)
            fields, arrays = list(array.type.value_type), array.flatten().flatten()
        positions = np.arange(len(parents)) - np.searchsorted(parents, parents) + 1

        def place(row: int) -> str:
            return f"{self.place(int(parents[row]))}, {name} {positions[row]}"

        return SourceRows(fields, arrays, parents, positions, place)

    def block(self, name: str, steps: Steps) -> Block:
        """These rows as they are, for a route without a mapping."""
        nested = [holds_rows(source.type) for source in self.fields]
        columns = [self.cells(index) for index, is_child in enumerate(nested) if not is_child]
        names = [source.name for source in self.fields]
        children = [
            self.child(index).block(names[index], (Step(names[index]),))
            for index, is_child in enumerate(nested)
            if is_child
        ]
        return Block(name, self.parents, columns, children, steps)


def holds_rows(kind: pa.DataType) -> bool:
    is_list = pa.types.is_list(kind) or pa.types.is_large_list(kind)
    return bool(is_list and (pa.types.is_struct(kind.value_type) or pa.types.is_null(kind.value_type)))


def refuse_twins(block: Block) -> None:
    """For formats that find a value by its name."""
    paths = Counter([cells.steps for cells in block.columns] + [child.steps for child in block.children])
    for steps, count in paths.items():
        if count > 1 and steps:
            raise SetupError(f"The source has two columns named '{steps[-1].name}'. Rename one.")


def listed(items: pa.Array, parents: Indexes, size: int) -> pa.Array:
    """For each of `size` parents, the list of its items."""
    offsets = np.searchsorted(parents, np.arange(size + 1)).astype(np.int32)
    return pa.ListArray.from_arrays(offsets, items)


class Flat:
    """A block as one table: a line for each innermost row, on which its parents' values repeat."""

    def __init__(self, block: Block) -> None:
        self.columns = list(block.columns)
        self.titles = [cells.title for cells in block.columns]
        # For each line, its row in the block.
        self.owners: Indexes = np.arange(len(block))
        self._rows: list[pa.Array | None] = [None] * len(self.columns)
        if len(block.children) > 1:
            names = " and ".join(f"'{child.name}'" for child in block.children)
            raise SetupError(
                f"One table cannot hold both {names}. Use JSON or XML, or a mapping with records."
            )
        for child in block.children:
            inner = Flat(child)
            counts = np.bincount(child.parents[inner.owners], minlength=len(block))
            # A parent without children still gets a line.
            self.owners = np.repeat(self.owners, np.maximum(counts, 1))
            filled = counts[self.owners] > 0
            lines = pa.array(np.cumsum(filled) - 1, mask=~filled)
            self._rows = [pa.array(self.owners)] * len(self.columns)
            self._rows += [lines if rows is None else rows.take(lines) for rows in inner._rows]
            self.columns += inner.columns
            self.titles += [
                title if cells.style.to else f"{child.name}.{title}"
                for cells, title in zip(inner.columns, inner.titles, strict=True)
            ]

    def spread(self, arrays: list[pa.Array]) -> list[pa.Array]:
        """From a value for each row of each column, one for each line."""
        return [a if rows is None else a.take(rows) for a, rows in zip(arrays, self._rows, strict=True)]

    def expect(self, titles: list[str]) -> None:
        if self.titles != titles:
            raise DataError(
                f"The source's columns changed from {', '.join(titles)} to {', '.join(self.titles)}."
                " Give every row the same columns."
            )
