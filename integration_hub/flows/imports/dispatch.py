"""Dispatch routes: hand each message to the routes of the first rule that holds for it."""

from collections.abc import Iterator, Sequence

from integration_hub.config.routes import DispatchRoute
from integration_hub.flows.imports.message_result import MessageResult
from integration_hub.flows.imports.payload_access import open_payloads, properties_of
from integration_hub.flows.imports.readers import MappingReader
from integration_hub.flows.imports.reasons import Reason, ReasonCode
from integration_hub.mapping import Document, Mapper, Problem
from integration_hub.project import Project
from integration_hub.storage.store import Lease, Store, message_log, messages
from integration_hub.storage.store.messages import Message, Status


class Dispatching:
    batch_size = 1000

    def __init__(self, project: Project, route_id: str) -> None:
        route = project.definitions.inbound[route_id]
        assert isinstance(route, DispatchRoute)
        self._route_id, self._route = route_id, route
        self._reader = MappingReader(project.definitions, [route.as_mapping()], route.time_limit)
        self._blind = Mapper([route.as_mapping()], time_zone="UTC", definitions=project.definitions.folder)

    def validate(self, payloads: Sequence[bytes]) -> list[list[str]]:
        return self._reader.validate(payloads) if self._route.format else [[] for _ in payloads]

    def process(self, lease: Lease, results: Sequence[MessageResult]) -> None:
        chosen: list[set[int | None]] = [set() for _ in results]
        for record in self._records(lease.store, results):
            rule = _first_rule(record)
            # Only a test that could have changed the choice is reason to park.
            if doubts := [
                each for each in record.problems if int(each.field or 0) <= (rule or len(record.values))
            ]:
                problem = Problem(record.payload, None, f"rule {doubts[0].field}", None, doubts[0].reason)
                reason = Reason.from_problems(ReasonCode.INVALID_PAYLOAD, [problem], str(problem))
                results[record.payload].set_status(Status.PARKED, reason)
            chosen[record.payload].add(rule)
        handed: list[tuple[Message, str, str]] = []
        for result, rules in zip(results, chosen, strict=True):
            rule = next(iter(rules), None)
            if result.status == Status.PARKED:
                continue
            if len(rules) > 1:
                result.set_status(Status.PARKED, Reason(ReasonCode.MIXED_DISPATCH_RULES))
            elif rule is None:
                result.set_status(Status.UNASSIGNED, Reason(ReasonCode.NO_DISPATCH_RULE))
            else:
                result.set_status(Status.DISPATCHED)
                targets = dict.fromkeys(self._route.rules[rule - 1].to)
                handed += [(result.message, target, f"rule {rule} of {self._route_id}") for target in targets]
        with lease.transaction() as connection:
            # A run that was killed after this commit has handed them on already.
            done = message_log.parents(connection, [message.id for message, _, _ in handed])
            messages.hand_on(connection, [each for each in handed if each[0].id not in done])

    def explain(self, store: Store, message: Message) -> list[str]:
        result = MessageResult(message)
        record = next(self._records(store, [result]), None)
        if record is None:
            return [
                f"the payload cannot be read: {result.reason}"
                if result.reason
                else "the payload has no records"
            ]
        winner = _first_rule(record)
        lines = []
        for number, rule in enumerate(self._route.rules, 1):
            when = rule.when.model_dump_json(by_alias=True, exclude_defaults=True) if rule.when else "always"
            doubt = next((each.reason for each in record.problems if each.field == str(number)), None)
            if doubt or not record.values[str(number)]:
                verdict = f"cannot be decided: {doubt}" if doubt else "does not hold"
            else:
                verdict = "holds, and wins" if number == winner else f"holds, but rule {winner} comes first"
            lines.append(f"rule {number} of {self._route_id}, {when} -> {', '.join(rule.to)}: {verdict}")
        return lines

    def _records(self, store: Store, results: Sequence[MessageResult]) -> Iterator[Document]:
        if self._route.format:
            with open_payloads(store, [result.message for result in results]) as contents:
                yield from self._reader.read_documents(results, contents)
            return
        # The rules test only properties, so the payload may be anything.
        batches = self._blind.map(
            [b"{}"] * len(results), [properties_of(result.message) for result in results]
        )
        yield from (record for batch in batches for record in batch.documents())


def _first_rule(record: Document) -> int | None:
    return next((int(number) for number, holds in record.values.items() if holds), None)
