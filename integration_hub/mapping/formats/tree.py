"""Reads XML, JSON and staged documents into rows."""

import weakref
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from typing import IO

import numpy as np
import pyarrow as pa

from integration_hub.config.mapping import Mapping
from integration_hub.config.mapping.fields import Source
from integration_hub.config.mapping.levels import DOCUMENTS
from integration_hub.config.mapping.paths import Reach, Steps, resolve
from integration_hub.mapping.formats.branches import Branch
from integration_hub.mapping.formats.layers import InFile, InLayer, Layer, Reading, without_root
from integration_hub.mapping.formats.nodes import (
    Found,
    Nodes,
    Outline,
    Piece,
    Syntax,
    TextSyntax,
    follow,
    narrow,
)
from integration_hub.mapping.formats.structure import (
    describe_displaced_documents,
    find_displaced_children,
    find_unmatched_rows,
)
from integration_hub.mapping.rows import Column, Fault, Indexes, PayloadError, Rows, true_rows

_ROOT = Source("/root")

Outside = list[dict[Reading, Column]]  # By depth, single values from the ancestors of a piece.


class Tree:
    """Follows a mapping's paths through nodes."""

    def __init__(self, mapping: Mapping, syntax: Syntax) -> None:
        self._syntax = syntax
        self._each = mapping.each or "/"
        self._top = top = Branch.of(mapping, (), syntax.xml)
        self._file = {
            source: resolve("/" + source.path.strip().removeprefix("/"), top.steps, xml=syntax.xml)
            for _, source in mapping.file.sources()
        }
        written = [
            p for x in mapping.levels() for p in (x.each, *(source.path for _, source in x.sources())) if p
        ]
        self._wrapped = None
        if not syntax.xml and not without_root(self._each, []):
            self._wrapped = next((path for path in written if without_root(path, [])), None)
        if self._wrapped:
            top.reaches[_ROOT] = resolve(_ROOT.path, top.steps, xml=False)
        # A mapping that only tests, as dispatch rules do, has an answer for any payload.
        reads = mapping.children or any(f.from_ and any(f.sources()) for f in mapping.fields.values())
        self._checks_structure = bool(reads) and mapping.format.type != "staged"
        # Otherwise a payload without documents is an error in any case.
        self._checks_empty_payloads = self._checks_structure and mapping.allow_empty
        # By the steps to a layer: the paths of values to read there, and of the layers below it.
        self._values: dict[Steps, set[Reading]] = {}
        self._onward: dict[Steps, set[Steps]] = {}
        for branch in top.walk():
            for source, reach in [*branch.reaches.items(), *(self._file.items() if branch is top else ())]:
                self._values.setdefault(branch.steps[: reach.depth], set()).add((reach.steps, source))
            for depth, step in enumerate(branch.steps):
                self._onward.setdefault(branch.steps[:depth], set()).add((step,))

    def chunk(
        self, nodes: Nodes, owners: Indexes, size: int, faults: dict[int, list[Fault]]
    ) -> tuple[Rows, Indexes]:
        """The rows in whole payloads' nodes, and the node that each document came from."""
        top = Layer((), nodes, owners, None)
        self._expand(top)
        for row, reason in self._passed_over(top, self._top.steps):
            faults[int(owners[row])] = [Fault("", None, reason)]
        origins = self._layer(top, self._top.steps).ancestor(0)[1]
        if self._checks_empty_payloads:
            for row in np.setdiff1d(np.arange(len(nodes)), origins).tolist():
                if moved := describe_displaced_documents(self._top.steps, self._syntax.paths(nodes[row])):
                    faults.setdefault(int(owners[row]), [Fault("", None, moved)])
        columns = {}
        for source, reach in self._file.items():
            layer = self._layer(top, self._top.steps[: reach.depth])
            column = layer.columns[reach.steps, source]
            rows = np.flatnonzero(column.filled())
            columns[source] = column.take(rows).one_each(owners[layer.ancestor(0)[1][rows]], size, source)
        locator, children = InFile(self._syntax, top, self._each, []), {DOCUMENTS: self._documents(top, [])}
        chunk = Rows(np.zeros(size, np.int64), np.arange(size), locator, columns, children, faults)
        return chunk, origins

    def _expand(self, layer: Layer, *, deeper: bool = True) -> None:
        readings = self._values.get(layer.steps, set())
        onward = self._onward.get(layer.steps, set()) if deeper else set()
        paths = {path for path, _ in readings} | onward
        found = follow(self._syntax, layer.nodes, paths, {step.name for (step,) in onward})
        for path, source in readings:
            matches = found[path]
            column = self._syntax.values(matches.nodes).one_each(matches.owners, len(layer.nodes), source)
            layer.columns[path, source] = column.faulted(self._get_mismatches(matches))
        below = {path: found[path] for path in onward}
        del found
        for path, rows in below.items():
            layer.below[path] = Layer(layer.steps + path, rows.nodes, rows.indexes(), weakref.proxy(layer))
            layer.mismatches[path] = self._get_mismatches(rows)
            self._expand(layer.below[path])

    def _get_mismatches(self, found: Found) -> dict[int, str]:
        return dict(found.mismatches) if self._checks_structure else {}

    def _passed_over(self, layer: Layer, steps: Steps) -> Iterator[tuple[int, str]]:
        """The layer's rows below which the steps miss a node that is not absent, with the reasons."""
        for depth in range(len(layer.steps), len(steps)):
            above = self._layer(layer, steps[:depth])
            if reasons := above.mismatches[steps[depth],]:
                owners = above.ancestor(len(layer.steps))[1].tolist()
                yield from ((owners[row], reason) for row, reason in reasons.items())

    def _layer(self, layer: Layer, steps: Steps) -> Layer:
        for step in steps[len(layer.steps) :]:
            layer = layer.below[step,]
        return layer

    def _documents(self, top: Layer, outside: Outside) -> Rows:
        layer = self._layer(top, self._top.steps)
        rows = self._level(self._top, layer, top.owners[layer.ancestor(0)[1]], outside)
        if self._wrapped:
            reason = f"nothing is at {self._wrapped}. {without_root(self._wrapped, [])}".rstrip(". ")
            for row in true_rows(~rows.columns[_ROOT].filled()):
                rows.faults[row] = [Fault(layer.path(row), None, reason)]
        return rows

    def _outside(self, outside: Outside, reach: Reach, source: Source, size: int) -> Column:
        if column := outside[reach.depth].get((reach.steps, source)):
            return column.take(np.zeros(size, np.int64))
        return Column(pa.nulls(size, pa.string()))

    def _level(self, branch: Branch, layer: Layer, parents: Indexes, outside: Outside) -> Rows:
        columns = {}
        for source, reach in branch.reaches.items():
            above, rows = layer.ancestor(reach.depth)
            if len(above.steps) > reach.depth:
                columns[source] = self._outside(outside, reach, source, len(rows))
            else:
                column = above.columns[reach.steps, source]
                columns[source] = column if above is layer else column.take(rows)
        children, faults = {}, {}
        locator = InLayer(self._syntax, layer, branch.reaches | branch.child_reaches)
        for name, child in branch.children.items():
            for row, reason in self._passed_over(layer, child.steps):
                faults[row] = [Fault(locator.place(row, None), None, reason, name)]
            below = self._layer(layer, child.steps)
            children[name] = self._level(child, below, below.ancestor(len(layer.steps))[1], outside)
        result = Rows(parents, np.arange(len(parents)), locator, columns, children, faults)
        if self._checks_structure:
            self._check_structure(branch, layer.nodes, result)
        return result

    def _check_structure(self, branch: Branch, nodes: Nodes, rows: Rows) -> None:
        """Adds to `rows.faults`. Such a fault does not count in a row that `when` or `skip` leaves out."""

        def add_fault(row: int, reason: str, name: str | None = None) -> None:
            fault = Fault(rows.locator.place(row, None), None, reason, name, by_look=True)
            rows.faults.setdefault(row, [fault])

        for name, child in rows.children.items():
            for row, reason in find_displaced_children(self._syntax, branch, name, nodes, child.parents):
                add_fault(row, reason, name)
        is_top = branch is self._top
        for row, reason in find_unmatched_rows(self._syntax, branch, nodes, rows, is_top=is_top):
            add_fault(row, reason)


class TreeReader(Tree):
    _syntax: TextSyntax

    def __init__(self, mapping: Mapping, syntax: TextSyntax) -> None:
        super().__init__(mapping, syntax)
        self.window = syntax.window

    def read(self, payloads: Sequence[bytes]) -> Rows:
        parsed, owners, faults = [], [], {}
        for row, payload in enumerate(payloads):
            try:
                parsed.append(self._syntax.parse(payload))
                owners.append(row)
            except PayloadError as error:
                faults[row] = [error.fault]
        nodes = self._syntax.gather(parsed)
        return self.chunk(nodes, np.array(owners, np.int64), len(payloads), faults)[0]

    def stream(self, file: IO[bytes]) -> Iterator[Rows]:
        outline, steps = self._outline(), self._top.steps
        ancestors, columns = self._first_pass(file, outline)
        seen: list[str] = []
        top, document_count = None, 0
        for piece, ended, counts in self._pieces(file, outline, seen):
            if piece.ended and (piece.depth or top):
                continue
            # Failing any other, the payload's own end gives a chunk without documents.
            if piece.ended:
                top = self._top_layer(len(steps), self._syntax.gather([]))
            else:
                top = self._top_layer(piece.depth, piece.nodes)
            depth = len(top.steps)
            for above, step in enumerate(steps[: depth - 1], 1):
                index = f"[{counts[above] + 1}]" if counts[above] else ""
                top.prefix += f"/{step.name}{index}" if step.name or index else ""
            top.before = counts[depth]
            self._expand(top)
            _refuse(reason for _, reason in self._passed_over(top, steps))
            documents = self._documents(top, [ancestors.get((d, ended[d]), {}) for d in range(depth)])
            document_count += len(documents)
            one = np.zeros(1, np.int64)
            yield Rows(one, one, InFile(self._syntax, top, self._each, seen), columns, {DOCUMENTS: documents})
            top.release()
        is_unexpectedly_empty = self._checks_empty_payloads and not document_count
        if is_unexpectedly_empty and (reason := describe_displaced_documents(steps, seen)):
            raise PayloadError("", reason)

    def _first_pass(
        self, file: IO[bytes], outline: Outline
    ) -> tuple[dict[tuple[int, int], dict[Reading, Column]], dict[Source, Column]]:
        """The values of ancestors and of the file, which may come after the documents that need them."""
        steps, ancestors = self._top.steps, {}
        parts = {source: [Column(pa.nulls(0, pa.string()))] for source in self._file}
        for piece, ended, _ in self._pieces(file, outline, []) if any(outline.keep) or self._file else ():
            wanted = {
                source: reach
                for source, reach in self._file.items()
                if reach.depth == piece.depth or (reach.depth > piece.depth and not piece.ended)
            }
            if not (wanted or piece.ended):
                continue
            top = self._top_layer(piece.depth, piece.nodes)
            self._expand(top, deeper=not piece.ended)
            if piece.ended:
                ancestors[piece.depth, ended[piece.depth]] = top.columns
            for source, reach in wanted.items():
                column = self._layer(top, steps[: reach.depth]).columns[reach.steps, source]
                if column.filled().any():
                    parts[source].append(column.take(np.flatnonzero(column.filled())))
        joined = {source: Column.concat(columns) for source, columns in parts.items()}
        return ancestors, {s: c.one_each(np.zeros(len(c.text), np.int64), 1, s) for s, c in joined.items()}

    def _top_layer(self, depth: int, nodes: Nodes) -> Layer:
        steps = self._top.steps[:depth]
        if steps:
            found = narrow(self._syntax, Found(nodes, None), steps[-1])
            _refuse(self._get_mismatches(found).values())
            nodes = found.nodes
        return Layer(steps, nodes, np.zeros(len(nodes), np.int64), None)

    def _positional(self, depth: int) -> bool:
        return any(isinstance(predicate, int) for predicate in self._top.steps[depth].predicates)

    def _outline(self) -> Outline:
        steps = self._top.steps
        keep: list[frozenset[str]] = []
        for depth, step in enumerate(steps):
            names = frozenset(path[0].name for path, _ in self._values.get(steps[:depth], ()) if path)
            # A node must come whole to be tested, and so must siblings that are counted or read from.
            tangled = names and (
                step.name in names or ("*" in {step.name, *names} and any(n[0] != "@" for n in names))
            )
            if depth and (steps[depth - 1].predicates or self._positional(depth) or tangled):
                break
            keep.append(names)
        return Outline(tuple(step.name for step in steps), tuple(keep), self._checks_structure)

    def _pieces(
        self, file: IO[bytes], outline: Outline, seen: list[str]
    ) -> Iterator[tuple[Piece, Counter[int], Counter[int]]]:
        """Each piece, and by depth: how many nodes have ended, and how many siblings came before."""
        ended: Counter[int] = Counter()
        counts: Counter[int] = Counter()
        file.seek(0)
        for piece in self._syntax.pieces(file, outline, seen):
            count = len(piece.nodes)
            yield piece, ended, counts
            counts[piece.depth] += count
            if piece.ended:
                ended[piece.depth] += 1
                counts[piece.depth + 1] = 0


def _refuse(reasons: Iterable[str]) -> None:
    for reason in reasons:
        raise PayloadError("", reason)
