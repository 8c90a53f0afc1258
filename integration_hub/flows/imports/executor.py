"""Executes the steps that `plan_step` decides: queries the ERP, commits intents, writes, commits results.

A round takes at most one write for each claim and each ERP key. A document that needs another step, such as
an action after its write, or that shares its claim or key with an earlier one, goes into the next round.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from integration_hub.errors import ConflictError, DataError, HubError, UnknownOutcomeError
from integration_hub.flows.imports.claim_journal import ClaimJournal, encode_rollback
from integration_hub.flows.imports.comparison import Comparer
from integration_hub.flows.imports.decision import (
    Execute,
    Facts,
    Finish,
    Policy,
    Query,
    Resolve,
    describe_creation,
    plan_step,
)
from integration_hub.flows.imports.identity import ImportDocument, MissingValueError
from integration_hub.flows.imports.merge import encode_base, encode_next_base
from integration_hub.flows.imports.plans import Operation, Plan, encode_plan
from integration_hub.flows.imports.reasons import Reason, ReasonCode
from integration_hub.flows.imports.reconciliation import get_first_location
from integration_hub.flows.imports.targets.base import (
    Action,
    Create,
    ErpContent,
    ErpRecord,
    PreparedDocument,
    Target,
    Update,
    Write,
    WriteResult,
)
from integration_hub.storage.store.inbound.claims import ActionState, Claim, ClaimState
from integration_hub.storage.store.inbound.ledger import EntryKey, LedgerEntry
from integration_hub.storage.store.messages import Outcome, Status

_CREATIONS = (Operation.CREATE, Operation.CREATE_SECOND)


class AttemptInfo(NamedTuple):
    """What a ledger entry records of the attempt on its message."""

    number: int
    document_count: int
    snapshot_id: int | None


@dataclass(frozen=True)
class ExecutionContext:
    """What all batches of one attempt share."""

    target: Target
    comparer: Comparer
    attempts: dict[int, AttemptInfo]  # By message id.
    rolled_back_entries: set[EntryKey]  # Reconciliation may have matched them before their outcome was known.
    describes_creations: bool = False


class _PendingWrite(NamedTuple):
    facts: Facts
    write: Write
    intent: Claim
    released_claims: Sequence[Claim]  # Other documents' claims, as they were before they lost this key.


class WriteExecutor:
    """Takes one batch of documents to their outcomes."""

    def __init__(
        self,
        context: ExecutionContext,
        build_policy: Callable[[], Policy],
        journal: ClaimJournal,
        check_lock: Callable[[], None],
    ) -> None:
        self._context, self._target = context, context.target
        self._build_policy, self._journal, self._check_lock = build_policy, journal, check_lock
        self._outcomes: list[Outcome] = []
        self._plans: dict[tuple[int, int], Plan] = {}  # Of executed writes, by message id and position.
        self._requeued: list[ImportDocument] = []
        self._pending: list[_PendingWrite] = []
        self._contents: dict[int, ErpContent] = {}  # By the id of the facts.

    def execute_batch(self, documents: Sequence[ImportDocument]) -> list[Outcome]:
        self._journal.load_by_identity({name for each in documents if (name := _get_claim_identity(each))})
        while documents:
            self._execute_round(documents)
            documents = sorted(self._requeued, key=lambda each: (each.message.id, each.position))
            self._requeued = []
        return sorted(self._outcomes, key=lambda outcome: outcome[:2])

    def _execute_round(self, documents: Sequence[ImportDocument]) -> None:
        self._policy = self._build_policy()  # Its time must not be later than the query of the ERP.
        queries = self._prepare_documents(documents)
        self._journal.load_by_key([facts.prepared.loose_key_digest for facts in queries if facts.prepared])
        comparisons = [facts for facts in self._find_records(queries) if self._take_step(facts)]
        for facts in self._compare_records(comparisons):
            self._take_step(facts)
        failure = self._execute_writes() if self._pending else None
        self._journal.commit()
        if failure:
            raise failure

    def _prepare_documents(self, documents: Sequence[ImportDocument]) -> list[Facts]:
        """Finish the documents that the store alone decides, and prepare the others for the ERP."""
        queries, busy = [], set[str | None]()
        for document in documents:
            identity = _get_claim_identity(document)
            if identity and identity in busy:
                self._requeued.append(document)
                continue
            if document.ledger_entries and (rolled_back := self._context.rolled_back_entries):
                document.ledger_entries = tuple(
                    e for e in document.ledger_entries if e.key not in rolled_back
                )
            facts = Facts(document, self._journal.get_claim(identity))
            if facts.claim is None:
                document.ledger_entries = ()  # Another route has rolled its intent back.
            if not self._take_step(facts):
                continue
            try:
                values = document.resolved_values or document.values
                facts.prepared = self._target.prepare_document(document.company, values)
            except DataError as error:
                self._fail(document, error)
                continue
            if facts.claim and facts.claim.key not in (None, facts.prepared.key_digest):
                self._update_key(facts, facts.claim, facts.prepared)
            if facts.prepared.loose_key_digest in busy:
                self._requeued.append(document)
            else:
                queries.append(facts)
            busy.update((identity, facts.prepared.loose_key_digest))
        return queries

    def _update_key(self, facts: Facts, claim: Claim, prepared: PreparedDocument) -> None:
        if self._context.comparer.has_same_record(claim, prepared):
            facts.claim = claim._replace(key=prepared.key_digest, loose_key=prepared.loose_key_digest)
            self._journal.set_claim(facts.claim)

    def _find_records(self, queries: Sequence[Facts]) -> Sequence[Facts]:
        """Halve the batch on a DataError, to isolate the document whose key cannot be searched for."""
        documents = [facts.prepared for facts in queries if facts.prepared]
        try:
            records = self._target.find_records(documents) if documents else []
        except DataError as error:
            if half := len(queries) // 2:
                return [*self._find_records(queries[:half]), *self._find_records(queries[half:])]
            self._fail(queries[0].document, error)
            return []
        for facts, prepared, record in zip(queries, documents, records, strict=True):
            identity = _get_claim_identity(facts.document)
            facts.record = record
            facts.conflicting_claims = self._journal.get_conflicting_claims(
                identity, prepared.loose_key_digest
            )
        return queries

    def _compare_records(self, queries: Sequence[Facts]) -> list[Facts]:
        records = [(facts.prepared, facts.record) for facts in queries if facts.prepared and facts.record]
        self._contents, compared = {}, []
        for facts, content in zip(
            queries, self._target.read_contents(records) if records else [], strict=True
        ):
            if isinstance(content, HubError):
                self._fail(facts.document, content)
            else:
                self._contents[id(facts)] = content
                facts.comparison = self._context.comparer.compare_with_erp(self._policy, facts, content)
                compared.append(facts)
        return compared

    def _take_step(self, facts: Facts) -> bool:
        """Return True if the planner needs more facts."""
        step = plan_step(self._policy, facts)
        if isinstance(step, Query):
            return True
        if isinstance(step, Execute):
            self._add_intent(facts, step)
        elif isinstance(step, Finish):
            self._finish(facts, step)
        else:
            self._resolve_intent(facts, step)
        return False

    def _finish(self, facts: Facts, step: Finish) -> None:
        document, claim = facts.document, facts.claim
        for unsettled in step.unsettled_claims:
            self._journal.set_claim(
                unsettled._replace(unknown_since=unsettled.unknown_since or self._policy.now)
            )
        if claim and step.status in (Status.DONE, Status.DUPLICATE):
            if not document.ledger_entries and claim.root_id < document.message.root_id:
                # The content is current as of this message, so a change received before it cannot undo it.
                self._journal.set_claim(claim._replace(root_id=document.message.root_id))
            self._add_ledger_entry(document, is_written=False)
        elif (
            claim and claim.base and facts.prepared and step.plan and step.plan.operation is Operation.UPDATE
        ):
            held_base = encode_base(facts.prepared, None, document.lookup_results)
            if claim.state is ClaimState.APPLIED and document.checksum != claim.checksum:
                self._journal.set_claim(claim._replace(held_base=held_base))
        number = step.plan.erp_number if step.plan else facts.record.number if facts.record else None
        self._add_outcome(document, step.status, step.reason, step.plan, number)

    def _resolve_intent(self, facts: Facts, step: Resolve) -> None:
        claim = facts.claim
        assert claim is not None
        if step is Resolve.ROLL_BACK_WRITE:
            self._context.rolled_back_entries.add(self._journal.roll_back_intent(claim))
        elif step is Resolve.CONFIRM_ACTION:
            self._journal.set_claim(_complete_action(claim))
        else:
            number = facts.record.number if facts.record else claim.erp_number
            confirmed = claim._replace(state=ClaimState.APPLIED, rollback=None, unknown_since=None)
            self._journal.set_claim(confirmed._replace(erp_number=number))
        self._requeued.append(facts.document)

    def _add_intent(self, facts: Facts, step: Execute) -> None:
        document, claim, prepared, record = facts.document, facts.claim, facts.prepared, facts.record
        assert prepared is not None
        if step.operation is Operation.ACTION:
            assert claim is not None
            assert record is not None
            intent = claim._replace(
                action_state=ActionState.SENT, state_before_action=record.state, unknown_since=None
            )
            self._journal.set_claim(intent)
            self._pending.append(_PendingWrite(facts, Action(prepared, record), intent, ()))
            return
        write: Write
        if step.operation in _CREATIONS:
            write, state, difference = Create(prepared), ClaimState.CREATING, None
            action_state = ActionState.DUE if self._policy.action else ActionState.NONE
            base, record = encode_base(prepared, None, document.lookup_results), None
        else:
            assert facts.comparison is not None
            difference = facts.comparison.difference
            write = Update(prepared, self._contents[id(facts)], difference.header, difference.line_edits)
            state, base = ClaimState.UPDATING, encode_next_base(prepared, difference, document.lookup_results)
            # An action runs once for a record, however often that changes.
            is_own_record = claim is not None and claim.key == prepared.key_digest
            action_state = claim.action_state if claim and is_own_record else ActionState.NONE
        entry = self._add_ledger_entry(document, is_written=True)
        assert entry is not None
        intent = Claim(
            entry.claim_identity or entry.identity,
            entry.route,
            state,
            entry.message_id,
            entry.root_id,
            entry.attempt,
            entry.position,
            prepared.key_digest,
            prepared.loose_key_digest,
            document.checksum,
            step.version or document.version,
            entry.snapshot_id,
            "\n".join([name for name, value in prepared.header.items() if value is not None]),
            base,
            encode_rollback(claim, difference) if claim or difference else None,
            record.number if record else prepared.number,
            action_state,
            claim.state_before_action if claim and action_state is ActionState.SENT else None,
        )
        if step.shares_key:
            intent = intent._replace(key=None, loose_key=None)
        released_claims = self._release_key(facts, record) if facts.conflicting_claims and intent.key else ()
        self._journal.set_claim(intent)
        self._pending.append(_PendingWrite(facts, write, intent, released_claims))
        plan = step.plan
        if plan is None and self._context.describes_creations:
            plan = Plan(step.operation, None, describe_creation(prepared), self._policy.action)
        if plan:
            self._plans[document.message.id, document.position] = plan

    def _release_key(self, facts: Facts, record: ErpRecord | None) -> list[Claim]:
        """Take the key from claims whose record has left the ERP, never arrived, or is being overwritten."""
        released = []
        for other in facts.conflicting_claims:
            if facts.prepared and other.key == facts.prepared.key_digest:
                if other.state is ClaimState.CREATING and record is None:
                    self._context.rolled_back_entries.add(self._journal.roll_back_intent(other))
                else:
                    self._journal.set_claim(other._replace(key=None, loose_key=None))
                    released.append(other)
        return released

    def _add_ledger_entry(self, document: ImportDocument, *, is_written: bool) -> LedgerEntry | None:
        """Record the document, unless it is not written and the ledger has this fingerprint of it."""
        message, entries = document.message, document.ledger_entries
        attempt = self._context.attempts[message.id]
        fingerprint = message.id, document.position, document.checksum, attempt.document_count
        if not is_written and (
            document.checksum is None
            or fingerprint in [(e.message_id, e.position, e.checksum, e.document_count) for e in entries]
        ):
            return None
        assert document.identity is not None
        entry = LedgerEntry(
            message.root_id,
            message.id,
            attempt.number,
            document.position,
            message.route,
            document.identity,
            document.checksum,
            document.row_count,
            attempt.document_count,
            attempt.snapshot_id,
            is_written,
            document.claim_identity,
            *(get_first_location(entries[0]) if entries else (None, None)),
        )
        self._journal.add_entry(document, entry)
        return entry

    def _execute_writes(self) -> HubError | None:
        """Return the error that stops the route, which the caller raises once the results are committed."""
        pending, self._pending, failure = self._pending, [], None
        self._journal.commit()
        results = self._target.execute_writes([each.write for each in pending], self._check_lock)
        for write, result in zip(pending, results, strict=True):
            document = write.facts.document
            if not isinstance(result, HubError):
                self._confirm_write(write, result)
            elif not isinstance(result, UnknownOutcomeError):
                self._roll_back_write(write)
                if isinstance(result, DataError | ConflictError):
                    self._fail(document, result)
                else:
                    failure = result
            elif self._target.settling_time:
                self._requeued.append(document)  # Most such writes were applied, and are found at once.
            else:
                failure = result
        return failure

    def _confirm_write(self, pending: _PendingWrite, result: WriteResult) -> None:
        document, intent = pending.facts.document, pending.intent
        if isinstance(pending.write, Action):
            self._journal.set_claim(_complete_action(intent))
        elif result.line_ids or result.number not in (None, intent.erp_number):
            base = (
                encode_base(pending.write.document, result.line_ids, document.lookup_results)
                if result.line_ids
                else intent.base
            )
            confirmed = intent._replace(state=ClaimState.APPLIED, rollback=None, base=base)
            self._journal.set_claim(confirmed._replace(erp_number=result.number or intent.erp_number))
        else:
            self._journal.confirm_intent(intent)
        if intent.action_state is ActionState.NONE:
            self._add_outcome(document, Status.DONE)
        else:
            self._requeued.append(document)

    def _roll_back_write(self, pending: _PendingWrite) -> None:
        document, intent = pending.facts.document, pending.intent
        self._plans.pop((document.message.id, document.position), None)
        if isinstance(pending.write, Action):
            self._journal.set_claim(_complete_action(intent)._replace(action_state=ActionState.DUE))
            return
        self._context.rolled_back_entries.add(self._journal.roll_back_intent(intent))
        for claim in filter(None, [pending.facts.claim, *pending.released_claims]):
            self._journal.set_claim(claim)

    def _fail(self, document: ImportDocument, error: HubError) -> None:
        if isinstance(error, MissingValueError):
            self._add_outcome(document, Status.PARKED, error.reason)
        elif isinstance(error, DataError):
            self._add_outcome(document, Status.PARKED, Reason.from_error(error))
        else:
            self._add_outcome(document, Status.WAITING, Reason(ReasonCode.RETRYING, {"error": str(error)}))

    def _add_outcome(
        self,
        document: ImportDocument,
        status: Status,
        reason: Reason | None = None,
        plan: Plan | None = None,
        number: str | None = None,
    ) -> None:
        claim = self._journal.get_claim(_get_claim_identity(document))
        if claim and claim.state is not ClaimState.CREATING:
            number = number or claim.erp_number
        if status is Status.DONE and self._plans:
            plan = self._plans.get((document.message.id, document.position))
        outcome = document.build_outcome(status, reason, number, encode_plan(plan) if plan else None)
        self._outcomes.append(outcome)
        self._journal.add_outcome(outcome)


def _get_claim_identity(document: ImportDocument) -> str | None:
    return document.claim_identity or document.identity


def _complete_action(claim: Claim) -> Claim:
    return claim._replace(action_state=ActionState.NONE, state_before_action=None, unknown_since=None)
