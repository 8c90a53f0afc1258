from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta
from decimal import Decimal

import pytest
from deltalake import DeltaTable

from integration_hub.errors import DataError, SetupError
from integration_hub.flows import datasets
from integration_hub_tests.cli.commands import ihub
from integration_hub_tests.flows.datasets.conftest import ago, guid

pytestmark = pytest.mark.slow


def counts(result):
    return result.mode, result.rows, result.read, result.written, result.deleted


@pytest.mark.usefixtures("small_files")
def test_each_mode_does_its_part(world):
    world.fill(30)
    assert counts(world.load("incremental")) == ("full", 30, 30, 30, 0)
    world.add(30)
    world.change(3, amount="19.99")
    world.remove(20, 21)
    assert counts(world.load("incremental")) == ("incremental", 31, 2, 2, 0)
    world.change(4, amount="1")
    assert counts(world.load("delete")) == ("delete", 29, 0, 0, 2)
    world.remove(0)
    assert counts(world.load()) == ("incremental and delete", 28, 3, 1, 1)
    assert world.stored() == world.source()
    world.remove(1)
    assert counts(world.load("full")) == ("full", 27, 27, 27, 1)
    assert world.stored() == world.source()


@pytest.mark.parametrize("entity", ["customers", "salesOrders", "generalLedgerEntries"])
def test_both_companies_follow_the_distributor(world, entity):
    world.define(entity=entity)
    with ThreadPoolExecutor() as pool:
        for _ in range(3):
            list(pool.map(lambda company: world.load(company=company), ["north", "south"]))
            assert world.stored("north") == world.source("north")
            assert world.stored("south") == world.source("south")
            world.erp.churn()


def test_no_data_is_written_when_nothing_changed(world):
    world.fill(3, modified_at=ago(minutes=1))
    first = world.load()
    files = world.parquet_files()
    world.server.faults.clock_offset = 60
    result = world.load()
    assert counts(result) == ("incremental and delete", 3, 3, 0, 0)
    assert world.parquet_files() == files
    assert result.watermark >= first.watermark + timedelta(seconds=59)


@pytest.mark.usefixtures("small_files")
def test_only_files_with_a_change_are_rewritten(world):
    world.fill(36)
    world.load()
    before = set(DeltaTable(world.folder).file_uris())
    world.change(35, code="new")
    world.load()
    assert len(before & set(DeltaTable(world.folder).file_uris())) == 2


def test_a_change_that_keeps_its_stamp_is_seen_in_the_overlap(world):
    stamp = ago(minutes=1)
    world.fill(1, modified_at=stamp)
    world.load()
    world.change(0, amount="0.00000000000000000001", modified_at=stamp)
    assert world.load().written == 1
    assert world.column("amount") == [Decimal("1e-20")]


@pytest.mark.usefixtures("small_files")
def test_the_watermark_is_the_sources_time_at_the_first_page(world):
    world.fill(10)
    faults = world.server.faults
    faults.clock_offset = -7200
    faults.before_page = lambda page: setattr(faults, "clock_offset", -7200 if page == 1 else 0)
    assert abs(world.load().watermark - ago(hours=2)) < timedelta(seconds=30)


def test_a_late_commit_inside_the_overlap(world):
    world.define(deletes="none")
    world.add(502, modified_at=ago(seconds=30))
    world.load()
    world.add(501, modified_at=ago(minutes=1))
    world.add(500, modified_at=ago(minutes=30))
    assert world.load().mode == "incremental"
    assert world.column("entryNumber") == [501, 502]
    world.define(deletes="none", overlap="1h")
    world.load()
    assert world.column("entryNumber") == [500, 501, 502]


@pytest.mark.parametrize("modes", [[None], ["delete", "incremental"]])
@pytest.mark.parametrize("stamp", [ago(hours=5), None], ids=["old", "blank"])
def test_comparing_keys_finds_commits_behind_the_overlap(world, modes, stamp):
    world.fill(3)
    world.load()
    world.add(3, modified_at=stamp)
    world.change(0, code="late", modified_at=stamp)
    for mode in modes:
        world.load(mode)
    assert world.stored() == world.source()
    assert world.load().read == 0


@pytest.mark.usefixtures("small_files")
def test_a_delete_between_pages_skips_no_row(world):
    world.fill(10)
    world.server.faults.before_page = lambda page: page == 3 and world.remove(0)
    world.load()
    assert world.column("entryNumber") == list(range(10))


@pytest.mark.usefixtures("small_files")
@pytest.mark.parametrize("mode", ["full", "delete", None])
def test_an_unfinished_read_changes_nothing(world, mode):
    world.fill(30)
    world.load()
    before = world.stored()
    world.remove(0)
    world.server.faults.repeat_page = True
    with pytest.raises(SetupError, match=r"Dataset 'ledger' for north: .*repeat"):
        world.load(mode)
    assert world.stored() == before


def test_companies_with_the_same_id_stay_apart(world):
    world.add(0xA1, amount="10.00")
    world.add(0xA1, "south", amount="20.00")
    world.load()
    world.load(company="south")
    both = datasets.read(world.project, "ledger").select(["company", "amount"])
    assert both.to_pydict() == {"company": ["north", "south"], "amount": [10, 20]}
    world.remove(0xA1)
    world.load()
    assert (world.stored(), world.column("amount", "south")) == ([], [20])
    assert len(datasets.read(world.project, "ledger", "north")) == 0


def test_a_row_made_again_under_its_business_key(world):
    world.define(business_key="entryNumber")
    world.add(2)
    world.load()
    world.add(1)
    world.remove(1, 2)
    world.add(3, entry_number=2)
    for _ in range(2):
        world.load()
        assert world.column("id") == [guid(3)]


def test_a_row_that_returns_after_the_keys_were_read_stays(world):
    world.fill(2)
    world.load()
    world.remove(0)
    world.server.faults.before_page = lambda page: page == 4 and world.add(0, code="back")
    assert world.load().deleted == 0
    assert world.column("code") == ["back", ""]


def test_a_posting_that_rolled_back_is_replaced(world):
    world.define(business_key="entryNumber", deletes="none")
    with world.erp.rolled_back("entries", "north", entry_number=9001, amount="75.00"):
        world.load()
    world.add(9001, amount="40.00")
    assert world.load().deleted == 1
    assert world.column("amount") == [40]


@pytest.mark.usefixtures("small_files")
def test_of_one_business_key_the_newest_counts_and_blanks_are_no_key(world):
    world.define(business_key="code")
    world.fill(30)
    world.change(1, code="A", modified_at=ago(hours=1))
    world.change(28, code="A", modified_at=ago(hours=2))
    assert world.load().warnings == ["Rows left out for a newer one with the same business key: 1."]
    assert world.column("entryNumber") == [*range(28), 29]
    assert world.load().read == 0
    world.remove(1)
    world.load()
    assert world.stored() == world.source()


def test_amounts_and_dates_are_exact(world):
    amounts = ["19.99", "0.00125", "98765432109876.54", "-999999999999999999.99999999999999999999"]
    world.fill(2000, amount="5")
    for number, amount in enumerate(amounts, 2000):
        world.add(number, amount=amount, code="00420", posted="9999-12-31")
    world.load()
    assert world.column("amount") == [5] * 2000 + list(map(Decimal, amounts))
    assert world.stored() == world.source()
    world.change(0, amount="12345678901234567890123.5")
    with pytest.raises(DataError, match="amount"):
        world.load()


def test_null_keys_are_refused(world):
    world.define(key=["entryNumber"])
    world.add(1, entry_number=None)
    with pytest.raises(DataError, match=f"'entryNumber' is null .*{guid(1)}"):
        world.load()
    with pytest.raises(SetupError, match="never loaded"):
        datasets.read(world.project, "ledger")


@pytest.mark.parametrize("mode", ["full", "incremental", "delete"])
def test_a_key_that_is_not_unique_loses_no_row(world, mode):
    world.define(key=["code", "entryNumber"])
    world.add(1, code="A:1", entry_number=1)
    world.add(2, code="A", entry_number=1)
    assert world.load().rows == 2
    world.add(3, code="A", entry_number=1)
    with pytest.raises(DataError, match=r"share one key \[code, entryNumber\].*own key is \[id\]"):
        world.load(mode)


def test_an_empty_date_may_be_part_of_a_key(world):
    world.define(key=["posted", "entryNumber"])
    world.fill(2)
    world.load()
    world.change(1, code="changed")
    world.load()
    assert world.stored() == world.source()


@pytest.mark.parametrize("mode", ["full", "delete", None])
def test_a_suspicious_result_is_held_until_released(world, mode):
    world.fill(100)
    first = world.load()
    files = world.parquet_files()
    world.remove(*range(51))
    world.server.faults.clock_offset = 60
    held = world.load(mode)
    assert (held.held, held.rows, held.deleted, held.watermark) == (True, 100, 0, first.watermark)
    assert "49 of 100" in held.warnings[0]
    assert (len(world.stored()), world.parquet_files()) == (100, files)
    assert not world.load(mode, release=True).held
    assert world.stored() == world.source()


@pytest.mark.parametrize(("row_count", "is_held"), [(12, True), (1, False)])
def test_emptying_ten_rows_or_more_is_held_by_default(world, row_count, is_held):
    world.fill(row_count)
    world.load()
    world.remove(*range(row_count))
    result = world.load()
    assert (result.held, result.rows) == (is_held, row_count if is_held else 0)


def test_a_newer_result_supersedes_a_held_one(world):
    world.define(hub={"hold_minimum": 4})
    world.fill(4)
    world.load()
    world.remove(0, 1, 2)
    assert world.load().held
    world.fill(1, start=4)
    assert not world.load().held
    assert world.column("entryNumber") == [3, 4]


def test_without_a_stamp_every_load_is_full(world):
    world.define(modified=None)
    world.fill(3)
    world.load()
    world.remove(0)
    result = world.load("incremental")
    assert (result.mode, result.rows) == ("full", 2)
    assert "every load is full" in result.warnings[0]


def test_an_empty_entity_set_gives_an_empty_table(world):
    assert "amount" in world.load().schema.names
    assert world.stored() == []
    world.add(1)
    assert counts(world.load()) == ("incremental and delete", 1, 1, 1, 0)


@pytest.mark.usefixtures("small_files")
def test_a_lake_named_by_url(world, tmp_path):
    world.define(hub={"lake": (tmp_path / "bucket").as_uri()}, retention="0s")
    world.fill(30)
    world.load()
    world.change(5, code="x")
    world.remove(25)
    assert world.load().mode == "incremental and delete"
    assert world.stored() == world.source()
    assert datasets.compact(world.project, "ledger").vacuumed
    assert len(datasets.read(world.project, "ledger")) == 29


def test_wrong_names_get_the_nearest(world):
    with pytest.raises(SetupError, match="Did you mean 'north'"):
        world.load(company="nort")
    for wrong in ({"key": ["Id"]}, {"select": ["amont"]}, {"entity": "entry"}, {"modified": "lastModified"}):
        world.define(**wrong)
        with pytest.raises(SetupError, match="Did you mean"):
            world.load()
    world.define(modified="code")
    with pytest.raises(SetupError, match="a date or an instant"):
        world.load()


def test_a_failing_company_leaves_the_others_fresh(world):
    world.define(key=["entryNumber"])
    world.add(1, entry_number=None)
    world.fill(2, "south")
    result = ihub(world.root, "load", "ledger", code=1)
    assert "Dataset 'ledger' for north" in result.stderr
    assert world.stored("south") == world.source("south")
