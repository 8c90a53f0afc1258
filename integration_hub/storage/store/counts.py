"""Counts and latest times for each route, at a cost that does not grow with the store."""

from collections import Counter
from collections.abc import Collection, Iterator
from datetime import datetime, timedelta
from typing import Any, NamedTuple

import sqlalchemy as sa
from sqlalchemy.dialects import postgresql, sqlite

from integration_hub.storage.store import Store, cursors, deliveries, events, messages
from integration_hub.storage.store.schema import exports, imports
from integration_hub.storage.store.schema.operations import hourly_counts

_HOUR = timedelta(hours=1)
_UNCOMMITTED = timedelta(seconds=10)  # A row is stamped before it commits.
_FOLD_AT = 2_000  # Rows that are worth counting once and not on every call.

Counts = Counter[tuple[str, str]]  # By route and status.


class Log(NamedTuple):
    table: sa.Table
    unfinished: Collection[str]
    came: str  # The column that says when.


MESSAGES = Log(imports.messages, messages.UNFINISHED, "received_at")
DELIVERIES = Log(exports.deliveries, (deliveries.Status.HELD, *deliveries.OPEN), "created_at")
EVENTS = Log(exports.export_events, (events.Status.WAITING, events.Status.PARKED), "received_at")


class Pile(NamedTuple):
    """The unfinished rows of one route that have one status."""

    route: str
    status: str
    total: int
    oldest: datetime
    newest_id: int
    reason: str | None  # The newest one's.


def piles(connection: sa.Connection, log: Log, routes: Collection[str] | None = None) -> list[Pile]:
    """Events have no index that starts with the status, so they need `routes`."""
    own, first, last = log.table.c, log.table.alias(), log.table.alias()
    ends = sa.func.min(own.id).label("first"), sa.func.max(own.id).label("last")
    query = sa.select(own.route, own.status, sa.func.count().label("total"), *ends)
    query = query.where(own.status.in_(log.unfinished)).group_by(own.status, own.route)
    if log is DELIVERIES:
        query = query.where(own.finished_at.is_(None))
    found = (query if routes is None else query.where(own.route.in_(routes))).subquery()
    whole = (
        sa.select(found.c.route, found.c.status, found.c.total, first.c[log.came], last.c.id, last.c.reason)
        .join_from(found, first, first.c.id == found.c.first)
        .join_from(found, last, last.c.id == found.c.last)
    )
    return [Pile(*row) for row in connection.execute(whole)]


def latest(
    connection: sa.Connection, log: Log, routes: Collection[str], column: str, status: str | None = None
) -> dict[str, datetime]:
    """A time of each route's newest row, by one step into an index for each route."""
    each = sa.func.json_each if connection.dialect.name == "sqlite" else sa.func.json_array_elements_text
    named = each(sa.bindparam("routes", list(routes), type_=sa.JSON)).table_valued("value")
    own = log.table.c
    # As a range and in the index's order, or PostgreSQL would walk back through every route's ids.
    same = [own.route.between(named.c.value, named.c.value), *([own.status == status] if status else [])]
    if connection.dialect.name == "sqlite":
        same[0] = own.route == named.c.value
    if log is DELIVERIES:
        same.append(own.mode != deliveries.COPY)
    newest = sa.select(own[column]).where(*same).order_by(own.route.desc(), own.id.desc()).limit(1)
    rows = connection.execute(sa.select(named.c.value, newest.correlate(named).scalar_subquery()))
    return {route: time for route, time in rows if time}


def finished(store: Store, log: Log, now: datetime) -> Counts:
    """What ended in this hour and the 23 before it.

    Rows are counted once, into hourly totals, by whichever call first finds many uncounted. So imports
    keep no counter, and a call reads the totals and only the rows since.
    """
    start = _hour(now) - 23 * _HOUR
    hours = hourly_counts.c
    totals = sa.select(hours.route, hours.status, sa.cast(sa.func.sum(hours.total), sa.BigInteger))
    totals = totals.where(hours.log == log.table.name, hours.hour >= start).group_by(
        hours.route, hours.status
    )
    with store.reading() as connection:
        mark = cursors.get(connection, _mark_name(log))
        counts = _counts(connection, totals)
        if cursors.get(connection, _mark_name(log)) != mark:  # Another call has added to them meanwhile.
            return finished(store, log, now)
        since = max(start, datetime.fromisoformat(mark)) if mark else start
        until = max(since, now - _UNCOMMITTED)
        if not _are_many(connection, log, since, until):
            until = since
        settled = {_hour(low): _ended(connection, log, low, high) for low, high in _spans(since, until)}
        counts.update(_ended(connection, log, until, now + _HOUR))
    for some in settled.values():
        counts.update(some)
    if any(settled.values()):
        _fold(store, log, settled, mark, until, start)
    return Counter({key: total for key, total in counts.items() if key[1] not in log.unfinished})


def _fold(
    store: Store,
    log: Log,
    settled: dict[datetime, Counts],
    mark: str | None,
    until: datetime,
    start: datetime,
) -> None:
    rows = [
        {"log": log.table.name, "route": route, "status": status, "hour": hour, "total": total}
        for hour, some in settled.items()
        for (route, status), total in some.items()
    ]
    with store.lock("counts") as lease, lease.transaction() as connection:
        if cursors.get(connection, _mark_name(log)) == mark:
            insert = (sqlite if connection.dialect.name == "sqlite" else postgresql).insert(hourly_counts)
            more = {"total": hourly_counts.c.total + insert.excluded.total}
            keys = hourly_counts.primary_key
            connection.execute(insert.on_conflict_do_update(index_elements=keys, set_=more), rows)
            connection.execute(hourly_counts.delete().where(hourly_counts.c.hour < start))
            cursors.put(connection, _mark_name(log), until.isoformat())


def _are_many(connection: sa.Connection, log: Log, low: datetime, high: datetime) -> bool:
    ended = log.table.c.finished_at
    query = sa.select(ended).where(ended >= low, ended < high).order_by(ended)
    return connection.scalar(query.offset(_FOLD_AT - 1).limit(1)) is not None


def _ended(connection: sa.Connection, log: Log, low: datetime, high: datetime) -> Counts:
    own = log.table.c
    query = sa.select(own.route, own.status, sa.func.count()).group_by(own.route, own.status)
    return _counts(connection, query.where(own.finished_at >= low, own.finished_at < high))


def _counts(connection: sa.Connection, query: sa.Select[*tuple[Any, ...]]) -> Counts:
    return Counter({(route, status): total for route, status, total in connection.execute(query)})


def _spans(low: datetime, end: datetime) -> Iterator[tuple[datetime, datetime]]:
    while low < end:
        yield low, (low := min(_hour(low) + _HOUR, end))


def _hour(time: datetime) -> datetime:
    return time.replace(minute=0, second=0, microsecond=0)


def _mark_name(log: Log) -> str:
    return f"counted:{log.table.name}"
