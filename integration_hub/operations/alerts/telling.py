"""Turns causes into notices: one when a cause has begun, and one when it has ended."""

from collections.abc import Iterator
from contextlib import suppress
from datetime import UTC, datetime

import sqlalchemy as sa

from integration_hub.config.alerts import Alerts
from integration_hub.errors import SetupError
from integration_hub.operations.alerts import heartbeat
from integration_hub.operations.alerts.causes import Cause, current, expectations
from integration_hub.operations.alerts.settings import alert_settings, channel_names
from integration_hub.project import Project
from integration_hub.storage.store import alerts
from integration_hub.storage.store.alerts import Alert, Notice


def evaluate(project: Project, now: datetime | None = None) -> list[Cause]:
    """Tells the channels what has changed, and returns the causes. Any number of processes may call it."""
    # The causes are found under the lock too, or a slower process would tell of an older state.
    with project.store.lock("alerts") as lease:
        now = now or datetime.now(UTC)
        causes, channels = current(project, now), channel_names(project)
        with lease.transaction() as connection:
            expected = (str(subject) for subject, own in expectations(project.definitions).items() if own)
            heartbeat.note_awaited(connection, expected, now)
            # Without a channel nothing counts as told, so the first to be added hears of all that holds.
            notices = list(_changes(project, connection, causes, now)) if channels else []
            for name in channels:
                alerts.queue(connection, name, (one for one in notices if one.subject != f"channel {name}"))
    if channels:
        from integration_hub.operations.alerts.outbox import send_due

        send_due(project, now)
    return causes


def alert_notice(project: Project, cause: Cause, now: datetime) -> Notice:
    link = None
    with suppress(SetupError):  # An alert without its link is better than none.
        link = cause.run_id and project.links.dagster("runs", cause.run_id)
        link = link or project.links.console(cause.page)
    return Notice("alert", cause.key, cause.subject, cause.kind, cause.text, link, cause.since, now)


def recovery_notice(alert: Alert | Notice, now: datetime) -> Notice:
    return Notice("recovery", alert.key, alert.subject, alert.kind, "", alert.link, alert.since, now)


def _changes(
    project: Project, connection: sa.Connection, causes: list[Cause], now: datetime
) -> Iterator[Notice]:
    settings, seen = alert_settings(project), alerts.seen(connection)
    for cause in causes:
        before = seen.get(cause.key)
        if cause.explained and not (before and before.told_at):
            continue
        seen.pop(cause.key, None)
        notice = alert_notice(project, cause, now)
        alert = before or Alert(cause.key, cause.subject, cause.kind, notice.link, "", cause.since, now)
        alert = alert._replace(gone_at=None)
        if _is_due(settings, cause, alert, now):
            alert = alert._replace(subject=cause.subject, link=notice.link, news=cause.news, told_at=now)
            yield notice
        if alert != before:
            alerts.put(connection, alert)
    for alert in seen.values():
        if not alert.told_at:
            alerts.forget(connection, alert.key)
        elif now - (alert.gone_at or now) >= settings.after:
            alerts.forget(connection, alert.key)
            yield recovery_notice(alert, alert.gone_at or now)
        elif not alert.gone_at:
            alerts.put(connection, alert._replace(gone_at=now))


def _is_due(settings: Alerts, cause: Cause, alert: Alert, now: datetime) -> bool:
    if not alert.told_at:
        return now - alert.seen_at >= settings.after
    # One order that nobody cancels must not hide all that are parked after it. Mending one is no news.
    has_news = cause.news > alert.news if cause.kind == "open" else cause.news != alert.news
    return has_news and now - alert.told_at >= settings.again
