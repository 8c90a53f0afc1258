"""One run of an export route: finish what is open, choose the documents, store the payload, deliver it."""

from collections.abc import Callable, Generator, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import partial
from typing import IO, Any, cast

import pyarrow.compute as pc

from integration_hub.errors import DataError, NotAllowedError, SetupError
from integration_hub.flows.exports import changes, naming, payload, sending
from integration_hub.flows.exports.copies import is_copy_run
from integration_hub.flows.exports.marks import marks_of
from integration_hub.flows.exports.outcome import ExportResult, Notes, Run, logged
from integration_hub.flows.exports.plan import Plan
from integration_hub.flows.exports.selection import Selection, select
from integration_hub.project import Project
from integration_hub.storage.store import actions, deliveries, payloads, sent
from integration_hub.storage.store.actions import SOMEONE, Action
from integration_hub.storage.store.drafts import Draft


@dataclass(frozen=True)
class Trial:
    """What a run would send. The file lasts until the next one is asked for."""

    name: str
    file: IO[bytes]
    encoding: str
    lines: int
    notes: Notes


def run_export(
    project: Project,
    route_id: str,
    parameters: Mapping[str, Any] | None = None,
    *,
    mode: str = "auto",
    companies: Sequence[str] = (),
    run_id: str | None = None,
    repeats: Sequence[str] = (),
    after: int | None = None,
    by: str = SOMEONE,
) -> ExportResult:
    """`mode` is full, incremental, events, or baseline, which only notes an increment as sent.

    `repeats` names the runs that were cut short at the same work. What they built is not built again.
    `after` confirms a baseline on a live route, by naming its last delivery.
    """
    plan = Plan.of(project, route_id, parameters or {})
    mode, groups = _mode(plan, mode), plan.groups(companies)
    is_copy = mode in ("full", "incremental") and is_copy_run(plan, [_owner(plan, group) for group in groups])
    with logged(project, route_id, deliveries.COPY if is_copy else mode, run_id) as run:
        if mode == "events":
            from integration_hub.flows.exports.events.following import follow

            if companies or plan.given != Plan.of(project, route_id, {}).given:
                raise SetupError("Events go by the route's own settings. Give no company or parameter.")
            follow(run, plan)
            return run.result
        if run.result.paused:
            return run.result
        if mode == "baseline":
            _permit_baseline(run, [_owner(plan, group) for group in groups], after, by)
        if run.result.mode == "incremental" and not marks_of(plan):
            _check_not_renamed(plan)
        sending.finish_open(run)
        built = _built_by(run, repeats)
        for group in groups:
            if _owner(plan, group) in built:
                continue
            try:
                _export(run, plan, group, mode)
            except DataError as error:  # One company's bad value holds up no other company.
                run.result.errors.append(f"{group[0]}: {error}" if len(groups) > 1 else str(error))
                with project.store.reading() as connection:
                    if deliveries.unfinished(connection, route_id):
                        break
    return run.result


def try_export(
    project: Project,
    route_id: str,
    parameters: Mapping[str, Any] | None = None,
    *,
    mode: str = "auto",
    companies: Sequence[str] = (),
) -> Generator[Trial]:
    """Builds each payload that a run would send. It reaches no target and changes nothing."""
    plan = Plan.of(project, route_id, parameters or {})
    mode = _mode(plan, mode)
    for group in plan.groups(companies):
        notes, company = Notes(), _owner(plan, group)
        with _selected(plan, group, mode, notes) as (selection, _), ExitStack() as files:
            if mode == "incremental" and (hold_reason := _find_hold_reason(plan, selection)):
                notes.warn(f"A run would hold the documents that were sent before: {hold_reason}")
            built, file = _build(plan, company, mode, selection, payloads.spool, files, notes)
            name = naming.target(plan, company, 0, datetime.now(UTC))["name"]
            file.seek(0)
            name = name if plan.route.deliver.file else f"{company or route_id}.txt"
            yield Trial(name, file, plan.encoding, built.lines, notes)


def _mode(plan: Plan, mode: str) -> str:
    mode = plan.route.default_mode if mode == "auto" else mode
    if mode == "events" and not plan.route.events:
        raise NotAllowedError(f"{plan.route_id} has no event trigger.")
    if mode != "full" and not plan.route.incremental:
        raise NotAllowedError(f"{plan.route_id} has no incremental, so it keeps no track of what was sent.")
    return mode


def _permit_baseline(run: Run, companies: list[str], after: int | None, by: str) -> None:
    """An id and not a flag confirms it, so that re-executing the confirmed run is refused too."""
    with run.lease.transaction() as connection:
        for waiting in deliveries.search(connection, route=run.route_id, statuses=deliveries.OPEN, limit=1):
            raise NotAllowedError(
                f"Delivery {waiting.id} is open. First run {run.route_id} to send it, or abandon it."
            )
        latest = deliveries.latest(connection, run.route_id)
        # What went for all companies together makes each of them live, and the other way round.
        live = [name for name in companies if name in latest or "" in latest or (latest and not name)]
        if live and after != (last := max(latest.values())):
            whose = f" for {', '.join(live)}" * any(live)
            others = " Name only the new companies, with --company or companies." * (live != companies)
            raise NotAllowedError(
                f"{run.route_id} is live{whose}, so a baseline would keep all that is new since its last"
                f" delivery from ever being sent.{others} To pass over it on purpose, add --after {last}, or"
                f" in the Launchpad after: {last}."
            )
        actions.record(connection, Action(by, "baseline", run.route_id, detail=", ".join(companies) or None))


def _check_not_renamed(plan: Plan) -> None:
    """What was sent is recorded by route id, so a renamed route would send all of it again."""
    with plan.project.store.reading() as connection:
        if deliveries.latest(connection, plan.route_id):
            return
        route_ids = deliveries.list_live_routes(connection, plan.route.connection, plan.definition)
    if removed_ids := sorted(route_ids - plan.project.definitions.routes.keys()):
        raise NotAllowedError(
            f"{plan.route_id} has sent nothing yet, but has the source and connection of the removed route"
            f" {removed_ids[0]}, whose documents it would send again. If it was renamed, restore that id."
            f" Otherwise send everything with: ihub run {plan.route_id} --full (or record everything as"
            f" sent with: ihub deliveries baseline {plan.route_id})"
        )


def _built_by(run: Run, run_ids: Sequence[str]) -> set[str]:
    """The companies whose deliveries those runs stored. This run reports them as its own."""
    with run.project.store.reading() as connection:
        found = [
            delivery
            for run_id in run_ids
            for delivery in deliveries.search(connection, route=run.route_id, run_id=run_id)
            if delivery.status != deliveries.Status.REFUSED
        ]
    finished = {delivery.id for delivery in run.result.deliveries}
    for delivery in found:
        if delivery.id not in finished:
            sending.report(run, delivery)
    return {delivery.company for delivery in found}


def _owner(plan: Plan, group: Sequence[str]) -> str:
    return "" if plan.route.together else group[0]


@contextmanager
def _selected(
    plan: Plan, group: Sequence[str], mode: str, notes: Notes
) -> Iterator[tuple[Selection, changes.StaleDigests]]:
    marks, is_full = marks_of(plan), mode == "full"
    keys = {company: marks.pending(company, notes) if marks and not is_full else None for company in group}
    with select(plan, keys, notes, skip_keyless_rows=plan.route.deliver.each or not is_full) as selection:
        if not (marks or is_full):
            yield changes.select_changed(plan, selection, is_whole_source=True)
            return
        if marks:
            for company in group:
                marks.check(company, selection.keys(company))
        selection = changes.add_content_digests(plan, selection)
        yield selection if is_full else changes.flag_resent(plan, selection), {}


def _find_hold_reason(plan: Plan, selection: Selection) -> str | None:
    """An increment is suspicious if the part of the history that it leaves alone has collapsed."""
    resent_count = sum(pc.sum(table["is_resent"]).as_py() or 0 for table in selection.documents.values())
    if not resent_count:
        return None
    with plan.project.store.reading() as connection:
        sent_count = sent.count_sent(connection, plan.route_id, list(selection.documents))
    if not plan.is_suspicious(sent_count - resent_count, sent_count):
        return None
    return f"{resent_count:,} of the {sent_count:,} documents that the partner has would be sent again."


def _build[File: IO[bytes] | Draft](
    plan: Plan,
    company: str,
    mode: str,
    selection: Selection,
    create_file: Callable[[], File],
    files: ExitStack,
    notes: Notes,
) -> tuple[payload.Built, File]:
    """Write the payload to a new file, which `files` closes."""

    def write(documents: Selection) -> tuple[payload.Built, File]:
        files.callback((file := create_file()).close)
        # A function that yields nothing names no columns, which a mapping would then miss.
        if mode == "baseline" or (mode != "full" and not documents.row_count and plan.skips_empty(mode)):
            return payload.Built(documents.row_count, "", documents.iter_document_batches()), file
        return payload.write(plan, company, documents, cast(IO[bytes], file), notes), file

    try:
        return write(selection)
    except DataError as error:
        # A full export stands for all rows, so the partner would take a missing one for deleted.
        if mode == "full" or plan.route.deliver.each:
            raise
        return write(payload.drop_invalid_documents(plan, selection, error, notes))


def _export(run: Run, plan: Plan, group: Sequence[str], mode: str) -> None:
    company = _owner(plan, group)
    with _selected(plan, group, mode, run.result) as (selection, stale_digests):
        if any(map(len, stale_digests.values())):
            with run.lease.transaction() as connection:
                changes.refresh_digests(connection, plan.route_id, stale_digests)
        hold_reason = _find_hold_reason(plan, selection) if run.result.mode == "incremental" else None
        if not hold_reason:
            _deliver(run, plan, company, mode, selection)
            return
        # New documents do not wait for the operator's decision on the others.
        for is_resent in (False, True):
            condition = pc.field("is_resent") == is_resent
            part = selection.restrict(
                {name: table.filter(condition) for name, table in selection.documents.items()}
            )
            if part.row_count:
                _deliver(run, plan, company, mode, part, hold_reason if is_resent else None)


def _deliver(
    run: Run, plan: Plan, company: str, mode: str, selection: Selection, hold_reason: str | None = None
) -> None:
    with ExitStack() as drafts:
        create_draft = partial(Draft, run.project.store)
        built, draft = _build(plan, company, mode, selection, create_draft, drafts, run.result)
        content = draft.finish()
        with run.lease.transaction() as connection:
            delivery = sending.store(run, connection, plan, company, built, content, hold_reason=hold_reason)
        if delivery:
            sending.finish(run, plan, delivery, content.file)
