"""The demo's project on the sandbox, into which a test pastes the manual's examples."""

import csv
import io
import os
import re
import time
from contextlib import closing

import yaml

from integration_hub.flows.datasets import load
from integration_hub.flows.exports import run_export
from integration_hub.flows.imports import run_import, with_targets
from integration_hub.project import Project
from integration_hub_tests.projects import write_project


def paste(root, name, text, base=""):
    """Writes a definition: the example as it stands, and those top keys of `base` that it lacks.

    It must load. A variable that it names and that is not set gets a made-up secret.
    """
    given = re.findall(r"^(\w+):", text, re.MULTILINE)
    rest = {key: value for key, value in (yaml.safe_load(base) or {}).items() if key not in given}
    write_project(root, {name: text + (yaml.safe_dump(rest, sort_keys=False) if rest else "")})
    for variable in re.findall(r"\{env: (\w+)\}", text):
        os.environ.setdefault(variable, f"{variable}-0123456789abcdef")
    return Project.load(root)


def python(code, **names):
    """Runs an example that has these names, and gives all that it has afterwards."""
    exec(code, names)
    return names


def csv_rows(content, delimiter=","):
    return list(csv.DictReader(io.StringIO(content.decode(), newline=""), delimiter=delimiter))


class Demo:
    def __init__(self, stage):
        self.stage, self.root = stage, stage.root
        self.erp, self.buyers, self.bus = stage.distributor, stage.buyers, stage.service_bus

    def paste(self, name, text, base=""):
        return paste(self.root, name, text, base)

    def definition(self, name):
        return (self.root / "definitions" / f"{name}.yaml").read_text(encoding="utf-8")

    def edit(self, name, text):
        """Puts the example's keys in place of those of one of the demo's definitions."""
        return self.paste(name, text, self.definition(name))

    def open(self):
        return Project.load(self.root)

    def run(self, route, **options):
        """Without Dagster, which takes longer to start a run than these take to end."""
        with self.open() as project:
            if route not in project.definitions.inbound:
                return run_export(project, route, **options)
            return [run_import(project, name) for name in with_targets(project, [route])]

    def load(self, dataset, company="north"):
        with self.open() as project:
            return load(project, dataset, company)

    def drop(self, name, content):
        path = self.root / "exchange" / "in" / name
        path.write_bytes(content)
        os.utime(path, (time.time() - 60,) * 2)  # Or the run would wait for it to be complete.

    def sent(self, folder="exchange/out"):
        return {path.name: path.read_bytes() for path in sorted((self.root / folder).glob("*"))}

    def sql(self, statement):
        with closing(self.erp.connect()) as db, db:
            return [tuple(row) for row in db.execute(statement)]

    def lines_in_erp(self, order, company="north", documents="sales_order"):
        """The customer, item and quantity of each line that the ERP has under the order's reference."""
        return self.sql(
            f"select customer_number, line_object_number, cast(quantity as integer) from {documents}s d"
            f" join {documents}_lines l on l.document_id = d.id and l.company = d.company"
            f" where d.company = '{company}' and external_document_number = '{order.reference}'"
            " order by sequence"
        )


def lines_of(order):
    return [(order.customer["number"], item["number"], quantity) for item, quantity in order.lines]
