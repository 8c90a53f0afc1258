"""How long a large project takes to load, and the command to start. Each sample is a new process."""

import subprocess
import sys
import tempfile
from pathlib import Path

from integration_hub.example_project import EXAMPLE
from integration_hub_tests.benchmarks.harness import best_of, report
from integration_hub_tests.projects import write_project

CONNECTIONS = ("bc", "erp_db", "exchange", "retailer")
_LOAD = """
import os, sys, time
import dagster
started = time.perf_counter()
os.environ["IHUB_PROJECT"] = sys.argv[1]
from integration_hub.orchestration.definitions import defs as definitions
built = time.perf_counter()
repository = definitions.get_repository_def()
repository.get_job("import_in_7")
run = time.perf_counter()
repository.load_all_definitions()
print(built - started, run - started, time.perf_counter() - started)
"""


def large_project(root):
    def example(name):
        return (EXAMPLE / "definitions" / f"{name}.yaml").read_text()

    files = {f"connections/{name}": example(f"connections/{name}") for name in CONNECTIONS}
    for number in range(150):
        mapping = f"order_{number % 30}"
        files[f"mappings/{mapping}"] = example("mappings/peppol_order")
        route = example("routes/customer_orders").replace("folder: in", f"folder: in/{number}")
        files[f"routes/in_{number}"] = route.replace("peppol_order", mapping)
        files[f"routes/out_{number}"] = example("routes/stock_on_hand")
    files |= {f"datasets/set_{number}": example("datasets/ledger") for number in range(100)}
    return write_project(root, files)


def main():
    with tempfile.TemporaryDirectory() as folder:
        command = [sys.executable, "-c", _LOAD, large_project(Path(folder))]
        samples = [map(float, subprocess.check_output(command).split()) for _ in range(5)]
    steps = [
        "load the definitions",
        "... and resolve one job, as a run does",
        "... and resolve all, as the UI does",
    ]
    rows = [
        (step, f"{min(times):.2f}") for step, times in zip(steps, zip(*samples, strict=True), strict=True)
    ]
    seconds, _ = best_of(
        lambda: subprocess.check_output([Path(sys.executable).with_name("ihub"), "--help"]), 5
    )
    title = "300 routes, 30 mappings and 100 datasets, beyond importing Dagster"
    report(title, ["Step", "Seconds"], [*rows, ("ihub --help, whole process", f"{seconds:.2f}")])


if __name__ == "__main__":
    main()
