"""One key in the ERP, and several documents that could lay claim to it."""

import time

import pytest

from integration_hub.errors import UnknownOutcomeError
from integration_hub.flows.imports.targets.sql import SqlTarget
from integration_hub_tests.orders import IMPORT, MAPPING, order, orders

pytestmark = pytest.mark.slow

CUSTOMERS = {"table": "customers", "match": "email", "take": "number", "connection": "erp"}


def send(hub, *each, route="orders"):
    hub.drop(f"{len(hub.messages())}.{'xml' if route == 'orders' else route}", orders(*each))
    return hub.run(route).documents


def lose_the_write(hub, monkeypatch, document):
    with monkeypatch.context() as patch:
        patch.setattr(
            SqlTarget, "execute_writes", lambda _, steps, check: [UnknownOutcomeError("Cut.")] * len(steps)
        )
        with pytest.raises(UnknownOutcomeError):
            send(hub, document)


def ignore_case(hub):
    hub.sql("drop table orders")
    hub.sql("create table orders (reference text collate nocase, customer text, total text)")


@pytest.mark.parametrize("theirs", ["a", "A"])
def test_an_open_intent_does_not_take_another_routes_document_for_its_own(hub, monkeypatch, theirs):
    ignore_case(hub)
    hub.define("routes/rush", IMPORT | {"receive": [IMPORT["receive"][0] | {"pattern": "*.rush"}]})
    lose_the_write(hub, monkeypatch, order("a", "OURS"))
    assert send(hub, order(theirs, "THEIRS"), route="rush") == {"done": 1}
    assert hub.run().documents == {"held": 1}
    assert hub.orders() == [(theirs, ["THEIRS"])]


def test_a_write_that_may_still_land_keeps_others_off_its_key(hub, bc):
    hub.change("routes/orders", reference=[], erp=bc.target | {"key": "reference"})
    bc.settle(600)
    bc.faults.drop_before_commit = 1
    assert send(hub, bc.order(1, 0)) == {"waiting": 1}
    assert send(hub, bc.order(1, 1)) == {"waiting": 1}
    bc.settle(0.01)
    time.sleep(0.01)
    assert hub.retry().documents == {"done": 1, "held": 1}
    assert len(bc.orders()) == 1


def test_a_key_that_has_passed_to_another_partner_is_theirs_alone(any_hub):
    any_hub.change("routes/orders", on_change="update", partner={"from": "customer"})
    send(any_hub, order(1, "A", customer="X"))
    for table in ("orders", "order_lines"):
        any_hub.sql(f"delete from {table}")
    assert send(any_hub, order(1, "B", customer="Y")) == {"done": 1}
    assert send(any_hub, order(1, "C", customer="X")) == {"held": 1}
    assert send(any_hub, order(1, "D", customer="Y")) == {"done": 1}
    assert any_hub.orders() == [("1", ["D"])]


@pytest.mark.parametrize("on_change", ["hold", "update"])
def test_keys_that_the_erp_calls_equal_are_one_key(hub, on_change):
    ignore_case(hub)
    hub.change("routes/orders", on_change=on_change)
    assert send(hub, order("po-1", "A"), order("PO-1", "B")) == {"done": 1, "held": 1}
    assert hub.orders() == [("po-1", ["A"])]


def test_keys_that_the_erp_tells_apart_stay_apart(hub):
    hub.change("routes/orders", on_change="update")
    assert send(hub, order("a", "A"), order("A", "B"), order("a", "C"), order("A", "D")) == {"done": 4}
    assert hub.orders() == [("A", ["D"]), ("a", ["C"])]


def test_a_change_of_key_does_not_overwrite_what_lies_under_the_new_one(hub):
    hub.sql("alter table order_lines add customer text")
    hub.sql("insert into orders values ('1', 'C2', '99')")
    hub.change("routes/orders", on_change="update", erp=IMPORT["erp"] | {"key": ["customer", "reference"]})
    assert send(hub, order(1), order(1, customer="C2")) == {"done": 1, "held": 1}
    assert hub.sql("select total from orders where customer = 'C2'") == [("99",)]


def test_an_action_does_not_follow_a_look_up_to_another_document(hub, bc):
    other = bc.distributor.rows("customers", "north")[1]["number"]
    hub.sql("create table customers (email text, number text)")
    hub.sql("insert into customers values ('ann', :number)", {"number": bc.customer})
    erp = bc.target | {"action": "shipAndInvoice", "key": ["customer", "reference"]}
    hub.change("routes/orders", erp=erp, lookups={"customer": CUSTOMERS})
    assert send(hub, "<Order><ID>T-1</ID><Customer>ann</Customer></Order>") == {"parked": 1}
    with bc.distributor.books("north") as books:
        books.add("sales_orders", {"customer_number": other, "external_document_number": "T-1"})
    [theirs] = bc.distributor.rows(
        "sales_orders", "north", customer_number=other, external_document_number="T-1"
    )
    with bc.distributor.books("north") as books:
        books.add("sales_order_lines", {"document_id": theirs["id"], "line_object_number": bc.items[1]})
    hub.sql("update customers set number = :number", {"number": other})
    assert hub.retry().documents == {"held": 1}
    assert bc.orders("sales_invoice") == []


@pytest.mark.parametrize("reference", ["reference", []])
def test_a_retry_with_references_mapped_anew_does_not_write_what_landed(any_hub, reference):
    any_hub.change("routes/orders", reference=reference)
    first, second = (
        order(name).replace("<Order>", f'<Order no="{n}">') for n, name in enumerate(["a", "b" * 21])
    )
    assert send(any_hub, first, second) == {"done": 1, "parked": 1}
    any_hub.define("mappings/order", MAPPING.replace("reference: ID", "reference: '@no'"))
    assert any_hub.retry().documents == {"held": 1, "done": 1}
    assert any_hub.orders() == [("1", ["A"]), ("a", ["A"])]


def test_a_document_that_moves_into_anothers_place_is_not_called_done(hub):
    hub.change("routes/orders", reference=[])
    hub.define("mappings/order", MAPPING.replace("/Orders/Order", "/Orders/Late/Order"))
    send(hub, order(1), f"<Late>{order(2)}{order(3, total='ten')}</Late>")
    hub.define("mappings/order", MAPPING)
    assert hub.retry().documents == {"held": 1}
    assert hub.act("apply", 1, 1).documents == {"done": 1}
    assert hub.orders() == [("1", ["A"]), ("2", ["A"])]
