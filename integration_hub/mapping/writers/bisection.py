"""Isolates the rows that cannot be written, so that they block no others."""

from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

import pyarrow as pa

from integration_hub.errors import DataError

# Isolating a row costs a few passes through the mapping, so a mapping that fails on every row must stop.
MAX_INVALID_ROWS = 1_000


class PayloadError(DataError):
    """The payload as a whole cannot be written, and no single row is at fault."""


class InvalidRow(NamedTuple):
    row_index: int
    reason: str


def isolate_invalid_rows[T](
    batches: Iterable[pa.RecordBatch], convert: Callable[[pa.RecordBatch, int], T]
) -> Iterator[T | InvalidRow]:
    """Yield `convert(batch, first_row_index)` in row order, halving each batch that raises DataError."""
    start, invalid_count = 0, 0
    for batch in batches:
        pending = [batch]
        while pending:
            rows = pending.pop()
            try:
                yield convert(rows, start)
            except DataError as error:
                if isinstance(error, PayloadError) or not len(rows):
                    raise
                if half := len(rows) // 2:
                    pending += [rows.slice(half), rows.slice(0, half)]
                    continue
                invalid_count += 1
                if invalid_count > MAX_INVALID_ROWS:
                    raise PayloadError(
                        f"More than {MAX_INVALID_ROWS:,} rows cannot be written. {error}"
                    ) from None
                yield InvalidRow(start, str(error))
            start += len(rows)
