"""Holds the chunks of a large payload, or the batches of a large result, on disk until they are needed."""

import pickle
import tempfile
from collections.abc import Iterator
from contextlib import suppress
from typing import Any, Self

import pyarrow as pa

from integration_hub.errors import SetupError

IN_MEMORY = 1 << 20


class Spool:
    """Only this process can reach the file, which has no name, so that pickle is safe."""

    def __init__(self) -> None:
        self._file = tempfile.SpooledTemporaryFile(IN_MEMORY)  # noqa: SIM115

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        with suppress(OSError):  # What a full disk kept in the buffer is of no use now.
            self._file.close()

    def put(self, item: object) -> int:
        """Gives the ticket to get it back with."""
        try:
            ticket = self._file.seek(0, 2)
            pickle.dump(item, self._file, protocol=5)
            self._file.flush()
        except OSError as error:
            raise SetupError(
                f"cannot write to {tempfile.gettempdir()}: {error.strerror}. Set TMPDIR."
            ) from None
        return ticket

    def get(self, ticket: int) -> Any:
        self._file.seek(ticket)
        return pickle.load(self._file)


class BatchSpool(Spool):
    """For rows whose columns' types are known only after the last. Each batch keeps a schema of its own."""

    def __init__(self) -> None:
        super().__init__()
        self.schemas: list[pa.Schema] = []
        self._tickets: list[int] = []

    def add(self, batch: pa.RecordBatch) -> None:
        # Thousands of equal schemas would add up to more memory than the rows take.
        same = self.schemas and self.schemas[-1].equals(batch.schema, check_metadata=True)
        self._tickets.append(self.put(batch.serialize()))
        self.schemas.append(self.schemas[-1] if same else batch.schema)

    def __iter__(self) -> Iterator[pa.RecordBatch]:
        for ticket, schema in zip(self._tickets, self.schemas, strict=True):
            yield pa.ipc.read_record_batch(self.get(ticket), schema)
