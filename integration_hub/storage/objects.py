"""Object stores, reached the same way for the lake and for payloads."""

import re
from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING

from integration_hub.connectors.secrets import Secrets

if TYPE_CHECKING:
    import pyarrow.fs

_STORES = ("AWS_", "AZURE_", "GOOGLE_")
_PIECE = 1024 * 1024
# deltalake gives a refused sign-in no type of its own.
_REFUSED = re.compile(r"lacked (the necessary privileges|valid authentication)")
# Its messages have coloured arrows, and quote URLs whose query may hold a signature.
_CLUTTER = re.compile(r"\x1b\[\d+m|↳|\?\S+")


def is_url(location: str) -> bool:
    return "://" in location


def options(environment: Mapping[str, str]) -> dict[str, str]:
    """By itself deltalake would see the process's variables, but not those of `.env`."""
    return {name: value for name, value in environment.items() if name.startswith(_STORES)}


def file_system(url: str, options: Mapping[str, str]) -> pyarrow.fs.FileSystem:
    """deltalake's own, so that a table's data and its log are reached with the same credentials."""
    import pyarrow.fs
    from deltalake.fs import DeltaStorageHandler

    return pyarrow.fs.PyFileSystem(DeltaStorageHandler(url, dict(options)))


def write(files: pyarrow.fs.FileSystem, path: str, chunks: Iterable[bytes]) -> None:
    # Only from a buffer that no write fills does Arrow hand deltalake the bytes object that it insists on.
    with files.open_output_stream(path, compression=None, buffer_size=2 * _PIECE) as stream:
        for chunk in chunks:
            for start in range(0, len(chunk), _PIECE):
                stream.write(memoryview(chunk)[start : start + _PIECE])


def entries(files: pyarrow.fs.FileSystem, folder: str) -> list[pyarrow.fs.FileInfo]:
    import pyarrow.fs

    return list(files.get_file_info(pyarrow.fs.FileSelector(folder, allow_not_found=True)))


def is_lasting(error: Exception) -> bool:
    """Whether a failure needs a person."""
    from deltalake.exceptions import CommitFailedError, DeltaError

    lasting = PermissionError | NotADirectoryError | FileExistsError | FileNotFoundError | DeltaError
    refused = bool(_REFUSED.search(str(error)))
    return refused or (isinstance(error, lasting) and not isinstance(error, CommitFailedError))


def reason(error: Exception, options: Mapping[str, str]) -> str:
    """S3 quotes a session token that has expired."""
    return " ".join(_CLUTTER.sub("", Secrets(options).hidden(error)).split())
