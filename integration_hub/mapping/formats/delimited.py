"""Delimited text. Arrow parses the regular stretches of a large file, and Python's csv module the rest."""

import codecs
import csv
import io
import re
from collections.abc import Iterator, Sequence
from itertools import islice, takewhile
from typing import IO

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv as arrow_csv

from integration_hub.config.mapping.formats import Csv
from integration_hub.mapping.formats.grid import Grid, GridBuilder, NoHeaderError, Record, find_layout
from integration_hub.mapping.formats.irregular_rows import (
    SAMPLE_ROWS,
    Dialect,
    add_records,
    check_quotes,
    find_irregular_rows,
    fit_to_rows,
)
from integration_hub.mapping.formats.remarks import find_split_remark, remark
from integration_hub.mapping.formats.text import decode, utf8_blocks
from integration_hub.mapping.limits import MAX_LINE, MAX_TITLE_ROWS
from integration_hub.mapping.rows import Column, PayloadError, Remedy, has_text

DELIMITERS = ",;\t|"
HEAD = 1 << 18  # Characters in which the header must be.

_LF, _CR = 10, 13
_UNCLOSED = 'a quoted value is not closed where it should be. If quotes are plain text here, set quote: ""'


def _unended(text: str) -> bool:
    return not text.rstrip(" \t").endswith(("\n", "\r"))


def _whole_characters(data: bytes) -> tuple[str, int]:
    """And how many bytes they take, since a block may end inside one."""
    return codecs.utf_8_decode(data, "strict", False)


class Delimited:
    window = 1 << 20

    def __init__(self, settings: Csv, paths: Sequence[str], *, even: bool) -> None:
        self._settings, self._paths, self._even = settings, paths, even
        self._known: dict[str, Dialect] = {}
        csv.field_size_limit(max(csv.field_size_limit(), MAX_LINE))

    def read(self, payloads: Sequence[bytes]) -> Grid:
        builder = GridBuilder(self._paths)
        for index, payload in enumerate(payloads):
            try:
                text = decode(payload, self._settings.encoding).removesuffix("\x1a")
                dialect = self.dialect(text)
                records = self._records(text, dialect.delimiter, 0, final=True)[0]
                add_records(builder, index, fit_to_rows(dialect, records), records, unended=_unended(text))
            except PayloadError as error:
                builder.failures[index] = error.fault
        return builder.grid()

    def stream(self, file: IO[bytes]) -> Iterator[Grid]:
        """Each grid costs something for every column, so an empty one comes only for want of any other."""
        given = False
        for grid in self._grids(filter(None, utf8_blocks(file, self._settings.encoding, 4 * self.window))):
            if len(grid) or grid.failures:
                given = True
                yield grid
        if not given:
            yield grid

    def _grids(self, source: Iterator[bytes]) -> Iterator[Grid]:
        data = b""
        while len(data) < 4 * HEAD and (more := next(source, None)):
            data += more
        head = _whole_characters(data[: 4 * HEAD])[0][:HEAD]
        dialect = self.dialect(head)
        first_records = self._records(head, dialect.delimiter, 0, final=True, most=2 * SAMPLE_ROWS + 3)[0]
        # The last of them may be cut off.
        dialect = fit_to_rows(dialect, first_records[:-1] if len(head) == HEAD else first_records)
        # The top goes through Python on its own, so that titles do not slow the first block.
        top = len("".join(islice(io.StringIO(head, newline=""), dialect.layout.header)).encode())
        waiting, rest, line = [data[top:], data[:top]], b"", 0
        while (block := waiting.pop() if waiting else next(source, None)) is not None:
            data = rest + block
            result = self._by_arrow(data, dialect, line) if line >= dialect.layout.header else None
            # Python's rows take many times the memory, and most of the block may still suit Arrow.
            if not result and len(block) > (size := max(self.window // 4, len(rest))):
                waiting += reversed([block[at : at + size] for at in range(0, len(block), size)])
                continue
            grid, rest, lines = result or self._by_python(data, dialect, line, final=False)
            line += lines
            if len(rest) > MAX_LINE:
                raise PayloadError(f"line {line + 1}", f"a row is over {MAX_LINE >> 20} MB, or {_UNCLOSED}")
            yield grid
            # An unfinished row is parsed anew with each block, so the blocks must grow with it.
            while len(waiting) > 1 and len(waiting[-1]) < len(rest):
                waiting.append(waiting.pop() + waiting.pop())
        yield self._by_python(rest.removesuffix(b"\x1a"), dialect, line, final=True)[0]

    def _by_python(
        self, data: bytes, dialect: Dialect, before: int, *, final: bool
    ) -> tuple[Grid, bytes, int]:
        """The whole records in `data`, what is left of it, and the number of lines that they took."""
        text, size = _whole_characters(data)
        records, used, lines = self._records(text, dialect.delimiter, before, final=final)
        if not final and dialect.has_full_rows:
            # Short records at the end may be continued in the next block, so they are read again with it.
            last_records = reversed(records[-SAMPLE_ROWS:])
            held = list(takewhile(lambda record: len(record[1]) < (dialect.width or 0), last_records))
            if 0 < len(held) < SAMPLE_ROWS and held[-1][0] > dialect.layout.header:
                records, lines = records[: -len(held)], held[-1][0] - before - 1
                used = sum(map(len, islice(io.StringIO(text, newline=""), lines)))
        builder = GridBuilder(self._paths)
        add_records(builder, 0, dialect, records, unended=final and _unended(text))
        return builder.grid(), text[used:].encode() + data[size:], lines

    def dialect(self, text: str) -> Dialect:
        """The delimiter is the one under which a row has the mapping's columns."""
        first = text[: text.find("\n", 0, HEAD) + 1]
        if first in self._known:
            return self._known[first]
        settings, found, regular, errors = self._settings, [], [], []
        count = MAX_TITLE_ROWS + 1 + settings.header
        needed = max((int(path) for path in self._paths if path.isdecimal()), default=1)
        for delimiter in settings.delimiter or DELIMITERS:
            head = self._records(text[:HEAD], delimiter, 0, final=True, most=count)[0]
            try:
                layout = find_layout(head, self._paths, settings.header)
            except NoHeaderError as error:
                errors.append(error)
                continue
            widths = [len(layout.titles)] if layout.header else [len(cells) for _, cells in head]
            width = max(widths, key=widths.count, default=1)
            if layout.header or not self._even or max(widths, default=needed) >= needed:
                found.append(
                    (max(widths, default=1), Dialect(delimiter, layout, width if self._even else None))
                )
                if layout.header and width > 1 and all(len(cells) == width for _, cells in head):
                    regular.append(found[-1])
        if not found:
            raise (
                max(errors, key=lambda e: e.closeness)
                if errors
                else PayloadError("line 1", Remedy(f"there is no column {needed}", "delimiter"))
            )
        # A comma in some of the values makes no table.
        found = regular or found
        rivals = [dialect for width, dialect in found if width >= max(needed, 2)]
        if len(rivals) > 1 and all(path.isdecimal() for path in self._paths):
            marks = " or ".join(repr(dialect.delimiter) for dialect in rivals)
            raise PayloadError("line 1", Remedy(f"the delimiter may be {marks}", "delimiter"))
        dialect = max(found, key=lambda pair: pair[0])[1]
        if (
            first
            and dialect.layout.header == 1
            and first.count(settings.quote or "\n\n") % 2 == 0
            and len(self._known) < 100
        ):
            self._known[first] = dialect
        return dialect

    def _records(
        self, text: str, delimiter: str, before: int, *, final: bool, most: int | None = None
    ) -> tuple[list[Record], int, int]:
        """The whole records, with the characters and lines they take. A look at `most` is lenient."""
        lines = io.StringIO(text, newline="").readlines()
        if not final and lines and not lines[-1].endswith("\n"):
            lines.pop()
        quote = self._settings.quote
        # Spaces are part of a value, as they are to Arrow, unless they would hide an opening quote.
        padded = f" {quote}" in text and re.search(
            rf"(?:^|[\r\n{re.escape(delimiter)}]) +{re.escape(quote)}", text
        )
        reader = csv.reader(
            lines,
            delimiter=delimiter,
            quotechar=quote or None,
            quoting=csv.QUOTE_MINIMAL if quote else csv.QUOTE_NONE,
            skipinitialspace=bool(quote and padded) and delimiter != " ",
            strict=not most,
        )
        records: list[Record] = []
        done = 0
        try:
            for cells in reader:
                if cells and (cells[0].strip() or "".join(cells).strip()):
                    records.append((before + done + 1, cells))
                done = reader.line_num
                if len(records) == most:
                    break
        except csv.Error as error:
            if final or "end of data" not in str(error):
                raise PayloadError(f"line {before + done + 1}", _UNCLOSED) from None
        return records, sum(map(len, lines[:done])), done

    def _by_arrow(self, data: bytes, dialect: Dialect, before: int) -> tuple[Grid, bytes, int] | None:
        """Gives up on anything that Arrow would not read just as the csv module does."""
        quote, width = self._settings.quote, dialect.width
        columns = dialect.layout.columns
        if (
            not width
            or not columns
            or max(columns.values()) >= width
            or not (quote + dialect.delimiter).isascii()
            or data.startswith(codecs.BOM_UTF8)  # Arrow would drop it.
        ):
            return None
        codes = np.frombuffer(data, np.uint8)
        breaks = np.flatnonzero(codes == _LF)
        ends = np.arange(len(breaks))  # Which line breaks end a record.
        if quote and quote.encode() in data:
            quotes = np.flatnonzero(codes == ord(quote))
            ends = ends[np.searchsorted(quotes, breaks) & 1 == 0]
            quotes = quotes[: np.searchsorted(quotes, breaks[ends[-1]])] if len(ends) else quotes[:0]
            edges = np.zeros(256, bool)
            edges[[ord(quote), ord(dialect.delimiter), _LF, _CR]] = True
            opening = quotes[::2]
            if not (edges[codes[opening[opening > 0] - 1]].all() and edges[codes[quotes[1::2] + 1]].all()):
                return None
        if not len(ends):
            return None
        size = int(breaks[ends[-1]]) + 1
        names = [str(index) for index in range(width)]
        padding_names = names[width - dialect.padding :]
        try:
            table = arrow_csv.read_csv(
                pa.py_buffer(data).slice(0, size),
                arrow_csv.ReadOptions(column_names=names, block_size=size + 1, use_threads=False),
                arrow_csv.ParseOptions(
                    delimiter=dialect.delimiter,
                    quote_char=quote or False,
                    newlines_in_values=True,
                    ignore_empty_lines=False,
                ),
                arrow_csv.ConvertOptions(
                    column_types=dict.fromkeys(names, pa.string()),
                    include_columns=sorted({*map(str, columns.values()), *padding_names}),
                    check_utf8=False,
                ),
            )
        except pa.ArrowInvalid:
            return None
        if len(table) != len(ends) or any(has_text(table[name].chunk(0)).any() for name in padding_names):
            return None
        cells = {path: Column(table[str(index)].chunk(0)) for path, index in columns.items()}
        lines = np.concatenate([[0], ends[:-1] + 1]) + before + 1
        grid = Grid(
            cells, np.zeros(len(ends), np.int64), lines, np.ones(len(ends), bool), {0: dialect.layout}
        )
        offsets = np.concatenate([[0], breaks[ends] + 1])
        layout = dialect.layout
        rows = find_irregular_rows(codes, offsets, np.diff(ends, prepend=-1), cells, dialect)
        for row in rows.tolist():
            text, line = data[offsets[row] : offsets[row + 1]].decode(), int(lines[row])
            records = self._records(text, dialect.delimiter, line - 1, final=True)[0]
            check_quotes(records, dialect.delimiter, width)
            for _, found in records:
                place = layout.place(line, None)
                fault = remark(place, found) or find_split_remark(place, found, len(layout.titles))
                if fault and layout.shows_remarks:
                    grid.faults[row] = fault
        keep = has_text(pc.utf8_trim_whitespace(next(iter(cells.values())).text))
        if not keep.all():
            starts = offsets.tolist()
            filler = f"{dialect.delimiter}{quote} \t\r\n".encode()
            for row in np.flatnonzero(~keep).tolist():
                keep[row] = bool(data[starts[row] : starts[row + 1]].strip(filler))
            grid = grid.take(np.flatnonzero(keep))
        return grid.without_repeated_headers(), data[size:], int(ends[-1]) + 1
