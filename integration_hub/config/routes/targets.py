"""Where an import route writes, and what it asks the ERP first."""

from typing import Any, Literal, Self

from pydantic import Field, model_validator

from integration_hub.config.base import ConnectionId, DatasetId, Model, OneOrMany
from integration_hub.config.spellings import or_text


class ChildTarget(Model):
    """The table or entity that takes one level of a document."""

    table: str | None = None  # A SQL table, as name or schema.name.
    entity: str | None = None  # An entity set of the ERP's API, or for a child, its property.
    # Fields that identify a row. In SQL they are copied onto the rows of its children.
    key: OneOrMany[str] = ()
    # For a child: the fields that find a line again in a changed document. Default: key, or equal values.
    line_key: OneOrMany[str] = ()
    children: dict[str, ChildTarget] = Field(default_factory=dict)  # Where each child of the mapping goes.
    rename: dict[str, str] = Field(default_factory=dict)  # From a field to its column or property.
    omit: OneOrMany[str] = ()  # Fields and children that are not written.

    @model_validator(mode="before")
    @classmethod
    @or_text
    def _short(cls, data: Any) -> Any:
        return {"table": data} if isinstance(data, str) else data

    @model_validator(mode="after")
    def _one_name(self) -> Self:
        if bool(self.table) == bool(self.entity):
            raise ValueError("give either table, for a SQL database, or entity, for an ERP's API.")
        return self

    @property
    def name(self) -> str:
        return self.table or self.entity or ""

    @property
    def tables(self) -> list[str]:
        """Its own, and all below it."""
        return [self.name, *(name for child in self.children.values() for name in child.tables)]


class Target(ChildTarget):
    connection: ConnectionId  # The ERP's connection.
    # The column or property with the ERP's own number for a document.
    number: str | None = None
    # A bound action, such as post, that follows the write.
    action: str | None = None


class Lookup(Model):
    """Replaces a field's value with one that the ERP or a dataset knows."""

    table: str | None = None  # A SQL table to ask.
    entity: str | None = None  # An entity set to ask.
    dataset: DatasetId | None = None  # A dataset to ask.
    connection: ConnectionId | None = None  # Default: the one that the route writes to.
    match: str  # The column that holds the partner's value.
    take: str  # The column that holds ours.
    company_column: str | None = None  # The company's column, in a table that holds several.
    # For a value without an answer: park the document, take default, or try again.
    missing: Literal["error", "default", "wait"] = "error"
    default: str | None = None  # Without it, the field is left empty.
    wait_hours: float = Field(default=24, gt=0)  # How long after receipt wait gives up.

    @model_validator(mode="after")
    def _one_source(self) -> Self:
        if sum(map(bool, (self.table, self.entity, self.dataset))) != 1:
            raise ValueError("give exactly one of: table, entity, dataset.")
        if self.default is not None and self.missing != "default":
            raise ValueError("default goes with missing: default.")
        if self.company_column and not self.table:
            raise ValueError(
                "company_column goes with table. An entity or dataset is asked by company anyway."
            )
        return self
