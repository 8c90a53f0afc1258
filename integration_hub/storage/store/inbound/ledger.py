"""The ledger: which documents of each root message have been applied. A retry deletes none of it."""

from collections.abc import Collection, Sequence
from typing import NamedTuple

import sqlalchemy as sa

from integration_hub.storage.store import bulk
from integration_hub.storage.store.schema.imports import ledger


class EntryKey(NamedTuple):
    root_id: int
    message_id: int
    attempt: int
    position: int


class LedgerEntry(NamedTuple):
    """The fingerprint of an applied document, as one attempt mapped it."""

    root_id: int  # The received message. A correction has the root of the message that it corrects.
    message_id: int
    attempt: int  # Counts the attempts on a root and route that recorded something.
    position: int
    route: str
    identity: str
    checksum: str | None  # None, like the two counts, if an older store format did not record it.
    row_count: int | None
    document_count: int | None  # Of the message in that attempt.
    snapshot_id: int | None
    is_written: bool  # False if the ERP had this content from another document.
    claim_identity: str | None = None  # Only if it differs from `identity`.
    # The document's first entry, if this one records it again after a correction or a mapping edit.
    first_attempt: int | None = None
    first_position: int | None = None

    @property
    def key(self) -> EntryKey:
        return EntryKey(self.root_id, self.message_id, self.attempt, self.position)


def find_entries(
    connection: sa.Connection, route_id: str, root_ids: Collection[int]
) -> dict[int, list[LedgerEntry]]:
    """Return each root's entries, oldest first."""
    entries: dict[int, list[LedgerEntry]] = {}
    query = (
        ledger.select().filter_by(route=route_id).where(bulk.is_among(connection, ledger.c.root_id, root_ids))
    )
    for row in connection.execute(query.order_by(ledger.c.root_id, ledger.c.attempt, ledger.c.position)):
        entries.setdefault(row.root_id, []).append(LedgerEntry(*row))
    return entries


def add_entries(connection: sa.Connection, entries: Sequence[LedgerEntry]) -> None:
    bulk.insert_named(connection, ledger, entries)


def delete_entries(connection: sa.Connection, keys: Collection[EntryKey]) -> None:
    """Delete the entries of intents that are known not to have reached the ERP."""
    if keys:
        is_entry = [ledger.c[name] == sa.bindparam(name) for name in EntryKey._fields]
        connection.execute(ledger.delete().where(*is_entry), [key._asdict() for key in keys])
