"""XML. An element without a value is left out, as schemas such as UBL demand."""

import re
from functools import reduce
from xml.sax.saxutils import escape

import pyarrow as pa
import pyarrow.compute as pc

from integration_hub.config.export_mapping.outline import Node
from integration_hub.config.mapping.paths import Step
from integration_hub.config.outputs import XmlOutput
from integration_hub.errors import SetupError
from integration_hub.mapping.writers.bisection import PayloadError
from integration_hub.mapping.writers.blocks import Block, Cells
from integration_hub.mapping.writers.strings import Piece, content, gathered, has_controls, joined, replaced
from integration_hub.mapping.writers.text import Spelling
from integration_hub.mapping.writers.tree import GAP, at_gap, is_gap, outline, with_gap

# A parser would turn a bare CR into LF, and in an attribute, any white space into a space.
IN_TEXT = {"&": "&amp;", "<": "&lt;", ">": "&gt;", "\r": "&#13;"}
FORBIDDEN = r"[\x00-\x08\x0b\x0c\x0e-\x1f\x{fffe}\x{ffff}]"
_IN_ATTRIBUTE = {'"': "&quot;", "\r": "&#13;", "\n": "&#10;", "\t": "&#9;"}

# Pieces of text, and the rows for which they are a reason to write their parent: all, none or some.
_Part = tuple[list[Piece], bool | pa.Array]


class Xml:
    separator = ""

    def __init__(self, settings: XmlOutput, spelling: Spelling) -> None:
        self._settings = settings
        self._spelling = spelling
        self._declaration = f'<?xml version="1.0" encoding="{charset(settings.encoding)}"?>\n'
        names = {"xmlns": settings.namespace} | {f"xmlns:{p}": uri for p, uri in settings.prefixes.items()}
        self._namespaces = "".join(f' {name}="{quoted(uri)}"' for name, uri in names.items() if uri)
        self._roots = 0
        self._single = False

    def documents(self, block: Block) -> pa.Array:
        is_root = len(block.steps) == 1
        self._roots += len(block) * is_root
        if self._roots > 1 and not self._single:
            raise PayloadError(
                f"Row 2: {block.steps[0].name} is the root element, so a file holds one document."
                " Deliver each document by itself, or give the mapping's each an element around it."
            )
        return self._rows(block, is_root=is_root)

    def around(self, files: Block, *, single: bool) -> tuple[pa.Array, pa.Array]:
        self._single = single
        files = with_gap(files)
        ((step, root),) = outline(files).below.items()
        if root.rows is not None:
            return joined([], len(files)), joined([], len(files))
        element, _ = self._element(step, root, files, self._namespaces)
        return at_gap(joined([self._declaration, *element, "\n"], len(files)))

    def warnings(self) -> list[str]:
        return []

    def _rows(self, block: Block, *, is_root: bool = False) -> pa.Array:
        element, _ = self._element(
            block.steps[-1], outline(block), block, self._namespaces if is_root else ""
        )
        return joined([self._declaration if is_root else "", *element, "\n"], len(block))

    def _element(self, step: Step, node: Node, block: Block, namespaces: str = "") -> _Part:
        """The whole element for every row, and the rows that have a reason to write it."""
        attributes = [self._attribute(s, x, block) for s, x in node.below.items() if s.name.startswith("@")]
        inside = [self._inner(s, x, block) for s, x in node.below.items() if not s.name.startswith("@")]
        if node.constant is not None:
            inside.insert(0, ([quoted(node.constant)], False))
        elif node.value is not None:
            inside.insert(0, self._text(block.columns[node.value], IN_TEXT))
        reasons = [present for _, present in inside]
        reasons += [present for (_, present), incidental in attributes if not (incidental and inside)]
        pieces: list[Piece] = [f"<{self._name(step.name)}{namespaces}"]
        pieces += [piece for (own, _), _ in attributes for piece in own]
        pieces += [">", *(piece for own, _ in inside for piece in own), f"</{step.name}>"]
        some = [reason for reason in reasons if not isinstance(reason, bool)]
        return pieces, any(reason is True for reason in reasons) or (bool(some) and reduce(pc.or_, some))

    def _inner(self, step: Step, node: Node, block: Block) -> _Part:
        if node.rows is None:
            pieces, present = self._element(step, node, block)
            return _only(pieces, present, len(block)), present
        child = block.children[node.rows]
        if is_gap(child):
            return ["\n", GAP], True
        text = gathered(self._rows(child), child.parents, len(block))
        return [text], _filled(text)

    def _attribute(self, step: Step, node: Node, block: Block) -> tuple[_Part, bool]:
        start = f' {self._name(step.name[1:])}="'
        if node.value is None:
            return ([start, quoted(node.constant or ""), '"'], False), True
        cells = block.columns[node.value]
        pieces, present = self._text(cells, IN_TEXT | _IN_ATTRIBUTE)
        return (_only([start, *pieces, '"'], present, len(block)), present), cells.incidental

    def _name(self, name: str) -> str:
        """Without a mapping, names come from the source and are seen here first."""
        try:
            self._settings.check_name(name)
        except ValueError as error:
            raise SetupError(f"Rename a column of the source, or use a mapping: {error}") from None
        return name

    def _text(self, cells: Cells, escapes: dict[str, str]) -> _Part:
        text = self._spelling.text(cells)
        raw = content(text).to_pybytes()
        if may_hold_forbidden(raw):
            reason = "holds a control character, which XML cannot carry. Remove it with a transform."
            cells.refuse(pc.match_substring_regex(text, FORBIDDEN), text, reason)
        return [replaced(text, escapes, raw)], _filled(text)


def may_hold_forbidden(raw: bytes) -> bool:
    return has_controls(raw) or b"\xef\xbf" in raw


def quoted(text: str) -> str:
    return escape(text, _IN_ATTRIBUTE)


def charset(encoding: str) -> str:
    """Python's name for an encoding, as other programs know it."""
    name = re.sub(r"^cp(?=125)", "windows-", encoding.removesuffix("-sig")).replace("iso8859", "iso-8859")
    return {"ascii": "us-ascii", "utf-16-le": "utf-16le", "utf-16-be": "utf-16be"}.get(name, name)


def _filled(text: pa.Array) -> bool | pa.Array:
    present = pc.binary_length(text).fill_null(0).cast(pa.bool_())
    return True if present.true_count == len(text) else present


def _only(pieces: list[Piece], present: bool | pa.Array, size: int) -> list[Piece]:
    return pieces if isinstance(present, bool) else [pc.if_else(present, joined(pieces, size), "")]
