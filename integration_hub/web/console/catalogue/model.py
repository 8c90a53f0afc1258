"""The data model: its boxes and lines, and the layout that everyone shares."""

import json
from collections.abc import Iterator
from typing import Annotated, Any

import sqlalchemy as sa
from fastapi import APIRouter, Form, Response

from integration_hub.config.definitions import find
from integration_hub.storage.store import actions, cursors
from integration_hub.web.console.catalogue.changes import Name
from integration_hub.web.console.catalogue.readings import Erp, Reading, ThisErp
from integration_hub.web.console.visit import ThisVisit, Visit

router = APIRouter(prefix="/model")

Coordinate = Annotated[int, Form(ge=-1_000_000, le=1_000_000)]


@router.get("")
def model(visit: ThisVisit, erp: ThisErp) -> Response:
    reading = erp.reading()
    with visit.project.store.reading() as connection:
        layout = _layout(connection, erp)
    return visit.page(
        "catalogue/model.html",
        erp=erp,
        reading=reading,
        categories=sorted({entry.category for entry in reading.entries.values()}),
        model=json.dumps(
            {"boxes": list(_boxes(visit, erp, reading)), "layout": list(layout.items())},
            separators=(",", ":"),
        ),
    )


@router.post("/move")
def move(visit: ThisVisit, erp: ThisErp, entity: Name, x: Coordinate, y: Coordinate) -> Response:
    """One box, so that a page that was opened earlier cannot put the others back."""
    find("entity set", entity, erp.reading(any_age=True).entries)
    with visit.project.store.lock(_name(erp)) as lease, lease.transaction() as connection:
        cursors.put(connection, _name(erp), json.dumps(_layout(connection, erp) | {entity: [x, y]}))
        # One line in the log stands for a sitting of many drags.
        done = actions.Action(visit.name, "arrange", detail=f"the data model of {erp.name}")
        last = [
            (own.action, own.detail)
            for own in actions.search(connection, limit=1, by=done.by)
            if own.at.date() == done.at.date()
        ]
        if last != [(done.action, done.detail)]:
            actions.record(connection, done)
    return Response(status_code=204)


@router.post("/reset")
def reset(visit: ThisVisit, erp: ThisErp) -> Response:
    with visit.project.store.lock(_name(erp)) as lease, lease.transaction() as connection:
        cursors.put(connection, _name(erp), "{}")
        actions.record(
            connection, actions.Action(visit.name, "reset", detail=f"the data model of {erp.name}")
        )
    return visit.back("The layout is reset, for everyone.")


def _name(erp: Erp) -> str:
    return f"layout/{erp.name}"


def _layout(connection: sa.Connection, erp: Erp) -> dict[str, list[int]]:
    return dict(json.loads(cursors.get(connection, _name(erp)) or "{}"))


def _boxes(visit: Visit, erp: Erp, reading: Reading) -> Iterator[dict[str, Any]]:
    from integration_hub.flows.datasets import catalogue

    datasets = {own.entity: name for name, own in catalogue.datasets_of(visit.project, erp.name).items()}
    children = catalogue.child_tables(visit.project, erp.name)
    for name, entry in sorted(reading.entries.items()):
        dataset = datasets.get(name) or (children.get(name) if entry.inside else None)
        adds = entry.inside or name  # Lines come with their header.
        may_add = visit.may_act and not reading.problem and not dataset and adds not in datasets
        yield {
            "name": name,
            "category": entry.category,
            "description": entry.description,
            "key": entry.key,
            "businessKey": entry.business_key,
            "inside": entry.inside,
            "dataset": dataset,
            "asset": dataset and visit.links.dagster("assets", "datasets", dataset.replace("-", "_")),
            "adds": adds if may_add else None,
            "links": [
                {"owner": link.entity, "key": link.key, "columns": link.columns}
                for link in entry.relationships
                if link.entity in reading.entries
            ],
        }
