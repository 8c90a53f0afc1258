"""What is oversized or badly named is parked, holds up nothing, and stays inside its folder."""

import json
import os

import pytest

from integration_hub.errors import HubError
from integration_hub.mapping.limits import MAX_DEPTH, MAX_PAYLOAD
from integration_hub.sandbox import azure_files, sftp
from integration_hub_tests.connectors.http.scripted import Scripted
from integration_hub_tests.flows.exports import helpers as exports
from integration_hub_tests.flows.inbox.test_files import has_work
from integration_hub_tests.flows.inbox.test_polling import define, page
from integration_hub_tests.orders import order, orders
from integration_hub_tests.partners import add_partner, served, stored, web_order

pytestmark = pytest.mark.slow

GOOD = orders(order(1)).encode()
DEEP_XML = b"<a>" * (MAX_DEPTH + 1) + b"</a>" * (MAX_DEPTH + 1)
HOSTILE = ["a/../../up.xml", "/top.xml", "a\\..\\..\\up.xml", "a\0.xml", "a" * 2000 + ".xml", "sub/a.xml"]


def deep_order(levels):
    return b'{"id": 9, "a": ' + b"[" * levels + b"]" * levels + b"}"


def statuses(hub):
    return sorted(message.status for message in hub.messages())


@pytest.mark.parametrize("transport", ["folder", "sftp", "azure_files"])
def test_an_oversized_file_is_parked_unread_and_starts_no_more_runs(hub, request, monkeypatch, transport):
    folder = hub.exchange / "in"
    if transport != "folder":
        server = request.getfixturevalue(f"sandbox_{transport}")
        hub.define("connections/exchange", server.connection())
    if transport == "azure_files":  # Its files are in memory, so the listing only claims the size.
        write, real = lambda name, content: server.write(f"in/{name}", content), azure_files._entry
        write("a.xml", bytes(7777))
        monkeypatch.setattr(
            azure_files, "_entry", lambda *args: real(*args).replace(">7777<", f">{MAX_PAYLOAD + 1}<")
        )
    else:
        folder = folder if transport == "folder" else server.folder / "in"
        folder.mkdir(exist_ok=True)
        write = lambda name, content: (folder / name).write_bytes(content)  # noqa: E731
        write("a.xml", b"")
        os.truncate(folder / "a.xml", MAX_PAYLOAD + 1)
    write("b.xml", DEEP_XML)
    write("c.xml", GOOD)
    assert hub.run().open_messages == 2
    assert hub.orders() == [("1", ["A"])]
    assert "'in/a.xml' is larger than 16 GB" in hub.messages(route="")[0].reason
    assert not has_work(hub)
    hub.retry()
    assert statuses(hub) == ["done", "parked", "parked"]
    write("a.xml", orders(order(2)).encode())
    assert hub.run().received == 1


@pytest.mark.parametrize("transport", ["sftp", "azure_files"])
def test_a_listed_name_that_is_no_plain_name_is_never_asked_for(any_hub, request, monkeypatch, transport):
    server = request.getfixturevalue(f"sandbox_{transport}")
    any_hub.define("connections/exchange", server.connection())
    any_hub.receive(pattern="*")
    if transport == "sftp":
        (server.folder / "in/good.xml").write_bytes(GOOD)
        asked, listing, look = [], sftp._Files.scandir, sftp._Files.lstat

        async def scandir(self, path):
            async for entry in listing(self, path):
                for name in [entry.filename, *map(str.encode, HOSTILE * (entry.filename == b"good.xml"))]:
                    yield type(entry)(name, attrs=entry.attrs)

        monkeypatch.setattr(sftp._Files, "scandir", scandir)
        monkeypatch.setattr(
            sftp._Files, "lstat", lambda self, path: asked.append(path.decode()) or look(self, path)
        )
    else:
        server.write("in/good.xml", GOOD)
        real, names = azure_files._entry, [name.replace("\0", "?") for name in HOSTILE]
        monkeypatch.setattr(
            azure_files,
            "_entry",
            lambda *args: "".join(real(*args).replace("good.xml", name) for name in ["good.xml", *names]),
        )
    any_hub.run()
    asked = asked if transport == "sftp" else [sent.path for sent in server.requests]
    assert any("good.xml" in path for path in asked)
    assert not [path for path in asked if path.endswith(".xml") and "good" not in path]
    assert any_hub.orders() == [("1", ["A"])]
    # To SFTP, a name with a slash is no entry of this folder.
    parked = [name for name in HOSTILE if transport != "sftp" or "/" not in name]
    assert statuses(any_hub) == ["done", *["parked"] * len(parked)]


def test_a_bus_message_past_a_limit_holds_up_no_other(hub, sandbox_service_bus):
    hub.define("connections/bus", sandbox_service_bus.connection() | {"receivers": 1})
    hub.change("routes/orders", connection="bus", receive=[{"queue": "shop"}])
    for body in (DEEP_XML, GOOD):
        sandbox_service_bus.send("shop", body)
    hub.run()
    assert (statuses(hub), sandbox_service_bus.messages("shop")) == (["done", "parked"], [])


@pytest.mark.parametrize("levels", [MAX_DEPTH, 900, 100_000])
def test_a_polled_item_past_a_limit_holds_up_no_other(hub, levels):
    with Scripted(
        page(deep_order(levels), json.dumps(json.loads(web_order("W-1")) | {"id": 1}).encode())
    ) as shop:
        define(hub, shop, since=None)
        hub.run("shop")
    assert statuses(hub) == ["done", "parked"]
    assert deep_order(levels) in stored(hub).values()


def test_a_call_past_a_limit_holds_up_no_other(hub):
    add_partner(hub, "acme")
    with served(hub) as acme:
        codes = [
            acme.post("now", content=body).status_code for body in (deep_order(100_000), web_order("W-1"))
        ]
    assert (codes, statuses(hub)) == ([422, 200], ["done", "parked"])


@pytest.mark.parametrize(
    "deliver", [{"folder": "out", "file": "{name}"}, {"folder": "{name}", "file": "a.csv"}]
)
def test_a_value_in_an_exports_name_never_leaves_its_folder(hub, deliver):
    erp = {"connection": "erp", "sql": "select :name as name", "parameters": {"name": "a"}}
    hub.change("routes/stock", erp=erp, deliver=deliver)
    for name in [*HOSTILE, "..", ".. ", "C:up", "a" * 256]:
        with pytest.raises(HubError, match=r"cannot stand in|too long|outside"):
            exports.run(hub, "stock", {"name": name})
    exports.run(hub, "stock", {"name": "b"})
    written = [path.relative_to(hub.root).as_posix() for path in hub.root.rglob("[!.]*") if path.is_file()]
    assert [path for path in written if not path.startswith((".", "definitions", "erp.db"))] in (
        ["exchange/out/b"],
        ["exchange/b/a.csv"],
    )
