"""Decides whether a run's overrides take its payload away from the route's partner."""

from collections.abc import Sequence

from pydantic import TypeAdapter, ValidationError

from integration_hub.config.routes.export_targets import placeholders
from integration_hub.errors import NotAllowedError
from integration_hub.flows.exports import naming
from integration_hub.flows.exports.parameters import COPY_SETTING
from integration_hub.flows.exports.plan import Plan

_NAME_SETTINGS = ("deliver.file", "deliver.date_format", "deliver.subject")


def is_copy_run(plan: Plan, companies: Sequence[str]) -> bool:
    """Return True if the run writes a copy, which records nothing as sent.

    Raises NotAllowedError on an incremental route if the overrides leave open who receives the payload,
    since either guess would lose or double documents.
    """
    if (choice := plan.given.get(COPY_SETTING)) is not None:
        try:
            return TypeAdapter(bool).validate_python(choice)
        except ValidationError:
            raise NotAllowedError(f"{COPY_SETTING} takes true or false, not '{choice}'.") from None
    default_plan = Plan.of(plan.project, plan.route_id, {})
    ambiguous_names = [name for name in _NAME_SETTINGS if name in plan.given]
    if "deliver.folder" in plan.given:
        directories = _resolve_directories(plan, companies)
        # The route's folder with this run's parameters, which may have no defaults.
        route_directories = _resolve_directories(
            Plan.of(plan.project, plan.route_id, plan.parameters), companies
        )
        # Whether `OUT` is `out` depends on the server.
        if set(map(str.casefold, directories)).isdisjoint(map(str.casefold, route_directories)):
            return True
        if directories != route_directories:
            ambiguous_names.append("deliver.folder")
    ambiguous_names += [
        name
        for name in placeholders(plan.route.deliver.place)
        if default_plan.parameters.get(name) not in (None, plan.parameters.get(name))
    ]
    if ambiguous_names and plan.route.incremental:
        raise NotAllowedError(
            f"With {', '.join(ambiguous_names)} overridden, the partner of {plan.route_id} may not receive"
            f" this payload. Add the parameter {COPY_SETTING}=true to record nothing as sent, or"
            f" {COPY_SETTING}=false if the partner does receive it."
        )
    return False


def _resolve_directories(plan: Plan, companies: Sequence[str]) -> list[str]:
    """Return each company's directory. A placeholder without a value stays as it is written."""
    unfilled = {name: f"{{{name}}}" for name in placeholders(plan.route.deliver.folder)}
    return [
        naming.fill(plan.route.deliver.folder, unfilled | plan.bound(company), lambda _, text: text)
        for company in companies
    ]
