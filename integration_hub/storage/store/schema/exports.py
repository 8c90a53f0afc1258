"""The tables of what is sent."""

import sqlalchemy as sa

from integration_hub.storage.store.schema.base import Id, Instant, Prose, metadata, payload_table

export_runs = sa.Table(
    "export_runs",
    metadata,
    sa.Column("id", Id, primary_key=True),
    sa.Column("route", sa.Text, nullable=False),
    sa.Column("mode", sa.Text, nullable=False),
    sa.Column("status", sa.Text, nullable=False),
    sa.Column("lines", sa.BigInteger, nullable=False),
    sa.Column("skipped", sa.BigInteger, nullable=False),
    sa.Column("target", Prose),
    sa.Column("checksum", sa.Text),
    sa.Column("message", Prose),
    sa.Column("started_at", Instant, nullable=False),
    sa.Column("finished_at", Instant),
    sa.Column("run_id", sa.Text),
    sa.Index("export_runs_route", "route", "status"),
    sqlite_autoincrement=True,
)

deliveries = sa.Table(
    "deliveries",
    metadata,
    sa.Column("id", Id, primary_key=True),
    sa.Column("route", sa.Text, nullable=False),
    sa.Column("company", sa.Text, nullable=False),
    sa.Column("mode", sa.Text, nullable=False),
    sa.Column("status", sa.Text, nullable=False),
    sa.Column("counter", sa.BigInteger, nullable=False),
    sa.Column("kind", sa.Text, nullable=False),
    sa.Column("connection", sa.Text, nullable=False),
    sa.Column("place", sa.Text, nullable=False),
    sa.Column("name", sa.Text, nullable=False),
    sa.Column("wanted_name", sa.Text, nullable=False),
    sa.Column("token", sa.Text, nullable=False),
    sa.Column("overwrite", sa.Boolean, nullable=False),
    sa.Column("each", sa.Boolean, nullable=False),
    sa.Column("deletes", sa.Boolean, nullable=False),
    sa.Column("unmarked", sa.Boolean, nullable=False),
    sa.Column("parameters", sa.Text, nullable=False),
    sa.Column("definition", sa.Text, nullable=False),
    sa.Column("content_type", sa.Text, nullable=False),
    sa.Column("lines", sa.BigInteger, nullable=False),
    sa.Column("checksum", sa.Text, nullable=False),
    sa.Column("size", sa.BigInteger, nullable=False),
    sa.Column("reason", Prose),
    sa.Column("created_at", Instant, nullable=False),
    sa.Column("finished_at", Instant),
    sa.Column("run_id", sa.Text),
    sa.Index("deliveries_route", "route", "status", "id"),
    sa.Index("deliveries_unmarked", "route", "unmarked"),
    sa.Index("deliveries_counter", "route", "counter"),
    sa.Index("deliveries_name", "wanted_name"),
    sqlite_autoincrement=True,
)

delivery_payloads = payload_table("delivery_payloads", deliveries)

delivery_documents = sa.Table(
    "delivery_documents",
    metadata,
    sa.Column("delivery_id", Id, sa.ForeignKey(deliveries.c.id, ondelete="CASCADE"), primary_key=True),
    sa.Column("number", sa.Integer, primary_key=True),
    sa.Column("company", sa.Text, nullable=False),
    sa.Column("key", sa.Text),
    sa.Column("digest", sa.BigInteger),
    sa.Column("content_digest", sa.BigInteger),
    # The rest is for documents that travel one by one.
    sa.Column("start", sa.BigInteger),
    sa.Column("size", sa.BigInteger),
    sa.Column("fields", sa.Text),
    sa.Column("sent_at", Instant),
    sa.Column("partner_id", Prose),
    sa.Column("refusal", Prose),
    sa.Index("delivery_documents_key", "key"),
    sqlite_with_rowid=False,
)

# What the partner has. It outlives the deliveries that brought it there.
sent_documents = sa.Table(
    "sent_documents",
    metadata,
    sa.Column("route", sa.Text, primary_key=True),
    sa.Column("company", sa.Text, primary_key=True),
    sa.Column("key", sa.Text, primary_key=True),
    sa.Column("digest", sa.BigInteger, nullable=False),  # Of the source's rows.
    sa.Column("content_digest", sa.BigInteger),  # Of the values that the route's mapping delivers.
    sa.Column("partner_id", Prose),
    sqlite_with_rowid=False,
)

export_events = sa.Table(
    "export_events",
    metadata,
    sa.Column("id", Id, primary_key=True),
    sa.Column("route", sa.Text, nullable=False),
    sa.Column("company", Prose, nullable=False),
    sa.Column("key", Prose, nullable=False),
    sa.Column("change", Prose, nullable=False),
    sa.Column("status", sa.Text, nullable=False),
    sa.Column("reason", Prose),
    sa.Column("body", Prose),
    sa.Column("delivery_id", Id),
    sa.Column("received_at", Instant, nullable=False),
    sa.Index("export_events_route", "route", "status", "id"),
    sa.Index("export_events_delivery", "delivery_id"),
    sqlite_autoincrement=True,
)

subscriptions = sa.Table(
    "webhook_subscriptions",
    metadata,
    sa.Column("route", sa.Text, primary_key=True),
    sa.Column("company", sa.Text, primary_key=True),
    sa.Column("entity", sa.Text, primary_key=True),
    sa.Column("client_state", sa.Text, nullable=False),
    sa.Column("url", sa.Text),
    sa.Column("renewed_at", Instant),
)

# Routes whose forgotten work no look-up can find, until a person resumes them.
pauses = sa.Table(
    "pauses",
    metadata,
    sa.Column("route", sa.Text, primary_key=True),
    sa.Column("since", Instant, nullable=False),
    sa.Column("resumed_at", Instant),
)
