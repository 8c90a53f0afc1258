"""Whatever another system sends or a person types, the result is a value or one of our errors."""

import json
import posixpath
from contextlib import ExitStack, suppress
from dataclasses import replace
from datetime import UTC, datetime
from decimal import Decimal
from typing import get_args
from zoneinfo import ZoneInfo

import httpx
import pytest
import yaml
from pydantic import TypeAdapter, ValidationError

from integration_hub.config.loader import load_definitions
from integration_hub.config.routes.receive_http import Poll
from integration_hub.config.schedule import Cron
from integration_hub.connectors.files import paths
from integration_hub.connectors.http import Answer
from integration_hub.connectors.http.links import links_in
from integration_hub.connectors.odata import batches
from integration_hub.connectors.odata.metadata import Kind, Metadata, Property
from integration_hub.connectors.odata.values import fit
from integration_hub.connectors.service_bus.decoding import _DOTNET_STRING, unwrap_dotnet_string
from integration_hub.errors import HubError
from integration_hub.flows.exports.naming import fill
from integration_hub.flows.exports.targets.http import _for_an_address
from integration_hub.flows.inbox import inboxes
from integration_hub.flows.inbox.file_names import matches_entry
from integration_hub.flows.inbox.pages import Pages
from integration_hub.sandbox.distributor import Distributor
from integration_hub.sandbox.http import Response
from integration_hub.storage.store import events
from integration_hub_tests.connectors.http.scripted import Scripted, connect
from integration_hub_tests.connectors.odata.conftest import DIALECTS, Erp
from integration_hub_tests.limits.fuzzing import VALUES, damaged, damaged_text, fuzz
from integration_hub_tests.limits.transports import with_webhook
from integration_hub_tests.orders import EXPORT, IMPORT
from integration_hub_tests.partners import add_partner, served

pytestmark = pytest.mark.slow

CSDL = """<Edmx><DataServices><Schema Namespace="N" Alias="A">
<EnumType Name="E"><Member Name="_x0020_" Value="0"/><Member Name="B" Value="1"/></EnumType>
<EntityType Name="T"><Key><PropertyRef Name="id"/></Key><Property Name="id" Type="Edm.String" MaxLength="9"/>
<Property Name="e" Type="A.E"/><Property Name="d" Type="Edm.Decimal" Precision="9" Scale="2"/>
<NavigationProperty Name="lines" Type="Collection(N.L)"/></EntityType><EntityType Name="L" BaseType="N.T"/>
<Association Name="R"><ReferentialConstraint><Principal Role="p"><PropertyRef Name="id"/></Principal>
<Dependent Role="d"><PropertyRef Name="id"/></Dependent></ReferentialConstraint></Association>
<EntityContainer><EntitySet Name="t" EntityType="N.T"/><AssociationSet Association="N.R">
<End Role="p" EntitySet="t"/></AssociationSet></EntityContainer></Schema></DataServices></Edmx>"""
DOCTYPE = b'<!DOCTYPE Edmx [<!ENTITY a "b">]>'
MULTIPART = (
    b"--b\r\nContent-Type: multipart/mixed; boundary=c\r\n\r\n--c\r\nContent-Type: application/http\r\n"
    b"Content-ID: 1\r\n\r\nHTTP/1.1 201 Created\r\nETag: a\r\n\r\n{}\r\n--c--\r\n--b--\r\n"
)
JSON_BATCH = b'{"responses": [{"id": "1", "status": 201, "headers": {"a": "b"}, "body": {"id": 1}}]}'


def header(seeded, good):
    return "".join(filter(str.isprintable, damaged_text(seeded, good, "latin-1"))).strip()


def test_dotnet_bodies():
    def attempt(seeded):
        body = _DOTNET_STRING + damaged(seeded, b"\x98\x02ab\xb6\x02c\0\x9b\x01\0d")
        if (text := unwrap_dotnet_string(body)) != body:
            text.decode()

    fuzz(2000, attempt)


def test_batch_answers():
    def attempt(seeded):
        kind, good = seeded.choice(
            [("multipart/mixed; boundary=b", MULTIPART), ("application/json", JSON_BATCH)]
        )
        kind = header(seeded, kind) if seeded.random() < 0.2 else kind
        batches.parts(Answer(200, httpx.Headers({b"Content-Type": kind.encode()}), damaged(seeded, good)))

    fuzz(
        1000, attempt, allowed=(ValueError, RecursionError)
    )  # The client takes those for an unknown outcome.


def test_metadata():
    def attempt(seeded):
        try:
            metadata = Metadata(damaged(seeded, seeded.choice([b"", b"", DOCTYPE]) + CSDL.encode()))
        except ValueError:
            return
        list(metadata.associations())
        for entity in metadata.values():
            entity.schema(entity.key, list(entity.children))
            for declared in entity.properties.values():
                with suppress(HubError):
                    fit(declared, "1")

    fuzz(2000, attempt)


def test_odata_values():
    good = ["12.5e1", "true", "2027-01-31", "2027-01-31T08:00:00+01:00", "08:30:00", "0" * 32]
    odd = [*VALUES, Decimal("NaN"), Decimal("1e999999"), 10**5000, datetime.max.replace(tzinfo=UTC), b"x"]

    def attempt(seeded):
        declared = Property(
            "p", seeded.choice(["", "Edm.Double"]), seeded.choice(get_args(Kind)), members=("a",)
        )
        fit(declared, seeded.choice([damaged_text(seeded, seeded.choice(good)), seeded.choice(odd)]))

    fuzz(400, attempt)


@pytest.mark.parametrize("dialect", DIALECTS)
def test_any_answer_of_an_erp(dialect, tmp_path):
    """The stand-in's answers to each kind of call are recorded, and played again with one of them damaged."""
    kind, names = DIALECTS[dialect]
    calls = [
        lambda: erp.client.test([]),
        lambda: erp.read(erp.items, page_size=2),
        lambda: [page.table for page in erp.client.read(erp.orders, "north", children=[erp.lines])],
        lambda: erp.client.extreme(erp.items, "north", erp.price, None, highest=True)[0].served_at,
        lambda: erp.client.create(erp.orders, "north", erp.order()),
        lambda: [client.update(found, {erp.lines: [erp.line()]}) for found in erp.find()],
        lambda: erp.client.create(erp.orders, "north", erp.order("WEB-2", [erp.line("none such")])),
    ]
    with (
        kind(Distributor(tmp_path / "erp.db", size=3)) as server,
        connect(server.connection(), attempts=1) as client,
    ):
        erp, real, recorded = Erp(server, *names.split(), client=client), server.handle, []
        client.entity_sets(), client.test([])
        for call in calls:
            recorded.append(answers := [])
            server.handle = lambda request, answers=answers: answers.append(real(request)) or answers[-1]
            with suppress(HubError):
                call()

        def attempt(seeded):
            call, answers = seeded.choice([pair for pair in zip(calls, recorded, strict=True) if pair[1]])
            played, index = list(answers), seeded.randrange(len(answers))
            played[index] = replace(played[index], body=damaged(seeded, played[index].body))
            server.handle = lambda request: (
                played.pop(0) if played and "$metadata" not in request.path else real(request)
            )
            call()

        fuzz(30, attempt)


def test_link_headers_and_paging():
    item = {"id": 1, "at": "2027-01-01T00:00:00Z"}
    good = json.dumps({"orders": [item, item | {"id": "b"}], "links": {"next": "?page=2"}}).encode()
    headers = {"Link": '<?page=2>; rel="next"', "Date": "Mon, 04 Jan 2027 10:00:00 +0100"}
    headers["Retry-After"] = headers["Date"]
    ways = ["link_header", {"from": "/links/next"}, {"parameter": "page"}]
    with Scripted() as server, connect({"type": "http", "url": server.origin}, attempts=1) as api:

        def attempt(seeded):
            name, status = seeded.choice([None, None, *headers]), seeded.choice([200] * 9 + [500])
            answer = Response(status, good if name else damaged(seeded, good), dict(headers))
            if name:
                answer.headers[name] = header(seeded, headers[name])
            server.answers = [answer, Response(body=b'{"orders": []}')]
            since = {"parameter": "from", "from": "at"}
            entry = Poll.model_validate(
                {"get": "/", "items": "/orders", "next": seeded.choice(ways), "since": since}
            )
            list(Pages(api, "shop", entry, ZoneInfo("UTC"), None).read(checked=True))

        fuzz(60, attempt)


@pytest.mark.parametrize(
    "text",
    [
        '<?a=1;b=2,3>; rel="next"',
        '<?a=1;b=2,3>; title="x=y; <z>, rel=last"; REL=Next',
        '<?first>; rel="first",<?a=1;b=2,3> ; flag ; rel = "last next"',
    ],
)
def test_the_next_link_is_found_however_it_is_written(text):
    assert links_in(text, httpx.URL("https://shop.example/o"))["next"] == "https://shop.example/o?a=1;b=2,3"


def test_a_value_stays_within_its_part_of_an_address():
    with Scripted() as server, connect({"type": "http", "url": f"{server.origin}/api"}) as api:

        def attempt(seeded):
            value = damaged_text(seeded, seeded.choice(["..", "a/../b", "W-1"]))
            api.request("PUT", fill("orders/{id}/lines?a={id}", {"id": value}, _for_an_address))
            sent = server.requests[-1]
            assert (sent.path, sent.query) == (f"/api/orders/{value}/lines", {"a": value})
            assert sent.target.count("/") == 4

        fuzz(60, attempt)


def test_paths_and_name_patterns(hub):
    with ExitStack() as stack:
        [inbox] = inboxes(stack.enter_context(hub.open()), "orders").values()

        def attempt(seeded):
            name = paths.portable(damaged(seeded, b"in/../a.xml").decode(errors="surrogateescape"))
            entry = inbox._files.model_copy(update={"pattern": [damaged_text(seeded, "[!a-z]*?.xml")]})
            matches_entry(entry, name.strip(".") or "a")
            name.encode()
            inside = "/".join(["top", *paths.split(paths.native(name))]).replace("\\", "/")
            assert posixpath.normpath(inside).partition("/")[0] == "top"

        fuzz(1000, attempt)


def test_webhook_bodies(any_hub):
    add_partner(with_webhook(any_hub), "acme")
    with any_hub.store() as connection:
        secret = events.subscription(connection, "hooked", "north", "customers").client_state
    resources = {"updated": "api/companies(1)/customers('a''b')", "collection": "c?$filter=a gt 1"}

    def attempt(seeded):
        change = seeded.choice(list(resources))
        told = {"clientState": secret, "changeType": change, "resource": resources[change]}
        if seeded.random() < 0.5:
            told[name] = damaged_text(seeded, told[name := seeded.choice(list(told))])
            body = json.dumps({"value": [told]}).encode()
        else:
            body = damaged(seeded, json.dumps({"value": [told]}).encode())
        answer = client.post(f"{client.url}/webhooks/business-central/hooked", content=body)
        assert answer.status_code in (202, 400, 401), body[:300]

    with served(any_hub) as client:
        fuzz(40, attempt)


def test_definitions(hub):
    web = {"type": "http", "url": "https://a.example", "auth": {"type": "bearer", "token": {"env": "T"}}}
    erp = {
        "type": "sap_b1",
        "url": "https://b.example",
        "companies": {"n": {"id": "1", "enabled": {"env": "ON"}}},
    }
    erp["auth"] = {"type": "basic", "user": "u", "password": {"env": "T"}}
    poll = {"get": "/o", "next": {"from": "/n"}, "since": {"parameter": "s", "from": "at"}}
    good = {
        "hub": {"time_zone": "Europe/Berlin", "hold_below": 0.5},
        "connections/web": web,
        "connections/sap": erp,
        "routes/orders": IMPORT,
        "routes/polled": IMPORT
        | {"connection": "web", "receive": [poll], "triggers": [{"schedule": "0 3 * * *"}]},
        "routes/stock": EXPORT,
    }
    for name, content in good.items():
        hub.define(name, yaml.safe_dump(content))

    def load():
        for connection in load_definitions(hub.root, {"ON": "true"}).connections.values():
            connection.settings({"ON": "true", "T": "secret"})

    load()

    def attempt(seeded):
        name = seeded.choice(list(good))
        path, text = hub.root / f"definitions/{name}.yaml", yaml.safe_dump(good[name]).encode()
        path.write_bytes(damaged(seeded, seeded.choice([text, json.dumps(good[name]).encode()])))
        try:
            with suppress(HubError):  # Nearly always, so the good ones were loaded above.
                load()
        finally:
            path.write_bytes(text)

    fuzz(25, attempt)


def test_a_schedule_that_is_accepted_is_one_that_dagster_takes():
    import dagster as dg

    model = TypeAdapter(Cron)
    terms = [
        "*",
        "*/5",
        "0",
        "1",
        "2",
        "7",
        "31",
        "l",
        "feb",
        "sun",
        "5-2",
        "fri-mon",
        "1-5/2",
        "3/99",
        "1,2",
    ]

    def attempt(seeded):
        text = " ".join(seeded.choice(["*", "1", seeded.choice(terms)]) for _ in range(5))
        accepted = model.validate_python(seeded.choice([text, damaged_text(seeded, text)]))
        dg.ScheduleDefinition(name="a", cron_schedule=accepted, job_name="b")

    fuzz(1000, attempt, allowed=ValidationError)
