"""Staged data: one mapping's documents, read by the next as if they were JSON."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import chain, repeat
from typing import Any

import numpy as np
import pyarrow as pa

from integration_hub.config.mapping import Mapping
from integration_hub.config.mapping.fields import Source
from integration_hub.config.mapping.levels import DOCUMENTS
from integration_hub.config.mapping.paths import TOP
from integration_hub.mapping.batch import Batch, Problem
from integration_hub.mapping.fields.values import as_text
from integration_hub.mapping.formats.json import AN_OBJECT, value_paths
from integration_hub.mapping.formats.nodes import Found
from integration_hub.mapping.formats.tree import Tree
from integration_hub.mapping.rows import Column, Fault, Indexes, Locator, Rows


class _Documents:
    """A node is a document, one of its children's rows, or a typed value."""

    xml = False

    def children(self, nodes: list[Any], names: Collection[str]) -> dict[str, Found]:
        rows = [node if type(node) is dict else {} for node in nodes]
        return {name: self._named(rows, name) for name in names}

    def _named(self, rows: list[dict[str, Any]], name: str) -> Found:
        if name == "*":
            groups = [list(chain.from_iterable(map(_listed, row.values()))) for row in rows]
        else:
            values = list(map(dict.get, rows, repeat(name)))
            if not {list, type(None)}.intersection(map(type, values)):
                return Found(values, None)
            groups = list(map(_listed, values))
        return Found(
            list(chain.from_iterable(groups)), np.repeat(np.arange(len(rows)), list(map(len, groups)))
        )

    def take(self, nodes: list[Any], rows: Indexes) -> list[Any]:
        return [nodes[row] for row in rows.tolist()]

    def values(self, nodes: list[Any]) -> Column:
        if set(map(type, nodes)) <= {str}:
            return Column(pa.array(nodes, pa.string()))
        text = pa.array([None if type(node) is dict else as_text(node) for node in nodes], pa.string())
        faults = {row: AN_OBJECT for row, node in enumerate(nodes) if type(node) is dict and node}
        return Column.of(text, faults, pa.array([type(node) is not str for node in nodes], pa.bool_()))

    def paths(self, node: Any) -> list[str]:
        return value_paths(node)

    def iter_named_children(self, node: Any) -> Iterator[tuple[str, Any]]:
        return iter(node.items() if type(node) is dict else ())

    def find_ancestors(self, nodes: list[Any], rows: Indexes, name: str, *, direct: bool) -> Indexes:
        return rows

    def find_embedded(self, nodes: list[Any]) -> Indexes:
        """The earlier mapping has already decided what is text."""
        return np.zeros(0, np.int64)

    def line(self, nodes: list[Any], row: int) -> int | None:
        return None


def _listed(value: Any) -> list[Any]:
    return value if type(value) is list else [] if value is None else [value]


class StagedReader:
    def __init__(self, mapping: Mapping) -> None:
        self._tree = Tree(mapping, _Documents())

    def stream(self, batches: Iterator[Batch], payload: int) -> Iterator[Rows]:
        return (self.read(batch, [payload]) for batch in batches)

    def read(self, batch: Batch, payloads: Sequence[int]) -> Rows:
        """A problem passes to each document that is made from the bad one, or if none is, to the payload."""
        rows = {payload: row for row, payload in enumerate(payloads)}
        documents = batch.documents()
        failures: dict[int, list[Fault]] = {}
        nodes = [{TOP: document.values} for document in documents]
        owners = np.array([rows[document.payload] for document in documents], np.int64)
        chunk, origins = self._tree.chunk(nodes, owners, len(payloads), failures)
        inherited = {
            row: [_fault(problem) for problem in documents[origin].problems]
            for row, origin in enumerate(origins.tolist())
            if documents[origin].problems
        }
        used = set(origins.tolist())
        stranded = [
            p for index, document in enumerate(documents) if index not in used for p in document.problems
        ]
        for problem in [problem for problem in batch.problems if problem.position is None] + stranded:
            failures.setdefault(rows[problem.payload], []).append(_fault(problem))
        made = _placed(chunk.children[DOCUMENTS], batch.positions[origins])
        return chunk.with_documents(replace(made, faults=inherited))


def _fault(problem: Problem) -> Fault:
    return Fault(problem.place, problem.value, problem.reason, problem.field, shifted=not problem.field)


def _placed(rows: Rows, positions: Indexes) -> Rows:
    children = {name: _placed(child, positions[child.parents]) for name, child in rows.children.items()}
    return replace(rows, locator=_InDocument(rows.locator, positions), children=children)


@dataclass(frozen=True)
class _InDocument:
    inner: Locator
    positions: Indexes

    def place(self, mark: int, source: Source | None) -> str:
        return f"staged document {self.positions[mark]}, {self.inner.place(mark, source)}"

    def holds(self, mark: int, source: Source | None) -> str:
        return ""
