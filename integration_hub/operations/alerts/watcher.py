"""Tells of what Dagster cannot: that its daemon has stopped, or that the store is out of reach."""

import logging
import threading
from collections import defaultdict
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from datetime import UTC, datetime

from integration_hub.errors import HubError
from integration_hub.operations.alerts import heartbeat
from integration_hub.operations.alerts.causes import Cause, store_cause
from integration_hub.operations.alerts.settings import alert_settings, channel_names
from integration_hub.operations.alerts.telling import alert_notice, evaluate, recovery_notice
from integration_hub.project import Project
from integration_hub.storage.store.alerts import Notice

log = logging.getLogger(__name__)

_SECONDS = 30


class Watcher:
    def __init__(self, current: Callable[[], Project]) -> None:
        self._current = current
        # An outage of the store can only be remembered here.
        self._outage: Cause | None = None
        self._told: Notice | None = None
        self._owed: dict[str, list[Notice]] = defaultdict(list)

    @contextmanager
    def running(self, seconds: float = _SECONDS) -> Iterator[None]:
        stop = threading.Event()

        def run() -> None:
            while not stop.wait(seconds):
                try:
                    self.look(datetime.now(UTC))
                except Exception:  # The next look may fare better, and nobody else is watching.
                    log.exception("The alerts could not be evaluated.")

        threading.Thread(target=run, name="watcher", daemon=True).start()
        try:
            yield
        finally:
            stop.set()

    def look(self, now: datetime) -> None:
        project = self._current()
        settings = alert_settings(project)
        try:
            with project.store.reading() as connection:
                beat = heartbeat.quiet_since(connection)
            if beat is None:
                with project.store.transaction() as connection:
                    heartbeat.begin_watch(connection, now)
        except HubError as error:
            beat, self._outage = None, self._outage or store_cause(error, now)
            if not self._told and now - self._outage.since >= settings.after:
                self._told = self._owe(alert_notice(project, self._outage, now))
        else:
            if self._told:
                self._owe(recovery_notice(self._told, now))
            self._outage = self._told = None
        with ThreadPoolExecutor() as senders:
            list(senders.map(self._send, filter(self._owed.get, channel_names(project))))
        # While the sensor runs it has the last word, or two versions of the definitions might take turns.
        if beat and now - beat > settings.daemon:
            evaluate(project, now)

    def _owe(self, notice: Notice) -> Notice:
        for name in channel_names(self._current()):
            self._owed[name].append(notice)
        return notice

    def _send(self, name: str) -> None:
        from integration_hub.operations.alerts.channels import send

        with suppress(HubError):
            send(self._current(), name, self._owed[name])
            self._owed[name] = []
