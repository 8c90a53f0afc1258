"""Maps stored payloads again to show and compare them, and changes nothing."""

import json
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import islice, zip_longest
from typing import Any

from integration_hub.config.definitions import Definitions
from integration_hub.flows.imports.identity import compute_digest
from integration_hub.flows.imports.message_result import MessageResult
from integration_hub.flows.imports.payload_access import open_payloads
from integration_hub.flows.imports.poison import is_poisonous
from integration_hub.flows.imports.readers import as_json
from integration_hub.flows.imports.route_history import RouteHistory, RouteVersion
from integration_hub.project import Project
from integration_hub.storage.store.messages import Message


@dataclass(frozen=True)
class Difference:
    message_id: int
    document: int  # Its position. 0 is the payload as a whole.
    field: str
    before: Any
    after: Any


def replayable(definitions: Definitions, message: Message) -> bool:
    """A handler may act on other systems, so it is never replayed. Poison would end this process."""
    route = definitions.imports.get(message.route)
    return bool(route and route.mapping and message.snapshot_id) and not is_poisonous(message)


def replay(project: Project, chosen: Iterable[Message]) -> Iterator[Difference]:
    histories: dict[str, RouteHistory] = {}
    versions: dict[int, RouteVersion] = {}
    for message in chosen:
        if message.route not in histories:
            histories[message.route] = RouteHistory(project, message.route, lambda: None)
        history, snapshot_id = histories[message.route], message.snapshot_id or 0
        if snapshot_id not in versions:
            versions[snapshot_id] = history.load_version(snapshot_id)
        before, after = (
            _map_by_position(project, each, message) for each in (versions[snapshot_id], history.current)
        )
        for position in sorted(before.keys() | after.keys()):
            for difference in _differences("", before.get(position, {}), after.get(position, {})):
                yield Difference(message.id, position, *difference)


def mapped_today(project: Project, message: Message, limit: int) -> list[dict[str, Any]]:
    """A message's first documents, as today's mapping reads them."""
    route = project.definitions.imports.get(message.route)
    if not (route and route.mapping) or is_poisonous(message):
        return []
    reader = RouteVersion(project.definitions, message.route, route.time_limit).reader
    with open_payloads(project.store, [message]) as contents:
        documents = reader.read_documents([MessageResult(message)], contents)
        return [json.loads(as_json(document.values)) for document in islice(documents, limit)]


def _map_by_position(project: Project, version: RouteVersion, message: Message) -> dict[int, dict[str, Any]]:
    result = MessageResult(message)
    with open_payloads(project.store, [message]) as contents:
        documents = {
            document.position: document.values
            | {"(problems)": "; ".join(map(str, document.problems)) or None}
            for document in version.reader.read_documents([result], contents)
        }
    return documents | {0: {"(problems)": result.reason}}


def _differences(path: str, before: Any, after: Any) -> Iterator[tuple[str, Any, Any]]:
    if isinstance(before, dict) and isinstance(after, dict):
        for name in before | after:
            yield from _differences(f"{path}.{name}".lstrip("."), before.get(name), after.get(name))
    elif isinstance(before, list | None) and isinstance(after, list | None):
        for number, (old, new) in enumerate(zip_longest(before or [], after or []), 1):
            yield from _differences(f"{path}[{number}]", old or {}, new or {})
    elif compute_digest(before) != compute_digest(after):
        yield path, json.loads(as_json(before)), json.loads(as_json(after))
