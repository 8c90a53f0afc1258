"""The tables of what is received."""

import sqlalchemy as sa

from integration_hub.storage.store.schema.base import Id, Instant, Prose, metadata, payload_table

_IS_CORRECTION = sa.text("corrects_id is not null")

messages = sa.Table(
    "messages",
    metadata,
    sa.Column("id", Id, primary_key=True),
    sa.Column("route", sa.Text, nullable=False),  # Empty until a search definition claims it.
    sa.Column("source", sa.Text, nullable=False),
    sa.Column("transport_id", Prose, nullable=False),
    # Counts the different payloads that came under one transport id, such as a daily file's name.
    sa.Column("edition", sa.Integer, nullable=False),
    sa.Column("transport_version", sa.Text),
    sa.Column("parent_id", Id),  # The dispatched message whose payload this one shares.
    sa.Column("assigned_by", sa.Text),  # The search definition or rule that chose the route.
    sa.Column("partner", sa.Text, nullable=False),
    sa.Column("company", sa.Text, nullable=False),
    sa.Column("properties", sa.JSON, nullable=False),
    sa.Column("checksum", sa.Text, nullable=False),
    sa.Column("size", sa.BigInteger, nullable=False),
    sa.Column("status", sa.Text, nullable=False),
    sa.Column("reason", Prose),
    sa.Column("cause", Prose),  # Set when the payload as a whole failed.
    sa.Column("attempts", sa.Integer, nullable=False),
    sa.Column("received_at", Instant, nullable=False),
    sa.Column("not_before", Instant),
    sa.Column("finished_at", Instant),
    sa.Column("run_id", sa.Text),
    sa.Column("snapshot_id", Id),
    sa.Column("corrects_id", Id),  # The received message for which a person's correction stands.
    sa.Column("reason_code", sa.Text),  # Set, like `cause`, when the payload as a whole failed.
    sa.Column("partner_reason", Prose),  # The reason as the partner may read it, if its code is visible.
    sa.UniqueConstraint("source", "transport_id", "edition", name="messages_transport"),
    sa.Index("messages_status", "status", "route", "id"),
    sa.Index("messages_route", "route", "id"),
    sa.Index("messages_parent", "parent_id"),
    sa.Index(
        "messages_corrects", "corrects_id", sqlite_where=_IS_CORRECTION, postgresql_where=_IS_CORRECTION
    ),
    sqlite_autoincrement=True,
)

message_payloads = payload_table("message_payloads", messages)

# What became of each document of a message.
outcomes = sa.Table(
    "outcomes",
    metadata,
    sa.Column("message_id", Id, sa.ForeignKey("messages.id", ondelete="CASCADE"), primary_key=True),
    sa.Column("position", sa.Integer, primary_key=True),
    sa.Column("reference", Prose),
    sa.Column("status", sa.Text, nullable=False),
    sa.Column("reason", Prose),
    sa.Column("cause", Prose),  # The reason without what is particular to this document.
    sa.Column("erp_number", Prose),
    sa.Column("reason_code", sa.Text),
    sa.Column("partner_reason", Prose),
    sa.Column("identity", sa.Text),
    sa.Column("checksum", sa.Text),  # Only beside a reason.
    sa.Column("plan", sa.Text),  # JSON: what approval would write, or what an update wrote.
    sa.Index("outcomes_reference", sa.text("lower(reference)")),
)

# What each mapping of a route made of a message, kept to be looked at.
staged = sa.Table(
    "staged",
    metadata,
    sa.Column("message_id", Id, sa.ForeignKey("messages.id", ondelete="CASCADE"), primary_key=True),
    sa.Column("stage", sa.Integer, primary_key=True),
    sa.Column("position", sa.Integer, primary_key=True),
    sa.Column("mapping", sa.Text, nullable=False),
    sa.Column("content", sa.Text, nullable=False),
)

# The records in the package `inbound` describe the columns of these tables.
claims = sa.Table(
    "claims",
    metadata,
    sa.Column("identity", sa.Text, primary_key=True),
    sa.Column("route", sa.Text, nullable=False),
    sa.Column("state", sa.Text, nullable=False),
    sa.Column("message_id", Id, nullable=False),
    sa.Column("root_id", Id, nullable=False),
    sa.Column("attempt", sa.Integer),
    sa.Column("position", sa.Integer),
    sa.Column("key", sa.Text),
    sa.Column("loose_key", sa.Text),
    sa.Column("checksum", sa.Text),
    sa.Column("version", sa.Text),
    sa.Column("snapshot_id", Id),
    sa.Column("filled", sa.Text),
    sa.Column("base", sa.Text),
    sa.Column("rollback", sa.Text),
    sa.Column("erp_number", Prose),
    sa.Column("action_state", sa.Text, nullable=False),
    sa.Column("state_before_action", sa.Text),
    sa.Column("unknown_since", Instant),
    sa.Column("held_base", sa.Text),
    sa.Index("claims_loose_key", "loose_key"),
    sa.Index("claims_message", "message_id"),
)

ledger = sa.Table(
    "ledger",
    metadata,
    sa.Column("root_id", Id, primary_key=True),
    sa.Column("message_id", Id, primary_key=True),
    sa.Column("attempt", sa.Integer, primary_key=True),
    sa.Column("position", sa.Integer, primary_key=True),
    sa.Column("route", sa.Text, nullable=False),
    sa.Column("identity", sa.Text, nullable=False),
    sa.Column("checksum", sa.Text),
    sa.Column("row_count", sa.Integer),
    sa.Column("document_count", sa.Integer),
    sa.Column("snapshot_id", Id),
    sa.Column("is_written", sa.Boolean, nullable=False),
    sa.Column("claim_identity", sa.Text),
    sa.Column("first_attempt", sa.Integer),
    sa.Column("first_position", sa.Integer),
    sqlite_with_rowid=False,
)

decisions = sa.Table(
    "decisions",
    metadata,
    sa.Column("id", Id, primary_key=True),
    sa.Column("message_id", Id, sa.ForeignKey("messages.id", ondelete="CASCADE"), nullable=False),
    sa.Column("decision_type", sa.Text, nullable=False),
    sa.Column("position", sa.Integer),
    sa.Column("plan_digest", sa.Text),
    sa.Column("identity", sa.Text),
    sa.Column("checksum", sa.Text),
    sa.Column("snapshot_id", Id),
    sa.Column("document_count", sa.Integer),
    sa.Index("decisions_message", "message_id", "position"),
)

# The identity that a claim's document has since its route's reference was mapped differently.
successor_identities = sa.Table(
    "successor_identities",
    metadata,
    sa.Column("identity", sa.Text, primary_key=True),
    sa.Column("scheme", sa.Text, nullable=False),
    sa.Column("successor", sa.Text, nullable=False),
    sa.Index("successor_identities_successor", "successor"),
)

# How far each polled API has been read.
cursors = sa.Table(
    "cursors",
    metadata,
    sa.Column("name", sa.Text, primary_key=True),
    sa.Column("value", sa.Text, nullable=False),
)

# The batch that a route is working on. A row that the next holder of its lock finds was left by a death.
open_attempts = sa.Table(
    "open_attempts",
    metadata,
    sa.Column("route", sa.Text, primary_key=True),
    sa.Column("last_id", Id, nullable=False),
    sa.Column("begun", sa.Integer, nullable=False),
    sa.Column("began_at", Instant, nullable=False),
    sa.Column("alone_id", Id),
    sa.Column("swellings", sa.Integer, nullable=False),
    sa.Column("reached", sa.Integer, nullable=False),
)

# Each time that the store came back from a backup.
restores = sa.Table(
    "restores",
    metadata,
    sa.Column("at", Instant, primary_key=True),
    sa.Column("last_message_id", Id, nullable=False),
)
