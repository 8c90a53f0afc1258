"""`ihub routes`: the routes, and the snapshots of their definitions."""

import difflib
from dataclasses import asdict
from typing import TYPE_CHECKING, Annotated, Any

import typer

from integration_hub.cli.current import load_project
from integration_hub.cli.output import AsJson, note, print_json, print_record, print_records, printable
from integration_hub.cli.runs import RouteId
from integration_hub.errors import SetupError

if TYPE_CHECKING:
    from integration_hub.config.definitions import Definitions

app = typer.Typer(help="List routes, and compare the definitions with which they ran.", no_args_is_help=True)


def _record(definitions: Definitions, route_id: str) -> dict[str, Any]:
    route = definitions.routes[route_id]
    triggers = [
        name if value is True else f"{name} {value}" if isinstance(value, str) else name
        for trigger in route.triggers
        for name, value in trigger.model_dump(exclude_defaults=True).items()
    ]
    triggers += [f"dispatch from {name}" for name in definitions.feeders.get(route_id, ())]
    own = {
        "connection": route.connection,
        "triggers": ", ".join(triggers) or "manual",
        "enabled": route.enabled,
    }
    return {"id": route_id, "name": route.name} | definitions.characteristics(route_id) | own


@app.command("list")
def list_routes(as_json: AsJson = False) -> None:
    """List the routes."""
    with load_project() as project:
        records = [_record(project.definitions, route_id) for route_id in project.definitions.routes]
    columns = ["id", "direction", "type", "origin", "object", "connection", "triggers", "enabled"]
    print_records(records, columns, as_json)


@app.command()
def show(route_id: RouteId, as_json: AsJson = False) -> None:
    """Show a route and its snapshots: each version of its definitions that has run."""
    from integration_hub.config.definitions import find
    from integration_hub.storage.store import snapshots

    with load_project() as project, project.store.reading() as connection:
        find("route", route_id, project.definitions.routes)
        record = _record(project.definitions, route_id)
        versions = [asdict(snapshot) for snapshot in snapshots.of_route(connection, route_id)]
    if as_json:
        print_json(record | {"snapshots": versions})
        return
    print_record(record)
    if versions:
        print("\nSnapshots:")
        print_records(versions, ["id", "created_at"], as_json=False)


@app.command()
def diff(
    route_id: RouteId,
    old: Annotated[
        int | None, typer.Argument(min=1, max=2**63 - 1, help="A snapshot. Default: the last.")
    ] = None,
    new: Annotated[int | None, typer.Argument(min=1, max=2**63 - 1, help="Default: today's files.")] = None,
) -> None:
    """Compare a snapshot with another, or with today's definitions."""
    from integration_hub.config.definitions import find
    from integration_hub.flows.snapshots import files_of
    from integration_hub.storage.store import snapshots

    with load_project() as project, project.store.reading() as connection:
        find("route", route_id, project.definitions.routes)
        if not (versions := snapshots.of_route(connection, route_id, limit=1)):
            raise SetupError(f"The route {route_id} has not run yet, so it has no snapshot.")
        old = old or versions[0].id
        before = snapshots.files(connection, route_id, old)
        after = snapshots.files(connection, route_id, new) if new else files_of(project.definitions, route_id)
    for name in sorted(before | after):
        texts = (files.get(name, "").splitlines() for files in (before, after))
        sides = f"{name} (snapshot {old})", f"{name} ({f'snapshot {new}' if new else 'today'})"
        for line in difflib.unified_diff(next(texts), next(texts), *sides, lineterm=""):
            print(printable(line))
    if before == after:
        note("They are the same.")
