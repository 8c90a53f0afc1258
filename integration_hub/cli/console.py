"""Commands for the people who use the console."""

from dataclasses import asdict
from typing import Annotated

import typer

from integration_hub.cli.current import DEMO_DIRECTORY, load_project, project_root, who
from integration_hub.cli.output import AsJson, Limit, note, print_records

app = typer.Typer()


@app.command("sign-in")
def sign_in(
    name: Annotated[str | None, typer.Option(help="Whose it is, for the log of actions.")] = None,
    viewer: Annotated[bool, typer.Option("--viewer", help="It can look, and not act.")] = False,
    url: Annotated[
        str | None, typer.Option(help="Default: console_url, or the console that is running here.")
    ] = None,
) -> None:
    """Print a link that signs in to the console for 12 hours."""
    from integration_hub.project import Project
    from integration_hub.web.address import find_console_url
    from integration_hub.web.console import new_link

    root = project_root()
    # The demo serves a project of its own, below the directory in which it was started.
    if not (url or find_console_url(root)) and find_console_url(root / DEMO_DIRECTORY):
        root /= DEMO_DIRECTORY
    with Project.load(root) as project:
        address = url or project.links.console_url or find_console_url(root)
        if not address:
            note("No console is running on this project. The link is for `ihub serve` on its default port.")
        address = (address or "http://127.0.0.1:8000").rstrip("/")
        holder = f"{name} (link from {who('')})" if name else who("link")
        print(new_link(project, address, holder, "viewer" if viewer else "operator"))


@app.command("actions")
def list_actions(limit: Limit = 50, as_json: AsJson = False) -> None:
    """List who retried, corrected, released or erased what, and when."""
    from integration_hub.storage.store import actions

    with load_project() as project, project.store.reading() as connection:
        found = [asdict(action) for action in actions.search(connection, limit=limit)]
    print_records(found, ["at", "by", "action", "route", "message_id", "delivery_id", "detail"], as_json)
