"""Brings events from an event table or a queue into the store. Routes can share either."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from decimal import Decimal
from itertools import batched
from typing import TYPE_CHECKING, Any

import msgspec

from integration_hub.config.checks.exports import companies_of, source_connection
from integration_hub.config.connections import ODATA_TYPES
from integration_hub.config.routes.exports import EventTrigger, ExportRoute
from integration_hub.connectors.sql import Sql, statements
from integration_hub.flows.exports.keys import join_key
from integration_hub.project import Project
from integration_hub.storage.store import events
from integration_hub.storage.store.events import Event, Status

if TYPE_CHECKING:
    from integration_hub.connectors.service_bus import Received

# The letters are SAP Business One's: add, update, cancel, close, delete.
_CHANGES = {"a": "created", "u": "updated", "c": "updated", "l": "updated", "d": "deleted"}
_CHANGES |= {name: name for name in _CHANGES.values()}
_ROWS = 10_000


@dataclass(frozen=True)
class _Listener:
    route_id: str
    route: ExportRoute
    trigger: EventTrigger
    companies: Mapping[str, str]  # Our names, by each way that an event may write them, in lower case.

    @property
    def object(self) -> str:
        return self.trigger.object or self.route.object

    def event(self, company: str, key: Sequence[str], change: str, body: str) -> Event:
        own = set(self.companies.values())
        event = Event(route=self.route_id, company=company, key=join_key(key), change=change)
        if change not in _CHANGES:
            problem = f"The change '{change}' is none of created, updated and deleted."
        elif len(key) != len(self.route.key) or not any(key):
            problem = f"The route's key is {', '.join(self.route.key)}, and the event has '{event.key}'."
        elif not company and len(own) > 1:
            problem = "The event names no company, and the route has several."
        elif company and own and company.casefold() not in self.companies:
            return replace(event, status=Status.SKIPPED, reason="The route does not cover this company.")
        else:
            return replace(event, company=self.companies.get(company.casefold(), min(own, default="")))
        return replace(event, status=Status.PARKED, reason=problem, body=body)


def has_arrived(project: Project, route_id: str, trigger: EventTrigger) -> bool:
    """Looks, and takes nothing."""
    if trigger.queue:
        from integration_hub.connectors.service_bus import ServiceBus, Source

        return project.connector(trigger.connection, ServiceBus).has_messages(Source.parse(trigger.queue))
    table = _Table(project, trigger)
    query = f"select count(*) from {table.name} where {table.object} = :object"
    wanted = trigger.object or project.definitions.exports[route_id].object
    return any(batch[0][0].as_py() for batch in table.db.read(query, {"object": wanted}))


def collect(project: Project, route_id: str, trigger: EventTrigger) -> list[Event]:
    """Empties the trigger's source for all its routes. Returns the events that could not be understood."""
    listeners, parked = list(_listeners(project, trigger)), list[Event]()
    with project.store.lock(f"events/{trigger.connection}/{trigger.place.casefold()}") as lease:

        def store(found: list[Event]) -> None:
            with lease.transaction() as connection:
                events.add(connection, found)
            parked.extend(event for event in found if event.status == Status.PARKED)

        if trigger.queue:
            from integration_hub.connectors.service_bus import ServiceBus, Source

            project.connector(trigger.connection, ServiceBus).drain(
                Source.parse(trigger.queue),
                lambda messages: store(
                    [e for each in messages for e in _business(route_id, listeners, each)]
                ),
            )
            return parked
        table = _Table(project, trigger)
        for rows in batched(table.read([listener.object for listener in listeners]), _ROWS):
            store([event for row in rows for event in _from_row(listeners, row)])
            # By id, and never up to a watermark: a long transaction commits its events behind one.
            table.delete([row["id"] for row in rows])
    return parked


def _listeners(project: Project, source: EventTrigger) -> Iterator[_Listener]:
    """Disabled routes too, as nobody else would keep their events."""
    definitions = project.definitions
    for route_id, route in definitions.exports.items():
        for trigger in route.events:
            if (trigger.connection, trigger.place.casefold()) != (source.connection, source.place.casefold()):
                continue
            names = {name.casefold(): name for name in companies_of(definitions, route)}
            erp = definitions.connections.get(source_connection(definitions, route) or "")
            if erp and erp.type in ODATA_TYPES:
                known = getattr(erp.settings(project.environment), "companies", {})
                names |= {known[name].id.casefold(): name for name in names.values()}
            yield _Listener(route_id, route, trigger, names)


class _Table:
    def __init__(self, project: Project, trigger: EventTrigger) -> None:
        self.db = project.connector(trigger.connection, Sql)
        table = self.db.table(trigger.place)
        self._columns = {name.lower(): name for name in table.columns}
        needed = ("id", "object", "object_key", "change")
        table.require(self._columns.get(name, name) for name in needed)
        names = self.db.dialect.identifier_preparer
        self.name = names.format_table(table.clause)
        self.object, self._id = (names.quote(self._columns[name]) for name in ("object", "id"))

    def read(self, objects: Sequence[str]) -> list[dict[str, Any]]:
        query = f"select * from {self.name} where {self.object} in :objects order by {self._id}"
        return [
            row
            for batch in self.db.read(query, {"objects": list(objects)})
            for row in batch.rename_columns([name.lower() for name in batch.schema.names]).to_pylist()
        ]

    def delete(self, ids: Sequence[Any]) -> None:
        with self.db.transaction() as connection:
            for some in batched(ids, 900):
                statement = f"delete from {self.name} where {self._id} in :ids"
                connection.execute(statements.bind(statement, {"ids": some}, self.db.dialect.name))


def _from_row(listeners: Sequence[_Listener], row: Mapping[str, Any]) -> Iterator[Event]:
    object, company, key, change = (
        _text(row.get(name)) for name in ("object", "company", "object_key", "change")
    )
    change = _CHANGES.get(change.strip().lower(), change)
    for listener in listeners:
        if listener.object.casefold() == object.strip().casefold() and (
            change in listener.trigger.changes or change not in _CHANGES
        ):
            yield listener.event(company.strip(), key.split("\t"), change, str(dict(row)))


def _business(route_id: str, listeners: Sequence[_Listener], message: Received) -> list[Event]:
    """A business event of Finance & Operations. It leaves the queue, so it is kept even if unwanted."""
    body = message.body.decode("utf-8-sig", errors="backslashreplace")
    try:
        fields = msgspec.json.Decoder(dict[str, Any], float_hook=Decimal).decode(body)
        kind = fields["BusinessEventId"]
    except ValueError, KeyError, RecursionError:
        reason = f"Message {message.id} is not a business event: it is not JSON, or lacks BusinessEventId."
        return [Event(route=route_id, status=Status.PARKED, reason=reason, body=body)]
    company = _text(fields.get("BusinessEventLegalEntity"))
    found = [
        each.event(
            company, [_text(fields.get(name)) for name in each.trigger.key], each.trigger.changes[0], body
        )
        for each in listeners
        if each.trigger.business_event == kind
    ]
    return found or [
        Event(route=route_id, status=Status.SKIPPED, reason=f"No route follows {kind}.", body=body)
    ]


def _text(value: Any) -> str:
    return "" if value is None else str(value)
