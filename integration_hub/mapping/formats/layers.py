"""The nodes found at each step of a mapping's paths, and how their places are worded."""

from dataclasses import dataclass, field

import numpy as np

from integration_hub.config.mapping.fields import Source
from integration_hub.config.mapping.paths import TOP, Reach, Steps
from integration_hub.mapping.formats.nodes import Found, Nodes, Syntax, descend
from integration_hub.mapping.rows import Column, Indexes, listing

Reading = tuple[Steps, Source]  # A source, and the steps down to it from a layer.

# Only JSON can be without any name.
_NO_KEYS = "The file holds no object with a key"
_EMPTY_LIST = "The file is an empty list, []"
_IF_NORMAL = "If that is normal, set allow_empty: true in the mapping"


@dataclass
class Layer:
    """The nodes that the same steps lead to."""

    steps: Steps
    nodes: Nodes
    owners: Indexes
    # Held weakly, so that a chunk's nodes are freed without the garbage collector.
    above: Layer | None
    # For the top layer of a piece: the path to its parent, and how many of its kind came before.
    prefix: str = ""
    before: int | None = None
    columns: dict[Reading, Column] = field(default_factory=dict)
    below: dict[Steps, Layer] = field(default_factory=dict)
    # For each layer below, the reasons of the rows in `Found.mismatches`.
    mismatches: dict[Steps, dict[int, str]] = field(default_factory=dict)

    def path(self, row: int) -> str:
        if not self.steps:
            return ""
        first, end = np.searchsorted(self.owners, [self.owners[row], self.owners[row] + 1])
        step = self.steps[-1]
        index = f"[{(self.before or 0) + row - first + 1}]" if end - first > 1 or self.before else ""
        above = self.above.path(int(self.owners[row])) if self.above else self.prefix
        return f"{above}/{step.name}{'[...]' if step.predicates else ''}{index}".removesuffix("/")

    def ancestor(self, depth: int) -> tuple[Layer, Indexes]:
        """The layer at that depth, or the top one, and the row in it that each of these is under."""
        layer, rows = self, np.arange(len(self.nodes))
        while layer.above and len(layer.steps) > depth:
            layer, rows = layer.above, layer.owners[rows]
        return layer, rows

    def release(self) -> None:
        self.nodes.clear()
        for layer in self.below.values():
            layer.release()


@dataclass(frozen=True)
class InLayer:
    syntax: Syntax
    layer: Layer
    reaches: dict[Source, Reach]
    # Many rows may ask about one ancestor, and about one source, whose steps are taken for all rows at once.
    _traces: dict[tuple[int, Source | None], tuple[str, str]] = field(default_factory=dict)
    _found: dict[tuple[Source, int], Found] = field(default_factory=dict)

    def place(self, mark: int, source: Source | None) -> str:
        return self._trace(mark, source)[0]

    def holds(self, mark: int, source: Source | None) -> str:
        return self._trace(mark, source)[1]

    def _trace(self, row: int, source: Source | None) -> tuple[str, str]:
        layer = self.layer
        reach = self.reaches[source] if source else Reach(len(layer.steps), ())
        while layer.above and len(layer.steps) > reach.depth:
            layer, row = layer.above, int(layer.owners[row])
        if source and len(layer.steps) > reach.depth:
            return source.path, ""
        if (row, source) not in self._traces:
            self._traces[row, source] = self._follow(layer, row, reach.steps, source)
        return self._traces[row, source]

    def _follow(self, layer: Layer, row: int, steps: Steps, source: Source | None) -> tuple[str, str]:
        """The place, and where the steps lead to nothing, what is there instead."""
        nodes, path = layer.nodes, layer.path(row)
        line, instead = self.syntax.line(nodes, row), ""
        for depth, step in enumerate(steps):
            assert source is not None
            if (source, depth) not in self._found:
                self._found[source, depth] = descend(self.syntax, nodes, step)
            found, owners, _ = self._found[source, depth]
            first = row if owners is None else int(owners.searchsorted(row))
            if owners is not None and (first == len(owners) or owners[first] != row):
                paths = self.syntax.paths(nodes[row])
                hint = without_root(source.path, paths)
                instead = (
                    f", and nothing is at {source.path}. {hint}Found here: {listing(paths) or 'nothing'}"
                )
                break
            nodes, row = found, first
            line = self.syntax.line(nodes, row) or line
        path = "/".join([path, *(step.name for step in steps if step.name)]) or "/"
        return f"line {line}, {path}" if line else path, instead


@dataclass(frozen=True)
class InFile:
    syntax: Syntax
    top: Layer
    each: str
    seen: list[str]

    def place(self, mark: int, source: Source | None) -> str:
        return source.path if source else ""

    def holds(self, mark: int, source: Source | None) -> str:
        rows = [] if self.top.steps else np.flatnonzero(self.top.owners == mark).tolist()
        found = self.syntax.paths(self.top.nodes[rows[0]]) if rows else self.seen
        paths = [f"/{path}" for path in found if path != TOP]
        hint = without_root(source.path if source else self.each, found)
        if paths:
            return f". {hint}The file has: {listing(paths)}"
        is_empty_list = rows and self.top.nodes[rows[0]] == {TOP: [[]]}
        return f". {hint}{_EMPTY_LIST if is_empty_list else _NO_KEYS}. {_IF_NORMAL}"


def without_root(path: str, found: list[str]) -> str:
    """Business Central wraps JSON in a root element, which lingers in paths copied from there."""
    if (path + "/").startswith("/root/") and "root" not in found:
        return f"No /root wrapper is added here: write {path.removeprefix('/root') or '/'}. "
    return ""
