"""A document that cannot be written blocks no other."""

import pytest

from integration_hub.errors import DataError
from integration_hub.sandbox.http import Response
from integration_hub_tests.connectors.http.scripted import Scripted
from integration_hub_tests.flows.exports.helpers import (
    INVOICES,
    MARKED,
    collect,
    flagged,
    run,
    sent_ids,
    stored_events,
    tried,
    with_invoices,
)
from integration_hub_tests.flows.exports.test_events import table_trigger, tell
from integration_hub_tests.flows.exports.test_increments import both_ways

ASCII_CSV = {"type": "csv", "encoding": "ascii"}
EACH = {"path": "/invoices/{id}", "each": True}


def set_amount(hub, invoice_id, amount):
    hub.sql("update invoices set amount = :amount where id = :id", {"amount": amount, "id": invoice_id})


def list_requested_ids(server):
    return [int(request.target.rpartition("/")[2]) for request in server.requests]


@pytest.fixture
def server(hub):
    with Scripted(Response(201)) as server:
        hub.define("connections/api", {"type": "http", "url": server.origin})
        yield server


@pytest.mark.slow
@both_ways
@pytest.mark.parametrize(
    ("layout", "amount", "reason"),
    [
        ({"format": "xml"}, "Door\voak", "control character"),
        ({"format": ASCII_CSV}, "€", "ascii has no"),
        ({"format": "excel"}, "x" * 40_000, "longer than"),
        ({"format": None, "mapping": "out"}, "many", "many"),
    ],
    ids=["xml", "encoding", "excel", "mapping"],
)
def test_an_invalid_document_is_refused_by_its_key_until_it_is_corrected(
    hub, server, incremental, layout, amount, reason
):
    hub.define("mappings/out", {"format": "json", "fields": {"amount": {"to": "Sum", "type": "decimal"}}})
    with_invoices(hub, 11, 12, 13, connection="api", deliver=EACH, incremental=incremental, **layout)
    set_amount(hub, 12, amount)
    result = run(hub)
    assert (list_requested_ids(server), result.lines, result.skipped) == ([11, 13], 2, 1)
    assert "Document 12 " in result.warnings[0]
    assert reason in result.warnings[0]
    with pytest.raises(DataError, match="Document 12"):
        run(hub)
    set_amount(hub, 12, "2")
    run(hub)
    assert list_requested_ids(server) == [11, 13, 12]


def test_a_route_without_a_key_names_the_documents_number(hub, server):
    with_invoices(hub, 11, 12, 13, connection="api", format="xml", deliver=EACH, incremental=None)
    set_amount(hub, 11, "\v")
    result = run(hub)
    assert list_requested_ids(server) == [12, 13]
    assert "Document 1 of delivery 1 was refused. Row 1," in result.warnings[0]


def test_the_event_of_an_invalid_document_is_parked(hub, server):
    hub.sql("create table hub_events (id integer, object text, company text, object_key text, change text)")
    triggers = table_trigger(changes="updated")
    with_invoices(hub, 11, 12, connection="api", format="xml", deliver=EACH, triggers=triggers)
    set_amount(hub, 11, "\v")
    tell(hub, 11, 12)
    run(hub)
    assert list_requested_ids(server) == [12]
    assert [event.status for event in stored_events(hub)] == ["parked", "done"]


@both_ways
def test_an_increment_in_one_file_leaves_out_every_row_of_an_invalid_document(any_hub, incremental):
    sql = "select id, item from invoices join lines on invoice_id = id order by id, position"
    hub = with_invoices(
        any_hub, 11, 12, 13, erp=INVOICES["erp"] | {"sql": sql}, format=ASCII_CSV, incremental=incremental
    )
    hub.sql("insert into lines values (11, 1, 'a'), (12, 1, 'b'), (12, 2, '€'), (13, 1, 'c')")
    assert tried(hub) == ["id,item\r\n11,a\r\n13,c\r\n"]
    result = run(hub)
    assert (sent_ids(hub), result.skipped) == ([11, 13], 1)
    assert result.warnings[0].startswith("Document 12 was refused.")
    with pytest.raises(DataError, match="Document 12 was refused"):
        run(hub)
    hub.sql("update lines set item = 'EUR' where item = '€'")
    run(hub)
    assert sent_ids(hub) == [12, 12]


def test_companies_together_leave_out_only_the_invalid_companys_document(hub):
    erp = {"connection": "erp", "sql": "select 1 as id, amount from invoices where company = :company"}
    with_invoices(hub, 1, 2, erp=erp, format=ASCII_CSV, companies=["north", "south"], together=True)
    hub.sql("update invoices set company = 'south', amount = '€' where id = 2")
    run(hub)
    assert list(collect(hub).values()) == [b"company,id,amount\r\nnorth,1,1.50\r\n"]


def test_a_full_export_in_one_file_is_never_sent_in_part(hub):
    with_invoices(hub, 1, 2, format=ASCII_CSV, incremental=MARKED)
    set_amount(hub, 2, "€")
    with pytest.raises(DataError, match="ascii has no"):
        run(hub, mode="full")
    assert (collect(hub), flagged(hub)) == ({}, [])


def test_an_error_of_the_whole_payload_refuses_no_document(hub):
    hub.define("mappings/out", {"format": "xml", "each": "/Invoice", "fields": {"id": {"to": "ID"}}})
    with_invoices(hub, 1, 2, format=None, mapping="out")
    with pytest.raises(DataError, match=r"^Row 2: Invoice is the root element"):
        run(hub)


def test_no_xml_file_is_sent_without_its_root_element(hub):
    hub.define("mappings/out", {"format": "xml", "each": "/Invoice", "fields": {"id": {"to": "ID"}}})
    with_invoices(hub, format=None, mapping="out", incremental=None)
    result = run(hub)
    assert (result.deliveries, collect(hub)) == ([], {})
