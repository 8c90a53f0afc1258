"""The commands that production's services run: Dagster's daemon, its web server, and workers."""

import os
import sys
from pathlib import Path
from typing import Annotated, NoReturn

import typer

from integration_hub.cli.current import load_project

app = typer.Typer()

Check = Annotated[bool, typer.Option("--check", help="Start none, and exit 1 unless a running one is well.")]


@app.command()
def worker(
    concurrency: Annotated[int, typer.Option(min=1, help="Runs at once.")] = 5,
    name: Annotated[str, typer.Option(help="Tells the workers of one machine apart.")] = "worker",
    check: Check = False,
) -> None:
    """Execute the runs that the daemon sends through Redis."""
    from integration_hub.orchestration import workers

    with load_project() as project:
        if check:
            workers.check(project, name)
        else:
            raise typer.Exit(workers.work(project, concurrency, name))


@app.command()
def daemon(check: Check = False) -> None:
    """Run Dagster's daemon alone: sensors, schedules and the queue. Run only one."""
    from integration_hub.orchestration.programs import MODULE

    root = load_project().root
    os.environ.setdefault("DAGSTER_DAEMON_HEARTBEAT_TOLERANCE", "120")  # Dagster's own is half an hour.
    _become(root, MODULE, "daemon", *(["liveness-check"] if check else ["run", "-w", _workspace(root)]))


@app.command()
def webserver(
    port: Annotated[int, typer.Option(min=1, max=65535)] = 3000,
    host: Annotated[str, typer.Option(help="The address to listen on. It has no sign-in.")] = "127.0.0.1",
) -> None:
    """Run Dagster's web server alone."""
    root = load_project().root
    _become(root, "dagster_webserver", "-w", _workspace(root), "-h", host, "-p", str(port))


def _workspace(root: Path) -> str:
    from integration_hub.orchestration.instance import project_file

    return str(project_file(root, "workspace.yaml"))


def _become(root: Path, module: str, *arguments: str) -> NoReturn:
    """Replaces this process, so that the service manager's signals reach Dagster itself."""
    from integration_hub.orchestration.instance import open_instance, prepare_home, process_variables

    open_instance(root).dispose()  # Makes the tables, or names what is wrong with the settings.
    os.environ.update(process_variables(root))
    os.chdir(prepare_home(root))
    os.execv(sys.executable, [sys.executable, "-m", module, *arguments])
