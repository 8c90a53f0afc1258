"""Recognizes documents that were applied under the identity that an earlier mapping gave them.

A payload is also read with each earlier identity scheme. An old identity with a claim is only a candidate,
since the old scheme may have given one identity to different documents. So the payload that made the claim
is read with today's mapping, which gives the identity that its document has now: its successor. That is
also done once for all older claims, since a partner may send a known order in the form of its new identity.
"""

from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from typing import Any, NamedTuple

from integration_hub.flows.imports.identity import Fingerprint, get_identity_fields
from integration_hub.flows.imports.payload_access import Content, limit_batch, open_payloads
from integration_hub.flows.imports.route_history import RouteHistory, RouteVersion
from integration_hub.storage.store import Store, cursors, messages
from integration_hub.storage.store.inbound import claims
from integration_hub.storage.store.inbound.claims import Claim
from integration_hub.storage.store.messages import Message

_PAGE_SIZE = 20_000  # Claims.


class EarlierReading(NamedTuple):
    """A payload's documents, as an earlier identity scheme reads them."""

    version: RouteVersion
    fingerprints: list[Fingerprint]
    identity_values: dict[str, dict[str, Any]]  # By identity.


class Recognition(NamedTuple):
    """By position: the documents that take over an old identity, and those that may have one."""

    aliases: dict[int, tuple[str, dict[str, Any]]]  # The identity, and the values that it was made of.
    candidates: dict[int, Claim]


def read_with_earlier_schemes(
    history: RouteHistory, batch: Sequence[Message], contents: Sequence[Content]
) -> dict[int, list[EarlierReading]]:
    """Return the readings of each message id. It is empty for a route whose identities never changed."""
    readings: dict[int, list[EarlierReading]] = {}
    for version in history.earlier_identity_schemes:
        names = get_identity_fields(version.route)
        by_message = {message.id: EarlierReading(version, [], {}) for message in batch}
        for document in version.map_payloads(batch, contents):
            reading = by_message[document.message.id]
            reading.fingerprints.append(document.fingerprint)
            if document.identity:
                reading.identity_values[document.identity] = {name: document.values[name] for name in names}
        for message_id, reading in by_message.items():
            readings.setdefault(message_id, []).append(reading)
    return readings


class Recognizer:
    def __init__(self, store: Store, history: RouteHistory) -> None:
        self._store, self._history = store, history

    def recognize(
        self,
        fingerprints: Sequence[Fingerprint],
        readings: Sequence[EarlierReading],
        excluded: Collection[str],
    ) -> Recognition:
        """`excluded` are identities that reconciliation deals with."""
        recognition = Recognition({}, {})
        identities = {document.identity for document in fingerprints if document.identity}
        for reading in readings:
            old_identities = reading.identity_values.keys() - identities - set(excluded)
            with self._store.reading() as connection:
                old_claims = claims.find_by_identity(connection, old_identities)
                claimed = claims.find_by_identity(connection, identities if old_claims else ())
            successors = self._find_successors(reading.version, old_claims)
            by_successor = {successor: identity for identity, successor in successors.items()}
            unverified = {name: claim for name, claim in old_claims.items() if name not in successors}
            is_parallel = self._is_parallel(reading.version, reading.fingerprints, fingerprints)
            for index, document in enumerate(fingerprints):
                if not document.identity or document.identity in claimed:
                    continue
                if identity := by_successor.get(document.identity):
                    alias = identity, reading.identity_values[identity]
                    recognition.aliases.setdefault(document.position, alias)
                elif is_parallel and (claim := unverified.get(reading.fingerprints[index].identity or "")):
                    recognition.candidates.setdefault(document.position, claim)
                elif unverified and not is_parallel:
                    recognition.candidates.setdefault(document.position, next(iter(unverified.values())))
        with self._store.reading() as connection:
            predecessors = claims.find_predecessors(
                connection, self._history.current.identity_scheme, identities
            )
            claimed = claims.find_by_identity(connection, predecessors)
        for document in fingerprints:
            claim = predecessors.get(document.identity or "")
            if (
                claim
                and document.identity not in claimed
                and document.position not in recognition.aliases
                and claim.identity not in excluded
            ):
                recognition.candidates.setdefault(document.position, claim)
        return recognition

    def record_all_successors(self) -> None:
        """Read the stored payloads of all claims from earlier identity schemes, once for each edit."""
        history = self._history
        name, snapshot_ids = f"successors/{history.current.route_id}", history.earlier_scheme_snapshot_ids
        marker = f"{history.current.identity_scheme}/{history.current.structure}/{max(snapshot_ids)}"
        with self._store.reading() as connection:
            if cursors.get(connection, name) == marker:
                return
        after = 0, ""
        while True:
            with self._store.reading() as connection:
                page = claims.list_by_snapshot(
                    connection, history.current.route_id, snapshot_ids, after, _PAGE_SIZE
                )
            if not page:
                break
            for version in history.earlier_identity_schemes:
                self._find_successors(version, {claim.identity: claim for claim in page})
            after = page[-1].message_id, page[-1].identity
        with self._store.transaction() as connection:
            cursors.put(connection, name, marker)

    def _find_successors(self, version: RouteVersion, old_claims: dict[str, Claim]) -> dict[str, str]:
        """Successors are stored, so that they outlive the payloads from which they are computed."""
        if not old_claims:
            return {}
        scheme = self._history.current.identity_scheme
        with self._store.reading() as connection:
            stored = claims.find_successors(connection, scheme, old_claims)
        computed: dict[str, str] = {}
        message_ids = {claim.message_id for name, claim in old_claims.items() if name not in stored}
        for message_id, old, new in self._pair_documents(version, message_ids):
            claim = old_claims.get(old.identity or "")
            is_best = claim and (claim.identity not in computed or old.position == claim.position)
            if claim and claim.message_id == message_id and is_best and new.identity:
                computed[claim.identity] = new.identity
        if computed and self._history.get_snapshot_id():
            with self._store.transaction() as connection:
                claims.save_successors(connection, scheme, computed)
        return computed | stored

    def _pair_documents(
        self, version: RouteVersion, message_ids: Collection[int]
    ) -> Iterator[tuple[int, Fingerprint, Fingerprint]]:
        """Yield each document as `version` and today's mapping read it, where the readings are parallel."""
        with self._store.reading() as connection:
            remaining = messages.list_with_payload(connection, message_ids)
        while batch := limit_batch(remaining):
            remaining = remaining[len(batch) :]
            old, new = defaultdict[int, list[Fingerprint]](list), defaultdict[int, list[Fingerprint]](list)
            with open_payloads(self._store, batch) as contents:
                for each, fingerprints in ((version, old), (self._history.current, new)):
                    for document in each.map_payloads(batch, contents):
                        fingerprints[document.message.id].append(document.fingerprint)
            for message_id in old:
                if self._is_parallel(version, old[message_id], new[message_id]):
                    yield from (
                        (message_id, *pair) for pair in zip(old[message_id], new[message_id], strict=True)
                    )

    def _is_parallel(
        self, version: RouteVersion, old: Sequence[Fingerprint], new: Sequence[Fingerprint]
    ) -> bool:
        """Return True if two readings of a payload have the same document at each position."""
        return version.structure == self._history.current.structure and len(old) == len(new)
