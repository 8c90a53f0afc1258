"""Work goes on after a backup, and then the backup comes back. The outcome is counted from outside."""

import json
import time
from contextlib import contextmanager

import pytest
from typer.testing import CliRunner

from integration_hub.cli.main import app
from integration_hub.connectors.files.folder import Folder
from integration_hub.connectors.odata import ODataConnector
from integration_hub.errors import HubError, SetupError, TransientError
from integration_hub.flows import recovery
from integration_hub.flows.exports import resend
from integration_hub.flows.exports.events.following import has_work
from integration_hub.storage.store import actions
from integration_hub_tests.flows.exports import test_events
from integration_hub_tests.flows.exports.helpers import (
    MARKED,
    add,
    collect,
    column,
    log,
    run,
    sent_ids,
    statuses,
    with_invoices,
)
from integration_hub_tests.orders import order, orders
from integration_hub_tests.recovery.backups import back_up, restore
from integration_hub_tests.recovery.helpers import arrive, with_working_handler

pytestmark = pytest.mark.slow


def ihub(hub, *arguments):
    result = CliRunner().invoke(app, arguments, env={"IHUB_PROJECT": str(hub.root)}, catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.stdout


@contextmanager
def forgotten(hub, url=None):
    url = url or f"sqlite:///{hub.root}/.ihub/store.db"
    with hub.store():
        pass
    back_up(url, hub.root / "backup")
    yield
    restore(url, hub.root / "backup")
    ihub(hub, "restored")


@pytest.fixture
def url(hub, new_database_url):
    hub.define("hub", {"store": (url := new_database_url())})
    return url


def outage(hub, monkeypatch, owner, name, work):
    def fail(*_, **__):
        raise TransientError("It is down.")

    with monkeypatch.context() as patched:
        patched.setattr(owner, name, fail)
        with pytest.raises(HubError, match="down"):
            work(hub)


def states(hub):
    return {message.transport_id: message.status for message in hub.messages()}


def test_imports_double_nothing_and_undo_nothing(hub, url):
    hub.change("routes/orders", on_change="update")
    arrive(hub, "old", orders(order(1, "A")))
    hub.run()
    arrive(hub, "waiting", orders(order(2, "A"), order(3, "A")))
    with forgotten(hub, url):
        hub.run()
        given_out = arrive(hub, "lost", orders(order(1, "B"), order(2, "B"), order(4, "B")))
        hub.run()
        hub.sql("delete from orders where reference = '3'")
        hub.sql("delete from order_lines where reference = '3'")
    # The first goes back to what the store believes the ERP to have. The second was written before.
    assert arrive(hub, "again", orders(order(1, "A"), order(4, "B"), order(5, "C"))) > given_out
    hub.run()
    assert hub.orders() == [("1", ["B"]), ("2", ["B"]), ("3", ["A"]), ("4", ["B"]), ("5", ["C"])]
    assert states(hub) == {"old": "done", "waiting": "held", "again": "held"}
    assert all("the store was restored" in message.reason for message in hub.messages(statuses=["held"]))
    hub.act("apply", hub.messages()[-1].id, 1)
    assert hub.orders()[0] == ("1", ["A"])
    arrive(hub, "once more", orders(order(1, "A")))
    assert hub.run().documents == {"duplicate": 1}
    hub.act("apply", 2, 1)
    assert hub.orders()[1] == ("2", ["A"])


def test_a_folder_that_is_read_again_doubles_nothing(hub):
    hub.change("routes/orders", receive={"folder": "in", "read_only": True, "min_age": 0})
    with forgotten(hub):
        hub.drop("a.xml", orders(order(1)), age=5)
        hub.run()
    assert hub.run().documents == {"held": 1}
    assert hub.orders() == [("1", ["A"])]
    assert "restored backup" in hub.messages()[0].reason


def test_an_action_that_was_due_waits_for_a_person(hub, bc, monkeypatch):
    bc.settle(0)
    hub.change("routes/orders", erp=bc.target | {"action": "shipAndInvoice"})
    arrive(hub, "a", orders(bc.order(1)))
    outage(hub, monkeypatch, ODataConnector, "call", lambda hub: hub.run())
    with forgotten(hub):
        pass
    assert hub.run().documents == {"held": 1}
    assert bc.orders("sales_invoice") == []
    hub.apply()
    assert bc.orders("sales_invoice") == [("1", [0])]


def test_a_call_of_the_lost_store_gets_time_to_land(hub, bc):
    bc.settle(600)
    arrive(hub, "a", orders(bc.order(1)))
    with forgotten(hub):
        pass
    assert (hub.run().documents, bc.orders()) == ({"waiting": 1}, [])
    bc.settle(0.01)
    time.sleep(0.02)
    hub.retry()
    assert bc.orders() == [("1", [0])]


def test_a_handler_runs_for_no_message_that_it_may_have_had(hub):
    with_working_handler(hub)
    arrive(hub, "waiting", "1")
    with forgotten(hub):
        arrive(hub, "again", "2")
        hub.run()
    arrive(hub, "again", "2")
    hub.run()
    ihub(hub, "resume", "orders")
    arrive(hub, "new", "3")
    hub.retry()
    assert hub.sql("select item from stock order by item") == [("again",), ("new",), ("waiting",)]
    assert states(hub) == {"waiting": "held", "again": "held", "new": "done"}


def test_marks_decide_what_goes_and_numbers_go_on(hub, url, monkeypatch):
    with_invoices(hub, 1, incremental=MARKED)
    run(hub)
    add(hub, 2)
    outage(hub, monkeypatch, Folder, "write_file", run)
    with forgotten(hub, url):
        add(hub, 3)
        run(hub)
    got = collect(hub)
    add(hub, 4)
    assert run(hub).warnings == [
        "invoices is paused since the store was restored, and sends nothing. To go on: ihub resume invoices"
    ]
    assert (log(hub)[-1]["status"], collect(hub)) == ("warning", {})
    with hub.open() as project, pytest.raises(SetupError, match="is paused"):
        resend(project, "invoices", 1)
    listed = json.loads(ihub(hub, "resume", "--json"))
    assert {each["route"]: each["needs"] for each in listed} == {"invoices": "--counter", "stock": ""}
    with pytest.raises(SetupError, match="needs --counter"):
        ihub(hub, "resume", "invoices")
    ihub(hub, "resume", "invoices", "--counter", "3")
    run(hub)
    got |= collect(hub)
    assert (list(got), column(got.values())) == ([f"invoices_{n}.csv" for n in (1, 2, 3, 4)], list("1234"))
    with hub.open() as project, project.store.reading() as connection:
        assert list(recovery.paused_routes(project)) == ["stock"]
        done = [(each.action, each.route) for each in actions.search(connection, limit=9)]
    assert done == [("resume", "invoices"), ("restore", None)]
    with pytest.raises(SetupError, match="not paused"):
        ihub(hub, "resume", "invoices")


@pytest.mark.parametrize(("doubtful", "expected"), [("skip", [4]), ("send", [2, 3, 4])])
def test_without_marks_a_person_decides(hub, monkeypatch, doubtful, expected):
    with_invoices(hub, 1, deliver={"folder": "out", "file": "invoices_%d.csv", "date_format": "yyyy"})
    run(hub)
    add(hub, 2)
    outage(hub, monkeypatch, Folder, "write_file", run)
    with forgotten(hub):
        add(hub, 3)
        run(hub)
    assert sent_ids(hub) == [1, 2, 3]
    with pytest.raises(SetupError, match="needs --doubtful"):
        ihub(hub, "resume", "invoices")
    ihub(hub, "resume", "invoices", "--doubtful", doubtful)
    add(hub, 4)
    run(hub)
    assert sent_ids(hub) == expected
    assert statuses(hub)[1] == ("unconfirmed" if doubtful == "skip" else "delivered")


@pytest.mark.parametrize("with_route", [with_invoices, test_events.with_events])
def test_all_mends_a_value_that_changed_and_changed_back(hub, url, with_route):
    run(with_route(hub, 1), mode="incremental")
    with forgotten(hub, url):
        hub.sql("update invoices set amount = '99'")
        run(hub, mode="incremental")
        hub.sql("update invoices set amount = '1.50'")
    assert column(collect(hub).values(), "amount") == ["1.50", "99"]
    assert "Paused, so nothing was sent." in ihub(hub, "run", "invoices")
    ihub(hub, "resume", "invoices", "--doubtful", "all", "--counter", "2")
    run(hub)
    assert collect(hub) == {"invoices_3.csv": b"id,amount\r\n1,1.50\r\n"}
    assert run(hub).deliveries == []


def test_each_source_is_told_by_its_last_message_what_to_send_again(hub, url):
    for name in "ab":
        hub.drop(f"{name}.xml", orders(order(name)))
        hub.run()
    hub.drop("waiting.xml", orders(order(3)))
    arrive(hub, "later", orders(order(4)))
    with forgotten(hub, url):
        hub.run()
    listed = [line.split()[1] for line in ihub(hub, "restored").splitlines() if line.rstrip().endswith("Z")]
    assert sorted(listed) == ["b.xml", "later"]


def test_a_paused_route_keeps_its_events_and_asks_for_no_run(hub):
    test_events.with_events(hub, 1, 2)
    with forgotten(hub):
        pass
    test_events.tell(hub, 2)
    assert "is paused" in run(hub).warnings[0]
    with hub.open() as project:
        assert (hub.sql("select id from hub_events"), has_work(project, "invoices")) == ([], False)
        assert collect(hub) == {}
        ihub(hub, "resume", "invoices", "--doubtful", "send", "--counter", "0")
        assert has_work(project, "invoices")
    run(hub)
    assert sent_ids(hub) == [2]


def test_notifications_that_the_lost_store_took_are_made_up_for(hooked, sandbox_bc, sandbox_distributor):
    hub, _ = hooked
    with forgotten(hub):
        new = sandbox_distributor.insert("customers", "north", city="Turku")
        sandbox_bc.notify()
    ihub(hub, "resume", "invoices", "--doubtful", "send", "--counter", "0")
    run(hub)
    assert column(collect(hub).values()) == [new["id"]]


def test_a_worker_that_is_left_over_is_fenced_out(hub):
    with hub.open() as project, project.store.lock("route/orders") as lease:
        with forgotten(hub):
            pass
        with pytest.raises(TransientError, match="taken over"):
            lease.check()
