"""The state of each route and dataset, from the store alone."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from datetime import UTC, datetime

from integration_hub.project import Project
from integration_hub.storage.store import counts, deliveries, last_runs
from integration_hub.storage.store.counts import DELIVERIES, EVENTS, MESSAGES, Pile
from integration_hub.storage.store.last_runs import Subject
from integration_hub.storage.store.messages import Status

WAITING = (Status.WAITING, *deliveries.OPEN)  # Of a message, an event or a delivery.


@dataclass(frozen=True)
class RouteState:
    route: str  # Empty for the messages that no route claims.
    direction: str  # import or export.
    enabled: bool  # False also where only unfinished work is left of a route.
    # Of messages or deliveries, by status: all unfinished ones, and those that ended in the last 24 hours.
    counts: Mapping[str, int]
    events: Mapping[str, int]  # An export's waiting and parked ones.
    oldest_waiting: datetime | None
    last_activity: datetime | None  # When a message last came, or a delivery last went.
    last_success: datetime | None  # Of a run, or of a message that needed none.
    last_error: str | None  # Until a run has made up for it.
    last_run_id: str | None


@dataclass(frozen=True)
class DatasetState:
    dataset: str
    company: str
    enabled: bool
    last_load: datetime | None  # The last that was applied.
    watermark: datetime | None
    rows: int | None
    held: bool
    last_error: str | None
    last_run_id: str | None


@dataclass(frozen=True)
class Unfinished:
    messages: list[Pile]
    deliveries: list[Pile]
    events: list[Pile]

    @classmethod
    def of(cls, project: Project) -> Unfinished:
        with project.store.reading() as connection:
            return cls(
                counts.piles(connection, MESSAGES),
                counts.piles(connection, DELIVERIES),
                counts.piles(connection, EVENTS, list(project.definitions.exports)),
            )


def route_states(project: Project) -> list[RouteState]:
    """Every route in the order of its id, and any other that still has unfinished work."""
    routes, store, now = project.definitions.routes, project.store, datetime.now(UTC)
    unfinished = Unfinished.of(project)
    totals: dict[str, dict[str, int]] = defaultdict(dict)
    events: dict[str, dict[str, int]] = defaultdict(dict)
    waiting: dict[str, list[datetime]] = defaultdict(list)
    for log in (MESSAGES, DELIVERIES):
        for (name, status), total in counts.finished(store, log, now).items():
            totals[name][status] = total
    for piles, target in ((unfinished.messages + unfinished.deliveries, totals), (unfinished.events, events)):
        for pile in piles:
            target[pile.route][pile.status] = pile.total
            waiting[pile.route] += [pile.oldest] * (pile.status in WAITING)
    with store.reading() as connection:
        runs, inbound = last_runs.find(connection, kind="route"), project.definitions.inbound
        done = [
            counts.latest(connection, MESSAGES, inbound, "finished_at", status)
            for status in (Status.DONE, Status.DISPATCHED)
        ]
    active = last_activity(project, routes)
    directions = (
        {pile.route: "import" for pile in unfinished.messages}
        | {pile.route: "export" for pile in unfinished.deliveries}
        | {name: route.direction for name, route in routes.items()}
    )
    states = []
    for name, direction in sorted(directions.items()):
        run = runs.get(Subject("route", name))
        states.append(
            RouteState(
                route=name,
                direction=direction,
                enabled=name in routes and routes[name].enabled,
                counts=totals[name],
                events=events[name],
                oldest_waiting=min(waiting[name], default=None),
                last_activity=active.get(name),
                last_success=_newest(run.succeeded_at if run else None, *(each.get(name) for each in done)),
                last_error=run.error if run else None,
                last_run_id=run.run_id if run else None,
            )
        )
    return states


def keep_counted(project: Project) -> None:
    """So that the first person to look after a busy day does not wait for its messages to be counted."""
    for log in (MESSAGES, DELIVERIES):
        counts.finished(project.store, log, datetime.now(UTC))


def last_activity(project: Project, routes: Iterable[str]) -> dict[str, datetime | None]:
    """When each route last received or sent something."""
    names, exports = set(routes), project.definitions.exports.keys()
    with project.store.reading() as connection:
        runs = last_runs.find(connection, kind="route")
        times: list[Mapping[str, datetime | None]] = [
            {subject.name: run.redelivered_at for subject, run in runs.items()},
            counts.latest(connection, MESSAGES, names - exports, "received_at"),
            *(
                counts.latest(connection, DELIVERIES, names & exports, "finished_at", status)
                for status in deliveries.SENT
            ),
        ]
    return {name: _newest(*(each.get(name) for each in times)) for name in names}


def dataset_states(project: Project) -> list[DatasetState]:
    """One for each enabled company of each dataset."""
    definitions = project.definitions
    with project.store.reading() as connection:
        runs = last_runs.find(connection, kind="dataset")
    states = []
    for name, dataset in sorted(definitions.datasets.items()):
        for company in definitions.connections[dataset.connection].companies:
            run = runs.get(Subject("dataset", name, company))
            states.append(
                DatasetState(
                    dataset=name,
                    company=company,
                    enabled=dataset.enabled,
                    last_load=run.succeeded_at if run else None,
                    watermark=run.watermark if run else None,
                    rows=run.rows if run else None,
                    held=bool(run and run.held_since),
                    last_error=run.error if run else None,
                    last_run_id=run.run_id if run else None,
                )
            )
    return states


def _newest(*times: datetime | None) -> datetime | None:
    return max(filter(None, times), default=None)
