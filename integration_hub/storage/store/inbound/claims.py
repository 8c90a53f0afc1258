"""Claims: one row for each document that is in the ERP or is being written to it."""

from collections.abc import Collection, Mapping
from datetime import datetime
from enum import StrEnum
from typing import NamedTuple

import sqlalchemy as sa

from integration_hub.storage.store import bulk
from integration_hub.storage.store.schema.imports import claims, successor_identities


class ClaimState(StrEnum):
    CREATING = "creating"  # The intent to create is committed, and its outcome is not.
    UPDATING = "updating"  # Likewise for an update.
    APPLIED = "applied"


class ActionState(StrEnum):
    NONE = "none"  # The route has no action, or it has run.
    DUE = "due"
    SENT = "sent"  # The call was made, and its outcome is not committed.
    UNKNOWN = "unknown"  # It was due in a restored backup, and may have run since.


class Claim(NamedTuple):
    """While an intent is open, the fields describe the document that is being written."""

    identity: str  # A digest of route, partner, company and reference.
    route: str
    state: ClaimState
    message_id: int  # With `attempt` and `position`: the ledger entry of the last write.
    root_id: int  # The newest root message that brought this content. It orders changes without a version.
    attempt: int | None = None
    position: int | None = None
    key: str | None = None  # A digest of the ERP key. None once that key has passed to another document.
    loose_key: str | None = None  # The same for all keys that an ERP might consider equal.
    checksum: str | None = None  # Of the mapped values.
    version: str | None = None
    snapshot_id: int | None = None  # The definitions that produced `checksum` and `base`.
    filled: str | None = None  # The header columns that were written, one on each line. They outlive `base`.
    base: str | None = None  # The written values and line ids as JSON, until retention or erasure.
    rollback: str | None = None  # While an intent is open: the claim that it replaces, as JSON.
    erp_number: str | None = None
    action_state: ActionState = ActionState.NONE
    state_before_action: str | None = None  # The ERP record's status and ETag when the action was sent.
    unknown_since: datetime | None = None  # When a write or action was first seen to lack its outcome.
    held_base: str | None = None  # Like `base`, for the last held change, which a user may enter by hand.


def find_by_identity(connection: sa.Connection, identities: Collection[str]) -> dict[str, Claim]:
    return {claim.identity: claim for claim in _select_claims(connection, claims.c.identity, identities)}


def find_by_key(connection: sa.Connection, loose_keys: Collection[str]) -> list[Claim]:
    return _select_claims(connection, claims.c.loose_key, loose_keys)


def _select_claims(connection: sa.Connection, column: sa.Column[str], values: Collection[str]) -> list[Claim]:
    rows = (
        connection.execute(claims.select().where(bulk.is_among(connection, column, values))) if values else ()
    )
    return [
        Claim(*row)._replace(state=ClaimState(row.state), action_state=ActionState(row.action_state))
        for row in rows
    ]


def save_claims(
    connection: sa.Connection, changes: Mapping[str, Claim | None], stored_identities: Collection[str]
) -> None:
    """Insert, replace or, for None, delete claims. Inserting one that another run has inserted fails."""
    if replaced := [identity for identity in changes if identity in stored_identities]:
        connection.execute(claims.delete().where(bulk.is_among(connection, claims.c.identity, replaced)))
    bulk.insert_named(connection, claims, [claim for claim in changes.values() if claim])


def confirm_intents(connection: sa.Connection, identities: Collection[str]) -> None:
    """Mark open intents as applied, which is much cheaper than replacing their rows."""
    if identities:
        confirmed = claims.update().values(state=ClaimState.APPLIED, rollback=None)
        connection.execute(confirmed.where(bulk.is_among(connection, claims.c.identity, identities)))


def find_successors(connection: sa.Connection, scheme: str, identities: Collection[str]) -> dict[str, str]:
    """Return the identities that the identity scheme `scheme` is known to give to these claims' documents."""
    columns = successor_identities.c
    query = sa.select(columns.identity, columns.successor).filter_by(scheme=scheme)
    rows = connection.execute(query.where(bulk.is_among(connection, columns.identity, identities)))
    return {row.identity: row.successor for row in rows}


def save_successors(connection: sa.Connection, scheme: str, successors: Mapping[str, str]) -> None:
    is_replaced = bulk.is_among(connection, successor_identities.c.identity, successors)
    connection.execute(successor_identities.delete().where(is_replaced))
    rows = [
        {"identity": name, "scheme": scheme, "successor": successor} for name, successor in successors.items()
    ]
    bulk.insert(connection, successor_identities, rows)


def find_predecessors(
    connection: sa.Connection, scheme: str, identities: Collection[str]
) -> dict[str, Claim]:
    """Return the claims whose documents have these identities under the identity scheme `scheme`."""
    columns = successor_identities.c
    query = sa.select(columns.identity, columns.successor).filter_by(scheme=scheme)
    rows = connection.execute(query.where(bulk.is_among(connection, columns.successor, identities)))
    successors = {row.identity: row.successor for row in rows}
    return {
        successors[identity]: claim for identity, claim in find_by_identity(connection, successors).items()
    }


def list_by_snapshot(
    connection: sa.Connection, route: str, snapshot_ids: Collection[int], after: tuple[int, str], limit: int
) -> list[Claim]:
    """Return a page of the claims that these snapshots wrote, after a message id and identity."""
    order = claims.c.message_id, claims.c.identity
    query = (
        sa.select(claims.c.identity)
        .filter_by(route=route)
        .where(
            claims.c.snapshot_id.in_(snapshot_ids), claims.c.message_id >= after[0], sa.tuple_(*order) > after
        )
    )
    found = find_by_identity(connection, connection.scalars(query.order_by(*order).limit(limit)).all())
    return sorted(found.values(), key=lambda claim: (claim.message_id, claim.identity))
