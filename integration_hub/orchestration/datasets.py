"""A dataset as an asset, partitioned by company."""

import re
import time
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, get_args

import dagster as dg

from integration_hub.config.dataset import Dataset, Mode, child_table
from integration_hub.flows.progress import PageProgress
from integration_hub.orchestration import dataset_jobs, flow, upkeep
from integration_hub.orchestration.names import code
from integration_hub.project import Project

if TYPE_CHECKING:
    from integration_hub.flows.datasets import LoadResult

MATCHES = "matches_erp"
_PROGRESS_SECONDS = 2
_CONFIG = {
    "mode": dg.Field(
        dg.Enum("LoadMode", [dg.EnumValue(mode) for mode in ("auto", *get_args(Mode))]),
        default_value="auto",
        description="auto is a full load the first time, and then an incremental one with deletes.",
    ),
    "release": dg.Field(bool, default_value=False, description="Apply a result that would be held."),
}


def parts(project: Project) -> flow.Parts:
    definitions = project.definitions
    flows = [
        build(project, name)
        for name, dataset in definitions.datasets.items()
        if dataset.enabled and definitions.connections[dataset.connection].companies
    ]
    if not flows:
        return flow.Parts()
    compact = dataset_jobs.compact_job(project)
    return flow.Parts(
        flows,
        jobs=[compact, dataset_jobs.update_job(project)],
        schedules=[upkeep.schedule(project, compact, "daily", "30 4 * * *")],
    )


def build(project: Project, dataset_id: str, show: Callable[[str], None] | None = None) -> flow.Flow:
    """`show` is told the progress, as the run's log is."""
    dataset = project.definitions.datasets[dataset_id]
    companies = project.definitions.connections[dataset.connection].companies

    def work(opened: Project, context: dg.AssetExecutionContext) -> flow.Report:
        from integration_hub.flows.datasets import load

        config, company = context.op_execution_context.op_config, context.partition_key
        last = time.monotonic()

        def progress(line: str) -> None:
            nonlocal last
            if isinstance(line, PageProgress):
                if time.monotonic() - last < _PROGRESS_SECONDS:
                    return
                last = time.monotonic()
            context.log.info("%s", line)
            if show:
                show(f"{dataset_id}, {company}: {line}")

        mode = None if config["mode"] == "auto" else config["mode"]
        return _report(
            dataset, load(opened, dataset_id, company, mode, release=config["release"], progress=progress)
        )

    built = flow.define(
        project,
        "load",
        dataset_id,
        work,
        source=dataset.connection,
        connections={dataset.connection},
        config=_CONFIG,
        partitions=dg.StaticPartitionsDefinition(list(companies)),
        description=flow.describe(
            _plain(dataset.name),
            _plain(dataset.description),
            f"Keeps {code(dataset.entity)} of {code(dataset.connection)} as a Delta table.",
        ),
        checks={
            MATCHES: "Warns when the latest comparison with the ERP found rows that the loads had missed."
        },
        kinds={"deltalake"},
        freshness_policy=dg.FreshnessPolicy.time_window(dataset.fresh_within)
        if dataset.fresh_within
        else None,
        metadata=_definition(project, dataset_id, dataset),
    )
    built.resources[dataset_jobs.IO_MANAGER] = dataset_jobs.DatasetIOManager(project)
    for mode, cron in dataset.schedules.items():
        with_deletes = mode == "incremental" and "delete" not in dataset.schedules
        config = {"mode": "auto" if with_deletes else mode}
        flow.add_schedule(
            project, built, mode, [cron], f"The {mode} load of each company.", config, companies
        )
    return built


def _definition(project: Project, dataset_id: str, dataset: Dataset) -> dict[str, Any]:
    metadata: dict[str, Any] = {
        "definition": project.definitions.files["dataset", dataset_id],
        "dagster/io_manager_key": dataset_jobs.IO_MANAGER,
        "key": ", ".join(dataset.key),
        "loads": ", ".join(dataset.loads),
    }
    if dataset.children:
        metadata["child tables"] = ", ".join(child_table(dataset_id, name) for name in dataset.children)
    if dataset.relationships:
        metadata["relationships"] = dg.MetadataValue.json(
            [link.model_dump(mode="json") for link in dataset.relationships]
        )
    return metadata


def _plain(text: str | None) -> str | None:
    """These may come from the ERP, and Dagster would fetch an image or keep a link in them."""
    return text and re.sub(r"[\\`*\[\]<>!]|:(?=//)|(?<=www)\.", r"\\\g<0>", text)


def _report(dataset: Dataset, result: LoadResult) -> flow.Report:
    texts = {dataset.rename.get(name, name): _plain(text) for name, text in dataset.descriptions.items()}
    columns = [dg.TableColumn(field.name, str(field.type), texts.get(field.name)) for field in result.schema]
    metadata = {
        "mode": result.mode,
        "dagster/row_count": result.table_rows,
        "dagster/partition_row_count": result.rows,
        "rows read": result.read,
        "rows written": result.written,
        "rows deleted": result.deleted,
        "watermark": dg.MetadataValue.timestamp(result.watermark),
        "dagster/uri": dg.MetadataValue.text(result.location),
        "dagster/column_schema": dg.TableSchema(columns),
    }
    changes = (
        "held, not applied" if result.held else f"{result.written:,} written, {result.deleted:,} deleted"
    )
    summary = f"{result.mode}: {result.read:,} read, {changes}. The company has {result.rows:,} rows."
    seen = result.comparison
    if result.mode == "reconcile" and not result.held:
        summary += (
            f" The ERP had {seen.erp_rows:,}, and earlier loads had missed {seen.late + seen.surplus:,}."
        )
    if result.exported is not None:
        metadata["rows written to SQL"] = result.exported
    check = dg.AssetCheckResult(
        check_name=MATCHES,
        passed=not (result.held or seen.late or seen.surplus),
        severity=dg.AssetCheckSeverity.WARN,
        metadata={
            "compared at": dg.MetadataValue.timestamp(seen.at),
            "rows in the ERP": seen.erp_rows,
            "missing or outdated": seen.late,
            "deleted unnoticed": seen.surplus,
            "held": result.held,
        },
    )
    tags = {"mode": result.mode, "rows": result.rows}
    load = {"held": result.held, "rows": result.rows, "watermark": result.watermark}
    return flow.Report(summary, metadata, tags, result.warnings, [check], load)
