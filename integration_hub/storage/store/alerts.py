"""The causes that have been seen, and the notices that each channel has still to be sent."""

from collections.abc import Collection, Iterable
from datetime import datetime
from typing import NamedTuple

import sqlalchemy as sa

from integration_hub.storage.store import bulk
from integration_hub.storage.store.schema.operations import alerts, channels, notices
from integration_hub.storage.store.upserts import upsert


class Alert(NamedTuple):
    key: str
    subject: str
    kind: str
    link: str | None
    news: str
    since: datetime
    seen_at: datetime
    told_at: datetime | None = None
    gone_at: datetime | None = None


class Notice(NamedTuple):
    event: str  # alert, recovery or test.
    key: str
    subject: str
    kind: str
    text: str
    link: str | None
    since: datetime
    at: datetime


class ChannelState(NamedTuple):
    name: str
    not_before: datetime
    error: str | None = None
    failing_since: datetime | None = None


def seen(connection: sa.Connection) -> dict[str, Alert]:
    return {row.key: Alert(*row) for row in connection.execute(alerts.select())}


def put(connection: sa.Connection, alert: Alert) -> None:
    upsert(connection, alerts, alert._asdict())


def forget(connection: sa.Connection, key: str) -> None:
    connection.execute(alerts.delete().filter_by(key=key))


def queue(connection: sa.Connection, channel: str, added: Iterable[Notice]) -> None:
    bulk.insert(connection, notices, [notice._asdict() | {"channel": channel} for notice in added])


def queued(connection: sa.Connection, channel: str, limit: int) -> dict[int, Notice]:
    """Oldest first, by id."""
    query = notices.select().filter_by(channel=channel).order_by(notices.c.id).limit(limit)
    return {row.id: Notice(*row[2:]) for row in connection.execute(query)}


def unqueue(connection: sa.Connection, ids: Collection[int]) -> None:
    connection.execute(notices.delete().where(notices.c.id.in_(ids)))


def channels_owed(connection: sa.Connection) -> set[str]:
    return set(connection.scalars(sa.select(notices.c.channel).distinct()))


def channel_states(connection: sa.Connection) -> dict[str, ChannelState]:
    return {row.name: ChannelState(*row) for row in connection.execute(channels.select())}


def put_channel(connection: sa.Connection, state: ChannelState) -> None:
    upsert(connection, channels, state._asdict())
