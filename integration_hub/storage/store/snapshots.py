"""Each version of a route's definitions that has run."""

from dataclasses import dataclass
from datetime import UTC, datetime

import sqlalchemy as sa

from integration_hub.errors import SetupError
from integration_hub.storage.store.schema.base import snapshots


@dataclass(frozen=True)
class Snapshot:
    id: int
    route: str
    checksum: str
    characteristics: dict[str, str]
    created_at: datetime


def of_route(connection: sa.Connection, route: str, limit: int | None = None) -> list[Snapshot]:
    """Newest first."""
    query = sa.select(*(snapshots.c[name] for name in Snapshot.__annotations__)).filter_by(route=route)
    return [Snapshot(*row) for row in connection.execute(query.order_by(snapshots.c.id.desc()).limit(limit))]


def add(
    connection: sa.Connection,
    route: str,
    checksum: str,
    characteristics: dict[str, str],
    files: dict[str, str],
) -> int:
    row = {"route": route, "checksum": checksum, "characteristics": characteristics, "files": files}
    added = snapshots.insert().values(**row, created_at=datetime.now(UTC)).returning(snapshots.c.id)
    return int(connection.execute(added).scalar_one())


def files(connection: sa.Connection, route: str, snapshot_id: int) -> dict[str, str]:
    """The text of each file, by its path in the project."""
    found: dict[str, str] | None = connection.scalar(
        sa.select(snapshots.c.files).filter_by(id=snapshot_id, route=route)
    )
    if found is None:
        raise SetupError(
            f"The route {route} has no snapshot {snapshot_id}. To list them: ihub routes show {route}"
        )
    return found


def get_identity_schemes(connection: sa.Connection, route: str) -> dict[int, str | None]:
    """Return the identity scheme of each snapshot id, oldest first. None has not been computed yet."""
    query = sa.select(snapshots.c.id, snapshots.c.identity_scheme).filter_by(route=route)
    return {row.id: row.identity_scheme for row in connection.execute(query.order_by(snapshots.c.id))}


def set_identity_scheme(connection: sa.Connection, snapshot_id: int, scheme: str) -> None:
    connection.execute(snapshots.update().filter_by(id=snapshot_id).values(identity_scheme=scheme))
