"""What a person does about a delivery or an event."""

from dataclasses import replace
from datetime import UTC, datetime

from integration_hub.errors import NotAllowedError
from integration_hub.flows.exports.outcome import ExportResult, Run, logged
from integration_hub.flows.exports.resending import handle_superseded
from integration_hub.flows.exports.sending import finish_open, new_token, park_events
from integration_hub.project import Project
from integration_hub.storage.store import actions, deliveries, events, payloads, sent
from integration_hub.storage.store.actions import SOMEONE, Action
from integration_hub.storage.store.deliveries import Delivery, Status
from integration_hub.storage.store.schema.exports import delivery_payloads

_RULES: dict[str, tuple[tuple[Status, ...], str]] = {
    "release": ((Status.HELD,), "Only a held one can be released."),
    "dismiss": ((Status.HELD,), "Only a held one can be dismissed."),
    "resend": (deliveries.SENT, "Only one that was sent can be sent again."),
    "abandon": (deliveries.OPEN, "Only an open one can be abandoned."),
}


def release(
    project: Project, route_id: str, delivery_id: int, *, run_id: str | None = None, by: str = SOMEONE
) -> ExportResult:
    """Sends a held delivery as it was built."""
    return _reopen_held(project, route_id, delivery_id, "release", run_id, by)


def dismiss(
    project: Project, route_id: str, delivery_id: int, *, run_id: str | None = None, by: str = SOMEONE
) -> ExportResult:
    """Record the documents of a held increment as sent, without sending them."""
    return _reopen_held(project, route_id, delivery_id, "dismiss", run_id, by)


def _reopen_held(
    project: Project, route_id: str, delivery_id: int, action: str, run_id: str | None, by: str
) -> ExportResult:
    with logged(project, route_id, action, run_id) as run:
        delivery = _own(run, delivery_id, action)
        mode = "baseline" if action == "dismiss" else delivery.mode
        with run.lease.transaction() as connection:
            deliveries.update(connection, delivery, status=Status.PREPARED, mode=mode, reason=None)
            actions.record(connection, Action(by, action, route_id, delivery_id=delivery_id))
        finish_open(run)
    return run.result


def resend(
    project: Project, route_id: str, delivery_id: int, *, run_id: str | None = None, by: str = SOMEONE
) -> ExportResult:
    """Sends a delivery's exact bytes again, as a new delivery, but for superseded documents."""
    with logged(project, route_id, "resend", run_id) as run, payloads.spool() as content:
        first = _own(run, delivery_id, "resend")
        finish_open(run)
        with run.lease.transaction() as connection:
            payloads.copy(connection, delivery_payloads, first.id, content)
            again = replace(
                first,
                mode=first.mode if first.mode == deliveries.COPY else "resend",
                status=Status.PREPARED,
                wanted_name=first.name,
                token=new_token(),  # Or a receiver that drops duplicates would drop it.
                overwrite=False,  # The file that lies there may be newer.
                unmarked=False,
                lines=first.lines - len(sent.refused(connection, first)),
                reason=f"The bytes of delivery {first.id}.",
                created_at=datetime.now(UTC),
                finished_at=None,
                run_id=run_id,
            )
            again = deliveries.add(connection, again, payloads.Payload.of(content))
            sent.copy(connection, first, again)
            handle_superseded(run, connection, first, again)
            actions.record(
                connection, Action(by, "resend", route_id, delivery_id=first.id, related_id=again.id)
            )
        finish_open(run)
    return run.result


def abandon(
    project: Project, route_id: str, delivery_id: int, *, run_id: str | None = None, by: str = SOMEONE
) -> ExportResult:
    """Gives up an open delivery. Its documents that have not gone count as not sent."""
    with logged(project, route_id, "abandon", run_id) as run:
        delivery = _own(run, delivery_id, "abandon")
        reason = "It was abandoned."
        documents = [each for some in sent.listed(project.store, delivery) for each in some if delivery.each]
        with run.lease.transaction() as connection:
            actions.record(connection, Action(by, "abandon", route_id, delivery_id=delivery_id))
            if any(document.sent_at for document in documents):  # Those still have to be noted and marked.
                unsent_numbers = [d.number for d in documents if not (d.sent_at or d.refusal)]
                sent.record(connection, delivery, unsent_numbers, refusal=reason)
            else:
                park_events(connection, delivery, reason, {})
                refused = deliveries.update(connection, delivery, status=Status.REFUSED, reason=reason)
                run.result.deliveries.append(replace(refused, lines=0))
        finish_open(run)
    return run.result


def retry_events(project: Project, route_id: str, *, by: str = SOMEONE) -> int:
    """Lets a route's parked events wait again, except those that could not be understood."""
    with project.store.transaction() as connection:
        parked = events.search(connection, route=route_id, status=events.Status.PARKED)
        again = [event for event in parked if event.body is None]
        events.update(connection, again, status=events.Status.WAITING, reason=None, delivery_id=None)
        actions.record(connection, Action(by, "retry", route_id, detail=f"Parked events: {len(again):,}."))
    return len(again)


def allowed(delivery: Delivery, action: str) -> Delivery:
    statuses, rule = _RULES[action]
    if delivery.status not in statuses:
        raise NotAllowedError(f"Delivery {delivery.id} is {delivery.status}. {rule}")
    if action == "dismiss" and delivery.mode != "incremental":
        raise NotAllowedError(
            f"Delivery {delivery.id} is a full export. Only a held increment can be dismissed."
        )
    if action == "abandon" and delivery.awaits_rename:
        raise NotAllowedError(
            f"The partner may have delivery {delivery.id}. Run {delivery.route} to find out."
        )
    return delivery


def _own(run: Run, delivery_id: int, action: str) -> Delivery:
    with run.project.store.reading() as connection:
        found = deliveries.search(connection, id=delivery_id, route=run.route_id)
    if not found:
        raise NotAllowedError(f"Delivery {delivery_id} is not one of {run.route_id}.")
    return allowed(found[0], action)
