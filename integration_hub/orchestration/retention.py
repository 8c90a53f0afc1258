"""The scheduled job that applies the retention policy, to the store and to Dagster's own history."""

from collections.abc import Collection, Iterator, Sequence
from datetime import UTC, datetime
from pathlib import Path

import dagster as dg

from integration_hub.errors import HubError
from integration_hub.orchestration import upkeep
from integration_hub.orchestration.flow import Parts
from integration_hub.orchestration.names import LOCATION, STATUS_TAG
from integration_hub.project import Project

JOB = "apply_retention"
_ENDED = [dg.DagsterRunStatus.SUCCESS, dg.DagsterRunStatus.FAILURE, dg.DagsterRunStatus.CANCELED]
_PAGE = 500


def parts(project: Project, others: Sequence[Parts]) -> Parts:
    test = dg.Field(bool, default_value=False, description="Only count what would be removed.")
    flows = [flow for part in others for flow in part.flows]
    jobs = {JOB, *(flow.job.name for flow in flows), *(job.name for part in others for job in part.jobs)}
    assets = {flow.asset.key for flow in flows}

    @dg.op(name=f"{JOB}_op", config_schema={"test": test}, out=dg.Out(dg.Nothing))
    def remove(context: dg.OpExecutionContext) -> None:
        from integration_hub.operations import retention

        now, is_test = datetime.now(UTC), context.op_config["test"]
        try:
            with project.reopen() as opened:
                removed = retention.apply(opened, now, test=is_test)
                if age := project.definitions.hub.retention.runs:
                    history = _History(context, jobs, assets, now - age)
                    removed["Dagster runs"] = history.clear(opened, test=is_test)
        except HubError as error:
            raise dg.Failure(str(error), allow_retries=False) from None
        found = ", ".join(f"{name}: {total:,}" for name, total in removed.items() if total)
        summary = f"{'Would remove' if is_test else 'Removed'} {found or 'nothing'}."
        context.log.info("%s", summary)
        context.add_output_metadata({"summary": dg.MetadataValue.text(summary), **removed})

    @dg.job(name=JOB, description="Removes old payloads, log entries and runs, as hub.yaml says.")
    def job() -> None:
        remove()

    cron = project.definitions.hub.retention.schedule
    return Parts(jobs=[job], schedules=[upkeep.schedule(project, job, "schedule", cron)])


class _History:
    """The hub's old runs and ticks. The instance may also hold users' own, and other projects'."""

    def __init__(
        self,
        context: dg.OpExecutionContext,
        jobs: Collection[str],
        assets: set[dg.AssetKey],
        before: datetime,
    ) -> None:
        self._instance, self._jobs, self._assets, self._before = context.instance, jobs, assets, before
        origin = context.run.remote_job_origin
        self._location = origin.location_name if origin else LOCATION

    def clear(self, project: Project, *, test: bool) -> int:
        from integration_hub.storage.store import expiry

        with project.store.reading() as connection:
            kept = expiry.runs_in_use(connection)
        old = [run.run_id for run in self._ended() if run.run_id not in kept and self._is_ours(run)]
        if not test:
            for run_id in old:
                self._delete(run_id)
            for state in self._instance.all_instigator_state():
                if state.origin.location_name == self._location:
                    ids = state.instigator_origin_id, state.selector_id
                    self._instance.purge_ticks(*ids, self._before.timestamp())
        return len(old)

    def _ended(self) -> Iterator[dg.DagsterRun]:
        wanted, cursor = dg.RunsFilter(statuses=_ENDED, updated_before=self._before), None
        while page := self._instance.get_runs(wanted, cursor, _PAGE):
            yield from page
            cursor = page[-1].run_id

    def _is_ours(self, run: dg.DagsterRun) -> bool:
        if run.remote_job_origin and run.remote_job_origin.location_name != self._location:
            return False
        selected = run.asset_selection
        return (
            run.job_name in self._jobs
            or STATUS_TAG in run.tags
            or bool(selected and selected <= self._assets)
        )

    def _delete(self, run_id: str) -> None:
        self._instance.compute_log_manager.delete_logs(prefix=[run_id])
        self._instance.delete_run(run_id)
        # On SQLite each run has a database of its own, which Dagster empties and leaves.
        if shard := getattr(self._instance.event_log_storage, "path_for_shard", None):
            for ending in ("", "-wal", "-shm"):
                Path(shard(run_id) + ending).unlink(missing_ok=True)
