"""One real instance (web server, daemon, sensor, schedule), used as a data engineer would."""

import csv
import json
import shutil
import sqlite3
import sys
from contextlib import closing, suppress
from decimal import Decimal

import dagster as dg
import httpx
import psutil
import pytest
from deltalake import DeltaTable

from integration_hub.orchestration import programs
from integration_hub.sandbox.buyers import Buyers
from integration_hub_tests.cli.commands import eventually, ihub, running
from integration_hub_tests.postgres import free_port
from integration_hub_tests.production.probe import add_probe, warm_importers
from integration_hub_tests.projects import write_project

pytestmark = pytest.mark.slow

ORDERS = ["ubl/peppol-order-uc1.xml", "ubl/peppol-order-full.xml"]
NORTHWIND = """
direction: export
object: order
connection: exchange
erp: {connection: northwind, sql: select * from orders order by orderID}
format: csv
deliver: {folder: northwind, file: orders.csv}
triggers: [{schedule: "* * * * *"}]
"""


def read_csv(path):
    with path.open(newline="", encoding="utf-8") as file:
        return [["" if cell == "NULL" else cell for cell in row] for row in csv.reader(file)]


def commands():
    for child in psutil.Process().children(recursive=True):
        with suppress(psutil.NoSuchProcess):
            yield child.cmdline()[2:4]


@pytest.mark.timeout(500)
def test_an_order_in_a_file_out_and_a_dataset_loaded(tmp_path, samples, sandbox_bc, sandbox_distributor):
    Buyers(sandbox_distributor)
    ihub(tmp_path, "init", "--example")
    for path in [*tmp_path.glob("definitions/routes/*"), *tmp_path.glob("definitions/datasets/*")]:
        if path.stem != "customer_orders":
            path.unlink()
    files = {
        "routes/northwind": NORTHWIND,
        "connections/northwind": {"type": "sql", "url": "sqlite:///northwind.db"},
        "datasets/customers": "{connection: bc, entity: customers, key: id, modified: lastModifiedDateTime}",
    }
    write_project(tmp_path, files)
    add_probe(tmp_path)
    header, *rows = read_csv(samples / "northwind/orders.csv")
    with closing(sqlite3.connect(tmp_path / "northwind.db")) as db, db:
        db.execute(f"create table orders (orderID integer, {' text, '.join(header[1:])} text)")
        values = [[cell or None for cell in row] for row in rows]
        db.executemany(f"insert into orders values ({', '.join('?' * len(header))})", values)

    port = free_port()
    with (
        running(tmp_path, "dev", "--port", port),
        dg.DagsterInstance.from_config(str(tmp_path / ".ihub/dagster")) as instance,
    ):
        check_orders(tmp_path, samples, sandbox_distributor, instance)
        check_dataset(tmp_path, sandbox_bc, instance, port)
        # Were Dagster to start its daemon or its runs in another way, they would only be slower.
        assert [programs.MODULE, "daemon"] in commands()
        assert bool(warm_importers(tmp_path)) == (sys.platform == "linux")

        scheduled = dg.RunsFilter(job_name="export_northwind", statuses=[dg.DagsterRunStatus.SUCCESS])
        run = eventually(lambda: instance.get_runs(scheduled))[0]
        assert run.tags["dagster/schedule_name"] == "export_northwind_schedule"
        assert (run.tags["hub/status"], run.tags["hub/lines"]) == ("done", "830")
        assert read_csv(tmp_path / "exchange/northwind/orders.csv") == [header, *sorted(rows)]


def check_orders(root, samples, distributor, instance):
    def drop_and_wait():
        for name in ORDERS:
            shutil.copy(samples / name, root / "exchange/in")
        eventually(lambda: not list((root / "exchange/in").iterdir()))
        eventually(lambda: all(run.is_finished for run in instance.get_runs(own_runs)))
        with closing(distributor.connect()) as db:
            return [
                [dict(row) for row in db.execute(f"select * from {name}")]
                for name in ("orders", "order_lines")
            ]

    own_runs = dg.RunsFilter(job_name="import_customer_orders")
    (root / "exchange/in/broken.xml").write_text("<Order>\n  <ID>7</ID>\n  <Note>a & b</Note>\n</Order>")
    headers, lines = tables = drop_and_wait()
    expected = json.loads((samples / "expected.json").read_text(encoding="utf-8"))["files"]
    assert len(headers) == 2
    for name in ORDERS:
        value = {key: item["value"] for key, item in expected[name]["documents"][0]["values"].items()}
        [header] = [row for row in headers if row["reference"] == value["number"]]
        own = [line for line in lines if line["reference"] == value["number"]]
        assert (header["ordered"], header["currency"]) == (value["date"], value["currency"])
        assert Decimal(header["payable"]) == Decimal(value["payable"])
        assert Decimal(header["line_total"]) == Decimal(value["stated_line_total"])
        assert len(own) == value["line_count"]
        assert all(own[0][key] == value[f"first_line_{key}"] for key in ("item", "name", "unit"))
        assert sum(Decimal(line["quantity"]) for line in own) == Decimal(value["sum_quantity"])
        assert sum(Decimal(line["amount"]) for line in own) == Decimal(value["sum_line_amount"])
    assert drop_and_wait() == tables
    [parked] = json.loads(ihub(root, "messages", "list", "--open", "--json").stdout)
    assert (parked["transport_id"], parked["status"]) == ("broken.xml", "parked")
    assert "line 3" in parked["reason"]
    assert {run.tags["dagster/sensor_name"] for run in instance.get_runs(own_runs)} == {"exchange_arrivals"}


def check_dataset(root, server, instance, port):
    def materialize(company):
        """What the Materialize button sends."""
        selector = {
            "repositoryLocationName": "integration_hub",
            "repositoryName": "__repository__",
            "jobName": "__ASSET_JOB",
            "assetSelection": [{"path": ["datasets", "customers"]}],
        }
        run = {
            "selector": selector,
            "executionMetadata": {"tags": [{"key": "dagster/partition", "value": company}]},
        }
        query = """mutation($run: ExecutionParams!) {
            launchRun(executionParams: $run) { ... on LaunchRunSuccess { run { id } } }
        }"""
        answer = httpx.post(
            f"http://127.0.0.1:{port}/graphql",
            json={"query": query, "variables": {"run": run}},
            timeout=60,
            trust_env=False,
        )
        return answer.json()["data"]["launchRun"]["run"]["id"]

    def load_and_compare():
        runs = dg.RunsFilter(run_ids=[materialize(company) for company in ("north", "south")])
        eventually(lambda: all(run.is_finished for run in instance.get_runs(runs)))
        stored = DeltaTable(root / ".ihub/lake/customers").to_pyarrow_table(engine="datafusion").to_pylist()
        source = [
            row | {"company": name} for name in ("north", "south") for row in server.rows("customers", name)
        ]
        assert sorted(stored, key=by_key) == sorted(source, key=by_key)

    def by_key(row):
        return row["company"], row["id"]

    load_and_compare()
    for company in ("north", "south"):
        first, second, *_ = server.distributor.rows("customers", company)
        server.distributor.insert("customers", company, number="NEW", balance_due="0.00125")
        server.distributor.update("customers", company, first["id"], balance_due="98765432109876.54")
        server.distributor.delete("customers", company, second["id"])
    load_and_compare()
