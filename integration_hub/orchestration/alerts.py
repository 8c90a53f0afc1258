"""The sensor that evaluates alerts. It starts no runs."""

import time
from collections.abc import Collection, Iterator
from datetime import UTC, datetime
from typing import TYPE_CHECKING

import dagster as dg

from integration_hub.errors import HubError
from integration_hub.orchestration import failures
from integration_hub.orchestration.flow import CHECK, asset_key, failed_mode, job_name
from integration_hub.project import Project

if TYPE_CHECKING:
    from integration_hub.storage.store.last_runs import Subject

_SECONDS = 15
_ACTIONS = 1000  # The newest of what people did, among which a tick looks for cancellations.
_MARGIN = 120  # Seconds by which the clocks of the machines may differ.


def alerts_sensor(project: Project, upkeep: Collection[str]) -> dg.SensorDefinition:
    """`upkeep` names the scheduled jobs that belong to no route or dataset."""

    @dg.sensor(
        description="Tells the channels in hub.yaml of trouble, and shows /health that the daemon lives.",
        minimum_interval_seconds=_SECONDS,
        default_status=dg.DefaultSensorStatus.RUNNING,
    )
    def alerts(context: dg.SensorEvaluationContext) -> dg.SkipReason:
        from integration_hub.operations import status
        from integration_hub.operations.alerts import evaluate, heartbeat

        now = time.time()
        since = datetime.fromtimestamp(float(context.cursor or now) - _MARGIN, UTC)
        with project.reopen() as opened:
            with opened.store.transaction() as connection:
                heartbeat.beat(connection, datetime.now(UTC))
            _note_runs(opened, context.instance, since, upkeep)
            _note_cancellations(opened, context.instance, since)
            causes = evaluate(opened)
            status.keep_counted(opened)
        context.update_cursor(str(now))
        # Without their texts, which Dagster would keep where erasing does not reach.
        listed = "; ".join(f"{cause.subject} ({cause.kind})" for cause in causes[:20])
        return dg.SkipReason(f"Causes: {len(causes):,}. {listed}" if causes else "All is well.")

    return alerts


def _note_runs(
    project: Project, instance: dg.DagsterInstance, since: datetime, upkeep: Collection[str]
) -> None:
    """A run that died, or never started, could not note its own end."""
    from integration_hub.operations import runs
    from integration_hub.storage.store import last_runs

    with project.store.reading() as connection:
        known = last_runs.find(connection)
    records = list(
        instance.get_run_records(dg.RunsFilter(statuses=[dg.DagsterRunStatus.FAILURE], updated_after=since))
    )
    for subject, last in known.items():
        if subject.kind == "job" and last.error:
            well = dg.RunsFilter(job_name=subject.name, statuses=[dg.DagsterRunStatus.SUCCESS])
            records += instance.get_run_records(well, 1)
    newest = {
        subject: record
        for record in sorted(records, key=_ended)
        for subject in _subjects(project, record.dagster_run, upkeep)
    }
    for subject, record in newest.items():
        run, noted = record.dagster_run, known.get(subject)
        if noted and (noted.run_id == run.run_id or noted.ended_at >= _ended(record)):
            continue
        if run.is_success:
            runs.succeeded(project.store, subject, run.run_id, runs.Success())
        else:
            error, mode = HubError(failures.reason(instance, run)), failed_mode(run, _config(run))
            runs.failed(project.store, subject, run.run_id, error, mode=mode, at=_ended(record))


def _note_cancellations(project: Project, instance: dg.DagsterInstance, since: datetime) -> None:
    """No run follows a cancellation, so the route's asset would go on warning of the message."""
    from integration_hub.storage.store import actions, message_log

    inbound = project.definitions.inbound
    with project.store.reading() as connection:
        recent = actions.search(connection, limit=_ACTIONS)
        routes = {action.route for action in recent if action.action == "cancel" and action.at >= since}
        cleared = [
            name
            for name, route in inbound.items()
            if routes & {name, ""}
            and not any(
                message_log.count(connection, own) for own in message_log.open_on(name, route.connection)
            )
        ]
    for key in (asset_key("import", name) for name in cleared):
        last = instance.get_latest_asset_check_evaluation_record(dg.AssetCheckKey(key, CHECK))
        if last and last.status.value == "FAILED":
            instance.report_runless_asset_event(dg.AssetCheckEvaluation(key, CHECK, passed=True))


def _subjects(project: Project, run: dg.DagsterRun, upkeep: Collection[str]) -> Iterator[Subject]:
    from integration_hub.operations.runs import ACTIONS
    from integration_hub.storage.store.last_runs import Subject

    if run.job_name in upkeep:
        yield Subject("job", run.job_name)
    keys, definitions = run.asset_selection or (), project.definitions
    # A step that failed has said so itself if need be. Other assets in its run are not at fault.
    is_told = len(keys) > 1 or failed_mode(run, _config(run)) in ACTIONS
    if _config(run).get("test") or (is_told and failures.is_of_a_step(run)):
        return
    flows = [*definitions.inbound], [*definitions.exports], [*definitions.datasets]
    for verb, names in zip(("import", "export", "load"), flows, strict=True):
        for name in names:
            if run.job_name == job_name(verb, name) or (keys and asset_key(verb, name) in keys):
                company = run.tags.get("dagster/partition", "")
                yield Subject("dataset", name, company) if verb == "load" else Subject("route", name)


def _config(run: dg.DagsterRun) -> dict[str, object]:
    ops = run.run_config.get("ops") or {}
    configs = [(op or {}).get("config") for op in ops.values()] if isinstance(ops, dict) else []
    return configs[0] if len(configs) == 1 and isinstance(configs[0], dict) else {}


def _ended(record: dg.RunRecord) -> datetime:
    return datetime.fromtimestamp(record.end_time, UTC) if record.end_time else record.update_timestamp
