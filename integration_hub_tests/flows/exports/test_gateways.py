"""SFTP servers that take each upload when it is closed, and what interrupted uploads leave behind."""

from itertools import count

import pytest

from integration_hub.errors import TransientError, UnknownOutcomeError
from integration_hub_tests import crashes
from integration_hub_tests.flows.exports.helpers import INVOICES, add, column, run, statuses, with_invoices

pytestmark = pytest.mark.slow

PAYLOAD = b"id,amount\r\n1,1.50\r\n"


@pytest.fixture
def gateway(hub, sandbox_sftp):
    with_invoices(hub, 1)
    hub.define("connections/exchange", sandbox_sftp.connection())
    hub.exchange = sandbox_sftp.folder
    sandbox_sftp.faults.take_on_close = True
    return sandbox_sftp


def upload_directly(hub):
    hub.change("routes/invoices", deliver=INVOICES["deliver"] | {"upload": "direct"})


def test_a_complete_upload_that_vanishes_is_unconfirmed_and_not_sent_again(hub, gateway):
    results = [run(hub) for _ in range(3)]
    assert [content for _, content in gateway.taken_files] == [PAYLOAD]
    assert statuses(hub) == ["unconfirmed"]
    assert "upload: direct" in results[0].warnings[0]


@pytest.mark.parametrize("no_rename", [False, True])
def test_a_direct_upload_has_its_final_name(hub, gateway, no_rename):
    gateway.faults.no_rename = no_rename
    upload_directly(hub)
    results = [run(hub) for _ in range(3)]
    assert gateway.taken_files == [("out/invoices_1.csv", PAYLOAD)]
    assert (statuses(hub), results[0].warnings) == (["delivered"], [])


@pytest.mark.parametrize("is_direct", [False, True])
def test_an_upload_whose_close_gets_no_response_is_not_sent_again(hub, gateway, is_direct):
    if is_direct:
        upload_directly(hub)
    gateway.faults.drop_after_close = 1
    with pytest.raises(UnknownOutcomeError):
        run(hub)
    run(hub)
    assert (len(gateway.taken_files), statuses(hub)) == (1, ["unconfirmed"])


@pytest.mark.parametrize("fault", ["fail_writes", "fail_closes", "drop_at_byte"])
def test_a_failed_direct_upload_is_repeated_under_the_same_name(hub, gateway, fault):
    upload_directly(hub)
    setattr(gateway.faults, fault, 1)
    with pytest.raises(TransientError):
        run(hub)
    run(hub)
    assert (gateway.taken_files, hub.files("out")) == ([("out/invoices_1.csv", PAYLOAD)], [])


def test_a_rejected_rename_leaves_no_upload_for_the_partner_to_take_later(hub, gateway):
    gateway.faults.take_on_close, gateway.faults.no_rename = False, True
    with pytest.raises(TransientError, match="could not rename"):
        run(hub)
    assert (statuses(hub), hub.files("out")) == (["prepared"], [])
    upload_directly(hub)
    run(hub)
    assert (statuses(hub), hub.files("out")) == (["delivered"], ["invoices_1.csv"])


def test_a_direct_upload_replaces_no_other_file(hub, sandbox_azure_files):
    with_invoices(hub, 1)
    hub.define("connections/exchange", sandbox_azure_files.connection())
    upload_directly(hub)
    sandbox_azure_files.write("out/invoices_1.csv", b"theirs")
    sandbox_azure_files.faults.drop_before_range = 3
    with pytest.raises(TransientError):
        run(hub)
    run(hub)
    assert sandbox_azure_files.files() == {"out/invoices_1.csv": b"theirs", "out/invoices_1_2.csv": PAYLOAD}


def test_a_temporary_file_whose_first_removal_fails_is_removed_later(hub, sandbox_azure_files, monkeypatch):
    with_invoices(hub, 1)
    hub.define("connections/exchange", sandbox_azure_files.connection())
    sandbox_azure_files.faults.drop_before_range = 3
    monkeypatch.setattr("integration_hub.connectors.files.azure_files._RANGE", 8)
    with pytest.raises(TransientError):
        run(hub)
    assert (statuses(hub), len(sandbox_azure_files.files())) == (["prepared"], 1)
    sandbox_azure_files.faults.sharing_violations = 1
    run(hub)
    assert sandbox_azure_files.files() == {"out/invoices_1.csv": PAYLOAD}


def test_a_kill_at_any_step_of_a_direct_upload_sends_each_row_once(hub, gateway):
    upload_directly(hub)
    for step in count(2):
        add(hub, step)
        was_killed = crashes.killed_at(step - 1, hub.root, "invoices")
        run(hub)
        if not was_killed:
            break
    assert step > 10
    assert column(content for _, content in gateway.taken_files) == [str(n) for n in range(1, step + 1)]
    assert hub.files("out") == []
