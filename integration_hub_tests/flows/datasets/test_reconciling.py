"""Reconciliation, the settling delay and the delete feed."""

import pytest

from integration_hub.errors import SetupError
from integration_hub.flows.datasets import comparing, loading
from integration_hub.sandbox.business_central import BusinessCentralServer
from integration_hub_tests.flows.datasets.conftest import FEED, ago, guid

pytestmark = pytest.mark.slow


@pytest.mark.parametrize(("few", "read"), [(2000, 2), (1, 31)])
def test_only_what_differs_is_repaired(world, monkeypatch, few, read):
    monkeypatch.setattr(comparing, "FEW", few)
    world.define(deletes="none")
    world.fill(31)
    world.load()
    world.add(40, modified_at=ago(days=9))
    world.change(3, code="late", modified_at=ago(hours=3))
    world.remove(4)
    assert world.load().written == 0
    result = world.load("reconcile")
    assert (result.read, result.written, result.deleted) == (read, 2, 1)
    assert (result.comparison.erp_rows, result.comparison.late, result.comparison.surplus) == (31, 2, 1)
    assert world.stored() == world.source()
    assert world.load().comparison == result.comparison
    assert world.load("reconcile").comparison.late == 0


def test_verified_amounts_are_repaired_though_their_stamps_and_their_sum_stayed(world):
    world.define(verify="amount")
    stamp = ago(days=1)
    world.fill(3, amount="10", modified_at=stamp)
    world.load()
    world.change(0, amount="10.01", modified_at=stamp)
    world.change(1, amount="9.99", modified_at=stamp)
    assert world.load("reconcile").read == 2
    assert world.stored() == world.source()


@pytest.mark.parametrize("mode", ["full", None])
def test_a_new_row_enters_only_when_it_has_settled(world, mode):
    world.define(settle="30m", overlap="0s", deletes="none")
    world.fill(1)
    world.load()
    world.change(0, code="changed")
    world.add(1, modified_at=ago(minutes=20))
    with world.erp.rolled_back("entries", "north", entry_number=9001, amount="75.00"):
        world.load(mode)
    assert world.column("code") == ["changed"]
    world.server.faults.clock_offset = 900
    world.load()
    assert world.stored() == world.source()


def test_a_new_address_reconciles_and_does_not_reload(world):
    world.fill(20)
    world.load()
    world.change(0, code="of a copy", modified_at=ago(days=5))
    with BusinessCentralServer(world.erp) as world.server:
        world.define()
        result = world.load("incremental")
        assert (result.mode, result.read) == ("reconcile", 1)
        assert world.load("incremental").mode == "incremental"
        assert world.stored() == world.source()


@pytest.mark.parametrize("few", [2000, 1])
def test_the_feed_removes_what_is_gone_and_never_a_newer_row(app, monkeypatch, few):
    monkeypatch.setattr(loading, "FEW", few)
    app.define(**FEED, business_key="entryNumber")
    for company in app.erp.companies:
        app.fill(4, company)
        app.load(company=company)
    app.add(9)
    app.remove(9, 1, 2, 3)
    app.add(12, entry_number=2)
    app.add(3, code="back")
    for mode in (None, "delete", None):
        lines = []
        app.load(mode, progress=lines.append)
        assert app.column("systemId") == [guid(0), guid(3), guid(12)]
        assert any("Compared" in line for line in lines) == (few == 1)
    assert app.load(company="south").rows == 4


def test_the_feed_has_its_own_watermark(app):
    app.fill(2)
    app.load()
    app.remove(0)
    app.server.faults.clock_offset = 7200
    assert app.load("incremental").rows == 2
    assert app.load("delete").rows == 1


def test_reconciling_tells_the_deletes_that_the_feed_lost(app):
    app.fill(3)
    app.load()
    app.remove(0)
    app.sql("delete from bi_deleted")
    app.remove(1)
    result = app.load("reconcile")
    assert (result.deleted, result.comparison.surplus) == (2, 1)


def test_a_feed_that_is_not_there_is_an_error(app, world):
    app.define(**FEED, entity="stock")
    world.define(deletes="feed")
    for each, message in ((app, "stock has no delete feed. Its table"), (world, "not the BI Endpoints app")):
        each.load()
        with pytest.raises(SetupError, match=message):
            each.load()


@pytest.mark.parametrize("mode", ["full", "reconcile"])
def test_a_hold_outlasts_increments_that_cannot_see_it_until_it_is_released(world, mode):
    world.define(deletes="none", hub={"hold_minimum": 4})
    world.fill(5)
    world.load()
    world.remove(0, 1, 2, 3)
    assert world.load(mode).held
    seen = world.load().comparison
    assert (seen.erp_rows, seen.surplus) == (1, 4)
    world.load(release=True)
    assert world.stored() == world.source()


def test_a_stamp_that_is_a_date_shows_a_second_change_on_that_day(world):
    world.define(modified="posted")
    today = ago().date().isoformat()
    world.fill(2, posted=today)
    world.add(2, posted="2020-01-01")
    world.load()
    world.change(0, code="again")
    assert world.load().read == 2
    assert world.stored() == world.source()
