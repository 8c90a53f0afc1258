"""`ihub run` for an export route."""

import shutil
import sys
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

from integration_hub.cli.output import note
from integration_hub.cli.runs import report, run_route

if TYPE_CHECKING:
    from integration_hub.project import Project


def run_export(
    project: Project,
    route_id: str,
    *,
    full: bool,
    test: bool,
    parameters: Mapping[str, str],
    companies: Sequence[str],
) -> None:
    mode = "full" if full else "auto"
    if test:
        _print_payloads(project, route_id, mode, parameters, companies)
        return
    from integration_hub.orchestration.exports import run_config

    report(
        [(route_id, run_route(project, route_id, run_config(project, route_id, mode, parameters, companies)))]
    )


def _print_payloads(
    project: Project, route_id: str, mode: str, parameters: Mapping[str, str], companies: Sequence[str]
) -> None:
    from integration_hub.errors import SetupError
    from integration_hub.flows.exports import try_export
    from integration_hub.flows.exports.plan import Plan

    plan = Plan.of(project, route_id, parameters)
    # Files that are joined end to end would not open.
    if len(groups := plan.groups(companies)) > 1 and not plan.route.deliver.each:
        if companies:
            raise SetupError("Each company has its own payload, and a test prints one. Name one company.")
        companies = groups[0]
        note(f"This is the payload of {companies[0]}. For another company's, add --company.")
    for trial in try_export(project, route_id, parameters, mode=mode, companies=companies):
        shutil.copyfileobj(trial.file, sys.stdout.buffer)
        sys.stdout.flush()
        for warning in trial.notes.warnings:
            note(f"Warning: {warning}")
        if trial.notes.skipped:
            note(f"Skipped: {trial.notes.skipped:,}")
