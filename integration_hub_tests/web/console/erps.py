"""Stand-in ERPs behind a console, and the data model as a browser draws it."""

import os
import re
import subprocess
from contextlib import contextmanager

import pytest

from integration_hub.project import Project
from integration_hub.sandbox.bi_endpoints import BiEndpointsServer
from integration_hub.sandbox.business_central import BusinessCentralServer
from integration_hub.sandbox.distributor import Distributor
from integration_hub.sandbox.http import Response
from integration_hub.web.console.catalogue import readings
from integration_hub_tests.cli.commands import IHUB
from integration_hub_tests.projects import write_project
from integration_hub_tests.web.console.helpers import Console, console_of

GRAPH = "document.getElementById('graph')._cyreg.cy"
_BOXES = f"""() => {{
  const corner = document.getElementById('graph').getBoundingClientRect();
  return {GRAPH}.nodes('.box').map((node) => ({{
    name: node.data('label'), classes: node.classes(), place: node.position(),
    border: node.style('border-style'), font: parseFloat(node.renderedStyle('font-size')),
    x: corner.x + node.renderedPosition('x'), y: corner.y + node.renderedPosition('y'),
    width: node.renderedWidth(), height: node.renderedHeight(),
  }}));
}}"""


class Published(BusinessCentralServer):
    """Serves a given `$metadata`."""

    document = b""

    def _get(self, request, company):
        if request.path.endswith("$metadata"):
            return Response(200, self.document, {"Content-Type": "application/xml"})
        return super()._get(request, company)


@contextmanager
def erp_project(folder, kind=BiEndpointsServer, files=None, size=3, page_seconds=120):
    """The stand-in, and the root of a project whose connection `erp` is to it."""
    with kind(Distributor(folder / "erp.db", size=size)) as erp, pytest.MonkeyPatch.context() as patch:
        patch.setattr(readings, "_PAGE_SECONDS", page_seconds)  # A loaded machine must not seem a slow ERP.
        connection = erp.connection() | {"backoff": 0}
        yield erp, write_project(folder / "project", {"connections/erp": connection} | (files or {}))


@contextmanager
def erp_console(*arguments, **options):
    with erp_project(*arguments, **options) as (erp, root), console_of(root) as console:
        yield erp, console


def metadata_reads(server):
    return sum(request.path.endswith("$metadata") for request in server.requests)


def boxes(page):
    """By name, with their places in the window."""
    page.locator("#count", has_text="Entity sets").wait_for()
    return {box["name"]: box for box in page.evaluate(_BOXES)}


def point_at(page, name):
    box = boxes(page)[name]
    page.mouse.move(box["x"], box["y"], steps=2)
    page.locator("#details h2", has_text=name).wait_for()
    return box


def click(page, name, **options):
    box = point_at(page, name)
    page.mouse.click(box["x"], box["y"], **options)


def drag(page, name, x, y):
    point_at(page, name)
    page.mouse.down()
    page.mouse.move(x, y, steps=5)
    with page.expect_response(lambda response: "/model/move" in response.url) as saved:
        page.mouse.up()
    assert saved.value.status == 204


@contextmanager
def read_only_console(root, folder):
    """In a process of its own, since root ignores permissions until it gives up that capability."""
    humble = ["setpriv", "--bounding-set=-dac_override", "--inh-caps=-dac_override"] * (os.geteuid() == 0)
    command = [*humble, IHUB, "serve", "--port", "0", "--only", "console"]
    folder.chmod(0o555)
    with (
        Project.load(root) as project,
        subprocess.Popen(command, cwd=root, stdout=subprocess.PIPE, text=True) as process,
    ):
        try:
            yield Console(project, re.search(r"http://[\d.:]+", process.stdout.readline())[0])
        finally:
            process.terminate()
            folder.chmod(0o755)
