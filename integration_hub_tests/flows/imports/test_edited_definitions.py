"""Orders and cancellations survive edits to a route's mapping, its handler and a payload."""

import json

import pytest

from integration_hub.flows.imports.corrections import correct
from integration_hub_tests.orders import IMPORT, MAPPING, order, orders


def send(hub, *documents):
    hub.drop(f"{len(hub.messages())}.xml", orders(*documents))
    return hub.run().documents


def run_correction(hub, message_id, *documents):
    with hub.open() as project:
        correct(project, message_id, orders(*documents).encode())
    return hub.run().documents


def edit_mapping(hub, replacements):
    text = MAPPING
    for old, new in replacements.items():
        text = text.replace(old, new)
    hub.define("mappings/order", text)


def define_code(hub, module, source):
    (hub.root / "definitions/code").mkdir(exist_ok=True)
    (hub.root / f"definitions/code/{module}.py").write_text(source)


def use_handler(hub, module, expression, **settings):
    define_code(hub, module, f"def read(context):\n    return {expression}\n")
    route = {name: value for name, value in IMPORT.items() if name != "mapping"}
    hub.define("routes/orders", route | {"handler": f"{module}:read"} | settings)


@pytest.mark.parametrize(
    ("field", "before", "after"),
    [("{from: ID, transform: upper}", "po-1", "PO-1"), ("{from: ID, type: integer}", "000123", "123")],
)
def test_a_known_order_is_not_doubled_when_it_arrives_in_the_new_spelling(hub, field, before, after):
    send(hub, order(before, "A"))
    edit_mapping(hub, {"reference: ID": f"reference: {field}"})
    assert send(hub, order(after, "A")) == {"held": 1}
    assert hub.outcomes(2)[0].reason_code == "possible_duplicate"
    assert hub.orders() == [(before, ["A"])]


def test_an_order_that_a_filter_omitted_for_a_time_is_recognized_under_a_new_reference(hub):
    send(hub, order("po-1", "A"))
    edit_mapping(hub, {"/Orders/Order": "/Orders/Order[ID!='po-1']"})
    send(hub, order("po-2", "A"))
    edit_mapping(hub, {"reference: ID": "reference: {from: ID, transform: upper}"})
    assert send(hub, order("po-1", "A")) == {"duplicate": 1}
    assert hub.orders() == [("po-1", ["A"]), ("po-2", ["A"])]


def test_an_older_order_of_another_customer_is_not_skipped(hub):
    hub.sql("alter table order_lines add customer text")
    hub.change("routes/orders", erp=IMPORT["erp"] | {"key": ["customer", "reference"]})
    send(hub, order(1, "A", total="many"))
    send(hub, order(1, "B", customer="C2"))
    assert run_correction(hub, 1, order(1, "A")) == {"held": 1}


def test_a_correction_of_an_earlier_version_does_not_undo_the_later_one(hub):
    hub.change("routes/orders", on_change="update")
    send(hub, order(1, "A", total="many"), order(1, "B"))
    assert run_correction(hub, 1, order(1, "A")) == {"held": 1}
    assert hub.orders() == [("1", ["B"])]


def test_a_cancellation_survives_a_mapping_edit_and_a_correction(hub):
    send(hub, order(1, "BLOCKED"), order(2, "A", total="many"))
    hub.act("cancel", 1, 1)
    edit_mapping(hub, {"item: Item": "item: {from: Item, transform: lower}"})
    hub.retry()
    run_correction(hub, 1, order(1, "BLOCKED"), order(2, "A"))
    assert hub.orders() == [("2", ["a"])]


def test_documents_are_held_if_the_cancelled_one_cannot_be_found_among_them(hub):
    send(hub, order("po-1", "BLOCKED"), order("po-2", "BLOCKED"), order("test", "A", total="many"))
    hub.act("cancel", 1, 1)
    edits = {
        "item: Item": "item: {from: Item, transform: lower}",
        "reference: ID": "reference: {from: ID, transform: upper}",
        "/Orders/Order": "/Orders/Order[ID!='test']",
    }
    edit_mapping(hub, edits)
    hub.retry()
    assert [outcome.reason_code for outcome in hub.outcomes(1)] == ["possibly_cancelled"] * 2
    hub.act("apply", 1, 2)
    assert hub.orders() == [("PO-2", ["blocked"])]


def test_a_cancellation_follows_its_document_when_a_handler_reorders(hub):
    use_handler(hub, "first", "[{'reference': r, 'lines': [{'item': 'BLOCKED'}]} for r in context.json()]")
    hub.drop("a.xml", json.dumps(["2", "1"]))
    hub.run()
    hub.act("cancel", 1, 1)
    use_handler(hub, "second", "[{'reference': r, 'lines': [{'item': 'A'}]} for r in sorted(context.json())]")
    hub.retry()
    assert hub.orders() == [("1", ["A"])]


def test_lines_that_a_handler_omits_once_are_not_added_again(hub):
    use_handler(hub, "plain", "[context.json()]", on_change="update")
    versions = [{"lines": [{"item": "A", "quantity": 1}]}, {"total": 3}, {"lines": [{"item": "B"}]}]
    for index, version in enumerate(versions):
        hub.drop(f"{index}.xml", json.dumps({"reference": "1"} | version))
        assert hub.run().documents == {"done": 1}
    assert hub.orders() == [("1", ["B"])]


def test_the_exception_of_a_mapping_function_is_not_for_the_partner(hub):
    define_code(hub, "rules", "def find_customer(text):\n    raise OSError('cannot read customers.csv')\n")
    edit_mapping(
        hub, {"customer: Customer": "customer: {function: 'rules:find_customer', arguments: [reference]}"}
    )
    send(hub, order(1, "A"))
    [outcome] = hub.outcomes(1)
    assert "cannot read customers.csv" in outcome.reason
    assert outcome.partner_reason.endswith(": the value cannot be processed")
    assert "find_customer" not in outcome.partner_reason
