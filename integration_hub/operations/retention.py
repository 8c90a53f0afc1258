"""Applies the retention policy to the store. It can be stopped at any point and run again."""

from collections.abc import Iterator
from datetime import datetime

from integration_hub.operations.alerts.settings import channel_names
from integration_hub.project import Project
from integration_hub.storage.store import expiry, payloads


def apply(project: Project, now: datetime, *, test: bool = False) -> dict[str, int]:
    """How many of each thing were removed, or with `test` would be."""
    store = project.store
    removed = {rule.name: rule.count(store) if test else rule.apply(store) for rule in _rules(project, now)}
    return removed if test else removed | {"payload files": payloads.sweep(store)}


def _rules(project: Project, now: datetime) -> Iterator[expiry.Rule]:
    policy = project.definitions.hub.retention
    if policy.payloads:
        yield from expiry.payload_rules(now - policy.payloads)
    if policy.log_age:
        yield from expiry.log_rules(now - policy.log_age)
    yield from expiry.upkeep_rules(now, channel_names(project))
