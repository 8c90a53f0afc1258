import threading
import time
from datetime import UTC, date, datetime
from decimal import Decimal

import pyarrow as pa
import pytest

from integration_hub.errors import DataError, SetupError, TransientError
from integration_hub_tests.connectors.sql.conftest import run


def read(sql, statement, **parameters):
    return pa.Table.from_batches(sql.read(statement, parameters))  # Fails unless all have one schema.


def numbers(count):
    return f"with recursive s(n) as (select 1 union all select n + 1 from s where n < {count})"


def test_no_rows_still_give_the_columns(sql):
    table = read(sql, "select reference, amount from orders;")
    assert (table.column_names, table.num_rows) == (["reference", "amount"], 0)


def test_text_survives(sql):
    for text in [
        "\ufeffmark",
        "",
        None,
        'a,"b"\r\nc',
        "\\.",
        "\\N",
        "NULL",
        "é😀",
        "'; drop table orders; --",
    ]:
        assert read(sql, "select cast(:text as text) as t", text=text).to_pydict() == {"t": [text]}


def test_only_real_parameters_are_bound(sql, url):
    run(url, "insert into orders values ('A', 5, 'at :noon', '2027-01-02'), ('B', 19.99, '', '2027-01-01')")
    statement = """select reference as ":name" -- it's :nothing
        from orders where (status like 'at :noon%' and ordered = :day) /* :none */
        or (reference in :list and amount + 0 > :limit) order by 1; -- done"""
    table = read(sql, statement, day=date(2027, 1, 2), list=["B", "C"], limit=Decimal("19.98"), unused=1)
    assert table.to_pydict() == {":name": ["A", "B"]}
    assert read(sql, "select * from orders where reference in :list", list=[]).num_rows == 0
    assert read(sql, "select * from orders where reference NOT IN :list", list=[]).num_rows == 2
    with pytest.raises(SetupError, match=r"'region'\. Did you mean 'regoin'"):
        read(sql, "select :region", regoin="EU")


def test_percent_signs_stay_with_and_without_parameters(sql):
    assert read(sql, "select '5% %s %%' as a, 7 % 4 as b").to_pylist() == [{"a": "5% %s %%", "b": 3}]
    assert read(sql, "select '%' || :text as a", text="%(text)s")["a"].to_pylist() == ["%%(text)s"]


def test_reading_changes_nothing(sql, url):
    run(url, "insert into orders (reference) values ('A')")
    for statement in ("delete from orders returning *", "select 1; delete from orders", "drop table orders"):
        with pytest.raises(SetupError):
            read(sql, statement)
    assert run(url, "select count(*) from orders") == [(1,)]


def test_a_large_result_comes_in_batches(sql):
    text = 'x"\n' * 50
    batches = list(sql.read(f"{numbers(60_000)} select n, cast(:text as text) as t from s", {"text": text}))
    table = pa.Table.from_batches(batches)
    assert len(batches) > 1
    assert table["n"].to_pylist() == list(range(1, 60_001))
    assert table["t"].unique().to_pylist() == [text]


def test_a_row_larger_than_a_batch(sql):
    text = "é\n" * 2_000_000
    table = read(sql, f"{numbers(3)} select case n when 2 then :text else 'x' end as t from s", text=text)
    assert table["t"].to_pylist() == ["x", text, "x"]


def test_a_silent_query_times_out(connect, url):
    with pytest.raises(TransientError, match="erp_db"):
        read(connect(url, timeout=0.2), f"{numbers(10**12)} select count(*) from s")


def test_sqlite_columns_that_change_type(connect, tmp_path):
    url = f"sqlite:///{tmp_path}/erp.db"
    run(url, "create table t (a)")
    table = read(
        connect(url),
        f"""{numbers(30_000)} select
            case when n = 30000 then '007' end as late,
            case n when 30000 then 19.99 else 5 end as price,
            case n when 1 then 9007199254740993 else 1e-7 end as near,
            case when n < 10001 then 9007199254740993 else 0.5 end as far,
            case n % 3 when 0 then '0.10' when 1 then 7 else 2.5 end as mixed,
            case n when 30000 then x'ff' else 1 end as raw
        from s""",
    )
    assert table.take([0, 29_999]).to_pydict() == {
        "late": [None, "007"],
        "price": [5, 19.99],
        "near": ["9007199254740993", "0.0000001"],
        "far": ["9007199254740993", "0.5"],
        "mixed": ["7", "0.10"],
        "raw": [b"1", b"\xff"],
    }


@pytest.fixture
def postgres(connect, new_postgres_url):
    url = new_postgres_url()
    database = url.rpartition("/")[2]
    run(
        url,
        f"alter database {database} set datestyle = 'German'",
        f"alter database {database} set timezone = 'Asia/Kolkata'",
    )
    return connect(url, timeout=0.5)


def test_postgres_types(postgres):
    table = read(
        postgres,
        """select 98765432109876.54::numeric(38, 20) as money, 1e-30::numeric(60, 40) as wide,
            1e-90::numeric as open, 12345::numeric(3, -2) as hundreds, true as flag, :day::date as day,
            '2027-01-31 23:20:00.5+01'::timestamptz as moment, :number::text as cast,
            '{"a": 1}'::jsonb as json,
            ''::bytea as raw, 'NaN'::float8 > 0 as odd""",
        day="0001-01-01",
        number=-5,
    )
    assert table.to_pylist() == [
        {
            "money": Decimal("98765432109876.54"),
            "wide": Decimal("1e-30"),
            "open": f"{Decimal('1e-90'):f}",
            "hundreds": "12300",
            "flag": True,
            "day": date(1, 1, 1),
            "moment": datetime(2027, 1, 31, 22, 20, 0, 500_000, UTC),
            "cast": "-5",
            "json": '{"a": 1}',
            "raw": b"",
            "odd": True,
        }
    ]
    assert table.schema.field("open").metadata == {b"type": b"decimal"}
    with pytest.raises(DataError, match=r"column 'until'.*infinity"):
        read(postgres, "select 1, 'infinity'::date as until")


def test_postgres_keeps_its_own_time_zone(postgres):
    statement = """select t, t::date as day from (values (timestamptz '2027-01-31 23:20Z'),
        ('0001-01-02 00:00Z')) as moments(t) order by t"""
    assert read(postgres, statement).to_pydict() == {
        "t": [datetime(1, 1, 2, tzinfo=UTC), datetime(2027, 1, 31, 23, 20, tzinfo=UTC)],
        "day": [date(1, 1, 2), date(2027, 2, 1)],
    }
    with postgres.transaction() as connection:
        assert connection.exec_driver_sql("show timezone").scalar() == "Asia/Kolkata"


def test_postgres_functions_cannot_write(postgres):
    with postgres.transaction() as connection:
        connection.exec_driver_sql("create sequence counter")
    with pytest.raises(SetupError, match="read-only"):
        read(postgres, "select nextval('counter')")


def test_a_failure_part_way_is_never_a_short_result(postgres):
    with pytest.raises(DataError, match="division by zero"):
        read(postgres, "select repeat('x', 100), 1 / (n - 90000) from generate_series(1, 100000) n")
    with pytest.raises(TransientError):
        read(
            postgres,
            "select n, case n when 9000 then pg_terminate_backend(pg_backend_pid()) end"
            " from generate_series(1, 100000) n",
        )


@pytest.mark.slow
def test_the_timeout_spares_a_slow_reader_and_stopping_frees_the_server(postgres):
    batches = postgres.read("select repeat('x', 1000), generate_series(1, 1000000000)")
    next(batches)
    time.sleep(0.7)
    assert all(next(batches).num_rows for _ in range(8))
    batches.close()
    assert "copy" not in [thread.name for thread in threading.enumerate()]
