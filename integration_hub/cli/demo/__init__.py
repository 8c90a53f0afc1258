"""`ihub demo`: the example project against the sandbox."""

import os
import tempfile
from pathlib import Path
from typing import Annotated

import typer

from integration_hub.cli.current import DEMO_DIRECTORY
from integration_hub.cli.output import note, print_table
from integration_hub.cli.serve import Port, serving_all
from integration_hub.cli.stopping import until_stopped

app = typer.Typer()

_EVENT_EVERY = 20  # Seconds.


@app.command()
def demo(
    once: Annotated[bool, typer.Option("--once", help="Run each flow, check the outcome and exit.")] = False,
    port: Port = None,
) -> None:
    """Run the example project against local stand-ins, with orders and ERP changes trickling in."""
    # The demo must never touch the history or the project that these name.
    for name in ("DAGSTER_HOME", "IHUB_PROJECT"):
        os.environ.pop(name, None)
    if once:
        _once()
    else:
        with until_stopped():
            _live(DEMO_DIRECTORY.resolve(), port)


def _once() -> None:
    from integration_hub.cli.demo import datasets, exports, imports
    from integration_hub.cli.demo.stage import staged
    from integration_hub.project import Project

    note("Running each flow of the example project against the sandbox ...")
    with (
        tempfile.TemporaryDirectory(prefix="ihub-demo-") as folder,
        staged(Path(folder)) as stage,
        Project.load(stage.root) as project,
    ):
        checks = [check for flows in (imports, exports, datasets) for check in flows.checks(stage, project)]
    print_table(
        ["Flow", "What happened", "Found", "Result"],
        [(c.flow, c.step, c.found, "ok" if c.passed else f"FAILED, expected {c.expected}") for c in checks],
    )
    if not all(check.passed for check in checks):
        raise typer.Exit(1)


def _live(root: Path, port: int | None) -> None:
    from integration_hub.cli.demo import exports, imports
    from integration_hub.cli.demo.stage import staged
    from integration_hub.project import Project

    note("Starting the sandbox and Dagster ...")
    with (
        staged(root) as stage,
        Project.load(root) as project,
        serving_all(project, port) as (server, api_url),
    ):
        print(f"The project is in {root}. Orders that you drop into exchange/in there are imported.")
        print("Ctrl-C stops the demo. Its history is kept.", flush=True)
        exports.prepare(stage)
        events = imports.trickle(stage, api_url)
        next(events)()
        # Their schedules may be minutes away.
        server.launch("export_stock_on_hand")
        for company in stage.distributor.companies:
            server.launch("load_customers", company)
            server.launch("load_ledger", company)
        for happen in events:
            server.wait(_EVENT_EVERY)
            happen()
            exports.ship(stage)
            stage.distributor.churn()
