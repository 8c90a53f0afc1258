"""Different things under one name, and one thing under two."""

import pytest

from integration_hub.flows import datasets
from integration_hub_tests.flows.datasets.conftest import Killed, guid, killed_after

pytestmark = pytest.mark.slow


def test_a_row_outside_the_filter_never_removes_one_with_its_key(world):
    world.define(key="entryNumber", filter="code eq 'order'")
    world.fill(3, code="order")
    world.load()
    world.add(9, entry_number=1, code="quote")
    world.change(2, code="quote")
    world.load("incremental")
    assert [row["id"] for row in world.table("ledger")] == [guid(0), guid(1)]


def test_a_row_whose_key_was_changed_is_not_in_the_table_twice(world):
    world.define(key="entryNumber", deletes="none")
    world.fill(3)
    world.load()
    world.change(1, entry_number=7)
    world.change(2, entry_number=1)
    world.load()
    assert [row["entryNumber"] for row in world.table("ledger")] == [0, 7, 1]


@pytest.mark.usefixtures("small_files")
def test_an_open_load_does_not_go_on_when_a_name_has_passed_to_another_column(world):
    world.sql("alter table entries add column region varchar(20) default 'region'")
    world.fill(20, code="code")
    world.settings["page_size"] = 4  # In ranges, where a place is no link that names the columns.
    world.define(select="code", rename={"code": "label"})
    with pytest.raises(Killed):
        world.load(progress=killed_after(3))
    world.define(select="region", rename={"region": "label"})
    world.load()
    assert world.column("label") == ["region"] * 20


def test_a_renamed_company_is_not_in_the_table_twice(world):
    for company in world.erp.companies:
        world.fill(2, company)
        world.load(company=company)
    world.settings["companies"] = {"nord": world.server.connection()["companies"]["north"]}
    world.define()
    assert "north" in world.load(company="nord").warnings[0]
    assert (world.stored("nord"), world.stored("north")) == (world.source(), [])
    assert world.stored("south") == world.source("south")
    assert world.load(company="nord").warnings == []
    world.define(retention="0s")
    assert datasets.compact(world.project, "ledger").vacuumed == 1
    world.settings.clear()
    world.define()
    assert world.load("incremental").mode == "full"
    assert (world.stored("nord"), world.stored("north")) == ([], world.source())
