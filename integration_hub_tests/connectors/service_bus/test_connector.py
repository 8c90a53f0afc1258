from decimal import Decimal

import pytest
from pydantic import ValidationError

from integration_hub.connectors.service_bus import Outgoing, Source
from integration_hub.errors import DataError, SetupError, TransientError, UnknownOutcomeError
from integration_hub.sandbox.service_bus import ServiceBusServer
from integration_hub_tests.connectors.entra import TOKEN, Entra, private_tls
from integration_hub_tests.connectors.service_bus.conftest import ORDERS, drained, ids

pytestmark = pytest.mark.slow


def test_sends_are_split_by_size_and_by_count(broker, bus):
    sizes = [0] * 5000 + [1024] * 600 + [261_500, 10, 200_000, 100_000]
    messages = [Outgoing(str(number), b"x" * size) for number, size in enumerate(sizes)]
    bus.send("orders", messages)
    assert [(each.id, each.body) for each in broker.messages("orders")] == [(m.id, m.body) for m in messages]


def test_what_cannot_be_sent_stops_the_whole_send(broker, bus):
    fine = [Outgoing(str(number), b"x" * 200_000) for number in range(2)]
    with pytest.raises(DataError, match=r"message big has a body of 262,144 bytes.*with the properties"):
        bus.send("orders", [*fine, Outgoing("big", b"x" * 262_144)])
    with pytest.raises(DataError, match="1 to 128 characters"):
        bus.send("orders", [*fine, Outgoing("x" * 129, b"")])
    assert broker.messages("orders") == []


def test_the_premium_tier_takes_a_message_larger_than_a_batch(connect):
    with ServiceBusServer(max_message_size=3_000_000) as broker:
        broker.add_queue("orders")
        bus = connect(broker.connection())
        bus.send("orders", [Outgoing("a", b"x" * 2_000_000)])
        with pytest.raises(DataError, match="larger than the namespace allows"):
            bus.send("orders", [Outgoing("b", b"x" * 3_000_000)])
        assert [len(message.body) for message in broker.messages("orders")] == [2_000_000]


def test_a_send_with_no_answer_is_not_repeated_unasked_and_its_id_tells_a_repeat(broker, bus):
    broker.add_queue("once", duplicate_seconds=600)
    messages = [Outgoing("invoice-1", b"1"), Outgoing("invoice-2", b"2")]
    for queue, copies in (("orders", 2), ("once", 1)):
        broker.faults.drop_after_send = 1
        with pytest.raises(UnknownOutcomeError):
            bus.send(queue, messages)
        assert ids(broker.messages(queue)) == ids(messages)
        bus.send(queue, messages)
        assert ids(broker.messages(queue)) == ids(messages) * copies


def test_an_entity_that_refuses_batches_gets_each_message_once(broker, bus):
    broker.add_queue("orders", partitioned=True, duplicate_seconds=1e-9)
    messages = [Outgoing("alone", b"x" * 261_500), *(Outgoing(name, b"") for name in "abc")]
    bus.send("orders", messages)
    assert ids(broker.messages("orders")) == ids(messages)


def test_throttling_is_transient_and_certain(broker, bus):
    broker.faults.throttle_sends = 1
    with pytest.raises(TransientError, match="throttling") as caught:
        bus.send("orders", [Outgoing("a", b"")])
    assert (type(caught.value), broker.messages("orders")) == (TransientError, [])


def test_topics_and_dead_letters(broker, bus):
    broker.add_topic("events", ["shop", "bank"])
    details = {"subject": "Shipped", "content_type": "application/json"}
    bus.send("events", [Outgoing("e1", b"{}", **details, properties={"total": Decimal("1E+3"), "lines": 2})])
    broker.dead_letter("events/Subscriptions/bank", "Unknown account", "No IBAN")

    [shop] = drained(bus, Source("events", "shop"))
    [dead] = drained(bus, Source("events", "bank", dead_letter=True))

    assert (shop.id, shop.body, shop.subject, shop.content_type) == ("e1", b"{}", *details.values())
    assert (shop.properties, shop.dead_letter_reason) == ({"total": "1000", "lines": 2}, None)
    assert (dead.id, dead.dead_letter_reason, dead.dead_letter_description) == (
        "e1",
        "Unknown account",
        "No IBAN",
    )


def test_looking_for_messages_takes_none_and_always_starts_at_the_front(broker, bus):
    assert not bus.has_messages(ORDERS)
    broker.send("orders", b"")
    assert bus.has_messages(ORDERS)
    assert bus.has_messages(ORDERS)
    assert [message.delivery_count for message in drained(bus)] == [1]
    assert not bus.has_messages(ORDERS)


def test_the_connection_test_says_what_each_place_allows(broker, bus, connect):
    broker.add_topic("events", [])
    broker.send("orders", b"")
    assert bus.test(["orders", "events"]) == [
        "events: can send, but not receive",
        "orders: can receive; messages are waiting",
    ]
    with pytest.raises(SetupError, match=r"receive from events/Subscriptions/shop: .* no such queue"):
        bus.test(["events/Subscriptions/shop"])
    with pytest.raises(SetupError, match="lacks the right"):
        connect(broker.connection("send")).drain(ORDERS, print)


def test_the_key_is_tested_before_any_route_uses_it(broker, bus, connect):
    assert bus.test([]) == ["signed in; no route names a queue or topic"]
    text = broker.connection()["connection_string"]
    scoped = connect(broker.connection(), connection_string=f"{text};EntityPath=orders")
    assert scoped.test([]) == ["orders: can receive; empty"]
    with pytest.raises(SetupError, match="refused the key"):
        connect(broker.connection(), connection_string=text.replace("Key=", "Key=x")).test([])


def test_a_missing_queue_or_an_outage_at_sign_in_is_not_blamed_on_the_key(broker, bus):
    with pytest.raises(SetupError, match="no such queue"):
        bus.send("absent", [Outgoing("a", b"")])
    broker.faults.fail_sign_ins = 1
    with pytest.raises(TransientError, match="answered 503"):
        bus.send("orders", [Outgoing("a", b"")])
    bus.send("orders", [Outgoing("a", b"")])
    assert ids(broker.messages("orders")) == ["a"]


def test_a_wrong_key_or_setting(broker, connect, caplog):
    caplog.set_level("DEBUG")
    text = broker.connection()["connection_string"].replace("SharedAccessKey=", "SharedAccessKey=hunter2")
    with pytest.raises(SetupError, match="refused the key") as caught:
        connect(broker.connection(), connection_string=text).has_messages(ORDERS)
    assert "hunter2" not in f"{caught.value} {caplog.text}"
    with pytest.raises(SetupError, match="malformed"):
        connect(broker.connection(), connection_string="nonsense").has_messages(ORDERS)
    with pytest.raises(ValidationError, match="give either"):
        connect(broker.connection(), namespace="127.0.0.1")


def test_a_broker_that_is_silent_or_down_is_transient(broker, connect):
    bus = connect(broker.connection(), timeout=0.3)
    broker.faults.silent = True
    with pytest.raises(TransientError, match="no answer came in time"):
        bus.drain(ORDERS, print)
    broker.__exit__()
    with pytest.raises(TransientError) as caught:
        bus.send("orders", [Outgoing("a", b"")])
    assert type(caught.value) is TransientError


def test_entra_id_over_tls_with_a_private_ca(connect, tmp_path):
    tls = private_tls(tmp_path)
    with ServiceBusServer(tls=tls) as broker, Entra(tls=tls) as entra:
        broker.add_queue("orders")
        settings = {"type": "service_bus", "namespace": f"127.0.0.1:{broker.port}", "ca_file": "ca.pem"}
        bus = connect(settings, auth=entra.auth())
        with pytest.raises(SetupError, match="refused the key or the sign-in"):
            bus.send("orders", [Outgoing("a", b"")])
        broker.tokens.add(TOKEN)
        bus.send("orders", [Outgoing("a", b"")])
        assert ids(broker.messages("orders")) == ["a"]
        assert entra.scope == "https://servicebus.azure.net//.default"

        with pytest.raises(SetupError, match="AADSTS7000215"):
            connect(settings, auth=entra.auth("wrong")).send("orders", [Outgoing("b", b"")])
        with pytest.raises(SetupError, match="certificate is not trusted"):
            connect(broker.connection()).send("orders", [Outgoing("b", b"")])
