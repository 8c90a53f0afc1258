"""One run of an import route: receive what has arrived and process what waits, until nothing is left."""

import io
import time
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO, TYPE_CHECKING

from integration_hub.config.definitions import find, find_enabled
from integration_hub.errors import HubError, SetupError
from integration_hub.flows.imports.message_result import MessageResult
from integration_hub.flows.imports.processor import Processor
from integration_hub.flows.inbox import Listings, inboxes
from integration_hub.project import Project
from integration_hub.storage.store import last_runs, message_log, messages
from integration_hub.storage.store.message_log import Cause
from integration_hub.storage.store.messages import Arrival
from integration_hub.storage.store.payloads import Payload

if TYPE_CHECKING:
    from integration_hub.flows.imports.preview import Preview

_SHOWN = 20
_LONGEST = 600  # Seconds after which a run leaves a source that never runs dry to the next one.


@dataclass
class ImportResult:
    received: int = 0
    redelivered: int = 0
    messages: Counter[str] = field(default_factory=Counter)  # By status.
    documents: Counter[str] = field(default_factory=Counter)
    problems: list[MessageResult] = field(
        default_factory=list
    )  # The first few that this run left for a person.
    # All that need a person, older ones too: the route's, and those on its connection that no route claims.
    open_messages: int = 0
    causes: list[Cause] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)  # From receiving.

    def add(self, message_result: MessageResult) -> None:
        self.messages[message_result.status] += 1
        self.documents.update(message_result.documents)
        if message_result.status in messages.OPEN and len(self.problems) < _SHOWN:
            self.problems.append(message_result)


def run_import(
    project: Project, route_id: str, *, receive: bool = True, run_id: str | None = None
) -> ImportResult:
    route = find("import route", route_id, project.definitions.inbound)
    processor = Processor(project, route_id, run_id)
    result = ImportResult()
    sources = list(inboxes(project, route_id).values()) if receive else []
    failures: list[HubError] = []
    deadline = time.monotonic() + _LONGEST
    while True:
        flowing = []
        for source in sources:
            before = result.received
            try:
                for receipts in source.receive():
                    again = sum(receipt.redelivered for receipt in receipts)
                    result.warnings += [receipt.warning for receipt in receipts if receipt.warning]
                    result.redelivered += again
                    result.received += len(receipts) - again
                flowing += [source] * (result.received > before)
            except HubError as error:
                # One source that is down keeps neither the others nor stored messages from the ERP.
                failures.append(error)
        for message_result in processor.drain():
            result.add(message_result)
        if not (sources := flowing) or time.monotonic() > deadline:
            break
    if failures:
        raise failures[0]
    with project.store.reading() as connection:
        for wanted in message_log.open_on(route_id, route.connection):
            if count := message_log.count(connection, wanted):
                result.open_messages += count
                result.causes += message_log.causes(connection, wanted)[:_SHOWN]
    return result


def submit(
    project: Project, route_id: str, path: Path, company: str | None = None, content: bytes | None = None
) -> messages.Receipt:
    """Stores a file as if it had arrived."""
    with (
        _open_submission(project, route_id, path, company, content) as (arrival, _),
        project.store.transaction() as connection,
    ):
        return messages.add(connection, arrival)


def preview_submission(project: Project, route_id: str, path: Path, company: str | None = None) -> Preview:
    """Plan a file's documents as if it had arrived, and change nothing."""
    from integration_hub.flows.imports.preview import preview_arrival

    with _open_submission(project, route_id, path, company, None) as (arrival, file):
        return preview_arrival(project, arrival, file)


@contextmanager
def _open_submission(
    project: Project, route_id: str, path: Path, company: str | None, content: bytes | None
) -> Iterator[tuple[Arrival, IO[bytes]]]:
    definitions = project.definitions
    route = find_enabled("import route", route_id, definitions.inbound)
    receivers = [route, *(definitions.inbound[name] for name in definitions.feeders.get(route_id, ()))]
    companies = {entry.company or "" for receiver in receivers for entry in receiver.receive} or {""}
    if company is None and len(companies) > 1:
        raise SetupError(f"{route_id} serves several companies. Name one with --company.")
    if company is not None and companies != {""}:
        find("company", company, dict.fromkeys(companies - {""}))
    company = company or min(companies)
    # A document's identity must be the same as if it had come by way of its dispatch route.
    partner = receivers[-1].connection
    try:
        file = path.open("rb") if content is None else io.BytesIO(content)
    except OSError as error:
        raise SetupError(f"{path} cannot be read: {error.strerror}.") from None
    with file:
        arrival = Arrival(
            route=route_id,
            source=f"submitted:{route_id}:{company}",
            transport_id=path.name,
            partner=partner,
            company=company,
            payload=Payload.of(file),
            reapplying_routes=definitions.list_reapplying_routes(route_id),
        )
        yield arrival, file


def with_targets(project: Project, route_ids: Iterable[str]) -> Iterator[str]:
    """The routes, and once the caller has run them, those that their rules feed and that now have work."""
    routes, named = project.definitions.inbound, sorted(route_ids)
    yield from named
    with project.store.reading() as connection:
        waiting = messages.routes_with_waiting(connection)
    for name, feeders in project.definitions.feeders.items():
        if name in waiting and routes[name].enabled and not set(feeders).isdisjoint(named):
            yield name


def find_work(project: Project, route_ids: Sequence[str]) -> Iterator[tuple[str, bool]]:
    """The routes that have something to do, each with whether to receive. Changes nothing."""
    with project.store.reading() as connection:
        waiting, failing = messages.routes_with_waiting(connection), last_runs.failing(connection)
    listings: Listings = {}
    looked: set[object] = set()
    for route_id in route_ids:
        on_arrival = project.definitions.inbound[route_id].on_arrival
        # Only a good run ends an error, and its alert must not have to wait for the next arrival.
        if route_id in waiting or (on_arrival and last_runs.Subject("route", route_id) in failing):
            yield route_id, on_arrival
        elif on_arrival:
            # One run drains a queue for all routes, so only the first of them looks at it.
            own = {
                name: each
                for name, each in inboxes(project, route_id, listings).items()
                if name not in looked
            }
            looked.update(own)
            try:
                has_work = any(inbox.has_work() for inbox in own.values())
            except HubError:
                has_work = True  # A failed run is seen, where a failed look would not be.
            if has_work:
                yield route_id, True
