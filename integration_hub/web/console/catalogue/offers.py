"""The catalogue's list, and the dialogs of one entry."""

from typing import Annotated

from fastapi import APIRouter, Query, Response

from integration_hub.errors import HubError
from integration_hub.web.console.catalogue.changes import Name, record
from integration_hub.web.console.catalogue.readings import ThisErp
from integration_hub.web.console.visit import ThisVisit
from integration_hub.wording import counted

router = APIRouter()

_MOST_ROWS = 300  # Finance & Operations has thousands of entity sets.
_MOST_CHARACTERS = 200  # Of a cell in a preview.


@router.get("/catalogue")
def listing(
    visit: ThisVisit,
    erp: ThisErp,
    category: str = "",
    search: Annotated[str, Query(max_length=200)] = "",
    typing: bool = False,
) -> Response:
    """While someone is `typing` in the search box, the ERP is not asked."""
    from integration_hub.flows.datasets import catalogue

    reading, outdated = erp.reading(any_age=typing), {}
    if reading.is_app and not (reading.problem or reading.under_way or typing):
        try:
            with erp.opened(reading) as project:
                outdated = catalogue.outdated(project, erp.name)
        except HubError as error:
            reading = erp.note_failure(error)
    categories = sorted({entry.category for entry in reading.entries.values()})
    offers = catalogue.offers(visit.project, erp.name, reading.entries, search=search)
    offers = [offer for offer in offers if category in ("", offer.entry.category)]
    return visit.page(
        "catalogue/list.html",
        erp=erp,
        reading=reading,
        outdated=outdated,
        categories=categories,
        category=category,
        search=search,
        offers=offers[:_MOST_ROWS],
        count=len(offers),
    )


@router.post("/catalogue/read")
def read_again(visit: ThisVisit, erp: ThisErp) -> Response:
    erp.expire()
    reading = erp.reading(patient=True)
    if reading.problem:  # The page's own banner says why.
        return visit.back(f"{erp.name} still cannot be read.", failed=True)
    return visit.back(f"{erp.name} publishes {counted(len(reading.entries), 'entity set')}.")


@router.get("/catalogue/assign")
def assign_dialog(visit: ThisVisit, erp: ThisErp, entity: str) -> Response:
    from integration_hub.flows.datasets import catalogue
    from integration_hub.flows.datasets.catalogue.listing import possible_loads, readable

    entry = readable(erp.sound(any_age=True).entries, entity)
    own = catalogue.default_id(visit.project, erp.name, entity)
    existing = visit.project.definitions.datasets.get(own)
    loads = [mode for mode in possible_loads(entry) if not existing or mode not in existing.loads]
    return visit.page("catalogue/assign.html", erp=erp, entry=entry, id=own, existing=existing, loads=loads)


# A POST, which viewers cannot send: it shows any rows that the hub's credentials can read.
@router.post("/catalogue/preview")
def preview(visit: ThisVisit, erp: ThisErp, entity: Name) -> Response:
    from integration_hub.flows.datasets import catalogue

    def cell(value: object) -> str | None:
        if value is None:
            return None
        text = str(value).lower() if isinstance(value, bool) else str(catalogue.trimmed(value))
        return text[:_MOST_CHARACTERS] + "…" * (len(text) > _MOST_CHARACTERS)

    reading = erp.sound()
    with erp.opened(reading) as project:
        table = catalogue.preview(project, erp.name, entity, reading.entries)
    record(visit, "preview", f"{entity} of {erp.name}")
    return visit.page(
        "catalogue/preview.html",
        entity=entity,
        company=min(project.definitions.connections[erp.name].companies, key=str.casefold),
        columns=table.column_names,
        rows=[list(map(cell, row.values())) for row in table.to_pylist()],
    )
