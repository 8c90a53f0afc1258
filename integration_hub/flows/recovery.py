"""Makes a store safe after it has come back from a backup, and lets a person resume what that paused."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any, Literal

import sqlalchemy as sa

from integration_hub.config.base import suggest
from integration_hub.config.checks.exports import companies_of
from integration_hub.config.routes import ExportRoute
from integration_hub.config.routes.export_targets import placeholders
from integration_hub.errors import SetupError
from integration_hub.project import Project
from integration_hub.storage.store import actions, deliveries, events, payloads, restores, sent
from integration_hub.storage.store.actions import Action
from integration_hub.storage.store.deliveries import Delivery, Status
from integration_hub.storage.store.events import Event
from integration_hub.storage.store.schema.exports import delivery_payloads

# What to do with what may have been sent in the time that the store has forgotten.
Doubtful = Literal["send", "all", "skip"]

_SKIPPED = "The store was restored, and a person said that the partner has it."


@dataclass(frozen=True)
class Restored:
    last_received: Sequence[sa.Row[Any]]  # By source. The store has forgotten whatever came after each.
    paused: list[str]


def restored(project: Project, by: str) -> Restored:
    definitions = project.definitions
    # Disabled ones too. What a handler did, like what a partner got, cannot be looked up.
    handled = [name for name, route in definitions.imports.items() if route.erp is None]
    routes = sorted([*definitions.exports, *handled])
    with project.store.transaction() as connection:
        known_until, last_received = restores.last_work(connection), restores.last_received(connection)
        restores.record(connection)
        restores.pause(connection, routes)
        detail = f"Its last work was at {known_until:%Y-%m-%d %H:%M:%S}Z." if known_until else None
        actions.record(connection, Action(by, "restore", detail=detail))
    return Restored(last_received, routes)


def paused_routes(project: Project) -> dict[str, datetime]:
    """Each route that waits for `resume`, and since when."""
    with project.store.reading() as connection:
        paused = restores.paused(connection)
    return {name: since for name, since in paused.items() if name in project.definitions.routes}


def needs(project: Project, route_id: str) -> dict[str, str]:
    """What only a person can tell about a paused route: each option of `ihub resume`, and why."""
    if not (route := project.definitions.exports.get(route_id)):
        return {}
    found = {}
    with project.store.reading() as connection:
        doubtful = [each for each in _open(connection, route_id) if not _flags_decide(route, each)]
    if route.events or (route.incremental and not route.incremental.mark):
        found["--doubtful"] = "the store has forgotten which documents went after the backup"
    elif doubtful:
        found["--doubtful"] = f"delivery {doubtful[0].id} was open at the backup, and may have gone since"
    if "counter" in placeholders(route.deliver.place, route.deliver.name):
        found["--counter"] = "the store has forgotten the last number that the partner got"
    return found


def resume(
    project: Project, route_id: str, by: str, *, doubtful: Doubtful | None = None, counter: int | None = None
) -> None:
    """`counter` is the highest that the partner has got."""
    paused = paused_routes(project)
    if route_id not in paused:
        raise SetupError(f"{route_id} is not paused. {suggest(route_id, paused) if paused else ''}".strip())
    given = {"--doubtful": doubtful, "--counter": counter}
    wanted = needs(project, route_id)
    if missing := [f"{option}, since {why}" for option, why in wanted.items() if given[option] is None]:
        raise SetupError(f"{route_id} needs {', and '.join(missing)}. See: ihub resume --help")
    if route := project.definitions.exports.get(route_id):
        with project.store.lock(f"route/{route_id}") as lease, lease.transaction() as connection:
            _settle(connection, route_id, route, doubtful)
            last = max(deliveries.latest(connection, route_id).values(), default=None)
        if doubtful == "skip" and route.incremental and not route.incremental.mark:
            from integration_hub.flows.exports import run_export

            run_export(project, route_id, mode="baseline", after=last, by=by)
    with project.store.lock(f"route/{route_id}") as lease, lease.transaction() as connection:
        if route and counter and "--counter" in wanted:
            for company in ["", *companies_of(project.definitions, route)]:
                _count_on(connection, route_id, route, company, counter)
        if route and doubtful == "all":
            _doubt_all(connection, route_id, route, companies_of(project.definitions, route))
        restores.resume(connection, route_id)
        detail = " ".join(f"{option} {value}" for option, value in given.items() if value is not None)
        actions.record(connection, Action(by, "resume", route_id, detail=detail or None))


def _open(connection: sa.Connection, route_id: str) -> list[Delivery]:
    return deliveries.search(connection, route=route_id, statuses=deliveries.OPEN)


def _flags_decide(route: ExportRoute, delivery: Delivery) -> bool:
    """The ERP's flags were not restored, so they still say which of its rows went."""
    untouched = delivery.kind == "file" or (delivery.status == Status.PREPARED and not delivery.each)
    return bool(route.incremental and route.incremental.mark) and delivery.mode == "incremental" and untouched


def _doubt_all(
    connection: sa.Connection, route_id: str, route: ExportRoute, companies: Sequence[str]
) -> None:
    """No digest shows a document that changed in the forgotten time, and then changed back."""
    sent.forget_digests(connection, route_id)
    for company in (companies or [""]) if route.events else ():
        for rows in sent.remembered(connection, route_id, company):
            keys = (row.key for row in rows if row.digest != sent.DELETED)
            events.add(
                connection, (Event(route=route_id, company=company, key=k, change="updated") for k in keys)
            )


def _count_on(
    connection: sa.Connection, route_id: str, route: ExportRoute, company: str, counter: int
) -> None:
    """Numbers follow from the delivery log, so one entry there stands for all that it lacks."""
    if deliveries.next_counter(connection, route_id, company) > counter:
        return
    now, nothing = datetime.now(UTC), payloads.Payload.of(b"")
    blank: dict[str, Any] = dict.fromkeys(
        ["place", "name", "wanted_name", "token", "definition", "content_type"], ""
    )
    blank |= dict.fromkeys(["overwrite", "each", "deletes"], False)
    forgotten = Delivery(
        route=route_id,
        company=company,
        mode="restored",
        status=Status.DELIVERED,
        counter=counter,
        kind=route.deliver.kind,
        connection=route.connection,
        parameters="{}",
        lines=0,
        checksum=nothing.checksum,
        size=nothing.size,
        reason="It stands for the deliveries that the restored store has forgotten.",
        created_at=now,
        finished_at=now,
        run_id=None,
        **blank,
    )
    # Without a payload it cannot be sent again.
    payloads.remove(connection, delivery_payloads, [deliveries.add(connection, forgotten, nothing).id])


def _settle(connection: sa.Connection, route_id: str, route: ExportRoute, doubtful: Doubtful | None) -> None:
    for delivery in _open(connection, route_id):
        if _flags_decide(route, delivery) and not delivery.awaits_rename:
            reason = "The store was restored. Those of its rows that are not marked go with the next run."
            deliveries.update(connection, delivery, status=Status.REFUSED, reason=reason)
        elif doubtful == "skip":
            deliveries.update(connection, delivery, status=Status.UNCONFIRMED, reason=_SKIPPED)
            if delivery.mode not in deliveries.UNRECORDED_MODES:
                sent.remember(connection, delivery)
    # It may have been released since. If it is still wanted, the next run builds it again.
    for delivery in deliveries.search(connection, route=route_id, statuses=[Status.HELD]):
        deliveries.update(connection, delivery, status=Status.SUPERSEDED)
    if doubtful == "skip":
        since = restores.paused(connection)[route_id]
        waiting = events.search(connection, route=route_id, status=events.Status.WAITING)
        older = [event for event in waiting if event.received_at < since]
        events.update(connection, older, status=events.Status.SKIPPED, reason=_SKIPPED)
