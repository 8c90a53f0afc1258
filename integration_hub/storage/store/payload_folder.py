"""Where large payloads lie as files: a folder, or a prefix in an object store."""

import os
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, suppress
from functools import cached_property
from pathlib import Path
from typing import IO, Any

from integration_hub.connectors.files.disk import NEEDS_A_PERSON, make_durably, sync_folder
from integration_hub.errors import SetupError, TransientError
from integration_hub.storage import objects

# The execution option by which a connection to the store knows its folder.
OPTION = "payload_folder"


class PayloadFolder(ABC):
    """A path is `SUBFOLDER/NAME`. No path is ever written twice."""

    def __init__(self, location: str) -> None:
        self.location = location

    @staticmethod
    def at(location: str, root: Path, environment: Mapping[str, str]) -> PayloadFolder:
        location = location.removeprefix("file://")
        if objects.is_url(location):
            return ObjectFolder(location.rstrip("/"), objects.options(environment))
        return DiskFolder(root / location)

    @abstractmethod
    def put(self, path: str, chunks: Iterable[bytes]) -> None:
        """On return the file would survive a power cut."""

    @abstractmethod
    def open(self, path: str) -> IO[bytes]: ...

    @abstractmethod
    def changed(self, subfolder: str) -> dict[str, float]:
        """Each file's path, and when it was last written."""

    @abstractmethod
    def delete(self, path: str) -> None: ...

    @abstractmethod
    def translating(self) -> AbstractContextManager[None]:
        """Turns the failures of the other methods into ours."""

    def _failure(self, reason: str, *, lasting: bool) -> Exception:
        cause = reason.rstrip(".")
        if lasting:
            return SetupError(f"{self.location} cannot be used: {cause}. Check payloads in hub.yaml.")
        return TransientError(f"The payloads in {self.location} are not available: {cause}.")


class DiskFolder(PayloadFolder):
    def __init__(self, top: Path) -> None:
        super().__init__(str(top))
        self._top = top

    def put(self, path: str, chunks: Iterable[bytes]) -> None:
        file = self.create(path)
        try:
            with file:
                file.writelines(chunks)
                self.secure(path, file)
        except BaseException:  # On a full disk, each try would otherwise keep the room that was freed.
            (self._top / path).unlink(missing_ok=True)
            raise

    def create(self, path: str) -> IO[bytes]:
        make_durably((self._top / path).parent)
        return (self._top / path).open("x+b")

    def secure(self, path: str, file: IO[bytes]) -> None:
        file.flush()
        os.fsync(file.fileno())
        sync_folder((self._top / path).parent)

    def open(self, path: str) -> IO[bytes]:
        return self._present(path).open("rb")

    def changed(self, subfolder: str) -> dict[str, float]:
        times = {}
        for file in (self._top / subfolder).glob("*"):
            with suppress(FileNotFoundError):
                times[f"{subfolder}/{file.name}"] = file.stat().st_mtime
        return times

    def delete(self, path: str) -> None:
        file = self._present(path)
        file.unlink(missing_ok=True)
        sync_folder(file.parent)

    def _present(self, path: str) -> Path:
        """A share that is not mounted must not pass for one whose files are gone."""
        file = self._top / path
        if not file.parent.is_dir():
            reason = f"its subfolder {file.parent.name} is missing, as when a share is not mounted"
            raise self._failure(reason, lasting=True)
        return file

    @contextmanager
    def translating(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            lasting = error.errno in NEEDS_A_PERSON or isinstance(error, FileExistsError)
            raise self._failure(error.strerror or str(error), lasting=lasting) from None


class ObjectFolder(PayloadFolder):
    def __init__(self, url: str, options: Mapping[str, str]) -> None:
        super().__init__(url)
        self._options = options

    @cached_property
    def _files(self) -> Any:
        return objects.file_system(self.location, self._options)

    def put(self, path: str, chunks: Iterable[bytes]) -> None:
        objects.write(self._files, path, chunks)

    def open(self, path: str) -> IO[bytes]:
        file: IO[bytes] = self._files.open_input_file(path)
        return file

    def changed(self, subfolder: str) -> dict[str, float]:
        return {entry.path: entry.mtime_ns / 1e9 for entry in objects.entries(self._files, subfolder)}

    def delete(self, path: str) -> None:
        with suppress(FileNotFoundError):
            self._files.delete_file(path)

    @contextmanager
    def translating(self) -> Iterator[None]:
        from deltalake.exceptions import DeltaError

        try:
            yield
        except (OSError, DeltaError) as error:
            reason = objects.reason(error, self._options)
            raise self._failure(reason, lasting=objects.is_lasting(error)) from None
