"""Delimited rows without the header's cells: trailing delimiters, split rows, stray quotes."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import islice, pairwise

import numpy as np
import pyarrow.compute as pc
from numpy.typing import NDArray

from integration_hub.mapping.formats.grid import GridBuilder, Layout, Record
from integration_hub.mapping.formats.remarks import suspects
from integration_hub.mapping.rows import Column, Indexes, PayloadError, to_mask

SAMPLE_ROWS = 100
_STRAY_QUOTES = (
    "two stray quotes, such as ditto marks, enclose other cells or rows. Write out the values that they "
    'stand for, or if quotes are plain text here, set quote: ""'
)

_LINE_END = re.compile(r"\r\n?|\n")


@dataclass(frozen=True)
class Dialect:
    delimiter: str
    layout: Layout
    # The most cells that a record may have, unless there are several record types.
    width: int | None
    # How many of those are empty cells that every row has past the header's.
    padding: int = 0
    # Whether the first rows have all their cells, so that short ones may be parts of a split row.
    has_full_rows: bool = False


def fit_to_rows(dialect: Dialect, records: Sequence[Record]) -> Dialect:
    """Completes a dialect, which the header decides, from a payload's first `records`."""
    layout = dialect.layout
    if not (dialect.width and layout.header):
        return dialect
    if _has_padded_rows(records, layout.header, dialect.width):
        layout = replace(layout, has_padded_rows=True)
    if all(len(cells) == dialect.width for _, cells in records):
        return Dialect(dialect.delimiter, layout, dialect.width, 0, True)
    padding = _count_padding(records, layout, dialect.delimiter)
    width = dialect.width + padding
    return Dialect(
        dialect.delimiter, layout, width, padding, not _omits_empty_cells(records, layout.header, width)
    )


def add_records(
    builder: GridBuilder, payload: int, dialect: Dialect, records: Sequence[Record], *, unended: bool
) -> None:
    layout, width = dialect.layout, dialect.width or 0
    has_short_rows = any(len(cells) < width for _, cells in records)
    if width and records:
        # If the records take one line each, only the last can have swallowed more.
        is_regular = not has_short_rows and records[-1][0] - records[0][0] == len(records) - 1
        check_quotes(records[-1:] if is_regular else records, dialect.delimiter, width)
    may_be_split = has_short_rows and dialect.has_full_rows
    split_lines = _find_split_lines(records, layout.header, width) if may_be_split else ()
    builder.add(
        payload, layout, records, width, unended=unended, padding=dialect.padding, split_lines=split_lines
    )


def find_irregular_rows(
    codes: NDArray[np.uint8],
    offsets: Indexes,
    line_counts: Indexes,
    cells: dict[str, Column],
    dialect: Dialect,
) -> Indexes:
    """The records that Arrow has read which may be remarks or have stray quotes, for Python to look at."""
    layout, found = dialect.layout, [np.zeros(0, np.int64)]
    if layout.shows_remarks:
        found.append(suspects([column.text for column in cells.values()]))
    if layout.shows_remarks and not layout.is_padded:
        text = cells[layout.order()[1]].text
        rows = np.flatnonzero(to_mask(pc.starts_with(text, " ")))
        found.append(
            rows[to_mask(pc.match_substring_regex(text.take(rows), r"^ \pL"))] if len(rows) else rows
        )
    if len(rows := np.flatnonzero(line_counts > 1)):
        delimiters = np.flatnonzero(codes == ord(dialect.delimiter))
        counts = np.searchsorted(delimiters, offsets[rows + 1]) - np.searchsorted(delimiters, offsets[rows])
        found.append(rows[counts >= (dialect.width or 0)])
    return np.unique(np.concatenate(found))


def _has_padded_rows(records: Sequence[Record], header_line: int, width: int) -> bool:
    """Whether most of the first rows are full and typed with a space after the delimiter, unlike a remark."""
    if width < 2 or not any(len(cells) > 1 and cells[1][:1] == " " for _, cells in records[-3:]):
        return False
    rows = list(islice((cells for line, cells in records if line > header_line and cells), SAMPLE_ROWS))
    padded_count = sum(len(cells) == width and cells[1][:1] == " " and bool(cells[-1]) for cells in rows)
    return 2 * padded_count > len(rows)


def _count_padding(records: Sequence[Record], layout: Layout, delimiter: str) -> int:
    """How many empty cells the rows have past the header's.

    A row with an unquoted delimiter and an empty last column looks the same. So no row may have just the
    header's cells, and the rows may not all show a value that was split.
    """
    width = len(layout.titles)
    if not layout.header or not any(len(cells) > width for _, cells in records[-3:]):
        return 0
    body = (cells for line, cells in records if line > layout.header and cells != layout.titles)
    rows = list(islice(body, SAMPLE_ROWS))
    widths = Counter(map(len, rows))
    usual_width = max(sorted(widths), key=lambda count: (count > width, widths[count]), default=0)
    padded = [cells for cells in rows if len(cells) == usual_width and not any(cells[width:])]
    if usual_width <= width or widths[width] or 2 * len(padded) < widths[usual_width] + 1:
        return 0
    if delimiter == "," and all(_has_split_value(cells, layout) for cells in padded):
        return 0
    return usual_width - width


def _has_split_value(cells: Sequence[str], layout: Layout) -> bool:
    """Such as `12,50` in a row without a decimal point, or `Alder Supply, Inc`."""
    if not layout.is_padded and any(re.match(r" [^\W\d]", cell) for cell in cells[1:]):
        return True
    if any(re.fullmatch(r"-?\d+\.\d+", cell) for cell in cells):
        return False
    return any(re.fullmatch(r"-?\d+,\d\d", f"{whole},{cents}") for whole, cents in pairwise(cells))


def _find_split_lines(records: Sequence[Record], header_line: int, width: int) -> set[int]:
    """The lines of short records that follow each other and together make a full row."""
    found: set[int] = set()
    lines: list[int] = []
    delimiter_count = 0
    for line, cells in records:
        # A lone cell that continues nothing is a remark.
        if len(cells) >= width or line <= header_line or (len(cells) == 1 and not lines):
            lines, delimiter_count = [], 0
            continue
        lines.append(line)
        delimiter_count += len(cells) - 1
        if delimiter_count >= width - 1:
            found.update(lines if delimiter_count == width - 1 else ())
            lines, delimiter_count = [], 0
    return found


def _omits_empty_cells(records: Sequence[Record], header_line: int, width: int) -> bool:
    """Whether the first rows show that short rows are this file's habit, so that none counts as split."""
    sample = list(islice((record for record in records if record[0] > header_line), SAMPLE_ROWS))
    short_lines = {line for line, cells in sample if 1 < len(cells) < width}
    if not short_lines:
        return False
    return 2 * len(short_lines) > len(sample) or not short_lines <= _find_split_lines(
        sample, header_line, width
    )


def check_quotes(records: Sequence[Record], delimiter: str, width: int) -> None:
    """Raises PayloadError for a record in which stray quotes have joined cells or rows."""
    for (line, cells), (next_line, _) in pairwise([*records, (0, ())]):
        # A record that has its cells, and one line, has swallowed nothing.
        if (len(cells) < width or next_line != line + 1) and _has_stray_quotes(cells, delimiter, width):
            raise PayloadError(f"line {line}", _STRAY_QUOTES)


def _has_stray_quotes(cells: Sequence[str], delimiter: str, width: int) -> bool:
    """Whether a quoted value is really the cells between two quotes that were meant as text."""
    if len(cells) < width and delimiter in cells:
        return True
    for index, cell in enumerate(cells):
        lines = _LINE_END.split(cell) if delimiter in cell and not cell.isprintable() else []
        if len(lines) < 2:
            continue
        counts = [line.count(delimiter) + 1 for line in lines]
        counts[0] += index
        counts[-1] += len(cells) - index - 1
        opens_alone = not lines[0].partition(delimiter)[0].strip()
        closes_alone = not lines[-1].rpartition(delimiter)[2].strip()
        # In a text of several lines, a space follows a comma.
        is_table = width > 2 and f"{delimiter} " not in cell
        if set(counts) == {width} and (opens_alone or closes_alone or is_table):
            return True
        if opens_alone and closes_alone and len(cells) != width:
            return True
    return False
