"""Status and alerts."""

import sqlalchemy as sa
from alembic.operations import Operations

from integration_hub.storage.store.migrations.columns import Id, optional, required


def upgrade(op: Operations) -> None:
    op.create_table(
        "last_runs",
        *required(sa.Text(), "kind", "name", "company", "run_id"),
        *required(sa.DateTime(), "ended_at"),
        *optional(sa.Text(), "error", "fault", "unreachable", "failed_mode", "warning"),
        *optional(sa.DateTime(), "succeeded_at", "redelivered_at", "failing_since", "warned_at"),
        *optional(sa.DateTime(), "held_since", "watermark"),
        *optional(sa.BigInteger(), "rows"),
        sa.PrimaryKeyConstraint("kind", "name", "company"),
    )
    op.create_table(
        "hourly_counts",
        *required(sa.Text(), "log", "route", "status"),
        *required(sa.DateTime(), "hour"),
        *required(sa.BigInteger(), "total"),
        sa.PrimaryKeyConstraint("log", "route", "status", "hour"),
        sqlite_with_rowid=False,
    )
    op.create_table(
        "alerts",
        sa.Column("key", sa.Text, primary_key=True),
        *required(sa.Text(), "subject", "kind", "news"),
        *optional(sa.Text(), "link"),
        *required(sa.DateTime(), "since", "seen_at"),
        *optional(sa.DateTime(), "told_at", "gone_at"),
    )
    op.create_table(
        "notices",
        sa.Column("id", Id, primary_key=True),
        *required(sa.Text(), "channel", "event", "key", "subject", "kind", "text"),
        *optional(sa.Text(), "link"),
        *required(sa.DateTime(), "since", "at"),
        sa.Index("notices_channel", "channel", "id"),
        sqlite_autoincrement=True,
    )
    op.create_table(
        "channels",
        sa.Column("name", sa.Text, primary_key=True),
        *required(sa.DateTime(), "not_before"),
        *optional(sa.Text(), "error"),
        *optional(sa.DateTime(), "failing_since"),
    )
    op.execute(
        "create index messages_finished on messages (finished_at, route, status)"
        " where finished_at is not null"
    )
    op.create_index("deliveries_finished", "deliveries", ["finished_at", "route", "status"])
