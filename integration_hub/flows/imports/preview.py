"""Plans a payload's documents as an attempt would, and changes nothing in the store or the ERP."""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any

from integration_hub.config.routes import ImportRoute
from integration_hub.errors import HubError, SetupError
from integration_hub.flows.imports.message_result import MessageResult
from integration_hub.flows.imports.payload_access import Content
from integration_hub.flows.imports.pipeline import ErpImportProcessor
from integration_hub.flows.imports.targets.base import (
    Action,
    ErpContent,
    ErpLine,
    ErpRecord,
    MergeRules,
    PreparedDocument,
    Row,
    Target,
    Update,
    Write,
    WriteResult,
)
from integration_hub.project import Project
from integration_hub.storage.store.messages import Arrival, Message, Outcome, Status

_MESSAGE_ID = 2**62  # Newer than every stored message.


@dataclass(frozen=True)
class Preview:
    outcomes: list[Outcome]
    error: str | None  # Why the payload as a whole would be parked.


def preview_arrival(project: Project, arrival: Arrival, content: Content) -> Preview:
    route = project.definitions.inbound[arrival.route]
    if not isinstance(route, ImportRoute):
        targets = ", ".join(dict.fromkeys(name for rule in route.rules for name in rule.to))
        raise SetupError(f"{arrival.route} is a dispatch route, and writes nothing. Test one of: {targets}.")
    if route.erp is None:
        raise SetupError(f"{arrival.route} has no erp, so only running its handler would show what it does.")
    message = _build_message(arrival)
    processor = ErpImportProcessor(project, arrival.route, lambda: None)
    processor.target = _PreviewTarget(processor.target)
    open_stored = processor.history.open_payload

    def open_payload(requested: Message) -> AbstractContextManager[Sequence[Content]]:
        return nullcontext([content]) if requested is message else open_stored(requested)

    processor.history.open_payload = open_payload
    result = MessageResult(message)
    outcomes = list(processor.run_attempt(None, [result], [content]))
    return Preview(outcomes, result.reason)


def _build_message(arrival: Arrival) -> Message:
    values: dict[str, Any] = dict.fromkeys(Message.__dataclass_fields__)
    values |= {
        name: getattr(arrival, name) for name in ("route", "source", "transport_id", "partner", "company")
    }
    values |= {
        "id": _MESSAGE_ID,
        "status": Status.WAITING,
        "received_at": datetime.now(UTC),
        "properties": {},
    }
    values |= {"checksum": arrival.payload.checksum, "size": arrival.payload.size}
    return Message(**values)


class _PreviewTarget:
    """Reads the ERP, and keeps writes in memory for the payload's later documents with the same key."""

    def __init__(self, target: Target) -> None:
        self._target = target
        self.settling_time = target.settling_time
        self._written: dict[str, tuple[ErpRecord, ErpContent]] = {}
        self._found: dict[str, ErpRecord | None] = {}

    def prepare_document(self, company: str, values: Row) -> PreparedDocument:
        return self._target.prepare_document(company, values)

    def build_merge_rules(self, document: PreparedDocument, values: Row) -> MergeRules:
        return self._target.build_merge_rules(document, values)

    def find_records(self, documents: Sequence[PreparedDocument]) -> list[ErpRecord | None]:
        digests = [document.key_digest for document in documents]
        self._found = dict(zip(digests, self._target.find_records(documents), strict=True))
        return [self._written[each][0] if each in self._written else self._found[each] for each in digests]

    def read_contents(
        self, records: Sequence[tuple[PreparedDocument, ErpRecord]]
    ) -> list[ErpContent | HubError]:
        unwritten = [pair for pair in records if pair[0].key_digest not in self._written]
        contents = iter(self._target.read_contents(unwritten))
        digests = [document.key_digest for document, _ in records]
        return [self._written[each][1] if each in self._written else next(contents) for each in digests]

    def execute_writes(
        self, writes: Sequence[Write], check_lock: Callable[[], None]
    ) -> list[WriteResult | HubError]:
        for write in writes:
            document = write.document
            if isinstance(write, Action):
                continue
            if isinstance(write, Update):
                content = _apply_update(write)
            else:
                lines = {child: [ErpLine(row) for row in rows] for child, rows in document.lines.items()}
                content = ErpContent(document.header, lines)
            record = self._found.get(document.key_digest) or ErpRecord(document.number)
            self._written[document.key_digest] = record, content
        return [WriteResult() for _ in writes]


def _apply_update(update: Update) -> ErpContent:
    edits = {id(edit.line): edit for edit in update.line_edits if edit.line}
    lines: dict[str, list[ErpLine]] = {child: [] for child in update.content.lines}
    for child, current in update.content.lines.items():
        for line in current:
            if id(line) not in edits:
                lines[child].append(line)
            elif values := edits[id(line)].values:
                lines[child].append(line._replace(values=line.values | values))
    for edit in update.line_edits:
        if edit.values and not edit.line:
            lines[edit.child].append(ErpLine(edit.values))
    return ErpContent(update.content.header | update.header, lines)
