"""Columns of text, put together without a Python call for each row."""

from collections.abc import Iterable, Mapping

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from integration_hub.mapping.rows import Indexes
from integration_hub.mapping.writers.blocks import listed

type Piece = str | pa.Array  # The same text for every row, or one for each.

_NOTHING = pa.scalar("", pa.string())


def content(text: pa.Array) -> pa.Buffer:
    """All values end to end."""
    _, offsets, data = text.buffers()
    if not len(text) or data is None:
        return pa.py_buffer(b"")
    bounds = memoryview(offsets)[4 * text.offset : 4 * (text.offset + len(text) + 1)].cast("i")
    return data.slice(bounds[0], bounds[-1] - bounds[0])


def joined(pieces: Iterable[Piece], size: int, *, strict: bool = False) -> pa.Array:
    """A null piece counts as empty, or with `strict`, makes its row null."""
    merged: list[Piece] = []
    for piece in pieces:
        if isinstance(piece, str) and merged and isinstance(merged[-1], str):
            merged[-1] += piece
        else:
            merged.append(piece)
    if all(isinstance(piece, str) for piece in merged):
        return pa.repeat(pa.scalar("".join(merged), pa.string()), size)
    if len(merged) == 1 and (strict or not pc.count(merged[0], "only_null").as_py()):
        return merged[0]
    arguments = [pa.scalar(piece, pa.string()) if isinstance(piece, str) else piece for piece in merged]
    handling = "emit_null" if strict else "replace"
    return pc.binary_join_element_wise(*arguments, _NOTHING, null_handling=handling)


def wrapped(start: str, text: pa.Array, end: str) -> pa.Array:
    """Null stays null."""
    return joined([start, text, end], len(text), strict=True)


def gathered(text: pa.Array, parents: Indexes, size: int, separator: str = "") -> pa.Array:
    """For each of `size` parents, its rows' texts in one."""
    return pc.binary_join(listed(text, parents, size), separator)


def replaced(text: pa.Array, replacements: Mapping[str, str], raw: bytes | None = None) -> pa.Array:
    """One look at the `raw` bytes spares most columns any search by row."""
    raw = content(text).to_pybytes() if raw is None else raw
    for old, new in replacements.items():
        if old.encode() in raw:
            text = pc.replace_substring(text, old, new)
    return text


def has_controls(raw: bytes) -> bool:
    return bool(raw) and bool(np.minimum.reduce(np.frombuffer(raw, np.uint8)) < 0x20)
