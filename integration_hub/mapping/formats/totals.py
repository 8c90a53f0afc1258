"""Finds the rows of a table that sum up other rows, and must not become documents.

A sum alone is no evidence, since 1, 2 and 3 are ordinary quantities. So a totals row also has to differ in
form from the table's first row, or to be the last row and have a sum that is unlikely to be a coincidence.
"""

import re
from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from integration_hub.mapping.fields.numbers import Notation
from integration_hub.mapping.fields.values import only
from integration_hub.mapping.formats.column_sums import SCALE, ColumnSums, Matrix, Sums
from integration_hub.mapping.formats.grid import Grid, normalize_labels
from integration_hub.mapping.rows import Indexes, Mask, has_text, texts, to_mask, true_rows

_WORD = re.compile(r"[A-Za-z]{3}|[^\x00-\x7f]")
_SAMPLE_ROWS = 200
_UPPER_CASE_CODE = re.compile(r"[A-Z][A-Z0-9_./-]*")
_DIGIT = re.compile(r"[0-9]")
# With more rows above it, a record hardly ever equals their sum.
_MAX_COINCIDENT_ROWS = 5
# For a footer whose sum cannot be verified, because it is wrong or in an unread column.
_LABELS = pa.array(
    ["total", "totals", "subtotal", "sub-total", "sub total", "grand total", "sum", "summe", "gesamt"]
)


@dataclass(frozen=True)
class _Shapes:
    """What is known of a grid's rows before any number is read."""

    key: pa.Array  # The first column that is not a number field.
    first_key: pa.Array  # For a row whose key is no code, the key of its payload's first row.
    # The others are false for a row whose key is a code, which is always a record.
    is_incomplete: Mask
    has_gap: Mask  # It lacks a value that the first row of its payload has.
    differs: Mask  # By a gap, or by words where that row has a code.
    is_last: Mask


class TotalsDetector:
    """For one grid of whole payloads, or for the grids of one payload in their order."""

    def __init__(
        self,
        number_paths: Collection[str | None],
        notation: Notation,
        *,
        is_streamed: bool = False,
        replay: Callable[[int], Iterable[Grid]] | None = None,
    ) -> None:
        """With `replay`, which gives that many grids again, numbers are read only once a row is suspect."""
        self._number_paths, self._is_streamed, self._replay = number_paths, is_streamed, replay
        self._notation = notation
        self._sums = ColumnSums(number_paths, notation)
        self._grid_count = 0
        self._first_row: Grid | None = None

    def annotate(self, grid: Grid) -> Grid:
        """The grid with its `totals` set."""
        body = _take_body(grid)
        rows = self._find_rows(body) if len(body) and body.cells else []
        self._grid_count += 1
        if not rows:
            return grid
        marks = body.compute_marks()
        return replace(grid, totals={int(marks[row]): _get_first_filled_path(body, row) for row in rows})

    def _find_rows(self, grid: Grid) -> list[int]:
        shapes = self._classify_rows(grid)
        if self._replay and self._is_suspect(grid, shapes):
            replay, self._replay = self._replay, None
            for earlier in filter(len, map(_take_body, replay(self._grid_count))):
                self._sums.add(earlier, self._classify_rows(earlier).differs, np.zeros(0, np.int64))
        rows = _find_labelled_rows(grid, shapes)
        candidates = np.flatnonzero(shapes.differs | shapes.is_last)
        if not self._replay and (len(candidates) or self._is_streamed):
            rows += _select_totals(grid, shapes, candidates, self._sums.add(grid, shapes.differs, candidates))
        return rows

    def _get_key(self, grid: Grid) -> pa.Array:
        layouts = {id(layout): layout for layout in grid.layouts.values()}
        paths = {
            identity: next((path for path in layout.order() if path not in self._number_paths), None)
            for identity, layout in layouts.items()
        }
        keys = []
        for path in filter(None, distinct_paths := set(paths.values())):
            keys.append(grid.cells[path].text)
            if len(distinct_paths) > 1:
                payloads = [payload for payload, layout in grid.layouts.items() if paths[id(layout)] == path]
                keys[-1] = only(keys[-1], np.isin(grid.payloads, payloads))
        return (
            (keys[0] if len(keys) == 1 else pc.coalesce(*keys)) if keys else pa.nulls(len(grid), pa.string())
        )

    def _classify_rows(self, grid: Grid) -> _Shapes:
        key, first_row = self._get_key(grid), self._first_row
        if self._is_streamed and first_row is None:
            self._first_row = grid.take(np.zeros(1, np.int64))
        is_code = _match_codes(key)
        is_incomplete, has_gap = np.zeros((2, len(grid)), bool)
        if is_code.all():
            return _Shapes(key, key, has_gap, has_gap, has_gap, has_gap)
        is_first = np.diff(grid.payloads, prepend=-1) != 0
        first_rows = np.flatnonzero(is_first)[np.cumsum(is_first) - 1]
        for path, column in grid.cells.items():
            if not (is_filled := _is_filled(column.text)).all():
                is_expected = _is_filled(first_row.cells[path].text) if first_row else is_filled[first_rows]
                is_incomplete |= ~is_filled
                has_gap |= ~is_filled & is_expected
        if grid.sparse_marks:
            has_gap |= np.isin(grid.compute_marks(), list(grid.sparse_marks))
        first_key = pa.repeat(self._get_key(first_row)[0], len(grid)) if first_row else key.take(first_rows)
        expects_code = _match_codes(first_key[:1]) if first_row else is_code[first_rows]
        is_last = np.append(is_first[1:], True)
        return _Shapes(
            key,
            first_key,
            *(mask & ~is_code for mask in (is_incomplete, has_gap, has_gap | expects_code, is_last)),
        )

    def _is_suspect(self, grid: Grid, shapes: _Shapes) -> bool:
        """Whether the grid's last rows leave it possible that it has subtotals or ends in a total."""
        start = max(len(grid) - _SAMPLE_ROWS, 0)
        if not len(rows := np.flatnonzero((shapes.differs | shapes.is_last)[start:])):
            return bool(shapes.differs.any())
        sample = grid.take(np.arange(start, len(grid)))
        sums = ColumnSums(self._number_paths, self._notation).add(sample, shapes.differs[start:], rows)
        differs, is_in_footer = shapes.differs[start + rows], _match_footer(sample, rows)
        # Without negative values, a total is at least the sum of the sample.
        is_large = (np.abs(sums.values) >= np.abs(sums.of_ordinary[:-1])) & (sums.values != 0)
        may_be_total = is_in_footer & (is_large.any(axis=0) | (differs & sums.has_negatives))
        is_record = differs & sums.is_number.any(axis=0) & ~is_in_footer
        is_record &= ~_match_sums(sums, sums.of_run, shapes, start + rows)
        # The first candidate's run may have begun before the sample.
        return bool(may_be_total.any() or (shapes.differs.any() and not is_record[1:].any()))


def _match_footer(grid: Grid, rows: Indexes) -> Mask:
    """Which of `rows` are followed only by others of them, up to the end of their payload."""
    payloads = grid.payloads[rows]
    following_counts = np.searchsorted(payloads, payloads, "right") - np.arange(len(rows))
    is_in_footer: Mask = np.searchsorted(grid.payloads, payloads, "right") - rows == following_counts
    return is_in_footer


def _select_totals(grid: Grid, shapes: _Shapes, rows: Indexes, sums: Sums) -> list[int]:
    """Those of the candidate `rows` that are totals or subtotals."""
    if not len(rows):
        return []
    payloads, differs = grid.payloads[rows], shapes.differs[rows]
    firsts = np.searchsorted(payloads, payloads)
    is_total = _match_footer(grid, rows) & (
        _match_sums(sums, sums.of_all, shapes, rows) | _match_sums(sums, sums.of_ordinary, shapes, rows)
    )
    is_total[is_total] = _match_labels(grid, shapes, rows[is_total], sums.paths)
    is_subtotal = _match_sums(sums, sums.of_run, shapes, rows) & differs
    is_coincidence = np.zeros(len(rows), bool)
    is_lone_subtotal = is_subtotal & (np.bincount(payloads, is_subtotal)[payloads] == 1)
    for index in true_rows((is_total | is_lone_subtotal) & (sums.of_all[-1] <= _MAX_COINCIDENT_ROWS)):
        is_coincidence[index] = _is_coincidence(shapes, int(rows[index]), sums, index)
    is_total &= ~is_coincidence
    # What follows a total in the footer, such as tax and a gross total, belongs to it.
    total_counts = np.cumsum(is_total)
    is_total |= differs & (total_counts > (total_counts - is_total)[firsts])
    # Among many rows with an empty cell some match by chance, so subtotals count only if all match.
    is_subtotal &= ~is_coincidence
    is_record = differs & sums.is_number.any(axis=0) & ~is_subtotal & ~is_total
    if (is_subtotal := is_subtotal & ~np.isin(payloads, payloads[is_record])).any():
        is_subtotal &= np.isin(payloads, payloads[is_subtotal & (sums.of_run[-1] > 1)])
        is_subtotal[is_subtotal] = _match_labels(grid, shapes, rows[is_subtotal], sums.paths)
    totals: list[int] = rows[is_total | is_subtotal].tolist()
    return totals


def _match_sums(sums: Sums, expected: Matrix, shapes: _Shapes, rows: Indexes) -> Mask:
    values, row_counts, differs = sums.values, expected[-1], shapes.differs[rows]
    is_equal = sums.is_number & (values == expected[:-1]) & (values != 0)
    is_unequal = sums.is_number & (values != expected[:-1]) & (values != row_counts * SCALE)
    matches: Mask = is_equal.sum(axis=0) > is_unequal.sum(axis=0)
    matches &= np.where(differs, (row_counts > 1) | shapes.has_gap[rows], row_counts > 2)
    # Where nothing else marks the row, the sum needs three significant digits.
    for index in true_rows(matches & ~differs):
        matches[index] = any(_count_significant_digits(n) > 2 for n in values[is_equal[:, index], index])
    return matches


def _count_significant_digits(number: int) -> int:
    return len(str(abs(number)).rstrip("0"))


def _is_coincidence(shapes: _Shapes, row: int, sums: Sums, index: int) -> bool:
    """Whether the candidate at `index` has a sum that records often have, and a key like the first row's.

    In short orders, quantities such as 1, 1 and 2 are common.
    """
    key, first_key = ((keys[row].as_py() or "").strip() for keys in (shapes.key, shapes.first_key))
    if not key or key.split()[0].rstrip(":").lower() in _LABELS.to_pylist():
        return False
    if _UPPER_CASE_CODE.fullmatch(key) and _UPPER_CASE_CODE.fullmatch(first_key):
        has_similar_key = True
    elif _DIGIT.search(first_key):
        has_similar_key = bool(_DIGIT.search(key)) and len(key.split()) == len(first_key.split())
    else:
        # Words beside words tell nothing, but a value that merely repeats the only other row's is no sum.
        has_similar_key = sums.of_all[-1, index] == 1 and not _DIGIT.search(key)
    numbers = sums.values[sums.is_number[:, index], index]
    is_summed = np.isin(numbers, sums.of_all[:-1, index]) | np.isin(numbers, sums.of_ordinary[:-1, index])
    return has_similar_key and all(
        number % SCALE == 0 and _count_significant_digits(number) <= 2 for number in numbers[is_summed]
    )


def _match_labels(grid: Grid, shapes: _Shapes, rows: Indexes, summed_paths: Collection[str]) -> Mask:
    """Whether each row has at most one text of its own, which is a word and no ordinary row's key."""
    if not len(rows):
        return np.zeros(0, bool)
    label_counts = np.zeros(len(rows), np.int64)
    for path in grid.cells.keys() - summed_paths:
        own, above = (grid.cells[path].text.take(at) for at in (rows, np.maximum(rows - 1, 0)))
        # A value such as the currency may be repeated.
        label_counts += _is_filled(own) & ~to_mask(pc.equal(own, above))
    encoded = shapes.key.dictionary_encode()
    codes = grid.payloads * (len(encoded.dictionary) + 1) + encoded.indices.fill_null(-1).to_numpy()
    is_known_key = np.isin(codes[rows], codes[~(shapes.differs | shapes.is_last)])
    key = shapes.key.take(rows)
    has_word = np.array([bool(_WORD.search(text or "")) for text in texts(key)], bool)
    matches: Mask = (label_counts <= 1) & ((has_word & ~is_known_key) | ~_is_filled(key))
    return matches


def _find_labelled_rows(grid: Grid, shapes: _Shapes) -> list[int]:
    """The rows with an empty cell whose first value is one of `_LABELS`."""
    if not len(rows := np.flatnonzero(shapes.is_incomplete)):
        return []
    key = normalize_labels(shapes.key.take(rows))
    found = rows[to_mask(pc.is_in(key, _LABELS))].tolist()
    rows = rows[~has_text(key)]
    for path, column in grid.cells.items() if len(rows) else ():
        labelled = rows[to_mask(pc.is_in(normalize_labels(column.text.take(rows)), _LABELS))].tolist()
        found += [row for row in labelled if _get_first_filled_path(grid, row) == path]
    return list(found)


def _match_codes(text: pa.Array) -> Mask:
    """One word with a digit in it: an id or a date, and no label. A regex would cost several times more."""
    if text.null_count:
        text = text.fill_null("")
    offsets = np.frombuffer(text.buffers()[1], np.int32)[text.offset :][: len(text) + 1]
    data = (text.buffers()[2] or pa.py_buffer(b""))[offsets[0] : offsets[-1]].to_pybytes()
    codes, offsets = np.frombuffer(data + b"\0", np.uint8), offsets - offsets[0]
    is_code: Mask = np.logical_or.reduceat(codes - ord("0") < 10, offsets[:-1]) & (offsets[1:] > offsets[:-1])
    if b" " in data and is_code.any():
        is_code &= ~to_mask(pc.match_substring(pc.ascii_trim_whitespace(text), " "))
    return is_code


def _take_body(grid: Grid) -> Grid:
    return grid if grid.body.all() else grid.take(np.flatnonzero(grid.body))


def _is_filled(text: pa.Array) -> Mask:
    return has_text(text) & ~to_mask(pc.ascii_is_space(text))


def _get_first_filled_path(grid: Grid, row: int) -> str:
    order = grid.layouts[int(grid.payloads[row])].order()
    return next((path for path in order if (grid.cells[path].text[row].as_py() or "").strip()), order[0])
