"""Where an export's rows come from, and how it knows which of them were sent."""

import re
from contextlib import suppress
from datetime import date
from decimal import Decimal
from typing import Annotated, Any, Self

from pydantic import Field, PlainValidator, model_validator

from integration_hub.config.base import ConnectionId, Model, OneOrMany, refers_to
from integration_hub.config.code import FunctionName
from integration_hub.config.source import Unquoted
from integration_hub.config.spellings import as_text


@as_text
def _typed(value: Any) -> Any:
    """Gives a parameter the type that its spelling shows. Codes such as 0012 and NO stay text."""
    if isinstance(value, dict | list):
        raise ValueError("a parameter is one value: text, a number, a date, true or false.")
    if not isinstance(value, Unquoted):
        return value
    if re.fullmatch(r"-?(0|[1-9][0-9]{0,17})", value):
        return int(value)
    if re.fullmatch(r"-?(0|[1-9][0-9]*)\.[0-9]+", value):
        return Decimal(value)
    if re.fullmatch(r"[0-9]{4}-[0-9]{2}-[0-9]{2}", value):
        with suppress(ValueError):
            return date.fromisoformat(value)
    return {"true": True, "false": False}.get(value, str(value))


Parameter = Annotated[str | int | Decimal | bool | date | None, PlainValidator(_typed)]

# The settings that each kind of source takes.
_SETTINGS = {
    "sql": {"connection", "parameters", "children"},
    "entity": {"connection", "parameters", "select", "filter", "expand"},
    "dataset": {"parameters", "select", "where", "expand"},
    "function": {"connection", "parameters"},
}


class ChildQuery(Model):
    sql: str = Field(min_length=1)  # A statement for the lines of all documents.
    link: dict[str, str] = Field(min_length=1)  # This statement's column: the parent's that equals it.
    order_by: OneOrMany[str] = ()  # The columns that order a document's lines.
    children: dict[str, ChildQuery] = Field(default_factory=dict)  # Its own lines, by name.


class ExportSource(Model):
    connection: ConnectionId | None = None  # What to read from.
    sql: str | None = Field(default=None, min_length=1)  # A statement, with :name for a parameter.
    entity: str | None = None  # An entity set of the ERP's API.
    dataset: Annotated[str, refers_to("dataset")] | None = None  # One of the hub's datasets.
    function: FunctionName | None = None  # Your module:function, from definitions/code.
    # Each with its default, which also shows its type.
    parameters: dict[str, Parameter] = Field(default_factory=dict)
    children: dict[str, ChildQuery] = Field(default_factory=dict)  # A statement's lines, by name.
    select: OneOrMany[str] = ()  # The properties or columns to send. By default, all.
    filter: str | None = None  # In the ERP's own syntax, with :name for a parameter.
    expand: OneOrMany[str] = ()  # The lines of an entity, or of a dataset with children.
    where: dict[str, str] = Field(default_factory=dict)  # A dataset's column: its value, or :name.

    @property
    def kind(self) -> str:
        return next(kind for kind in _SETTINGS if getattr(self, kind))

    @model_validator(mode="after")
    def _one_kind(self) -> Self:
        if sum(bool(getattr(self, kind)) for kind in _SETTINGS) != 1:
            raise ValueError("give one of sql, entity, dataset and function.")
        own = _SETTINGS[self.kind]
        if stray := sorted(self.model_fields_set - own - {self.kind}):
            raise ValueError(
                f"{stray[0]} does not go with {self.kind}, which takes {', '.join(sorted(own))}."
            )
        if self.kind in ("sql", "entity") and not self.connection:
            raise ValueError(f"{self.kind} needs the connection to read from.")
        for name in self.parameters:
            if not re.fullmatch(r"[A-Za-z_]\w*", name, re.ASCII):
                raise ValueError(f"the parameter '{name}' needs a name of letters, digits and _.")
        return self


class Mark(Model):
    table: str | None = None  # The table with the flag, on erp's connection.
    entity: str | None = None  # The entity set with the flag. By default, the one that is exported.
    key: OneOrMany[str] = ()  # The key's columns there, if the export names them otherwise.
    flag: str  # The column that says a row was sent.
    at: str | None = None  # The column that gets the time of the delivery.
    sent: str | None = None  # A text flag's value for a sent row, such as Y.
    unsent: str | None = None  # A text flag's value for any other.

    @model_validator(mode="after")
    def _both_values(self) -> Self:
        if (self.sent is None) != (self.unsent is None) or (self.sent and self.sent == self.unsent):
            raise ValueError("give both sent and unsent, and let them differ.")
        return self


class Incremental(Model):
    key: OneOrMany[str] = Field(min_length=1)  # The columns that identify a document.
    ignore: OneOrMany[str] = ()  # Columns whose change is no reason to send a document again.
    mark: Mark | None = None  # Keeps what was sent on the ERP's rows, in place of the hub's memory.

    @model_validator(mode="after")
    def _keys_match(self) -> Self:
        if self.mark and self.mark.key and len(self.mark.key) != len(self.key):
            raise ValueError("mark's key needs one column for each of the key's, in the same order.")
        return self
