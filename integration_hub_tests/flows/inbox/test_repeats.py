"""A payload that is sent again under the same name."""

from pathlib import Path

import pytest

from integration_hub.flows.imports import actions, corrections
from integration_hub.storage.store.message_log import Filter
from integration_hub_tests.orders import IMPORT, order, orders

pytestmark = pytest.mark.slow


def drop_file(hub, name, text):
    hub.drop(name, text)
    hub.run()


def upload_file(hub, name, text):
    with hub.open() as project:
        actions.upload(project, "orders", Path(name), content=text.encode())
    hub.run()


def cancel_message(hub, message_id):
    with hub.open() as project:
        assert actions.cancel(project, Filter(ids=[message_id])).message_count == 1


@pytest.mark.parametrize("send", [drop_file, upload_file])
def test_a_cancelled_file_that_is_sent_again_is_processed(any_hub, send):
    any_hub.sql("alter table order_lines rename to spare_lines")
    any_hub.sql("create table order_lines (reference text, item text check (item <> 'NEW'), quantity text)")
    send(any_hub, "a.xml", orders(order(1), order(2, "NEW")))
    cancel_message(any_hub, 1)
    any_hub.sql("insert into spare_lines select * from order_lines")
    any_hub.sql("drop table order_lines")
    any_hub.sql("alter table spare_lines rename to order_lines")
    send(any_hub, "a.xml", orders(order(1), order(2, "NEW")))
    assert any_hub.orders() == [("1", ["A"]), ("2", ["NEW"])]
    assert [message.status for message in any_hub.messages()] == ["cancelled", "done"]


@pytest.mark.parametrize("send_b", [drop_file, upload_file])
@pytest.mark.parametrize("send_a", [drop_file, upload_file])
def test_a_b_a_under_two_names_ends_at_a(any_hub, send_a, send_b):
    any_hub.change("routes/orders", on_change="update")
    send_a(any_hub, "a.xml", orders(order(1, "A")))
    send_b(any_hub, "b.xml", orders(order(1, "B")))
    send_a(any_hub, "a.xml", orders(order(1, "A")))
    assert any_hub.orders() == [("1", ["A"])]


def test_a_b_a_ends_at_a_when_b_and_a_arrive_together(hub):
    hub.change("routes/orders", on_change="update")
    drop_file(hub, "a.xml", orders(order(1, "A")))
    hub.drop("b.xml", orders(order(1, "B")), age=9)
    drop_file(hub, "a.xml", orders(order(1, "A")))
    assert hub.orders() == [("1", ["A"])]


def test_a_b_a_through_a_dispatch_route_ends_at_a(hub):
    front = {key: IMPORT[key] for key in ("direction", "connection", "receive")}
    hub.define("routes/front", front | {"type": "dispatch", "rules": [{"to": "orders"}]})
    hub.change("routes/orders", on_change="update", receive=[], triggers=[])
    redelivered_counts = []
    for item in "ABAA":
        hub.drop(f"{item}.xml", orders(order(1, item)))
        redelivered_counts.append(hub.run("front").redelivered)
        hub.run()
    assert (hub.orders(), redelivered_counts) == ([("1", ["A"])], [0, 0, 0, 1])


def test_a_claim_that_was_stored_but_not_archived_does_not_undo_a_later_file(hub):
    hub.change("routes/orders", on_change="update")
    claim_name = ".ihub-000000000001-a.xml.claimed"
    drop_file(hub, claim_name, orders(order(1, "A")))
    drop_file(hub, "b.xml", orders(order(1, "B")))
    drop_file(hub, claim_name, orders(order(1, "A")))
    assert hub.orders() == [("1", ["B"])]


def test_without_a_reference_a_repeat_is_a_redelivery_whatever_came_between(hub):
    hub.change("routes/orders", reference=[])
    for reference in "121":
        drop_file(hub, f"{reference}.xml", orders(order(reference)))
    assert [message.status for message in hub.messages()] == ["done", "done"]


def test_a_corrected_file_that_is_sent_again_does_not_undo_its_correction(hub):
    drop_file(hub, "a.xml", orders(order(1, "BLOCKED")))
    with hub.open() as project:
        corrections.correct(project, 1, orders(order(1, "B")).encode())
    drop_file(hub, "a.xml", orders(order(1, "BLOCKED")))
    assert [message.status for message in hub.messages()] == ["cancelled", "done"]
