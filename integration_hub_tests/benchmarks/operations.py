"""Status, alerts and retention over a large store: python -m integration_hub_tests.benchmarks.operations"""

import statistics
import sys
import tempfile
import time
from contextlib import ExitStack
from datetime import UTC, datetime, timedelta
from functools import partial
from pathlib import Path

import sqlalchemy as sa

from integration_hub.operations import alerts, erasing, metrics, retention, runs, status
from integration_hub.storage.store.last_runs import Subject
from integration_hub_tests.orders import IMPORT, Hub
from integration_hub_tests.postgres import find_binaries, throwaway_postgres

MESSAGES, PAYLOADS, ROUTES, DATASETS = 1_000_000, 50_000, 300, 100
# Half go to one route, and the last routes have none. One in a thousand is parked, and as many wait.
FILL = """
insert into messages (route, source, transport_id, edition, partner, company, properties, checksum, size,
                      status, attempts, received_at, finished_at)
with recursive numbers(n) as (select 1 union all select n + 1 from numbers where n < {count})
select 'r' || case when n - n / 2 * 2 = 0 then 0 else n - n / 251 * 251 end,
       'in', 'm' || n, 1, 'exchange', '',
       '{{}}', 'x', 1, case n - n / 1000 * 1000 when 1 then 'parked' when 2 then 'waiting' else 'done' end,
       1, {time}, {time}
from numbers
"""
FILL_PAYLOADS = """
insert into message_payloads (owner_id, part, content) select id, 0, :content from messages where id <= :count
"""
TIMES = {
    "sqlite": "strftime('%Y-%m-%d %H:%M:%f000', '{start}', '+' || (n * 0.08) || ' seconds')",
    "postgresql": "timestamp '{start}' + n * interval '0.08 seconds'",
}


def large_hub(root, store_url=None):
    hub = Hub(root, store_url=store_url)
    erp = {
        "type": "business_central",
        "url": "http://127.0.0.1:9",
        "auth": {"type": "basic", "user": "hub", "password": "x"},
    }
    hub.define("connections/bc", erp | {"companies": {"a": "x", "b": "y"}})
    for number in range(ROUTES):
        receive = [{"folder": "in", "pattern": f"{number}_*.xml", "archive": "done"}]
        hub.define(f"routes/r{number}", IMPORT | {"receive": receive, "expect": {"every": "2h"}})
    hub.receive(pattern="o_*.xml")
    for number in range(DATASETS):
        hub.define(f"datasets/d{number}", {"connection": "bc", "entity": "items", "key": "id"})
    return hub


def measure(name, root, store_url):
    with large_hub(root, store_url).open() as project:
        start = f"{datetime.now(UTC) - timedelta(seconds=MESSAGES * 0.08):%Y-%m-%d %H:%M:%S}"
        with project.store.transaction() as connection:
            connection.exec_driver_sql(FILL.format(count=MESSAGES, time=TIMES[name].format(start=start)))
            if name == "postgresql":  # Autovacuum would have.
                connection.exec_driver_sql("analyze")
        subjects = [Subject("route", route) for route in project.definitions.routes]
        subjects += [Subject("dataset", d, company) for d in project.definitions.datasets for company in "ab"]
        for subject in subjects:
            runs.succeeded(project.store, subject, "run", runs.Success())
        for work in (
            status.route_states,
            status.dataset_states,
            alerts.current,
            alerts.evaluate,
            metrics.exposition,
        ):
            first, *rest = (_milliseconds(work, project) for _ in range(11))
            print(f"{name}, {work.__name__}: {statistics.median(rest):.0f} ms (first call {first:.0f} ms)")
        with project.store.transaction() as connection:
            connection.execute(sa.text(FILL_PAYLOADS), {"content": b"<Order/>" * 250, "count": PAYLOADS})
        for what, work in (
            ("searching", partial(erasing.find, text="Anna Müller")),
            ("removing", partial(retention.apply, now=datetime.now(UTC) + timedelta(days=91))),
        ):
            print(
                f"{name}, {what} {PAYLOADS:,} payloads of 2 KB: {_milliseconds(work, project) / 1000:.1f} s"
            )


def _milliseconds(work, project):
    started = time.perf_counter()
    work(project)
    return (time.perf_counter() - started) * 1000


if __name__ == "__main__":
    for name in sys.argv[1:] or TIMES:
        with ExitStack() as stack:
            folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
            server = name == "postgresql" and stack.enter_context(throwaway_postgres(find_binaries()))
            measure(name, folder, server and f"{server}/postgres")
