"""The tables of status and alerts."""

import sqlalchemy as sa

from integration_hub.storage.store.schema.base import Id, Instant, Prose, metadata
from integration_hub.storage.store.schema.exports import deliveries
from integration_hub.storage.store.schema.imports import messages

# How each route, each company of a dataset and each upkeep job last ran.
last_runs = sa.Table(
    "last_runs",
    metadata,
    sa.Column("kind", sa.Text, primary_key=True),
    sa.Column("name", sa.Text, primary_key=True),
    sa.Column("company", sa.Text, primary_key=True),
    sa.Column("run_id", sa.Text, nullable=False),
    sa.Column("ended_at", Instant, nullable=False),
    sa.Column("succeeded_at", Instant),
    sa.Column("redelivered_at", Instant),
    sa.Column("error", Prose),
    sa.Column("fault", sa.Text),
    sa.Column("unreachable", sa.Text),
    sa.Column("failed_mode", sa.Text),
    sa.Column("failing_since", Instant),
    sa.Column("warning", Prose),
    sa.Column("warned_at", Instant),
    sa.Column("held_since", Instant),
    sa.Column("rows", sa.BigInteger),
    sa.Column("watermark", Instant),
)

# How many messages or deliveries ended in each hour of the last day.
hourly_counts = sa.Table(
    "hourly_counts",
    metadata,
    sa.Column("log", sa.Text, primary_key=True),
    sa.Column("route", sa.Text, primary_key=True),
    sa.Column("status", sa.Text, primary_key=True),
    sa.Column("hour", Instant, primary_key=True),
    sa.Column("total", sa.BigInteger, nullable=False),
    sqlite_with_rowid=False,
)

# Each cause from when it is first seen until its recovery is told.
alerts = sa.Table(
    "alerts",
    metadata,
    sa.Column("key", sa.Text, primary_key=True),
    sa.Column("subject", sa.Text, nullable=False),
    sa.Column("kind", sa.Text, nullable=False),
    sa.Column("link", sa.Text),
    sa.Column("news", sa.Text, nullable=False),
    sa.Column("since", Instant, nullable=False),
    sa.Column("seen_at", Instant, nullable=False),
    sa.Column("told_at", Instant),
    sa.Column("gone_at", Instant),
)

# What each channel has still to be sent.
notices = sa.Table(
    "notices",
    metadata,
    sa.Column("id", Id, primary_key=True),
    sa.Column("channel", sa.Text, nullable=False),
    sa.Column("event", sa.Text, nullable=False),
    sa.Column("key", sa.Text, nullable=False),
    sa.Column("subject", sa.Text, nullable=False),
    sa.Column("kind", sa.Text, nullable=False),
    sa.Column("text", Prose, nullable=False),
    sa.Column("link", sa.Text),
    sa.Column("since", Instant, nullable=False),
    sa.Column("at", Instant, nullable=False),
    sa.Index("notices_channel", "channel", "id"),
    sqlite_autoincrement=True,
)

# When each channel may next be sent to, and why it last failed.
channels = sa.Table(
    "channels",
    metadata,
    sa.Column("name", sa.Text, primary_key=True),
    sa.Column("not_before", Instant, nullable=False),
    sa.Column("error", Prose),
    sa.Column("failing_since", Instant),
)

# Partial, so that storing a message costs nothing more.
_FINISHED = messages.c.finished_at.is_not(None)
sa.Index(
    "messages_finished",
    messages.c.finished_at,
    messages.c.route,
    messages.c.status,
    sqlite_where=_FINISHED,
    postgresql_where=_FINISHED,
)
sa.Index("deliveries_finished", deliveries.c.finished_at, deliveries.c.route, deliveries.c.status)
