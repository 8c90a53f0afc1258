"""Rows that a database has written as CSV. Where that is provably what we would write, it is kept."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from integration_hub.config.outputs import CsvOutput
from integration_hub.mapping.writers.csv import formula_signs

_QUOTE, _FEED, _RETURN = b'"\n\r'


@dataclass(frozen=True)
class SpeltRows:
    # Whole rows of several columns, each ended by LF. Only values that need it, and empty texts, are quoted.
    text: bytes
    # A pattern that matches wherever a value may not be in the one spelling of its type.
    doubts: str
    typed: Callable[[], Iterable[pa.RecordBatch]]


def delimiter_of(settings: object) -> str | None:
    """The delimiter for spelt rows, if this format can keep any."""
    if not isinstance(settings, CsvOutput) or settings.date_format or settings.datetime_format:
        return None
    plain = settings.quoting == "needed" and settings.decimal == "." and settings.delimiter in ",;|\t"
    return settings.delimiter if plain else None


def as_lines(rows: SpeltRows, settings: CsvOutput) -> tuple[bytes, int] | None:
    """Their lines in the file, and how many. None if they have to go through the writer."""
    text, doubts = rows.text, [rows.doubts]
    if settings.formulas == "defuse":
        doubts.append(formula_signs(settings.delimiter))
    if pc.match_substring_regex(pa.scalar(text), "|".join(doubts)).as_py():
        return None
    data = np.frombuffer(text, np.uint8)
    quotes, feeds = np.flatnonzero(data == _QUOTE), np.flatnonzero(data == _FEED)
    ends = feeds[quotes.searchsorted(feeds) % 2 == 0]
    # A doubled quote reads as one pair's end and the next one's start.
    opening, closing = quotes[::2], quotes[1::2]
    empty = opening[(closing == opening + 1) & (data[opening - 1] != _QUOTE) & (data[closing + 1] != _QUOTE)]
    if len(empty):
        data = np.delete(data, np.concatenate([empty, empty + 1]))
        text, ends = data.tobytes(), ends - 2 * empty.searchsorted(ends)
    if settings.line_end == "lf":
        return text, len(ends)
    if len(ends) == len(feeds):
        return text.replace(b"\n", b"\r\n"), len(ends)
    return np.insert(data, ends, _RETURN).tobytes(), len(ends)
