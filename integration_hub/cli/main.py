"""The entry point: gathers the commands and turns expected failures into a message and exit code 1."""

import atexit
import gc
import signal
import sys
from typing import Annotated

import typer

from integration_hub.cli import (
    catalogue,
    console,
    datasets,
    deliveries,
    demo,
    mappings,
    messages,
    operations,
    projects,
    recovery,
    routes,
    runs,
    sandbox,
    schemas,
    serve,
    services,
)
from integration_hub.cli.output import note
from integration_hub.errors import HubError

app = typer.Typer(
    help="Moves data between an ERP and everything around it. Works on the project in the current folder.",
    no_args_is_help=True,
    add_completion=False,
    # Rich's help takes longer to import than all the rest, and its tracebacks can show secrets.
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
)
for module in (demo, projects, serve, services, sandbox, runs, datasets, mappings, console, recovery):
    app.add_typer(module.app)
app.add_typer(schemas.app)
app.add_typer(operations.app)
app.add_typer(operations.alerts, name="alerts")
app.add_typer(routes.app, name="routes")
app.add_typer(messages.app, name="messages")
app.add_typer(catalogue.app, name="catalogue")
app.add_typer(deliveries.app, name="deliveries")


def _print_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        print(version("integration-hub"))
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Show the version and exit.")
    ] = False,
) -> None:
    pass


def main() -> None:
    # A script's `&` has this signal ignored. Dagster would copy that to SIGTERM, and each run would then wait
    # a minute for a child that cannot be ended.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    # The libraries' objects live to the end. Searching them for cycles, as they load and again at the exit,
    # would take a third of a command's time.
    gc.set_threshold(50_000)
    atexit.register(gc.freeze)
    try:
        app(prog_name="ihub")
    except HubError as error:
        note(error)
        sys.exit(1)
