import json
import socket
import threading
import time
from itertools import count

import httpx
import pytest
import sqlalchemy as sa
import uvicorn

from integration_hub.errors import DataError
from integration_hub.example_project import EXAMPLE
from integration_hub.flows.exports.actions import retry_events
from integration_hub.flows.exports.events.following import has_work
from integration_hub.sandbox.http import Response
from integration_hub.web.app import create_app
from integration_hub_tests import crashes
from integration_hub_tests.connectors.http.scripted import Scripted
from integration_hub_tests.flows.exports.helpers import (
    INVOICES,
    add,
    collect,
    column,
    run,
    sent_ids,
    stored_events,
    with_invoices,
)
from integration_hub_tests.orders import Hub

pytestmark = pytest.mark.slow

ALL = ["created", "updated", "deleted"]


def table_trigger(**more):
    return [{"event": {"connection": "erp", "table": "hub_events", "changes": ALL} | more}]


def with_events(hub, *ids, **route):
    hub.sql("create table hub_events (id integer, object text, company text, object_key text, change text)")
    return with_invoices(hub, *ids, **{"triggers": table_trigger()} | route)


def tell(hub, *keys, change="updated", object="invoice", company=None, ids=count(1000)):  # noqa: B008
    rows = [{"i": next(ids), "o": object, "c": company, "k": str(key), "h": change} for key in keys]
    hub.sql("insert into hub_events values (:i, :o, :c, :k, :h)", rows)


def test_repeats_collapse_and_the_document_is_read_when_it_is_sent(any_hub):
    hub = with_events(any_hub, 1, 2, 3)
    tell(hub, 1, 2, 1, change="A")
    tell(hub, 3, object="order")
    hub.sql("update invoices set amount = '8' where id = 1")
    run(hub)
    assert collect(hub) == {"invoices_1.csv": b"id,amount\r\n1,8\r\n2,1.50\r\n"}
    assert hub.sql("select object from hub_events") == [("order",)]
    tell(hub, 1, 99)
    assert run(hub).deliveries == []
    assert [event.status for event in stored_events(hub)] == ["done"] * 3 + ["skipped"] * 2


def test_a_deletion_sends_the_key_alone_unless_the_document_is_back(hub):
    with_events(hub, 2)
    for _ in range(2):
        tell(hub, 1, 2, change="D")
        run(hub)
    assert collect(hub) == {
        "invoices_1.csv": b"id,amount\r\n2,1.50\r\n",
        "invoices_2_deleted.csv": b"id\r\n1\r\n",
    }


def test_a_route_with_a_mapping_sends_its_deletions_as_json(hub):
    hub.define("mappings/out", {"format": "csv", "fields": {"amount": {"to": "Sum", "required": True}}})
    with_events(hub, 2, format=None, mapping="out")
    tell(hub, 1, 2, change="D")
    run(hub)
    files = collect(hub)
    assert files["invoices_1.csv"] == b"Sum\r\n1.50\r\n"
    assert json.loads(files["invoices_2_deleted.json"]) == [{"id": "1"}]


def test_an_event_that_commits_late_is_not_lost(tmp_path, new_postgres_url):
    hub = with_events(Hub(tmp_path, new_postgres_url()), 1, 2)
    with sa.create_engine(hub.erp_url, poolclass=sa.NullPool).begin() as slow:
        slow.exec_driver_sql("insert into hub_events values (1, 'invoice', null, '1', 'created')")
        tell(hub, 2)
        run(hub)
    tell(hub, "not a number")
    assert "parked" in run(hub).warnings[0]
    assert sent_ids(hub) == [2, 1]


def test_the_manuals_trigger_tells_of_each_change(tmp_path, new_postgres_url):
    erp = {"connection": "erp", "sql": "select number from shipments"}
    route = {"object": "shipment", "erp": erp, "incremental": {"key": "number"}, "triggers": table_trigger()}
    hub = with_invoices(Hub(tmp_path, new_postgres_url()), **route)
    hub.sql("create table shipments (company text, number text)")
    hub.sql((EXAMPLE / "docs/export-events.md").read_text().split("```sql")[1].split("```")[0])
    hub.sql("insert into shipments values ('north', 'A'), ('north', 'B')")
    run(hub)
    hub.sql("update shipments set number = 'C' where number = 'A'; delete from shipments where number = 'B'")
    run(hub)
    assert {name: column([content], "number") for name, content in collect(hub).items()} == {
        "invoices_1.csv": ["A", "B"],
        "invoices_2.csv": ["C"],
        "invoices_3_deleted.csv": ["A", "B"],
    }


def test_routes_share_a_table_and_each_takes_its_own_changes(hub):
    with_events(hub, 1, 2)
    other = {"triggers": table_trigger(changes="created"), "deliver": {"folder": "out", "file": "new_%d.csv"}}
    hub.define("routes/new", INVOICES | other)
    tell(hub, 1)
    tell(hub, 2, change="created")
    run(hub)
    assert sent_ids(hub) == [1, 2]
    with hub.open() as project:
        assert (has_work(project, "invoices"), has_work(project, "new")) == (False, True)
    run(hub, "new")
    hub.sql("update invoices set amount = '3'")
    tell(hub, 2, change="created")
    run(hub, "new")
    assert sent_ids(hub) == [2]


def test_a_bad_document_is_parked_alone_and_can_be_retried(hub):
    with_events(hub, 1, 2, 3, format={"type": "csv", "encoding": "ascii"})
    hub.sql("update invoices set amount = '€' where id = 2")
    tell(hub, 1, 2, 3, "1\t2")
    assert len(run(hub).warnings) == 2
    assert (sent_ids(hub), [event.key for event in stored_events(hub, status="parked")]) == (
        [1, 3],
        ["2", "1|2"],
    )
    hub.sql("update invoices set amount = 'EUR' where id = 2")
    with hub.open() as project:
        assert retry_events(project, "invoices") == 1
    run(hub)
    assert sent_ids(hub) == [2]


def test_a_web_api_is_told_of_a_deletion_and_its_refusal_parks_the_event(hub):
    deliver = {
        "path": "/i",
        "each": True,
        "partner_id": "location",
        "delete": {"method": "DELETE", "path": "/i/{partner_id}"},
    }
    with Scripted(Response(201, headers={"Location": "/i/77"}), Response(404), Response(400)) as server:
        hub.define("connections/api", {"type": "http", "url": server.origin})
        with_events(hub, 1, connection="api", format="json", deliver=deliver)
        tell(hub, 1)
        run(hub)
        hub.sql("delete from invoices")
        tell(hub, 1, 5, change="deleted")
        run(hub)
        add(hub, 2)
        tell(hub, 2)
        with pytest.raises(DataError, match="400"):
            run(hub)
    assert [(r.method, r.target) for r in server.requests] == [
        ("POST", "/i"),
        ("DELETE", "/i/77"),
        ("POST", "/i"),
    ]
    assert [event.key for event in stored_events(hub, status="parked")] == ["2"]


def test_a_kill_at_any_step_loses_and_doubles_no_event(hub):
    with_events(hub)
    received = []
    for step in count(1):
        add(hub, step)
        tell(hub, step, step)
        killed = crashes.killed_at(step, hub.root, "invoices")
        received += sent_ids(hub)
        run(hub)
        received += sent_ids(hub)
        if not killed:
            break
    assert step > 15
    assert received == list(range(1, step + 1))


def test_business_events_name_invoices_of_their_company(hub, sandbox_fo, sandbox_service_bus):
    hub.define("connections/fo", sandbox_fo.connection())
    hub.define("connections/bus", sandbox_service_bus.connection())
    event = {
        "connection": "bus",
        "queue": "shop",
        "business_event": "SalesInvoicePostedBusinessEvent",
        "key": "InvoiceId",
    }
    route = {
        "erp": {"connection": "fo", "entity": "SalesInvoiceHeadersV2"},
        "deliver": {"folder": "out", "file": "{company}_{counter}.csv"},
        "incremental": {"key": "InvoiceNumber"},
        "triggers": [{"event": event}],
    }
    hub.define("routes/invoices", INVOICES | route)
    posted = sandbox_fo.events()
    chosen = [posted[-1], posted[0], posted[-1]]
    for number, body in enumerate([*map(json.dumps, chosen), "<xml/>", '{"BusinessEventId": "Other"}']):
        sandbox_service_bus.send("shop", body.encode(), id=str(number))
    assert "not a business event" in run(hub).warnings[0]
    assert {name: column([content], "InvoiceNumber") for name, content in collect(hub).items()} == {
        "north_1.csv": [posted[0]["InvoiceId"]],
        "south_1.csv": [posted[-1]["InvoiceId"]],
    }
    assert sandbox_service_bus.messages("shop") == []
    assert [event.body for event in stored_events(hub, status="parked")] == ["<xml/>"]


@pytest.fixture
def hooked(hub, sandbox_bc):
    """The hub, serving webhooks for the northern customers and subscribed to them, and its address."""
    with socket.create_server(("127.0.0.1", 0)) as listener:
        url = f"http://127.0.0.1:{listener.getsockname()[1]}"
        hub.define("connections/bc", sandbox_bc.connection())
        route = {
            "erp": {"connection": "bc", "entity": "customers", "select": ["id", "city"]},
            "companies": "north",
            "triggers": [{"event": {"connection": "bc", "webhook": "customers", "url": url, "changes": ALL}}],
        }
        hub.define("routes/invoices", INVOICES | route)
        with hub.open() as project:
            server = uvicorn.Server(uvicorn.Config(create_app(project), log_level="error"))
            thread = threading.Thread(target=server.run, args=([listener],))
            thread.start()
            try:
                assert has_work(project, "invoices")
                run(hub, mode="baseline")
                run(hub)
                assert not has_work(project, "invoices")
                yield hub, f"{url}/webhooks/business-central/invoices"
            finally:
                server.should_exit = True
                thread.join()


@pytest.mark.parametrize("collection_above", [1000, 1])
def test_a_webhook_brings_changes_and_deletions(hooked, sandbox_bc, sandbox_distributor, collection_above):
    hub, _ = hooked
    sandbox_bc.faults.collection_above = collection_above
    changed, gone, *_ = [row["id"] for row in sandbox_distributor.rows("customers", "north")]
    sandbox_distributor.update("customers", "north", changed, city="Bergen")
    sandbox_distributor.delete("customers", "north", gone)
    sandbox_bc.notify()
    assert ("collection" in {event.change for event in stored_events(hub)}) == (collection_above == 1)
    run(hub)
    assert collect(hub) == {
        "invoices_1.csv": f"id,city\r\n{changed},Bergen\r\n".encode(),
        "invoices_2_deleted.csv": f"company,id\r\nnorth,{gone}\r\n".encode(),
    }


def test_a_subscription_is_renewed_and_a_lapse_is_made_up_for(hooked, sandbox_bc, sandbox_distributor):
    hub, _ = hooked

    def days_later(days):
        sandbox_bc.faults.clock_offset += days * 86_400
        with hub.store() as connection:
            then = time.strftime("%Y-%m-%d %H:%M:%S", time.gmtime(time.time() - days * 86_400))
            connection.exec_driver_sql("update webhook_subscriptions set renewed_at = ?", (then,))
        run(hub)

    days_later(2)
    days_later(2)
    assert stored_events(hub) == []
    new = sandbox_distributor.insert("customers", "north", city="Turku")
    days_later(4)
    assert column(collect(hub).values()) == [new["id"]]
    writes = [r.method for r in sandbox_bc.requests if "subscriptions" in r.path and r.method != "GET"]
    assert writes == ["POST", "PATCH", "PATCH", "POST"]


def test_a_call_without_the_secret_stores_nothing(hooked):
    hub, url = hooked
    notification = {"clientState": "guess", "changeType": "deleted", "resource": "companies(1)/customers(2)"}
    with httpx.Client(trust_env=False) as client:
        assert client.post(url, json={"value": [notification]}).status_code == 401
        assert client.post(url, content=b"[").status_code == 400
        assert client.post(url, content=b" " * (9 << 20)).status_code == 413
        assert client.post(f"{url}x", json={"value": []}).status_code == 404
        echo = client.get(url, params={"validationToken": "<b>"})
    assert (echo.text, echo.headers["Content-Type"]) == ("<b>", "text/plain; charset=utf-8")
    assert stored_events(hub) == []
