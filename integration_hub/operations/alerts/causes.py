"""The causes for an alert that hold now. Finding them changes nothing."""

import hashlib
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta
from urllib.parse import urlencode
from zoneinfo import ZoneInfo

from integration_hub.config.alerts import KINDS, Kind
from integration_hub.config.definitions import Definitions
from integration_hub.config.expect import Expectation, LoadExpectation
from integration_hub.operations import status
from integration_hub.operations.alerts import heartbeat
from integration_hub.operations.alerts.settings import alert_settings, channel_names
from integration_hub.operations.alerts.silence import overdue_since
from integration_hub.project import Project
from integration_hub.storage.store import alerts, last_runs, restores
from integration_hub.storage.store.counts import Pile
from integration_hub.storage.store.last_runs import LastRun, Subject

_NAMED = 8
# A warning outlasts the clean runs after it by this long, and so does an outage its last failed run.
_LINGERS = timedelta(hours=1)


@dataclass(frozen=True)
class Cause:
    subject: str  # Such as "route orders". It holds only ids from the definitions.
    kind: Kind
    text: str  # May quote a partner or the ERP.
    since: datetime
    page: str = ""  # Of the console, with its query.
    run_id: str | None = None  # The run that has the details.
    explained: bool = False  # It follows from another cause, and gets no alert of its own.
    fault: str = ""  # Tells apart the errors of one subject, or joins those of several.
    news: str = ""  # Changes when there is more to tell.

    @property
    def key(self) -> str:
        return f"{self.kind} {self.fault or self.subject}"

    def as_record(self) -> dict[str, object]:
        return {name: vars(self)[name] for name in ("kind", "subject", "since", "text", "explained")}


def current(project: Project, now: datetime | None = None) -> list[Cause]:
    """The gravest first. Raises if the store cannot be reached."""
    survey = _Survey(project, now or datetime.now(UTC))
    found = (*survey.hub(), *survey.errors(), *survey.results(), *survey.unfinished(), *survey.silences())
    return sorted(found, key=lambda cause: (KINDS.index(cause.kind), cause.subject, cause.since))


def store_cause(error: Exception, since: datetime) -> Cause:
    return Cause("the store", "store", str(error), since)


def expectations(definitions: Definitions) -> dict[Subject, list[Expectation]]:
    found = {
        Subject("route", name): list(route.expect)
        for name, route in definitions.routes.items()
        if route.enabled
    }
    for name, dataset in definitions.datasets.items():
        stated = dataset.expect
        if not stated and dataset.fresh_within:
            stated = (LoadExpectation(every=dataset.fresh_within),)
        for company in definitions.connections[dataset.connection].companies if dataset.enabled else ():
            own = (each for each in stated if company in (each.companies or [company]))
            found[Subject("dataset", name, company)] = list(own)
    return found


class _Survey:
    def __init__(self, project: Project, now: datetime) -> None:
        self._project, self._now = project, now
        self._settings = alert_settings(project)
        self._zone = ZoneInfo(project.definitions.hub.time_zone)
        self._enabled = expectations(project.definitions)
        with project.store.reading() as connection:
            self._beat = heartbeat.quiet_since(connection)
            self._awaited = heartbeat.awaited(connection)
            self._channels = alerts.channel_states(connection)
            self._paused = restores.paused(connection)
            runs = last_runs.find(connection)
        self._runs = {key: run for key, run in runs.items() if key in self._enabled or key.kind == "job"}
        self._is_stopped = bool(self._beat and now - self._beat > self._settings.daemon)
        self._down = {r.unreachable for r in self._runs.values() if r.error and now - r.ended_at < _LINGERS}

    def hub(self) -> Iterator[Cause]:
        if self._beat and self._is_stopped:
            text = (
                f"Nothing has been heard of it since {self._local(self._beat)}. Check that it runs,"
                " that the definitions load, and that the sensor alerts is on."
            )
            yield Cause("the Dagster daemon", "daemon", text, self._beat)
        for name in channel_names(self._project):
            if (state := self._channels.get(name)) and state.failing_since:
                yield Cause(f"channel {name}", "channel", str(state.error), state.failing_since)

    def errors(self) -> Iterator[Cause]:
        faults: dict[str, dict[Subject, LastRun]] = defaultdict(dict)
        for subject, run in sorted(self._runs.items()):
            if run.fault:
                faults[run.fault][subject] = run
        for fault, failed in faults.items():
            last = max(failed.values(), key=lambda run: run.ended_at)
            names, text = list(map(str, failed)), str(last.error)
            name = f"connection {last.unreachable}" if last.unreachable else names[0]
            if len(names) > 1 or last.unreachable:
                more = f"; and {len(names) - _NAMED} more" * (len(names) > _NAMED)
                text = f"{text}\nIt stops: {'; '.join(names[:_NAMED])}{more}."
            if len(names) > 1 and not last.unreachable:
                name += f" and {len(names) - 1} more"
            yield Cause(
                name, "error", text, last.failing_since or last.ended_at, run_id=last.run_id, fault=fault
            )

    def results(self) -> Iterator[Cause]:
        for subject, run in self._runs.items():
            if run.held_since:
                text = (
                    "A load would have removed too many rows, so it was not applied. If that is right, run it"
                    " again with release."
                )
                yield Cause(str(subject), "held", text, run.held_since, run_id=run.run_id)
            if not (run.warning and run.warned_at):
                continue
            if run.warned_at >= (run.succeeded_at or run.warned_at) or self._now - run.warned_at < _LINGERS:
                news = hashlib.sha256(re.sub(r"[\d,]+", "", run.warning).encode()).hexdigest()[:16]
                page = _page("deliveries", subject.name) if subject.kind == "route" else ""
                run_id = run.run_id if run.warned_at == run.ended_at else None
                yield Cause(str(subject), "warning", run.warning, run.warned_at, page, run_id, news=news)
        for route, since in self._paused.items():
            text = (
                "It is paused, since the store came back from a backup. It waits for a person to resume it."
            )
            yield Cause(f"route {route}", "held", text, since, fault=f"paused {route}")

    def unfinished(self) -> Iterator[Cause]:
        found = status.Unfinished.of(self._project)
        waiting: dict[tuple[str, str], list[Pile]] = defaultdict(list)
        for noun, piles in (("message", found.messages), ("event", found.events)):
            for route, own in _by_route(pile for pile in piles if pile.status not in status.WAITING).items():
                yield _open(route, noun, own)
        for pile in found.deliveries:
            if pile.status not in status.WAITING:
                figures = pile.reason or "It is far smaller than the last one."
                text = f"Delivery {pile.newest_id} waits to be released. {figures}"
                yield Cause(f"route {pile.route}", "held", text, pile.oldest, f"deliveries/{pile.newest_id}")
        for page, piles in (("messages", found.messages), ("deliveries", found.deliveries + found.events)):
            for route, own in _by_route(pile for pile in piles if pile.status in status.WAITING).items():
                waiting[page, route] = own
        for (page, route), own in waiting.items():
            oldest, subject = min(pile.oldest for pile in own), Subject("route", route)
            if self._now - oldest > self._settings.backlog:
                text = (
                    f"Waiting: {sum(pile.total for pile in own):,}, the oldest since {self._local(oldest)}."
                )
                query = {"status": "waiting"} if page == "messages" else {}
                cause = Cause(str(subject), "backlog", text, oldest, _page(page, route, **query))
                yield self._placed(cause, subject)

    def silences(self) -> Iterator[Cause]:
        expected = {subject: own for subject, own in self._enabled.items() if own}
        routes = [subject.name for subject in expected if subject.kind == "route"]
        active = status.last_activity(self._project, routes) if routes else {}
        for subject, own in expected.items():
            if subject.kind == "dataset":
                last = run.succeeded_at if (run := self._runs.get(subject)) else None
                what, page = "No load has been applied", ""
            elif subject.name in self._project.definitions.exports:
                last, what, page = active[subject.name], "Nothing has gone", _page("deliveries", subject.name)
            else:
                last, what, page = active[subject.name], "Nothing has come", _page("messages", subject.name)
            if start := last or self._awaited.get(str(subject)):
                times = (overdue_since(each, start, self._now, self._zone, ever=bool(last)) for each in own)
                if due := min(filter(None, times), default=None):
                    text = f"{what} since {self._local(start)}. It was due by {self._local(due)}."
                    yield self._placed(Cause(str(subject), "silence", text, due, page), subject)

    def _placed(self, cause: Cause, subject: Subject) -> Cause:
        """Marks a delay whose reason is known."""
        run, definitions = self._runs.get(subject), self._project.definitions
        own = (definitions.datasets if subject.kind == "dataset" else definitions.routes).get(subject.name)
        used = {getattr(part, "connection", None) for part in (own, getattr(own, "erp", None))} - {None}
        is_switched_off = bool(own and not own.enabled)
        is_stuck = bool(run and (run.error or run.held_since)) or subject.name in self._paused
        return replace(
            cause, explained=self._is_stopped or is_switched_off or is_stuck or bool(used & self._down)
        )

    def _local(self, time: datetime) -> str:
        return f"{time.astimezone(self._zone):%a %Y-%m-%d %H:%M %Z}"


def _open(route: str, noun: str, piles: list[Pile]) -> Cause:
    newest, total = max(piles, key=lambda pile: pile.newest_id), sum(pile.total for pile in piles)
    text = f"{total:,} {noun}s need a person. The newest" if total > 1 else f"One {noun} needs a person. It"
    if noun == "event":
        page = _page("deliveries", route)
    elif total == 1:
        page = f"messages/{newest.newest_id}"
    else:
        page = _page("messages", route, status="open") if route else "messages?status=unassigned"
    return Cause(
        f"route {route}" if route else "messages without a route",
        "open",
        f"{text} is {newest.status}: {newest.reason}",
        min(pile.oldest for pile in piles),
        page,
        news=f"{newest.newest_id:020}",
    )


def _by_route(piles: Iterable[Pile]) -> dict[str, list[Pile]]:
    found = defaultdict(list)
    for pile in piles:
        found[pile.route].append(pile)
    return found


def _page(name: str, route: str, **query: str) -> str:
    return f"{name}?{urlencode({'route': route} | query)}"
