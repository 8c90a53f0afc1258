from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta

import dagster as dg
import pytest

from integration_hub.errors import TransientError
from integration_hub.flows.imports import actions, find_work
from integration_hub.operations import runs
from integration_hub.operations.alerts import current, evaluate, heartbeat
from integration_hub.operations.alerts.watcher import Watcher
from integration_hub.orchestration import build_definitions
from integration_hub.storage.store.last_runs import Subject
from integration_hub.storage.store.message_log import Filter
from integration_hub_tests import partners
from integration_hub_tests.flows.exports import helpers as exports
from integration_hub_tests.orders import order, orders

pytestmark = pytest.mark.slow

BC = {
    "type": "business_central",
    "url": "http://127.0.0.1:9",
    "auth": {"type": "basic", "user": "hub", "password": "secret"},
    "companies": {"north": "n", "south": "s"},
}


def at(minutes):
    return datetime.now(UTC) + timedelta(minutes=minutes)


def look(hub, *minutes):
    """Each time in a project opened anew, as after a restart."""
    for each in minutes:
        with hub.open() as project:
            evaluate(project, at(each))


def park(hub, name="a.xml"):
    hub.drop(name, "<Orders>")
    hub.run()


def cancel(hub):
    with hub.open() as project:
        actions.cancel(project, Filter(route="orders"))


def test_one_cause_gives_one_alert_and_one_recovery_with_several_evaluators(any_hub, hook):
    hook.add(any_hub, ops="webhook")
    park(any_hub)
    with ThreadPoolExecutor(3) as pool:
        list(pool.map(lambda _: look(any_hub, 0, 2, 3), range(3)))
        assert hook.told() == ["alert open route orders"]
        park(any_hub, "b.xml")
        look(any_hub, 4)
        cancel(any_hub)
        list(pool.map(lambda _: look(any_hub, 5, 7, 8), range(3)))
    assert hook.told() == ["recovery open route orders"]


def test_a_short_cause_is_not_told_and_a_short_pause_is_no_recovery(hub, hook):
    hook.add(hub, ops="webhook")
    park(hub)
    look(hub, 0)
    cancel(hub)
    look(hub, 0.5, 2)
    assert hook.told() == []
    park(hub, "b.xml")
    look(hub, 3, 5)
    cancel(hub)
    look(hub, 6)
    park(hub, "c.xml")
    look(hub, 6.5, 9)
    assert hook.told() == ["alert open route orders"]
    look(hub, 25 * 60, 50 * 60)  # Only the message that came since is news.
    assert hook.told() == ["alert open route orders"]


def test_a_channel_that_was_down_gets_all_in_order_and_holds_up_no_other(hub, hook):
    hook.add(hub, ops="webhook", night="webhook")
    hook.down.add("night")
    park(hub)
    look(hub, 0, 2, 3, 5)
    assert hook.told() == ["alert open route orders", "alert channel channel night"]
    cancel(hub)
    look(hub, 6, 8)
    hook.down.clear()
    look(hub, 14, 15, 17)
    assert hook.told("night") == ["alert open route orders", "recovery open route orders"]
    assert hook.told() == ["recovery open route orders", "recovery channel channel night"]


def test_a_message_parked_by_an_immediate_call_counts(hub, hook):
    partners.add_partner(hub, "acme")
    hook.add(hub, ops="webhook", errors={"type": "webhook", "kinds": "error"})
    with partners.served(hub) as client:
        assert client.post("now", content=partners.web_order("W-1", "BLOCKED")).json()["status"] == "parked"
    look(hub, 0, 2)
    assert (hook.told(), hook.told("errors")) == (["alert open route acme"], [])


def test_a_held_export_and_a_backlog(hub, hook):
    hook.add(hub, ops="webhook")
    for rows in (200, 3):
        hub.stock(rows)
        exports.run(hub, "stock")
    with hub.open() as project:
        actions.upload(project, "orders", hub.drop("a.txt", orders(order(1))))
    look(hub, 0, 2)
    assert hook.told() == ["alert held route stock"]
    look(hub, 16, 18)
    hub.run()
    look(hub, 19, 21)
    assert hook.told() == ["alert backlog route orders", "recovery backlog route orders"]


def test_an_outage_is_one_alert_for_all_that_it_stops(hub, hook):
    hook.add(hub, ops="webhook")
    hub.change("routes/stock", expect={"every": "5m"})
    subjects = [Subject("route", name) for name in ("orders", "stock")]
    with hub.open() as project:
        for subject in subjects:
            runs.failed(project.store, subject, "1", TransientError("Connection erp: refused."))
        look(hub, 0, 10, 12)
        runs.succeeded(project.store, subjects[0], "2", runs.Success())
        look(hub, 13, 15)
        assert hook.told() == ["alert error connection erp"]
        exports.run(hub, "stock")
        runs.succeeded(project.store, subjects[1], "3", runs.Success(warnings=["A row has no key."]))
    look(hub, 1, 3, 16)
    assert sorted(hook.told()) == ["alert warning route stock", "recovery error connection erp"]


def test_a_users_warning_about_held_stock_is_told(hub, hook):
    hook.add(hub, ops="webhook")
    warned = runs.Success(warnings=["Held stock of item 7 has no price."])
    with hub.open() as project:
        runs.succeeded(project.store, Subject("route", "stock"), "1", warned)
    look(hub, 0, 2)
    assert hook.told() == ["alert warning route stock"]


def test_a_failing_route_that_succeeds_once_is_still_one_alert(hub, hook):
    hook.add(hub, ops="webhook")
    route = Subject("route", "orders")
    with hub.open() as project:
        for minutes in (0, 3, 6):
            runs.succeeded(project.store, route, "1", runs.Success())
            look(hub, minutes)
            runs.failed(project.store, route, "2", TransientError("Connection erp: refused."))
            look(hub, minutes + 0.5, minutes + 2)
    assert hook.told() == ["alert error connection erp"]


def test_a_failed_route_runs_again_though_nothing_arrives_so_that_it_can_recover(hub):
    route = Subject("route", "orders")
    with hub.open() as project:
        runs.failed(project.store, route, "1", TransientError("Connection exchange: refused."))
        assert list(find_work(project, ["orders"])) == [("orders", True)]
        runs.succeeded(project.store, route, "2", runs.Success())
        assert list(find_work(project, ["orders"])) == []


def test_one_stale_company_and_a_silent_route(hub, hook):
    hook.add(hub, ops="webhook")
    hub.define("connections/bc", BC)
    hub.define(
        "datasets/items", {"connection": "bc", "entity": "items", "key": "id", "expect": {"every": "2h"}}
    )
    hub.change("routes/orders", expect={"every": "2h"})
    look(hub, -150)
    with hub.open() as project:
        runs.succeeded(project.store, Subject("dataset", "items", "north"), "1", runs.Success())
    look(hub, 0, 2)
    assert hook.told() == ["alert silence dataset items, south", "alert silence route orders"]
    hub.drop("a.xml", orders(order(1)))
    hub.run()
    look(hub, 3, 5)
    assert hook.told() == ["recovery silence route orders"]


@pytest.mark.parametrize("has_run", [True, False])
def test_the_web_server_tells_of_a_stopped_daemon(hub, hook, has_run):
    hook.add(hub, ops="webhook")
    with hub.open() as project:
        if has_run:
            with hub.store() as connection:
                heartbeat.beat(connection, at(0))
        for minutes in (0, 2, 4, 6, 8):
            Watcher(lambda: project).look(at(minutes))
    with hub.store() as connection:
        heartbeat.beat(connection, at(9))
    look(hub, 9, 11)
    assert hook.told() == ["alert daemon the Dagster daemon", "recovery daemon the Dagster daemon"]


def test_the_web_server_tells_of_a_lost_store(hub, hook):
    hook.add(hub, ops="webhook")
    (hub.root / ".ihub/store.db").mkdir(parents=True)
    with hub.open() as project:
        watcher = Watcher(lambda: project)
        for minutes in (0, 2, 3):
            watcher.look(at(minutes))
        (hub.root / ".ihub/store.db").rmdir()
        for minutes in (4, 5):
            watcher.look(at(minutes))
    assert hook.told() == ["alert store the store", "recovery store the store"]


def test_a_channel_that_is_removed_while_it_is_owed_does_not_stop_the_watch(hub, hook):
    hook.add(hub, ops="webhook", old="webhook")
    hook.down.add("old")
    (hub.root / ".ihub/store.db").mkdir(parents=True)
    with hub.open() as project:
        watcher = Watcher(lambda: project)
        for minutes in (0, 2):
            watcher.look(at(minutes))
    (hub.root / ".ihub/store.db").rmdir()
    hook.add(hub, ops="webhook")
    with hub.open() as project:
        for minutes in (3, 7, 9):
            watcher.look(at(minutes))
    assert hook.told()[1:] == ["recovery store the store", "alert daemon the Dagster daemon"]


def test_the_sensor_learns_of_runs_that_could_not_say_how_they_ended(hub):
    definitions = build_definitions(hub.root)

    def causes():
        tick = definitions.resolve_sensor_def("alerts").evaluate_tick(
            dg.build_sensor_context(instance=instance)
        )
        assert not tick.run_requests
        with hub.open() as project:
            return {cause.subject: cause.text for cause in current(project)}

    with dg.instance_for_test() as instance:
        assert causes() == {}
        for job, config in (
            ("import_orders", {}),
            ("apply_retention", {}),
            ("export_stock", {"ops": {"exports__stock": {"config": {"test": True}}}}),
        ):
            run = instance.create_run_for_job(definitions.resolve_job_def(job), run_config=config)
            instance.report_run_failed(run, None if job == "import_orders" else f"{job} has died.")
        assert causes() == {
            "job apply_retention": "apply_retention has died.",
            "route orders": "The run's process ended part-way, as when it is killed or runs out of memory.",
        }
        for job in ("import_orders", "apply_retention"):
            definitions.resolve_job_def(job).execute_in_process(instance=instance)
        assert causes() == {}
