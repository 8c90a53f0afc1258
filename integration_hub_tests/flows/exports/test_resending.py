"""Sending an old delivery again never leaves the partner with outdated data."""

import json

import pytest

from integration_hub.errors import NotAllowedError
from integration_hub.flows.exports import resend
from integration_hub.sandbox.http import Response
from integration_hub_tests.connectors.http.scripted import Scripted
from integration_hub_tests.flows.exports.helpers import MARKED, collect, run, statuses, with_invoices
from integration_hub_tests.flows.exports.test_content_changes import ADD_COLUMN, define_route
from integration_hub_tests.flows.exports.test_events import table_trigger, tell, with_events
from integration_hub_tests.flows.exports.test_messages import to_api

pytestmark = pytest.mark.slow

UPDATING = {"path": "/invoices", "each": True, "update": {"method": "PUT", "path": "/invoices/{id}"}}
CHANGE_FIRST = "update invoices set amount = '9', is_exported = false where id = 1"


def resend_delivery(hub, delivery_id):
    with hub.open() as project:
        return resend(project, "invoices", delivery_id)


def list_sent_amounts(server):
    return [
        (body["id"], body["amount"]) for body in (json.loads(request.body) for request in server.requests)
    ]


@pytest.fixture
def server():
    with Scripted(Response()) as server:
        yield server


def test_superseded_documents_are_left_out_and_named(any_hub, server):
    hub = to_api(any_hub, server, 1, 2, **UPDATING)
    run(hub)
    hub.sql(CHANGE_FIRST)
    run(hub)
    result = resend_delivery(hub, 1)
    assert list_sent_amounts(server) == [(1, "1.50"), (2, "1.50"), (1, "9"), (2, "1.50")]
    assert (result.lines, result.skipped) == (1, 1)
    assert result.warnings[0].startswith("Document 1 ")
    assert "superseded" in result.warnings[0]


def test_a_delivery_of_only_superseded_documents_is_not_resent(hub, server):
    to_api(hub, server, 1, **UPDATING)
    run(hub)
    hub.sql(CHANGE_FIRST)
    run(hub)
    with pytest.raises(NotAllowedError, match="anew: 1"):
        resend_delivery(hub, 1)
    assert (len(server.requests), statuses(hub)) == (2, ["delivered"] * 2)


@pytest.mark.parametrize("options", [{"mode": "baseline", "after": 1}, {"mode": "full"}])
def test_a_document_is_not_superseded_by_a_baseline_or_by_the_same_content(hub, server, options):
    hub.define("connections/api", {"type": "http", "url": server.origin})
    define_route(hub, 1, mapping={"format": "json"}, connection="api", deliver=UPDATING)
    run(hub)
    hub.sql(CHANGE_FIRST if options["mode"] == "baseline" else ADD_COLUMN)
    run(hub, **options)
    result = resend_delivery(hub, 1)
    assert (result.lines, result.warnings) == (1, [])


def test_neither_a_deleted_document_nor_an_outdated_deletion_is_resent(hub, server):
    hub.define("connections/api", {"type": "http", "url": server.origin})
    deliver = UPDATING | {"delete": {"method": "DELETE", "path": "/invoices/{id}"}}
    with_events(hub, 1, connection="api", format="json", deliver=deliver, triggers=table_trigger())
    steps = [("select 1", "A"), ("delete from invoices", "D"), ("insert into invoices (id) values (1)", "A")]
    for previous_id, (statement, change) in enumerate(steps):
        hub.sql(statement)
        tell(hub, 1, change=change)
        run(hub)
        if previous_id:
            with pytest.raises(NotAllowedError, match="superseded"):
                resend_delivery(hub, previous_id)
    assert [request.method for request in server.requests] == ["POST", "DELETE", "POST"]


@pytest.mark.parametrize("follows_events", [False, True])
def test_a_whole_file_is_followed_by_the_current_version_of_its_superseded_documents(any_hub, follows_events):
    hub = with_events(any_hub, 1, 2, triggers=table_trigger() if follows_events else [])
    for statement in ("select 1", CHANGE_FIRST):
        hub.sql(statement)
        tell(hub, 1, 2)
        run(hub)
    first_file, second_file = collect(hub).values()
    result = resend_delivery(hub, 1)
    assert "anew: 1." in result.warnings[0]
    run(hub)
    run(hub)
    assert collect(hub) == {"invoices_1.csv": first_file, "invoices_3.csv": second_file}


def test_a_whole_file_is_not_resent_if_no_run_would_correct_it(hub):
    with_invoices(hub, 1, 2, incremental=MARKED)
    run(hub)
    hub.sql(CHANGE_FIRST)
    run(hub)
    with pytest.raises(NotAllowedError, match="--full"):
        resend_delivery(hub, 1)
    assert list(collect(hub)) == ["invoices_1.csv", "invoices_2.csv"]


def test_without_a_key_only_the_latest_put_can_be_resent(hub, server):
    to_api(hub, server, 1, path="/invoices", method="PUT").change("routes/invoices", incremental=None)
    run(hub)
    hub.sql(CHANGE_FIRST)
    run(hub)
    with pytest.raises(NotAllowedError, match="superseded by delivery 2"):
        resend_delivery(hub, 1)
    resend_delivery(hub, 2)
    assert [json.loads(request.body)[0]["amount"] for request in server.requests] == ["1.50", "9", "9"]
