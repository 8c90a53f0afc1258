"""A partner's change reaches the line that it is meant for, or is held."""

import pytest

from integration_hub.storage.store import expiry
from integration_hub_tests.orders import IMPORT, MAPPING, orders


@pytest.fixture(autouse=True)
def prepare_route(hub):
    for column in ("tag text", "note text", "qty_shipped integer default 0"):
        hub.sql(f"alter table order_lines add {column}")
    hub.define("mappings/order", MAPPING + "      tag: Tag\n")
    hub.change("routes/orders", on_change="update")


def send(hub, lines, total=1):
    """`lines` has a word item:quantity:tag for each line. Return the status, or the name of the hold."""
    body = "".join(
        "<Line><Item>{}</Item><Quantity>{}</Quantity><Tag>{}</Tag></Line>".format(*line.split(":"))
        for line in lines.split()
    )
    document = f"<Order><ID>T-1</ID><Customer>C1</Customer><Total>{total}</Total>{body}</Order>"
    message_id = len(hub.messages()) + 1
    hub.drop(f"{message_id}.xml", orders(document))
    hub.run()
    [outcome] = hub.outcomes(message_id)
    return outcome.reason_code or outcome.status


def read_lines(hub):
    return " ".join(
        ":".join(filter(None, row))
        for row in hub.sql("select item, quantity, tag, note from order_lines order by item, tag")
    )


def test_the_second_delivery_of_an_item_is_not_written_onto_the_shipped_first(hub):
    send(hub, "A:10:may A:20:june")
    hub.sql("update order_lines set qty_shipped = 10 where tag = 'may'")
    assert send(hub, "A:25:june") == "line_fulfilled"
    hub.apply()
    assert read_lines(hub) == "A:25:june A:10:may"


def test_of_two_lines_that_differ_only_in_quantity_the_shipped_one_is_kept(hub):
    send(hub, "A:10: A:20:")
    hub.sql("update order_lines set qty_shipped = 10, note = 'shipped' where quantity = '10'")
    assert send(hub, "A:25:") == "line_fulfilled"
    hub.apply()
    assert sorted(read_lines(hub).split()) == ["A:10:shipped", "A:25"]


def test_reducing_a_shipped_line_is_held_and_raising_it_is_not(hub):
    send(hub, "A:10:")
    hub.sql("update order_lines set qty_shipped = 10")
    assert (send(hub, "A:12:"), send(hub, "A:0:")) == ("done", "line_fulfilled")
    assert read_lines(hub) == "A:12"


def test_an_edit_stays_with_its_item_when_the_partner_renumbers(hub):
    send(hub, "A:1:1 B:2:2 C:3:3")
    hub.sql("update order_lines set note = 'discount' where item = 'B'")
    assert send(hub, "B:2:1 C:3:2") == "done"
    assert read_lines(hub) == "B:2:1:discount C:3:2"


def test_renumbering_under_a_line_key_is_held(hub):
    children = {"lines": {"table": "order_lines", "line_key": ["tag"]}}
    hub.change("routes/orders", erp=IMPORT["erp"] | {"children": children})
    send(hub, "A:1:1 B:1:2 C:1:3")
    hub.sql("update order_lines set quantity = '7' where item = 'B'")
    assert send(hub, "B:1:1 C:1:2") == "line_unmatched"
    assert read_lines(hub) == "A:1:1 B:7:2 C:1:3"


def test_a_new_lookup_result_for_an_unchanged_line_is_held(hub):
    hub.sql("create table items (gtin text, number text)")
    hub.sql("insert into items values ('g1', 'A'), ('g2', 'B')")
    hub.change("routes/orders", lookups={"lines.item": {"table": "items", "match": "gtin", "take": "number"}})
    send(hub, "g1:10: g2:1:")
    hub.sql("update items set number = 'Z' where gtin = 'g1'")
    assert send(hub, "g1:10: g2:2:") == "lookup_changed"
    assert read_lines(hub) == "A:10 B:1"


def test_without_a_base_two_differing_header_values_are_held(hub):
    send(hub, "A:1:")
    hub.sql("update orders set customer = 'C9'")
    with hub.store() as connection:
        expiry.remove_message_payloads(connection, [1])
    assert send(hub, "A:1:", total=2) == "base_unknown"
    assert hub.sql("select customer from orders") == [("C9",)]


def test_a_change_that_was_entered_by_hand_can_be_reverted_by_the_partner(hub):
    hub.change("routes/orders", on_change="hold")
    send(hub, "A:1:")
    assert send(hub, "A:5:") == "changed"
    hub.sql("update order_lines set quantity = '5'")
    hub.act("cancel", 2, 1)
    assert send(hub, "A:1:") == "changed"
    hub.apply()
    assert read_lines(hub) == "A:1"


def test_lines_are_updated_after_a_field_was_added_to_the_key(hub):
    hub.sql("alter table order_lines add customer text default 'C1'")
    send(hub, "A:1:")
    hub.sql("insert into order_lines (reference, item, quantity) values ('T-1', 'FREIGHT', '1')")
    hub.change("routes/orders", erp=IMPORT["erp"] | {"key": ["customer", "reference"]})
    assert send(hub, "A:2:") == "done"
    assert read_lines(hub) == "A:2 FREIGHT:1"
