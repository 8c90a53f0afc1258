import io
import random
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest
import sqlalchemy as sa
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext

from integration_hub.errors import SetupError, TransientError
from integration_hub.storage.store import Store, messages, payloads, schema
from integration_hub.storage.store.payloads import Payload
from integration_hub_tests.postgres import free_port


@pytest.fixture
def url(new_database_url):
    return new_database_url()


@pytest.fixture
def store(url, tmp_path):
    with closing(Store(url, tmp_path)) as store:
        yield store


def add(store, name, content):
    with store.transaction() as connection:
        return messages.add(
            connection, messages.Arrival("route", "in", name, "shop", "", Payload.of(content))
        )


def test_the_migrations_add_up_to_the_schema(store):
    with store.reading() as connection:
        context = MigrationContext.configure(connection, opts={"version_table": "hub_version"})
        assert compare_metadata(context, schema.metadata) == []


def test_many_can_open_a_new_store_at_once(url, tmp_path):
    def use(number):
        with closing(Store(url, tmp_path)) as store:
            return add(store, f"{number}.xml", b"x").message_id

    with ThreadPoolExecutor(6) as pool:
        assert sorted(pool.map(use, range(6))) == [1, 2, 3, 4, 5, 6]


def test_a_store_from_a_newer_hub_is_refused(store, url, tmp_path):
    with store.transaction() as connection:
        connection.exec_driver_sql("update hub_version set version_num = '9999'")
    with pytest.raises(SetupError, match="Upgrade the hub"):
        Store(url, tmp_path)


@pytest.mark.parametrize("size", [0, 1, payloads.PART_SIZE, 5 * payloads.PART_SIZE + 1])
def test_a_payload_comes_back_untouched(store, size):
    content = random.Random(size).randbytes(size)
    message_id = add(store, "a", content).message_id
    copied = io.BytesIO()
    with store.reading() as connection:
        payloads.copy(connection, schema.imports.message_payloads, message_id, copied)
        assert payloads.load(connection, schema.imports.message_payloads, [message_id]) == [content]
    assert copied.getvalue() == content


def test_a_redelivery_repeats_the_last_content_of_its_transport_id(store):
    sent = [("a", b"A"), ("a", b"A"), ("b", b"A"), ("a", b"B"), ("a", b"A")]
    assert [add(store, *each).redelivered for each in sent] == [False, True, False, False, False]


def test_a_reason_may_quote_any_bytes(store):
    message_id = add(store, "a", b"A").message_id
    with store.transaction() as connection:
        messages.finish(connection, {message_id: messages.Ending("parked", "bad \0 and \udcff")}, None, None)
        assert messages.get(connection, message_id).reason == r"bad \x00 and \udcff"


@pytest.mark.slow
def test_a_lock_keeps_others_waiting_and_dies_with_its_process(store, url, tmp_path):
    script = (
        "import sys, pathlib; from integration_hub.storage.store import Store\n"
        "with Store(sys.argv[1], pathlib.Path()).lock('route/a'): print('held', flush=True); input()"
    )
    entered = threading.Event()

    def enter():
        with store.lock("route/a"):
            entered.set()

    with subprocess.Popen(
        [sys.executable, "-c", script, url], stdin=subprocess.PIPE, stdout=subprocess.PIPE
    ) as holder:
        assert holder.stdout.readline() == b"held\n"
        with store.lock("route/b"):
            waiter = threading.Thread(target=enter)
            waiter.start()
            assert not entered.wait(0.5)
        holder.kill()
    assert entered.wait(30)
    waiter.join()


def test_a_holder_that_lost_its_lock_cannot_write(new_postgres_url, tmp_path):
    with closing(Store(new_postgres_url(), tmp_path)) as store, store.lock("route/a") as lost:
        with store.transaction() as connection:
            connection.exec_driver_sql(
                "select pg_terminate_backend(pid) from pg_locks where locktype = 'advisory'"
                " and database = (select oid from pg_database where datname = current_database())"
            )
        with store.lock("route/a") as lease, lease.transaction() as connection:
            assert connection.scalar(sa.select(schema.locks.c.fence)) == lease.fence != lost.fence
        with pytest.raises(TransientError, match="taken over"), lost.transaction():
            pass


def test_an_unreachable_store_is_transient_and_hides_its_password(tmp_path):
    with pytest.raises(TransientError) as caught:
        Store(f"postgresql://hub:hunter2@127.0.0.1:{free_port()}/hub", tmp_path)
    assert "hunter2" not in str(caught.value)


@pytest.mark.parametrize("url", ["mysql://db/hub", "sqlite://", "no url", "sqlite:///notes.txt"])
def test_an_unusable_store_is_a_setup_error(tmp_path, url):
    (tmp_path / "notes.txt").write_text("This is not a database, but it is long enough to have a header.")
    with pytest.raises(SetupError, match=r"store in hub\.yaml"):
        Store(url, tmp_path)
