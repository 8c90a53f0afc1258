"""Opens the store, migrates it, and hands out transactions and locks."""

import errno
import json
import sqlite3
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import sqlalchemy as sa
from pydantic import SecretStr

from integration_hub.connectors.fencing import LockLostError
from integration_hub.connectors.postgres import KEEP_ALIVE, tls_advice, tls_options
from integration_hub.connectors.secrets import Secrets
from integration_hub.errors import SetupError, TransientError
from integration_hub.storage.store import locks, migrations, payload_folder

_TIMEOUT = 120  # Seconds that a SQLite writer waits for another.
_FULL = (errno.ENOSPC, errno.EDQUOT)
_LASTING = ("authentication failed", "does not exist", "already exists")
_FREE_SPACE = "Nothing is lost, and work goes on once there is room."
# Our side of the keep-alives, by libpq's names for them.
_CLIENT_KEEP_ALIVE = {name.replace("tcp_keep", "keep"): value for name, value in KEEP_ALIVE.items()}
# A lock's session waits and idles for as long as runs take. Any later commit flushes its fence.
_FOR_LOCKS = {
    "statement_timeout": 0,
    "lock_timeout": 0,
    "idle_session_timeout": 0,
    "synchronous_commit": "off",
}


class Store:
    def __init__(
        self, url: str, root: Path, payloads: str | None = None, environment: Mapping[str, str] | None = None
    ) -> None:
        """`payloads` is where large ones lie, and `environment` holds the credentials of an object store."""
        self._secrets = Secrets(SecretStr(url))
        self._engine, self._lock_engine = _create_engines(url, root)
        # Whoever sees a SQLite file sees a folder beside it. Those who share PostgreSQL may share no disk.
        if not payloads and self._engine.dialect.name == "sqlite":
            payloads = f"{self._engine.url.database}.payloads"
        if payloads:
            folder = payload_folder.PayloadFolder.at(payloads, root, environment or {})
            self._engine.update_execution_options(**{payload_folder.OPTION: folder})
        with self.reading() as connection:
            if migrations.is_current(connection):
                return
        with self._translated(), locks.hold(self._lock_engine, "migrations"):
            if self._engine.dialect.name == "sqlite":
                with self._engine.connect() as connection:
                    # Readers then never wait for a writer. The file keeps the setting.
                    connection.exec_driver_sql("pragma journal_mode = wal")
            with self._writing() as connection:
                migrations.upgrade(connection)

    @contextmanager
    def reading(self) -> Iterator[sa.Connection]:
        with self._translated(), self._engine.connect() as connection:
            yield connection

    @contextmanager
    def transaction(self) -> Iterator[sa.Connection]:
        with self._writing() as connection:
            migrations.require_current(connection)
            yield connection

    @contextmanager
    def lock(self, name: str) -> Iterator[Lease]:
        """Waits until no other process or thread holds `name`."""
        with self._translated(), locks.hold(self._lock_engine, name) as session:
            # In the lock's own session, so that one who has lost the lock cannot displace its holder.
            with nullcontext(session.connection) if session else self.transaction() as connection:
                fence = locks.new_fence(connection, name)
            yield Lease(self, name, fence, session)

    def close(self) -> None:
        self._engine.dispose()
        self._lock_engine.dispose()

    @contextmanager
    def _writing(self) -> Iterator[sa.Connection]:
        with self._translated(), self._engine.begin() as connection:
            if connection.dialect.name == "sqlite":
                # A transaction that reads first and writes later would fail instead of waiting.
                connection.exec_driver_sql("begin immediate")
            yield connection

    @contextmanager
    def _translated(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            # Every flow works under a lock, so this covers their temporary files too.
            if error.errno not in _FULL:
                raise
            place = f" at {error.filename}" if error.filename else ""
            raise TransientError(f"A disk is full{place}: {error.strerror}. {_FREE_SPACE}") from None
        except sa.exc.DBAPIError as error:
            if isinstance(error, sa.exc.IntegrityError | sa.exc.DataError):
                raise
            cause = " ".join(self._secrets.hidden(error.orig).split())
            if getattr(error.orig, "pgcode", None) == "53100" or "disk is full" in cause:
                raise TransientError(f"The store's disk is full. {_FREE_SPACE}") from None
            if "disk I/O error" in cause:  # SQLite's words for a spent quota too, and for its shared index.
                raise TransientError(f"The store's disk is full or failing. {_FREE_SPACE}") from None
            if advice := tls_advice(cause, authority="sslrootcert=FILE in the URL"):
                raise SetupError(f"The store cannot be used: {cause.rstrip('.')}. {advice}") from None
            passing = isinstance(error, sa.exc.OperationalError | sa.exc.InterfaceError)
            if passing and not any(sign in cause for sign in _LASTING):
                raise TransientError(f"The store is not available: {cause}") from None
            raise SetupError(f"The store cannot be used: {cause}. Check store in hub.yaml.") from None


@dataclass(frozen=True)
class Lease:
    """A held lock. PostgreSQL frees locks when it restarts, so each write proves that this one holds."""

    store: Store
    name: str
    fence: int
    session: locks.Session | None = None
    outer: Lease | None = None

    @contextmanager
    def transaction(self) -> Iterator[sa.Connection]:
        with self.store.transaction() as connection:
            self._prove(connection, keep=True)
            yield connection

    def check(self) -> None:
        """Comes just before each write to another system."""
        with self.store.reading() as connection:
            self._prove(connection, keep=False)

    @contextmanager
    def lock(self, name: str) -> Iterator[Lease]:
        """Another lock, whose lease stands for both."""
        with self.store.lock(name) as inner:
            yield replace(inner, outer=self)

    def _prove(self, connection: sa.Connection, *, keep: bool) -> None:
        if locks.fence(connection, self.name, keep=keep) != self.fence:
            raise LockLostError(f"Another run has taken over {self.name}, so this one stops.")
        if self.session and not self.session.is_alive():
            raise LockLostError(
                f"The store ended the session that held {self.name}, so this run stops. The next takes over."
            )
        if self.outer:
            self.outer._prove(connection, keep=keep)


def _create_engines(text: str, root: Path) -> tuple[sa.Engine, sa.Engine]:
    """One for transactions and one for locks."""
    try:
        url = sa.make_url(text)
    except sa.exc.ArgumentError, ValueError:
        url = sa.URL.create("none")
    if url.get_backend_name() in ("postgresql", "postgres"):
        create = partial(_create_postgres_engine, url, root)
        # A pool of their own, without a limit: those who wait for a lock must not starve its holder.
        return create({}), create(_FOR_LOCKS, isolation_level="AUTOCOMMIT", max_overflow=-1)
    if url.get_backend_name() != "sqlite" or url.database in (None, "", ":memory:"):
        raise SetupError("store in hub.yaml must be sqlite:///FILE or postgresql://USER@HOST/DATABASE.")
    path = (root / str(url.database)).resolve()
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise SetupError(f"The store's folder {path.parent} cannot be made: {error.strerror}.") from None
    engine = sa.create_engine(
        url.set(database=str(path)),
        connect_args={"timeout": _TIMEOUT, "isolation_level": None},
        hide_parameters=True,
    )
    sa.event.listen(engine, "connect", _prepare_sqlite)
    return engine, engine


def _create_postgres_engine(
    url: sa.URL, root: Path, settings: Mapping[str, Any], **options: Any
) -> sa.Engine:
    def prepare(connection: Any, _: object) -> None:
        # An older server lacks some of them.
        known = "from json_each_text(%s) where current_setting(key, true) is not null"
        with connection.cursor() as cursor:
            cursor.execute(
                f"select set_config(key, value, false) {known}", [json.dumps({**KEEP_ALIVE, **settings})]
            )
        connection.commit()

    engine = sa.create_engine(
        url.set(drivername="postgresql+psycopg2"),
        connect_args={"connect_timeout": 30, **_CLIENT_KEEP_ALIVE, **tls_options(url, root)},
        executemany_mode="values_plus_batch",
        pool_pre_ping=True,
        hide_parameters=True,
        **options,
    )
    sa.event.listen(engine, "connect", prepare)
    return engine


def _prepare_sqlite(connection: sqlite3.Connection, _: object) -> None:
    # A source is acknowledged after the commit, so the commit must survive a power cut.
    connection.execute("pragma synchronous = full")
    connection.execute("pragma foreign_keys = on")
    # Or a removed payload could still be read from the file's free pages.
    connection.execute("pragma secure_delete = on")
