"""Columns of times, read by Arrow as ISO 8601. Arrow never gets a zone: all rules come from zoneinfo."""

import re
from collections.abc import Callable
from contextlib import suppress
from datetime import UTC, datetime, timedelta, tzinfo
from zoneinfo import ZoneInfo

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

_INSTANT, _LOCAL = pa.timestamp("us", "UTC"), pa.timestamp("us")
_NANOSECONDS = r"(:\d\d\.\d{6})\d+"
_DAY = 86_400_000_000
# Each part, with what stands before it.
_PARTS = {"month": "-", "day": "-", "hour": "T", "minute": ":", "second": ":"}


def cast(text: pa.Array) -> pa.Array | None:
    """Dates, instants or local times, if every value is of the same one of these."""
    first = text.drop_null()[:1]
    if len(first) and re.search(_NANOSECONDS, first[0].as_py()):
        text = pc.replace_substring_regex(text, _NANOSECONDS, r"\1")
        first = text.drop_null()[:1]
    for kind in (pa.date32(), _INSTANT, _LOCAL):
        with suppress(ValueError):
            first.cast(kind)  # A cast that fails on every value is slow.
            return text.cast(kind)
    return None


def respelt(text: pa.Array, spelling: re.Pattern[str]) -> pa.Array:
    """Empty where a value has another spelling, or parts that a plain local time lacks."""
    found = pc.extract_regex(text, f"(?i)^(?:{spelling.pattern})$")
    parts = dict(zip((part.name for part in found.type), found.flatten(), strict=True))
    pieces = [parts.pop("year")]
    for name, before in _PARTS.items():
        pieces += [before, pc.ascii_lpad(parts.pop(name), 2, "0") if name in parts else "00"]
    result = pc.binary_join_element_wise(*pieces, "")
    for other in parts.values():
        result = pc.if_else(pc.equal(other, ""), result, None)
    return result


def instants(values: pa.Array, zone: tzinfo) -> pa.Array:
    if values.type == _INSTANT:
        return values
    return _moved(values.cast(_LOCAL), lambda at: at.replace(tzinfo=zone), -1).cast(_INSTANT)


def dates(values: pa.Array, zone: ZoneInfo) -> pa.Array:
    if values.type == _INSTANT:
        values = _moved(values, lambda at: at.astimezone(zone), 1)
    return values.cast(pa.date32())


def cast_written_dates(text: pa.Array, values: pa.Array) -> pa.Array:
    """`values` is the result of `cast(text)`, in which an instant has lost its offset."""
    return (pc.utf8_slice_codeunits(text, 0, 10) if values.type == _INSTANT else values).cast(pa.date32())


def _moved(values: pa.Array, in_zone: Callable[[datetime], datetime], sign: int) -> pa.Array:
    """Moves each time by its day's offset. On a day when the clocks change, it is empty."""

    def offset(day: int) -> int:
        start = datetime(1970, 1, 1, tzinfo=UTC) + timedelta(days=day)
        return (in_zone(start).utcoffset() or timedelta()) // timedelta(microseconds=1)

    micros = values.cast(pa.int64())
    days = pa.array(micros.fill_null(0).to_numpy() // _DAY).dictionary_encode()
    at_start, at_end = (np.array([offset(day + n) for day in days.dictionary.to_pylist()]) for n in (0, 1))
    moves = pa.array(sign * at_start, mask=at_start != at_end)
    return pc.add(micros, moves.take(days.indices)).cast(_LOCAL)
