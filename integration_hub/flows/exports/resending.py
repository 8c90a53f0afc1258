"""Keeps a resent delivery from replacing newer data at the partner."""

import sqlalchemy as sa

from integration_hub.config.routes import ExportRoute
from integration_hub.config.routes.export_targets import placeholders
from integration_hub.errors import NotAllowedError
from integration_hub.flows.exports.outcome import Run
from integration_hub.storage.store import deliveries, events, sent
from integration_hub.storage.store.deliveries import Delivery
from integration_hub.storage.store.events import Event
from integration_hub.storage.store.sent import SupersededDocument

_LISTED_KEY_COUNT = 20


def handle_superseded(run: Run, connection: sa.Connection, original: Delivery, resent: Delivery) -> None:
    """Leave out the documents of `original` that the partner has a newer version of.

    Where they cannot be cut from the payload, their current version is sent afterwards. Raises
    NotAllowedError if neither is possible, or if no document is left.
    """
    route = run.project.definitions.exports[run.route_id]
    if original.mode == deliveries.COPY:
        return
    if not route.key:
        _check_not_replaced(connection, route, original)
    if not (superseded := sent.find_superseded(connection, original)):
        return
    keys = ", ".join(document.key for document in superseded[:_LISTED_KEY_COUNT])
    if len(superseded) > _LISTED_KEY_COUNT:
        keys += f" and {len(superseded) - _LISTED_KEY_COUNT:,} more"
    summary = f"Delivery {original.id} has superseded documents, which the partner has received anew: {keys}."
    if original.each:
        if len(superseded) == resent.lines:
            raise NotAllowedError(f"{summary} It has no others, so nothing was sent.")
        reason = "It is superseded by a later delivery, so it was left out."
        sent.record(connection, resent, [document.number for document in superseded], refusal=reason)
    elif _sends_changed_documents(route):
        _schedule_current_versions(connection, run.route_id, route, superseded)
        run.result.warn(f"{summary} The payload is sent whole, and the next run sends their current version.")
    else:
        raise NotAllowedError(
            f"{summary} Its payload would replace them. To send every current version: ihub run"
            f" {run.route_id} --full. To get the bytes: ihub deliveries show {original.id} --payload"
        )


def _check_not_replaced(connection: sa.Connection, route: ExportRoute, original: Delivery) -> None:
    """Without keys, a later PUT or PATCH to the same path stands for a newer version of everything."""
    if original.kind != "http" or route.deliver.method == "POST" or "counter" in placeholders(original.place):
        return
    same_target = {name: getattr(original, name) for name in ("route", "company", "place", "parameters")}
    for latest in deliveries.search(connection, statuses=deliveries.SENT, limit=1, **same_target):
        if latest.checksum != original.checksum:
            raise NotAllowedError(
                f"Delivery {original.id} is superseded by delivery {latest.id}, which its"
                f" {route.deliver.method} would overwrite. Nothing was sent."
            )


def _sends_changed_documents(route: ExportRoute) -> bool:
    if route.events:
        return any("updated" in trigger.changes for trigger in route.events)
    return bool(route.incremental and not route.incremental.mark)


def _schedule_current_versions(
    connection: sa.Connection, route_id: str, route: ExportRoute, superseded: list[SupersededDocument]
) -> None:
    sent.forget_digests_of(connection, route_id, superseded)
    if route.events:
        for company, key, _, is_deleted in superseded:
            change = "deleted" if is_deleted else "updated"
            events.add(connection, [Event(route=route_id, company=company, key=key, change=change)])
