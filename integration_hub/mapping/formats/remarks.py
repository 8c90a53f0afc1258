"""Rows of a table that hold only a heading or a footnote, and must not become documents unasked."""

import re
from collections.abc import Iterable, Sequence
from functools import reduce

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from integration_hub.mapping.rows import Fault, Indexes, has_text, to_mask

REMARK = (
    "looks like a heading or a remark. Leave such rows out with skip: {from: ANOTHER COLUMN, empty: true}"
)

# No digit, or several words. A code that stands alone is a record with nothing else to say.
_WORDS = re.compile("^[^0-9]*[A-Za-z]{3}[^0-9]*$|[A-Za-z][^ ]* +[^ ]")


def remark(place: str, cells: Iterable[str | None]) -> Fault | None:
    text, *others = [cell for cell in cells if cell] or [""]
    return (
        Fault(place, text, REMARK, by_look=True, is_remark=True)
        if not others and _WORDS.search(text)
        else None
    )


def find_split_remark(place: str, cells: Sequence[str], width: int) -> Fault | None:
    """A sentence that its own commas have split into cells."""
    first, *rest = cells
    while rest and not rest[-1]:
        rest.pop()
    if (
        not rest
        or not _WORDS.search(first)
        or not all(cell[:1] == " " and _WORDS.search(cell) for cell in rest)
    ):
        return None
    # A full row that was typed with spaces, as in "Alder Supply, Leeds, England", is a record.
    if len(cells) >= width and not (" " in first.strip() and rest[0][1:2].islower()):
        return None
    return Fault(place, first, REMARK, by_look=True, is_remark=True)


def suspects(columns: Sequence[pa.Array]) -> Indexes:
    """The rows that are remarks as far as these columns, two or more, can tell."""
    rows = np.flatnonzero(~(has_text(columns[0]) & has_text(columns[1])))
    if not len(rows):
        return rows
    rows = rows[sum(has_text(column)[rows].astype(int) for column in columns) == 1]
    words = (to_mask(pc.match_substring_regex(column.take(rows), _WORDS.pattern)) for column in columns)
    found: Indexes = rows[reduce(np.logical_or, words)]
    return found
