"""The interface of every file connection."""

from abc import abstractmethod
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import datetime
from typing import IO

from integration_hub.connectors.base import Connector
from integration_hub.errors import DataError, SetupError, TransientError


class RenameRejectedError(TransientError):
    """The server rejected a rename without giving a reason. It may allow none at all."""


@dataclass(frozen=True)
class FileInfo:
    name: str
    size: int
    modified: datetime
    # Changes whenever the content does, as far as the transport can tell: size and time, which a rename
    # keeps, or on Azure Files the ETag, which it need not keep. SFTP's times are whole seconds.
    version: str


class FileConnector(Connector):
    """Paths use `/`, start at the connection's folder and cannot leave it."""

    # The server may remove a file when it is closed after reading.
    close_may_remove_file = False

    def __init__(self, name: str, path: str) -> None:
        super().__init__(name)
        self._start = path

    def test(self, places: Collection[str]) -> list[str]:
        counts = {place or ".": len(self.list_files(place)) for place in sorted(places) or [""]}
        return [f"Folder {place}: {count} file{'s' * (count != 1)}" for place, count in counts.items()]

    @abstractmethod
    def list_files(self, folder: str) -> list[FileInfo]:
        """The plain files in a folder, by name. A missing folder is a setup error."""

    @abstractmethod
    def stat(self, path: str) -> FileInfo | None:
        """The file, or None if there is none."""

    @abstractmethod
    def download(self, path: str, target: IO[bytes]) -> None:
        """Streams a file into `target`.

        Raises FileNotFoundError if it has gone, and a transient error if it changed meanwhile.
        """

    @contextmanager
    def open_download(self, path: str, target: IO[bytes]) -> Iterator[None]:
        """Like `download`, but the server learns that the transfer is complete only if the block succeeds."""
        self.download(path, target)
        yield

    def upload(self, path: str, source: IO[bytes], size: int) -> None:
        """Writes `size` bytes durably, replacing any file of that name, and checks the stored size.

        A failure can leave part of the file behind, on Azure Files at its full size.
        """
        self.write_file(path, source, size, before_completion=lambda: None)
        stored = self.stat(path)
        if stored is None or stored.size != size:
            found = f"has {stored.size} bytes, not {size}" if stored else "has gone"
            raise TransientError(f"Connection {self.name}: after its upload, {path!r} {found}.")

    @abstractmethod
    def write_file(
        self, path: str, source: IO[bytes], size: int, before_completion: Callable[[], None]
    ) -> None:
        """Like `upload`, without the size check.

        Calls `before_completion` just before the last request, from which on the partner may have the file.
        If that request may have taken effect, its failure is an UnknownOutcomeError.
        """

    @abstractmethod
    def rename(self, path: str, target: str, *, overwrite: bool = False, sync: bool = True) -> None:
        """Raises FileNotFoundError if `path` has gone, and FileExistsError if `target` is in the way.

        Neither is raised for a rename that may have happened: that is an UnknownOutcomeError.
        Without `sync`, a power cut may undo it until its folders are synced.
        """

    def sync(self, folder: str) -> None:
        """Makes a folder's names survive a power cut. A server sees to that itself."""

    @abstractmethod
    def delete(self, path: str) -> None:
        """Removes a file, if it is there."""

    @abstractmethod
    def make_folder(self, folder: str) -> None:
        """Creates a folder and its parents, unless they are there."""

    def _chunks(self, path: str, source: IO[bytes], size: int, length: int) -> Iterator[bytes]:
        """Reads exactly `size` bytes, since a short stream would be stored cut or padded."""
        left = size
        while left and (chunk := source.read(min(length, left))):
            left -= len(chunk)
            yield chunk
        if left or source.read(1):
            raise DataError(f"Connection {self.name}: the content for {path!r} is not {size} bytes long.")

    def _failed(self, action: str, path: str, reason: object) -> str:
        return f"Connection {self.name}: could not {action} {path or '.'!r}: {str(reason).rstrip('.')}."

    def _bounded[T](self, folder: str, entries: Iterable[T], most: int) -> Iterator[T]:
        for count, entry in enumerate(entries):
            if count == most:
                reason = f"it has more than {most:,} entries. Move some away, or raise max_files"
                raise SetupError(self._failed("list", folder, reason))
            yield entry

    def _changed(self, path: str) -> TransientError:
        return TransientError(f"Connection {self.name}: {path!r} changed while it was being read.")

    def _no_folder(self, folder: str) -> SetupError:
        # The fault may be in the connection's own path.
        within = "" if self._start in ("", ".") else f" in {self._start!r}"
        shown = f"{folder!r} does not exist{within}" if folder else f"{self._start or '.'!r} does not exist"
        return SetupError(f"Connection {self.name}: the folder {shown}.")
