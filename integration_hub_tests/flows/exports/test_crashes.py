import random
import threading
from contextlib import contextmanager
from itertools import count

import pytest

from integration_hub.errors import TransientError
from integration_hub_tests import crashes
from integration_hub_tests.flows.exports.helpers import (
    MARKED,
    add,
    column,
    flagged,
    log,
    run,
    stored,
    with_invoices,
)
from integration_hub_tests.orders import Hub

pytestmark = pytest.mark.slow


class Partner:
    """Collects and deletes files. It looks at all that it can see, also while they are written."""

    def __init__(self, request, hub, transport):
        self.taken = []
        self.server = None if transport == "folder" else request.getfixturevalue(f"sandbox_{transport}")
        self._share = transport == "azure_files"
        self._folder = (hub.root / "sandbox/sftp" if transport == "sftp" else hub.exchange) / "out"
        if self.server:
            hub.define("connections/exchange", self.server.connection())

    def files(self):
        if self._share:
            return {path.removeprefix("out/"): content for path, content in self.server.files().items()}
        names = [path.name for path in self._folder.glob("*")]
        return {name: b"" if name[0] == "." else (self._folder / name).read_bytes() for name in names}

    def collect(self):
        for name, content in self.files().items():
            if not name.startswith("."):
                self.taken.append((name, content))
                self.server.remove(f"out/{name}") if self._share else (self._folder / name).unlink()


@contextmanager
def meanwhile(work):
    stop = threading.Event()

    def repeat():
        while not stop.wait(0.01):
            work()

    thread = threading.Thread(target=repeat)
    thread.start()
    try:
        yield
        assert thread.is_alive()
    finally:
        stop.set()
        thread.join()


@pytest.mark.parametrize(
    ("transport", "marked", "postgres"),
    [("folder", False, False), ("folder", True, True), ("sftp", True, False), ("azure_files", True, False)],
)
def test_a_kill_at_any_step_sends_each_row_once_and_no_half_file(
    request, tmp_path, transport, marked, postgres
):
    urls = [request.getfixturevalue("new_postgres_url")() for _ in range(2 * postgres)]
    hub = with_invoices(Hub(tmp_path, *urls), incremental=MARKED if marked else {"key": "id"})
    if not postgres:
        hub.sql("pragma journal_mode = wal")
    partner, chance, ids = Partner(request, hub, transport), random.Random(6), count(1)

    def trade():
        partner.collect()
        if chance.random() < 0.2:
            add(hub, next(ids))

    for step in count(1):
        add(hub, *(next(ids) for _ in range(chance.randint(1, 40))))
        with meanwhile(trade):
            killed = crashes.killed_at(step, hub.root, "invoices")
            if step % 3 == 0:  # Recovery is killed too.
                crashes.killed_at(chance.randint(3, 12), hub.root, "invoices")
        partner.collect()
        run(hub)
        if not killed:
            break
    partner.collect()
    everything = list(range(1, next(ids)))
    assert step > 14
    assert sorted(map(int, column(content for _, content in partner.taken))) == everything
    assert sorted((name, len(content)) for name, content in partner.taken) == sorted(
        (d.name, d.size) for d in stored(hub)
    )
    assert set(column((content for _, content in partner.taken), "amount")) == {"1.50"}
    assert flagged(hub) == everything * marked
    assert partner.files() == {}
    assert {delivery.status for delivery in stored(hub)} == {"delivered", "unconfirmed"}
    assert {entry["status"] for entry in log(hub)} == {"done", "warning", "error"}


@pytest.mark.parametrize("no_posix_rename", [False, True])
def test_a_cut_upload_leaves_yesterdays_file_whole(request, hub, no_posix_rename):
    partner = Partner(request, hub, "sftp")
    partner.server.faults.no_posix_rename = no_posix_rename
    hub.change("routes/stock", deliver={"folder": "out", "file": "stock.csv"})
    hub.stock(2)
    run(hub, "stock")
    yesterday = partner.files()["stock.csv"]
    hub.stock(9000)
    partner.server.faults.drop_at_byte = 50_000
    with pytest.raises(TransientError):
        run(hub, "stock")
    assert (partner.files()["stock.csv"], stored(hub)[-1].status) == (yesterday, "prepared")
    run(hub, "stock")
    assert {name: content.count(b"\n") for name, content in partner.files().items()} == {"stock.csv": 9001}
