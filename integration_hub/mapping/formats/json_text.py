"""Checks JSON text, and takes a large payload apart into runs of whole values."""

import re
from collections.abc import Callable, Collection, Iterator

import msgspec
import numpy as np

from integration_hub.mapping.formats.json_index import ARRAY, OBJECT, Index, Scan
from integration_hub.mapping.formats.json_nodes import JsonNodes, spread_numbered_objects
from integration_hub.mapping.formats.nodes import Found, Outline, Piece
from integration_hub.mapping.limits import MAX_DEPTH, MAX_DOCUMENT, TOO_DEEP, TOO_LARGE
from integration_hub.mapping.rows import PayloadError, texts

_RAW = msgspec.json.Decoder(msgspec.Raw)
_WHOLE = msgspec.json.Decoder(float_hook=str)
_FAULT = re.compile(r"(?:JSON is malformed: )?(.*) \(byte (\d+)\)")
_CUT_OFF = "it ends too early"
_SPACE = re.compile(rb"[ \t\r\n]*")
_NUMBERED_OBJECT = re.compile(rb'\{[ \t\r\n]*(?:"?\Z|"[0-9])')
_KEY = re.compile(rb'("(?:[^"\\]++|\\.)*+")[ \t\r\n]*:[ \t\r\n]*')


class _MalformedError(Exception):
    def __init__(self, text: bytes, offset: int, reason: str) -> None:
        self.offset, self._reason = offset, f"not valid JSON: {reason}"
        # The line alone is no help where all of the text is on one.
        self._near = " ".join(text[max(offset - 30, 0) : offset + 10].decode(errors="ignore").split())

    def at(self, line: int) -> PayloadError:
        return PayloadError(f"line {line}", self._reason, self._near or None)


def checked(text: bytes) -> bytes:
    """A whole payload's values, as the inside of an array."""
    if text.count(b"[") + text.count(b"{") > MAX_DEPTH and Scan(text).deepest() > MAX_DEPTH:
        raise PayloadError("", TOO_DEEP)
    try:
        return b",".join(_values(text))
    except _MalformedError as error:
        raise error.at(text.count(b"\n", 0, error.offset) + 1) from None


def _values(text: bytes, added: int = 0) -> list[msgspec.Raw]:
    """One value, or one to a line. The first `added` bytes are not the payload's."""
    try:
        return _RAW.decode_lines(text)
    except msgspec.DecodeError as error:
        if not (fault := _FAULT.fullmatch(str(error))):
            raise _MalformedError(text[added:], len(text) - added, _CUT_OFF) from None
    try:
        _WHOLE.decode_lines(text)  # Fails too, and words the reason better.
    except msgspec.DecodeError as error:
        fault = _FAULT.fullmatch(str(error)) or fault
    offset = int(fault[2])
    if fault[1].startswith("trailing comma"):  # msgspec points at the bracket, which may be lines below it.
        offset = text.rindex(b",", 0, offset) + 1
    raise _MalformedError(text[added:], offset - added, fault[1])


class Splitter:
    """Goes into the arrays and objects on the way to the documents, and indexes what is in them in runs."""

    def __init__(
        self,
        source: Callable[[], Iterator[bytes]],
        outline: Outline,
        window: int,
        note: Callable[[tuple[str, ...], JsonNodes], None],
        keyed_names: Collection[str],
    ) -> None:
        """An object with numbered keys is read as a list, unless its name is in `keyed_names`."""
        self._keyed_names = keyed_names
        self._source, self._outline, self._window = source, outline, window
        self._note = note
        self._blocks = source()
        self._text = b""
        self._offset = 0
        self._finished = False
        self._nesting = 0

    def pieces(self) -> Iterator[Piece]:
        try:
            yield from self._container(b"", b"", 1, ())
        except _MalformedError as error:
            left, line = error.offset + self._offset, 1
            for block in self._source():
                line += block.count(b"\n", 0, left)
                if (left := left - len(block)) <= 0:
                    break
            raise error.at(line) from None
        yield Piece(0, JsonNodes.of(b"", OBJECT), ended=True)

    def _container(
        self, opening: bytes, closing: bytes, depth: int | None, path: tuple[str, ...]
    ) -> Iterator[Piece]:
        """An object at `depth`, or an array or the payload with items at `depth`. None is off the way."""
        kept: list[bytes] = []
        size, after_comma = self._window, False
        self._nesting += len(opening)
        while True:
            self._fill(size)
            scan = Scan(self._text)
            if scan.deepest() + self._nesting > MAX_DEPTH:
                raise PayloadError("", TOO_DEEP)
            end = scan.end() if opening else len(self._text) if self._finished else None
            if end is None and self._finished:
                self._check_unended(opening)
                raise _MalformedError(self._text, len(self._text), _CUT_OFF)
            cut = scan.last(b"," if opening else b"\n") if end is None else end
            if cut is not None:
                if opening and not cut and (after_comma or end is None):
                    raise _MalformedError(self._text, 0, "a comma too many")
                run = self._run(scan, opening, cut, closing if end is None else self._text[cut : cut + 1])
                self._skip(cut + 1)
                self._note(path, run)
                if depth is not None:
                    yield from self._hand_on(run, depth, kept if opening == b"{" else None)
                if end is not None:
                    break
            elif inner := self._enter(opening, depth, path):
                yield from inner
                self._fill(self._window)
                if opening and (mark := self._text[:1]) not in (b",", closing):
                    raise _MalformedError(self._text, 0, f"expected ',' or '{closing.decode()}'")
                self._skip(len(opening))
                if opening and mark == closing:
                    break
            else:
                if len(self._text) > MAX_DOCUMENT:
                    self._check_unended(opening)
                    raise PayloadError("", TOO_LARGE)
                size = min(2 * len(self._text), MAX_DOCUMENT + 1)
                continue
            size, after_comma = self._window, True
        self._nesting -= len(opening)
        if opening == b"{" and depth is not None:
            yield Piece(depth, JsonNodes.of(b",".join(kept), OBJECT), ended=True)

    def _check_unended(self, opening: bytes) -> None:
        """A stray quote or bracket hides the end of every later value, so it is the fault to report."""
        try:
            _values(opening + self._text, len(opening))
        except _MalformedError as error:
            # The last bytes of a window may be half of a number or an escape.
            if self._finished or error.offset < len(self._text) - 12:
                raise

    def _hand_on(self, run: JsonNodes, depth: int, kept: list[bytes] | None) -> Iterator[Piece]:
        """An array's items; or of an object's members, those that lead on, while others go to `kept`."""
        if kept is None:
            yield self._make_piece(depth, run.items())
            return
        name = self._outline.names[depth]
        found = run.children([*{name, *self._outline.keep[depth]}])
        if keep := self._outline.kept(depth, [key for key in found if found[key].nodes]):
            members, written = run.members, run.index.written
            wanted = np.array([key in keep for key in texts(members.key_texts)], bool)
            pairs = zip(members.keys[wanted].tolist(), members.values[wanted].tolist(), strict=True)
            kept += [b"%b:%b" % (written(key), written(value)) for key, value in pairs]
        if nodes := found[name].nodes:
            yield self._make_piece(depth + 1, nodes)

    def _may_be_list(self, depth: int) -> bool:
        return self._outline.names[depth - 1] not in self._keyed_names

    def _make_piece(self, depth: int, nodes: JsonNodes) -> Piece:
        if self._may_be_list(depth):
            nodes = spread_numbered_objects(Found(nodes, None)).nodes
        return Piece(depth, nodes)

    def _enter(self, opening: bytes, depth: int | None, path: tuple[str, ...]) -> Iterator[Piece] | None:
        """Goes into the large value that comes next, unless it is needed whole."""
        at = 0
        if opening == b"{":
            if not (match := _KEY.match(self._text)):
                return None
            key, at = msgspec.json.decode(_values(match[1])[0]), match.end()
            path = (*path, key)
            if depth is not None:
                if key in self._outline.kept(depth, [key]):
                    return None
                depth = depth + 1 if self._outline.names[depth] in (key, "*") else None
        bracket = self._text[at : at + 1]
        if bracket != b"[" and (bracket != b"{" or (depth or 0) >= len(self._outline.keep)):
            return None
        # Only all of an object's keys tell whether it is a list.
        if depth is not None and self._may_be_list(depth) and _NUMBERED_OBJECT.match(self._text, at):
            return None
        self._skip(at + 1)
        return self._container(bracket, b"]" if bracket == b"[" else b"}", depth, path)

    def _run(self, scan: Scan, opening: bytes, cut: int, closing: bytes) -> JsonNodes:
        """The text before `cut`, as an array or object of its own."""
        values = _values(b"".join([opening, memoryview(self._text)[:cut], closing]), len(opening))
        if not opening and any(memoryview(value)[0] not in b"{[" for value in values):
            # Plain values at the top may touch each other, and the index could not tell them apart.
            return JsonNodes.of(b",".join(values), ARRAY)
        return JsonNodes.root(Index(scan, cut, OBJECT if opening == b"{" else ARRAY))

    def _skip(self, count: int) -> None:
        self._offset += min(count, len(self._text))
        self._text = self._text[count:]

    def _fill(self, size: int) -> None:
        """Reads on until there is that much text, starting at something other than white space."""
        while True:
            self._skip(_SPACE.match(self._text).end())  # type: ignore[union-attr]
            if len(self._text) >= size or self._finished:
                return
            parts, length = [self._text], len(self._text)
            while length < size and not self._finished:
                block = next(self._blocks, None)
                self._finished = block is None
                parts.append(block or b"")
                length += len(parts[-1])
            self._text = b"".join(parts)
