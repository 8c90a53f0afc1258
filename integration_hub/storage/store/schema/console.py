"""The tables of the console, and the indexes that only people's searches need."""

import sqlalchemy as sa

from integration_hub.storage.store.schema.base import Id, Instant, Prose, metadata
from integration_hub.storage.store.schema.imports import messages, outcomes

# What people did. It outlives what they did it to.
actions = sa.Table(
    "actions",
    metadata,
    sa.Column("id", Id, primary_key=True),
    sa.Column("at", Instant, nullable=False),
    sa.Column("by", Prose, nullable=False),
    sa.Column("action", sa.Text, nullable=False),
    sa.Column("route", sa.Text),
    sa.Column("message_id", Id),
    sa.Column("delivery_id", Id),
    sa.Column("related_id", Id),  # The other message of a correction, or the delivery that a resend made.
    sa.Column("detail", Prose),
    sa.Index("actions_message", "message_id"),
    sa.Index("actions_delivery", "delivery_id"),
    sqlite_autoincrement=True,
)

# Only a token's digest is kept, so that a copy of the store signs nobody in.
sign_ins = sa.Table(
    "sign_ins",
    metadata,
    sa.Column("digest", sa.Text, primary_key=True),
    sa.Column("name", Prose, nullable=False),
    sa.Column("role", sa.Text, nullable=False),
    sa.Column("proof", sa.Text),  # Of the password that was given. A link has none.
    sa.Column("expires_at", Instant, nullable=False),
)

sa.Index("messages_time", *(messages.c[name] for name in ("received_at", "id", "status", "route", "partner")))

# The first and the last part of a reference such as C100/PO-77, in SQL that both databases take.
HAS_PARTS = "reference <> replace(reference, '/', '')"
FIRST_PART = "substr(reference, 1, length(reference) - length(ltrim(reference, replace(reference, '/', ''))))"
LAST_PART = "substr(reference, 1 + length(rtrim(reference, replace(reference, '/', ''))))"


def _partial(table: sa.Table, name: str, key: str | sa.TextClause, where: str) -> None:
    """Imports pay for an index only on the rows that it holds."""
    condition = sa.text(where)
    table.append_constraint(sa.Index(name, key, sqlite_where=condition, postgresql_where=condition))


_partial(outcomes, "outcomes_first_part", sa.text(f"lower({FIRST_PART})"), HAS_PARTS)
_partial(outcomes, "outcomes_last_part", sa.text(f"lower({LAST_PART})"), HAS_PARTS)
_partial(outcomes, "outcomes_erp_number", sa.text("lower(erp_number)"), "erp_number is not null")
_partial(messages, "messages_run", "run_id", "run_id is not null")
