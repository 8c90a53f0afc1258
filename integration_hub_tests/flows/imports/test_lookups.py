import pytest

from integration_hub.errors import SetupError
from integration_hub.flows.datasets import load
from integration_hub_tests.orders import IMPORT, MAPPING, order, orders

CUSTOMERS = {"table": "customers", "match": "email", "take": "number"}


def customers(hub, **lookup):
    hub.sql("create table customers (email varchar(20), number text)")
    hub.sql(
        "insert into customers values ('Ann@a.example', 'C1'), ('b@a.example', 'C2'), ('b@a.example', 'C3')"
    )
    hub.change("routes/orders", lookups={"customer": CUSTOMERS | lookup})


def test_a_table_answers_and_errors_are_grouped_by_cause(any_hub):
    customers(any_hub)
    addresses = ["ann@A.example", "b@a.example", "x" * 30, None, *["new@a.example"] * 300]
    any_hub.drop(
        "a.xml", orders(*(order(number, customer=address) for number, address in enumerate(addresses)))
    )
    assert [str(cause) for cause in any_hub.run().causes] == [
        "300 documents: no entry for customer 'new@a.example' in customers",
        f"1 document: no entry for customer '{'x' * 30}' in customers",
        "1 document: several entries for customer 'b@a.example' in customers",
    ]
    assert any_hub.sql("select reference, customer from orders order by 1") == [("0", "C1"), ("3", "CASH")]


def test_a_miss_can_take_a_default_and_lines_can_be_looked_up(hub):
    customers(hub)
    hub.change(
        "routes/orders", lookups={"lines.item": CUSTOMERS | {"missing": "default", "default": "OTHER"}}
    )
    hub.drop("a.xml", orders(order(1, "Ann@a.example", "unknown")))
    hub.run()
    assert hub.orders() == [("1", ["C1", "OTHER"])]


@pytest.mark.slow
def test_an_order_waits_for_its_customer_and_not_for_ever(hub):
    customers(hub, missing="wait")
    hub.drop("a.xml", orders(order(1, customer="new@a.example"), order(2, customer="never@a.example")))
    assert hub.run().documents == {"waiting": 2}
    assert hub.messages()[0].not_before is not None
    hub.sql("insert into customers values ('new@a.example', 'C9')")
    assert hub.retry().documents == {"done": 1, "waiting": 1}
    assert hub.messages()[0].attempts == 0
    hub.change("routes/orders", lookups={"customer": CUSTOMERS | {"missing": "wait", "wait_hours": 1e-9}})
    assert hub.retry().documents == {"done": 1, "parked": 1}
    assert hub.sql("select customer from orders") == [("C9",)]


@pytest.mark.slow
@pytest.mark.parametrize("source", ["entity", "dataset"])
def test_the_api_or_a_dataset_answers_for_the_documents_company(hub, bc, source):
    for company, number in (("north", "N1"), ("south", "S1")):
        bc.distributor.insert("customers", company, number=number, email="o'neil@a.example")
    hub.define("datasets/customers", {"connection": "api", "entity": "customers", "key": "id"})
    hub.change(
        "routes/orders", lookups={"customer": {source: "customers", "match": "email", "take": "number"}}
    )
    addresses = ["O'Neil@a.example", "O'NEIL@A.EXAMPLE", "o'neil@A.example"]
    hub.drop("a.xml", orders(*(order(f"T-{n}", bc.items[0], customer=a) for n, a in enumerate(addresses))))
    if source == "dataset":
        with pytest.raises(SetupError, match="Load it first"):
            hub.run()
        with hub.open() as project:
            for company in ("north", "south"):
                load(project, "customers", company, None)
    assert hub.run().documents == {"done": 3}
    assert len(bc.distributor.rows("sales_orders", "north", customer_number="N1")) == 3


def test_the_exact_spelling_wins_whatever_was_asked_before(any_hub):
    customers(any_hub)
    any_hub.sql("insert into customers values ('ab', 'lower'), ('AB', 'UPPER')")
    any_hub.drop("a.xml", orders(*(order(n, customer=code) for n, code in enumerate(["ab", "AB", "Ab"]))))
    assert any_hub.run().documents == {"done": 2, "parked": 1}
    assert any_hub.sql("select customer from orders order by reference") == [("lower",), ("UPPER",)]
    assert "several entries for customer 'Ab'" in any_hub.messages()[0].reason


def test_a_company_that_cannot_be_asked_parks_its_document(hub, bc):
    email = "ann@a.example"
    bc.distributor.insert("customers", "north", number="N1", email=email)
    hub.define("mappings/order", MAPPING.replace("  total:", "  firm: '@firm'\n  total:"))
    lookup = {"connection": "api", "entity": "customers", "match": "email", "take": "number"}
    erp = IMPORT["erp"] | {"omit": "firm"}
    hub.change("routes/orders", erp=erp, company={"from": "firm"}, lookups={"customer": lookup})
    each = (
        order(name, customer=email).replace("<Order>", f'<Order firm="{name}">') for name in ("east", "north")
    )
    hub.drop("a.xml", orders(*each))
    assert hub.run().documents == {"parked": 1, "done": 1}
    assert hub.sql("select reference, customer from orders") == [("north", "N1")]


def test_a_code_table_may_lie_in_a_subfolder(hub):
    hub.define("lookups/shop/items.CSV", "theirs,ours\nA,1000\n")
    hub.define("mappings/order", MAPPING.replace("item: Item", "item: {from: Item, lookup: items}"))
    hub.drop("a.xml", orders(order(1)))
    hub.run()
    assert hub.orders() == [("1", ["1000"])]
