"""SFTP servers that remove a file once it is downloaded, or that allow no rename."""

import os
from itertools import count

import pytest

from integration_hub.connectors.files.sftp import Sftp
from integration_hub.errors import TransientError
from integration_hub.flows.imports import actions
from integration_hub.storage.store import messages
from integration_hub.storage.store.message_log import Filter
from integration_hub_tests import crashes
from integration_hub_tests.orders import order, orders

pytestmark = pytest.mark.slow


@pytest.fixture
def mailbox(hub, sandbox_sftp):
    hub.define("connections/exchange", sandbox_sftp.connection())
    hub.exchange = sandbox_sftp.folder
    sandbox_sftp.faults.remove_on_download = True
    return sandbox_sftp


@pytest.mark.parametrize("no_rename", [False, True])
@pytest.mark.parametrize("settings", [{}, {"archive": None}, {"archive": None, "read_only": True}])
def test_a_file_that_is_removed_on_download_is_imported(hub, mailbox, settings, no_rename):
    mailbox.faults.no_rename = no_rename
    hub.receive(**settings)
    # The same name, size and modification time do not hide the second file.
    for reference in ("1", "2"):
        os.utime(hub.drop("a.xml", orders(order(reference))), (1000, 1000))
        assert hub.run().documents == {"done": 1}
        assert hub.files("in") == []
    assert hub.orders() == [("1", ["A"]), ("2", ["A"])]


def test_without_renames_a_stored_file_and_its_marker_are_removed(hub, mailbox):
    mailbox.faults.no_rename, mailbox.faults.remove_on_download = True, False
    hub.receive(archive=None, marker=".done")
    hub.drop("a.xml", orders(order(1)))
    hub.drop("a.done", "")
    assert hub.run().documents == {"done": 1}
    assert hub.files("in") == []


def test_without_renames_a_file_that_cannot_be_archived_is_stored_once(hub, mailbox):
    mailbox.faults.no_rename, mailbox.faults.remove_on_download = True, False
    hub.drop("a.xml", orders(order(1)))
    for _ in range(2):
        with pytest.raises(TransientError, match="could not rename"):
            hub.run()
    assert [message.status for message in hub.messages()] == ["done"]
    assert hub.files("in") == ["a.xml"]


def test_the_mailbox_keeps_a_file_whose_commit_fails(hub, mailbox, monkeypatch):
    def fail_commit(*_):
        raise TransientError("The store is not available.")

    hub.drop("a.xml", orders(order(1)))
    with monkeypatch.context() as patch:
        patch.setattr(messages, "add_all", fail_commit)
        with pytest.raises(TransientError, match="store is not available"):
            hub.run()
    assert hub.run().documents == {"done": 1}


def test_a_downloaded_file_is_stored_although_the_server_then_fails(hub, mailbox, monkeypatch):
    real_stat, call_counter = Sftp.stat, count(1)

    def stat_until_downloaded(self, path):
        if next(call_counter) > 2:
            raise TransientError("The server is down.")
        return real_stat(self, path)

    hub.drop("a.xml", orders(order(1)))
    mailbox.faults.fail_closes = 1
    monkeypatch.setattr(Sftp, "stat", stat_until_downloaded)
    with pytest.raises(TransientError, match="server is down"):
        hub.run()
    assert hub.orders() == [("1", ["A"])]


def test_the_same_file_is_processed_after_its_message_was_cancelled(hub, mailbox):
    hub.receive(archive=None, read_only=True)
    os.utime(hub.drop("a.xml", "<Orders>"), (1000, 1000))
    hub.run()
    with hub.open() as project:
        actions.cancel(project, Filter(ids=[1]))
    os.utime(hub.drop("a.xml", "<Orders>"), (1000, 1000))
    hub.run()
    assert [message.status for message in hub.messages()] == ["cancelled", "parked"]


def test_a_kill_at_any_step_loses_no_file(hub, mailbox):
    for step in count(1):
        for name in ("a", "b"):
            hub.drop(f"{name}.xml", orders(order(f"{name}{step}")))
        was_killed = crashes.killed_at(step, hub.root, "orders")
        hub.run()
        assert len(hub.orders()) == 2 * step
        if not was_killed:
            break
    assert step > 8
    assert hub.files("in") == []
