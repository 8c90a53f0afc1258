"""Commands that create and check a project."""

import shutil
from pathlib import Path
from typing import Annotated

import typer

from integration_hub.cli.current import load_project
from integration_hub.cli.output import note, printable
from integration_hub.cli.schemas import write_schemas
from integration_hub.cli.templates import Template, write_template
from integration_hub.errors import SetupError
from integration_hub.example_project import EXAMPLE

app = typer.Typer()

_FOLDERS = ("connections", "mappings", "routes", "datasets", "lookups", "code")
_NEW_FILES = {
    ".env": "# Secrets, and whatever differs between machines. A definition reads one as {env: NAME}.\n",
    ".gitignore": ".env\n.ihub/\n",
}


@app.command()
def init(
    folder: Annotated[Path, typer.Argument(file_okay=False, help="Where to put the project.")] = Path(),
    example: Annotated[bool, typer.Option("--example", help="Start from the demo's definitions.")] = False,
    template: Annotated[Template | None, typer.Option(help="Start from a connection for datasets.")] = None,
    production: Annotated[
        bool,
        typer.Option("--production", help="Add deploy/, also to an existing project, and edit hub.yaml."),
    ] = False,
) -> None:
    """Start a new project. No existing file is overwritten."""
    definitions = folder / "definitions"
    if definitions.exists() and (example or template or not production):
        raise SetupError(f"{definitions} exists already, so this is a project. To check it: ihub check")
    if production and (folder / "deploy").exists():
        raise SetupError(f"{folder / 'deploy'} exists already. Move it aside to have it written anew.")
    if example and template:
        raise typer.BadParameter("choose either --example or --template")
    is_new = not definitions.exists()
    if example:
        shutil.copytree(EXAMPLE / "definitions", definitions)
        (folder / "exchange" / "in").mkdir(parents=True, exist_ok=True)
    for name in _FOLDERS:
        (definitions / name).mkdir(parents=True, exist_ok=True)
    for name in ("definitions/hub.yaml", "dagster.yaml", "workspace.yaml"):
        if not (folder / name).exists():
            shutil.copy(EXAMPLE / name, folder / name)
    (folder / ".env").touch(mode=0o600)
    for name, text in _NEW_FILES.items():
        present = (folder / name).read_bytes().splitlines() if (folder / name).exists() else []
        lines = [line for line in text.encode().splitlines() if line not in present]
        (folder / name).write_bytes(b"\n".join([*present, *lines, b""]))
    first = (
        "ihub sandbox    (in a second terminal)"
        if example
        else "write a connection and a route under definitions/"
    )
    first = write_template(definitions, template) if template else first
    if is_new:
        write_schemas(folder)
        print(f"Created a project in {folder.resolve()}. Next, there:\n  {first}\n  ihub check\n  ihub dev")
    if production:
        from integration_hub.cli.production import write_production

        steps = write_production(folder)
        print(f"Wrote deploy/. hub.yaml now takes its storage from variables. To go live:\n  {steps}")


@app.command()
def check(
    connect: Annotated[bool, typer.Option("--connect", help="Also test each connection.")] = False,
) -> None:
    """Report every problem in the definitions."""
    from integration_hub.config.checks import check_variables
    from integration_hub.config.checks.warnings import warnings

    with load_project() as project:
        unset = check_variables(project.definitions, project.environment)
        for problem in [*unset, *warnings(project.definitions)]:
            note(f"Warning: {problem}")
        # Without --connect, no network is touched and no store is made.
        if connect or project.has_local_store:
            from integration_hub.flows.snapshots import check_characteristics

            check_characteristics(project)
        kinds = ("connections", "mappings", "routes", "datasets")
        sizes = {kind: len(getattr(project.definitions, kind)) for kind in kinds}
        sizes["mappings"] += len(project.definitions.export_mappings)
        counts = ", ".join(f"{kind}: {size}" for kind, size in sizes.items())
        print(f"No problems in the definitions ({counts}).")
        if not connect:
            return
        from integration_hub.flows.connections import check_connections

        failed = False
        for report in check_connections(project):
            if report.failure:
                failed = True
                note(f"{report.connection}: FAILED. {report.failure}")
            else:
                print(printable("\n  ".join([f"{report.connection}: ok", *report.seen])), flush=True)
    if failed:
        raise typer.Exit(1)
