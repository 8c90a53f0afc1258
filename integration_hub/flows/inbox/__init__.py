"""Receiving: a payload is committed to the store before its source is acknowledged."""

from collections.abc import Iterator
from typing import Protocol

from integration_hub.config.routes.receive import Files, Search
from integration_hub.config.routes.receive_http import Poll
from integration_hub.connectors.files import FileInfo
from integration_hub.project import Project
from integration_hub.storage.store.messages import Receipt

# By connection and folder, each with the monotonic time at which it was asked for.
Listings = dict[tuple[str, str], tuple[float, list[FileInfo]]]


class Inbox(Protocol):
    """One `receive` entry that the hub fetches from."""

    def has_work(self) -> bool:
        """Looks, and takes nothing."""

    def receive(self) -> Iterator[list[Receipt]]:
        """Stores what has arrived, in batches."""


def inboxes(project: Project, route_id: str, listings: Listings | None = None) -> dict[object, Inbox]:
    """By what they read, which for a queue is the same for every route that shares it."""
    found: dict[object, Inbox] = {}
    # Each kind's libraries are imported only where a route has that kind.
    for number, entry in enumerate(project.definitions.inbound[route_id].receive):
        if isinstance(entry, Files):
            from integration_hub.flows.inbox.files import FileInbox

            found[route_id, number] = FileInbox(
                project, route_id, entry, {} if listings is None else listings
            )
        elif isinstance(entry, Search):
            from integration_hub.flows.inbox.service_bus import BusInbox

            found[entry.path] = BusInbox(project, route_id, entry)
        elif isinstance(entry, Poll):
            from integration_hub.flows.inbox.polling import Poller

            found[route_id, number] = Poller(project, route_id, entry)
    return found
