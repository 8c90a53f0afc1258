"""Compares the ledger of a message's root with the fingerprints of a new attempt. No I/O.

The first rule that matches a document wins:

1. It equals a ledger entry in identity and checksum (checksum alone without `reference`): already applied.
2. It has an entry's position, identity and row count, in an unchanged structure: already applied.
3. It precedes an applied document of the same identity, with no version to order them: superseded.
4. It has the identity of an unmatched entry of the same message: remapped.
5. It is new while an entry is unmatched, so it may be that document under another identity.
6. Otherwise it is planned.
"""

from collections import Counter, defaultdict
from collections.abc import Collection, Hashable, Iterable, Sequence
from dataclasses import dataclass
from enum import Enum, auto
from typing import NamedTuple

from integration_hub.flows.imports.identity import Fingerprint, compute_digest
from integration_hub.storage.store.inbound.decisions import Decision
from integration_hub.storage.store.inbound.ledger import LedgerEntry

# All entries of one applied document, oldest first.
Entries = tuple[LedgerEntry, ...]


class Match(Enum):
    APPLIED = auto()
    SUPERSEDED = auto()
    REMAPPED = auto()
    POSSIBLE_DUPLICATE = auto()
    CANCELLED = auto()
    POSSIBLY_CANCELLED = auto()
    PLANNED = auto()


class Reconciled(NamedTuple):
    match: Match
    claim_identity: str | None  # Whose claim the document has, or gets.
    entries: Entries = ()  # Its own if it is applied; the unmatched document's if it may be a duplicate.


@dataclass(frozen=True)
class Attempt:
    """What is known of a message when its payload has been mapped."""

    message_id: int
    fingerprints: Sequence[Fingerprint]
    ledger: Sequence[LedgerEntry]
    has_reference: bool = True
    # The snapshots that divide a payload into documents as today's definitions do.
    same_structure_ids: Collection[int | None] = ()
    same_scheme_ids: Collection[int | None] = ()  # Likewise, those that give documents their identities.
    # False for a handler, which can reorder its documents with no visible change in structure.
    has_stable_positions: bool = True
    claimed_identities: Collection[str] = ()
    # For each message that this one corrects, the identities of its documents. Two in one set are distinct.
    corrected_identities: Sequence[Counter[str | None]] = ()
    cancellations: Sequence[Decision] = ()


def reconcile(attempt: Attempt) -> dict[int, Reconciled]:
    """Return the result for each position."""
    applied = _group_entries(attempt.ledger)
    results: dict[int, Reconciled] = {}
    unmatched = _match_applied(attempt, applied, results)
    lost_cancellations = _match_cancelled(attempt, results)

    claim_by_identity = {
        entry.identity: _get_claim_identity(entry) for entry in attempt.ledger if not attempt.has_reference
    }
    matched_claims = {result.claim_identity for result in results.values() if result.match is Match.APPLIED}
    last_applied = {
        (document.identity, document.version): document.position
        for document in attempt.fingerprints
        if document.position in results and results[document.position].match is Match.APPLIED
    }
    # A correction's own change is planned as usual, unless it may be to an earlier version of the document.
    remapped = {
        entry.identity
        for entries in unmatched
        for entry in entries
        if entry.message_id == attempt.message_id
        or any(seen[entry.identity] > 1 for seen in attempt.corrected_identities)
    }
    for document in attempt.fingerprints:
        if document.position in results:
            continue
        identity = document.identity
        claim_identity = claim_by_identity.get(identity or "", identity)
        if not attempt.has_reference and claim_identity in matched_claims:
            # The applied document that had this position and key has moved, and keeps its claim.
            match, claim_identity = Match.PLANNED, compute_digest([identity, document.checksum])
        elif document.position < last_applied.get((identity, document.version), 0):
            match = Match.SUPERSEDED
        else:
            match = Match.REMAPPED if identity in remapped else Match.PLANNED
        results[document.position] = Reconciled(match, claim_identity)

    present_claims = {result.claim_identity for result in results.values()}
    missing = [entries for entries in unmatched if _get_claim_identity(entries[0]) not in present_claims]
    _hold_possible_duplicates(attempt, missing, results)
    _hold_possibly_cancelled(attempt, lost_cancellations, results)
    return results


def _group_entries(ledger: Iterable[LedgerEntry]) -> list[Entries]:
    groups: dict[tuple[int, int], list[LedgerEntry]] = defaultdict(list)
    for entry in ledger:
        groups[get_first_location(entry)].append(entry)
    return [tuple(entries) for entries in groups.values()]


def get_first_location(entry: LedgerEntry) -> tuple[int, int]:
    """Return the attempt and position of the first entry of this entry's document."""
    if entry.first_attempt is None or entry.first_position is None:
        return entry.attempt, entry.position
    return entry.first_attempt, entry.first_position


def _get_claim_identity(entry: LedgerEntry) -> str:
    return entry.claim_identity or entry.identity


def _is_position_valid(attempt: Attempt, entry: LedgerEntry) -> bool:
    """Return True if the entry's position still denotes the same part of the payload."""
    return entry.message_id == attempt.message_id and _has_same_structure(attempt, entry)


def _has_same_structure(attempt: Attempt, earlier: LedgerEntry | Decision) -> bool:
    """The count shows where other values have grouped the rows differently."""
    is_same_count = earlier.document_count == len(attempt.fingerprints)
    return is_same_count and earlier.snapshot_id in attempt.same_structure_ids


def _match_applied(
    attempt: Attempt, applied: Sequence[Entries], results: dict[int, Reconciled]
) -> list[Entries]:
    """Apply rules 1 and 2, one to one, and return the applied documents that are left unmatched."""

    def get_content(item: Fingerprint | LedgerEntry) -> Hashable:
        return item.checksum and (item.identity if attempt.has_reference else None, item.checksum)

    def get_content_and_position(item: Fingerprint | LedgerEntry) -> Hashable:
        return item.checksum and (item.position, get_content(item))

    def get_location(item: Fingerprint | LedgerEntry) -> Hashable:
        if isinstance(item, LedgerEntry) and not _is_position_valid(attempt, item):
            return None
        return item.identity and (item.position, item.identity, item.row_count)

    unmatched = dict(enumerate(applied))
    # Among documents with equal content, each keeps its own entry if it has not moved.
    for get_key in (get_content_and_position, get_content, get_location):
        candidates: dict[Hashable, list[int]] = defaultdict(list)
        for index, entries in reversed(unmatched.items()):
            for key in filter(None, set(map(get_key, entries))):
                candidates[key].append(index)
        for document in attempt.fingerprints:
            indexes = candidates.get(get_key(document), [])
            while indexes and document.position not in results:
                if entries := unmatched.pop(indexes.pop(), ()):
                    claim_identity = _get_claim_identity(entries[0])
                    results[document.position] = Reconciled(Match.APPLIED, claim_identity, entries)
    return list(unmatched.values())


def _match_cancelled(attempt: Attempt, results: dict[int, Reconciled]) -> list[Decision]:
    """Follow each cancellation by its position or its fingerprint, and return those that find no document."""

    def get_name(item: Fingerprint | Decision) -> str | None:
        return item.identity if attempt.has_reference else item.checksum

    by_name: dict[str | None, list[Fingerprint]] = defaultdict(list)
    for document in attempt.fingerprints if attempt.cancellations else ():
        by_name[get_name(document)].append(document)
    by_name.pop(None, None)
    lost = []
    for decision in attempt.cancellations:
        candidates = by_name.get(get_name(decision), [])
        if decision.position is None:  # It is from a corrected message.
            positions = [each.position for each in candidates if each.checksum == decision.checksum]
        elif attempt.has_stable_positions and _has_same_structure(attempt, decision):
            positions = [decision.position]
        else:
            # Rows that were grouped or ungrouped since have other checksums.
            equal = [each.position for each in candidates if each.checksum == decision.checksum]
            positions = equal or [each.position for each in candidates]
        if position := next((each for each in positions if each not in results), None):
            results[position] = Reconciled(Match.CANCELLED, None)
        elif not positions and get_name(decision):
            lost.append(decision)
    return lost


def _hold_possibly_cancelled(
    attempt: Attempt, lost: Sequence[Decision], results: dict[int, Reconciled]
) -> None:
    """A cancelled document may have other values now, or where identities have changed, any new identity."""
    identities = {decision.identity for decision in lost}
    is_any_new = any(
        not attempt.has_reference or each.snapshot_id not in attempt.same_scheme_ids for each in lost
    )
    for document in attempt.fingerprints if lost else ():
        result = results[document.position]
        is_new = result.claim_identity not in attempt.claimed_identities
        if result.match is Match.PLANNED and (document.identity in identities or (is_any_new and is_new)):
            results[document.position] = result._replace(match=Match.POSSIBLY_CANCELLED)


def _hold_possible_duplicates(
    attempt: Attempt, missing: Sequence[Entries], results: dict[int, Reconciled]
) -> None:
    """Apply rule 5 for the applied documents whose claims no document of this attempt has."""
    if not missing:
        return
    by_position = {document.position: document for document in attempt.fingerprints}
    new_positions = {
        position
        for position, result in results.items()
        if result.match is Match.PLANNED and result.claim_identity not in attempt.claimed_identities
    }
    unlocated = []
    for entries in missing:
        # In an unchanged structure, the document at the entry's position is the only candidate.
        located = [
            entry.position
            for entry in entries
            if attempt.has_stable_positions
            and _is_position_valid(attempt, entry)
            and by_position[entry.position].row_count == entry.row_count
        ]
        if not located:
            unlocated.append(entries)
        elif located[-1] in new_positions:
            results[located[-1]] = results[located[-1]]._replace(
                match=Match.POSSIBLE_DUPLICATE, entries=entries
            )
    # Documents that occur in the same corrected messages have the same candidate.
    candidates: dict[tuple[int, ...], Entries] = {}
    for position in sorted(new_positions) if unlocated else ():
        identity = by_position[position].identity
        shared = tuple(
            i for i, seen in enumerate(attempt.corrected_identities) if identity and identity in seen
        )
        if shared not in candidates:
            sets = [attempt.corrected_identities[index] for index in shared]
            possible = (e for e in unlocated if not any(e[-1].identity in identities for identities in sets))
            candidates[shared] = next(possible, ())
        if candidates[shared] and results[position].match is Match.PLANNED:
            results[position] = results[position]._replace(
                match=Match.POSSIBLE_DUPLICATE, entries=candidates[shared]
            )
