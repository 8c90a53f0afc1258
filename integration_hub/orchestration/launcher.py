"""The run launcher that production's `dagster.yaml` names."""

import dagster as dg
from dagster._core.launcher import CheckRunHealthResult, WorkerStatus
from dagster_celery import launcher
from dagster_celery.tags import DAGSTER_CELERY_TASK_ID_TAG


class CeleryRunLauncher(launcher.CeleryRunLauncher):
    """Dagster's own, which takes every run for a task, though those of the command line are none."""

    def check_run_worker_health(self, run: dg.DagsterRun) -> CheckRunHealthResult:
        if DAGSTER_CELERY_TASK_ID_TAG in run.tags:
            health = super().check_run_worker_health(run)
            # Redis forgets its tasks when it restarts, and their runs go on.
            if health.status != WorkerStatus.UNKNOWN:
                return health
        return CheckRunHealthResult(WorkerStatus.RUNNING)

    def terminate(self, run_id: str) -> bool:
        run = self._instance.get_run_by_id(run_id)
        return bool(run and DAGSTER_CELERY_TASK_ID_TAG in run.tags and super().terminate(run_id))
