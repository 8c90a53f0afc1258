"""Receives by polling a REST API: one message for each item that is new or changed.

The cursor moves only at the end of a whole read, since a list can be in any order. A read that is cut short
starts again from the old cursor, and passes over the items that it has stored.
"""

import json
import time
from collections.abc import Iterable, Iterator
from datetime import datetime, timedelta
from zoneinfo import ZoneInfo

from integration_hub.config.base import suggest
from integration_hub.config.routes.receive_http import Poll
from integration_hub.connectors.http import Http
from integration_hub.errors import HubError, TransientError
from integration_hub.flows.inbox.pages import Item, Page, Pages
from integration_hub.project import Project
from integration_hub.storage.store import Lease, cursors, messages
from integration_hub.storage.store.messages import Arrival, Receipt

_FOUND = "found"  # In place of the time of the next look: the last one found work.
_BATCH_ITEMS = 500
_BATCH_BYTES = 16 << 20
_LOOK_SECONDS = 20  # A longer look is left to a run, since Dagster ends a sensor's tick after 60.
_REST = 10  # A look is followed by a pause of at least this many times its length.


class Poller:
    """One `get` entry of a route. Its state is in the store, since each tick and run builds its own."""

    def __init__(self, project: Project, route_id: str, entry: Poll) -> None:
        self._project = project
        self._route_id = route_id
        self._entry = entry
        self._connection = project.definitions.routes[route_id].connection
        self._source = f"poll:{route_id}:{entry.company or ''}:{entry.get}"
        self._start = start = entry.since.start if entry.since else None
        # A new start takes effect by naming a new cursor.
        self._cursor = f"{self._source} since {start.timestamp() if start else 'ever'}"
        # The Unix time of the last recheck, and the cursor that it reached.
        self._last_recheck = f"{self._cursor} recheck"
        self._read_again_at = 0.0
        self._next_look = f"{self._source} next look"

    def has_work(self) -> bool:
        """Asks the API at most once in `every` seconds, and not at all while work that it found waits."""
        with self._project.store.reading() as connection:
            due = cursors.get(connection, self._next_look)
        if due == _FOUND or time.time() < float(due or 0):
            return due == _FOUND
        self._rest(0)  # First, so that a look that fails or is killed counts too.
        started = time.monotonic()
        try:
            found = self._look(started + _LOOK_SECONDS)
        except TransientError as error:
            if not error.retry_after:
                raise
            self._rest(error.retry_after)  # A run would only ask again too soon.
            return False
        if found:
            self._set_next_look(_FOUND)
        else:
            self._rest(_REST * (time.monotonic() - started))
        return found

    def receive(self) -> Iterator[list[Receipt]]:
        """Stores the new items in batches, the last of them together with the cursor."""
        # A run calls again for as long as something comes, which in a busy shop is for ever.
        if time.monotonic() < self._read_again_at:
            return
        with self._project.store.lock(f"source/{self._source}") as lease:
            self._rest(0)
            cursor = self._stored_cursor()
            recheck_start = self._get_recheck_start(cursor)
            began = newest = None
            batch: dict[tuple[str, str], Item] = {}
            try:
                for page in self._read(recheck_start or cursor, checked=self._entry.since is not None):
                    began = began or page.asked_at
                    newest = max(filter(None, [newest, *(item.changed for item in page.items)]), default=None)
                    batch |= {(item.transport_id, item.payload.checksum): item for item in page.items}
                    size = sum(item.payload.size for item in batch.values())
                    if len(batch) >= _BATCH_ITEMS or size >= _BATCH_BYTES:
                        full, batch = batch, {}
                        yield from self._commit(lease, full.values(), None)
            except HubError as error:
                # A bad page holds up none of the items before it.
                yield from self._commit(lease, batch.values(), None)
                self._rest(getattr(error, "retry_after", None) or 0)
                raise
            # Never past the read's start: what changed since may lie on a page that was read already.
            reached = min(began, newest) if began and newest else None
            cursor = max(filter(None, [cursor, reached]), default=None)
            yield from self._commit(lease, batch.values(), cursor, is_recheck=bool(recheck_start))
            self._read_again_at = time.monotonic() + self._entry.every

    def _commit(
        self, lease: Lease, items: Iterable[Item], cursor: datetime | None, *, is_recheck: bool = False
    ) -> Iterator[list[Receipt]]:
        arrivals = self._unknown(items)
        with lease.transaction() as connection:
            receipts = messages.add_all(connection, arrivals) if arrivals else []
            if cursor:
                cursors.put(connection, self._cursor, cursor.isoformat())
                if is_recheck or not cursors.get(connection, self._last_recheck):
                    cursors.put(connection, self._last_recheck, json.dumps([time.time(), cursor.isoformat()]))
        if receipts:
            yield receipts

    def _get_recheck_start(self, cursor: datetime | None) -> datetime | None:
        """The earlier cursor from which to read, if a recheck is due."""
        interval = self._entry.since.recheck if self._entry.since and cursor else 0
        with self._project.store.reading() as connection:
            text = cursors.get(connection, self._last_recheck) if interval else None
        if not text:
            return None
        checked_at, checked_cursor = json.loads(text)
        if time.time() < checked_at + interval:
            return None
        return datetime.fromisoformat(checked_cursor) - timedelta(seconds=interval)

    def _look(self, deadline: float) -> bool:
        cursor = self._stored_cursor()
        if self._get_recheck_start(cursor):
            return True
        # An item that slips between pages is there at the next look, as a look leaves the cursor alone.
        for page in self._read(cursor, checked=False):
            if self._unknown(page.items) or self._is_far_ahead(page, cursor):
                return True
            if page.next and time.monotonic() > deadline:
                return True
        return False

    def _is_far_ahead(self, page: Page, cursor: datetime | None) -> bool:
        """True after a run that stored its items and was killed before it moved the cursor."""
        return any(
            cursor is None or cursor + self._overlap < item.changed <= page.asked_at
            for item in page.items
            if item.changed
        )

    @property
    def _overlap(self) -> timedelta:
        return timedelta(seconds=self._entry.since.overlap if self._entry.since else 0)

    def _read(self, cursor: datetime | None, *, checked: bool) -> Iterator[Page]:
        entry = self._entry
        bounds = [self._start, cursor and cursor - self._overlap]
        zone = ZoneInfo(self._project.definitions.hub.time_zone)
        http = self._project.connector(self._connection, Http)
        pages = Pages(http, self._route_id, entry, zone, max(filter(None, bounds), default=None))
        is_proven = cursor is not None
        for page in pages.read(checked=checked):
            # Once the paths have worked, an item that lacks them is only an odd item.
            if page.items and not is_proven:
                if entry.since and not any(item.changed for item in page.items):
                    hint = suggest(entry.since.field, page.first_keys)
                    raise pages.error(f"no item has an ISO 8601 or Unix time at {entry.since.field}. {hint}")
                # With a time in it, an item's content can stand in for its id.
                needs_id = "id" in entry.model_fields_set or not entry.since
                if needs_id and not any(item.id for item in page.items):
                    hint = suggest(entry.id, page.first_keys)
                    raise pages.error(f"no item has {entry.id}. Set id to what tells items apart. {hint}")
                is_proven = True
            yield page

    def _unknown(self, items: Iterable[Item]) -> list[Arrival]:
        """The overlap is no redelivery: it must not put a parked message back in line at every poll."""
        arrivals = [self._arrival(item) for item in items]
        with self._project.store.reading() as connection:
            lasts = messages.last_checksums(connection, arrivals)
        return [one for one, last in zip(arrivals, lasts, strict=True) if last != one.payload.checksum]

    def _arrival(self, item: Item) -> Arrival:
        return Arrival(
            route=self._route_id,
            source=self._source,
            transport_id=item.transport_id,
            partner=self._connection,
            company=self._entry.company or "",
            payload=item.payload,
        )

    def _stored_cursor(self) -> datetime | None:
        with self._project.store.reading() as connection:
            text = cursors.get(connection, self._cursor) if self._entry.since else None
        return datetime.fromisoformat(text) if text else None

    def _rest(self, at_least: float) -> None:
        self._set_next_look(str(time.time() + max(self._entry.every, at_least)))

    def _set_next_look(self, value: str) -> None:
        with self._project.store.transaction() as connection:
            cursors.put(connection, self._next_look, value)
