import os
import threading
import time

import pytest

from integration_hub.connectors.files import folder
from integration_hub.connectors.files.folder import Folder
from integration_hub.errors import SetupError
from integration_hub.flows.imports import find_work
from integration_hub.flows.inbox import inboxes
from integration_hub_tests.orders import IMPORT, order, orders

pytestmark = pytest.mark.slow


def has_work(hub):
    with hub.open() as project:
        return list(find_work(project, ["orders"])) == [("orders", True)]


def test_matching_files_are_stored_and_archived_and_others_stay(hub):
    others = [".hidden.xml", "notes.txt", "c.xml.part", "~$a.xml"]
    for name in others:
        hub.drop(name, "not ours")
    assert not has_work(hub)
    hub.drop("a.xml", orders(order(1)))
    hub.drop("B.XML", orders(order(2)))
    assert has_work(hub)
    assert hub.run().received == 2
    assert hub.files("in") == sorted(others)
    assert hub.files("done") == ["B.XML", "a.xml"]
    assert not has_work(hub)


def test_without_a_pattern_unfinished_uploads_stay(hub):
    hub.receive(pattern="*", archive=None)
    hub.drop("a.xml", orders(order(1)))
    hub.drop("b.xml.filepart", "<Orders>")
    assert hub.run().received == 1
    assert hub.files("in") == ["b.xml.filepart"]


def test_the_archive_keeps_every_edition_of_a_name(hub):
    for number in (1, 2):
        hub.drop("a.xml", orders(order(number)))
        hub.run()
    assert [(hub.exchange / "done" / name).read_text() for name in ("a.xml", "a.2.xml")] == [
        orders(order(1)),
        orders(order(2)),
    ]


def test_files_are_taken_oldest_first(hub):
    hub.drop("a.xml", orders(order(1, total="2")), age=10)
    hub.drop("b.xml", orders(order(1, total="1")), age=20)
    hub.run()
    assert hub.sql("select total from orders") == [("1",)]


@pytest.mark.parametrize("name", ["x" * 251 + ".xml", "é" * 125 + ".xml", "a b\n[1]%s.xml", "caf\udce9.xml"])
def test_an_awkward_name_does_not_block_the_folder(any_hub, name):
    any_hub.drop(name, orders(order(1)))
    any_hub.run()
    assert any_hub.orders() == [("1", ["A"])]
    assert any_hub.files("in") == []


def test_a_file_that_is_still_being_written_is_not_taken(hub):
    hub.receive(min_age=1)
    text = orders(order(1), order(2))
    path = hub.drop("a.xml", text[:20])
    stop = threading.Event()

    def keep_writing():
        while not stop.wait(0.1):
            with path.open("a") as file:
                file.write(" ")

    writer = threading.Thread(target=keep_writing)
    writer.start()
    try:
        assert hub.run().received == 0
    finally:
        stop.set()
        writer.join()
    path.write_text(text)
    assert hub.run().received == 1
    assert hub.orders() == [("1", ["A"]), ("2", ["A"])]


def test_a_file_from_a_clock_that_runs_ahead_is_still_taken(hub):
    hub.receive(min_age=0.6)
    hub.drop("a.xml", orders(order(1)), age=-3600)
    assert hub.run().received == 1


@pytest.mark.parametrize("marker", ["a.xml.done", "a.done", "A.DONE"])
def test_a_marker_says_when_a_file_is_complete(hub, marker):
    hub.receive(marker=".done", pattern="*", min_age=600)
    hub.drop("a.xml", orders(order(1)))
    assert not has_work(hub)
    assert hub.run().received == 0
    hub.drop(marker, "")
    assert hub.run().received == 1
    assert hub.files("in") == []


def test_a_read_only_folder_is_left_as_it_is_and_read_once(hub):
    hub.receive(read_only=True, archive=None)
    path = hub.drop("a.xml", orders(order(1)), age=60)
    assert hub.run().received == 1
    assert not has_work(hub)
    os.utime(path, (time.time(),) * 2)
    assert hub.run().redelivered == 1
    assert not has_work(hub)
    hub.drop("a.xml", orders(order(1), order(2)))
    assert hub.run().received == 1
    assert hub.files("in") == ["a.xml"]
    assert hub.orders() == [("1", ["A"]), ("2", ["A"])]


def test_routes_can_share_a_folder(hub):
    hub.define("routes/rush", IMPORT | {"receive": [{"folder": "in", "pattern": "*.rush", "min_age": 0}]})
    hub.drop("a.xml", orders(order(1)))
    hub.drop("b.rush", orders(order(2)))
    assert (hub.run().received, hub.run("rush").received) == (1, 1)
    found = hub.messages()
    assert {(message.route, message.transport_id) for message in found} == {
        ("orders", "a.xml"),
        ("rush", "b.rush"),
    }


def test_a_missing_folder_fails_the_run_but_holds_up_no_other(hub):
    hub.change("routes/orders", receive=[{"folder": "gone"}, *IMPORT["receive"]])
    hub.drop("a.xml", orders(order(1)))
    with pytest.raises(SetupError, match="gone"):
        hub.run()
    assert hub.orders() == [("1", ["A"])]
    assert has_work(hub)


@pytest.fixture
def synced(hub, monkeypatch):
    """What lay in the folder `in` each time it was synced, and how many messages were stored by then."""
    real, seen = folder.sync_folder, []

    def sync_folder(place):
        real(place)
        if place.name == "in":
            seen.append(([name.rpartition(".")[2] for name in hub.files("in")], len(hub.messages())))

    monkeypatch.setattr(folder, "sync_folder", sync_folder)
    return seen


@pytest.mark.parametrize("name", ["{}.xml", ".ihub-00000000000{0}-{0}.xml.claimed"])
def test_claims_reach_the_disk_together_before_their_files_are_stored(hub, synced, name):
    for number in range(3):
        hub.drop(name.format(number), orders(order(number)))
    assert hub.run().received == 3
    assert synced == [(["claimed"] * 3, 0)]


def test_a_claim_reaches_the_disk_before_its_marker_is_removed(hub, synced):
    hub.receive(marker=".ok")
    hub.drop("a.xml", orders(order(1)))
    hub.drop("a.ok", "")
    assert hub.run().received == 1
    assert synced[0] == (["claimed", "ok"], 0)


def refuse(monkeypatch, method, part):
    """As a file's permissions do, for anyone but root."""
    real = getattr(Folder, method)

    def call(self, *args, **options):
        if any(part in str(each) for each in args):
            raise SetupError(f"could not {method} {part}: Permission denied.")
        return real(self, *args, **options)

    monkeypatch.setattr(Folder, method, call)


@pytest.mark.parametrize(
    ("method", "part"), [("download", "a.xml"), ("rename", "in/a.xml"), ("rename", "done/a.xml")]
)
def test_a_file_that_cannot_be_taken_fails_the_run_but_holds_up_no_other(hub, monkeypatch, method, part):
    hub.drop("a.xml", orders(order(1)), age=9)
    with monkeypatch.context() as patch:
        refuse(patch, method, part)
        for number in (2, 3):
            hub.drop(f"{number}.xml", orders(order(number)))
            with pytest.raises(SetupError, match="Permission denied"):
                hub.run()
            assert (str(number), ["A"]) in hub.orders()
    assert hub.files("done") == ["2.xml", "3.xml"]
    hub.run()
    assert (len(hub.orders()), len(hub.messages()), hub.files("in")) == (3, 3, [])


def test_the_sensor_reports_a_file_shortly_before_its_time_but_none_that_keeps_changing(any_hub):
    any_hub.receive(min_age=60)
    any_hub.drop("a.xml", "<", age=50)
    assert not has_work(any_hub)
    for age in (56, 57):
        any_hub.drop("a.xml", "<" * age, age=age)
        assert not has_work(any_hub)
    assert has_work(any_hub)


def test_a_run_waits_only_for_what_is_left_since_the_sensor_saw_the_same_version(any_hub, sandbox_sftp):
    any_hub.define("connections/exchange", sandbox_sftp.connection())
    any_hub.receive(folder=".", min_age=1)
    for name in ("a.xml", "b.xml"):
        (sandbox_sftp.folder / name).write_text("<Orders>")
    assert has_work(any_hub)
    time.sleep(1)
    (sandbox_sftp.folder / "b.xml").write_text(orders(order(2)))
    with any_hub.open() as project:
        [inbox] = inboxes(project, "orders").values()
        started = time.monotonic()
        batches = [(len(receipts), time.monotonic() - started) for receipts in inbox.receive()]
    assert [count for count, _ in batches] == [1, 1]
    assert batches[1][1] >= 1
    assert [message.transport_id for message in any_hub.messages()] == ["a.xml", "b.xml"]


def test_two_editions_that_were_stored_but_not_archived_are_not_stored_again(hub):
    claims = {f".ihub-{n:012}-a.xml.claimed": orders(order(n)) for n in (1, 2)}
    for redelivered in (0, 2):
        for age, (name, text) in enumerate(claims.items()):
            hub.drop(name, text, age=9 - age)
        assert hub.run().redelivered == redelivered
    assert len(hub.messages()) == 2
