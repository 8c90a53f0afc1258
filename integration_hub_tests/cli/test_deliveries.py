import json

import pytest

from integration_hub_tests.cli.commands import ihub
from integration_hub_tests.flows.exports.helpers import MARKED, add, collect, flagged, with_invoices

pytestmark = pytest.mark.slow


def test_go_live_search_and_resend(hub):
    def listed(*arguments):
        return json.loads(ihub(hub.root, "deliveries", *arguments, "--json").stdout)

    with_invoices(hub, 1, 12, incremental=MARKED | {"key": ["amount", "id"]})
    ihub(hub.root, "deliveries", "baseline", "invoices")
    add(hub, 2)
    ihub(hub.root, "run", "invoices", "--param", "format.delimiter=;")
    sent = collect(hub)
    assert (sent, flagged(hub)) == ({"invoices_1.csv": b"id;amount\r\n2;1.50\r\n"}, [1, 2, 12])
    ihub(hub.root, "deliveries", "resend", 2)
    assert collect(hub) == sent
    assert [(d["mode"], d["name"]) for d in listed("list", "--key", 2)] == [
        ("resend", "invoices_1.csv"),
        ("incremental", "invoices_1.csv"),
    ]
    assert [document["key"] for document in listed("show", 1, "--documents")] == ["1.50|1", "1.50|12"]
    assert [(run["mode"], run["status"], run["lines"]) for run in listed("log")] == [
        ("resend", "done", 1),
        ("incremental", "done", 1),
        ("baseline", "done", 2),
    ]
