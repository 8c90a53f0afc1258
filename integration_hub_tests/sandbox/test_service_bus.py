"""The broker against the plain SDK, for what users' own code may ask of it."""

from pathlib import Path

import pytest
from azure.servicebus import ServiceBusClient, ServiceBusReceiveMode
from hypothesis import given
from hypothesis import strategies as st

from integration_hub.config.connections.service_bus import ServiceBusSettings
from integration_hub.connectors.service_bus import ServiceBus, Source
from integration_hub.sandbox.service_bus import ServiceBusServer
from integration_hub.sandbox.service_bus.codec import decode, encode

pytestmark = pytest.mark.slow

SCALARS = st.none() | st.booleans() | st.integers(-(2**63), 2**63 - 1) | st.text() | st.binary() | st.uuids()


@given(
    st.recursive(SCALARS, lambda inner: st.lists(inner) | st.dictionaries(st.text(), inner), max_leaves=10)
)
def test_values_survive_the_codec(value):
    data = encode(value)
    assert decode(data + b"next") == (value, len(data))


@pytest.fixture
def broker():
    with ServiceBusServer() as server:
        server.add_queue("Orders", max_deliveries=2)
        yield server


@pytest.fixture
def client(broker):
    with ServiceBusClient.from_connection_string(broker.connection()["connection_string"]) as client:
        yield client


def test_each_way_to_settle(broker, client):
    for name in ("abandoned", "refused", "deferred", "renewed"):
        broker.send("orders", b"", id=name, properties={"kept": 1})
    receiver = client.get_queue_receiver("orders")
    abandoned, refused, deferred, renewed = receiver.receive_messages(4, 5)

    receiver.dead_letter_message(refused, reason="Unknown item", error_description="X-1")
    receiver.defer_message(deferred)
    locked_until = renewed.locked_until_utc
    assert receiver.renew_message_lock(renewed) > locked_until
    receiver.complete_message(renewed)
    receiver.abandon_message(abandoned)
    [again] = receiver.receive_messages(1, 5)
    assert (again.message_id, again.delivery_count) == ("abandoned", 1)
    receiver.abandon_message(again)

    assert [message.id for message in broker.messages("orders")] == ["deferred"]
    assert [
        (message.id, message.properties["DeadLetterReason"], message.properties["kept"])
        for message in broker.messages("orders/$DeadLetterQueue")
    ] == [("abandoned", "MaxDeliveryCountExceeded", 1), ("refused", "Unknown item", 1)]
    # A deferred message would otherwise start a run on every look.
    with ServiceBus("bus", ServiceBusSettings(**broker.connection()), Path()) as bus:
        assert not bus.has_messages(Source("orders"))


def test_receive_and_delete(broker, client):
    broker.send("orders", b"a")
    receiver = client.get_queue_receiver("orders", receive_mode=ServiceBusReceiveMode.RECEIVE_AND_DELETE)
    assert [b"".join(message.body) for message in receiver.receive_messages(1, 5)] == [b"a"]
    assert broker.messages("orders") == []
