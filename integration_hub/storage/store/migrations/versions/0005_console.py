"""Actions by people, sign-ins, corrections, and the indexes of the console's searches."""

import sqlalchemy as sa
from alembic.operations import Operations

from integration_hub.storage.store.migrations.columns import Id, optional, required


def upgrade(op: Operations) -> None:
    op.create_table(
        "actions",
        sa.Column("id", Id, primary_key=True),
        *required(sa.DateTime(), "at"),
        *required(sa.Text(), "by", "action"),
        *optional(sa.Text(), "route", "detail"),
        *optional(Id, "message_id", "delivery_id", "related_id"),
        sa.Index("actions_message", "message_id"),
        sa.Index("actions_delivery", "delivery_id"),
        sqlite_autoincrement=True,
    )
    op.create_table(
        "sign_ins",
        sa.Column("digest", sa.Text, primary_key=True),
        *required(sa.Text(), "name", "role"),
        *optional(sa.Text(), "proof"),
        *required(sa.DateTime(), "expires_at"),
    )
    op.add_column("messages", sa.Column("corrects_id", Id))
    op.create_index("messages_time", "messages", ["received_at", "id", "status", "route", "partner"])
    rest = "replace(reference, '/', '')"
    first = f"substr(reference, 1, length(reference) - length(ltrim(reference, {rest})))"
    last = f"substr(reference, 1 + length(rtrim(reference, {rest})))"
    for name, key, where in (
        ("first_part", first, f"reference <> {rest}"),
        ("last_part", last, f"reference <> {rest}"),
        ("erp_number", "erp_number", "erp_number is not null"),
    ):
        op.execute(f"create index outcomes_{name} on outcomes (lower({key})) where {where}")
    op.execute("create index messages_run on messages (run_id) where run_id is not null")
