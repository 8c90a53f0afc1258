"""The examples of datasets, the catalogue and Dagster."""

import os
from decimal import Decimal

import dagster as dg
import pytest
import sqlalchemy as sa
import yaml

from integration_hub import SetupError, read_dataset
from integration_hub.flows.datasets import load
from integration_hub.project import Project
from integration_hub.sandbox import suite
from integration_hub_tests.manual.demo import paste, python
from integration_hub_tests.manual.examples import commands_of, example
from integration_hub_tests.manual.terminal import shell
from integration_hub_tests.projects import write_project

pytestmark = pytest.mark.slow


def debits(demo, company):
    return sum(Decimal(row["debit_amount"]) for row in demo.erp.rows("general_ledger_entries", company))


def materialized(definitions, asset):
    job = dg.Definitions.merge(definitions, dg.Definitions(jobs=[dg.define_asset_job("mine", [asset])]))
    return job.resolve_job_def("mine").execute_in_process().output_for_node(asset)


@pytest.mark.usefixtures("_shared_dagster")
@example("datasets.md#datasets")
def test_a_dataset(demo, blocks):
    dataset, script = blocks
    demo.paste("datasets/ledger", dataset)
    shell(script)
    for company in ("north", "south"):
        assert read_dataset("ledger", company)["debitAmount"].sum() == debits(demo, company)


@example("datasets.md#child-tables")
def test_child_tables(demo, blocks):
    [children] = blocks
    demo.paste("datasets/orders", children, "{connection: bc, key: id}")
    demo.load("orders")
    lines = read_dataset("orders", "north", child="salesOrderLines")
    assert sorted(lines["header_id"]) == sorted(
        row["document_id"] for row in demo.erp.rows("sales_order_lines", "north")
    )
    assert (demo.root / ".ihub/lake/orders__salesOrderLines").is_dir()


@example("datasets.md#using-the-data")
def test_using_the_data(demo, blocks):
    reading, asset = blocks
    for company in ("north", "south"):
        demo.load("ledger", company)
        demo.load("sales_orders", company)
    read = python(reading.replace("path/to/project", str(demo.root)))
    assert read["ledger"]["debitAmount"].sum() == debits(demo, "north")
    assert [(len(read["lines"]),)] == demo.sql("select count(*) from sales_order_lines")
    sums = materialized(python(asset)["defs"], "debits")
    assert sums.to_dict() == {company: debits(demo, company) for company in ("north", "south")}


@example("datasets.md#sql-export")
def test_a_copy_in_a_database(demo, blocks, new_postgres_url):
    [export] = blocks
    url = new_postgres_url()
    with sa.create_engine(url, poolclass=sa.NullPool).begin() as db:
        db.exec_driver_sql("create schema bi")
    os.environ["WAREHOUSE"] = url
    demo.paste("connections/warehouse", "{type: sql, url: {env: WAREHOUSE}}")
    demo.edit("datasets/ledger", export)
    demo.load("ledger")
    with sa.create_engine(url, poolclass=sa.NullPool).begin() as db:
        assert db.scalar(sa.text('select sum("debitAmount") from bi.ledger')) == debits(demo, "north")


@example("dagster.md#your-own-assets")
def test_your_own_asset(demo, blocks):
    [code] = blocks
    demo.sql(
        "insert into orders (customer, reference, ordered) values (1, 1, '2027-01-31'), (1, 2, '2027-01-31')"
    )
    assert materialized(python(code)["defs"], "order_count") == 2


@pytest.mark.usefixtures("_shared_dagster")
@example("catalogue.md#on-the-command-line")
def test_the_catalogue(folder, blocks, sandbox_bc, sandbox_distributor):
    [script] = blocks
    init, enter, *rest = commands_of(script)
    shell(f"{init}\n{enter}")
    # The template names Microsoft's servers.
    assert (folder / "reports/definitions/connections/bc.yaml").exists()
    write_project(folder / "reports", {"connections/bc": sandbox_bc.connection()})
    listed, previewed, *_ = shell("\n".join(rest))
    numbers = [row["number"] for row in sandbox_distributor.rows("sales_orders", "north")]
    assert ("salesOrders" in listed, "customers" in listed) == (True, False)
    assert any(number in previewed for number in numbers)
    assert sorted(read_dataset("sales_orders", "north")["number"]) == sorted(numbers)


@pytest.fixture
def app(folder, sandbox_distributor):
    with suite.start("bi", sandbox_distributor, folder) as server:
        write_project(folder, {"connections/bc": server.connection()})
        yield server


@example("catalogue.md#the-bi-endpoints-app")
def test_other_names_for_the_apps_entity_sets(folder, blocks, app):
    [names] = blocks
    shell("ihub catalogue add customers")
    with (folder / "definitions/connections/bc.yaml").open("a") as connection:
        connection.write(names)
    with Project.load(folder) as project:
        load(project, "customers", "north", "full")
        # The stand-in has the assumed names.
        with pytest.raises(SetupError, match="deletedRecords"):
            load(project, "customers", "north", "delete")


@example("catalogue.md#custom-endpoints")
def test_a_custom_endpoint(folder, blocks, app):
    script, shown = blocks
    # The stand-in's table and fields have other names than Business Central's.
    for real, own in (
        ("Sales Header", "Sales Orders"),
        ("Sell-to Customer No.", "Customer No."),
        ("Amount", "'Total Amount Excluding Tax'"),
    ):
        script = script.replace(real, own)
    shell(script)
    [path] = (folder / "definitions/datasets").iterdir()
    *_, customer, amount = yaml.safe_load(path.read_text())["custom_columns"].values()
    assert (customer["name"], amount["type"]) == ("customerNo", "decimal")
    assert paste(folder, f"datasets/{path.stem}", shown, path.read_text()).definitions.datasets
