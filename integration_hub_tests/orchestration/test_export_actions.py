"""What a person's acts on an export leave of its state, in the store and in Dagster."""

import dagster as dg
import pytest

from integration_hub.operations.status import route_states
from integration_hub.orchestration import build_definitions
from integration_hub.orchestration.instance import execute, execute_job, open_instance
from integration_hub.orchestration.routes import route_flow
from integration_hub_tests.flows.exports.helpers import collect
from integration_hub_tests.orders import EXPORT

pytestmark = pytest.mark.slow


def launch(hub, **config):
    with hub.open() as project:
        return execute(project, route_flow(project, "stock"), config)


def state(hub):
    with hub.open() as project:
        return next(each for each in route_states(project) if each.route == "stock")


@pytest.fixture
def out(hub):
    """The partner's folder, which the route numbers its files in."""
    hub.change("routes/stock", deliver={"folder": "out", "file": "stock_{counter}.csv"})
    hub.stock(2)
    (hub.exchange / "out").mkdir()
    return hub.exchange / "out"


def test_a_resend_does_not_make_up_for_a_failed_export(hub, out):
    launch(hub)
    succeeded = state(hub).last_success
    hub.sql("alter table stock rename to gone")
    assert launch(hub).status == "error"
    resent = launch(hub, resend=1)
    assert (resent.status, "no such table" in resent.warnings) == ("warning", True)
    assert ("no such table" in state(hub).last_error, state(hub).last_success) == (True, succeeded)
    hub.sql("alter table gone rename to stock")
    assert launch(hub, test=True).status == "warning"
    assert (launch(hub).status, state(hub).last_error) == ("done", None)


def test_a_failed_resend_is_made_up_for_by_a_good_one(hub, out):
    launch(hub)
    collect(hub), out.rmdir(), out.touch()
    assert (launch(hub, resend=1).status, bool(state(hub).last_error)) == ("error", True)
    out.unlink(), out.mkdir()
    assert (launch(hub, resend=1).status, state(hub).last_error) == ("done", None)


def test_a_refused_action_leaves_the_routes_state_alone(hub, out):
    hub.change("routes/stock", incremental={"key": "item"})
    launch(hub)
    refused = {"resend": 7}, {"mode": "baseline"}, {"mode": "baseline", "companies": ["typo"]}
    assert [launch(hub, **config).status for config in refused] == ["error"] * 3
    definitions = build_definitions(hub.root)
    with open_instance(hub.root) as instance:
        context = dg.build_sensor_context(instance=instance, definitions=definitions)
        definitions.resolve_sensor_def("alerts").evaluate_tick(context)
    assert state(hub).last_error is None
    collect(hub), out.rmdir(), out.touch(), hub.stock(3)
    error = launch(hub).summary
    assert "Delivery 2 is open" in launch(hub, mode="baseline", after=2).summary
    assert state(hub).last_error == error


def test_a_held_export_is_no_success_until_it_is_released(hub, out):
    hub.stock(100)
    launch(hub)
    succeeded = state(hub).last_success
    hub.stock(1)
    assert "1 line, and the last delivery had 100." in launch(hub).warnings
    assert state(hub).last_success == succeeded
    assert launch(hub, release=2).summary == "1 line, delivered: exchange:out/stock_2.csv"
    assert state(hub).last_success > succeeded


@pytest.mark.parametrize(("rows", "files"), [(2, ["stock_1.csv"]), (3, ["stock_1.csv", "stock_2.csv"])])
def test_the_run_that_finishes_an_open_delivery_does_not_send_its_bytes_twice(hub, out, rows, files):
    out.rmdir(), out.touch()
    assert launch(hub).status == "error"
    out.unlink(), out.mkdir()
    hub.stock(rows)
    assert (launch(hub).status, list(collect(hub))) == ("done", files)
    launch(hub)
    assert len(collect(hub)) == 1


def test_an_export_too_small_to_be_held_warns_when_it_comes_out_empty(hub, out):
    launch(hub)
    hub.stock(0)
    assert launch(hub).warnings == "The export is empty, and delivery 1 had 2 lines."
    assert launch(hub).status == "done"


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
def test_a_tests_preview_is_in_the_files_encoding(hub, encoding):
    hub.define("routes/stock", EXPORT | {"format": {"type": "csv", "encoding": encoding}})
    hub.sql("insert into stock values ('Größe', '1')")
    job = build_definitions(hub.root).resolve_job_def("export_stock")
    with hub.open() as project:
        result = execute_job(project, job, {"ops": {"exports__stock": {"config": {"test": True}}}})
    [event] = result.get_asset_materialization_events()
    assert "Größe,1" in event.materialization.metadata["preview"].value
