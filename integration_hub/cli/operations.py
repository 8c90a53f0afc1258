"""`ihub status`, `alerts`, `retention` and `erase`."""

from dataclasses import asdict
from datetime import UTC, datetime
from typing import Annotated

import typer

from integration_hub.cli.current import load_project, who
from integration_hub.cli.output import AsJson, note, print_json, print_records, print_table, printable
from integration_hub.errors import HubError, SetupError

app = typer.Typer()
alerts = typer.Typer(help="List the causes for an alert, and try the channels.", no_args_is_help=True)

_CAUSE = ["kind", "subject", "since", "text"]
_OUT_OF_REACH = """Erasing does not reach:
- the ERP, the lake's datasets, and what partners were sent;
- files in archive folders, backups, Dagster's run logs, and alerts that have gone;
- file names, transport ids, exports' parameters and the keys of sent documents, which stop duplicates;
- on PostgreSQL, its write-ahead log, and deleted rows until it has vacuumed them."""


@app.command()
def status(as_json: AsJson = False) -> None:
    """Show the state of the hub, of each route and of each dataset."""
    from integration_hub.operations import health
    from integration_hub.operations.status import dataset_states, route_states

    with load_project() as project:
        routes, datasets, found = route_states(project), dataset_states(project), health.check(project)
    causes = [cause.as_record() for cause in found.causes]
    if as_json:
        states = {"routes": list(map(asdict, routes)), "datasets": list(map(asdict, datasets))}
        print_json(
            {"status": found.status, "daemon_heard_at": found.daemon_heard_at, "causes": causes} | states
        )
        return
    heard = found.daemon_heard_at
    print(
        f"Dagster's daemon {f'was last heard at {heard:%Y-%m-%d %H:%M:%S}Z' if heard else 'has not run'}.\n"
    )
    rows = []
    for route in routes:
        counts = [f"{total:,} {name}" for name, total in sorted(route.counts.items())]
        counts += (f"{total:,} {name} events" for name, total in sorted(route.events.items()))
        state = "off" if not route.enabled else "failing" if route.last_error else "on"
        rows.append(
            [route.route or "(none)", state, ", ".join(counts), route.oldest_waiting, route.last_success]
        )
    print_table(
        ["route", "state", "unfinished, and the last 24 hours", "oldest waiting", "last success"], rows
    )
    if datasets:
        print()
        print_records(list(map(asdict, datasets)), ["dataset", "company", "last_load", "rows"], False)
    if causes:
        print()
        print_records(causes, _CAUSE, False)


@alerts.command("list")
def list_causes(as_json: AsJson = False) -> None:
    """List the causes that hold now, the gravest first."""
    from integration_hub.operations import health

    with load_project() as project:
        print_records([cause.as_record() for cause in health.check(project).causes], _CAUSE, as_json)


@alerts.command("test")
def send_test(channel: Annotated[str | None, typer.Argument(help="By default, each.")] = None) -> None:
    """Send a test message."""
    from integration_hub.config.definitions import find
    from integration_hub.operations.alerts.channels import send
    from integration_hub.operations.alerts.settings import channel_names
    from integration_hub.storage.store.alerts import Notice

    now, troubles = datetime.now(UTC), []
    notice = Notice("test", "test", "test", "test", f"{who()} is trying this channel.", None, now, now)
    with load_project() as project:
        if not (names := channel_names(project)):
            raise SetupError("There is no channel. Add one under alerts.channels in definitions/hub.yaml.")
        for name in [find("channel", channel, {name: name for name in names})] if channel else names:
            try:
                trouble = send(project, name, [notice])
            except HubError as error:
                trouble = str(error)
            if trouble:
                troubles.append(trouble)
            else:
                print(f"{printable(name)}: sent")
    if troubles:
        raise SetupError("\n".join(troubles))


@app.command()
def retention(
    test: Annotated[bool, typer.Option("--test", help="Only count what would be removed.")] = False,
) -> None:
    """Remove old payloads, log entries and Dagster runs now, as the scheduled job does."""
    from integration_hub.orchestration import build, upkeep

    with load_project() as project:
        policy = project.definitions.hub.retention
        ages = {"Payloads": policy.payloads, "the log": policy.log_age, "Dagster runs": policy.runs}
        note(
            ", ".join(f"{name}: {f'{age.days} d' if age else 'forever'}" for name, age in ages.items()) + "."
        )
        print(upkeep.execute(project, build.retention_job(project), test=test))


@app.command()
def erase(
    reference: Annotated[str | None, typer.Option(help="A document's reference or key.")] = None,
    text: Annotated[str | None, typer.Option(help="Such as a name or an e-mail address.")] = None,
    yes: Annotated[bool, typer.Option("--yes", help="Do not ask first.")] = False,
    test: Annotated[bool, typer.Option("--test", help="Only show what would be erased.")] = False,
) -> None:
    """Erase every stored payload that holds a reference or a text. It shows them first, and asks."""
    from integration_hub.operations import erasing

    if (reference is None) == (text is None):
        raise typer.BadParameter("give either --reference or --text")
    with load_project() as project:
        found = erasing.find(project, reference=reference, text=text)
        if found.items:
            rows = ([*item[:5], "erase" if item.erasable else "keep: unfinished"] for item in found.items)
            print_table(["kind", "id", "route", "status", "stored", "plan"], rows)
        if found.mentions:
            print(f"Errors, warnings and unsent alerts that quote it: {found.mentions:,}.")
        if reference:
            note("Unreadable payloads, and exports without a key, have no reference. Find them with --text.")
        if found.unsearched:
            more = f" and {len(found.unsearched) - 20:,} more" * (len(found.unsearched) > 20)
            note(f"Not searched, being Parquet, locked or damaged: {', '.join(found.unsearched[:20])}{more}.")
        note(_OUT_OF_REACH)
        if not (found.items or found.mentions):
            print("Nothing holds it.")
            return
        if test:
            return
        if total := found.mentions + sum(item.erasable for item in found.items):
            question = f"Erase {total:,} for good? A payload goes whole, with the other documents in it."
            if not yes:
                typer.confirm(question, abort=True, err=True)
        left = erasing.erase(project, found, by=who()) if total else found.items
    print(f"Erased: {found.mentions + len(found.items) - len(left):,}.")
    if left:
        raise SetupError(
            f"Still unfinished, and kept: {len(left):,}. Finish or cancel them, then erase again."
        )
