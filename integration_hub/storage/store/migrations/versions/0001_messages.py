"""Locks, snapshots, messages and documents."""

import sqlalchemy as sa
from alembic.operations import Operations

from integration_hub.storage.store.migrations.columns import Id, create_payload_table, optional, required


def upgrade(op: Operations) -> None:
    op.create_table(
        "locks", sa.Column("name", sa.Text, primary_key=True), *required(sa.BigInteger(), "fence")
    )
    op.create_table("cursors", sa.Column("name", sa.Text, primary_key=True), *required(sa.Text(), "value"))
    op.create_table(
        "snapshots",
        sa.Column("id", Id, primary_key=True),
        *required(sa.Text(), "route", "checksum"),
        *required(sa.JSON(), "characteristics", "files"),
        *required(sa.DateTime(), "created_at"),
        sa.Index("snapshots_route", "route", "id"),
        sqlite_autoincrement=True,
    )
    op.create_table(
        "messages",
        sa.Column("id", Id, primary_key=True),
        *required(sa.Text(), "route", "source", "transport_id", "partner", "company", "checksum", "status"),
        *required(sa.Integer(), "edition", "attempts"),
        *required(sa.BigInteger(), "size"),
        *required(sa.JSON(), "properties"),
        *required(sa.Boolean(), "released"),
        *required(sa.DateTime(), "received_at"),
        *optional(sa.Text(), "transport_version", "assigned_by", "reason", "cause", "run_id"),
        *optional(sa.DateTime(), "not_before", "finished_at"),
        *optional(Id, "parent_id", "snapshot_id"),
        sa.UniqueConstraint("source", "transport_id", "edition", name="messages_transport"),
        sa.Index("messages_status", "status", "route", "id"),
        sa.Index("messages_route", "route", "id"),
        sa.Index("messages_parent", "parent_id"),
        sqlite_autoincrement=True,
    )
    create_payload_table(op, "message_payloads", "messages")
    op.create_table(
        "outcomes",
        sa.Column("message_id", Id, sa.ForeignKey("messages.id", ondelete="CASCADE"), primary_key=True),
        sa.Column("position", sa.Integer, primary_key=True),
        *required(sa.Text(), "status"),
        *optional(sa.Text(), "reference", "reason", "cause", "erp_number"),
        sa.Index("outcomes_reference", sa.text("lower(reference)")),
    )
    op.create_table(
        "staged",
        sa.Column("message_id", Id, sa.ForeignKey("messages.id", ondelete="CASCADE"), primary_key=True),
        sa.Column("stage", sa.Integer, primary_key=True),
        sa.Column("position", sa.Integer, primary_key=True),
        *required(sa.Text(), "mapping", "content"),
    )
    op.create_table(
        "documents",
        sa.Column("identity", sa.Text, primary_key=True),
        *required(sa.Text(), "route", "key", "loose_key", "checksum", "filled"),
        *required(sa.Boolean(), "applied"),
        *required(Id, "message_id"),
        *required(sa.Integer(), "position"),
        *required(sa.BigInteger(), "receipt_order"),
        *optional(sa.Text(), "version", "erp_number", "action"),
        *optional(sa.DateTime(), "unknown_since"),
        sa.Index("documents_loose_key", "loose_key"),
        sa.Index("documents_place", "message_id", "position"),
    )
