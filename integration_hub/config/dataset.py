"""Datasets: an ERP entity set kept as a Delta table."""

import re
from datetime import timedelta
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, Field, model_validator

from integration_hub.config.base import ConnectionId, Model, OneOrMany
from integration_hub.config.expect import LoadExpectation
from integration_hub.config.schedule import Cron, Duration

Mode = Literal["full", "incremental", "delete", "reconcile"]


def _column_name(name: str) -> str:
    if not re.fullmatch(r"\w{1,128}", name) or name.casefold() == "company" or name.startswith("_"):
        raise ValueError(
            "a column's name is letters, digits and _, does not start with _, and is not company."
        )
    return name


class CustomColumn(Model):
    """What one of a custom endpoint's text columns holds."""

    field: int  # Its number in the ERP's table, which outlasts a new name or place.
    name: str  # The column's name in the table.
    type: Literal["text", "decimal", "integer", "boolean"] = "text"  # What its text is stored as.


class Relationship(Model):
    columns: OneOrMany[str] = Field(min_length=1)  # This dataset's properties that refer to the other.
    entity: str  # The entity set that owns the key.
    key: OneOrMany[str] = Field(min_length=1)  # Its properties, in the same order.


class SqlExport(Model):
    connection: ConnectionId  # A sql connection.
    table: str  # The table that the hub creates there, as name or schema.name.


class Dataset(Model):
    name: str | None = None  # Shown in Dagster.
    description: str | None = None  # Shown in Dagster.
    enabled: bool = True  # With false, it is left out of Dagster. Its table stays.
    connection: ConnectionId  # An ERP connection.
    entity: str  # One of its entity sets.
    key: OneOrMany[str] = Field(min_length=1)  # The properties that identify a row in a company.
    # A newer row with the same business key replaces the older one.
    business_key: OneOrMany[str] = ()
    # The ERP's stamp of a row's last change. Without one, every load is a full load.
    modified: str | None = None
    # How far before the watermark an increment starts, since a row is stamped before it commits.
    overlap: Duration = timedelta(minutes=10)
    # How old a new row must be to enter the table, since a posting can be read and then roll back.
    settle: Duration = timedelta()
    # Properties that a comparison checks row by row, beside the stamp.
    verify: OneOrMany[str] = ()
    # The properties to keep, beside the keys and the stamp. By default, all.
    select: OneOrMany[str] = ()
    # An OData filter, in the ERP's own syntax.
    filter: str | None = None
    # From the ERP's name to the column's.
    rename: dict[str, Annotated[str, AfterValidator(_column_name)]] = Field(default_factory=dict)
    # Lines that the ERP serves inside their header. Each becomes a table of its own.
    children: OneOrMany[Annotated[str, Field(pattern=r"^\w+$")]] = ()
    # How deleted rows are found: by the BI Endpoints feed, by reading the ERP's keys, or not at all.
    deletes: Literal["feed", "compare", "none"] = "compare"
    schedules: dict[Mode, Cron] = Field(default_factory=dict)  # A cron expression for each kind of load.
    fresh_within: Duration | None = None  # It is overdue after this long without a load.
    # When loads are due, for alerts. By default, as fresh_within says.
    expect: OneOrMany[LoadExpectation] = ()
    # How long replaced files are kept, for readers and for time travel.
    retention: Duration = timedelta(days=7)
    sql: SqlExport | None = None  # Keeps a copy in a database.
    # The ERP's table that a custom endpoint serves. The catalogue writes it.
    custom_table: str | None = None
    # What a custom endpoint's columns hold. The catalogue writes it.
    custom_columns: dict[str, CustomColumn] = Field(default_factory=dict)
    descriptions: dict[str, str] = Field(default_factory=dict)  # By property. Shown in Dagster.
    relationships: tuple[Relationship, ...] = ()  # What its rows refer to. Shown in Dagster.
    applied: str = ""  # The catalogue's digests, which tell its own text from yours.

    @property
    def loads(self) -> list[Mode]:
        if not self.modified:
            return ["full"]
        return ["full", "incremental"] if self.deletes == "none" else ["full", "incremental", "delete"]

    @model_validator(mode="after")
    def _settings_agree(self) -> Self:
        if self.settle and not self.modified:
            raise ValueError("settle needs modified, which tells a row's age.")
        if self.retention > timedelta(days=7):
            raise ValueError("retention is at most 7d, after which Delta forgets when a file was replaced.")
        if self.fresh_within is not None and self.fresh_within < timedelta(minutes=1):
            raise ValueError("fresh_within is at least 1m.")
        if len({name.casefold() for name in self.rename.values()}) < len(self.rename):
            raise ValueError("rename gives two columns the same name.")
        if self.custom_columns and re.search(r"\bcol\d+\b", self.filter or ""):
            raise ValueError("filter cannot name a custom column, since its place may come to hold another.")
        return self

    @model_validator(mode="after")
    def _schedules_have_work(self) -> Self:
        if "delete" in self.schedules and self.deletes == "none":
            raise ValueError("there is a delete schedule, but deletes is none. Remove one of the two.")
        if not self.modified and self.schedules.keys() - {"full"}:
            raise ValueError(
                "without modified there are only full loads. Add modified, or schedule only full."
            )
        return self


def child_table(name: str, child: str) -> str:
    return f"{name}__{child}"
