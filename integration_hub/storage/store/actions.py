"""The log of what people did: who, what and when."""

from dataclasses import dataclass, field
from datetime import UTC, datetime

import sqlalchemy as sa

from integration_hub.storage.store import bulk
from integration_hub.storage.store.schema.console import actions

SOMEONE = "Python code"  # Who acts, where a caller of the flows names nobody.


@dataclass(frozen=True)
class Action:
    by: str  # A name in the console, or on the command line `cli.current.who()`.
    action: str  # A verb, such as retry or erase.
    route: str | None = None
    message_id: int | None = None
    delivery_id: int | None = None
    related_id: int | None = None
    detail: str | None = None  # Never a partner's data, since erasing does not reach here.
    at: datetime = field(default_factory=lambda: datetime.now(UTC))
    id: int = 0


def record(connection: sa.Connection, *done: Action) -> None:
    """Belongs in the transaction of the change itself."""
    bulk.insert(connection, actions, [{k: v for k, v in vars(each).items() if k != "id"} for each in done])


def search(
    connection: sa.Connection, /, *, limit: int, before: int | None = None, **equal: object
) -> list[Action]:
    """Newest first. Keywords name columns."""
    query = actions.select().filter_by(**equal).order_by(actions.c.id.desc()).limit(limit)
    rows = connection.execute(query.where(actions.c.id < before) if before else query)
    return [Action(**row) for row in rows.mappings()]
