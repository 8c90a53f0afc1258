"""Loads that are cut short."""

import itertools
import random
import subprocess
import sys
import time
from contextlib import suppress
from datetime import timedelta
from pathlib import Path

import pytest
from deltalake import DeltaTable

from integration_hub.errors import SetupError
from integration_hub.storage.lake import staging
from integration_hub.storage.lake.folder import Folder
from integration_hub_tests.flows.datasets.conftest import FEED, Killed, ago, guid, killed_after

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("small_files")]

DOOMED = """
import os, pathlib, sys
from integration_hub.flows.datasets import load
from integration_hub.project import Project
die = lambda line: line == "Read 32 rows" and os._exit(9)
load(Project.load(pathlib.Path(sys.argv[1])), "ledger", "north", None, progress=die)
"""


def interrupt(world, pages, mode="full"):
    with pytest.raises(Killed):
        world.load(mode, progress=killed_after(pages))


def test_a_killed_process_resumes_where_it_was(world):
    world.fill(40)
    faults = world.server.faults

    def trouble(page):
        if page == 3:
            world.server.expire_sign_ins()
        if page == 5:
            faults.throttle, faults.retry_after = 1, 0

    faults.before_page = trouble
    assert subprocess.run([sys.executable, "-c", DOOMED, world.root]).returncode == 9
    faults.clock_offset = 3600
    result = world.load()
    assert (result.read, result.rows) == (8, 40)
    assert ago(minutes=5) < result.watermark < ago(seconds=0)
    assert world.stored() == world.source()


def test_a_resumed_load_does_not_undo_the_loads_between(world):
    world.fill(40)
    world.load()
    interrupt(world, 8)
    world.change(0, code="newer")
    world.remove(1)
    world.load()
    assert world.load("full").read == 8 + 1
    assert world.stored() == world.source()


@pytest.mark.parametrize("reason", ["columns", "age", "vacuum", "place"])
def test_an_open_load_that_cannot_go_on_starts_again(world, monkeypatch, reason):
    world.fill(40)
    interrupt(world, 6)
    if reason == "columns":
        world.sql("alter table entries add column region_code text default 'EU'")
    elif reason == "age":
        monkeypatch.setattr(staging, "_KEEP_SECONDS", 0)
    elif reason == "vacuum":
        min(world.parquet_files()).unlink()
    else:
        record = world.folder / "_hub/north/open/load.json"
        record.write_text(record.read_text().replace("/entries?", "/forgotten?"))
    assert world.load().read == 40
    assert world.stored() == world.source()
    assert len(world.parquet_files()) == len(DeltaTable(world.folder).file_uris())


def test_a_vacuum_spares_the_state_and_an_open_load(world):
    world.fill(40)
    world.load()
    interrupt(world, 8)
    table = DeltaTable(world.folder)
    table.create_checkpoint()
    table.vacuum(dry_run=False, full=True)
    assert world.load("full").read == 8
    DeltaTable(world.folder).optimize.compact()
    DeltaTable(world.folder).vacuum(0, dry_run=False, enforce_retention_duration=False, full=True)
    world.change(7, code="x")
    assert world.load().read == 1
    assert world.stored() == world.source()


@pytest.mark.parametrize("damage", [Path.unlink, lambda file: file.write_bytes(b"cut short")])
def test_a_full_load_repairs_a_damaged_table(world, damage):
    world.fill(3)
    world.load()
    damage(*world.parquet_files())
    with pytest.raises(SetupError, match=r"damaged\. Run a full load"):
        world.load()
    world.load("full")
    assert world.stored() == world.source()


@pytest.fixture
def fuse(monkeypatch):
    """After `fuse.left` more writes to the lake, all fail, clean-ups too, as in a process that has died."""

    class Fuse:
        left = float("inf")

    def guarded(write):
        def call(*arguments):
            Fuse.left -= 1
            if Fuse.left < 0:
                raise Killed
            return write(*arguments)

        return call

    for name in ("put", "delete"):
        monkeypatch.setattr(Folder, name, guarded(getattr(Folder, name)))
    return Fuse


@pytest.mark.parametrize("mode", ["full", None])
def test_death_at_any_step_leaves_the_old_table_or_the_new(world, fuse, mode):
    world.fill(15)
    world.load()
    outcomes = set()
    for step in itertools.count():
        before = world.stored()
        world.change(0, code=str(step))
        world.change(14, code=str(step))
        fuse.left = step
        with suppress(Killed):
            world.load(mode)
            break
        outcomes.add([before, world.source()].index(world.stored()))
        fuse.left = float("inf")
        world.load(mode)
        world.load()
        assert world.stored() == world.source()
    assert outcomes == {0, 1}


@pytest.mark.parametrize("seed", range(5))
def test_the_table_equals_the_source_after_every_settled_load(request, world, fuse, seed):
    chance, numbers = random.Random(seed), itertools.count(100)
    keys = [{}, {"business_key": "entryNumber"}, {"key": ["legacyFlag", "id"], "filter": "amount lt 80"}]
    if seed == 4:
        world = request.getfixturevalue("app")
    world.settings = {"page_size": 8} if seed >= 3 else {}  # Small enough for ranges.
    world.define(**[*keys, {"verify": "amount"}, FEED][seed])
    faults, start = world.server.faults, time.time()
    for company in world.erp.companies:
        world.fill(30, company)

    def act(company):
        row = chance.choice(world.erp.rows("entries", company))
        late = timedelta(seconds=chance.choice([0, 0, 0, 200, 20_000]) - faults.clock_offset)
        stamp = ago(seconds=chance.random() + time.time() - start) - late
        values = {"amount": f"{chance.randrange(100)}.{chance.getrandbits(60)}", "modified_at": stamp}
        action = chance.choice(["insert", "update", "update", "delete", "again"])
        with world.erp.books(company) as books:
            if action in ("delete", "again"):
                books.delete("entries", row["id"])
            if action == "update":
                books.update("entries", row["id"], values)
            elif action != "delete":
                number = next(numbers)
                new = {"id": guid(number * 7919 % 10_007 + 100), "entry_number": number}
                same = {"entry_number": row["entry_number"]} if action == "again" else {}
                books.insert("entries", values | new | same)

    for _ in range(9):
        company = chance.choice(["north", "south"])
        faults.clock_offset += chance.choice([5, 3000])
        faults.throttle, faults.retry_after = chance.random() < 0.1, 0
        fuse.left = chance.choice([chance.randrange(12), float("inf")])

        def meanwhile(_, company=company):
            if chance.random() < 0.4:
                act(company)

        for _ in range(chance.randrange(15)):
            act(company)
        with suppress(Killed):
            world.load(
                chance.choice(["full", "incremental", "delete", "reconcile", None]),
                company,
                progress=meanwhile,
            )
        fuse.left = float("inf")
        # A first load may resume with its early pages out of date. The one after it settles.
        while world.load("reconcile" if seed == 4 else None, company).mode == "full":
            pass
        assert world.stored(company) == [
            row for row in world.source(company) if seed != 2 or row["amount"] < 80
        ]
