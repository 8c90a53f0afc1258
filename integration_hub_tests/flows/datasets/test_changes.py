"""Changes to the ERP's columns and to the definition."""

from dataclasses import replace

import pytest

from integration_hub.errors import SetupError
from integration_hub.flows import datasets
from integration_hub_tests.flows.datasets.conftest import ago

pytestmark = pytest.mark.slow


@pytest.fixture
def loaded(world):
    world.fill(2, legacy_flag=True, code="A")
    world.add(2, legacy_flag=True, code="B", modified_at=ago(minutes=1))
    world.load()
    return world


def test_a_vanished_column_forces_no_reload(loaded):
    loaded.sql("alter table entries drop column legacy_flag")
    loaded.change(1, code="changed")
    for _ in range(2):
        result = loaded.load()
        assert result.mode == "incremental and delete"
        assert [warning.partition(".")[0] for warning in result.warnings] == ["Vanished columns: legacyFlag"]
    assert loaded.column("legacyFlag") == [True, None, True]
    assert datasets.read(loaded.project, "ledger").schema == result.schema
    loaded.load("full")
    assert loaded.load().warnings == []


def test_a_vanished_column_changes_no_row_and_is_filled_when_it_returns(loaded):
    loaded.sql("alter table entries drop column legacy_flag")
    assert loaded.load().written == 0
    loaded.sql("alter table entries add column legacy_flag boolean default 0")
    loaded.load()
    assert loaded.column("legacyFlag") == [False] * 3


def test_a_new_column_is_filled_in_unchanged_rows_of_every_company(world):
    for company in ("north", "south"):
        world.fill(1, company)
        world.load(company=company)
    world.sql("alter table entries add column region_code text default 'EU'")

    modes = [world.load("incremental", company).mode for company in ("north", "south", "north")]

    assert modes == ["full", "full", "incremental"]
    assert world.column("regionCode", "north") == world.column("regionCode", "south") == ["EU"]


def test_a_needed_column_that_vanishes_stops_the_load(loaded):
    loaded.sql("alter table entries drop column modified_at")
    with pytest.raises(SetupError, match="no property 'lastModifiedDateTime'"):
        loaded.load()


def test_a_changed_type_stops_the_load_unless_both_are_numbers(loaded):
    loaded.sql("alter table entries drop column amount", "alter table entries add amount integer default 7")
    loaded.load("full")
    assert loaded.column("amount") == [7] * 3
    loaded.sql("alter table entries drop column amount", "alter table entries add amount text")
    with pytest.raises(SetupError, match="'amount' is now string"):
        loaded.load("full")


def test_names_that_delta_would_confuse(loaded):
    loaded.sql("alter table entries rename code to CODE", "alter table entries add _company text default 'X'")
    loaded.load("full")
    assert loaded.column("code") == ["A", "A", "B"]
    assert loaded.column("erp_company") == ["X"] * 3


@pytest.mark.parametrize("mode", [None, "full"])
def test_a_changed_key_waits_for_a_person(loaded, mode):
    loaded.define(key=["entryNumber"])
    loaded.add(3)
    with pytest.raises(SetupError, match=r"key has changed from \[id\] to \[entryNumber\].*--release"):
        loaded.load(mode)
    assert len(loaded.stored()) == 3
    assert loaded.load(mode, release=True).mode == "full"
    assert loaded.load().rows == 4


def test_a_key_that_the_erp_changed_waits_too(loaded):
    version, views = loaded.server._known
    loaded.server._known = (version, views | {"entries": replace(views["entries"], key=("id", "code"))})
    with pytest.raises(SetupError, match=r"the ERP's key has changed from \[id\] to \[code, id\]"):
        loaded.load()


def test_select_keeps_the_keys_and_the_stamp(world):
    world.define(select=["amount"], business_key="entryNumber")
    world.fill(1)
    assert world.load().schema.names == ["company", "id", "entryNumber", "lastModifiedDateTime", "amount"]


@pytest.mark.parametrize("mode", [None, "incremental"])
def test_rows_enter_and_leave_the_filter(world, mode):
    world.define(filter="code eq 'A' or code eq 'B'")
    world.fill(3, code="A")
    world.fill(1, start=3, code="C")
    assert world.load().rows == 3
    world.change(0, code="C")
    world.change(3, code="B")
    assert world.load(mode).read == 1
    assert world.column("entryNumber") == [1, 2, 3]


def test_a_changed_filter_reloads_and_is_not_held(world):
    world.fill(100)
    world.load()
    world.define(filter="entryNumber lt 10")
    result = world.load("incremental")
    assert (result.mode, result.rows, result.held) == ("full", 10, False)


def test_another_company_id_reloads(loaded):
    loaded.fill(2, "south", start=10)
    settings = loaded.server.connection() | {"companies": {"north": loaded.erp.companies["south"]}}
    loaded.server.connection = lambda: settings
    loaded.define(deletes="none")
    loaded.load()
    assert loaded.stored("north") == loaded.source("south")
