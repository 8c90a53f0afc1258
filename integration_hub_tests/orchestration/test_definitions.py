import os
import subprocess
import sys

import dagster as dg
import pytest
from dagster._core.definitions.data_version import CachingStaleStatusResolver
from dagster._core.loader import LoadingContextForTest

from integration_hub.example_project import EXAMPLE
from integration_hub.flows.imports import actions
from integration_hub.orchestration import ConnectionResource, build_definitions
from integration_hub.storage.store.message_log import Filter
from integration_hub_tests.orders import order, orders

pytestmark = pytest.mark.slow


@pytest.fixture
def instance():
    with dg.instance_for_test() as instance:
        yield instance


def execute(hub, job, instance):
    return (
        build_definitions(hub.root)
        .resolve_job_def(job)
        .execute_in_process(instance=instance, raise_on_error=False)
    )


def tick(hub, instance):
    definitions = build_definitions(hub.root)
    context = dg.build_sensor_context(instance=instance, definitions=definitions)
    return [
        run.job_name
        for run in definitions.resolve_sensor_def("exchange_arrivals").evaluate_tick(context).run_requests
    ]


def test_the_names_that_history_hangs_on():
    repository = build_definitions(EXAMPLE).get_repository_def()
    assert {key.to_user_string() for key in repository.asset_graph.get_all_asset_keys()} >= {
        "connections/bc",
        "imports/customer_orders",
        "exports/stock_on_hand",
        "datasets/ledger",
    }
    assert set(repository.job_names) >= {
        "import_customer_orders",
        "export_stock_on_hand",
        "load_ledger",
        "test_connections",
        "apply_retention",
    }
    assert {each.name for each in [*repository.schedule_defs, *repository.sensor_defs]} >= {
        "alerts",
        "apply_retention_schedule",
        "exchange_arrivals",
        "export_stock_on_hand_schedule",
        "load_ledger_full",
        "load_ledger_incremental",
    }


def test_plain_dagster_loads_the_repository(tmp_path):
    (tmp_path / "dagster.yaml").write_text((EXAMPLE / "dagster.yaml").read_text())
    command = [sys.executable, "-m", "dagster", "definitions", "validate", "-w", "workspace.yaml"]
    result = subprocess.run(
        command, cwd=EXAMPLE, env=os.environ | {"DAGSTER_HOME": str(tmp_path)}, capture_output=True, text=True
    )
    assert result.returncode == 0, result.stderr
    with dg.DagsterInstance.from_config(str(tmp_path)) as instance:
        assert not instance.telemetry_enabled


def test_a_disabled_route_is_left_out_and_a_hyphen_is_fine(hub):
    (hub.root / "definitions/routes/stock.yaml").rename(hub.root / "definitions/routes/2nd-stock.yaml")
    hub.change("routes/orders", enabled=False)
    repository = build_definitions(hub.root).get_repository_def()
    assert set(repository.job_names) == {
        "__ASSET_JOB",
        "export_2nd_stock",
        "test_connections",
        "apply_retention",
    }
    assert {sensor.name for sensor in repository.sensor_defs} == {"alerts", "heal_runs"}


def test_a_users_asset_can_use_a_connection(hub):
    @dg.asset
    def rows_in_stock(erp: dg.ResourceParam[ConnectionResource]) -> int:
        return sum(batch.num_rows for batch in erp.client().read("select * from stock"))

    hub.stock(7)
    merged = dg.Definitions.merge(build_definitions(hub.root), dg.Definitions(assets=[rows_in_stock]))
    result = merged.resolve_implicit_global_asset_job_def().execute_in_process(
        asset_selection=[rows_in_stock.key]
    )
    assert result.output_for_node("rows_in_stock") == 7


def test_a_parked_message_leaves_the_run_green_with_a_warning(hub, instance):
    hub.drop("![x](a).xml", "<Orders>")
    result = execute(hub, "import_orders", instance)
    [check] = result.get_asset_check_evaluations()
    assert (result.success, check.passed, check.severity) == (True, False, dg.AssetCheckSeverity.WARN)
    assert isinstance(check.metadata["warnings"], dg.TextMetadataValue)
    assert "![x](a).xml" in check.metadata["warnings"].text


def test_the_sensor_starts_one_run_and_backs_off_after_a_failure(hub, instance):
    assert tick(hub, instance) == []
    hub.drop("a.xml", orders(order(1)))
    assert tick(hub, instance) == ["import_orders"]
    queued = instance.create_run_for_job(build_definitions(hub.root).resolve_job_def("import_orders"))
    assert tick(hub, instance) == []
    instance.delete_run(queued.run_id)
    hub.sql("drop table orders")
    assert not execute(hub, "import_orders", instance).success
    assert tick(hub, instance) == []
    instance.wipe()
    assert tick(hub, instance) == ["import_orders"]  # The file has gone, and its message waits.


def test_a_dataset_schedule_asks_for_each_company_that_is_not_loading(instance):
    definitions = build_definitions(EXAMPLE)
    schedule = definitions.resolve_schedule_def("load_ledger_incremental")

    def requests():
        with dg.build_schedule_context(instance, repository_def=definitions.get_repository_def()) as context:
            return schedule.evaluate_tick(context).run_requests

    assert [request.partition_key for request in requests()] == ["north", "south"]
    assert requests()[0].run_config["ops"]["datasets__ledger"]["config"] == {"mode": "auto"}
    instance.create_run_for_job(definitions.resolve_job_def("load_ledger"), tags=requests()[0].tags)
    assert [request.partition_key for request in requests()] == ["south"]


def test_no_run_marks_a_route_as_out_of_date(hub, instance):
    graph = build_definitions(hub.root).resolve_asset_graph()
    for _ in range(2):
        assert execute(hub, "import_orders", instance).success
        statuses = CachingStaleStatusResolver(instance, graph, LoadingContextForTest(instance))
        assert statuses.get_status(dg.AssetKey(["imports", "orders"])).value == "FRESH"


def test_the_warning_ends_when_the_last_open_message_is_cancelled(hub, instance):
    for name in "ab":
        hub.drop(f"{name}.xml", "<Orders>")
    execute(hub, "import_orders", instance)
    definitions = build_definitions(hub.root)
    key = dg.AssetCheckKey(dg.AssetKey(["imports", "orders"]), "no_warnings")
    for message_id, status in ((1, "FAILED"), (2, "SUCCEEDED")):
        with hub.open() as project:
            actions.cancel(project, Filter([message_id]))
        context = dg.build_sensor_context(instance=instance, definitions=definitions)
        definitions.resolve_sensor_def("alerts").evaluate_tick(context)
        assert instance.get_latest_asset_check_evaluation_record(key).status.value == status


def test_the_connection_test_job_says_what_failed(hub, instance):
    assert execute(hub, "test_connections", instance).success
    hub.sql("drop table order_lines")
    [failure] = execute(hub, "test_connections", instance).get_step_failure_events()
    assert "no table 'order_lines'" in failure.step_failure_data.user_failure_data.description
