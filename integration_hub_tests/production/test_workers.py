"""The real daemon with two Celery workers, PostgreSQL and Redis, and real kills."""

import shutil
from contextlib import contextmanager

import dagster as dg
import httpx
import pytest
import sqlalchemy as sa

from integration_hub.orchestration import api
from integration_hub_tests.cli.commands import ihub
from integration_hub_tests.conftest import missing
from integration_hub_tests.orders import Hub, order, orders
from integration_hub_tests.postgres import find_binaries
from integration_hub_tests.production.probe import add_probe, warm_importers
from integration_hub_tests.production.stack import production_stack
from integration_hub_tests.projects import write_project
from integration_hub_tests.secrets import watching
from integration_hub_tests.secrets.marker import sightings

pytestmark = pytest.mark.slow

Status = dg.DagsterRunStatus


@pytest.fixture
def stack(tmp_path):
    if not (find_binaries() and shutil.which("redis-server")):
        missing("PostgreSQL's server programs or redis-server are not installed")
    with production_stack(tmp_path) as stack:
        yield stack


@contextmanager
def tables_locked(hub):
    """An import then stands still inside its transaction, with headers written and lines not."""
    with sa.create_engine(hub.erp_url, poolclass=sa.NullPool).begin() as connection:
        connection.exec_driver_sql("lock table order_lines in share mode; lock table stock")
        yield


def blocked(hub):
    return hub.sql("select count(*) from pg_locks where not granted and locktype = 'relation'")[0][0]


def dagster_s_tables(stack):
    with stack.instance.run_storage.connect() as connection:
        names = sa.inspect(connection).get_table_names()
        # As tuples, because a row's own text cuts long values short.
        return {name: str([*map(tuple, connection.exec_driver_sql(f"table {name}"))]) for name in names}


@pytest.mark.timeout(500)
def test_work_spreads_over_two_workers_and_ends_once_though_one_dies(stack, monkeypatch):
    hub = Hub(stack.root, stack.database("erp"), {"env": "STORE"})
    # The service's variable counts, also in Dagster's own programs.
    write_project(hub.root, {}, {"STORE": "of another machine"})
    monkeypatch.setenv("STORE", stack.database("store"))
    expected = [(f"A{n:02}", ["X", "Y"]) for n in range(50)]
    hub.drop("a.xml", orders(*(order(name, *items) for name, items in expected)))
    hub.stock(3)
    hub.change("connections/erp", timeout=300)
    add_probe(hub.root)

    def runs(job="import_orders"):
        return stack.instance.get_runs(dg.RunsFilter(job_name=job), ascending=True)

    with tables_locked(hub):
        for name in "ab":
            stack.start_worker(name, concurrency=1)
        stack.start_daemon()
        api.launch(webserver := stack.start_webserver(), "export_stock")
        stack.until(lambda: blocked(hub) == 2)
        [doomed], [spared] = runs(), runs("export_stock")
        victim, survivor = (run.tags["hub/worker"].partition("@")[0] for run in (doomed, spared))
        assert {victim, survivor} == {"a", "b"}
        # A run has today's code, and not what its worker imported at its start.
        assert warm_importers(hub.root) & {each.pid for each in stack.run_processes(survivor)}
        stack.kill(victim)
        # The run's death is found by a daemon that never saw it live, and a Redis that knows no task.
        stack.kill("daemon")
        stack.kill("redis")
        stack.start_redis()
        stack.start_daemon()
        stack.until(lambda: runs()[0].is_failure, 60)
        assert runs("export_stock")[0].status == Status.STARTED
        assert hub.orders() == []

    stack.until(lambda: runs()[-1].is_success, 60)
    assert hub.orders() == expected
    assert [(run.tags["hub/status"], run.tags.get("hub/cause")) for run in runs() + runs("export_stock")] == [
        ("error", "interrupted"),
        ("done", None),
        ("done", None),
    ]
    assert runs()[1].tags["hub/worker"].startswith(f"{survivor}@")
    assert [message.status for message in hub.messages()] == ["done"]
    assert len(hub.files("out")) == 1
    ihub(hub.root, "worker", "--check", "--name", survivor)
    ihub(hub.root, "daemon", "--check")

    # The passwords of Redis and of Dagster's database hold the marker.
    seen = watching.files(hub.root) | dagster_s_tables(stack)
    for name, query in {"runs": watching.EVERYTHING, "instance": "{ instance { info } }"}.items():
        seen[f"graphql {name}"] = httpx.post(
            f"{webserver}/graphql", json={"query": query}, trust_env=False
        ).text
    assert "HUB_BROKER" in seen["graphql instance"]
    assert "has died" in seen["event_logs"]
    assert "has died" in seen["graphql runs"]
    assert sightings(seen) == {}
