"""What a person can do with stored messages. The CLI, Dagster and the console call the same functions."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from itertools import batched, groupby
from operator import attrgetter
from pathlib import Path
from typing import Any, NamedTuple

import sqlalchemy as sa

from integration_hub.config.definitions import find
from integration_hub.config.routes import DispatchRoute
from integration_hub.flows.imports import document_actions
from integration_hub.flows.imports.poison import is_poisonous
from integration_hub.flows.imports.run import submit
from integration_hub.flows.inbox.search import Searcher
from integration_hub.project import Project
from integration_hub.storage.store import actions, message_log, messages
from integration_hub.storage.store.actions import SOMEONE, Action
from integration_hub.storage.store.inbound import decisions
from integration_hub.storage.store.inbound.decisions import DecisionType
from integration_hub.storage.store.message_log import Filter
from integration_hub.storage.store.messages import OPEN, UNFINISHED, Message, Outcome, Receipt, Status

_AT_ONCE = 500


def check_names(project: Project, wanted: Filter) -> None:
    """A misspelt status or route would otherwise look like no matching messages."""
    for status in wanted.statuses:
        find("status", status, dict.fromkeys(each.value for each in Status))
    with project.store.reading() as connection:
        # A route whose file has gone still has its messages.
        if wanted.route and not any(message_log.search(connection, Filter(route=wanted.route))):
            find("import route", wanted.route, project.definitions.inbound)


def retry(project: Project, message_filter: Filter, *, by: str = SOMEONE) -> list[Message]:
    """Queue messages again, and return them.

    Applied documents are not written again. An unassigned message is searched again. A corrected one never
    comes back, since its correction may have brought the same document under another reference.
    """
    if message_filter.ids or message_filter.statuses:
        eligible = Filter(statuses=[*UNFINISHED, Status.CANCELLED], may_return=True)
    else:  # A cancelled or waiting message is retried only if it is named.
        eligible = Filter(statuses=OPEN, may_return=True)
    selected, assignments = [], dict[int, dict[str, Any]]()
    for message in _find_messages(project, message_filter, eligible):
        # One whose route's file has gone stays open, where it is seen.
        if message.route in project.definitions.inbound:
            selected.append(message)
        elif not message.route and (
            found := Searcher(project.definitions, message.partner).choose(message.properties)
        ):
            selected.append(message)
            company = found.entry.company or ""
            assignments[message.id] = {"route": found.route, "company": company, "assigned_by": str(found)}
    retried = []
    for connection, batch in _iter_locked_batches(project, selected, eligible):
        for message in batch:
            if message.status == Status.CANCELLED:
                document_actions.undo_cancellations(connection, message)
            if assignment := assignments.get(message.id):
                messages.change(connection, [message.id], **assignment)
            retried.append(replace(message, **assignments.get(message.id, {})))
        _queue_messages(connection, batch)
        names = ("assign" if message.status == Status.UNASSIGNED else "retry" for message in batch)
        recorded = zip(names, retried[len(retried) - len(batch) :], strict=True)
        actions.record(connection, *(Action(by, name, each.route, each.id) for name, each in recorded))
    return retried


@dataclass
class Approval:
    messages: list[Message] = field(default_factory=list)  # They are queued again.
    # The held documents that were not approved: they need their own approval, or have no plan.
    unapproved: list[Outcome] = field(default_factory=list)


def apply(
    project: Project, message_filter: Filter, *, seen_plans: Collection[str] | None = None, by: str = SOMEONE
) -> Approval:
    """Approve the stored plans of held documents, and retry their messages.

    A filter by cause, reference or number approves only the documents that it matches. `seen_plans` limits
    the approval to the plans with these digests, which a page has shown.
    """
    eligible = Filter(statuses=UNFINISHED, has_held=True)
    found = _find_messages(project, message_filter, eligible)
    selected, approval = [each for each in found if each.route in project.definitions.inbound], Approval()
    for connection, batch in _iter_locked_batches(project, selected, eligible):
        for message in batch:
            positions = message_log.find_positions(connection, message, message_filter)
            approval.unapproved += document_actions.approve_plans(connection, message, positions, seen_plans)
        _queue_messages(connection, batch)
        actions.record(connection, *(Action(by, "apply", each.route, each.id) for each in batch))
        approval.messages += batch
    return approval


def _queue_messages(connection: sa.Connection, batch: Sequence[Message]) -> None:
    ids = [message.id for message in batch]
    decisions.delete_decisions(connection, ids, [DecisionType.SELECT])
    messages.change(connection, ids, status=Status.WAITING, not_before=None)


def upload(
    project: Project,
    route_id: str,
    path: Path,
    company: str | None = None,
    content: bytes | None = None,
    *,
    by: str = SOMEONE,
) -> Receipt:
    """Stores a person's file as if it had arrived."""
    receipt = submit(project, route_id, path, company, content)
    with project.store.transaction() as connection:
        actions.record(connection, Action(by, "submit", route_id, receipt.message_id))
    return receipt


def routes_to_run(project: Project, chosen: Sequence[Message]) -> set[str]:
    """A disabled route's messages wait until it is enabled."""
    return {message.route for message in chosen if project.definitions.inbound[message.route].enabled}


class Cancellation(NamedTuple):
    message_count: int  # Those that were cancelled whole.
    document_count: int

    def __str__(self) -> str:
        documents = f" Documents cancelled: {self.document_count}." if self.document_count else ""
        return f"Messages cancelled: {self.message_count}.{documents}"


def cancel(project: Project, message_filter: Filter, *, by: str = SOMEONE) -> Cancellation:
    """Give up on messages, or on the documents that a filter by cause, reference or number matches.

    Their payloads stay, and so do the documents that were applied.
    """
    eligible, message_count, document_count = Filter(statuses=UNFINISHED), 0, 0
    selected = _find_messages(project, message_filter, eligible)
    for connection, batch in _iter_locked_batches(project, selected, eligible):
        whole = []
        for message in batch:
            positions = message_log.find_positions(connection, message, message_filter)
            if positions is None or document_actions.covers_message(connection, message, positions):
                whole.append(message)
            else:
                document_count += document_actions.cancel_documents(connection, message, positions, by)
        ids = [message.id for message in whole]
        decisions.delete_decisions(connection, ids, [DecisionType.APPROVE, DecisionType.SELECT])
        messages.change(connection, ids, status=Status.CANCELLED, finished_at=datetime.now(UTC))
        actions.record(connection, *(Action(by, "cancel", each.route, each.id) for each in whole))
        message_count += len(whole)
    return Cancellation(message_count, document_count)


def _find_messages(project: Project, message_filter: Filter, eligible: Filter) -> list[Message]:
    statuses = [status for status in eligible.statuses if status in (message_filter.statuses or [status])]
    with project.store.reading() as connection:
        ids = [messages.get(connection, message_id).id for message_id in message_filter.ids]
        # A dispatched message stands for those that were made of it.
        ids += [
            child.id
            for each in message_filter.ids
            for child in message_log.search(connection, Filter(parent_id=each))
        ]
        narrowed = replace(message_filter, ids=ids, statuses=statuses, has_held=eligible.has_held)
        return list(message_log.search(connection, narrowed)) if statuses else []


def _iter_locked_batches(
    project: Project, selected: Sequence[Message], eligible: Filter
) -> Iterator[tuple[sa.Connection, list[Message]]]:
    """Yield the messages that are still eligible, under their route's lock, so that none is being written."""
    for route, group in groupby(sorted(selected, key=attrgetter("route")), key=attrgetter("route")):
        with project.store.lock(f"route/{route}") as lease, lease.transaction() as connection:
            for ids in batched([message.id for message in group], _AT_ONCE):
                yield (
                    connection,
                    list(message_log.search(connection, replace(eligible, ids=ids, route=route))),
                )


def explain(project: Project, message_id: int) -> Iterator[str]:
    """What chose the message's route, and how today's definitions and rules judge it."""
    with project.store.reading() as connection:
        message = messages.get(connection, message_id)
        origin = messages.get(connection, message.origin_id)
        children = list(message_log.search(connection, Filter(parent_id=origin.id)))
    if origin.assigned_by:
        yield f"Message {origin.id} went to {origin.route} by {origin.assigned_by}."
    elif origin.route:
        yield f"Message {origin.id} was received by {origin.route} itself, from {origin.partner}."
    else:
        yield f"Message {origin.id} has no route: {origin.reason}."
    if origin.source.startswith("bus:"):
        yield "The search definitions today, in the order in which they are tried:"
        yield from (
            f"  {line}" for line in Searcher(project.definitions, origin.partner).explain(origin.properties)
        )
    for child in reversed(children):
        yield f"It was handed to {child.route} by {child.assigned_by}, as message {child.id}."
    if isinstance(project.definitions.routes.get(origin.route), DispatchRoute):
        from integration_hub.flows.imports.dispatch import Dispatching

        if is_poisonous(origin):  # Reading it would end this process.
            return
        yield "The dispatch rules today:"
        yield from (f"  {line}" for line in Dispatching(project, origin.route).explain(project.store, origin))
