"""`ihub serve` as a process, and the API's description."""

import itertools
import random
import re
import socket
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress

import httpx
import pytest

from integration_hub.flows.imports import run_import
from integration_hub_tests.cli.commands import IHUB, ihub, running
from integration_hub_tests.partners import add_partner, client_of, served, stored, web_order

pytestmark = pytest.mark.slow


def url_in(printed):
    return re.search(r"http://127\.0\.0\.1:\d+", printed)[0]


def test_serve_lists_the_endpoints_on_loopback_and_stops_on_ctrl_c(hub):
    add_partner(hub, "acme")
    with running(hub.root, "serve", "--port", 0) as printed, client_of(url_in(printed), "acme") as acme:
        assert f"POST {acme.base_url}now  acme, immediate" in printed
        assert acme.post("now", content=web_order("W-1")).status_code == 200


def test_a_port_in_use_is_a_plain_error(hub):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        result = ihub(hub.root, "serve", "--port", taken.getsockname()[1], code=1)
    assert "already in use" in result.stderr


def test_the_description_names_no_partner_and_its_page_needs_no_other_host(hub):
    add_partner(hub, "acme")
    with served(hub) as acme, httpx.Client(base_url=acme.url, trust_env=False) as anyone:
        description, page = anyone.get("/openapi.json"), anyone.get("/docs").text
        links = re.findall(r'(?:src|href)="([^"]+)"', page)
        assert len(links) >= 2
        assert "//" not in page.replace("// ", "")
        assert {anyone.get(link).status_code for link in links} == {200}
    assert "acme" not in description.text
    send = description.json()["paths"]["/inbound/{partner}/{endpoint}"]["post"]
    assert {"200", "202", "401", "409", "413", "422", "429"} <= send["responses"].keys()
    assert {"partner", "endpoint", "Idempotency-Key"} <= {one["name"] for one in send["parameters"]}


@contextmanager
def killable(root):
    with subprocess.Popen(
        [IHUB, "serve", "--port", "0"], cwd=root, stdout=subprocess.PIPE, text=True
    ) as server:
        try:
            with client_of(url_in(server.stdout.readline()), "acme") as client:
                yield server, client
        finally:
            server.kill()


def test_killing_the_server_loses_and_doubles_nothing(any_hub):
    """Each life ends after a seeded number of answers, with other calls under way. Callers then repeat."""
    add_partner(any_hub, "acme")
    seeded = random.Random(5)
    endpoints = {f"W-{n:03}": seeded.choice(["now", "later"]) for n in range(90)}
    answered = {}

    def call_all(client, kill_after=None):
        answers, counting = itertools.count(1), threading.Lock()

        def send(reference):
            with suppress(httpx.TransportError):
                body, headers = web_order(reference, "A", "B"), {"Idempotency-Key": reference}
                answer = client.post(endpoints[reference], content=body, headers=headers)
                assert answer.status_code in (200, 202), answer.text
                with counting:
                    answered[reference] = answer.json()
                    if next(answers) == kill_after:
                        server.kill()

        with ThreadPoolExecutor(8) as pool:
            list(pool.map(send, [reference for reference in endpoints if reference not in answered]))

    for _ in range(2):
        with killable(any_hub.root) as (server, client):
            call_all(client, seeded.randint(5, 25))
        assert len(answered) < len(endpoints)
        promised = {told["message_id"]: web_order(name, "A", "B") for name, told in answered.items()}
        assert promised.items() <= stored(any_hub).items()
        landed = dict(any_hub.orders())
        assert all(landed[name] == ["A", "B"] for name, told in answered.items() if told["status"] == "done")
    with served(any_hub) as client:
        call_all(client)
    with any_hub.open() as project:
        run_import(project, "acme")
    assert len(stored(any_hub)) == len(endpoints)
    assert any_hub.orders() == [(reference, ["A", "B"]) for reference in endpoints]
