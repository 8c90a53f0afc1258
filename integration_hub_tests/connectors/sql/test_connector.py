import importlib.util
import socket
import traceback

import pytest
import sqlalchemy as sa

from integration_hub.errors import DataError, SetupError, TransientError, UnknownOutcomeError
from integration_hub_tests.connectors.sql.conftest import run


def add(connection, reference, amount=1):
    connection.exec_driver_sql(f"insert into orders (reference, amount) values ('{reference}', {amount})")


def test_a_savepoint_undoes_only_its_own_work(sql, url):
    def bad_document(connection, *second_row):
        with connection.begin_nested():
            add(connection, "B")
            add(connection, *second_row)

    with sql.transaction() as connection:
        with connection.begin_nested():
            add(connection, "A")
        for row in (("A",), ("C", -1)):
            with pytest.raises(DataError, match="erp_db"):
                bad_document(connection, *row)
        add(connection, "D")
    assert run(url, "select reference from orders order by 1") == [("A",), ("D",)]


def test_an_error_undoes_released_savepoints_too(sql, url):
    def work():
        with sql.transaction() as connection:
            with connection.begin_nested():
                add(connection, "A")
            connection.exec_driver_sql("select * from nowhere")

    with pytest.raises(SetupError, match="nowhere"):
        work()
    assert run(url, "select * from orders") == []


def test_a_transaction_that_the_database_ended_is_no_success(sql, url):
    verb = "insert or rollback" if url.startswith("sqlite") else "insert"

    def work():
        with sql.transaction() as connection:
            add(connection, "A")
            with pytest.raises(DataError):
                connection.exec_driver_sql(f"{verb} into orders (reference) values ('A')")

    with pytest.raises(TransientError, match="ended the transaction"):
        work()


def test_a_constraint_that_fails_at_commit(sql, url):
    run(url, "create table lines (reference varchar(10) references orders deferrable initially deferred)")
    with pytest.raises(DataError, match=r"(?i)foreign key"), sql.transaction() as connection:
        connection.exec_driver_sql("insert into lines values ('nobody')")
    with sql.transaction() as connection:
        add(connection, "A")
    assert run(url, "select * from lines") == []


def test_waiting_for_a_lock_times_out(connect, sql, url):
    with sql.transaction() as holder:
        add(holder, "A")
        with pytest.raises(TransientError) as caught, connect(url, timeout=0.2).transaction() as waiter:
            add(waiter, "A")
    assert caught.type is TransientError


def test_a_connection_lost_at_commit_is_an_unknown_outcome(connect, new_postgres_url):
    url = new_postgres_url()
    run(
        url,
        """create table orders (reference text, amount int);
        create function die() returns trigger language plpgsql as
            'begin perform pg_terminate_backend(pg_backend_pid()); return null; end';
        create constraint trigger late after insert on orders initially deferred
            for each row when (new.amount = 1) execute function die();
        create trigger early after insert on orders
            for each row when (new.amount = 2) execute function die()""",
    )
    sql = connect(url)
    for amount, expected in ((1, UnknownOutcomeError), (2, TransientError)):
        with pytest.raises(TransientError) as caught, sql.transaction() as connection:
            add(connection, "A", amount)
        assert caught.type is expected
    with sql.transaction() as connection:
        add(connection, "A", 3)
    assert run(url, "select amount from orders") == [(3,)]


def test_sqlite_paths_start_at_the_project_and_are_never_created(connect, tmp_path):
    sql = connect("sqlite:///erp #1.db")
    with pytest.raises(SetupError, match="no SQLite file"), sql.transaction():
        pass
    assert list(tmp_path.iterdir()) == []
    (tmp_path / "erp #1.db").write_text("This is no database, whatever its name says.")
    with pytest.raises(SetupError, match="not a database"):
        sql.test([])


def test_testing_lists_the_tables(sql):
    assert sql.test(["orders"])[1:] == ["table orders: 4 columns"]
    with pytest.raises(SetupError, match="Did you mean 'orders'"):
        sql.test(["odrers"])


def test_failures_to_connect_hold_no_password(connect, postgres_server):
    secret = "s3cr" + "et"
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        server = sa.make_url(postgres_server).set(password=secret, database="postgres")
        cases = [
            (server.set(username="nobody"), SetupError),
            (server.set(database="nowhere"), SetupError),
            (server.set(host="127.0.0.1", port=unused.getsockname()[1]), TransientError),
            (server.set(drivername="unheard_of"), SetupError),
        ]
        texts = [(url.render_as_string(hide_password=False), kind) for url, kind in cases]
        texts += [(f"postgresql://hub:a@{secret}@127.0.0.1/erp", SetupError), (f"pwd={secret}", SetupError)]
        texts += [(f"postgresql://hub:a@127.0.0.1:{server.port}/{secret}@127.0.0.1/erp", SetupError)]
        texts += [(f"postgresql://hub:{secret}@/erp?host=127.0.0.1&port=x", SetupError)]
        for text, kind in texts:
            with pytest.raises(kind, match="erp_db") as caught:
                connect(text).test([])
            assert secret not in "".join(traceback.format_exception(caught.value))


@pytest.mark.parametrize(
    ("scheme", "module", "extra"), [("mssql+pyodbc", "pyodbc", "sqlserver"), ("hana", "hdbcli", "hana")]
)
def test_a_missing_driver_names_its_extra(connect, scheme, module, extra):
    if importlib.util.find_spec(module):
        pytest.skip(f"{module} is installed")
    with pytest.raises(SetupError, match=f"uv sync --extra {extra}$"):
        connect(f"{scheme}://hub@127.0.0.1/erp").test([])
