"""The examples of routes, imports, receiving and messages."""

import json
import os
import re

import httpx
import pytest

from integration_hub.flows.imports import actions
from integration_hub.sandbox.http import Response
from integration_hub.web.server import serving
from integration_hub_tests.connectors.http.scripted import Scripted
from integration_hub_tests.manual.demo import lines_of, python
from integration_hub_tests.manual.examples import commands_of, example
from integration_hub_tests.manual.terminal import shell
from integration_hub_tests.projects import write_project

pytestmark = pytest.mark.slow

FROM_FOLDER = "{direction: import, object: order, connection: exchange, receive: [{folder: in}], %s}"
ENQUIRIES = "{direction: import, object: enquiry, mapping: shop_enquiry, reference: reference, %s}"
TO_COMPLAINTS = "erp: {connection: erp_db, table: complaints}"


def peppol_order_lands(demo):
    order = demo.buyers.order()
    demo.drop("order.xml", order.as_peppol())
    demo.run("customer_orders")
    found = demo.sql("select customer, item, cast(quantity as integer) from order_lines order by line")
    assert found == lines_of(order)
    assert demo.sent("exchange/done") == {"order.xml": order.as_peppol()}


@example("imports.md#imports")
def test_an_import_route(demo, blocks):
    [route] = blocks
    demo.paste("routes/customer_orders", route)
    peppol_order_lands(demo)


@example("receiving.md#files")
def test_receiving_files(demo, blocks):
    [receive] = blocks
    demo.edit("routes/customer_orders", receive)
    peppol_order_lands(demo)


@example("imports.md#writing-to-the-erp")
def test_an_order_is_written_and_posted(demo, blocks):
    [erp] = blocks
    demo.paste("routes/customer_orders", erp, FROM_FOLDER % "mapping: retailer_order, reference: reference")
    order = demo.buyers.order()
    demo.drop("order.csv", order.as_csv())
    demo.run("customer_orders")
    assert demo.lines_in_erp(order, documents="sales_invoice") == lines_of(order)


@example("imports.md#look-ups-in-the-erp")
def test_look_ups(demo, blocks):
    [lookups] = blocks
    demo.paste("datasets/items", "{connection: bc, entity: items, key: id}")
    demo.load("items")
    erp = """mapping: shop_order, company: north, erp: {
        connection: bc, entity: salesOrders, key: [customer, reference],
        rename: {customer: customerNumber, reference: externalDocumentNumber},
        children: {lines: {entity: salesOrderLines, rename: {item: lineObjectNumber}}}}"""
    demo.paste("routes/customer_orders", lookups, FROM_FOLDER % erp)
    order = demo.buyers.order()
    items = [{"sku": item["gtin"], "quantity": quantity} for item, quantity in order.lines]
    demo.drop("order.json", json.dumps(json.loads(order.as_json()) | {"items": items}).encode())
    demo.run("customer_orders")
    assert demo.lines_in_erp(order) == lines_of(order)


@example("imports.md#handlers")
def test_a_handler(demo, blocks):
    [code] = blocks
    demo.sql("create table web_orders (reference text, total text)")
    demo.sql("create table web_lines (reference text, item text)")
    write_project(demo.root, {"code/shop.py": code})
    route = """handler: 'shop:orders',
        erp: {connection: erp_db, table: web_orders, key: reference, children: {lines: web_lines}}"""
    demo.paste("routes/customer_orders", FROM_FOLDER % route)
    demo.drop("a.json", b'{"orders": [{"id": "W-1", "total": 10.50, "items": [{"item": "A"}]}]}')
    demo.run("customer_orders")
    assert demo.sql("select * from web_orders join web_lines using (reference)") == [("W-1", "10.50", "A")]


@example("receiving.md#service-bus")
def test_search_definitions(demo, blocks):
    [receive] = blocks
    for taken in ("order_holds", "shop_inbox"):
        demo.edit(f"routes/{taken}", f"receive: [{{queue: shop, subject: {taken}, company: north}}]\n")
    demo.paste("routes/enquiries", receive, ENQUIRIES % f"connection: bus, {TO_COMPLAINTS}")
    demo.bus.add_queue("orders")
    demo.bus.add_topic("events", ["hub"])
    demo.bus.send("orders", demo.buyers.enquiry("complaint"), subject="NewOrder")
    demo.bus.send("orders", demo.buyers.enquiry("complaint"), subject="Unclaimed")
    demo.bus.send("events", demo.buyers.enquiry("complaint"), content_type="application/json")
    demo.bus.send("shipments", demo.buyers.enquiry("complaint"))
    demo.bus.dead_letter("shipments", "Refused")
    demo.run("enquiries")
    assert demo.sql("select count(*) from complaints") == [(3,)]


@example("receiving.md#dispatch-routes")
def test_a_dispatch_route(demo, blocks):
    [route] = blocks
    demo.paste("routes/shop_inbox", route)
    order = demo.buyers.order()
    demo.bus.send("shop", order.as_json())
    demo.bus.send("shop", demo.buyers.enquiry("complaint"), subject="Complaint 7")
    demo.run("shop_inbox")
    assert demo.lines_in_erp(order) == lines_of(order)
    assert demo.sql("select count(*) from complaints join contact_requests using (reference)") == [(1,)]


@example("inbound-http.md#endpoints")
def test_an_endpoint(demo, blocks):
    connection, route, script, shown = blocks
    demo.paste("connections/acme", connection)
    demo.paste("routes/acme_orders", route, demo.definition("routes/portal_orders"))
    order = json.loads(demo.buyers.order().as_json()) | {"number": "W-1001"}
    (demo.root / "order.json").write_text(json.dumps(order))
    serve, call = commands_of(script)
    answers, usual = [], "127.0.0.1:8000"

    def meanwhile(printed):
        address = re.search(r"127\.0\.0\.1:\d+", printed)[0]
        answers.extend(each.replace(address, usual) for each in shell(call.replace(usual, address)))

    os.environ["no_proxy"] = "127.0.0.1"
    shell(f"{serve.partition('#')[0]} --port 0", meanwhile=meanwhile)
    assert list(map(json.loads, answers)) == [json.loads(shown)]


@example("inbound-http.md#keys-and-signatures")
def test_a_signature(demo, blocks):
    [code] = blocks
    demo.paste("connections/portal", "type: http\ninbound: {hmac: {secret: {env: ACME_SECRET}}}\n")
    body, path = demo.buyers.order().as_json(), "/inbound/portal/orders"
    given = {"method": "POST", "path": path, "idempotency_key": None, "body": body}
    signed = python(code, secret=os.environ["ACME_SECRET"].encode(), **given)
    with demo.open() as project, serving(project, 0) as server:
        answer = httpx.post(server.url + path, content=body, headers=signed["headers"], trust_env=False)
    assert (answer.status_code, answer.json()["status"]) == (200, "done")


@example("inbound-http.md#polling")
def test_polling(demo, blocks):
    [receive] = blocks
    item = json.loads(demo.buyers.enquiry("complaint")) | {"id": 1, "updated_at": "2026-02-01T12:00:00Z"}
    page = Response(body=json.dumps({"orders": [item]}).encode())
    with Scripted(page) as shop:
        demo.paste("connections/shop", f"{{type: http, url: '{shop.origin}'}}")
        demo.paste("routes/polled", receive, ENQUIRIES % TO_COMPLAINTS)
        demo.run("polled")
        demo.run("polled")
    assert demo.sql("select reference from complaints") == [(item["number"],)]
    assert shop.requests[-1].query["updated_at_min"] == "2026-02-01T11:50:00Z"


@example("messages.md#finding")
def test_finding_messages(demo, blocks):
    [script] = blocks
    order = json.loads(demo.buyers.order().as_json()) | {"number": "PO-77", "email": "buyer@acme.example"}
    with demo.open() as project:
        for number in range(11):
            actions.upload(project, "shop_complaints", demo.root / f"{number}", content=b"{}")
        actions.upload(project, "portal_orders", demo.root / "po", content=json.dumps(order).encode())
    demo.run("portal_orders")
    causes, *listings, shown, payload, staged = shell(script)
    assert "buyer@acme.example" in causes
    assert [[row.split()[0] for row in each.splitlines()[1:]] for each in listings] == [["12"]] * 3
    assert "parked" in shown
    assert json.loads(payload) == order
    assert "externalDocumentNumber" in staged


@pytest.mark.usefixtures("_shared_dagster")
@example("routes.md#writing-one")
def test_trying_and_running_a_route(demo, blocks):
    [script] = blocks
    order = demo.buyers.order()
    (demo.root / "order.xml").write_bytes(order.as_peppol())
    _, mapped, submitted, _ = shell(script)
    assert json.loads(mapped)[0]["reference"] == order.reference
    assert "Message 1 is done." in submitted
    assert demo.sql("select reference from orders") == [(order.reference,)]
