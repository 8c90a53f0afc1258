"""Brings a store to today's format. Each file in `versions` starts with its revision number."""

from importlib import import_module
from pathlib import Path

import sqlalchemy as sa

from integration_hub.errors import SetupError

_MODULES = {path.name[:4]: path.stem for path in sorted(Path(__file__).parent.glob("versions/[0-9]*.py"))}
_VERSION_TABLE = "hub_version"  # Not Alembic's default, which Dagster may use in the same database.
HEAD = max(_MODULES)


def is_current(connection: sa.Connection) -> bool:
    """Asks without importing Alembic, as every run does this."""
    return sa.inspect(connection).has_table(_VERSION_TABLE) and _revision(connection) == HEAD


def require_current(connection: sa.Connection) -> None:
    """A process can outlive the format that it opened."""
    if _revision(connection) != HEAD:
        raise SetupError("The store has been replaced by one of an older format. Restart the hub.")


def _revision(connection: sa.Connection) -> str:
    revision = connection.exec_driver_sql(f"select version_num from {_VERSION_TABLE}").scalar()
    if revision is not None and revision > HEAD:
        raise SetupError(f"The store has format {revision}, and this hub knows {HEAD}. Upgrade the hub.")
    return revision or ""


def upgrade(connection: sa.Connection, revision: str = HEAD) -> None:
    """All of it in the caller's transaction, so that a kill leaves the old format."""
    from alembic.migration import MigrationContext
    from alembic.operations import Operations

    column = sa.Column("version_num", sa.String(32), primary_key=True)
    versions = sa.Table(_VERSION_TABLE, sa.MetaData(), column)
    versions.create(connection, checkfirst=True)
    if connection.dialect.name == "postgresql":
        # Every write reads this table first. So an older hub's writes end before, or are refused after.
        connection.exec_driver_sql(f"lock table {_VERSION_TABLE}")
    # Not by Alembic's commands: their context is global, and Dagster may be using it in another thread.
    op, stored = Operations(MigrationContext.configure(connection)), _revision(connection)
    for number, module in _MODULES.items():
        if stored < number <= revision:
            import_module(f"{__name__}.versions.{module}").upgrade(op)
            connection.execute(versions.delete())
            connection.execute(versions.insert().values(version_num=number))
