"""Reads documents out of messages with a route's mappings."""

from collections.abc import Iterator, Sequence
from decimal import Decimal
from functools import cached_property, partial
from typing import Any, Protocol

import msgspec

from integration_hub.config.definitions import Definitions
from integration_hub.config.mapping import Mapping
from integration_hub.flows.imports.message_result import MessageResult
from integration_hub.flows.imports.payload_access import Content, properties_of
from integration_hub.flows.imports.reasons import Reason, ReasonCode
from integration_hub.flows.imports.watchdog import each_watched
from integration_hub.mapping import Document, Mapper
from integration_hub.mapping.mapper import OnStage
from integration_hub.storage.store.messages import Status

_TOLD = 50  # Reasons for one payload.


class Reader(Protocol):
    def validate(self, payloads: Sequence[bytes]) -> list[list[str]]: ...

    def read_documents(
        self, results: Sequence[MessageResult], contents: Sequence[Content], on_stage: OnStage | None = None
    ) -> Iterator[Document]:
        """A document's `payload` is its message's index in `results`. An unreadable message is parked."""


class MappingReader:
    def __init__(self, definitions: Definitions, mappings: Sequence[Mapping], time_limit: float) -> None:
        self._time_limit = time_limit
        self._build = partial(
            Mapper, time_zone=definitions.hub.configured_time_zone, definitions=definitions.folder
        )
        self._mappings = mappings
        self._mapper = self._build(mappings)
        self._needs_message = any(mapping.reads_message for mapping in mappings)

    @cached_property
    def _validator(self) -> Mapper:
        """Before the message exists, a `when` that rests on its properties may leave no documents."""
        if not (self._needs_message and any(mapping.when or mapping.skip for mapping in self._mappings)):
            return self._mapper
        return self._build([mapping.model_copy(update={"allow_empty": True}) for mapping in self._mappings])

    def validate(self, payloads: Sequence[bytes]) -> list[list[str]]:
        reasons: list[list[str]] = [[] for _ in payloads]
        for batch in self._validator.map(payloads):
            for problem in batch.problems:
                # A value may be wrong only because the message, with its properties, does not exist yet.
                of_a_value = problem.position or problem.field or problem.value is not None
                is_doubtful = self._needs_message and of_a_value and not problem.unreadable
                if len(reasons[problem.payload]) < _TOLD and not is_doubtful:
                    reasons[problem.payload].append(problem.partner_text)
        return reasons

    def read_documents(
        self, results: Sequence[MessageResult], contents: Sequence[Content], on_stage: OnStage | None = None
    ) -> Iterator[Document]:
        batches = self._mapper.map(contents, [properties_of(result.message) for result in results], on_stage)
        for batch in each_watched(batches, self._time_limit):
            for problem in batch.problems:
                if problem.position is None:
                    reason = Reason.from_problems(ReasonCode.INVALID_PAYLOAD, [problem], problem.reason)
                    results[problem.payload].set_status(Status.PARKED, reason)
            yield from batch.documents()


def as_json(values: Any) -> str:
    return msgspec.json.encode(_plain(values)).decode()


def _plain(value: Any) -> Any:
    if isinstance(value, dict):
        return {name: _plain(item) for name, item in value.items()}
    if isinstance(value, list):
        return list(map(_plain, value))
    return f"{value:f}" if isinstance(value, Decimal) else value
