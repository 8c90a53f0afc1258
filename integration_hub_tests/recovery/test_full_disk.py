"""The whole project lies on a small file system of its own, which then fills up."""

import re
import subprocess
import sys
from contextlib import ExitStack, suppress
from pathlib import Path

import pytest

from integration_hub.errors import TransientError
from integration_hub.sandbox.business_central import BusinessCentralServer
from integration_hub.sandbox.distributor import Distributor
from integration_hub.storage.store.payloads import PART_SIZE
from integration_hub_tests.flows.datasets.conftest import World
from integration_hub_tests.flows.exports.helpers import MARKED, add, flagged, run, sent_ids, with_invoices
from integration_hub_tests.orders import Hub, order, orders

pytestmark = pytest.mark.slow


def test_a_full_disk_is_a_clear_outage_that_loses_nothing(tmp_path):
    (small := tmp_path / "small").mkdir()
    mounted = ["unshare", "-rm", "sh", "-c", 'mount -t tmpfs -o size=24m hub "$0" && exec "$@"', small]
    if sys.platform != "linux" or subprocess.run([*mounted, "true"], capture_output=True).returncode:
        pytest.skip("this system gives a process no file system of its own")
    done = subprocess.run([*mounted, sys.executable, "-m", __name__, small], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


def squeezed(root, work):
    """Fills the disk, and then frees a little for each try, so that each step meets a full disk."""
    filler, errors = root / "filler", []
    with filler.open("wb", buffering=0) as file, suppress(OSError):
        while file.write(bytes(65536)):
            pass
    while True:
        try:
            work()
            break
        except TransientError as error:
            errors.append(str(error))
        assert len(errors) < 20, f"The room that is freed never suffices: {errors[-1]}"
        with filler.open("ab") as file:
            file.truncate(filler.stat().st_size - 2048 * 2 ** min(len(errors), 8))
    filler.unlink()
    assert len(errors) > 2
    assert all(re.search("disk is full|No space left", error) for error in errors), errors


def imports(root):
    hub = Hub(root / "imports")
    hub.run()
    hub.drop("a.xml", orders(*(order(f"{number:03}") for number in range(200))), age=5)
    hub.drop("b.xml", orders(order(200), " " * PART_SIZE))
    squeezed(root, hub.run)
    assert hub.orders() == [(f"{number:03}", ["A"]) for number in range(201)]
    assert [message.status for message in hub.messages()] == ["done", "done"]


def exports(root):
    hub = with_invoices(Hub(root / "exports"), 0, incremental=MARKED)
    run(hub)
    add(hub, *range(1, 60))
    hub.sql("update invoices set amount = :wide where id > 0", {"wide": "1" * 20_000})
    squeezed(root, lambda: run(hub))
    assert sent_ids(hub) == flagged(hub) == list(range(60))
    assert hub.files("out") == []


def loads(root, elsewhere):
    with ExitStack() as opened:
        server = opened.enter_context(BusinessCentralServer(Distributor(elsewhere / "erp.db", size=3)))
        world = World(root / "loads", server, opened)
        world.define(hub={"store": f"sqlite:///{elsewhere}/store.db"})  # Or only the store would fail.
        world.fill(500)
        server.faults.page_size = 200
        squeezed(root, world.load)
        assert len(world.stored()) == 500
        assert world.stored() == world.source()


if __name__ == "__main__":
    small = Path(sys.argv[1])
    imports(small)
    exports(small)
    loads(small, small.parent)
