"""What delimited text, fixed-width text and workbooks have in common: records, in columns."""

import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field, replace
from operator import itemgetter
from typing import IO, Any, Protocol

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from integration_hub.config.base import nearest
from integration_hub.mapping.formats.remarks import find_split_remark, remark
from integration_hub.mapping.limits import MAX_TITLE_ROWS
from integration_hub.mapping.rows import (
    Column,
    Fault,
    Indexes,
    Mask,
    PayloadError,
    Remedy,
    listing,
    to_mask,
)

_VALUE = re.compile(r"\s*[-+]?\d[\d.,:/ -]*")

_SPLIT = "is part of a row that a line break in a value has split. Quote values that hold line breaks"
# Where files were joined, a byte order mark may stand before a header's first title and its quote.
_AROUND = ' \t:"\ufeff'

Record = tuple[int, Sequence[Any]]  # A line number and the cells.


@dataclass(frozen=True)
class Layout:
    """Where a payload has the mapping's columns."""

    columns: dict[str, int]
    # The header's line, or 0.
    header: int = 0
    titles: Sequence[str] = ()
    sheet: str | None = None
    # Whether a space follows the delimiter in most of the first rows.
    has_padded_rows: bool = False

    def order(self) -> tuple[str, ...]:
        return tuple(sorted(self.columns, key=self.columns.__getitem__))

    @property
    def shows_remarks(self) -> bool:
        """In a narrower table, a cell that stands alone is nothing unusual."""
        return len(set(self.columns.values())) > 1 and sum(map(bool, self.titles)) > 2

    @property
    def is_padded(self) -> bool:
        """Whether a space follows the delimiter in the header, or in most rows."""
        return self.has_padded_rows or (len(self.titles) > 1 and self.titles[1].startswith(" "))

    def place(self, line: int, path: str | None) -> str:
        if self.sheet is not None:
            cell = f"{column_letters(self.columns[path])}{line}" if path else f"{line}:{line}"
            return f"{self.sheet}!{cell}"
        if path is None:
            return f"line {line}"
        return f"line {line}, {'column' if self.columns else 'position'} {path}"


def column_letters(index: int) -> str:
    return (column_letters(index // 26 - 1) if index >= 26 else "") + chr(ord("A") + index % 26)


@dataclass(frozen=True)
class Grid:
    """The records of some payloads, without empty ones."""

    cells: dict[str, Column]
    payloads: Indexes
    lines: Indexes
    # False for the titles above a header.
    body: Mask
    layouts: dict[int, Layout]
    # Records that cannot be trusted, by row; and payloads that cannot be read.
    faults: dict[int, Fault] = field(default_factory=dict)
    failures: dict[int, Fault] = field(default_factory=dict)
    # By mark, the records that sum up others, with the path of their first value.
    totals: dict[int, str] = field(default_factory=dict)
    # The marks of last records that have fewer values than the one before, in any columns, read or not.
    sparse_marks: frozenset[int] = frozenset()

    def __len__(self) -> int:
        return len(self.lines)

    def take(self, rows: Indexes) -> Grid:
        cells = {path: column.take(rows) for path, column in self.cells.items()}
        moved = np.flatnonzero(np.isin(rows, list(self.faults))).tolist() if self.faults else []
        faults = {row: self.faults[rows[row]] for row in moved}
        return replace(
            self,
            cells=cells,
            payloads=self.payloads[rows],
            lines=self.lines[rows],
            body=self.body[rows],
            faults=faults,
        )

    @classmethod
    def concat(cls, parts: Sequence[Grid]) -> Grid:
        if len(parts) == 1:
            return parts[0]
        starts = np.cumsum([0, *map(len, parts)]).tolist()
        return cls(
            {path: Column.concat([part.cells[path] for part in parts]) for path in parts[0].cells},
            np.concatenate([part.payloads for part in parts]),
            np.concatenate([part.lines for part in parts]),
            np.concatenate([part.body for part in parts]),
            parts[0].layouts,
            {
                at + row: fault
                for at, part in zip(starts, parts, strict=False)
                for row, fault in part.faults.items()
            },
            {payload: fault for part in reversed(parts) for payload, fault in part.failures.items()},
            {mark: path for part in parts for mark, path in part.totals.items()},
        )

    def raise_faults(self) -> None:
        for fault in (*self.failures.values(), *self.faults.values()):
            raise PayloadError(fault.place, fault.remedy or fault.reason)

    def compute_marks(self) -> Indexes:
        """A mark holds the payload in its upper half and the line in its lower."""
        return (self.payloads << 32) | self.lines

    def _row(self, row: int) -> list[str]:
        return [folded(column.text[row].as_py() or "") for column in self.cells.values()]

    def without_repeated_headers(self) -> Grid:
        """Reports and joined files repeat their header, which is no record."""
        headed = {payload: layout for payload, layout in self.layouts.items() if layout.header}
        if not self.cells or not headed:
            return self
        titles = normalize_labels(
            pa.array({title for x in headed.values() for title in ("", *x.titles)}, pa.string())
        )
        rows = np.arange(len(self))
        for column in self.cells.values():
            rows = rows[to_mask(pc.is_in(normalize_labels(column.take(rows).text).fill_null(""), titles))]
            if not len(rows):
                return self
        keep = np.ones(len(self), bool)
        failures: dict[int, Fault] = {}
        for row in rows.tolist():
            layout = headed.get(payload := int(self.payloads[row]))
            # One cell of several is too little to tell a header by.
            if not layout or not self.body[row] or len(self.cells) == 1 < len(layout.titles):
                continue
            cells, known = self._row(row), list(map(folded, layout.titles))
            if cells == ["".join(known[layout.columns[path] :][:1]) for path in self.cells]:
                keep[row] = False
            elif all(cells) and len(set(cells) & set(known)) == len(cells):
                reason = (
                    "the header comes again with its columns in another order. Send each table on its own"
                )
                failures.setdefault(payload, Fault(layout.place(self.lines[row], None), None, reason))
        grid = replace(self, failures=failures | self.failures)
        return grid if keep.all() else grid.take(np.flatnonzero(keep))


def normalize_labels(text: pa.Array) -> pa.Array:
    return pc.ascii_lower(pc.utf8_trim(text, _AROUND))


class GridFormat(Protocol):
    window: int

    def read(self, payloads: Sequence[bytes]) -> Grid: ...

    def stream(self, file: IO[bytes]) -> Iterator[Grid]: ...


class NoHeaderError(PayloadError):
    """Says how close the best row came, so that the best of several attempts can be shown."""

    closeness: tuple[int, int] = (0, 0)


def folded(title: str) -> str:
    return re.sub(r'^="|[\s_"\ufeff-]+', "", title).casefold()


def find_layout(head: Sequence[Record], paths: Sequence[str], header: bool | int) -> Layout:
    """The header is the first row that has every column that the mapping names."""
    numbered = {path: int(path) - 1 for path in paths if path.isdecimal()}
    named = {path: folded(path) for path in paths if path not in numbered}
    if header is False:
        return Layout(numbered)
    rows = head[: MAX_TITLE_ROWS + 1] if header is True else [row for row in head if row[0] == header]
    best: tuple[int, int] = (-1, 0)
    error = NoHeaderError("", "there are no rows" if header is True else f"line {header} holds no header")
    for line, cells in rows:
        titles = [str(cell or "") for cell in cells]
        alike = list(map(folded, titles))
        missing = [path for path, name in named.items() if name not in alike]
        missing += [path for path, index in numbered.items() if not named and index >= len(titles)]
        if not missing and not named and header is True and any(map(_VALUE.fullmatch, titles)):
            advice = ": false, or give header this line's number"
            raise NoHeaderError(f"line {line}", Remedy("looks like values, not titles", "header", advice))
        if not missing:
            return Layout(
                numbered | {path: _column(path, titles, alike, line) for path in named}, line, titles
            )
        if (closeness := (len(paths) - len(missing), len(titles))) > best:
            best, present = closeness, [title.strip() for title in titles if title.strip()]
            hint = f" Did you mean '{match}'?" if (match := nearest(missing[0], present[:200])) else ""
            if len(titles) == 1 and all(name in alike[0] and name != alike[0] for name in named.values()):
                hint += " If the row holds several titles, set delimiter in the format."
            elif any(map(_VALUE.fullmatch, titles)) and len(missing) == len(paths):
                hint += " If the file has no header, set header: false and number the columns."
            reason = f"there is no column {listing([repr(path) for path in missing])}.{hint}"
            error = NoHeaderError(f"line {line}", f"{reason} The columns are: {listing(present)}")
            error.closeness = closeness
    raise error


def _column(path: str, titles: list[str], names: list[str], line: int) -> int:
    alike = [index for index, name in enumerate(names) if name == folded(path)]
    exact = [index for index in alike if titles[index].strip() == path]
    if len(exact or alike) > 1:
        numbers = " and ".join(str(index + 1) for index in exact or alike)
        raise PayloadError(
            f"line {line}", f"columns {numbers} are both called '{path}'. Give the number of one"
        )
    return (exact or alike)[0]


def _misfit(place: str, cells: Sequence[str], width: int, cut: bool) -> Fault | None:
    count = f"has {len(cells)} {'cell' if len(cells) == 1 else 'cells'} where {width} are expected"
    if len(cells) > width:
        return Fault(place, None, f"{count}. Quote values that hold the delimiter", shifted=True)
    if len(cells) == 1 < width - 1:
        return Fault(place, cells[0], f"{count}. If it is a remark, leave it out with skip", by_look=True)
    if cut:
        return Fault(place, None, f"{count}, and no line end. The file may be cut off", by_look=True)
    return None


def _lacks_only_untitled(records: Sequence[Record], layout: Layout) -> bool:
    """Whether the last record is whole, under a header that alone ends in a delimiter."""
    cell_count = len(records[-1][1])
    is_usual = len(records) < 2 or records[-2][0] == layout.header or len(records[-2][1]) == cell_count
    return is_usual and cell_count < len(layout.titles) and not any(layout.titles[cell_count:])


def _count_values(cells: Sequence[Any], picked: bool) -> int:
    return int(cells[-1]) if picked else len(cells) - cells.count("")


class GridBuilder:
    """Gathers records from Python, across payloads, and makes each column once."""

    def __init__(self, paths: Sequence[str]) -> None:
        self.layouts: dict[int, Layout] = {}
        self.failures: dict[int, Fault] = {}
        self._paths = paths
        self._records: list[Sequence[Any]] = []
        self._marks: list[tuple[int, int, bool]] = []
        self._faults: dict[int, Fault] = {}
        self._sparse_marks: set[int] = set()

    def add(
        self,
        payload: int,
        layout: Layout,
        records: Sequence[Record],
        width: int | None = None,
        *,
        picked: bool = False,
        unended: bool = False,
        padding: int = 0,
        split_lines: Collection[int] = (),
    ) -> None:
        """A record has at most `width` cells, or if `picked`, the mapping's columns first.

        `unended` says that no line end follows the last record. The last `padding` cells of `width` are
        past the header's, and must be empty. The records at `split_lines` are parts of a broken row.
        """
        self.layouts[payload] = layout
        indexes = range(len(self._paths)) if picked else [layout.columns[path] for path in self._paths]
        pick, needed = itemgetter(*indexes, 0, 0), max(indexes, default=0) + 1
        shows_remarks = layout.shows_remarks
        shows_prose = shows_remarks and not picked and not layout.is_padded
        if len(records) > 2 and _count_values(records[-1][1], picked) < _count_values(records[-2][1], picked):
            self._sparse_marks.add(payload << 32 | records[-1][0])
        for line, cells in records:
            if line == layout.header:
                continue
            row = pick(cells if len(cells) >= needed else [*cells, *[None] * (needed - len(cells))])
            sparse = shows_remarks and not (row[0] and row[1]) and any(row[:-2]) and line > layout.header
            if sparse and (fault := remark(layout.place(line, None), cells)):
                self._faults[len(self._records)] = fault
            if padding and any(cells[len(layout.titles) :]):
                reason = "has a value past the header's last column. Quote values that hold the delimiter"
                self._faults[len(self._records)] = Fault(layout.place(line, None), None, reason, shifted=True)
            elif split_lines and line in split_lines:
                self._faults[len(self._records)] = Fault(layout.place(line, None), None, _SPLIT, shifted=True)
            elif width and len(cells) != width and line > layout.header:
                cut = unended and line == records[-1][0] and not _lacks_only_untitled(records, layout)
                if fault := _misfit(layout.place(line, None), cells, width, cut):
                    self._faults[len(self._records)] = fault
            is_split = shows_prose and len(cells) > 1 and cells[1][:1] == " " and line > layout.header
            if is_split and (fault := find_split_remark(layout.place(line, None), cells, len(layout.titles))):
                self._faults.setdefault(len(self._records), fault)
            self._records.append(row)
            self._marks.append((payload, line, line > layout.header))

    def grid(self, column: Any = lambda cells: Column(pa.array(cells, pa.string()))) -> Grid:
        columns = zip(*self._records, strict=True) if self._records else [()] * len(self._paths)
        cells = {path: column(values) for path, values in zip(self._paths, columns, strict=False)}
        payloads, lines, body = np.array(self._marks, np.int64).reshape(-1, 3).T
        sparse_marks = frozenset(self._sparse_marks)
        return Grid(
            cells, payloads, lines, body > 0, self.layouts, self._faults, self.failures, {}, sparse_marks
        ).without_repeated_headers()
