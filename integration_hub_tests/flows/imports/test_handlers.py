import pytest

from integration_hub.errors import TransientError
from integration_hub_tests import crashes

CODE = """
import multiprocessing
import os
import signal

from integration_hub.errors import TransientError


def documents(context):
    for order in context.json():
        yield {"reference": order["id"], "total": order["total"] / order["parts"], "lines": [{"item": "A"}]}


def inexact(context):
    return {"reference": "1", "total": 0.1}


def work(context):
    if context.payload == b"busy":
        raise TransientError("Busy.")
    with context.connection("erp").transaction() as connection:
        row = (context.properties["id"], context.partner)
        connection.exec_driver_sql("insert into stock values (?, ?)", row)
    if context.payload == b"die" and multiprocessing.parent_process():
        os.kill(os.getpid(), signal.SIGKILL)


def odd(context):
    import decimal, sys

    if context.json() == "exit":
        sys.exit(1)
    return {"reference": context.json(), "total": decimal.Decimal("NaN" if context.json() == "NaN" else 1)}
"""


def handle(hub, function, **changes):
    hub.define("code/shop.py", CODE)
    hub.change("routes/orders", mapping=[], handler=f"shop:{function}", **changes)


def test_a_handlers_documents_land_once_and_its_bugs_park_one_message(hub):
    handle(hub, "documents")
    hub.drop(
        "a.xml", '[{"id": "1", "total": 0.30, "parts": 3}, {"id": "1", "total": 0.1, "parts": 1}]', age=9
    )
    hub.drop("b.xml", '[{"id": "2", "total": 1.0, "parts": 1}, {"id": "3", "total": 1}]')
    assert hub.run().documents == {"done": 1, "duplicate": 1}
    assert hub.sql("select reference, total from orders") == [("1", "0.10")]
    assert hub.messages()[1].reason == "shop:documents raised KeyError: 'parts' (shop.py, line 10)"


def test_a_float_from_a_handler_is_refused(hub):
    handle(hub, "inexact")
    hub.drop("a.xml", "{}")
    hub.run()
    assert "Use Decimal" in hub.messages()[0].reason


@pytest.mark.slow
def test_a_handler_that_does_the_work_is_never_run_twice_unasked(hub):
    hub.define("code/shop.py", CODE)
    route = {"direction": "import", "object": "note", "connection": "exchange", "handler": "shop:work"}
    hub.define("routes/orders", route | {"receive": {"folder": "in", "min_age": 0}})
    hub.drop("a", "fine", age=9)
    hub.drop("b", "die")
    assert crashes.killed_at(None, hub.root, "orders")
    assert hub.run().messages == hub.retry().messages == {"held": 1}
    assert hub.sql("select * from stock") == [("a", "exchange"), ("b", "exchange")]
    assert hub.apply().messages == {"done": 1}
    hub.drop("c", "busy")
    for _ in range(2):
        with pytest.raises(TransientError, match="Busy"):
            hub.run()


@pytest.mark.parametrize(
    ("payload", "told"),
    [('"\\ud800"', "UnicodeEncodeError"), ('"exit"', "SystemExit"), ('"NaN"', "the value NaN")],
)
def test_a_message_that_nothing_foresaw_is_parked_and_blocks_no_other(any_hub, payload, told):
    handle(any_hub, "odd")
    for age, text in enumerate(['"1"', '"2"', payload, '"4"']):
        any_hub.drop(f"{age}.xml", text, age=9 - age)
    assert any_hub.run().messages == {"done": 3, "parked": 1}
    assert told in any_hub.messages()[2].reason
    assert any_hub.orders() == [("1", []), ("2", []), ("4", [])]
