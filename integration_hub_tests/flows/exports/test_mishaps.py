"""Sequences that could send a row twice or never, mark it wrongly, or block its route."""

import time

import pytest

from integration_hub.connectors.files.folder import Folder
from integration_hub.errors import DataError, SetupError, TransientError
from integration_hub.flows.exports import actions
from integration_hub.sandbox.http import HangUp, Response
from integration_hub_tests.connectors.http.scripted import Scripted
from integration_hub_tests.flows.exports.helpers import (
    INVOICES,
    MARKED,
    collect,
    flagged,
    run,
    sent_ids,
    statuses,
    with_invoices,
)
from integration_hub_tests.flows.exports.test_events import tell, with_events
from integration_hub_tests.flows.exports.test_increments import during_upload
from integration_hub_tests.flows.exports.test_messages import to_api
from integration_hub_tests.orders import Hub


def marked_to_api(hub, server, *ids, **deliver):
    to_api(hub, server, *ids, **deliver).change("routes/invoices", incremental=MARKED)


def test_a_file_whose_rename_was_forbidden_never_counts_as_collected(hub, monkeypatch):
    def forbidden(*_, **__):
        raise SetupError("Permission denied.")

    with_invoices(hub, 1, incremental=MARKED)
    with monkeypatch.context() as patch:
        patch.setattr(Folder, "rename", forbidden)
        with pytest.raises(SetupError):
            run(hub)
    assert hub.files("out") == []
    run(hub)
    assert (sent_ids(hub), statuses(hub)) == ([1], ["delivered"])


def test_a_file_that_went_with_its_folder_before_the_rename_is_unconfirmed(hub, monkeypatch):
    with_invoices(hub, 1)
    during_upload(monkeypatch, lambda: (hub.exchange / "out").rename(hub.exchange / "old"))
    assert "ihub deliveries resend 1" in run(hub).warnings[-1]
    run(hub)
    assert (sent_ids(hub), statuses(hub)) == ([], ["unconfirmed"])


def test_one_runs_wrong_folder_does_not_block_the_next(hub):
    with_invoices(hub, 1, incremental=MARKED)
    (hub.exchange / "typo").touch()
    with pytest.raises((DataError, SetupError), match="not a folder"):
        run(hub, parameters={"deliver.folder": "typo"})
    run(hub)
    assert (sent_ids(hub), statuses(hub)) == ([1], ["refused", "delivered"])


@pytest.mark.slow
def test_an_open_delivery_outlives_a_parameters_change_of_type(hub):
    erp = {"connection": "erp", "sql": "select id from invoices where company <> :but"}
    with_invoices(hub, 1, erp=erp | {"parameters": {"but": "south"}}, incremental=MARKED)
    (hub.exchange / "out").touch()
    with pytest.raises(SetupError):
        run(hub)
    (hub.exchange / "out").unlink()
    hub.change("routes/invoices", erp=erp | {"parameters": {"but": 7}})
    run(hub)
    assert sent_ids(hub) == flagged(hub) == [1]


@pytest.mark.slow
def test_a_row_that_keeps_changing_is_not_taken_for_a_clock(tmp_path, new_postgres_url, monkeypatch):
    hub = with_invoices(Hub(tmp_path, new_postgres_url()), 1, incremental=MARKED)

    def change(*_):
        free = "select id from invoices for update skip locked"
        hub.sql(f"update invoices set amount = amount || '1' where id in ({free})")

    during_upload(monkeypatch, change)
    monkeypatch.setattr(time, "sleep", change)
    assert "go again" in run(hub).warnings[0]
    assert flagged(hub) == []


def test_a_flag_that_does_not_stay_set_stops_the_route_instead_of_doubling(hub):
    with_invoices(hub, 1, incremental=MARKED)
    hub.sql("create trigger again after update on invoices begin update invoices set is_exported = 0; end")
    for _ in range(2):
        with pytest.raises(SetupError, match="did not stay set"):
            run(hub)
    hub.sql("drop trigger again")
    run(hub)
    assert sent_ids(hub) == flagged(hub) == [1]


@pytest.mark.parametrize(("stamp", "sent"), [("lastModifiedDateTime", [1]), ("touched", [1, 1])])
def test_the_event_that_a_mark_raises_sets_off_no_loop(hub, stamp, sent):
    with_events(hub, 1, erp=INVOICES["erp"] | {"sql": "select * from invoices"}, incremental=MARKED)
    hub.sql(f"alter table invoices add column {stamp} integer default 0")
    hub.sql(
        f"create trigger told after update on invoices begin update invoices set {stamp} = {stamp} + 1;"
        " insert into hub_events values (random(), 'invoice', null, new.id, 'U'); end"
    )
    tell(hub, 1)
    for _ in range(4):
        run(hub)
    assert sent_ids(hub) == sent


def test_a_deletion_in_another_letter_case_spares_a_document_that_is_back(hub):
    with_events(hub, erp={"connection": "erp", "sql": "select 'AB' collate nocase as id"})
    tell(hub, "ab", change="D")
    run(hub)
    assert list(collect(hub)) == ["invoices_1.csv"]


def test_a_document_whose_own_address_is_unknown_holds_up_no_other(hub):
    with Scripted(Response(404), Response(201)) as server:
        marked_to_api(hub, server, 1, 2, path="/customers/{id}/invoices", each=True)
        assert "404" in run(hub).warnings[0]
    assert flagged(hub) == [2]


@pytest.mark.parametrize("each", [True, False])
def test_a_conflict_after_a_lost_answer_is_not_sent_under_a_new_key(hub, each):
    with Scripted(HangUp(), Response(409)) as server:
        marked_to_api(hub, server, 1, path="/invoices", each=each)
        with pytest.raises(TransientError):
            run(hub)
        assert "most likely" in run(hub).warnings[0]
        run(hub)
    assert (len(server.requests), flagged(hub)) == (2, [1])


def test_a_conflict_after_a_plain_failure_is_a_refusal(hub):
    with Scripted(Response(403), Response(409)) as server:
        marked_to_api(hub, server, 1, path="/invoices", each=True)
        for error in (SetupError, DataError):
            with pytest.raises(error):
                run(hub)
    assert flagged(hub) == []


@pytest.mark.slow
@pytest.mark.parametrize("each", [True, False])
def test_bytes_that_always_break_the_partner_can_be_abandoned(hub, each):
    with Scripted(*[Response(201)] * each, Response(500), Response(201)) as server:
        marked_to_api(hub, server, 1, 2, path="/invoices", each=each)
        with pytest.raises(TransientError):
            run(hub)
        hub.sql("update invoices set amount = 'mended' where id = 2")
        with hub.open() as project:
            actions.abandon(project, "invoices", 1)
        assert flagged(hub) == [1] * each
        assert run(hub).lines == 2 - each
    assert (flagged(hub), len(server.requests)) == ([1, 2], 2 + each)
    assert b"mended" in server.requests[-1].body


def test_a_row_without_its_key_yet_is_told_of_and_goes_once_it_has_one(hub):
    with_invoices(hub, 1, 2, incremental={"key": "company", "mark": MARKED["mark"]})
    hub.change("routes/invoices", erp={"connection": "erp", "sql": "select id, company from invoices"})
    hub.sql("update invoices set company = null where id = 2")
    assert run(hub).warnings == ["invoices has rows without company. They are sent once they have it."]
    hub.sql("update invoices set company = 'south' where id = 2")
    assert (run(hub).warnings, sent_ids(hub)) == ([], [1, 2])


def test_a_resumed_upload_is_out_of_reach_of_the_worker_that_began_it(hub, monkeypatch):
    def cut_off():
        raise TransientError("The connection was lost.")

    with_invoices(hub, 1)
    with monkeypatch.context() as patch:
        during_upload(patch, cut_off)
        with pytest.raises(TransientError):
            run(hub)
    [old] = (hub.exchange / "out").iterdir()
    during_upload(monkeypatch, lambda: old.write_bytes(b""))
    run(hub)
    assert sent_ids(hub) == [1]
