"""A correction stands where the message that it corrects stood."""

import pytest

from integration_hub.flows.imports.corrections import correct
from integration_hub_tests.orders import IMPORT, order, orders

pytestmark = pytest.mark.slow


def send(hub, *each):
    hub.drop("a.xml", orders(*each))
    return hub.run().documents


def corrected(hub, message_id, *each):
    with hub.open() as project:
        return correct(project, message_id, orders(*each).encode()).id


def test_it_does_not_overwrite_a_version_that_came_later(any_hub):
    any_hub.change("routes/orders", on_change="update")
    assert send(any_hub, order(1, "BLOCKED"), order(2, "BLOCKED")) == {"parked": 2}
    assert send(any_hub, order(1, "NEWER")) == {"done": 1}
    second = corrected(any_hub, 1, order(1, "OLD", total="x"), order(2, "B", total="x"))
    any_hub.run()
    corrected(any_hub, second, order(1, "OLD"), order(2, "B"))
    assert any_hub.run().documents == {"skipped": 1, "done": 1}
    assert any_hub.orders() == [("1", ["NEWER"]), ("2", ["B"])]


def test_it_changes_what_landed_of_its_own_message_also_from_an_earlier_place(hub):
    hub.change("routes/orders", on_change="update")
    send(hub, order(1, "BLOCKED"), order(2, "A"))
    corrected(hub, 1, order(2, "B"))
    assert hub.run().documents == {"done": 1}
    assert hub.orders() == [("2", ["B"])]


def test_what_landed_is_recognised_on_a_route_without_a_reference(hub):
    hub.define("routes/orders", {name: value for name, value in IMPORT.items() if name != "reference"})
    assert send(hub, order(1), order(2, "BLOCKED")) == {"done": 1, "parked": 1}
    corrected(hub, 1, order(1), order(2, "B"))
    assert hub.run().documents == {"duplicate": 1, "done": 1}
    assert hub.orders() == [("1", ["A"]), ("2", ["B"])]


def test_its_place_is_handed_on_by_a_dispatch_route(hub):
    hub.change("routes/orders", on_change="update", receive=[], triggers=[])
    rules = [{"when": {"from": "Order/Customer", "equals": "C1"}, "to": ["orders"]}]
    shared = {name: IMPORT[name] for name in ("direction", "object", "connection", "receive")}
    hub.define("routes/sorter", shared | {"type": "dispatch", "format": "xml", "rules": rules})
    for document in (order(1, "OLD", customer="TYPO"), order(1, "NEWER")):
        hub.drop("a.xml", orders(document))
        hub.run("sorter")
        hub.run()
    corrected(hub, 1, order(1, "OLD"))
    hub.run("sorter")
    assert hub.run().documents == {"skipped": 1}
    assert hub.orders() == [("1", ["NEWER"])]
