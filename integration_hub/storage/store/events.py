"""Events that ask an export route to send a document, and the webhooks that bring some of them."""

import secrets
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime
from enum import StrEnum
from itertools import batched
from typing import Any

import sqlalchemy as sa

from integration_hub.storage.store.schema.exports import export_events, subscriptions


class Status(StrEnum):
    WAITING = "waiting"
    DONE = "done"  # Its document is in a delivery.
    SKIPPED = "skipped"  # There was nothing to send.
    PARKED = "parked"


@dataclass(frozen=True, kw_only=True)
class Event:
    id: int = 0
    route: str
    company: str = ""
    key: str = ""  # For a collection, the filter that finds its documents.
    change: str = "created"  # Or updated, deleted or collection.
    status: str = Status.WAITING
    reason: str | None = None
    body: str | None = None  # What came, if it could not be understood.
    delivery_id: int | None = None
    received_at: datetime = field(default_factory=lambda: datetime.now(UTC))


def add(connection: sa.Connection, events: Iterable[Event]) -> None:
    if rows := [{name: value for name, value in vars(event).items() if name != "id"} for event in events]:
        connection.execute(export_events.insert(), rows)


def update(connection: sa.Connection, events: Collection[Event], /, **changes: Any) -> None:
    for ids in batched([event.id for event in events], 10_000):
        connection.execute(export_events.update().where(export_events.c.id.in_(ids)).values(changes))


def search(
    connection: sa.Connection, /, *, limit: int | None = None, oldest_first: bool = False, **equal: Any
) -> list[Event]:
    """Keywords name columns, and None matches anything."""
    query = export_events.select().filter_by(
        **{name: value for name, value in equal.items() if value is not None}
    )
    order = export_events.c.id if oldest_first else export_events.c.id.desc()
    return [Event(**row) for row in connection.execute(query.order_by(order).limit(limit)).mappings()]


def subscribed(connection: sa.Connection, route: str | None = None) -> Sequence[sa.Row[Any]]:
    query = subscriptions.select()
    return connection.execute(query.filter_by(route=route) if route else query).all()


def subscription(connection: sa.Connection, route: str, company: str, entity: str) -> sa.Row[Any]:
    """Makes the row, with its secret, if there is none."""
    key = {"route": route, "company": company, "entity": entity}
    query = subscriptions.select().filter_by(**key)
    if connection.execute(query).first() is None:
        connection.execute(subscriptions.insert().values(client_state=secrets.token_urlsafe(32), **key))
    return connection.execute(query).one()


def renewed(connection: sa.Connection, row: sa.Row[Any], **changes: Any) -> None:
    connection.execute(subscriptions.update().filter_by(client_state=row.client_state).values(changes))
