"""Does some of every kind of work, and keeps what that leaves as the fixture of today's format."""

import json
import shutil
import tarfile
import tempfile
from contextlib import ExitStack, suppress
from datetime import UTC, datetime
from pathlib import Path

from integration_hub.errors import HubError
from integration_hub.flows import datasets
from integration_hub.flows.datasets import state
from integration_hub.flows.exports import resend
from integration_hub.flows.imports import actions
from integration_hub.flows.inbox import inboxes
from integration_hub.sandbox.business_central import BusinessCentralServer
from integration_hub.sandbox.distributor import Distributor
from integration_hub.storage.store import cursors, events, last_runs, migrations, payloads, restores
from integration_hub.storage.store.message_log import Filter
from integration_hub_tests.flows.datasets.conftest import World
from integration_hub_tests.flows.exports.helpers import add, collect, run, with_invoices
from integration_hub_tests.orders import IMPORT, Hub, order, orders
from integration_hub_tests.recovery.formats import contents

DISPATCH = {
    "direction": "import",
    "type": "dispatch",
    "connection": "exchange",
    "format": "xml",
    "receive": {"folder": "mixed", "min_age": 0},
    "rules": [{"when": {"from": "Order/Customer", "equals": "C1"}, "to": "handed"}],
}


def receive(hub):
    def take(name, text, route="orders", folder="in"):
        (hub.exchange / folder).mkdir(exist_ok=True)
        (hub.exchange / folder / name).write_text(text, encoding="utf-8")
        hub.run(route)

    hub.define("routes/inbox", DISPATCH)
    hub.define("routes/handed", IMPORT | {"receive": [], "triggers": []})
    take("done.xml", orders(order(1, "Äpfel", "B"), order(2)))
    take("large.xml", orders(order(3), " " * payloads.PART_SIZE))
    take("duplicate.xml", orders(order(1, "Äpfel", "B")))
    take("cancelled.xml", "<Orders>")
    with hub.open() as project:
        actions.cancel(project, Filter(statuses=["parked"]))
    take("parked.xml", orders(order(4, total="many")))
    take("held.xml", orders(order(2, "C")))
    hub.change("routes/orders", on_change="ignore")
    take("skipped.xml", orders(order(1, "D")))
    hub.change("routes/orders", on_change="hold")
    take("dispatched.xml", orders(order(5)), "inbox", "mixed")
    take("unassigned.xml", orders(order(6, customer="C2")), "inbox", "mixed")
    hub.drop("waiting.xml", orders(order(7), " " * payloads.PART_SIZE))
    with hub.open() as project:
        for inbox in inboxes(project, "orders").values():
            list(inbox.receive())


def send(hub):
    with_invoices(hub, 1)
    run(hub, mode="baseline")
    add(hub, 2, 3)
    delivered = run(hub).deliveries[0]
    with hub.open() as project:
        resend(project, "invoices", delivered.id)
    for count in (100, 2, 1):  # Delivered, superseded and held.
        hub.stock(count)
        run(hub, "stock")
    collect(hub)
    add(hub, 4)
    blocked = hub.exchange / "out"
    blocked.rmdir()
    blocked.touch()
    with suppress(HubError):  # Its delivery stays open.
        run(hub)
    blocked.unlink()


def note(hub):
    with hub.store() as connection:
        cursors.put(connection, "shop", "2020-03-01T10:00:00Z")
        events.add(connection, [events.Event(route="invoices", key="2", change="updated")])
        last_runs.put(
            connection, last_runs.Subject("route", "orders"), last_runs.LastRun("1", datetime.now(UTC))
        )
        restores.pause(connection, ["stock"])


def load(folder, lake):
    with ExitStack() as opened:
        server = opened.enter_context(BusinessCentralServer(Distributor(folder / "erp.db", size=3)))
        world = World(folder / "project", server, opened)
        contents.define_datasets(world)
        contents.fill_ledger(world)
        world.add(9)
        for company in ("north", "south"):
            world.load(company=company)
        world.remove(9)
        world.load()
        datasets.load(world.project, "sales", "north")
        shutil.copytree(world.project.lake_location, lake)
        for log in lake.glob("*/_delta_log/*.json"):  # A table's first commit notes where it was made.
            log.write_text(log.read_text().replace(world.project.lake_location, "/lake"))
        return {"url": server.url, "tables": contents.of_lake(world.project)}


def anonymous(member):
    member.uid = member.gid = 0
    member.uname = member.gname = ""
    return member


def write(target, steps=(receive, send, note)):
    with tempfile.TemporaryDirectory() as scratch:
        kept = Path(scratch, "kept")
        hub = Hub(kept / "hub")
        hub.define("connections/erp", {"type": "sql", "url": "sqlite:///erp.db"})
        for step in steps:
            step(hub)
        with hub.open() as project:
            recorded = {"store": contents.of_store(project), "lake": load(Path(scratch), kept / "lake")}
        shutil.rmtree(hub.root / ".ihub/store.db.locks")
        for file in kept.rglob("*"):
            assert file.is_dir() or Path(scratch).name.encode() not in file.read_bytes(), file
        with tarfile.open(f"{target}.tar.xz", "w:xz") as archive:
            for name in ("hub", "lake"):
                archive.add(kept / name, name, filter=anonymous)
    Path(f"{target}.json").write_text(json.dumps(recorded, indent=1) + "\n")


if __name__ == "__main__":
    name = f"{migrations.HEAD}-{state.FORMAT}"
    write(contents.FOLDER / name)
    print(f"Wrote {name}.tar.xz and {name}.json.")
