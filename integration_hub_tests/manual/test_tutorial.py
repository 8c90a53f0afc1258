"""Follows the tutorial from top to bottom, against a real sandbox and a real daemon."""

import json
import os
import re
import socket
import sqlite3
import subprocess
import sys
from contextlib import ExitStack, closing
from pathlib import Path

import jsonschema
import pytest
import yaml

from integration_hub_tests.cli.commands import eventually, running
from integration_hub_tests.manual.pages import ROOT, blocks_of
from integration_hub_tests.manual.terminal import shell

pytestmark = pytest.mark.slow

PAGE = (ROOT / "docs/tutorial.md").read_text(encoding="utf-8")


class Reader:
    """Saves a block whose introduction ends in a path, runs commands, and looks for what they should show."""

    def __init__(self, stack):
        self._stack = stack
        self._heard = None
        self._printed = ""
        self._listening = False

    def follow(self, page):
        at = 0
        for block in blocks_of("tutorial.md", page):
            start = page.index(f"```{block.language}\n{block.text}", at)
            introduction, at = page[at:start], start + len(block.text)
            if named := re.search(r"`(\S+)`:\s*$", introduction):
                Path(named[1]).write_text(block.text, encoding="utf-8")
            elif block.language == "sh":
                self._run(block.text)
            elif block.language == "text":
                self._expect(block.text)
            else:
                assert block.language == "csv", "Only the retailer's sample is checked afterwards."

    def _run(self, script):
        self._printed, self._listening = "", "listen.py" in script
        for command in script.splitlines():
            if command in ("ihub sandbox", "ihub dev"):
                self._stack.enter_context(running(Path.cwd(), command.split()[1]))
            elif command == "python listen.py":
                self._heard = Path("heard.txt").resolve()
                with self._heard.open("w") as output:
                    listener = self._stack.enter_context(subprocess.Popen(command.split(), stdout=output))
                self._stack.callback(listener.terminate)
            else:
                self._printed += "".join(shell(command))

    def _expect(self, shown):
        """Three dots stand for any text in a line."""
        pattern = ".*".join(map(re.escape, _squeezed(shown).split("...")))
        if self._listening:
            eventually(lambda: "shop_orders" in self._heard.read_text())
        printed = self._heard.read_text() if self._listening else self._printed
        assert re.search(f"(?m)^{pattern}$", _squeezed(printed)), printed


def _squeezed(text):
    return "\n".join(" ".join(line.split()) for line in text.splitlines())


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return str(server.getsockname()[1])


def erp(query):
    with closing(sqlite3.connect(".ihub/sandbox/erp.db")) as database:
        return database.execute(query).fetchall()


def test_the_first_week(folder):
    os.environ["PATH"] = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    with ExitStack() as stack:
        Reader(stack).follow(PAGE.replace("8099", free_port()))

    assert erp("""
        select external_document_number, customer_number, line_object_number, quantity, unit_price + 0
        from sales_invoices i join sales_invoice_lines l on l.document_id = i.id
        where external_document_number like 'W-%' order by 1, 3
    """) == [
        ("W-1001", "C10001", "01001", "2", 63.07),
        ("W-1001", "C10001", "01002", "10", 6.5),
        ("W-1002", "C10002", "01003", "3", 128.92),
    ]
    costs = dict(erp("select number, unit_cost from items where company = 'north'"))
    assert (len(costs), costs["01001"], costs["01002"]) == (20, "44.1", "4.75")

    [sample] = [block.text for block in blocks_of("tutorial.md", PAGE) if block.language == "csv"]
    [stock, *_] = sorted(Path(".ihub/sandbox/sftp/out").iterdir())
    today = re.sub(r"BESTAND_(\d{4})(\d\d)(\d\d)\.csv", r"\3.\2.\1", stock.name)
    assert stock.read_bytes() == sample.replace("04.01.2027", today).replace("\n", "\r\n").encode("cp1252")
    [invoices] = Path(".ihub/sandbox/sftp/invoices").iterdir()
    assert len(invoices.read_bytes().splitlines()) == 2

    # As an editor does it, with the settings that `ihub init` wrote.
    checked = set()
    for schema, pattern in json.loads(Path(".vscode/settings.json").read_text())["yaml.schemas"].items():
        for path in Path().glob(pattern):
            definition = yaml.safe_load(path.read_text(encoding="utf-8"))
            jsonschema.validate(definition, json.loads(Path(schema).read_text(encoding="utf-8")))
            checked.add(path)
    assert checked == set(Path("definitions").rglob("*.yaml"))
