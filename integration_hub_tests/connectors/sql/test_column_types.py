"""Each numeric or temporal column type, from the database to the file."""

import io
import json
import random
from datetime import UTC, date, datetime, time, timedelta, timezone
from decimal import Decimal
from types import SimpleNamespace
from zoneinfo import ZoneInfo

import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from sqlalchemy.dialects import mssql

from integration_hub.connectors.sql.fetching import Fetched
from integration_hub.connectors.sql.result_types import find_driver_types
from integration_hub.connectors.sql.table import create_converter
from integration_hub.errors import DataError
from integration_hub.mapping.writers.declared_types import convert_column, declare_type
from integration_hub_tests.connectors.sql.conftest import run
from integration_hub_tests.mapping.writers.helpers import writer

GERMAN_CSV = {
    "type": "csv",
    "delimiter": ";",
    "decimal": ",",
    "header": False,
    "line_end": "lf",
    "date_format": "dd.MM.yyyy",
    "datetime_format": "dd.MM.yyyy HH:mm",
}
INSTANT = ("01.07.2027 00:30", '"2027-06-30T22:30:00Z"')
# The column's type, a literal, and the expected text in GERMAN_CSV and in JSON.
SHARED_CASES = [
    ("smallint", "-5", "-5", "-5"),
    ("integer", "420", "420", "420"),
    ("bigint", "9223372036854775807", "9223372036854775807", "9223372036854775807"),
    ("numeric(12, 2)", "1234.56", "1234,56", "1234.56"),
    ("decimal", "1234.5", "1234,5", "1234.5"),
    ("real", "0.1", "0,1", "0.1"),
    ("double precision", "1e-7", "0,0000001", "0.0000001"),
    ("money", "-1234.56", "-1234,56", "-1234.56"),
    ("date", "'2027-07-01'", "01.07.2027", '"2027-07-01"'),
    ("time", "'08:30'", "08:30:00", '"08:30:00"'),
    ("timestamp", "'2027-06-30 22:30:00'", *INSTANT),
    ("timestamp with time zone", "'2027-07-01 00:30:00+02:00'", *INSTANT),
]
POSTGRES_CASES = [
    ("money", "0.05", "0,05", "0.05"),
    ("money", "92233720368547758.07", "92233720368547758,07", "92233720368547758.07"),
    ("price", "1234.5", "1234,50", "1234.50"),
    ("cash", "1234.5", "1234,50", "1234.50"),
    ("oid", "4294967295", "4294967295", "4294967295"),
    ("xid8", "'7'", "7", "7"),
    ("timetz", "'08:30+01'", "08:30:00+01:00", '"08:30:00+01:00"'),
    ("timetz", "'08:30-05:45'", "08:30:00-05:45", '"08:30:00-05:45"'),
    ("interval", "'1 day 02:30'", "P1DT2H30M", '"P1DT2H30M"'),
]
SQLITE_CASES = [
    ("decimal_text", "'98765432109876.540'", "98765432109876,540", "98765432109876.540"),
    ("numeric", "''", "", "null"),
    ("date", "''", "", "null"),
    ("date", "'2027-07-01 00:00:00'", "01.07.2027", '"2027-07-01"'),
    ("date_text", "'2027-07-01'", "01.07.2027", '"2027-07-01"'),
    ("datetime", "'2027-06-30T22:30'", *INSTANT),
    ("DateTime2(7)", "'2027-06-30 22:30:00.0000009'", *INSTANT),
    ("instant_text", "'2027-06-30T22:30:00.000Z'", *INSTANT),
    ("datetime", "1814394600", "1814394600", "1814394600"),
    ("text", "'1.50'", "1.50", '"1.50"'),
    ("dateline", "'Berlin'", "Berlin", '"Berlin"'),
]


def export(batches, layout, time_zone="Europe/Berlin"):
    target = io.BytesIO()
    writer(layout, time_zone=time_zone).write(batches, target)
    return target.getvalue()


def test_each_type_follows_the_format(sql, url):
    is_sqlite = url.startswith("sqlite")
    cases = SHARED_CASES + (SQLITE_CASES if is_sqlite else POSTGRES_CASES)
    column_types, literals, csv_values, json_values = zip(*cases, strict=True)
    if not is_sqlite:
        run(url, "create domain price as numeric(8, 2)", "create domain cash as money")
    columns = ", ".join(f"c{index} {column_type}" for index, column_type in enumerate(column_types))
    run(url, f"create table t ({columns})", f"insert into t values ({', '.join(literals)})")
    run(url, "insert into t default values")
    members = ",".join(f'"c{index}":{value}' for index, value in enumerate(json_values))

    for statement in ("select * from t", "select * from (select * from t where 1 in :list) s limit :limit"):
        batches = list(sql.read(statement, {"list": [1], "limit": 5}))

        assert export(batches, GERMAN_CSV).decode().splitlines() == [
            ";".join(csv_values),
            ";" * (len(cases) - 1),
        ]
        assert export(batches, "jsonl").decode().splitlines()[0] == f"{{{members}}}"


def test_excel_and_parquet_get_typed_values(sql, url):
    run(
        url,
        "create table t (amount money, day date, opens time, moment timestamp)",
        "insert into t values (1234.5, '2027-07-01', '08:30:15', '2027-06-30 22:30:00')",
    )

    sheet = openpyxl.load_workbook(io.BytesIO(export(sql.read("select * from t"), "excel"))).active
    (row,) = pq.read_table(io.BytesIO(export(sql.read("select * from t"), "parquet"))).to_pylist()

    assert list(sheet.values)[1] == (
        1234.5,
        datetime(2027, 7, 1),
        time(8, 30, 15),
        datetime(2027, 7, 1, 0, 30),
    )
    assert list(row.values()) == [
        Decimal("1234.5"),
        date(2027, 7, 1),
        time(8, 30, 15),
        datetime(2027, 6, 30, 22, 30, tzinfo=UTC),
    ]


def test_read_returns_the_values_on_which_stored_keys_and_digests_rest(connect, url):
    run(
        url,
        "create table t (amount money, moment timestamp)",
        "insert into t values (1234.5, '2027-06-30 22:30')",
    )

    (batch,) = connect(url, time_zone="Europe/Berlin").read("select * from t")

    expected = (
        [1234.5, "2027-06-30 22:30"] if "sqlite" in url else ["$1,234.50", datetime(2027, 6, 30, 22, 30)]
    )
    assert list(batch.to_pylist()[0].values()) == expected


def test_intervals_equal_the_iso_8601_style_of_postgresql(connect, new_postgres_url):
    url, rng = new_postgres_url(), random.Random(1)
    ranges = {"months": 30, "days": 400, "minutes": 9000, "seconds": 70, "microseconds": 10**6}
    literals = [
        " ".join(
            f"{rng.choice([0, 0, 1, rng.randint(-limit, limit)])} {unit}" for unit, limit in ranges.items()
        )
        for _ in range(300)
    ]
    rows = ", ".join(f"({index}, interval '{literal}')" for index, literal in enumerate([*literals, "0"]))
    statement = f"select span::%s from (values {rows}) t(n, span) order by n"

    lines = export(connect(url).read(statement % "interval"), GERMAN_CSV).decode().splitlines()

    assert lines == [text for (text,) in run(url, "set intervalstyle = iso_8601", statement % "text")]


@pytest.mark.parametrize(
    ("text", "scale", "expected"),
    [
        ("-1.234,50 €", 2, "-1234.50"),
        ("($1,234.50)", 2, "-1234.50"),
        ("Fr. 1'234.50-", 2, "-1234.50"),
        ("￥1,234", 0, "1234"),
        ("0.005 BD", 3, "0.005"),
    ],
)
def test_money_in_other_locales(text, scale, expected):
    field = declare_type(pa.field("amount", pa.string()), "money", scale=scale)

    assert convert_column(field, pa.array([text]), str)[1].to_pylist() == [expected]


def test_sqlite_numbers_that_no_float_holds_are_still_numbers(connect, tmp_path):
    url = f"sqlite:///{tmp_path}/erp.db"
    run(url, "create table t (a)", "insert into t values (9007199254740993), (0.5)")

    assert export(connect(url).read("select a + 0 from t"), GERMAN_CSV) == b"9007199254740993\n0,5\n"


@pytest.mark.parametrize(
    ("column_type", "valid", "invalid", "reason"),
    [
        ("date", "2027-07-01", "01.07.2027", "not an ISO 8601"),
        ("date", "2027-07-01", "2027-07-01 08:00", "has a time of day"),
        ("timestamp", "2027-07-01", "1711111111111", "not an ISO 8601"),
        ("time", "08:00", "noon", "not an ISO 8601"),
        ("numeric", "1.5", "1,5", "not a number"),
    ],
)
def test_a_sqlite_value_of_another_type_names_its_row(connect, tmp_path, column_type, valid, invalid, reason):
    url = f"sqlite:///{tmp_path}/erp.db"
    run(url, f"create table t (a {column_type}, b)", f"insert into t values ('{valid}', 1), ('{invalid}', 2)")
    sql = connect(url)

    with pytest.raises(DataError, match=f"Row 2, column 'a': '{invalid}' .*{reason}"):
        export(sql.read("select * from t"), GERMAN_CSV)
    assert export(sql.read("select cast(a as text) from t"), GERMAN_CSV).decode() == f"{valid}\n{invalid}\n"
    assert json.loads(export(sql.read("select * from t"), "format: json\nfields: {b: b}")) == [
        {"b": 1},
        {"b": 2},
    ]


def test_the_values_that_pyodbc_returns_for_sql_server():
    """Python types from pyodbc's getdata.cpp. SQLAlchemy converts datetimeoffset, with each row's offset."""
    columns = {
        "tinyint": (int, 3, 255, "255"),
        "decimal": (Decimal, 38, Decimal("0.10000000000000000000"), "0,10000000000000000000"),
        "money": (Decimal, 19, Decimal("-922337203685477.5808"), "-922337203685477,5808"),
        "real": (float, 24, 0.10000000149011612, "0,1"),
        "float": (float, 53, 0.10000000149011612, "0,10000000149011612"),
        "date": (date, 10, date(2027, 7, 1), "01.07.2027"),
        "time": (time, 16, time(8, 30, 0, 500_000), "08:30:00.5"),
        "datetime2": (datetime, 27, datetime(2027, 6, 30, 22, 30), "01.07.2027 00:30"),
    }
    description = [(name, kind, None, size, size, 0, True) for name, (kind, size, _, _) in columns.items()]
    description.append(("datetimeoffset", str, None, 34, 34, 7, True))
    fetched = Fetched([*columns, "datetimeoffset"])
    for hours in (2, -5):
        instant = datetime(2027, 6, 30, 22, 30, tzinfo=UTC).astimezone(timezone(timedelta(hours=hours)))
        fetched.add_rows([(*(value for _, _, value, _ in columns.values()), instant)])

    content = export(fetched.batches(find_driver_types(description), ZoneInfo("UTC")), GERMAN_CSV)

    expected = ";".join([*(text for *_, text in columns.values()), "01.07.2027 00:30"])
    assert content.decode().splitlines() == [expected] * 2


def test_sql_server_text_must_fit_the_code_page():
    code_pages = {"Latin1_General_CI_AS": 1252, "Latin1_General_100_CI_AS_SC_UTF8": 65001}
    connection = SimpleNamespace(
        dialect=mssql.dialect(), scalar=lambda _, parameters: code_pages[parameters["collation"]]
    )
    latin, utf8 = (create_converter(connection, mssql.VARCHAR(5, name), UTC) for name in code_pages)
    unicode = create_converter(connection, mssql.NVARCHAR(5, "Latin1_General_CI_AS"), UTC)

    assert [latin("Köln€"), utf8("Köln"), unicode("Łódź")] == ["Köln€", "Köln", "Łódź"]
    with pytest.raises(ValueError, match="has 'Ł', which the column's cp1252 lacks"):
        latin("Łódź")
    with pytest.raises(ValueError, match="has 7 bytes"):
        utf8("Łódź")
