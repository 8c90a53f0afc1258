"""What the store knows of a message before an attempt, and what follows from it for each document."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field

import sqlalchemy as sa

from integration_hub.flows.imports.identity import Fingerprint, ImportDocument, Verdict
from integration_hub.flows.imports.reasons import Reason, ReasonCode
from integration_hub.flows.imports.recognition import EarlierReading, Recognition, Recognizer
from integration_hub.flows.imports.reconciliation import Attempt, Match, Reconciled, reconcile
from integration_hub.flows.imports.route_history import RouteHistory
from integration_hub.storage.store import Lease, Store, messages
from integration_hub.storage.store.inbound import claims, decisions, ledger
from integration_hub.storage.store.inbound.claims import Claim
from integration_hub.storage.store.inbound.decisions import Decision, DecisionType
from integration_hub.storage.store.inbound.ledger import LedgerEntry
from integration_hub.storage.store.messages import Message, Outcome, Status

_SUPERSEDED = Verdict(Status.SKIPPED, Reason(ReasonCode.SUPERSEDED))
_CANCELLED = Verdict(Status.CANCELLED, Reason(ReasonCode.CANCELLED))


@dataclass
class MessageState:
    message: Message
    ledger: Sequence[LedgerEntry] = ()
    decisions: Sequence[Decision] = ()
    readings: Sequence[EarlierReading] = ()
    # The outcomes of the documents that a selection leaves out of this attempt, by position.
    kept_outcomes: dict[int, Outcome] = field(default_factory=dict)
    _recognition: Recognition = field(default_factory=lambda: Recognition({}, {}))
    _reconciled: dict[int, Reconciled] = field(default_factory=dict)
    _claims: dict[str, Claim] = field(default_factory=dict)
    _approvals: dict[int | None, str | None] = field(default_factory=dict)
    _last_approved: dict[str | None, int] = field(default_factory=dict)  # A position, by identity.

    @property
    def next_attempt(self) -> int:
        return max((entry.attempt for entry in self.ledger), default=0) + 1

    def reconcile_documents(
        self, store: Store, history: RouteHistory, fingerprints: Sequence[Fingerprint]
    ) -> None:
        if self.readings:
            fingerprints = self._recognize(store, history, fingerprints)
        snapshot_ids = {entry.snapshot_id for entry in self.ledger} | {
            each.snapshot_id for each in self.decisions
        }
        identities = {document.identity for document in fingerprints if document.identity}
        identities |= {entry.claim_identity or entry.identity for entry in self.ledger}
        with store.reading() as connection:
            self._claims = claims.find_by_identity(
                connection, identities if self.ledger or self.decisions else ()
            )
            corrected = [
                Counter(outcome.identity for outcome in messages.outcomes_of(connection, earlier.id))
                for earlier in messages.replaced_by(connection, self.message)
            ]
        route = history.current.route
        attempt = Attempt(
            self.message.id,
            fingerprints,
            self.ledger,
            has_reference=bool(route.reference),
            same_structure_ids=set(filter(history.has_same_structure, snapshot_ids)),
            same_scheme_ids=set(filter(history.has_same_identity_scheme, snapshot_ids)),
            has_stable_positions=not route.handler,
            claimed_identities=self._claims,
            corrected_identities=corrected,
            cancellations=[each for each in self.decisions if each.decision_type == DecisionType.CANCEL],
        )
        self._reconciled = reconcile(attempt)
        approvals = [each for each in self.decisions if each.decision_type == DecisionType.APPROVE]
        self._approvals = {approval.position: approval.plan_digest for approval in approvals}
        self._last_approved = {
            each.identity: each.position for each in fingerprints if each.position in self._approvals
        }

    def _recognize(
        self, store: Store, history: RouteHistory, fingerprints: Sequence[Fingerprint]
    ) -> list[Fingerprint]:
        # A document that this root applied under an earlier scheme is for an operator to identify.
        excluded = {e.identity for e in self.ledger if not history.has_same_identity_scheme(e.snapshot_id)}
        self._recognition = Recognizer(store, history).recognize(fingerprints, self.readings, excluded)
        aliases = self._recognition.aliases
        return [
            document._replace(identity=aliases[document.position][0])
            if document.position in aliases
            else document
            for document in fingerprints
        ]

    def load_selection(self, lease: Lease, fingerprints: Sequence[Fingerprint]) -> None:
        """Keep the other documents' outcomes, unless an edit to the mapping has renumbered the documents."""
        if not any(decision.decision_type == DecisionType.SELECT for decision in self.decisions):
            return
        with lease.store.reading() as connection:
            kept = {
                outcome.position: outcome for outcome in messages.outcomes_of(connection, self.message.id)
            }
        aliases = self._recognition.aliases
        identities = {each.position: aliases.get(each.position, [each.identity])[0] for each in fingerprints}
        if all(
            position in identities and outcome.identity in (None, identities[position])
            for position, outcome in kept.items()
        ):
            self.kept_outcomes = kept
        else:
            with lease.transaction() as connection:
                messages.delete_outcomes(connection, self.message.id)

    def annotate_document(self, document: ImportDocument) -> None:
        """Set the fields of `document` that depend on earlier attempts, earlier mappings and decisions."""
        if alias := self._recognition.aliases.get(document.position):
            document.adopt_identity(*alias)
        if not (reconciled := self._reconciled.get(document.position)):
            return
        document.approved_plan = self._approvals.get(document.position)
        if reconciled.claim_identity != document.identity:
            document.claim_identity = reconciled.claim_identity
        match reconciled.match:
            case Match.APPLIED:
                document.ledger_entries = reconciled.entries
            case Match.CANCELLED:
                document.verdict = _CANCELLED
            case Match.SUPERSEDED:
                document.is_superseded = True
            case Match.REMAPPED:
                document.hold = Reason(ReasonCode.REMAPPED)
            case Match.POSSIBLE_DUPLICATE:
                entry = reconciled.entries[0]
                claim = self._claims.get(entry.claim_identity or entry.identity)
                document.hold = _describe_possible_duplicate(entry.message_id, claim)
            case _ if claim := self._recognition.candidates.get(document.position):
                document.hold = _describe_possible_duplicate(claim.message_id, claim)
            case Match.POSSIBLY_CANCELLED:  # Last, since its plan does not mention an earlier document.
                document.hold = Reason(ReasonCode.POSSIBLY_CANCELLED)

    def hold_part(self, document: ImportDocument) -> None:
        """Hold a part of a split document, or skip it if an operator has approved a later part."""
        if document.position < self._last_approved.get(document.identity, 0):
            document.verdict = _SUPERSEDED
        elif not document.hold:
            document.hold = Reason(ReasonCode.SPLIT_DOCUMENT)


def _describe_possible_duplicate(message_id: int, claim: Claim | None) -> Reason:
    number = claim.erp_number if claim else None
    earlier = f"ERP document {number}" if number else "a document"
    return Reason(
        ReasonCode.POSSIBLE_DUPLICATE, {"earlier": f"{earlier} of message {message_id}", "number": number}
    )


def load_states(connection: sa.Connection, batch: Sequence[Message]) -> dict[int, MessageState]:
    """Return a state for each message that has a history. Most have none."""
    entries = ledger.find_entries(connection, batch[0].route, [message.root_id for message in batch])
    decided = decisions.find_decisions(connection, [message.id for message in batch])
    return {
        message.id: MessageState(message, entries.get(message.root_id, ()), decided.get(message.id, ()))
        for message in batch
        if message.root_id in entries or message.id in decided
    }
