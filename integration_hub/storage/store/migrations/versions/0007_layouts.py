"""What a retry needs to know of a message's last attempt."""

import sqlalchemy as sa
from alembic.operations import Operations


def upgrade(op: Operations) -> None:
    op.add_column("messages", sa.Column("layout", sa.BigInteger))
    op.add_column("messages", sa.Column("landed", sa.Integer))
