"""What a spreadsheet program leaves in text: codes written as formulas, and long numbers cut short."""

from collections.abc import Collection
from dataclasses import replace

import pyarrow.compute as pc

from integration_hub.mapping.formats.grid import Grid
from integration_hub.mapping.rows import Column, to_mask, true_rows

_TEXT_FORMULA = r'^\s*="([^"]*)"\s*$'
# Excel shows and saves a number of 12 or more digits with at most 6 of them.
_SHORTENED = r"^\s*-?[1-9](?:[.,][0-9]{1,5})?E\+(?:1[1-9]|2[0-9])\s*$"
_SHORTENED_REASON = (
    "a spreadsheet has shortened this number to scientific notation, and its last digits are lost. "
    "Export the file again with this column formatted as text"
)
_ROUNDED = r"^[1-9][0-9]{14}0+$"
_ROUNDED_REASON = "Excel keeps 15 digits of a number, so the last ones are lost. Enter the value as text"


def resolve_spreadsheet_text(grid: Grid, decimal_paths: Collection[str | None]) -> Grid:
    """Reads `="007"` as `007`, and makes a fault of a value such as `4.00638E+12`."""
    cells = {path: _resolve_column(column) for path, column in grid.cells.items()}
    for path, column in cells.items():
        # An amount may well be that round. A code is not.
        if column.native is not None and path not in decimal_paths:
            is_rounded = to_mask(column.native) & to_mask(pc.match_substring_regex(column.text, _ROUNDED))
            cells[path] = column.faulted(dict.fromkeys(true_rows(is_rounded), _ROUNDED_REASON))
    return replace(grid, cells=cells)


def _resolve_column(column: Column) -> Column:
    text = column.text
    data = text.buffers()[2]
    content = b"" if data is None else data.to_pybytes()
    # A search for one byte is much faster than one for two.
    if b"=" in content and b'="' in content:
        column = replace(column, text=pc.replace_substring_regex(text, _TEXT_FORMULA, r"\1"))
    if b"+" in content and b"E+" in content:
        is_shortened = to_mask(pc.match_substring_regex(column.text, _SHORTENED))
        column = column.faulted(dict.fromkeys(true_rows(is_shortened), _SHORTENED_REASON))
    return column
