"""All definitions of a project, as loaded."""

from collections.abc import Mapping as Named
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from pydantic import TypeAdapter

from integration_hub.config.base import Model, suggest
from integration_hub.config.connections import Connection
from integration_hub.config.dataset import Dataset
from integration_hub.config.export_mapping import ExportMapping
from integration_hub.config.hub import Hub
from integration_hub.config.mapping import Mapping
from integration_hub.config.routes import DispatchRoute, ExportRoute, ImportRoute
from integration_hub.config.source import Source
from integration_hub.errors import SetupError


@dataclass(frozen=True)
class Definitions:
    folder: Path
    hub: Hub
    hub_source: Source
    connections: dict[str, Connection]
    mappings: dict[str, Mapping]
    export_mappings: dict[str, ExportMapping]
    routes: dict[str, ImportRoute | DispatchRoute | ExportRoute]
    datasets: dict[str, Dataset]
    sources: dict[tuple[str, str], Source]  # By kind and id.

    @cached_property
    def files(self) -> dict[tuple[str, str], str]:
        return {key: source.file for key, source in self.sources.items()}

    @cached_property
    def inbound(self) -> dict[str, ImportRoute | DispatchRoute]:
        return {name: route for name, route in self.routes.items() if not isinstance(route, ExportRoute)}

    @cached_property
    def feeders(self) -> dict[str, list[str]]:
        """For each route that a rule names, the dispatch routes that feed it."""
        feeders: dict[str, list[str]] = {}
        for name, route in self.routes.items():
            if isinstance(route, DispatchRoute):
                for target in dict.fromkeys(target for rule in route.rules for target in rule.to):
                    feeders.setdefault(target, []).append(name)
        return feeders

    def list_processing_routes(self, route_id: str) -> dict[str, ImportRoute]:
        """The routes that process a message of `route_id`: that route, or the targets of its rules."""
        route = self.inbound[route_id]
        names = [route_id]
        if isinstance(route, DispatchRoute):
            names = [name for rule in route.rules for name in rule.to]
        return {name: target for name in names if isinstance(target := self.routes[name], ImportRoute)}

    def list_reapplying_routes(self, route_id: str) -> list[str]:
        """`route_id` and its processing routes, or none if one of those has no `reference`."""
        routes = self.list_processing_routes(route_id)
        return list({route_id, *routes}) if all(route.reference for route in routes.values()) else []

    def characteristics(self, route_id: str) -> dict[str, str]:
        """The four things that are fixed once a route has run."""
        route = self.routes[route_id]
        origin = "ERP" if isinstance(route, ExportRoute) else route.origin
        return {"direction": route.direction, "type": route.type, "origin": origin, "object": route.object}

    @cached_property
    def imports(self) -> dict[str, ImportRoute]:
        return {name: route for name, route in self.routes.items() if isinstance(route, ImportRoute)}

    @cached_property
    def exports(self) -> dict[str, ExportRoute]:
        return {name: route for name, route in self.routes.items() if isinstance(route, ExportRoute)}

    def keyed_by_more(self, columns: int) -> list[str]:
        """The export routes on which a key of so many columns is only a part of one."""
        return [name for name, route in self.exports.items() if len(route.key) > columns]

    def settings[M: Model](self, part: type[M], environment: Named[str, str]) -> M:
        """One of the parts of hub.yaml that are resolved at run time."""
        return self.hub_source.part(part.model_fields).resolve(environment).validate(TypeAdapter(part))


def find[T](kind: str, name: str, among: Named[str, T]) -> T:
    """The definition that a user named, or an error that offers the nearest."""
    if name not in among:
        raise SetupError(f"There is no {kind} '{name}'. {suggest(name, among)}")
    return among[name]


def find_enabled[Runnable: ImportRoute | DispatchRoute | ExportRoute | Dataset](
    kind: str, name: str, among: Named[str, Runnable]
) -> Runnable:
    definition = find(kind, name, among)
    if not definition.enabled:
        raise SetupError(f"The {kind} '{name}' has enabled: false.")
    return definition
