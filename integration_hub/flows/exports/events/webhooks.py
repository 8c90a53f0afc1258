"""Business Central's webhooks: keeping the subscriptions alive, and storing what they tell."""

import hmac
import re
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from typing import Any
from urllib.parse import parse_qs, unquote

import msgspec

from integration_hub.config.checks.exports import companies_of
from integration_hub.config.routes.exports import EventTrigger
from integration_hub.errors import DataError
from integration_hub.flows.exports.keys import join_key
from integration_hub.project import Project
from integration_hub.storage.store import events
from integration_hub.storage.store.events import Event, Status

PATH = "/webhooks/business-central"
STAMP = "lastModifiedDateTime"

# A subscription lasts three days. Renewing it daily leaves two to mend an outage.
_RENEW_AFTER = timedelta(days=1)
_OVERLAP = timedelta(minutes=10)


class _Notification(msgspec.Struct, rename="camel"):
    client_state: str | None = None
    change_type: str = ""
    resource: str = ""


class _Notifications(msgspec.Struct):
    value: list[_Notification]


def due(project: Project, route_id: str) -> Iterator[tuple[EventTrigger, str]]:
    """Each webhook and company whose subscription is missing or needs renewing."""
    route = project.definitions.exports[route_id]
    with project.store.reading() as connection:
        known = {(row.entity, row.company): row for row in events.subscribed(connection, route_id)}
    for trigger in route.events:
        for company in companies_of(project.definitions, route) if trigger.webhook else ():
            row = known.get((trigger.webhook, company))
            if (
                not row
                or row.url != _address(route_id, trigger)
                or row.renewed_at < datetime.now(UTC) - _RENEW_AFTER
            ):
                yield trigger, company


def subscribe(project: Project, route_id: str) -> None:
    for trigger, company in due(project, route_id):
        from integration_hub.connectors.odata.business_central import BusinessCentral

        erp = project.connector(trigger.connection, BusinessCentral)
        # The secret is committed first, as a notification can overtake the ERP's answer.
        with project.store.transaction() as connection:
            row = events.subscription(connection, route_id, company, trigger.place)
        url, now = _address(route_id, trigger), datetime.now(UTC)
        existed = erp.subscribe(trigger.place, company, url, row.client_state)
        stamped = STAMP in erp.entity_set(trigger.place, company).properties
        with project.store.transaction() as connection:
            events.renewed(connection, row, url=url, renewed_at=now)
            # It had lapsed, or a restore has withdrawn its url. Either way, notifications are missing.
            if row.renewed_at and not (existed and row.url):
                since = erp.modified_since(STAMP, row.renewed_at - _OVERLAP) if stamped else ""
                events.add(
                    connection, [Event(route=route_id, company=company, key=since, change="collection")]
                )


def receive(project: Project, route_id: str, body: bytes) -> int:
    """Stores the notifications that carry one of the route's secrets, and returns their number."""
    try:
        notifications = msgspec.json.decode(body.decode("utf-8-sig"), type=_Notifications).value
    except ValueError, RecursionError:
        raise DataError("This is not a list of notifications.") from None
    with project.store.reading() as connection:
        subscriptions = events.subscribed(connection, route_id)
    found = [
        _event(row, notification)
        for notification in notifications
        for row in subscriptions
        if hmac.compare_digest((notification.client_state or "").encode(), row.client_state.encode())
    ]
    route = project.definitions.exports[route_id]
    wanted = {
        "collection",
        *(change for trigger in route.events if trigger.webhook for change in trigger.changes),
    }
    if kept := [event for event in found if event.change in wanted or event.status == Status.PARKED]:
        with project.store.transaction() as connection:
            events.add(connection, kept)
    return len(found)


def _event(subscription: Any, notification: _Notification) -> Event:
    own = {"route": subscription.route, "company": subscription.company, "change": notification.change_type}
    path, _, query = notification.resource.partition("?")
    if notification.change_type == "collection":
        # Only its filter is used, so the hub never calls an address that a notification gave it.
        return Event(**own, key=parse_qs(query.replace("+", "%2B")).get("$filter", [""])[0])
    key = re.search(r"/\w+\((?:'(.*)'|([^()']+))\)\Z", unquote(path).partition(")")[2])
    if not key or notification.change_type not in ("created", "updated", "deleted"):
        reason = "The notification names no document, or an unknown change."
        return Event(**own, status=Status.PARKED, reason=reason, body=notification.resource)
    return Event(**own, key=join_key([key[2] or key[1].replace("''", "'")]))


def _address(route_id: str, trigger: EventTrigger) -> str:
    return f"{str(trigger.url).rstrip('/')}{PATH}/{route_id}"
