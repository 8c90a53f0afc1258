from decimal import Decimal

import pytest

from integration_hub.flows.imports import actions, find_work
from integration_hub.flows.inbox.search import Searcher
from integration_hub.storage.store.message_log import Filter
from integration_hub_tests.orders import IMPORT, MAPPING, order, orders

pytestmark = pytest.mark.slow


@pytest.fixture
def bus(hub, sandbox_service_bus):
    hub.define("connections/bus", sandbox_service_bus.connection() | {"receivers": 2})
    hub.change("routes/orders", connection="bus", receive=[{"queue": "shop", "subject": "NewOrder"}])
    return sandbox_service_bus


def body(*each):
    return orders(*each).encode()


def test_the_most_specific_definition_wins_then_priority_then_order(hub):
    hub.define("connections/bus", "{type: service_bus, connection_string: {env: BUS}}")
    entries = {
        "any": {},
        "by_subject": {"subject": "A"},
        "by_subject_first": {"subject": "A", "priority": 7},
        "by_subject_second": {"subject": "A", "priority": 8},
        "by_type": {"content_type": "application/json"},
        "by_type_too": {"content_type": "application/json"},
        "exact": {"content_type": "application/json", "subject": "B"},
        "dead": {"dead_letter": True},
    }
    for name, entry in entries.items():
        hub.define(f"routes/{name}", IMPORT | {"connection": "bus", "receive": {"queue": "Shop"} | entry})
    searcher = Searcher(hub.open().definitions, "bus")

    def route(content_type, subject, entity="shop"):
        chosen = searcher.choose({"entity": entity, "content_type": content_type, "subject": subject})
        return chosen and chosen.route

    assert route("Application/JSON; charset=utf-8", "b") == "exact"
    assert route("application/json", "A") == "by_type"
    assert route("text/xml", "A") == "by_subject_first"
    assert route(None, None) == "any"
    assert route("application/json", "B", "shop/$deadletterqueue") == "dead"
    assert route(None, None, "other") is None


def test_a_lost_lock_doubles_nothing_and_dead_letters_nothing(hub, bus):
    bus.faults.lose_locks = 1
    for number in (1, 2, 3):
        bus.send("shop", body(order(number)), id=f"m{number}", subject="NewOrder")
    with hub.open() as project:
        assert list(find_work(project, ["orders"])) == [("orders", True)]
    assert (hub.run().received, bus.faults.lose_locks) == (3, 0)
    assert hub.orders() == [("1", ["A"]), ("2", ["A"]), ("3", ["A"])]
    assert bus.messages("shop") == bus.messages("shop/$DeadLetterQueue") == []


def test_a_reused_message_id_loses_nothing(hub, bus):
    hub.change("routes/orders", on_change="update")
    for item in "ABAA":
        bus.send("shop", body(order(1, item)), id="item-1", subject="NewOrder")
    result = hub.run()
    assert (result.received, result.redelivered, hub.orders()) == (3, 1, [("1", ["A"])])


def test_an_unclaimed_message_is_kept_and_can_be_searched_again(hub, bus):
    bus.send("shop", body(order(1)), subject="Rush")
    assert hub.run().open_messages == 1
    assert [(message.route, message.status) for message in hub.messages()] == [("", "unassigned")]
    with hub.open() as project:
        assert "it wants the subject 'NewOrder'" in "\n".join(actions.explain(project, 1))
        assert actions.retry(project, Filter(ids=[1])) == []
    hub.change("routes/orders", receive=[{"queue": "shop", "company": "north"}])
    assert hub.retry().documents == {"done": 1}
    [message] = hub.messages()
    assert (message.company, message.assigned_by) == ("north", "search definition 1 of orders")


def test_a_message_that_two_people_assign_at_once_is_processed_once(hub, bus, monkeypatch):
    bus.send("shop", body(order(1)), subject="Rush")
    hub.run()
    hub.change("routes/orders", receive=[{"queue": "shop"}])
    choose = Searcher.choose

    def overtaken(*arguments):
        monkeypatch.setattr(Searcher, "choose", choose)
        hub.retry()
        return choose(*arguments)

    monkeypatch.setattr(Searcher, "choose", overtaken)
    hub.retry()
    assert [(message.status, message.attempts) for message in hub.messages()] == [("done", 1)]


def test_a_subscriptions_dead_letters_come_with_their_reason(hub, bus):
    bus.add_topic("events", ["hub"])
    hub.change("routes/orders", receive=[{"topic": "events", "subscription": "hub", "dead_letter": True}])
    mapping = MAPPING.replace("customer: Customer", "customer: $message.dead_letter_reason")
    hub.define("mappings/order", mapping.replace("from: Total", "from: $message.properties.Total"))
    bus.send("events", body(order(1)), properties={"Total": "7.50"})
    bus.dead_letter("events/Subscriptions/hub", "Refused")
    hub.run()
    [(customer, total)] = hub.sql("select customer, total from orders")
    assert (customer, Decimal(total)) == ("Refused", Decimal("7.5"))


def test_a_cancelled_message_that_is_sent_again_is_processed(hub, bus):
    bus.send("shop", body(order(1, "BLOCKED")), id="order-1", subject="NewOrder")
    hub.run()
    with hub.open() as project:
        actions.cancel(project, Filter(ids=[1]))
    bus.send("shop", body(order(1, "BLOCKED")), id="order-1", subject="NewOrder")
    hub.run()
    assert [message.status for message in hub.messages()] == ["cancelled", "parked"]
