"""The entry point: a source's batches in, a file or a payload for each document out."""

import codecs
import io
import shutil
import tempfile
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from itertools import chain
from pathlib import Path
from typing import IO, Protocol
from zoneinfo import ZoneInfo

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from integration_hub.config.export_mapping import ExportMapping
from integration_hub.config.export_mapping.review import document_steps, has_records
from integration_hub.config.mapping.levels import DOCUMENTS
from integration_hub.config.mapping.paths import Steps
from integration_hub.config.outputs import (
    CsvOutput,
    ExcelOutput,
    FixedOutput,
    JsonOutput,
    Output,
    ParquetOutput,
    TextOutput,
    XmlOutput,
)
from integration_hub.errors import DataError
from integration_hub.mapping.spool import IN_MEMORY
from integration_hub.mapping.writers.bisection import InvalidRow, isolate_invalid_rows
from integration_hub.mapping.writers.blocks import Block, SourceRows
from integration_hub.mapping.writers.content import extract_content
from integration_hub.mapping.writers.csv import Csv
from integration_hub.mapping.writers.excel import Workbook
from integration_hub.mapping.writers.fixed import FixedWidth
from integration_hub.mapping.writers.json import Json
from integration_hub.mapping.writers.mapped import Mapped
from integration_hub.mapping.writers.records import Records
from integration_hub.mapping.writers.spelt import SpeltRows, as_lines
from integration_hub.mapping.writers.strings import content, joined
from integration_hub.mapping.writers.syntax import Syntax
from integration_hub.mapping.writers.text import Spelling
from integration_hub.mapping.writers.xml import Xml, charset

# How much of a batch is written at a time.
SLICE_BYTES = 4 << 20
SLICE_ROWS = 20_000

_CONTENT_TYPES = {
    "csv": "text/csv",
    "fixed": "text/plain",
    "json": "application/json",
    "jsonl": "application/x-ndjson",
    "xml": "application/xml",
    "excel": "application/vnd.openxmlformats-officedocument.spreadsheetml.sheet",
    "parquet": "application/vnd.apache.parquet",
}


@dataclass(frozen=True)
class Written:
    # The source's rows, without their children.
    lines: int
    warnings: list[str]


class _Container(Protocol):
    def write(self, blocks: Iterable[Block], target: IO[bytes]) -> list[str]: ...


class Writer:
    """Child rows are list-of-struct columns. A text field with metadata {"type": "decimal"} is a decimal."""

    def __init__(self, layout: Output | ExportMapping, *, time_zone: str, definitions: Path) -> None:
        self._mapping = layout if isinstance(layout, ExportMapping) else None
        self._settings = layout.format if isinstance(layout, ExportMapping) else layout
        self._time_zone = (self._mapping and self._mapping.time_zone) or time_zone
        self._definitions = definitions
        self._spelling = Spelling(ZoneInfo(self._time_zone), getattr(self._settings, "decimal", "."))
        self._encoding = "utf-8"
        if isinstance(settings := self._settings, TextOutput):
            self._encoding = settings.encoding
            self._spelling = replace(
                self._spelling, date_format=settings.date_format, datetime_format=settings.datetime_format
            )
        # Those of the last `each`, once it has ended.
        self.warnings: list[str] = []

    @property
    def content_type(self) -> str:
        name = _CONTENT_TYPES[self._settings.type]
        states_charset = name.startswith("text/") or self._encoding != "utf-8"
        return f"{name}; charset={charset(self._encoding)}" if states_charset else name

    def write(self, batches: Iterable[pa.RecordBatch | SpeltRows], target: IO[bytes]) -> Written:
        """Takes at least one batch, before any spelt rows. After an error, `target` is of no use."""
        run = self._run()
        if container := self._container():
            files = run.files(_slices(batches))
            warnings = container.write((file.children[0] for file in files), target)
            run.whole()  # For the file's checks.
        else:
            warnings = self._write_text(run, batches, target)
        return Written(run.lines, warnings)

    def each(self, batches: Iterable[pa.RecordBatch]) -> Iterator[bytes | InvalidRow]:
        """A whole payload for each of the source's rows, in their order, or else why it has none."""
        run, container = self._run(), self._container()
        syntax = None if container else self._syntax()
        container_warnings: list[str] = []

        def write_documents(batch: pa.RecordBatch, start: int) -> list[bytes]:
            files = run.build_block(batch, start, single=True)
            if container:
                container_warnings.extend(container.write(files.children, target := io.BytesIO()))
                return [target.getvalue()]
            if not (syntax and len(files)):
                return []
            prefix, suffix = syntax.around(files, single=True)
            return self._encode(
                joined([prefix, syntax.documents(files.children[0]), suffix], len(files)), files
            )

        rows = (batch.slice(row, 1) for batch in batches for row in range(batch.num_rows))
        for result in isolate_invalid_rows(rows if container else _slices(batches), write_documents):
            yield from [result] if isinstance(result, InvalidRow) else result
        self.warnings = syntax.warnings() if syntax else list(dict.fromkeys(container_warnings))

    def find_invalid_rows(self, batches: Iterable[pa.RecordBatch]) -> list[InvalidRow]:
        """Return the rows that make `write` fail, whatever the other rows are."""
        run = self._run()

        def check_documents(batch: pa.RecordBatch, start: int) -> None:
            file = run.build_block(batch, start, single=False)
            if container := self._container():
                container.write(file.children, io.BytesIO())
            else:
                self._encode(self._syntax().documents(file.children[0]), file)

        return list(filter(None, isolate_invalid_rows(_slices(batches), check_documents)))

    def map_content(
        self, batches: Iterable[pa.RecordBatch], ignored_columns: Collection[str]
    ) -> Iterator[tuple[int, pa.RecordBatch, pa.RecordBatch] | InvalidRow]:
        """For each slice, yield its first row's index, its source values and its delivered values."""
        assert self._mapping
        # A document's share of the file's totals is delivered too, but need not pass the file's checks.
        file = self._mapping.file.model_copy(update={"checks": ()})
        run = self._run(self._mapping.model_copy(update={"file": file}))

        def map_documents(batch: pa.RecordBatch, start: int) -> tuple[int, pa.RecordBatch, pa.RecordBatch]:
            files = run.build_block(batch, start, single=bool(file.fields))
            return start, batch, extract_content(files, self._spelling, ignored_columns)

        return isolate_invalid_rows(_slices(batches), map_documents)

    def _encode(self, texts: pa.Array, file: Block) -> list[bytes]:
        try:
            return [text.encode(self._encoding) for text in texts.to_pylist()]
        except UnicodeEncodeError as error:
            raise self._lacking(error, file) from None

    def _run(self, mapping: ExportMapping | None = None) -> _Run:
        now, mapping = datetime.now(UTC).replace(microsecond=0), mapping or self._mapping
        mapped = Mapped(mapping, self._time_zone, self._definitions, now) if mapping else None
        return _Run(mapped, document_steps(None, self._settings))

    def _write_text(
        self, run: _Run, batches: Iterable[pa.RecordBatch | SpeltRows], target: IO[bytes]
    ) -> list[str]:
        syntax = self._syntax()
        encoder = codecs.getincrementalencoder(self._encoding)()

        def encoded(data: bytes) -> bytes:
            return data if self._encoding == "utf-8" else encoder.encode(str(data, "utf-8"))

        def put(text: pa.Array, file: Block, into: IO[bytes], skip: int = 0) -> None:
            try:
                into.write(encoded(content(text).slice(skip)))
            except UnicodeEncodeError as error:
                raise self._lacking(error, file) from None

        def kept(rows: SpeltRows) -> bool:
            """Writes them as they stand, if it can. All earlier rows have been written by then."""
            if isinstance(self._settings, CsvOutput) and (lines := as_lines(rows, self._settings)):
                with suppress(UnicodeEncodeError):  # Typed, they can name the row.
                    target.write(encoded(lines[0]))
                    run.lines += lines[1]
                    return True
            return False

        def typed() -> Iterator[pa.RecordBatch]:
            for batch in batches:
                if not isinstance(batch, SpeltRows):
                    yield batch
                elif not kept(batch):
                    yield from batch.typed()

        files = run.files(_slices(typed()))
        first = next(files)
        target.write(encoder.encode(""))  # A byte order mark, if the encoding has one.
        with tempfile.SpooledTemporaryFile(IN_MEMORY) as spool:
            # A header may hold totals, so the documents wait until those are known.
            waits = run.mapped is not None and bool(run.mapped.totals)
            if not waits:
                start, end = syntax.around(whole := run.whole(), single=False)
                put(start, whole, target)
            skip = len(syntax.separator)
            for file in chain([first], files):
                if len(documents := file.children[0]):
                    text = syntax.documents(documents)
                    text = joined([syntax.separator, text], len(text)) if syntax.separator else text
                    put(text, file, spool if waits else target, skip)
                    skip = 0
            if waits:
                start, end = syntax.around(whole := run.whole(), single=False)
                put(start, whole, target)
                spool.seek(0)
                shutil.copyfileobj(spool, target, 1 << 20)
            put(end, whole, target)
        return syntax.warnings()

    def _lacking(self, error: UnicodeEncodeError, file: Block) -> DataError:
        character = error.object[error.start]
        reason = f"{self._encoding} has no '{character}'. Correct it, or set the format's encoding to utf-8."
        for cells in file.all_columns():
            found = pc.match_substring(self._spelling.text(cells), character)
            if found.true_count:
                return cells.error(pc.index(found, True).as_py(), reason)
        return DataError(f"In the name of a column or element: {reason}")

    def _container(self) -> _Container | None:
        if isinstance(self._settings, ExcelOutput):
            return Workbook(self._settings, self._spelling)
        if isinstance(self._settings, ParquetOutput):
            # Its library takes a while to import.
            from integration_hub.mapping.writers.parquet import Parquet

            return Parquet(self._settings, self._spelling)
        return None

    def _syntax(self) -> Syntax:
        settings = self._settings
        if isinstance(settings, JsonOutput):
            return Json(settings, self._spelling)
        if isinstance(settings, XmlOutput):
            return Xml(settings, self._spelling)
        if isinstance(settings, FixedOutput):
            return Records(FixedWidth(settings, self._spelling).record)
        assert isinstance(settings, CsvOutput)
        csv = Csv(settings, self._spelling)
        return (
            Records(csv.record, csv.warnings)
            if self._mapping and has_records(self._mapping, settings)
            else csv
        )


class _Run:
    """Turns batches into blocks, and counts their rows."""

    def __init__(self, mapped: Mapped | None, steps: Steps) -> None:
        self.mapped = mapped
        self.lines = 0
        self._steps = steps

    def files(self, batches: Iterable[pa.RecordBatch]) -> Iterator[Block]:
        """Yield the blocks of one file."""
        for batch in batches:
            self._last = self.build_block(batch, self.lines, single=False)
            self.lines += batch.num_rows
            yield self._last

    def build_block(self, batch: pa.RecordBatch, start: int, *, single: bool) -> Block:
        """`start` is the index of the first row. With `single`, each document is a file by itself."""
        size = batch.num_rows
        rows = SourceRows.of(batch, start, np.arange(size) if single else np.zeros(size, np.int64))
        count = size if single else 1
        if self.mapped:
            return self.mapped.files(rows, batch.schema, count, complete=single)
        return Block("", np.arange(count), children=[rows.block(DOCUMENTS, self._steps)])

    def whole(self) -> Block:
        return self.mapped.whole(self._last) if self.mapped else self._last


def _slices(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
    """Pieces that stay in the processor's cache. An empty batch counts only if there is no other."""
    empty = None
    seen = False
    for batch in batches:
        if not batch.num_rows:
            empty = batch
            continue
        seen = True
        step = -(-batch.num_rows // max(batch.nbytes // SLICE_BYTES + 1, batch.num_rows // SLICE_ROWS + 1))
        yield from (batch.slice(start, step) for start in range(0, batch.num_rows, step))
    if not seen:
        yield pa.record_batch({}) if empty is None else empty
