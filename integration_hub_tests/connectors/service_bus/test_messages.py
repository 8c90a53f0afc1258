import json
import struct
import uuid
from decimal import Decimal

import pytest
from azure.servicebus import ServiceBusClient, ServiceBusMessage
from hypothesis import given
from hypothesis import strategies as st

from integration_hub.connectors.service_bus import Source
from integration_hub.connectors.service_bus.decoding import unwrap_dotnet_string
from integration_hub.sandbox.service_bus.codec import Raw
from integration_hub_tests.connectors.service_bus.conftest import ORDERS, drained, ids

pytestmark = pytest.mark.slow

WRAPPER = b"@\x06string\x083http://schemas.microsoft.com/2003/10/Serialization/"


def test_every_kind_of_body_and_id(broker, bus):
    guid = uuid.uuid4()
    broker.send("orders", b"\xff\x00" * 100_000, id=guid, correlation_id=7)
    broker.send("orders", "Größe", id=12, subject="NewOrder", content_type="text/plain")
    broker.send("orders", {"order": "W-1", "lines": [1, None], "scan": b"\xff"}, properties={"shop": "Köln"})
    broker.send("orders", (["a", 1], [True]))
    broker.send("orders", None)
    broker.send("orders", WRAPPER + b"\x99\x02{}")

    received = drained(bus)

    data, text, value, sequence, empty, wrapped = received
    assert ids(received) == [str(guid), "12", "sequence:3", "sequence:4", "sequence:5", "sequence:6"]
    assert (data.body, data.correlation_id, data.subject) == (b"\xff\x00" * 100_000, "7", None)
    assert (text.body.decode(), text.subject, text.content_type) == ("Größe", "NewOrder", "text/plain")
    assert json.loads(value.body) == {"order": "W-1", "lines": [1, None], "scan": "base64:/w=="}
    assert value.properties == {"shop": "Köln"}
    assert (json.loads(sequence.body), empty.body, wrapped.body) == (["a", 1, True], b"", b"{}")


def test_what_the_sdk_cannot_decode_holds_up_nothing(broker, bus):
    nested = []
    for _ in range(100):
        nested = [nested]
    broker.send("orders", b"too deep", properties={"tree": nested})
    amounts = {"a": "19.99", "b": "-98765432109876.54", "c": "0.00", "d": "79228162514264337593543950335"}
    with (
        ServiceBusClient.from_connection_string(
            broker.connection()["connection_string"], keep_alive=0
        ) as client,
        client.get_queue_sender("orders", keep_alive=0) as sender,
    ):
        properties = {name: Decimal(amount) for name, amount in amounts.items()}
        sender.send_messages(ServiceBusMessage(b"decimals", application_properties=properties))
    rare = {
        "char": Raw(b"\x73" + "€".encode("utf-32-be")),
        "largest decimal32": Raw(b"\x74" + bytes.fromhex("6CB8967F")),
        "decimal64": Raw(b"\x84" + bytes.fromhex("31800000000007CF")),
    }
    broker.send("orders", b"rare", properties=rare)

    assert bus.has_messages(ORDERS)
    deep, decimals, last = drained(bus)

    assert "nesting" in deep.unreadable
    assert deep.body.endswith(b"too deep")
    assert (decimals.properties, decimals.unreadable) == (amounts, None)
    assert last.properties == {"char": "€", "largest decimal32": "9999999", "decimal64": "19.99"}
    assert broker.messages("orders") == []


RECORDS = [(0x98, "B", "utf-8"), (0x9A, "H", "utf-8"), (0x9C, "I", "utf-8")]
RECORDS += [(0xB6, "B", "utf-16-le"), (0xB8, "H", "utf-16-le"), (0xBA, "I", "utf-16-le")]


@given(st.lists(st.tuples(st.sampled_from(RECORDS), st.text(max_size=60)), min_size=1), st.booleans())
def test_dotnet_strings_are_unwrapped_and_damaged_ones_kept(parts, ends_itself):
    body = WRAPPER
    for number, ((record, length, encoding), text) in enumerate(parts, 1):
        data = text.encode(encoding)
        body += struct.pack(f"<B{length}", record + (ends_itself and number == len(parts)), len(data)) + data
    body += b"" if ends_itself else b"\x01"

    assert unwrap_dotnet_string(body) == "".join(text for _, text in parts).encode()
    for damaged in (body[:-1], body + b"more"):
        assert unwrap_dotnet_string(damaged) == damaged


def test_a_length_that_looks_like_a_brace_is_not_text():
    text = b'{"note": "' + b"x" * 111 + b'"}'
    assert unwrap_dotnet_string(WRAPPER + b"\x98{" + text + b"\x01") == text


@pytest.mark.parametrize(
    "source", [Source("a/b"), Source("a", dead_letter=True), Source("a", "s"), Source("a/b", "s", True)]
)
def test_a_source_survives_as_text(source):
    assert Source.parse(str(source)) == source
