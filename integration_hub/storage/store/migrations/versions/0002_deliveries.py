"""Deliveries, with their documents, runs and events."""

import sqlalchemy as sa
from alembic.operations import Operations

from integration_hub.storage.store.migrations.columns import Id, create_payload_table, optional, required


def upgrade(op: Operations) -> None:
    op.create_table(
        "export_runs",
        sa.Column("id", Id, primary_key=True),
        *required(sa.Text(), "route", "mode", "status"),
        *required(sa.BigInteger(), "lines", "skipped"),
        *optional(sa.Text(), "target", "checksum", "message", "run_id"),
        *required(sa.DateTime(), "started_at"),
        *optional(sa.DateTime(), "finished_at"),
        sa.Index("export_runs_route", "route", "status"),
        sqlite_autoincrement=True,
    )
    op.create_table(
        "deliveries",
        sa.Column("id", Id, primary_key=True),
        *required(sa.Text(), "route", "company", "mode", "status", "kind", "connection", "place", "name"),
        *required(sa.Text(), "wanted_name", "token", "parameters", "definition", "content_type", "checksum"),
        *required(sa.Boolean(), "overwrite", "each", "deletes", "unmarked"),
        *required(sa.BigInteger(), "counter", "lines", "size"),
        *required(sa.DateTime(), "created_at"),
        *optional(sa.DateTime(), "finished_at"),
        *optional(sa.Text(), "reason", "run_id"),
        sa.Index("deliveries_route", "route", "status", "id"),
        sa.Index("deliveries_unmarked", "route", "unmarked"),
        sa.Index("deliveries_counter", "route", "counter"),
        sa.Index("deliveries_name", "wanted_name"),
        sqlite_autoincrement=True,
    )
    create_payload_table(op, "delivery_payloads", "deliveries")
    op.create_table(
        "delivery_documents",
        sa.Column("delivery_id", Id, sa.ForeignKey("deliveries.id", ondelete="CASCADE")),
        *required(sa.Integer(), "number"),
        *required(sa.Text(), "company"),
        *optional(sa.Text(), "key", "fields", "partner_id", "refusal"),
        *optional(sa.BigInteger(), "digest", "start", "size"),
        *optional(sa.DateTime(), "sent_at"),
        sa.PrimaryKeyConstraint("delivery_id", "number"),
        sa.Index("delivery_documents_key", "key"),
        sqlite_with_rowid=False,
    )
    op.create_table(
        "sent_documents",
        *required(sa.Text(), "route", "company", "key"),
        *required(sa.BigInteger(), "digest"),
        *optional(sa.Text(), "partner_id"),
        sa.PrimaryKeyConstraint("route", "company", "key"),
        sqlite_with_rowid=False,
    )
    op.create_table(
        "export_events",
        sa.Column("id", Id, primary_key=True),
        *required(sa.Text(), "route", "company", "key", "change", "status"),
        *optional(sa.Text(), "reason", "body"),
        *optional(Id, "delivery_id"),
        *required(sa.DateTime(), "received_at"),
        sa.Index("export_events_route", "route", "status", "id"),
        sa.Index("export_events_delivery", "delivery_id"),
        sqlite_autoincrement=True,
    )
    op.create_table(
        "webhook_subscriptions",
        *required(sa.Text(), "route", "company", "entity", "client_state"),
        *optional(sa.Text(), "url"),
        *optional(sa.DateTime(), "renewed_at"),
        sa.PrimaryKeyConstraint("route", "company", "entity"),
    )
