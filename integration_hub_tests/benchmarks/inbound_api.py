"""Calls to `ihub serve` with 2 KB orders, against a plain FastAPI service that commits each call.

The callers share this machine with the server. Every check is on; only the partner's rate limit is raised.
"""

import asyncio
import itertools
import json
import re
import sqlite3
import statistics
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack, contextmanager
from pathlib import Path

import sqlalchemy as sa
from fastapi import Body, Header, HTTPException

from integration_hub.storage.store.schema.imports import messages
from integration_hub_tests.benchmarks.harness import report
from integration_hub_tests.benchmarks.interfaces.service import plain_app, serve
from integration_hub_tests.cli.commands import IHUB
from integration_hub_tests.orders import Hub
from integration_hub_tests.partners import add_partner, secret_of
from integration_hub_tests.postgres import find_binaries, throwaway_postgres

OLD_MESSAGES = 1_000_000
_numbers = itertools.count()


def request(endpoint, keyed):
    number = next(_numbers)
    lines = [{"item": f"I{n:05}", "text": "x" * 165} for n in range(10)]
    body = json.dumps({"order": f"W-{number}", "version": 1, "total": "10.50", "lines": lines})
    key = f"Idempotency-Key: {number * 2654435761 % 2**32:08x}-new\r\n" if keyed else ""
    return (
        f"POST /inbound/acme/{endpoint} HTTP/1.1\r\nHost: hub\r\nX-API-Key: {secret_of('acme')}\r\n{key}"
        f"Content-Type: application/json\r\nContent-Length: {len(body)}\r\n\r\n{body}"
    ).encode()


async def call_all(port, requests, callers, status):
    """Over bare sockets, since an HTTP library would cost more than the server does."""
    pending, waits = iter(requests), []

    async def call():
        reader, writer = await asyncio.open_connection("127.0.0.1", port)
        for one in pending:
            started = time.perf_counter()
            writer.write(one)
            head = await reader.readuntil(b"\r\n\r\n")
            body = await reader.readexactly(int(re.search(rb"content-length: (\d+)", head)[1]))
            assert int(head.split()[1]) == status, head + body
            waits.append(time.perf_counter() - started)
        writer.close()

    await asyncio.wait_for(asyncio.gather(*(call() for _ in range(callers))), 120)
    return waits


def measure(port, count, callers, endpoint="later", keyed=True):
    status = 202 if endpoint == "later" else 200
    asyncio.run(call_all(port, [request(endpoint, keyed) for _ in range(50)], callers, status))
    requests = [request(endpoint, keyed) for _ in range(count)]
    started = time.perf_counter()
    waits = asyncio.run(call_all(port, requests, callers, status))
    rate = count / (time.perf_counter() - started)
    cuts = statistics.quantiles(waits, n=100)
    return callers, f"{rate:,.0f}", f"{cuts[49] * 1000:.1f}", f"{cuts[98] * 1000:.1f}"


@contextmanager
def listening(command, folder):
    with subprocess.Popen(command, cwd=folder, stdout=subprocess.PIPE, text=True) as server:
        try:
            yield int(re.search(r"127\.0\.0\.1:(\d+)", server.stdout.readline())[1])
        finally:
            server.terminate()


def add_old_messages(hub):
    """Copies of the first message's row on the same endpoint, half of them with a key."""
    numbers = sa.select(sa.literal(1).label("n")).cte(recursive=True)
    numbers = numbers.union_all(sa.select(numbers.c.n + 1).where(numbers.c.n < OLD_MESSAGES))
    n = sa.cast(numbers.c.n, sa.BigInteger)
    with hub.store() as connection:
        newest = connection.scalar(sa.select(sa.func.max(messages.c.edition)))
        changed = {
            "status": sa.literal("done"),
            "transport_id": sa.case(
                (n % 2 == 0, "no key"), else_="key " + sa.cast(n * 7919 % 1000003, sa.Text)
            ),
            "edition": sa.case((n % 2 == 0, n + newest), else_=1),
        }
        columns = {
            column.name: changed.get(column.name, column) for column in messages.c if column.name != "id"
        }
        copies = sa.select(*columns.values()).select_from(messages.join(numbers, messages.c.id == 1))
        connection.execute(messages.insert().from_select(list(columns), copies))
        assert connection.scalar(sa.select(sa.func.count(messages.c.id))) > OLD_MESSAGES


def hub_rows(name, folder, store_url):
    hub = Hub(folder, store_url=store_url)
    add_partner(hub, "acme", max_rate=1_000_000)
    with listening([IHUB, "serve", "--port", "0"], folder) as port:
        # First, so that no background message stands before it in line.
        for callers in (1, 32):
            yield name, "immediate", *measure(port, 100 if callers == 1 else 1000, callers, "now")
    with hub.store() as connection:
        connection.execute(messages.update().filter_by(id=1).values(source="http:acme:later"))
    with listening([IHUB, "serve", "--port", "0"], folder) as port:
        for label in ("background", "background, a million old"):
            yield name, label, *measure(port, 300, 1)
            yield name, label, *measure(port, 4000, 32)
            yield name, f"{label}, no key", *measure(port, 4000, 32, keyed=False)
            if label == "background":
                add_old_messages(hub)


def serve_plainly():
    """What a team would write by hand. It checks a key and parses the JSON, but maps nothing."""
    app, listener = plain_app()
    engine = sa.create_engine("sqlite:///plain.db", connect_args={"timeout": 60})
    sqlite3.connect("plain.db").executescript(
        "pragma journal_mode = wal; create table inbox (id integer primary key, key text unique, body text)"
    )
    insert = sa.text("insert into inbox (key, body) values (:key, :body) on conflict do nothing")

    @app.post("/inbound/acme/later", status_code=202)
    def take(order: dict = Body(), x_api_key: str = Header(), idempotency_key: str = Header()):  # noqa: B008
        if x_api_key != secret_of("acme"):
            raise HTTPException(401)
        with engine.begin() as connection:
            return {
                "id": connection.execute(
                    insert, {"key": idempotency_key, "body": json.dumps(order)}
                ).lastrowid
            }

    print(f"127.0.0.1:{listener.getsockname()[1]}", flush=True)
    serve(app, listener)


def main():
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        with listening([sys.executable, "-m", __spec__.name, "plain"], folder) as port:
            rows = [("SQLite", "plain FastAPI", *measure(port, *load)) for load in ((300, 1), (4000, 32))]
        rows += hub_rows("SQLite", folder / "sqlite", None)
        if binaries := find_binaries():
            url = stack.enter_context(throwaway_postgres(binaries, fsync=True))
            rows += hub_rows("PostgreSQL", folder / "postgres", f"{url}/postgres")
    report("Inbound API", ["Store", "Case", "Callers", "Calls a second", "Median ms", "99% ms"], rows)


if __name__ == "__main__":
    serve_plainly() if sys.argv[1:] == ["plain"] else main()
