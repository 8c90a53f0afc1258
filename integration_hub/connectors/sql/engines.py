"""SQLAlchemy engines with a timeout on every call, honest transactions and translated errors."""

import math
import sqlite3
import time
from pathlib import Path
from typing import Any

import sqlalchemy as sa
from sqlalchemy.engine import ExceptionContext

from integration_hub.connectors.postgres import tls_options
from integration_hub.connectors.sql.failures import Failures
from integration_hub.errors import HubError, SetupError

_EXTRAS = {"mssql": "sqlserver", "hana": "hana"}


class SqliteConnection(sqlite3.Connection):
    """SQLite's own timeout covers only waiting for a lock. This one also stops a runaway statement."""

    def __init__(self, *arguments: Any, **options: Any) -> None:
        super().__init__(*arguments, **options)
        deadline = self._deadline = [math.inf]
        self.set_progress_handler(lambda: time.monotonic() > deadline[0], 100_000)

    def limit(self, timeout: float) -> None:
        self._deadline[0] = time.monotonic() + timeout


def parse_url(name: str, text: str, root: Path, ca_file: str | None = None) -> sa.URL:
    try:
        url = sa.make_url(text)
    except sa.exc.ArgumentError, ValueError:
        url = None
    # With a bare @ in the password, the rest of the password would be shown as the host or database.
    if url is None or "@" in (url.host or "") or (url.password and "@" in (url.database or "")):
        raise SetupError(
            f"Connection '{name}': the url is not a database URL. Write it as "
            "postgresql://user:password@host/database or sqlite:///file.db, with %40 for an @ in a password."
        )
    if url.drivername in ("postgres", "postgresql"):  # SQLAlchemy's default driver is psycopg 3.
        url = url.set(drivername="postgresql+psycopg2")
    if url.get_backend_name() == "postgresql":
        return url.update_query_dict(tls_options(url, root, ca_file))
    if ca_file:
        raise SetupError(f"Connection '{name}': ca_file is for PostgreSQL. Set this driver's TLS in the url.")
    if url.get_backend_name() == "sqlite":
        return url.set(database=str((root / (url.database or "")).absolute()))
    return url


def create_engine(name: str, url: sa.URL, timeout: float, failures: Failures, *, reading: bool) -> sa.Engine:
    """With `reading`, connections are read-only where the database can, and are never reused."""
    backend = url.get_backend_name()
    options: dict[str, Any] = {"poolclass": sa.NullPool} if reading else {"pool_pre_ping": True}
    try:
        if backend == "sqlite":
            engine = _sqlite(name, Path(url.database or ""), timeout, reading, options)
        elif backend == "postgresql":
            engine = _postgresql(url, timeout, reading, options)
        else:
            engine = _other(url, timeout, options)
    except (ImportError, sa.exc.NoSuchModuleError) as error:
        extra = _EXTRAS.get(backend)
        remedy = (
            f"In the hub's clone, run: uv sync --extra {extra}"
            if extra
            else "Install it, or correct the url."
        )
        raise SetupError(
            f"Connection '{name}': the driver for {url.drivername} cannot be loaded ({error}). {remedy}"
        ) from None
    except (sa.exc.ArgumentError, ValueError) as error:
        raise SetupError(f"Connection '{name}': the url cannot be used: {failures.describe(error)}") from None

    @sa.event.listens_for(engine, "handle_error")
    def translate(context: ExceptionContext) -> None:
        error = context.original_exception
        if isinstance(error, Exception) and not isinstance(error, HubError) and not context.is_pre_ping:
            lost = context.is_disconnect and context.connection is not None
            raise failures.translate(error, disconnected=lost)

    return engine


def _sqlite(name: str, path: Path, timeout: float, reading: bool, options: dict[str, Any]) -> sa.Engine:
    def connect() -> SqliteConnection:
        if not path.is_file():
            raise SetupError(f"Connection '{name}': there is no SQLite file {path}. Correct the url.")
        connection = sqlite3.connect(
            f"{path.as_uri()}?mode={'ro' if reading else 'rw'}",
            uri=True,
            timeout=timeout,
            # Left to itself, the driver begins too late for savepoints to work.
            isolation_level=None,
            check_same_thread=False,
            factory=SqliteConnection,
        )
        connection.execute("pragma foreign_keys = on")
        return connection

    engine = sa.create_engine(sa.URL.create("sqlite", database=str(path)), creator=connect, **options)

    @sa.event.listens_for(engine, "before_cursor_execute")
    def limit(_: sa.Connection, cursor: Any, *__: object) -> None:
        cursor.connection.limit(timeout)

    if not reading:
        # A transaction that takes the write lock only later cannot wait for it.
        sa.event.listen(engine, "begin", lambda connection: connection.exec_driver_sql("begin immediate"))
    return engine


def _postgresql(url: sa.URL, timeout: float, reading: bool, options: dict[str, Any]) -> sa.Engine:
    seconds, milliseconds = math.ceil(timeout), math.ceil(timeout * 1000)
    # The statement timeout is the server's to enforce. These notice a server that has gone silent.
    waits = {"connect_timeout": seconds, "keepalives_idle": seconds, "keepalives_interval": 5}
    defaults = {
        **waits,
        "keepalives_count": 3,
        "tcp_user_timeout": milliseconds,
        "application_name": "integration-hub",
    }
    arguments = {key: value for key, value in defaults.items() if key not in url.query}
    engine = sa.create_engine(url, connect_args=arguments | {"client_encoding": "utf8"}, **options)

    @sa.event.listens_for(engine, "begin")
    def configure(connection: sa.Connection) -> None:
        # Local settings, which are safe behind a connection pooler. The time zone is left alone, since
        # the ERP's defaults, triggers and current_date depend on it.
        connection.exec_driver_sql(
            f"set local statement_timeout = {milliseconds};"
            "set local datestyle = 'ISO'; set local extra_float_digits = 3; set local bytea_output = 'hex'"
            + ("; set transaction read only" if reading else "")
        )

    return engine


def _other(url: sa.URL, timeout: float, options: dict[str, Any]) -> sa.Engine:
    seconds = math.ceil(timeout)
    driver = url.get_driver_name()
    mysql = {"connect_timeout": seconds, "read_timeout": seconds, "write_timeout": seconds}
    arguments = {
        "pyodbc": {"timeout": seconds},
        "pymssql": {"login_timeout": seconds, "timeout": seconds},
        "hdbcli": {"connectTimeout": seconds * 1000, "communicationTimeout": seconds * 1000},
        "pymysql": mysql,
        "mysqldb": mysql,
    }
    engine = sa.create_engine(url, connect_args=arguments.get(driver, {}), **options)
    if driver == "pyodbc":  # Its argument covers only signing in.
        sa.event.listen(engine, "connect", lambda connection, _: setattr(connection, "timeout", seconds))
    return engine
