"""One company's rows inside one transaction, and the business rules that all three stand-ins share."""

import random
import sqlite3
import uuid
from collections.abc import Mapping
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from typing import Any

Row = dict[str, Any]

LINES = {"sales_orders": "sales_order_lines", "sales_invoices": "sales_invoice_lines"}
HEADERS = {lines: header for header, lines in LINES.items()}
_FIRST_NUMBER = {"customers": 10_000, "items": 1_000, "sales_orders": 100_000, "sales_invoices": 500_000}


class RuleError(Exception):
    """The ERP would refuse this."""


def stored(value: object) -> object:
    if isinstance(value, datetime):
        return value.astimezone(UTC).replace(tzinfo=None).isoformat(timespec="milliseconds") + "Z"
    if isinstance(value, Decimal):
        return format(value, "f")
    return str(value) if isinstance(value, date | uuid.UUID) else value


class Books:
    def __init__(self, db: sqlite3.Connection, company: str, now: datetime, chance: random.Random) -> None:
        self.db = db
        self.company = company
        self.now = now
        self.chance = chance
        self._stamped: dict[str, bool] = {}

    # Plain rows.

    def rows(self, table: str, **match: object) -> list[Row]:
        where = "".join(f' and "{column}" = ?' for column in match)
        query = f'select * from "{table}" where company = ?{where}'
        return [dict(row) for row in self.db.execute(query, [self.company, *map(stored, match.values())])]

    def insert(self, table: str, values: Mapping[str, object]) -> Row:
        guid = uuid.UUID(int=self.chance.getrandbits(128), version=4)
        row = {"company": self.company, "id": guid, **self._stamp(table), **values}
        columns, marks = ", ".join(f'"{column}"' for column in row), ", ".join("?" * len(row))
        query = f'insert into "{table}" ({columns}) values ({marks}) returning *'
        return dict(self.db.execute(query, list(map(stored, row.values()))).fetchall()[0])

    def update(self, table: str, id: str, values: Mapping[str, object]) -> Row:
        row = {"id": id, **self._stamp(table), **values}
        changes = ", ".join(f'"{column}" = ?' for column in row)
        query = f'update "{table}" set {changes} where company = ? and id = ? returning *'
        return self._one(table, id, query, [*map(stored, row.values()), self.company, id])

    def delete(self, table: str, id: str) -> Row:
        if table in LINES:
            self.db.execute(
                f"delete from {LINES[table]} where company = ? and document_id = ?", [self.company, id]
            )
        query = f'delete from "{table}" where company = ? and id = ? returning *'
        return self._one(table, id, query, [self.company, id])

    def next_number(self, series: str) -> int:
        query = "insert into number_series values (?, ?, ?) "
        query += "on conflict do update set last = last + 1 returning last"
        return int(
            self.db.execute(query, [self.company, series, _FIRST_NUMBER.get(series, 0) + 1]).fetchall()[0][0]
        )

    # What the ERP does when a user or an API asks.

    def add(self, table: str, values: Mapping[str, object]) -> Row:
        row = dict(values)
        if table in _FIRST_NUMBER:
            row["number"] = row.get("number") or str(self.next_number(table))
            if self.rows(table, number=row["number"]):
                raise RuleError(f"The record already exists. Number: {row['number']}.")
        if table in LINES:
            day = "order_date" if table == "sales_orders" else "invoice_date"
            row[day] = row.get(day) or self.now.date()
            row["customer_name"] = self._named("customers", row.get("customer_number"))["display_name"]
        if table not in HEADERS:
            return self.insert(table, row)
        if not self.rows(HEADERS[table], id=row.get("document_id")):
            raise RuleError("The line belongs to no document.")
        if not row.get("sequence"):
            siblings = self.rows(table, document_id=row["document_id"])
            row["sequence"] = max((line["sequence"] for line in siblings), default=0) + 10_000
        if row.get("line_type", "Item") == "Item":
            item = self._named("items", row.get("line_object_number"))
            row = {"description": item["display_name"], "unit_price": item["unit_price"]} | row
        return self._total(table, self.insert(table, row))

    def change(self, table: str, id: str, values: Mapping[str, object]) -> Row:
        row = dict(values)
        if table in LINES and "customer_number" in row:
            row["customer_name"] = self._named("customers", row["customer_number"])["display_name"]
        if row.get("line_object_number"):
            self._named("items", row["line_object_number"])
        changed = self.update(table, id, row)
        return self._total(table, changed) if table in HEADERS else changed

    def remove(self, table: str, id: str) -> None:
        row = self.delete(table, id)
        # A line that is shipped and fully invoiced can be deleted. The caller's transaction is rolled back.
        if Decimal(row.get("shipped_quantity", 0)) != Decimal(row.get("invoiced_quantity", 0)):
            raise RuleError("The line has a quantity that is shipped and not invoiced.")
        if table in HEADERS:
            self._add_up(table, row["document_id"])

    def invoice(self, order: Row) -> Row:
        """Posts an invoice for the whole order, which is then gone."""
        lines = self.rows("sales_order_lines", document_id=order["id"])
        if not lines:
            raise RuleError("There is nothing to post.")
        header = {
            name: order[name] for name in ("customer_number", "external_document_number", "currency_code")
        }
        invoice = self.add(
            "sales_invoices", header | {"order_id": order["id"], "order_number": order["number"]}
        )
        for line in lines:
            kept = ("sequence", "line_type", "line_object_number", "description", "quantity", "unit_price")
            self.add(
                "sales_invoice_lines", {name: line[name] for name in kept} | {"document_id": invoice["id"]}
            )
        self.delete("sales_orders", order["id"])
        return self.post(self.rows("sales_invoices", id=invoice["id"])[0])

    def post(self, invoice: Row) -> Row:
        if invoice["status"] != "Draft":
            raise RuleError("The action can be applied to a draft invoice only.")
        amount = invoice["total_amount_excluding_tax"]
        for account, side in (("1400", "debit_amount"), ("4000", "credit_amount")):
            entry = {
                "entry_number": self.next_number("general_ledger_entries"),
                "posting_date": self.now.date(),
                "document_number": invoice["number"],
                "document_type": "Invoice",
                "account_number": account,
                "description": f"Invoice {invoice['number']}",
            }
            self.insert("general_ledger_entries", entry | {side: amount})
        for customer in self.rows("customers", number=invoice["customer_number"]):
            self.update(
                "customers",
                customer["id"],
                {"balance_due": Decimal(customer["balance_due"]) + Decimal(amount)},
            )
        due = self.now.date() + timedelta(days=30)
        return self.update("sales_invoices", invoice["id"], {"status": "Open", "due_date": due})

    def _named(self, table: str, number: object) -> Row:
        if found := self.rows(table, number=number):
            return found[0]
        raise RuleError(
            f"The {table.removesuffix('s')} '{number or ''}' cannot be found in the related table."
        )

    def _total(self, table: str, line: Row) -> Row:
        amount = (Decimal(line["quantity"]) * Decimal(line["unit_price"])).quantize(
            Decimal("0.01"), "ROUND_HALF_UP"
        )
        line = self.update(table, line["id"], {"amount_excluding_tax": amount})
        self._add_up(table, line["document_id"])
        return line

    def _add_up(self, table: str, document: str) -> None:
        total = sum(
            (Decimal(line["amount_excluding_tax"]) for line in self.rows(table, document_id=document)),
            Decimal(),
        )
        self.update(HEADERS[table], document, {"total_amount_excluding_tax": total})

    def _stamp(self, table: str) -> Row:
        if table not in self._stamped:
            query = "select count(*) from pragma_table_info(?) where name = 'modified_at'"
            self._stamped[table] = bool(self.db.execute(query, [table]).fetchone()[0])
        return {"modified_at": self.now} if self._stamped[table] else {}

    def _one(self, table: str, id: str, query: str, values: list[object]) -> Row:
        if found := self.db.execute(query, values).fetchall():
            return dict(found[0])
        raise KeyError(f"{table} of {self.company} has no row {id}")
