"""Sorts the records of a text file or a sheet into documents and their children."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import islice
from typing import IO

import numpy as np

from integration_hub.config.mapping import Condition, Level, Mapping
from integration_hub.config.mapping.fields import Source
from integration_hub.config.mapping.formats import Csv, Excel, Fixed, Records
from integration_hub.config.mapping.levels import DOCUMENTS
from integration_hub.mapping.ahead import ahead
from integration_hub.mapping.fields.conditions import holds
from integration_hub.mapping.fields.pipeline import notation_of
from integration_hub.mapping.fields.values import Reasons
from integration_hub.mapping.formats.delimited import Delimited
from integration_hub.mapping.formats.fixed import FixedWidth
from integration_hub.mapping.formats.grid import Grid, GridFormat, Layout
from integration_hub.mapping.formats.spreadsheet_text import resolve_spreadsheet_text
from integration_hub.mapping.formats.totals import TotalsDetector
from integration_hub.mapping.limits import MAX_RECORDS
from integration_hub.mapping.rows import (
    Column,
    Fault,
    Indexes,
    Mask,
    PayloadError,
    Rows,
    listing,
    texts,
    true_rows,
)


def _with_record_types_only[L: Level](level: L) -> L:
    """A `when` about the message tells no records apart. It filters rows later, as `skip` does."""
    when = None if level.when and level.when.reads_message else level.when
    children = {name: _with_record_types_only(child) for name, child in level.children.items()}
    return level.model_copy(update={"when": when, "children": children})


class RecordReader:
    def __init__(self, mapping: Mapping) -> None:
        self._mapping = mapping = _with_record_types_only(mapping)
        sources = [source for level in (mapping.file, *mapping.levels()) for _, source in level.sources()]
        scopes = [scope for source in sources if (scope := source.record or source.header)]
        tested = [test.from_ for scope in scopes for _, test in scope.tests() if test.from_]
        paths = list(dict.fromkeys([source.path for source in sources] + tested))
        self._headers = {source.header for source in sources if source.header}
        # Whether a document can reach beyond its first record.
        self._spans = any(level.when for level in list(mapping.levels())[1:]) or any(
            source.record for level in mapping.levels() for _, source in level.sources()
        )
        settings, number_paths = mapping.format, _find_paths(mapping, "integer", "decimal")
        self._format: GridFormat
        if isinstance(settings, Csv):
            mixed = mapping.when is not None and settings.header is False and (self._spans or bool(scopes))
            self._format = Delimited(settings, paths, even=not mixed)
        elif isinstance(settings, Fixed):
            self._format = FixedWidth(settings, paths, number_paths)
        else:
            from integration_hub.mapping.formats.excel import Workbooks

            assert isinstance(settings, Excel)
            self._format = Workbooks(settings, paths, _find_record_markers(mapping) if self._spans else ())
        self.window = self._format.window
        self._resolve_text = partial(resolve_spreadsheet_text, decimal_paths=_find_paths(mapping, "decimal"))
        self._make_totals_detector = partial(TotalsDetector, number_paths, notation_of(mapping))

    def read(self, payloads: Sequence[bytes]) -> Rows:
        grid = self._format.read(payloads)
        if not isinstance(self._format, FixedWidth):
            grid = self._make_totals_detector().annotate(self._resolve_text(grid))
        return _Sorter(self._mapping, grid, len(payloads)).chunk()

    def _read_grids(self, file: IO[bytes]) -> Iterator[Grid]:
        grids = self._format.stream(file)
        return grids if isinstance(self._format, FixedWidth) else map(self._resolve_text, grids)

    def _read_annotated_grids(self, file: IO[bytes]) -> Iterator[Grid]:
        def replay(grid_count: int) -> Iterator[Grid]:
            offset = file.tell()
            yield from islice(self._read_grids(file), grid_count)
            file.seek(offset)

        if isinstance(self._format, FixedWidth):
            return self._read_grids(file)
        # Summing every row costs a workbook little, and reading it again a lot. For text it is the reverse.
        is_text = isinstance(self._format, Delimited)
        detector = self._make_totals_detector(is_streamed=True, replay=replay if is_text else None)
        return map(detector.annotate, self._read_grids(file))

    def stream(self, file: IO[bytes]) -> Iterator[Rows]:
        mapping, values = self._mapping, None
        if any(mapping.file.sources()):
            # A trailer comes last, so that a first pass has to find the file's own records.
            found: list[Grid] = []
            for grid in self._read_grids(file):
                rows = np.flatnonzero(_Sorter(mapping, grid, 1).of_the_file())
                if sum(map(len, found)) < 1000 and (len(rows) or not found):
                    found.append(Grid.concat([grid.take(rows), grid.take(rows[:0])]))
            values = _Sorter(mapping, Grid.concat(found), 1).file_columns()
        waiting: list[Grid] = []
        for grid in ahead(self._read_annotated_grids(file)):
            if not (self._spans or self._headers):
                yield _Sorter(mapping, grid, 1).chunk(values)
                continue
            # The last document may go on in the next block.
            starts = np.flatnonzero(_Sorter(mapping, grid, 1).starts())
            if len(starts):
                ready = _Sorter(mapping, Grid.concat([*waiting, grid.take(np.arange(starts[-1]))]), 1)
                yield ready.chunk(values)
                latest = {row for header in self._headers for row in true_rows(ready.meets(header))[-1:]}
                carried = ready.grid.take(np.array(sorted(latest), np.int64))
                waiting = [replace(carried, body=np.zeros(len(carried), bool), faults={})]
                grid = grid.take(np.arange(starts[-1], len(grid)))
            waiting.append(grid)
            if sum(map(len, waiting)) > MAX_RECORDS:
                raise PayloadError("", f"more than {MAX_RECORDS:,} records pass without a new document")
        if waiting:
            yield _Sorter(mapping, Grid.concat(waiting), 1).chunk(values)


def _find_record_markers(mapping: Mapping) -> set[str]:
    """The columns that tell record types apart by being empty or not."""
    tests = (test for level in mapping.levels() if level.when for _, test in level.when.tests())
    return {test.from_ for test in tests if test.from_ and test.empty is not None}


def _find_paths(mapping: Mapping, *field_types: str) -> set[str | None]:
    fields = (field for level in (mapping.file, *mapping.levels()) for field in level.fields.values())
    return {field.from_ for field in fields if field.type in field_types}


@dataclass(frozen=True)
class _Lines:
    """Locates the marks of `Grid.compute_marks`."""

    layouts: dict[int, Layout]
    portable = True

    def place(self, mark: int, source: Source | None) -> str:
        layout, line = self.layouts.get(mark >> 32, Layout({})), mark & 0xFFFFFFFF
        if source and (source.record or source.header):
            owner = f" for {layout.place(line, None)}" if line else ""
            return f"{source.path} of the {'record' if source.record else 'header'}{owner}"
        if source and source.line:
            return layout.place(source.line, source.path)
        return layout.place(line, source.path if source else None) if line else ""

    def holds(self, mark: int, source: Source | None) -> str:
        return ""


@dataclass(frozen=True)
class _Types(_Lines):
    """Knows which record types each payload has, for when the mapping's is not among them."""

    path: str | None
    grid: Grid

    def holds(self, mark: int, source: Source | None) -> str:
        if source or self.path is None:
            return ""
        rows = np.flatnonzero((self.grid.payloads == mark >> 32) & self.grid.body)
        found = [repr(text) for text in texts(self.grid.cells[self.path].text.take(rows).unique()[:41])]
        return f". At {self.path} the file has: {listing(found)}" if found else ". The file has no rows"


class _Sorter:
    def __init__(self, mapping: Mapping, grid: Grid, size: int) -> None:
        self.grid = grid
        self._mapping, self._size = mapping, size
        self._locator = _Lines(grid.layouts)
        self._marks = grid.compute_marks()
        self._failures = {payload: [fault] for payload, fault in grid.failures.items()}
        self._masks: dict[Condition, Mask] = {}
        self._undecided: Reasons = {}
        self._used = np.zeros(len(grid), bool)

    def meets(self, condition: Condition) -> Mask:
        if condition not in self._masks:
            cells, notation = self.grid.cells, notation_of(self._mapping)
            self._masks[condition] = holds(
                condition, lambda test: cells[test.from_ or ""], notation, self._undecided
            )
        return self._masks[condition]

    def _scope(self, source: Source) -> Mask:
        scope = source.record or source.header
        mask: Mask = self.meets(scope) if scope else self.grid.lines == source.line
        return mask

    def of_the_file(self) -> Mask:
        mask = np.zeros(len(self.grid), bool)
        for _, source in self._mapping.file.sources():
            mask |= self._scope(source)
        return mask

    def starts(self) -> Mask:
        """Without a `when`, each record is a document, unless it is some field's record or header."""
        if self._mapping.when:
            return self.grid.body & self.meets(self._mapping.when)
        mask = self.grid.body & ~self.of_the_file()
        for source in (source for level in self._mapping.levels() for _, source in level.sources()):
            if source.record or source.header:
                mask &= ~self._scope(source)
        return mask

    def file_columns(self) -> dict[Source, Column]:
        columns = {}
        for _, source in self._mapping.file.sources():
            rows = np.flatnonzero(self._scope(source))
            columns[source] = self._single(source, rows, self.grid.payloads[rows], self._size)
        return columns

    def _single(self, source: Source, rows: Indexes, owners: Indexes, size: int) -> Column:
        self._used[rows] = True
        return self.grid.cells[source.path].take(rows).one_each(owners, size, source)

    def chunk(self, file_columns: dict[Source, Column] | None = None) -> Rows:
        grid, mapping = self.grid, self._mapping
        columns = self.file_columns()
        rows = np.flatnonzero(self.starts())
        first = np.flatnonzero(np.diff(grid.payloads, prepend=-1))
        documents = self._level(mapping, rows, grid.payloads[rows], first)
        self._report(rows, documents)
        path = next((test.from_ for _, test in mapping.when.tests()), None) if mapping.when else None
        locator = _Types(grid.layouts, path, grid) if path else self._locator
        payloads = np.arange(self._size)
        return Rows(
            payloads * 0,
            payloads << 32,
            locator,
            file_columns or columns,
            {DOCUMENTS: documents},
            self._failures,
        )

    def _level(self, level: Level, rows: Indexes, parents: Indexes, borders: Indexes) -> Rows:
        """`borders` are the records where a level above starts anew, which ends the reach of these rows."""
        self._used[rows] = True
        columns = {}
        for _, source in level.sources():
            if source in columns:
                continue
            if source.record:
                others = np.flatnonzero(self._scope(source) & self.grid.body)
                owners = self._owners(others, rows, borders)
                columns[source] = self._single(source, others[owners >= 0], owners[owners >= 0], len(rows))
            elif source.header:
                others = np.flatnonzero(self._scope(source))
                self._used[others] = True
                latest = np.append(others, -1)[np.searchsorted(others, rows, "right") - 1]
                latest[self.grid.payloads[latest] != self.grid.payloads[rows]] = -1
                columns[source] = self.grid.cells[source.path].take(latest)
            else:
                columns[source] = self.grid.cells[source.path].take(rows)
        children = {}
        for name, child in level.children.items():
            own, owners = rows, np.arange(len(rows))
            if child.when:
                own = np.flatnonzero(self.meets(child.when) & self.grid.body & ~self.of_the_file())
                owners = self._owners(own, rows, borders)
                for row in own[owners < 0].tolist():
                    self._fail(row, f"this record of {name} comes before any record that it could belong to")
                own, owners = own[owners >= 0], owners[owners >= 0]
            inner = np.union1d(borders, rows) if child.children or self._has_records(child) else borders
            children[name] = self._level(child, own, owners, inner)
        return Rows(parents, self._marks[rows], self._locator, columns, children)

    def _has_records(self, level: Level) -> bool:
        return any(field.record for field in level.fields.values())

    def _owners(self, records: Indexes, rows: Indexes, borders: Indexes) -> Indexes:
        """For each record, the last of `rows` at or before it with no border between; or else -1."""
        owners = np.searchsorted(rows, records, "right") - 1
        border = borders[np.searchsorted(borders, records, "right") - 1]
        return np.where(np.append(rows, -1)[owners] >= border, owners, -1)

    def _report(self, rows: Indexes, documents: Rows) -> None:
        """A record in doubt parks its document if it starts one. Otherwise it could belong to any."""
        doubts = {
            row: Fault(self._place(row), None, f"when: {why}", shifted=True)
            for row, why in self._undecided.items()
        }
        # A `when` on the cell that says Total has decided that the row is wanted.
        tested = {test.from_ for _, test in self._mapping.when.tests()} if self._mapping.when else set()
        reason = (
            "looks like a row of totals. Leave it out with skip, or accept it with a when on its first value"
        )
        totals = {
            row: Fault(self._place(row), None, reason, by_look=True)
            for row in (true_rows(np.isin(self._marks, list(self.grid.totals))) if self.grid.totals else ())
            if self.grid.totals[int(self._marks[row])] not in tested
        }
        faults = {row: fault for row, fault in self.grid.faults.items() if not fault.by_look}
        # So has any `when`, for a row that looks like a remark.
        looks = {
            row: fault
            for row, fault in self.grid.faults.items()
            if not fault.is_remark or not (tested or row in totals)
        }
        for row, fault in (totals | looks | doubts | faults).items():
            index = int(np.searchsorted(rows, row))
            if index < len(rows) and rows[index] == row:
                documents.faults[index] = [fault]
            elif self.grid.body[row] and (row in faults or (row in doubts and not self._used[row])):
                self._failures.setdefault(int(self.grid.payloads[row]), []).append(fault)
        assert isinstance(self._mapping.format, Records)
        if self._mapping.format.strict:
            unknown = self.grid.body & ~self._used
            for level in self._mapping.levels():
                if level.skip and not level.skip.reads_message:
                    unknown &= ~self.meets(level.skip)
            for row in true_rows(unknown):
                self._fail(row, "the mapping has no use for this record, and the format is strict")

    def _place(self, row: int) -> str:
        return self._locator.place(int(self._marks[row]), None)

    def _fail(self, row: int, reason: str) -> None:
        self._failures.setdefault(int(self.grid.payloads[row]), []).append(
            Fault(self._place(row), None, reason)
        )
