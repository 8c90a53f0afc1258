"""The sensor that ends dead runs, and repeats scheduled work that was cut short.

Work that a sensor started needs no repeating: that sensor finds it again.
"""

import json
import time
from collections.abc import Mapping, Sequence
from datetime import UTC, datetime

import dagster as dg

from integration_hub.orchestration import failures
from integration_hub.orchestration.dead_runs import end_dead
from integration_hub.orchestration.flow import Flow
from integration_hub.project import Project

MOST_REPEATS = 20
_EVERY_OTHER_ROUND = 7  # Seconds. The daemon goes round every five.
_MARGIN = 120  # Seconds by which the clocks of the machines may differ.
_SCHEDULE, _COMPANY = "dagster/schedule_name", "dagster/partition"


def healing_sensor(project: Project, flows: Sequence[Flow]) -> dg.SensorDefinition:
    scheduled = {flow.job.name: flow for flow in flows if flow.schedules}

    @dg.sensor(
        jobs=[flow.job for flow in scheduled.values()] or None,
        description="Ends runs whose process has died, and repeats scheduled runs that were cut short.",
        minimum_interval_seconds=_EVERY_OTHER_ROUND,
        default_status=dg.DefaultSensorStatus.RUNNING,
    )
    def heal_runs(context: dg.SensorEvaluationContext) -> list[dg.RunRequest] | dg.SkipReason:
        instance, now = context.instance, time.time()
        last = json.loads(context.cursor or "{}")
        with project.reopen() as opened:
            missed = end_dead(opened, context, last.get("missed", {}))
        since = datetime.fromtimestamp(last.get("at", now) - _MARGIN, UTC)
        failed = list(
            instance.get_runs(dg.RunsFilter(statuses=[dg.DagsterRunStatus.FAILURE], updated_after=since))
        )
        if last.get("owed"):
            failed += instance.get_runs(dg.RunsFilter(run_ids=last["owed"]))
        owed = {
            run.run_id: (run, latest)
            for run in failed
            if _is_scheduled(instance, run, scheduled.get(run.job_name))
            and (latest := _latest_if_owed(instance, run))
        }
        context.update_cursor(json.dumps({"at": now, "missed": missed, "owed": list(owed)}))
        due = [_repeat(run) for run, latest in owed.values() if failures.has_rested(latest)]
        return due or dg.SkipReason("No scheduled run is to be repeated now.")

    return heal_runs


def _is_scheduled(instance: dg.DagsterInstance, run: dg.DagsterRun, flow: Flow | None) -> bool:
    """Whether its schedule would still ask for it. A request for a company that is gone fails the tick."""
    name = run.tags.get(_SCHEDULE)
    if not flow or all(schedule.name != name for schedule in flow.schedules):
        return False
    companies = flow.asset.partitions_def
    if companies and run.tags.get(_COMPANY) not in companies.get_partition_keys():
        return False
    states = instance.all_instigator_state() if instance.schedule_storage else ()
    return all(state.is_running for state in states if state.instigator_name == name)


def _latest_if_owed(instance: dg.DagsterInstance, run: dg.DagsterRun) -> Sequence[dg.RunRecord]:
    """The last runs of its schedule, if it was cut short and no later one has taken up its work."""
    if not failures.cause(run) or len(failures.repeated(run)) >= MOST_REPEATS:
        return ()
    same = dg.RunsFilter(job_name=run.job_name, tags=_identity(run))
    latest = instance.get_run_records(same, failures.REMEMBERED)
    # Dagster stores a run's tags apart from it, so a crash can leave one that no filter finds.
    if not run.is_failure or not latest or latest[0].dagster_run.run_id != run.run_id:
        return ()
    # One that was ended on purpose, as for its length, would only be ended again.
    ended = instance.get_records_for_run(run.run_id, of_type=dg.DagsterEventType.RUN_CANCELING, limit=1)
    return () if ended.records else latest


def _identity(run: dg.DagsterRun) -> Mapping[str, str]:
    return {name: run.tags[name] for name in (_SCHEDULE, _COMPANY) if name in run.tags}


def _repeat(run: dg.DagsterRun) -> dg.RunRequest:
    return dg.RunRequest(
        run_key=run.run_id,
        job_name=run.job_name,
        run_config=run.run_config,
        partition_key=run.tags.get(_COMPANY),
        tags={
            _SCHEDULE: run.tags[_SCHEDULE],
            failures.REPEATS_TAG: " ".join([*failures.repeated(run), run.run_id]),
        },
    )
