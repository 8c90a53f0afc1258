import os
import signal
import uuid
from pathlib import Path

import pytest
import sqlalchemy as sa
from hypothesis import settings

from integration_hub_tests.orders import Hub
from integration_hub_tests.postgres import find_binaries, throwaway_postgres

pytest_plugins = ["integration_hub.sandbox.fixtures"]

SAMPLES = Path(__file__).parents[2] / "shared" / "samples"

# As `ihub` does it, for the runs in this process.
signal.signal(signal.SIGINT, signal.default_int_handler)

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=50)
settings.load_profile("seeded")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Tests on PostgreSQL are slow, since each needs the server and a new database."""
    for item in items:
        if "postgres_server" in item.fixturenames or "postgresql" in item.name.partition("[")[2]:
            item.add_marker(pytest.mark.slow)


def missing(reason):
    """A program or sample file may be absent on a laptop, but never in CI."""
    (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)


@pytest.fixture(scope="session")
def samples():
    if not SAMPLES.is_dir():
        missing("the public sample files are not in ../shared/samples")
    return SAMPLES


@pytest.fixture(scope="session")
def postgres_server():
    binaries = find_binaries()
    if binaries is None:
        missing("PostgreSQL's server programs (initdb, postgres) are not installed")
    with throwaway_postgres(binaries) as url:
        yield url


@pytest.fixture
def new_postgres_url(postgres_server):
    """Makes an empty database on each call."""
    engine = sa.create_engine(
        f"{postgres_server}/postgres", isolation_level="AUTOCOMMIT", poolclass=sa.NullPool
    )
    names = []

    def create():
        names.append(f"test_{uuid.uuid4().hex}")
        with engine.connect() as connection:
            connection.exec_driver_sql(f"create database {names[-1]}")
        return f"{postgres_server}/{names[-1]}"

    yield create
    with engine.connect() as connection:
        for name in names:
            connection.exec_driver_sql(f"drop database {name} with (force)")


@pytest.fixture(params=["sqlite", "postgresql"])
def new_database_url(request, tmp_path):
    """Runs a test on both databases. Each call gives the URL of an empty one."""
    if request.param == "postgresql":
        return request.getfixturevalue("new_postgres_url")
    return lambda: f"sqlite:///{tmp_path / uuid.uuid4().hex}.db"


@pytest.fixture
def hub(tmp_path):
    return Hub(tmp_path)


@pytest.fixture
def any_hub(tmp_path, new_database_url):
    """The same, with the ERP and the store on SQLite and then on PostgreSQL."""
    return Hub(tmp_path, new_database_url(), new_database_url())
