"""The actions that write definitions, and tell Dagster of them."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Annotated

from fastapi import APIRouter, Form, Response

from integration_hub.config.definitions import find
from integration_hub.errors import HubError, SetupError
from integration_hub.project import Project
from integration_hub.storage.store import actions
from integration_hub.web.console.catalogue.readings import Erp, Reading, ThisErp
from integration_hub.web.console.visit import ThisVisit, Visit

router = APIRouter()

Name = Annotated[str, Form(max_length=200)]
Description = Annotated[str, Form(max_length=2000)]


def record(visit: Visit, action: str, detail: str) -> None:
    with visit.project.store.transaction() as connection:
        actions.record(connection, actions.Action(visit.name, action, detail=detail))


@router.post("/catalogue/assign")
def assign(
    visit: ThisVisit,
    erp: ThisErp,
    entity: Name,
    id: Name = "",
    name: Name = "",
    description: Description = "",
) -> Response:
    from integration_hub.flows.datasets import catalogue

    reading = erp.sound()
    try:
        with _editing(visit, erp, reading) as project:
            own, loads = catalogue.add(
                project,
                erp.name,
                entity,
                dataset_id=id.strip(),
                name=name.strip(),
                description=description.strip(),
                entries=reading.entries,
            )
    except catalogue.ReadOnlyError as error:
        return visit.page("catalogue/commit.html", files=error.files, then="")
    record(visit, "assign", f"{entity} of {erp.name} as the dataset {own}")
    file = project.definitions.files["dataset", own]
    return _reloaded(visit, f"Wrote {file}, adding these loads: {', '.join(loads)}.")


@router.post("/catalogue/apply")
def apply(visit: ThisVisit, erp: ThisErp) -> Response:
    from integration_hub.flows.datasets import catalogue

    erp.expire()  # It is pressed after an upgrade.
    reading = erp.sound()
    try:
        with _editing(visit, erp, reading) as project:
            changed = ", ".join(catalogue.apply(project, erp.name, reading.entries))
    except catalogue.ReadOnlyError as error:
        return visit.page("catalogue/commit.html", files=error.files, then="")
    if not changed:
        return visit.back("All datasets were up to date.")
    record(visit, "apply", f"the catalogue of {erp.name} to {changed}")
    return _reloaded(visit, f"Refreshed: {changed}.")


@router.post("/catalogue/update")
def update(visit: ThisVisit, erp: ThisErp, dataset: Name) -> Response:
    from integration_hub.flows.datasets import catalogue, rename_columns
    from integration_hub.orchestration import api

    find("dataset", dataset, catalogue.datasets_of(visit.project, erp.name))
    try:
        with _editing(visit, erp, erp.sound()) as project:
            result = catalogue.update(project, dataset)
    except catalogue.ReadOnlyError as error:
        then = "Then run the Dagster job update_datasets, which renames the stored columns."
        return visit.page("catalogue/commit.html", files=error.files, then=then)
    record(visit, "update", f"the columns of the dataset {dataset}")
    done = f"Updated {project.definitions.files['dataset', dataset]}."
    if result.is_other_table:
        return _reloaded(visit, f"{done} The endpoint has changed: {'; '.join(result.changes)}.")

    # Renaming waits for loads and rewrites the table, which is work for a run.
    def launch(url: str) -> None:
        api.reload_definitions(url)
        api.launch(
            url, "update_datasets", {"ops": {"update_datasets_op": {"config": {"datasets": [dataset]}}}}
        )

    if not (trouble := _tell_dagster(visit, launch)):
        return visit.back(f"{done} The Dagster job update_datasets is renaming the stored columns.")
    with project.reopen() as opened:
        renamed = [f"Renamed {old} to {new}." for old, new in rename_columns(opened, dataset).items()]
    return visit.back(" ".join([done, *renamed, trouble]), failed=bool(visit.links.dagster_api))


@contextmanager
def _editing(visit: Visit, erp: Erp, reading: Reading) -> Iterator[Project]:
    """One person at a time, each on the files as the last one left them."""
    with visit.project.store.lock("definitions"):
        visit.project = visit.current.project(look=True)
        if visit.current.problem:
            raise SetupError(f"The definitions do not load. Mend them first. {visit.current.problem}")
        with erp.opened(reading) as project:
            yield project
        visit.project = visit.current.project(look=True)


def _reloaded(visit: Visit, done: str) -> Response:
    from integration_hub.orchestration import api

    trouble = _tell_dagster(visit, api.reload_definitions)
    failed = bool(trouble and visit.links.dagster_api)
    return visit.back(f"{done} {trouble or 'Dagster has reloaded.'}", failed=failed)


def _tell_dagster(visit: Visit, tell: Callable[[str], None]) -> str | None:
    """Returns what is left for the person to do."""
    if not visit.links.dagster_api:
        return "Dagster's address is not in hub.yaml, so reload its definitions yourself."
    try:
        tell(visit.links.dagster_api)
    except HubError as error:
        return f"Reload Dagster's definitions yourself. {error}"
    return None
