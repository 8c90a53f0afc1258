"""Tests connections: signs in, and looks at the places that routes and datasets use."""

import threading
from collections import defaultdict
from collections.abc import Collection, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

from integration_hub.config.connections.http import WebSettings
from integration_hub.config.definitions import Definitions, find
from integration_hub.config.routes.export_targets import placeholders
from integration_hub.connectors import open_connector
from integration_hub.errors import HubError, SetupError
from integration_hub.flows.columns import missing_columns
from integration_hub.project import Project

_AT_ONCE = 8
_PATIENCE = {"attempts": 4, "backoff": 0.1, "max_wait": 5}
_IMPORTING = threading.Lock()  # Threads that first import a package together can see half of it.


@dataclass(frozen=True)
class Report:
    connection: str
    seen: list[str]
    failure: str | None = None


def check_connections(project: Project, names: Collection[str] = ()) -> Iterator[Report]:
    """Tests those named, or else all. They run side by side, so that outages do not add up."""
    places = _places(project.definitions)
    with ThreadPoolExecutor(_AT_ONCE) as pool:
        yield from pool.map(
            lambda name: _check(project, name, places[name]), names or project.definitions.connections
        )


def _check(project: Project, name: str, places: Collection[str]) -> Report:
    try:
        settings = find("connection", name, project.definitions.connections).settings(project.environment)
        if isinstance(settings, WebSettings):
            # A person is waiting, so this does not sit out an outage as a run would.
            limits = {key: min(getattr(settings, key), most) for key, most in _PATIENCE.items()}
            settings = settings.model_copy(update=limits)
        with _IMPORTING:
            connector = open_connector(name, settings, project.root)
        with connector:
            seen = connector.test(sorted(places))
            for folder in sorted(_delivery_folders(project.definitions, name) - {*(places or ["."])}):
                try:
                    seen += connector.test([folder])
                except SetupError:
                    seen.append(f"Folder {folder}: cannot be listed. If it is missing, a delivery makes it")
            return Report(
                name, seen, "\n".join(missing_columns(project.definitions, name, connector)) or None
            )
    except HubError as error:
        return Report(name, [], str(error))


def _delivery_folders(definitions: Definitions, name: str) -> set[str]:
    own = (
        route.deliver for route in definitions.exports.values() if route.enabled and route.connection == name
    )
    return {deliver.folder for deliver in own if deliver.file and not placeholders(deliver.folder)}


def _places(definitions: Definitions) -> defaultdict[str, set[str]]:
    # Archive and delivery folders are made when first needed, so their absence is no fault.
    places: defaultdict[str, set[str]] = defaultdict(set)
    for route in definitions.routes.values():
        for connection, place in route.places() if route.enabled else ():
            places[connection].add(place)
    for dataset in definitions.datasets.values():
        if dataset.enabled:
            places[dataset.connection].add(dataset.entity)
    return places
