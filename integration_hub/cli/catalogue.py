"""`ihub catalogue`."""

from enum import StrEnum
from typing import TYPE_CHECKING, Annotated

import typer

from integration_hub.cli import endpoints
from integration_hub.cli.current import load_project
from integration_hub.cli.erps import Connection, chosen_erp
from integration_hub.cli.output import AsJson, note, print_json, print_records, printable

if TYPE_CHECKING:
    from integration_hub.config.dataset import Mode

app = typer.Typer(help="Turn an ERP's entity sets into datasets.", no_args_is_help=True)
app.add_typer(endpoints.app, name="endpoints")

Entity = Annotated[str, typer.Argument(help="An entity set, as the catalogue lists it.")]


class Load(StrEnum):
    FULL = "full"
    INCREMENTAL = "incremental"
    DELETE = "delete"


@app.command("list")
def list_entries(
    connection: Connection = None,
    category: Annotated[str, typer.Option(help="Such as master or transactional.")] = "",
    search: Annotated[str, typer.Option(help="Words in the name, table, key or description.")] = "",
    saved: Annotated[bool, typer.Option("--saved", help="As last read, without asking the ERP.")] = False,
    as_json: AsJson = False,
) -> None:
    """List the entity sets that are not datasets yet."""
    import msgspec

    from integration_hub.flows.datasets import catalogue

    with chosen_erp(connection) as (project, name):
        offers = catalogue.offers(project, name, catalogue.read(project, name, saved=saved), category, search)
        for dataset, own in ({} if saved else catalogue.outdated(project, name)).items():
            note(f"Warning: dataset '{dataset}': {own.reason}{' Run: ihub catalogue update' * own.updatable}")
    if as_json:
        print_json(
            [
                msgspec.to_builtins(own.entry) | {"partial": own.partial, "missing": own.missing}
                for own in offers
            ]
        )
        return
    records = []
    for offer in offers:
        entry = offer.entry
        notes = [f"partial: no {' or '.join(offer.missing)} load."] * offer.partial
        if entry.inside or entry.no_feed:
            notes.append(
                f"comes with {entry.inside}." if entry.inside else f"no delete feed: {entry.no_feed}"
            )
        key = ", ".join(entry.business_key or entry.key)
        records.append(msgspec.structs.asdict(entry) | {"business key": key, "notes": " ".join(notes)})
    print_records(records, ["name", "table", "category", "business key", "description", "notes"], False)


@app.command()
def preview(entity: Entity, connection: Connection = None, as_json: AsJson = False) -> None:
    """Show an entity set's first 20 rows."""
    from integration_hub.flows.datasets import catalogue

    with chosen_erp(connection) as (project, name):
        rows = catalogue.preview(project, name, entity)
    records = [
        {column: catalogue.trimmed(value) for column, value in row.items()} for row in rows.to_pylist()
    ]
    print_records(records, rows.column_names, as_json)


@app.command()
def add(
    entity: Entity,
    connection: Connection = None,
    dataset_id: Annotated[str | None, typer.Option("--id", help="The name of its file and table.")] = None,
    name: Annotated[str | None, typer.Option(help="Default: the entity set's.")] = None,
    description: Annotated[str | None, typer.Option(help="Default: the catalogue's.")] = None,
    load: Annotated[Load | None, typer.Option(help="Set up the loads only as far as this one.")] = None,
) -> None:
    """Write a dataset's definition, or add the loads that it lacks."""
    from integration_hub.flows.datasets import catalogue

    with chosen_erp(connection) as (project, erp):
        loads: list[Mode] = [load.value] if load else []
        own, added = catalogue.add(
            project, erp, entity, dataset_id=dataset_id, name=name, description=description, loads=loads
        )
        file = project.definitions.files["dataset", own]
        if not load and not project.definitions.datasets[own].modified:
            note(f"{entity} has no modified stamp, so it gets full loads only.")
    print(f"Wrote {file}, adding these loads: {', '.join(added)}. Next: ihub load {own}")


@app.command()
def apply(connection: Connection = None) -> None:
    """Refresh the datasets' relationships and descriptions. Your own text is kept."""
    from integration_hub.flows.datasets import catalogue

    with chosen_erp(connection) as (project, name):
        changed = catalogue.apply(project, name)
    print(f"Refreshed: {', '.join(changed)}." if changed else "All datasets were up to date.")


@app.command()
def update(dataset: Annotated[list[str] | None, typer.Argument(help="Default: all.")] = None) -> None:
    """Follow a custom endpoint's changed columns, and rename the stored ones."""
    from integration_hub.orchestration import dataset_jobs

    with load_project() as project:
        print(printable(dataset_jobs.execute(project, dataset_jobs.update_job(project), dataset or [])))
