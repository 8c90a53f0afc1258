"""Values with more digits or range than their column, as an ERP sends them."""

import math
import re
from contextlib import ExitStack
from dataclasses import replace
from datetime import UTC, date, datetime
from decimal import Decimal

import pytest

from integration_hub.connectors.odata.business_central import BusinessCentral
from integration_hub.errors import DataError
from integration_hub.sandbox.distributor import Distributor
from integration_hub.sandbox.sap_b1 import SapB1Server
from integration_hub_tests.connectors.sql.conftest import run
from integration_hub_tests.flows.datasets.conftest import World, ago
from integration_hub_tests.projects import write_project

DOUBLES = {"1": "1.4210854715202004e-14", "2": "1.7976931348623157E+308", "3": '"-INF"', "4": '"NaN"'}


def rewrite_responses(server, replacements):
    """Applies regular expressions to what the server sends, for values that its tables cannot hold."""
    handle = server.handle

    def handle_and_rewrite(request):
        response = handle(request)
        body = response.body
        for pattern, replacement in replacements.items():
            body = re.sub(pattern.encode(), replacement.encode(), body)
        return replace(response, body=body)

    server.handle = handle_and_rewrite


def serve_doubles(world, name, values):
    declaration = {rf'(Name="{name}" Type=")Edm.Decimal': r"\1Edm.Double"}
    wire_values = {rf'"{name}":{number}(?=[,}}])': f'"{name}":{value}' for number, value in values.items()}
    rewrite_responses(world.server, declaration | wire_values)


def test_seven_fractional_digits_are_truncated_and_no_row_is_missed_at_the_watermark(world):
    rewrite_responses(
        world.server,
        {r"(:\d\d\.25)Z": r"\g<1>00004Z", r"2001-01-01T00:00:00Z": "9999-12-31T23:59:59.9999999Z"},
    )
    world.define(overlap="0s", deletes="none")
    yesterday = ago(days=1).replace(microsecond=250_000)
    world.add(0, modified_at=yesterday)
    world.add(1, modified_at=datetime(2001, 1, 1, tzinfo=UTC))
    at_watermark = world.load().watermark.replace(microsecond=250_000)
    world.add(2, modified_at=at_watermark)

    result = world.load()
    reconciled = world.load("reconcile")

    assert (result.mode, result.written) == ("incremental", 1)
    assert world.column("lastModifiedDateTime") == [yesterday, datetime.max.replace(tzinfo=UTC), at_watermark]
    assert (reconciled.written, reconciled.deleted, reconciled.comparison.late) == (0, 0, 0)


def test_a_key_is_never_truncated(world):
    key = {r'<PropertyRef Name="id"\s*/>': '<PropertyRef Name="lastModifiedDateTime"/>'}
    rewrite_responses(world.server, key | {r"(:\d\d\.25)Z": r"\g<1>00004Z"})
    world.add(0, modified_at=ago(days=1).replace(microsecond=250_000))

    with pytest.raises(DataError, match=r"lastModifiedDateTime is .*2500004Z, which does not fit"):
        world.load()


def test_doubles_load_as_floats_and_reach_the_sql_copy(world, new_postgres_url):
    url = new_postgres_url()
    write_project(world.root, {"connections/warehouse": {"type": "sql", "url": url}})
    world.define(sql={"connection": "warehouse", "table": "ledger"})
    serve_doubles(world, "amount", DOUBLES)
    for number, amount in enumerate(["0.1", *DOUBLES]):
        world.add(number, amount=amount)

    world.load()

    copied = [amount for (amount,) in run(url, "select amount from ledger order by id")]
    for amounts in (world.column("amount"), copied):
        assert amounts[:4] == [0.1, 1.4210854715202004e-14, 1.7976931348623157e308, -math.inf]
        assert math.isnan(amounts[4])
    assert world.load().written == 0


def test_doubles_in_lines_load_as_floats(world):
    serve_doubles(world, "quantity", {r"[\d.]+": "1e-30"})
    world.define(entity="salesOrders", children=["salesOrderLines"])

    world.load()

    assert {row["quantity"] for row in world.table("ledger__salesOrderLines")} == {1e-30}


def test_a_table_that_holds_doubles_as_decimals_goes_on_loading(world, monkeypatch):
    serve_doubles(world, "amount", DOUBLES)
    world.add(0, amount="98765432109876.54")
    with monkeypatch.context() as patch:
        patch.setattr(BusinessCentral, "doubles_are_amounts", True)
        world.load()
    world.add(1, amount="1")

    world.load()

    assert world.column("amount") == [Decimal("98765432109876.54"), Decimal("1.421085e-14")]


def test_sap_amounts_stay_decimals_and_a_date_may_have_a_time(tmp_path):
    with ExitStack() as opened:
        server = opened.enter_context(SapB1Server(Distributor(tmp_path / "erp.db", size=3)))
        replacements = {
            r'"DocDate":"[^"]+"': '"DocDate":"2027-02-03T23:30:15.1234567Z"',
            r'"DocTotal":[\d.]+': '"DocTotal":9876543210987.654321',
            r'"Quantity":[\d.]+': '"Quantity":1.4210854715202004e-14',
        }
        rewrite_responses(server, replacements)
        world = World(tmp_path / "project", server, opened)
        world.define(entity="Orders", key=["DocEntry"], modified="UpdateDate", children=["DocumentLines"])

        world.load()

    lines = world.table("ledger__DocumentLines", by="LineNum")
    assert set(world.column("DocDate")) == {date(2027, 2, 3)}
    assert set(world.column("DocTotal")) == {Decimal("9876543210987.654321")}
    assert {line["Quantity"] for line in lines} == {Decimal("1.421085e-14")}
