"""What the alerts sensor leaves in the store, by which others see that Dagster's daemon has stopped."""

import json
from collections.abc import Iterable
from datetime import datetime

import sqlalchemy as sa

from integration_hub.storage.store import cursors

_BEAT = "alerts:heartbeat"
_AWAITED = "alerts:awaited"
_WATCHED = "alerts:watched"


def beat(connection: sa.Connection, now: datetime) -> None:
    cursors.put(connection, _BEAT, now.isoformat())


def last_beat(connection: sa.Connection) -> datetime | None:
    return _time(connection, _BEAT)


def begin_watch(connection: sa.Connection, now: datetime) -> None:
    """So that a daemon that never starts is missed too."""
    cursors.put(connection, _WATCHED, now.isoformat())


def quiet_since(connection: sa.Connection) -> datetime | None:
    return last_beat(connection) or _time(connection, _WATCHED)


def _time(connection: sa.Connection, name: str) -> datetime | None:
    text = cursors.get(connection, name)
    return datetime.fromisoformat(text) if text else None


def awaited(connection: sa.Connection) -> dict[str, datetime]:
    """Since when the hub has waited for each subject: the start of a silence that nothing came before."""
    stored = json.loads(cursors.get(connection, _AWAITED) or "{}")
    return {subject: datetime.fromisoformat(text) for subject, text in stored.items()}


def note_awaited(connection: sa.Connection, subjects: Iterable[str], now: datetime) -> None:
    before = awaited(connection)
    if (after := {subject: before.get(subject, now) for subject in subjects}) != before:
        cursors.put(connection, _AWAITED, json.dumps(after, default=datetime.isoformat))
