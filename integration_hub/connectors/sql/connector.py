"""The client of a `sql` connection."""

from collections.abc import Callable, Collection, Generator, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, nullcontext
from datetime import datetime
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any
from zoneinfo import ZoneInfo

import sqlalchemy as sa

from integration_hub.config.connections.sql import SqlSettings
from integration_hub.connectors.base import Connector
from integration_hub.connectors.sql import engines, statements
from integration_hub.connectors.sql.failures import Failures
from integration_hub.connectors.sql.table import Table
from integration_hub.errors import HubError, SetupError, TransientError, UnknownOutcomeError

if TYPE_CHECKING:
    import pyarrow as pa

    from integration_hub.mapping.writers.spelt import SpeltRows

_POSTGRES_ABORTED = 3  # libpq's PQTRANS_INERROR.
_REPEATABLE_READ = "set transaction isolation level repeatable read"

type ReadFunction = Callable[[str, Mapping[str, Any]], Generator[pa.RecordBatch]]


class Sql(Connector):
    def __init__(self, name: str, settings: SqlSettings, root: Path) -> None:
        super().__init__(name)
        self._url = engines.parse_url(name, settings.url.get_secret_value(), root, settings.ca_file)
        self._timeout = settings.timeout
        self.time_zone = ZoneInfo(settings.time_zone)
        self._failures = Failures(name, self._url)
        self._engines: dict[bool, sa.Engine] = {}

    def read(self, statement: str, parameters: Mapping[str, Any] | None = None) -> Generator[pa.RecordBatch]:
        """Streams a query's result as at least one batch, all of one schema. Closing it ends the query.

        A PostgreSQL `numeric` with no declared scale comes as exact text, in a field whose metadata
        is `{"type": "decimal"}`. Values are as the database returns them. Where their Arrow type says less
        than the SQL type, the field's metadata has `sql_type`, by which a writer converts them.
        """
        return self.read_spelt(statement, parameters or {}, None)

    @contextmanager
    def open_snapshot(self) -> Iterator[ReadFunction]:
        """Yield a `read` whose queries all see one state of a PostgreSQL or SQLite database.

        On other databases, each query sees the state at its own time.
        """
        engine = self._engine(reading=True)
        if engine.dialect.name not in ("postgresql", "sqlite"):
            yield self.read
            return
        with engine.connect() as connection:
            if engine.dialect.name == "sqlite":
                connection.exec_driver_sql("begin")
                yield partial(self.read_spelt, delimiter=None, connect=lambda: nullcontext(connection))
                return
            connection.exec_driver_sql(
                f"{_REPEATABLE_READ}; set local idle_in_transaction_session_timeout = 0"
            )
            snapshot_id = connection.exec_driver_sql("select pg_export_snapshot()").scalar_one()

            # Each query needs a connection of its own, since the one before may still be streaming.
            @contextmanager
            def connect() -> Iterator[sa.Connection]:
                with engine.connect() as reader:
                    reader.exec_driver_sql(f"{_REPEATABLE_READ}; set transaction snapshot %s", (snapshot_id,))
                    yield reader

            yield partial(self.read_spelt, delimiter=None, connect=connect)

    def read_spelt(
        self,
        statement: str,
        parameters: Mapping[str, Any],
        delimiter: str | None,
        connect: Callable[[], AbstractContextManager[sa.Connection]] | None = None,
    ) -> Generator[pa.RecordBatch | SpeltRows]:
        """The same. With a delimiter, rows after the first batch may come as the database's own CSV."""
        engine = self._engine(reading=True)
        if engine.dialect.name != "postgresql":  # Other drivers drop a parameter's offset.
            parameters = {name: self._convert_to_local_time(value) for name, value in parameters.items()}
        bound = partial(statements.bind, statement, parameters, engine.dialect.name)
        with (
            (connect or engine.connect)() as connection,
            self._failures.translating(engine.dialect.loaded_dbapi.Error),
        ):
            if engine.dialect.driver == "psycopg2":
                from integration_hub.connectors.sql.copying import copy_batches

                yield from copy_batches(
                    self.name, connection, bound(), self._timeout, delimiter, self.time_zone
                )
            else:
                yield from self._fetch(connection, statement, bound)

    def _convert_to_local_time(self, value: Any) -> Any:
        if isinstance(value, list | tuple):
            return [self._convert_to_local_time(item) for item in value]
        if isinstance(value, datetime) and value.tzinfo:
            return value.astimezone(self.time_zone).replace(tzinfo=None)
        return value

    def _fetch(
        self, connection: sa.Connection, statement: str, bound: Callable[..., sa.TextClause]
    ) -> Iterator[pa.RecordBatch]:
        from integration_hub.connectors.sql.fetching import Fetched
        from integration_hub.connectors.sql.gathering import gather_rows
        from integration_hub.connectors.sql.result_types import find_driver_types, find_sqlite_types

        driver = connection.connection.driver_connection
        sqlite = driver if isinstance(driver, engines.SqliteConnection) else None
        sql_types = find_sqlite_types(sqlite, statement) if sqlite else []
        if sqlite and (fetched := gather_rows(connection, bound, sqlite, self._timeout)):
            return fetched.batches(sql_types, self.time_zone)
        result = connection.execute(bound(), execution_options={"stream_results": not sqlite})
        if not result.returns_rows:
            raise SetupError(f"Connection '{self.name}': the statement is not a query.")
        fetched = Fetched(list(result.keys()))
        sql_types = sql_types if sqlite else find_driver_types(result.cursor.description)
        cursor = result.cursor if sqlite else result  # Plain tuples cost far less.
        while rows := cursor.fetchmany(fetched.rows_at_once):
            fetched.add_rows(rows)
            if sqlite:
                sqlite.limit(self._timeout)
        return fetched.batches(sql_types, self.time_zone)

    @contextmanager
    def transaction(self) -> Iterator[sa.Connection]:
        """Commits at the end, or rolls back on an error. Each statement raises the hub's own errors."""
        with self._engine(reading=False).connect() as connection:
            transaction = connection.begin()
            yield connection
            if connection.invalidated or _aborted(connection.connection.driver_connection):
                # Committing would report success and keep nothing.
                raise TransientError(f"Connection '{self.name}': the database ended the transaction early.")
            try:
                transaction.commit()
            except TransientError as error:
                if connection.invalidated or connection.dialect.name not in ("sqlite", "postgresql"):
                    raise UnknownOutcomeError(f"{error} The commit was sent, and may have landed.") from None
                connection.invalidate()  # SQLite keeps a transaction open when its commit is refused.
                raise
            except HubError:
                connection.invalidate()
                raise

    @property
    def dialect(self) -> sa.Dialect:
        """For quoting names in a statement."""
        return self._engine(reading=True).dialect

    def table(self, name: str) -> Table:
        """The table `name` or `schema.name`, as it is now."""
        with self._engine(reading=True).connect() as connection:
            return Table.reflect(connection, self.name, name, self.time_zone)

    def test(self, places: Collection[str]) -> list[str]:
        with self._engine(reading=True).connect() as connection:
            sa.inspect(connection).get_table_names()  # SQLite opens its file only now.
            version = ".".join(map(str, connection.dialect.server_version_info or ()))
            seen = [f"signed in to {connection.dialect.name} {version}"]
            for name in places:
                table = Table.reflect(connection, self.name, name, self.time_zone)
                seen.append(f"table {name}: {len(table.columns)} columns")
        return seen

    def close(self) -> None:
        while self._engines:
            self._engines.popitem()[1].dispose()

    def _engine(self, *, reading: bool) -> sa.Engine:
        if reading not in self._engines:
            self._engines[reading] = engines.create_engine(
                self.name, self._url, self._timeout, self._failures, reading=reading
            )
        return self._engines[reading]


def _aborted(driver: Any) -> bool:
    if isinstance(driver, engines.SqliteConnection):
        return not driver.in_transaction
    return getattr(getattr(driver, "info", None), "transaction_status", None) == _POSTGRES_ABORTED
