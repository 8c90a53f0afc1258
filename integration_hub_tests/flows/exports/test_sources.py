import json
import tempfile
import threading
from decimal import Decimal

import pytest

from integration_hub.config.problems import DefinitionsError
from integration_hub.errors import DataError, SetupError
from integration_hub.flows.datasets import load
from integration_hub_tests.flows.exports.helpers import (
    INVOICES,
    MARKED,
    collect,
    column,
    flagged,
    log,
    run,
    sent_ids,
    tried,
    with_invoices,
)
from integration_hub_tests.orders import Hub


def function(hub, body, signature="export", **route):
    head = "from datetime import *\nfrom decimal import Decimal\nimport pandas as pd, pyarrow as pa\n"
    hub.define("code/own.py", f"{head}def rows({signature}):\n" + "".join(f"    {line}\n" for line in body))
    erp = {"connection": "erp", "function": "own:rows"}
    hub.define("routes/invoices", INVOICES | {"erp": erp, "incremental": None} | route)


def from_erp(hub, server, erp, **route):
    hub.define("connections/api", server.connection())
    hub.define(
        "routes/invoices", INVOICES | {"erp": {"connection": "api"} | erp, "companies": "north"} | route
    )


def test_child_statements_nest_in_order(any_hub):
    notes = {
        "sql": "select item as of, 'on ' || item as text from lines where item = 'b'",
        "link": {"of": "item"},
    }
    lines = {
        "sql": "select * from lines where item <> :but",
        "link": {"invoice_id": "id"},
        "order_by": "position",
        "children": {"notes": notes},
    }
    erp = INVOICES["erp"] | {"children": {"lines": lines}, "parameters": {"but": "x"}}
    hub = with_invoices(any_hub, 1, 2, 3, erp=erp, format="json", incremental=None)
    hub.sql("insert into lines values (3, 2, 'c'), (1, 1, 'a'), (3, 1, 'b'), (3, 3, 'x'), (9, 1, 'z')")
    assert [document["lines"] for document in json.loads(tried(hub)[0])] == [
        [{"position": 1, "item": "a", "notes": []}],
        [],
        [
            {"position": 1, "item": "b", "notes": [{"text": "on b"}]},
            {"position": 2, "item": "c", "notes": []},
        ],
    ]
    hub.sql("delete from invoices")
    assert json.loads(tried(hub)[0]) == []


def test_lines_that_link_only_by_the_databases_collation_are_not_dropped(hub):
    child = {"sql": "select item collate nocase as item, position from lines", "link": {"item": "code"}}
    with_invoices(
        hub,
        erp={"connection": "erp", "sql": "select 'A' as code", "children": {"lines": child}},
        incremental=None,
        format="json",
    )
    hub.sql("insert into lines values (1, 1, 'a')")
    with pytest.raises(DataError, match="spelt otherwise"):
        tried(hub)


@pytest.mark.slow
def test_amounts_keep_every_digit(tmp_path, new_postgres_url):
    hub = with_invoices(Hub(tmp_path, new_postgres_url()))
    hub.sql("alter table invoices alter amount type numeric using amount::numeric")
    amounts = ["5"] * 2000 + ["19.99", "0.00125", "98765432109876.54", "0.00000000000000000001"]
    hub.sql(
        "insert into invoices (id, amount) values (:id, :amount)",
        [{"id": n, "amount": a} for n, a in enumerate(amounts)],
    )
    run(hub)
    assert column(collect(hub).values(), "amount") == amounts
    function(hub, ["frame = export.query('select amount from invoices order by id')", "return frame * 1"])
    run(hub)
    assert column(collect(hub).values(), "amount") == amounts


def test_a_function_yields_rows_frames_and_batches(hub):
    body = [
        "yield {'n': None, 'x': 1}",
        "yield {'n': 2**60 + 1, 'x': Decimal('0.10'), 'at': date(2027, 1, 31)}",
        "yield {'n': 0.5, 'at': datetime(2027, 1, 31, 8, 30)}",
        "yield pd.DataFrame({'n': ['3'], 'x': [Decimal('98765432109876.543')]}).set_index('n')",
        "yield pa.record_batch({'x': [7]})",
    ]
    function(hub, body)
    assert tried(hub)[0].splitlines() == [
        "n,x,at",
        ",1,",
        "1152921504606846977,0.10,2027-01-31",
        "0.5,,2027-01-31T08:30:00",
        "3,98765432109876.543,",
        ",7,",
    ]


def test_a_function_declares_parameters_warns_and_skips(hub):
    body = [
        "for n in range(30): export.warn(f'Odd {n}'); export.skip()",
        "return [{'v': rate * 2, 'day': day.year}]",
    ]
    function(hub, body, "export, rate=Decimal('0.1'), day=date(2027, 1, 1)")
    result = run(hub, parameters={"rate": "0.35", "day": "2030-01-01"})
    assert list(collect(hub).values()) == [b"v,day\r\n0.70,2030\r\n"]
    assert (result.warnings[0], result.warnings[-1]) == ("Odd 0", "And 10 more.")
    assert [(entry["status"], entry["skipped"]) for entry in log(hub)] == [("warning", 30)]


@pytest.mark.parametrize(
    ("body", "message"),
    [
        (["yield {'a': 1}", "1 / 0"], "own:rows, line 6 of own.py: ZeroDivisionError"),
        (["pass"], "it returned NoneType"),
        (["yield (1, 2)"], "a row must be a dict"),
    ],
)
def test_a_failing_function_sends_nothing(hub, body, message):
    function(hub, body)
    with pytest.raises(SetupError, match=message):
        run(hub)
    assert collect(hub) == {}


def test_a_function_declares_file_settings_which_its_route_and_a_run_override(hub):
    hub.define(
        "code/own.py",
        "from integration_hub import defaults\n"
        "@defaults(format={'type': 'csv', 'delimiter': '|'}, deliver={'folder': 'x', 'file': 'own.csv'})\n"
        "def rows(export): return [{'a': 1, 'b': 2}]\n",
    )
    route = {"direction": "export", "object": "a", "connection": "exchange", "erp": {"function": "own:rows"}}
    hub.define("routes/invoices", route | {"deliver": {"folder": "out"}})
    run(hub)
    run(hub, parameters={"format.delimiter": ";"})
    assert collect(hub) == {"own.csv": b"a|b\r\n1|2\r\n", "own_2.csv": b"a;b\r\n1;2\r\n"}
    hub.change("routes/invoices", format={"header": False})
    assert tried(hub) == ["1|2\r\n"]
    hub.define("routes/twin", route | {"deliver": {"folder": "out"}})
    with pytest.raises(DefinitionsError, match="writes this file too"):
        run(hub)


def test_a_wrong_default_names_its_function(hub):
    head = "from integration_hub import defaults\n"
    hub.define("code/own.py", head + "@defaults(deliver={'file': 'a/b'})\ndef rows(export): ...\n")
    hub.define("routes/invoices", INVOICES | {"erp": {"function": "own:rows"}, "deliver": {}})
    with pytest.raises(DefinitionsError, match=r"deliver\.file in the defaults of own:rows: a file name"):
        run(hub)


@pytest.mark.slow
def test_a_function_is_called_once_for_marking_however_many_rows_went(hub):
    with_invoices(hub, *range(10_001))
    note = f"with open({str(hub.root / 'calls')!r}, 'a') as calls: calls.write('.')"
    function(hub, [note, "return export.query('select id from invoices')"], incremental=MARKED)
    run(hub)
    assert (len(flagged(hub)), (hub.root / "calls").read_text()) == (10_001, "..")


def test_a_function_needs_no_filter_of_its_own_to_be_marked(any_hub):
    hub = with_invoices(any_hub, 1, 2)
    function(hub, ["return export.query('select id, amount from invoices')"], incremental=MARKED)
    hub.sql("update invoices set is_exported = true where id = 1")
    run(hub)
    assert (sent_ids(hub), flagged(hub)) == ([2], [1, 2])


def test_an_entity_is_filtered_by_a_bound_parameter_and_has_its_lines(hub, sandbox_bc, sandbox_distributor):
    order = sandbox_distributor.rows("sales_orders", "north")[0]
    erp = {
        "entity": "salesOrders",
        "select": ["number", "totalAmountExcludingTax"],
        "filter": "number eq :number and number ne 'x :y'",
        "expand": "salesOrderLines",
        "parameters": {"number": order["number"]},
    }
    from_erp(hub, sandbox_bc, erp, format="json", incremental=None)
    [document] = json.loads(tried(hub)[0], parse_float=Decimal)
    assert (
        str(document["totalAmountExcludingTax"])
        == f"{Decimal(order['total_amount_excluding_tax']).normalize():f}"
    )
    assert len(document["salesOrderLines"]) == len(
        sandbox_distributor.rows("sales_order_lines", "north", document_id=order["id"])
    )
    assert json.loads(tried(hub, parameters={"number": "x' or number ne '"})[0]) == []


@pytest.mark.slow
def test_an_entity_is_marked_through_the_api(hub, sandbox_bc, sandbox_distributor):
    with sandbox_distributor.books("north") as books:
        books.db.execute("alter table customers add column is_exported boolean not null default 1")
        books.db.execute("alter table customers add column exported_at instant_text")
        due = [
            books.update("customers", row["id"], {"is_exported": 0})["number"]
            for row in books.rows("customers")[:3]
        ]
    mark = {"flag": "isExported", "at": "exportedAt"}
    from_erp(hub, sandbox_bc, {"entity": "customers"}, incremental={"key": "number", "mark": mark})
    assert run(hub).warnings == []
    assert run(hub).deliveries == []
    assert sorted(column(collect(hub).values(), "number")) == due
    assert (
        sorted(row["number"] for row in sandbox_distributor.rows("customers", "north") if row["exported_at"])
        == due
    )
    with sandbox_distributor.books("north") as books:
        books.db.execute("update customers set is_exported = 0 where number = ?", due[:1])
        books.db.execute(
            "create trigger again after update on customers"
            " begin update customers set is_exported = 0 where id = new.id; end"
        )
    for _ in range(2):
        with pytest.raises(SetupError, match="did not stay set"):
            run(hub)
    assert column(collect(hub).values(), "number") == due[:1]


@pytest.mark.slow
def test_a_dataset_is_exported_as_it_was_loaded(hub, sandbox_bc, sandbox_distributor):
    hub.define("connections/api", sandbox_bc.connection())
    hub.define("datasets/customers", {"connection": "api", "entity": "customers", "key": "id"})
    erp = {
        "dataset": "customers",
        "select": ["number", "creditLimit"],
        "where": {"country": ":land"},
        "parameters": {"land": "DE"},
    }
    hub.define("routes/invoices", INVOICES | {"erp": erp, "together": True, "incremental": {"key": "number"}})
    with pytest.raises(SetupError, match="ihub load customers"):
        run(hub)
    with hub.open() as project:
        for company in ("north", "south"):
            load(project, "customers", company)
    run(hub)
    expected = [
        f"{company},{row['number']},{row['credit_limit']}"
        for company in ("north", "south")
        for row in sandbox_distributor.rows("customers", company, country="DE")
    ]
    [content] = collect(hub).values()
    assert sorted(content.decode().splitlines()[1:]) == sorted(expected) != []
    assert run(hub).deliveries == []


@pytest.mark.slow
def test_a_dataset_gives_the_lines_that_its_entity_does(hub, sandbox_bc):
    def documents(erp):
        route = {"erp": erp, "companies": "north", "format": "json", "incremental": None}
        hub.define("routes/invoices", INVOICES | route)
        return sorted(json.loads(tried(hub)[0], parse_float=str), key=lambda order: order["number"])

    def loaded(**settings):
        hub.define("datasets/orders", dataset | settings)
        with hub.open() as project:
            load(project, "orders", "north")

    dataset = {"connection": "api", "entity": "salesOrders", "key": "id"}
    wanted = {"select": "number", "expand": "salesOrderLines"}
    hub.define("connections/api", sandbox_bc.connection())
    loaded()
    with pytest.raises(SetupError, match="does not name 'salesOrderLines' in children"):
        documents({"dataset": "orders"} | wanted)
    hub.define("datasets/orders", dataset | {"children": "salesOrderLines"})
    with pytest.raises(SetupError, match="ihub load orders --mode full"):
        documents({"dataset": "orders"} | wanted)
    loaded(children="salesOrderLines")
    orders = documents({"dataset": "orders"} | wanted)
    assert orders == documents({"connection": "api", "entity": "salesOrders"} | wanted)
    assert sum(len(order["salesOrderLines"]) for order in orders) > len(orders) > 1


@pytest.mark.slow
def test_a_failed_export_stops_reading_at_once(tmp_path, new_postgres_url):
    hub = Hub(tmp_path, new_postgres_url())
    endless = "select null::int as id, repeat('é', 500) as name, generate_series(1, 1000000000) as n"
    lines = {"lines": {"sql": "select 1 as of from nowhere", "link": {"of": "n"}}}
    for erp, route, reason in [
        ({}, {"incremental": None, "format": {"type": "csv", "encoding": "ascii"}}, "ascii has no"),
        ({}, {}, "a key cannot be empty"),
        ({"children": lines}, {}, "nowhere"),
    ]:
        hub.define("routes/invoices", INVOICES | {"erp": {"connection": "erp", "sql": endless} | erp} | route)
        with pytest.raises((DataError, SetupError), match=reason) as failure:
            tried(hub)
        # The error is still held, and with it every frame that it passed.
        assert "copy" not in [thread.name for thread in threading.enumerate()], failure


def test_rows_that_cannot_wait_on_disk_are_an_error_that_names_the_folder(hub, tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "gone"))
    erp = {"connection": "erp", "sql": "select 1 as id, hex(zeroblob(9000000)) as text"}
    hub.define("routes/invoices", INVOICES | {"erp": erp})
    with pytest.raises(SetupError, match=r"gone.*TMPDIR"):
        run(hub)
    function(hub, ["yield {'id': 1, 'text': 'x' * 18_000_000}"])
    with pytest.raises(SetupError, match=r"gone.*TMPDIR"):
        run(hub)
