"""Custom endpoints, managed in the BI Endpoints app. They apply to every company."""

import re
from collections.abc import Sequence
from typing import Literal

from integration_hub.config.base import suggest
from integration_hub.config.definitions import find
from integration_hub.errors import SetupError
from integration_hub.flows.datasets.bi_endpoints import App, Row
from integration_hub.flows.datasets.catalogue.entries import MASTER, TRANSACTIONAL
from integration_hub.flows.datasets.catalogue.listing import open_erp
from integration_hub.flows.datasets.custom_columns import identifier
from integration_hub.project import Project

MOST_COLUMNS = 50


class Endpoints:
    def __init__(self, project: Project, connection: str) -> None:
        self._app = app = App(*open_erp(project, connection))
        for met, requirement in (
            (app.is_at_least("26.4"), f"BI Endpoints 26.4 or later, and this is {app.info['version']}"),
            (app.info["premium"], "a Premium subscription to BI Endpoints"),
            (app.info["managementEnabled"], "the management API. Turn it on in the app's setup page"),
        ):
            if not met:
                raise SetupError(f"Connection {connection}: custom endpoints need {requirement}.")

    def all(self) -> list[Row]:
        return self._app.rows("customEndpoints")

    def tables(self) -> list[str]:
        return sorted({row["tableName"] for row in self._app.rows("tableFields", primaryKey=True)})

    def columns(self, name: str) -> list[Row]:
        """Every field of the endpoint's table, with its `columnNo` or None."""
        table = self._endpoint(name)["tableName"]
        places = {row["fieldNo"]: row["columnNo"] for row in self._app.rows("customColumns", endpoint=name)}
        return [
            row | {"columnNo": places.get(row["fieldNo"])}
            for row in sorted(self._app.rows("tableFields", tableName=table), key=lambda row: row["fieldNo"])
        ]

    def create(
        self, table: str, name: str, kind: Literal["master", "transactional"], description: str = ""
    ) -> None:
        """The app maps the primary key's columns, and the endpoint is published at once."""
        if not re.fullmatch(r"[a-z][A-Za-z0-9]*", name):
            raise SetupError(f"'{name}' is not camelCase. Write a name such as salesHeader.")
        taken = [row["name"] for row in self.all()] + [
            row["entitySet"] for row in self._app.rows("catalogueEntries")
        ]
        if name.casefold() in map(str.casefold, taken):
            raise SetupError(f"There is an entity set '{name}' already. Choose another name.")
        if not (fields := self._app.rows("tableFields", tableName=table)):
            fields = self._app.rows("tableFields", primaryKey=True)
            fields = [_pick("table", table, fields, "tableName")]
        category = MASTER if kind == "master" else TRANSACTIONAL
        row = {
            "name": name,
            "tableName": fields[0]["tableName"],
            "category": category,
            "description": description,
        }
        self._app.create("customEndpoints", [row | {"published": True}])

    def add_columns(self, name: str, fields: Sequence[str]) -> None:
        """All of them or none. A field goes by its name or number."""
        columns = self.columns(name)
        picked = (_pick("field", field, columns, "fieldName") for field in fields)
        new = list(dict.fromkeys(row["fieldNo"] for row in picked if row["columnNo"] is None))
        free = sorted(set(range(1, MOST_COLUMNS + 1)) - {row["columnNo"] for row in columns})
        if len(new) > len(free):
            raise SetupError(
                f"An endpoint holds {MOST_COLUMNS} columns, and {name} has room for {len(free)} more."
            )
        rows = [
            {"endpoint": name, "columnNo": place, "fieldNo": field}
            for place, field in zip(free, new, strict=False)
        ]
        self._app.create("customColumns", rows)

    def clear_columns(self, name: str, fields: Sequence[str]) -> None:
        mapped = [row for row in self.columns(name) if row["columnNo"] is not None]
        picked = [_pick("column", field, mapped, "fieldName") for field in fields]
        if keys := [row["fieldName"] for row in picked if row["primaryKey"]]:
            raise SetupError(f"{keys[0]} is part of the primary key, and cannot be cleared.")
        for row in picked:
            self._app.change("customColumns", {"endpoint": name, "fieldNo": row["fieldNo"]}, None)

    def publish(self, name: str, published: bool = True) -> None:
        self._app.change("customEndpoints", {"name": self._endpoint(name)["name"]}, {"published": published})

    def delete(self, name: str) -> None:
        """Datasets that read it stay, and their next load fails."""
        self._app.change("customEndpoints", {"name": self._endpoint(name)["name"]}, None)

    def _endpoint(self, name: str) -> Row:
        return find("custom endpoint", name, {row["name"]: row for row in self.all()})


def _pick(kind: str, typed: str, rows: Sequence[Row], name: str) -> Row:
    """By its exact name, by a field's number, or by its name without case and punctuation."""
    loose = identifier(typed).casefold()
    alike = (
        [row for row in rows if row[name] == typed]
        or [row for row in rows if kind != "table" and str(row["fieldNo"]) == typed]
        or [row for row in rows if identifier(row[name]).casefold() == loose]
    )
    if len(names := {row[name] for row in alike}) > 1:
        raise SetupError(f"'{typed}' could be {' or '.join(sorted(names))}. Write the exact name.")
    if not alike:
        raise SetupError(f"There is no {kind} '{typed}'. {suggest(typed, {row[name] for row in rows})}")
    return alike[0]
