"""Tells a live run from a dead one, by a lock that its process holds for as long as it lives.

It guards nothing. So, unlike a lease, it is simply taken again after PostgreSQL has restarted.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import sqlalchemy as sa
from filelock import FileLock, Timeout

from integration_hub.storage.store.database import Store

_HOLD = sa.text("select pg_advisory_lock(hashtextextended(:run_id, 0))")
_HELD = sa.text(
    "select case when pg_try_advisory_lock(key) then not pg_advisory_unlock(key) else true end"
    " from hashtextextended(:run_id, 0) as key"
)


@contextmanager
def present(store: Store, run_id: str) -> Iterator[Callable[[], object]]:
    """Gives a check that raises once the lock is lost."""
    with store.reading() as connection:
        if connection.dialect.name == "sqlite":
            with FileLock(_path(connection, run_id)):
                yield lambda: None
        else:
            # Out of the pool, closing the connection ends its session and so frees the lock.
            connection.execution_options(isolation_level="AUTOCOMMIT").detach()
            connection.execute(_HOLD, {"run_id": run_id})
            yield lambda: connection.exec_driver_sql("select 1")
    forget(store, run_id)


def is_present(store: Store, run_id: str) -> bool:
    with store.reading() as connection:
        if connection.dialect.name != "sqlite":
            return bool(connection.scalar(_HELD, {"run_id": run_id}))
        path = _path(connection, run_id)
    if path.exists():
        try:
            FileLock(path, timeout=0).acquire().lock.release()
        except Timeout:
            return True
    return False


def forget(store: Store, run_id: str) -> None:
    """Removes what an ended run has left."""
    with store.reading() as connection, suppress(OSError):
        if connection.dialect.name == "sqlite":
            _path(connection, run_id).unlink()


def _path(connection: sa.Connection, run_id: str) -> Path:
    return Path(f"{connection.engine.url.database}.locks", f"run-{run_id}")
