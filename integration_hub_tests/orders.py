"""A small order import and stock export, for the tests of flows, Dagster and the command line."""

import os
import time
from contextlib import contextmanager
from decimal import Decimal

import sqlalchemy as sa
import yaml

from integration_hub.flows.imports import actions, run_import
from integration_hub.flows.imports.document_actions import act_on_documents
from integration_hub.flows.imports.plans import decode_plan
from integration_hub.project import Project
from integration_hub.storage.store import message_log, messages
from integration_hub.storage.store.message_log import Filter
from integration_hub_tests.projects import write_project

MAPPING = """
format: xml
each: /Orders/Order
fields:
  reference: ID
  customer: Customer
  total: {from: Total, type: decimal}
children:
  lines:
    each: Line
    fields:
      item: Item
      quantity: {from: Quantity, type: decimal}
"""
IMPORT = {
    "direction": "import",
    "object": "sales_order",
    "connection": "exchange",
    "receive": [{"folder": "in", "pattern": "*.xml", "archive": "done", "min_age": 0}],
    "mapping": "order",
    "reference": "reference",
    "erp": {
        "connection": "erp",
        "table": "orders",
        "key": ["reference"],
        "children": {"lines": "order_lines"},
    },
    "triggers": ["arrival"],
}
EXPORT = {
    "direction": "export",
    "object": "stock",
    "connection": "exchange",
    "erp": {"connection": "erp", "sql": "select item, quantity from stock order by item"},
    "format": "csv",
    "deliver": {"folder": "out", "file": "stock_%d.csv", "date_format": "yyyy"},
}
# No unique keys, so that a doubled document would show.
TABLES = [
    "create table orders (reference varchar(20), customer text default 'CASH', total text)",
    "create table order_lines (reference varchar(20), item text check (item <> 'BLOCKED'), quantity text)",
    "create table stock (item text, quantity text)",
]


def order(reference, *items, total="10.50", customer="C1"):
    lines = "".join(f"<Line><Item>{item}</Item><Quantity>2.5</Quantity></Line>" for item in items or ["A"])
    buyer = f"<Customer>{customer}</Customer>" if customer else ""
    return f"<Order><ID>{reference}</ID>{buyer}<Total>{total}</Total>{lines}</Order>"


def orders(*each):
    return "<Orders>\n" + "\n".join(each) + "\n</Orders>"


class Hub:
    """A project with an import `orders` and an export `stock`, and what a test needs to look at them."""

    def __init__(self, root, erp_url=None, store_url=None):
        self.root = root
        self.exchange = root / "exchange"
        self.erp_url = erp_url or f"sqlite:///{root}/erp.db"
        (self.exchange / "in").mkdir(parents=True)
        files = {
            "hub": {"store": store_url or "sqlite:///.ihub/store.db"},
            "connections/erp": {"type": "sql", "url": self.erp_url},
            "connections/exchange": {"type": "folder", "path": "exchange"},
            "mappings/order": MAPPING,
            "routes/orders": IMPORT,
            "routes/stock": EXPORT,
        }
        write_project(root, files)
        for statement in TABLES:
            self.sql(statement)

    def define(self, name, content):
        write_project(self.root, {name: content})

    def change(self, name, /, **changes):
        self.define(name, yaml.safe_load((self.root / f"definitions/{name}.yaml").read_text()) | changes)

    def receive(self, **settings):
        self.change("routes/orders", receive=[IMPORT["receive"][0] | settings])

    def open(self):
        return Project.load(self.root)

    @contextmanager
    def store(self):
        with self.open() as project, project.store.transaction() as connection:
            yield connection

    def run(self, route="orders", **options):
        with self.open() as project:
            return run_import(project, route, **options)

    def messages(self, **wanted):
        with self.store() as connection:
            return sorted(message_log.search(connection, Filter(**wanted)), key=lambda message: message.id)

    def outcomes(self, message_id):
        with self.store() as connection:
            return messages.outcomes_of(connection, message_id)

    def retry(self, route="orders"):
        """Queues all unfinished messages again, and runs the route."""
        with self.open() as project:
            actions.retry(project, Filter(statuses=messages.UNFINISHED))
        return self.run(route, receive=False)

    def apply(self, route="orders"):
        """Approves what applying whole messages approves, and runs the route."""
        with self.open() as project:
            actions.apply(project, Filter(statuses=messages.UNFINISHED))
        return self.run(route, receive=False)

    def act(self, action, message_id, *positions, route="orders"):
        """Applies, cancels or retries single documents, and runs the route."""
        with self.open() as project:
            act_on_documents(project, action, message_id, positions)
        return self.run(route, receive=False)

    def get_plan(self, message_id, position=1):
        return decode_plan(self.outcomes(message_id)[position - 1].plan)

    def sql(self, statement, parameters=None):
        with sa.create_engine(self.erp_url, poolclass=sa.NullPool).begin() as connection:
            result = connection.execute(sa.text(statement), parameters)
            return [tuple(row) for row in result] if result.returns_rows else None

    def drop(self, name, text, age=0):
        path = self.exchange / "in" / name
        path.write_text(text, encoding="utf-8")
        os.utime(path, (time.time() - age,) * 2)
        return path

    def files(self, folder):
        return sorted(path.name for path in (self.exchange / folder).glob("*"))

    def orders(self):
        """Each order in the ERP with its items. Lines without a header show under None."""
        lines = self.sql("select reference, item from order_lines order by item")
        headers = self.sql("select reference from orders order by reference")
        found = [(reference, [item for own, item in lines if own == reference]) for (reference,) in headers]
        stray = [item for own, item in lines if (own,) not in headers]
        return found + [(None, stray)] * bool(stray)

    def stock(self, count):
        self.sql("delete from stock")
        rows = [{"item": f"I{n:04}", "quantity": str(Decimal(n) / 4)} for n in range(count)]
        if rows:
            self.sql("insert into stock values (:item, :quantity)", rows)
