"""What the store does, and goes on knowing, once it has come back from a backup."""

from collections.abc import Iterable, Sequence
from datetime import UTC, datetime
from typing import Any, NamedTuple

import sqlalchemy as sa

from integration_hub.storage.store import schema
from integration_hub.storage.store.inbound.claims import ActionState
from integration_hub.storage.store.inbound.decisions import DecisionType
from integration_hub.storage.store.schema.exports import deliveries, export_runs, pauses, subscriptions
from integration_hub.storage.store.schema.imports import claims, decisions, messages, open_attempts, restores
from integration_hub.storage.store.upserts import upsert

# Ids skip more than the lost store can have given out: a million, and a hundred for each second.
_SKIPPED, _SKIPPED_A_SECOND = 1_000_000, 100
_MOST_IDS = 2**32

_LATEST = restores.select().order_by(restores.c.at.desc()).limit(1)


class Restore(NamedTuple):
    at: datetime
    last_message_id: int  # Messages up to this one were in the backup.


def latest(connection: sa.Connection) -> Restore | None:
    row = connection.execute(_LATEST).first()
    return Restore(*row) if row else None


def last_work(connection: sa.Connection) -> datetime | None:
    """The store remembers nothing later, so the backup is at least this new."""
    times = (messages.c.received_at, messages.c.finished_at, export_runs.c.started_at)
    return max(filter(None, (connection.scalar(sa.select(sa.func.max(at))) for at in times)), default=None)


def last_received(connection: sa.Connection) -> Sequence[sa.Row[*tuple[Any, ...]]]:
    """Each source's newest message. No one time serves all, as a source may have had older ones waiting."""
    own = messages.c
    newest = sa.select(sa.func.max(own.id)).filter_by(parent_id=None, corrects_id=None).group_by(own.source)
    query = sa.select(own.source, own.transport_id, own.received_at).where(own.id.in_(newest))
    return connection.execute(query.order_by(own.source)).all()


def record(connection: sa.Connection) -> None:
    """Withdraws all that the lost time may have overtaken."""
    now, known_until = datetime.now(UTC), last_work(connection)
    last_id = connection.scalar(sa.select(sa.func.max(messages.c.id))) or 0
    connection.execute(restores.insert().values(at=now, last_message_id=last_id))
    lost = max((now - (known_until or now)).total_seconds(), 0)
    for table in (messages, deliveries):
        _skip_ids(connection, table, _SKIPPED + int(lost * _SKIPPED_A_SECOND))
    for statement in (
        schema.locks.delete(),  # A worker that is left over then holds no fence.
        open_attempts.delete(),
        schema.console.sign_ins.delete(),  # Some have been ended since.
        decisions.delete().filter_by(decision_type=DecisionType.APPROVE),
        claims.update().filter_by(action_state=ActionState.DUE).values(action_state=ActionState.UNKNOWN),
        claims.update().where(claims.c.unknown_since.is_not(None)).values(unknown_since=None),
        subscriptions.update().values(url=None),
    ):
        connection.execute(statement)


def _skip_ids(connection: sa.Connection, table: sa.Table, count: int) -> None:
    name = {"name": table.name}
    if connection.dialect.name == "sqlite":
        last = connection.scalar(
            sa.text("delete from sqlite_sequence where name = :name returning seq"), name
        )
        skip = "insert into sqlite_sequence values (:name, :id)"
    else:
        last = connection.scalar(sa.text("select nextval(pg_get_serial_sequence(:name, 'id'))"), name)
        skip = "select setval(pg_get_serial_sequence(:name, 'id'), :id)"
    last = last or 0
    connection.execute(sa.text(skip), name | {"id": last + min(count, (_MOST_IDS - last) // 4)})


def pause(connection: sa.Connection, routes: Iterable[str]) -> None:
    for route in routes:
        upsert(connection, pauses, {"route": route, "since": datetime.now(UTC), "resumed_at": None})


def resume(connection: sa.Connection, route: str) -> None:
    connection.execute(pauses.update().filter_by(route=route).values(resumed_at=datetime.now(UTC)))


def paused(connection: sa.Connection) -> dict[str, datetime]:
    """Each paused route, and since when."""
    query = sa.select(pauses.c.route, pauses.c.since).filter_by(resumed_at=None).order_by(pauses.c.route)
    return dict(connection.execute(query).all())


def predates_resuming(connection: sa.Connection, route: str, message_id: int) -> bool:
    """Whether a message was in the backup, or came while partners were sending their old ones again."""
    if not (pause := connection.execute(pauses.select().filter_by(route=route)).first()):
        return False
    received_at = connection.scalar(sa.select(messages.c.received_at).filter_by(id=message_id))
    return pause.resumed_at is None or bool(received_at <= pause.resumed_at)
