"""Only what a route's mapping delivers counts as a change."""

import json

import pytest

from integration_hub.sandbox.http import Response
from integration_hub_tests.connectors.http.scripted import Scripted
from integration_hub_tests.flows.exports.helpers import (
    MARKED,
    add,
    collect,
    flagged,
    run,
    sent_ids,
    statuses,
    with_invoices,
)
from integration_hub_tests.flows.exports.test_events import table_trigger, tell
from integration_hub_tests.flows.exports.test_increments import during_upload
from integration_hub_tests.orders import Hub
from integration_hub_tests.recovery.test_upgrades import unpack

ALL_COLUMNS = {"connection": "erp", "sql": "select * from invoices order by id"}
LINES = {"sql": "select * from lines", "link": {"invoice_id": "id"}, "order_by": "position"}
FIELDS = {"id": {"to": "id"}, "amount": {"type": "decimal", "round": 1}}
ADD_COLUMN = "alter table invoices add column region text default 'EU'"


def define_route(hub, *ids, mapping=None, **route):
    hub.define("mappings/out", {"format": "csv", "fields": FIELDS} | (mapping or {}))
    return with_invoices(hub, *ids, **{"erp": ALL_COLUMNS, "format": None, "mapping": "out"} | route)


def count_resent(hub, statement):
    """Send the history, run `statement` in the ERP, and return the lines of the next increment."""
    run(hub)
    hub.sql(statement)
    return run(hub).lines


def test_a_column_that_the_mapping_does_not_use_resends_nothing(any_hub):
    hub = define_route(any_hub, *range(20))
    run(hub)
    collect(hub)
    hub.sql(ADD_COLUMN)
    hub.sql("update invoices set amount = '7' where id = 3")
    add(hub, 20)
    result = run(hub)
    assert (result.warnings, sent_ids(hub)) == ([], [3, 20])


@pytest.mark.slow
@pytest.mark.parametrize(
    ("fields", "assignment", "expected_count"),
    [
        ({}, "amount = '1.51'", 0),
        ({}, "amount = '1.6'", 1),
        ({}, "amount = null", 1),
        ({"company": {"keep": False}}, "company = 'south'", 0),
        ({"company": {"keep": False}, "copy": {"field": "company"}}, "company = 'south'", 1),
        ({"company": {"transform": "upper"}}, "company = 'North'", 0),
    ],
)
def test_a_change_counts_if_it_reaches_the_payload(hub, fields, assignment, expected_count):
    define_route(hub, 1, mapping={"fields": FIELDS | fields})
    assert count_resent(hub, f"update invoices set {assignment}") == expected_count


def test_the_position_and_ignored_columns_are_no_change(hub):
    fields = FIELDS | {"row": {"from": "_position"}, "at": {"from": "_now"}, "company": None}
    define_route(hub, 1, 2, mapping={"fields": fields}, incremental={"key": "id", "ignore": "company"})
    assert count_resent(hub, "update invoices set is_exported = true, company = 'south' where id = 2") == 0


@pytest.mark.parametrize(
    ("statement", "expected_count"),
    [
        ("update lines set position = position * 10", 0),
        ("insert into lines values (1, 3, 'NOTE')", 0),
        ("update lines set position = -position", 1),
        ("delete from lines where item = 'b'", 1),
    ],
)
def test_child_rows_count_as_they_are_delivered(hub, statement, expected_count):
    children = {"lines": {"skip": {"from": "item", "equals": "NOTE"}, "fields": {"item": "Item"}}}
    define_route(hub, 1, 2, mapping={"children": children}, erp=ALL_COLUMNS | {"children": {"lines": LINES}})
    hub.sql("insert into lines values (1, 1, 'a'), (1, 2, 'b')")
    assert count_resent(hub, statement) == expected_count


@pytest.mark.parametrize(("position", "expected_count"), [("position * 10", 0), ("-position", 2)])
def test_the_order_of_rows_that_share_a_key_counts(hub, position, expected_count):
    sql = "select * from invoices join lines on invoice_id = id order by position"
    define_route(hub, 1, mapping={"fields": {"item": {"to": "Item"}}}, erp=ALL_COLUMNS | {"sql": sql})
    hub.sql("insert into lines values (1, 1, 'a'), (1, 2, 'b')")
    assert count_resent(hub, f"update lines set position = {position}") == expected_count


@pytest.mark.parametrize(("assignment", "expected_count"), [("amount = '9'", 1), ("company = 'south'", 0)])
def test_a_value_that_only_the_files_total_delivers_counts(hub, assignment, expected_count):
    mapping = {
        "fields": {"id": {"to": 1}, "amount": {"type": "decimal", "keep": False}},
        "file": {"fields": {"total": {"to": 1, "formula": "sum(documents.amount)", "record": "trailer"}}},
    }
    define_route(hub, 1, 2, mapping=mapping)
    assert count_resent(hub, f"update invoices set {assignment} where id = 1") == expected_count


def test_a_column_in_the_requests_path_counts(hub):
    with Scripted(Response()) as server:
        hub.define("connections/api", {"type": "http", "url": server.origin})
        deliver = {"path": "/{company}/invoices", "each": True}
        define_route(hub, 1, mapping={"format": "json"}, connection="api", deliver=deliver)
        count_resent(hub, "update invoices set company = 'south'")
    assert [request.target for request in server.requests] == ["/north/invoices", "/south/invoices"]
    assert json.loads(server.requests[1].body) == {"id": 1, "amount": 1.5}


def test_an_edit_to_the_mapping_resends_nothing(hub):
    define_route(hub, 1)
    count_resent(hub, ADD_COLUMN)
    hub.change("mappings/out", fields=FIELDS | {"region": None})
    assert run(hub).deliveries == []


@pytest.mark.slow
def test_a_store_without_content_digests_resends_nothing(tmp_path):
    hub = Hub(tmp_path / "hub")
    unpack("0007-1", tmp_path)
    run(hub)  # Finishes the fixture's open delivery.
    collect(hub)
    hub.define("mappings/out", {"format": "csv", "fields": FIELDS})
    hub.change("routes/invoices", format=None, mapping="out")
    assert run(hub).deliveries == []
    hub.change("routes/invoices", erp=ALL_COLUMNS)
    hub.sql("update invoices set amount = '7' where id = 2")
    run(hub)
    assert sent_ids(hub) == [2]


def test_a_new_delivered_column_is_held(hub):
    with_invoices(hub, *range(20), erp=ALL_COLUMNS)
    count_resent(hub, ADD_COLUMN)
    assert statuses(hub) == ["delivered", "held"]


def test_an_event_for_an_undelivered_change_sends_nothing(hub):
    hub.sql("create table hub_events (id integer, object text, company text, object_key text, change text)")
    define_route(hub, 1, triggers=table_trigger())
    for statement in ("select 1", ADD_COLUMN, "update invoices set amount = '7'"):
        hub.sql(statement)
        tell(hub, 1)
        run(hub)
    assert list(collect(hub).values()) == [b"id,amount\r\n1,1.5\r\n", b"id,amount\r\n1,7.0\r\n"]


@pytest.mark.parametrize("sql", ["select * from invoices", "select *, random() as noise from invoices"])
def test_only_a_delivered_change_during_the_upload_leaves_a_row_unmarked(any_hub, monkeypatch, sql):
    hub = define_route(any_hub, 1, 2, incremental=MARKED, erp=ALL_COLUMNS | {"sql": sql})
    change = "update invoices set company = 'south', amount = case id when 2 then '7' else amount end"
    during_upload(monkeypatch, lambda: hub.sql(change))
    run(hub)
    assert flagged(hub) == [1]
