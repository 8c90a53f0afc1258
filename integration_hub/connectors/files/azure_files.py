"""A folder in an Azure Files share, through the REST API."""

import logging
import re
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import UTC
from pathlib import Path
from typing import IO, Any

from azure.core.exceptions import AzureError, ResourceModifiedError
from azure.storage.fileshare import ShareClient, ShareFileClient

from integration_hub.config.connections.files import AzureFilesSettings
from integration_hub.config.connections.http import is_exposed
from integration_hub.connectors.azure import Credential, trusted, untrusted
from integration_hub.connectors.files.base import FileConnector, FileInfo
from integration_hub.connectors.files.paths import parent, split
from integration_hub.connectors.secrets import Secrets, without_signatures
from integration_hub.errors import DataError, HubError, SetupError, TransientError, UnknownOutcomeError

_RANGE = 4 * 1024 * 1024  # The most that one request may write.
# The SDK would cut a rename's target at a question mark, and the service reads a backslash as a slash.
_BAD_NAME = re.compile(r'["\\:|<>*?\x00-\x1f]')
_NOT_FOUND = ("ResourceNotFound", "ParentNotFound")
_IN_USE = ("SharingViolation", "DeletePending", "FileLockConflict", "LeaseIdMissing")
_REFUSED_NAME = ("InvalidResourceName", "InvalidFileOrDirectoryPathName")


def _hide_signature(record: logging.LogRecord) -> bool:
    record.msg, record.args = without_signatures(record.getMessage()), ()
    return True


# urllib3 logs whole URLs, and a shared access signature travels in the query.
logging.getLogger("urllib3.connectionpool").addFilter(_hide_signature)


class AzureFiles(FileConnector):
    def __init__(self, name: str, settings: AzureFilesSettings, root: Path) -> None:
        super().__init__(name, settings.path)
        self._settings = settings
        self._secrets = Secrets(settings)
        self._root = root
        self._lock = threading.Lock()
        self._client: ShareClient | None = None
        self._credential: Credential | None = None

    def list_files(self, folder: str) -> list[FileInfo]:
        with self._translating("list", folder, gone=self._no_folder(folder)):
            listing = self._share().list_directories_and_files(
                self._path(folder), include=["timestamps", "Etag"]
            )
            # An empty page counts as an entry, or a listing of them would never end.
            pages: Iterator[Iterator[Any]] = listing.by_page()
            listed = (entry for page in pages for entry in list(page) or [None])
            entries = self._bounded(folder, listed, self._settings.max_files)
            files = [_info(entry.name, entry) for entry in entries if entry and not entry.is_directory]
        return sorted(files, key=lambda file: file.name)

    def stat(self, path: str) -> FileInfo | None:
        try:
            with self._translating("look at", path, gone=FileNotFoundError(path)):
                return _info(split(path)[-1], self._file(path).get_file_properties())
        except FileNotFoundError:
            return None

    def download(self, path: str, target: IO[bytes]) -> None:
        with self._translating("read", path, gone=FileNotFoundError(path)):
            download = self._file(path).download_file(decompress=False)
            download.readinto(target)
        # The SDK compares ETags only between requests, and most files take one.
        if (now := self.stat(path)) and now.version != download.properties.etag.strip('"'):
            raise self._changed(path)

    def write_file(
        self, path: str, source: IO[bytes], size: int, before_completion: Callable[[], None]
    ) -> None:
        file = self._file(path)
        if not size:
            before_completion()
        with self._translating("write", path, gone=self._no_folder(parent(path)), once=not size):
            file.create_file(size)
        offset = 0
        for chunk in self._chunks(path, source, size, _RANGE):
            if is_last := offset + len(chunk) == size:
                before_completion()
            # If a retry of the last range finds no file, the first attempt may have completed it.
            gone = UnknownOutcomeError(self._failed("write", path, "it has gone")) if is_last else None
            with self._translating("write", path, gone=gone, once=is_last):
                file.upload_range(chunk, offset, len(chunk))
            offset += len(chunk)

    def rename(self, path: str, target: str, *, overwrite: bool = False, sync: bool = True) -> None:
        try:
            with self._translating("rename", path, gone=FileNotFoundError(path), once=True):
                try:
                    # Repeated after a lost answer, it would report that the file has gone.
                    self._file(path).rename_file(self._path(target), overwrite=overwrite, retry_total=0)
                except AzureError as error:
                    if _code(error) == "ResourceAlreadyExists":
                        raise FileExistsError(target) from None
                    raise
        except FileNotFoundError:
            if self.stat(path) and not self._has_folder(self._path(parent(target))):
                raise self._no_folder(parent(target)) from None
            raise

    def delete(self, path: str) -> None:
        try:
            with self._translating("delete", path, gone=FileNotFoundError(path), once=True):
                # Repeated after a lost answer, it could remove a new file of the same name.
                self._file(path).delete_file(retry_total=0)
        except FileNotFoundError:
            return

    def make_folder(self, folder: str) -> None:
        self._make_folder(self._path(folder))

    def close(self) -> None:
        with self._lock:
            if self._client:
                self._client.close()
            if self._credential:
                self._credential.close()
            self._client = self._credential = None

    def _make_folder(self, path: str) -> None:
        if not path or self._has_folder(path):
            return
        self._make_folder(parent(path))
        with self._translating("create", path):
            try:
                self._share().create_directory(path)
            except AzureError as error:
                if _code(error) != "ResourceAlreadyExists":  # Another run has just made it.
                    raise

    def _has_folder(self, path: str) -> bool:
        with self._translating("look at", path):
            return bool(self._share().get_directory_client(path).exists())

    def _file(self, path: str) -> ShareFileClient:
        return self._share().get_file_client(self._path(path))

    def _path(self, path: str) -> str:
        parts = split(self._settings.path) + split(path)
        if any(map(_BAD_NAME.search, parts)):
            raise DataError(
                f"Connection {self.name}: Azure Files cannot hold {path!r}. A name has "
                'none of " \\ : | < > * ? or a control character.'
            )
        return "/".join(parts)

    def _share(self) -> ShareClient:
        with self._lock:
            try:
                self._client = self._client or self._connect()
            except ValueError as error:
                raise SetupError(f"Connection {self.name}: {self._secrets.hidden(error)}") from None
            if is_exposed(self._client.url):
                raise SetupError(
                    f"Connection {self.name}: over http, anyone on the way could read the files and a SAS. "
                    "Use https."
                )
            return self._client

    def _connect(self) -> ShareClient:
        settings = self._settings
        ca_file = trusted(self.name, settings.ca_file, self._root)
        options: dict[str, Any] = {
            "connection_timeout": settings.timeout,
            "read_timeout": settings.timeout,
            "connection_verify": ca_file or True,
            # Enough to carry a large file over a hiccup. The defaults would wait for a minute.
            "retry_total": 2,
            "initial_backoff": 0.2,
            "increment_base": 0.5,
            "random_jitter_range": 0.2,
            "max_single_get_size": _RANGE,
            # Otherwise "a." and "a" are one file.
            "allow_trailing_dot": True,
            "allow_source_trailing_dot": True,
        }
        if settings.connection_string:
            text = settings.connection_string.get_secret_value().strip()
            return ShareClient.from_connection_string(text, settings.share, **options)
        credential: Any
        if settings.auth:
            credential = self._credential = Credential(
                self.name, settings.auth, ca_file, settings.timeout, self._secrets
            )
            options["token_intent"] = "backup"
        elif settings.sas:
            credential = settings.sas.get_secret_value().strip().lstrip("?")
        else:
            credential = settings.key and {
                "account_name": _account(str(settings.url)),
                "account_key": settings.key.get_secret_value().strip(),
            }
        return ShareClient(str(settings.url), settings.share, credential=credential, **options)

    @contextmanager
    def _translating(
        self, action: str, path: str, gone: Exception | None = None, once: bool = False
    ) -> Iterator[None]:
        """`gone` is raised if there is no such file. `once` marks a call that is unsafe to repeat."""
        try:
            yield
        except FileNotFoundError, FileExistsError:
            raise
        except (AzureError, OSError) as error:
            failure = (
                gone if gone and _code(error) in _NOT_FOUND else self._explain(action, path, error, once)
            )
            try:
                raise failure from None
            finally:
                failure.__context__ = None  # The SDK's errors quote URLs, signature and all.

    def _explain(self, action: str, path: str, error: Exception, once: bool) -> HubError:
        if isinstance(error, ResourceModifiedError):
            return self._changed(path)
        code, status = _code(error), getattr(error, "status_code", None) or 0
        reason = self._secrets.hidden(error).partition("\n")[0]
        if code == "ShareNotFound":
            reason = f"the share {self._settings.share!r} does not exist"
        elif status in (401, 403) or type(error).__name__ == "AzureSigningError":
            return SetupError(self._failed(action, path, f"access was refused ({code or reason})"))
        elif code:
            reason = f"{reason.rstrip('.')} ({code})"
        message = self._failed(action, path, reason)
        if code in _REFUSED_NAME:
            return DataError(message)
        if code in _IN_USE + _NOT_FOUND or status in (408, 429):
            return TransientError(message)
        if 400 <= status < 500:
            return SetupError(message)
        return untrusted(self.name, error) or (UnknownOutcomeError if once else TransientError)(message)


def _account(url: str) -> str:
    """The first part of the host's name, or the path in an emulator's address."""
    host, _, path = url.partition("://")[2].strip("/").partition("/")
    return path or host.partition(".")[0]


def _code(error: Exception) -> str:
    code = getattr(error, "error_code", None)
    return str(getattr(code, "value", code) or "")


def _info(name: str, properties: Any) -> FileInfo:
    # A listing and a look at one file differ in the ETag's quotes.
    modified = properties.last_modified.replace(tzinfo=UTC)
    return FileInfo(name, properties.size, modified, properties.etag.strip('"'))
