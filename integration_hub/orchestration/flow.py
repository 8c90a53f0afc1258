"""What imports, exports and datasets share in Dagster: an asset, a job, schedules and the run's tags."""

import time
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from typing import Any

import dagster as dg

from integration_hub.errors import HubError, TransientError
from integration_hub.orchestration.connections import report_reached
from integration_hub.orchestration.failures import OUTAGE
from integration_hub.orchestration.names import STATUS_TAG, connection_key, dagster_name
from integration_hub.project import Project

CHECK = "no_warnings"
UNFINISHED = [
    dg.DagsterRunStatus.QUEUED,
    dg.DagsterRunStatus.NOT_STARTED,
    dg.DagsterRunStatus.STARTING,
    dg.DagsterRunStatus.STARTED,
]
_GROUPS = {"import": "imports", "export": "exports", "load": "datasets"}


@dataclass(frozen=True)
class Report:
    """How a run went."""

    summary: str
    metadata: dict[str, Any]
    tags: dict[str, object]  # The few values that the run list shows.
    warnings: Sequence[str] = ()
    checks: Sequence[dg.AssetCheckResult] = ()  # One for each of the flow's own.
    load: Mapping[str, Any] = field(default_factory=dict)  # What the store keeps of a dataset's.


@dataclass
class Flow:
    source: str  # The connection that the data comes from.
    asset: dg.AssetsDefinition
    job: Any  # The class that define_asset_job returns is not public.
    schedules: list[dg.ScheduleDefinition] = field(default_factory=list)
    resources: dict[str, Any] = field(default_factory=dict)  # Without which the asset cannot run.

    def run_config(self, config: Mapping[str, Any]) -> dict[str, Any]:
        return {"ops": {self.asset.op.name: {"config": dict(config)}}}


@dataclass(frozen=True)
class Parts:
    """What one kind of flow adds to the project's definitions."""

    flows: Sequence[Flow] = ()
    sensors: Sequence[dg.SensorDefinition] = ()
    jobs: Sequence[dg.JobDefinition] = ()
    schedules: Sequence[dg.ScheduleDefinition] = ()
    resources: Mapping[str, Any] = field(default_factory=dict)


def define(
    project: Project,
    verb: str,
    name: str,
    work: Callable[[Project, dg.AssetExecutionContext], Report],
    *,
    source: str,
    connections: Collection[str],
    config: Mapping[str, Any],
    description: str,
    partitions: dg.PartitionsDefinition | None = None,
    upstream: Sequence[dg.AssetKey] = (),  # In place of the source.
    checks: Mapping[str, str] | None = None,  # More checks, by name, with their descriptions.
    **spec: Any,
) -> Flow:
    key = asset_key(verb, name)
    checks = {CHECK: "Warns when a run left something for a person to look at.", **(checks or {})}

    @dg.multi_asset(
        name=f"{_GROUPS[verb]}__{dagster_name(name)}",
        specs=[
            dg.AssetSpec(
                key,
                deps=upstream or [connection_key(source)],
                description=description,
                group_name=_GROUPS[verb],
                partitions_def=partitions,
                **spec,
            )
        ],
        check_specs=[dg.AssetCheckSpec(check, asset=key, description=text) for check, text in checks.items()],
        config_schema=dict(config),
        required_resource_keys=set(map(dagster_name, connections)),
        # A pool would make a dataset's companies take turns.
        pool=None if partitions else f"route/{name}",
    )
    def asset(context: dg.AssetExecutionContext) -> Iterator[dg.MaterializeResult[None]]:
        yield _run(project, context, work, source, verb, name)

    # When runs queue, an order does not wait behind reporting.
    tags = {"dagster/priority": "-1"} if verb == "load" else None
    title = description.partition("\n")[0]
    return Flow(source, asset, dg.define_asset_job(job_name(verb, name), [key], description=title, tags=tags))


def job_name(verb: str, name: str) -> str:
    return f"{verb}_{dagster_name(name)}"


def asset_key(verb: str, name: str) -> dg.AssetKey:
    return dg.AssetKey([_GROUPS[verb], dagster_name(name)])


def _run(
    project: Project,
    context: dg.AssetExecutionContext,
    work: Callable[[Project, dg.AssetExecutionContext], Report],
    source: str,
    verb: str,
    name: str,
) -> dg.MaterializeResult[None]:
    def tag(status: str, **more: object) -> None:
        # One run can materialize several assets, and then no one of them can speak for it.
        if len(context.job_def.nodes) == 1:
            tags = {STATUS_TAG: status} | {f"hub/{name}": str(more[name]) for name in more}
            context.instance.add_run_tags(context.run.run_id, tags)

    tag("in_progress")
    started = time.monotonic()
    used: dict[str, str] = {}
    try:
        with project.reopen() as opened, _recorded(opened, context, verb, name) as record:
            if verb != "load":
                from integration_hub.flows import snapshots

                used["snapshot"] = str(snapshots.record(opened, name))
            report = record(work(opened, context))
    except BaseException as error:
        cause = {"cause": OUTAGE} if isinstance(error, TransientError) else {}
        tag("error", seconds=round(time.monotonic() - started, 2), **cause)
        if isinstance(error, HubError):
            raise dg.Failure(str(error), allow_retries=False) from None
        raise
    seconds = round(time.monotonic() - started, 2)
    status = "warning" if report.warnings else "done"
    tag(status, seconds=seconds, **report.tags)
    report_reached(context, source)
    context.log.info("%s", report.summary)
    warnings = {"warnings": dg.MetadataValue.text("\n".join(report.warnings))} if report.warnings else {}
    if warnings:
        context.log.warning("%s", warnings["warnings"].value)
    check = dg.AssetCheckResult(
        check_name=CHECK, passed=not warnings, severity=dg.AssetCheckSeverity.WARN, metadata=warnings
    )
    metadata: dict[str, Any] = {"summary": report.summary, "status": status, "seconds": seconds}
    return dg.MaterializeResult(
        metadata=metadata | report.metadata | used | warnings, check_results=[check, *report.checks]
    )


@contextmanager
def _recorded(
    project: Project, context: dg.AssetExecutionContext, verb: str, name: str
) -> Iterator[Callable[[Report], Report]]:
    """Notes in the store how the run ends. A test changes nothing, so it leaves no note."""
    from integration_hub.operations import runs
    from integration_hub.storage.store.last_runs import Subject

    config, run_id = context.op_execution_context.op_config, context.run.run_id
    subject = Subject("dataset", name, context.partition_key) if verb == "load" else Subject("route", name)

    def record(report: Report) -> Report:
        success = runs.Success(
            mode=str(report.tags.get("mode", "")),
            # An import warns of its open messages, which are a cause of their own.
            warnings=() if verb == "import" else report.warnings,
            redelivered=bool(report.metadata.get("messages redelivered")),
            **report.load,
        )
        if not config.get("test"):
            runs.succeeded(project.store, subject, run_id, success)
        # Or a test or a resend would show a failing route as well.
        is_aside = config.get("test") or success.mode in runs.ACTIONS
        if is_aside and (error := runs.standing_error(project.store, subject)):
            return replace(report, warnings=[*report.warnings, f"The route's last export failed: {error}"])
        return report

    try:
        yield record
    except BaseException as error:
        if not config.get("test"):
            # If the store is what failed, the alerts sensor learns of this run from Dagster.
            with suppress(HubError):
                shown = error if isinstance(error, Exception) else HubError("The run was stopped part-way.")
                runs.failed(project.store, subject, run_id, shown, mode=failed_mode(context.run, config))
        raise


def failed_mode(run: dg.DagsterRun, config: Mapping[str, Any]) -> str:
    """What decides which later runs end its error. Only a schedule is sure to ask for its mode again."""
    from integration_hub.operations.runs import ACTIONS

    for action in ACTIONS:
        if action in config or config.get("mode") == action:
            return action
    return str(config.get("mode", "")) if "dagster/schedule_name" in run.tags else ""


def add_schedule(
    project: Project,
    flow: Flow,
    suffix: str,
    crons: Sequence[str],
    description: str,
    config: Mapping[str, Any] | None = None,
    companies: Sequence[str | None] = (None,),
) -> None:
    name = f"{flow.job.name}_{suffix}"

    def request(context: dg.ScheduleEvaluationContext) -> Iterator[dg.RunRequest | dg.SkipReason]:
        # A flow that is slower than its schedule would otherwise build up a queue without end.
        own = dg.RunsFilter(statuses=UNFINISHED, tags={"dagster/schedule_name": name})
        runs = context.instance.get_runs(own)
        # On a route, a started run has read its data already, so one more may queue behind it.
        busy = {
            run.tags.get("dagster/partition") for run in runs if run.status != UNFINISHED[-1] or companies[0]
        }
        due = [company for company in companies if company not in busy]
        if not due:
            yield dg.SkipReason("The last scheduled run has not finished.")
        for company in due:
            yield dg.RunRequest(
                run_key=company, partition_key=company, run_config=flow.run_config(config or {})
            )

    if crons:
        flow.schedules.append(
            dg.ScheduleDefinition(
                name=name,
                job=flow.job,
                cron_schedule=crons[0] if len(crons) == 1 else list(crons),
                execution_fn=request,
                execution_timezone=project.definitions.hub.time_zone,
                description=description,
                default_status=dg.DefaultScheduleStatus.RUNNING,
            )
        )


def describe(title: str | None, own: str | None, generated: str) -> str:
    """The first line is what the asset graph shows."""
    return "\n\n".join(filter(None, [title, own, generated]))
