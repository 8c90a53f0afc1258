import json
import shlex

import pytest
from typer.testing import CliRunner

from integration_hub.cli.current import who
from integration_hub.cli.main import app
from integration_hub.sandbox.bi_endpoints import BiEndpointsServer
from integration_hub.sandbox.distributor import Distributor
from integration_hub_tests.projects import write_project

pytestmark = pytest.mark.slow


def test_each_change_to_an_endpoint_is_made_and_logged(tmp_path, monkeypatch):
    def ihub(line):
        return CliRunner().invoke(app, shlex.split(line), catch_exceptions=False).stdout

    def published():
        return [row["published"] for row in json.loads(ihub("catalogue endpoints list --json"))]

    def has_customer():
        fields = json.loads(ihub("catalogue endpoints show sales --json"))
        return any(row["fieldName"] == "Customer No." and row["columnNo"] for row in fields)

    with BiEndpointsServer(Distributor(tmp_path / "erp.db", size=3)) as server:
        root = write_project(tmp_path / "hub", {"connections/erp": server.connection()})
        monkeypatch.setenv("IHUB_PROJECT", str(root))
        ihub("catalogue endpoints create sales --table 'Sales Orders'")
        ihub("catalogue endpoints add-columns sales 'Customer No.'")
        assert has_customer()
        ihub("catalogue endpoints clear-columns sales 'Customer No.'")
        assert not has_customer()
        for action, after in (("unpublish", [False]), ("publish", [True]), ("delete", [])):
            ihub(f"catalogue endpoints {action} sales")
            assert published() == after
    logged = json.loads(ihub("actions --json"))[::-1]
    done = ["create", "add columns", "clear columns", "unpublish", "publish", "delete"]
    assert [(each["by"], each["action"]) for each in logged] == [(who(), action) for action in done]
    assert logged[1]["detail"] == "fields Customer No. in the custom endpoint sales of erp"
