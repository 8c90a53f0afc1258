"""`ihub restored` and `ihub resume`."""

from typing import Annotated, Literal

import typer

from integration_hub.cli.current import load_project, who
from integration_hub.cli.output import AsJson, note, print_records, print_table

app = typer.Typer()


@app.command()
def restored() -> None:
    """Make the store safe after restoring it from a backup. Run it before anything else starts."""
    from integration_hub.flows import recovery

    with load_project() as project:
        result = recovery.restored(project, who())
    if result.last_received:
        print("The last message that the store has from each source:")
        print_table(["source", "transport_id", "received_at"], result.last_received)
    print(
        "Have partners send again all that followed it, even if it was sent before that time, and all"
        " from a source that is not listed. What the ERP has already is not doubled."
    )
    if result.paused:
        print(f"Paused: {', '.join(result.paused)}. To see what each needs: ihub resume")


@app.command()
def resume(
    route_id: Annotated[str | None, typer.Argument(metavar="[ROUTE]")] = None,
    doubtful: Annotated[
        Literal["send", "all", "skip"] | None,
        typer.Option(
            help="What may have gone after the backup. send: what differs from the backup goes, so the"
            " partner may get it twice. all: every document goes again, for values that can change back."
            " skip: all that the ERP has now counts as sent, so the partner may lack its latest changes."
        ),
    ] = None,
    counter: Annotated[
        int | None, typer.Option(min=0, max=10**18, help="The highest {counter} that the partner has got.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Resume a route that `ihub restored` paused. Without a route, list those that are paused."""
    from integration_hub.flows import recovery

    if route_id is None and (doubtful or counter is not None):
        raise typer.BadParameter("name the route to resume", param_hint="ROUTE")
    with load_project() as project:
        if route_id is None:
            records = [
                {"route": name, "since": since, "needs": " ".join(recovery.needs(project, name))}
                for name, since in recovery.paused_routes(project).items()
            ]
            print_records(records, ["route", "since", "needs"], as_json)
            return
        recovery.resume(project, route_id, who(), doubtful=doubtful, counter=counter)
    note(f"{route_id} is resumed, and goes on with its next run.")
