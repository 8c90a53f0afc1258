"""Fixed-width text. Positions count characters, unless the format says bytes."""

import re
import unicodedata
from collections.abc import Collection, Iterator, Sequence
from itertools import chain
from typing import IO

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from integration_hub.config.mapping.formats import Fixed
from integration_hub.config.mapping.paths import span
from integration_hub.mapping.formats.grid import Grid, Layout
from integration_hub.mapping.formats.text import blocks, decode
from integration_hub.mapping.limits import MAX_LINE
from integration_hub.mapping.rows import Column, Fault, Indexes, PayloadError, has_text, texts, to_mask

_RIGHT_ALIGNED = re.compile(r"( +[-+]?|[-+]?0)\d[\d.,]*")


class FixedWidth:
    window = 4 << 20

    def __init__(self, settings: Fixed, paths: Sequence[str], numbers: Collection[str | None]) -> None:
        self._settings = settings
        self._spans = {path: span(path) for path in paths}
        self._numbers = [path for path in paths if path in numbers and self._spans[path].stop]

    def read(self, payloads: Sequence[bytes]) -> Grid:
        groups, failures = [], {}
        for index, payload in enumerate(payloads):
            try:
                groups.append(self._records(decode(payload, self._settings.encoding)))
            except PayloadError as error:
                groups.append([])
                failures[index] = error.fault
        owners = np.repeat(np.arange(len(groups)), np.array([len(group) for group in groups], np.int64))
        lines = np.arange(len(owners)) - np.searchsorted(owners, owners) + 1
        grid = self._grid(list(chain.from_iterable(groups)), owners, lines, len(payloads), failures)
        return self._ended(grid, {index: group[-1] for index, group in enumerate(groups) if group})

    def stream(self, file: IO[bytes]) -> Iterator[Grid]:
        rest, line = "", 1
        for block in chain(blocks(file, self._settings.encoding, self.window), [None]):
            text = rest + (block or "")
            # A CR at the very end may be half of a CRLF.
            held = "\r" if block and text.endswith("\r") else ""
            records = self._records(text.removesuffix(held))
            rest = records.pop() + held if block is not None else ""
            if len(rest) > MAX_LINE:
                reason = f"a line is longer than {MAX_LINE >> 20} MB. Set record_length in the format"
                raise PayloadError(f"line {line}", reason)
            grid = self._grid(
                records, np.zeros(len(records), np.int64), np.arange(len(records)) + line, 1, {}
            )
            yield grid if block else self._ended(grid, {0: records[-1]})
            line += len(records)

    def _ended(self, grid: Grid, rests: dict[int, str]) -> Grid:
        """`rests` follow each payload's last line end. Cut off there, 001250 would read as 12."""
        reason = "the file ends inside this number. It may be cut off"
        for path in self._numbers:
            part = self._spans[path]
            cut = [
                n
                for n, rest in rests.items()
                if len(rest) < part.stop and _RIGHT_ALIGNED.fullmatch(rest[part])
            ]
            rows = np.searchsorted(grid.payloads, cut, "right") - 1
            grid.cells[path] = grid.cells[path].faulted(dict.fromkeys(rows.tolist(), reason))
        return grid

    def _records(self, text: str) -> list[str]:
        if "\r" in text:
            text = text.replace("\r\n", "\n").replace("\r", "\n")
        lines = text.split("\n")
        if length := self._settings.record_length:
            return [line[at : at + length] for line in lines for at in range(0, len(line) or 1, length)]
        return lines

    def _grid(
        self, records: list[str], owners: Indexes, lines: Indexes, size: int, failures: dict[int, Fault]
    ) -> Grid:
        text = pa.array(records, pa.string())
        # Old systems end a file with Ctrl-Z.
        rows = np.flatnonzero(has_text(pc.ascii_rtrim(text, " \t\x1a")))
        text = Column(text).take(rows).text
        if all(map(str.isascii, records)):
            raw = text.cast(pa.binary())
            parts = {
                p: pc.binary_slice(raw, s.start, s.stop or 2**31).view(pa.string())
                for p, s in self._spans.items()
            }
            cells = {path: Column(part) for path, part in parts.items()}
        elif self._settings.positions == "bytes":
            encoded = [record.encode(self._settings.encoding) for record in texts(text)]
            cells = {path: self._slice_bytes(encoded, span) for path, span in self._spans.items()}
        else:
            cells = {
                p: Column(pc.utf8_slice_codeunits(text, s.start, s.stop)) for p, s in self._spans.items()
            }
            failures = self._find_misaligned(text, owners[rows], lines[rows]) | failures
        layouts = dict.fromkeys(range(size), Layout({}))
        return Grid(cells, owners[rows], lines[rows], np.ones(len(rows), bool), layouts, {}, failures)

    def _slice_bytes(self, records: list[bytes], positions: slice) -> Column:
        values: list[str | None] = []
        faults = {}
        for row, record in enumerate(records):
            try:
                values.append(record[positions].decode(self._settings.encoding))
            except UnicodeDecodeError:
                values.append(None)
                faults[row] = "these positions start or end inside a character"
        return Column.of(pa.array(values, pa.string()), faults)

    def _find_misaligned(self, text: pa.Array, payloads: Indexes, lines: Indexes) -> dict[int, Fault]:
        """By payload, a fault if lines with accents have the usual length only when counted otherwise."""
        is_ascii = to_mask(pc.string_is_ascii(text))
        keys = payloads << 32 | pc.utf8_length(text).to_numpy()
        distinct_keys, counts = np.unique(keys[is_ascii], return_counts=True)
        usual_keys = distinct_keys[counts > 1]
        is_usual = np.isin(keys, usual_keys)
        faults = {}
        for payload in np.setdiff1d(payloads[~is_ascii], payloads[~is_ascii & is_usual]).tolist():
            start, end = np.searchsorted(payloads, [payload, payload + 1])
            # Lines that are not padded have any length, and match by chance.
            if 2 * np.count_nonzero(is_usual[start:end]) <= np.count_nonzero(is_ascii[start:end]):
                continue
            usual_lengths = set((keys[start:end][is_usual[start:end]] & 0xFFFFFFFF).tolist())
            rows = start + np.flatnonzero(~is_ascii[start:end])
            records = texts(text.take(rows))
            if all(len(record.encode(self._settings.encoding)) in usual_lengths for record in records):
                reason = "is as long as the other lines in bytes only. Set positions: bytes in the format"
            elif all(len(unicodedata.normalize("NFC", record)) in usual_lengths for record in records):
                reason = "has accents stored apart from their letters, which shift its values. Save it as NFC"
            else:
                continue
            faults[payload] = Fault(f"line {lines[rows[0]]}", None, reason)
        return faults
