"""Plans, and an operator's decisions about single documents."""

import pytest

from integration_hub.errors import NotAllowedError
from integration_hub.flows.imports import actions, submit
from integration_hub.flows.imports.corrections import correct
from integration_hub.flows.imports.document_actions import act_on_documents
from integration_hub.flows.imports.plans import decode_plan
from integration_hub.flows.imports.run import preview_submission
from integration_hub.storage.store import expiry
from integration_hub.storage.store.message_log import Filter
from integration_hub_tests.orders import IMPORT, MAPPING, order, orders

pytestmark = pytest.mark.slow

UPPER_CASE = MAPPING.replace("reference: ID", "reference: {from: ID, transform: upper}")
ITEM_LOOKUP = {"lines.item": {"table": "stock", "match": "item", "take": "item"}}


def send(hub, *documents):
    hub.drop(f"{len(hub.messages())}.xml", orders(*documents))
    return hub.run().documents


def list_statuses(hub, message_id):
    return [outcome.status for outcome in hub.outcomes(message_id)]


def add_items(hub, *items):
    hub.sql("insert into stock values (:item, '0')", [{"item": item} for item in items])


def test_a_new_key_is_shown_as_a_second_order_and_needs_its_own_approval(any_hub):
    any_hub.sql("alter table order_lines add customer text")
    any_hub.change("routes/orders", erp=IMPORT["erp"] | {"key": ["customer", "reference"]})
    send(any_hub, order("C-1", customer="C10001"))
    assert send(any_hub, order("C-1", customer="C10002")) == {"held": 1}
    assert any_hub.get_plan(2).summary == "creates a second document, beside ERP document C10001/C-1"
    assert any_hub.apply().documents == {"held": 1}
    assert any_hub.act("apply", 2, 1).documents == {"done": 1}
    assert any_hub.sql("select customer from orders order by 1") == [("C10001",), ("C10002",)]


def test_an_order_entered_by_hand_is_shown_and_needs_its_own_approval(hub, bc):
    with bc.distributor.books("north") as books:
        header = books.add(
            "sales_orders", {"customer_number": bc.customer, "external_document_number": "T-1"}
        )
        books.add(
            "sales_order_lines",
            {"document_id": header["id"], "line_object_number": bc.items[1], "quantity": 3},
        )
    assert send(hub, bc.order(1, 0)) == {"held": 1}
    plan = hub.get_plan(1)
    assert (plan.operation, plan.erp_number) == ("overwrite", header["number"])
    assert [(change.type, change.before or change.after) for change in plan.changes] == [
        ("removed", f"lineObjectNumber={bc.items[1]}, quantity=3"),
        ("added", f"lineObjectNumber={bc.items[0]}, quantity=2.5"),
    ]
    hub.apply()
    assert bc.orders() == [("1", [1])]
    hub.act("apply", 1, 1)
    assert bc.orders() == [("1", [0])]


def test_apply_does_not_approve_a_document_that_was_parked(hub):
    hub.change("routes/orders", lookups=ITEM_LOOKUP)
    add_items(hub, "A", "B")
    send(hub, order("PO-1"), order("PO-2"))
    assert send(hub, order("PO-1", "B"), order("PO-2", "C")) == {"held": 1, "parked": 1}
    add_items(hub, "C")
    hub.apply()
    assert list_statuses(hub, 2) == ["done", "held"]
    assert hub.get_plan(2, 2).summary == "updates ERP document PO-2"
    assert hub.orders() == [("PO-1", ["B"]), ("PO-2", ["A"])]


def test_a_plan_that_has_changed_is_held_again(hub):
    send(hub, order(1, total="1"))
    send(hub, order(1, total="2"))
    seen_plans = [hub.get_plan(2).digest]
    hub.sql("update orders set total = '7'")
    assert hub.apply().documents == {"held": 1}
    with hub.open() as project, pytest.raises(NotAllowedError, match="has another plan now"):
        act_on_documents(project, "apply", 2, [1], seen_plans=seen_plans)
    assert [(change.before, change.replaces_edit) for change in hub.get_plan(2).changes] == [("7", True)]
    assert hub.apply().documents == {"done": 1}


def test_a_retry_after_a_mapping_edit_does_not_rewrite_a_duplicate(hub):
    hub.change("routes/orders", on_change="update")
    send(hub, order("PO-1"))
    hub.sql("update orders set total = '7'")
    assert send(hub, order("PO-1"), order("PO-2", total="ten")) == {"duplicate": 1, "parked": 1}
    hub.define("mappings/order", MAPPING.replace("{from: Total, type: decimal}", "Total"))
    assert hub.retry().documents == {"duplicate": 1, "done": 1}
    assert hub.sql("select total from orders order by reference") == [("7",), ("ten",)]


def test_a_repeat_after_a_mapping_edit_is_not_written_unasked(hub):
    hub.change("routes/orders", on_change="update")
    send(hub, order("PO-1"), order("PO-2"))
    hub.define("mappings/order", MAPPING.replace("customer: Customer", "customer: {value: C9}"))
    assert send(hub, order("PO-1"), order("PO-2", "B")) == {"held": 1, "done": 1}
    assert hub.outcomes(2)[0].reason_code == "mapping_changed"


def test_a_possible_duplicate_stays_held_through_a_correction(hub):
    send(hub, order("po-1"), order("po-2", total="ten"))
    hub.define("mappings/order", UPPER_CASE)
    assert hub.retry().documents == {"held": 1, "parked": 1}
    with hub.open() as project:
        correct(project, 1, orders(order("po-1"), order("po-2")).encode())
    hub.run()
    hub.apply()
    assert list_statuses(hub, 2)[0] == "held"
    assert "may be ERP document po-1 of message 1" in hub.outcomes(2)[0].reason
    assert "PO-1" not in dict(hub.orders())


@pytest.mark.parametrize("reference", ["{from: ID, transform: upper}", "'@number'"])
def test_an_order_is_recognized_after_its_reference_is_mapped_anew(any_hub, reference):
    def send_numbered(name, *items):
        return send(any_hub, order(name, *items).replace("<Order>", f'<Order number="N{name[-1]}">'))

    any_hub.change("routes/orders", on_change="update")
    send_numbered("po-1")
    any_hub.define("mappings/order", MAPPING.replace("reference: ID", f"reference: {reference}"))
    assert send_numbered("po-1") == {"duplicate": 1}
    assert send_numbered("po-1", "B") == {"done": 1}
    assert any_hub.orders() == [("po-1", ["B"])]
    assert send_numbered("po-2") == {"done": 1}


def test_an_old_reference_that_many_orders_shared_holds_up_no_new_one(hub):
    hub.change("routes/orders", on_change="update")
    hub.define("mappings/order", MAPPING.replace("reference: ID", "reference: Customer"))
    send(hub, order(1))
    hub.define("mappings/order", MAPPING)
    assert send(hub, order(2)) == {"done": 1}
    with hub.store() as connection:
        expiry.remove_message_payloads(connection, [1])
    assert send(hub, order(3), order(1)) == {"done": 1, "duplicate": 1}


def test_an_order_whose_first_payload_is_gone_is_held_under_a_new_reference(hub):
    send(hub, order("po-1"))
    with hub.store() as connection:
        expiry.remove_message_payloads(connection, [1])
    hub.define("mappings/order", UPPER_CASE)
    send(hub, order("po-1"), order("po-2"))
    assert [outcome.reason_code for outcome in hub.outcomes(2)] == ["possible_duplicate", None]


def test_documents_that_are_held_together_are_decided_one_by_one(hub):
    hub.define("mappings/order", MAPPING + "skip: {from: ID, not_equals: a}")
    hub.drop("a.xml", orders(order("a"), order("b"), order("c"), order("a", total="ten")))
    hub.run()
    hub.define("mappings/order", UPPER_CASE + "skip: {from: Total, equals: ten}")
    assert hub.retry().documents == {"held": 3}
    hub.act("cancel", 1, 1)
    hub.act("apply", 1, 2)
    assert list_statuses(hub, 1) == ["cancelled", "done", "held"]
    hub.act("apply", 1, 3)
    assert [reference for reference, _ in hub.orders()] == ["B", "C", "a"]
    assert hub.messages()[0].status == "done"


def test_a_retry_of_one_document_leaves_the_others(any_hub):
    any_hub.change("routes/orders", lookups=ITEM_LOOKUP)
    send(any_hub, order(1), order(2), order(3))
    add_items(any_hub, "A")
    any_hub.act("cancel", 1, 3)
    any_hub.act("retry", 1, 2)
    assert list_statuses(any_hub, 1) == ["parked", "done", "cancelled"]
    any_hub.retry()
    assert list_statuses(any_hub, 1) == ["done", "done", "cancelled"]
    any_hub.act("retry", 1, 3)
    assert list_statuses(any_hub, 1) == ["done"] * 3
    assert len(any_hub.orders()) == 3


def test_a_file_that_is_sent_again_brings_back_its_cancelled_document(hub):
    hub.change("routes/orders", lookups=ITEM_LOOKUP)
    add_items(hub, "A")
    payload = hub.drop("a.xml", orders(order(1), order(2, "B"))).read_text()
    hub.run()
    hub.act("cancel", 1, 2)
    add_items(hub, "B")
    hub.drop("a.xml", payload)
    hub.run()
    assert hub.orders() == [("1", ["A"]), ("2", ["B"])]


@pytest.mark.parametrize(
    ("action", "position", "error"),
    [("apply", 2, "it is parked"), ("cancel", 1, "it is done"), ("retry", 9, "has no document 9")],
)
def test_an_action_that_does_not_suit_the_document_changes_nothing(hub, action, position, error):
    send(hub, order(1), order(2, "BLOCKED"))
    with pytest.raises(NotAllowedError, match=error):
        hub.act(action, 1, position)
    assert (hub.messages()[0].status, list_statuses(hub, 1)) == ("parked", ["done", "parked"])


@pytest.mark.parametrize("message_filter", [Filter(cause="'x'"), Filter(reference="1"), Filter(number="1")])
def test_cancelling_by_cause_or_reference_leaves_other_documents(any_hub, message_filter):
    send(any_hub, order(1, total="x"), order(2, "BLOCKED"))
    with any_hub.open() as project:
        cancellation = actions.cancel(project, message_filter)
    assert cancellation == (0, 1)
    assert (any_hub.messages()[0].status, list_statuses(any_hub, 1)) == ("parked", ["cancelled", "parked"])


def test_two_equal_entries_of_a_statement_are_not_one(hub):
    hub.sql("create table entries (day text, amount text, number integer)")
    mapping = (
        "format: csv\nfields:\n  day: {from: day, type: date}\n  amount: {from: amount, type: decimal}\n"
    )
    hub.define("mappings/order", mapping)
    hub.change("routes/orders", reference=["day", "amount"], erp={"connection": "erp", "table": "entries"})
    hub.drop("a.xml", "day,amount\n2027-01-04,9.90\n2027-01-04,9.90\n")
    assert hub.run().documents == {"done": 1, "held": 1}
    assert "_position" in hub.messages()[0].reason
    hub.define("mappings/order", mapping + "  number: {from: _position, type: integer}\n")
    hub.change("routes/orders", reference=["day", "amount", "number"])
    hub.retry()
    assert [outcome.reason_code for outcome in hub.outcomes(1)] == ["possible_duplicate", None]
    hub.act("cancel", 1, 1)
    assert hub.sql("select amount from entries") == [("9.90",), ("9.90",)]


def test_a_waiting_order_can_be_corrected(hub):
    hub.change("routes/orders", lookups={"lines.item": ITEM_LOOKUP["lines.item"] | {"missing": "wait"}})
    add_items(hub, "A")
    assert send(hub, order(1, "TYPO")) == {"waiting": 1}
    with hub.open() as project:
        correct(project, 1, orders(order(1)).encode())
    assert hub.run().documents == {"done": 1}


def test_a_version_in_the_repeated_hour_is_held_and_not_skipped(hub):
    def send_at(local_time, item):
        return send(hub, order(1, item).replace("<Order>", f'<Order at="2027-10-31 {local_time}">'))

    hub.define("hub", "time_zone: Europe/Berlin")
    hub.define("mappings/order", MAPPING.replace("  total:", "  at: {from: '@at', type: datetime}\n  total:"))
    hub.change("routes/orders", on_change="update", version="at", erp=IMPORT["erp"] | {"omit": "at"})
    send_at("02:50:00", "A")
    assert send_at("01:50:00", "OLD") == {"skipped": 1}
    assert send_at("02:10:00", "B") == {"held": 1}
    assert hub.outcomes(3)[0].reason_code == "version_ambiguous"
    hub.apply()
    assert send_at("02:50:00", "A") == {"held": 1}
    assert hub.orders() == [("1", ["B"])]


def test_a_preview_plans_each_document_and_changes_nothing(any_hub, tmp_path):
    any_hub.change(
        "routes/orders", lookups={"customer": {"table": "stock", "match": "item", "take": "quantity"}}
    )
    any_hub.sql("insert into stock values ('C1', 'C10001')")
    send(any_hub, order(1), order(2))
    path = tmp_path / "new.xml"
    path.write_text(orders(order(1), order(2, "B"), order(3), order(3, total="1"), order(4, customer="X")))

    def dump_store():
        with any_hub.store() as connection:
            tables = ("messages", "claims", "ledger", "outcomes", "snapshots")
            return [connection.exec_driver_sql(f"select * from {table}").all() for table in tables]

    stored, written = dump_store(), any_hub.orders()
    with any_hub.open() as project:
        outcomes = preview_submission(project, "orders", path).outcomes
    assert (dump_store(), any_hub.orders()) == (stored, written)
    assert ("customer", "C10001") in [(x.field, x.after) for x in decode_plan(outcomes[2].plan).changes]
    with any_hub.open() as project:
        submit(project, "orders", path)
    any_hub.run()
    assert (
        [x.status for x in outcomes]
        == list_statuses(any_hub, 2)
        == ["duplicate", "held", "done", "held", "parked"]
    )


def test_many_documents_are_held_applied_and_cancelled_together(any_hub):
    names = range(120)
    send(any_hub, *(order(name) for name in names))
    assert send(
        any_hub,
        *(order(name, total="1") for name in names),
        *(order(f"x{name}", total="x") for name in names),
    ) == {"held": 120, "parked": 120}
    with any_hub.open() as project:
        assert actions.cancel(project, Filter(cause="not a number")).document_count == 120
    assert any_hub.apply().documents == {"done": 120, "cancelled": 120}
    assert any_hub.sql("select distinct total from orders") == [("1",)]
