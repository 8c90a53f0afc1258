"""Compacting, vacuuming and renaming."""

import os
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from deltalake import DeltaTable

from integration_hub.errors import SetupError
from integration_hub.flows import datasets
from integration_hub.flows.datasets.tables import Tables
from integration_hub_tests.flows.datasets.conftest import Killed, killed_after

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("small_files")]


def test_small_files_are_joined_and_replaced_ones_kept_for_the_retention(world):
    world.fill(12)
    for number in range(12, 17):
        world.load()
        world.add(number)
    world.load()
    version = DeltaTable(world.folder).version()
    for file in world.parquet_files():
        os.utime(file, (0, 0))  # What counts is when a file was replaced, not when it was written.
    tidied = datasets.compact(world.project, "ledger")
    assert (tidied.files_before, tidied.files_after, tidied.vacuumed) == (6, 2, 0)
    assert len(DeltaTable(world.folder, version).to_pyarrow_table(engine="datafusion")) == 17
    world.define(retention="0s")
    assert datasets.compact(world.project, "ledger").vacuumed == 5
    assert len(world.parquet_files()) == 2
    assert datasets.compact(world.project, "ledger").vacuumed == 0
    assert world.load().written == 0
    assert world.stored() == world.source()


def test_a_vacuum_spares_an_open_load_whatever_the_retention(world):
    world.define(retention="0s")
    world.fill(40)
    world.load()
    with pytest.raises(Killed):
        world.load("full", progress=killed_after(8))
    assert datasets.compact(world.project, "ledger").vacuumed == 0
    assert world.load("full").read == 8
    assert world.stored() == world.source()


def test_columns_are_renamed_in_every_company_without_a_reload(world):
    for company in world.erp.companies:
        world.fill(15, company, code="A", amount="1.5")
        world.load(company=company)
    for rename in ({"id": "entry_id", "code": "amount", "amount": "code"}, {"code": "kind"}, {}):
        world.define(rename=rename)
        result = world.load()
        assert (result.mode, result.read, result.warnings) == ("incremental and delete", 0, [])
        for company in world.erp.companies:
            rows = [{rename.get(name, name): row[name] for name in row} for row in world.source(company)]
            assert world.table("ledger", company, rename.get("id", "id")) == rows
    assert DeltaTable(world.folder).protocol().min_reader_version == 1


def test_a_rename_waits_for_running_loads(world):
    world.fill(1)
    world.load()
    world.define(rename={"code": "kind"})
    with ThreadPoolExecutor() as pool:
        with Tables(world.project, "ledger").locked("south"):
            renaming = pool.submit(datasets.rename_columns, world.project, "ledger")
            threading.Event().wait(0.3)
            assert "code" in world.stored()[0]
        assert renaming.result() == {"code": "kind"}


@pytest.mark.parametrize("loaded", [False, True])
@pytest.mark.parametrize(
    ("rename", "message"), [({"code": "Amount"}, "two columns"), ({"cod": "x"}, "Did you mean")]
)
def test_a_wrong_rename_is_refused(world, loaded, rename, message):
    if loaded:
        world.load()
    world.define(rename=rename)
    with pytest.raises(SetupError, match=message):
        world.load()


def test_a_selected_column_that_vanishes_is_only_reported(world):
    world.define(select=["legacyFlag"], rename={"legacyFlag": "flag"})
    world.fill(1, legacy_flag=True)
    world.load()
    world.sql("alter table entries drop column legacy_flag")
    assert "Vanished columns: flag" in world.load().warnings[0]
    assert world.column("flag") == [True]
