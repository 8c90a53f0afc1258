"""A retry after a mend that moves a message's documents."""

import random

import pytest

from integration_hub.flows.imports.corrections import correct
from integration_hub_tests.flows.imports.test_changes import ROWS
from integration_hub_tests.orders import orders

pytestmark = pytest.mark.slow

SHORT = ROWS.replace("item: item", "item: {from: item, max_length: 1}")
GROUPED = ROWS + "group_by: reference\n"
PARTS = "id,item\n1,A\n1,B\n2,C\n3,D\n3,E\n4,F\n"
WHOLE = [("1", ["A", "B"]), ("2", ["C"]), ("3", ["D", "E"]), ("4", ["F"])]


def first(hub, mapping, payload, **route):
    hub.define("mappings/order", mapping), hub.change("routes/orders", **route)
    hub.drop("a.xml", payload)
    return hub.run().documents


def mended(hub, mapping):
    hub.define("mappings/order", mapping)
    return hub.retry().documents


def consume(hub):
    hub.sql("delete from order_lines"), hub.sql("delete from orders")


def documents(skipped=()):
    """With their own lines, so that a second one is a change. An item of two letters is parked at first."""
    rest = "format: json\nfields: {reference: id}\nchildren: {lines: {each: lines, fields: {item: item}}}\n"
    return rest + f"skip: {{from: id, equals: {[*skipped]}}}" * bool(skipped)


def short(mapping):
    return mapping.replace("item: item", "item: {from: item, max_length: 1}")


def payload(*pairs):
    return "\n".join(f'{{"id": "{name}", "lines": [{{"item": "{item}"}}]}}' for name, item in pairs)


@pytest.mark.parametrize("on_change", ["hold", "update", "ignore"])
def test_an_order_that_was_applied_without_its_parked_line_is_held_once_it_has_it(any_hub, on_change):
    first(any_hub, SHORT, "id,item\n1,A\n1,BB\n", on_change=on_change)
    assert any_hub.apply().documents == {"done": 1, "parked": 1}
    assert not mended(any_hub, GROUPED.replace(": id", ": missing"))
    assert mended(any_hub, SHORT + "group_by: reference") == {"parked": 1}
    assert mended(any_hub, GROUPED) == any_hub.retry().documents == {"held": 1}
    assert any_hub.outcomes(1)[0].reason_code == "remapped"
    assert (any_hub.apply().documents, any_hub.orders()) == ({"done": 1}, [("1", ["A", "BB"])])


@pytest.mark.parametrize("in_earlier_message", [False, True])
def test_a_change_that_moves_up_is_not_taken_for_an_older_one(hub, in_earlier_message):
    if in_earlier_message:
        first(hub, documents(), payload(("1", "A")))
    text = payload(("T1", "XX"), ("T2", "XX"), ("1", "A"), ("1", "BB"))
    assert first(hub, short(documents()), text, on_change="update")["parked"] == 3
    mended(hub, documents(["T1", "T2"]))
    assert (hub.orders(), hub.messages()[-1].status) == ([("1", ["BB"])], "done")


@pytest.mark.parametrize("route", [{}, {"reference": []}])
def test_what_moves_up_is_not_written_again_after_the_erp_has_consumed_it(any_hub, route):
    assert first(any_hub, ROWS, PARTS, **route) == {"held": 4, "done": 2}
    consume(any_hub)
    assert (mended(any_hub, GROUPED), any_hub.orders()) == ({"done": 4}, [WHOLE[0], WHOLE[2]])


def test_what_moves_and_gets_another_reference_is_held(hub):
    first(hub, ROWS, "id,po,item\n1,P1,A\n1,P1,B\n2,P2,C\n")
    assert mended(hub, GROUPED.replace(": id", ": po")) == hub.retry().documents == {"held": 2}
    assert hub.orders() == [("2", ["C"])]


def test_orders_that_never_landed_come_in_beside_those_that_moved_and_changed(hub):
    first(hub, ROWS, PARTS)
    assert mended(hub, GROUPED.replace("id}", "id, total: id}")) == {"done": 2, "held": 2}
    assert hub.orders() == WHOLE


def test_an_order_that_is_no_longer_skipped_takes_the_place_of_one_that_landed(hub):
    first(hub, short(documents(["1"])), payload(("1", "X"), ("2", "B"), ("3", "CC")))
    assert (mended(hub, documents()), len(hub.orders())) == ({"done": 3}, 3)


def test_a_retry_with_the_same_mapping_moves_nothing(hub):
    text = payload(("1", "A"), ("1", "B"), ("1", "A"), ("2", "CC"))
    first(hub, short(documents()), text, on_change="update"), hub.retry()
    with hub.open() as project, project.store.reading() as connection:
        statuses = connection.exec_driver_sql("select status from outcomes order by position").scalars().all()
    assert statuses == ["done", "done", "done", "parked"]


@pytest.mark.parametrize(("item", "status"), [("B", "duplicate"), ("C", "held")])
def test_a_correction_that_drops_a_row_doubles_nothing_where_there_is_no_reference(hub, item, status):
    assert first(hub, SHORT, "id,item\n1,AA\n2,B\n", reference=[]) == {"parked": 1, "done": 1}
    consume(hub)
    with hub.open() as project:
        correct(project, 1, f"id,item\n2,{item}\n".encode())
    assert (hub.run().documents, hub.orders()) == ({status: 1}, [])


def test_corrections_that_drop_rows_double_nothing_after_another_message_has_used_the_key(hub):
    first(hub, SHORT, "id,item\n0,AA\n1,AA\n2,B\n", reference=[]), consume(hub)
    hub.drop("b.xml", "id,item\n2,Z\n"), hub.run(), consume(hub)
    for message_id, text in [(1, b"id,item\n1,AA\n2,B\n"), (3, b"id,item\n2,B\n")]:
        with hub.open() as project:
            correct(project, message_id, text)
        assert (hub.run().documents["duplicate"], hub.orders()) == (1, [])


def test_a_row_that_a_correction_moves_and_changes_is_held_after_another_message_has_used_its_key(hub):
    first(hub, SHORT, "id,item\n1,AA\n2,B\n", reference=[]), consume(hub)
    hub.drop("b.xml", "id,item\n2,Z\n"), hub.run(), consume(hub)
    with hub.open() as project:
        correct(project, 1, b"id,item\n2,C\n")
    assert (hub.run().documents, hub.orders()) == ({"held": 1}, [])


def test_another_version_that_a_new_filter_puts_in_the_same_place_has_not_landed(hub):
    mapping = short(documents()) + "skip: {from: lines/item, equals: %s}"
    assert first(hub, mapping % "B", payload(("1", "A"), ("1", "B"), ("2", "CC"))) == {"done": 1, "parked": 1}
    assert mended(hub, mapping % "A") == {"held": 1, "parked": 1}


def test_apply_after_a_mend_releases_only_the_holds_that_a_person_could_see(hub):
    first(hub, ROWS, PARTS), consume(hub)
    hub.define("mappings/order", GROUPED.replace("id}", "id, total: id}"))
    assert (hub.apply().documents, hub.orders()) == ({"done": 2, "held": 2}, [WHOLE[0], WHOLE[2]])
    assert [hub.get_plan(1, position).operation for position in (2, 4)] == ["create_second"] * 2


@pytest.mark.parametrize("steps", ["remap correct", "correct remap", "update remap"])
def test_a_new_reference_doubles_no_order_whose_claim_is_another_messages(hub, steps):
    text = "id,po,item\n1,P1,A\n2,P2,BB\n"
    first(hub, SHORT, text, on_change="update")
    for step in steps.split():
        if step == "remap":
            hub.define("mappings/order", SHORT.replace(": id", ": po"))
        elif step == "update":
            hub.drop("b.xml", "id,po,item\n1,P1,Z\n"), hub.run()
        else:
            with hub.open() as project:
                correct(project, 1, text.replace("BB", "CC").encode())
            hub.run()
    assert hub.retry().documents == hub.retry().documents == {"held": 1, "parked": 1}
    assert [reference for reference, _ in hub.orders()] == ["1"]


def test_a_correction_may_leave_out_what_has_landed(hub):
    first(hub, SHORT, "id,item\n1,A\n2,BB\n")
    with hub.open() as project:
        correct(project, 1, b"id,item\n2,B\n")
    assert hub.run().documents == {"done": 1}


def test_an_order_that_gains_a_line_is_held_though_the_number_of_documents_stays(hub):
    first(hub, SHORT + "skip: {from: item, equals: X}", "id,item\n1,A\n1,X\n2,CC\n")
    assert mended(hub, GROUPED) == {"held": 1, "done": 1}


def test_an_action_that_is_due_runs_after_a_correction_has_moved_its_document(hub, bc):
    erp = bc.target | {"action": "shipAndInvoice", "key": ["reference"]}
    hub.change("routes/orders", erp=erp, reference=[])
    empty = f"<Order><ID>T-1</ID><Customer>{bc.customer}</Customer></Order>"
    hub.drop("a.xml", orders(bc.order(9, "NO-SUCH"), empty))
    assert hub.run().documents == {"parked": 2}
    [header] = bc.distributor.rows("sales_orders", "north", external_document_number="T-1")
    with bc.distributor.books("north") as books:
        books.add("sales_order_lines", {"document_id": header["id"], "line_object_number": bc.items[1]})
    with hub.open() as project:
        correct(project, 1, orders(empty).encode())
    hub.run()
    assert (bc.orders(), len(bc.orders("sales_invoice"))) == ([], 1)


@pytest.mark.parametrize("seed", range(6))
def test_each_order_is_written_once_whatever_the_mends_filter(hub, seed):
    rng, names = random.Random(seed), list("abcdefgh")
    pairs = [(name, rng.choice(["A", "A", "BB"])) for name in names] + [("z", "ZZ")]
    first(hub, short(documents(rng.sample(names, 3))), payload(*pairs), **[{}, {"reference": []}][seed % 2])
    written = []
    for mapping in [*(short(documents(rng.sample(names, rng.randrange(5)))) for _ in range(3)), documents()]:
        written += hub.orders()
        consume(hub), mended(hub, mapping)
    assert sorted(written + hub.orders()) == [(name, [item]) for name, item in pairs]
    assert hub.messages()[0].status == "done"
