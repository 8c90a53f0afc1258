"""Under `ihub dev` with 300 routes and 100 datasets: the cost of idling, and how soon a file is in the ERP.

Takes the seconds to idle and the number of files as arguments.
"""

import random
import sys
import tempfile
import time
from collections import Counter
from contextlib import suppress
from pathlib import Path

import dagster as dg
import psutil

from integration_hub_tests.benchmarks.harness import report
from integration_hub_tests.cli.commands import eventually, running
from integration_hub_tests.orders import EXPORT, IMPORT, Hub, order, orders
from integration_hub_tests.postgres import free_port

IMPORTS, DATASETS = 150, 100
NEVER_NOW = "0 0 29 2 *"


def large_hub(root):
    """Each import watches a folder of its own, with the default `min_age`."""
    hub = Hub(root)
    for name in ("orders", "stock"):
        (root / f"definitions/routes/{name}.yaml").unlink()
    for number in range(IMPORTS):
        (hub.exchange / f"in/{number}").mkdir()
        receive = [{"folder": f"in/{number}", "pattern": "*.xml", "archive": "done"}]
        hub.define(f"routes/in_{number}", IMPORT | {"receive": receive})
        deliver = {"folder": f"out/{number}", "file": "stock.csv"}
        hub.define(
            f"routes/out_{number}", EXPORT | {"deliver": deliver, "triggers": [{"schedule": NEVER_NOW}]}
        )
    hub.define(
        "connections/bc",
        {
            "type": "business_central",
            "url": f"http://127.0.0.1:{free_port()}",
            "auth": {"type": "basic", "user": "hub", "password": "unused"},
            "companies": {"north": "5d115c9c-44e3-ea11-bb43-000d3a2feca1"},
        },
    )
    dataset = {"connection": "bc", "entity": "customers", "key": "id", "schedules": {"full": NEVER_NOW}}
    for number in range(DATASETS):
        hub.define(f"datasets/set_{number}", dataset)
    return hub


def cpu_seconds():
    """Of every process under this one, by program. A parent answers for its children that have ended."""
    used = Counter()
    for process in psutil.Process().children(recursive=True):
        with suppress(psutil.NoSuchProcess):
            used[" ".join(process.cmdline()[2:5]).split(" -")[0][:50]] += sum(process.cpu_times()[:4])
    return used


def seconds_to_erp(hub, number):
    folder = random.randrange(IMPORTS)
    started = time.monotonic()
    hub.drop(f"{folder}/{number}.xml", orders(order(f"N{number}")))
    while not hub.sql(f"select 1 from orders where reference = 'N{number}'"):
        assert time.monotonic() - started < 120
        time.sleep(0.05)
    return time.monotonic() - started


def main(idle=120, files=10):
    with tempfile.TemporaryDirectory() as folder:
        hub = large_hub(Path(folder))
        with (
            running(hub.root, "dev", "--port", free_port()),
            dg.DagsterInstance.from_config(f"{folder}/.ihub/dagster") as instance,
        ):
            # A new instance first notes each schedule and the freshness of each asset.
            eventually(lambda: len(instance.all_instigator_state()) >= IMPORTS + DATASETS, 600)
            time.sleep(60)
            before = cpu_seconds()
            time.sleep(idle)
            used, runs = cpu_seconds() - before, instance.get_runs_count()
            waits = []
            for number in range(files):
                time.sleep(random.uniform(1, 6))
                waits.append(seconds_to_erp(hub, number))
    rows = [
        (f"Runs started in {idle} idle seconds", runs),
        ("Share of a core while idle", f"{used.total() / idle:.3f}"),
        *((f"... {name}", f"{seconds / idle:.3f}") for name, seconds in used.most_common()),
        ("Seconds from file to ERP, each", " ".join(f"{wait:.1f}" for wait in waits)),
        ("... at worst", f"{max(waits):.1f}"),
    ]
    report("ihub dev with 300 routes and 100 datasets", ["Measure", "Value"], rows)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
