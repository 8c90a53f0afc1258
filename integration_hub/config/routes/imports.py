"""Import routes: partners' messages into the ERP, directly or by way of a dispatch route."""

from collections.abc import Iterator
from typing import Any, Literal, Self

from pydantic import Field, model_validator

from integration_hub.config.base import MappingId, Model, OneOrMany, RouteId
from integration_hub.config.code import FunctionName
from integration_hub.config.mapping import Condition, Mapping
from integration_hub.config.mapping.formats import Format, Json, Xml
from integration_hub.config.routes.base import BaseRoute
from integration_hub.config.routes.receive import Files, Receive, Search
from integration_hub.config.routes.targets import Lookup, Target
from integration_hub.config.schedule import Cron
from integration_hub.config.spellings import or_text, typed_as

TIME_LIMIT = 600.0

_NOT_TRIGGERS = {
    "dispatch": "the dispatch trigger cannot be written. It comes from a rule that names this route.",
    "event": "only an export can be triggered by an ERP event. An import takes arrival or a schedule.",
    "run": "an import drains what waits, so it has no full or incremental run. Remove run.",
}


class Setting(Model):
    """A fixed value, or `{from: field}`."""

    value: str | None = None  # A fixed value.
    field: str | None = Field(default=None, alias="from")  # The field that has it.

    @model_validator(mode="before")
    @classmethod
    @or_text
    def _short(cls, data: Any) -> Any:
        return {"value": data} if isinstance(data, str) else data

    @model_validator(mode="after")
    def _one(self) -> Self:
        if bool(self.value) == bool(self.field):
            raise ValueError("write a name, or {from: field}.")
        return self


class ImportTrigger(Model):
    arrival: bool = False  # Runs when something has arrived.
    schedule: Cron | None = None  # A cron expression.

    @model_validator(mode="before")
    @classmethod
    @typed_as(lambda read: [{"enum": ["arrival"]}, read])
    def _short(cls, data: Any) -> Any:
        for word in [data] if isinstance(data, str) else data if isinstance(data, dict) else ():
            if word in _NOT_TRIGGERS:
                raise ValueError(_NOT_TRIGGERS[word])
        if isinstance(data, str) and data != "arrival":
            raise ValueError(f"'{data}' is not a trigger. Write arrival, or {{schedule: \"*/15 * * * *\"}}.")
        return {"arrival": True} if isinstance(data, str) else data

    @model_validator(mode="after")
    def _not_empty(self) -> Self:
        if not (self.arrival or self.schedule):
            raise ValueError("this starts nothing. Write arrival or a schedule, or remove it.")
        return self


class InboundRoute(BaseRoute):
    direction: Literal["import"]
    receive: OneOrMany[Receive] = ()  # Where messages come from. Without it, from a dispatch route.
    # When it runs. Without any, only by hand or for a dispatch route.
    triggers: OneOrMany[ImportTrigger] = ()
    # Seconds after which a handler's call, or a step of a mapping, counts as hanging.
    time_limit: float = Field(default=TIME_LIMIT, gt=0, le=1_000_000)

    @property
    def origin(self) -> str:
        return "queue" if self.receive else "dispatch input"

    @property
    def on_arrival(self) -> bool:
        return any(trigger.arrival for trigger in self.triggers)

    def places(self) -> Iterator[tuple[str, str]]:
        """Each connection with a folder, queue, table or entity set that must exist there."""
        for entry in self.receive:
            if isinstance(entry, Files | Search):
                yield self.connection, entry.folder if isinstance(entry, Files) else entry.path


class ImportRoute(InboundRoute):
    type: Literal["processing"] = "processing"
    mapping: OneOrMany[MappingId] = ()  # What reads the payload, and any staged mappings after it.
    handler: FunctionName | None = None  # In place of mapping: your module:function, from definitions/code.
    keep_staged: bool = False  # Keeps the mapped documents of all messages, not only of open ones.
    reference: OneOrMany[str] = ()  # The fields that identify a document.
    partner: Setting | None = None  # Whose references these are. By default, the connection's.
    company: Setting | None = None  # By default, the receive entry's.
    version: str | None = None  # A field that orders the changes of a document. Default: order of receipt.
    # What becomes of a known document with other values.
    on_change: Literal["hold", "update", "ignore"] = "hold"
    # Values to ask the ERP or a dataset for, by field, as in customer or lines.item.
    lookups: dict[str, Lookup] = Field(default_factory=dict)
    erp: Target | None = None  # Where the documents go.

    @model_validator(mode="after")
    def _one_method(self) -> Self:
        if bool(self.mapping) == bool(self.handler):
            raise ValueError("give either mapping, or handler for a Python function.")
        if self.mapping and not self.erp:
            raise ValueError("the key 'erp' is missing. It says where the mapped documents go.")
        return self

    @property
    def key(self) -> tuple[str, ...]:
        """The fields that find a document in the ERP."""
        return (self.erp.key if self.erp else ()) or self.reference

    def places(self) -> Iterator[tuple[str, str]]:
        yield from super().places()
        if self.erp:
            names = self.erp.tables if self.erp.table else [self.erp.name]
            yield from ((self.erp.connection, name) for name in names)
            for lookup in self.lookups.values():
                if name := lookup.table or lookup.entity:
                    yield lookup.connection or self.erp.connection, name


class Rule(Model):
    when: Condition | None = None  # Without it, the rule takes whatever comes this far.
    to: OneOrMany[RouteId] = Field(min_length=1)  # The routes that get the message.


class DispatchRoute(InboundRoute):
    type: Literal["dispatch"]
    object: str = "message"
    format: Format | None = None  # How the payload is read, if the rules test it.
    each: str | None = None  # The path of what repeats. All its records must meet the same rule.
    rules: OneOrMany[Rule] = Field(min_length=1)  # The first that holds wins.

    def as_mapping(self) -> Mapping:
        """A mapping with a field for each rule, `1`, `2` and so on, that says whether the rule holds."""
        settings = self.format or Json(type="json")
        each = self.each or (
            "/*" if isinstance(settings, Xml) else "/" if isinstance(settings, Json) else None
        )
        fields = {
            str(number): {"type": "boolean", "value": "true"}
            | ({"value": "false", "cases": [{"when": rule.when, "value": "true"}]} if rule.when else {})
            for number, rule in enumerate(self.rules, 1)
        }
        return Mapping.model_validate({"format": settings, "each": each, "fields": fields})
