"""Suspicious results: a full export that collapses, and an increment that would resend its history."""

import pytest

from integration_hub.errors import NotAllowedError
from integration_hub.flows import recovery
from integration_hub.flows.exports import actions
from integration_hub_tests.flows.exports.helpers import (
    MARKED,
    add,
    collect,
    flagged,
    run,
    sent_ids,
    statuses,
    with_invoices,
)

FIXED_NAME = {"folder": "out", "file": "stock.csv"}


def count_delivered_rows(hub):
    return (hub.exchange / "out/stock.csv").read_text().count("\n") - 1


@pytest.mark.parametrize(
    ("first_count", "second_count", "is_held"),
    [
        (99, 1, True),
        (99, 0, True),
        (99, 9, True),
        (10, 0, True),
        (99, 10, False),
        (10, 1, False),
        (1, 0, False),
    ],
)
def test_a_fall_to_under_a_tenth_of_ten_rows_or_more_is_held(hub, first_count, second_count, is_held):
    hub.change("routes/stock", deliver=FIXED_NAME)
    for row_count in (first_count, second_count):
        hub.stock(row_count)
        run(hub, "stock")
    assert statuses(hub) == ["delivered", "held" if is_held else "delivered"]
    assert count_delivered_rows(hub) == (first_count if is_held else second_count)


@pytest.mark.parametrize("definition", ["hub", "routes/stock"])
def test_hold_below_zero_holds_nothing(hub, definition):
    hub.change("routes/stock", deliver=FIXED_NAME)
    hub.change(definition, hold_below=0)
    for row_count in (99, 0):
        hub.stock(row_count)
        run(hub, "stock")
    assert count_delivered_rows(hub) == 0


def test_an_edited_parameter_does_not_empty_the_file_that_it_replaces(hub):
    hub.stock(20)
    erp = {"connection": "erp", "sql": "select item from stock where item like :pattern"}
    for pattern in ("I%", "typo", "I0%"):
        hub.change("routes/stock", erp=erp | {"parameters": {"pattern": pattern}}, deliver=FIXED_NAME)
        run(hub, "stock")
        assert count_delivered_rows(hub) == 20
    assert statuses(hub) == ["delivered", "superseded", "delivered"]


def send_history(hub, document_count, **route):
    with_invoices(hub, *range(document_count), **route)
    run(hub)
    collect(hub)


@pytest.mark.parametrize(
    ("sent_count", "changed_count", "is_held"),
    [(100, 51, True), (100, 50, False), (12, 12, True), (12, 10, False), (9, 9, False)],
)
def test_an_increment_that_resends_most_history_is_held(hub, sent_count, changed_count, is_held):
    send_history(hub, sent_count)
    hub.sql("update invoices set amount = '2' where id < :count", {"count": changed_count})
    run(hub)
    assert statuses(hub)[-1] == ("held" if is_held else "delivered")
    assert len(sent_ids(hub)) == (0 if is_held else changed_count)


@pytest.mark.slow
@pytest.mark.parametrize("incremental", [{"key": "id"}, MARKED], ids=["remembered", "marked"])
@pytest.mark.parametrize(
    ("action", "expected_ids"), [(actions.release, list(range(12))), (actions.dismiss, [])]
)
def test_new_documents_pass_a_held_increment_until_an_operator_decides(
    any_hub, incremental, action, expected_ids
):
    hub = any_hub
    send_history(hub, 12, incremental=incremental)
    hub.sql("update invoices set amount = '2', is_exported = false")
    add(hub, 100)
    result = run(hub)
    assert "12 of the 12 documents" in result.warnings[0]
    assert "dismiss 3" in result.warnings[0]
    assert list(collect(hub)) == ["invoices_2.csv"]
    add(hub, 101)
    with hub.open() as project:
        action(project, "invoices", 3)
    assert sent_ids(hub) == expected_ids
    run(hub)
    assert sent_ids(hub) == [101]
    assert len(flagged(hub)) == (14 if "mark" in incremental else 0)


@pytest.mark.slow
def test_a_held_increment_is_superseded_when_the_change_is_undone(hub):
    send_history(hub, 12)
    for amount in ("2", "1.50"):
        hub.sql("update invoices set amount = :amount", {"amount": amount})
        run(hub)
    assert (statuses(hub), collect(hub)) == (["delivered", "superseded"], {})


def test_a_route_whose_rows_all_change_can_turn_the_hold_off(hub):
    send_history(hub, 12, hold_below=0)
    hub.sql("update invoices set amount = '2'")
    run(hub)
    assert sent_ids(hub) == list(range(12))


def test_a_resend_that_an_operator_asked_for_after_a_restore_is_not_held(hub):
    send_history(hub, 12)
    with hub.open() as project:
        recovery.restored(project, "operator")
        recovery.resume(project, "invoices", "operator", doubtful="all", counter=1)
    run(hub)
    assert sent_ids(hub) == list(range(12))


@pytest.mark.slow
def test_a_held_full_export_cannot_be_dismissed(hub):
    for row_count in (12, 0):
        hub.stock(row_count)
        run(hub, "stock")
    with hub.open() as project, pytest.raises(NotAllowedError, match="Only a held increment"):
        actions.dismiss(project, "stock", 2)
