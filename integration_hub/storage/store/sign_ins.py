"""Who is signed in to the console."""

import hashlib
from dataclasses import asdict, dataclass
from datetime import UTC, datetime

import sqlalchemy as sa

from integration_hub.storage.store.schema.console import sign_ins


@dataclass(frozen=True)
class SignIn:
    name: str
    role: str
    proof: str | None
    expires_at: datetime


def _digest(token: str) -> str:
    return hashlib.sha256(token.encode()).hexdigest()


def add(connection: sa.Connection, token: str, sign_in: SignIn) -> None:
    connection.execute(sign_ins.delete().where(sign_ins.c.expires_at < datetime.now(UTC)))
    connection.execute(sign_ins.insert().values(digest=_digest(token), **asdict(sign_in)))


def find(connection: sa.Connection, token: str) -> SignIn | None:
    query = sign_ins.select().filter_by(digest=_digest(token))
    row = connection.execute(query.where(sign_ins.c.expires_at > datetime.now(UTC))).first()
    return SignIn(*row[1:]) if row else None


def remove(connection: sa.Connection, token: str) -> None:
    connection.execute(sign_ins.delete().filter_by(digest=_digest(token)))
