"""The hub's state as Prometheus reads it. Labels hold only ids, never a partner's text."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime

from prometheus_client import generate_latest
from prometheus_client.core import GaugeMetricFamily
from prometheus_client.registry import Collector

from integration_hub.config.alerts import KINDS
from integration_hub.operations import health, status
from integration_hub.project import Project
from integration_hub.storage.store.counts import DELIVERIES, EVENTS, MESSAGES

CONTENT_TYPE = "text/plain; version=0.0.4; charset=utf-8"

Sample = tuple[Sequence[str], float | datetime | None]  # The labels' values, and the value if there is one.


def exposition(project: Project) -> bytes:
    return generate_latest(_Hub(project))


@dataclass
class _Hub(Collector):
    project: Project

    def collect(self) -> Iterator[GaugeMetricFamily]:
        found = health.check(self.project)
        yield _gauge("store_up", "Whether the store answers.", "", [((), found.has_store)])
        kinds = Counter(cause.kind for cause in found.causes)
        yield _gauge("causes", "Causes for an alert that hold.", "kind", (([k], kinds[k]) for k in KINDS))
        # Two faults of one subject would otherwise be the same series twice.
        named = Counter((cause.kind, cause.subject) for cause in found.causes if not cause.explained)
        yield _gauge("alert", "Causes that follow from no other.", "kind subject", named.items())
        if found.has_store:
            yield _gauge("daemon_up", "Whether Dagster's daemon is heard.", "", [((), found.is_working)])
            heard = [((), found.daemon_heard_at)]
            yield _gauge("daemon_heard_timestamp_seconds", "When it was last heard.", "", heard)
            yield from _routes(status.route_states(self.project))
            yield from _datasets(status.dataset_states(self.project))


def _routes(states: Sequence[status.RouteState]) -> Iterator[GaugeMetricFamily]:
    now = datetime.now(UTC)
    text = "All unfinished ones, and those that ended in the last 24 hours."
    for name, direction, log in (("messages", "import", MESSAGES), ("deliveries", "export", DELIVERIES)):
        totals = (
            ((state.route, each), total)
            for state in states
            if state.direction == direction
            for each, total in (dict.fromkeys(log.unfinished, 0) | dict(state.counts)).items()
        )
        yield _gauge(name, text, "route status", totals)
    events = (
        ((state.route, each), state.events.get(each, 0))
        for state in states
        if state.direction == "export"
        for each in EVENTS.unfinished
    )
    yield _gauge("events", "Unfinished events.", "route status", events)
    ages = (([s.route], (now - (s.oldest_waiting or now)).total_seconds()) for s in states)
    yield _gauge("route_backlog_age_seconds", "Of the oldest work that waits.", "route", ages)
    failing = (([s.route], bool(s.last_error)) for s in states)
    yield _gauge("route_failing", "Whether its last run failed.", "route", failing)
    succeeded = (([s.route], s.last_success) for s in states)
    yield _gauge("route_success_timestamp_seconds", "Its last success.", "route", succeeded)
    active = (([s.route], s.last_activity) for s in states)
    yield _gauge("route_activity_timestamp_seconds", "When something last came or went.", "route", active)


def _datasets(states: Sequence[status.DatasetState]) -> Iterator[GaugeMetricFamily]:
    for name, text, values in (
        ("load_timestamp_seconds", "When a load was last applied.", [s.last_load for s in states]),
        ("rows", "Rows after the last load.", [s.rows for s in states]),
        ("held", "Whether a load is held.", [s.held for s in states]),
        ("failing", "Whether its last load failed.", [bool(s.last_error) for s in states]),
    ):
        samples = zip(((state.dataset, state.company) for state in states), values, strict=True)
        yield _gauge(f"dataset_{name}", text, "dataset company", samples)


def _gauge(name: str, text: str, labels: str, samples: Iterable[Sample]) -> GaugeMetricFamily:
    family = GaugeMetricFamily(f"ihub_{name}", text, labels=labels.split())
    for values, value in samples:
        if value is not None:
            family.add_metric(values, value.timestamp() if isinstance(value, datetime) else float(value))
    return family
