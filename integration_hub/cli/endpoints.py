"""`ihub catalogue endpoints`."""

from collections.abc import Iterator
from contextlib import contextmanager
from enum import StrEnum
from typing import TYPE_CHECKING, Annotated

import typer

from integration_hub.cli.current import who
from integration_hub.cli.erps import Connection, chosen_erp
from integration_hub.cli.output import AsJson, print_records

if TYPE_CHECKING:
    from integration_hub.flows.datasets.catalogue.endpoints import Endpoints
    from integration_hub.operations.endpoints import EndpointEditor

app = typer.Typer(help="Manage the BI Endpoints app's custom endpoints.", no_args_is_help=True)

Name = Annotated[str, typer.Argument(help="The custom endpoint's name.")]
Fields = Annotated[list[str], typer.Argument(help="Fields of its table, by name or number.")]

_UPDATE = "If it is a dataset: ihub catalogue update"


class Kind(StrEnum):
    MASTER = "master"
    TRANSACTIONAL = "transactional"


@contextmanager
def _endpoints(connection: str | None) -> Iterator[Endpoints]:
    from integration_hub.flows.datasets.catalogue.endpoints import Endpoints

    with chosen_erp(connection) as (project, name):
        yield Endpoints(project, name)


@contextmanager
def _editor(connection: str | None) -> Iterator[EndpointEditor]:
    from integration_hub.operations.endpoints import EndpointEditor

    with chosen_erp(connection) as (project, name):
        yield EndpointEditor(project, name, who())


@app.command("list")
def list_endpoints(connection: Connection = None, as_json: AsJson = False) -> None:
    """List the custom endpoints."""
    with _endpoints(connection) as own:
        print_records(own.all(), ["name", "tableName", "category", "published", "description"], as_json)


@app.command()
def show(name: Name, connection: Connection = None, as_json: AsJson = False) -> None:
    """List the fields of its table, and the column that each is in."""
    with _endpoints(connection) as own:
        print_records(
            own.columns(name), ["fieldNo", "fieldName", "fieldType", "primaryKey", "columnNo"], as_json
        )


@app.command()
def create(
    name: Name,
    table: Annotated[str, typer.Option(help="The table's name in Business Central.")],
    kind: Annotated[Kind, typer.Option("--type", case_sensitive=False)] = Kind.MASTER,
    description: str = "",
    connection: Connection = None,
) -> None:
    """Create and publish an endpoint, with its primary key's columns."""
    with _editor(connection) as editor:
        said = editor.create(name, table, kind.value, description)
    print(f"{said} To see its fields: ihub catalogue endpoints show {name}")


@app.command()
def add_columns(name: Name, fields: Fields, connection: Connection = None) -> None:
    """Map more fields, up to 50 in all."""
    with _editor(connection) as editor:
        print(editor.change_columns(name, "add", fields), _UPDATE)


@app.command()
def clear_columns(name: Name, fields: Fields, connection: Connection = None) -> None:
    """Take fields out, other than the primary key's."""
    with _editor(connection) as editor:
        print(editor.change_columns(name, "clear", fields), _UPDATE)


@app.command()
def publish(name: Name, connection: Connection = None) -> None:
    """Put an endpoint into the catalogue."""
    with _editor(connection) as editor:
        print(editor.change(name, "publish"))


@app.command()
def unpublish(name: Name, connection: Connection = None) -> None:
    """Take an endpoint out of the catalogue."""
    with _editor(connection) as editor:
        print(editor.change(name, "unpublish"))


@app.command()
def delete(name: Name, connection: Connection = None) -> None:
    """Delete an endpoint in Business Central."""
    with _editor(connection) as editor:
        print(editor.change(name, "delete"))
