"""A folder on an SFTP server."""

import posixpath
import stat
import threading
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import IO

import paramiko
from paramiko.sftp import SFTP_NO_SUCH_FILE, SFTP_OP_UNSUPPORTED, SFTP_PERMISSION_DENIED

from integration_hub.config.connections.files import SftpSettings
from integration_hub.connectors.files import ssh
from integration_hub.connectors.files.base import FileConnector, FileInfo, RenameRejectedError
from integration_hub.connectors.files.paths import native, parent, portable, split
from integration_hub.connectors.files.sftp_session import BLOCK, Attributes, RefusedError, Session
from integration_hub.connectors.secrets import Secrets
from integration_hub.errors import HubError, SetupError, TransientError, UnknownOutcomeError

# Some servers use a later version's "no such path" as well.
_NOT_FOUND = (SFTP_NO_SUCH_FILE, 10)
_NOT_ALLOWED = (SFTP_PERMISSION_DENIED, SFTP_OP_UNSUPPORTED)
_BROKEN = (paramiko.SSHException, EOFError, OSError)


class Sftp(FileConnector):
    """Keeps one connection, which threads take in turn, and opens another after it breaks."""

    close_may_remove_file = True

    def __init__(self, name: str, settings: SftpSettings, root: Path) -> None:
        super().__init__(name, settings.path)
        self._settings = settings
        self._secrets = Secrets(settings)
        self._lock = threading.RLock()
        self._open: tuple[paramiko.Transport, Session] | None = None

    def list_files(self, folder: str) -> list[FileInfo]:
        with self._session("list", folder) as session:
            try:
                with closing(session.entries(self._path(folder))) as listed:
                    entries = dict(self._bounded(folder, listed, self._settings.max_files))
            except RefusedError as error:
                if error.code in _NOT_FOUND:
                    raise self._no_folder(folder) from None
                raise
        files = (_info(name, found) for name, found in entries.items() if b"/" not in name)
        return sorted(filter(None, files), key=lambda file: file.name)

    def stat(self, path: str) -> FileInfo | None:
        with self._session("look at", path) as session:
            remote = self._path(path)
            found = _look(session, remote)
        return _info(posixpath.basename(remote), found) if found else None

    def download(self, path: str, target: IO[bytes]) -> None:
        with self.open_download(path, target):
            pass

    @contextmanager
    def open_download(self, path: str, target: IO[bytes]) -> Iterator[None]:
        with self._lock:
            if (before := self.stat(path)) is None:
                raise FileNotFoundError(path)
            with self._session("read", path, gone=FileNotFoundError(path)) as session:
                handle = session.open_for_reading(self._path(path))
            try:
                size = 0
                with self._session("read", path, gone=FileNotFoundError(path)):
                    for data in session.read(handle, before.size):
                        target.write(data)
                        size += len(data)
                self._check_unchanged(path, before, size)
                yield
            except BaseException:
                self.close()  # Without a close request, a mailbox keeps the file.
                raise
            try:
                with suppress(RefusedError):  # The content is complete, whatever the server answers.
                    session.close_handle(handle)
            except _BROKEN:
                self.close()

    def _check_unchanged(self, path: str, before: FileInfo, read_size: int) -> None:
        after: FileInfo | None = before
        with suppress(HubError):  # What was read may be the only copy by now.
            after = self.stat(path)
        # Some servers remove a file as soon as its end has been read.
        if read_size > before.size or (after and (after != before or read_size < before.size)):
            raise self._changed(path)

    def write_file(
        self, path: str, source: IO[bytes], size: int, before_completion: Callable[[], None]
    ) -> None:
        with self._session("write", path, gone=self._no_folder(parent(path))) as session:
            try:
                handle = session.write(self._path(path), self._chunks(path, source, size, BLOCK))
            except RefusedError:
                self.close()  # Releases the handle without a close request.
                raise
            before_completion()
            try:
                # Servers in front of object stores save the file, or fail to, only now.
                session.close_handle(handle)
            except _BROKEN as error:
                raise UnknownOutcomeError(
                    self._failed("confirm the upload of", path, _reason(error))
                ) from error

    def rename(self, path: str, target: str, *, overwrite: bool = False, sync: bool = True) -> None:
        old, new = self._path(path), self._path(target)
        with self._session("rename", path) as session:
            if _look(session, old) is None:
                raise FileNotFoundError(path)
            # The standard forbids a plain rename to replace a file, but some servers do it all the same.
            if not overwrite and _look(session, new):
                raise FileExistsError(target)
            try:
                if not overwrite:
                    session.rename(old, new)
                elif old != new and not session.replace(old, new):
                    _replace_in_steps(session, old, new)
            except _BROKEN as error:
                self.close()
                raise UnknownOutcomeError(
                    self._failed("confirm the rename of", path, _reason(error))
                ) from error
            except RefusedError as error:
                # Most refusals say only "Failure".
                if _look(session, old) is None:
                    raise FileNotFoundError(path) from None
                if not overwrite and _look(session, new):
                    raise FileExistsError(target) from None
                if error.code in _NOT_FOUND:
                    raise self._no_folder(parent(target)) from None
                raise

    def delete(self, path: str) -> None:
        with self._session("delete", path) as session:
            _remove(session, self._path(path))

    def make_folder(self, folder: str) -> None:
        with self._session("create", folder) as session:
            self._make_folder(session, self._path(folder))

    def close(self) -> None:
        with self._lock:
            if self._open:
                self._open[0].close()
                self._open = None

    def _make_folder(self, session: Session, path: bytes) -> None:
        found = _look(session, path, follow=True)
        if found is None:
            if (above := posixpath.dirname(path)) not in (b"", path):
                self._make_folder(session, above)
            try:
                session.make_folder(path)
            except RefusedError:
                if _look(session, path) is None:  # Else another run has just made it.
                    raise
        elif stat.S_ISREG(found.mode):
            raise SetupError(f"Connection {self.name}: {_text(path)!r} is a file, not a folder.")

    def _path(self, path: str) -> bytes:
        whole = posixpath.normpath(posixpath.join(self._settings.path, *split(native(path))))
        return whole.encode(errors="surrogateescape")

    @contextmanager
    def _session(self, action: str, path: str, gone: Exception | None = None) -> Iterator[Session]:
        """`gone` is raised when the server says that there is no such file."""
        with self._lock:
            try:
                yield self._connect()
            except RefusedError as error:
                if gone and error.code in _NOT_FOUND:
                    raise gone from None
                transient_class = RenameRejectedError if action == "rename" else TransientError
                kind = SetupError if error.code in _NOT_ALLOWED else transient_class
                said = self._secrets.hidden(error)
                raise kind(self._failed(action, path, f"the server answered {said!r}")) from None
            except FileNotFoundError, FileExistsError:
                raise
            except BaseException as error:
                self.close()  # Requests may still be in flight.
                if isinstance(error, _BROKEN):
                    said = self._secrets.hidden(_reason(error))
                    reason = f"{said} ({self._settings.host}, port {self._settings.port})"
                    raise TransientError(self._failed(action, path, reason)) from None
                raise

    def _connect(self) -> Session:
        if self._open and self._open[0].is_active():
            return self._open[1]
        self.close()
        transport = ssh.connect(self.name, self._settings)
        # paramiko would wait for ever on a server that does not answer the request for SFTP.
        watchdog = threading.Timer(self._settings.timeout, transport.close)
        watchdog.start()
        try:
            self._open = transport, Session(transport, self._settings.timeout)
        except BaseException:
            transport.close()
            raise
        finally:
            watchdog.cancel()
        return self._open[1]


def _look(session: Session, path: bytes, *, follow: bool = False) -> Attributes | None:
    try:
        return session.stat(path) if follow else session.lstat(path)
    except RefusedError as error:
        if error.code in _NOT_FOUND:
            return None
        raise


def _remove(session: Session, path: bytes) -> None:
    try:
        session.remove(path)
    except RefusedError as error:
        if error.code not in _NOT_FOUND:
            raise


def _replace_in_steps(session: Session, old: bytes, new: bytes) -> None:
    """The target is removed only once it is known to be what stands in the way."""
    try:
        session.rename(old, new)
    except RefusedError as error:
        if error.code in _NOT_ALLOWED or not (_look(session, old) and _look(session, new)):
            raise
        _remove(session, new)
        session.rename(old, new)


def _info(name: bytes, found: Attributes) -> FileInfo | None:
    if stat.S_IFMT(found.mode) not in (stat.S_IFREG, 0):  # Some servers give no type for a plain file.
        return None
    modified = datetime.fromtimestamp(found.modified, UTC)
    return FileInfo(_text(name), found.size, modified, f"{found.size}-{found.modified}")


def _text(name: bytes) -> str:
    return portable(name.decode(errors="surrogateescape"))


def _reason(error: BaseException) -> str:
    if isinstance(error, TimeoutError):
        return "no answer came in time"
    return getattr(error, "strerror", None) or str(error) or "the server closed the connection"
