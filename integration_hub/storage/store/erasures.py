"""Erases finished messages, deliveries and events, but for what stops duplicates."""

from collections.abc import Collection, Iterator, Sequence

import sqlalchemy as sa

from integration_hub.storage.store import counts, expiry
from integration_hub.storage.store.needle import Needle
from integration_hub.storage.store.schema.exports import (
    deliveries,
    delivery_documents,
    export_events,
    export_runs,
)
from integration_hub.storage.store.schema.imports import messages, outcomes
from integration_hub.storage.store.schema.operations import last_runs, notices
from integration_hub.storage.store.traces import rows_with

ERASED = "(erased)"
_AT_ONCE = 500
# Errors and warnings may quote a payload, and outlive it.
_MENTIONS = (last_runs.c.error, last_runs.c.warning, notices.c.text, export_runs.c.message)


def batches(ids: Collection[int]) -> Iterator[list[int]]:
    ordered = sorted(ids)
    return (ordered[start : start + _AT_ONCE] for start in range(0, len(ordered), _AT_ONCE))


def family(connection: sa.Connection, message_ids: Collection[int]) -> set[int]:
    """The messages that own these ones' payloads, with all that correct them or that they correct."""
    own, firsts = messages.c, set[int]()
    for some in batches(message_ids):
        first = sa.func.coalesce(own.corrects_id, own.parent_id, own.id)
        firsts.update(connection.scalars(sa.select(first).where(own.id.in_(some))))
    corrections = sa.select(own.id, own.corrects_id).where(
        own.corrects_id.is_not(None), own.parent_id.is_(None)
    )
    return firsts | {row.id for row in connection.execute(corrections) if row.corrects_id in firsts}


def erase_messages(connection: sa.Connection, ids: Sequence[int], needle: Needle) -> list[int]:
    """Returns those that had ended. The others stay whole."""
    settled = sa.select(messages.c.id).where(messages.c.id.in_(ids), expiry.message_is_settled())
    ids = list(connection.scalars(settled.with_for_update()))
    expiry.remove_message_payloads(connection, ids)
    everyone = expiry.with_children(ids)
    own = outcomes.c.message_id.in_(everyone)
    _blank(connection, needle, outcomes.c.reference, own)
    connection.execute(outcomes.update().where(own).values(reason=None, cause=None, partner_reason=None))
    bare = messages.update().values(
        properties={}, reason="It was erased on request.", cause=None, partner_reason=None
    )
    connection.execute(bare.where(messages.c.id.in_(everyone)))
    return ids


def erase_deliveries(connection: sa.Connection, ids: Sequence[int], needle: Needle) -> list[int]:
    settled = sa.select(deliveries.c.id).where(deliveries.c.id.in_(ids), expiry.delivery_is_settled())
    ids = list(connection.scalars(settled.with_for_update()))
    expiry.remove_delivery_payloads(connection, ids)
    own = delivery_documents.c.delivery_id.in_(ids)
    for column in (delivery_documents.c.key, delivery_documents.c.refusal):
        _blank(connection, needle, column, own)
    erased = deliveries.update().values(reason="It was erased on request.")
    connection.execute(erased.where(deliveries.c.id.in_(ids)))
    return ids


def erase_events(connection: sa.Connection, ids: Sequence[int], needle: Needle) -> list[int]:
    """An unfinished one keeps the ERP's key, without which its document could not be sent."""
    own = export_events.c.id.in_(ids)
    ended = export_events.c.status.not_in(counts.EVENTS.unfinished)
    _blank(connection, needle, export_events.c.key, own, ended)
    for column in (export_events.c.reason, export_events.c.body):
        _blank(connection, needle, column, own)
    return list(ids)


def count_mentions(connection: sa.Connection, needle: Needle) -> int:
    return sum(len(rows_with(connection, needle, each.table.primary_key, [each.name])) for each in _MENTIONS)


def erase_mentions(connection: sa.Connection, needle: Needle) -> None:
    for column in _MENTIONS:
        _blank(connection, needle, column)


def _blank(
    connection: sa.Connection, needle: Needle, column: sa.Column[str], *conditions: sa.ColumnElement[bool]
) -> None:
    keys = list(column.table.primary_key)
    if rows := rows_with(connection, needle, keys, [column.name], *conditions):
        names = [f"own_{key.name}" for key in keys]
        same = (key == sa.bindparam(name) for key, name in zip(keys, names, strict=True))
        blank = column.table.update().where(*same).values({column: ERASED})
        connection.execute(blank, [dict(zip(names, row, strict=True)) for row in rows])
