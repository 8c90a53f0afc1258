"""Who gets in, who may act, and where a request may come from."""

import re
import socket
from datetime import UTC, datetime

import pytest

from integration_hub.storage.store.schema.console import sign_ins
from integration_hub.web.console import catalogue, deliveries, gate, messages, overview
from integration_hub_tests.cli.commands import ihub, running
from integration_hub_tests.orders import order, orders
from integration_hub_tests.web.console.helpers import Console, console_of, parsed, text_of

pytestmark = pytest.mark.slow

PASSWORD = "correct horse battery"
SECRET = "a secret of the proxy"


@pytest.fixture
def guarded(hub):
    users = {
        "clerk": {"password": {"env": "PASSWORD"}, "role": "operator"},
        "audit": {"password": {"env": "PASSWORD"}},
    }
    hub.change(
        "hub", console={"users": users, "proxy": {"secret": {"env": "SECRET"}, "operators": ["clerk"]}}
    )
    (hub.root / ".env").write_text(f"PASSWORD={PASSWORD}\nSECRET={SECRET}\n")
    hub.drop("a.xml", orders(order("PO-1", "BLOCKED")))
    hub.run()
    with console_of(hub.root) as served:
        yield served


def paths(method):
    from fastapi import FastAPI

    app = FastAPI()
    for module in (overview, messages, deliveries, catalogue):
        app.include_router(module.router)
    found = [re.sub("{.*?}", "1", path) for path, own in app.openapi()["paths"].items() if method in own]
    assert len(found) > 5
    return found


def cancel(client, **headers):
    return client.post("/messages/act", data={"action": "cancel", "id": 1}, headers=headers)


def is_signed_in(client):
    return client.get("/").url.path == "/console/"


def test_every_page_needs_a_sign_in_and_no_viewer_can_act(guarded):
    with guarded.stranger() as stranger, guarded.client(role="viewer") as viewer:
        assert {stranger.get(path).url.path for path in paths("get")} == {"/console/sign-in"}
        assert {stranger.post(path).status_code for path in paths("post")} == {401}
        assert {viewer.post(path).status_code for path in paths("post")} == {403}
        for path in ("/messages", "/messages/1", "/messages/causes"):
            assert parsed(viewer.get(path)).xpath("//main//button[@name='action']") == []


def test_a_password_signs_in_with_its_role_and_leads_to_the_wanted_page(hub, guarded):
    with guarded.stranger() as client:
        back = parsed(client.get("/messages?status=open")).forms[0].fields["back"]
        wrong = client.post("/sign-in", data={"name": "audit", "password": "guess"})
        assert "password is wrong" in text_of(wrong, 401)
        page = client.post("/sign-in", data={"name": "audit", "password": PASSWORD, "back": back})
        assert page.url == f"{guarded.url}/console/messages?status=open"
        assert "HttpOnly" in page.history[0].headers["set-cookie"]
        assert cancel(client).status_code == 403
        elsewhere = client.post(
            "/sign-in", data={"name": "clerk", "password": PASSWORD, "back": "//example.com"}
        )
        assert elsewhere.url == f"{guarded.url}/console/"
        assert "1 message cancelled" in text_of(cancel(client))


def test_a_new_password_a_sign_out_and_time_each_end_a_sign_in(hub, guarded):
    with guarded.stranger() as user, guarded.client() as leaving, guarded.client() as staying:
        user.post("/sign-in", data={"name": "clerk", "password": PASSWORD})
        assert is_signed_in(user)
        (hub.root / ".env").write_text(f"PASSWORD=another {PASSWORD}\nSECRET={SECRET}\n")
        assert cancel(user).status_code == 401
        copied = dict(leaving.cookies)
        leaving.post("/sign-out")
        leaving.cookies.update(copied)
        assert (is_signed_in(leaving), is_signed_in(staying)) == (False, True)
        link = guarded.link()
        with hub.store() as connection:
            assert link.rpartition("=")[2] not in str(connection.execute(sign_ins.select()).all())
            connection.execute(sign_ins.update().values(expires_at=datetime.now(UTC)))
        assert not is_signed_in(staying)
        assert "expired" in text_of(staying.get(link), 401)


def test_guessing_is_cut_short(guarded):
    with guarded.stranger() as client:
        codes = [
            client.post("/sign-in", data={"name": "clerk", "password": n}).status_code for n in range(11)
        ]
        assert codes == [401] * 10 + [429]
        assert client.post("/sign-in", data={"name": "clerk", "password": PASSWORD}).status_code == 429
        assert client.post("/sign-in", data={"name": "audit", "password": PASSWORD}).status_code == 200


def test_a_proxys_word_counts_only_with_its_secret(hub, guarded):
    def through(name, secret):
        with guarded.stranger(X_Forwarded_User=name, X_Hub_Proxy_Secret=secret) as client:
            return cancel(client).status_code

    assert [through("clerk", ""), through("clerk", "wrong"), through("", SECRET)] == [401] * 3
    assert (through("guest", SECRET), through("clerk", SECRET)) == (403, 200)
    assert re.search(r"clerk +cancel +orders +1", ihub(hub.root, "actions").stdout)


def test_an_action_must_come_from_the_consoles_own_page(hub, guarded):
    with guarded.client() as client:
        foreign = [{"Origin": origin} for origin in ("", "null", "http://example.com", "http://127.0.0.1:1")]
        foreign += [{"Sec-Fetch-Site": site} for site in ("cross-site", "same-site", "none")]
        assert {cancel(client, **headers).status_code for headers in foreign} == {403}
        assert hub.messages()[0].status == "parked"
        assert cancel(client, **{"Sec-Fetch-Site": "same-origin"}).status_code == 200


@pytest.mark.parametrize(
    ("path", "limit"), [("messages/upload", gate.MAX_UPLOAD), ("sign-in", gate.MAX_SIGN_IN)]
)
def test_an_oversized_request_is_refused_unread(console, client, path, limit):
    host = console.url.removeprefix("http://")
    cookie = "=".join(*client.cookies.items())
    with socket.create_connection(host.split(":"), 30) as raw:
        head = f"Host: {host}\r\nOrigin: {console.url}\r\nCookie: {cookie}\r\nContent-Length: {limit + 1}"
        raw.sendall(f"POST /console/{path} HTTP/1.1\r\n{head}\r\n\r\n".encode())
        assert raw.recv(12) == b"HTTP/1.1 413"


def test_the_two_parts_are_served_apart_and_a_log_holds_no_link(hub):
    with running(hub.root, "serve", "--port", 0, "--only", "console") as printed:
        assert "token" not in printed
        link = ihub(
            hub.root, *re.search(r"ihub (sign-in .*)\)", printed)[1].split(), "--viewer"
        ).stdout.strip()
        with Console(None, link.partition("/console")[0]).stranger() as client:
            assert "(viewer)" in client.get(link).text
            assert client.get("/../docs").status_code == 404
    with console_of(hub.root, "api") as api, api.stranger() as client:
        assert [client.get(path).status_code for path in ("/../docs", "/", "/../metrics")] == [200, 404, 404]
