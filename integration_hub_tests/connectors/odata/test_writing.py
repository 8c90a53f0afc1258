import time
from datetime import date, datetime
from decimal import Decimal

import pytest

from integration_hub.connectors.odata import ConflictError
from integration_hub.errors import DataError, SetupError, UnknownOutcomeError

WHOLE = [[("01001", "2"), ("01002", "3")]]


def writes(erp):
    return [
        request
        for request in erp.server.requests
        if request.method != "GET" and not request.path.endswith(("token", "Login"))
    ]


def test_a_document_lands_with_its_lines_in_its_own_company(erp):
    created = erp.client.create(erp.orders, "south", erp.order() | {erp.delivery: date(2027, 2, 3)})
    (found,) = erp.find(company="south", children=[erp.lines])
    assert (erp.stored(company="south"), erp.stored(), erp.find()) == (WHOLE, [], [])
    assert found.key == created.key
    assert found.values[erp.delivery] == date(2027, 2, 3)
    assert [line[erp.quantity] for line in found.values[erp.lines]] == [2, 3]


@pytest.mark.slow
@pytest.mark.parametrize("amount", ["98765432109876.5", "0.000001", "1E+3", "19.990000000000000000000000"])
def test_amounts_are_written_exactly(erp, amount):
    erp.client.create(erp.orders, "north", erp.order(lines=[erp.line(quantity=Decimal(amount))]))
    assert Decimal(erp.stored()[0][0][1]) == Decimal(amount)
    assert b"E+" not in writes(erp)[0].body


def test_a_bad_line_leaves_nothing_behind(erp):
    erp.faults.keep_header_of_failed_insert = erp.orders != "Orders"  # SAP adds a document in one step.
    with pytest.raises(DataError, match="item 'NOPE' cannot be found") as caught:
        erp.client.create(erp.orders, "north", erp.order(lines=[erp.line(), erp.line("NOPE")]))
    assert erp.stored() == []
    assert "CorrelationId" not in str(caught.value)


def test_documents_created_together_land_together_or_not_at_all(erp):
    with pytest.raises(DataError, match="NOPE"):
        erp.client.create_together(erp.orders, "north", [erp.order(), erp.order("B", [erp.line("NOPE")])])
    assert erp.stored() == []
    records = erp.client.create_together(erp.orders, "north", [erp.order(), erp.order("Ü-2")])
    assert [record.values[erp.reference] for record in records] == ["WEB-1", "Ü-2"]
    assert erp.stored() == erp.stored("Ü-2") == WHOLE


@pytest.mark.parametrize("fault", ["drop_after_commit", "fail_after_commit", "cut_answers"])
def test_a_write_whose_answer_is_lost_is_found_and_not_repeated(erp, fault):
    erp.find()
    setattr(erp.faults, fault, 1)
    with pytest.raises(UnknownOutcomeError):
        erp.client.create(erp.orders, "north", erp.order())
    assert (erp.stored(), len(erp.find()), len(writes(erp))) == (WHOLE, 1, 1)


def test_a_success_that_is_not_the_erps_is_an_unknown_outcome(erp):
    erp.find()
    erp.faults.fail, erp.faults.fail_status = 1, 200
    with pytest.raises(UnknownOutcomeError):
        erp.client.create(erp.orders, "north", erp.order())


def test_a_batch_answer_shorter_than_its_request_is_an_unknown_outcome(erp):
    erp.faults.short_batch = 1
    with pytest.raises(UnknownOutcomeError, match="incomplete"):
        erp.client.create_together(erp.orders, "north", [erp.order(), erp.order("B")])
    assert erp.stored("B") == WHOLE


@pytest.mark.slow
def test_a_lost_write_can_still_commit_after_a_search_found_nothing(bc):
    bc.faults.drop_before_commit, bc.faults.commit_after_drop = 1, 0.5
    with pytest.raises(UnknownOutcomeError):
        bc.client.create(bc.orders, "north", bc.order())
    assert bc.find() == []
    while not bc.find():
        time.sleep(0.05)
    assert bc.stored() == WHOLE


@pytest.mark.parametrize("fault", ["throttle", "throttle_in_batch", "expired"])
def test_a_write_that_never_ran_is_repeated(erp, fault):
    erp.find()
    erp.server.expire_sign_ins() if fault == "expired" else setattr(erp.faults, fault, 1)
    erp.client.create_together(erp.orders, "north", [erp.order(), erp.order("B")])
    assert (erp.stored(), len(writes(erp))) == (WHOLE, 2)


def test_an_update_replaces_lines_and_keeps_nothing_of_the_old(erp):
    first = [erp.line(**{erp.line_price: "777"}), erp.line("01002"), erp.line("01003")]
    erp.client.create(erp.orders, "south", erp.order(lines=first) | {erp.delivery: "2027-02-03"})
    erp.client.create(erp.orders, "north", erp.order())
    changes = erp.order(lines=[erp.line("01004", 9, **{erp.line_price: None})]) | {erp.delivery: None}
    erp.client.update(erp.find(company="south")[0], changes)
    (found,) = erp.find(company="south", children=[erp.lines])
    (item,) = erp.books.rows("items", "south", number="01004")
    assert (erp.stored(company="south"), erp.stored()) == ([[("01004", "9")]], WHOLE)
    assert found.values[erp.lines][0][erp.line_price] == Decimal(item["unit_price"])
    assert found.values[erp.delivery] is None


def test_an_update_without_lines_keeps_them(erp):
    erp.client.create(erp.orders, "north", erp.order())
    erp.client.update(erp.find()[0], {erp.reference: "WEB-2"})
    assert erp.stored("WEB-2") == WHOLE


def test_a_failed_update_changes_nothing_though_its_first_parts_succeeded(erp):
    erp.client.create(erp.orders, "north", erp.order())
    with pytest.raises(DataError, match="NOPE"):
        erp.client.update(erp.find()[0], {erp.reference: "B", erp.lines: [erp.line(), erp.line("NOPE")]})
    assert erp.stored() == WHOLE


@pytest.mark.parametrize("with_lines", [False, True])
def test_an_update_never_overwrites_a_change_that_it_has_not_seen(erp, with_lines):
    erp.client.create(erp.orders, "north", erp.order())
    (found,) = erp.find()
    (order,) = erp.books.rows("sales_orders", "north", external_document_number="WEB-1")
    changes = {erp.reference: "B"} | ({erp.lines: []} if with_lines else {})
    erp.books.update("sales_orders", "north", order["id"], currency_code="SEK")
    with pytest.raises(ConflictError):
        erp.client.update(found, changes)
    assert erp.stored() == WHOLE
    erp.books.delete("sales_orders", "north", order["id"])
    with pytest.raises(ConflictError, match="no longer"):
        erp.client.update(found, changes)


def test_odd_characters_in_a_key_address_the_right_row(erp):
    for number in ("O'N/É #1?%", "A,B=(C)"):
        erp.client.create(erp.items, "north", {erp.item_number: number})
        erp.client.update(
            erp.client.find(erp.items, "north", {erp.item_number: number})[0], {erp.price: "1.5"}
        )
        assert erp.books.rows("items", "north", number=number)[0]["unit_cost"] == "1.5"


def test_a_search_is_literal_and_never_empty(erp):
    erp.client.create(erp.orders, "north", erp.order())
    assert erp.find("WEB-*") == []
    for match in ({}, {erp.reference: " "}, {erp.customer: "C10001", erp.reference: None}):
        with pytest.raises(DataError, match="empty value"):
            erp.client.find(erp.orders, "north", match)


def test_values_that_do_not_fit_are_named_and_never_sent(erp):
    for quantity in (0.1, "1,5", Decimal("NaN"), Decimal("1E-21"), Decimal("1E+19"), True):
        with pytest.raises(DataError, match=rf"{erp.lines}\[2\]\.{erp.quantity} cannot take"):
            erp.client.create(erp.orders, "north", erp.order(lines=[erp.line(), erp.line(quantity=quantity)]))
    for day in ("03.02.2027", datetime(2027, 2, 3, 23, 30)):
        with pytest.raises(DataError, match="takes a date"):
            erp.client.create(erp.orders, "north", erp.order() | {erp.delivery: day})
    with pytest.raises(SetupError, match=f"Did you mean '{erp.delivery}'"):
        erp.client.create(erp.orders, "north", erp.order() | {erp.delivery.lower(): None})
    assert writes(erp) == []


def test_text_is_never_cut(bc):
    with pytest.raises(DataError, match="holds 35 characters, not 36"):
        bc.client.create(bc.orders, "north", bc.order("X" * 36))


@pytest.mark.parametrize(
    ("amount", "why"), [("0.0000001", "6 decimal places"), ("98765432109876.54321", "floating")]
)
def test_sap_is_sent_nothing_that_it_would_round(sap, amount, why):
    with pytest.raises(DataError, match=why):
        sap.client.create("Orders", "north", sap.order(lines=[sap.line(quantity=amount)]))


def test_an_order_that_vanished_into_an_invoice_is_still_found(bc):
    created = bc.client.create(bc.orders, "north", bc.order(" web-1"))
    bc.faults.drop_after_commit = 1
    with pytest.raises(UnknownOutcomeError):
        bc.client.call(created, "shipAndInvoice")
    (found,) = bc.find(" web-1")
    assert (bc.stored(), found.entity, found.posted) == ([], "salesInvoices", True)
    assert bc.client.find(bc.orders, "north", {"number": created.values["number"]}) == [found]
    assert bc.client.find(bc.orders, "north", created.key) == [found]
    with pytest.raises(ConflictError):
        bc.client.call(created, "Microsoft.NAV.shipAndInvoice")
    with pytest.raises(DataError, match="already posted"):
        bc.client.update(found, {})
    with pytest.raises(DataError, match="draft invoice only"):
        bc.client.call(found, "post")


def test_a_search_that_could_not_see_posted_documents_is_refused(bc):
    with pytest.raises(SetupError, match="survive posting"):
        bc.client.find(bc.orders, "north", {bc.reference: "WEB-1", "orderDate": "2027-01-01"})


def test_an_update_too_large_for_one_transaction_is_not_split(bc):
    created = bc.client.create(bc.orders, "north", bc.order(lines=[bc.line()] * 120))
    with pytest.raises(DataError, match="holds 100"):
        bc.client.update(created, {bc.lines: [bc.line()]})
    assert len(bc.stored()[0]) == 120


def test_actions_are_called_by_each_erps_name(fo, sap):
    fo.client.call(fo.client.create(fo.orders, "south", fo.order()), "Confirm")
    order = sap.client.create(sap.orders, "north", sap.order())
    sap.client.call(order, "Close")
    assert fo.find(company="south")[0].values["SalesOrderStatus"] == "Backorder"
    assert sap.find()[0].values["DocumentStatus"] == "bost_Close"
    with pytest.raises(SetupError, match="Did you mean 'Close'"):
        sap.client.call(order, "close")


def test_finance_operations_guards_the_company_and_the_key(fo):
    with pytest.raises(DataError, match="the company north is 'nort'"):
        fo.client.create(fo.orders, "north", fo.order() | {"dataAreaId": "sout"})
    with pytest.raises(DataError, match="SalesOrderNumber must be given"):
        fo.client.create(fo.orders, "north", fo.order() | {"SalesOrderNumber": None})
    created = fo.client.create(fo.orders, "north", fo.order() | {"dataAreaId": "NORT"})
    with pytest.raises(DataError, match="part of the key"):
        fo.client.update(created, {"SalesOrderNumber": "OTHER"})
