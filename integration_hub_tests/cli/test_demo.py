import os
import re
import shutil
import socket
import subprocess
import sys
from contextlib import ExitStack, contextmanager, suppress

import dagster as dg
import httpx
import pytest

from integration_hub.example_project import EXAMPLE
from integration_hub_tests.cli.commands import eventually, ihub, running
from integration_hub_tests.conftest import missing

pytestmark = pytest.mark.slow


def test_the_demo_passes_from_a_wheel_in_an_empty_folder(tmp_path, monkeypatch):
    if not (uv := shutil.which("uv") or os.environ.get("UV")):
        missing("uv, which builds the wheel, is not installed")
    subprocess.run([uv, "build", "-q", "--wheel", "-o", tmp_path / "dist", EXAMPLE], check=True)
    [wheel] = (tmp_path / "dist").glob("*.whl")
    install = [
        uv,
        "pip",
        "install",
        "-q",
        "--no-deps",
        "-p",
        sys.executable,
        "--target",
        tmp_path / "site",
        wheel,
    ]
    subprocess.run(install, check=True)
    monkeypatch.setenv("PYTHONPATH", str(tmp_path / "site"))
    (empty := tmp_path / "empty").mkdir()
    where = [sys.executable, "-c", "from integration_hub.example_project import EXAMPLE; print(EXAMPLE)"]
    assert subprocess.check_output(where, cwd=empty, text=True).startswith(str(tmp_path / "site"))
    rows = ihub(empty, "demo", "--once").stdout.splitlines()[1:]
    assert len(rows) >= 8
    assert {row.split()[-1] for row in rows} == {"ok"}
    assert list(empty.iterdir()) == []


@contextmanager
def occupy_port(port):
    with ExitStack() as stack:
        with suppress(OSError):  # Another test may be using it, which serves as well.
            stack.enter_context(socket.create_server(("127.0.0.1", port)))
        yield


def test_the_demo_comes_alive_and_leaves_no_process(tmp_path):
    with occupy_port(8000), running(tmp_path, "demo") as printed:
        assert re.search(r"http://127\.0\.0\.1:\d+", printed)
        console_url = re.search(r"(http://\S+)/console/sign-in", printed)[1]
        link = ihub(tmp_path, "sign-in").stdout.strip()
        assert link.startswith(f"{console_url}/console/sign-in?token=")
        assert httpx.get(link).status_code == 303
        with dg.DagsterInstance.from_config(str(tmp_path / ".ihub/demo/.ihub/dagster")) as instance:
            jobs = {"import_customer_orders", "export_stock_on_hand", "load_customers", "load_ledger"}
            eventually(lambda: jobs <= {run.job_name for run in instance.get_runs() if run.is_success})
            assert not [run for run in instance.get_runs() if run.is_failure]
