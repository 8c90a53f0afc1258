from collections import Counter
from decimal import Decimal

import pytest
import sqlalchemy as sa

from integration_hub.sandbox.business_central import BusinessCentralServer
from integration_hub.sandbox.distributor import Distributor


@pytest.fixture
def distributor(tmp_path):
    return Distributor(tmp_path / "erp.db")


@pytest.mark.slow
def test_a_seed_gives_the_same_business_and_reopening_keeps_it(tmp_path, distributor):
    items = distributor.rows("items", "north")
    assert Distributor(tmp_path / "same.db").rows("items", "north") == items
    assert Distributor(tmp_path / "other.db", seed=2).rows("items", "north") != items
    assert Distributor(distributor.path, seed=2).rows("items", "north") == items


@pytest.mark.parametrize("company", ["north", "south"])
def test_churn_inserts_updates_and_deletes_and_the_books_still_balance(distributor, company):
    def snapshot():
        tables = ("sales_orders", "stock", "customers")
        return {row["id"]: row for table in tables for row in distributor.rows(table, company)}

    before = snapshot()
    for _ in range(5):
        Distributor(distributor.path).churn()
    after = snapshot()
    changed = [id for id in after.keys() & before.keys() if after[id] != before[id]]
    assert all([after.keys() - before.keys(), before.keys() - after.keys(), changed])
    assert all(after[id]["modified_at"] > before[id]["modified_at"] for id in changed)

    def total(table, column):
        return sum(Decimal(row[column]) for row in distributor.rows(table, company))

    invoiced = total("sales_invoice_lines", "amount_excluding_tax")
    assert (
        invoiced == total("sales_invoices", "total_amount_excluding_tax") == total("customers", "balance_due")
    )
    assert invoiced == total("general_ledger_entries", "debit_amount") > 0
    assert invoiced == total("general_ledger_entries", "credit_amount")
    assert max(Counter(row["number"] for row in distributor.rows("sales_orders", company)).values()) == 1


def test_what_sql_writes_is_served(distributor):
    with sa.create_engine(distributor.url, poolclass=sa.NullPool).begin() as db:
        db.exec_driver_sql("alter table items add column region_code varchar(5)")
        db.exec_driver_sql(
            "insert into items (company, unit_cost, region_code) values ('south', '1.10', 'EU')"
        )
        assert db.exec_driver_sql("select distinct typeof(unit_cost) from items").scalars().all() == ["text"]
    with BusinessCentralServer(distributor) as server:
        (row,) = [row for row in server.rows("items", "south") if row["regionCode"]]
    assert str(row["unitCost"]) == "1.10"
    assert row["lastModifiedDateTime"] is not None


def test_a_rolled_back_row_is_seen_and_then_gone(distributor):
    with distributor.rolled_back("general_ledger_entries", "north", entry_number=9001) as row:
        assert distributor.rows("general_ledger_entries", "north", entry_number=9001) == [row]
    assert distributor.rows("general_ledger_entries", "north", entry_number=9001) == []
