"""The same loads on the other two ERPs: composite keys, offset links and stamps that are only dates."""

from contextlib import ExitStack

import pytest

from integration_hub.sandbox.distributor import Distributor
from integration_hub.sandbox.finance_operations import FinanceOperationsServer
from integration_hub.sandbox.sap_b1 import SapB1Server
from integration_hub_tests.flows.datasets.conftest import World

pytestmark = pytest.mark.slow

CASES = [
    (FinanceOperationsServer, "ReleasedProductsV2", ["dataAreaId", "ItemNumber"], "ModifiedDateTime"),
    (SapB1Server, "Items", ["ItemCode"], "UpdateDate"),
]


@pytest.mark.parametrize(("server", "entity", "key", "modified"), CASES)
def test_the_table_follows_the_erp(tmp_path, server, entity, key, modified):
    erp = Distributor(tmp_path / "erp.db", size=3)
    with ExitStack() as opened:
        world = World(tmp_path / "project", opened.enter_context(server(erp)), opened)
        world.define(entity=entity, key=key, modified=modified)
        world.server.faults.page_size = 5
        for company in erp.companies:
            world.load(company=company)
        first, second, third, *_ = sorted(erp.rows("items", "north"), key=lambda row: row["number"])
        erp.insert("items", "north", number="0007", display_name="New")
        erp.update("items", "north", second["id"], display_name="Renamed")
        erp.delete("items", "north", third["id"])
        # A delete between two pages of keys shifts every offset, and must not cost a living row.
        next_but_one = world.server.pages + 2
        world.server.faults.before_page = lambda page: (
            page == next_but_one and erp.delete("items", "north", first["id"])
        )
        result = world.load()
        assert (result.written, result.deleted, result.comparison.late) == (2, 1, 0)
        assert world.load().written == 0
        for company in erp.companies:
            assert world.stored(company) == world.source(company)
