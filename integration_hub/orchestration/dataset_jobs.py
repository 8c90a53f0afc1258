"""What all datasets share in Dagster: the I/O manager, and the jobs that compact and update them."""

from collections.abc import Callable, Sequence
from typing import Any

import dagster as dg

from integration_hub.errors import HubError, SetupError
from integration_hub.orchestration import upkeep
from integration_hub.project import Project

IO_MANAGER = "dataset_io_manager"
Work = Callable[[Project, str], str]  # Takes a dataset's id, and says what it did.


class DatasetIOManager(dg.IOManager):
    """Gives a downstream asset a DataFrame: of its own company, if it is partitioned like the dataset."""

    def __init__(self, project: Project) -> None:
        self._project = project

    def handle_output(self, context: dg.OutputContext, obj: Any) -> None:
        if obj is not None:
            raise SetupError("Only a load writes a dataset. Give this asset another I/O manager.")

    def load_input(self, context: dg.InputContext) -> Any:
        import pyarrow.compute as pc

        from integration_hub.flows.datasets import frames, read
        from integration_hub.orchestration.names import dagster_name

        name = {dagster_name(own): own for own in self._project.definitions.datasets}[
            context.asset_key.path[-1]
        ]
        options, companies = context.definition_metadata or {}, list(context.asset_partition_keys)
        with self._project.reopen() as opened:
            company = companies[0] if len(companies) == 1 else None
            rows = read(opened, name, company, child=options.get("child"), columns=options.get("columns"))
        return frames.as_frame(rows.filter(pc.field("company").isin(companies)))


def compact_job(project: Project) -> dg.JobDefinition:
    def work(opened: Project, name: str) -> str:
        from integration_hub.flows.datasets import compact

        done = compact(opened, name)
        files = f"{done.files_before:,} files are now {done.files_after:,}"
        return f"{files}, and {done.vacuumed:,} replaced ones were deleted."

    return _job(project, "compact_datasets", "Joins small files, and deletes replaced ones.", work)


def update_job(project: Project) -> dg.JobDefinition:
    def work(opened: Project, name: str) -> str:
        from integration_hub.flows.datasets import catalogue, rename_columns

        done = catalogue.update(opened, name)
        lines = [
            *done.changes,
            *(f"renamed {old} to {new}" for old, new in rename_columns(opened, name).items()),
        ]
        summary = f"{'; '.join(lines) or 'nothing to update'}."
        if done.key_change:
            raise SetupError(f"{summary} {done.key_change}")
        return summary

    description = "Follows custom endpoints' columns in the definitions, and renames stored columns."
    return _job(project, "update_datasets", description, work)


def _job(project: Project, name: str, description: str, work: Work) -> dg.JobDefinition:
    chosen = dg.Field([str], default_value=[], description="The datasets. Empty means all enabled ones.")

    @dg.op(name=f"{name}_op", config_schema={"datasets": chosen}, out=dg.Out(dg.Nothing))
    def each(context: dg.OpExecutionContext) -> None:
        enabled = [own for own, dataset in project.definitions.datasets.items() if dataset.enabled]
        lines, failed = [], False
        with project.reopen() as opened:
            for dataset in context.op_config["datasets"] or enabled:
                try:
                    lines.append(f"{dataset}: {work(opened, dataset)}")
                except HubError as error:  # One dataset's trouble holds up no other.
                    failed = True
                    lines.append(f"{dataset}: {error}")
                context.log.info("%s", lines[-1])
        if failed:
            raise dg.Failure("\n".join(lines), allow_retries=False)
        context.add_output_metadata({"summary": dg.MetadataValue.text("\n".join(lines))})

    @dg.job(name=name, description=description)
    def job() -> None:
        each()

    return job


def execute(project: Project, job: dg.JobDefinition, datasets: Sequence[str]) -> str:
    return upkeep.execute(project, job, datasets=list(datasets))
