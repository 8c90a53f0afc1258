"""A route whose code is imported with the definitions, and notes each process that does so."""

from integration_hub_tests.projects import write_project

_CODE = """
import os, sys
from pathlib import Path

from integration_hub import defaults

with Path(__file__).with_name("importers").open("a") as file:
    print(os.getpid(), "integration_hub.orchestration.warm" in sys.modules, file=file)


@defaults(format={"type": "csv"})
def rows(export):
    yield {"n": 1}
"""
_ROUTE = {
    "direction": "export",
    "object": "probe",
    "connection": "exchange",
    "erp": {"function": "probe:rows"},
    "deliver": {"file": "probe.csv"},
}


def add_probe(root):
    write_project(root, {"code/probe.py": _CODE, "routes/probe": _ROUTE})


def warm_importers(root):
    """The ids of the warm forks that have imported it anew."""
    lines = (root / "definitions/code/importers").read_text().splitlines()
    return {int(line.split()[0]) for line in lines if line.endswith("True")}
