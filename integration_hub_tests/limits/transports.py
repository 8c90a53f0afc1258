"""Just past each limit on what other systems send, and on what is sent to them."""

import itertools
import json
import select
import socket
import threading
import time
import zlib
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from http.client import HTTPResponse

import httpx

from integration_hub.connectors.service_bus import Outgoing
from integration_hub.errors import TransientError
from integration_hub.flows.datasets.catalogue.endpoints import Endpoints
from integration_hub.sandbox.azure_files import AzureFilesServer
from integration_hub.sandbox.bi_endpoints import BiEndpointsServer
from integration_hub.sandbox.distributor import Distributor
from integration_hub.sandbox.http import Response
from integration_hub.sandbox.service_bus import ServiceBusServer
from integration_hub.sandbox.sftp import SftpServer
from integration_hub.web import server as web  # noqa: F401 (imported once, before the forks)
from integration_hub_tests.connectors.http.scripted import Scripted
from integration_hub_tests.connectors.odata.conftest import DIALECTS, Erp
from integration_hub_tests.connectors.opening import opened
from integration_hub_tests.flows.exports import helpers as exports
from integration_hub_tests.flows.inbox.test_polling import define, item, page, receive
from integration_hub_tests.limits.capped import MB, limit
from integration_hub_tests.orders import Hub
from integration_hub_tests.partners import add_partner, secret_of, served, web_order
from integration_hub_tests.projects import load_project
from integration_hub_tests.web.console.helpers import console_of

_OPEN = []
WEB = "config.connections.http:WebSettings"
INBOUND = "config.connections.http:Inbound"
ANSWER = "An HTTP answer or `$metadata`, unpacked", f"{WEB}.max_answer_mb", "`max_answer_mb`: {} MB"
PAGES = (
    "Pages of one read, from an ERP or a polled API",
    f"{WEB}.max_pages",
    "`max_pages`: {}",
    "than 3 pages",
)
LISTING = "Entries of a folder on SFTP or Azure Files", "config.connections.files:SftpSettings.max_files"
TIMEOUT = "config.connections.base:ConnectionSettings.timeout", "`timeout`: {} seconds"


def packed(chunks):
    packer = zlib.compressobj(1, wbits=31)
    return b"".join(map(packer.compress, chunks)) + packer.flush()


def web_api(*answers, **settings):
    server = Scripted(*answers).__enter__()
    return opened({"type": "http", "url": server.origin, "attempts": 1} | settings)


def erp_of(dialect, folder, **settings):
    kind, names = DIALECTS[dialect][:2]
    server = kind(Distributor(folder / "erp.db", size=30)).__enter__()
    return Erp(server, *names.split(), client=opened(server.connection() | settings))


def polled(folder, answer, **settings):
    hub = Hub(folder)
    define(hub, Scripted(answer).__enter__())
    hub.change("connections/shop", **settings)
    return receive(hub)


def linked(number):
    return {"Link": f'<?page={number}>; rel="next"'}


def partner(folder, **settings):
    add_partner(hub := Hub(folder), "acme", **settings)
    return hub


def told(answer):
    return f"{answer.status_code} {answer.text}"


def started(client, size, more=""):
    caller = socket.create_connection(("127.0.0.1", httpx.URL(client.url).port))
    head = f"POST /inbound/acme/later HTTP/1.1\r\nHost: hub\r\nX-API-Key: {secret_of('acme')}\r\n"
    caller.sendall(f"{head}Content-Length: {size}\r\n{more or chr(13) + chr(10)}".encode())
    return caller


def answer_to(caller):
    with caller:
        (answer := HTTPResponse(caller)).begin()
        return f"{answer.status} {answer.read().decode()}"


@limit(*ANSWER, "larger than 512 MB", megabytes=650)
def packed_answer(most, folder):
    bomb = packed([*[bytes(MB)] * most, b"\0"])
    web_api(Response(body=bomb, headers={"Content-Encoding": "gzip"})).request("GET")


@limit(*ANSWER, "not JSON", megabytes=60)
def twice_packed_answer(_, folder):
    bomb = packed([packed([bytes(MB)] * 100)])
    web_api(Response(body=bomb, headers={"Content-Encoding": "gzip, gzip"})).request("GET").json()


@limit(*ANSWER, "larger than 1 MB")
def large_metadata(_, folder):
    server = Scripted(Response(body=b" " * (MB + 1))).__enter__()
    auth = {"type": "basic", "user": "hub", "password": "x"}
    erp = {"type": "business_central", "url": server.origin, "auth": auth, "companies": {"north": "0" * 32}}
    opened(erp | {"max_answer_mb": 1}).entity_sets()


@limit("The time for an HTTP answer, however it trickles", *TIMEOUT, "did not answer in 0.3 s")
def trickling_answer(_, folder):
    listener = socket.create_server(("127.0.0.1", 0))

    def trickle():
        client, _ = listener.accept()
        client.sendall(b"HTTP/1.1 200 OK\r\n\r\n")
        while client.send(b"x"):
            time.sleep(0.05)

    threading.Thread(target=trickle, daemon=True).start()
    web_api(url=f"http://127.0.0.1:{listener.getsockname()[1]}", timeout=0.3).request("GET")


@limit(*PAGES)
def endless_list(_, folder):
    polled(
        folder,
        lambda request: page(item(n := int(request.query.get("page", 0))), **linked(n + 1)),
        max_pages=3,
    )


@limit(*PAGES)
def endless_entity_set(_, folder):
    erp = erp_of("bc", folder, max_pages=3)
    erp.read(erp.items, page_size=-(-len(erp.read(erp.items)) // 4))


@limit("Polled pages in a row with nothing new", "flows.inbox.pages:_MAX_FRUITLESS", "{}", "nothing new")
def empty_pages(most, folder):
    def answer(request):
        number = int(request.query.get("page", 0))
        return page(**linked(number + 1) if number <= most else {})

    polled(folder, answer)


@limit("Shifts at one boundary between polled pages", "flows.inbox.pages:_MAX_SHIFTS", "{}", "keeps changing")
def shifting_pages(most, folder):
    numbers = itertools.count()
    # The first page, then two requests for each shift.
    polled(folder, lambda _: page(item(n := next(numbers)), **linked(n + 1) if n <= 2 * most + 2 else {}))


@limit("The address of an HTTP write", "connectors.http.connector:MAX_ADDRESS", "{} characters", "8,000")
def long_address(most, folder):
    web_api().request("PUT", "x" * (most + 1))


@limit(
    "Requests to one server at once, in each process", f"{WEB}.max_requests", "`max_requests`: {}", "^5 at"
)
def many_requests(most, folder):
    server = Scripted(lambda _: time.sleep(0.3) or Response()).__enter__()
    api = opened({"type": "http", "url": server.origin})
    list(ThreadPoolExecutor(most + 1).map(api.request, ["GET"] * (most + 1)))
    return f"{server.most_in_flight} at once"


@limit("A `Retry-After` that a call waits out", f"{WEB}.max_wait", "`max_wait`: {} seconds", "429")
def long_pause(most, folder):
    web_api(Response(429, headers={"Retry-After": most + 1}), Response(), attempts=2).request("GET")


@limit("A `Retry-After` that is heeded", "connectors.http.answer:MAX_PAUSE", "{} seconds", "^86400$")
def endless_pause(most, folder):
    try:
        web_api(Response(429, headers={"Retry-After": most + 1})).request("GET")
    except TransientError as error:
        return error.retry_after


def too_many_writes(dialect, most, folder):
    erp = erp_of(dialect, folder)
    orders = [erp.order(f"W-{number}", []) for number in range(most + 1)]
    erp.client.create_together(erp.orders, "north", orders)


def operations(erp, constant):
    return limit(
        f"Operations in one transaction of {erp}",
        f"connectors.odata.{constant}.max_operations",
        "{}",
        "Nothing was written",
    )


@operations("Business Central", "business_central:BusinessCentral")
def many_bc_operations(most, folder):
    too_many_writes("bc", most, folder)


@operations("Finance & Operations", "finance_operations:FinanceOperations")
def many_fo_operations(most, folder):
    too_many_writes("fo", most, folder)


@operations("SAP Business One", "sap_b1:SapB1")
def many_sap_operations(most, folder):
    too_many_writes("sap", most, folder)


@limit("Columns of a custom endpoint", "flows.datasets.catalogue.endpoints:MOST_COLUMNS", "{}", "holds 50")
def many_endpoint_columns(most, folder):
    names = [f"extra{number}" for number in range(most)]
    distributor = Distributor(folder / "erp.db")
    with closing(distributor.connect()) as database:
        columns = ", ".join(f"{name} text" for name in names)
        database.execute(
            f"create table entries (company text, id guid_text, entry_number integer, {columns},"
            " modified_at instant_text, primary key (company, id))"
        )
    server = BiEndpointsServer(distributor).__enter__()
    endpoints = Endpoints(load_project(folder, {"connections/erp": server.connection()}), "erp")
    endpoints.create("entries", "postings", "transactional", "")
    endpoints.add_columns("postings", names)


@limit(*LISTING, "`max_files`: {}", "more than 3 entries")
def long_sftp_listing(_, folder):
    for name in "abcd":
        (folder / name).touch()
    opened(SftpServer(folder).__enter__().connection() | {"max_files": 3}).list_files("")


@limit(*LISTING, "`max_files`: {}", "more than 3 entries")
def endless_azure_listing(_, folder):
    empty = b"<EnumerationResults ServiceEndpoint='a' ShareName='b' DirectoryPath=''><Entries/>"
    server = AzureFilesServer().__enter__()
    server.handle = lambda _: Response(
        body=empty + b"<NextMarker>more</NextMarker></EnumerationResults>",
        headers={"Content-Type": "application/xml"},
    )
    opened(server.connection() | {"max_files": 3}).list_files("")


@limit("A file's or folder's name", "connectors.files.paths:MAX_NAME", "{} characters", "too long")
def long_name(most, folder):
    opened(SftpServer(folder).__enter__().connection()).stat("x" * (most + 1))


def broker():
    server = ServiceBusServer().__enter__()
    server.add_queue("shop")
    return server


@limit(
    "The id of a message to Service Bus", "connectors.service_bus.messages:_MAX_ID", "{} characters", "128"
)
def long_bus_id(most, folder):
    opened(broker().connection()).send("shop", [Outgoing("x" * (most + 1), b"")])


@limit(
    "A message to Service Bus",
    "flows.exports.targets.queue:_LARGEST",
    "The tier's own, at most {MB}",
    "takes",
)
def large_bus_message(_, folder):
    opened(broker().connection()).send("shop", [Outgoing("1", bytes((256 << 10) + 1))])


@limit(
    "A message to Service Bus",
    "flows.exports.targets.queue:_LARGEST",
    "The tier's own, at most {MB}",
    "no queue takes",
    megabytes=700,
)
def large_bus_delivery(most, folder):
    rows = f"with recursive n(i) as (select 1 union all select i + 1 from n where i < {most >> 16})"
    erp = {"connection": "erp", "sql": f"{rows} select i as id, hex(zeroblob(32768)) as text from n"}
    hub = Hub(folder)
    hub.define("connections/bus", broker().connection())
    hub.change("routes/stock", connection="bus", erp=erp, deliver={"queue": "shop"})
    return exports.run(hub, "stock")


@limit(
    "Nesting in a Service Bus message's AMQP values",
    "azure.servicebus._pyamqp._decode:_MAX_NESTING_DEPTH",
    "{} levels",
    "^parked .*depth",
)
def deep_bus_message(most, folder):
    hub, server = Hub(folder), broker()
    hub.define("connections/bus", server.connection() | {"receivers": 1})
    hub.change("routes/orders", connection="bus", receive=[{"queue": "shop"}])
    server.send("shop", json.loads("[" * (most + 1) + "1" + "]" * (most + 1)))
    hub.run()
    return f"{hub.messages()[0].status} {hub.messages()[0].reason}"


@limit(
    "The body of a partner's call", f"{INBOUND}.max_body_mb", "`inbound.max_body_mb`: {} MB", "413 .*10 MB"
)
def large_call(most, folder):
    with served(partner(folder)) as acme:
        return told(acme.post("later", content=iter([bytes(most * MB), b"x"])))


@limit(
    "A partner's calls, in each server process",
    f"{INBOUND}.max_rate",
    "`inbound.max_rate`: {} a second",
    "429 .*0.1 requests",
)
def frequent_calls(_, folder):
    with served(partner(folder, max_rate=0.1)) as acme:
        return [told(acme.get("messages/1")) for _ in range(2)][-1]


@limit(
    "One partner's bodies under way at once, or all webhooks'",
    "web.inbound.bodies:MAX_HELD",
    "{MB}",
    "429 .*256 MB",
    megabytes=400,
)
def many_bodies(most, folder):
    # Left open, since the server would wait for the other bodies before it stops.
    _OPEN.append(served(partner(folder, max_body_mb=100)))
    acme = _OPEN[0].__enter__()
    callers = [started(acme, 100 * MB) for _ in range(4)]
    for caller, _ in itertools.product(callers, range(most // MB // 4)):
        caller.sendall(bytes(MB))
    callers[0].sendall(b"x")
    return answer_to(select.select(callers, [], [], 20)[0][0])


@limit("The time for a call's body to arrive", *TIMEOUT, "408 ")
def slow_call(_, folder):
    (hub := partner(folder)).change("connections/acme", timeout=0.2)
    with served(hub) as acme:
        return answer_to(started(acme, 1))


@limit("The headers of a call", "web.server:_MAX_HEADERS", "About {KB}", "400 .*too large")
def large_headers(most, folder):
    with served(partner(folder)) as acme:
        return answer_to(started(acme, 1, "X-More: " + "x" * most))


@limit("An `Idempotency-Key`", "web.inbound.api:MAX_KEY", "{} characters", "400 .*1 to 255")
def long_key(most, folder):
    with served(partner(folder)) as acme:
        return told(
            acme.post("later", content=web_order("W-1"), headers={"Idempotency-Key": "k" * (most + 1)})
        )


@limit("The body of a webhook call", "web.webhooks:MAX_BODY_MB", "{} MB", "413 .*8 MB")
def large_webhook(most, folder):
    with served(with_webhook(partner(folder))) as client:
        return told(
            client.post(f"{client.url}/webhooks/business-central/hooked", content=bytes(most * MB + 1))
        )


def stated(folder, path, size, signed_in):
    """The console refuses by the stated length, before it reads."""
    with console_of(Hub(folder).root) as console, console.client() as client:
        cookies = "; ".join(f"{name}={value}" for name, value in client.cookies.items() if signed_in)
        caller = socket.create_connection(("127.0.0.1", (url := httpx.URL(console.url)).port))
        head = f"POST /console/{path} HTTP/1.1\r\nHost: {url.netloc.decode()}\r\nOrigin: {console.url}\r\n"
        caller.sendall(f"{head}Cookie: {cookies}\r\nContent-Length: {size}\r\n\r\n".encode())
        return answer_to(caller)


@limit("An upload in the console", "web.console.gate:MAX_UPLOAD", "{MB}", "^413 .*up to 100 MB")
def large_upload(most, folder):
    return stated(folder, "messages", most + 1, signed_in=True)


@limit("The console's sign-in form", "web.console.gate:MAX_SIGN_IN", "{KB}", "^413 .*too large")
def large_sign_in(most, folder):
    return stated(folder, "sign-in", most + 1, signed_in=False)


@limit(
    "Sign-ins to the console under one name",
    "web.console.sign_in:MAX_TRIES",
    "{} a minute",
    "^429 .*Too many",
)
def many_sign_ins(most, folder):
    Hub(folder).change("hub", console={"users": {"ops": {"password": "a long password"}}})
    with console_of(folder) as console, console.stranger() as client:
        answers = [client.post("sign-in", data={"name": "ops", "password": "wrong"}) for _ in range(most + 1)]
        return told(answers[-1])


def with_webhook(hub):
    """Its ERP is never called."""
    auth = {"type": "basic", "user": "hub", "password": "x"}
    erp = {
        "type": "business_central",
        "url": "http://127.0.0.1",
        "auth": auth,
        "companies": {"north": "0" * 32},
    }
    event = {"connection": "bc", "webhook": "customers", "url": "http://127.0.0.1"}
    route = {"erp": {"connection": "bc", "entity": "customers"}, "triggers": [{"event": event}]}
    hub.define("connections/bc", erp)
    hub.define("routes/hooked", exports.INVOICES | route)
    return hub
