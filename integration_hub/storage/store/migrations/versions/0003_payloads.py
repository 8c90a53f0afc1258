"""Large payloads beside the database."""

import uuid

import sqlalchemy as sa
from alembic.operations import Operations

from integration_hub.storage.store.migrations.columns import optional, required


def upgrade(op: Operations) -> None:
    identity = op.create_table("store_identity", sa.Column("id", sa.Text, primary_key=True))
    op.bulk_insert(identity, [{"id": uuid.uuid4().hex}])
    op.create_table(
        "payload_files",
        sa.Column("path", sa.Text, primary_key=True),
        *required(sa.BigInteger(), "size"),
        *required(sa.Text(), "checksum"),
    )
    filed = sa.text("path is not null")
    for table in ("message_payloads", "delivery_payloads"):
        op.add_column(table, *optional(sa.Text(), "path"))
        op.create_index(f"{table}_path", table, ["path"], sqlite_where=filed, postgresql_where=filed)
