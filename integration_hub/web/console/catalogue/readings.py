"""Each ERP's catalogue as last read. `$metadata` is large and slow, so the pages share one reading."""

import threading
import time
from collections.abc import Iterator, Mapping
from concurrent.futures import Future, wait
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from typing import TYPE_CHECKING, Annotated
from weakref import WeakKeyDictionary

from fastapi import Depends

from integration_hub.config.connections import Connection, Settings
from integration_hub.config.definitions import find
from integration_hub.errors import HubError, SetupError, TransientError
from integration_hub.project import Project
from integration_hub.web.console.current import Current
from integration_hub.web.console.visit import ThisVisit, Visit

if TYPE_CHECKING:
    from integration_hub.connectors.odata.metadata import Metadata
    from integration_hub.flows.datasets.catalogue import Entry

_KEEP_SECONDS = 15 * 60
_KEEP_FAILURE_SECONDS = 60  # Or each click would wait out the retries.
_PAGE_SECONDS = 5  # After that, a page is shown without the reading that it started.
# A connection's own settings suit a load, which may wait for most of an hour. A person does not.
_FOR_A_READING = {"attempts": 2, "max_wait": 5, "timeout": 180}
_FOR_A_CLICK = _FOR_A_READING | {"timeout": 30}


@dataclass(frozen=True)
class Reading:
    entries: dict[str, Entry] = field(default_factory=dict)
    metadata: dict[str | None, Metadata] = field(default_factory=dict)
    is_app: bool = False
    at: datetime | None = None
    problem: str | None = None  # Why the ERP cannot be read now. The entries are then older ones.
    under_way: bool = False  # A newer one is being made.


@dataclass
class _Kept:
    settings: Settings | None = None
    last: Reading = field(default_factory=Reading)
    until: float = 0
    coming: Future[Reading] | None = None
    lock: threading.Lock = field(default_factory=threading.Lock)

    def put(self, reading: Reading) -> None:
        self.last = reading
        self.until = time.monotonic() + (_KEEP_FAILURE_SECONDS if reading.problem else _KEEP_SECONDS)


_kept = WeakKeyDictionary[Current, dict[str, _Kept]]()


@dataclass(frozen=True)
class _Capped(Connection):
    most: Mapping[str, int]

    def settings(self, environment: Mapping[str, str]) -> Settings:
        own = super().settings(environment)
        return own.model_copy(update={key: min(getattr(own, key), most) for key, most in self.most.items()})


class Erp:
    """The ERP connection that a request names, or else the first. Its name is empty if there is none."""

    def __init__(self, visit: Visit, name: str) -> None:
        from integration_hub.flows.datasets import catalogue

        self.choices = catalogue.erp_connections(visit.project)
        self.name = name or next(iter(self.choices), "")
        if name:
            find("ERP connection", name, dict.fromkeys(self.choices))
        self._visit = visit
        self._kept = _kept.setdefault(visit.current, {}).setdefault(self.name, _Kept())

    def reading(self, *, any_age: bool = False, patient: bool = False) -> Reading:
        project, kept = self._visit.project, self._kept
        if not self.name:
            return Reading()
        try:
            settings = project.definitions.connections[self.name].settings(project.environment)
        except HubError as error:
            return self._failed(error, Reading())
        with kept.lock:
            if kept.settings != settings:
                kept.settings, kept.last, kept.until, kept.coming = settings, Reading(), 0, None
            last = kept.last
            if time.monotonic() < kept.until or (any_age and last.at and not last.problem):
                return last
            if (coming := kept.coming) is None:
                coming = kept.coming = Future()
                threading.Thread(target=self._renew, args=(coming, last), daemon=True).start()
        wait([coming], None if patient else _PAGE_SECONDS)
        return coming.result() if coming.done() else replace(last, under_way=True)

    def sound(self, *, any_age: bool = False) -> Reading:
        """For work that must not rest on what an ERP once said."""
        if not self.name:
            raise SetupError("There is no ERP connection.")
        reading = self.reading(any_age=any_age, patient=True)
        if reading.problem:
            raise TransientError(reading.problem)
        return reading

    def expire(self) -> None:
        with self._kept.lock:  # A reading under way may have begun before the change.
            self._kept.until, self._kept.coming = 0, None

    def note_failure(self, error: HubError) -> Reading:
        with self._kept.lock:
            self._kept.put(self._failed(error, self._kept.last))
            return self._kept.last

    @contextmanager
    def opened(self, reading: Reading, most: Mapping[str, int] = _FOR_A_CLICK) -> Iterator[Project]:
        """The project, with a connection that knows `$metadata` already and gives up soon."""
        from integration_hub.connectors.odata import ODataConnector

        with self._visit.project.reopen() as project:
            connections = project.definitions.connections
            own = find("connection", self.name, connections)
            capped = _Capped(own.type, own.companies, own.source, most)
            project.definitions = replace(project.definitions, connections=connections | {self.name: capped})
            project.connector(self.name, ODataConnector).adopt_metadata(reading.metadata)
            yield project

    def _renew(self, coming: Future[Reading], last: Reading) -> None:
        try:
            coming.set_result(self._read(last, coming))
        except Exception as error:  # A fault of ours, which the waiting request then reports.
            with self._kept.lock:
                self._kept.coming = None
            coming.set_exception(error)

    def _read(self, last: Reading, coming: Future[Reading]) -> Reading:
        from integration_hub.connectors.odata import ODataConnector
        from integration_hub.flows.datasets import bi_endpoints, catalogue

        try:
            with self.opened(Reading(), _FOR_A_READING) as project:
                entries = catalogue.read(project, self.name)
                erp = project.connector(self.name, ODataConnector)
                reading = Reading(entries, erp.known_metadata(), bi_endpoints.is_app(erp), datetime.now(UTC))
        except HubError as error:
            reading = self._failed(error, last)
        with self._kept.lock:
            if self._kept.coming is coming:
                self._kept.coming = None
                self._kept.put(reading)
        return reading

    def _failed(self, error: HubError, last: Reading) -> Reading:
        from integration_hub.flows.datasets import catalogue

        if not last.entries:
            with suppress(HubError):
                last = Reading(catalogue.read(self._visit.project, self.name, saved=True))
        return replace(last, problem=str(error))


def _erp(visit: ThisVisit, connection: str = "") -> Erp:
    return Erp(visit, connection)


ThisErp = Annotated[Erp, Depends(_erp)]
