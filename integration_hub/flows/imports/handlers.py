"""Routes whose method is a user's Python function."""

import errno
import json
import traceback
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import date
from decimal import Decimal
from pathlib import Path
from typing import Any

from integration_hub.config.code import load_function
from integration_hub.connectors.base import Connector
from integration_hub.connectors.fencing import before_write
from integration_hub.errors import DataError, HubError, TransientError, UnknownOutcomeError
from integration_hub.flows.imports.identity import compute_digest
from integration_hub.flows.imports.message_result import MessageResult
from integration_hub.flows.imports.payload_access import Content, open_payloads, properties_of
from integration_hub.flows.imports.reasons import Reason, ReasonCode
from integration_hub.flows.imports.watchdog import watched
from integration_hub.mapping import Document
from integration_hub.mapping.mapper import OnStage
from integration_hub.project import Project
from integration_hub.storage.store import Lease, restores
from integration_hub.storage.store.inbound import claims, decisions
from integration_hub.storage.store.inbound.claims import Claim, ClaimState
from integration_hub.storage.store.inbound.decisions import DecisionType
from integration_hub.storage.store.messages import Message, Status


class HandlerError(DataError):
    """The handler failed. Only an error that its own code raised as a DataError is meant for the partner."""

    def __init__(self, error: DataError, *, is_from_handler: bool) -> None:
        super().__init__(str(error))
        rejected = Reason(ReasonCode.HANDLER_REJECTED, {"error": str(error)})
        self.reason = rejected if is_from_handler else Reason.from_error(error)


@dataclass(frozen=True)
class Context:
    """What a handler is called with."""

    payload: bytes = field(repr=False)
    message_id: int
    partner: str
    company: str | None
    properties: Mapping[str, str | None]
    _project: Project = field(repr=False)

    def json(self) -> Any:
        """The payload, with exact decimals."""
        return json.loads(self.payload, parse_float=Decimal)

    def connection(self, name: str) -> Any:
        before_write()
        return self._project.connector(name, Connector)


class HandlerReader:
    """For a route with `erp`: the handler returns or yields documents, and the hub writes them."""

    def __init__(self, project: Project, route_id: str) -> None:
        self._project = project
        route = project.definitions.imports[route_id]
        self._name, self._time_limit = route.handler or "", route.time_limit
        self._function = load_function(self._name, project.definitions.folder)

    def validate(self, payloads: Sequence[bytes]) -> list[list[str]]:
        return [[] for _ in payloads]  # Only running the handler could tell.

    def read_documents(
        self, results: Sequence[MessageResult], contents: Sequence[Content], on_stage: OnStage | None = None
    ) -> Iterator[Document]:
        for index, (result, content) in enumerate(zip(results, contents, strict=True)):
            try:
                returned = [_checked(values, "") for values in self.call(result.message, content)]
                if not all(isinstance(values, dict) for values in returned):
                    raise DataError(f"{self._name} must return or yield a dict for each document")
            except DataError as error:
                result.set_status(Status.PARKED, _get_reason(error))
                continue
            yield from (Document(index, position, values) for position, values in enumerate(returned, 1))

    def call(self, message: Message, content: Content) -> list[Any]:
        if not isinstance(content, bytes):
            content.seek(0)
            content = content.read()
        properties = properties_of(message)
        context = Context(
            content, message.id, message.partner, properties["company"], properties, self._project
        )
        try:
            with watched(self._time_limit):
                returned = self._function(context)
                if isinstance(returned, Iterator | list | tuple):
                    return list(returned)
            return [returned] * (returned is not None)
        except DataError as error:
            origin = Path(traceback.extract_tb(error.__traceback__)[-1].filename)
            # An error that the handler caught from a connection and passed on may describe the ERP.
            is_from_handler = origin.is_relative_to(self._project.definitions.folder) and not (
                isinstance(error.__context__, HubError) and str(error.__context__) in str(error)
            )
            raise HandlerError(error, is_from_handler=is_from_handler) from None
        except HubError:
            raise
        except (Exception, SystemExit) as error:
            if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT):
                raise TransientError(f"{self._name} found a disk full. It runs again.") from None
            frames = traceback.extract_tb(error.__traceback__)
            own = [
                frame
                for frame in frames
                if Path(frame.filename).is_relative_to(self._project.definitions.folder)
            ]
            place = f" ({Path(own[-1].filename).name}, line {own[-1].lineno})" if own else ""
            raise DataError(f"{self._name} raised {type(error).__name__}: {error}{place}") from None


def _get_reason(error: DataError) -> Reason:
    return error.reason if isinstance(error, HandlerError) else Reason.from_error(error)


def _checked(value: Any, name: str) -> Any:
    if isinstance(value, Mapping):
        return {str(key): _checked(item, key) for key, item in value.items()}
    if isinstance(value, list | tuple):
        if not all(isinstance(item, Mapping) for item in value):
            raise DataError(f"'{name}' is a list, so each of its items must be a dict")
        return [_checked(item, name) for item in value]
    if isinstance(value, Decimal) and not value.is_finite():
        raise DataError(f"the handler gave '{name}' the value {value}")
    if not isinstance(value, str | int | Decimal | date | bytes | None):
        hint = " Use Decimal, which is exact." if isinstance(value, float) else ""
        raise DataError(f"the handler gave '{name}' a {type(value).__name__}.{hint}")
    return value


class Handling(HandlerReader):
    """For a route without `erp`: the handler does the work itself, and is not run twice unasked."""

    batch_size = 1

    def process(self, lease: Lease, results: Sequence[MessageResult]) -> None:
        (result,) = results
        message = result.message
        identity = compute_digest([message.route, message.id])
        intent = Claim(identity, message.route, ClaimState.CREATING, message.id, message.root_id)
        with lease.store.reading() as connection:
            claim = claims.find_by_identity(connection, [identity]).get(identity)
            decided = decisions.find_decisions(connection, [message.id]).get(message.id, [])
            # What the handler did for a lost store cannot be queried.
            predates_restore = restores.predates_resuming(connection, message.route, message.origin_id)
        approvals = [each for each in decided if each.decision_type == DecisionType.APPROVE]

        def save_claim(new_claim: Claim | None) -> None:
            with lease.transaction() as connection:
                claims.save_claims(connection, {identity: new_claim}, [identity])
                # One approval authorizes one call, even if the process crashes. A failed call keeps it.
                if approvals:
                    decisions.delete_decisions(connection, [message.id], [DecisionType.APPROVE])
                    decisions.add_decisions(connection, [] if new_claim else approvals)

        if claim and claim.state is ClaimState.APPLIED:
            result.set_status(Status.DONE)
        elif claim and not approvals:
            result.set_status(Status.HELD, Reason(ReasonCode.HANDLER_INTERRUPTED, {"error": ""}))
        elif predates_restore and not approvals:
            result.set_status(Status.HELD, Reason(ReasonCode.HANDLER_RESTORED))
        else:
            save_claim(intent)
            try:
                with open_payloads(lease.store, [message]) as (content,):
                    self.call(message, content)
            except UnknownOutcomeError as error:
                result.set_status(
                    Status.HELD, Reason(ReasonCode.HANDLER_INTERRUPTED, {"error": f" ({error})"})
                )
            except HubError as error:
                save_claim(None)
                if not isinstance(error, DataError):
                    raise
                result.set_status(Status.PARKED, _get_reason(error))
            else:
                save_claim(intent._replace(state=ClaimState.APPLIED))
