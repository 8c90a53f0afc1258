"""Takes the sizes to run: small, usual, tenfold.

Commands run in this process and Dagster's runs are timed from start to end, so no time holds a process's
start. A command records a Dagster run, so the script does too where it is the peer of a command or a run.
As the peer of an HTTP call, it runs in a FastAPI service.
"""

import os
import re
import sys
import tempfile
import time
from contextlib import ExitStack, chdir
from functools import partial
from pathlib import Path

import dagster as dg

from integration_hub.orchestration import api
from integration_hub.orchestration.instance import open_instance
from integration_hub_tests.benchmarks.harness import report
from integration_hub_tests.benchmarks.interfaces.erps import SERVERS, stand_ins
from integration_hub_tests.benchmarks.interfaces.service import plain_service
from integration_hub_tests.benchmarks.interfaces.workloads import PARTNER, Export, IntoApi, IntoSql, Load
from integration_hub_tests.cli.commands import eventually, running
from integration_hub_tests.manual.terminal import shell
from integration_hub_tests.orders import Hub
from integration_hub_tests.partners import add_partner, client_of
from integration_hub_tests.postgres import free_port

# Orders in one file, files, orders into an API, exported rows, loaded rows; and how often each is timed.
SIZES = {
    "small": (10, 10, 2, 100, 100, 3),
    "usual": (2000, 200, 20, 50_000, 10_000, 2),
    "tenfold": (20_000, 2000, 200, 500_000, 100_000, 1),
}
TITLES = {"bc": "Business Central", "fo": "Finance & Operations", "b1": "SAP Business One"}


def timed(work, *arguments):
    started = time.perf_counter()
    work(*arguments)
    return time.perf_counter() - started


class Ways:
    """Each stages a workload's input, has it done, and gives the seconds."""

    def __init__(self, hub, instance, printed, service):
        self._hub, self._instance, self._service = hub, instance, service
        self._dagster, self._api = (
            re.search(rf"{name} is at (http://[^/]+)", printed)[1] for name in ("Dagster", "partners")
        )

    def script(self, workload):
        workload.stage()
        return timed(workload.plain)

    def script_in_dagster(self, workload):
        @dg.asset(name=f"plain_{workload.name}")
        def plain() -> None:
            workload.plain()

        workload.stage()
        quiet = {"loggers": {"console": {"config": {"log_level": "CRITICAL"}}}}
        return timed(partial(dg.materialize, [plain], run_config=quiet, instance=self._instance))

    def python(self, workload):
        workload.stage()
        with self._hub.open() as project:
            return timed(workload.python, project)

    def command(self, workload):
        workload.stage()
        return timed(shell, workload.command)

    def dagster_run(self, workload):
        workload.stage()
        run_id = api.launch(self._dagster, workload.job, company=workload.company)
        eventually(lambda: self._instance.get_run_by_id(run_id).is_finished)
        record = self._instance.get_run_record_by_id(run_id)
        assert record.dagster_run.is_success
        return record.end_time - record.start_time

    def script_in_fastapi(self, workload):
        return self.http(workload, self._service)

    def http(self, workload, url=None):
        """One caller, who waits for each answer."""
        bodies = workload.bodies()
        with client_of(url or self._api, PARTNER) as partner:
            return timed(lambda: [partner.post(workload.name, content=b).raise_for_status() for b in bodies])


def compared(ways, workload, repeats):
    results = []

    def best(way):
        times = []
        for _ in range(repeats):
            times.append(way(workload))
            results.append(workload.result())
        return min(times)

    if isinstance(workload, Load):  # The stand-in builds its pages.
        ways.script(workload), ways.python(workload)
    script, in_dagster = best(ways.script), best(ways.script_in_dagster)
    cells = [f"{script:.3f}", f"{in_dagster:.2f}"]
    pairs = [(ways.python, script), (ways.command, in_dagster), (ways.dagster_run, in_dagster)]
    if hasattr(workload, "bodies"):
        pairs.append((ways.http, best(ways.script_in_fastapi)))
    for way, peer in pairs:
        seconds = best(way)
        cells.append(f"{seconds:.3f}, {peer / seconds:.1f}x")
    assert all(result == results[0] for result in results), f"the results of {workload.name} differ"
    return cells


def measured(root, in_one_file, files, into_api, exported, loaded, repeats):
    with ExitStack() as stack:
        hub = Hub(root)
        hub.sql("create unique index orders_key on orders (reference)")
        add_partner(hub, PARTNER, max_rate=1_000_000)
        distributor, connections = stack.enter_context(stand_ins(root / "erps.db", loaded))
        for name, connection in connections.items():
            hub.define(f"connections/{name}", connection)
        workloads = {
            "Orders in one file, into SQL": IntoSql(hub, "one_file", in_one_file),
            "A file for each order, into SQL": IntoSql(hub, "many_files", files, each=True),
            **{
                f"Orders into {TITLES[e]}": IntoApi(hub, e, into_api, distributor, connections[e])
                for e in SERVERS
            },
            "Rows from SQL to CSV": Export(hub, exported),
            **{f"A load from {TITLES[e]}": Load(hub, e, loaded, connections[e]) for e in SERVERS},
        }
        service = stack.enter_context(plain_service(workloads.values()))
        printed = stack.enter_context(running(root, "dev", "--port", free_port()))
        stack.enter_context(chdir(root))
        ways = Ways(hub, stack.enter_context(open_instance(root)), printed, service)
        for title, workload in workloads.items():
            yield title, f"{workload.size:,}", *compared(ways, workload, repeats)


def main(*sizes):
    for size in sizes or SIZES:
        for name in ("DAGSTER_HOME", "IHUB_PROJECT"):
            os.environ.pop(name, None)
        with tempfile.TemporaryDirectory() as folder:
            rows = list(measured(Path(folder), *SIZES[size]))
        columns = ["Work", "Size", "Script", "In Dagster", "Python", "Command", "Dagster run", "HTTP"]
        report(f"Seconds and ratios: {size}", columns, rows)


if __name__ == "__main__":
    main(*sys.argv[1:])
