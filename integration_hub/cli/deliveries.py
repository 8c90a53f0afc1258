"""`ihub deliveries`: what was sent."""

import sys
from dataclasses import asdict
from typing import TYPE_CHECKING, Annotated, Any

import typer

from integration_hub.cli.current import load_project, who
from integration_hub.cli.options import pairs_of
from integration_hub.cli.output import AsJson, Limit, print_json, print_record, print_records
from integration_hub.cli.runs import RouteId, report, run_route

if TYPE_CHECKING:
    from integration_hub.project import Project
    from integration_hub.storage.store.deliveries import Delivery

app = typer.Typer(
    help="Look at the runs, payloads and events of exports, and act on them.", no_args_is_help=True
)

DeliveryId = Annotated[int, typer.Argument(metavar="ID", min=1, max=2**63 - 1)]
OneRoute = Annotated[str | None, typer.Option(help="Only this route's.")]
Key = Annotated[
    list[str] | None, typer.Option(help="A document's key. Repeat it for a key of several columns.")
]

_SHOWN = ["id", "route", "company", "mode", "status", "reason", "unmarked", "target", "name", "counter"]
_SHOWN += ["deletes", "lines", "size", "checksum", "parameters", "created_at", "finished_at", "run_id"]


@app.command("list")
def list_deliveries(
    route: OneRoute = None, key: Key = None, limit: Limit = 50, as_json: AsJson = False
) -> None:
    """List deliveries, newest first. With --key, those that held a document."""
    from integration_hub.storage.store import deliveries

    with load_project() as project, project.store.reading() as connection:
        longer = project.definitions.keyed_by_more(len(key or ()))
        found = deliveries.search(connection, route=route, key=_joined(key), longer_keys=longer, limit=limit)
        _check_route(project, route, found)
    columns = ["id", "route", "company", "created_at", "mode", "status", "lines", "target"]
    print_records([_record(delivery) for delivery in found], columns, as_json)


@app.command()
def log(route: OneRoute = None, limit: Limit = 50, as_json: AsJson = False) -> None:
    """List runs, newest first, with those that failed or had nothing to send."""
    from integration_hub.storage.store import export_runs

    with load_project() as project, project.store.reading() as connection:
        found = export_runs.search(connection, route, limit)
        _check_route(project, route, found)
    columns = [
        "route",
        "started_at",
        "mode",
        "status",
        "lines",
        "skipped",
        "seconds",
        "target",
        "checksum",
        "message",
    ]
    for run in () if as_json else found:
        run |= {
            "checksum": (run["checksum"] or "")[:12],
            "message": (run["message"] or "").partition("\n")[0],
        }
    print_records(found, columns, as_json)


@app.command()
def show(
    delivery_id: DeliveryId,
    payload: Annotated[bool, typer.Option("--payload", help="Print the bytes as they were sent.")] = False,
    documents: Annotated[bool, typer.Option("--documents", help="List its documents' keys.")] = False,
    as_json: AsJson = False,
) -> None:
    """Show a delivery."""
    from integration_hub.storage.store import deliveries, payloads, schema, sent

    with load_project() as project, project.store.reading() as connection:
        delivery = deliveries.get(connection, delivery_id)
        if payload:
            payloads.copy(connection, schema.exports.delivery_payloads, delivery_id, sys.stdout.buffer)
        elif documents:
            columns = ["number", "company", "key", "partner_id", "refusal"]
            listed = sent.listed(project.store, delivery)
            found = [{name: getattr(row, name) for name in columns} for rows in listed for row in rows]
            print_records(found, columns, as_json)
        else:
            (print_json if as_json else print_record)(_record(delivery))


@app.command()
def release(delivery_id: DeliveryId) -> None:
    """Send a delivery that was held as suspicious."""
    _act("release", delivery_id)


@app.command()
def dismiss(delivery_id: DeliveryId) -> None:
    """Record a held increment's documents as sent, and send nothing."""
    _act("dismiss", delivery_id)


@app.command()
def resend(delivery_id: DeliveryId) -> None:
    """Send a delivery's exact bytes again, but for documents that have been superseded."""
    _act("resend", delivery_id)


@app.command()
def abandon(delivery_id: DeliveryId) -> None:
    """Give up an open delivery that its target will never take. The next run builds it anew."""
    _act("abandon", delivery_id)


@app.command()
def baseline(
    route_id: RouteId,
    param: Annotated[list[str] | None, typer.Option(metavar="K=V", help="Override a parameter.")] = None,
    company: Annotated[list[str] | None, typer.Option(help="Only this company.")] = None,
    after: Annotated[
        int | None, typer.Option(metavar="ID", help="On a live route, confirm it by the last delivery's id.")
    ] = None,
) -> None:
    """Note as sent all that the next increment would send, and send nothing."""
    from integration_hub.config.definitions import find_enabled
    from integration_hub.orchestration.exports import run_config

    given = pairs_of(param, "--param")
    with load_project() as project:
        find_enabled("export route", route_id, project.definitions.exports)
        config = run_config(project, route_id, "baseline", given, company or [])
        config |= {"by": who()} | ({} if after is None else {"after": after})
        report([(route_id, run_route(project, route_id, config))])


@app.command("events")
def list_events(
    route: OneRoute = None,
    key: Key = None,
    parked: Annotated[bool, typer.Option("--parked", help="Only those that need a person.")] = False,
    limit: Limit = 50,
    as_json: AsJson = False,
) -> None:
    """List the events that export routes received, newest first."""
    from integration_hub.storage.store import events

    with load_project() as project, project.store.reading() as connection:
        status = events.Status.PARKED if parked else None
        found = events.search(connection, route=route, key=_joined(key), status=status, limit=limit)
        _check_route(project, route, found)
    columns = ["id", "route", "company", "received_at", "change", "key", "status", "delivery_id", "reason"]
    print_records([asdict(event) for event in found], columns, as_json)


@app.command()
def retry(route_id: RouteId) -> None:
    """Try a route's parked events again."""
    from integration_hub.config.definitions import find_enabled
    from integration_hub.flows.exports.actions import retry_events

    with load_project() as project:
        find_enabled("export route", route_id, project.definitions.exports)
        print(f"Parked events that wait again: {retry_events(project, route_id, by=who())}.", flush=True)
        report([(route_id, run_route(project, route_id, {"mode": "events"}))])


def _act(action: str, delivery_id: int) -> None:
    from integration_hub.storage.store import deliveries

    with load_project() as project:
        with project.store.reading() as connection:
            route = deliveries.get(connection, delivery_id).route
        report([(route, run_route(project, route, {action: delivery_id, "by": who()}))])


def _record(delivery: Delivery) -> dict[str, Any]:
    return {name: getattr(delivery, name) for name in _SHOWN}


def _joined(key: list[str] | None) -> str | None:
    if not key:
        return None
    from integration_hub.flows.exports.keys import join_key

    return join_key(key)


def _check_route(project: Project, route: str | None, found: list[Any]) -> None:
    """A route that has since been removed keeps its history."""
    from integration_hub.config.definitions import find

    if route and not found:
        find("export route", route, project.definitions.exports)
