"""The two ERPs as their own users see them, without the hub."""

from collections import defaultdict

import sqlalchemy as sa

from integration_hub.sandbox.distributor import trade
from integration_hub_tests.benchmarks.soak.documents import CUSTOMER, Document
from integration_hub_tests.benchmarks.soak.routes import EXPORTED_CURRENCY
from integration_hub_tests.benchmarks.soak.tally import Arrival

# No constraint protects the orders, so that a second write shows.
_SCHEMA = """
create table orders (id serial primary key, reference text not null);
create index on orders (reference);
create table order_lines (id serial primary key, reference text, item text, quantity numeric(12, 2));
create index on order_lines (reference);
create table invoices (reference text primary key, route text, is_exported boolean, exported_at timestamptz);
create index on invoices (route, is_exported);
create table invoice_lines (like order_lines including all);
create table hub_events (id serial primary key, object text, object_key text, change text);
"""


def prefix(route):
    """Of its references. Business Central keeps them in upper case."""
    return f"{route.id.upper()}-"


class SqlErp:
    def __init__(self, url):
        self.url = url
        self.engine = sa.create_engine(url, poolclass=sa.NullPool, executemany_mode="values_plus_batch")
        self.execute(_SCHEMA)

    def execute(self, statement, **values):
        with self.engine.begin() as connection:
            result = connection.execute(sa.text(statement), values)
            return result.all() if result.returns_rows else None

    def post(self, route, documents):
        """Safe to repeat: that only raises the events again."""
        references = [document.reference for document in documents]
        owners, items, quantities = zip(*[(d.reference, *x) for d in documents for x in d.lines], strict=True)
        self.execute(
            """
            with new as (
                insert into invoices select unnest(:references), :route on conflict do nothing returning *
            ), lines as (
                insert into invoice_lines (reference, item, quantity)
                select owner, item, quantity
                from unnest(:owners, :items, :quantities) with ordinality as line(owner, item, quantity, n)
                where owner in (select reference from new) order by n
            )
            insert into hub_events (object, object_key, change)
            select :route, unnest(:references), 'created' where :events
            """,
            route=route.id,
            events=route.manner == "events",
            references=references,
            owners=list(owners),
            items=list(items),
            quantities=list(quantities),
        )

    def arrivals(self, route):
        own, lines = "where starts_with(reference, :prefix) order by id", defaultdict(list)
        for reference, *line in self.execute(
            f"select reference, item, quantity from order_lines {own}", prefix=prefix(route)
        ):
            lines[reference].append(line)
        orders = self.execute(f"select id, reference from orders {own}", prefix=prefix(route))
        without_header = lines.keys() - {reference for _, reference in orders}
        return [
            *(Arrival(id, Document.of(reference, lines.get(reference, ()))) for id, reference in orders),
            *(Arrival(reference, None) for reference in without_header),
        ]

    def list_unmarked(self, route):
        query = "select reference from invoices where route = :route and is_exported is not true"
        return [reference for (reference,) in self.execute(query, route=route.id)]


class ApiErp:
    """The documents are in the company north."""

    def __init__(self, distributor):
        self.distributor = distributor

    def post(self, route, documents):
        with self.distributor.books("north") as books:
            for reference, lines in documents:
                if books.rows("sales_invoices", external_document_number=reference):
                    continue
                header = {"external_document_number": reference, "customer_number": CUSTOMER}
                invoice = books.add("sales_invoices", header | {"currency_code": EXPORTED_CURRENCY})
                for item, quantity in lines:
                    line = {"document_id": invoice["id"], "line_object_number": item, "quantity": quantity}
                    books.add("sales_invoice_lines", line)

    def trade(self, chance, routes):
        """Changes the datasets' source. A clerk also posts new orders, which the hub may be looking for."""
        with self.distributor.books("south") as books:
            books.chance = chance
            trade.churn(books)
        with self.distributor.books("north") as books:
            for route in routes:
                newest = (
                    "select * from sales_orders where external_document_number glob ? order by rowid desc"
                )
                for order in books.db.execute(f"{newest} limit 2", [f"{prefix(route)}*"]).fetchall():
                    books.invoice(dict(order))

    def arrivals(self, route):
        with self.distributor.books("north") as books:
            orders, invoices = (self._documents(books, kind, route) for kind in ("order", "invoice"))
        if route.manner == "posted":  # Its action is a part of the document.
            orders = [Arrival(id, document._replace(lines=())) for id, document in orders]
        return orders + invoices

    def list_unmarked(self, route):
        rows = self.distributor.rows(
            "sales_invoices", "north", currency_code=EXPORTED_CURRENCY, is_exported=0
        )
        return [row["external_document_number"] for row in rows]

    def _documents(self, books, kind, route):
        found = defaultdict(list)
        for id, reference, item, quantity in books.db.execute(
            "select head.id, external_document_number, line_object_number, quantity"
            f" from sales_{kind}s as head"
            f" left join sales_{kind}_lines as line on (line.company, document_id) = (head.company, head.id)"
            " where external_document_number glob ? order by sequence",
            [f"{prefix(route)}*"],
        ):
            found[id, reference] += [(item, quantity)] if item else []
        return [Arrival(id, Document.of(reference, lines)) for (id, reference), lines in found.items()]
