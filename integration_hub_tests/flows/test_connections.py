import threading

import pytest
import yaml

from integration_hub.flows.connections import check_connections
from integration_hub.project import Project
from integration_hub.sandbox.http import HttpServer, Response
from integration_hub_tests.projects import write_project


class Down(HttpServer):
    """Answers only once two callers are waiting."""

    def __init__(self):
        super().__init__()
        self.together = threading.Barrier(2, timeout=20)
        self.asked = []

    def handle(self, request):
        self.asked.append(request)
        self.together.wait()
        return Response(503)


@pytest.mark.slow
def test_connections_are_tested_side_by_side_without_sitting_out_an_outage(tmp_path):
    with Down() as server:
        down = yaml.safe_dump({"type": "http", "url": server.origin, "attempts": 20, "backoff": 600})
        folder = "{type: folder, path: .}"
        write_project(
            tmp_path, {"connections/a.yaml": down, "connections/b.yaml": down, "connections/c.yaml": folder}
        )
        with Project.load(tmp_path) as project:
            a, b, c, unknown = check_connections(project, ["a", "b", "c", "d"])
    assert "503" in a.failure
    assert "503" in b.failure
    assert len(server.asked) == 8
    assert (c.connection, c.failure) == ("c", None)
    assert "no connection 'd'" in unknown.failure


def test_an_exports_folder_is_listed_and_may_be_missing(hub):
    def seen():
        with hub.open() as project:
            return next(check_connections(project, ["exchange"])).seen

    assert seen() == [
        "Folder in: 0 files",
        "Folder out: cannot be listed. If it is missing, a delivery makes it",
    ]
    (hub.exchange / "out").mkdir()
    (hub.exchange / "out" / "old.csv").touch()
    assert seen() == ["Folder in: 0 files", "Folder out: 1 file"]


def test_a_field_without_a_column_is_found_before_any_document_comes(hub):
    hub.sql("alter table order_lines rename column quantity to quantity2")
    with hub.open() as project:
        assert next(check_connections(project, ["erp"])).failure == (
            "Route orders: The table 'order_lines' has no column 'quantity'. Did you mean 'quantity2'? "
            "Under erp, rename or omit the field 'quantity'."
        )
