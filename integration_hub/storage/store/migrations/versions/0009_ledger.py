"""Claims with explicit states and a base, the ledger, operators' decisions, and reason codes."""

import sqlalchemy as sa
from alembic.operations import Operations

from integration_hub.storage.store.migrations.columns import Id, optional, required

# receipt_order was root_id * 2**31 + position. Position 0 meant that the message no longer had the document.
_COPY_CLAIMS = """
insert into claims (identity, route, state, message_id, root_id, attempt, position, key, loose_key, checksum,
    version, snapshot_id, filled, erp_number, action_state, state_before_action, unknown_since)
select identity, route,
    case when not applied then 'creating' when checksum = '' and filled <> '' then 'updating'
        else 'applied' end,
    message_id,
    coalesce(nullif(receipt_order / 2147483648, 0), message_id),
    0,
    case when position > 0 then position
        else -row_number() over (partition by message_id, position order by identity) end,
    nullif(key, ''), nullif(loose_key, ''), nullif(checksum, ''), version,
    (select snapshot_id from messages where id = message_id),
    nullif(filled, ''), erp_number,
    case when action is null then 'none' when action = 'due' then 'due'
        when action = 'forgotten' then 'unknown' else 'sent' end,
    case when action not in ('due', 'forgotten') then action end,
    unknown_since
from documents
"""
# Only for messages that can be tried again. Two claims can have one position after a mapping edit.
_COPY_LEDGER = """
insert into ledger (root_id, message_id, attempt, position, route, identity, checksum, snapshot_id,
    is_written)
select coalesce(corrects_id, parent_id, id), id,
    row_number() over (partition by id, position order by identity) - 1,
    position, claims.route, identity, claims.checksum, claims.snapshot_id, true
from claims join messages on id = message_id
where filled is not null and (status not in ('done', 'duplicate', 'skipped') or corrects_id is not null)
"""


def upgrade(op: Operations) -> None:
    op.create_table(
        "claims",
        sa.Column("identity", sa.Text, primary_key=True),
        *required(sa.Text(), "route", "state", "action_state"),
        *required(Id, "message_id", "root_id"),
        *optional(sa.Integer(), "attempt", "position"),
        *optional(sa.Text(), "key", "loose_key", "checksum", "version", "filled", "base", "rollback"),
        *optional(sa.Text(), "erp_number", "state_before_action", "held_base"),
        *optional(Id, "snapshot_id"),
        *optional(sa.DateTime(), "unknown_since"),
    )
    op.create_table(
        "ledger",
        *required(Id, "root_id", "message_id"),
        *required(sa.Integer(), "attempt", "position"),
        *required(sa.Text(), "route", "identity"),
        *required(sa.Boolean(), "is_written"),
        *optional(sa.Text(), "checksum", "claim_identity"),
        *optional(sa.Integer(), "row_count", "document_count", "first_attempt", "first_position"),
        *optional(Id, "snapshot_id"),
        sa.PrimaryKeyConstraint("root_id", "message_id", "attempt", "position"),
        sqlite_with_rowid=False,
    )
    op.create_table(
        "decisions",
        sa.Column("id", Id, primary_key=True),
        sa.Column("message_id", Id, sa.ForeignKey("messages.id", ondelete="CASCADE"), nullable=False),
        *required(sa.Text(), "decision_type"),
        *optional(sa.Integer(), "position", "document_count"),
        *optional(sa.Text(), "plan_digest", "identity", "checksum"),
        *optional(Id, "snapshot_id"),
    )
    op.create_table(
        "successor_identities",
        sa.Column("identity", sa.Text, primary_key=True),
        *required(sa.Text(), "scheme", "successor"),
    )
    op.execute(_COPY_CLAIMS)
    op.execute(_COPY_LEDGER)
    op.drop_table("documents")
    op.create_index("claims_loose_key", "claims", ["loose_key"])
    op.create_index("claims_message", "claims", ["message_id"])
    op.create_index("decisions_message", "decisions", ["message_id", "position"])
    op.create_index("successor_identities_successor", "successor_identities", ["successor"])
    is_set = sa.text("corrects_id is not null")
    op.create_index(
        "messages_corrects", "messages", ["corrects_id"], sqlite_where=is_set, postgresql_where=is_set
    )
    for table, names in {
        "messages": ("reason_code", "partner_reason"),
        "outcomes": ("reason_code", "partner_reason", "identity", "checksum", "plan"),
        "snapshots": ("identity_scheme",),
    }.items():
        for column in optional(sa.Text(), *names):
            op.add_column(table, column)
    op.execute("update messages set reason_code = 'poison_message' where reason like 'it is poisonous%'")
    # An approval that had not run yet covered no plan, so its documents are held again.
    for name in ("released", "layout", "landed"):
        op.execute(f"alter table messages drop column {name}")
