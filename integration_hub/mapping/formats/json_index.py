"""Finds where the values in JSON text are, a window at a time and without a Python object for any of them.

Nothing here checks the grammar. An index is only made of text that msgspec has accepted.
"""

from collections.abc import Callable
from functools import cached_property

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from integration_hub.mapping.rows import Indexes, Mask

# A value's kind is its first byte.
OBJECT, ARRAY, STRING, NULL = b'{["n'
_BACKSLASH = ord("\\")

Codes = NDArray[np.uint8]
Bits = NDArray[np.uint64]  # One for each byte of the text, so that a step handles 64 bytes at once.


class Scan:
    """Tells strings from structure in any text that starts outside a string, even if it is cut off."""

    def __init__(self, text: bytes) -> None:
        self.text = text
        self.codes = codes = np.frombuffer(text, np.uint8)
        self._quotes = _packed(codes == STRING)
        self.has_escapes = b"\\" in text
        if self.has_escapes:
            self._quotes &= ~_escaped(text)
        self._strings = _odd_so_far(self._quotes) | self._quotes
        self._brackets = self._outside(_is_bracket)
        self.brackets = _positions(self._brackets, len(text))
        self.opens: Mask = codes[self.brackets] | 0x20 == OBJECT
        # After each bracket.
        self.depths: Indexes = np.cumsum(self.opens * 2 - 1)

    def _outside(self, test: Callable[[Codes], Mask]) -> Bits:
        """The bytes that are in no string and pass the test. Long strings are not looked at."""
        free = ~self._strings
        if np.count_nonzero(free) * 2 > len(free):
            return _packed(test(self.codes)) & free
        words, whole = np.flatnonzero(free[:-1]), (len(free) - 1) * 64
        codes = np.append(self.codes[:whole].reshape(-1, 64)[words], self.codes[whole:])
        free[np.append(words, -1)] &= _packed(test(codes))
        return free

    def deepest(self) -> int:
        return int(self.depths.max(initial=0))

    def end(self) -> int | None:
        """The bracket that closes what this text is inside of."""
        closing = np.flatnonzero(self.depths < 0)
        return int(self.brackets[closing[0]]) if len(closing) else None

    def last(self, separator: bytes) -> int | None:
        """The last separator that is in no string and no bracket."""
        for index in [*np.flatnonzero(self.depths == 0)[::-1][:4].tolist(), -1]:
            start = self.brackets[index] if index >= 0 else 0
            end = self.brackets[index + 1] if index + 1 < len(self.brackets) else len(self.text)
            first = start // 64 * 64
            free = _packed(self.codes[first:end] == separator[0])
            found = _positions(free & ~self._strings[first // 64 :][: len(free)], end - first) + first
            if len(found) and found[-1] >= start:
                return int(found[-1])
        return None

    def edges(self, end: int) -> Indexes:
        """For each key and plain value before `end`: where it starts, then its closing quote or its end."""
        bare = self._outside(_is_content) & ~self._brackets
        edges = _positions(self._quotes ^ bare ^ _following(bare), end + 1)
        return edges[: len(edges) // 2 * 2]


class Index:
    """Numbers the keys and plain values in the order of the text, and after them the brackets.

    An array or object has the number of its opening bracket. The text up to `end` is the inside of one,
    `root`. What lies between a bracket and the next is a stretch, and belongs to just one array or object.
    """

    def __init__(self, scan: Scan, end: int, kind: int) -> None:
        self._text = scan.text
        count = np.searchsorted(scan.brackets, end)
        self._brackets = np.concatenate([[-1], scan.brackets[:count], [end]])
        self._opens = np.concatenate([[True], scan.opens[:count], [False]])
        edges = scan.edges(end)
        self.root = len(edges) // 2
        # For each stretch, its first key or plain value.
        self._firsts = np.searchsorted(edges, self._brackets, "right") >> 1
        own = np.array([kind], np.uint8)
        self.kinds = np.concatenate([scan.codes[edges[::2]], own, scan.codes[scan.brackets[:count]]])
        self._has_escapes = scan.has_escapes
        self._edges = edges.astype(np.int32)
        self._edges[::2] += self.kinds[: self.root] == STRING
        # Sorted by depth, the stretches of each array or object follow one another from its opening bracket.
        depths = np.concatenate([[0], scan.depths[:count]]).astype(np.int16)
        self._stretches = np.argsort(depths, kind="stable")
        starts = np.flatnonzero(self._opens[self._stretches])
        self._start, self._count = np.zeros((2, count + 1), np.int64)
        self._start[self._stretches[starts]] = starts
        self._count[self._stretches[starts]] = np.diff(starts, append=count + 1)

    def items(self, arrays: Indexes) -> tuple[Indexes, Indexes]:
        """The values in these arrays, and how many each has."""
        return self._inside(arrays, 1)[1:]

    def members(self, objects: Indexes) -> tuple[Indexes, Indexes, Indexes]:
        """The keys in these objects, their values, and how many each object has."""
        return self._inside(objects, 2)

    def has_digit_key_first(self, objects: Indexes) -> Mask:
        """May also hold for an empty object. It reads one byte of each, so it is cheap enough for all."""
        keys = np.minimum(self._firsts[objects - self.root], self.root - 1)
        first_bytes = np.frombuffer(self._text, np.uint8)[self._edges[2 * keys]]
        is_digit: Mask = (first_bytes >= ord("0")) & (first_bytes <= ord("9"))
        return is_digit

    @cached_property
    def may_have_numbered_objects(self) -> bool:
        objects = np.flatnonzero(self.kinds[self.root :] == OBJECT) + self.root
        return bool(self.root and self.has_digit_key_first(objects).any())

    def _inside(self, containers: Indexes, step: int) -> tuple[Indexes, Indexes, Indexes]:
        brackets = containers - self.root
        each = self._count[brackets]
        stretches = self._stretches[_ranges(self._start[brackets], each, 1)]
        firsts, nested = self._firsts[stretches], self._opens[stretches + 1]
        counts = (self._firsts[stretches + 1] - firsts + nested) // step
        keys, ends = _ranges(firsts, counts, step), np.cumsum(counts)
        values = keys + (step - 1)
        # A stretch that ends at an opening bracket has that as its last value.
        values[ends[nested] - 1] = stretches[nested] + (self.root + 1)
        return keys, values, np.diff(ends[np.cumsum(each) - 1], prepend=0)

    def texts(self, values: Indexes) -> pa.Array:
        """Of keys and plain values: strings as they are meant, and the rest as it is written."""
        texts = pc.take(self._spans, values * 2, boundscheck=False)
        if not self._has_escapes or _BACKSLASH not in np.frombuffer(texts.buffers()[2], np.uint8):
            return texts
        joined = pc.binary_join(pa.ListArray.from_arrays([0, len(texts)], texts), '","')[0].as_buffer()
        return pa.array(msgspec.json.decode(b"".join([b'["', joined, b'"]'])), pa.string())

    @cached_property
    def _spans(self) -> pa.Array:
        """Every other item is a key or value, and those between them are what parts them."""
        edges = self._edges if self.root else np.zeros(1, np.int32)
        buffers = [None, pa.py_buffer(edges), pa.py_buffer(self._text)]
        return pa.Array.from_buffers(pa.string(), len(edges) - 1, buffers)

    def written(self, value: int) -> bytes:
        """A key or value as JSON text."""
        kind = self.kinds[value]
        if value < self.root:
            start, end = self._edges[2 * value : 2 * value + 2].tolist()
            return self._text[start - 1 : end + 1] if kind == STRING else self._text[start:end]
        bracket = value - self.root
        closing = self._stretches[self._start[bracket] + self._count[bracket] - 1] + 1
        inside = self._text[self._brackets[bracket] + 1 : self._brackets[closing]]
        return (b"{%b}" if kind == OBJECT else b"[%b]") % inside


def _is_bracket(codes: Codes) -> Mask:
    folded = codes | 0x20  # Makes { of [ and } of ].
    found: Mask = (folded == OBJECT) | (folded == ord("}"))
    return found


def _is_content(codes: Codes) -> Mask:
    found: Mask = (codes > ord(" ")) & (codes != ord(",")) & (codes != ord(":"))
    return found


def _escaped(text: bytes) -> Bits:
    """The bytes after a backslash that is not itself escaped."""
    backslashes = _packed(np.frombuffer(text, np.uint8) == _BACKSLASH)
    after = _following(backslashes)
    return _escaped(text.replace(b"\\\\", b"  ")) if (backslashes & after).any() else after


def _following(bits: Bits) -> Bits:
    moved: Bits = bits << np.uint64(1)
    moved[1:] |= bits[:-1] >> 63
    return moved


def _packed(flags: Mask) -> Bits:
    """With at least one bit to spare."""
    bits = np.zeros(len(flags) // 64 + 1, "<u8")
    packed = np.packbits(flags, bitorder="little")
    bits.view(np.uint8)[: len(packed)] = packed
    return bits


def _positions(bits: Bits, end: int) -> Indexes:
    words = np.flatnonzero(bits) if np.count_nonzero(bits) * 3 < len(bits) else None
    packed = (bits if words is None else bits[words]).view(np.uint8)
    found = np.flatnonzero(np.unpackbits(packed, bitorder="little").view(bool))
    if words is not None:
        found = words[found >> 6] * 64 + (found & 63)
    return found[: found.searchsorted(end)]


def _odd_so_far(bits: Bits) -> Bits:
    """Set wherever an odd number of bits has been, that one included."""
    bits = bits.copy()
    for shift in (1, 2, 4, 8, 16, 32):
        bits ^= bits << shift
    bits[1:] ^= -np.bitwise_xor.accumulate(bits[:-1] >> 63)
    return bits


def _ranges(starts: Indexes, counts: Indexes, step: int) -> Indexes:
    """One range after another."""
    result = np.repeat(starts - (np.cumsum(counts) - counts) * step, counts)
    result += np.arange(0, len(result) * step, step)
    return result
