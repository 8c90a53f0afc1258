"""The bytes of messages and deliveries.

Each payload has at least one row, so one without rows was removed. Its rows hold its parts, or name its file.
"""

import hashlib
import io
import tempfile
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import batched
from typing import IO, Any

import sqlalchemy as sa

from integration_hub.errors import DataError
from integration_hub.storage.store import bulk, payload_files
from integration_hub.storage.store.database import Store

PART_SIZE = 1024 * 1024  # A larger payload goes as a file, if the store has a folder for them.
_IDS_AT_ONCE = 10_000


def spool() -> IO[bytes]:
    """Room for a payload, in memory while it is small."""
    return tempfile.SpooledTemporaryFile(max_size=8 * PART_SIZE)


@dataclass(frozen=True)
class Payload:
    file: IO[bytes]
    size: int
    checksum: str
    path: str | None = None  # Of its file, if that lies in the store's folder already.

    @classmethod
    def of(cls, content: bytes | IO[bytes]) -> Payload:
        file = io.BytesIO(content) if isinstance(content, bytes) else content
        file.seek(0)
        digest = hashlib.sha256()
        while part := file.read(PART_SIZE):
            digest.update(part)
        return cls(file, file.tell(), digest.hexdigest())

    def chunks(self, size: int) -> Iterator[bytes]:
        """At least one."""
        self.file.seek(0)
        for start in range(0, self.size or 1, size):
            yield self.file.read(min(size, self.size - start))


def save(connection: sa.Connection, table: sa.Table, payloads: Iterable[tuple[int, Payload]]) -> None:
    rows: list[dict[str, Any]] = []
    pending = 0
    for owner_id, payload in payloads:
        if path := payload.path or put(connection, payload):
            payload_files.register(connection, path, payload.size, payload.checksum)
        for number, content in enumerate([b""] if path else payload.chunks(PART_SIZE)):
            rows.append({"owner_id": owner_id, "part": number, "content": content, "path": path})
            pending += len(content)
            if pending >= 4 * PART_SIZE:
                bulk.insert(connection, table, rows)
                rows, pending = [], 0
    bulk.insert(connection, table, rows)


def put(connection: sa.Connection, payload: Payload) -> str | None:
    """Writes a payload's file and gives its path, or None if the payload belongs in the database."""
    if payload.size <= PART_SIZE or not (folder := payload_files.folder_of(connection)):
        return None
    path = payload_files.new_path(connection)
    with folder.translating():
        folder.put(path, payload.chunks(payload_files.CHUNK_SIZE))
    return path


def parts(connection: sa.Connection, table: sa.Table, owner_id: int) -> Iterator[bytes]:
    query = sa.select(table.c.content, table.c.path).filter_by(owner_id=owner_id).order_by(table.c.part)
    path = content = None
    with connection.execute(query.execution_options(yield_per=4)) as rows:
        for content, path in rows:
            if not path:
                yield content
    if content is None:
        raise _removed(table, owner_id)
    if path:
        yield from payload_files.read(connection, path, _owner(table, owner_id))


def copy(connection: sa.Connection, table: sa.Table, owner_id: int, target: IO[bytes]) -> None:
    for content in parts(connection, table, owner_id):
        target.write(content)


def load(connection: sa.Connection, table: sa.Table, owner_ids: Sequence[int]) -> list[bytes]:
    """Many small payloads in one query."""
    found: dict[int, list[bytes]] = {owner_id: [] for owner_id in owner_ids}
    query = sa.select(table.c.owner_id, table.c.content, table.c.path).where(table.c.owner_id.in_(owner_ids))
    for owner_id, content, path in connection.execute(query.order_by(table.c.owner_id, table.c.part)).all():
        found[owner_id] += (
            payload_files.read(connection, path, _owner(table, owner_id)) if path else [content]
        )
    for owner_id, contents in found.items():
        if not contents:
            raise _removed(table, owner_id)
    return [b"".join(found[owner_id]) for owner_id in owner_ids]


def is_kept(table: sa.Table, owner_id: sa.ColumnElement[int]) -> sa.ColumnElement[bool]:
    """The condition that an owner's payload has not been removed."""
    return sa.exists().where(table.c.owner_id == owner_id)


def remove(connection: sa.Connection, table: sa.Table, owner_ids: Collection[int]) -> None:
    """Drops these owners' bytes, as deleting the owners does. Call `sweep` once this is committed."""
    for ids in batched(list(owner_ids), _IDS_AT_ONCE):
        connection.execute(table.delete().where(table.c.owner_id.in_(ids)))


def sweep(store: Store) -> int:
    """Erases what is left of removed payloads, and old orphans. Returns how many files it deleted."""
    deleted = payload_files.sweep(store)
    with store.reading() as connection:
        if connection.dialect.name == "sqlite":
            _empty_log(connection)
    return deleted


def _empty_log(connection: sa.Connection) -> None:
    """SQLite's write-ahead log keeps old pages. Writers wait meanwhile, so a long reader is not awaited."""
    connection.detach()  # The short wait must not go back into the pool.
    connection.exec_driver_sql("pragma busy_timeout = 5000")
    connection.exec_driver_sql("pragma wal_checkpoint(truncate)")


def _owner(table: sa.Table, owner_id: int) -> str:
    return f"{table.name.removesuffix('_payloads')} {owner_id}"


def _removed(table: sa.Table, owner_id: int) -> DataError:
    return DataError(f"The payload of {_owner(table, owner_id)} was removed, by retention or on request.")
