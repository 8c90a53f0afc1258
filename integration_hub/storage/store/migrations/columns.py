"""Shorthands for migrations. Released ones depend on these, so they never change."""

from typing import Any

import sqlalchemy as sa
from alembic.operations import Operations

Id = sa.BigInteger().with_variant(sa.Integer(), "sqlite")


def required(kind: sa.types.TypeEngine[Any], *names: str) -> list[sa.Column[Any]]:
    return [sa.Column(name, kind, nullable=False) for name in names]


def optional(kind: sa.types.TypeEngine[Any], *names: str) -> list[sa.Column[Any]]:
    return [sa.Column(name, kind) for name in names]


def create_payload_table(op: Operations, name: str, owner: str) -> None:
    op.create_table(
        name,
        sa.Column("owner_id", Id, sa.ForeignKey(f"{owner}.id", ondelete="CASCADE"), primary_key=True),
        sa.Column("part", sa.Integer, primary_key=True),
        sa.Column("content", sa.LargeBinary, nullable=False),
    )
