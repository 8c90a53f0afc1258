"""`ihub schemas`: what editors need to complete and check the definitions."""

import json
from pathlib import Path

import typer

from integration_hub.cli.current import project_root

app = typer.Typer()


@app.command()
def schemas() -> None:
    """Write the definitions' JSON Schemas to schemas/, for editors. Run it after an upgrade."""
    from integration_hub.config.loader import require_project

    write_schemas(root := require_project(project_root().resolve()))
    print(f"Wrote {root / 'schemas'}.")


def write_schemas(root: Path) -> None:
    """Also tells Visual Studio Code of them, unless the project has settings for it already."""
    from integration_hub.config.schema import KINDS, json_schema

    (root / "schemas").mkdir(exist_ok=True)
    for kind in KINDS:
        (root / "schemas" / f"{kind}.json").write_text(json.dumps(json_schema(kind), indent=1) + "\n")
    files = {
        f"./schemas/{kind}.json": "definitions/hub.yaml"
        if kind == "hub"
        else f"definitions/{kind}s/**/*.y*ml"
        for kind in KINDS
    }
    if not (settings := root / ".vscode" / "settings.json").exists():
        settings.parent.mkdir(exist_ok=True)
        settings.write_text(json.dumps({"yaml.schemas": files}, indent=2) + "\n")
