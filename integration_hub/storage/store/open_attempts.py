"""Attempts that have begun and not ended. They outlive a process that dies, and tell what it was doing."""

from datetime import datetime
from typing import NamedTuple

import sqlalchemy as sa

from integration_hub.storage.store.schema.imports import open_attempts, outcomes
from integration_hub.storage.store.upserts import upsert

_FIND = open_attempts.select().filter_by(route=sa.bindparam("route"))
_END = open_attempts.delete().filter_by(route=sa.bindparam("route"))


class OpenAttempt(NamedTuple):
    route: str
    last_id: int  # The batch is the route's waiting messages up to this one.
    begun: int  # How often in a row, without an end.
    began_at: datetime
    alone_id: int | None = None  # The message of the batch that is being tried by itself.
    swellings: int = 0  # How often in a row it took much memory, and got no further.
    reached: int = 0  # The most documents of it that any of those tries decided.


def find(connection: sa.Connection, route: str) -> OpenAttempt | None:
    row = connection.execute(_FIND, {"route": route}).first()
    return OpenAttempt(*row) if row else None


def save(connection: sa.Connection, route: str, attempt: OpenAttempt | None) -> None:
    if attempt:
        upsert(connection, open_attempts, attempt._asdict())
    else:
        connection.execute(_END, {"route": route})


def decided(connection: sa.Connection, message_id: int) -> int:
    """How many documents the message's last attempt got through."""
    return connection.scalar(sa.select(sa.func.count()).where(outcomes.c.message_id == message_id)) or 0
