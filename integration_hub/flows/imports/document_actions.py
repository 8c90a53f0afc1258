"""An operator's actions on single documents of a message."""

from collections.abc import Collection, Sequence
from datetime import UTC, datetime
from typing import Literal

import sqlalchemy as sa

from integration_hub.config.definitions import find
from integration_hub.errors import NotAllowedError
from integration_hub.flows.imports.message_result import MessageResult
from integration_hub.flows.imports.plans import decode_plan
from integration_hub.flows.imports.reasons import Reason, ReasonCode
from integration_hub.project import Project
from integration_hub.storage.store import actions, message_log, messages, open_attempts, payloads
from integration_hub.storage.store.actions import SOMEONE, Action
from integration_hub.storage.store.inbound import decisions
from integration_hub.storage.store.inbound.decisions import Decision, DecisionType
from integration_hub.storage.store.message_log import Filter
from integration_hub.storage.store.messages import UNFINISHED, Message, Outcome, Status
from integration_hub.storage.store.schema.imports import message_payloads

DocumentAction = Literal["apply", "cancel", "retry"]

_MAX_LISTED = 10
_ELIGIBLE_STATUSES: dict[DocumentAction, tuple[Status, ...]] = {
    "apply": (Status.HELD,),
    "cancel": UNFINISHED,
    "retry": (*UNFINISHED, Status.CANCELLED),
}


def act_on_documents(
    project: Project,
    action: DocumentAction,
    message_id: int,
    positions: Collection[int],
    *,
    seen_plans: Collection[str] | None = None,
    by: str = SOMEONE,
) -> Message:
    """Apply, cancel or retry these documents, and no others. Return the message as it is afterwards.

    `seen_plans` are the digests of the plans that a page has shown, and only those are approved.
    """
    with project.store.reading() as connection:
        route = messages.get(connection, message_id).route
    with project.store.lock(f"route/{route}") as lease, lease.transaction() as connection:
        message = messages.get(connection, message_id)
        selected = _select_outcomes(connection, message, action, positions)
        if action == "cancel":
            cancel_documents(connection, message, positions, by)
            return messages.get(connection, message_id)
        find("import route", route, project.definitions.inbound)
        approvals = [_approve_plan(outcome, seen_plans) for outcome in selected if action == "apply"]
        if message.status == Status.CANCELLED:  # Its other documents stay cancelled.
            others = {each.position for each in _list_unfinished(connection, message)} - set(positions)
            cancel_documents(connection, message, others, by)
        decisions.delete_decisions(
            connection, [message_id], [DecisionType.APPROVE, DecisionType.SELECT], positions
        )
        decided = decisions.find_decisions(connection, [message_id]).get(message_id, [])
        # A message that is queued whole stays so.
        if not _is_queued(message) or any(each.decision_type == DecisionType.SELECT for each in decided):
            approvals += [Decision(message_id, DecisionType.SELECT, position) for position in positions]
        decisions.add_decisions(connection, approvals)
        _remove_cancellations(connection, message, selected)
        messages.change(connection, [message_id], status=Status.WAITING, not_before=None)
        actions.record(
            connection, Action(by, action, route, message_id, detail=_describe_positions(positions))
        )
        return messages.get(connection, message_id)


def _select_outcomes(
    connection: sa.Connection, message: Message, action: DocumentAction, positions: Collection[int]
) -> list[Outcome]:
    outcomes = {outcome.position: outcome for outcome in messages.outcomes_of(connection, message.id)}
    hint = f"See: ihub messages show {message.id}"
    for position in positions:
        if position not in outcomes:
            raise NotAllowedError(f"Message {message.id} has no document {position}. {hint}")
        if outcomes[position].status not in _ELIGIBLE_STATUSES[action]:
            status = outcomes[position].status
            raise NotAllowedError(
                f"Cannot {action} document {position} of message {message.id}: it is {status}."
            )
    if message.status == Status.CANCELLED and action != "retry":
        raise NotAllowedError(f"Message {message.id} is cancelled. Retry it first.")
    has_payload = connection.scalar(
        sa.select(payloads.is_kept(message_payloads, sa.literal(message.origin_id)))
    )
    if not (has_payload and message_log.count(connection, Filter([message.id], may_return=True))):
        raise NotAllowedError(f"Message {message.id} was corrected, or its payload was removed.")
    return [outcomes[position] for position in positions]


def _approve_plan(outcome: Outcome, seen_plans: Collection[str] | None) -> Decision:
    subject = f"Document {outcome.position} of message {outcome.message_id}"
    if outcome.plan is None:
        remedy = f"{outcome.reason}." if outcome.reason_code else "retry it, which computes its plan."
        raise NotAllowedError(f"{subject} has no plan to apply: {remedy}")
    digest = decode_plan(outcome.plan).digest
    if seen_plans is not None and digest not in seen_plans:
        raise NotAllowedError(f"{subject} has another plan now. Review it, and apply it again.")
    return Decision(outcome.message_id, DecisionType.APPROVE, outcome.position, digest)


def approve_plans(
    connection: sa.Connection,
    message: Message,
    positions: Collection[int] | None,
    seen_plans: Collection[str] | None,
) -> list[Outcome]:
    """Approve the plans that need no approval of their own, and return the other held documents."""
    outcomes = messages.outcomes_of(connection, message.id)
    if not outcomes:  # A handler that does its own work has no documents.
        decisions.add_decisions(connection, [Decision(message.id, DecisionType.APPROVE, None)])
        return []
    held = [
        each
        for each in outcomes
        if each.status == Status.HELD and (positions is None or each.position in positions)
    ]
    # Of a document that the message has in parts, the last part wins.
    last_parts = {each.identity: each for each in held if each.reason_code == ReasonCode.SPLIT_DOCUMENT}
    approvals, unapproved = [], []
    for outcome in held:
        if outcome.reason_code == ReasonCode.SPLIT_DOCUMENT and outcome is not last_parts[outcome.identity]:
            continue
        plan = decode_plan(outcome.plan) if outcome.plan else None
        if plan and not plan.needs_document_approval and (seen_plans is None or plan.digest in seen_plans):
            approvals.append(Decision(message.id, DecisionType.APPROVE, outcome.position, plan.digest))
        else:
            unapproved.append(outcome)
    approved_positions = [approval.position for approval in approvals if approval.position]
    decisions.delete_decisions(connection, [message.id], [DecisionType.APPROVE], approved_positions)
    decisions.add_decisions(connection, approvals)
    return unapproved


def covers_message(connection: sa.Connection, message: Message, positions: Collection[int]) -> bool:
    """Return True if `positions` are all the message's documents, and none of them is finished."""
    outcomes = messages.outcomes_of(connection, message.id)
    return all(outcome.position in positions and outcome.status in UNFINISHED for outcome in outcomes)


def cancel_documents(connection: sa.Connection, message: Message, positions: Collection[int], by: str) -> int:
    """Cancel those that are unfinished, give the message the status of the others, and return the count."""
    cancelled = [
        outcome for outcome in _list_unfinished(connection, message) if outcome.position in positions
    ]
    if not (positions := [outcome.position for outcome in cancelled]):
        return 0
    decisions.delete_decisions(connection, [message.id], [DecisionType.APPROVE], positions)
    decisions.add_decisions(connection, _build_cancellations(connection, message, cancelled))
    reason = Reason(ReasonCode.CANCELLED)
    messages.change_outcomes(
        connection,
        message.id,
        positions,
        status=Status.CANCELLED,
        reason=reason.text,
        cause=reason.cause,
        reason_code=reason.code,
        partner_reason=reason.partner_text,
        plan=None,
    )
    if not (_is_queued(message) or message.cause):
        result = MessageResult(message)
        for outcome in messages.outcomes_of(connection, message.id):
            result.add_outcome(outcome)
        finished = (
            {} if result.status == Status.WAITING else {"finished_at": datetime.now(UTC), "not_before": None}
        )
        messages.change(connection, [message.id], status=result.status, reason=result.reason, **finished)
    actions.record(
        connection, Action(by, "cancel", message.route, message.id, detail=_describe_positions(positions))
    )
    return len(cancelled)


def inherit_cancellations(connection: sa.Connection, corrected: Message, correction_id: int) -> None:
    """Outcomes have cancelled documents' latest fingerprints. Decisions also have the absent documents."""
    cancelled = [
        each for each in messages.outcomes_of(connection, corrected.id) if each.status == Status.CANCELLED
    ]
    decided = decisions.find_decisions(connection, [corrected.id]).get(corrected.id, [])
    inherited = [each for each in decided if each.decision_type == DecisionType.CANCEL]
    if len(cancelled) >= len(inherited):
        inherited = _build_cancellations(connection, corrected, cancelled)
    decisions.add_decisions(
        connection, [each._replace(message_id=correction_id, position=None) for each in inherited]
    )


def undo_cancellations(connection: sa.Connection, message: Message) -> None:
    """A retry of a message that is cancelled only through its documents brings those back."""
    if not _list_unfinished(connection, message):
        decisions.delete_decisions(connection, [message.id], [DecisionType.CANCEL])


def _remove_cancellations(connection: sa.Connection, message: Message, retried: Collection[Outcome]) -> None:
    """Store cancellations by today's positions, without those of the documents that are retried."""
    if any(outcome.status == Status.CANCELLED for outcome in retried):
        positions = {outcome.position for outcome in retried}
        decisions.delete_decisions(connection, [message.id], [DecisionType.CANCEL])
        outcomes = messages.outcomes_of(connection, message.id)
        others = [
            each for each in outcomes if each.status == Status.CANCELLED and each.position not in positions
        ]
        decisions.add_decisions(connection, _build_cancellations(connection, message, others))


def _build_cancellations(
    connection: sa.Connection, message: Message, outcomes: Sequence[Outcome]
) -> list[Decision]:
    structure = message.snapshot_id, open_attempts.decided(connection, message.id)
    return [
        Decision(
            message.id, DecisionType.CANCEL, each.position, None, each.identity, each.checksum, *structure
        )
        for each in outcomes
    ]


def _list_unfinished(connection: sa.Connection, message: Message) -> list[Outcome]:
    return [
        outcome for outcome in messages.outcomes_of(connection, message.id) if outcome.status in UNFINISHED
    ]


def _is_queued(message: Message) -> bool:
    """Return True if the message waits for its next attempt, so that its outcomes are the last attempt's."""
    return message.status == Status.WAITING and message.not_before is None


def _describe_positions(positions: Collection[int]) -> str:
    shown = ", ".join(map(str, sorted(positions)[:20])) + (", ..." if len(positions) > 20 else "")
    return f"Document {shown}." if len(positions) == 1 else f"Documents {shown}."


def describe_unapproved(outcomes: Sequence[Outcome]) -> list[str]:
    """Say why applying a whole message left these held documents out, and what applies them."""
    lines = []
    for outcome in outcomes[:_MAX_LISTED]:
        subject = f"Document {outcome.position} of message {outcome.message_id} was not applied"
        if outcome.plan and (plan := decode_plan(outcome.plan)).needs_document_approval:
            command = f"ihub messages apply {outcome.message_id} --document {outcome.position}"
            lines.append(f"{subject}: its plan {plan.summary}, and needs its own approval ({command}).")
        elif outcome.plan or not outcome.reason_code:
            lines.append(f"{subject}: its plan has not been shown yet. Review it, and apply again.")
        else:
            lines.append(f"{subject}: {outcome.reason}.")
    if len(outcomes) > _MAX_LISTED:
        lines.append(f"{len(outcomes) - _MAX_LISTED:,} more documents were not applied.")
    return lines
