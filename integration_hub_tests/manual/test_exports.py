"""The examples of exports and their events."""

import json
from decimal import Decimal

import pytest

from integration_hub.sandbox import suite
from integration_hub.sandbox.http import Response
from integration_hub.sandbox.warehouse import Warehouse
from integration_hub.web.server import serving
from integration_hub_tests.connectors.http.scripted import Scripted
from integration_hub_tests.manual.demo import csv_rows
from integration_hub_tests.manual.examples import example
from integration_hub_tests.manual.terminal import shell
from integration_hub_tests.projects import write_project

pytestmark = pytest.mark.slow

EXPORT = "{direction: export, object: thing, connection: %s, %s}"
TO_FILE = EXPORT % ("exchange", "companies: north, format: json, deliver: {folder: out, file: '{counter}'}")
PRICES = "erp: {connection: erp_db, function: 'prices:price_list'}\n"


def documents(demo, **options):
    """What a run of the route `example` sends."""
    before = demo.sent()
    demo.run("example", **options)
    new = [content for name, content in demo.sent().items() if name not in before]
    return [document for content in new for document in json.loads(content, parse_float=Decimal)]


@pytest.mark.usefixtures("_shared_dagster")
@example("exports.md#exports")
def test_an_export_route(demo, blocks):
    route, script = blocks
    demo.paste("routes/stock_on_hand", route)
    tried, _, log = shell(script)
    [sent] = demo.sent("sftp/out").values()
    for content, location in ((tried.encode(), "MAIN"), (sent, "EAST")):
        stock = demo.erp.rows("stock", "north", location_code=location)
        assert sorted(tuple(row.values()) for row in csv_rows(content, ";")) == sorted(
            (row["item_number"], row["quantity"]) for row in stock
        )
    assert len(log.splitlines()[1:]) == 1


@example("exports.md#sql")
def test_a_statement_with_children(demo, blocks):
    [erp] = blocks
    demo.paste("routes/example", erp, TO_FILE)
    lines = [(each["id"], line["sequence"]) for each in documents(demo) for line in each["lines"]]
    in_erp = demo.erp.rows("sales_invoice_lines", "north")
    assert sorted(lines) == sorted((line["document_id"], line["sequence"]) for line in in_erp)


@example("exports.md#entity")
def test_an_entity(demo, blocks):
    [erp] = blocks
    demo.paste("routes/example", erp, TO_FILE)
    wanted = [row for row in demo.erp.rows("sales_invoices", "north") if row["invoice_date"] >= "2026-07-01"]
    sent = [each["number"] for each in documents(demo) if each["salesInvoiceLines"]]
    assert sorted(sent) == sorted(row["number"] for row in wanted) != []


@example("exports.md#dataset")
def test_a_dataset(demo, blocks):
    [erp] = blocks
    demo.load("customers")
    demo.paste("routes/example", erp, TO_FILE)
    wanted = [(row["number"], row["city"]) for row in demo.erp.rows("customers", "north", country="DE")]
    assert sorted(tuple(each.values()) for each in documents(demo)) == sorted(wanted) != []


@example("exports.md#function")
def test_a_function(demo, blocks):
    code, with_defaults = blocks
    prices = {row["number"]: Decimal(row["unit_price"]) for row in demo.erp.rows("items", "north")}
    demo.erp.insert("items", "north", number="09999")
    write_project(demo.root, {"code/prices.py": code})
    demo.paste("routes/example", PRICES, TO_FILE)
    sent = documents(demo, parameters={"discount": "10"})
    assert {each["item"]: each["price"] / Decimal("0.9") for each in sent} == prices

    write_project(demo.root, {"code/short.py": with_defaults})
    route = PRICES.replace("prices:", "short:") + "deliver: {folder: prices}\n"
    demo.paste("routes/example", route, EXPORT % ("exchange", ""))
    demo.run("example")
    [(name, content)] = demo.sent("exchange/prices").items()
    assert name.startswith("Prices_2")
    assert csv_rows(content, "|")[0].keys() == {"number", "unit_price"}


@example("exports.md#service-bus")
def test_a_queue(demo, blocks):
    [deliver] = blocks
    demo.edit("routes/shipment_events", deliver)
    shipments = Warehouse(demo.erp).ship("north", 2)
    demo.run("shipment_events")
    sent = [(each.subject, json.loads(each.body)["number"]) for each in demo.bus.messages("shipments")]
    assert sent == [("Shipped", each["number"]) for each in shipments] != []


@example("exports.md#http")
def test_a_web_api(demo, blocks):
    [deliver] = blocks
    demo.sql("create table bills as select 1 as id, 'C 1' as customer, 5 as amount")
    source = """format: json, erp: {connection: erp_db, sql: select * from bills},
        triggers: [{event: {connection: erp_db, table: hub_events, changes: [created, updated, deleted]}}]"""
    changes = {
        "created": "select 1",
        "updated": "update bills set amount = 6",
        "deleted": "delete from bills",
    }
    with Scripted(Response(201, b'{"data": {"id": "P7"}}')) as partner:
        demo.paste("connections/partner", f"{{type: http, url: '{partner.origin}'}}")
        demo.paste("routes/example", deliver, EXPORT % ("partner", source))
        for change, statement in changes.items():
            demo.sql(statement)
            demo.sql(f"insert into hub_events (object, object_key, change) values ('thing', 1, '{change}')")
            demo.run("example")
    assert [f"{request.method} {request.target}" for request in partner.requests] == [
        "POST /customers/C%201/invoices",
        "PUT /invoices/P7",
        "DELETE /invoices/P7",
    ]


@example("exports.md#errors-in-a-response")
def test_errors_in_a_response(demo, blocks):
    [deliver] = blocks
    source = "format: json, erp: {connection: erp_db, sql: select 1 as id union all select 2}"
    bodies = [b'{"code": "BUSY"}', b'{"status": "ok"}', b'{"status": "failed"}']
    with Scripted(*(Response(200, body) for body in bodies)) as partner:
        demo.paste("connections/partner", f"{{type: http, url: '{partner.origin}', backoff: 0}}")
        demo.paste("routes/example", deliver, EXPORT % ("partner", source))
        result = demo.run("example")
    assert [json.loads(request.body)["id"] for request in partner.requests] == [1, 1, 2]
    assert (result.lines, result.skipped) == (1, 1)


@example("exports.md#increments")
def test_increments(demo, blocks):
    [incremental] = blocks
    demo.edit("routes/invoice_batch", incremental)
    demo.run("invoice_batch")
    demo.run("invoice_batch")
    [content] = demo.sent().values()
    marked = demo.sql("select company, number from sales_invoices where is_exported and exported_at not null")
    assert sorted((row["company"], row["number"]) for row in csv_rows(content, "|")) == sorted(marked) != []


@example("export-events.md#export-events")
def test_an_event_table(demo, blocks):
    [route] = blocks
    demo.paste("routes/shipment_events", route)
    shipments = [each for company in ("north", "south") for each in Warehouse(demo.erp).ship(company)]
    demo.run("shipment_events")
    assert [json.loads(each.body) for each in demo.bus.messages("shipments")] == shipments != []


@example("export-events.md#sap-business-one")
def test_the_events_of_sap(demo, blocks):
    [route] = blocks
    with suite.start("b1", demo.erp, demo.root) as sap:
        write_project(demo.root, {"connections/sap": sap.connection()})
        demo.paste("connections/sap_db", demo.definition("connections/erp_db"))
        demo.paste("routes/example", route, TO_FILE)
        key = sap.rows("Invoices", "north")[0]["DocEntry"]
        demo.sql(f"insert into hub_events values (null, '13', 'SBO_NORTH', {key}, 'A')")
        assert [(each["DocEntry"], bool(each["DocumentLines"])) for each in documents(demo)] == [(key, True)]


@example("export-events.md#business-central-webhooks")
def test_a_webhook(demo, blocks):
    [route] = blocks
    order = demo.erp.rows("sales_orders", "north")[0]
    with demo.paste("routes/example", route, TO_FILE) as project, serving(project, 0) as server:
        assert "https://hub.example.com" in route
        demo.paste("routes/example", route.replace("https://hub.example.com", server.url), TO_FILE)
        assert documents(demo) == []
        demo.erp.update("sales_orders", "north", order["id"], external_document_number="PO-77")
        demo.stage.business_central.notify()
    assert [(each["id"], each["externalDocumentNumber"]) for each in documents(demo)] == [
        (order["id"], "PO-77")
    ]


@example("export-events.md#finance--operations-business-events")
def test_business_events(demo, blocks):
    [route] = blocks
    with suite.start("fo", demo.erp, demo.root) as erp:
        write_project(demo.root, {"connections/fo": erp.connection()})
        demo.paste("routes/example", route, TO_FILE)
        event = erp.events()[0]
        demo.bus.add_queue("business-events")
        demo.bus.send("business-events", json.dumps(event).encode())
        [sent] = documents(demo)
    assert (sent["InvoiceNumber"], bool(sent["SalesInvoiceLines"])) == (event["InvoiceId"], True)
