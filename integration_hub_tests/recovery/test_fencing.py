"""A worker loses its lock in a real PostgreSQL, in the middle of its work, and another takes over."""

import ctypes
import os
import signal
import socket
import struct
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from threading import Barrier

import pytest
import sqlalchemy as sa

from integration_hub import Context
from integration_hub.connectors import postgres
from integration_hub.connectors.fencing import LockLostError
from integration_hub.connectors.files.folder import Folder
from integration_hub.connectors.http.session import Session
from integration_hub.connectors.odata import ODataConnector
from integration_hub.connectors.sql.table import Table
from integration_hub.errors import TransientError
from integration_hub.flows.exports import sending
from integration_hub.flows.imports.targets.sql import SqlTarget
from integration_hub.storage.lake import files
from integration_hub.storage.store import Store, cursors, open_attempts
from integration_hub_tests.conftest import missing
from integration_hub_tests.flows.exports.helpers import MARKED, flagged, run, sent_ids, with_invoices
from integration_hub_tests.orders import order, orders
from integration_hub_tests.postgres import find_binaries, throwaway_postgres
from integration_hub_tests.recovery.helpers import with_working_handler

pytestmark = pytest.mark.slow

HOLDERS = (
    "from pg_locks where locktype = 'advisory' and objsubid = 1"
    " and database = (select oid from pg_database where datname = current_database())"
)


def ask(url, statement):
    with sa.create_engine(url, poolclass=sa.NullPool).begin() as connection:
        return connection.exec_driver_sql(statement).scalars().all()


def end_sessions(url):
    ended = ask(url, f"select pg_terminate_backend(pid, 10000) {HOLDERS}")
    assert set(ended) == {True}


def restart(url):
    """When one of its processes is killed, the server ends all others and recovers as after a power cut."""
    holders = ask(url, f"select pid {HOLDERS}")
    os.kill(holders[0], signal.SIGKILL)
    for _ in range(1000):
        with suppress(sa.exc.OperationalError):
            if not ask(url, f"select pid {HOLDERS}"):
                return
        time.sleep(0.05)
    raise AssertionError("PostgreSQL did not come back")


@pytest.fixture
def url(hub, new_postgres_url):
    hub.define("hub", {"store": (url := new_postgres_url())})
    return url


def once(monkeypatch, owner, name, interruption, *, after=False):
    """Interrupts the first call of a function, which itself runs as it is."""
    real = getattr(owner, name)

    def call(*args, **kwargs):
        monkeypatch.setattr(owner, name, real)
        if not after:
            interruption()
        result = real(*args, **kwargs)
        if after:
            interruption()
        return result

    monkeypatch.setattr(owner, name, call)


def one_at_a_time(hub, bc):
    hub.define("connections/api", bc.server.connection() | {"settling_time": 0, "max_requests": 1})
    hub.drop("a.xml", orders(*(bc.order(number) for number in range(4))))


def test_after_a_restart_the_old_worker_writes_no_further_document(hub, bc, monkeypatch):
    with throwaway_postgres(find_binaries() or missing("PostgreSQL is not installed")) as server:
        hub.define("hub", {"store": (url := f"{server}/postgres")})
        one_at_a_time(hub, bc)
        once(monkeypatch, ODataConnector, "create", lambda: (restart(url), hub.run()), after=True)
        with pytest.raises(TransientError):
            hub.run()
        assert bc.orders() == [(str(number), [0]) for number in range(4)]
        assert [message.status for message in hub.messages()] == ["done"]


def test_a_worker_that_lost_its_lock_calls_no_further_action(hub, bc, url, monkeypatch):
    hub.change("routes/orders", erp=bc.target | {"action": "shipAndInvoice"})
    one_at_a_time(hub, bc)
    once(monkeypatch, ODataConnector, "call", lambda: end_sessions(url), after=True)
    with pytest.raises(LockLostError, match="ended the session"):
        hub.run()
    assert len(bc.orders("sales_invoice")) == 1
    hub.run()
    assert bc.orders("sales_invoice") == [(str(number), [0]) for number in range(4)]


def test_a_throttled_write_is_not_repeated_without_the_lock(hub, bc, url, monkeypatch):
    one_at_a_time(hub, bc)

    def throttle():
        bc.faults.throttle = 1
        once(monkeypatch, Session, "heed", lambda: end_sessions(url))

    once(monkeypatch, ODataConnector, "create", throttle)
    with pytest.raises(LockLostError):
        hub.run()
    assert (bc.faults.throttle, bc.orders()) == (0, [])


def test_a_worker_that_stalls_between_intent_and_write_doubles_no_row(hub, url, monkeypatch):
    hub.drop("a.xml", orders(order(1), order(2)))
    once(monkeypatch, SqlTarget, "execute_writes", lambda: (end_sessions(url), hub.run()))
    with pytest.raises(LockLostError, match="taken over"):
        hub.run()
    assert hub.orders() == [("1", ["A"]), ("2", ["A"])]


def test_a_transaction_in_the_erp_is_not_committed_without_the_lock(hub, url, monkeypatch):
    hub.drop("a.xml", orders(order(1)))
    once(monkeypatch, Table, "insert", lambda: end_sessions(url))
    with pytest.raises(LockLostError):
        hub.run()
    assert hub.orders() == []
    hub.run()
    assert hub.orders() == [("1", ["A"])]


def test_a_handler_that_lost_its_lock_gets_no_connection_and_no_next_message(hub, url, monkeypatch):
    with_working_handler(hub)
    hub.drop("a.xml", "1", age=5)
    hub.drop("b.xml", "2")
    once(monkeypatch, Context, "json", lambda: end_sessions(url))
    with pytest.raises(LockLostError):
        hub.run()
    assert hub.sql("select item from stock") == []
    hub.run()
    assert [message.status for message in hub.messages()] == ["held", "done"]


def test_an_export_that_lost_its_lock_amid_an_upload_delivers_nothing(hub, url, monkeypatch):
    with_invoices(hub, 1, 2)
    got = []

    def take_over():
        end_sessions(url)
        run(hub)
        got.extend(sent_ids(hub))

    once(monkeypatch, Folder, "write_file", take_over)
    with pytest.raises(LockLostError):
        run(hub)
    run(hub)
    assert (got, sent_ids(hub)) == ([1, 2], [])


def test_an_export_that_lost_its_lock_sets_no_mark(hub, url, monkeypatch):
    with_invoices(hub, 1, 2, incremental=MARKED)
    once(monkeypatch, sending, "mark_delivery", lambda: end_sessions(url))
    with pytest.raises(LockLostError):
        run(hub)
    assert flagged(hub) == []
    run(hub)
    assert (sent_ids(hub), flagged(hub)) == ([1, 2], [1, 2])


@pytest.mark.parametrize("pages", [4, 8])  # Amid the read, and after its last page.
def test_a_load_that_lost_its_lock_leaves_its_successor_alone(world, new_postgres_url, monkeypatch, pages):
    monkeypatch.setattr(files, "FILE_ROWS", 10)
    world.server.faults.page_size = 4
    world.define(hub={"store": (url := new_postgres_url())})
    world.fill(30)
    seen = []

    def progress(line):
        seen.append(line)
        if len(seen) == pages:
            end_sessions(url)
            world.load()

    with pytest.raises(LockLostError):
        world.load(progress=progress)
    assert len(world.stored()) == 30
    assert world.stored() == world.source()


def test_an_outage_of_the_erp_leaves_no_open_attempt(hub, bc):
    hub.define("connections/api", bc.server.connection() | {"attempts": 1})
    hub.drop("a.xml", orders(bc.order(1)))
    bc.faults.fail = 100
    with pytest.raises(TransientError):
        hub.run()
    with hub.store() as connection:
        assert open_attempts.find(connection, "orders") is None


def test_locks_share_a_session_in_turn_and_outlast_the_servers_time_limits(url, tmp_path):
    with sa.create_engine(url, poolclass=sa.NullPool).begin() as connection:
        connection.exec_driver_sql(
            f"alter database {sa.make_url(url).database} set idle_session_timeout = 200"
        )
    with closing(Store(url, tmp_path)) as store:
        holders = []
        for name in "ab":
            with store.lock(name) as lease:
                holders += ask(url, f"select pid {HOLDERS}")
                time.sleep(0.3 * (name == "b"))
                lease.check()
        assert len(holders) == 2 * len(set(holders)) == 2
        assert ask(url, f"select pid {HOLDERS}") == []


@pytest.mark.skipif(sys.platform != "linux", reason="it needs Linux's socket filters")
def test_a_host_that_vanishes_loses_its_lock(url, tmp_path, monkeypatch):
    for name, value in zip(postgres.KEEP_ALIVE, (1, 1, 1, 1000), strict=True):
        monkeypatch.setitem(postgres.KEEP_ALIVE, name, value)
    with closing(Store(url, tmp_path)) as store, store.lock("route/a") as lease:
        descriptor = lease.session.connection.connection.driver_connection.fileno()
        with socket.socket(fileno=os.dup(descriptor)) as own:
            # Our end now drops every packet and sends none.
            drop = ctypes.create_string_buffer(struct.pack("HBBI", 6, 0, 0, 0))
            own.setsockopt(socket.SOL_SOCKET, 26, struct.pack("HP", 1, ctypes.addressof(drop)))
            own.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 0)
            deadline = time.monotonic() + 30
            while (held := ask(url, f"select pid {HOLDERS}")) and time.monotonic() < deadline:
                time.sleep(0.1)
            own.setsockopt(socket.SOL_SOCKET, 27, 0)
        assert not held
        with pytest.raises(LockLostError):
            lease.check()


def test_many_can_write_a_new_cursor_at_once(url, tmp_path):
    together = Barrier(4)

    def put(number):
        with store.transaction() as connection:
            together.wait()
            cursors.put(connection, "shop", str(number))
            time.sleep(0.05)

    with closing(Store(url, tmp_path)) as store, ThreadPoolExecutor(4) as pool:
        list(pool.map(put, range(4)))
    assert ask(url, "select count(*) from cursors") == [1]
