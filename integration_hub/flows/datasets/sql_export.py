"""A typed copy of a dataset in a SQL database.

The database records which Parquet files it holds, in the transaction that writes their rows. Only files
that differ are read, and of those only the rows that differ are written.
"""

import hashlib
from collections import defaultdict
from collections.abc import Iterable, Sequence
from itertools import batched
from typing import Any

import msgspec
import numpy as np
import pyarrow as pa
import sqlalchemy as sa
from alembic.migration import MigrationContext
from alembic.operations import Operations

from integration_hub.config.dataset import child_table
from integration_hub.connectors.sql import Sql
from integration_hub.connectors.sql.table import Table
from integration_hub.errors import SetupError
from integration_hub.flows.datasets.children import header_column, unpack
from integration_hub.flows.datasets.identity import digests, places
from integration_hub.flows.datasets.tables import Tables
from integration_hub.storage.lake import COMPANY, DataFile
from integration_hub.storage.lake.files import hidden

_BATCH_ROWS = 5000
_OWNER = ""  # In place of a company, on the row that says whose table it is.


class _Copied(msgspec.Struct, frozen=True):
    files: list[DataFile]
    key: list[str]
    columns: list[str]


class _DecimalText(sa.types.UserDefinedType[str]):
    """SQLite stores it as text, and an export reads it as a number."""

    cache_ok = True

    def get_col_spec(self, **_: Any) -> str:
        return "DECIMAL_TEXT"


def export(tables: Tables, company: str, key: Sequence[str], served: pa.Schema) -> int:
    """Brings one company's rows in step, in one transaction. Returns how many were written."""
    settings = tables.dataset.sql
    assert settings is not None
    sql = tables.project.connector(settings.connection, Sql)
    partition, store = tables.header.partition(company), tables.header.files(company)
    children = {child.name: child.before.schema for child in tables.children(company)}
    schema = pa.schema([*partition.schema, *(served.field(hidden(name)) for name in children)])
    key_fields = [schema.field(name) for name in key]
    header_key = [header_column(field).name for field in key_fields]
    wanted = {settings.table: (partition.schema, list(key))}
    wanted |= {child_table(settings.table, name): (lines, header_key) for name, lines in children.items()}
    names = [f"{table}.{name}" for table, (columns, _) in wanted.items() for name in columns.names]
    now = _Copied(list(partition.files), list(key), names)
    log = _log_table(settings.table)

    def changed(files: Iterable[DataFile], others: np.ndarray) -> Iterable[pa.Table]:
        for rows in (store.read(file, schema) for file in files):
            rows = rows.filter(places(digests(rows), others) < 0) if len(others) else rows
            yield from (rows.slice(start, _BATCH_ROWS) for start in range(0, len(rows), _BATCH_ROWS))

    def contents(files: Iterable[DataFile]) -> np.ndarray:
        return np.sort(
            np.concatenate([np.empty(0, np.int64), *(digests(store.read(file, schema)) for file in files)])
        )

    with tables.project.store.lock(f"sql export/{settings.connection}"), sql.transaction() as connection:
        log.create(connection, checkfirst=True)
        for name, (columns, its_key) in wanted.items():
            _prepare(connection, log, tables.id, name, columns, its_key, settings.table)
    header, *lines = targets = [sql.table(name) for name in wanted]
    own = (log.c.table_name == settings.table) & (log.c.company == company)
    written = 0
    with sql.transaction() as connection:
        saved = connection.scalar(sa.select(log.c.state).where(own))
        last = msgspec.json.decode(saved, type=_Copied) if saved else None
        if last == now:
            return 0
        added, removed = now.files, []
        if last and (last.key, last.columns) == (now.key, now.columns) and store.exist(last.files):
            added, removed = list(set(now.files) - set(last.files)), list(set(last.files) - set(now.files))
        else:
            for target in targets:
                connection.execute(target.clause.delete().where(target.clause.c[COMPANY] == company))
        for rows in changed(removed, contents(added if removed else ())):
            _delete(connection, header, company, rows.select(key))
            for target in lines:
                _delete(connection, target, company, rows.select(key).rename_columns(header_key))
        for rows in changed(added, contents(removed)):
            written += _insert(connection, header, company, rows.select(partition.schema.names))
            for target, (name, stored) in zip(lines, children.items(), strict=True):
                written += _insert(connection, target, company, unpack(rows, key_fields, name, stored))
        connection.execute(log.delete().where(own))
        state = msgspec.json.encode(now).decode()
        connection.execute(log.insert().values(table_name=settings.table, company=company, state=state))
        tables.check()
    return written


def remove(tables: Tables, company: str) -> None:
    """Takes a company out of the copy, which `export` has prepared."""
    settings = tables.dataset.sql
    assert settings is not None
    sql, log = tables.project.connector(settings.connection, Sql), _log_table(settings.table)
    names = [settings.table, *(child_table(settings.table, name) for name in tables.dataset.children)]
    targets = [sql.table(name).clause for name in names]
    with sql.transaction() as connection:
        for target in targets:
            connection.execute(target.delete().where(target.c[COMPANY] == company))
        connection.execute(log.delete().where(log.c.table_name == settings.table, log.c.company == company))
        tables.check()


def drop_copy(tables: Tables) -> None:
    """Drops the table if it is this dataset's. The next export creates it with the lake's columns."""
    settings = tables.dataset.sql
    assert settings is not None
    sql, log = tables.project.connector(settings.connection, Sql), _log_table(settings.table)
    owner = sa.select(log.c.state).where(log.c.table_name == settings.table, log.c.company == _OWNER)
    with tables.project.store.lock(f"sql export/{settings.connection}"), sql.transaction() as connection:
        log.create(connection, checkfirst=True)
        if connection.scalar(owner) == tables.id:
            copy = sa.Table(settings.table.rpartition(".")[2], sa.MetaData(), schema=log.schema)
            copy.drop(connection, checkfirst=True)
        tables.check()


def _log_table(beside: str) -> sa.Table:
    return sa.Table(
        "ihub_datasets",
        sa.MetaData(),
        sa.Column("table_name", sa.Unicode(300), primary_key=True),
        sa.Column("company", sa.Unicode(100), primary_key=True),
        sa.Column("state", sa.UnicodeText),
        schema=beside.rpartition(".")[0] or None,
    )


def _prepare(
    connection: sa.Connection,
    log: sa.Table,
    dataset_id: str,
    name: str,
    columns: pa.Schema,
    key: Sequence[str],
    header: str,
) -> None:
    """Creates the table, or adds the columns that it lacks."""
    table, dialect = name.rpartition(".")[2], connection.dialect
    if long := [
        part for part in (table, *columns.names) if len(part.encode()) > dialect.max_identifier_length
    ]:
        raise SetupError(f"the name '{long[0]}' is too long for the database, which would cut it.")
    declared = [sa.Column(COMPANY, sa.Unicode(100), nullable=False)]
    declared += [
        sa.Column(field.name, _type(field.type, dialect.name, field.name in key)) for field in columns
    ]
    inspector, mark = sa.inspect(connection), (log.c.table_name == name) & (log.c.company == _OWNER)
    if not inspector.has_table(table, log.schema):
        index = sa.Index(f"ihub_{hashlib.sha256(name.encode()).hexdigest()[:16]}", COMPANY, *key)
        sa.Table(table, sa.MetaData(), *declared, index, schema=log.schema).create(connection)
        # It may have been dropped, so what was copied before counts no longer.
        connection.execute(
            log.delete().where(mark | ((log.c.table_name == header) & (log.c.company != _OWNER)))
        )
        connection.execute(log.insert().values(table_name=name, company=_OWNER, state=dataset_id))
        return
    if connection.scalar(sa.select(log.c.state).where(mark)) != dataset_id:
        raise SetupError(
            f"the SQL table {name} exists and is not this dataset's copy. Name another under sql."
        )
    present = {column["name"] for column in inspector.get_columns(table, log.schema)}
    for column in declared:
        if column.name not in present:
            Operations(MigrationContext.configure(connection)).add_column(table, column, schema=log.schema)


def _type(kind: pa.DataType, dialect: str, in_key: bool) -> Any:
    if pa.types.is_decimal(kind):
        return _DecimalText() if dialect == "sqlite" else sa.Numeric(kind.precision, kind.scale)
    if pa.types.is_timestamp(kind):
        return sa.DateTime(timezone=True)
    plain = {
        pa.float64(): sa.Double(),
        pa.int64(): sa.BigInteger(),
        pa.bool_(): sa.Boolean(),
        pa.date32(): sa.Date(),
    }
    # Some databases index only text of a bounded length.
    return plain.get(kind, sa.Unicode(250) if in_key else sa.Unicode())


def _insert(connection: sa.Connection, table: Table, company: str, rows: pa.Table) -> int:
    table.insert(connection, (table.fit({COMPANY: company} | row) for row in rows.to_pylist()))
    return len(rows)


def _delete(connection: sa.Connection, table: Table, company: str, keys: pa.Table) -> None:
    """One statement for the keys that differ only in their last part."""
    *leading, last = keys.column_names
    groups: defaultdict[tuple[Any, ...], list[Any]] = defaultdict(list)
    for row in map(table.fit, keys.to_pylist()):
        groups[tuple(row[name] for name in leading)].append(row[last])
    columns = table.clause.c
    for shared, values in groups.items():
        same = [
            columns[name] == value
            for name, value in zip([COMPANY, *leading], [company, *shared], strict=True)
        ]
        for some in batched(values, 500):
            among = (
                columns[last].in_(some) | columns[last].is_(None) if None in some else columns[last].in_(some)
            )
            connection.execute(table.clause.delete().where(*same, among))
