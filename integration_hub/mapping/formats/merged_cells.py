"""Reads merged cells as the sheet shows them. The file has the value only in a range's first cell."""

from bisect import bisect_left, bisect_right
from collections.abc import Collection, Iterable, Iterator

import numpy as np

from integration_hub.mapping.formats.grid import Layout, column_letters
from integration_hub.mapping.formats.workbook import Broken, MergedRanges, Row
from integration_hub.mapping.rows import PayloadError

_MAX_TITLE_WIDTH = 64  # A wider merged cell is a banner, and names no column.


class _Ambiguous(Broken):
    __slots__ = ()
    reason = "its title is merged over several columns, which have different values. Give the column's number"


def fill_merged_cells(
    rows: Iterable[Row],
    ranges: MergedRanges,
    columns: Collection[int],
    unfilled_columns: Collection[int] = (),
) -> Iterator[Row]:
    """Repeats each range's value in those of `columns` that it covers."""
    ordered_columns = sorted(columns)
    pending = (merged_range.tolist() for merged_range in ranges)
    upcoming = next(pending, None)
    # By column: the first and last row of the range that covers it, and the value.
    active: dict[int, tuple[int, int, str | None]] = {}
    for number, cells in rows:
        active = {column: entry for column, entry in active.items() if entry[1] >= number}
        first_column = min([*cells, *active])
        while upcoming and upcoming[0] <= number:
            top, left, bottom, right = upcoming
            upcoming = next(pending, None)
            value = cells.get(left) if top == number else None
            # Text that starts a row and spreads to the right is a heading, and no value of the other columns.
            is_heading = type(value) is str and left == first_column
            covered = ordered_columns[
                bisect_left(ordered_columns, left) : bisect_right(ordered_columns, right)
            ]
            for column in covered if bottom >= number else ():
                active[column] = (top, bottom, None if is_heading and column != left else value)
        continued = {column for column, (top, _, value) in active.items() if top < number and value}
        # A row that only continues the cells above it would repeat their record.
        if continued and all(column in continued or column not in cells for column in ordered_columns):
            continue
        for column, (_, _, value) in active.items():
            if value is None or (column in continued and column in unfilled_columns):
                cells.pop(column, None)
            else:
                cells[column] = value
        if cells:
            yield number, cells


def fill_titles(rows: list[Row], ranges: MergedRanges) -> list[Row]:
    """Repeats a merged title downwards only, since sideways it would name several columns."""
    cells_by_row = dict(rows)
    last_row = max(cells_by_row, default=0)
    filled_until: dict[int, int] = {}
    for top, left, bottom, _ in ranges[(ranges[:, 0] < last_row) & (ranges[:, 0] < ranges[:, 2])].tolist():
        if top > filled_until.get(left, 0) and (value := cells_by_row.get(top, {}).get(left)):
            filled_until[left] = bottom
            for number, cells in rows:
                if top < number <= bottom:
                    cells[left] = value
    return rows


def read_merged_table(
    rows: Iterable[Row], ranges: MergedRanges, layout: Layout, unfilled_paths: Collection[str]
) -> Iterator[Row]:
    """The rows with the mapping's columns filled, and without the further rows of a header."""
    columns = set(layout.columns.values())
    named_columns = {column for path, column in layout.columns.items() if not path.isdecimal()}
    tops, lefts, bottoms, _ = ranges.T
    is_title = (tops <= layout.header) & (layout.header <= bottoms) & np.isin(lefts, list(columns))
    header_end = int(bottoms[is_title].max(initial=layout.header))
    spans = {
        left: [left, *(column for column in range(left + 1, right + 1) if column not in columns)]
        for _, left, _, right in ranges[is_title].tolist()
        if left in named_columns and 0 < right - left < _MAX_TITLE_WIDTH
    }
    unfilled_columns = {layout.columns[path] for path in unfilled_paths}
    for number, cells in fill_merged_cells(rows, ranges, columns.union(*spans.values()), unfilled_columns):
        for left, span in spans.items() if number > layout.header else ():
            values = list(dict.fromkeys(cells[column] for column in span if column in cells))
            if len(values) > 1 and number <= header_end:
                raise PayloadError(
                    f"{layout.sheet}!{column_letters(left)}{layout.header}",
                    f"'{layout.titles[left]}' is merged over the columns {', '.join(values)}. Name one",
                )
            if values:
                cells[left] = values[0] if len(values) == 1 else _Ambiguous(" | ".join(values))
        if not layout.header < number <= header_end:
            yield number, cells
