"""The catalogue's pages and actions, over HTTP."""

import json
import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

import pytest

from integration_hub import read_dataset
from integration_hub.flows import datasets
from integration_hub.project import Project
from integration_hub.sandbox.bi_endpoints import BiEndpointsServer
from integration_hub.sandbox.finance_operations import FinanceOperationsServer
from integration_hub.sandbox.sap_b1 import SapB1Server
from integration_hub.storage.store import actions
from integration_hub.web.console import catalogue
from integration_hub_tests.cli.commands import eventually, ihub
from integration_hub_tests.projects import write_project
from integration_hub_tests.web.console.erps import erp_console, erp_project, metadata_reads, read_only_console
from integration_hub_tests.web.console.helpers import console_of, parsed, rows_of, text_of, words

pytestmark = pytest.mark.slow

ITEMS = {"datasets/items": "# Ours.\nconnection: erp\nentity: items\nkey: [systemId]\n"}
MARKUP = "<img src=x onerror=alert(1)>\"'{{ 7 * 7 }}</script>: #"


@dataclass
class Desk:
    erp: object
    console: object
    client: object

    def get(self, path, **query):
        return self.client.get(path, params=query)

    def post(self, path, **form):
        return self.client.post(path, data=form, headers={"Referer": f"{self.console.url}/console/catalogue"})

    def offers(self, **query):
        return {row[0].split()[0]: row for row in rows_of(self.get("/catalogue", **query))}

    def model(self):
        return json.loads(parsed(self.get("/model")).get_element_by_id("model").get("data-model"))

    def datasets(self):
        return Project.load(self.console.project.root).definitions.datasets

    def log(self):
        with self.console.project.store.reading() as connection:
            done = actions.search(connection, limit=100)[::-1]
        assert all(datetime.now(UTC) - own.at < timedelta(minutes=5) for own in done)
        return [(own.by, own.action) for own in done]

    def add_endpoint(self):
        self.post("/catalogue/endpoints/new", table="sales orders", name="salesHeader", kind="transactional")
        self.post("/catalogue/endpoints/columns", name="salesHeader", action="add", field=["Status"])
        assert "Wrote" in text_of(self.post("/catalogue/assign", entity="salesHeader"))


@pytest.fixture
def desk(tmp_path):
    with erp_console(tmp_path, files=ITEMS, size=25) as (erp, console), console.client("ada") as client:
        yield Desk(erp, console, client)


def test_the_list_its_chips_filter_search_and_preview(desk):
    offers = desk.offers()
    assert offers["customers"][:4] == [
        "customers Customers",
        "Master Data",
        "number",
        "The rows of Customers.",
    ]
    assert "partial No incremental or delete load yet." in offers["items"][3]
    assert "no delete feed Its table is left out of the deletion log." in offers["stock"][3]
    assert list(desk.offers(category="Master Data")) == ["customers", "items"]
    assert list(desk.offers(search=" LINES order")) == ["salesOrderLines"]
    assert "No entity set matches" in text_of(desk.get("/catalogue", search="lines", category="Master Data"))
    assert "no ERP connection 'other'" in text_of(desk.get("/catalogue", connection="other"), 400)

    rows = rows_of(desk.post("/catalogue/preview", entity="salesOrderLines"))
    known = {row["systemId"] for row in desk.erp.rows("salesOrderLines", "north")}
    assert len(known) > 20 == len(known & {row[0] for row in rows}) == len(rows)
    assert desk.log() == [("ada", "preview")]
    assert metadata_reads(desk.erp) == 1
    assert "erp publishes 8 entity sets" in text_of(desk.post("/catalogue/read"))
    assert metadata_reads(desk.erp) == 2


def test_assign_writes_a_dataset_or_only_its_missing_loads(desk):
    said = text_of(desk.post("/catalogue/assign", entity="salesOrders"))
    assert (
        "Wrote definitions/datasets/sales_orders.yaml, adding these loads: full, incremental, delete" in said
    )
    assert "reload its definitions yourself" in said
    assert "Loads to add incremental, delete" in text_of(desk.get("/catalogue/assign", entity="items"))
    desk.post("/catalogue/assign", entity="items")
    desk.post("/catalogue/assign", entity="customers", id="buyers", name="No", description="12:30")
    written = desk.datasets()
    assert (written["sales_orders"].deletes, written["items"].modified) == ("feed", "systemModifiedAt")
    assert (written["buyers"].name, written["buyers"].description) == ("No", "12:30")
    assert (desk.console.project.root / "definitions/datasets/items.yaml").read_text().startswith("# Ours.")
    assert not {"salesOrders", "items", "customers"} & set(desk.offers())

    for form, reason in [
        ({"entity": "salesOrders"}, "is the dataset 'sales_orders' already"),
        ({"entity": "stocks"}, "no entity set 'stocks'"),
        ({"entity": "stock", "id": "../hub"}, "cannot be a dataset's id"),
        ({"entity": "stock", "id": "Buyers"}, "There is another dataset"),
        ({"entity": "stock", "id": "sales-orders"}, "sales_orders"),
    ]:
        assert reason in text_of(desk.post("/catalogue/assign", **form), 400)
    assert desk.datasets() == written
    assert desk.log() == [("ada", "assign")] * 3


def test_two_people_who_assign_at_once_write_each_dataset_once(desk):
    with ThreadPoolExecutor(4) as pool:
        answers = pool.map(
            lambda name: desk.post("/catalogue/assign", entity=name), ["stock", "customers"] * 2
        )
        assert sorted(answer.status_code for answer in answers) == [200, 200, 400, 400]
    assert set(desk.datasets()) == {"items", "stock", "customers"}


def test_a_dagster_that_does_not_reload_is_told_of_and_the_file_stays(desk):
    write_project(desk.console.project.root, {"hub": {"dagster_api": desk.erp.url}})
    banner = parsed(desk.post("/catalogue/assign", entity="stock")).find_class("error")[0]
    assert "stock.yaml" in words(banner)
    assert "Reload Dagster's definitions yourself" in words(banner)
    assert "stock" in desk.datasets()


def test_a_custom_endpoint_from_creation_through_update_to_deletion(desk):
    assert "No custom endpoints yet" in text_of(desk.get("/catalogue/endpoints"))
    assert "Sales Orders" in parsed(desk.get("/catalogue/endpoints/new")).xpath("//datalist/option/@value")
    bad = desk.post("/catalogue/endpoints/new", table="Items", name="My items", kind="master")
    assert "not camelCase" in text_of(bad, 400)
    desk.add_endpoint()
    assert "Mapped: 2 of 50" in text_of(desk.get("/catalogue/endpoints/columns", name="salesHeader"))
    bad = desk.post("/catalogue/endpoints/columns", name="salesHeader", action="clear", field="1")
    assert "part of the primary key" in text_of(bad, 400)
    root = desk.console.project.root
    with Project.load(root) as project:
        datasets.load(project, "sales_header", "north")
    statuses = sorted(read_dataset("sales_header", project=root)["status"])
    assert not parsed(desk.get("/catalogue")).xpath("//*[@role='alert']")

    with desk.erp.setup() as state:
        state["names"] = {"salesOrders.status": "Stage"}
    (banner,) = parsed(desk.get("/catalogue")).xpath("//*[@role='alert']")
    assert "col2 was status" in words(banner)
    answer = desk.post("/catalogue/update", dataset=banner.find(".//button").get("value"))
    assert "Renamed status to stage" in text_of(answer)
    assert not parsed(answer).xpath("//*[@role='alert']")
    assert sorted(read_dataset("sales_header", project=root)["stage"]) == statuses != []

    answer = desk.post("/catalogue/endpoints", name="salesHeader", action="unpublish")
    assert rows_of(answer)[0][3] == "unpublished"
    (banner,) = parsed(desk.get("/catalogue")).xpath("//*[@role='alert']")
    assert "sales_header cannot load" in words(banner)
    assert banner.find(".//button") is None
    assert rows_of(desk.post("/catalogue/endpoints", name="salesHeader", action="delete")) == []
    done = ["create", "add columns", "assign", "update", "unpublish", "delete"]
    assert desk.log() == [("ada", action) for action in done]


def test_apply_follows_the_erp_and_its_text_stays_text(desk):
    desk.post("/catalogue/assign", entity="customers")
    desk.post("/catalogue/assign", entity="stock", description="Mine")
    with desk.erp.setup() as state:
        state["texts"] |= dict.fromkeys(["customers", "stock", "salesOrders"], MARKUP)
    with desk.erp.distributor.books("north") as books:
        books.insert("customers", {"number": "X", "display_name": MARKUP})
    assert "Refreshed: customers" in text_of(desk.post("/catalogue/apply"))
    assert [desk.datasets()[name].description for name in ("customers", "stock")] == [MARKUP, "Mine"]
    assert "All datasets were up to date" in text_of(desk.post("/catalogue/apply"))
    pages = [
        desk.get("/catalogue"),
        desk.get("/catalogue", search=MARKUP, category=MARKUP),
        desk.get("/catalogue/assign", entity="salesOrders"),
        desk.post("/catalogue/preview", entity="customers"),
        desk.get("/model"),
    ]
    for page in pages:
        assert "onerror" in page.text
        assert not parsed(page).xpath("//main//img | //main//script | //*[@onerror]")
    assert MARKUP in [box["description"] for box in desk.model()["boxes"]]


def test_a_read_only_folder_gets_the_yaml_to_commit(tmp_path):
    with erp_project(tmp_path, files=ITEMS) as (erp, root):
        with console_of(root) as console, console.client() as client:
            Desk(erp, console, client).add_endpoint()
        with erp.setup() as state:
            state["names"] = {"salesOrders.status": "Stage"}
        folder = root / "definitions/datasets"
        before = {path: path.read_text() for path in folder.iterdir()}
        with read_only_console(root, folder) as console, console.client("ada") as client:
            desk, shown = Desk(erp, console, client), {}
            for path, form in [
                ("assign", {"entity": "stock"}),
                ("apply", {}),
                ("update", {"dataset": "sales_header"}),
            ]:
                (file,) = parsed(desk.post(f"/catalogue/{path}", **form)).find_class("file")
                shown[file.findtext(".//code")] = file.findtext("pre")
            assert "ada" not in dict(desk.log())
    assert {path: path.read_text() for path in folder.iterdir()} == before
    for path, text in shown.items():
        (root / path).write_text(text)
    committed = Project.load(root).definitions.datasets
    assert (committed["stock"].entity, committed["items"].description) == ("stock", "The rows of Items.")
    assert committed["sales_header"].custom_columns["col2"].name == "stage"


def test_viewers_and_other_sites_cannot_act(desk):
    desk.add_endpoint()
    form = {"entity": "stock", "dataset": "sales_header", "name": "salesHeader", "action": "delete"}
    form |= {"x": 1, "y": 1}
    paths = [
        route.path for part in catalogue.PARTS for route in part.router.routes if "POST" in route.methods
    ]
    before = desk.datasets(), desk.log(), desk.model()
    assert len(paths) == 10
    with desk.console.client("vic", "viewer") as viewer:
        for path in paths:
            assert "viewers cannot act" in text_of(viewer.post(path, data=form), 403)
            foreign = desk.client.post(path, data=form, headers={"Origin": "http://127.0.0.1:1"})
            assert "own pages" in text_of(foreign, 403)
        for path in ["", "/assign?entity=stock", "/endpoints", "/endpoints/columns?name=salesHeader"]:
            assert not parsed(viewer.get(f"/catalogue{path}")).xpath("//main//button")
        model = parsed(viewer.get("/model"))
        assert not model.xpath("//main//form | //*[@data-move]")
        boxes = json.loads(model.get_element_by_id("model").get("data-model"))["boxes"]
        assert {box["adds"] for box in boxes} == {None}
    assert (desk.datasets(), desk.log(), desk.model()) == before


def test_the_layout_is_shared_until_it_is_reset(desk):
    with desk.console.client("bob") as other:
        assert other.post("/model/move", data={"entity": "stock", "x": -5, "y": 7}).status_code == 204
    for x in (1, 2):
        desk.post("/model/move", entity="items", x=x, y=3)
    for bad in ({"entity": "nothing"}, {"x": "NaN"}, {"y": 10**9}):
        assert desk.post("/model/move", **{"entity": "items", "x": 0, "y": 0} | bad).status_code == 400
    assert dict(desk.model()["layout"]) == {"stock": [-5, 7], "items": [2, 3]}
    desk.post("/model/reset")
    assert desk.model()["layout"] == []
    assert desk.log() == [("bob", "arrange"), ("ada", "arrange"), ("ada", "reset")]


def test_an_erp_that_is_down_gives_the_reason_and_its_last_catalogue(desk):
    desk.erp.faults.fail = 1000
    for path in ("/catalogue", "/model"):
        assert "erp cannot be read. " in (text := text_of(desk.get(path)))
        assert "503" in text
    assert desk.erp.faults.fail == 998  # Not a load's five attempts, and not for each page.
    desk.erp.faults.fail = 0
    desk.post("/catalogue/read")
    names = list(desk.offers())
    desk.erp.faults.fail = 1000
    assert "still cannot be read" in text_of(desk.post("/catalogue/read"))
    assert "503" in text_of(desk.post("/catalogue/assign", entity="stock"), 503)
    with console_of(desk.console.project.root) as restarted, restarted.client() as client:
        assert list(Desk(desk.erp, restarted, client).offers()) == names != []
        assert "its catalogue as last read" in text_of(client.get("/model"))
        assert not parsed(client.get("/catalogue")).xpath("//tbody//button")


def test_a_slow_erp_holds_up_no_page(tmp_path):
    answers = threading.Event()

    class Slow(BiEndpointsServer):
        def handle(self, request):
            answers.wait(60)
            return super().handle(request)

    with erp_console(tmp_path, Slow, page_seconds=0.01) as (erp, console), console.client() as client:
        for path in ("/catalogue", "/model"):
            assert "Reading the catalogue of erp" in text_of(page := client.get(path))
            assert parsed(page).xpath("//*[@data-follow]")
        answers.set()
        assert len(eventually(lambda: rows_of(client.get("/catalogue")))) == 8
        assert metadata_reads(erp) == 1


@pytest.mark.parametrize(
    ("kind", "entity"), [(FinanceOperationsServer, "CustomersV3"), (SapB1Server, "Orders")]
)
def test_the_other_erps_beside_a_connection_that_lacks_its_secret(tmp_path, kind, entity):
    with erp_project(tmp_path, kind) as (erp, root):
        unset = erp.connection() | {"url": {"env": "NOT_SET"}}
        with console_of(write_project(root, {"connections/a": unset})) as console, console.client() as client:
            desk = Desk(erp, console, client)
            assert "NOT_SET" in text_of(desk.get("/catalogue"))
            assert entity in desk.offers(connection="erp")
            assert rows_of(desk.post("/catalogue/preview?connection=erp", entity=entity))
            desk.post("/catalogue/assign?connection=erp", entity=entity)
            assert [(own.connection, own.entity) for own in desk.datasets().values()] == [("erp", entity)]
            assert "not the BI Endpoints app" in text_of(
                desk.get("/catalogue/endpoints", connection="erp"), 400
            )


def test_a_project_without_an_erp(client):
    for path in ("/catalogue", "/model"):
        assert "There is no ERP connection" in text_of(client.get(path))
    assert "There is no ERP connection" in text_of(client.post("/catalogue/apply"), 400)


def test_update_of_an_endpoint_on_another_table_renames_nothing_and_the_next_load_recreates_it(desk):
    desk.add_endpoint()
    root = desk.console.project.root
    ihub(root, "load", "sales_header")
    old_rows = read_dataset("sales_header", project=root)
    desk.post("/catalogue/endpoints", name="salesHeader", action="delete")
    desk.post("/catalogue/endpoints/new", table="Stock", name="salesHeader", kind="master")

    response = desk.post("/catalogue/update", dataset="sales_header")

    assert "its table was Sales Orders and is Stock" in text_of(response)
    assert read_dataset("sales_header", project=root).equals(old_rows)
    ihub(root, "load", "sales_header")
    new_rows = read_dataset("sales_header", project=root)
    assert list(new_rows) == ["company", "systemId", "systemModifiedAt", "itemNo", "locationCode"]
    assert len(new_rows) == sum(len(desk.erp.distributor.rows("stock", name)) for name in ("north", "south"))
