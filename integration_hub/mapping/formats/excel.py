"""Excel: finds the sheet and its header, and gives its rows as records."""

import io
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import islice
from typing import IO

import pyarrow as pa

from integration_hub.config.mapping.formats import Excel
from integration_hub.mapping.formats.grid import Grid, GridBuilder, Layout, NoHeaderError, Record, find_layout
from integration_hub.mapping.formats.merged_cells import fill_titles, read_merged_table
from integration_hub.mapping.formats.workbook import Broken, MergedRanges, Row, Typed, Workbook, readable
from integration_hub.mapping.limits import MAX_TITLE_ROWS
from integration_hub.mapping.rows import Column, PayloadError, listing

ROWS_PER_GRID = 20_000


class Workbooks:
    window = 1 << 16  # Packed, so that it may stand for far more.

    def __init__(self, settings: Excel, paths: Sequence[str], unfilled_paths: Collection[str]) -> None:
        """In `unfilled_paths`, a cell that is merged down has its value only in its first row."""
        self._settings, self._paths, self._unfilled_paths = settings, paths, unfilled_paths

    def read(self, payloads: Sequence[bytes]) -> Grid:
        builder = GridBuilder(self._paths)
        for index, payload in enumerate(payloads):
            try:
                with readable():
                    layout, rows = self._open(io.BytesIO(payload))
                    builder.add(index, layout, _records(rows, layout), picked=True)
            except PayloadError as error:
                builder.failures[index] = error.fault
        return builder.grid(_column)

    def stream(self, file: IO[bytes]) -> Iterator[Grid]:
        with readable():
            layout, rows = self._open(file)
        while True:
            with readable():
                records = _records(islice(rows, ROWS_PER_GRID), layout)
            builder = GridBuilder(self._paths)
            builder.add(0, layout, records, picked=True)
            yield builder.grid(_column)
            if len(records) < ROWS_PER_GRID:
                return

    def _open(self, file: IO[bytes]) -> tuple[Layout, Iterator[Row]]:
        """Unless one is set, the sheet is the only visible one that has the mapping's columns."""
        book, wanted = Workbook(file), self._settings.sheet
        if wanted:
            names = [name for name in book.sheets if name.strip().casefold() == wanted.strip().casefold()]
        else:
            names = [name for name in book.sheets if name not in book.hidden]
        if not names:
            reason = f"there is no sheet '{wanted}'" if wanted else "no sheet is visible"
            raise PayloadError("", f"{reason}. The sheets are: {listing(list(book.sheets))}")
        layouts, errors = [], []
        merged_ranges = {name: book.read_merged_ranges(name) for name in names}
        for name in names:
            rows = head(book, name, MAX_TITLE_ROWS + 1 + self._settings.header, merged_ranges[name])
            try:
                layout = replace(find_layout(rows, self._paths, self._settings.header), sheet=name)
                layouts.append((bool(rows), layout))
            except NoHeaderError as error:
                errors.append((error.closeness, name, error.fault))
        if not layouts:
            _, name, fault = max(errors, key=lambda error: error[0])
            raise PayloadError(
                f"sheet {name}, {fault.place}".rstrip(", ").replace(", line", ", row"), fault.reason
            )
        filled = [layout for has_rows, layout in layouts if has_rows] or [layouts[0][1]]
        if len(filled) > 1:
            sheets = listing([layout.sheet or "" for layout in filled])
            raise PayloadError("", f"several sheets fit the mapping: {sheets}. Set sheet in the format")
        columns = {path: filled[0].columns[path] for path in self._paths}
        layout, sheet = replace(filled[0], columns=columns), filled[0].sheet or ""
        if not len(merged_ranges[sheet]):
            return layout, book.rows(sheet)
        return layout, read_merged_table(book.rows(sheet), merged_ranges[sheet], layout, self._unfilled_paths)


def head(book: Workbook, sheet: str, count: int, merged_ranges: MergedRanges) -> list[Record]:
    return [
        (number, [cells.get(column) for column in range(max(cells) + 1)])
        for number, cells in fill_titles(list(islice(book.rows(sheet), count)), merged_ranges)
    ]


def _records(rows: Iterable[Row], layout: Layout) -> list[Record]:
    columns = list(layout.columns.values())
    # The last cell counts the row's other values, read or not, so that only a lone one looks like a remark.
    return [(number, [*map(cells.get, columns), len(cells) - 1]) for number, cells in rows]


def _column(cells: Sequence[str | None]) -> Column:
    native = pa.array([type(cell) is Typed for cell in cells], pa.bool_())
    faults = {row: cell.reason for row, cell in enumerate(cells) if isinstance(cell, Broken)}
    return Column.of(pa.array(cells, pa.string()), faults, native)
