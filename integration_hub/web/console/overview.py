"""The state of the whole hub, and the log of what people did."""

from fastapi import APIRouter, Response

from integration_hub.operations import alerts, status
from integration_hub.storage.store import actions
from integration_hub.web.console.fields import PAGE, Id
from integration_hub.web.console.visit import ThisVisit

router = APIRouter()


@router.get("/")
def overview(visit: ThisVisit) -> Response:
    routes = status.route_states(visit.project)
    return visit.page(
        "overview.html",
        causes=[cause for cause in alerts.current(visit.project) if not cause.explained],
        imports=[state for state in routes if state.direction == "import"],
        exports=[state for state in routes if state.direction == "export"],
        datasets=status.dataset_states(visit.project),
    )


@router.get("/actions")
def list_actions(visit: ThisVisit, before: Id | None = None) -> Response:
    with visit.project.store.reading() as connection:
        found = actions.search(connection, before=before, limit=PAGE + 1)
    older = found[PAGE - 1].id if found[PAGE:] else None
    return visit.page("actions.html", actions=found[:PAGE], before=before, older=older)
