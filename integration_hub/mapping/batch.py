"""What a mapper gives: documents and their problems, as Python values or as Arrow tables."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from decimal import Decimal
from functools import cached_property
from itertools import pairwise, repeat
from typing import Any

import numpy as np
import pyarrow as pa

from integration_hub.config.mapping.levels import DOCUMENTS
from integration_hub.mapping.collector import paused
from integration_hub.mapping.fields.transformations import hide_function_error
from integration_hub.mapping.fields.values import Values
from integration_hub.mapping.rows import Fault, Indexes


@dataclass(frozen=True, slots=True)
class Problem:
    payload: int
    # The document, or None when the whole payload is bad and gives no documents.
    position: int | None
    place: str
    value: str | None
    reason: str
    field: str | None = None
    unreadable: bool = False  # The payload's syntax is at fault, whatever the mapping says.

    @classmethod
    def of(cls, payload: int, position: int | None, fault: Fault, *, unreadable: bool = False) -> Problem:
        return cls(payload, position, fault.place, fault.value, fault.reason, fault.field, unreadable)

    @property
    def partner_text(self) -> str:
        return str(replace(self, reason=hide_function_error(self.reason)))

    def __str__(self) -> str:
        value = self.value
        shown = "" if value is None else repr(value if len(value) <= 80 else value[:77] + "...")
        return ": ".join(filter(None, (self.place, " ".join(filter(None, (self.field, shown))), self.reason)))


@dataclass(frozen=True, slots=True)
class Document:
    payload: int
    position: int
    values: dict[str, Any]
    problems: tuple[Problem, ...] = ()


@dataclass
class Typed:
    """The finished rows of one level."""

    parents: Indexes
    fields: dict[str, Values]
    children: dict[str, Typed]
    first_id: int = 1

    def dicts(self, decimal: Callable[[str], object] = Decimal) -> list[dict[str, Any]]:
        count = len(self.parents)
        columns = [values.to_python(decimal) for values in self.fields.values()]
        for child in self.children.values():
            rows = child.dicts(decimal)
            bounds = np.searchsorted(child.parents, np.arange(count + 1)).tolist()
            columns.append([rows[start:end] for start, end in pairwise(bounds)])
        values = zip(*columns, strict=True) if columns else repeat((), count)
        return list(map(dict, map(zip, repeat([*self.fields, *self.children]), values)))

    def walk(self, name: str = DOCUMENTS) -> Iterator[tuple[str, Typed, Typed]]:
        """Every level below this one: its table's name, its rows, and its parent's."""
        for child_name, child in self.children.items():
            path = child_name if name == DOCUMENTS else f"{name}.{child_name}"
            yield path, child, self
            yield from child.walk(path)

    def table(self, **links: Indexes) -> pa.Table:
        ids = np.arange(self.first_id, self.first_id + len(self.parents))
        return pa.table(
            {name: values.to_arrow() for name, values in self.fields.items()} | {"_id": ids} | links
        )


@dataclass
class Batch:
    # Of the top level. Each row's parent is its payload.
    rows: Typed
    positions: Indexes
    problems: list[Problem] = field(default_factory=list)

    def __len__(self) -> int:
        return len(self.positions)

    @paused()
    def documents(self) -> list[Document]:
        bad: dict[tuple[int, int | None], list[Problem]] = {}
        for problem in self.problems:
            bad.setdefault((problem.payload, problem.position), []).append(problem)
        rows = zip(self.rows.parents.tolist(), self.positions.tolist(), self.rows.dicts(), strict=True)
        return [
            Document(payload, position, values, tuple(bad.get((payload, position), ())))
            for payload, position, values in rows
        ]

    @cached_property
    def tables(self) -> dict[str, pa.Table]:
        """`documents`, then `lines`, `lines.taxes` and so on. A child's `_parent` is its parent's `_id`.

        Documents with problems are among the rows, with their bad values empty.
        """
        tables = {DOCUMENTS: self.rows.table(_payload=self.rows.parents, _position=self.positions)}
        for name, child, parent in self.rows.walk():
            tables[name] = child.table(_parent=child.parents + parent.first_id)
        return tables
