"""Files whose writer pauses for longer than min_age."""

import threading
import time
from contextlib import contextmanager

import pytest

from integration_hub.connectors.files.folder import Folder
from integration_hub.flows.imports import find_work
from integration_hub.flows.inbox import files
from integration_hub_tests.orders import order, orders

pytestmark = pytest.mark.slow

MAPPING = """
format: csv
group_by: reference
fields: {reference: reference}
children:
  lines:
    fields: {item: item, quantity: {from: quantity, type: decimal}}
"""
HEADER = "reference,item,quantity\n"


@pytest.fixture(autouse=True)
def _never_wait_for_deferrals(monkeypatch):
    monkeypatch.setattr(files, "_MAX_DEFERRAL_WAIT_SECONDS", 0)


@pytest.fixture
def advance_clock(monkeypatch):
    real_time = time.time
    return lambda seconds: monkeypatch.setattr(time, "time", lambda: real_time() + seconds)


def receive_csv(hub, **settings):
    hub.define("mappings/order", MAPPING)
    hub.receive(pattern="*.csv", **{"max_stall": 60} | settings)


def get_quantities(hub):
    return hub.sql("select reference, quantity from order_lines order by 1, 2")


def get_statuses(hub):
    return [message.status for message in hub.messages()]


def has_work(hub):
    with hub.open() as project:
        return any(find_work(project, ["orders"]))


@contextmanager
def open_writer(hub, name):
    with (hub.exchange / "in" / name).open("wb", buffering=0) as file:
        yield lambda text: file.write(text.encode())


@pytest.fixture(params=["folder", "sftp"])
def transport(request, hub):
    if request.param == "sftp":
        server = request.getfixturevalue("sandbox_sftp")
        hub.define("connections/exchange", server.connection())
        hub.exchange = server.folder


@pytest.mark.usefixtures("transport")
@pytest.mark.parametrize("settings", [{}, {"archive": None}, {"archive": None, "read_only": True}])
def test_a_stall_inside_a_quantity_applies_nothing_until_the_file_is_whole(hub, settings):
    receive_csv(hub, **settings)
    with open_writer(hub, "a.csv") as write:
        write(HEADER + "1,A,12")
        hub.run()
        assert (get_quantities(hub), hub.files("in"), has_work(hub)) == ([], ["a.csv"], False)
        write("50\n2,A,7\n")
    result = hub.run()
    assert get_quantities(hub) == [("1", "1250"), ("2", "7")]
    assert (get_statuses(hub), result.warnings) == (["cancelled", "done"], [])


def test_a_writer_can_reopen_its_file_to_append_the_rest(any_hub):
    receive_csv(any_hub)
    path = any_hub.drop("a.csv", HEADER + "1,A,12")
    any_hub.run()
    with path.open("a") as file:
        file.write("50\n")
    any_hub.run()
    assert get_quantities(any_hub) == [("1", "1250")]


def test_on_azure_files_the_zeros_of_an_unfinished_upload_are_not_processed(hub, sandbox_azure_files):
    hub.define("connections/exchange", sandbox_azure_files.connection())
    receive_csv(hub)
    sandbox_azure_files.write("in/a.csv", f"{HEADER}1,A,12\0\0\0".encode())
    hub.run()
    assert (get_statuses(hub), has_work(hub)) == (["waiting"], False)
    sandbox_azure_files.write("in/a.csv", f"{HEADER}1,A,1250\n".encode())
    hub.run()
    assert (get_statuses(hub), get_quantities(hub)) == (["cancelled", "done"], [("1", "1250")])


@pytest.mark.usefixtures("transport")
@pytest.mark.parametrize("read_only", [False, True])
def test_a_file_without_a_last_line_end_is_processed_after_max_stall(hub, advance_clock, read_only):
    receive_csv(hub, archive=None, read_only=read_only)
    hub.drop("a.csv", HEADER + "1,A,12")
    hub.run()
    advance_clock(61)
    assert has_work(hub)
    assert hub.run().documents == {"done": 1}
    assert (get_statuses(hub), hub.files("in"), has_work(hub)) == (["done"], ["a.csv"] * read_only, False)


def test_a_local_file_older_than_max_stall_needs_no_line_end(hub):
    receive_csv(hub, archive=None)
    hub.drop("a.csv", HEADER + "1,A,12", age=61)
    assert hub.run().documents == {"done": 1}
    assert hub.files("in") == []


def test_a_deferred_file_does_not_overwrite_a_later_one(hub, advance_clock):
    receive_csv(hub)
    hub.change("routes/orders", on_change="update")
    hub.drop("a.csv", HEADER + "1,A,1", age=2)
    hub.drop("b.csv", HEADER + "1,A,2\n", age=1)
    hub.run()
    advance_clock(61)
    hub.run()
    assert (get_statuses(hub), get_quantities(hub)) == (["skipped", "done"], [("1", "2")])


@pytest.mark.parametrize("replacement", [None, HEADER + "2,A,7\n"])
def test_a_deferred_file_that_is_removed_or_replaced_is_parked(hub, replacement):
    receive_csv(hub)
    path = hub.drop("a.csv", HEADER + "1,A,12")
    hub.run()
    path.write_text(replacement) if replacement else path.unlink()
    assert has_work(hub)
    hub.run()
    assert "removed or replaced" in hub.messages(statuses=["parked"])[0].reason
    assert get_quantities(hub) == ([("2", "7")] if replacement else [])


@pytest.mark.usefixtures("transport")
@pytest.mark.parametrize("settings", [{}, {"archive": None}, {"archive": None, "read_only": True}])
def test_a_file_that_grows_after_it_was_processed_is_read_again_and_reported(hub, advance_clock, settings):
    receive_csv(hub, **settings)
    with open_writer(hub, "a.csv") as write:
        write(HEADER + "1,A,5\n")
        assert hub.run().documents == {"done": 1}
        assert not has_work(hub)
        write("1,B,6\n2,A,7\n")
    assert has_work(hub)
    result = hub.run()
    assert result.documents == {"held": 1, "done": 1}
    assert ["a.csv was still being written when message 1" in text for text in result.warnings] == [True]
    advance_clock(61)
    hub.run()
    assert hub.files("in") == ["a.csv"] * ("read_only" in settings)
    assert hub.files("done") == ["a.csv"] * (not settings)
    assert (len(hub.messages()), has_work(hub)) == (2, False)


def test_a_file_that_grows_just_before_its_removal_stays(hub, monkeypatch):
    receive_csv(hub, archive=None, max_stall=0)
    with open_writer(hub, "a.csv") as write:
        write(HEADER + "1,A,5\n")
        remainders = ["2,A,7\n"]
        monkeypatch.setattr(Folder, "sync", lambda *_: remainders and write(remainders.pop()))
        result = hub.run()
    assert (get_quantities(hub), len(result.warnings), hub.files("in")) == ([("1", "5"), ("2", "7")], 1, [])


def test_truncated_xml_is_kept_until_it_is_whole_and_then_removed_at_once(hub):
    hub.receive(archive=None, max_stall=60)
    text = orders(order(1))
    with open_writer(hub, "a.xml") as write:
        write(text[:30])
        assert hub.run().messages == {"parked": 1}
        write(text[30:])
    hub.run()
    assert (get_statuses(hub), hub.files("in")) == (["cancelled", "done"], [])


def test_without_a_reference_a_grown_file_is_parked_since_its_start_was_applied(hub):
    receive_csv(hub)
    erp = {"connection": "erp", "table": "orders", "key": ["reference"], "children": {"lines": "order_lines"}}
    hub.change("routes/orders", reference=[], erp=erp)
    with open_writer(hub, "a.csv") as write:
        write(HEADER + "1,A,5\n")
        hub.run()
        write("2,A,7\n")
    hub.run()
    assert (get_statuses(hub), get_quantities(hub)) == (["done", "parked"], [("1", "5")])


def test_another_file_in_the_archive_under_a_watched_name_stays_there(hub):
    receive_csv(hub)
    hub.drop("a.csv", HEADER + "1,A,5\n")
    hub.run()
    (hub.exchange / "done/a.csv").write_text(HEADER + "8,A,5\n9,A,5\n")
    assert (has_work(hub), hub.run().received, hub.files("done")) == (False, 0, ["a.csv"])


def test_one_run_waits_out_a_stall_longer_than_min_age(hub, monkeypatch):
    monkeypatch.setattr(files, "_MAX_DEFERRAL_WAIT_SECONDS", 60)
    receive_csv(hub, min_age=0.6, max_stall=None)
    with open_writer(hub, "a.csv") as write:
        write(HEADER + "1,A,12")
        timer = threading.Timer(2, write, ["50\n2,A,7\n"])
        timer.start()
        hub.run()
        timer.join()
    assert get_quantities(hub) == [("1", "1250"), ("2", "7")]
