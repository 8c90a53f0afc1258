"""Locks that die with their process: a file lock beside a SQLite store, an advisory lock in PostgreSQL."""

import hashlib
import secrets
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import sqlalchemy as sa
from filelock import FileLock

from integration_hub.storage.store.schema import locks
from integration_hub.storage.store.upserts import upsert

_FENCE = sa.select(locks.c.fence).filter_by(name=sa.bindparam("name"))
_KEPT_FENCE = _FENCE.with_for_update(read=True)


class Session:
    """PostgreSQL's session for one lock, which is held for exactly as long as the session lives."""

    def __init__(self, connection: sa.Connection) -> None:
        self.connection = connection
        self._turn = threading.Lock()

    def is_alive(self) -> bool:
        return self.tell("select 1")

    def tell(self, statement: str) -> bool:
        with self._turn:
            if self.connection.invalidated:  # Another use would open a new session, without the lock.
                return False
            try:
                self.connection.exec_driver_sql(statement)
            except sa.exc.DBAPIError:
                self.connection.invalidate()
            return not self.connection.invalidated


@contextmanager
def hold(engine: sa.Engine, name: str) -> Iterator[Session | None]:
    """Waits for the lock and holds it, against other threads as well."""
    digest = hashlib.blake2b(name.encode(), digest_size=8)
    if engine.dialect.name == "sqlite":
        folder = Path(f"{engine.url.database}.locks")
        folder.mkdir(exist_ok=True)
        with FileLock(folder / digest.hexdigest()):
            yield None
        return
    with engine.connect() as connection:
        session, number = Session(connection), int.from_bytes(digest.digest(), signed=True)
        try:
            connection.exec_driver_sql("select pg_advisory_lock(%s)", (number,))
            yield session
        finally:
            session.tell("select pg_advisory_unlock_all()")


def new_fence(connection: sa.Connection, name: str) -> int:
    """Random, since a counter would repeat itself after a restore, or a failover to a replica."""
    fence = secrets.randbits(63)
    upsert(connection, locks, {"name": name, "fence": fence})
    return fence


def fence(connection: sa.Connection, name: str, *, keep: bool) -> int | None:
    """With `keep`, the next holder waits for the end of this transaction."""
    found: int | None = connection.scalar(_KEPT_FENCE if keep else _FENCE, {"name": name})
    return found
