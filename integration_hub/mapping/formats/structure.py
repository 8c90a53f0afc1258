"""Tells optional data that is absent from a payload whose structure is not the mapping's."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np

from integration_hub.config.mapping.levels import Child
from integration_hub.config.mapping.paths import TOP, Steps
from integration_hub.mapping.formats.branches import Branch
from integration_hub.mapping.formats.nodes import MAX_WRAPPERS, Nodes, Syntax
from integration_hub.mapping.rows import Indexes, Rows, listing, true_rows

Names = tuple[str, ...]


def _get_names(steps: Steps) -> Names:
    return tuple(step.name for step in steps)


def _has_path(syntax: Syntax, node: Any, names: Names) -> bool:
    """A path also counts as present if it reaches a null or empty node before its end."""
    return not names or any(
        _is_empty(child) or _has_path(syntax, child, names[1:])
        for name, child in syntax.iter_named_children(node)
        if names[0] in (name, "*")
    )


def _is_empty(node: Any) -> bool:
    if node is None or isinstance(node, bool):
        return not node
    return not len(node) and not (getattr(node, "text", None) or "").strip()


def find_unmatched_rows(
    syntax: Syntax, branch: Branch, nodes: Nodes, rows: Rows, *, is_top: bool
) -> Iterator[tuple[int, str]]:
    """The rows that have none of their level's paths and would become nulls, each with the reason."""
    own_paths = branch.own_paths
    if not own_paths and not (is_top and branch.children):
        return
    blank = np.ones(len(rows), bool)
    # A document may consist of its ancestors' values. A child that only repeats them has lost its own.
    for source in rows.columns if is_top else own_paths:
        blank &= ~rows.columns[source].filled()
        if not blank.any():
            return
    for child in rows.children.values():
        blank[child.parents] = False
    blank[list(rows.faults)] = False
    expected = [*map(_get_names, own_paths.values()), *map(_get_names, branch.child_paths.values())]
    for row in true_rows(blank):
        node = nodes[row]
        if not any(_has_path(syntax, node, names) for names in expected):
            found = listing(syntax.paths(node)) or "no names at all"
            yield row, f"none of the mapping's paths matches. Check each. Found here: {found}"


def find_displaced_children(
    syntax: Syntax, branch: Branch, name: str, nodes: Nodes, child_parents: Indexes
) -> Iterator[tuple[int, str]]:
    """The rows that have the child `name` only at another path, each with the reason."""
    child, steps = branch.children[name], branch.child_paths[name]
    is_optional = isinstance(child.level, Child) and child.level.required is False
    if is_optional or not steps or "*" in _get_names(steps):
        return
    childless = np.flatnonzero(np.bincount(child_parents, minlength=len(nodes)) == 0)
    if not len(childless):
        return
    rows = syntax.find_ancestors(nodes, childless, steps[-1].name, direct=len(steps) > 1)
    search = _WrapperSearch(syntax, branch, name)
    for row in rows.tolist():
        if path := search.find_path(nodes[row]):
            reason = f"nothing is at {child.level.each}, but the payload has {'/'.join(path)}"
            yield row, f"{reason}. Change each, or if those are other data, set required: false on the child"


class _WrapperSearch:
    """Standards reuse a name at several depths, so only rows inside a mere wrapper count as displaced."""

    def __init__(self, syntax: Syntax, branch: Branch, name: str) -> None:
        self._syntax = syntax
        child_paths = {key: _get_names(steps) for key, steps in branch.child_paths.items()}
        self._expected = child_paths.pop(name)
        self._sibling_paths = set(child_paths.values())
        read_paths = [*map(_get_names, branch.own_paths.values()), *self._sibling_paths]
        self._read_prefixes = {path[:length] for path in read_paths for length in range(1, len(path) + 1)}
        self._field_paths = list(map(_get_names, branch.children[name].own_paths.values())) or [()]

    def find_path(self, node: Any) -> Names | None:
        if _has_path(self._syntax, node, self._expected):
            return None
        return next(self._iter_paths(node, ()), None)

    def _iter_paths(self, node: Any, prefix: Names) -> Iterator[Names]:
        for name, child in self._syntax.iter_named_children(node):
            path = (*prefix, name)
            if path in self._sibling_paths or _is_empty(child):
                continue
            is_row = name == self._expected[-1] and path not in self._read_prefixes
            if is_row and any(_has_path(self._syntax, child, names) for names in self._field_paths):
                yield path
            elif len(path) <= MAX_WRAPPERS and self._is_wrapper(path, child):
                yield from self._iter_paths(child, path)

    def _is_wrapper(self, path: Names, node: Any) -> bool:
        if path[-1] in self._expected or self._expected[-1].casefold() in path[-1].casefold():
            return True
        names = {name for name, _ in self._syntax.iter_named_children(node) if not name.startswith("@")}
        # Beside its rows, a wrapper may hold one value such as their count.
        return path not in self._read_prefixes and len(names) <= 2


def describe_displaced_documents(steps: Steps, payload_paths: Iterable[str]) -> str | None:
    """For a payload without documents: the reason, if their name occurs at another path."""
    names: Sequence[str] = [name for name in _get_names(steps) if name != TOP]
    paths = [path for path in payload_paths if names and path.rpartition("/")[2] == names[-1]]
    if not paths or "*" in names or "/".join(names) in paths:
        return None
    return f"nothing is at /{'/'.join(names)}, but the payload has /{paths[0]}. Change each"
