import json

import pytest

from integration_hub.errors import DataError, TransientError
from integration_hub.flows.exports import resend
from integration_hub.sandbox.http import HangUp, Response
from integration_hub.sandbox.service_bus import ServiceBusServer
from integration_hub_tests.connectors.http.scripted import Scripted
from integration_hub_tests.flows.exports.helpers import MARKED, add, flagged, run, statuses, with_invoices

pytestmark = pytest.mark.slow

EACH = {
    "path": "/invoices?amount={amount}",
    "each": True,
    "partner_id": "/data/id",
    "update": {"method": "PUT", "path": "/invoices/{partner_id}"},
}


@pytest.fixture
def broker():
    with ServiceBusServer() as server:
        server.add_queue("out", duplicate_seconds=600)
        server.add_topic("news", ["shop"])
        yield server


def to_bus(hub, broker, *ids, **deliver):
    hub.define("connections/bus", broker.connection())
    return with_invoices(hub, *ids, connection="bus", format="json", deliver=deliver, incremental=MARKED)


def to_api(hub, server, *ids, **deliver):
    hub.define("connections/api", {"type": "http", "url": server.origin})
    return with_invoices(hub, *ids, connection="api", format="json", deliver=deliver)


def created(id):
    return Response(201, json.dumps({"data": {"id": id}}).encode())


def calls(server):
    return [(request.method, request.target) for request in server.requests]


def test_one_message_goes_to_a_topic(hub, broker):
    run(to_bus(hub, broker, 1, 2, topic="news", subject="Invoices {counter}"))
    [message] = broker.messages("news/Subscriptions/shop")
    assert (message.subject, [row["id"] for row in json.loads(message.body)]) == ("Invoices 1", [1, 2])


def test_a_lost_acknowledgement_repeats_the_same_ids_and_a_resend_does_not(hub, broker):
    to_bus(hub, broker, 1, 2, queue="out", each=True)
    broker.faults.drop_after_send = 1
    with pytest.raises(TransientError):
        run(hub)
    assert flagged(hub) == []
    run(hub)
    assert [json.loads(message.body)["id"] for message in broker.messages("out")] == flagged(hub) == [1, 2]
    with hub.open() as project:
        resend(project, "invoices", 1)
    bodies = [message.body for message in broker.messages("out")]
    assert bodies[2:] == bodies[:2]


def test_a_payload_past_the_size_limit_is_an_error_and_holds_up_no_other_document(hub, broker):
    to_bus(hub, broker, 1, 2, 3, queue="out")
    hub.sql("update invoices set amount = :long where id = 2", {"long": "x" * 300_000})
    with pytest.raises(DataError, match=r"takes 262,144.*each: true"):
        run(hub)
    assert (statuses(hub), flagged(hub)) == (["refused"], [])
    hub.change("routes/invoices", deliver={"queue": "out", "each": True})
    result = run(hub)
    assert (result.lines, result.skipped, "Document 2" in result.warnings[0]) == (2, 1, True)
    assert [json.loads(message.body)["id"] for message in broker.messages("out")] == flagged(hub) == [1, 3]


def test_the_partners_id_addresses_later_updates(any_hub):
    with Scripted(created("a/1"), created(7), Response()) as server:
        hub = to_api(any_hub, server, 1, 2, **EACH)
        hub.sql("update invoices set amount = '1&x=../' where id = 2")
        run(hub)
        for amount in ("2", "3"):
            hub.sql("update invoices set amount = :amount where id = 1", {"amount": amount})
            run(hub)
    first = [("POST", "/invoices?amount=1.50"), ("POST", "/invoices?amount=1%26x%3D..%2F")]
    assert calls(server) == first + [("PUT", "/invoices/a%2F1")] * 2
    assert json.loads(server.requests[-1].body) == {"id": 1, "amount": "3"}


def test_after_a_lost_answer_only_the_open_request_is_repeated_with_its_key(hub):
    with Scripted(created(1), HangUp(), created(2)) as server:
        to_api(hub, server, 1, 2, **EACH)
        with pytest.raises(TransientError):
            run(hub)
        run(hub)
    keys = [request.headers["Idempotency-Key"] for request in server.requests]
    assert [json.loads(request.body)["id"] for request in server.requests] == [1, 2, 2]
    assert keys[0] != keys[1] == keys[2]


def test_a_refused_document_goes_again_and_one_without_an_id_is_never_created_twice(hub):
    with Scripted(Response(422, b"Bad item"), Response(201, b"ok"), created(1)) as server:
        to_api(hub, server, 1, 2, **EACH)
        warnings = "\n".join(run(hub).warnings)
        assert "Bad item" in warnings
        assert "The answer for 2 has no id" in warnings
        hub.sql("update invoices set amount = '2' where id = 2")
        assert "gave no id" in run(hub).warnings[0]
    assert [json.loads(request.body)["id"] for request in server.requests] == [1, 2, 1]


def test_a_whole_payload_is_one_request(hub):
    with Scripted() as server:
        to_api(hub, server, 1, path="/batches/{counter}", method="PUT")
        run(hub)
        add(hub, 2)
        run(hub)
    assert calls(server) == [("PUT", "/batches/1"), ("PUT", "/batches/2")]
    assert server.requests[1].headers["Content-Type"] == "application/json"
