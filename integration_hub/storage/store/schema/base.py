"""Column types, and the tables that every flow uses."""

from datetime import UTC, datetime

import sqlalchemy as sa


class Instant(sa.TypeDecorator[datetime]):
    """An aware time that comes back in UTC from both databases."""

    impl = sa.DateTime
    cache_ok = True

    def process_bind_param(self, value: datetime | None, dialect: sa.Dialect) -> datetime | None:
        return value and value.astimezone(UTC).replace(tzinfo=None)

    def process_result_value(self, value: datetime | None, dialect: sa.Dialect) -> datetime | None:
        return value and value.replace(tzinfo=UTC)


class Prose(sa.TypeDecorator[str]):
    """Text that may quote a partner's bytes, which PostgreSQL refuses if they hold NUL or are not UTF-8."""

    impl = sa.Text
    cache_ok = True

    def process_bind_param(self, value: str | None, dialect: sa.Dialect) -> str | None:
        return value and value.replace("\0", "\\x00").encode(errors="backslashreplace").decode()


# SQLite numbers rows only in a column of type INTEGER.
Id = sa.BigInteger().with_variant(sa.Integer(), "sqlite")

metadata = sa.MetaData()

locks = sa.Table(
    "locks",
    metadata,
    sa.Column("name", sa.Text, primary_key=True),
    # Rises with each holder, so that one who lost the lock unawares can be turned away.
    sa.Column("fence", sa.BigInteger, nullable=False),
)

# One row, made with the store.
store_identity = sa.Table("store_identity", metadata, sa.Column("id", sa.Text, primary_key=True))

# A row outlives the payload that named it, and so tells the next sweep what to erase.
payload_files = sa.Table(
    "payload_files",
    metadata,
    sa.Column("path", sa.Text, primary_key=True),
    sa.Column("size", sa.BigInteger, nullable=False),
    sa.Column("checksum", sa.Text, nullable=False),
)

payload_tables: list[sa.Table] = []


def payload_table(name: str, owner: sa.Table) -> sa.Table:
    """Bytes lie apart from the rows that are scanned, in parts so that none is ever whole in memory."""
    filed = sa.text("path is not null")
    table = sa.Table(
        name,
        metadata,
        sa.Column("owner_id", Id, sa.ForeignKey(owner.c.id, ondelete="CASCADE"), primary_key=True),
        sa.Column("part", sa.Integer, primary_key=True),
        sa.Column("content", sa.LargeBinary, nullable=False),
        sa.Column("path", sa.Text),  # Of the file that holds the whole payload instead.
        sa.Index(f"{name}_path", "path", sqlite_where=filed, postgresql_where=filed),
    )
    payload_tables.append(table)
    return table


# Each version of a route's definitions that has run.
snapshots = sa.Table(
    "snapshots",
    metadata,
    sa.Column("id", Id, primary_key=True),
    sa.Column("route", sa.Text, nullable=False),
    sa.Column("checksum", sa.Text, nullable=False),
    sa.Column("characteristics", sa.JSON, nullable=False),
    sa.Column("files", sa.JSON, nullable=False),
    sa.Column("created_at", Instant, nullable=False),
    # A digest of the definitions that identify an import's documents. Computed when first needed.
    sa.Column("identity_scheme", sa.Text),
    sa.Index("snapshots_route", "route", "id"),
    sqlite_autoincrement=True,
)
