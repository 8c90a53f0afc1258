import errno
import sqlite3
from itertools import count
from unittest.mock import Mock

import pytest

from integration_hub.errors import SetupError, TransientError
from integration_hub.flows.imports import payload_access
from integration_hub.storage.store import payloads
from integration_hub_tests import crashes
from integration_hub_tests.orders import IMPORT, MAPPING, order, orders


def test_an_order_lands_with_its_lines_and_exact_values(any_hub):
    any_hub.drop("a.xml", orders(order("0012", "A", "B", total="98765432109876.54", customer=None)))
    assert any_hub.run().documents == {"done": 1}
    assert any_hub.sql("select * from orders") == [("0012", "CASH", "98765432109876.54")]
    assert any_hub.sql("select * from order_lines") == [("0012", "A", "2.5"), ("0012", "B", "2.5")]


def test_the_same_order_adds_nothing_however_it_comes_again(any_hub):
    any_hub.drop("a.xml", orders(order(1), order(1)))
    assert any_hub.run().documents == {"done": 1, "duplicate": 1}
    any_hub.drop("a.xml", orders(order(1), order(1)))
    any_hub.drop("b.xml", orders(order(1, total="10.500")))
    result = any_hub.run()
    assert (result.redelivered, result.documents, result.open_messages) == (1, {"duplicate": 1}, 0)
    assert any_hub.orders() == [("1", ["A"])]


def test_an_order_that_the_erp_has_since_consumed_is_not_written_again(hub):
    hub.drop("a.xml", orders(order(1)))
    hub.run()
    hub.sql("delete from orders")
    hub.sql("delete from order_lines")
    hub.drop("b.xml", orders(order(1)))
    assert hub.run().documents == {"duplicate": 1}
    assert hub.orders() == []


def test_a_changed_order_is_held(any_hub):
    any_hub.drop("a.xml", orders(order(1, "A")), age=9)
    any_hub.drop("b.xml", orders(order(1, "B")))
    assert any_hub.run().open_messages == 1
    assert [(m.status, m.reason) for m in any_hub.messages()] == [
        ("done", None),
        ("held", "1: it differs from the document that came earlier under this reference"),
    ]
    assert any_hub.orders() == [("1", ["A"])]


def test_a_row_that_we_never_wrote_is_no_success(any_hub):
    any_hub.sql("insert into orders (reference) values ('1')")
    any_hub.drop("a.xml", orders(order(1)))
    assert any_hub.run().documents == {"held": 1}
    assert any_hub.retry().documents == {"held": 1}
    any_hub.sql("delete from orders")
    assert any_hub.retry().documents == {"done": 1}


def test_partners_may_use_the_same_reference(hub):
    hub.sql("alter table order_lines add customer text")
    hub.change(
        "routes/orders", partner={"from": "customer"}, erp=IMPORT["erp"] | {"key": ["customer", "reference"]}
    )
    hub.drop("a.xml", orders(order(1, "A", customer="X"), order(1, "B", customer="Y")))
    assert hub.run().documents == {"done": 2}
    assert hub.sql("select customer, item from order_lines") == [("X", "A"), ("Y", "B")]


def test_without_a_reference_the_key_still_stops_a_double(hub):
    hub.change("routes/orders", reference=[])
    hub.drop("a.xml", orders(order(1), order(2)), age=9)
    hub.drop("b.xml", orders(order(1)))
    assert hub.run().documents == {"done": 2, "held": 1}


def test_one_bad_document_lands_no_part_and_holds_up_no_other(any_hub):
    bad = [order(2, "A", "BLOCKED"), order(3, total="ten"), order("X" * 21), order("")]
    any_hub.drop("a.xml", orders(order(1), *bad, order(6)))
    any_hub.run()
    assert any_hub.orders() == [("1", ["A"]), ("6", ["A"])]
    assert [outcome.status for outcome in any_hub.outcomes(1)] == ["done", *["parked"] * 4, "done"]
    [message] = any_hub.messages()
    assert message.status == "parked"
    assert all(part in message.reason for part in ("ten", "orders.reference", "'reference' is empty"))


def test_a_retry_redoes_only_what_failed_even_if_the_mapping_changed(hub):
    hub.drop("a.xml", orders(order(1), order(2, total="ten")))
    hub.run()
    hub.define("mappings/order", MAPPING.replace("{from: Total, type: decimal}", "Total"))
    hub.retry()
    assert [outcome.status for outcome in hub.outcomes(1)] == ["done", "done"]
    assert hub.orders() == [("1", ["A"]), ("2", ["A"])]
    assert [(m.status, m.attempts, m.reason) for m in hub.messages()] == [("done", 2, None)]


@pytest.mark.slow
@pytest.mark.parametrize("batch_bytes", [100, 1_000_000], ids=["streamed", "in memory"])
def test_a_file_that_breaks_at_its_end_applies_nothing(hub, monkeypatch, batch_bytes):
    monkeypatch.setattr(payload_access, "BATCH_BYTES", batch_bytes)
    whole = orders(*map(order, range(2500)))
    hub.drop("broken.xml", whole.replace("</Orders>", "</Order>"), age=9)
    hub.run()
    assert hub.orders() == []
    assert "line 2502" in hub.messages()[0].reason.lower()
    hub.drop("whole.xml", whole)
    assert hub.run().documents == {"done": 2500}


def test_fields_can_be_renamed_or_left_out_and_children_nest(hub):
    hub.sql("create table notes (reference text, article text, note text)")
    hub.define("mappings/order", MAPPING + "    children:\n      notes: {each: Note, fields: {note: .}}\n")
    notes = {"table": "notes", "rename": {"item": "article"}}
    lines = {"table": "order_lines", "key": "item", "omit": "quantity", "children": {"notes": notes}}
    hub.change("routes/orders", erp=IMPORT["erp"] | {"children": {"lines": lines}})
    hub.drop("a.xml", orders(order(1).replace("</Line>", "<Note>fragile</Note><Note>cold</Note></Line>")))
    hub.run()
    assert hub.sql("select * from order_lines") == [("1", "A", None)]
    assert hub.sql("select * from notes") == [("1", "A", "fragile"), ("1", "A", "cold")]


def test_a_missing_column_stops_the_run_and_parks_nothing(any_hub):
    any_hub.sql("alter table orders rename column total to totl")
    any_hub.drop("a.xml", orders(order(1)))
    with pytest.raises(SetupError, match="no column 'total'"):
        any_hub.run()
    assert [(m.status, m.attempts) for m in any_hub.messages()] == [("waiting", 0)]
    any_hub.sql("alter table orders rename column totl to total")
    assert any_hub.run().documents == {"done": 1}


@pytest.mark.slow
def test_an_outage_spends_no_attempts(hub):
    hub.change("connections/erp", timeout=0.2)
    hub.drop("a.xml", orders(order(1)))
    blocker = sqlite3.connect(hub.root / "erp.db", isolation_level=None)
    blocker.execute("begin immediate")
    with pytest.raises(TransientError):
        hub.run()
    blocker.close()
    assert [(m.status, m.attempts) for m in hub.messages()] == [("waiting", 0)]
    assert hub.run().documents == {"done": 1}


def test_a_full_disk_parks_nothing(hub, monkeypatch):
    hub.drop("a.xml", orders(order(1)))
    monkeypatch.setattr(payloads, "load", Mock(side_effect=OSError(errno.ENOSPC, "No space left on device")))
    with pytest.raises(TransientError, match="A disk is full"):
        hub.run()
    assert [(m.status, m.attempts) for m in hub.messages()] == [("waiting", 0)]


@pytest.mark.slow
def test_a_kill_at_any_step_loses_and_doubles_nothing(any_hub):
    expected = []
    for step in count(1):
        a, b, c = (f"{step:02}{letter}" for letter in "abc")
        any_hub.drop(f"{a}.xml", orders(order(a, "A", "B"), order(c, "BLOCKED")))
        any_hub.drop(f"{b}.xml", orders(order(b, "C")))
        expected += [(a, ["A", "B"]), (b, ["C"])]
        killed = crashes.killed_at(step, any_hub.root, "orders")
        assert all(found in expected for found in any_hub.orders())
        any_hub.run()
        assert any_hub.orders() == expected
        if not killed:
            break
    assert step > 15
    assert sorted(message.status for message in any_hub.messages()) == ["done"] * step + ["parked"] * step
    assert (any_hub.files("in"), len(any_hub.files("done"))) == ([], 2 * step)


@pytest.mark.slow
def test_two_runs_at_once_double_nothing(any_hub):
    for number in range(60):
        any_hub.drop(f"{number}.xml", orders(order(f"{number % 40:02}")))
    processes = [crashes.start(any_hub.root, "orders") for _ in range(2)]
    for process in processes:
        process.join()
    assert [process.exitcode for process in processes] == [0, 0]
    assert any_hub.orders() == [(f"{number:02}", ["A"]) for number in range(40)]
