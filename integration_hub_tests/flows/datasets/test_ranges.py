"""Full loads in parallel ranges."""

import threading
import time
from contextlib import ExitStack

import pytest

from integration_hub.sandbox.distributor import Distributor
from integration_hub.sandbox.sap_b1 import SapB1Server
from integration_hub_tests.flows.datasets.conftest import Killed, World, killed_after

pytestmark = pytest.mark.slow


@pytest.fixture
def ranged(world):
    world.settings = {"page_size": 5, "max_requests": 3}
    world.define()
    world.fill(40)
    return world


def watch(server):
    """Slows pages down, and notes how many were being served at each one's start."""
    active, seen = set(), []

    def before_page(_):
        active.add(threading.get_ident())
        seen.append(len(active))
        time.sleep(0.05)
        active.discard(threading.get_ident())

    server.faults.before_page = before_page
    return seen


def test_pages_are_fetched_side_by_side_within_the_cap(ranged):
    seen = watch(ranged.server)
    assert ranged.load().read == 40
    assert max(seen) == 3
    assert ranged.stored() == ranged.source()


@pytest.mark.parametrize("odd", [2**31 - 1, -(2**31), None])
def test_no_row_falls_between_ranges(ranged, odd):
    ranged.add(99, entry_number=odd)
    assert ranged.load().read == 41
    assert ranged.stored() == ranged.source()


def test_rows_that_arrive_after_the_plan_are_in_the_open_ranges(ranged):
    ranged.server.faults.before_page = lambda page: page == 3 and ranged.add(5000)
    assert ranged.load().rows == 41


def test_a_ranged_load_resumes(ranged):
    ranged.server.faults.page_size = 3  # Two pages to a range, so that it stops inside one.
    with pytest.raises(Killed):
        ranged.load(progress=killed_after(7))
    assert ranged.load().read == 40 - 15
    assert ranged.stored() == ranged.source()


@pytest.mark.parametrize("version", [1, 2])
def test_sap_documents_in_ranges_with_their_lines(tmp_path, version):
    with ExitStack() as opened:
        server = opened.enter_context(SapB1Server(Distributor(tmp_path / "erp.db", size=30), version=version))
        world = World(tmp_path / "project", server, opened)
        world.settings = {"page_size": 2}
        world.define(entity="Orders", key=["DocEntry"], modified="UpdateDate", children="DocumentLines")
        seen = watch(server)
        world.load()
        assert max(seen) > 1
        assert world.stored() == world.source()
        lines = world.table("ledger__DocumentLines", by="header_DocEntry")
        assert len(lines) == len(world.erp.rows("sales_order_lines", "north"))
        assert {line["header_DocEntry"] for line in lines} == set(world.column("DocEntry"))
