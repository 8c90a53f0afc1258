"""The dialog that manages the BI Endpoints app's custom endpoints."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Annotated, Literal
from urllib.parse import urlencode

from fastapi import APIRouter, Form, Response

from integration_hub.errors import SetupError
from integration_hub.web.console.catalogue.changes import Description, Name
from integration_hub.web.console.catalogue.readings import Erp, ThisErp
from integration_hub.web.console.visit import ThisVisit, Visit

if TYPE_CHECKING:
    from integration_hub.flows.datasets.catalogue.endpoints import Endpoints
    from integration_hub.operations.endpoints import EndpointEditor

router = APIRouter(prefix="/catalogue/endpoints")


@contextmanager
def _endpoints(erp: Erp) -> Iterator[Endpoints]:
    from integration_hub.flows.datasets.catalogue.endpoints import Endpoints

    # The app's own entity sets are all that is needed of `$metadata`, and they stay the same.
    with erp.opened(erp.sound(any_age=True)) as project:
        yield Endpoints(project, erp.name)


@contextmanager
def _editor(visit: Visit, erp: Erp) -> Iterator[EndpointEditor]:
    from integration_hub.operations.endpoints import EndpointEditor

    with erp.opened(erp.sound(any_age=True)) as project:
        yield EndpointEditor(project, erp.name, visit.name)


def _page(erp: Erp, name: str = "") -> str:
    query = {"connection": erp.name} | ({"name": name} if name else {})
    return f"{router.prefix}{'/columns' if name else ''}?{urlencode(query)}"


@router.get("")
def listing(visit: ThisVisit, erp: ThisErp) -> Response:
    with _endpoints(erp) as endpoints:
        return visit.page("catalogue/endpoints.html", erp=erp, endpoints=endpoints.all())


@router.get("/new")
def new(visit: ThisVisit, erp: ThisErp) -> Response:
    with _endpoints(erp) as endpoints:
        return visit.page("catalogue/new_endpoint.html", erp=erp, tables=endpoints.tables())


@router.post("/new")
def create(
    visit: ThisVisit,
    erp: ThisErp,
    table: Name,
    name: Name,
    kind: Annotated[Literal["master", "transactional"], Form()],
    description: Description = "",
) -> Response:
    name = name.strip()
    with _editor(visit, erp) as editor:
        said = editor.create(name, table.strip(), kind, description.strip())
    erp.expire()
    return visit.back(f"{said} Now add its columns.", _page(erp, name))


@router.get("/columns")
def columns(visit: ThisVisit, erp: ThisErp, name: str) -> Response:
    from integration_hub.flows.datasets.catalogue.endpoints import MOST_COLUMNS

    with _endpoints(erp) as endpoints:
        fields = endpoints.columns(name)
    return visit.page("catalogue/columns.html", erp=erp, name=name, fields=fields, most=MOST_COLUMNS)


@router.post("/columns")
def change_columns(
    visit: ThisVisit,
    erp: ThisErp,
    name: Name,
    action: Annotated[Literal["add", "clear"], Form()],
    field: Annotated[list[str] | None, Form()] = None,
) -> Response:
    if not field:
        raise SetupError("Tick at least one field.")
    with _editor(visit, erp) as editor:
        said = editor.change_columns(name, action, field)
    return visit.back(f"{said} If it is a dataset, the catalogue offers Update.", _page(erp, name))


@router.post("")
def change(
    visit: ThisVisit,
    erp: ThisErp,
    name: Name,
    action: Annotated[Literal["publish", "unpublish", "delete"], Form()],
) -> Response:
    with _editor(visit, erp) as editor:
        said = editor.change(name, action)
    erp.expire()
    return visit.back(said, _page(erp))
