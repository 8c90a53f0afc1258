"""Operators' decisions about single documents, which the next attempts on their message obey."""

from collections.abc import Collection, Sequence
from enum import StrEnum
from typing import NamedTuple

import sqlalchemy as sa

from integration_hub.storage.store import bulk
from integration_hub.storage.store.schema.imports import decisions, outcomes


class DecisionType(StrEnum):
    APPROVE = "approve"  # Execute the plan with `plan_digest`, and no other.
    CANCEL = "cancel"  # Never write the document.
    SELECT = "select"  # Limit the attempt to the selected documents and those that are waiting.


class Decision(NamedTuple):
    message_id: int
    decision_type: str
    position: int | None  # None for a message without documents, or for a cancellation that was inherited.
    plan_digest: str | None = None
    # These find a cancelled document again after a correction or a mapping edit.
    identity: str | None = None
    checksum: str | None = None
    snapshot_id: int | None = None
    document_count: int | None = None


def find_decisions(connection: sa.Connection, message_ids: Collection[int]) -> dict[int, list[Decision]]:
    by_message: dict[int, list[Decision]] = {}
    query = sa.select(*decisions.c[Decision._fields])
    for row in connection.execute(
        query.where(bulk.is_among(connection, decisions.c.message_id, message_ids))
    ):
        by_message.setdefault(row.message_id, []).append(Decision(*row))
    return by_message


def add_decisions(connection: sa.Connection, added: Sequence[Decision]) -> None:
    bulk.insert_named(connection, decisions, added)


def delete_decisions(
    connection: sa.Connection,
    message_ids: Collection[int],
    decision_types: Collection[DecisionType],
    positions: Collection[int] | None = None,
) -> None:
    conditions: list[sa.ColumnElement[bool]] = [
        decisions.c.message_id.in_(message_ids),
        decisions.c.decision_type.in_(decision_types),
    ]
    if positions is not None:
        conditions.append(bulk.is_among(connection, decisions.c.position, positions))
    connection.execute(decisions.delete().where(*conditions))


def is_selected(position: sa.ColumnElement[int] | None = None) -> sa.ColumnElement[bool]:
    """Build the condition that an outcome's message has a selection, or one that includes `position`."""
    conditions = [
        decisions.c.message_id == outcomes.c.message_id,
        decisions.c.decision_type == DecisionType.SELECT,
    ]
    if position is not None:
        conditions.append(decisions.c.position == position)
    return sa.exists().where(*conditions).correlate(outcomes)


def expire_decisions(connection: sa.Connection, message_ids: Collection[int]) -> None:
    """Delete approvals and selections after an attempt, except those of documents that are still waiting."""
    is_waiting = sa.exists().where(
        outcomes.c.message_id == decisions.c.message_id,
        outcomes.c.position == decisions.c.position,
        outcomes.c.status == "waiting",
    )
    connection.execute(
        decisions.delete().where(
            bulk.is_among(connection, decisions.c.message_id, message_ids),
            decisions.c.decision_type != DecisionType.CANCEL,
            ~is_waiting,
        )
    )
