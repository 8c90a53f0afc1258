from decimal import Decimal

import pytest
import yaml

from integration_hub import read_dataset
from integration_hub.connectors.odata.metadata import Metadata
from integration_hub.errors import SetupError
from integration_hub.flows import datasets
from integration_hub.flows.datasets import catalogue
from integration_hub.flows.datasets.catalogue.entries import Link, from_metadata
from integration_hub.project import Project
from integration_hub.sandbox.distributor import Distributor
from integration_hub.sandbox.finance_operations import FinanceOperationsServer
from integration_hub.sandbox.sap_b1 import SapB1Server
from integration_hub_tests.cli.commands import ihub
from integration_hub_tests.flows.datasets.conftest import FEED
from integration_hub_tests.projects import load_project, write_project

pytestmark = pytest.mark.slow


def offers(world, **options):
    found = catalogue.offers(world.project, "erp", catalogue.read(world.project, "erp"), **options)
    return {offer.entry.name: offer for offer in found}


def test_the_real_business_central_metadata(samples):
    entries = from_metadata(
        Metadata((samples / "odata/bc-api-v2.metadata.xml").read_bytes()), "business_central"
    )
    orders, lines, ledger = (
        entries[name] for name in ("salesOrders", "salesOrderLines", "generalLedgerEntries")
    )
    assert len(entries) == (samples / "odata/bc-api-v2.metadata.xml").read_text().count("<EntitySet ")
    assert (orders.key, orders.modified, orders.children) == (
        ("id",),
        "lastModifiedDateTime",
        ("salesOrderLines",),
    )
    assert Link(("customerId",), "customers", ("id",)) in orders.relationships
    assert not [link for link in orders.relationships if link.columns == ("id",)]
    assert (lines.inside, lines.modified) == ("salesOrders", None)
    assert {Link(("documentId",), "salesOrders", ("id",)), Link(("itemId",), "items", ("id",))} <= set(
        lines.relationships
    )
    assert (ledger.business_key, ledger.category) == (("entryNumber",), "Transactional Data")
    assert not entries["companies"].children
    assert Link(("id",), "customers", ("id",)) in entries["pictures"].relationships
    assert {link.entity for link in entries["accounts"].relationships} == set()
    assert entries["customers"].category == "Master Data"


def test_the_real_sap_metadata(samples):
    entries = from_metadata(Metadata((samples / "odata/sapb1-v1.metadata.xml").read_bytes()), "sap_b1")
    assert [entries[name].key for name in ("Orders", "Items")] == [("DocEntry",), ("ItemCode",)]
    for name in ("Orders", "Invoices"):
        assert Link(("CardCode",), "BusinessPartners", ("CardCode",)) in entries[name].relationships
        assert (
            Link(("PaymentGroupCode",), "PaymentTermsTypes", ("GroupNumber",)) in entries[name].relationships
        )
        assert "DocumentLines" in entries[name].children
    assert "Orders" not in {link.entity for link in entries["BusinessPartners"].relationships}


@pytest.mark.parametrize("server", [FinanceOperationsServer, SapB1Server])
def test_everything_on_offer_loads(tmp_path, server):
    with (
        server(Distributor(tmp_path / "erp.db", size=3)) as erp,
        load_project(tmp_path, {"connections/erp": erp.connection()}) as project,
    ):
        entries = catalogue.read(project, "erp")
        for name in entries.keys() - {"LegalEntities"}:
            own, _ = catalogue.add(project, "erp", name)
            assert datasets.load(project, own, "north").rows == len(erp.rows(name, "north"))
        assert len(project.definitions.datasets) >= 4
    assert catalogue.read(project, "erp", saved=True) == entries


def test_listing_and_adding_only_the_missing_loads(world):
    assert "entries" not in offers(world)
    assert set(offers(world, category="master", search="CUST")) == {"customers"}
    with pytest.raises(SetupError, match="no category"):
        offers(world, category="nonsense")
    with pytest.raises(SetupError, match="only inside salesOrders"):
        catalogue.add(world.project, "erp", "salesOrderLines")
    assert catalogue.add(world.project, "erp", "salesOrders", name="NO", loads=["full"]) == (
        "sales_orders",
        ["full"],
    )
    offer = offers(world)["salesOrders"]
    assert (offer.partial, offer.missing) == (True, ["incremental", "delete"])
    path = world.root / "definitions/datasets/sales_orders.yaml"
    path.write_text("# Ours.\n" + path.read_text().replace("0 3 * * *", '"0 5 * * *" # After the backup.'))
    assert catalogue.add(world.project, "erp", "salesOrders")[1] == ["incremental", "delete"]
    assert path.read_text().startswith("# Ours.\n")
    assert '"0 5 * * *" # After the backup.' in path.read_text()
    assert world.project.definitions.datasets["sales_orders"].name == "NO"
    assert not {"salesOrders", "salesOrderLines"} & set(offers(world))
    for options, message in (
        ({}, "already"),
        ({"dataset_id": "ledger"}, "another"),
        ({"dataset_id": "../x"}, "cannot be"),
    ):
        with pytest.raises(SetupError, match=message):
            catalogue.add(world.project, "erp", "salesOrders", **options)


def test_a_preview_has_twenty_rows(world):
    world.fill(50, amount="0.1")
    world.server.faults.page_size = 7
    assert catalogue.preview(world.project, "erp", "entries")["amount"].to_pylist() == [Decimal("0.1")] * 20


def test_the_first_enabled_company_in_alphabetical_order_is_read(world):
    world.fill(2, "north")
    world.fill(3, "south")
    path = world.root / "definitions/connections/erp.yaml"
    settings = yaml.safe_load(path.read_text())
    north, south = (settings["companies"][name] for name in ("north", "south"))
    for companies, rows in [
        ({"west": north, "South": south}, 3),
        ({"a": {"id": south, "enabled": False}, "b": north}, 2),
    ]:
        path.write_text(yaml.safe_dump(settings | {"companies": companies}, sort_keys=False))
        with Project.load(world.root) as project:
            assert catalogue.preview(project, "erp", "entries").num_rows == rows


def test_apply_refreshes_the_catalogues_text_and_keeps_the_users(app):
    assert "deletion log" in offers(app)["stock"].entry.no_feed
    with app.server.setup() as state:
        state["texts"] |= {
            "salesOrders.number": "Old.",
            "salesOrders.status": "Old too.",
            "salesOrders.orderDate": "Goes.",
        }
    catalogue.add(app.project, "erp", "salesOrders")
    path = app.root / "definitions/datasets/sales_orders.yaml"
    own = "relationships:\n  - {columns: a, entity: b, key: c} # Mine.\n"
    path.write_text(path.read_text().replace("Old too.", "Mine.").replace("relationships:\n", own))
    with app.server.setup() as state:
        state["texts"] = {
            "salesOrders": "New: all",
            "salesOrders.number": "New.",
            "salesOrders.status": "New too.",
        }
    assert "sales_orders" in catalogue.apply(app.project, "erp")
    dataset = app.project.definitions.datasets["sales_orders"]
    assert (dataset.description, dataset.descriptions) == ("New: all", {"number": "New.", "status": "Mine."})
    assert [link.entity for link in dataset.relationships] == ["b", "customers"]
    assert (dataset.deletes, dataset.business_key) == ("feed", ("number",))
    assert "# Mine." in path.read_text()
    assert catalogue.apply(app.project, "erp") == []


def test_the_profile_can_be_overridden(app):
    app.settings = {"bi_endpoints": {"catalogueEntries.description": "tableName"}}
    app.define(**FEED)
    with pytest.raises(SetupError, match="two of the app's fields"):
        offers(app)
    app.settings = {
        "bi_endpoints": {
            "catalogueEntries.description": "category",
            "catalogueEntries.category": "description",
        }
    }
    app.define(**FEED)
    assert offers(app)["items"].entry.description == "Master Data"
    app.settings = {"bi_endpoints": {"catalogueEntries": "catalog"}}
    app.define(**FEED)
    with pytest.raises(SetupError, match=r"no entity set 'catalog'.*names are assumed"):
        offers(app)


def test_from_a_template_to_a_table_by_the_command_line(app, tmp_path):
    root = tmp_path / "new"
    ihub(tmp_path, "init", root, "--template", "bi-endpoints")
    connection = root / "definitions/connections/bc.yaml"
    assert "/api/datawareness/endpoints/v1.0" in connection.read_text()
    assert "BC_CLIENT_ID" in ihub(root, "catalogue", "list", code=1).stderr
    write_project(root, {"connections/bc": app.server.connection()})
    assert "no delete feed: Its table" in ihub(root, "catalogue", "list", "--search", "stock").stdout
    assert "ihub load customers" in ihub(root, "catalogue", "add", "customers").stdout
    with Project.load(root) as project:
        datasets.load(project, "customers", "north")
    assert len(read_dataset("customers", project=root)) == len(app.erp.rows("customers", "north"))
