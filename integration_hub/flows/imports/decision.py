"""Decides the next step for one document from facts about its claim and the ERP. No I/O.

The ERP and the store share no transaction, so an intent is committed before each write. An intent without a
result is resolved by reading the ERP: nothing had its key before a create, and no other document is created
under that key while the intent is open, so whatever is found there is the hub's own write.

A restored store has lost intents and results. A message that was in the backup may since have been written
and then superseded by one that is lost, so it changes nothing in the ERP without approval.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from decimal import Decimal
from enum import Enum, auto
from typing import Literal, NamedTuple
from zoneinfo import ZoneInfo

import msgspec

from integration_hub.flows.imports.identity import ImportDocument, compute_digest, format_version
from integration_hub.flows.imports.merge import Difference
from integration_hub.flows.imports.plans import (
    Change,
    ChangeType,
    Operation,
    Plan,
    describe_row,
    format_value,
)
from integration_hub.flows.imports.reasons import Reason, ReasonCode
from integration_hub.flows.imports.targets.base import ErpRecord, PreparedDocument
from integration_hub.storage.store.inbound.claims import ActionState, Claim, ClaimState
from integration_hub.storage.store.messages import Status
from integration_hub.storage.store.restores import Restore

_RESTORED_DOCUMENT = Reason(
    ReasonCode.RESTORED, {"subject": "this document or a newer version of it may have been written"}
)
_RESTORED_ACTION = Reason(ReasonCode.RESTORED, {"subject": "its action may have run"})


@dataclass(frozen=True)
class Policy:
    """The facts that all documents of a batch share."""

    now: datetime
    on_change: Literal["hold", "update", "ignore"] = "hold"
    action: str | None = None
    has_lines: bool = True  # False for master data, such as a price list.
    version_field: str | None = None
    time_zones: Sequence[ZoneInfo] = ()  # Those in which the mapping may read a local time.
    settling_time: float = 0
    restore: Restore | None = None
    has_fixed_key: bool = True  # Documents with one identity have one ERP key.

    def is_in_backup(self, message_id: int) -> bool:
        return self.restore is not None and message_id <= self.restore.last_message_id

    def is_settled(self, instant: datetime | None) -> bool:
        """Return True if a call that was made by `instant`, or by now, can no longer be applied."""
        return max((self.now - (instant or self.now)).total_seconds(), 0) >= self.settling_time


class IntentOutcome(Enum):
    APPLIED = auto()
    NOT_APPLIED = auto()
    UNKNOWN = auto()


class Comparison(NamedTuple):
    difference: Difference
    intent_outcome: IntentOutcome | None = None  # Of the claim's open update.
    is_mapping_edited: bool = False  # Since the claim's base was written.
    is_source_unchanged: bool = False  # The claim's own mapping finds no change in this payload.
    has_new_lookup_results: bool = False  # A look-up gives another result than it did for the base.


@dataclass(slots=True)
class Facts:
    document: ImportDocument
    claim: Claim | None = None
    # Known after Query.FIND_RECORD.
    prepared: PreparedDocument | None = None
    record: ErpRecord | None = None
    conflicting_claims: Sequence[Claim] = ()  # Other documents' claims on a key that the ERP may call equal.
    # Known after Query.COMPARE.
    comparison: Comparison | None = None


class Query(Enum):
    """More facts are needed."""

    FIND_RECORD = auto()
    COMPARE = auto()


class Finish(NamedTuple):
    """The document's outcome in this attempt. Nothing is written."""

    status: Status
    reason: Reason | None = None
    plan: Plan | None = None
    unsettled_claims: Sequence[Claim] = ()  # Their settling time starts now, unless it has started.


class Resolve(Enum):
    """An open intent has a known outcome. The claim changes, and the document is planned again."""

    CONFIRM_WRITE = auto()
    ROLL_BACK_WRITE = auto()
    CONFIRM_ACTION = auto()


class Execute(NamedTuple):
    operation: Operation
    plan: Plan | None = None  # None for an ordinary create, whose plan nobody needs to see.
    version: str | None = None  # Replaces the document's version in the claim.
    shares_key: bool = False  # The key stays with another claim, so this record cannot be found again.


Step = Query | Finish | Resolve | Execute

_CREATE = Execute(Operation.CREATE)


def plan_step(policy: Policy, facts: Facts) -> Step:
    """Return the one next step for a document."""
    document, claim = facts.document, facts.claim
    step: Step | None
    if document.verdict and not document.ledger_entries:
        return Finish(*document.verdict)
    if claim and (step := _decide_from_store(policy, facts, claim)):
        return step
    if verdict := document.verdict or document.lookup_failure:
        return Finish(*verdict)
    if facts.prepared is None:
        return Query.FIND_RECORD
    if document.hold and document.hold.code is ReasonCode.REPEATED_ENTRY:
        return _plan_repetition(policy, facts, facts.prepared)
    if claim and claim.state is not ClaimState.APPLIED:
        if step := _resolve_intent(policy, facts, claim, facts.prepared):
            return step
    elif claim and claim.action_state is not ActionState.NONE and _is_applied(policy, document, claim):
        return _plan_action(policy, facts, claim, facts.prepared)
    if facts.record is None:
        return _plan_create(policy, facts, facts.prepared)
    return _plan_update(policy, facts, facts.prepared, facts.record)


def _is_applied(policy: Policy, document: ImportDocument, claim: Claim) -> bool:
    """Return True if the document needs no write, by the ledger or by its checksum."""
    if document.ledger_entries:
        return not _is_repair(policy, document, claim)
    # One of several equal parts may be a further line, though it equals the whole applied document.
    is_part = document.hold is not None and document.hold.code is ReasonCode.SPLIT_DOCUMENT
    return document.checksum == claim.checksum and not is_part


def _is_repair(policy: Policy, document: ImportDocument, claim: Claim) -> bool:
    """New values from an edited mapping may be what lets a rejected action run."""
    is_remapped = document.hold is not None and document.hold.code is ReasonCode.REMAPPED
    return (
        claim.action_state is ActionState.DUE
        and policy.on_change != "ignore"
        and document.checksum != claim.checksum
        and claim.root_id == document.message.root_id
        and (is_remapped or any(entry.checksum == claim.checksum for entry in document.ledger_entries))
    )


def _decide_from_store(policy: Policy, facts: Facts, claim: Claim) -> Finish | None:
    document = facts.document
    if claim.state is not ClaimState.APPLIED:
        # Another document's open intent does not undo what the ledger says of this one.
        intent_location = claim.message_id, claim.attempt, claim.position
        locations = [(entry.message_id, entry.attempt, entry.position) for entry in document.ledger_entries]
        return _finish_applied(document) if locations and intent_location not in locations else None
    if _is_applied(policy, document, claim):
        if claim.action_state is not ActionState.NONE:
            return None
        return None if _may_be_outdated(policy, document, claim) else _finish_applied(document)
    # Under another key it may be another customer's order with the same reference, which must not be skipped.
    has_same_key = policy.has_fixed_key or (facts.prepared and facts.prepared.key_digest == claim.key)
    if document.checksum is None or not has_same_key:
        return None
    if _is_older(document, claim) and not _find_later_version(policy, document, claim):
        return Finish(Status.SKIPPED, Reason(ReasonCode.SUPERSEDED))
    if policy.on_change == "ignore" and not document.hold:
        return Finish(Status.SKIPPED, Reason(ReasonCode.CHANGE_IGNORED))
    return None


def _finish_applied(document: ImportDocument) -> Finish:
    message_id = document.message.id
    is_written = any(entry.is_written and entry.message_id == message_id for entry in document.ledger_entries)
    return Finish(Status.DONE if is_written else Status.DUPLICATE)


def _may_be_outdated(policy: Policy, document: ImportDocument, claim: Claim) -> bool:
    """A held change that a user entered, or an update that a restored store lost, may have replaced it."""
    if document.lookup_failure or document.ledger_entries or _is_older(document, claim):
        return False
    is_restored = policy.is_in_backup(claim.message_id) and not policy.is_in_backup(
        document.message.origin_id
    )
    return claim.held_base is not None or (is_restored and policy.on_change == "update")


def _is_older(document: ImportDocument, claim: Claim) -> bool:
    """Within one root message, reconciliation orders the documents."""
    if document.version and claim.version and Decimal(document.version) != Decimal(claim.version):
        return Decimal(document.version) < Decimal(claim.version)
    return document.is_superseded or document.message.root_id < claim.root_id


def _find_later_version(policy: Policy, document: ImportDocument, claim: Claim) -> str | None:
    """Return the other reading of a version in the repeated hour, if that makes the document newer."""
    instant = document.values.get(policy.version_field or "")
    if not (isinstance(instant, datetime) and claim.version and document.message.root_id >= claim.root_id):
        return None
    readings = (format_version(instant.astimezone(zone).replace(fold=1)) for zone in policy.time_zones)
    return next((version for version in readings if Decimal(version) > Decimal(claim.version)), None)


def _resolve_intent(policy: Policy, facts: Facts, claim: Claim, prepared: PreparedDocument) -> Step | None:
    """Return None if the ERP does not show the outcome, which leaves the decision to an operator."""
    record = facts.record
    if claim.key != prepared.key_digest:
        return None
    if claim.state is ClaimState.CREATING:
        if record:
            return None if facts.conflicting_claims else Resolve.CONFIRM_WRITE
        return _wait_for_settling(policy, [claim]) or Resolve.ROLL_BACK_WRITE
    if record is None or record.is_posted or record.is_ambiguous:
        return Resolve.ROLL_BACK_WRITE  # The document is then planned as a change, and held or parked.
    if facts.comparison is None:
        return Query.COMPARE
    if facts.comparison.intent_outcome is IntentOutcome.APPLIED:
        return Resolve.CONFIRM_WRITE
    if waiting := _wait_for_settling(policy, [claim]):
        return waiting
    if facts.comparison.intent_outcome is IntentOutcome.NOT_APPLIED:
        return Resolve.ROLL_BACK_WRITE
    # An older version is not skipped, since the write may have failed, and has no plan, since it may not.
    is_older = _is_older(facts.document, claim)
    return Finish(Status.HELD, Reason(ReasonCode.WRITE_UNCONFIRMED)) if is_older else None


def _wait_for_settling(policy: Policy, open_claims: Sequence[Claim]) -> Finish | None:
    """The time counts from when the outcome was first missed, since a killed run's last call has no time."""
    if unsettled := [claim for claim in open_claims if not policy.is_settled(claim.unknown_since)]:
        return Finish(Status.WAITING, Reason(ReasonCode.SETTLING), None, unsettled)
    return None


def _plan_action(policy: Policy, facts: Facts, claim: Claim, prepared: PreparedDocument) -> Step:
    record = facts.record
    if policy.action is None:
        return Resolve.CONFIRM_ACTION
    if claim.key != prepared.key_digest:  # No plan: the action would run on another document.
        return Finish(Status.HELD, _explain_lost_record(claim, prepared))
    if record is None:
        return Finish(Status.PARKED, Reason(ReasonCode.ACTION_RECORD_GONE))
    if record.is_posted:
        return Resolve.CONFIRM_ACTION
    if record.is_ambiguous:
        return Finish(Status.PARKED, Reason(ReasonCode.SEVERAL_RECORDS))
    is_sent = claim.action_state is ActionState.SENT
    hold = None
    if claim.action_state is ActionState.UNKNOWN:
        hold = _RESTORED_ACTION
    elif is_sent and record.status != str(claim.state_before_action).partition("|")[0]:
        return Resolve.CONFIRM_ACTION
    elif is_sent and record.state != claim.state_before_action:
        hold = Reason(ReasonCode.ACTION_UNCONFIRMED)
    plan = Plan(Operation.ACTION, record.number, action=policy.action, context=record.state)
    return (
        _hold_unless_approved(facts.document, hold, plan)
        or _wait_for_settling(policy, [claim] if is_sent else [])
        or Execute(Operation.ACTION, plan)
    )


def _plan_create(policy: Policy, facts: Facts, prepared: PreparedDocument) -> Step:
    document, claim = facts.document, facts.claim
    if not (claim or document.hold or facts.conflicting_claims or policy.restore):
        return _CREATE
    operation, number, hold = Operation.CREATE, None, document.hold
    if claim:
        if claim.state is ClaimState.APPLIED and _is_applied(policy, document, claim):
            return _finish_applied(document)  # It was only checked for being outdated.
        operation, number = Operation.CREATE_SECOND, claim.erp_number
        hold = _explain_lost_record(claim, prepared)
    elif hold and hold.code is ReasonCode.POSSIBLE_DUPLICATE:
        operation, number = Operation.CREATE_SECOND, str(hold.parameters["number"] or "") or None
    plan = Plan(operation, number, describe_creation(prepared), policy.action) if hold else None
    if plan and (held := _hold_unless_approved(document, hold, plan)):
        return held
    if policy.restore and not policy.is_settled(policy.restore.at):
        return Finish(Status.WAITING, Reason(ReasonCode.SETTLING))
    claims = [*facts.conflicting_claims, *filter(None, [claim])]
    open_claims = [each for each in claims if each.state is ClaimState.CREATING]
    return _wait_for_settling(policy, open_claims) or Execute(operation, plan)


def _plan_repetition(policy: Policy, facts: Facts, prepared: PreparedDocument) -> Step:
    """Equal entries share their key, so the ERP cannot show whether an open intent was applied."""
    document, claim = facts.document, facts.claim
    if policy.action:  # It could not find its record.
        return Finish(Status.HELD, document.hold)
    open_claims = [claim] if claim and claim.state is not ClaimState.APPLIED else []
    hold = Reason(ReasonCode.WRITE_UNCONFIRMED) if open_claims else document.hold
    context = f"{claim.message_id}/{claim.attempt}" if claim else None
    plan = Plan(Operation.CREATE_SECOND, None, describe_creation(prepared), context=context)
    return (
        _hold_unless_approved(document, hold, plan)
        or _wait_for_settling(policy, open_claims)
        or Execute(plan.operation, plan, shares_key=True)
    )


def _explain_lost_record(claim: Claim, prepared: PreparedDocument) -> Reason:
    """Say why the record that the claim describes is not the one under the document's key."""
    if claim.state is not ClaimState.APPLIED:
        return Reason(ReasonCode.WRITE_UNCONFIRMED)
    is_moved = claim.key not in (None, prepared.key_digest)
    return Reason(
        ReasonCode.KEY_CHANGED if is_moved else ReasonCode.RECORD_GONE,
        {"number": claim.erp_number, "key": describe_row(prepared.key)},
    )


def describe_creation(prepared: PreparedDocument) -> tuple[Change, ...]:
    values = {name: format_value(value) for name, value in prepared.header.items()}
    changes = [Change(ChangeType.ADDED, name, name, None, text) for name, text in values.items() if text]
    for child, rows in prepared.lines.items():
        changes += (
            Change(ChangeType.ADDED, child, child, None, describe_row(row, prepared.key)) for row in rows
        )
    return tuple(changes)


def _plan_update(policy: Policy, facts: Facts, prepared: PreparedDocument, record: ErpRecord) -> Step:
    document, claim = facts.document, facts.claim
    is_own_record = bool(
        claim and claim.key == prepared.key_digest and claim.state is not ClaimState.CREATING
    )
    is_repeat = bool(claim and claim.state is ClaimState.APPLIED and _is_applied(policy, document, claim))
    if is_repeat and (record.is_posted or record.is_ambiguous or not is_own_record):
        return _finish_applied(document)
    if policy.on_change == "ignore" and not (claim or document.hold or facts.conflicting_claims):
        return Finish(Status.SKIPPED, Reason(ReasonCode.CHANGE_IGNORED))
    if record.is_posted:
        return Finish(Status.HELD, Reason(ReasonCode.POSTED), None)
    if record.is_ambiguous:
        return Finish(Status.PARKED, Reason(ReasonCode.SEVERAL_RECORDS))
    if facts.comparison is None:
        return Query.COMPARE
    difference = facts.comparison.difference
    if is_repeat and not difference.changes:
        return _finish_applied(document)

    later_version = None
    if claim and is_own_record:
        is_blind = not difference.has_base and bool(difference.line_edits)
        operation = Operation.OVERWRITE if is_blind else Operation.UPDATE
        later_version = _find_later_version(policy, document, claim) if _is_older(document, claim) else None
        hold = _find_update_hold(policy, facts, claim, facts.comparison, is_ambiguous=bool(later_version))
    else:
        operation, hold = Operation.OVERWRITE, _find_overwrite_hold(policy, facts, prepared)
    is_action_due = claim is not None and is_own_record and claim.action_state is ActionState.DUE
    plan = Plan(operation, record.number, tuple(difference.changes), policy.action if is_action_due else None)
    return _hold_unless_approved(document, hold, plan) or Execute(operation, plan, later_version)


def _find_update_hold(
    policy: Policy, facts: Facts, claim: Claim, comparison: Comparison, *, is_ambiguous: bool
) -> Reason | None:
    """Return why a change to the hub's own record needs approval, the most specific reason first."""
    document, difference = facts.document, comparison.difference
    is_repair = _is_repair(policy, document, claim)
    if document.hold and document.hold.code is not ReasonCode.REMAPPED:
        return document.hold
    if not (difference.changes or difference.conflict):
        return None
    if policy.is_in_backup(document.message.origin_id):
        return _RESTORED_DOCUMENT
    if policy.is_in_backup(claim.message_id) and not difference.has_base and policy.has_lines:
        return _RESTORED_DOCUMENT
    replaces_edit = any(change.replaces_edit for change in difference.changes)
    holds = {
        ReasonCode.WRITE_UNCONFIRMED: claim.state is ClaimState.UPDATING,
        ReasonCode.VERSION_AMBIGUOUS: is_ambiguous,
        ReasonCode.LINE_FULFILLED: difference.conflict is ReasonCode.LINE_FULFILLED,
        ReasonCode.REMAPPED: document.hold is not None and not is_repair,
        # One differing header value is the partner's change. Of several, some may be edits in the ERP.
        ReasonCode.BASE_UNKNOWN: not difference.has_base
        and (bool(difference.line_edits) or len(difference.changes) > 1),
        ReasonCode.LINE_UNMATCHED: difference.conflict is ReasonCode.LINE_UNMATCHED,
        ReasonCode.CHANGED: policy.on_change != "update",
        ReasonCode.MAPPING_CHANGED: comparison.is_mapping_edited
        and (replaces_edit or not difference.has_base or (comparison.is_source_unchanged and not is_repair)),
        ReasonCode.LOOKUP_CHANGED: comparison.has_new_lookup_results,
    }
    return next((Reason(code) for code, is_held in holds.items() if is_held), None)


def _find_overwrite_hold(policy: Policy, facts: Facts, prepared: PreparedDocument) -> Reason | None:
    """Return why a change to a record that this document's claim does not describe needs approval."""
    document, claim = facts.document, facts.claim
    if document.hold and document.hold.code is ReasonCode.SPLIT_DOCUMENT:
        return document.hold
    if facts.conflicting_claims:
        return Reason(ReasonCode.KEY_TAKEN)
    if claim:
        return _explain_lost_record(claim, prepared)
    if policy.is_in_backup(document.message.origin_id):
        return _RESTORED_DOCUMENT
    # A route that updates master data exists to change rows that it did not create.
    is_expected = policy.on_change == "update" and not policy.has_lines
    return document.hold or (None if is_expected else Reason(ReasonCode.FOREIGN_RECORD))


def _hold_unless_approved(document: ImportDocument, hold: Reason | None, plan: Plan) -> Finish | None:
    """An approval covers one plan, for one document's values and one reason."""
    if hold is None:
        return None
    context = compute_digest([plan.context, hold.code.value, document.identity, document.checksum])
    plan = msgspec.structs.replace(plan, context=context)
    return None if document.approved_plan == plan.digest else Finish(Status.HELD, hold, plan)
