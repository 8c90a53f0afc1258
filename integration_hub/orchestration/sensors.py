"""One sensor for each connection. It only looks for work; the run does it."""

from collections.abc import Callable, Mapping
from typing import Any

import dagster as dg

from integration_hub.orchestration import failures
from integration_hub.orchestration.flow import UNFINISHED, Flow
from integration_hub.orchestration.names import dagster_name
from integration_hub.project import Project

# The daemon goes round every five seconds. Asking for five would make a sensor miss every other round.
EVERY_ROUND = 1

Work = dict[str, dict[str, Any]]  # The config of a run, for each route that has something to do.


def arrival_sensor(project: Project, connection: str, flows: Mapping[str, Flow]) -> dg.SensorDefinition:
    def find(opened: Project) -> Work:
        from integration_hub.flows.imports import find_work

        return {route_id: {"receive": receive} for route_id, receive in find_work(opened, list(flows))}

    description = f"Starts an import when something arrives on {connection} or a stored message waits."
    return work_sensor(project, f"{dagster_name(connection)}_arrivals", description, flows, find)


def work_sensor(
    project: Project, name: str, description: str, flows: Mapping[str, Flow], find: Callable[[Project], Work]
) -> dg.SensorDefinition:
    @dg.sensor(
        name=name,
        jobs=[flow.job for flow in flows.values()],
        description=description,
        minimum_interval_seconds=EVERY_ROUND,
        default_status=dg.DefaultSensorStatus.RUNNING,
    )
    def look(context: dg.SensorEvaluationContext) -> list[dg.RunRequest] | dg.SkipReason:
        with project.reopen() as opened:
            jobs = [(flows[route_id], config) for route_id, config in find(opened).items()]
        due = [
            dg.RunRequest(job_name=flow.job.name, run_config=flow.run_config(config))
            for flow, config in jobs
            if _may_start(context.instance, flow.job.name)
        ]
        return due or dg.SkipReason(
            "A run is under way, or the last one failed." if jobs else "Nothing has arrived."
        )

    return look


def _may_start(instance: dg.DagsterInstance, job: str) -> bool:
    if instance.get_runs_count(dg.RunsFilter(job_name=job, statuses=UNFINISHED)):
        return False
    return failures.has_rested(instance.get_run_records(dg.RunsFilter(job_name=job), failures.REMEMBERED))
