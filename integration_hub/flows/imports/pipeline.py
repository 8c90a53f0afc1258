"""Processes the messages of a route with `erp`: stage, reconcile, look up, plan and execute."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import nullcontext
from datetime import UTC, datetime
from functools import cached_property
from itertools import islice
from zoneinfo import ZoneInfo

from integration_hub.flows.imports.base_recovery import BaseRecovery
from integration_hub.flows.imports.claim_journal import ClaimJournal
from integration_hub.flows.imports.comparison import Comparer
from integration_hub.flows.imports.decision import Policy
from integration_hub.flows.imports.executor import AttemptInfo, ExecutionContext, WriteExecutor
from integration_hub.flows.imports.handlers import HandlerReader
from integration_hub.flows.imports.identity import ImportDocument, compute_digest, get_identity_fields
from integration_hub.flows.imports.lookups import Lookups
from integration_hub.flows.imports.message_result import MessageResult
from integration_hub.flows.imports.message_state import MessageState, load_states
from integration_hub.flows.imports.payload_access import Content, open_payloads
from integration_hub.flows.imports.readers import Reader
from integration_hub.flows.imports.reasons import Reason, ReasonCode
from integration_hub.flows.imports.recognition import Recognizer, read_with_earlier_schemes
from integration_hub.flows.imports.route_history import RouteHistory
from integration_hub.flows.imports.split_documents import RepeatedEntryDetector, SplitDocumentDetector
from integration_hub.flows.imports.staging import StagedDocuments
from integration_hub.flows.imports.targets import get_batch_size, open_target
from integration_hub.flows.imports.targets.base import Target
from integration_hub.mapping.collector import paused
from integration_hub.project import Project
from integration_hub.storage.store import Lease, restores
from integration_hub.storage.store.messages import Outcome


class ErpImportProcessor:
    def __init__(self, project: Project, route_id: str, get_snapshot_id: Callable[[], int | None]) -> None:
        self._project = project
        self._route = route = project.definitions.imports[route_id]
        assert route.erp is not None
        self._erp = route.erp
        self.history = RouteHistory(project, route_id, get_snapshot_id)
        self._reader: Reader = (
            HandlerReader(project, route_id) if route.handler else self.history.current.reader
        )
        self._lookups = Lookups(project, route)
        self.batch_size = get_batch_size(route)

    @cached_property
    def target(self) -> Target:
        return open_target(self._project, self._route)

    def validate(self, payloads: Sequence[bytes]) -> list[list[str]]:
        return self._reader.validate(payloads)

    def process(self, lease: Lease, results: Sequence[MessageResult]) -> None:
        by_id = {result.message.id: result for result in results}
        try:
            with open_payloads(lease.store, [result.message for result in results]) as contents:
                for outcome in self.run_attempt(lease, results, contents):
                    by_id[outcome.message_id].add_outcome(outcome)
        except Exception:
            vars(self).pop("target", None)  # The ERP's tables may be altered to fix the error.
            raise

    def run_attempt(
        self, lease: Lease | None, results: Sequence[MessageResult], contents: Sequence[Content]
    ) -> Iterator[Outcome]:
        """Yield every document's outcome. Without a lease nothing is stored, and `target` must not write."""
        store, batch = self._project.store, [result.message for result in results]
        by_id = {message.id: message for message in batch}
        with store.reading() as connection:
            states = load_states(connection, batch)
        if lease and self.history.earlier_identity_schemes:
            Recognizer(store, self.history).record_all_successors()
        for message_id, readings in read_with_earlier_schemes(self.history, batch, contents).items():
            states.setdefault(message_id, MessageState(by_id[message_id])).readings = readings
        split = SplitDocumentDetector(self._route, self.history.current.mappings)
        repeated = RepeatedEntryDetector(self._route)
        with StagedDocuments(batch, self._route.keep_staged) as staged:
            self._stage(staged, results, contents, split, repeated, set(states))
            for message_id, state in states.items():
                state.reconcile_documents(store, self.history, staged.fingerprints[message_id])
                if lease:
                    state.load_selection(lease, staged.fingerprints[message_id])
                yield from state.kept_outcomes.values()
            context, journal = None, ClaimJournal(store, None)
            for chunk in staged.iter_chunks():
                if documents := self._annotate(chunk, states, split, repeated):
                    context = context or self._build_context(staged, states, is_preview=lease is None)
                    if not split.needs_lookups:
                        self._lookups.resolve_values(documents)
                    yield from self._execute(lease, context, journal, documents)
            if lease:
                staged.save_rows(lease, self._route.mapping, [result.status for result in results])

    def _stage(
        self,
        staged: StagedDocuments,
        results: Sequence[MessageResult],
        contents: Sequence[Content],
        split: SplitDocumentDetector,
        repeated: RepeatedEntryDetector,
        fingerprinted_ids: set[int],
    ) -> None:
        """Map all payloads before any write, or an order's first line could be posted as the whole of it."""
        identify = self.history.current.identifier.identify
        mapped = self._reader.read_documents(results, contents, staged.add_intermediate)
        while True:
            with paused():
                chunk = [
                    identify(results[each.payload].message, each) for each in islice(mapped, self.batch_size)
                ]
                if not chunk:
                    return
                if split.needs_lookups:
                    self._lookups.resolve_values(chunk)
                for document in chunk:
                    repeated.add_document(document)
                    if split.is_needed:
                        split.add_document(document)
                staged.add_chunk(chunk, fingerprinted_ids)

    @staticmethod
    def _annotate(
        chunk: Sequence[ImportDocument],
        states: dict[int, MessageState],
        split: SplitDocumentDetector,
        repeated: RepeatedEntryDetector,
    ) -> list[ImportDocument]:
        """Return the documents that this attempt processes, with their holds and verdicts."""
        documents = []
        for document in chunk:
            # Both detectors know the document as it was staged.
            earlier_count = repeated.count_earlier(document)
            is_part = split.is_needed and split.is_part(document)
            if state := states.get(document.message.id):
                if document.position in state.kept_outcomes:
                    continue
                state.annotate_document(document)
            if (is_part or earlier_count) and not (document.verdict or document.ledger_entries):
                if is_part:
                    (state or MessageState(document.message)).hold_part(document)
                else:
                    # The n-th equal entry has a claim of its own, so an overlapping file repeats it.
                    document.claim_identity = compute_digest([document.identity, earlier_count])
                    document.hold, document.is_superseded = Reason(ReasonCode.REPEATED_ENTRY), False
            documents.append(document)
        return documents

    def _build_context(
        self, staged: StagedDocuments, states: dict[int, MessageState], *, is_preview: bool
    ) -> ExecutionContext:
        snapshot_id = self.history.get_snapshot_id()
        attempts = {
            message_id: AttemptInfo(
                states[message_id].next_attempt if message_id in states else 1, count, snapshot_id
            )
            for message_id, count in staged.document_counts.items()
        }
        recovery = BaseRecovery(self._project.store, self.history, self._lookups, self.target)
        comparer = Comparer(self.target, self.history, recovery)
        return ExecutionContext(self.target, comparer, attempts, set(), describes_creations=is_preview)

    @paused()
    def _execute(
        self,
        lease: Lease | None,
        context: ExecutionContext,
        preview_journal: ClaimJournal,
        documents: Sequence[ImportDocument],
    ) -> list[Outcome]:
        # Another route may write the same table, and must not come between the query and the write.
        name = f"erp/{self._erp.connection}/{self._erp.name.casefold()}"
        with lease.lock(name) if lease else nullcontext() as locked:
            journal = ClaimJournal(locked.store, locked) if locked else preview_journal
            check_lock = locked.check if locked else lambda: None
            return WriteExecutor(context, self._build_policy, journal, check_lock).execute_batch(documents)

    def _build_policy(self) -> Policy:
        route = self._route
        with self._project.store.reading() as connection:
            restore = restores.latest(connection)
        return Policy(
            datetime.now(UTC),
            route.on_change,
            self._erp.action,
            bool(self._erp.children),
            route.version,
            self._time_zones,
            self.target.settling_time,
            restore,
            has_fixed_key=set(route.key) <= set(get_identity_fields(route)) - route.lookups.keys(),
        )

    @cached_property
    def _time_zones(self) -> list[ZoneInfo]:
        names: set[str | None] = {self._project.definitions.hub.time_zone}
        for mapping in self.history.current.mappings:
            names |= {mapping.time_zone, *(field.time_zone for field in mapping.fields.values())}
        return [ZoneInfo(name) for name in names if name]
