"""Follows paths through XML or JSON, for many nodes at a time."""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from types import MappingProxyType
from typing import IO, Any, NamedTuple, Protocol

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from integration_hub.config.mapping.paths import Step, Steps
from integration_hub.mapping.rows import Column, Indexes, Mask, PayloadError, texts, to_mask

# Many nodes, kept as their syntax likes. They have a length, can be cleared, and give each node by its index.
Nodes = Any

MAX_WRAPPERS = 3  # How many levels down a child's rows are looked for, when they are not at their path.
_EMBEDDED_PATTERN = r'^\s*(?:(?:\[\s*)*\{\s*"|<[?A-Za-z][^<>]*>)'
_EMBEDDED = "the path runs into text that holds JSON or XML. Map that text, and decode it with a function"


class Found(NamedTuple):
    nodes: Nodes
    # For each node, the index of the node that it was found in. None when each of those gave exactly one.
    owners: Indexes | None
    # By the index of a node that lacks the name: why that is an error, such as another letter case.
    mismatches: Mapping[int, str] = MappingProxyType({})

    def indexes(self) -> Indexes:
        return np.arange(len(self.nodes)) if self.owners is None else self.owners


class Piece(NamedTuple):
    """Part of a large payload: whole nodes, `depth` steps down the path to the documents."""

    depth: int
    nodes: Nodes
    # Instead, the one node that earlier pieces came out of, now ended and holding only what was to be kept.
    ended: bool = False


@dataclass(frozen=True)
class Outline:
    """What a syntax must know to take a large payload apart."""

    # The names on the way to the documents.
    names: tuple[str, ...]
    # For each depth that may be taken apart, the children to keep. Deeper nodes come whole.
    keep: tuple[frozenset[str], ...]
    minds_case: bool

    def kept(self, depth: int, present: Collection[str]) -> set[str]:
        """Which of these children to keep. Raises for one that would lead on, but for its letter case."""
        keep, name = self.keep[depth], self.names[depth]
        others = other_cases(present, {name, *keep})
        for other in others if self.minds_case else ():
            if other.casefold() == name.casefold():
                raise PayloadError("", in_another_case(other))
        return {*keep, *others}


class Syntax(Protocol):
    """A tree format. A payload is a node too, whose child is the top element or value."""

    xml: bool

    def children(self, nodes: Nodes, names: Collection[str]) -> dict[str, Found]:
        """What the nodes have under each name, and under the names' `other_cases`."""

    def take(self, nodes: Nodes, rows: Indexes) -> Nodes: ...

    def values(self, nodes: Nodes) -> Column: ...

    def paths(self, node: Any) -> list[str]:
        """Some of the paths below a node, to show what it has."""

    def iter_named_children(self, node: Any) -> Iterator[tuple[str, Any]]:
        """The first of one node's children, with their names."""

    def find_ancestors(self, nodes: Nodes, rows: Indexes, name: str, *, direct: bool) -> Indexes:
        """Those of `rows` that may have a descendant `name`. Unless `direct`, a child need not count."""

    def find_embedded(self, nodes: Nodes) -> Indexes:
        """The rows that are text with a document in it."""

    def line(self, nodes: Nodes, row: int) -> int | None: ...


class TextSyntax(Syntax, Protocol):
    window: int

    def parse(self, payload: bytes) -> Any: ...

    def gather(self, parsed: list[Any]) -> Nodes:
        """The nodes of parsed payloads."""

    def pieces(self, file: IO[bytes], outline: Outline, seen: list[str]) -> Iterator[Piece]:
        """Also puts some of the payload's paths into `seen`."""


def other_cases(present: Iterable[str], wanted: Collection[str]) -> list[str]:
    """The unwanted names that differ from a wanted one only in letter case."""
    others = set(present).difference(wanted)
    folded = {name.casefold() for name in wanted} if others else ()
    # Each costs a pass over the nodes, and no real payload has this many.
    return sorted(name for name in others if name.casefold() in folded)[: 10 * len(wanted)]


def in_another_case(name: str) -> str:
    return f"the payload spells it '{name}', and paths mind letter case"


def descend(syntax: Syntax, nodes: Nodes, step: Step) -> Found:
    return narrow(syntax, syntax.children(nodes, [step.name])[step.name], step)


def narrow(syntax: Syntax, found: Found, step: Step) -> Found:
    for predicate in step.predicates:
        owners, mismatches = found.indexes(), found.mismatches
        if isinstance(predicate, int):
            keep = np.arange(len(owners)) - np.searchsorted(owners, owners) == predicate - 1
        else:
            tested = follow(syntax, found.nodes, [predicate.steps])[predicate.steps]
            rows, mismatches = tested.indexes(), _merge_mismatches(found, tested)
            if predicate.value is not None:
                values = texts(syntax.values(tested.nodes).text)
                equal = np.array([(value or "").strip() == predicate.value for value in values], bool)
                rows = rows[equal != predicate.negated]
            keep = np.zeros(len(owners), bool)
            keep[rows] = True
        found = Found(syntax.take(found.nodes, np.flatnonzero(keep)), owners[keep], mismatches)
    return found


def _merge_mismatches(found: Found, deeper: Found) -> Mapping[int, str]:
    if not deeper.mismatches:
        return found.mismatches
    owners = found.indexes()
    return {int(owners[row]): reason for row, reason in deeper.mismatches.items()} | dict(found.mismatches)


def _add_mismatches(found: Found, rows: Indexes, reason: str) -> Found:
    return found._replace(mismatches=dict.fromkeys(rows.tolist(), reason) | dict(found.mismatches))


def follow(
    syntax: Syntax, nodes: Nodes, paths: Collection[Steps], repeating: Collection[str] = ()
) -> dict[Steps, Found]:
    """What each path leads to. Paths that begin alike share the work.

    A name that is `repeating` is misspelt even beside its right spelling, where it would be a row left out.
    """
    results: dict[Steps, Found] = {(): Found(nodes, None)} if () in paths else {}
    branches: dict[Step, list[Steps]] = {}
    for path in filter(None, paths):
        branches.setdefault(path[0], []).append(path[1:])
    names = {step.name for step in branches}
    children = syntax.children(nodes, names) if branches else {}
    for other in children.keys() - names:
        for name in other_cases(names, [other]):
            own, rows = children[name], children[other].indexes()
            rows = rows if name in repeating else np.setdiff1d(rows, own.indexes())
            children[name] = _add_mismatches(own, rows, in_another_case(other))
    # Where the mapping reads the text itself, it expects both forms.
    incomplete = [name for name in names if children[name].owners is not None and not name.startswith("@")]
    if incomplete and () not in paths and len(rows := syntax.find_embedded(nodes)):
        children |= {name: _add_mismatches(children[name], rows, _EMBEDDED) for name in incomplete}
    for step, rests in branches.items():
        found = narrow(syntax, children[step.name], step)
        for rest, deeper in follow(syntax, found.nodes, rests).items():
            owners = found.owners
            if deeper.owners is not None:
                owners = deeper.owners if owners is None else owners[deeper.owners]
            results[(step, *rest)] = Found(deeper.nodes, owners, _merge_mismatches(found, deeper))
    return results


def match_embedded(text: pa.Array) -> Mask:
    return to_mask(pc.match_substring_regex(text, _EMBEDDED_PATTERN))


def first_paths(pairs: Any, node: Any, most: int = 60) -> list[str]:
    """Breadth first, given a function from a node to its names and children."""
    paths: dict[str, None] = {}
    level: Sequence[tuple[str, Any]] = [("", node)]
    while level and len(paths) < most:
        below: dict[str, Any] = {}
        for path, parent in level:
            for name, child in pairs(parent):
                below.setdefault(f"{path}/{name}" if path else name, child)
        paths |= dict.fromkeys(below)
        level = list(below.items())[:most]
    return list(paths)[:most]
