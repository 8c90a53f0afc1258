"""A timestamp column without a zone means the same to an import and to an export."""

import json
from datetime import UTC, date, datetime

import pytest

from integration_hub.connectors.sql import Sql, copying
from integration_hub.errors import DataError
from integration_hub.flows.exports.marks.table import TableMarks
from integration_hub.flows.exports.plan import Plan
from integration_hub_tests.flows.exports.helpers import MARKED, collect, run, tried, with_invoices
from integration_hub_tests.orders import EXPORT, IMPORT

pytestmark = pytest.mark.slow

CSV = {"type": "csv", "header": False, "line_end": "lf"}
LOCAL_CSV = CSV | {"datetime_format": "yyyy-MM-dd HH:mm"}
QUERY = "select reference, due from shipments order by reference"
SECOND_HALF_PAST_TWO = datetime(2027, 10, 31, 1, 30, tzinfo=UTC)


def import_shipments(hub, values, *, hub_zone="Europe/Berlin", field_type="datetime", **connection):
    hub.sql("create table shipments (reference text, due timestamp)")
    hub.change("hub", time_zone=hub_zone)
    hub.change("connections/erp", **connection)
    hub.define(
        "mappings/order",
        {"format": "csv", "fields": {"reference": "id", "due": {"from": "due", "type": field_type}}},
    )
    erp = {"connection": "erp", "table": "shipments", "key": ["reference", "due"]}
    hub.define("routes/orders", IMPORT | {"erp": erp})
    hub.drop("a.xml", "id,due\n" + "".join(f"S{index},{value}\n" for index, value in enumerate(values)))
    hub.run()


def export_text(hub, erp=None, **route):
    settings = EXPORT | {"erp": {"connection": "erp"} | (erp or {"sql": QUERY})} | route
    hub.define("routes/stock", {key: value for key, value in settings.items() if value})
    return tried(hub, "stock")[0]


@pytest.mark.parametrize(
    ("connection", "stored"),
    [
        ({}, "2027-06-30 22:30:00"),
        ({"time_zone": "Europe/Berlin"}, "2027-07-01 00:30:00"),
        ({"time_zone": "America/New_York"}, "2027-06-30 18:30:00"),
    ],
)
def test_an_imported_time_is_exported_unchanged(any_hub, monkeypatch, connection, stored):
    monkeypatch.setattr(copying, "_CHUNK_BYTES", 16)  # So that PostgreSQL's own CSV is used too.

    import_shipments(any_hub, ["2027-07-01 00:30", "2027-01-01 00:30"], **connection)

    assert any_hub.sql("select cast(due as text) from shipments where reference = 'S0'") == [(stored,)]
    assert export_text(any_hub, format=LOCAL_CSV) == "S0,2027-07-01 00:30\nS1,2027-01-01 00:30\n"
    assert export_text(any_hub, format=CSV) == "S0,2027-06-30T22:30:00Z\nS1,2026-12-31T23:30:00Z\n"


def test_mappings_children_and_functions_read_the_same_zone(any_hub):
    import_shipments(any_hub, ["2027-07-01 00:30"], time_zone="Asia/Tokyo")
    fields = {
        "day": {"to": "Day", "from": "due", "type": "date"},
        "at": {"from": "due", "type": "datetime", "format": "HH:mm"},
    }
    any_hub.define("mappings/out", {"format": CSV, "fields": fields})
    children = {"lines": {"sql": "select * from shipments", "link": {"reference": "reference"}}}
    parents = {"sql": "select reference from shipments", "children": children}
    code = any_hub.root / "definitions/code"
    code.mkdir()
    (code / "shipments.py").write_text(
        f"def frame(export):\n    return export.query({QUERY!r})\n"
        "def nested(export):\n    yield {'lines': frame(export).to_dict('records')}\n"
        "def formatted(export):\n    yield {'due': str(frame(export).due[0])[11:16]}\n"
    )

    assert export_text(any_hub, format=None, mapping="out") == "2027-07-01,00:30\n"
    for erp in (parents, {"function": "shipments:frame"}, {"function": "shipments:nested"}):
        assert export_text(any_hub, erp, format=LOCAL_CSV) == "S0,2027-07-01 00:30\n"
    assert export_text(any_hub, {"function": "shipments:formatted"}, format=CSV) == "07:30\n"


@pytest.mark.parametrize("connection", [{}, {"time_zone": "Asia/Tokyo"}])
def test_a_date_in_a_timestamp_column_keeps_its_day(any_hub, connection):
    import_shipments(any_hub, ["2027-07-01"], hub_zone="America/New_York", field_type="date", **connection)
    any_hub.sql("insert into shipments values ('S1', '2027-07-01 01:00:00')")
    any_hub.define("mappings/out", {"format": CSV, "fields": {"due": {"to": "Due", "type": "date"}}})

    assert export_text(any_hub, format=None, mapping="out") == "2027-07-01\n2027-06-30\n"


def test_a_timestamp_key_finds_the_row_to_mark(any_hub):
    with_invoices(any_hub, 1)
    any_hub.sql("alter table invoices add column issued timestamp default '2027-07-01 00:30:00'")
    any_hub.change("connections/erp", time_zone="Europe/Berlin")
    any_hub.change(
        "routes/invoices",
        erp={"connection": "erp", "sql": "select issued from invoices"},
        incremental=MARKED | {"key": "issued"},
        format="json",
    )

    run(any_hub)

    assert [json.loads(content) for content in collect(any_hub).values()] == [
        [{"issued": "2027-06-30T22:30:00Z"}]
    ]
    assert any_hub.sql("select id from invoices where is_exported") == [(1,)]


def test_the_default_zone_fits_key_values_as_the_stored_digests_expect(any_hub):
    any_hub.sql("create table shipments (due timestamp, day timestamp)")
    any_hub.change("hub", time_zone="Europe/Berlin")
    values = {"due": datetime.fromisoformat("2027-07-01T00:30+02:00"), "day": date(2027, 7, 1)}

    with any_hub.open() as project:
        row = project.connector("erp", Sql).table("shipments").fit(values)

    expected = [datetime(2027, 6, 30, 22, 30), datetime(2027, 7, 1)]
    assert list(row.values()) == (list(map(str, expected)) if "sqlite" in any_hub.erp_url else expected)


def test_the_repeated_hour_is_exact_or_an_error_and_still_marks(any_hub):
    with_invoices(any_hub, 1, incremental=MARKED)
    any_hub.change("connections/erp", time_zone="Europe/Berlin")
    statement = {"sql": "select exported_at from invoices"}

    with any_hub.open() as project:
        plan = Plan.of(project, "invoices", {})
        TableMarks(plan, plan.route.incremental.mark).set("", ["1"], list, SECOND_HALF_PAST_TWO, True)
        table = project.connector("erp", Sql).table("invoices")

    assert export_text(any_hub, statement, format=CSV | {"datetime_format": "HH:mm"}) == (
        "01:30\n" if "sqlite" in any_hub.erp_url else "00:30\n"
    )
    if "sqlite" not in any_hub.erp_url:
        with pytest.raises(DataError, match="is the second 02:30 of that day in Europe/Berlin"):
            table.fit({"exported_at": SECOND_HALF_PAST_TWO})


def test_an_instant_as_a_sqlite_parameter_is_compared_in_the_connections_zone(hub):
    import_shipments(hub, ["2027-07-01 00:30"], time_zone="Europe/Berlin")

    with hub.open() as project:
        parameters = {"due": datetime(2027, 6, 30, 22, 30, tzinfo=UTC)}
        (batch,) = project.connector("erp", Sql).read(
            "select reference from shipments where due = :due", parameters
        )

    assert batch.to_pylist() == [{"reference": "S0"}]


def test_a_column_that_is_null_for_one_company_is_still_a_number(hub):
    hub.sql("insert into stock values ('north', null), ('south', '1.5')")
    erp = {"sql": "select quantity * 1 as quantity from stock where item = :company"}
    route = {
        "companies": ["north", "south"],
        "together": True,
        "format": CSV | {"decimal": ",", "delimiter": ";"},
    }

    assert export_text(hub, erp, **route) == "north;\nsouth;1,5\n"
