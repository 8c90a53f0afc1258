"""The console's list and search pages, over HTTP, with a million messages in the store."""

import argparse
import tempfile
from contextlib import ExitStack
from datetime import UTC, datetime, timedelta
from pathlib import Path

import sqlalchemy as sa

from integration_hub.storage.store import bulk
from integration_hub.storage.store.schema.imports import message_payloads, messages, outcomes
from integration_hub_tests.benchmarks.harness import best_of, report
from integration_hub_tests.orders import IMPORT, Hub, order, orders
from integration_hub_tests.postgres import find_binaries, throwaway_postgres
from integration_hub_tests.web.console.helpers import console_of, rows_of

COUNT = 1_000_000
START = datetime.now(UTC) - timedelta(seconds=30 * COUNT)
ROUTES = [f"route{number}" for number in range(20)]


def day(number):
    return (START + timedelta(seconds=30 * number)).date().isoformat()


PAGES = {
    "Overview": "/",
    "Newest": "/messages",
    "Far back": "/messages?before=1000",
    "Reference": "/messages?number=C7/PO-500007",
    "Part of a reference": "/messages?number=po-500007",
    "Customer, a part of 10,000 references": "/messages?number=C7",
    "ERP number": "/messages?number=SO-123456",
    "Unknown number": "/messages?number=PO-0X",
    "Route": "/messages?route=route3",
    "Route that stopped long ago": "/messages?route=retired",
    "Rare partner": "/messages?partner=rare",
    "Route and partner that never meet": "/messages?route=route3&partner=rare",
    "Open": "/messages?status=open",
    "Done": "/messages?status=done",
    "Status that is common only long ago": "/messages?status=cancelled",
    "One old day": f"/messages?since={day(200_000)}&until={day(200_000)}",
    "Route, status and half a year": f"/messages?route=route3&status=done&until={day(500_000)}",
    "Run": "/messages?run=run1234",
    "Text in payloads": "/messages?route=route3&text=PO-999003",
    "Errors by cause": "/messages/causes",
    "One message": "/messages/500007",
}


def fill(connection, first, last):
    """The first twentieth is from a retired route and was cancelled. One in 200 of the rest is parked."""
    rows, documents, contents = [], [], []
    for n in range(first, last):
        early, at = n < COUNT // 20, START + timedelta(seconds=30 * n)
        status = "cancelled" if early else "done" if n % 200 else "parked"
        cause = f"no entry for item {n // 200 % 40}" if status == "parked" else None
        content = orders(order(f"PO-{n}", *"ABCDE" * 7)).encode()
        rows.append(
            {"id": n, "route": "retired" if early else ROUTES[n % 20], "source": "files", "edition": 1}
            | {"transport_id": f"{n}.xml", "partner": "rare" if n < 9 else "exchange", "company": ""}
            | {"properties": {}, "checksum": f"{n:064}", "size": len(content), "attempts": 1}
            | {"status": status, "reason": cause, "run_id": f"run{n // 100}"}
            | {"received_at": at, "finished_at": at}
        )
        documents.append(
            {"message_id": n, "position": 1, "reference": f"C{n % 100}/PO-{n}", "status": status}
            | {"reason": cause, "cause": cause, "erp_number": f"SO-{n}"}
        )
        contents.append({"owner_id": n, "part": 0, "content": content})
    for table, own in ((messages, rows), (outcomes, documents), (message_payloads, contents)):
        bulk.insert(connection, table, own)


def measure(root, url):
    hub = Hub(root, store_url=url) if not root.exists() else None
    if hub:
        for name in ROUTES:
            hub.define(f"routes/{name}", IMPORT | {"receive": [], "triggers": []})
        with hub.open() as project:
            for first in range(1, COUNT, 10_000):
                with project.store.transaction() as connection:
                    fill(connection, first, first + 10_000)
    if url:  # As autovacuum would have by then.
        with sa.create_engine(url, isolation_level="AUTOCOMMIT").connect() as connection:
            connection.exec_driver_sql("vacuum analyze")
    with console_of(root) as console, console.client() as client:
        for path in PAGES.values():
            seconds, answer = best_of(lambda path=path: client.get(path))
            yield f"{seconds * 1000:.0f} ms, {len(rows_of(answer))} rows"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--keep", type=Path, help="Measure SQLite alone, in this folder, and fill it only once."
    )
    kept = parser.parse_args().keep
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        stores = {"SQLite": (kept or folder / "sqlite", None)}
        if not kept:
            server = stack.enter_context(throwaway_postgres(find_binaries()))
            stores["PostgreSQL"] = folder / "postgres", f"{server}/postgres"
        times = [list(measure(*store)) for store in stores.values()]
    report("A million messages, best of three", ["Page", *stores], zip(PAGES, *times, strict=True))


if __name__ == "__main__":
    main()
