"""Recovery from crashes and restores."""

import sqlalchemy as sa
from alembic.operations import Operations

from integration_hub.storage.store.migrations.columns import Id, optional, required


def upgrade(op: Operations) -> None:
    op.create_table(
        "open_attempts",
        sa.Column("route", sa.Text, primary_key=True),
        *required(Id, "last_id"),
        *required(sa.Integer(), "begun", "swellings", "reached"),
        *required(sa.DateTime(), "began_at"),
        *optional(Id, "alone_id"),
    )
    op.create_table(
        "restores",
        sa.Column("at", sa.DateTime, primary_key=True),
        *required(Id, "last_message_id"),
    )
    op.create_table(
        "pauses",
        sa.Column("route", sa.Text, primary_key=True),
        *required(sa.DateTime(), "since"),
        *optional(sa.DateTime(), "resumed_at"),
    )
