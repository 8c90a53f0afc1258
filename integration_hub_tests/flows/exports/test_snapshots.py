"""A document's header and lines come from one state of the database."""

import json

import pytest

from integration_hub.flows.exports.sources import sql
from integration_hub_tests.flows.exports.helpers import INVOICES, collect, run, with_invoices
from integration_hub_tests.flows.exports.test_increments import LINES

pytestmark = pytest.mark.slow


def test_a_commit_between_the_reads_does_not_tear_a_document(any_hub, monkeypatch):
    hub = with_invoices(any_hub, 1, erp=INVOICES["erp"] | {"children": LINES}, format="json")
    if hub.erp_url.startswith("sqlite"):
        hub.sql("pragma journal_mode = wal")  # Otherwise the writer would wait for the snapshot.
    hub.sql("insert into lines values (1, 1, 'a')")
    read_children = sql._with_children
    pending = ["insert into lines values (1, 2, 'b')", "update invoices set amount = '3.00'"]

    def commit_then_read_children(*arguments):
        while pending:
            hub.sql(pending.pop())
        return read_children(*arguments)

    monkeypatch.setattr(sql, "_with_children", commit_then_read_children)
    run(hub)
    run(hub)
    documents = [document for content in collect(hub).values() for document in json.loads(content)]
    assert [(document["amount"], len(document["lines"])) for document in documents] == [
        ("1.50", 1),
        ("3.00", 2),
    ]
