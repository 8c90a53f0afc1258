"""Ends runs whose process has died, which would otherwise hold up their route for an hour."""

import time
from collections.abc import Iterator, Mapping

import dagster as dg

from integration_hub.orchestration.failures import CAUSE_TAG, INTERRUPTED
from integration_hub.orchestration.liveness import EXECUTOR, WATCHED_TAG
from integration_hub.orchestration.names import STATUS_TAG
from integration_hub.project import Project

Status = dg.DagsterRunStatus

# Seconds for which a run may show no life. A started one takes its lock again within two of a restart of
# PostgreSQL, and one that is starting has yet to load the definitions.
GRACE = {Status.STARTED: 8, Status.CANCELING: 8, Status.STARTING: 45, Status.NOT_STARTED: 45}


def end_dead(
    project: Project, context: dg.SensorEvaluationContext, missed: Mapping[str, float]
) -> dict[str, float]:
    """Takes and gives the time since which each run has shown no life."""
    from integration_hub.storage.store import presence

    instance, now, still = context.instance, time.time(), {}
    for run in _expected_alive(project, context):
        if presence.is_present(project.store, run.run_id):
            continue
        key = f"{run.run_id} {run.status.value}"
        still[key] = missed.get(key, now)
        if now - still[key] >= GRACE[run.status]:
            end(instance, run.run_id, run.status)
            presence.forget(project.store, run.run_id)
    # Dagster notices some deaths itself, and knows nothing of our tags.
    untold = dg.RunsFilter(statuses=[Status.FAILURE, Status.CANCELED], tags={STATUS_TAG: "in_progress"})
    for run in instance.get_runs(untold):
        _tag(instance, run)
    return still


def end(instance: dg.DagsterInstance, run_id: str, seen_as: Status | None = None) -> None:
    run = instance.get_run_by_id(run_id)
    if run is None or run.is_finished or seen_as not in (None, run.status):
        return
    if run.status == Status.CANCELING:
        instance.report_run_canceled(run)
    else:
        fate = "has died" if run.status == Status.STARTED else "did not start"
        instance.report_run_failed(run, f"This run's process {fate}. The next run takes up its work.")
    _tag(instance, run)


def _tag(instance: dg.DagsterInstance, run: dg.DagsterRun) -> None:
    instance.add_run_tags(run.run_id, {STATUS_TAG: "error", CAUSE_TAG: INTERRUPTED})


def _expected_alive(project: Project, context: dg.SensorEvaluationContext) -> Iterator[dg.DagsterRun]:
    records = context.instance.get_run_records(
        dg.RunsFilter(statuses=list(GRACE)), order_by="update_timestamp", ascending=False
    )
    runs = [record.dagster_run for record in records]
    starting = [run.run_id for run in runs if run.status == Status.STARTING]
    # Workers take runs in turn, so those in their queue are the latest.
    waiting = starting[: _queued(context.instance)] if starting else []
    return (run for run in runs if run.run_id not in waiting and _shows_life(project, context, run))


def _queued(instance: dg.DagsterInstance) -> int | None:
    """How many runs wait for a worker. None if that is unknown."""
    if not hasattr(instance.run_launcher, "celery"):
        return 0
    from integration_hub.orchestration.workers import queued

    return queued(instance)


def _shows_life(project: Project, context: dg.SensorEvaluationContext, run: dg.DagsterRun) -> bool:
    """The instance may also hold other projects' runs, and users' jobs with executors of their own."""
    if run.remote_job_origin is None:
        return run.tags.get(WATCHED_TAG) == str(project.root)
    here, jobs = context.code_location_origin, context.repository_def
    if not here or not jobs or here.location_name != run.remote_job_origin.location_name:
        return False
    # A job that is gone has no runs to hold up.
    return jobs.has_job(run.job_name) and jobs.get_job(run.job_name).executor_def.name == EXECUTOR
