"""A real process is killed at each step between receipt and the final status."""

import random
import time
from concurrent.futures import ThreadPoolExecutor
from itertools import count

import pytest

from integration_hub_tests import crashes
from integration_hub_tests.orders import IMPORT, Hub, order, orders

pytestmark = pytest.mark.slow

_AT_ONCE = 12


def remote_files(hub, request, name):
    server = request.getfixturevalue(f"sandbox_{name}")
    hub.define("connections/exchange", server.connection())
    if name == "azure_files":
        return lambda file, text: server.write(f"in/{file}", text.encode())
    return lambda file, text: (server.folder / "in" / file).write_text(text)


@pytest.mark.parametrize("transport", ["sftp", "azure_files"])
def test_each_file_transport_loses_and_doubles_nothing(hub, request, transport):
    send = remote_files(hub, request, transport)
    for step in count(1):
        send(f"{step}.xml", orders(order(f"{step:02}", "A", "B")))
        killed = crashes.killed_at(step, hub.root, "orders")
        hub.run()
        assert hub.orders() == [(f"{number:02}", ["A", "B"]) for number in range(1, step + 1)]
        if not killed:
            break
    assert step > 10
    assert [message.status for message in hub.messages()] == ["done"] * step


def test_service_bus_loses_and_doubles_nothing(tmp_path, sandbox_service_bus):
    """A drain mostly waits, so the steps are tried side by side, each with its own project and queue."""
    bus = sandbox_service_bus

    def is_killed_at(step):
        hub, queue = Hub(tmp_path / str(step)), f"shop{step}"
        bus.add_queue(queue)
        hub.define("connections/bus", bus.connection() | {"receivers": 1})
        hub.change("routes/orders", connection="bus", receive={"queue": queue})
        assert hub.messages() == []
        bus.send(queue, orders(order("1", "A", "B")).encode(), id="1.xml")
        killed = crashes.killed_at(step, hub.root, "orders")
        bus.expire_locks(queue)
        hub.run(receive=bool(bus.messages(queue)))
        assert hub.orders() == [("1", ["A", "B"])]
        assert ([message.status for message in hub.messages()], bus.messages(queue)) == (["done"], [])
        return killed

    killed = []
    with ThreadPoolExecutor(_AT_ONCE) as pool:
        while all(killed):
            killed += pool.map(is_killed_at, range(len(killed) + 1, len(killed) + 1 + _AT_ONCE))
    assert killed.index(False) >= 10


def settle(hub):
    hub.run()
    while hub.messages(statuses=["waiting"]):
        time.sleep(0.05)
        hub.retry()


def test_each_erp_gets_each_document_once_and_whole(hub, erp):
    erp.settle(0.05)
    hub.change("routes/orders", on_change="update")
    expected = []
    for step in count(1):
        name = f"{step:02}"
        hub.drop(f"{step}.xml", orders(erp.order(name, 0, 1), erp.order(name, 2, 3)))
        killed = crashes.killed_at(step, hub.root, "orders")
        assert erp.orders()[len(expected) :] in ([], [(name, [0, 1])], [(name, [2, 3])])
        settle(hub)
        expected.append((name, [2, 3]))
        assert erp.orders() == expected
        if not killed:
            break
    assert step > 15
    assert {message.status for message in hub.messages()} == {"done"}


def test_an_action_runs_once(hub, bc):
    bc.settle(0.05)
    hub.change("routes/orders", erp=bc.target | {"action": "shipAndInvoice"})
    for step in count(1):
        hub.drop(f"{step}.xml", orders(bc.order(f"{step:02}")))
        killed = crashes.killed_at(step, hub.root, "orders")
        settle(hub)
        assert bc.orders("sales_invoice") == [(f"{number:02}", [0]) for number in range(1, step + 1)]
        if not killed:
            break
    assert (bc.orders(), {message.status for message in hub.messages()}) == ([], {"done"})


def test_two_drains_that_are_killed_at_random_double_nothing(hub, bc):
    bc.settle(0.05)
    # A second route brings the same orders into the same ERP.
    hub.define(
        "routes/twin",
        IMPORT | {"company": "north", "erp": bc.target, "receive": {"folder": "in", "min_age": 0}},
    )
    chance = random.Random(5)
    for turn in range(8):
        for number in range(4):
            hub.drop(f"{turn}-{number}.xml", orders(bc.order(f"{turn}{number % 3}", 0, 1)))
        routes = ("orders", chance.choice(["orders", "twin"]))
        for process in [crashes.start(hub.root, route, chance.randint(1, 40)) for route in routes]:
            process.join()
    for _ in range(3):
        time.sleep(0.06)
        for route in ("orders", "twin"):
            hub.run(route)
            hub.retry(route)
    assert bc.orders() == [(f"{turn}{number}", [0, 1]) for turn in range(8) for number in range(3)]
