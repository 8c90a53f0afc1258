"""Export routes: ERP data to a partner."""

from collections.abc import Iterator
from decimal import Decimal
from typing import Any, Literal, Self

from pydantic import Field, ValidationInfo, model_validator

from integration_hub.config.base import ConnectionId, Loading, MappingId, Model, OneOrMany
from integration_hub.config.outputs import Output
from integration_hub.config.routes.base import BaseRoute
from integration_hub.config.routes.export_defaults import with_function_defaults
from integration_hub.config.routes.export_sources import ExportSource, Incremental
from integration_hub.config.routes.export_targets import Deliver
from integration_hub.config.schedule import Cron
from integration_hub.config.spellings import typed_as

Change = Literal["created", "updated", "deleted"]

_EVENT_SETTINGS = {"table": {"object"}, "queue": {"business_event", "key"}, "webhook": {"url"}}


class EventTrigger(Model):
    connection: ConnectionId  # Where the events are.
    # The kinds of change to follow.
    changes: OneOrMany[Change] = Field(default=("created", "updated"), min_length=1)
    table: str | None = None  # An event table that the ERP fills.
    object: str | None = None  # What the table calls these documents. By default, the route's object.
    queue: str | None = None  # A queue of business events, or topic/subscriptions/name.
    business_event: str | None = None  # The id of the business event.
    key: OneOrMany[str] = ()  # The business event's fields that hold the key.
    webhook: str | None = None  # An entity set of Business Central.
    # The address at which Business Central reaches ihub serve.
    url: str | None = Field(default=None, pattern=r"^https?://[^?#]+$")

    @property
    def kind(self) -> str:
        return next(kind for kind in _EVENT_SETTINGS if getattr(self, kind))

    @property
    def place(self) -> str:
        return str(getattr(self, self.kind))

    @model_validator(mode="after")
    def _one_kind(self) -> Self:
        if sum(bool(getattr(self, kind)) for kind in _EVENT_SETTINGS) != 1:
            raise ValueError("give one of table, queue and webhook.")
        own = _EVENT_SETTINGS[self.kind]
        if stray := sorted(self.model_fields_set - own - {self.kind, "connection", "changes"}):
            raise ValueError(f"{stray[0]} does not go with {self.kind}.")
        if missing := sorted(name for name in own - {"object"} if not getattr(self, name)):
            raise ValueError(f"{self.kind} needs {' and '.join(missing)}.")
        return self


class ExportTrigger(Model):
    schedule: Cron | None = None  # A cron expression.
    run: Literal["full", "incremental"] | None = None  # By default, incremental where the route can.
    event: EventTrigger | None = None  # In place of schedule: the ERP's notices of changes.

    @model_validator(mode="after")
    def _one_kind(self) -> Self:
        if bool(self.schedule) == bool(self.event) or (self.event and self.run):
            raise ValueError("a trigger is a schedule, with or without run, or else an event.")
        return self


class ExportRoute(BaseRoute):
    direction: Literal["export"]
    erp: ExportSource  # Where the rows come from.
    companies: OneOrMany[str] = ()  # Those to export. By default, all of the ERP's connection.
    together: bool = False  # One payload for all companies.
    format: Output | None = None  # Writes the source's columns as they are.
    mapping: MappingId | None = None  # In place of format: the export mapping that lays them out.
    deliver: Deliver  # Where the payload goes.
    incremental: Incremental | None = None  # Sends only what is new or changed.
    triggers: OneOrMany[ExportTrigger] = ()  # When it runs. Without any, only by hand.
    # Replaces the hub's hold_below for this route. 0 holds nothing.
    hold_below: Decimal | None = Field(default=None, ge=0, le=1)

    @model_validator(mode="before")
    @classmethod
    @typed_as(lambda read: [read | {"required": [key for key in read["required"] if key != "deliver"]}])
    def _completed(cls, data: Any, info: ValidationInfo) -> Any:
        if isinstance(data, dict) and isinstance(info.context, Loading):
            return with_function_defaults(data, info.context.root / "definitions")
        return data

    @model_validator(mode="after")
    def _one_layout(self) -> Self:
        if (self.format is None) == (self.mapping is None):
            raise ValueError("give either format, such as csv, or the mapping that lays the rows out.")
        return self

    @property
    def key(self) -> tuple[str, ...]:
        return self.incremental.key if self.incremental else ()

    @property
    def events(self) -> list[EventTrigger]:
        return [trigger.event for trigger in self.triggers if trigger.event]

    @property
    def scheduled_mode(self) -> str:
        return "incremental" if self.incremental else "full"

    @property
    def default_mode(self) -> str:
        """An increment would send all history on a route that has only ever followed events."""
        return "events" if self.events and len(self.events) == len(self.triggers) else self.scheduled_mode

    def places(self) -> Iterator[tuple[str, str]]:
        """Each connection with a queue, table or entity set that must exist there."""
        mark = self.incremental and self.incremental.mark
        for place in (self.erp.entity, mark and (mark.table or mark.entity)):
            if place and self.erp.connection:
                yield self.erp.connection, place
        if self.deliver.kind == "queue":
            yield self.connection, self.deliver.place
        yield from ((event.connection, event.place) for event in self.events)
