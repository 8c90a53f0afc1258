"""JSON and JSON Lines. A decimal is written with its own digits, and never passes through a float."""

import json

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from integration_hub.config.export_mapping.outline import Node
from integration_hub.config.mapping.patterns import UNIX
from integration_hub.config.outputs import JsonOutput
from integration_hub.mapping.writers.blocks import Block, Cells
from integration_hub.mapping.writers.strings import (
    Piece,
    content,
    gathered,
    has_controls,
    joined,
    replaced,
    wrapped,
)
from integration_hub.mapping.writers.text import Spelling, is_bare_number
from integration_hub.mapping.writers.tree import GAP, at_gap, is_gap, outline, with_gap

_ENCODER = json.JSONEncoder(ensure_ascii=False)
_ESCAPES = {"\\": "\\\\", '"': '\\"'}


class Json:
    def __init__(self, settings: JsonOutput, spelling: Spelling) -> None:
        self._settings = settings
        self._spelling = spelling
        self._lines = settings.type == "jsonl"
        self.separator = "" if self._lines else ",\n"

    def documents(self, block: Block) -> pa.Array:
        return self._rows(block, "\n" if self._lines else "")

    def around(self, files: Block, *, single: bool) -> tuple[pa.Array, pa.Array]:
        if files.children[0].steps:
            return at_gap(self._rows(with_gap(files), "\n"))
        start, end = ("", "") if single or self._lines else ("[", "]\n")
        return joined([start], len(files)), joined([end], len(files))

    def warnings(self) -> list[str]:
        return []

    def _rows(self, block: Block, end: str = "") -> pa.Array:
        root = outline(block)
        if self._settings.empty == "write":
            return joined([*self._pieces(root, block), end], len(block))
        value = self._sparse(root, block).fill_null("{}" if root.value is None else "null")
        return joined([value, end], len(block))

    def _pieces(self, node: Node, block: Block) -> list[Piece]:
        if node.rows is not None:
            return self._array(block.children[node.rows], len(block))
        if node.value is not None:
            quote, text = self._value(block.columns[node.value])
            if not text.null_count:
                return [quote, text, quote]
            return [(wrapped(quote, text, quote) if quote else text).fill_null("null")]
        pieces: list[Piece] = []
        for step, inner in node.below.items():
            pieces += [",", _key(step.name), *self._pieces(inner, block)]
        return ["{", *pieces[1:], "}"]

    def _sparse(self, node: Node, block: Block) -> pa.Array:
        """Null for an empty value, and for an object with nothing else in it."""
        size = len(block)
        if node.rows is not None:
            return joined(self._array(block.children[node.rows], size), size)
        if node.value is not None:
            quote, text = self._value(block.columns[node.value])
            return wrapped(quote, text, quote)
        members = joined(
            [wrapped(f",{_key(step.name)}", self._sparse(x, block), "") for step, x in node.below.items()],
            size,
        )
        return pc.if_else(pc.equal(members, ""), None, wrapped("{", pc.ascii_ltrim(members, ","), "}"))

    def _array(self, child: Block, size: int) -> list[Piece]:
        return ["[", GAP if is_gap(child) else gathered(self._rows(child), child.parents, size, ","), "]"]

    def _value(self, cells: Cells) -> tuple[str, pa.Array]:
        """The quote that goes around the text, if any, and the text."""
        text = self._spelling.text(cells)
        if not cells.is_text and self._is_bare(cells):
            return "", text
        raw = content(text).to_pybytes()
        return '"', replaced(text, _ESCAPES | _control_escapes(raw) if has_controls(raw) else _ESCAPES, raw)

    def _is_bare(self, cells: Cells) -> bool:
        number = is_bare_number(cells) and not (cells.is_fractional and self._settings.decimals == "text")
        return number or pa.types.is_boolean(cells.array.type) or self._spelling.pattern(cells) in UNIX


def _control_escapes(raw: bytes) -> dict[str, str]:
    data = np.frombuffer(raw, np.uint8)
    present = map(chr, np.flatnonzero(np.bincount(data[data < 0x20])))
    return {control: _ENCODER.encode(control)[1:-1] for control in present}


def _key(name: str) -> str:
    return _ENCODER.encode(name) + ":"
