from datetime import UTC, date, datetime, timedelta, timezone
from decimal import Decimal

import pyarrow as pa
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from integration_hub.errors import DataError, SetupError
from integration_hub_tests.connectors.sql.conftest import run

COLUMNS = (
    "whole bigint, money numeric(12, 2), wide numeric(38, 20), approximate double precision, code varchar(5),"
    " note text, day date, moment timestamp, flag boolean"
)
NOON = datetime(2027, 2, 1, 13, tzinfo=timezone(timedelta(hours=1)))


@pytest.fixture
def kinds(sql, url):
    run(url, f"create table kinds ({COLUMNS})")
    return sql.table("kinds")


def insert(sql, table, *rows):
    with sql.transaction() as connection:
        table.insert(connection, [table.fit(row) for row in rows])


def test_values_land_exactly(sql, url, kinds):
    cases = [
        ("whole", 2**63 - 1, "9223372036854775807"),
        ("whole", Decimal("5.00"), "5"),
        ("whole", "420", "420"),
        ("money", Decimal("19.9900"), "19.99"),
        ("approximate", Decimal("0.1"), "0.1"),
        ("code", "00420", "00420"),
        ("note", Decimal("98765432109876.54000000001"), "98765432109876.54000000001"),
        ("note", Decimal("1E-7"), "0.0000001"),
        ("note", "'); drop table kinds; -- 100% :x ?", "'); drop table kinds; -- 100% :x ?"),
        ("note", NOON, "2027-02-01T12:00:00Z"),
        ("day", date(1, 1, 1), "0001-01-01"),
        ("day", "2027-02-03", "2027-02-03"),
        ("moment", NOON, "2027-02-01 12:00:00"),
    ]
    for column, value, stored in cases:
        run(url, "delete from kinds")
        insert(sql, kinds, {column: value})
        assert run(url, f"select cast({column} as text) from kinds") == [(stored,)]


def test_a_value_that_would_change_is_refused_by_name(kinds):
    cases = [
        ("whole", 2**63, "range"),
        ("whole", Decimal("1.5"), "rounded"),
        ("whole", "00420", "as written"),
        ("whole", Decimal("1E+999999999"), "digits"),
        ("money", Decimal("0.00125"), "rounded to 2"),
        ("money", Decimal("1.000000000000000000000000000000001"), "rounded to 2"),
        ("money", Decimal("10000000000"), "10 digits before"),
        ("money", Decimal("NaN"), "not a number"),
        ("money", "1,5", "not a number"),
        ("approximate", Decimal("98765432109876.543"), "float"),
        ("code", "12345 ", "6 characters"),
        ("note", "a\0b", "NUL"),
        ("note", b"\xff", "not text"),
        ("day", NOON, "time of day"),
        ("day", "03/02/2027", "not a date"),
        ("moment", datetime(2027, 1, 1), "time zone"),
        ("moment", "2027-01-01T00:00:00.1234567Z", "not a date-time"),
        ("flag", 2, "neither"),
    ]
    for column, value, reason in cases:
        with pytest.raises(DataError, match=rf"kinds\.{column}: .*{reason}"):
            kinds.fit({column: value})


@pytest.mark.slow
@settings(suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(digits=st.integers(-(10**20), 10**20), exponent=st.integers(-22, 3))
def test_any_decimal_is_refused_or_reads_back_equal(sql, kinds, digits, exponent):
    number = Decimal(f"{digits}E{exponent}")
    for column in ("whole", "money", "wide", "approximate", "note"):
        try:
            row = kinds.fit({column: number})
        except DataError:
            assert column != "note"
            continue
        with sql.transaction() as connection:
            kinds.insert(connection, [row])
            stored = connection.exec_driver_sql(f"delete from kinds returning {column}").scalar_one()
        assert Decimal(str(stored)) == number


def test_sqlite_affinities(connect, tmp_path):
    url = f"sqlite:///{tmp_path}/erp.db"
    run(url, "create table t (amount decimal, code string, anything)")
    sql = connect(url)
    table = sql.table("t")
    for row in ({"amount": Decimal("12345678901234567.89")}, {"code": "0012"}, {"code": "1.10"}):
        with pytest.raises(DataError):
            table.fit(row)
    insert(sql, table, {"amount": Decimal("12345678901234567"), "code": "A1", "anything": Decimal("1.10")})
    assert run(url, "select * from t") == [(12345678901234567, "A1", "1.10")]


def test_postgres_types(connect, new_postgres_url):
    url = new_postgres_url()
    run(
        url,
        "create schema erp; create domain price as numeric(6, 2); create domain code as varchar(3);"
        'create table erp."Odd %" (small smallint, single real, second timestamptz(0), cost price, kind code,'
        ' id uuid, "100%" bytea, cash money)',
    )
    sql = connect(url)
    table = sql.table("erp.Odd %")
    for row in (
        {"small": 40_000},
        {"single": Decimal("1234567.8")},
        {"second": NOON.replace(microsecond=5)},
        {"cost": Decimal("1.005")},
        {"kind": "abc "},
        {"cash": Decimal("1.005")},
        {"id": "7"},
    ):
        with pytest.raises(DataError):
            table.fit(row)
    key = "5D115C9C-44E3-EA11-BB43-000D3A2FECA1"
    insert(sql, table, {"second": NOON, "id": key, "100%": b"\0\xff", "cost": Decimal("1.5")})
    assert pa.Table.from_batches(sql.read('select second, "100%", cost from erp."Odd %"')).to_pylist() == [
        {"second": NOON.astimezone(UTC), "100%": b"\0\xff", "cost": Decimal("1.50")}
    ]
    fitted = (table.fit({"id": key})["id"],)
    with sql.transaction() as connection:
        assert table.existing(connection, ["id"], [fitted, ("0" * 32,)]) == {fitted}


def test_rows_keep_their_order_and_get_defaults(sql, url):
    serial = "integer" if url.startswith("sqlite") else "serial"
    run(url, f"create table lines (id {serial} primary key, item text, unit text default 'PCS')")
    rows = [{"item": "a"}, {"unit": "KG", "item": "b"}, {"item": "c", "unit": None}, {}, {}] * 300
    insert(sql, sql.table("lines"), *rows)
    expected = [("a", "PCS"), ("b", "KG"), ("c", "PCS"), (None, "PCS"), (None, "PCS")] * 300
    assert run(url, "select item, unit from lines order by id") == expected


def test_existing_keys(sql):
    orders = sql.table("orders")
    rows = [{"reference": f"R{n}", "ordered": date(2027, 1, 1 + n % 2), "amount": n} for n in range(1500)]
    insert(sql, orders, *rows[::3], {"reference": "undated", "amount": 1})
    keys = [tuple(orders.fit(row).values()) for row in rows]
    crossed = ("R0", keys[1][1], keys[0][2])
    undated = ("undated", None, keys[1][2])
    with sql.transaction() as connection:
        assert orders.existing(connection, ["reference"], [key[:1] for key in keys]) == {
            key[:1] for key in keys[::3]
        }
        found = orders.existing(connection, list(rows[0]), [*keys, crossed, undated])
    assert found == {*keys[::3], undated}


def test_the_database_decides_which_keys_are_equal(sql, url):
    kind, other = ("text collate nocase", "AB") if url.startswith("sqlite") else ("char(5)", "ab ")
    run(url, f"create table codes (code {kind})", "insert into codes values ('ab')")
    with sql.transaction() as connection:
        found = sql.table("codes").existing(connection, ["code"], [("x",), ("ab",), (other,), ("y",)])
    assert found == {("ab",), (other,)}


def test_misspelt_names_get_the_nearest(sql):
    with pytest.raises(SetupError, match=r"no table 'order'\. Did you mean 'orders'"):
        sql.table("order")
    with pytest.raises(SetupError, match=r"no column 'amont'\. Did you mean 'amount'"):
        sql.table("orders").fit({"amont": None})


def inserted_and_reset(connect, url, declared):
    """What an insert gives the column, and what `default` gives it."""
    run(url, f"create table notes (id integer, note {declared})")
    run(url, "insert into notes (id) values (1)", "insert into notes values (2, '5')")
    sql = connect(url)
    table = sql.table("notes")
    with sql.transaction() as connection:
        update = table.clause.update().where(table.clause.c.id == 2)
        connection.execute(update.values(note=table.default(connection, "note")))
        with pytest.raises(SetupError, match="Did you mean 'note'"):
            table.default(connection, "noet")
    return [note for (note,) in run(url, "select note from notes order by id")]


@pytest.mark.parametrize(
    ("declared", "expected"),
    [
        ("text", None),
        ("text not null default ''", ""),
        ("text default 'it''s :a 100% ?'", "it's :a 100% ?"),
        ("integer default 0", 0),
        ("integer default (1 - 3)", -2),
    ],
)
def test_a_default_is_what_an_insert_would_give(connect, url, declared, expected):
    assert inserted_and_reset(connect, url, declared) == [expected] * 2


@pytest.mark.parametrize(
    ("default", "expected"),
    [
        ("open", "open"),
        ('"id"', "id"),
        ("[id]", "id"),
        ('"a""b"', 'a"b'),
        ("TRUE", "1"),
        ("(1 -- one\n)", "1"),
    ],
)
def test_sqlite_takes_a_name_as_a_default_for_text(connect, tmp_path, default, expected):
    url = f"sqlite:///{tmp_path / 'erp.db'}"
    assert inserted_and_reset(connect, url, f"text default {default}") == [expected] * 2
