"""Takes a route's waiting messages in the order of receipt, in batches, under the route's lock."""

import threading
import time
import weakref
from collections.abc import Iterator, Sequence
from concurrent.futures import Future, wait
from contextlib import closing
from datetime import UTC, datetime
from functools import cached_property
from typing import Protocol

from integration_hub.config.routes import DispatchRoute
from integration_hub.flows import snapshots
from integration_hub.flows.imports.attempts import Attempts
from integration_hub.flows.imports.message_result import MessageResult
from integration_hub.flows.imports.payload_access import limit_batch
from integration_hub.flows.imports.poison import is_suspicious, try_apart
from integration_hub.flows.imports.trial import Trial
from integration_hub.project import Project
from integration_hub.storage.store import Lease, messages, open_attempts
from integration_hub.storage.store.messages import Status
from integration_hub.storage.store.open_attempts import OpenAttempt

_BATCH_MESSAGES = 1000
_LOOK_EVERY = 0.1  # Seconds.


class Method(Protocol):
    """What a route does with its messages."""

    batch_size: int

    def validate(self, payloads: Sequence[bytes]) -> list[list[str]]: ...

    def process(self, lease: Lease, results: Sequence[MessageResult]) -> None: ...


class Processor:
    """Safe to keep, and to share between threads."""

    def __init__(self, project: Project, route_id: str, run_id: str | None = None) -> None:
        self._project = project
        self._route_id = route_id
        self._route = project.definitions.inbound[route_id]
        self._run_id = run_id
        self._turn = threading.Lock()

    @cached_property
    def snapshot_id(self) -> int:
        return snapshots.record(self._project, self._route_id)

    @cached_property
    def method(self) -> Method:
        # Imported here, since sensors and idle runs need none of their libraries.
        if isinstance(self._route, DispatchRoute):
            from integration_hub.flows.imports.dispatch import Dispatching

            return Dispatching(self._project, self._route_id)
        if self._route.erp is None:
            from integration_hub.flows.imports.handlers import Handling

            return Handling(self._project, self._route_id)
        from integration_hub.flows.imports.pipeline import ErpImportProcessor

        return ErpImportProcessor(self._project, self._route_id, lambda: self.snapshot_id)

    @cached_property
    def _aside(self) -> Trial | None:
        """Where a server calls the route's handler, so that a hang or crash in it leaves the server up."""
        if isinstance(self._route, DispatchRoute) or not self._route.handler:
            return None
        trial = Trial(self._project, self._route_id)
        weakref.finalize(self, trial.close)
        return trial

    def validate(self, payloads: Sequence[bytes]) -> list[list[str]]:
        """The reasons why each payload cannot be read. The ERP is not asked."""
        return self.method.validate(payloads)

    def drain(self) -> Iterator[MessageResult]:
        """Runs until nothing is due. An outage raises, and leaves messages waiting with no attempt spent."""
        while results := self._next_batch():
            yield from results

    def process_now(self, message_id: int, timeout: float) -> None:
        """Returns when the message has had its turn, or after `timeout` seconds, while the work goes on."""
        deadline = time.monotonic() + timeout
        work: Future[None] = Future()

        def is_due() -> bool:
            with self._project.store.reading() as connection:
                message = messages.get(connection, message_id)
            return message.status == Status.WAITING and not message.not_before and time.monotonic() < deadline

        def run() -> None:
            try:
                # Whoever has the turn takes the others' messages too, so callers share their commits.
                if self._turn.acquire(timeout=timeout):
                    try:
                        while is_due() and self._next_batch(self._aside):
                            pass
                    finally:
                        self._turn.release()
                work.set_result(None)
            except Exception as error:
                work.set_exception(error)

        threading.Thread(target=run, daemon=True).start()
        while not wait([work], _LOOK_EVERY).done:
            if not is_due():
                return
        work.result()

    def _next_batch(self, aside: Trial | None = None) -> list[MessageResult]:
        # The lock is given up between batches, so that a caller who waits for an answer gets a turn.
        with self._project.store.lock(f"route/{self._route_id}") as lease:
            with lease.store.reading() as connection:
                batch = limit_batch(messages.waiting(connection, self._route_id, _BATCH_MESSAGES))
                left = open_attempts.find(connection, self._route_id) if batch else None
            if not batch:
                return []
            attempts = Attempts(lease, self._route_id, self._run_id, self.snapshot_id)
            suspects = [message for message in batch if left and message.id <= left.last_id]
            if aside:
                fresh = OpenAttempt(self._route_id, batch[0].id, 0, datetime.now(UTC))
                return try_apart(aside, attempts, batch[:1], left if left and suspects else fresh)
            if left and suspects and is_suspicious(left, self._route.time_limit):
                with closing(Trial(self._project, self._route_id)) as trial:
                    return try_apart(trial, attempts, suspects, left)
            method = self.method
            return attempts.together(method.process, batch[: method.batch_size], left if suspects else None)
