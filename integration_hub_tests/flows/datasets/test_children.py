"""Document lines as child tables."""

import json

import pytest
from deltalake import DeltaTable

from integration_hub.flows import datasets
from integration_hub.storage.lake import LakeTable
from integration_hub_tests.flows.datasets.conftest import Killed

pytestmark = pytest.mark.slow

LINES = "ledger__salesOrderLines"


@pytest.fixture
def orders(world):
    world.define(entity="salesOrders", children="salesOrderLines")
    world.erp.churn()
    world.load()
    return world


def assert_in_step(world, company="north"):
    assert world.stored(company) == world.source(company)
    lines = world.server.rows("salesOrderLines", company)
    assert lines
    assert world.table(LINES, company) == [{"header_id": line["documentId"]} | line for line in lines]


def touch(world):
    """Changes a line and nothing of its header but the stamp."""
    line = world.erp.rows("sales_order_lines", "north")[0]
    world.erp.update("sales_order_lines", "north", line["id"], description=line["description"] + "!")
    return world.erp.update("sales_orders", "north", line["document_id"])


def test_lines_follow_their_headers_through_loads_and_compaction(orders):
    for _ in range(3):
        orders.erp.churn()
        for company in orders.erp.companies:
            orders.load(company=company)
            assert_in_step(orders, company)
    datasets.compact(orders.project, "ledger")
    assert_in_step(orders)
    assert "documentId" in datasets.read(orders.project, "ledger", child="salesOrderLines").column_names
    version = DeltaTable(orders.folder.with_name(LINES)).version()
    assert orders.load().written == 0
    assert DeltaTable(orders.folder.with_name(LINES)).version() == version


def test_a_line_that_changes_under_the_same_stamp(orders):
    header = touch(orders)
    orders.load()
    touch(orders)
    orders.erp.update("sales_orders", "north", header["id"], modified_at=header["modified_at"])
    assert orders.load().written == 1
    assert_in_step(orders)


def test_a_death_between_the_two_commits_is_made_good(orders, monkeypatch):
    commit = LakeTable.commit

    def dying(table, *arguments):
        if table.location.endswith(LINES):
            raise Killed
        return commit(table, *arguments)

    touch(orders)
    with monkeypatch.context() as patch:
        patch.setattr(LakeTable, "commit", dying)
        with pytest.raises(Killed):
            orders.load()
    assert orders.load("delete").written == 0
    assert_in_step(orders)


def test_another_programs_compaction_costs_no_lines(orders):
    touch(orders)
    orders.load()
    assert DeltaTable(orders.folder).optimize.compact()["numFilesAdded"] == 1
    datasets.compact(orders.project, "ledger")
    assert_in_step(orders)
    assert orders.load().mode == "full"
    assert_in_step(orders)


def test_a_vanished_column_of_lines_keeps_its_values_in_unchanged_rows(orders):
    orders.sql("update sales_orders set modified_at = '2020-01-01T00:00:00.000Z'")
    orders.load()
    orders.sql("alter table sales_order_lines drop column line_type")
    header = touch(orders)
    assert orders.load().mode == "incremental and delete"
    line_types = {(line["header_id"] == header["id"], line["lineType"]) for line in orders.table(LINES)}
    assert line_types == {(True, None), (False, "Item")}


@pytest.mark.parametrize("is_recorded", [True, False])
def test_a_new_column_of_lines_is_filled_in_unchanged_rows(orders, is_recorded):
    def load():
        for path in () if is_recorded else orders.folder.glob("_hub/north/state-*.json"):
            state = json.loads(path.read_text())
            del state["child_columns"]
            path.write_text(json.dumps(state))
        return orders.load().mode

    orders.sql("update sales_orders set modified_at = '2020-01-01T00:00:00.000Z'")
    orders.load()
    assert load() == "incremental and delete"
    orders.sql("alter table sales_order_lines add column colour text default 'red'")

    assert [load(), load()] == ["full", "incremental and delete"]
    assert {line["colour"] for line in orders.table(LINES)} == {"red"}


def test_a_column_of_lines_keeps_its_values_when_its_letter_case_changes(orders):
    orders.sql("update sales_orders set modified_at = '2020-01-01T00:00:00.000Z'")
    orders.load()
    orders.sql("alter table sales_order_lines rename column line_type to linetype")
    touch(orders)
    orders.load()
    assert {line["lineType"] for line in orders.table(LINES)} == {"Item"}
