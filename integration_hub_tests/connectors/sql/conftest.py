import pytest
import sqlalchemy as sa

from integration_hub.config.connections.sql import SqlSettings
from integration_hub.connectors.sql import Sql


@pytest.fixture
def connect(tmp_path):
    opened = []

    def open_sql(url, timeout=10, **settings):
        opened.append(Sql("erp_db", SqlSettings(type="sql", url=url, timeout=timeout, **settings), tmp_path))
        return opened[-1]

    yield open_sql
    for sql in opened:
        sql.close()


def run(url, *statements):
    """Runs statements past the connector, and returns the last one's rows."""
    with sa.create_engine(url, poolclass=sa.NullPool).begin() as connection:
        for statement in statements:
            result = connection.exec_driver_sql(statement.replace("%", "%" if "sqlite" in url else "%%"))
        return [tuple(row) for row in result] if result.returns_rows else None


@pytest.fixture
def url(new_database_url):
    url = new_database_url()
    run(
        url,
        "create table orders (reference varchar(10) primary key, amount numeric(12, 2) check (amount >= 0),"
        " status text default 'open', ordered date)",
    )
    return url


@pytest.fixture
def sql(connect, url):
    return connect(url)
