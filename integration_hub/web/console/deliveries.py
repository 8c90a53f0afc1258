"""The pages of what was sent: deliveries, the export log, events and test runs."""

import shutil
from contextlib import closing
from typing import Annotated, Any, Literal

from fastapi import APIRouter, Depends, Form, Request, Response

from integration_hub.config.definitions import find_enabled
from integration_hub.errors import HubError, SetupError
from integration_hub.operations.runs import standing_error
from integration_hub.storage.store import actions, deliveries, events, export_runs, payloads, sent
from integration_hub.storage.store.actions import Action
from integration_hub.storage.store.deliveries import Delivery
from integration_hub.storage.store.last_runs import Subject
from integration_hub.storage.store.schema.exports import delivery_payloads
from integration_hub.web.console import runs
from integration_hub.web.console.fields import PAGE, Id, Text, Typed
from integration_hub.web.console.previews import SHOWN, Preview, start_of
from integration_hub.web.console.visit import ThisVisit, Visit, download

router = APIRouter(prefix="/deliveries")

_LATEST = 200  # Rows of a log or of a delivery's documents.
_PARAMETER = "parameter:"


def _page(visit: Visit, name: str, route: str, **values: Any) -> Response:
    routes = sorted(visit.project.definitions.exports)
    return visit.page(f"deliveries/{name}.html", route=route, routes=routes, **values)


@router.get("")
def listing(
    visit: ThisVisit, route: Text = "", status: Text = "", key: Typed = "", before: Id | None = None
) -> Response:
    from integration_hub.flows.exports.keys import join_key

    with visit.project.store.reading() as connection:
        found = deliveries.search(
            connection,
            route=route or None,
            status=status or None,
            key=join_key([key]) if key else None,
            longer_keys=visit.project.definitions.keyed_by_more(1),
            before=before,
            limit=PAGE + 1,
        )
    return _page(
        visit,
        "list",
        route,
        deliveries=found[:PAGE],
        older=found[PAGE - 1].id if found[PAGE:] else None,
        before=before,
        status=status,
        key=key,
        statuses=[each.value for each in deliveries.Status],
    )


@router.get("/log")
def log(visit: ThisVisit, route: Text = "") -> Response:
    with visit.project.store.reading() as connection:
        return _page(visit, "log", route, runs=export_runs.search(connection, route, _LATEST), latest=_LATEST)


@router.get("/events")
def list_events(visit: ThisVisit, route: Text = "", status: Text = "") -> Response:
    with visit.project.store.reading() as connection:
        found = events.search(connection, route=route or None, status=status or None, limit=_LATEST)
    statuses = [each.value for each in events.Status]
    return _page(visit, "events", route, events=found, status=status, statuses=statuses, latest=_LATEST)


@router.post("/events")
def retry_events(visit: ThisVisit, route: Annotated[Text, Form()]) -> Response:
    from integration_hub.flows.exports.actions import retry_events

    find_enabled("export route", route, visit.project.definitions.exports)
    count = retry_events(visit.project, route, by=visit.name)
    return _run(visit, route, {"mode": "events"}, f"Parked events that wait again: {count:,}. ")


@router.get("/test")
def trial_form(visit: ThisVisit, route: Text = "") -> Response:
    return _trial_page(visit, route, {})


async def _typed(request: Request) -> dict[str, str]:
    """The parameters differ by route, so no signature can name them."""
    return {name: value for name, value in (await request.form()).items() if isinstance(value, str)}


@router.post("/test")
def trial_run(
    visit: ThisVisit, route: Annotated[Text, Form()], typed: Annotated[dict[str, str], Depends(_typed)]
) -> Response:
    """It changes nothing, but it reads the ERP with parameters of one's choice, so viewers cannot."""
    from integration_hub.flows.exports.run import try_export

    given = {
        name.removeprefix(_PARAMETER): v for name, v in typed.items() if name.startswith(_PARAMETER) and v
    }
    companies = [typed["company"]] if typed.get("company") else []
    mode = "full" if typed.get("mode") == "full" else "auto"
    with visit.project.store.transaction() as connection:
        actions.record(connection, Action(visit.name, "test", route))
    file = payloads.spool()
    try:
        with (
            visit.project.reopen() as project,
            closing(try_export(project, route, given, mode=mode, companies=companies)) as trials,
        ):
            trial = next(trials)
            shutil.copyfileobj(trial.file, file)
    except HubError as error:
        return _trial_page(visit, route, typed, problem=str(error))
    if "download" in typed:
        return download(file, trial.name)
    with file:
        size = file.tell()
        file.seek(0)
        preview = Preview.of(file.read(SHOWN + 1), trial.encoding)
    return _trial_page(visit, route, typed, trial=trial, size=size, preview=preview)


def _trial_page(visit: Visit, route: str, typed: dict[str, str], **result: Any) -> Response:
    from integration_hub.flows.exports import parameters
    from integration_hub.flows.exports.plan import Plan

    definitions = visit.project.definitions
    if not (route := route or min(definitions.exports, default="")):
        return _page(visit, "test", route)
    plan = Plan.of(visit.project, route, {})
    groups = plan.groups([])
    return _page(
        visit,
        "test",
        route,
        defaults={
            _PARAMETER + name: value for name, value in parameters.declared(definitions, plan.route).items()
        },
        # Each has a payload of its own.
        companies=[company for company, *_ in groups] if len(groups) > 1 else [],
        incremental=bool(plan.route.incremental),
        typed=typed,
        **result,
    )


def _encoding(visit: Visit, delivery: Delivery) -> str:
    from integration_hub.flows.exports.plan import Plan

    is_defined = delivery.route in visit.project.definitions.exports
    return Plan.behind(visit.project, delivery).encoding if is_defined else "utf-8"


@router.get("/{delivery_id:int}")
def show(visit: ThisVisit, delivery_id: Id) -> Response:
    preview, trouble = None, None
    with visit.project.store.reading() as connection:
        delivery = deliveries.get(connection, delivery_id)
        history = actions.search(connection, delivery_id=delivery_id, limit=100)
        try:
            start = start_of(payloads.parts(connection, delivery_payloads, delivery_id))
            preview = Preview.of(start, _encoding(visit, delivery))
        except HubError as error:
            trouble = str(error)
    documents = next(iter(sent.listed(visit.project.store, delivery)), [])
    return visit.page(
        "deliveries/delivery.html",
        delivery=delivery,
        documents=[document for document in documents[:_LATEST] if document.key is not None],
        more=len(documents) > _LATEST,
        history=history,
        error=standing_error(visit.project.store, Subject("route", delivery.route)),
        preview=preview,
        trouble=trouble,
    )


@router.get("/{delivery_id:int}/payload")
def payload(visit: ThisVisit, delivery_id: Id) -> Response:
    file = payloads.spool()
    with visit.project.store.reading() as connection:
        delivery = deliveries.get(connection, delivery_id)
        payloads.copy(connection, delivery_payloads, delivery_id, file)
    return download(file, delivery.name if delivery.kind == "file" else f"delivery-{delivery.id}")


@router.post("/{delivery_id:int}/{action}")
def act(
    visit: ThisVisit, delivery_id: Id, action: Literal["release", "dismiss", "resend", "abandon"]
) -> Response:
    from integration_hub.flows.exports.actions import allowed

    with visit.project.store.reading() as connection:
        delivery = deliveries.get(connection, delivery_id)
    try:
        allowed(delivery, action)  # The run asks again, but its refusal would show only in Dagster.
    except SetupError as error:
        return visit.back(str(error), failed=True)
    return _run(visit, delivery.route, {action: delivery_id, "by": visit.name})


def _run(visit: Visit, route: str, config: dict[str, Any], said: str = "") -> Response:
    try:
        return visit.back(said + runs.start(visit, route, config))
    except HubError as error:
        return visit.back(f"{said}{error}", failed=True)
