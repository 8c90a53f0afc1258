"""Dates and instants by a pattern. Each part is worked out once for each of its distinct values."""

from datetime import timezone
from functools import lru_cache
from zoneinfo import ZoneInfo

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from integration_hub.config.mapping.patterns import UNIX, format_instant, tokens
from integration_hub.mapping.rows import Indexes
from integration_hub.mapping.writers.blocks import Cells
from integration_hub.mapping.writers.strings import Piece, joined
from integration_hub.mapping.writers.zones import (
    DAY,
    EPOCH,
    FIRST,
    LAST,
    MICROSECOND,
    SECOND,
    compute_offsets,
)

_TWO_DIGIT_YEARS = 36_525 * DAY  # From 1970 to 2069, as imports read them.
_MEAN_YEAR = 31_556_952 * SECOND
_OFFSET = "zKZ"
# For each letter, the unit that it counts in and the span after which it repeats.
_CLOCK = dict.fromkeys("Hht", (3600 * SECOND, DAY)) | {
    "m": (60 * SECOND, 3600 * SECOND),
    "s": (SECOND, 60 * SECOND),
}


def on_the_clock(cells: Cells, zone: ZoneInfo) -> tuple[Indexes, Indexes]:
    """Microseconds since 1970 as stored, and as the zone's clocks show them. Null gives 0."""
    array = cells.array
    is_instant = bool(getattr(array.type, "tz", None))
    if pa.types.is_timestamp(array.type):
        array = array.cast(pa.timestamp(array.type.unit))
    stored: Indexes = array.cast(pa.timestamp("us"), safe=False).cast(pa.int64()).fill_null(0).to_numpy()
    local = stored + compute_offsets(stored, zone, are_instants=True) if is_instant else stored
    outside = np.flatnonzero((local < FIRST) | (local > LAST))
    if len(outside):
        raise cells.error(int(outside[0]), "the date lies outside the years 1 to 9999.")
    return stored, local


def by_pattern(cells: Cells, pattern: str, zone: ZoneInfo) -> pa.Array:
    stored, local = on_the_clock(cells, zone)
    present = cells.array.is_valid()

    def offsets() -> Indexes:
        is_instant = getattr(cells.array.type, "tz", None)
        return local - stored if is_instant else compute_offsets(local, zone, are_instants=False)

    if pattern in UNIX:
        return pc.if_else(present, pa.array((local - offsets()) // UNIX[pattern]).cast(pa.string()), None)
    pieces: list[Piece] = []
    for token in tokens(pattern):
        letter = token[0]
        if token in ("yy", "YY"):
            reason = "would read back as another century. Write the year as yyyy."
            cells.refuse(pa.array((local < 0) | (local >= _TWO_DIGIT_YEARS)), cells.array, reason)
        if letter in "yYMdDHhtms":
            pieces.append(_spelt(token, _part(token, local)))
        elif letter in _OFFSET:
            pieces.append(_spelt(token, offsets()))
        elif letter in "fF":
            # Too many distinct values to spell one by one.
            digits = pc.ascii_lpad(pa.array(local % SECOND).cast(pa.string()), 6, "0")
            pieces.append(pc.utf8_slice_codeunits(pc.ascii_rpad(digits, len(token), "0"), 0, len(token)))
        else:
            pieces.append(format_instant(token, EPOCH))
    text = joined(pieces, len(local))
    return pc.if_else(present, text, None) if cells.array.null_count else text


def _part(token: str, local: Indexes) -> Indexes:
    """For each moment, one of a few that `token` spells the same."""
    letter = token[0]
    if letter in "yY":
        years: Indexes = pc.year(pa.array(local, pa.timestamp("us"))).to_numpy() - 1970
        return years * _MEAN_YEAR + _MEAN_YEAR // 2
    if letter in _CLOCK or (letter in "dD" and len(token) > 2):
        unit, span = _CLOCK.get(letter, (DAY, 7 * DAY))
        return local % span // unit * unit
    # In 1970, each step of 31 days reaches the next month.
    count, unit = (pc.month, 31 * DAY) if letter == "M" else (pc.day, DAY)
    keys: Indexes = (count(pa.array(local, pa.timestamp("us"))).to_numpy() - 1) * unit
    return keys


def _spelt(token: str, keys: Indexes) -> pa.Array:
    encoded = pa.array(keys).dictionary_encode()
    texts = [_one_spelt(token, key) for key in encoded.dictionary.to_numpy().tolist()]
    return pa.array(texts, pa.string()).take(encoded.indices)


@lru_cache(4096)
def _one_spelt(token: str, key: int) -> str:
    span = key * MICROSECOND
    moment = EPOCH.replace(tzinfo=timezone(span)) if token[0] in _OFFSET else EPOCH + span
    return format_instant(token, moment)
