"""Real documents, replayed by a local server."""

import json
from datetime import UTC, date, datetime
from decimal import Decimal

import pyarrow as pa
import pytest

from integration_hub.connectors.odata.metadata import Metadata
from integration_hub.errors import SetupError
from integration_hub.sandbox.http import Response
from integration_hub_tests.connectors.http.scripted import Scripted, connect

AUTH = {"type": "basic", "user": "hub", "password": "key-of-the-hub"}
COMPANY = "70c0c603-f4f9-ef11-9344-6045bdc8c234"


@pytest.fixture
def sample(samples):
    return lambda name: (samples / "odata" / name).read_bytes()


@pytest.fixture
def real_bc(sample):
    with Scripted(Response(200, sample("bc-api-v2.metadata.xml"))) as server:
        settings = {
            "type": "business_central",
            "url": server.origin,
            "auth": AUTH,
            "companies": {"a": COMPANY},
        }
        with connect(settings) as client:
            client.entity_sets()
            yield server, client


@pytest.mark.slow
@pytest.mark.parametrize(("name", "count"), [("bc-api-v2", 87), ("sapb1-v1", 282), ("northwind-v4", 29)])
def test_every_entity_set_has_a_key_and_a_schema(sample, name, count):
    metadata = Metadata(sample(f"{name}.metadata.xml"))
    assert len(metadata) == count
    for entity in metadata.values():
        inline = [name for name, child in entity.children.items() if child.inline]
        assert set() < set(entity.key) <= set(entity.schema(children=inline).names)


def test_business_centrals_declarations(real_bc):
    orders = real_bc[1].entity_set("salesOrders")
    lines = orders.child("salesOrderLines")
    assert orders.schema(["id", "orderDate", "discountAmount", "status", "lastModifiedDateTime"]).types == [
        pa.string(),
        pa.date32(),
        pa.decimal128(38, 20),
        pa.string(),
        pa.timestamp("us", "UTC"),
    ]
    assert orders.property("externalDocumentNumber").max_length == 35
    assert orders.actions == {"shipAndInvoice": "Microsoft.NAV.shipAndInvoice"}
    assert (lines.rows.name, lines.many, lines.link) == ("salesOrderLines", True, {"id": "documentId"})
    assert len(real_bc[1].entity_set("customerSales").key) > 1
    assert {"orderId", "orderNumber"} <= real_bc[1].entity_set("salesInvoices").properties.keys()


def test_business_centrals_pages(real_bc, sample):
    server, client = real_bc
    first = sample("bc-customers-page1.json")
    first = first.replace(b"https://api.businesscentral.dynamics.com", server.origin.encode())
    server.answers = [Response(200, first), Response(200, sample("bc-customers-page2-empty.json"))]
    full, empty = client.read("customers", "a")
    assert server.origin + server.requests[-1].target == json.loads(first)["@odata.nextLink"]
    assert full.table.select(["number", "balanceDue", "blocked", "lastModifiedDateTime"]).to_pydict() == {
        "number": ["10000", "20000"],
        "balanceDue": [0, Decimal("3036.6")],
        "blocked": ["", ""],
        "lastModifiedDateTime": [datetime(2025, 3, 5, 19, 19, 22, part, UTC) for part in (273_000, 370_000)],
    }
    assert (empty.num_rows, empty.resume, empty.table.schema) == (0, None, full.table.schema)


@pytest.mark.parametrize(
    ("name", "status", "words"),
    [
        ("bc-error-unknown-property.json", 400, r"'Microsoft.NAV.balanceSheet' \(BadRequest\)\.$"),
        ("bc-error-no-environment.xml", 404, r"Environment does not exist \(NoEnvironment\)\.$"),
    ],
)
def test_business_centrals_errors(real_bc, sample, name, status, words):
    server, client = real_bc
    server.answers = [Response(status, sample(name))]
    with pytest.raises(SetupError, match=words):
        next(client.read("balanceSheets", "a"))


def test_saps_items(sample):
    page = sample("sapb1-v2-items-top5.json")
    login = Response(200, b"{}", {"Set-Cookie": "B1SESSION=a-session;HttpOnly;"})
    with Scripted(login, Response(200, sample("sapb1-v1.metadata.xml")), Response(200, page)) as server:
        settings = {"type": "sap_b1", "url": server.origin, "auth": AUTH, "companies": {"a": "SBODEMO"}}
        with connect(settings) as client:
            (read,) = client.read("Items", "a", children=["ItemPrices"])
            orders = client.entity_set("Orders")
    rows, raw = read.table.to_pylist(), json.loads(page, parse_float=Decimal)["value"]
    assert len(rows) == 5
    for row, expected in zip(rows, raw, strict=True):
        plain = [name for name in row if name in expected and not isinstance(row[name], date | list)]
        assert len(plain) > 200
        assert {name: row[name] for name in plain} == {name: expected[name] for name in plain}
        assert [line["Price"] for line in row["ItemPrices"]] == [
            line["Price"] for line in expected["ItemPrices"]
        ]
    assert (orders.key, orders.child("DocumentLines").inline) == (("DocEntry",), True)
    assert orders.schema(["DocDate", "DocTotal"]).types == [pa.date32(), pa.decimal128(38, 20)]
    assert {"Cancel", "Close"} <= orders.actions.keys()
