"""Many rows in one call, without SQLAlchemy's cost for each."""

from collections.abc import Collection, Mapping, Sequence
from typing import Any, NamedTuple

import msgspec
import sqlalchemy as sa

_MAX_EXPANDED_VALUES = 50


def insert(connection: sa.Connection, table: sa.Table, rows: Sequence[Mapping[str, Any]]) -> None:
    """Every row has the same keys."""
    if rows:
        insert_columns(connection, table, {name: [row[name] for row in rows] for name in rows[0]})


def insert_named(connection: sa.Connection, table: sa.Table, rows: Sequence[NamedTuple]) -> None:
    if rows:
        columns = zip(rows[0]._fields, zip(*rows, strict=True), strict=True)
        # Binding a null costs as much as binding a value, so a column of nulls is left out.
        filled = {name: values for name, values in columns if values.count(None) < len(rows)}
        insert_columns(connection, table, filled)


def insert_columns(connection: sa.Connection, table: sa.Table, by_name: Mapping[str, Sequence[Any]]) -> None:
    dialect = connection.dialect
    columns = []
    for name, values in by_name.items():
        convert = table.c[name].type.dialect_impl(dialect).bind_processor(dialect)
        columns.append(map(convert, values) if convert else values)
    start = f"insert into {table.name} ({', '.join(map(dialect.identifier_preparer.quote, by_name))}) values "
    tuples = list(zip(*columns, strict=True))
    if dialect.name == "sqlite":
        connection.exec_driver_sql(f"{start}({', '.join('?' * len(columns))})", tuples)
    else:
        # psycopg2 spells a tuple as a row, so all go in one round trip.
        connection.exec_driver_sql(start + ", ".join(["%s"] * len(tuples)), tuple(tuples))


def is_among(
    connection: sa.Connection, column: sa.ColumnElement[Any], values: Collection[Any]
) -> sa.ColumnElement[bool]:
    """Build `column in values`. Many values are one parameter, which has no limit and binds faster."""
    if len(values) <= _MAX_EXPANDED_VALUES:
        return column.in_(values)
    if connection.dialect.name == "sqlite":
        items = sa.func.json_each(sa.literal(msgspec.json.encode(list(values)).decode())).table_valued(
            "value"
        )
        return column.in_(sa.select(items.c.value))
    return column == sa.any_(sa.literal(list(values), sa.ARRAY(column.type)))
