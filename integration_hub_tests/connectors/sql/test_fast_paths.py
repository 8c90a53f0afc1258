"""Each fast path gives what the general one does, on seeded awkward values."""

import io
import random
import sqlite3
from contextlib import closing
from dataclasses import replace

import psycopg2.extras
import pyarrow as pa
import pytest

from integration_hub.connectors.sql import copying, fetching, gathering
from integration_hub.errors import DataError, HubError
from integration_hub.mapping.writers.spelt import SpeltRows, delimiter_of
from integration_hub_tests.mapping.writers.helpers import OUTPUT, writer

pytestmark = pytest.mark.slow

PIECES = [*'"",;|\t\n\r \'\\é€😀\ufeff', "\r\n", "\\.", "\\N", "NULL", "a", "bolt", "0", "1.50"]
SUSPECTS = [*"=+-@(!", "SUM(", "cmd|x!", "NaN", "Infinity", "12345-01-01", "1 BC", "\u00a0", "\f", "\v"]
MOMENTS = [
    "0001-01-01 12:00:00",
    "0999-12-31 23:59:59.999999",
    "1883-11-18 12:03:57",
    "1969-12-31 23:59:59.5",
    "2027-03-28 01:30:00.000010",
    "2027-10-31 02:30:10",
    "9999-12-31 00:00:00",
]
POSTGRES_VALUES = {
    "boolean": ["t", "f"],
    "smallint": ["0", "-32768"],
    "bigint": ["0", "-9223372036854775808", "9223372036854775807"],
    "numeric": ["0", "-0.000", "1e-30", "-1e40", "1.500", "9" * 90 + ".1"],
    "numeric(18, 4)": ["0", "-0.00001", "0.0001", "-99999999999999.9999", "10"],
    "numeric(38, 20)": ["0", "1e-20", "-1e-7", "123456789012345678.5"],
    "numeric(60, 30)": ["0", "1e-30", "-" + "9" * 30],
    "numeric(5, 0)": ["0", "-100", "99999"],
    "numeric(4, 4)": ["0", "-0.5"],
    "numeric(3, -2)": ["0", "12345"],
    "date": MOMENTS,
    "timestamp": MOMENTS,
    "timestamptz": [*MOMENTS, "2027-01-01 00:00:00+05:45"],
    "char(3)": ["", "a", '"'],
    "oid": ["0", "4294967295"],
    "jsonb": ['{"a": [1, ""]}', '""', "-1"],
    "text[]": ["{}", '{"",NULL,"a,b"}'],
    "uuid": ["a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11"],
}
# PostgreSQL spells these otherwise than our files do.
RESPELT_VALUES = {
    "float8": ["-0", "1e22", "5e-324", "0.1"],
    "float4": ["0.1", "-1e-7"],
    "time": ["00:00", "23:59:59.5"],
    "interval": ["-1 day 02:00", "0"],
    "money": ["-1234.5", "0"],
    "timetz": ["08:00+01"],
    "bytea": ["", "\\x00ff22"],
}
SETTINGS = [
    {},
    {"delimiter": ";", "line_end": "lf"},
    {"delimiter": "|", "header": False, "encoding": "utf-8-sig"},
    {"delimiter": "\t", "encoding": "utf-16"},
    {"formulas": "keep"},
]
RESPELT_SETTINGS = [
    {"quoting": "all"},
    {"decimal": ","},
    {"delimiter": "-"},
    {"date_format": "dd.MM.yyyy"},
    {"datetime_format": "yyyyMMddHHmm"},
]


def text(rng, pieces):
    return "".join(rng.choices(pieces, k=rng.choice([0, 0, 1, 1, 2, 3, 6])))


def outcome(batches, settings):
    target = io.BytesIO()
    try:
        with closing(batches):
            return writer(settings, time_zone="Asia/Kathmandu").write(batches, target), target.getvalue()
    except HubError as error:
        return type(error), str(error).partition(" (")[0]  # Without the database's own spelling.


class Postgres:
    def __init__(self, url, sql):
        self.url, self.sql = url.replace("+psycopg2", ""), sql

    def fill(self, types, rows):
        with closing(psycopg2.connect(self.url)) as connection, connection, connection.cursor() as cursor:
            columns = ", ".join(f"c{number} {kind}" for number, kind in enumerate(types))
            cursor.execute(f"alter database {connection.info.dbname} set timezone = 'Europe/Amsterdam'")
            cursor.execute(f"drop table if exists t; create table t ({columns})")
            psycopg2.extras.execute_values(cursor, "insert into t values %s", rows, page_size=1000)

    def compare(self, **settings):
        """The outcome that both paths share, and how many chunks went into the file unparsed."""
        settings, kept = {"type": "csv", **settings}, []

        def watched():
            delimiter = delimiter_of(OUTPUT.validate_python(settings))
            for rows in self.sql.read_spelt("select * from t", {}, delimiter):
                if isinstance(rows, SpeltRows):
                    kept.append(rows)
                    rows = replace(rows, typed=lambda: kept.pop().typed())
                yield rows

        general = outcome(self.sql.read("select * from t"), settings)
        assert outcome(watched(), settings) == general
        return general, len(kept)


@pytest.fixture
def postgres(connect, new_postgres_url, monkeypatch):
    monkeypatch.setattr(copying, "_CHUNK_BYTES", 64)
    url = new_postgres_url()
    return Postgres(url, connect(url))


def fill_with(postgres, values, count):
    rng = random.Random(1)
    rows = [
        [text(rng, PIECES), *(rng.choice([None, *own]) for own in values.values()), text(rng, PIECES)]
        for _ in range(count)
    ]
    postgres.fill(["text", *values, "varchar"], rows)


def test_postgresql_spells_each_type_as_the_writer_does(postgres, monkeypatch):
    monkeypatch.setattr(copying, "_CHUNK_BYTES", 4000)
    fill_with(postgres, POSTGRES_VALUES, 150)
    for settings in SETTINGS:
        (written, _), kept = postgres.compare(**settings)
        assert written.lines == 150
        assert kept > 1


def test_what_postgresql_spells_otherwise_goes_through_the_writer(postgres):
    fill_with(postgres, POSTGRES_VALUES, 6)
    for settings in RESPELT_SETTINGS:
        (written, _), kept = postgres.compare(**settings)
        assert (written.lines, kept) == (6, 0)
    for kind, own in RESPELT_VALUES.items():
        fill_with(postgres, {kind: own}, 20)
        (written, _), kept = postgres.compare()
        assert (written.lines, kept) == (20, 0)
    postgres.fill(["text"], [[value] for value in ["x" * 70, "", None, "\\."] * 3])
    assert postgres.compare(header=False)[0][1] == (b"x" * 70 + b'\r\n""\r\n""\r\n\\.\r\n') * 3


@pytest.mark.parametrize("seed", range(len(SETTINGS)))
def test_postgresql_quotes_as_the_writer_does_and_no_formula_slips_by(postgres, monkeypatch, seed):
    monkeypatch.setattr(copying, "_CHUNK_BYTES", 24)
    rng = random.Random(seed)
    rows = [
        [rng.choice([None, text(rng, PIECES), text(rng, PIECES + SUSPECTS)]) for _ in "ab"]
        for _ in range(300)
    ]
    for formula in ["=1", " =1", "\n=1", "\t@a(", "-a(", '+"a(', "-,;\ta(", "-1|a!", "-\na(", "\f=", "@|,!"]:
        for row in ([formula, "x" * 24], ["x" * 24, formula]):
            rows.insert(rng.randrange(20, 300), row)
    postgres.fill(["text", "text"], rows)
    (written, _), kept = postgres.compare(**SETTINGS[seed])
    assert written.lines == len(rows)
    assert bool(written.warnings) == ("formulas" not in SETTINGS[seed])
    assert kept > 50


def test_a_late_value_that_no_file_can_hold_fails_on_both_paths(postgres):
    dates = ["infinity", "-infinity", "0044-03-15 BC", "10000-01-02"]
    unfit = [(kind, value) for kind in ("date", "timestamp", "timestamptz") for value in dates]
    unfit += [
        ("numeric(9, 2)", "NaN"),
        ("numeric(60, 2)", "NaN"),
        ("numeric", "NaN"),
        ("numeric", "-Infinity"),
    ]
    for kind, value in unfit:
        postgres.fill(["text", kind], [["x" * 70, None]] * 3 + [["x", value]])
        (failure, message), kept = postgres.compare()
        assert (failure, kept) == (DataError, 2), (kind, value)
        assert "'c1'" in message
    postgres.fill(["text", "text"], [["é" * 70, None]] * 3 + [["x", "😀"]])
    assert postgres.compare(encoding="cp1252")[0][1].startswith("Row 4, column 'c1': cp1252 has no")


INTEGERS = [0, 1, -7, 2**53, 2**53 + 1, -(2**63), 2**63 - 1]
FLOATS = [0.0, -0.0, 1.0, 0.1, 1 / 3, 1e22, 5e-324, 1.7976931348623157e308]
BLOBS = [b"", b"\0\xff", b"1"]
SQLITE_STATEMENTS = [
    "select * from t",
    "select * from t order by c3 desc, c0 collate nocase, rowid",
    "select c1, c1, t.c2, c2 + 1, cast(c3 as numeric), cast(c0 as real), 9e999, -c2 from t",
    "select * from t where c1 not in :list",
    "select distinct c2, c3 from t",
    "select c2, count(*), min(c4), total(c1) from t group by c2 order by 2 desc, 1",
    "select c2, lag(c3) over (order by c0, rowid) from t",
    "with s as materialized (select * from t) select s.c2, t.c3 from s left join t on t.rowid = s.c1",
    "select * from both_ways",
    "select * from both_ways order by 1, 2",
    "select * from t where 0",
    f"select {', '.join(f'c{number % 5}' for number in range(230))} from t where rowid < 30",
]


@pytest.mark.parametrize("seed", range(4))
def test_sqlite_gathers_what_its_cursor_fetches(connect, tmp_path, monkeypatch, seed):
    rng = random.Random(seed)
    texts = [text(rng, [*PIECES, *SUSPECTS, "\0"]) for _ in range(30)] + ["007", "1.0", "a\0b"]
    kinds = [[INTEGERS[:4], FLOATS], [INTEGERS, FLOATS], [INTEGERS, FLOATS, texts], [FLOATS, texts, BLOBS]][
        seed
    ]
    rows = []
    for _ in range(12):  # Runs of one storage class, so that a column's type changes between batches.
        pools = [rng.choice([[None], *kinds, [value for kind in kinds for value in kind]]) for _ in range(5)]
        rows += [[rng.choice([None, *pool]) for pool in pools] for _ in range(10)]
    with closing(sqlite3.connect(tmp_path / "erp.db")) as connection, connection:
        connection.execute("create table t (c0 text, c1 integer, c2 real, c3, c4 numeric)")
        connection.execute("create view both_ways as select c1, c0 from t union all select c0, c2 from t")
        connection.executemany("insert into t values (?, ?, ?, ?, ?)", rows)
    sql, gathered = connect("sqlite:///erp.db"), []
    monkeypatch.setattr(fetching, "FETCH_ROWS", 25)

    def read(statement, gather):
        monkeypatch.setattr(gathering, "gather_rows", gather)
        table = pa.Table.from_batches(sql.read(statement, {"list": [1, 2]}))
        return table.schema, repr([column.to_pylist() for column in table.columns])  # Tells -0.0 from 0.0.

    def watched(*arguments, real=gathering.gather_rows):
        gathered.append(real(*arguments))
        return gathered[-1]

    for statement in SQLITE_STATEMENTS:
        assert read(statement, watched) == read(statement, lambda *_: None), statement
        assert gathered[-1], statement
    for statement in ("select c1 from t union all select c0 from t", "select * from t limit 7"):
        assert read(statement, watched) == read(statement, lambda *_: None), statement


def test_sqlite_text_that_is_not_utf_8_is_an_error_that_names_its_column(connect, tmp_path):
    sqlite3.connect(tmp_path / "erp.db").close()
    with pytest.raises(HubError, match="'name'"):
        list(connect("sqlite:///erp.db").read("select 1, cast(x'ff' as text) as name"))
