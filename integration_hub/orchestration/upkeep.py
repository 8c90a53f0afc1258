"""Jobs that belong to no one route or dataset. Each has one op, which sums up what it did."""

from typing import Any

import dagster as dg

from integration_hub.errors import SetupError
from integration_hub.project import Project


def schedule(project: Project, job: dg.JobDefinition, suffix: str, cron: str) -> dg.ScheduleDefinition:
    return dg.ScheduleDefinition(
        name=f"{job.name}_{suffix}",
        job=job,
        cron_schedule=cron,
        execution_timezone=project.definitions.hub.time_zone,
        default_status=dg.DefaultScheduleStatus.RUNNING,
    )


def execute(project: Project, job: dg.JobDefinition, **config: Any) -> str:
    """Runs one in this process, so that it appears in the run history, and gives its summary."""
    from integration_hub.orchestration.instance import execute_job

    result = execute_job(project, job, {"ops": {f"{job.name}_op": {"config": config}}})
    for event in result.get_step_failure_events():
        failure = event.step_failure_data
        raise SetupError(
            failure.user_failure_data.description if failure.user_failure_data else failure.error
        )
    outputs = (event.step_output_data for event in result.all_events if event.is_successful_output)
    return "".join(str(output.metadata["summary"].value) for output in outputs)
