"""Stored 2 KB orders into SQL tables and into an ERP's API. Needs the `benchmarks` dependency group."""

import asyncio
import logging
import tempfile
import time
from pathlib import Path

import httpx
import procrastinate
import sqlalchemy as sa

from integration_hub.flows.imports import run_import
from integration_hub.sandbox.business_central import BusinessCentralServer
from integration_hub.sandbox.distributor import Distributor
from integration_hub.storage.store import messages
from integration_hub.storage.store.payloads import Payload
from integration_hub_tests.benchmarks.harness import report
from integration_hub_tests.flows.imports.erps import Erp
from integration_hub_tests.orders import Hub, order, orders
from integration_hub_tests.postgres import find_binaries, throwaway_postgres

ORDERS = 20_000
API_ORDERS = 100
OLD = 1_000_000


def padded(document):
    """A partner's order has many more elements than the ERP takes."""
    return orders(
        document.replace(
            "</Order>", "<Note><Code>N</Code><Text>Deliver to the gate</Text></Note>" * 28 + "</Order>"
        )
    )


def store(hub, documents, name):
    arrivals = [
        messages.Arrival(
            "orders", "benchmark", f"{name}{number}", "exchange", "", Payload.of(padded(text).encode())
        )
        for number, text in enumerate(documents)
    ]
    for start in range(0, len(arrivals), 500):
        with hub.store() as connection:
            messages.add_all(connection, arrivals[start : start + 500])


def add_history(hub):
    """Finished messages, each with its outcome and its document."""
    numbers = f"with recursive n(i) as (select 1 union all select i + 1 from n where i < {OLD})"
    spread = "cast((i * cast(2654435761 as bigint)) % 4294967296 as text)"
    with hub.store() as connection:
        for statement in [
            "insert into messages (route, source, transport_id, edition, partner, company, properties,"
            " checksum, size, status, attempts, received_at)"
            f" {numbers} select 'orders', 'benchmark',"
            " 'old' || i, 1, 'exchange', '', '{}', '', 0, 'done', 1, '2026-01-01' from n",
            "insert into outcomes (message_id, position, reference, status)"
            " select id, 1, transport_id, 'done' from messages where size = 0",
            "insert into claims (identity, route, key, loose_key, state, action_state, message_id, root_id)"
            f" {numbers} select {spread}, 'orders', {spread}, {spread}, 'applied', 'none', i, i from n",
            "insert into ledger (root_id, message_id, attempt, position, route, identity, is_written)"
            f" {numbers} select i, i, 0, 0, 'history', {spread}, true from n",
            "analyze",
        ]:
            connection.execute(sa.text(statement))


def drain(hub, count):
    with hub.open() as project:
        started = time.perf_counter()
        result = run_import(project, "orders", receive=False)
        seconds = time.perf_counter() - started
    assert result.documents == {"done": count}
    return count / seconds


def into_sql(root, erp_url=None, store_url=None):
    hub = Hub(root, erp_url, store_url)
    hub.sql("create unique index orders_key on orders (reference)")
    rates = []
    for name, count in (("warm-up", 10), ("a", ORDERS), ("b", ORDERS)):
        if name == "b":
            add_history(hub)
        store(hub, [order(f"{name}{number}", *"ABCDE") for number in range(count)], name)
        rates.append(drain(hub, count))
    assert hub.sql("select count(*) from order_lines") == [(5 * (2 * ORDERS + 10),)]
    return rates[1:]


async def empty_jobs(url, count=2000):
    logging.getLogger("procrastinate").setLevel(logging.ERROR)
    app = procrastinate.App(connector=procrastinate.PsycopgConnector(conninfo=url.replace("+psycopg2", "")))

    @app.task(name="nothing")
    async def nothing(body):
        pass

    async with app.open_async():
        await app.schema_manager.apply_schema_async()
        await nothing.batch_defer_async(*[{"body": padded(order(1, *"ABCDE"))}] * count)
        started = time.perf_counter()
        await app.run_worker_async(wait=False, concurrency=8, install_signal_handlers=False)
        seconds = time.perf_counter() - started
        assert len(list(await app.job_manager.list_jobs_async(status="succeeded"))) == count
    return count / seconds


def into_api(root):
    hub = Hub(root)
    with BusinessCentralServer(Distributor(root / "bc.db")) as server:
        erp = Erp(hub, "bc", server)
        store(hub, [erp.order("warm-up")], "warm-up")
        drain(hub, 1)
        server.faults.delay = 0.1
        store(hub, [erp.order(f"a{number}", *range(5)) for number in range(API_ORDERS)], "a")
        ours = drain(hub, API_ORDERS)
        url = f"{server.url}/companies({server.distributor.companies['north']})/salesOrders"
        lines = [{"lineObjectNumber": item, "quantity": 2.5} for item in erp.items[:5]]
        with httpx.Client(auth=(server.user, server.password), trust_env=False) as client:
            started = time.perf_counter()
            for reference in (f"T-b{number}" for number in range(API_ORDERS)):
                if not client.get(url, params={"$filter": f"externalDocumentNumber eq '{reference}'"}).json()[
                    "value"
                ]:
                    header = {"externalDocumentNumber": reference, "customerNumber": erp.customer}
                    client.post(url, json=header | {"salesOrderLines": lines}).raise_for_status()
            theirs = API_ORDERS / (time.perf_counter() - started)
        assert [items for _, items in erp.orders()].count([0, 1, 2, 3, 4]) == 2 * API_ORDERS
    return ours, theirs


def main():
    with tempfile.TemporaryDirectory() as folder, throwaway_postgres(find_binaries(), fsync=True) as server:
        with sa.create_engine(f"{server}/postgres", isolation_level="AUTOCOMMIT").connect() as connection:
            for name in ("erp", "store", "jobs"):
                connection.exec_driver_sql(f"create database {name}")
        peer = asyncio.run(empty_jobs(f"{server}/jobs"))
        rows = []
        for name, urls in (("SQLite", ()), ("PostgreSQL", (f"{server}/erp", f"{server}/store"))):
            for history, rate in zip(
                ("new store", "a million old messages"), into_sql(Path(folder, name), *urls), strict=True
            ):
                rows.append((f"{name}, {history}", rate, "procrastinate, empty jobs", peer))
        ours, theirs = into_api(Path(folder, "api"))
        rows.append(("API with 100 ms answers", ours, "look up, then post", theirs))
    shown = [
        (work, f"{rate:,.0f}", peer, f"{other:,.1f}", f"{rate / other:.1f}x")
        for work, rate, peer, other in rows
    ]
    report("Orders of five lines a second", ["Into", "Hub", "Peer", "Its rate", "Ratio"], shown)


if __name__ == "__main__":
    main()
