import random

import pytest

from integration_hub_tests.orders import IMPORT, MAPPING, order, orders


def send(hub, *each):
    hub.drop("a.xml", orders(*each))
    return hub.run().documents


@pytest.mark.slow
def test_a_b_a_ends_at_a_with_what_b_added_cleared(any_hub):
    any_hub.change("routes/orders", on_change="update")
    a, b = order(1, "A", customer=None), order(1, "B", "C", total="2", customer="C2")
    for document, header, items in [(a, ("CASH", "10.50"), ["A"]), (b, ("C2", "2"), ["B", "C"])] * 2:
        assert send(any_hub, document) == {"done": 1}
        assert any_hub.sql("select customer, total from orders") == [header]
        assert any_hub.orders() == [("1", items)]


def test_an_update_leaves_alone_what_the_route_never_wrote(hub):
    hub.change("routes/orders", on_change="update")
    hub.sql("insert into orders values ('1', 'THEIRS', '0')")
    assert send(hub, order(1, customer=None)) == {"held": 1}
    assert hub.act("apply", 1, 1).documents == {"done": 1}
    assert hub.sql("select * from orders") == [("1", "THEIRS", "10.50")]


def test_a_refused_update_keeps_the_old_document_whole(any_hub):
    any_hub.change("routes/orders", on_change="update")
    send(any_hub, order(1, "A"))
    assert send(any_hub, order(1, "BLOCKED", total="1"), order(2)) == {"parked": 1, "done": 1}
    assert any_hub.orders() == [("1", ["A"]), ("2", ["A"])]
    assert send(any_hub, order(1, "A")) == {"duplicate": 1}


def test_ignore_skips_a_change(hub):
    hub.change("routes/orders", on_change="ignore")
    assert send(hub, order(1, "A"), order(1, "B")) == {"done": 1, "skipped": 1}
    assert (hub.orders(), hub.messages()[0].status) == ([("1", ["A"])], "done")


ROWS = "format: csv\nfields: {reference: id}\nchildren: {lines: {fields: {item: item}}}\n"


@pytest.mark.parametrize("route", [{}, {"on_change": "update"}, {"on_change": "ignore"}, {"reference": []}])
def test_lines_that_lack_a_group_by_write_no_part_of_their_order(hub, route):
    hub.change("routes/orders", **route)
    hub.define("mappings/order", ROWS)
    hub.drop("a.xml", "id,item\n1,A\n1,B\n1,C\n")
    assert (hub.run().documents, hub.orders()) == ({"held": 3}, [])
    assert "set group_by" in hub.messages()[0].reason
    hub.define("mappings/order", ROWS + "group_by: reference")
    assert (hub.retry().documents, hub.orders()) == ({"done": 1}, [("1", ["A", "B", "C"])])


@pytest.mark.slow
@pytest.mark.parametrize("route", [{"on_change": "update"}, {"reference": []}])
@pytest.mark.parametrize("group_by", ["", "group_by: [reference, customer]"])
def test_an_order_whose_lines_lie_batches_apart_is_not_written_in_part(hub, route, group_by):
    hub.change("routes/orders", **route)
    mapping = ROWS.replace("id}", "id, customer: customer}")
    hub.define("mappings/order", mapping + group_by)
    hub.drop("a.xml", "\n".join(["id,item,customer", *(f"{n},A,C1" for n in range(1000)), "0,B,", ""]))
    assert hub.run().documents == {"done": 999, "held": 2}
    assert "0" not in dict(hub.orders())
    hub.define("mappings/order", mapping + "group_by: reference")
    assert (hub.retry().documents, dict(hub.orders())["0"]) == ({"done": 1000}, ["A", "B"])


STAGED = (
    "format: staged\nfields: {reference: reference}\nchildren: {lines: {each: lines, fields: {item: item}}}"
)


@pytest.mark.parametrize(
    ("mapping", "chain", "documents"),
    [
        (ROWS, ["order", "staged"], {"held": 2}),
        (ROWS.replace("{fields", "{when: {from: item, matches: .+}, fields"), ["order"], {"held": 2}),
        (
            ROWS.replace("item: item", "item: {from: item, max_length: 1}"),
            ["order"],
            {"held": 1, "parked": 1},
        ),
    ],
)
def test_no_part_is_written_behind_a_staged_mapping_a_when_or_a_bad_line(hub, mapping, chain, documents):
    hub.define("mappings/order", mapping), hub.define("mappings/staged", STAGED)
    hub.change("routes/orders", on_change="update", mapping=chain)
    hub.drop("a.xml", "id,item\n1,A\n1,BB\n")
    assert (hub.run().documents, hub.orders()) == (documents, [])
    hub.define("mappings/order", ROWS + "group_by: reference")
    assert (hub.retry().documents, hub.orders()) == ({"done": 1}, [("1", ["A", "BB"])])


@pytest.mark.parametrize("each", [".", "./", "/rows/row"])
@pytest.mark.parametrize(
    ("format_", "payload"),
    [
        ("xml", "<rows><row><id>1</id><item>A</item></row><row><id>1</id><item>B</item></row></rows>"),
        ("json", '{"rows": {"row": [{"id": 1, "item": "A"}, {"id": 1, "item": "B"}]}}'),
    ],
)
def test_no_part_is_written_where_each_names_the_row_itself(hub, format_, payload, each):
    mapping = ROWS.replace("csv", f"{format_}\neach: /rows/row").replace("{fields", f"{{each: {each}, fields")
    hub.define("mappings/order", mapping)
    hub.change("routes/orders", on_change="update")
    hub.drop("a.xml", payload)
    assert (hub.run().documents, hub.orders()) == ({"held": 2}, [])
    hub.define("mappings/order", mapping + "group_by: reference")
    assert (hub.retry().documents, hub.orders()) == ({"done": 1}, [("1", ["A", "B"])])


def test_parts_that_a_look_up_gives_one_key_are_held_however_far_apart(hub):
    hub.define("mappings/order", ROWS + "group_by: reference")
    lookup = {"table": "stock", "match": "item", "take": "quantity"}
    hub.change("routes/orders", reference=[], lookups={"reference": lookup})
    hub.stock(1000)
    hub.sql("insert into stock values ('again', '0')")
    hub.drop("a.xml", "\n".join(["id,item", *(f"I{n:04},A" for n in range(1000)), "again,B", ""]))
    assert (hub.run().documents, "0" in dict(hub.orders())) == ({"done": 999, "held": 2}, False)


def test_an_order_that_comes_twice_with_its_own_header_record_is_a_duplicate(hub):
    mapping = ROWS.replace("{fields", "{when: {from: type, equals: L}, fields")
    hub.define("mappings/order", mapping + "when: {from: type, equals: H}")
    hub.drop("a.xml", "type,id,item\n" + "H,1,\nL,,A\nL,,B\n" * 2)
    assert (hub.run().documents, hub.orders()) == ({"done": 1, "duplicate": 1}, [("1", ["A", "B"])])


@pytest.mark.parametrize("second", ["1,x,B", "1,,B", ",1,B"])
def test_a_line_without_its_version_or_reference_holds_its_order(hub, second):
    hub.define("mappings/order", ROWS.replace("id}", "id, total: {from: v, type: integer}}"))
    hub.change("routes/orders", version="total")
    hub.drop("a.xml", f"id,v,item\n1,1,A\n{second}\n2,1,C\n")
    assert (hub.run().documents, hub.orders()) == ({"held": 1, "parked": 1, "done": 1}, [("2", ["C"])])


@pytest.mark.parametrize(
    "route",
    [
        {"partner": {"from": "customer"}},
        {"company": {"from": "customer"}},
        {"reference": ["customer", "reference"]},
    ],
)
def test_a_line_without_its_partner_or_company_holds_its_order_however_far_away(hub, route):
    mapping = ROWS.replace("id}", "id, customer: customer}")
    hub.define("mappings/order", mapping), hub.change("routes/orders", **route)
    hub.drop("a.xml", "id,customer,item\n1,C1,A\n2,C2,B\n1,,C\n")
    assert (hub.run().documents, hub.orders()) == ({"held": 1, "parked": 1, "done": 1}, [("2", ["B"])])
    hub.define("mappings/order", mapping + "group_by: reference")
    assert (hub.retry().documents, hub.orders()) == ({"done": 2}, [("1", ["A", "C"]), ("2", ["B"])])


def test_equal_rows_are_held_also_beside_a_child_that_repeats(hub):
    mapping = ROWS.replace("csv", "json").replace(
        "{lines", "{notes: {each: notes, fields: {text: text}}, lines"
    )
    hub.define("mappings/order", mapping)
    hub.change("routes/orders", erp=IMPORT["erp"] | {"omit": ["notes"]})
    hub.drop("a.xml", '[{"id": 1, "item": "A", "notes": []}, {"id": 1, "item": "A", "notes": []}]')
    assert (hub.run().documents, hub.orders()) == ({"held": 2}, [])


def list_changes(hub, message_id, position=1):
    return [(x.type, x.field, x.before, x.after) for x in hub.get_plan(message_id, position).changes]


@pytest.mark.slow
def test_a_change_is_shown_against_what_the_erp_holds_whatever_the_mapping_is_today(hub):
    hub.define("mappings/order", ROWS)
    hub.drop("a.xml", "id,item\n1,A\n"), hub.run()
    hub.drop("b.xml", "id,item\n1,B\n"), hub.run()
    hub.define("mappings/order", ROWS.replace("id}", "id, customer: item}"))
    hub.retry()
    assert list_changes(hub, 2) == [
        ("changed", "customer", "CASH", "B"),
        ("removed", "order_lines[1]", "item=A", None),
        ("added", "order_lines", None, "item=B"),
    ]


def test_a_second_equal_line_of_a_known_order_is_no_duplicate(hub):
    hub.define("mappings/order", ROWS)
    hub.drop("a.xml", "id,item\n1,A\n"), hub.run()
    hub.drop("b.xml", "id,item\n1,A\n1,A\n")
    assert hub.run().documents == {"held": 2}


@pytest.mark.slow
def test_group_by_brings_in_every_held_order_and_a_later_change_is_shown_against_its_own(hub):
    hub.define("mappings/order", ROWS)
    hub.drop("a.xml", "id,item\n1,A\n1,B\n2,C\n3,D\n3,E\n4,F\n")
    assert hub.run().documents == {"held": 4, "done": 2}
    hub.define("mappings/order", ROWS + "group_by: reference")
    assert hub.retry().documents == {"done": 4}
    assert hub.orders() == [("1", ["A", "B"]), ("2", ["C"]), ("3", ["D", "E"]), ("4", ["F"])]
    hub.drop("b.xml", "id,item\n2,Z\n"), hub.run()
    assert [change[2:] for change in list_changes(hub, 2)] == [("item=C", None), (None, "item=Z")]


@pytest.mark.slow
def test_the_last_of_a_messages_repeats_wins_once_a_person_applies_it(hub):
    hub.define("mappings/order", ROWS)
    hub.drop("a.xml", "id,item\n1,A\n2,A\n2,A\n1,B\n")
    assert hub.run().documents == {"held": 4}
    hub.apply()
    assert (hub.orders(), hub.messages()[0].status) == ([("1", ["B"]), ("2", ["A"])], "done")


def test_a_retried_old_change_does_not_undo_a_newer_message(hub):
    hub.change("routes/orders", on_change="update")
    hub.define("mappings/order", MAPPING.replace("item: Item", "item: {from: Item, max_length: 1}"))
    assert [send(hub, order(1, item)) for item in ("A", "BB", "A")] == [
        {"done": 1},
        {"parked": 1},
        {"duplicate": 1},
    ]
    hub.define("mappings/order", MAPPING)
    assert hub.retry().documents == {"skipped": 1}
    assert hub.orders() == [("1", ["A"])]


@pytest.mark.parametrize("seed", range(3))
def test_the_highest_version_wins_in_any_order(hub, seed):
    chance = random.Random(seed)
    hub.change("routes/orders", on_change="update", version="total")
    sent = [(chance.randrange(4), chance.randrange(1, 13)) for _ in range(30)]
    for start in range(0, 30, 10):
        for name in range(start, start + 10, 2):
            documents = (
                order(number, f"V{version}", total=version) for number, version in sent[name : name + 2]
            )
            hub.drop(f"{name}.xml", orders(*documents))
        hub.run()
    highest = dict(sorted(sent))
    assert hub.orders() == [(str(number), [f"V{version}"]) for number, version in highest.items()]


def test_an_update_never_recreates_what_the_erp_has_consumed(hub):
    hub.change("routes/orders", on_change="update")
    send(hub, order(1, "A"))
    hub.sql("delete from orders")
    hub.sql("delete from order_lines")
    assert send(hub, order(1, "B")) == {"held": 1}
    assert hub.apply().documents == {"held": 1}
    assert hub.act("apply", 2, 1).documents == {"done": 1}
    assert hub.orders() == [("1", ["B"])]


def test_an_update_never_overwrites_another_partners_document(hub):
    hub.change("routes/orders", on_change="update", partner={"from": "customer"})
    assert send(hub, order(1, "A", customer="X"), order(1, "B", customer="Y")) == {"done": 1, "held": 1}
    assert hub.orders() == [("1", ["A"])]


def test_the_erps_own_number_is_reported(any_hub):
    any_hub.sql("alter table orders add id integer default 4711")
    any_hub.change("routes/orders", erp=IMPORT["erp"] | {"number": "id"})
    send(any_hub, order(1))
    assert [outcome.erp_number for outcome in any_hub.outcomes(1)] == ["4711"]


def test_an_instant_lands_on_the_companys_date(hub):
    hub.sql("alter table orders add ordered date")
    hub.define("hub", "time_zone: Europe/Berlin")
    hub.define(
        "mappings/order", MAPPING.replace("  total:", "  ordered: {from: '@at', type: date}\n  total:")
    )
    send(hub, order(1).replace("<Order>", '<Order at="2027-01-31T23:20:00Z">'))
    assert hub.sql("select ordered from orders") == [("2027-02-01",)]


def test_without_a_time_zone_a_date_is_imported_as_written(hub):
    hub.sql("alter table orders add ordered date")
    hub.define(
        "mappings/order", MAPPING.replace("  total:", "  ordered: {from: '@at', type: date}\n  total:")
    )
    send(hub, order(1).replace("<Order>", '<Order at="2027-02-01T00:00:00+01:00">'))
    assert hub.sql("select ordered from orders") == [("2027-02-01",)]


@pytest.mark.slow
def test_a_held_change_can_be_applied_while_its_message_has_a_parked_document(hub):
    send(hub, order(1, "A"))
    assert send(hub, order(1, "B"), order(2, "BLOCKED")) == {"held": 1, "parked": 1}
    assert hub.apply().documents == {"done": 1, "parked": 1}
    assert hub.orders() == [("1", ["B"])]
    assert hub.apply().documents == {}


def test_an_update_that_changes_no_row_is_no_success(hub):
    hub.change("routes/orders", on_change="update")
    send(hub, order(1, "A"))
    hub.sql("create trigger frozen before update on orders begin select raise(ignore); end")
    assert send(hub, order(1, "B", total="1")) == {"parked": 1}
    assert hub.orders() == [("1", ["A"])]
