"""How far each polled API has been read. A cursor commits with the messages that it covers."""

from collections.abc import Iterable, Mapping
from itertools import batched

import sqlalchemy as sa

from integration_hub.storage.store import bulk
from integration_hub.storage.store.schema.imports import cursors
from integration_hub.storage.store.upserts import upsert

_NAMES_PER_STATEMENT = 500


def get(connection: sa.Connection, name: str) -> str | None:
    value: str | None = connection.scalar(sa.select(cursors.c.value).where(cursors.c.name == name))
    return value


def get_by_prefix(connection: sa.Connection, prefix: str) -> dict[str, str]:
    # SQLite's LIKE would ignore letter case.
    query = cursors.select().where(sa.func.substr(cursors.c.name, 1, len(prefix)) == prefix)
    return {name.removeprefix(prefix): value for name, value in connection.execute(query)}


def put_all(connection: sa.Connection, values: Mapping[str, str]) -> None:
    delete(connection, values)
    bulk.insert(connection, cursors, [{"name": name, "value": value} for name, value in values.items()])


def delete(connection: sa.Connection, names: Iterable[str]) -> None:
    for name_batch in batched(names, _NAMES_PER_STATEMENT):
        connection.execute(cursors.delete().where(cursors.c.name.in_(name_batch)))


def put(connection: sa.Connection, name: str, value: str) -> None:
    upsert(connection, cursors, {"name": name, "value": value})
