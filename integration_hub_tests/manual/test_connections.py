"""The examples of connections. One that names an outside host is loaded, and then pointed at a stand-in."""

import json
import os
import re
from datetime import UTC, datetime
from decimal import Decimal

import pytest
import yaml

from integration_hub.connectors.base import Connector
from integration_hub.flows.connections import check_connections
from integration_hub.project import Project
from integration_hub.sandbox import suite
from integration_hub.sandbox.http import Response
from integration_hub_tests.connectors.http.scripted import Scripted
from integration_hub_tests.manual.demo import paste, python
from integration_hub_tests.manual.examples import example
from integration_hub_tests.projects import write_project

ADDRESSES = ("url", "host", "port", "host_key", "companies", "user")


def load(root, text, **variables):
    os.environ.update(variables)
    project = paste(root, "connections/example", text)
    return project.definitions.connections["example"].settings(project.environment)


def connect(root, text, server=None, **variables):
    """Signs in, with the stand-in's address and user in place of the example's."""
    load(root, text, **variables)
    if server:
        theirs, ours = server.connection(), yaml.safe_load(text)
        ours |= {key: theirs[key] for key in ADDRESSES if key in theirs}
        ours.pop("ca_file", None)
        if "user" in ours.get("auth", {}):
            ours["auth"]["user"] = theirs["auth"]["user"]
        load(root, yaml.safe_dump(ours))
    with Project.load(root) as project:
        assert [report.failure for report in check_connections(project)] == [None]


@example("connections/files.md#folder")
def test_a_folder(folder, blocks):
    [text] = blocks
    (folder / "exchange").mkdir()
    connect(folder, text)


@example("connections/files.md#sftp")
def test_sftp(folder, blocks, sandbox_sftp):
    [text] = blocks
    connect(folder, text, sandbox_sftp, RETAILER_KEY=sandbox_sftp.private_key)


@example("connections/files.md#azure_files")
def test_azure_files(folder, blocks, sandbox_azure_files):
    by_key, by_identity = blocks
    connect(folder, by_key, FILES_CONNECTION=sandbox_azure_files.connection()["connection_string"])
    # Only loaded, since it would ask the machine for its identity.
    assert load(folder, by_identity).auth.type == "managed_identity"


@pytest.mark.slow
@example("connections/service-bus.md#service-bus-connections")
def test_service_bus(folder, blocks, sandbox_service_bus):
    [text] = blocks
    connect(folder, text, SHOP_BUS=sandbox_service_bus.connection()["connection_string"])


@example("connections/service-bus.md#entra-id")
def test_entra_id_loads(folder, blocks):
    [text] = blocks
    assert load(folder, text, AZURE_TENANT="contoso.example").auth.tenant_id == "contoso.example"


@example("connections/sql.md#sql-databases")
def test_a_database(folder, blocks, sandbox_distributor):
    [text] = blocks
    connect(folder, text, ERP_DB_URL=sandbox_distributor.url)


@pytest.mark.slow
@example("connections/erp.md#settings")
def test_the_erps(folder, blocks, sandbox_distributor):
    for text, name in zip(blocks, ("bc", "fo", "b1"), strict=True):
        with suite.start(name, sandbox_distributor, folder) as server:
            auth = server.connection()["auth"]
            variables = {
                each: auth[key] for key, each in re.findall(r"(\w+): \{env: (\w+)", text) if key in auth
            }
            connect(folder, text, server, **variables)


@example("connections/erp.md#reading")
def test_reading_an_erp(demo, blocks):
    [code] = blocks
    with demo.open() as project:
        erp = project.connector("bc", Connector)
        page = python(code, erp=erp, watermark=datetime(2020, 1, 1, tzinfo=UTC))["page"]
        assert (page.table.num_rows, page.resume) == (len(demo.erp.rows("sales_orders", "north")), None)


@example("connections/erp.md#writing")
def test_writing_to_an_erp(demo, blocks):
    [code] = blocks
    with demo.open() as project:
        for _ in range(2):
            python(code, erp=project.connector("bc", Connector), Decimal=Decimal)
    assert len(demo.erp.rows("sales_invoices", "north", external_document_number="PO-77")) == 1


@pytest.mark.slow
@example("connections/sql.md#from-python")
def test_a_database_from_python(demo, blocks, capsys):
    [code] = blocks
    body = "".join(f"    {line}\n" for line in code.splitlines())
    write_project(demo.root, {"code/own.py": f"from datetime import date\n\ndef work(context):\n{body}"})
    route = "{direction: import, object: x, connection: exchange, receive: {folder: in}, handler: 'own:work'}"
    demo.paste("routes/customer_orders", route)
    demo.drop("first", b"1")
    demo.drop("second", b"2")
    demo.run("customer_orders")
    assert capsys.readouterr().out.split() == [str(len(demo.erp.rows("items", "north")))] * 2
    assert demo.sql("select reference, ordered from orders") == [("PO-77", "2027-01-31")]


@example("connections/http.md")
def test_a_web_api(folder, blocks):
    text, code = blocks
    first = Response(body=b'{"total": 0.1}', headers={"Link": '</api/v1/orders?page=2>; rel="next"'})
    with Scripted(lambda request: first if "updated_at_min" in request.query else Response()) as shop:
        load(folder, text)
        assert "https://shop.example.com" in text
        connect(folder, text.replace("https://shop.example.com", shop.origin))
        with Project.load(folder) as project:
            given = {"payload": json.dumps({}).encode(), "delivery_id": "D-1"}
            orders = python(code, shop=project.connector("example", Connector), **given)["orders"]
    assert orders == {"total": Decimal("0.1")}
    paths = [request.path.removeprefix("/api/v1") for request in shop.requests]
    assert paths == ["/me", "/orders", "/orders", "/shipments"]
    assert shop.requests[-1].headers["Idempotency-Key"] == "D-1"


@pytest.mark.usefixtures("folder")
@example("connections/erp.md#stand-ins")
def test_an_erps_stand_in(blocks):
    [code] = blocks
    made = python(code)
    assert (made["settings"]["type"], made["server"].faults.drop_after_commit) == ("business_central", 1)


@pytest.mark.usefixtures("folder")
@example("connections/files.md#stand-ins")
def test_the_stand_ins_for_files(blocks, capsys):
    [code] = blocks
    python(code)
    assert re.fullmatch(r"\d+ \{'in/orders.csv': b'reference.*\}\n", capsys.readouterr().out)


@example("connections/service-bus.md#the-stand-in")
def test_the_stand_in_for_service_bus(blocks, capsys):
    [code] = blocks
    python(code)
    assert capsys.readouterr().out == """service_bus b'{"order": "W-1001"}'\n"""
