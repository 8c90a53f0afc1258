from datetime import UTC, datetime, timedelta
from pathlib import Path

import dagster as dg
import pytest
import sqlalchemy as sa

from integration_hub.errors import SetupError
from integration_hub.flows.imports import actions
from integration_hub.operations import retention
from integration_hub.orchestration import build_definitions
from integration_hub.storage.store import events, sign_ins
from integration_hub.storage.store.message_log import Filter
from integration_hub.storage.store.schema import metadata
from integration_hub_tests.flows.exports import helpers as exports
from integration_hub_tests.orders import IMPORT, order, orders

pytestmark = pytest.mark.slow

DISPATCH = {name: IMPORT[name] for name in ("direction", "object", "connection")} | {
    "type": "dispatch",
    "receive": [IMPORT["receive"][0] | {"pattern": "*.any"}],
    "rules": [{"to": ["fed"]}],
}


def with_dispatch(hub, **fed):
    """Files named *.any go by way of `inbox` to `fed`."""
    hub.define("routes/inbox", DISPATCH)
    hub.define("routes/fed", IMPORT | {"receive": [], "triggers": []} | fed)


def retain(hub, days, **options):
    with hub.open() as project:
        removed = retention.apply(project, datetime.now(UTC) + timedelta(days=days), **options)
    return {name: total for name, total in removed.items() if total}


def with_payload(hub):
    found = hub.messages()
    with hub.store() as connection:
        kept = set(connection.scalars(sa.select(metadata.tables["message_payloads"].c.owner_id)))
    return [each.transport_id for each in found if each.origin_id in kept]


def test_old_payloads_go_and_unfinished_work_stays(any_hub):
    hub = any_hub
    hub.change("hub", payloads="payloads")
    with_dispatch(hub)
    hub.drop("large.xml", orders(order(1)) + " " * (1 << 20))
    hub.drop("parked.xml", orders(order(2, "BLOCKED")))
    hub.drop("parent.any", orders(order(3, "BLOCKED")))
    hub.run("inbox")
    hub.run("fed")
    hub.run()
    with hub.open() as project:
        actions.upload(project, "orders", hub.drop("waiting.txt", orders(order(4))))
    for rows in (200, 3):
        hub.stock(rows)
        exports.run(hub, "stock")
    with hub.store() as connection:
        events.add(connection, [events.Event(route="stock", status=status) for status in events.Status])
        sign_ins.add(
            connection, "t", sign_ins.SignIn("a", "viewer", None, datetime.now(UTC) + timedelta(100))
        )
    assert retain(hub, 89) == {}
    due = {"message payloads": 1, "delivery payloads": 1, "events": 2}
    assert retain(hub, 91, test=True) == due
    assert retain(hub, 91) == due | {"payload files": 1}
    assert not [path for path in (hub.root / "payloads").rglob("*") if path.is_file()]
    assert retain(hub, 1000)["expired sign-ins"] == 1
    assert retain(hub, 1000) == {}
    assert with_payload(hub) == ["parent.any", "parent.any", "parked.xml", "waiting.txt"]
    assert exports.statuses(hub) == ["delivered", "held"]
    assert [event.status for event in exports.stored_events(hub)] == ["waiting", "parked"]
    hub.sql("drop table order_lines")
    hub.sql("create table order_lines (reference text, item text, quantity text)")
    hub.retry()
    hub.run("fed")
    assert [reference for reference, _ in hub.orders()] == ["1", "2", "3", "4"]


def test_nothing_doubles_after_retention(any_hub):
    hub = exports.with_invoices(any_hub)
    for number in (1, 2):
        hub.drop("daily.xml", orders(order(number)))
        hub.run()
        exports.add(hub, number)
        exports.run(hub)
        hub.stock(100 * number)
        exports.run(hub, "stock")
    exports.collect(hub)
    removed = retain(hub, 1000)
    assert (removed["details of messages"], with_payload(hub)) == (2, [])
    # Both stock files wanted one name, which stays taken.
    assert [(each.route, each.counter) for each in exports.stored(hub)] == [
        ("stock", 1),
        ("invoices", 2),
        ("stock", 2),
    ]
    hub.sql("delete from orders")  # Posted, so that only the store knows of them.
    hub.drop("daily.xml", orders(order(2)))
    hub.drop("other.xml", orders(order(1)))
    assert hub.run().redelivered == 1
    assert (hub.messages()[-1].status, hub.sql("select * from orders")) == ("duplicate", [])
    exports.add(hub, 3)
    exports.run(hub)
    hub.stock(60)
    exports.run(hub, "stock")
    assert {name: exports.column([text]) for name, text in exports.collect(hub).items()} == {
        "invoices_3.csv": ["3"]
    }
    assert exports.statuses(hub)[-1] == "held"


def test_only_an_overtaken_message_loses_its_row(hub):
    with hub.open() as project:
        for number in (1, 2):
            actions.upload(project, "orders", Path("a.xml"), content=orders(order(number)).encode())
        hub.run()
        assert retain(hub, 1000)["messages"] == 1
        assert actions.upload(project, "orders", Path("a.xml"), content=orders(order(2)).encode()).redelivered
    with hub.store() as connection:
        assert connection.scalar(sa.select(sa.func.count()).select_from(metadata.tables["claims"])) == 2


def test_a_cancelled_message_without_its_payload_stays_cancelled(hub):
    hub.drop("a.xml", "<Orders>")
    hub.run()
    with hub.open() as project:
        actions.cancel(project, Filter(ids=[1]))
        retain(hub, 91)
        assert actions.retry(project, Filter(ids=[1])) == []
    assert hub.messages()[0].status == "cancelled"


def test_old_runs_go_but_for_the_latest_and_other_peoples(hub):
    @dg.job
    def own_job():
        pass

    definitions = build_definitions(hub.root)
    with dg.instance_for_test() as instance:
        old, latest = (
            definitions.resolve_job_def("export_stock").execute_in_process(instance=instance).run_id
            for _ in "12"
        )
        foreign = own_job.execute_in_process(instance=instance).run_id
        queued = instance.create_run_for_job(definitions.resolve_job_def("export_stock")).run_id
        with instance.run_storage.connect() as connection:
            connection.exec_driver_sql("update runs set update_timestamp = '2020-01-01 00:00:00.000000'")
        new = instance.create_run_for_job(definitions.resolve_job_def("import_orders"))
        instance.report_run_failed(new)
        own = definitions.resolve_job_def("apply_retention").execute_in_process(instance=instance).run_id
        assert set(instance.get_run_ids()) == {latest, foreign, queued, new.run_id, own}
        assert list(Path(instance.root_directory).rglob(f"{latest}*"))
        assert not list(Path(instance.root_directory).rglob(f"{old}*"))


@pytest.mark.parametrize("policy", [{"payloads": "6m"}, {"payloads": "forever", "log": "30d"}])
def test_a_policy_that_would_lose_more_than_was_meant_is_refused(hub, policy):
    hub.change("hub", retention=policy)
    with pytest.raises(SetupError, match=r"number of days|at least as long"):
        hub.open()


def test_forever_keeps_all(hub):
    hub.change("hub", retention={"payloads": "forever"})
    hub.drop("a.xml", orders(order(1)))
    hub.run()
    assert retain(hub, 5000) == {}
