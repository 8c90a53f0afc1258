"""Digests of what an export mapping delivers, and deliveries that are copies."""

import sqlalchemy as sa
from alembic.operations import Operations


def upgrade(op: Operations) -> None:
    for table in ("delivery_documents", "sent_documents"):
        op.add_column(table, sa.Column("content_digest", sa.BigInteger))
    # An unfinished delivery to an overridden folder must not be recorded as sent when it finishes.
    op.execute(
        "update deliveries set mode = 'copy' where status in ('held', 'prepared', 'uploaded')"
        """ and mode in ('full', 'incremental') and parameters like '%"deliver.folder"%'"""
    )
