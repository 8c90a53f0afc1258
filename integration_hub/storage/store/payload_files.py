"""The files of large payloads, kept in step with the rows that name them."""

import hashlib
import re
import time
import uuid
from collections.abc import Iterable, Iterator
from contextlib import suppress

import sqlalchemy as sa

from integration_hub.errors import DataError, SetupError, TransientError
from integration_hub.storage.store.database import Store
from integration_hub.storage.store.payload_folder import OPTION, PayloadFolder
from integration_hub.storage.store.schema.base import payload_files, payload_tables, store_identity

CHUNK_SIZE = 8 * 1024 * 1024  # Each is a request to an object store.
# A younger file that the store does not know may belong to a run under way.
ORPHAN_SECONDS = 24 * 3600
_OWN_PATH = re.compile(r"[0-9a-f]{32}/[0-9a-f]{32}")
_CLAIM = sa.text(
    "insert into payload_files (path, size, checksum) values (:path, :size, :checksum) on conflict do nothing"
)


def folder_of(connection: sa.Connection) -> PayloadFolder | None:
    folder: PayloadFolder | None = connection.get_execution_options().get(OPTION)
    return folder


def new_path(connection: sa.Connection) -> str:
    return f"{_subfolder(connection)}/{uuid.uuid4().hex}"


def register(connection: sa.Connection, path: str, size: int, checksum: str) -> None:
    """A sweep claims the same row before it deletes, so a file that is there after this call stays."""
    folder = _required_folder(connection)
    if connection.execute(_CLAIM, {"path": path, "size": size, "checksum": checksum}).rowcount:
        with folder.translating(), suppress(FileNotFoundError), folder.open(path) as file:
            if file.seek(0, 2) == size:
                return
    raise TransientError(f"{folder.location}/{path} was cleared away before the store could record it.")


def read(connection: sa.Connection, path: str, owner: str) -> Iterator[bytes]:
    """Damage that leaves the size alone shows only with the last chunk, which is then kept back."""
    folder, digest = _required_folder(connection), hashlib.sha256()
    known = connection.execute(payload_files.select().filter_by(path=path)).first()

    def failure(state: str) -> DataError:
        return DataError(
            f"The payload of {owner} cannot be read: {folder.location}/{path} is {state}."
            " Restore that file from a backup, or move the files along if payloads in hub.yaml was changed."
        )

    with folder.translating():
        try:
            with folder.open(path) as file:
                if known is None or file.seek(0, 2) != known.size:
                    raise failure("damaged")
                file.seek(0)
                for start in range(0, known.size, CHUNK_SIZE):
                    chunk = file.read(min(CHUNK_SIZE, known.size - start))
                    digest.update(chunk)
                    if start + CHUNK_SIZE >= known.size and digest.hexdigest() != known.checksum:
                        raise failure("damaged")
                    yield chunk
        except FileNotFoundError:
            raise failure("missing") from None


def sweep(store: Store) -> int:
    """Deletes the files that no payload names, and returns how many."""
    unnamed = [~sa.exists().where(table.c.path == payload_files.c.path) for table in payload_tables]
    for path in _orphans(store):
        with store.transaction() as connection:
            connection.execute(_CLAIM, {"path": path, "size": 0, "checksum": ""})
    with store.reading() as connection:
        doomed = connection.scalars(sa.select(payload_files.c.path).where(*unnamed)).all()
        if not doomed:
            return 0
        folder = _required_folder(connection)
    for path in doomed:
        with folder.translating():
            folder.delete(path)
        with store.transaction() as connection:
            connection.execute(payload_files.delete().filter_by(path=path))
    return len(doomed)


def _orphans(store: Store) -> Iterable[str]:
    """What a crash or a rollback left behind."""
    with store.reading() as connection:
        if not (folder := folder_of(connection)):
            return ()
        with folder.translating():
            changed = folder.changed(_subfolder(connection))
        old = {path for path, moment in changed.items() if moment < time.time() - ORPHAN_SECONDS}
        return filter(_OWN_PATH.fullmatch, old - set(connection.scalars(sa.select(payload_files.c.path))))


def _subfolder(connection: sa.Connection) -> str:
    """Stores that were given the same folder must not sweep each other's files."""
    return str(connection.scalar(sa.select(store_identity.c.id)))


def _required_folder(connection: sa.Connection) -> PayloadFolder:
    if folder := folder_of(connection):
        return folder
    raise SetupError("This store keeps large payloads as files. Set payloads in hub.yaml to where they lie.")
