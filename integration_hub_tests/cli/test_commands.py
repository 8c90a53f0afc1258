import json
import shutil
import subprocess
import sys
from importlib.metadata import version

import dagster as dg
import pytest

from integration_hub_tests.cli.commands import IHUB, ihub, running
from integration_hub_tests.orders import order, orders

pytestmark = pytest.mark.slow


def history(hub):
    with dg.DagsterInstance.from_config(str(hub.root / ".ihub/dagster")) as instance:
        return instance.get_runs()[::-1]


def test_help_imports_no_heavy_library():
    script = "import sys, integration_hub.cli.main; print(*sys.modules)"
    loaded = set(subprocess.check_output([sys.executable, "-c", script], text=True).split())
    assert "typer" in loaded
    assert not loaded & {"dagster", "pydantic", "pyarrow", "sqlalchemy", "httpx", "lxml"}


def test_init_starts_a_project_and_overwrites_nothing(tmp_path):
    (tmp_path / ".gitignore").write_text("notes")
    assert "ihub init" in ihub(tmp_path, "check", code=1).stderr
    ihub(tmp_path, "init")
    assert "No problems" in ihub(tmp_path, "check").stdout
    assert (tmp_path / ".gitignore").read_text() == "notes\n.env\n.ihub/\n"
    assert "exists already" in ihub(tmp_path, "init", code=1).stderr


def test_check_lists_problems_and_judges_variables_that_are_set(hub):
    hub.change("connections/erp", timeout={"env": "TEST_TIMEOUT"})
    assert "TEST_TIMEOUT is not set" in ihub(hub.root, "check").stderr
    (hub.root / ".env").write_text("TEST_TIMEOUT=soon")
    result = ihub(hub.root, "check", code=1)
    assert (result.stdout, result.stderr) == (
        "",
        "definitions/connections/erp.yaml:3: timeout: expected a number.\n",
    )


def test_a_failed_order_is_found_fixed_and_retried(hub):
    (hub.root / "a.xml").write_text(orders(order(1), order(2, "BLOCKED")))
    assert "Message 1 is parked" in ihub(hub.root, "submit", "orders", "a.xml", code=1).stdout
    [message] = json.loads(ihub(hub.root, "messages", "list", "--open", "--json").stdout)
    assert (message["transport_id"], message["status"]) == ("a.xml", "parked")
    assert "BLOCKED" in ihub(hub.root, "messages", "show", 1).stdout
    assert ihub(hub.root, "messages", "show", 1, "--payload").stdout == (hub.root / "a.xml").read_text()
    hub.sql("alter table order_lines rename to old")
    hub.sql("create table order_lines as select * from old")
    ihub(hub.root, "messages", "retry", 1)
    assert hub.orders() == [("1", ["A"]), ("2", ["BLOCKED"])]
    assert [(run.job_name, run.tags["hub/status"]) for run in history(hub)] == [
        ("import_orders", "warning"),
        ("import_orders", "done"),
    ]


def test_an_export_is_tried_run_held_and_released(hub):
    hub.stock(200)
    sql = "select item from stock order by item limit :most"
    hub.change("routes/stock", erp={"connection": "erp", "sql": sql, "parameters": {"most": 500}})
    assert ihub(hub.root, "run", "stock", "--test", "--param", "most=1").stdout == "item\nI0000\n"
    assert not (hub.root / ".ihub").exists()
    ihub(hub.root, "run", "stock", "--param", "most=300")
    hub.stock(3)
    assert "Held, not sent" in ihub(hub.root, "run", "stock", "--param", "most=300").stderr
    ihub(hub.root, "deliveries", "release", 2)
    listed = json.loads(ihub(hub.root, "deliveries", "list", "--json").stdout)
    assert [(delivery["status"], delivery["lines"]) for delivery in listed] == [
        ("delivered", 3),
        ("delivered", 200),
    ]
    tags = [(run.tags["hub/status"], run.tags["hub/lines"]) for run in history(hub)]
    assert tags == [("done", "200"), ("warning", "3"), ("done", "3")]


@pytest.mark.timeout(50)
def test_a_run_that_a_script_puts_in_the_background_ends(hub):
    hub.stock(2)
    subprocess.run(["sh", "-c", f"'{IHUB}' run stock & wait $!"], cwd=hub.root, check=True)
    assert len(hub.files("out")) == 1


def test_failures_are_one_plain_line(hub):
    assert ihub(hub.root, "run", "stok", code=1).stderr == "There is no route 'stok'. Did you mean 'stock'?\n"
    ihub(hub.root, "run", "orders", "--test", code=2)
    hub.sql("drop table stock")
    assert len(ihub(hub.root, "run", "stock", code=1).stderr.splitlines()) == 1
    assert [(run.is_failure, run.tags["hub/status"]) for run in history(hub)] == [(True, "error")]


def test_the_sandbox_serves_every_connection_that_it_writes(tmp_path):
    ihub(tmp_path, "init", "--example")
    with running(tmp_path, "sandbox", "--fault", "bc.throttle=1"):
        shutil.copytree(
            tmp_path / ".ihub/sandbox/connections", tmp_path / "definitions/connections", dirs_exist_ok=True
        )
        tested = ihub(tmp_path, "check", "--connect").stdout
        assert "customers, south: full" in ihub(tmp_path, "load", "customers").stdout
    for name in ("bc", "fo", "b1", "sftp", "azure_files", "service_bus", "erp_db", "exchange"):
        assert f"{name}: ok" in tested
    assert (
        "Did you mean 'throttle'?"
        in ihub(tmp_path, "sandbox", "bc", "--fault", "bc.throtle=1", code=1).stderr
    )


def test_the_version_is_shown(tmp_path):
    assert ihub(tmp_path, "--version").stdout == f"{version('integration-hub')}\n"
