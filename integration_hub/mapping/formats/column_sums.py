"""Running sums of a table's number columns. They only recognise totals, and no document gets their values."""

from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from integration_hub.config.mapping import Field
from integration_hub.mapping.fields.numbers import Notation, parse_number
from integration_hub.mapping.fields.types import convert
from integration_hub.mapping.fields.values import BadValueError, only
from integration_hub.mapping.formats.grid import Grid
from integration_hub.mapping.rows import Column, Indexes, Mask, has_text, to_mask

# A line for each summed path and an entry for each row, in units of 1/SCALE. Sums may wrap around, which
# keeps their differences exact.
Matrix = NDArray[np.int64]

SCALE = 10_000
_MAX_VALUE = 1e14
_NUMBER = r"^[^A-Za-z/:]*[0-9][^A-Za-z/:]*$"
_DECIMAL = Field.model_construct(type="decimal")


@dataclass(frozen=True)
class Sums:
    """For some rows, their own numbers and the sums above them. A last line of each sum counts its rows."""

    paths: list[str]
    values: Matrix
    is_number: Mask
    of_all: Matrix
    of_ordinary: Matrix  # Without the rows that differ.
    of_run: Matrix  # Since the last row that differs.
    has_negatives: bool  # In any row of the grid.


class ColumnSums:
    """For one grid of whole payloads, or for the grids of one payload in their order."""

    def __init__(self, number_paths: Collection[str | None], notation: Notation) -> None:
        self._number_paths, self._notation = number_paths, notation
        self._paths: list[str] | None = None
        # Three rows that stand for all earlier grids: the ordinary rows before the last that differs, the
        # rows that differ, and the ordinary rows since.
        self._carry: Matrix | None = None

    def _get_paths(self, grid: Grid) -> list[str]:
        if self._paths is None:
            self._paths = [
                path
                for path, column in grid.cells.items()
                if path in self._number_paths or any(map(self._is_number, column.text[:3].to_pylist()))
            ]
        return self._paths

    def _is_number(self, text: str | None) -> bool:
        with suppress(BadValueError):
            return parse_number((text or "").strip(), self._notation).is_finite()
        return False

    def _read_floats(self, column: Column) -> pa.Array:
        text = only(column.text, has_text(column.text))
        # Plain numbers take one cast. Where the decimal mark is a comma, a point would be a thousands mark.
        with suppress(pa.ArrowInvalid):
            if self._notation.decimal != ",":
                text[:20].cast(pa.float64())  # A cast that fails on every value is slow.
                return text.cast(pa.float64())
        text = pc.utf8_trim_whitespace(only(text, to_mask(pc.match_substring_regex(text, _NUMBER))))
        return convert(Column(text, column.native), _DECIMAL, self._notation, None, {}).cast(pa.float64())

    def _read_numbers(self, grid: Grid) -> tuple[Matrix, Mask]:
        """The values with a last line of ones, and which cells are numbers."""
        paths = self._get_paths(grid)
        values, is_number = (
            np.ones((len(paths) + 1, len(grid)), np.int64),
            np.zeros((len(paths), len(grid)), bool),
        )
        for index, path in enumerate(paths):
            numbers = self._read_floats(grid.cells[path]).to_numpy(zero_copy_only=False)
            is_number[index] = np.abs(numbers) < _MAX_VALUE
            values[index] = np.rint(np.where(is_number[index], numbers, 0) * SCALE)
        return values, is_number

    def add(self, grid: Grid, differs: Mask, rows: Indexes) -> Sums:
        """Takes in the grid, and gives the sums above `rows`."""
        own_values, is_number = self._read_numbers(grid)
        carry = np.zeros((len(own_values), 3), np.int64) if self._carry is None else self._carry
        values = np.concatenate([np.zeros_like(carry[:, :1]), carry, own_values], axis=1)
        differs = np.concatenate([[False, False, True, False], differs])
        # With the leading zero, each of these is the sum before the row of its index, counting the carry.
        of_all, of_ordinary = np.cumsum(values, axis=1), np.cumsum(values * ~differs, axis=1)
        starts = np.searchsorted(grid.payloads, grid.payloads[rows])
        starts, ends = np.where(starts, starts + 3, 0), rows + 3
        breaks = np.flatnonzero(differs[1:])
        run_starts = np.maximum(breaks[np.searchsorted(breaks, ends) - 1], starts)
        before_run, ordinary = of_ordinary[:, breaks[-1]], of_ordinary[:, -1]
        self._carry = np.stack([before_run, of_all[:, -1] - ordinary, ordinary - before_run], axis=1)
        return Sums(
            self._get_paths(grid),
            own_values[:-1, rows],
            is_number[:, rows],
            of_all[:, ends] - of_all[:, starts],
            of_ordinary[:, ends] - of_ordinary[:, starts],
            of_ordinary[:, ends] - of_ordinary[:, run_starts],
            bool((own_values < 0).any()),
        )
