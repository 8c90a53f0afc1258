import asyncio
import hashlib

import dagster as dg
import httpx
import pytest
from dagster._core.workspace.context import WorkspaceProcessContext
from dagster._core.workspace.load_target import EmptyWorkspaceTarget
from dagster_webserver.app import create_app_from_workspace_process_context

from integration_hub.orchestration import build_definitions
from integration_hub_tests.flows.exports.helpers import MARKED, collect, flagged, sent_ids, with_invoices
from integration_hub_tests.flows.exports.test_events import tell, with_events
from integration_hub_tests.flows.exports.test_sources import function

pytestmark = pytest.mark.slow


@pytest.fixture
def instance():
    with dg.instance_for_test() as instance:
        yield instance


def launch(hub, instance, run_config=None, **config):
    job = build_definitions(hub.root).resolve_job_def("export_invoices")
    run_config = run_config or {"ops": {"exports__invoices": {"config": config}}}
    result = job.execute_in_process(run_config, instance=instance)
    [event] = result.get_asset_materialization_events()
    metadata = {name: value.value for name, value in event.materialization.metadata.items()}
    return metadata, instance.get_run_by_id(result.run_id).tags


def test_a_functions_parameters_are_typed_fields_and_its_run_is_the_log(hub, instance):
    function(
        hub,
        ["export.warn('Look'); export.skip(2)", "yield {'n': most, 'r': rate}"],
        "export, most=3, rate=Decimal(1)",
    )
    with pytest.raises(dg.DagsterInvalidConfigError):
        launch(hub, instance, parameters={"most": "many"})
    metadata, tags = launch(hub, instance, parameters={"rate": "0.10"}, format={"delimiter": ";"})
    assert collect(hub) == {"invoices_1.csv": b"n;r\r\n3;0.10\r\n"}
    expected = {
        "status": "warning",
        "lines": 1,
        "skipped": 2,
        "target": "exchange:out/invoices_1.csv",
        "sha256": hashlib.sha256(b"n;r\r\n3;0.10\r\n").hexdigest(),
    }
    assert {name: metadata[name] for name in expected} == expected
    assert [tags[f"hub/{name}"] for name in expected] == list(map(str, expected.values()))


def test_a_broken_function_leaves_the_other_routes_loaded(hub):
    function(hub, ["def"])
    assert "export_stock" in build_definitions(hub.root).get_repository_def().job_names


def test_a_test_run_gives_a_preview_and_a_download(hub, instance):
    with_invoices(hub, 1, incremental=MARKED)
    metadata, tags = launch(hub, instance, test=True)
    assert (metadata["preview"], tags["hub/mode"]) == ("id,amount\r\n1,1.50\r\n", "test")
    assert (collect(hub), flagged(hub)) == ({}, [])
    with WorkspaceProcessContext(instance, EmptyWorkspaceTarget()) as workspace:
        transport = httpx.ASGITransport(create_app_from_workspace_process_context(workspace))
        client = httpx.AsyncClient(transport=transport, base_url="http://127.0.0.1")
        answer = asyncio.run(client.get(metadata["download"]))
    assert answer.content == b"id,amount\r\n1,1.50\r\n"
    assert answer.headers["Content-Disposition"].startswith("attachment")


def test_each_schedule_chooses_its_kind_of_run(hub, instance):
    with_invoices(hub, 1, triggers=[{"schedule": "@hourly"}, {"schedule": "@weekly", "run": "full"}])
    definitions = build_definitions(hub.root)
    for name in ("schedule", "schedule", "full"):
        schedule = definitions.resolve_schedule_def(f"export_invoices_{name}")
        # Left open, it makes this instance Dagster's current one again whenever it is collected.
        with dg.build_schedule_context(instance, repository_def=definitions.get_repository_def()) as context:
            [request] = schedule.evaluate_tick(context).run_requests
        launch(hub, instance, request.run_config)
    assert sent_ids(hub) == [1, 1]


def test_the_sensor_starts_a_run_only_for_an_event(hub, instance):
    with_events(hub, 1, 2)
    definitions = build_definitions(hub.root)

    def tick():
        context = dg.build_sensor_context(instance=instance, definitions=definitions)
        return definitions.resolve_sensor_def("erp_events").evaluate_tick(context).run_requests

    assert tick() == []
    tell(hub, 2)
    [request] = tick()
    launch(hub, instance, request.run_config)
    assert (sent_ids(hub), tick()) == ([2], [])
