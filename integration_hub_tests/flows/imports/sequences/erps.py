"""The ERPs of the sequences, read and edited directly in their databases."""

import sqlite3
from contextlib import closing

from integration_hub_tests.flows.imports.erps import HEADERS, LINES
from integration_hub_tests.flows.imports.sequences.model import Order


class SqlErp:
    """No unique keys, so that a doubled order or line shows."""

    def __init__(self, path, has_line_ids):
        self.database = sqlite3.connect(path, isolation_level=None)
        line_id = "id integer primary key," if has_line_ids else ""
        self.database.executescript(
            "create table orders (reference text, tag text, note text);"
            f"create table order_lines ({line_id} reference text, item text, quantity integer);"
        )
        self.connection = {"type": "sql", "url": f"sqlite:///{path}"}
        self.items = [f"I{index}" for index in range(10)]
        self.customer = "C1"
        self.route = {
            "erp": {"connection": "erp", "table": "orders", "key": ["reference"], "omit": ["customer"]}
        }
        self.route["erp"]["children"] = {"lines": {"table": "order_lines"}}

    def clear(self):
        self.database.executescript("delete from orders; delete from order_lines")

    def read_orders(self):
        query = "select item, quantity from order_lines where reference = ?"
        return [
            build_order(self.items, reference, tag, note, self.database.execute(query, [reference]))
            for reference, tag, note in self.database.execute("select * from orders").fetchall()
        ]

    def set_cell(self, order, cell, value):
        if cell == "note":
            self.database.execute("update orders set note = ? where reference = ?", [value, order.reference])
            return
        values = {"reference": order.reference, "item": self.items[cell], "quantity": value}
        where = "where reference = :reference and item = :item"
        if value is None:
            statement = f"delete from order_lines {where}"
        elif cell in order.lines:
            statement = f"update order_lines set quantity = :quantity {where}"
        else:
            statement = (
                "insert into order_lines (reference, item, quantity) values (:reference, :item, :quantity)"
            )
        self.database.execute(statement, values)

    def consume(self, order):
        for table in ("orders", "order_lines"):
            self.database.execute(f"delete from {table} where reference = ?", [order.reference])

    def close(self):
        self.database.close()


class ApiErp:
    """The order's tag is its currency code. No property is left for the note."""

    def __init__(self, name, server):
        self._distributor = server.distributor
        self._reference_column = "number" if name == "fo" else "external_document_number"
        self.connection = server.connection() | {"settling_time": 0.001}
        self.items = [item["number"] for item in self._distributor.rows("items", "north")]
        self.customer = self._distributor.rows("customers", "north")[0]["number"]
        entity, reference, customer = HEADERS[name]
        lines, item, quantity = LINES[name]
        tag = {"bc": "currencyCode", "fo": "CurrencyCode", "b1": "DocCurrency"}[name]
        erp = {"connection": "erp", "entity": entity, "key": ["reference"], "omit": ["note"]}
        erp["rename"] = {"reference": reference, "customer": customer, "tag": tag}
        erp["children"] = {"lines": {"entity": lines, "rename": {"item": item, "quantity": quantity}}}
        self.route = {"company": "north", "erp": erp}

    def clear(self):
        with closing(self._distributor.connect()) as database:
            for table in ("sales_orders", "sales_order_lines", "sales_invoices"):
                database.execute(f"delete from {table}")

    def read_orders(self):
        with closing(self._distributor.connect()) as database:
            query = "select line_object_number, quantity from sales_order_lines where document_id = ?"
            headers = database.execute(
                f"select {self._reference_column}, currency_code, id from sales_orders"
            )
            return [
                build_order(self.items, reference, tag, None, database.execute(query, [guid]))
                for reference, tag, guid in headers.fetchall()
            ]

    def set_cell(self, order, cell, value):
        with self._distributor.books("north") as books:
            (header,) = books.rows("sales_orders", **{self._reference_column: order.reference})
            match = {"document_id": header["id"], "line_object_number": self.items[cell]}
            if cell not in order.lines:
                books.add("sales_order_lines", match | {"quantity": value})
            for line in books.rows("sales_order_lines", **match) if cell in order.lines else ():
                if value is None:
                    books.remove("sales_order_lines", line["id"])
                else:
                    books.change("sales_order_lines", line["id"], {"quantity": value})

    def consume(self, order):
        with self._distributor.books("north") as books:
            (header,) = books.rows("sales_orders", **{self._reference_column: order.reference})
            books.delete("sales_orders", header["id"])

    def close(self):
        pass


def build_order(items, reference, tag, note, rows):
    """A tag is the order's name and version, as in a2."""
    lines = [(items.index(item), int(float(quantity))) for item, quantity in rows]
    assert len(dict(lines)) == len(lines), f"{reference} has a line twice: {lines}"
    return Order(tag[0].lower(), int(tag[1:]), note, dict(lines), reference=reference)
