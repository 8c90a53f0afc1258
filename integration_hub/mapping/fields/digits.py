"""Plain decimal text as whole numbers and their places, and back, a column at a time."""

from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from integration_hub.mapping.rows import Indexes, texts

# Of 64 bits while they fit, and otherwise Python's own, on which NumPy does the same work more slowly.
Integers = NDArray[Any]

_ROOM = 2**62  # Two of these can still be added.
_POWERS = 10 ** np.arange(19)


def largest(numbers: Integers) -> int:
    return max(int(numbers.max(initial=0)), -int(numbers.min(initial=0)))


def single(number: int) -> Integers:
    """Stands for every row."""
    return np.array([number], np.int64 if abs(number) < _ROOM else object)


def times(left: Integers, right: Integers) -> Integers:
    if object not in (left.dtype, right.dtype) and largest(left) * largest(right) >= _ROOM:
        left = left.astype(object)
    product: Integers = left * right
    return product


def widths(text: pa.Array) -> tuple[Indexes, Indexes]:
    """The characters before the point, a sign included, and those after it. An empty value has none."""
    lengths = pc.binary_length(text).fill_null(0).to_numpy()
    points = pc.find_substring(text, ".").fill_null(-1).to_numpy()
    return np.where(points < 0, lengths, points), np.where(points < 0, 0, lengths - points - 1)


def split(text: pa.Array) -> tuple[Integers, Indexes]:
    """12.50 is 1250 with 2 places. An empty value is 0."""
    text = text.fill_null("0") if text.null_count else text
    whole, places = widths(text)
    digits = pc.replace_substring(text, ".", "")
    if (whole + places).max(initial=0) < len(_POWERS):
        return digits.cast(pa.int64()).to_numpy(), places
    return np.array(list(map(int, texts(digits))), object), places


def aligned(units: Integers, places: Indexes) -> tuple[Integers, int]:
    """With the same places in every row."""
    most = int(places.max(initial=0))
    powers = _POWERS if most < len(_POWERS) else 10 ** np.arange(most + 1).astype(object)
    return times(units, powers[most - places]), most


def spelt(units: Integers, places: int) -> pa.Array:
    size = np.abs(units)
    if largest(size) < _ROOM:
        text = pa.array(size.astype(np.int64, copy=False)).cast(pa.string())
    else:
        text = pa.array(list(map(str, size.tolist())), pa.string())
    if places:
        text = pc.binary_replace_slice(pc.ascii_lpad(text, places + 1, "0"), -places, -places, ".")
    if (negative := units < 0).any():
        text = pc.replace_with_mask(text, negative, pc.binary_replace_slice(text.filter(negative), 0, 0, "-"))
    return text


def each_spelt(units: Integers, places: Indexes) -> pa.Array:
    """Each row with places of its own."""
    kinds = np.flatnonzero(np.bincount(places)).tolist()
    if len(kinds) < 2:
        return spelt(units, sum(kinds))
    groups = [np.flatnonzero(places == kind) for kind in kinds]
    back = np.empty(len(units), np.int64)
    back[np.concatenate(groups)] = np.arange(len(units))
    parts = [spelt(units[rows], kind) for rows, kind in zip(groups, kinds, strict=True)]
    return pa.concat_arrays(parts).take(back)


def shortest(text: pa.Array) -> pa.Array:
    """Without the zeros that end a fraction. Every value has a point."""
    return pc.ascii_rtrim(pc.ascii_rtrim(text, "0"), ".")
