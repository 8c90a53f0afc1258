"""Commands that serve a project: the partners' API, the console and Dagster."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from integration_hub.cli.current import load_project, who
from integration_hub.cli.output import note
from integration_hub.cli.stopping import until_stopped

if TYPE_CHECKING:
    from integration_hub.orchestration.server import Server
    from integration_hub.project import Project

app = typer.Typer()

Port = Annotated[
    int | None, typer.Option(min=1, max=65535, help="Dagster's port. Default: 3000, or a free one.")
]


@app.command()
def dev(port: Port = None) -> None:
    """Run Dagster, the console and the partners' API, with triggers on and lasting history."""
    note("Starting Dagster ...")
    with until_stopped(), load_project() as project, serving_all(project, port) as (dagster, _):
        print("Ctrl-C stops them.", flush=True)
        dagster.wait()


@contextmanager
def serving_all(project: Project, port: int | None) -> Iterator[tuple[Server, str]]:
    """Dagster and the web server, each knowing the other's address. Gives Dagster, and the web's address."""
    from integration_hub.config.console import CONSOLE_VARIABLE, DAGSTER_VARIABLE
    from integration_hub.orchestration.server import serve
    from integration_hub.web.console import new_link
    from integration_hub.web.server import serving

    with serving(project) as web, serve(project.root, port, {CONSOLE_VARIABLE: web.url}) as dagster:
        os.environ[DAGSTER_VARIABLE] = dagster.url
        print(f"Dagster is at {dagster.url}/asset-groups")
        print(f"The console is at {new_link(project, web.url, who('link'))}")
        print(f"The API for partners is at {web.url}/docs")
        yield dagster, web.url


@app.command()
def serve(
    # No other port is tried, since partners call this one.
    port: Annotated[int, typer.Option(min=0, max=65535, help="0 takes any free one.")] = 8000,
    host: Annotated[str, typer.Option(help="The address to listen on.")] = "127.0.0.1",
    only: Annotated[Literal["api", "console"] | None, typer.Option(help="Serve just one of them.")] = None,
) -> None:
    """Serve the API that partners call, and the console. Dagster processes what is not processed at once."""
    from integration_hub.config.connections.http import is_exposed
    from integration_hub.web.server import serving

    with until_stopped(), load_project() as project, serving(project, port, host, only) as server:
        if is_exposed(server.url):
            note("Warning: this is plain HTTP, which shows keys and data. Put a proxy with TLS in front.")
        if only != "console":
            _print_endpoints(project, server.url)
        if only != "api":
            print(f"The console is at {_console_address(project, server.url)}")
        print("Ctrl-C stops it.", flush=True)
        server.wait()


def _print_endpoints(project: Project, url: str) -> None:
    from integration_hub.config.routes.receive_http import Endpoint

    for route_id, route in project.definitions.inbound.items():
        for entry in route.receive:
            if route.enabled and isinstance(entry, Endpoint):
                print(
                    f"POST {url}/inbound/{route.connection}/{entry.endpoint}  {route_id}, {entry.processing}"
                )
    print(f"The API is described at {url}/docs")


def _console_address(project: Project, url: str) -> str:
    """A link that signs in is shown only to a person at a terminal, and never left in a server's log."""
    from integration_hub.web.console import new_link

    if os.isatty(1):
        return new_link(project, url, who("link"))
    return f"{url}/console/ (for a link that signs you in: ihub sign-in --url {url})"
