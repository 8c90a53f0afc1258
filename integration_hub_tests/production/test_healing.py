"""Runs are really killed, and the healing sensor is ticked by hand on a real instance."""

import sqlite3
import subprocess
from contextlib import closing

import dagster as dg
import pytest
import sqlalchemy as sa
from dagster._core.remote_origin import (
    RegisteredCodeLocationOrigin,
    RemoteInstigatorOrigin,
    RemoteRepositoryOrigin,
)
from dagster._core.scheduler.instigation import (
    InstigatorState,
    InstigatorStatus,
    InstigatorType,
    ScheduleInstigatorData,
)

from integration_hub.connectors.files.folder import Folder
from integration_hub.errors import TransientError
from integration_hub.flows.exports import run_export
from integration_hub.orchestration import build_definitions, dead_runs, failures
from integration_hub.orchestration.instance import open_instance
from integration_hub.storage.store import deliveries
from integration_hub_tests.cli.commands import IHUB, eventually, ihub
from integration_hub_tests.orders import Hub, order, orders

pytestmark = pytest.mark.slow

Status = dg.DagsterRunStatus
SCHEDULE = "dagster/schedule_name"


@pytest.fixture(autouse=True)
def own_instance(monkeypatch):
    monkeypatch.delenv("DAGSTER_HOME", raising=False)


def healer(hub, instance):
    """Gives a function that ticks the sensor once, and returns the runs that it asks for."""
    definitions = build_definitions(hub.root)
    sensor, cursor = definitions.resolve_sensor_def("heal_runs"), None

    def tick():
        nonlocal cursor
        context = dg.build_sensor_context(instance, cursor, definitions=definitions)
        result = sensor.evaluate_tick(context)
        cursor = result.cursor
        return result.run_requests

    return tick


def test_a_killed_ihub_run_frees_its_route_and_a_live_one_is_left_alone(
    tmp_path, new_database_url, monkeypatch
):
    hub = Hub(tmp_path, store_url=new_database_url())
    hub.drop("a.xml", orders(order("A")))
    monkeypatch.setitem(dead_runs.GRACE, Status.STARTED, 0)
    with open_instance(hub.root) as instance, closing(sqlite3.connect(tmp_path / "erp.db")) as erp:
        tick = healer(hub, instance)
        erp.execute("begin immediate")  # The run waits for this.
        with subprocess.Popen([IHUB, "run", "orders"], cwd=hub.root) as process:
            try:
                eventually(hub.messages)
                tick()
                assert [run.status for run in instance.get_runs()] == [Status.STARTED]
            finally:
                process.kill()
        erp.rollback()
        eventually(lambda: tick() == [] and instance.get_runs()[0].is_failure, 10)
        [run] = instance.get_runs()
        assert (run.tags["hub/status"], run.tags["hub/cause"]) == ("error", "interrupted")
    hub.run(receive=False)
    assert hub.orders() == [("A", ["A"])]


def test_a_scheduled_run_is_repeated_only_if_it_was_cut_short_and_is_the_latest(hub):
    hub.change("routes/stock", triggers=[{"schedule": "0 3 * * *"}])
    job = build_definitions(hub.root).resolve_job_def("export_stock")
    config = {"ops": {"exports__stock": {"config": {"mode": "full"}}}}
    with open_instance(hub.root) as instance:
        tick = healer(hub, instance)

        def started():
            tags = {SCHEDULE: "export_stock_schedule"}
            return instance.create_run_for_job(job, run_config=config, tags=tags, status=Status.STARTED)

        dead_runs.end(instance, started().run_id)
        with (
            instance.run_storage.connect() as connection
        ):  # As a crash between Dagster's two statements does.
            connection.exec_driver_sql("delete from run_tags")
        assert tick() == []

        dead_runs.end(instance, (first := started()).run_id)
        [request] = tick()
        assert (request.job_name, request.run_config, request.run_key) == (job.name, config, first.run_id)

        second = started()
        assert tick() == []
        instance.report_run_canceling(second)
        dead_runs.end(instance, second.run_id)
        assert (instance.get_run_by_id(second.run_id).status, tick()) == (Status.CANCELED, [])

        hub.sql("drop table stock")
        tags = {SCHEDULE: "export_stock_schedule"}
        assert not job.execute_in_process(config, instance=instance, tags=tags, raise_on_error=False).success
        assert tick() == []


def test_a_full_disk_under_dagster_s_database_is_named_without_a_traceback(hub, new_postgres_url):
    url = new_postgres_url()
    (hub.root / "dagster.yaml").write_text(
        f"telemetry: {{enabled: false}}\nstorage: {{postgres: {{postgres_url: '{url}'}}}}"
    )
    open_instance(hub.root).dispose()
    with sa.create_engine(url, poolclass=sa.NullPool).begin() as connection:
        connection.exec_driver_sql(
            "create function refuse() returns trigger language plpgsql"
            " as $$ begin raise disk_full using message = 'No space left on device'; end $$;"
            " create trigger refuse before insert on event_logs for each row"
            " when (new.dagster_event_type = 'STEP_START') execute function refuse()"
        )
    printed = ihub(hub.root, "run", "orders", code=1).stderr
    assert printed.splitlines()[-1].startswith("Dagster's database is not available: No space left on device")
    assert "INSERT" not in printed


@pytest.mark.parametrize("delivered", [True, False])
def test_a_repeated_export_sends_nothing_that_the_dead_run_had_built(hub, monkeypatch, delivered):
    hub.stock(2)
    hub.change("routes/stock", triggers=[{"schedule": "0 3 * * *"}])
    job = build_definitions(hub.root).resolve_job_def("export_stock")

    def outage(*_):
        raise TransientError("The partner is down.")

    with dg.DagsterInstance.ephemeral() as instance:
        with monkeypatch.context() as patch:
            if not delivered:
                patch.setattr(Folder, "write_file", outage)
            tags = {SCHEDULE: "export_stock_schedule"}
            first = job.execute_in_process(instance=instance, tags=tags, raise_on_error=False)
        if delivered:  # As when its process dies before Dagster hears of the end.
            instance.report_run_failed(first.dagster_run)
        monkeypatch.setattr(failures, "_BACK_OFF", [0])
        [request] = healer(hub, instance)()
        assert job.execute_in_process(request.run_config, instance=instance, tags=request.tags).success
        assert len(hub.files("out")) == 1
        job.execute_in_process(instance=instance, tags=tags)
        assert len(hub.files("out")) == 2
        # A person who re-executes the repeat, which copies its tags, wants a new file.
        again = instance.create_run_for_job(
            job, tags=request.tags, root_run_id=first.run_id, parent_run_id=first.run_id
        )
        assert failures.repeated(again) == []


def export(hub, **options):
    with hub.open() as project:
        return run_export(project, "stock", **options)


def test_a_repeat_gives_the_warnings_that_died_with_the_first_try(hub):
    hub.stock(100)
    [delivery] = export(hub, run_id="interrupted").deliveries
    with hub.store() as connection:
        deliveries.update(connection, delivery, status="unconfirmed")
    [warning] = export(hub, repeats=["interrupted"]).warnings
    assert warning.endswith(f"ihub deliveries resend {delivery.id}")

    hub.stock(1)
    first, repeat = export(hub, run_id="held"), export(hub, repeats=["held"])
    assert first.warnings[0].startswith("Held, not sent: 1 line, and the last delivery had 100.")
    assert (repeat.warnings, repeat.deliveries) == (first.warnings, first.deliveries)
    assert len(hub.files("out")) == 1


def test_a_repeated_increment_sends_no_empty_file_after_its_marks_are_set(hub):
    hub.stock(2)
    hub.sql("alter table stock add sent integer default 0")
    mark = {"table": "stock", "flag": "sent"}
    deliver = {"folder": "out", "file": "stock.csv", "skip_empty": False}
    hub.change("routes/stock", incremental={"key": "item", "mark": mark}, deliver=deliver)
    export(hub, run_id="dead")
    assert export(hub, repeats=["dead"]).lines == 2
    assert (hub.files("out"), hub.sql("select sum(sent) from stock")) == (["stock.csv"], [(2,)])


def test_no_run_is_repeated_for_a_schedule_that_is_stopped_or_gone(hub):
    hub.change("routes/stock", triggers=[{"schedule": "0 3 * * *"}])
    job = build_definitions(hub.root).resolve_job_def("export_stock")
    with dg.DagsterInstance.local_temp(overrides={"telemetry": {"enabled": False}}) as instance:
        tick = healer(hub, instance)
        for name, owed in (("export_stock_incremental", 0), ("export_stock_schedule", 1)):
            run = instance.create_run_for_job(job, tags={SCHEDULE: name}, status=Status.STARTED)
            dead_runs.end(instance, run.run_id)
            assert len(tick()) == owed
        location = RegisteredCodeLocationOrigin("integration_hub")
        origin = RemoteInstigatorOrigin(RemoteRepositoryOrigin(location, "__repository__"), name)
        stopped = InstigatorState(
            origin, InstigatorType.SCHEDULE, InstigatorStatus.STOPPED, ScheduleInstigatorData("0 3 * * *")
        )
        instance.add_instigator_state(stopped)
        assert tick() == []


def test_a_dead_load_of_a_company_that_is_gone_does_not_stop_the_healing(hub):
    erp = {"type": "business_central", "url": "http://127.0.0.1:1/api", "companies": {"north": "0" * 32}}
    hub.define("connections/bc", erp | {"auth": {"type": "basic", "user": "hub", "password": {"env": "P"}}})
    dataset = {"connection": "bc", "entity": "items", "key": ["id"], "schedules": {"full": "0 3 * * *"}}
    hub.define("datasets/items", dataset)
    job = build_definitions(hub.root).resolve_job_def("load_items")
    with dg.DagsterInstance.ephemeral() as instance:
        for company in ("north", "south"):
            tags = {SCHEDULE: "load_items_full", "dagster/partition": company}
            dead_runs.end(instance, instance.create_run_for_job(job, tags=tags, status=Status.STARTED).run_id)
        assert [request.partition_key for request in healer(hub, instance)()] == ["north"]
