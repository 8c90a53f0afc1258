"""A folder on this machine, or a network share mounted on it."""

# Paths are text here, since pathlib took longer over a small file than the disk did.
# ruff: noqa: PTH104, PTH118, PTH119, PTH208

import ctypes
import errno
import os
import shutil
import stat
import sys
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import IO

from integration_hub.config.connections.files import FolderSettings
from integration_hub.connectors.files.base import FileConnector, FileInfo
from integration_hub.connectors.files.disk import NEEDS_A_PERSON, make_durably, sync_folder
from integration_hub.connectors.files.paths import native, parent, portable, split
from integration_hub.errors import DataError, SetupError, TransientError, UnknownOutcomeError

_BAD_NAME = {errno.ENAMETOOLONG, errno.EILSEQ, errno.EINVAL}
# A mounted share may have done the work before it went away.
_NO_ANSWER = {errno.EIO, errno.ETIMEDOUT, errno.ESTALE, errno.EHOSTDOWN, errno.ECONNRESET}
_CHUNK = 1024 * 1024
_NO_FOLLOW = getattr(os, "O_NOFOLLOW", 0)
_AT_FDCWD, _RENAME_NOREPLACE = -100, 1
_renameat2 = (
    None if sys.platform == "win32" else getattr(ctypes.CDLL(None, use_errno=True), "renameat2", None)
)


class Folder(FileConnector):
    def __init__(self, name: str, settings: FolderSettings, root: Path) -> None:
        super().__init__(name, settings.path)
        self._top = str(root / settings.path)

    def list_files(self, folder: str) -> list[FileInfo]:
        with self._translating("list", folder):
            try:
                place = self._folder(folder)
                entries = [f"{place}/{name}" for name in os.listdir(place)]
            except FileNotFoundError:
                raise self._no_folder(folder) from None
            return sorted(filter(None, map(_look, entries)), key=lambda file: file.name)

    def stat(self, path: str) -> FileInfo | None:
        with self._translating("look at", path):
            return _look(self._file(path))

    def download(self, path: str, target: IO[bytes]) -> None:
        with self._translating("read", path):
            file = self._file(path)
            if not _is_plain_file(file):
                raise FileNotFoundError(path)
            with open(file, "rb", buffering=0, opener=_open_no_link) as source:
                before = _version(os.fstat(source.fileno()))
                shutil.copyfileobj(source, target, _CHUNK)
                if _version(os.fstat(source.fileno())) != before:
                    raise self._changed(path)

    def write_file(
        self, path: str, source: IO[bytes], size: int, before_completion: Callable[[], None]
    ) -> None:
        with self._translating("write", path):
            file = Path(self._file(path))
            if not file.parent.is_dir():
                raise self._no_folder(parent(path))
            # Writing through a link, symbolic or hard, would change some other file.
            file.unlink(missing_ok=True)
            with file.open("xb") as target:
                if not size:
                    before_completion()
                for chunk in self._chunks(path, source, size, _CHUNK):
                    if target.tell() + len(chunk) == size:
                        before_completion()
                    target.write(chunk)
                target.flush()
                os.fsync(target.fileno())
            sync_folder(file.parent)

    def rename(self, path: str, target: str, *, overwrite: bool = False, sync: bool = True) -> None:
        with self._translating("rename", path):
            old, new = self._file(path), self._file(target)
            if not _is_plain_file(old):
                raise FileNotFoundError(path)
            try:
                (os.replace if overwrite else _rename_new)(old, new)
                for folder in dict.fromkeys([Path(new).parent, Path(old).parent]) if sync else ():
                    sync_folder(folder)
            except OSError as error:
                if error.errno in _NO_ANSWER:
                    raise UnknownOutcomeError(self._failed("confirm the rename of", path, error)) from error
                if not Path(new).parent.is_dir():
                    raise self._no_folder(parent(target)) from None
                raise

    def sync(self, folder: str) -> None:
        with self._translating("sync", folder):
            sync_folder(Path(self._folder(folder)))

    def delete(self, path: str) -> None:
        with self._translating("delete", path), suppress(FileNotFoundError):
            file = Path(self._file(path))
            file.unlink()
            sync_folder(file.parent)

    def make_folder(self, folder: str) -> None:
        with self._translating("create", folder):
            place = self._folder(folder)
            try:
                make_durably(Path(place))
            except FileExistsError:
                raise SetupError(f"Connection {self.name}: {folder!r} is a file, not a folder.") from None

    def close(self) -> None:
        """A folder holds nothing open."""

    def _folder(self, folder: str) -> str:
        return self._reach(split(native(folder)))

    def _file(self, path: str) -> str:
        parts = split(native(path))
        return os.path.join(self._reach(parts[:-1]), *parts[-1:])

    def _reach(self, folders: list[str]) -> str:
        place = self._top
        for part in folders:
            place = os.path.join(place, part)
            # Resolving looks at each folder from the root down, so only what may be a link is resolved.
            if not _is_plain_folder(place):
                place = os.path.realpath(place)
                if not Path(place).is_relative_to(os.path.realpath(self._top)):
                    link = portable("/".join(folders))
                    raise SetupError(
                        f"Connection {self.name}: {link!r} is a link that leads outside its folder."
                    )
        return place

    @contextmanager
    def _translating(self, action: str, path: str) -> Iterator[None]:
        try:
            yield
        except FileNotFoundError, FileExistsError:
            raise
        except OSError as error:
            message = self._failed(action, path, error.strerror or error)
            if error.errno in _BAD_NAME:
                raise DataError(message) from error
            raise (SetupError if error.errno in NEEDS_A_PERSON else TransientError)(message) from error


def _is_plain_folder(place: str) -> bool:
    try:
        # Windows also has junctions, and reads a part such as C: as a new start.
        return sys.platform != "win32" and stat.S_ISDIR(os.lstat(place).st_mode)
    except OSError:
        return False


def _is_plain_file(file: str) -> bool:
    return stat.S_ISREG(os.lstat(file).st_mode)


def _look(file: str) -> FileInfo | None:
    try:
        found = os.lstat(file)
    except FileNotFoundError:
        return None
    if not stat.S_ISREG(found.st_mode):
        return None
    modified = datetime.fromtimestamp(found.st_mtime, UTC)
    return FileInfo(portable(os.path.basename(file)), found.st_size, modified, _version(found))


def _version(found: os.stat_result) -> str:
    return f"{found.st_size}-{found.st_mtime_ns}"


def _open_no_link(path: str, flags: int) -> int:
    return os.open(path, flags | _NO_FOLLOW)


def _rename_new(old: str, new: str) -> None:
    """Renames unless the new name is taken, in one step."""
    if sys.platform == "win32":
        os.rename(old, new)
        return
    if _renameat2:
        if _renameat2(_AT_FDCWD, os.fsencode(old), _AT_FDCWD, os.fsencode(new), _RENAME_NOREPLACE) == 0:
            return
        code = ctypes.get_errno()
        if code not in (errno.EINVAL, errno.ENOSYS):
            raise OSError(code, os.strerror(code))
    _rename_by_link(Path(old), Path(new))


def _rename_by_link(old: Path, new: Path) -> None:
    """For NFS and macOS. A hard link takes the new name only if it is free."""
    moved = old.lstat()
    try:
        os.link(old, new)
    except OSError as error:
        if error.errno not in (errno.EPERM, errno.ENOTSUP):
            raise
        # With no hard links either, looking first is all that can be done.
        if os.path.lexists(new):
            raise FileExistsError(new.name) from None
        old.rename(new)
        return
    # Removing the old name outright could remove a file that has just been put in its place.
    aside = old.with_name(f".{uuid.uuid4().hex}.tmp")
    try:
        old.rename(aside)
    except OSError:
        new.unlink()
        raise
    if not os.path.samestat(aside.lstat(), moved):
        aside.replace(new)
    aside.unlink(missing_ok=True)
