"""Adding or replacing a row in one statement, which no other writer can come between."""

from collections.abc import Mapping
from functools import cache
from typing import Any

import sqlalchemy as sa


def upsert(connection: sa.Connection, table: sa.Table, row: Mapping[str, Any]) -> None:
    connection.execute(_statement(table), dict(row))


@cache
def _statement(table: sa.Table) -> sa.TextClause:
    """As text, since SQLAlchemy compiles its own upserts anew for each call."""
    names = [column.name for column in table.columns]
    changes = [f"{column.name} = excluded.{column.name}" for column in table.c if not column.primary_key]
    return sa.text(
        f"insert into {table.name} ({', '.join(names)}) values (:{', :'.join(names)})"
        f" on conflict ({', '.join(table.primary_key.columns.keys())}) do update set {', '.join(changes)}"
    ).bindparams(*(sa.bindparam(column.name, type_=column.type) for column in table.columns))
