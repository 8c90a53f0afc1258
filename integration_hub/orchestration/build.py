"""Gathers the Dagster definitions of a project."""

import os
from pathlib import Path

import dagster as dg

from integration_hub.orchestration import connections, datasets, exports, imports, retention
from integration_hub.orchestration.alerts import alerts_sensor
from integration_hub.orchestration.flow import Parts
from integration_hub.orchestration.healing import healing_sensor
from integration_hub.orchestration.liveness import executor
from integration_hub.orchestration.names import dagster_name
from integration_hub.orchestration.resources import connection_resource
from integration_hub.project import Project


def build_definitions(root: str | Path | None = None) -> dg.Definitions:
    """The project in `root`, which defaults to `IHUB_PROJECT` and then to the current folder."""
    project = Project.load(Path(root or os.environ.get("IHUB_PROJECT", ".")))
    parts = _work(project)
    parts.append(retention.parts(project, parts))
    upkeep = {schedule.job_name for part in parts for schedule in part.schedules}
    return assemble(project, *parts, Parts(sensors=[alerts_sensor(project, upkeep)]))


def retention_job(project: Project) -> dg.JobDefinition:
    return retention.parts(project, _work(project)).jobs[0]


def _work(project: Project) -> list[Parts]:
    kinds = (module.parts(project) for module in (imports, exports, datasets))
    return [*kinds, Parts(jobs=[connections.test_job(project)])]


def assemble(project: Project, *parts: Parts) -> dg.Definitions:
    flows = [flow for part in parts for flow in part.flows]
    sources = dict.fromkeys(flow.source for flow in flows)
    names = project.definitions.connections
    return dg.Definitions(
        assets=[*(connections.source_spec(project, name) for name in sources), *(f.asset for f in flows)],
        jobs=[*(flow.job for flow in flows), *(job for part in parts for job in part.jobs)],
        schedules=[
            *(s for flow in flows for s in flow.schedules),
            *(s for part in parts for s in part.schedules),
        ],
        sensors=[healing_sensor(project, flows), *(sensor for part in parts for sensor in part.sensors)],
        resources={dagster_name(name): connection_resource(project, name) for name in names}
        | {name: resource for flow in flows for name, resource in flow.resources.items()}
        | {name: resource for part in parts for name, resource in part.resources.items()},
        executor=executor(project),
    )
