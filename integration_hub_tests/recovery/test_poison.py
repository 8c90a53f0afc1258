"""Messages that really kill their process, among many that do not."""

import errno
import signal
import sqlite3
import sys
from contextlib import closing, suppress
from dataclasses import replace
from datetime import UTC, datetime

import pytest

from integration_hub.errors import TransientError
from integration_hub.flows.imports import readers, replay
from integration_hub.flows.imports.identity import Identifier
from integration_hub.storage.store import messages, open_attempts
from integration_hub.storage.store.open_attempts import OpenAttempt
from integration_hub.storage.store.payloads import Payload
from integration_hub_tests import crashes
from integration_hub_tests.orders import order, orders
from integration_hub_tests.partners import add_partner, served

pytestmark = pytest.mark.slow

CODE = """
import ctypes, os, re, signal, time
from pathlib import Path

from integration_hub.errors import TransientError


def read(context):
    text = context.payload.decode()
    print("A handler may print.")
    if text == "crash":
        ctypes.string_at(0)
    if text == "hang":
        re.match("(a+)+b", "a" * 99)
    if text == "locked":
        with context.connection("erp").transaction():
            pass
    if text == "busy":
        raise TransientError("Busy.")
    if text == "huge":
        taken = b"x" * (300 << 20)
        time.sleep(0.5)
    if text in ("huge", "killed from outside"):
        os.kill(os.getppid(), signal.SIGKILL)
        os.kill(os.getpid(), signal.SIGKILL)
    if text == "unlucky" and not (seen := Path(__file__).with_name("seen")).exists():
        seen.touch()
        os.kill(os.getpid(), signal.SIGKILL)
    return {"reference": text, "lines": [{"item": "A"}]}
"""


def receive(hub, *texts, **route):
    hub.define("code/shop.py", CODE)
    hub.change("routes/orders", mapping=[], handler="shop:read", **route)
    arrivals = [
        messages.Arrival("orders", "test", str(text), "exchange", "", Payload.of(str(text).encode()))
        for text in texts
    ]
    with hub.store() as connection:
        return [receipt.message_id for receipt in messages.add_all(connection, arrivals)]


def leave(hub, last_id, **more):
    """What runs that died have left."""
    with hub.store() as connection:
        open_attempts.save(connection, "orders", OpenAttempt("orders", last_id, 2, datetime.now(UTC), **more))


def exit_code(hub):
    process = crashes.start(hub.root, "orders")
    process.join()
    return process.exitcode


def parked(hub):
    return [(message.transport_id, message.reason) for message in hub.messages(statuses=["parked"])]


def test_a_crash_among_many_is_parked_by_the_third_run(hub):
    receive(hub, *range(8), "crash", *range(8, 12))
    assert [exit_code(hub) for _ in range(3)] == [-signal.SIGSEGV, -signal.SIGSEGV, 0]
    [(name, reason)] = parked(hub)
    assert name == "crash"
    assert reason.startswith("it is poisonous: tried by itself, its process crashed with signal 11")
    assert sorted(int(reference) for reference, _ in hub.orders()) == list(range(12))


def test_a_hang_is_parked_by_the_next_run_and_one_death_alone_blames_nobody(hub, new_postgres_url):
    hub.define("hub", {"store": new_postgres_url()})
    receive(hub, "hang", "unlucky", "later", time_limit=0.5)
    assert exit_code(hub) == 1
    assert hub.run().messages == {"parked": 1, "done": 2}
    [(name, reason)] = parked(hub)
    assert name == "hang"
    assert "longer than the route's time_limit of 0.5 seconds (shop.py, line 13)" in reason
    assert hub.orders() == [("later", ["A"]), ("unlucky", ["A"])]


def test_kills_of_the_whole_run_count_against_nobody(hub):
    [own] = receive(hub, "killed from outside")
    leave(hub, own, alone_id=own, swellings=4)
    assert exit_code(hub) == -signal.SIGKILL
    with hub.store() as connection:
        assert open_attempts.find(connection, "orders").swellings == 4
    assert parked(hub) == []


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux tells a process's memory")
def test_one_that_swells_until_the_whole_run_dies_is_parked(hub):
    first, last = receive(hub, "huge", "b")
    leave(hub, last, alone_id=first, swellings=4)
    assert [exit_code(hub), exit_code(hub)] == [-signal.SIGKILL, 0]
    assert parked(hub) == [
        ("huge", "it is poisonous: tried by itself, it took much memory, and the whole run died")
    ]
    assert hub.orders() == [("b", ["A"])]


def test_neither_a_long_message_that_gets_further_nor_an_outage_is_blamed(hub):
    long, busy = receive(hub, "long", "busy")
    leave(hub, busy, alone_id=long, swellings=5)
    with hub.store() as connection:
        messages.add_outcomes(connection, [messages.Outcome(long, 1, "long", "done")])
    with pytest.raises(TransientError, match="Busy"):
        hub.run()
    assert [(message.status, message.attempts) for message in hub.messages()] == [("done", 1), ("waiting", 0)]


def test_a_handler_that_waits_for_a_locked_erp_is_not_blamed(hub):
    leave(hub, *receive(hub, "locked", time_limit=1))
    with closing(sqlite3.connect(hub.root / "erp.db")) as rival:
        rival.execute("begin exclusive")
        with pytest.raises(TransientError, match=r"no answer from a connection.*shop\.py"):
            hub.run()
    assert [message.status for message in hub.messages()] == ["waiting"]


@pytest.mark.parametrize(
    ("error", "status"),
    [
        (OSError(errno.EINVAL, "Invalid argument"), "parked"),
        (RuntimeError("bad archive"), "parked"),
        (OSError(errno.EMFILE, "Too many open files"), "waiting"),
        (RuntimeError("can't start new thread"), "waiting"),
    ],
)
def test_an_exception_parks_its_message_unless_the_machine_is_at_fault(hub, monkeypatch, error, status):
    def identify(*_):
        raise error

    monkeypatch.setattr(Identifier, "identify", identify)
    receive(hub, "a")
    with suppress(type(error)):
        hub.run()
    assert [message.status for message in hub.messages()] == [status]


def test_a_handler_that_hangs_on_an_immediate_call_leaves_the_server_up(hub, capfd):
    hub.define("code/shop.py", CODE)
    erp = {"connection": "erp", "table": "orders", "key": "reference", "children": {"lines": "order_lines"}}
    add_partner(hub, "acme", route={"mapping": [], "handler": "shop:read", "time_limit": 1, "erp": erp})
    with served(hub) as acme:
        answers = [acme.post("now", content=text).json() for text in ("a", "hang", "b", "busy")]
    assert [answer["status"] for answer in answers] == ["done", "parked", "done", "waiting"]
    assert "time_limit of 1 seconds (shop.py, line 13)" in parked(hub)[0][1]
    assert hub.orders() == [("a", ["A"]), ("b", ["A"])]
    assert capfd.readouterr().err.count("A handler may print.") == 3


def test_a_preview_or_replay_has_the_route_s_time_limit_and_maps_no_poison(hub, monkeypatch):
    hub.drop("a.xml", orders(order("A")))
    hub.run()
    hub.change("routes/orders", time_limit=7000)
    limits = []
    monkeypatch.setattr(readers, "each_watched", lambda parts, limit: limits.append(limit) or parts)
    [message] = hub.messages()
    poison = replace(message, status="parked", reason_code="poison_message")
    with hub.open() as project:
        assert [len(replay.mapped_today(project, each, 5)) for each in (message, poison)] == [1, 0]
        assert [replay.replayable(project.definitions, each) for each in (message, poison)] == [True, False]
        assert list(replay.replay(project, [message])) == []
    assert limits == [7000] * 3
