"""Takes the calls to one endpoint: validates, stores, and processes at once where the route says so."""

import asyncio
import logging
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import cache, partial

from fastapi import HTTPException

from integration_hub.config.routes.receive_http import Endpoint
from integration_hub.errors import DataError, HubError
from integration_hub.flows.imports import Processor
from integration_hub.project import Project
from integration_hub.storage.store.messages import Arrival, Receipt, Status
from integration_hub.storage.store.payloads import Payload
from integration_hub.web.inbound import storing
from integration_hub.web.inbound.batching import Batcher
from integration_hub.web.inbound.reports import Report, dispatched_as, report_on

log = logging.getLogger(__name__)

_IMMEDIATE_CALLS = 32  # Processed at once on one endpoint. More wait their turn.
_MAX_REASONS = 100
_LOG_EVERY = 60  # Seconds. An outage would otherwise log a line a call.


class InvalidError(DataError):
    """A body that was not stored, since it cannot be mapped."""

    def __init__(self, reasons: list[str]) -> None:
        super().__init__("The body was not accepted.")
        self.reasons = reasons[:_MAX_REASONS]


class Intake:
    """Its threads are its own, so that a slow ERP or a large body holds up no other endpoint."""

    def __init__(
        self, project: Project, route_id: str, entry: Endpoint, commits: Batcher[Arrival, Receipt | None]
    ) -> None:
        self.is_immediate = entry.processing == "immediate"
        self._project = project
        self._route_id = route_id
        self._partner = project.definitions.inbound[route_id].connection
        self._entry = entry
        self._commits = commits
        self._processor = cache(partial(Processor, project))
        self._validations = Batcher(self._validate)
        self._threads = ThreadPoolExecutor(_IMMEDIATE_CALLS)
        self._unfinished: set[str] = set()  # Routes whose work has outlasted a call.
        self._quiet_until = 0.0

    async def take(self, body: bytes, key: str | None) -> Report:
        if not body:
            raise InvalidError(["The body is empty."])
        store = self._project.store
        arrival = Arrival(
            route=self._route_id,
            source=storing.source(self._partner, self._entry.endpoint),
            transport_id=storing.transport_id(key),
            partner=self._partner,
            company=self._entry.company or "",
            payload=Payload.of(body),
            has_idempotency_key=bool(key),
            reapplying_routes=self._project.definitions.list_reapplying_routes(self._route_id),
        )
        reasons = [] if self.is_immediate else await self._validations.submit(body, len(body))
        # What was accepted once stays accepted, though the mapping may have changed since.
        if reasons and not await asyncio.to_thread(storing.is_known, store, arrival):
            raise InvalidError(reasons)
        receipt = await self._commits.submit(arrival, len(body))
        if receipt is None:
            raise HTTPException(409, "This Idempotency-Key was used for another body. Send a new key.")
        report = None
        # The message is safe from here on, so no failure may turn the answer into an error.
        if self.is_immediate:
            deadline = time.monotonic() + self._entry.wait
            processing = self._threads.submit(self._process, receipt.message_id, deadline)
            with suppress(TimeoutError):  # A write to the ERP cannot be cut short, but the wait for it can.
                await asyncio.wait_for(asyncio.wrap_future(processing), self._entry.wait)
        if self.is_immediate or receipt.redelivered:
            with suppress(HubError):
                report = await asyncio.to_thread(report_on, self._project, self._partner, receipt.message_id)
        report = report or Report(message_id=receipt.message_id, status=Status.WAITING)
        report.redelivered = receipt.redelivered
        return report

    def close(self) -> None:
        self._validations.close()
        self._threads.shutdown(cancel_futures=True)
        # A write can outlast the call that waited for it. It holds its route's lock until it is recorded.
        for route_id in self._unfinished:
            with suppress(HubError), self._project.store.lock(f"route/{route_id}"):
                pass

    def _validate(self, bodies: list[bytes]) -> list[list[str]]:
        try:
            return self._processor(self._route_id).validate(bodies)
        except Exception as error:
            # The fault is ours, so the bodies are kept. The run that takes them up reports it.
            self._log(error)
            return [[] for _ in bodies]

    def _process(self, message_id: int, deadline: float) -> None:
        try:
            self._process_on(self._route_id, message_id, deadline)
            for child in dispatched_as(self._project.store, message_id):
                if self._project.definitions.routes[child.route].enabled:
                    self._process_on(child.route, child.id, deadline)
        except Exception as error:
            self._log(error)

    def _process_on(self, route_id: str, message_id: int, deadline: float) -> None:
        self._processor(route_id).process_now(message_id, max(0, deadline - time.monotonic()))
        if time.monotonic() >= deadline:
            self._unfinished.add(route_id)

    def _log(self, error: Exception) -> None:
        if time.monotonic() >= self._quiet_until:
            self._quiet_until = time.monotonic() + _LOG_EVERY
            trace = None if isinstance(error, HubError) else error
            log.warning("Messages of %s are stored and wait: %s", self._route_id, error, exc_info=trace)
