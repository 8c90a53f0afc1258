"""`ihub load` and `ihub compact`."""

from enum import StrEnum
from typing import Annotated

import typer

from integration_hub.cli.current import load_project
from integration_hub.cli.output import note, printable
from integration_hub.cli.runs import report
from integration_hub.errors import SetupError

app = typer.Typer()


class Mode(StrEnum):
    FULL = "full"
    INCREMENTAL = "incremental"
    DELETE = "delete"
    RECONCILE = "reconcile"


@app.command()
def load(
    dataset_id: Annotated[str, typer.Argument(metavar="DATASET", help="The name of the dataset's file.")],
    company: Annotated[list[str] | None, typer.Option(help="Only this company. Default: all.")] = None,
    mode: Annotated[
        Mode | None, typer.Option(help="Default: full at first, then incremental and delete.")
    ] = None,
    release: Annotated[bool, typer.Option("--release", help="Apply a result that would be held.")] = False,
) -> None:
    """Bring a dataset in step with the ERP."""
    from integration_hub.config.definitions import find, find_enabled
    from integration_hub.orchestration import datasets
    from integration_hub.orchestration.instance import execute

    with load_project() as project:
        dataset = find_enabled("dataset", dataset_id, project.definitions.datasets)
        known = {name: name for name in project.definitions.connections[dataset.connection].companies}
        if not known:
            raise SetupError(f"The connection '{dataset.connection}' has no enabled company.")
        companies = [find("enabled company", name, known) for name in company or known]
        flow = datasets.build(project, dataset_id, note)
        config = {"mode": str(mode or "auto"), "release": release}
        report((f"{dataset_id}, {name}", execute(project, flow, config, name)) for name in companies)


@app.command()
def compact(dataset: Annotated[list[str] | None, typer.Argument(help="Default: all.")] = None) -> None:
    """Join datasets' small files, and delete replaced ones. A schedule does this daily."""
    from integration_hub.orchestration import dataset_jobs

    with load_project() as project:
        print(printable(dataset_jobs.execute(project, dataset_jobs.compact_job(project), dataset or [])))
