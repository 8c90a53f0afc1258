"""A payload that the hub writes itself, and so can hash and put in its place as it grows."""

import hashlib
import io
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, suppress
from dataclasses import replace
from typing import IO, Any, cast

from integration_hub.storage.store import payload_files, payloads
from integration_hub.storage.store.database import Store
from integration_hub.storage.store.payload_folder import DiskFolder
from integration_hub.storage.store.payloads import PART_SIZE, Payload


class Draft(io.BufferedIOBase):
    """Write to `file`, then take `finish`. A draft that is closed unfinished leaves nothing behind."""

    def __init__(self, store: Store) -> None:
        self.file = cast(IO[bytes], self)
        self._store = store
        self._content: IO[bytes] = io.BytesIO()
        self._placed: tuple[DiskFolder, str] | None = None
        self._digest = hashlib.sha256()
        self._hashed: int | None = 0  # How many bytes. None once a writer has gone back, as a ZIP's does.

    def write(self, data: Any) -> int:
        in_order = self._hashed == self._content.tell()
        with self._translating():
            size = self._content.write(data)
        self._digest.update(data)
        self._hashed = self._content.tell() if in_order else None
        if isinstance(self._content, io.BytesIO) and self._content.tell() > PART_SIZE:
            self._leave_memory(self._content)
        return size

    def finish(self) -> Payload:
        """A large payload's file is durable on return, so no transaction has to wait for it."""
        if self._hashed is None:
            payload = Payload.of(self._content)
        else:
            payload = Payload(self._content, self._hashed, self._digest.hexdigest())
        if not self._placed:
            with self._store.reading() as connection:
                return replace(payload, path=payloads.put(connection, payload))
        folder, path = self._placed
        with folder.translating():
            folder.secure(path, self._content)
        self._placed = None  # A commit may land unheard, so from here on only a sweep may delete it.
        return replace(payload, path=path)

    def close(self) -> None:
        with suppress(OSError):  # What a full disk kept in the buffer is of no use now.
            self._content.close()
        if self._placed:
            (folder, path), self._placed = self._placed, None
            with folder.translating():
                folder.delete(path)
        super().close()

    def writable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = 0) -> int:
        with self._translating():
            return self._content.seek(offset, whence)

    def tell(self) -> int:
        return self._content.tell()

    def _leave_memory(self, memory: io.BytesIO) -> None:
        with self._store.reading() as connection:
            folder, path = payload_files.folder_of(connection), payload_files.new_path(connection)
        if isinstance(folder, DiskFolder):
            with folder.translating():
                self._content, self._placed = folder.create(path), (folder, path)
        else:
            self._content = tempfile.TemporaryFile()  # noqa: SIM115
        with self._translating():
            self._content.write(memory.getbuffer())
        self.seek(memory.tell())

    @contextmanager
    def _translating(self) -> Iterator[None]:
        with self._placed[0].translating() if self._placed else nullcontext():
            yield
