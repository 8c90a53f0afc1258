from decimal import Decimal

import pytest

from integration_hub.errors import DataError, SetupError, TransientError


def matches(erp, *references, customer="C10001"):
    return [{erp.customer: customer, erp.reference: reference} for reference in references]


@pytest.mark.slow
def test_finding_many_agrees_with_finding_each(erp):
    for reference in ("WEB-1", "O'Neil & Sons+1", "WEB-99"):
        erp.client.create(erp.orders, "north", erp.order(reference))
    erp.client.create(erp.orders, "south", erp.order("SOUTH-1"))
    wanted = matches(erp, "WEB-1", "WEB-1", "O'Neil & Sons+1", "WEB-*", "SOUTH-1", "web-1")
    wanted += matches(erp, "WEB-1", customer="C10002")
    one_by_one = [erp.client.find(erp.orders, "north", match) for match in wanted]
    assert [len(records) for records in one_by_one[:5] + one_by_one[6:]] == [1, 1, 1, 0, 0, 0]

    pages = []
    erp.faults.before_page = pages.append
    absent = matches(erp, *(f"NEW-{number}" for number in range(100)))
    found = erp.client.find_each(erp.orders, "north", [*wanted, *absent, *matches(erp, "WEB-99")])
    assert found[:-1] == one_by_one + [[]] * 100
    assert [record.values[erp.reference] for record in found[-1]] == ["WEB-99"]
    assert 0 < len(pages) < 30
    assert erp.client.find_each(erp.orders, "north", []) == []


def test_finding_many_sees_posted_documents_or_refuses(bc):
    bc.client.call(bc.client.create(bc.orders, "north", bc.order()), "shipAndInvoice")
    (posted,), absent = bc.client.find_each(bc.orders, "north", matches(bc, "WEB-1", "WEB-2"))
    assert (posted.posted, absent) == (True, [])
    unsearchable = [match | {bc.delivery: "2027-02-03"} for match in matches(bc, "NEW-1", "NEW-2")]
    with pytest.raises(SetupError, match="survive posting"):
        bc.client.find_each(bc.orders, "north", unsearchable)


def test_a_blank_reference_is_never_taken_for_an_order_without_one(erp):
    for empty in (None, "", " "):
        with pytest.raises(DataError, match=rf"empty value \({erp.reference}\)"):
            erp.find(empty)
        with pytest.raises(DataError, match="empty value"):
            erp.client.find_each(erp.orders, "north", matches(erp, "WEB-1", empty))


def test_a_failed_search_is_never_an_empty_one(erp):
    erp.find()
    erp.faults.fail = 1000
    with pytest.raises(TransientError):
        erp.client.find_each(erp.orders, "north", matches(erp, "WEB-1", "WEB-2"))


def test_rows_come_once_and_only_for_the_values_asked(erp):
    items = erp.read(erp.items, select=[erp.item_number, erp.price])
    first, *others = (item[erp.item_number] for item in items)
    erp.faults.page_size = 3
    absent = [f"X{number}" for number in range(90)]
    values = [first, None, "*", "0*", "9" * 500, *absent, *others[1:], first]
    rows = erp.client.rows_with(erp.items, "north", erp.item_number, values, [erp.price])
    assert sorted(rows, key=items.index) == [items[0], *items[2:]]
    assert erp.client.rows_with(erp.items, "north", erp.item_number, []) == []


def test_checking_a_document_names_what_does_not_fit_and_writes_nothing(erp):
    erp.client.check(erp.orders, "north", erp.order())
    assert erp.stored() == []
    lines = [erp.line(), erp.line(quantity=Decimal("1E-21"))]
    with pytest.raises(DataError, match=rf"{erp.lines}\[2\]\.{erp.quantity} cannot take"):
        erp.client.check(erp.orders, "north", erp.order(lines=lines))
    with pytest.raises(SetupError, match="colour"):
        erp.client.check(erp.orders, "north", erp.order() | {"colour": "red"})
