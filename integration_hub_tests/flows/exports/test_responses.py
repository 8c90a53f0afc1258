"""Web APIs that report a failure in the body of a 2xx response."""

import json

import pytest

from integration_hub.config.problems import DefinitionsError
from integration_hub.errors import DataError, TransientError, UnknownOutcomeError
from integration_hub.sandbox.http import Response
from integration_hub_tests.connectors.http.scripted import Scripted
from integration_hub_tests.flows.exports.helpers import MARKED, flagged, run, statuses, with_invoices

pytestmark = pytest.mark.slow

THROTTLED = {"errors": [{"message": "Throttled", "extensions": {"code": "THROTTLED"}}]}


def build_response(body, status=200):
    return Response(status, body if isinstance(body, bytes) else json.dumps(body).encode())


def define_route(hub, server, *ids, **deliver):
    hub.define("connections/api", {"type": "http", "url": server.origin, "backoff": 0, "attempts": 2})
    deliver = {"path": "/invoices", "each": True} | deliver
    with_invoices(hub, *ids, connection="api", format="json", deliver=deliver, incremental=MARKED)


def list_idempotency_keys(server):
    return [request.headers["Idempotency-Key"] for request in server.requests]


@pytest.mark.parametrize("each", [True, False])
def test_a_throttled_request_stays_open_and_is_repeated_with_its_key(hub, each):
    with Scripted(*[build_response(THROTTLED)] * 3, build_response({"data": {}})) as server:
        define_route(hub, server, 1, each=each)
        with pytest.raises(TransientError, match="THROTTLED"):
            run(hub)
        assert (statuses(hub), flagged(hub)) == (["prepared"], [])
        run(hub)
    assert (statuses(hub), flagged(hub)) == (["delivered"], [1])
    assert list_idempotency_keys(server) == list_idempotency_keys(server)[:1] * 4


def test_an_internal_error_in_the_body_has_an_unknown_outcome(hub):
    failure = build_response({"errors": [{"extensions": {"code": "INTERNAL_SERVER_ERROR"}}]})
    with Scripted(failure, Response()) as server:
        define_route(hub, server, 1)
        with pytest.raises(UnknownOutcomeError):
            run(hub)
        assert statuses(hub) == ["uploaded"]
        run(hub)
    assert list_idempotency_keys(server) == list_idempotency_keys(server)[:1] * 2


@pytest.mark.parametrize(
    ("body", "deliver"),
    [
        ({"errors": [{"message": "Unknown item"}]}, {}),
        ({"errors": "Unknown item"}, {}),
        ({"Errors": {"item": ["unknown"]}}, {}),
        ({"errors": True}, {}),
        (b'\xef\xbb\xbf{"errors": [1]}', {}),
        ({"data": {"orderCreate": {"userErrors": [{"message": "Unknown item"}]}}}, {}),
        ({"errors": ["x"]}, {"error_when": {"from": "/status", "equals": "failed"}}),
        ({"status": "FAILED"}, {"error_when": {"from": "/status", "equals": "failed"}}),
        ({"ok": False}, {"error_when": {"from": "/ok", "equals": "false"}}),
        ({"rows": [{"code": 0}, {"code": 7}]}, {"error_when": {"from": "/rows/code", "above": 0}}),
        ({"rows": [{"code": 0}, {"code": 7}]}, {"error_when": {"from": "/rows/1/code", "equals": "7"}}),
        ({"code": "n/a"}, {"error_when": {"from": "/code", "above": 0}}),
        (b"<Fault>Unknown item</Fault>", {"error_when": {"from": "/", "contains": "<Fault>"}}),
        (b"Maintenance", {"error_when": {"not": {"from": "/code", "equals": "0"}}}),
    ],
)
def test_a_reported_error_refuses_only_its_document_until_the_next_run(hub, body, deliver):
    with Scripted(build_response(body), build_response({"code": 0})) as server:
        define_route(hub, server, 1, 2, **deliver)
        result = run(hub)
        assert "Document 1 of delivery 1 was refused" in result.warnings[0]
        assert flagged(hub) == [2]
        run(hub)
    assert flagged(hub) == [1, 2]


@pytest.mark.parametrize(
    ("body", "deliver"),
    [
        *(({"errors": empty}, {}) for empty in ([], {}, None, "", 0, False)),
        ({"data": {"errors": ["a field of the document"], "orderCreate": {"userErrors": []}}}, {}),
        (b"OK", {}),
        ({"errors": ["only a warning"]}, {"ignore_errors": True}),
        ({"rows": [{"code": 0}, {"code": 7}]}, {"error_when": {"from": "/rows/0/code", "above": 0}}),
    ],
)
def test_a_response_without_an_error_is_a_success(hub, body, deliver):
    with Scripted(build_response(body)) as server:
        define_route(hub, server, 1, **deliver)
        result = run(hub)
    assert (result.warnings, flagged(hub)) == ([], [1])


@pytest.mark.parametrize("status", [200, 409])
def test_retry_when_wins_over_a_refusal(hub, status):
    with Scripted(build_response({"code": "BUSY", "errors": ["Busy"]}, status), Response()) as server:
        define_route(hub, server, 1, retry_when={"from": "/code", "equals": "BUSY"})
        result = run(hub)
    assert (result.warnings, flagged(hub), len(server.requests)) == ([], [1], 2)


def test_error_when_never_turns_an_unknown_outcome_into_a_refusal(hub):
    with Scripted(Response(502)) as server:
        define_route(hub, server, 1, error_when={"from": "/status", "not_equals": "ok"})
        with pytest.raises(UnknownOutcomeError):
            run(hub)
    assert statuses(hub) == ["uploaded"]


def test_a_whole_payload_with_errors_is_refused(hub):
    with Scripted(build_response({"errors": ["Unknown item"]})) as server:
        define_route(hub, server, 1, each=False)
        with pytest.raises(DataError, match="Unknown item"):
            run(hub)
    assert (statuses(hub), flagged(hub)) == (["refused"], [])


@pytest.mark.parametrize("subject", [{"field": "status"}, {"from": "/errors[1]/code"}, {"from": "$.status"}])
def test_a_condition_that_could_never_match_is_rejected_on_load(hub, subject):
    with Scripted() as server:
        define_route(hub, server, error_when=subject | {"equals": "failed"})
    with pytest.raises(DefinitionsError, match="a path of keys"):
        hub.open()
