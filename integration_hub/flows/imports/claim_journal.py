"""Collects one batch's changes to claims, ledger and outcomes, and commits them together."""

from collections import defaultdict
from collections.abc import Collection

import msgspec

from integration_hub.flows.imports.identity import ImportDocument
from integration_hub.flows.imports.merge import Difference, encode_base
from integration_hub.storage.store import Lease, Store, messages
from integration_hub.storage.store.inbound import claims, ledger
from integration_hub.storage.store.inbound.claims import Claim, ClaimState
from integration_hub.storage.store.inbound.ledger import EntryKey, LedgerEntry
from integration_hub.storage.store.messages import Outcome


class Rollback(msgspec.Struct):
    """What an open intent replaces. It is stored, so a change needs a migration."""

    claim: Claim | None  # None if the hub had no claim on the record that it updates.
    # For an update: the inputs of its merge, and a digest of the changes that this gave.
    base: str | None = None
    filled_columns: tuple[str, ...] = ()
    difference_digest: str | None = None


def encode_rollback(claim: Claim | None, difference: Difference | None) -> str:
    rollback = Rollback(claim and claim._replace(rollback=None))
    if difference:
        rollback.base = encode_base(difference.base, difference.base.line_ids) if difference.base else None
        rollback.filled_columns, rollback.difference_digest = difference.filled_columns, difference.digest
    return msgspec.json.encode(rollback).decode()


def decode_rollback(claim: Claim) -> Rollback | None:
    return msgspec.json.decode(claim.rollback, type=Rollback) if claim.rollback else None


class ClaimJournal:
    """Without a lease it commits nothing and keeps its changes in memory, for a preview."""

    def __init__(self, store: Store, lease: Lease | None) -> None:
        self._store, self._lease = store, lease
        self._claims: dict[str, Claim | None] = {}  # None is known to be absent.
        self._identities_by_key: dict[str, set[str]] = defaultdict(set)
        self._stored: set[str] = set()
        self._changed: set[str] = set()
        self._confirmed: set[str] = set()
        self._added_entries: dict[EntryKey, LedgerEntry] = {}
        self._deleted_entries: set[EntryKey] = set()
        self._outcomes: list[Outcome] = []

    def load_by_identity(self, identities: Collection[str]) -> None:
        if unknown := [identity for identity in identities if identity not in self._claims]:
            with self._store.reading() as connection:
                stored = claims.find_by_identity(connection, unknown)
            self._claims |= dict.fromkeys(unknown)
            self._add_stored(stored.values())

    def load_by_key(self, loose_keys: Collection[str]) -> None:
        if loose_keys:
            with self._store.reading() as connection:
                stored = claims.find_by_key(connection, loose_keys)
            self._add_stored([claim for claim in stored if claim.identity not in self._claims])

    def get_claim(self, identity: str | None) -> Claim | None:
        return self._claims.get(identity) if identity else None

    def get_conflicting_claims(self, identity: str | None, loose_key: str) -> list[Claim]:
        if loose_key not in self._identities_by_key:
            return []
        others = (self._claims[other] for other in sorted(self._identities_by_key[loose_key] - {identity}))
        return [claim for claim in others if claim and claim.loose_key == loose_key]

    def set_claim(self, claim: Claim) -> None:
        self._claims[claim.identity] = claim
        self._changed.add(claim.identity)
        if claim.loose_key:
            self._identities_by_key[claim.loose_key].add(claim.identity)

    def confirm_intent(self, claim: Claim) -> None:
        """Record that the ERP has the committed intent `claim`, with nothing more to store about it."""
        self._claims[claim.identity] = claim._replace(state=ClaimState.APPLIED, rollback=None)
        self._confirmed.add(claim.identity)

    def roll_back_intent(self, claim: Claim) -> EntryKey:
        """Restore the claim that the intent replaced, and delete and return the intent's ledger entry."""
        rollback = decode_rollback(claim)
        if rollback and rollback.claim:
            self.set_claim(rollback.claim)
        elif not rollback and claim.state is ClaimState.UPDATING:  # The record's content is no longer known.
            self.set_claim(claim._replace(state=ClaimState.APPLIED, checksum=None, base=None))
        else:
            self._claims[claim.identity] = None
            self._changed.add(claim.identity)
        key = EntryKey(claim.root_id, claim.message_id, claim.attempt or 0, claim.position or 0)
        if not self._added_entries.pop(key, None):
            self._deleted_entries.add(key)
        return key

    def add_entry(self, document: ImportDocument, entry: LedgerEntry) -> None:
        self._added_entries[entry.key] = entry
        document.ledger_entries += (entry,)

    def add_outcome(self, outcome: Outcome) -> None:
        self._outcomes.append(outcome)

    def commit(self) -> None:
        if self._lease is None:
            return
        changes = {identity: self._claims[identity] for identity in self._changed}
        with self._lease.transaction() as connection:
            claims.save_claims(connection, changes, self._stored)
            claims.confirm_intents(connection, self._confirmed - self._changed)
            ledger.delete_entries(connection, self._deleted_entries)
            ledger.add_entries(connection, list(self._added_entries.values()))
            messages.add_outcomes(connection, self._outcomes)
        self._stored |= self._changed
        self._changed, self._confirmed, self._deleted_entries = set(), set(), set()
        self._added_entries, self._outcomes = {}, []

    def _add_stored(self, stored: Collection[Claim]) -> None:
        for claim in stored:
            self._claims[claim.identity] = claim
            self._stored.add(claim.identity)
            if claim.loose_key:
                self._identities_by_key[claim.loose_key].add(claim.identity)
