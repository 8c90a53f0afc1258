"""JSON and JSON Lines. Numbers keep the digits that were written."""

import re
from collections.abc import Collection, Iterator
from itertools import islice, pairwise
from typing import IO, Any

import numpy as np
import pyarrow as pa

from integration_hub.config.mapping import Mapping
from integration_hub.config.mapping.paths import TOP, resolve
from integration_hub.mapping.ahead import ahead
from integration_hub.mapping.formats.branches import Branch, expand_predicates
from integration_hub.mapping.formats.json_index import ARRAY, STRING
from integration_hub.mapping.formats.json_nodes import JsonNodes, spread_numbered_objects
from integration_hub.mapping.formats.json_text import Splitter, checked
from integration_hub.mapping.formats.nodes import Found, Outline, Piece, first_paths, match_embedded
from integration_hub.mapping.formats.text import decode, utf8_blocks
from integration_hub.mapping.rows import Column, Indexes

_SHOWN = 20  # Items of an array whose keys are listed.
AN_OBJECT = "is an object, not a value. Extend the path to one of its keys"


class JsonSyntax:
    """A node is a value other than null. An array is not one: its items are, each under the array's key."""

    xml = False

    def __init__(self, mapping: Mapping) -> None:
        # Each field has a cost for each window, which wide records must spread over more text.
        fields = sum(len(level.fields) for level in mapping.levels())
        self.window = min(max(fields << 16, 2 << 20), 8 << 20)
        self._encoding = getattr(mapping.format, "encoding", "utf-8")
        self._typed = _tells_numbers_apart(mapping)
        self._keyed_names = _find_keyed_names(mapping)

    def parse(self, payload: bytes) -> bytes:
        return b'{"%b":[%b]}' % (TOP.encode(), checked(decode(payload, self._encoding).encode()))

    def gather(self, parsed: list[bytes]) -> JsonNodes:
        return JsonNodes.of(b",".join(parsed), ARRAY).items()

    def pieces(self, file: IO[bytes], outline: Outline, seen: list[str]) -> Iterator[Piece]:
        def source() -> Iterator[bytes]:
            return utf8_blocks(file, self._encoding, self.window)

        noted: set[tuple[str, ...]] = set()
        paths: list[str] = []

        def note(path: tuple[str, ...], run: JsonNodes) -> None:
            if len(paths) < 40 and path not in noted:
                noted.add(path)
                items = run.items()
                value: Any = [items[row] for row in range(min(len(items), _SHOWN))]
                for name in reversed(path):
                    value = {name: value}
                paths[:] = dict.fromkeys(paths + first_paths(_named_children, value))

        pieces = Splitter(source, outline, self.window, note, self._keyed_names).pieces()
        # The paths travel with each piece, so that no message depends on how far the thread has come.
        for piece, known in ahead((piece, paths.copy()) for piece in pieces):
            seen[:] = known
            yield piece

    def children(self, nodes: JsonNodes, names: Collection[str]) -> dict[str, Found]:
        children = nodes.children(list(names))
        return {
            name: found if name in self._keyed_names else spread_numbered_objects(found)
            for name, found in children.items()
        }

    def take(self, nodes: JsonNodes, rows: Indexes) -> JsonNodes:
        return nodes.take(rows)

    def values(self, nodes: JsonNodes) -> Column:
        index, values = nodes.index, nodes.values
        bare = index.kinds[values] != STRING if self._typed else None
        native = pa.array(bare) if bare is not None and bare.any() else None
        if (plain := values < index.root).all():
            return Column(index.texts(values), native)
        objects = np.flatnonzero(~plain)
        filled = objects[index.members(values[objects])[2] > 0]
        text = Column(index.texts(values[plain])).take(np.where(plain, np.cumsum(plain) - 1, -1)).text
        return Column.of(text, dict.fromkeys(filled.tolist(), AN_OBJECT), native)

    def paths(self, node: Any) -> list[str]:
        return value_paths(node)

    def iter_named_children(self, node: Any) -> Iterator[tuple[str, Any]]:
        return _named_children(node)

    def find_ancestors(self, nodes: JsonNodes, rows: Indexes, name: str, *, direct: bool) -> Indexes:
        return nodes.find_ancestors(rows, name, direct=direct)

    def find_embedded(self, nodes: JsonNodes) -> Indexes:
        strings = np.flatnonzero(nodes.index.kinds[nodes.values] == STRING)
        return strings[match_embedded(nodes.index.texts(nodes.values[strings]))] if len(strings) else strings

    def line(self, nodes: JsonNodes, row: int) -> int | None:
        return None


def _find_keyed_names(mapping: Mapping) -> set[str]:
    """The names that a path follows with `*` or a number. An object under any other may stand for a list."""
    paths = list(Branch.of(mapping, (), xml=False).iter_absolute_paths())
    for _, source in mapping.file.sources():
        paths += expand_predicates(resolve(source.path, (), xml=False).steps)
    pairs = (pair for path in paths for pair in pairwise(step.name for step in path))
    return {name for name, key in pairs if key == "*" or key.isdecimal()}


def _tells_numbers_apart(mapping: Mapping) -> bool:
    """That costs time, and matters only where marks are set or a value is compared with a fraction."""
    levels = [mapping.file, *mapping.levels()]
    fields = [field for level in levels for field in level.fields.values()]
    tests = [test for level in levels for _, test in level.tests()]
    tests += [test for field in fields for _, test in field.tests()]
    options = [option for test in tests for option in (*(test.equals or ()), *(test.not_equals or ()))]
    return any(x.decimal or x.thousands for x in (mapping.format, *fields)) or any(
        re.fullmatch(r"-?\d*\.\d+", option) for option in options
    )


def value_paths(value: Any) -> list[str]:
    return first_paths(_named_children, value.get(TOP, value) if type(value) is dict else value)


def _named_children(node: Any) -> Iterator[tuple[str, Any]]:
    for item in node[:_SHOWN] if type(node) is list else [node]:
        if type(item) is dict:
            yield from islice(item.items(), 500)
