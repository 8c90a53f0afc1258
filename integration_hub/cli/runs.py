"""Commands that run a route or a dataset, as a Dagster job on the project's instance."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from integration_hub.cli.current import load_project, who
from integration_hub.cli.options import pairs_of
from integration_hub.cli.output import note, printable

if TYPE_CHECKING:
    from integration_hub.orchestration.instance import Run
    from integration_hub.project import Project

app = typer.Typer()

RouteId = Annotated[str, typer.Argument(metavar="ROUTE", help="The name of the route's file.")]


@app.command()
def run(
    route_id: RouteId,
    full: Annotated[bool, typer.Option("--full", help="Export all rows.")] = False,
    test: Annotated[
        bool, typer.Option("--test", help="Print the export's payload and change nothing.")
    ] = False,
    param: Annotated[
        list[str] | None, typer.Option(metavar="K=V", help="Override an export's parameter.")
    ] = None,
    company: Annotated[list[str] | None, typer.Option(help="Export only this company.")] = None,
) -> None:
    """Receive and process an import route's messages, or run an export."""
    from integration_hub.config.definitions import find

    given = pairs_of(param, "--param")
    with load_project() as project:
        if find("route", route_id, project.definitions.routes).direction == "import":
            if full or test or given or company:
                raise typer.BadParameter("these options are for exports. To try a file: ihub submit --test")
            process(project, [route_id], receive=True)
        else:
            from integration_hub.cli.exports import run_export

            run_export(project, route_id, full=full, test=test, parameters=given, companies=company or [])


@app.command()
def submit(
    route_id: RouteId,
    file: Annotated[Path, typer.Argument(exists=True, dir_okay=False)],
    company: Annotated[str | None, typer.Option(help="Needed where the route serves several.")] = None,
    test: Annotated[
        bool, typer.Option("--test", help="Print each document's plan, and change nothing.")
    ] = False,
) -> None:
    """Take a file as if it had arrived, and process it. Exits 1 if it is parked."""
    if test:
        _print_preview(route_id, file, company)
        return
    from integration_hub.flows.imports import actions
    from integration_hub.storage.store import message_log, messages

    with load_project() as project:
        receipt = actions.upload(project, route_id, file, company, by=who())
        process(project, [route_id])
        with project.store.reading() as connection:
            children = message_log.search(connection, message_log.Filter(parent_id=receipt.message_id))
            ended = [messages.get(connection, receipt.message_id), *children]
    if receipt.redelivered:
        note("The same file had arrived before, so no new message was stored.")
    for message in ended:
        print(f"Message {message.id} is {message.status}.")
    if any(message.status in (messages.Status.PARKED, messages.Status.UNASSIGNED) for message in ended):
        raise typer.Exit(1)


def _print_preview(route_id: str, file: Path, company: str | None) -> None:
    from integration_hub.cli.plans import print_outcomes
    from integration_hub.flows.imports.run import preview_submission

    with load_project() as project:
        preview = preview_submission(project, route_id, file, company)
    if preview.outcomes:
        print_outcomes(preview.outcomes)
    if preview.error:
        note(f"The message would be parked: {preview.error}")
    note("This was a test. Nothing was stored or written.")
    if preview.error or any(outcome.status == "parked" for outcome in preview.outcomes):
        raise typer.Exit(1)


def process(project: Project, route_ids: Iterable[str], *, receive: bool = False) -> None:
    """Runs import routes, and then those to which they have handed messages."""
    from integration_hub.flows.imports import with_targets

    named = sorted(route_ids)
    runs = (
        (name, run_route(project, name, {"receive": receive and name in named}))
        for name in with_targets(project, named)
    )
    report(runs)


def run_route(project: Project, route_id: str, config: Mapping[str, Any]) -> Run:
    from integration_hub.orchestration.instance import execute
    from integration_hub.orchestration.routes import route_flow

    return execute(project, route_flow(project, route_id), config)


def report(runs: Iterable[tuple[str, Run]]) -> None:
    """Prints each run as it ends, and exits 1 afterwards if any failed."""
    failed = False
    for name, ended in runs:
        if ended.status == "error":
            failed = True
            note(f"{name}: {ended.summary}")
        else:
            print(printable(f"{name}: {ended.summary}"), flush=True)
        if ended.warnings:
            note(f"Warning: {ended.warnings}")
    if failed:
        raise typer.Exit(1)
