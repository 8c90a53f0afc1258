"""What retention removes from the store, and what it must leave."""

import time
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime
from itertools import accumulate
from typing import Any

import sqlalchemy as sa

from integration_hub.storage.store import Store, counts, payloads
from integration_hub.storage.store.deliveries import COPY, SENT, Status
from integration_hub.storage.store.events import Status as EventStatus
from integration_hub.storage.store.schema.console import actions, sign_ins
from integration_hub.storage.store.schema.exports import (
    deliveries,
    delivery_documents,
    delivery_payloads,
    export_events,
    export_runs,
)
from integration_hub.storage.store.schema.imports import (
    claims,
    ledger,
    message_payloads,
    messages,
    outcomes,
    staged,
)
from integration_hub.storage.store.schema.operations import last_runs, notices

_ROWS, _BYTES = 500, 16 << 20  # In one transaction.

Condition = sa.ColumnElement[bool]
Removal = Callable[[sa.Connection, Sequence[Any]], object]


@dataclass(frozen=True)
class Rule:
    name: str  # Of what it removes.
    key: sa.Column[Any]
    due: Condition
    remove: Removal | None = None  # By default, the rows are deleted.
    size: sa.Column[int] | None = None

    def count(self, store: Store) -> int:
        with store.reading() as connection:
            return connection.scalar(sa.select(sa.func.count(self.key)).where(self.due)) or 0

    def apply(self, store: Store) -> int:
        total = 0
        for batch in self._batches(store):
            with store.transaction() as connection:
                began = time.monotonic()
                # Asked again, since a person may have put one back in line.
                still = sa.select(self.key).where(self.key.in_(batch), self.due).with_for_update()
                keys = connection.scalars(still).all()
                if self.remove:
                    self.remove(connection, keys)
                else:
                    connection.execute(self.key.table.delete().where(self.key.in_(keys)))
            total += len(keys)
            time.sleep(min(time.monotonic() - began, 0.1))  # SQLite's waiting writers only poll.
        return total

    def _batches(self, store: Store) -> Iterator[list[Any]]:
        size = sa.literal(0) if self.size is None else self.size
        query = rest = sa.select(self.key, size).where(self.due).order_by(self.key).limit(_ROWS)
        while True:
            with store.reading() as connection:
                rows = connection.execute(rest).all()
            if not rows:
                return
            fitting = sum(total <= _BYTES for total in accumulate(row[1] for row in rows))
            yield (batch := [row[0] for row in rows[: fitting or 1]])
            rest = query.where(self.key > batch[-1])


def message_is_settled(before: datetime | None = None) -> Condition:
    """It has ended, and so has each message that shares its payload."""

    def has_ended(own: Any) -> Condition:
        ended: Condition = own.status.not_in(counts.MESSAGES.unfinished)
        return ended & (sa.func.coalesce(own.finished_at, own.received_at) < before) if before else ended

    child = messages.alias().c
    return has_ended(messages.c) & ~sa.exists().where(child.parent_id == messages.c.id, ~has_ended(child))


def delivery_is_settled(before: datetime | None = None) -> Condition:
    own = deliveries.c
    ended = own.status.not_in(counts.DELIVERIES.unfinished) & ~own.unmarked
    return ended & (sa.func.coalesce(own.finished_at, own.created_at) < before) if before else ended


def event_awaits_delivery() -> Condition:
    """A delivery that is refused after all parks its events."""
    return sa.exists().where(deliveries.c.id == export_events.c.delivery_id, ~delivery_is_settled())


def with_children(message_ids: Collection[int]) -> sa.Select[Any]:
    return sa.select(messages.c.id).where(
        messages.c.id.in_(message_ids) | messages.c.parent_id.in_(message_ids)
    )


def remove_message_payloads(connection: sa.Connection, ids: Sequence[int]) -> None:
    """Remove the payloads, and the values mapped from them: staged rows, plans and the bases of claims."""
    payloads.remove(connection, message_payloads, ids)
    family_ids = with_children(ids)
    connection.execute(staged.delete().where(staged.c.message_id.in_(family_ids)))
    has_plan = outcomes.c.message_id.in_(family_ids), outcomes.c.plan.is_not(None)
    connection.execute(outcomes.update().where(*has_plan).values(plan=None))
    connection.execute(
        claims.update()
        .where(claims.c.message_id.in_(family_ids))
        .values(base=None, rollback=None, held_base=None)
    )
    # A root's ledger is needed while the root or a correction of it has a payload to try again.
    root_ids = sa.select(sa.func.coalesce(messages.c.corrects_id, messages.c.id)).where(
        messages.c.id.in_(ids)
    )
    has_correction = sa.exists().where(
        messages.c.corrects_id == ledger.c.root_id, payloads.is_kept(message_payloads, messages.c.id)
    )
    has_payload = sa.exists().where(message_payloads.c.owner_id == ledger.c.root_id)
    connection.execute(ledger.delete().where(ledger.c.root_id.in_(root_ids), ~has_payload, ~has_correction))


def remove_delivery_payloads(connection: sa.Connection, ids: Sequence[int]) -> None:
    payloads.remove(connection, delivery_payloads, ids)
    own = delivery_documents.c.delivery_id.in_(ids), delivery_documents.c.fields.is_not(None)
    connection.execute(delivery_documents.update().where(*own).values(fields=None))


def payload_rules(before: datetime) -> Iterator[Rule]:
    due = payloads.is_kept(message_payloads, messages.c.id) & message_is_settled(before)
    yield Rule("message payloads", messages.c.id, due, remove_message_payloads, messages.c.size)
    due = payloads.is_kept(delivery_payloads, deliveries.c.id) & _delivery_is_over(before)
    yield Rule("delivery payloads", deliveries.c.id, due, remove_delivery_payloads, deliveries.c.size)
    event = export_events.c
    due = event.status.not_in(counts.EVENTS.unfinished) & (event.received_at < before)
    yield Rule("events", event.id, due & ~event_awaits_delivery())


def log_rules(before: datetime) -> Iterator[Rule]:
    own, later = messages.c, messages.alias().c
    # A redelivery is known by the last payload under its transport id, or by its transport's version.
    is_overtaken = own.transport_version.is_(None) & sa.exists().where(
        later.source == own.source, later.transport_id == own.transport_id, later.edition > own.edition
    )
    has_details = sa.or_(
        sa.exists().where(outcomes.c.message_id == own.id),
        sa.exists().where(later.parent_id == own.id),
        own.reason.is_not(None),
        sa.cast(own.properties, sa.Text) != "{}",
    )
    over = own.parent_id.is_(None) & message_is_settled(before)
    yield Rule("details of messages", own.id, over & has_details, _strip_messages, own.size)
    yield Rule("messages", own.id, over & is_overtaken)
    due = _delivery_is_over(before) & ~_steers_later_ones()
    yield Rule("deliveries", deliveries.c.id, due, size=deliveries.c.size)
    yield Rule("export log entries", export_runs.c.id, export_runs.c.started_at < before)
    yield Rule("actions", actions.c.id, (actions.c.at < before) & (actions.c.action != "erase"))


def upkeep_rules(now: datetime, channels: Collection[str]) -> Iterator[Rule]:
    yield Rule("expired sign-ins", sign_ins.c.digest, sign_ins.c.expires_at < now)
    yield Rule("notices for removed channels", notices.c.id, notices.c.channel.not_in(channels))


def runs_in_use(connection: sa.Connection) -> set[str]:
    """The last Dagster run of each route and company, and those to which unfinished work links."""
    queries = [
        sa.select(log.table.c.run_id).where(log.table.c.status.in_(log.unfinished))
        for log in (counts.MESSAGES, counts.DELIVERIES)
    ]
    return set(filter(None, connection.scalars(sa.union(sa.select(last_runs.c.run_id), *queries))))


def _strip_messages(connection: sa.Connection, ids: Sequence[int]) -> None:
    remove_message_payloads(connection, ids)  # Before the children go, whose claims have bases too.
    connection.execute(messages.delete().where(messages.c.parent_id.in_(ids)))
    connection.execute(outcomes.delete().where(outcomes.c.message_id.in_(ids)))
    connection.execute(
        messages.update()
        .where(messages.c.id.in_(ids))
        .values(properties={}, reason=None, cause=None, partner_reason=None)
    )


def _delivery_is_over(before: datetime) -> Condition:
    event = export_events.c
    has_parked = sa.exists().where(event.delivery_id == deliveries.c.id, event.status == EventStatus.PARKED)
    return delivery_is_settled(before) & ~has_parked


def _steers_later_ones() -> Condition:
    """It gives the next counter, a full export's usual size, a taken name, or the sign of a live route."""
    own, other = deliveries.c, deliveries.alias().c
    sibling = (
        other.route == own.route,
        other.company == own.company,
        other.status.in_(SENT),
        other.mode != COPY,
    )
    is_counted_past = sa.exists().where(*sibling, other.counter > own.counter)
    is_last_full = (own.mode == "full") & ~sa.exists().where(
        *sibling, other.mode == "full", other.parameters == own.parameters, other.id > own.id
    )
    shares_name = (own.kind == "file") & ~own.overwrite
    shares_name &= sa.exists().where(other.wanted_name == own.wanted_name, other.id != own.id)
    is_only_sign = (own.status == Status.BASELINE) & ~sa.exists().where(*sibling)
    return is_only_sign | (own.status.in_(SENT) & (~is_counted_past | is_last_full | shares_name))
