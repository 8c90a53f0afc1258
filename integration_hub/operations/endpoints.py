"""A person's changes to custom endpoints. Each goes into the log of actions, and returns what to say."""

from collections.abc import Sequence
from typing import Literal

from integration_hub.flows.datasets.catalogue.endpoints import Endpoints
from integration_hub.project import Project
from integration_hub.storage.store import actions


class EndpointEditor:
    def __init__(self, project: Project, connection: str, by: str) -> None:
        self._store = project.store  # Opened first, so that a store out of reach stops the change.
        self._endpoints = Endpoints(project, connection)
        self._connection, self._by = connection, by

    def create(
        self, name: str, table: str, kind: Literal["master", "transactional"], description: str
    ) -> str:
        self._endpoints.create(table, name, kind, description)
        self._record("create", name)
        return f"Published {name}, with its primary key."

    def change_columns(self, name: str, action: Literal["add", "clear"], fields: Sequence[str]) -> str:
        (self._endpoints.add_columns if action == "add" else self._endpoints.clear_columns)(name, fields)
        self._record(f"{action} columns", name, f"fields {', '.join(fields)} in ")
        return f"Changed {name}."

    def change(self, name: str, action: Literal["publish", "unpublish", "delete"]) -> str:
        if action == "delete":
            self._endpoints.delete(name)
        else:
            self._endpoints.publish(name, action == "publish")
        self._record(action, name)
        return {
            "publish": f"Published {name}.",
            "unpublish": f"Unpublished {name}. Its datasets cannot load until it is published again.",
            "delete": f"Deleted {name}. Its datasets and their rows stay, and their next load fails.",
        }[action]

    def _record(self, action: str, name: str, part: str = "") -> None:
        detail = f"{part}the custom endpoint {name} of {self._connection}"
        with self._store.transaction() as connection:
            actions.record(connection, actions.Action(self._by, action, detail=detail))
