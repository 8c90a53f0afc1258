import base64
import json
import logging
import time
import traceback
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from decimal import Decimal
from urllib.parse import parse_qsl

import pytest
from pydantic import ValidationError

from integration_hub.errors import DataError, SetupError, TransientError, UnknownOutcomeError
from integration_hub.sandbox.http import HangUp, Response
from integration_hub_tests.connectors.entra import private_tls
from integration_hub_tests.connectors.http.scripted import Scripted, connect

SECRET = "s3cr&t+/=key"
AUTHS = {
    "basic": {"type": "basic", "user": "hub", "password": SECRET},
    "bearer": {"type": "bearer", "token": SECRET},
    "header": {"type": "api_key", "key": SECRET},
    "parameter": {"type": "api_key", "key": SECRET, "parameter": "code"},
}


@pytest.fixture
def api():
    with ExitStack() as stack:

        def start(*answers, **settings):
            server = stack.enter_context(Scripted(*answers))
            return server, stack.enter_context(
                connect({"type": "http", "url": f"{server.origin}/v1"}, **settings)
            )

        yield start


@pytest.fixture
def issuer():
    def token(request):
        body = {"access_token": f"token-{len(server.requests)}", "expires_in": server.lifetime}
        return Response(200, json.dumps(body).encode())

    with Scripted(token) as server:
        server.lifetime = "3599"
        server.auth = {
            "type": "client_credentials",
            "token_url": server.origin,
            "client_id": "hub",
            "client_secret": SECRET,
        }
        yield server


def test_each_fixed_sign_in_is_sent(api):
    sent = {}
    for name, auth in {**AUTHS, "none": {"type": "none"}}.items():
        server, http = api(auth=auth)
        http.request("GET", "/orders?page=2")
        sent[name] = server.requests[0]
    assert (
        sent["basic"].headers["Authorization"]
        == "Basic " + base64.b64encode(f"hub:{SECRET}".encode()).decode()
    )
    assert sent["bearer"].headers["Authorization"] == f"Bearer {SECRET}"
    assert sent["header"].headers["X-API-Key"] == SECRET
    assert sent["parameter"].query == {"page": "2", "code": SECRET}
    assert "Authorization" not in sent["none"].headers


@pytest.mark.parametrize("auth", AUTHS)
def test_a_secret_that_the_server_quotes_reaches_no_error_or_log(api, auth, caplog):
    caplog.set_level(logging.DEBUG)
    _, http = api(
        lambda request: Response(400, f"{request.target} {request.headers}".encode()), auth=AUTHS[auth]
    )
    with pytest.raises(SetupError, match=r"\*\*\*") as caught:
        http.request("GET", "orders")
    shown = "".join(traceback.format_exception(caught.value)) + caplog.text + repr(http) + repr(http.settings)
    assert "/v1/orders" in caplog.text
    assert "s3cr" not in shown
    assert base64.b64encode(b"hub:s3cr&").decode() not in shown


def test_a_token_and_a_connection_are_reused(api, issuer):
    server, http = api(auth=issuer.auth | {"scope": "orders"})
    for _ in range(5):
        http.request("GET")
    (asked,) = issuer.requests
    form = {
        "grant_type": "client_credentials",
        "scope": "orders",
        "client_id": "hub",
        "client_secret": SECRET,
    }
    assert dict(parse_qsl(asked.body.decode())) == form
    assert {request.headers["Authorization"] for request in server.requests} == {"Bearer token-1"}
    assert server.connections == 1


def test_client_credentials_can_travel_as_basic(api, issuer):
    api(auth=issuer.auth | {"send_as": "basic"})[1].request("GET")
    assert base64.b64decode(issuer.requests[0].headers["Authorization"][6:]) == b"hub:s3cr%26t%2B%2F%3Dkey"
    assert issuer.requests[0].body == b"grant_type=client_credentials"


def test_a_token_is_replaced_before_it_ends(api, issuer):
    issuer.lifetime = 0.2
    server, http = api(auth=issuer.auth)
    http.request("GET")
    time.sleep(0.11)
    http.request("GET")
    assert server.requests[-1].headers["Authorization"] == "Bearer token-2"


def test_threads_share_one_renewal(api, issuer):
    def refuse_the_first_token(request):
        time.sleep(0.02)
        return Response(401 if request.headers["Authorization"] == "Bearer token-1" else 200)

    server, http = api(refuse_the_first_token, auth=issuer.auth, max_requests=3)
    with ThreadPoolExecutor(9) as pool:
        assert set(pool.map(lambda _: http.request("POST").status, range(9))) == {200}
    assert len(issuer.requests) == 2
    assert 1 < server.most_in_flight <= 3


def test_a_fresh_token_that_is_refused_is_no_loop(api, issuer):
    server, http = api(Response(401), auth=issuer.auth)
    with pytest.raises(SetupError, match="Check the credentials"):
        http.request("GET")
    assert len(server.requests) == 2


def test_a_token_outage_leaves_a_write_unsent_and_repeatable(api, issuer):
    issuer.answers[:0] = [Response(503), HangUp()]
    server, http = api(auth=issuer.auth)
    http.request("POST")
    assert len(server.requests) == 1


@pytest.mark.parametrize(
    "failure", [Response(500), Response(503), Response(408), HangUp(), Response(200, b"half of it", cut=True)]
)
def test_a_read_is_repeated_and_a_write_is_not(api, failure):
    server, http = api(failure, Response(200, b"whole"), failure, Response())
    assert http.request("GET").content == b"whole"
    with pytest.raises(UnknownOutcomeError):
        http.request("POST", content=b"order", idempotency_key="d-1")
    assert [request.method for request in server.requests] == ["GET", "GET", "POST"]
    assert server.requests[-1].headers["Idempotency-Key"] == "d-1"


def test_a_write_that_times_out_has_an_unknown_outcome(api):
    server, http = api(lambda _: time.sleep(0.3) or Response(), timeout=0.1)
    with pytest.raises(UnknownOutcomeError, match=r"did not answer in 0\.1 s"):
        http.request("POST")
    assert len(server.requests) == 1


def test_a_write_to_a_server_that_is_down_is_known_not_to_have_landed(api):
    server, http = api()
    server.close()
    with pytest.raises(TransientError, match="cannot be reached") as caught:
        http.request("POST")
    assert not isinstance(caught.value, UnknownOutcomeError)


@pytest.mark.parametrize(
    ("status", "kind"),
    [
        (400, DataError),
        (409, DataError),
        (422, DataError),
        (403, SetupError),
        (404, SetupError),
        (307, SetupError),
    ],
)
def test_a_refused_write_says_whose_fault_it_is(api, status, kind):
    server, http = api(Response(status, b"no such item", {"Location": "/elsewhere"}))
    with pytest.raises(kind, match=f"POST /v1/orders failed with {status}.*no such item"):
        http.request("POST", "orders")
    assert len(server.requests) == 1


@pytest.mark.slow
def test_retry_after_is_waited_out(api):
    server, http = api(Response(429, headers={"Retry-After": "0.3"}), Response(201))
    started = time.monotonic()
    assert http.request("POST").status == 201
    assert time.monotonic() - started >= 0.3
    assert len(server.requests) == 2


@pytest.mark.parametrize("later", ["3600", "Fri, 01 Jan 2027 01:00:00 GMT"])
def test_a_long_pause_is_handed_to_the_caller_and_binds_later_calls(api, later):
    server, http = api(Response(429, headers={"Retry-After": later, "Date": "Fri, 01 Jan 2027 00:00:00 GMT"}))
    for _ in range(2):
        with pytest.raises(TransientError) as caught:
            http.request("GET")
        assert caught.value.retry_after == pytest.approx(3600, abs=60)
    assert len(server.requests) == 1


@pytest.mark.parametrize("nonsense", ["soon", "nan", "-5", ""])
def test_attempts_run_out_whatever_retry_after_says(api, nonsense):
    server, http = api(Response(503, headers={"Retry-After": nonsense}), attempts=3)
    with pytest.raises(TransientError, match="503"):
        http.request("GET")
    assert len(server.requests) == 3


def test_addresses_stay_under_the_connection(api):
    other, _ = api()
    server, http = api(Response(200, b"[19.99]", {"Link": '<?page=2>; rel="next"'}), auth=AUTHS["bearer"])
    answer = http.request("GET", "/orders?state=a%2Fb", params={"since": "08:00+08:00&x=1"})
    http.request("GET", f"{server.origin}/v2/next?token=a%3D")
    http.request("GET", "orders:search")
    http.request("GET")
    with pytest.raises(DataError, match="cannot climb"):
        http.request("DELETE", "orders/%2E%2E/customers")
    with pytest.raises(SetupError, match="refused a link"):
        http.request("GET", f"{other.origin}/v1/orders")
    assert [request.target for request in server.requests] == [
        "/v1/orders?state=a%2Fb&since=08%3A00%2B08%3A00%26x%3D1",
        "/v2/next?token=a%3D",
        "/v1/orders:search",
        "/v1",
    ]
    assert (answer.json(), answer.links, list(other.requests)) == (
        [Decimal("19.99")],
        {"next": f"{server.origin}/v1/orders?page=2"},
        [],
    )


@pytest.mark.parametrize("value", ["a\r\nX-Other: b", "Köln"])
def test_text_cannot_break_out_of_a_header(api, value):
    server, http = api()
    with pytest.raises(DataError, match="one line"):
        http.request("POST", headers={"X-Reference": value})
    assert not server.requests


def test_loopback_is_not_sent_through_a_proxy(api, monkeypatch):
    proxy, _ = api()
    monkeypatch.setenv("http_proxy", proxy.origin)
    for name in ("no_proxy", "NO_PROXY"):
        monkeypatch.delenv(name, raising=False)
    server, http = api()
    http.request("GET")
    assert (len(server.requests), len(proxy.requests)) == (1, 0)


def test_an_answer_past_the_limit_is_refused(api):
    _, http = api(Response(200, bytes(2**20 + 1)), max_answer_mb=1)
    with pytest.raises(SetupError, match="larger than 1 MB"):
        http.request("GET")


def test_tls_is_verified_and_a_private_ca_can_be_trusted(tmp_path):
    with Scripted(tls=private_tls(tmp_path)) as server:
        settings = {"type": "http", "url": server.origin}
        with connect(settings) as http, pytest.raises(SetupError, match="not trusted"):
            http.request("GET")
        with (
            connect(settings, tmp_path, ca_file="absent.pem") as http,
            pytest.raises(SetupError, match="ca_file"),
        ):
            http.request("GET")
        with connect(settings, tmp_path, ca_file="ca.pem") as http:
            assert http.request("GET").status == 200


def test_a_connection_test_says_what_it_proved(api):
    assert "does not prove" in api(Response(404))[1].test([])[0]
    assert api(test_path="/me")[1].test(["/orders"]) == ["GET /me answered 200", "GET /orders answered 200"]
    with pytest.raises(SetupError, match="401"):
        api(Response(401))[1].test([])


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"url": "http://shop.example"}, "allow_http"),
        ({"url": "shop.example"}, "such as https"),
        ({"url": "https://me:pw@shop.example"}, "Move them to auth"),
        ({"url": "https://shop.example?key=1"}, "belongs in auth"),
        ({"url": "https://shop.example", "headers": {"authorization": "x"}}, "is a secret"),
    ],
)
def test_settings_that_would_leak_are_refused(settings, message):
    with pytest.raises(ValidationError, match=message):
        connect({"type": "http"} | settings)
