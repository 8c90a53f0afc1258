"""An update writes what the partner changed, and keeps what was done in the ERP."""

import time

import pytest

from integration_hub.errors import UnknownOutcomeError
from integration_hub.flows.imports.targets.sql import SqlTarget
from integration_hub.storage.store import expiry
from integration_hub_tests.orders import IMPORT, MAPPING, order, orders

pytestmark = pytest.mark.slow


def format_order(quantities, reference="T-1", customer="C1", total="1"):
    lines = "".join(
        f"<Line><Item>{item}</Item><Quantity>{count}</Quantity></Line>" for item, count in quantities.items()
    )
    return f"<Order><ID>{reference}</ID><Customer>{customer}</Customer><Total>{total}</Total>{lines}</Order>"


def send(hub, *documents):
    hub.drop(f"{len(hub.messages())}.xml", orders(*documents))
    return hub.run().documents


def read_lines(hub):
    return hub.sql("select item, quantity from order_lines order by item")


def send_to_api(hub, erp, quantities):
    return send(
        hub,
        format_order({erp.items[index]: count for index, count in quantities.items()}, customer=erp.customer),
    )


def read_api_lines(erp):
    column = "number" if erp.target["entity"] == "SalesOrderHeadersV2" else "external_document_number"
    (header,) = erp.distributor.rows("sales_orders", "north", **{column: "T-1"})
    lines = erp.distributor.rows("sales_order_lines", "north", document_id=header["id"])
    return {erp.items.index(line["line_object_number"]): line for line in lines}


def read_quantities(erp):
    return {index: int(line["quantity"]) for index, line in read_api_lines(erp).items()}


@pytest.mark.parametrize("on_change", ["hold", "update"])
def test_a_change_to_one_line_keeps_the_erps_edits_in_sql(any_hub, on_change):
    any_hub.change("routes/orders", on_change=on_change)
    send(any_hub, format_order({"A": 1, "B": 1}))
    any_hub.sql("update order_lines set quantity = '7' where item = 'B'")
    any_hub.sql("insert into order_lines values ('T-1', 'FREIGHT', '1')")
    any_hub.sql("update orders set customer = 'C9'")
    send(any_hub, format_order({"A": 2, "B": 1}, total="2"))
    any_hub.apply()
    assert read_lines(any_hub) == [("A", "2"), ("B", "7"), ("FREIGHT", "1")]
    assert any_hub.sql("select customer, total from orders") == [("C9", "2")]


@pytest.mark.parametrize("on_change", ["hold", "update"])
def test_lines_are_changed_added_and_removed_beside_the_erps_edits(hub, erp, on_change):
    hub.change("routes/orders", on_change=on_change)
    send_to_api(hub, erp, {0: 1, 1: 1, 2: 1})
    before = read_api_lines(erp)
    with erp.distributor.books("north") as books:
        books.change("sales_order_lines", before[1]["id"], {"quantity": 7})
        freight = {"document_id": before[1]["document_id"], "line_object_number": erp.items[9], "quantity": 1}
        books.add("sales_order_lines", freight)
    send_to_api(hub, erp, {0: 2, 1: 1, 3: 4})
    hub.apply()
    assert read_quantities(erp) == {0: 2, 1: 7, 9: 1, 3: 4}
    assert [read_api_lines(erp)[index]["id"] for index in (0, 1)] == [before[0]["id"], before[1]["id"]]
    assert [change.type for change in hub.get_plan(2).changes] == ["changed", "removed", "added"]


def test_a_line_is_found_by_its_id_after_its_item_was_replaced_in_the_erp(hub, bc):
    hub.change("routes/orders", on_change="update")
    send_to_api(hub, bc, {0: 1})
    bc.distributor.update(
        "sales_order_lines", "north", read_api_lines(bc)[0]["id"], line_object_number=bc.items[5]
    )
    assert send_to_api(hub, bc, {0: 2}) == {"done": 1}
    assert read_quantities(bc) == {5: 2}


def test_a_shipped_line_is_untouched_by_another_change_and_never_removed_unasked(hub, bc):
    hub.change("routes/orders", on_change="update")
    send_to_api(hub, bc, {0: 10, 1: 5})
    line_id = read_api_lines(bc)[0]["id"]
    bc.distributor.update("sales_order_lines", "north", line_id, shipped_quantity=10, invoiced_quantity=10)
    shipped = read_api_lines(bc)[0]
    assert send_to_api(hub, bc, {0: 10, 1: 6}) == {"done": 1}
    assert send_to_api(hub, bc, {1: 6}) == {"held": 1}
    assert hub.outcomes(3)[0].reason_code == "line_fulfilled"
    assert (read_api_lines(bc)[0], read_quantities(bc)[1]) == (shipped, 6)


def test_a_shipped_row_in_sql_is_not_removed_unasked(hub):
    hub.sql("alter table order_lines add qty_shipped integer default 0")
    hub.change("routes/orders", on_change="update")
    send(hub, format_order({"A": 1, "B": 1, "C": 1}))
    hub.sql("update order_lines set qty_shipped = 1 where item = 'A'")
    assert send(hub, format_order({"A": 1, "B": 1})) == {"done": 1}
    assert send(hub, format_order({"B": 1})) == {"held": 1}


def test_one_changed_line_of_500_is_one_statement_in_sql(hub):
    hub.change("routes/orders", on_change="update")
    quantities = {f"I{number}": 1 for number in range(500)}
    send(hub, format_order(quantities))
    for table in ("orders", "order_lines"):
        for event in ("insert", "update", "delete"):
            log = f"insert into stock values ('{event} {table}', '')"
            hub.sql(f"create trigger log_{event}_{table} after {event} on {table} begin {log}; end")
    assert send(hub, format_order(quantities | {"I250": 2})) == {"done": 1}
    assert hub.sql("select item from stock") == [("update order_lines",)]


def test_one_changed_line_of_500_is_one_small_request(hub, erp, monkeypatch):
    def format_long_order(changed_quantity):
        lines = [
            (erp.items[index % 20], changed_quantity if index == 250 else 1 + index // 20)
            for index in range(500)
        ]
        text = "".join(
            f"<Line><Item>{item}</Item><Quantity>{count}</Quantity></Line>" for item, count in lines
        )
        return f"<Order><ID>T-1</ID><Customer>{erp.customer}</Customer>{text}</Order>"

    hub.change("routes/orders", on_change="update")
    send(hub, format_long_order(13))
    writes, commit = [], erp.server._commit
    monkeypatch.setattr(
        erp.server, "_commit", lambda request, company: writes.append(request) or commit(request, company)
    )
    assert send(hub, format_long_order(99)) == {"done": 1}
    assert [(request.method, len(request.body) < 100) for request in writes] == [("PATCH", True)]
    assert len(erp.distributor.rows("sales_order_lines", "north", quantity="99")) == 1


def test_lines_swap_their_numbers_under_a_primary_key(any_hub):
    any_hub.sql("drop table order_lines")
    columns = "reference text, number integer, item text, quantity text, note text"
    any_hub.sql(f"create table order_lines ({columns}, primary key (reference, number))")
    any_hub.define("mappings/order", MAPPING + "      number: {from: _position, type: integer}\n")
    any_hub.change("routes/orders", on_change="update")
    send(any_hub, format_order({"A": 1, "B": 1}))
    any_hub.sql("update order_lines set note = 'urgent' where item = 'A'")
    assert send(any_hub, format_order({"C": 1, "B": 1, "D": 1, "A": 1})) == {"done": 1}
    assert send(any_hub, format_order({"A": 1, "B": 1, "C": 1})) == {"done": 1}
    rows = any_hub.sql("select number, item, note from order_lines order by number")
    assert rows == [(1, "A", "urgent"), (2, "B", None), (3, "C", None)]


def test_nested_rows_are_merged_under_their_lines(hub):
    hub.sql("create table notes (reference text, item text, note text)")
    hub.define("mappings/order", MAPPING + "    children:\n      notes: {each: Note, fields: {note: .}}\n")
    lines = {"table": "order_lines", "key": "item", "children": {"notes": "notes"}}
    hub.change("routes/orders", on_change="update", erp=IMPORT["erp"] | {"children": {"lines": lines}})
    send(hub, order(1, "A", "B").replace("</Line>", "<Note>cold</Note></Line>"))
    hub.sql("insert into notes values ('1', 'A', 'from the ERP')")
    assert send(hub, order(1, "A").replace("</Line>", "<Note>cold</Note><Note>new</Note></Line>")) == {
        "done": 1
    }
    assert hub.sql("select item, note from notes order by 2") == [
        ("A", "cold"),
        ("A", "from the ERP"),
        ("A", "new"),
    ]


def test_an_edit_between_the_plan_and_the_write_is_not_overwritten_unseen(any_hub, monkeypatch):
    send(any_hub, format_order({"A": 1}))
    send(any_hub, format_order({"A": 2}))
    execute_writes = SqlTarget.execute_writes

    def edit_first(*arguments):
        any_hub.sql("update order_lines set quantity = '7'")
        return execute_writes(*arguments)

    with monkeypatch.context() as patch:
        patch.setattr(SqlTarget, "execute_writes", edit_first)
        assert any_hub.apply().documents == {"waiting": 1}
    assert any_hub.retry().documents == {"held": 1}
    assert read_lines(any_hub) == [("A", "7")]


@pytest.mark.parametrize("fault", ["drop_after_commit", "drop_before_commit"])
def test_a_line_is_added_once_when_the_response_is_lost(hub, erp, fault):
    erp.settle(0.05)
    hub.change("routes/orders", on_change="update")
    send_to_api(hub, erp, {0: 1})
    setattr(erp.faults, fault, 1)
    send_to_api(hub, erp, {0: 1, 1: 1})
    time.sleep(0.06)
    hub.retry()
    assert erp.orders() == [("1", [0, 1])]
    assert hub.messages()[-1].status == "done"


def test_an_unconfirmed_line_that_was_edited_since_is_not_added_again(hub, monkeypatch):
    hub.change("routes/orders", on_change="update")
    send(hub, format_order({"A": 1}))
    execute_writes = SqlTarget.execute_writes
    with monkeypatch.context() as patch:
        patch.setattr(
            SqlTarget,
            "execute_writes",
            lambda *given: execute_writes(*given) and [UnknownOutcomeError("Cut.")],
        )
        with pytest.raises(UnknownOutcomeError):
            send(hub, format_order({"A": 1, "B": 1}))
    hub.sql("update order_lines set quantity = '7' where item = 'B'")
    assert hub.run().documents == {"held": 1}
    assert (hub.outcomes(2)[0].reason_code, read_lines(hub)) == (
        "write_unconfirmed",
        [("A", "1"), ("B", "7")],
    )


def test_without_its_base_a_change_to_lines_is_held(any_hub):
    any_hub.change("routes/orders", on_change="update")
    send(any_hub, format_order({"A": 1}), format_order({"A": 1}, "T-2"))
    with any_hub.store() as connection:
        expiry.remove_message_payloads(connection, [1])
        kept = connection.exec_driver_sql(
            "select count(base), (select count(*) from ledger) from claims"
        ).one()
    assert kept == (0, 0)
    assert send(any_hub, format_order({"A": 2}), format_order({"A": 1}, "T-2", total="2")) == {
        "held": 1,
        "done": 1,
    }
    assert any_hub.outcomes(2)[0].reason_code == "base_unknown"


def test_master_data_is_updated_though_the_route_did_not_create_it(hub):
    hub.stock(2)
    hub.define("mappings/order", "format: csv\nfields: {item: item, quantity: quantity}")
    hub.change(
        "routes/orders", on_change="update", reference="item", erp={"connection": "erp", "table": "stock"}
    )
    hub.drop("a.xml", "item,quantity\nI0001,9\n")
    assert hub.run().documents == {"done": 1}
    assert hub.sql("select * from stock order by item") == [("I0000", "0"), ("I0001", "9")]
