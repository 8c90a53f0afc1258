import threading
import time

import pytest

from integration_hub.errors import TransientError
from integration_hub_tests.connectors.service_bus.conftest import ORDERS, drained, ids

pytestmark = pytest.mark.slow


def fill(broker, count):
    expected = [f"order-{number}" for number in range(count)]
    for each in expected:
        broker.send("orders", each.encode(), id=each)
    return expected


def test_several_receivers_keep_the_order_and_complete_only_what_is_stored(broker, bus):
    expected = fill(broker, 400)
    broker.faults.delay = 0.005
    stored, threads = [], set()

    def store(batch):
        assert set(ids(batch)) <= set(ids(broker.messages("orders")))
        threads.add(threading.current_thread())
        stored.extend(batch)

    assert bus.drain(ORDERS, store, wait=0.3) == 400
    assert ids(stored) == expected
    assert threads == {threading.current_thread()}
    assert broker.messages("orders") == []


def test_a_short_batch_does_not_end_a_drain_and_a_limit_does(broker, bus):
    broker.send("orders", b"", id=0)
    stored = []

    def store(batch):
        stored.extend(batch)
        if len(stored) == 1:
            for number in range(1, 60):
                broker.send("orders", b"", id=number)

    assert bus.drain(ORDERS, store, limit=50) == 50
    assert sorted(map(int, ids(stored))) == list(range(50))
    rest = drained(bus)
    assert [(message.id, message.delivery_count) for message in rest] == [(str(n), 1) for n in range(50, 60)]


def test_when_the_store_fails_nothing_is_completed(broker, bus):
    expected = fill(broker, 100)
    stored = []

    def store(batch):
        if stored:
            raise OSError("disk full")
        stored.extend(batch)

    with pytest.raises(OSError, match="disk full"):
        bus.drain(ORDERS, store)
    assert ids(stored) + ids(broker.messages("orders")) == expected

    broker.expire_locks("orders")
    assert ids(stored) + ids(drained(bus)) == expected


def test_a_message_whose_lock_is_lost_is_stored_once_and_completed(broker, bus):
    expected = fill(broker, 3)
    broker.faults.lose_locks = 1
    assert ids(drained(bus)) == expected
    assert broker.faults.lose_locks == 0
    assert broker.messages("orders") == broker.messages("orders/$DeadLetterQueue") == []


def test_a_store_slower_than_the_lock_dead_letters_nothing(broker, bus):
    broker.add_queue("orders", lock_seconds=0.5, max_deliveries=4)
    expected, stored = fill(broker, 3), []

    def store(batch):
        time.sleep(0.6)
        stored.extend(batch)

    bus.drain(ORDERS, store, wait=0.3)
    assert ids(stored) == expected
    assert broker.messages("orders") == broker.messages("orders/$DeadLetterQueue") == []


def test_a_clock_that_runs_ahead_does_not_stop_completion(broker, bus):
    broker.add_queue("orders", max_deliveries=1)
    broker.faults.clock_offset = -3600
    expected = fill(broker, 3)
    assert ids(drained(bus)) == expected
    assert broker.messages("orders") == []


def test_after_a_cut_connection_stored_messages_come_again_with_their_ids(broker, bus):
    expected, stored = fill(broker, 3), []
    broker.faults.drop_on_complete = 1
    with pytest.raises(TransientError, match="could not complete"):
        bus.drain(ORDERS, stored.extend)

    again = drained(bus)
    assert ids(stored) == ids(again) == expected
    assert [message.delivery_count for message in stored + again] == [1, 1, 1, 2, 2, 2]
