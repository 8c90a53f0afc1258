"""Searching the messages, and what is kept beside them for people to look at."""

import json
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from itertools import islice
from typing import Any

import sqlalchemy as sa

from integration_hub.errors import DataError
from integration_hub.storage.store import bulk, payloads
from integration_hub.storage.store.messages import CORRECTED, OPEN, UNFINISHED, Message, Outcome, Status
from integration_hub.storage.store.needle import Needle, cases
from integration_hub.storage.store.schema import console
from integration_hub.storage.store.schema.imports import message_payloads, messages, outcomes, staged

_PAGE = 500
_FEW = 2000
_SMALL = 64 << 10  # Payloads that are read a page at a time.
_INDEXED = [("run_id",), ("status", "route"), ("status",), ("route",)]

Condition = sa.ColumnElement[bool]


@dataclass(frozen=True)
class Filter:
    """Every part that is given must hold."""

    ids: Collection[int] = ()
    route: str | None = None
    statuses: Collection[str] = ()
    partner: str | None = None
    company: str | None = None
    reference: str | None = None
    cause: str | None = None  # A part of it.
    parent_id: int | None = None
    since: datetime | None = None
    until: datetime | None = None
    has_held: bool = False  # Held, or with a held document beside parked or waiting ones.
    may_return: bool = False  # If it is cancelled: it has its payload, and no correction has its place.
    number: str | None = None  # As a person has it: a reference, its first or last part, or an ERP number.
    whole_cause: str | None = None
    run_id: str | None = None
    up_to: int | None = None  # The highest id, so that an action spares what came after the person looked.

    def conditions(self) -> Iterator[Condition]:
        yield from self.by_key()
        yield from self.by_column().values()
        yield from self.by_time()
        if self.up_to is not None:
            yield messages.c.id <= self.up_to
        if self.has_held:
            yield (messages.c.status == Status.HELD) | _has_outcome(outcomes.c.status == Status.HELD)
        if self.may_return:
            yield (messages.c.status != Status.CANCELLED) | _may_return()
        if self.cause is not None:
            own, each = (
                table.c.cause.icontains(self.cause, autoescape=True) for table in (messages, outcomes)
            )
            yield own | _has_outcome(each)
        if self.whole_cause is not None:
            yield (messages.c.cause == self.whole_cause) | _has_outcome(outcomes.c.cause == self.whole_cause)

    def by_key(self) -> Iterator[Condition]:
        """The conditions that an index answers with few messages."""
        if self.ids:
            yield messages.c.id.in_(self.ids)
        if self.reference is not None:
            exact = sa.select(outcomes.c.message_id).filter_by(reference=self.reference)
            yield messages.c.id.in_(exact.where(_is_any(outcomes.c.reference, [self.reference])))
        if self.number is not None:
            yield messages.c.id.in_(_with_number(self.number, sa.select(outcomes.c.message_id)))
        if self.parent_id is not None:
            yield messages.c.parent_id == self.parent_id

    def by_column(self) -> dict[str, Condition]:
        names = ("route", "partner", "company", "run_id")
        found = {name: messages.c[name] == value for name in names if (value := vars(self)[name]) is not None}
        return found | ({"status": messages.c.status.in_(self.statuses)} if self.statuses else {})

    def by_time(self) -> Iterator[Condition]:
        if self.since:
            yield messages.c.received_at >= self.since
        if self.until:
            yield messages.c.received_at < self.until


def _has_outcome(condition: Condition) -> Condition:
    return sa.exists().where(outcomes.c.message_id == messages.c.id, condition).correlate(messages)


def _may_return() -> Condition:
    own, other = messages.c, messages.alias().c
    is_corrected = sa.exists().where(other.source == CORRECTED + sa.cast(own.id, sa.Text)).correlate(messages)
    has_payload = payloads.is_kept(message_payloads, sa.func.coalesce(own.parent_id, own.id))
    return has_payload & ~is_corrected


def _is_any(text: sa.ColumnElement[str], spellings: Iterable[str]) -> Condition:
    """In lower case, as the indexes have it."""
    return sa.func.lower(text).in_([sa.func.lower(sa.literal(each, text.type)) for each in spellings])


def _with_number(number: str, found: sa.Select[Any]) -> sa.CompoundSelect[Any]:
    """Narrow `found`, a query of outcomes, to those with this reference, part of one, or ERP number."""
    spellings = cases(number)
    in_parts = found.where(sa.text(console.HAS_PARTS))
    first, last = (sa.literal_column(part, sa.Text) for part in (console.FIRST_PART, console.LAST_PART))
    # A number with a slash of its own, such as 2027/15, is looked up by its end.
    ends = {spelling.rpartition("/")[2] for spelling in spellings}
    whole_end = (outcomes.c.reference.iendswith(f"/{spelling}", autoescape=True) for spelling in spellings)
    return sa.union_all(
        found.where(_is_any(outcomes.c.reference, spellings)),
        found.where(_is_any(outcomes.c.erp_number, spellings), outcomes.c.erp_number.is_not(None)),
        in_parts.where(_is_any(first, spellings)),
        in_parts.where(_is_any(last, ends), sa.or_(*whole_end)),
    )


@dataclass(frozen=True)
class Cause:
    route: str
    status: str
    cause: str
    documents: int  # 0 where whole payloads failed.
    messages: int
    reason_code: str | None = None

    def __str__(self) -> str:
        count, noun = (self.documents, "document") if self.documents else (self.messages, "message")
        return f"{count:,} {noun}{'s' * (count > 1)}: {self.cause}"


def search(
    connection: sa.Connection, wanted: Filter, *, before: Message | None = None, page: int = _PAGE
) -> Iterator[Message]:
    """Newest first, a page at a time."""
    order = messages.c.received_at, messages.c.id
    newest = [column.desc() for column in order]
    query = _planned(connection, wanted).order_by(*newest).limit(page)
    while True:
        start = [sa.tuple_(*order) < (before.received_at, before.id)] if before else []
        ids = connection.scalars(query.where(*start)).all()
        rows = connection.execute(messages.select().where(messages.c.id.in_(ids)).order_by(*newest)).all()
        for row in rows:
            yield (before := Message(*row))
        if len(ids) < page:
            return


def _planned(connection: sa.Connection, wanted: Filter) -> sa.Select[Any]:
    """The ids, by way of the one index that suits. Left alone, a database sorts a million rows for a page.

    If an index gives few messages, those are sorted. Otherwise the index by time is walked, which holds
    what is needed to pass over the others.
    """
    ids, columns = sa.select(messages.c.id), wanted.by_column()
    ways = [[condition] for condition in wanted.by_key()]
    ways += ([columns[name] for name in names] for names in _INDEXED if columns.keys() >= set(names))
    # No database looks into a CASE for an index to use.
    rest = sa.case((sa.and_(sa.true(), *wanted.conditions()), True), else_=False)
    for way in ways:
        if len(few := connection.scalars(ids.where(*way).limit(_FEW + 1)).all()) <= _FEW:
            return ids.where(messages.c.id.in_(few), rest)
    return ids.where(*wanted.by_time(), rest)


def open_on(route: str, partner: str) -> tuple[Filter, Filter]:
    """What a route warns of: its open messages, and those from its connection that no route claims."""
    return Filter(statuses=OPEN, route=route), Filter(statuses=OPEN, route="", partner=partner)


def count(connection: sa.Connection, wanted: Filter) -> int:
    return connection.scalar(sa.select(sa.func.count(messages.c.id)).where(*wanted.conditions())) or 0


def containing(connection: sa.Connection, among: Iterable[Message], text: str) -> Iterator[Message]:
    """Those whose payload has this text, in any letter case. A payload that was removed has none."""
    sought, remaining = Needle(text), iter(among)
    while batch := list(islice(remaining, _PAGE)):
        small = {message.origin_id for message in batch if message.size <= _SMALL}
        owners = sa.select(message_payloads.c.owner_id).where(message_payloads.c.owner_id.in_(small))
        kept = connection.scalars(owners).all()
        loaded = dict(zip(kept, payloads.load(connection, message_payloads, kept), strict=True))
        for message in batch:
            parts: Iterable[bytes] = [loaded.get(message.origin_id, b"")]
            if message.size > _SMALL:
                parts = payloads.parts(connection, message_payloads, message.origin_id)
            with suppress(DataError):
                if sought.is_among(parts):
                    yield message


def documents(connection: sa.Connection, message_id: int, limit: int) -> tuple[list[Outcome], dict[str, int]]:
    """Its first outcomes, those with a problem first, and how many it has of each status."""
    own = outcomes.c.message_id == message_id
    problem = outcomes.c.status.in_(UNFINISHED)
    rows = connection.execute(
        outcomes.select().where(own).order_by(~problem, outcomes.c.position).limit(limit)
    )
    counts = sa.select(outcomes.c.status, sa.func.count()).where(own).group_by(outcomes.c.status)
    return [Outcome(*row) for row in rows], dict(connection.execute(counts).all())


def find_positions(connection: sa.Connection, message: Message, message_filter: Filter) -> set[int] | None:
    """Return the positions of the documents that the filter's cause, reference or number selects.

    Return None if the filter selects the message as a whole.
    """
    positions = sa.select(outcomes.c.position).filter_by(message_id=message.id)
    conditions = []
    if message_filter.reference is not None:
        conditions.append(outcomes.c.reference == message_filter.reference)
    if message_filter.number is not None:
        conditions.append(
            outcomes.c.position.in_(_with_number(message_filter.number, positions.correlate(None)))
        )
    if message_filter.whole_cause not in (None, message.cause):
        conditions.append(outcomes.c.cause == message_filter.whole_cause)
    if message_filter.cause is not None and message_filter.cause.lower() not in (message.cause or "").lower():
        conditions.append(outcomes.c.cause.icontains(message_filter.cause, autoescape=True))
    return set(connection.scalars(positions.where(*conditions))) if conditions else None


def newest_id(connection: sa.Connection) -> int:
    return connection.scalar(sa.select(sa.func.max(messages.c.id))) or 0


def parents(connection: sa.Connection, message_ids: Collection[int]) -> set[int]:
    """Those that have been handed on."""
    return set(
        connection.scalars(sa.select(messages.c.parent_id).where(messages.c.parent_id.in_(message_ids)))
    )


def references(connection: sa.Connection, message_ids: Collection[int]) -> dict[int, str]:
    """For a listing: each message's first reference, and how many more it has."""
    first = sa.func.min(outcomes.c.reference).filter(outcomes.c.position == 1)
    shown = sa.func.coalesce(first, sa.func.min(outcomes.c.reference))
    query = sa.select(outcomes.c.message_id, shown, sa.func.count())
    rows = connection.execute(
        query.where(outcomes.c.message_id.in_(message_ids)).group_by(outcomes.c.message_id)
    )
    return {key: f"{first or ''} +{total - 1}" if total > 1 else first for key, first, total in rows}


def causes(connection: sa.Connection, wanted: Filter) -> list[Cause]:
    """Why messages have not gone through, the most common first."""
    unfinished = messages.c.status.in_(UNFINISHED), *wanted.conditions()
    whole = messages.c.route, messages.c.status, messages.c.cause
    # A retried message keeps its old outcomes until it has had its turn.
    status = sa.case((messages.c.status == Status.WAITING, messages.c.status), else_=outcomes.c.status)
    each = messages.c.route, status.label("shown"), outcomes.c.cause
    queries = [
        sa.select(*whole, sa.literal(0), sa.func.count(), sa.func.max(messages.c.reason_code))
        .where(whole[2].is_not(None))
        .group_by(*whole),
        sa.select(
            *each,
            sa.func.count(),
            sa.func.count(messages.c.id.distinct()),
            sa.func.max(outcomes.c.reason_code),
        )
        .join_from(messages, outcomes)
        .where(each[2].is_not(None), outcomes.c.status.in_(UNFINISHED))
        .group_by(*each),
    ]
    found = [Cause(*row) for query in queries for row in connection.execute(query.where(*unfinished))]
    return sorted(found, key=lambda cause: (-max(cause.documents, cause.messages), cause.route, cause.cause))


def add_staged(
    connection: sa.Connection, stage: int, mapping: str, rows: Sequence[tuple[int, int, str]]
) -> None:
    """Each row is a message's id, a position and a document as JSON."""
    level = {"stage": stage, "mapping": mapping}
    bulk.insert(
        connection, staged, [level | {"message_id": m, "position": p, "content": c} for m, p, c in rows]
    )


def staged_of(connection: sa.Connection, message_id: int) -> dict[str, list[Any]]:
    query = sa.select(staged.c.mapping, staged.c.content).filter_by(message_id=message_id)
    found: dict[str, list[Any]] = {}
    for mapping, content in connection.execute(query.order_by(staged.c.stage, staged.c.position)):
        found.setdefault(mapping, []).append(json.loads(content))
    return found
