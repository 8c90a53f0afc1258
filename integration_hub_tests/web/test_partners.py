"""Keys, signatures and limits."""

import base64
import hmac
import socket
import time

import httpx
import pytest

from integration_hub.errors import SetupError
from integration_hub_tests.partners import add_partner, client_of, secret_of, served, stored, web_order
from integration_hub_tests.projects import write_project

pytestmark = pytest.mark.slow

BODY = web_order("W-1")


def signed(method, path, body=b"", key="", age=0, secret=None):
    stamp = str(int(time.time() - age))
    text = f"{stamp}\n{method}\n/inbound/acme/{path}\n{key}\n".encode() + body
    signature = hmac.digest((secret or secret_of("acme")).encode(), text, "sha256").hex()
    return {"X-Timestamp": stamp, "X-Signature": signature} | ({"Idempotency-Key": key} if key else {})


def status_of_raw(client, text):
    """Sends the start of a request and no more."""
    with socket.create_connection(("127.0.0.1", client.base_url.port), timeout=20) as connection:
        connection.sendall(text.encode())
        return int(connection.recv(100).split()[1])


def start_of_post(*headers):
    lines = ["POST /inbound/acme/later HTTP/1.1", "Host: hub", f"X-API-Key: {secret_of('acme')}", *headers]
    return "\r\n".join(lines) + "\r\n\r\n"


def test_a_partner_reaches_only_its_own_endpoints_and_messages(hub):
    add_partner(hub, "acme")
    add_partner(hub, "acme2", route={"receive": [{"endpoint": "later"}, {"endpoint": "private"}]})
    with served(hub) as acme, client_of(acme.url, "acme2") as other:
        sent = [one.post("later", content=BODY, headers={"Idempotency-Key": "k"}) for one in (acme, other)]
        assert [answer.json()["message_id"] for answer in sent] == [1, 2]
        assert acme.get("messages/1").status_code == other.get("messages/2").status_code == 200
        unseen = [acme.get(f"messages/{name}") for name in (2, 3, "x", "9" * 30, -1)] + [
            other.get("messages/1")
        ]
        assert {(answer.status_code, answer.text) for answer in unseen} == {(404, unseen[1].text)}
        assert acme.get(sent[1].json()["status_url"]).status_code == 401
        assert acme.post(f"{other.base_url}later", content=BODY).status_code == 401
        assert acme.post("private", content=BODY).status_code == 404
    with hub.store() as connection:
        rows = connection.exec_driver_sql("select route, partner from messages order by id").all()
    assert rows == [("acme", "acme"), ("acme2", "acme2")]


def test_a_stranger_gets_one_answer_whatever_it_asks_and_uses_up_no_rate(hub):
    add_partner(hub, "acme", max_rate=0.01)
    key = secret_of("acme")
    wrong = [{}, {"X-API-Key": key[:-1]}, {"X-API-Key": b"\xff" * 21}, {"Authorization": f"Basic {key}"}]
    with served(hub) as acme, httpx.Client(base_url=f"{acme.url}/inbound/", trust_env=False) as stranger:
        answers = [stranger.post("acme/later", content=BODY, headers=headers) for headers in wrong]
        answers += [stranger.post(path, content=BODY) for path in ("acme/none", "nobody/later", "erp/later")]
        answers += [stranger.get("acme/messages/1"), stranger.get("acme/messages/x")]
        assert {(answer.status_code, answer.text) for answer in answers} == {(401, answers[0].text)}
        assert stored(hub) == {}
        bearer = {"Authorization": f"bearer {key}"}
        assert stranger.post("acme/later", content=BODY, headers=bearer).status_code == 202


def test_a_signature_covers_time_method_path_key_and_body(hub):
    add_partner(hub, "acme", hmac={})
    forged = [
        {},  # The secret itself, sent as a key.
        signed("POST", "later", web_order("W-2")),
        signed("POST", "now", BODY),
        signed("GET", "later", BODY),
        signed("POST", "later", BODY, age=310),
        signed("POST", "later", BODY, age=-310),
        signed("POST", "later", BODY, secret="another-0123456789"),
        signed("POST", "later", BODY, key="a") | {"Idempotency-Key": "b"},
        signed("POST", "later", BODY, age=400) | {"X-Timestamp": str(int(time.time()))},
        signed("POST", "later", BODY) | {"X-Timestamp": "soon"},
    ]
    with served(hub) as acme:
        assert {acme.post("later", content=BODY, headers=one).status_code for one in forged} == {401}
        assert stored(hub) == {}
        assert acme.post("later", content=BODY, headers=signed("POST", "later", BODY, "a", 280)).is_success
        assert acme.get("messages/1", headers=signed("GET", "messages/1")).status_code == 200
        assert acme.get("messages/1", headers=signed("GET", "messages/2")).status_code == 401


def test_a_shop_may_sign_only_the_body(hub):
    add_partner(hub, "acme", hmac={"signs": "body", "header": "X-Shop-Hmac"})
    secret = secret_of("acme").encode()
    digest = hmac.digest(secret, BODY, "sha256")
    with served(hub) as acme:
        for spelling in (base64.b64encode(digest), f"sha256={digest.hex()}", digest.hex().upper()):
            assert acme.post("later", content=BODY, headers={"X-Shop-Hmac": spelling}).status_code == 202
            assert (
                acme.post("later", content=BODY + b" ", headers={"X-Shop-Hmac": spelling}).status_code == 401
            )
        # A captured call must not open the status of every message.
        replayed = acme.request("GET", "messages/1", content=BODY, headers={"X-Shop-Hmac": digest.hex()})
        assert replayed.status_code == 401


def test_two_keys_are_valid_while_one_replaces_the_other(hub):
    add_partner(hub, "acme", key=[{"env": "ACME_SECRET"}, {"env": "NEXT"}])
    write_project(hub.root, {}, {"NEXT": "the-next-key-0123456789"})
    with served(hub) as acme:
        assert acme.post("later", content=BODY).status_code == 202
        assert acme.get("messages/1", headers={"X-API-Key": "the-next-key-0123456789"}).status_code == 200


def test_partners_cannot_share_a_secret(hub):
    add_partner(hub, "acme")
    add_partner(hub, "bolt", key={"env": "ACME_SECRET"})
    with pytest.raises(SetupError, match="acme and bolt share a secret"), served(hub):
        pass


@pytest.mark.parametrize(("value", "cause"), [("", "BOLT is not set"), ("tiny-key", "at least 16")])
def test_an_unusable_key_shuts_out_only_its_partner(hub, caplog, value, cause):
    add_partner(hub, "acme")
    add_partner(hub, "bolt", key={"env": "BOLT"})
    write_project(hub.root, {}, {"BOLT": value})
    with served(hub) as acme:
        assert acme.post("../bolt/later", content=BODY, headers={"X-API-Key": value}).status_code == 503
        assert acme.post("later", content=BODY).status_code == 202
    assert cause in caplog.text
    assert "tiny-key" not in caplog.text


def test_a_disabled_route_takes_nothing(hub):
    add_partner(hub, "acme", route={"enabled": False})
    with served(hub) as acme:
        assert acme.post("later", content=BODY).status_code == 404


def test_a_body_over_the_limit_is_refused_whether_or_not_it_says_so(hub):
    add_partner(hub, "acme", max_body_mb=1)
    largest = BODY.ljust(1 << 20)
    with served(hub) as acme:
        assert status_of_raw(acme, start_of_post("Content-Length: 99999999999")) == 413
        assert acme.post("later", content=largest + b" ").status_code == 413
        assert acme.post("later", content=iter([largest, b" "])).status_code == 413
        assert acme.post("later", content=iter([largest[:9], largest[9:]])).status_code == 202
    assert stored(hub) == {1: largest}


def test_endless_headers_and_a_stalled_body_are_refused(hub):
    add_partner(hub, "acme")
    hub.change("connections/acme", timeout=0.2)
    with served(hub) as acme:
        assert status_of_raw(acme, start_of_post().rstrip() + "x" * 100_000) == 400
        assert status_of_raw(acme, start_of_post("Content-Length: 999") + BODY.decode()) == 408
    assert stored(hub) == {}


def test_the_rate_is_each_partners_own_and_recovers_as_told(hub):
    add_partner(hub, "acme", max_rate=1)
    add_partner(hub, "bolt")
    with served(hub) as acme, client_of(acme.url, "bolt") as bolt:
        answer = next(one for one in map(acme.get, ["messages/1"] * 9) if one.status_code != 404)
        assert (answer.status_code, answer.headers["Retry-After"]) == (429, "1")
        assert bolt.get("messages/1").status_code == 404
        time.sleep(1)
        assert acme.post("later", content=BODY).status_code == 202


def test_bodies_under_way_are_bounded_and_freed(hub, monkeypatch):
    monkeypatch.setattr("integration_hub.web.inbound.bodies.MAX_HELD", 1000)
    add_partner(hub, "acme")
    with served(hub) as acme:
        codes = [acme.post("later", content=BODY.ljust(size)).status_code for size in (900, 1001, 900, 900)]
    assert codes == [202, 429, 202, 202]


def test_a_form_or_a_compressed_body_is_refused_with_the_remedy(hub):
    add_partner(hub, "acme")
    with served(hub) as acme:
        form = acme.post("now", files={"file": BODY})
        packed = acme.post("now", content=BODY, headers={"Content-Encoding": "gzip"})
    assert (form.status_code, packed.status_code, stored(hub)) == (415, 415, {})
    assert "--data-binary" in form.text
