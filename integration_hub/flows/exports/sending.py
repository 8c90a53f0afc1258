"""A delivery's life: store it, send it, note what the partner has, mark its rows."""

import pkgutil
import secrets
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from datetime import UTC, datetime
from typing import IO, Any

import sqlalchemy as sa

from integration_hub.config.routes.export_targets import placeholders
from integration_hub.errors import DataError, SetupError
from integration_hub.flows.exports import naming
from integration_hub.flows.exports.marks import mark_delivery
from integration_hub.flows.exports.outcome import Run
from integration_hub.flows.exports.payload import Built
from integration_hub.flows.exports.plan import Plan
from integration_hub.storage.store import deliveries, events, payloads, sent
from integration_hub.storage.store.deliveries import Delivery, Status
from integration_hub.storage.store.schema.exports import delivery_payloads
from integration_hub.wording import counted

_TARGETS = {"file": "files", "queue": "queue", "http": "http"}


def new_token() -> str:
    return secrets.token_hex(16)


def store(
    run: Run,
    connection: sa.Connection,
    plan: Plan,
    company: str,
    built: Built,
    payload: payloads.Payload,
    *,
    deletes: bool = False,
    hold_reason: str | None = None,
) -> Delivery | None:
    """Stores the bytes, target, name and keys. None if the delivery is held, or empty and skipped."""
    mode, deliver, now = run.result.mode, plan.route.deliver, datetime.now(UTC)
    last = _find_reference_delivery(connection, plan, company, now) if mode == "full" else None
    if last and plan.is_suspicious(built.lines, last.lines):
        hold_reason = f"{counted(built.lines, 'line')}, and the last delivery had {last.lines:,}."
    held = hold_reason is not None
    # Where the root element is the document, an empty result has no bytes, which no XML parser accepts.
    is_malformed = not payload.size and built.content_type.startswith("application/xml")
    skipped = (plan.skips_empty(mode) or is_malformed) and not built.lines and not held
    if mode != deliveries.COPY:
        # An empty increment outdates only a held increment.
        _supersede_held(connection, plan, company, now, mode if skipped else None)
    if skipped:
        return None
    if mode == "full" and _has_just_gone(run, plan, company, payload, now):
        return None
    if mode == "full" and not (built.lines or held):
        _warn_if_emptied(run, connection, company)
    own_series = "company" in placeholders(deliver.place, deliver.name)
    counter = deliveries.next_counter(connection, plan.route_id, company if own_series else None)
    delivery = Delivery(
        route=plan.route_id,
        company=company,
        mode=mode,
        status=Status.HELD if held else Status.PREPARED,
        counter=counter,
        **naming.target(plan, company, counter, now, deletes=deletes),
        token=new_token(),
        each=deliver.each,
        deletes=deletes,
        parameters=plan.stored_parameters,
        definition=plan.definition,
        content_type=built.content_type,
        lines=built.lines,
        checksum=payload.checksum,
        size=payload.size,
        reason=hold_reason,
        created_at=now,
        run_id=run.run_id,
    )
    delivery = deliveries.add(connection, delivery, payload)
    sent.add(connection, delivery, built.documents)
    if held:
        _report(run, connection, delivery)
        return None
    return delivery


def _supersede_held(
    connection: sa.Connection, plan: Plan, company: str, now: datetime, mode: str | None
) -> None:
    # With a key, any newer delivery may hold the same documents, which a release would then double.
    filters: list[dict[str, Any]] = [
        {"company": company, "parameters": None if plan.route.key else plan.stored_parameters}
    ]
    if file := _get_replaced_file(plan, company, now):
        filters.append(file)
    for columns in filters:
        for older in deliveries.search(connection, statuses=[Status.HELD], route=plan.route_id, **columns):
            if mode in (None, "full", older.mode):
                deliveries.update(connection, older, status=Status.SUPERSEDED)


def _has_just_gone(run: Run, plan: Plan, company: str, payload: payloads.Payload, now: datetime) -> bool:
    """Whether this run has finished an open delivery that a new one would repeat but for its number."""
    last = next((each for each in reversed(run.result.deliveries) if each.company == company), None)
    same = (Status.DELIVERED, "full", payload.checksum, plan.stored_parameters)
    if not last or (last.status, last.mode, last.checksum, last.parameters) != same:
        return False
    target = naming.target(plan, company, last.counter, now)
    return all(target[name] == getattr(last, name) for name in ("connection", "place", "wanted_name"))


def _warn_if_emptied(run: Run, connection: sa.Connection, company: str) -> None:
    """Too small to be held, or made with other parameters. A mistyped one is the likeliest cause."""
    last = _last_full(connection, {"route": run.route_id, "company": company})
    if last and last.lines:
        run.result.warn(f"The export is empty, and delivery {last.id} had {counted(last.lines, 'line')}.")


def _get_replaced_file(plan: Plan, company: str, now: datetime) -> dict[str, Any]:
    """Return the delivery columns that identify the file that this run overwrites, if it overwrites one."""
    target = naming.target(plan, company, 0, now)
    if not target["overwrite"] or "counter" in placeholders(plan.route.deliver.place):
        return {}
    return {name: target[name] for name in ("connection", "place", "wanted_name", "overwrite")}


def _find_reference_delivery(
    connection: sa.Connection, plan: Plan, company: str, now: datetime
) -> Delivery | None:
    """Return the full delivery whose size a new one is compared with.

    The file that it overwrites counts even if the route's parameters have been edited since.
    """
    file = _get_replaced_file(plan, company, now)
    same_selection = {"route": plan.route_id, "company": company, "parameters": plan.stored_parameters}
    return (_last_full(connection, {"route": plan.route_id, **file}) if file else None) or _last_full(
        connection, same_selection
    )


def _last_full(connection: sa.Connection, same: dict[str, Any]) -> Delivery | None:
    found = deliveries.search(connection, statuses=deliveries.SENT, mode="full", limit=1, **same)
    return found[0] if found else None


def report(run: Run, delivery: Delivery) -> None:
    """Adds it to the run's result, with all that a person must be told of it."""
    with run.project.store.reading() as connection:
        _report(run, connection, delivery)


def _report(run: Run, connection: sa.Connection, delivery: Delivery) -> None:
    result = run.result
    if delivery.status == Status.REFUSED:
        result.errors.append(f"Delivery {delivery.id} was refused. {delivery.reason}")
        result.deliveries.append(replace(delivery, lines=0))
        return
    if delivery.status == Status.HELD:
        alternative = ""
        if delivery.mode == "incremental":
            alternative = f" (or, if the partner does not need it: ihub deliveries dismiss {delivery.id})"
        result.warn(
            f"Held, not sent: {delivery.reason or counted(delivery.lines, 'line') + '.'}"
            f" If that is right, send it with: ihub deliveries release {delivery.id}{alternative}"
        )
    if delivery.status == Status.UNCONFIRMED:
        sign = "is not there now" if delivery.kind == "file" else "answered its repeat with 409"
        result.warn(
            f"Delivery {delivery.id} was interrupted, and {delivery.target} {sign}."
            " The partner has most likely taken it, so it is not sent again."
            f" If they lack it: ihub deliveries resend {delivery.id}"
        )
    refused = sent.refused(connection, delivery) if delivery.each else []
    result.skipped += len(refused)
    for document in refused:
        name = document.key or document.number
        result.warn_of_row(f"Document {name} of delivery {delivery.id} was refused. {document.refusal}")
    result.deliveries.append(replace(delivery, lines=delivery.lines - len(refused)))


def finish_open(run: Run) -> None:
    with run.project.store.reading() as connection:
        unfinished = deliveries.unfinished(connection, run.route_id)
    for delivery in unfinished:
        with payloads.spool() as content:
            if not delivery.unmarked:
                with run.project.store.reading() as connection:
                    payloads.copy(connection, delivery_payloads, delivery.id, content)
            plan = Plan.behind(run.project, delivery)
            finish(run, plan, _redirected(run, plan, delivery), content)


def finish(run: Run, plan: Plan, delivery: Delivery, content: IO[bytes]) -> None:
    if delivery.status in deliveries.OPEN:
        delivery = _send(run, plan, delivery, content)
    report(run, delivery)
    if delivery.unmarked:
        mark_delivery(run, delivery)
        with run.lease.transaction() as connection:
            deliveries.update(connection, delivery, unmarked=False)
        run.result.deliveries[-1] = replace(run.result.deliveries[-1], unmarked=False)


def _send(run: Run, plan: Plan, delivery: Delivery, content: IO[bytes]) -> Delivery:
    status, reason = Status.BASELINE, None
    if delivery.mode != "baseline":
        send: Callable[..., tuple[Delivery, Status]]
        send = pkgutil.resolve_name(f"{__package__}.targets.{_TARGETS[delivery.kind]}:send")
        try:
            if not delivery.awaits_rename and delivery.kind != plan.route.deliver.kind:
                raise DataError("The route has another kind of target now.")
            delivery, status = send(run, plan, delivery, content)
        except DataError as error:  # Sending the same bytes again cannot help, and would block the route.
            status, reason = Status.REFUSED, str(error)
        except SetupError as error:
            if not _is_astray(run, delivery):
                raise
            status, reason = Status.REFUSED, str(error)
    with run.lease.transaction() as connection:
        refused = sent.refused(connection, delivery) if delivery.each else []
        if refused and len(refused) == delivery.lines:
            first = refused[0]
            status, reason = Status.REFUSED, f"Document {first.key or first.number}: {first.refusal}"
        counts = status != Status.REFUSED and delivery.mode not in deliveries.UNRECORDED_MODES
        if counts:
            sent.remember(connection, delivery)
        if reason or refused:
            park_events(connection, delivery, reason, {(d.company, d.key): d.refusal for d in refused})
        flags = bool(plan.route.incremental and plan.route.incremental.mark)
        unmarked = counts and flags and not delivery.deletes
        return deliveries.update(
            connection, delivery, status=status, reason=reason or delivery.reason, unmarked=unmarked
        )


def _is_astray(run: Run, delivery: Delivery) -> bool:
    """Whether it waits for a folder that one run's override named, and no edit to the route can mend."""
    with run.project.store.reading() as connection:
        if delivery.kind != "file" or deliveries.get(connection, delivery.id).awaits_rename:
            return False
    usual = Plan.of(run.project, run.route_id, {})
    with suppress(SetupError):  # The folder takes a parameter that only a run gives.
        return delivery.place != naming.place(usual, delivery.company, delivery.counter)
    return True


def park_events(
    connection: sa.Connection, delivery: Delivery, reason: str | None, own: dict[tuple[str, str], str]
) -> None:
    for event in events.search(connection, delivery_id=delivery.id):
        if why := own.get((event.company, event.key), reason):
            events.update(connection, [event], status=events.Status.PARKED, reason=why)


def _redirected(run: Run, plan: Plan, delivery: Delivery) -> Delivery:
    """A wrong target, since corrected, may be why it is still open."""
    if delivery.unmarked or delivery.awaits_rename or delivery.kind != plan.route.deliver.kind:
        return delivery
    place, token = naming.place(plan, delivery.company, delivery.counter), delivery.token
    if delivery.kind == "file":
        from integration_hub.flows.exports.targets import files

        # A worker that has lost its lock may still be writing to the old temporary name.
        files.discard_upload(run, delivery)
        token = new_token()
    with run.lease.transaction() as connection:
        return deliveries.update(
            connection, delivery, connection=plan.route.connection, place=place, token=token
        )
