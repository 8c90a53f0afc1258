"""The folder of one table, on disk or in an object store."""

import os
import uuid
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import cached_property
from pathlib import Path

import pyarrow as pa
import pyarrow.fs
from deltalake.exceptions import DeltaError

from integration_hub.errors import SetupError, TransientError
from integration_hub.storage import objects


class DamagedFileError(OSError):
    """A file that is there, but is not what was written."""


class Folder:
    """Paths use `/` and start at the table."""

    def __init__(self, location: str, environment: Mapping[str, str]) -> None:
        self.location = location
        self._local = None if objects.is_url(location) else Path(location)
        self.options = {} if self._local else objects.options(environment)

    @cached_property
    def _files(self) -> pyarrow.fs.FileSystem:
        if self._local:
            return pyarrow.fs.SubTreeFileSystem(self._local.as_posix(), pyarrow.fs.LocalFileSystem())
        if self.location.startswith("file://"):  # Unlike a bucket's prefix, a folder must exist.
            Path(pyarrow.fs.FileSystem.from_uri(self.location)[1]).mkdir(parents=True, exist_ok=True)
        return objects.file_system(self.location, self.options)

    @contextmanager
    def open(self, path: str) -> Iterator[pa.NativeFile]:
        with self._files.open_input_file(path) as file:
            try:
                yield file
            except pa.ArrowInvalid as error:
                raise DamagedFileError(f"{path}: {error}") from None

    def get(self, path: str) -> pa.Buffer | None:
        with suppress(FileNotFoundError), self.open(path) as file:
            return file.read_buffer()
        return None

    def put(self, path: str, content: bytes | pa.Buffer) -> None:
        """The file appears whole or not at all, and is on the disk before any commit can name it."""
        if not self._local:
            objects.write(self._files, path, [content])
            return
        target = self._local / path
        target.parent.mkdir(parents=True, exist_ok=True)
        temporary = target.with_name(f"{uuid.uuid4().hex}.partial")
        try:
            with temporary.open("wb") as file:
                file.write(content)
                file.flush()
                os.fsync(file.fileno())
            temporary.replace(target)
        except BaseException:  # Or it would keep the last room of a full disk.
            temporary.unlink(missing_ok=True)
            raise

    def paths(self, folder: str) -> list[str]:
        return [entry.path for entry in objects.entries(self._files, folder) if entry.is_file]

    def folders(self, folder: str) -> list[str]:
        return [entry.base_name for entry in objects.entries(self._files, folder) if not entry.is_file]

    def delete(self, path: str) -> None:
        with suppress(FileNotFoundError):
            self._files.delete_file(path)

    @contextmanager
    def translating(self) -> Iterator[None]:
        try:
            yield
        except (FileNotFoundError, DamagedFileError) as error:
            reason = objects.reason(error, self.options)
            raise SetupError(f"The table {self.location} is damaged. Run a full load. ({reason})") from None
        except (OSError, DeltaError) as error:
            kind = SetupError if objects.is_lasting(error) else TransientError
            raise kind(f"The table {self.location}: {objects.reason(error, self.options)}") from None
