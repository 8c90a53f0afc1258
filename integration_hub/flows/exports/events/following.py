"""A run that follows events: collect them, then send each document that they name once, as it is now."""

from collections.abc import Mapping, Sequence
from typing import Any

from integration_hub.errors import DataError, HubError
from integration_hub.flows.exports import payload, sending
from integration_hub.flows.exports.changes import refresh_digests, select_changed
from integration_hub.flows.exports.events import collecting, webhooks
from integration_hub.flows.exports.marks import marks_of
from integration_hub.flows.exports.outcome import Run
from integration_hub.flows.exports.plan import Plan
from integration_hub.flows.exports.selection import Selection, current_digests, deletions, select
from integration_hub.project import Project
from integration_hub.storage.store import deliveries, events, payloads, restores, sent
from integration_hub.storage.store.events import Event, Status

_EVENTS = 10_000  # At a time.

Named = Mapping[tuple[str, str], list[Event]]  # By the company and key of the document that they name.


def has_work(project: Project, route_id: str) -> bool:
    """In the store: waiting events, an open delivery, or a subscription to renew."""
    with project.store.reading() as connection:
        waiting = events.search(connection, route=route_id, status=Status.WAITING, limit=1)
        if (waiting or deliveries.unfinished(connection, route_id)) and (
            route_id not in restores.paused(connection)
        ):
            return True
    return any(webhooks.due(project, route_id))


def follow(run: Run, plan: Plan) -> None:
    # Before anything is sent, so that an outage or a pause leaves no events to expire where they wait.
    for trigger in plan.route.events:
        if not trigger.webhook:
            for event in collecting.collect(run.project, run.route_id, trigger):
                run.result.warn_of_row(f"An event of {event.route} is parked. {event.reason}")
    try:
        webhooks.subscribe(run.project, run.route_id)
    except HubError as error:  # The events that are stored can still go.
        run.result.errors.append(str(error))
    if run.result.paused:
        return
    sending.finish_open(run)
    while waiting := _waiting(run):
        if collections := [event for event in waiting if event.change == "collection"]:
            _expand(run, plan, collections[0])
            continue
        covered = plan.companies()
        _settle(
            run,
            [e for e in waiting if e.company not in covered],
            "The route does not cover this company.",
        )
        for group in plan.groups():
            named: dict[tuple[str, str], list[Event]] = {}
            for event in waiting:
                if event.company in group:
                    named.setdefault((event.company, event.key), []).append(event)
            _send_or_park(run, plan, named)


def _waiting(run: Run) -> list[Event]:
    with run.project.store.reading() as connection:
        return events.search(
            connection, route=run.route_id, status=Status.WAITING, limit=_EVENTS, oldest_first=True
        )


def _settle(run: Run, some: Sequence[Event], reason: str, status: Status = Status.SKIPPED) -> None:
    if some:
        with run.lease.transaction() as connection:
            events.update(connection, some, status=status, reason=reason)


def _known(plan: Plan, company: str, keys: Sequence[str] | None) -> dict[str, int]:
    with plan.project.store.reading() as connection:
        found = sent.remembered(connection, plan.route_id, company, keys)
        return {row.key: row.digest for rows in found for row in rows}


def _expand(run: Run, plan: Plan, collection: Event) -> None:
    """Turns "many rows changed" into an event for each."""
    from integration_hub.connectors.odata import ODataConnector
    from integration_hub.flows.exports.sources.entity import read_keys

    company, found = collection.company, list[tuple[str, str]]()
    known = {key for key, digest in _known(plan, company, None).items() if digest != sent.DELETED}
    for trigger in plan.route.events:
        if trigger.webhook and company in plan.companies():
            erp = plan.project.connector(trigger.connection, ODataConnector)
            names = erp.entity_set(trigger.webhook, company).key
            changed = read_keys(erp, trigger.webhook, company, names, collection.key)
            own = [(key, "updated" if key in known else "created") for key in changed]
            if "deleted" in trigger.changes:  # No filter shows what has gone.
                present = set(read_keys(erp, trigger.webhook, company, names, None))
                own += [(key, "deleted") for key in sorted(known - present)]
            found += own
    with run.lease.transaction() as connection:
        events.add(
            connection, (Event(route=run.route_id, company=company, key=k, change=c) for k, c in found)
        )
        events.update(connection, [collection], status=Status.DONE)


def _send_or_park(run: Run, plan: Plan, named: Named) -> None:
    """Halves the documents until one that cannot be read or written stands alone."""
    try:
        _send(run, plan, named)
    except DataError as error:
        with run.project.store.reading() as connection:
            if deliveries.unfinished(connection, run.route_id):
                raise
        still = {event.id for event in _waiting(run)}
        items = [(name, own) for name, own in named.items() if own[0].id in still]
        if half := len(items) // 2:
            _send_or_park(run, plan, dict(items[:half]))
            _send_or_park(run, plan, dict(items[half:]))
        elif items:
            _settle(run, items[0][1], str(error), Status.PARKED)
            run.result.skipped += 1
            run.result.warn_of_row(f"The event for {items[0][0][1]} is parked. {error}")


def _send(run: Run, plan: Plan, named: Named) -> None:
    keys: dict[str, list[str]] = {}
    for company, key in named:
        keys.setdefault(company, []).append(key)
    changes = {change for trigger in plan.route.events for change in trigger.changes}
    wanted: dict[str, Any] = {}
    gone: dict[str, list[str]] = {}
    for company, own in keys.items():
        known = _known(plan, company, own)
        deleted = [key for key in own if any(event.change == "deleted" for event in named[company, key])]
        # One that is there after all was created anew, and goes as it is now.
        present = set(current_digests(plan, company, deleted) if deleted else ())
        loose = {key.casefold() for key in present - set(deleted)}  # The database ignores letter case.
        missing = [key for key in deleted if key not in present and key.casefold() not in loose]
        if absent := [key for key in missing if known.get(key) != sent.DELETED]:
            gone[company] = absent
        new = [key for key in own if "created" in changes and known.get(key, sent.DELETED) == sent.DELETED]
        left_out = set(absent)
        if due := [key for key in (own if "updated" in changes else new) if key not in left_out]:
            wanted[company] = due
    done: set[tuple[str, str]] = set()
    if wanted:
        with select(plan, wanted, run.result) as named_documents:
            selection, stale_digests = select_changed(plan, named_documents, is_whole_source=False)
            if any(map(len, stale_digests.values())):
                with run.lease.transaction() as connection:
                    refresh_digests(connection, plan.route_id, stale_digests)
            if marks := marks_of(plan):
                for company in wanted:
                    marks.check(company, selection.keys(company))
            done |= _deliver(run, plan, selection, named)
    if gone:
        done |= _deliver(run, plan, deletions(plan, gone), named)
    rest = [event for name, own in named.items() if name not in done for event in own]
    _settle(run, rest, "The partner has this document as it is, or the route's source does not give it.")


def _deliver(run: Run, plan: Plan, selection: Selection, named: Named) -> set[tuple[str, str]]:
    """Returns the documents that it took. Their events are done from the moment that they are stored."""
    taken = {(company, key) for company in selection.documents for key in selection.keys(company)}
    if not taken:
        return taken
    company = "" if plan.route.together else next(iter(selection.documents))
    # The database may have matched a key that the event spells in another letter case.
    loose = {(owner, key.casefold()) for owner, key in taken - named.keys()}
    taken = {name for name in named if name in taken or (name[0], name[1].casefold()) in loose}
    with payloads.spool() as file:
        built = payload.write(plan, company, selection, file, run.result)
        content = payloads.Payload.of(file)
        with run.lease.transaction() as connection:
            delivery = sending.store(
                run, connection, plan, company, built, content, deletes=selection.deletes
            )
            own = [event for name in taken for event in named[name]]
            events.update(connection, own, status=Status.DONE, delivery_id=delivery and delivery.id)
        if delivery:
            sending.finish(run, plan, delivery, file)
    return taken
