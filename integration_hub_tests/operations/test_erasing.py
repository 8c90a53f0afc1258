import json

import pytest
import sqlalchemy as sa

from integration_hub.errors import SetupError
from integration_hub.flows.imports import actions, corrections
from integration_hub.operations import erasing, runs
from integration_hub.storage.store import events
from integration_hub.storage.store.last_runs import Subject
from integration_hub.storage.store.message_log import Filter
from integration_hub.storage.store.needle import Needle
from integration_hub.storage.store.schema import metadata
from integration_hub_tests.cli.commands import ihub
from integration_hub_tests.flows.exports import helpers as exports
from integration_hub_tests.operations.test_retention import with_dispatch, with_payload
from integration_hub_tests.orders import order, orders

pytestmark = pytest.mark.slow

NAME = "Jürgen Zwölfer"


def erase(hub, **sought):
    """Gives what was found, and what is left."""
    with hub.open() as project:
        found = erasing.find(project, **sought)
        left = erasing.erase(project, found, by="the clerk")
    return [[f"{item.kind} {item.id}" for item in items] for items in (found.items, left)]


def tables_with(hub, text):
    with hub.store() as connection:
        return {
            name
            for name, table in metadata.tables.items()
            for row in connection.execute(table.select())
            if text in str([bytes(value) if isinstance(value, memoryview) else value for value in row])
        }


def test_a_person_is_erased_from_every_table_and_nothing_doubles(any_hub):
    hub = exports.with_invoices(any_hub, 1)
    hub.change("hub", payloads="payloads")
    with_dispatch(hub, keep_staged=True)
    hub.drop("a.any", orders(order(1, customer=NAME)) + " " * (1 << 20))
    hub.drop("b.xml", orders(order(2, total=NAME.upper())))
    hub.drop("c.xml", orders(order(3)))
    hub.run("inbox")
    hub.run("fed")
    hub.run()
    hub.sql("update invoices set amount = :name", {"name": NAME})
    exports.run(hub)
    with hub.open() as project:
        corrections.correct(project, 3, orders(order(2)).encode())
        hub.run()
        runs.failed(project.store, Subject("route", "orders"), "1", SetupError(f"No customer {NAME}."))
    with hub.store() as connection:
        events.add(connection, [events.Event(route="invoices", status="parked", body=json.dumps(NAME))])
    assert tables_with(hub, "rgen") >= {"staged", "delivery_payloads", "export_events", "last_runs"}
    assert "outcomes" in tables_with(hub, "RGEN")
    assert erase(hub, text=NAME.lower()) == [
        ["message 1", "message 3", "message 5", "delivery 1", "event 1"],
        [],
    ]
    assert tables_with(hub, "rgen") | tables_with(hub, "RGEN") == set()
    files = [*hub.root.glob("payloads/*/*"), *hub.root.glob("*.db*")]
    assert [path for path in files if path.is_file() and b"RGEN" in path.read_bytes()] == []
    assert (with_payload(hub), list(hub.root.glob("payloads/*/*"))) == (["c.xml"], [])
    with hub.store() as connection:
        assert (
            connection.scalars(sa.text("""select "by" from actions where action = 'erase'""")).all()
            == ["the clerk"] * 6
        )
    hub.drop("again.any", orders(order(1, customer=NAME)))
    hub.run("inbox")
    hub.run("fed")
    exports.run(hub)
    assert (len(hub.orders()), exports.sent_ids(hub)) == (3, [1])


def test_a_reference_finds_no_longer_one_and_unfinished_work_stays(any_hub):
    hub = any_hub
    for name, content in {
        "a": order("po-7"),
        "b": order("PO-77"),
        "c": order("PO-7", total="x") + order(9),
    }.items():
        hub.drop(f"{name}.xml", orders(content))
        hub.run()
    assert erase(hub, reference="PO-7") == [["message 1", "message 3"], ["message 3"]]
    assert with_payload(hub) == ["b.xml", "c.xml"]
    with hub.open() as project:
        actions.cancel(project, Filter(ids=[3]))
    assert erase(hub, reference="PO-7") == [["message 3"], []]
    assert [outcome.reference for outcome in hub.outcomes(3)] == ["(erased)", "9"]


def test_workbooks_are_searched_and_parquet_is_named(hub):
    hub.sql("insert into stock values (:name, '1')", {"name": NAME})
    for kind in ("excel", "parquet", "json", "xml"):
        hub.change("routes/stock", format=kind, deliver={"folder": "out", "file": kind})
        exports.run(hub, "stock")
    with hub.open() as project:
        found = erasing.find(project, text=NAME)
        assert {item.id for item in found.items} >= {1, 3, 4}
        assert erasing.find(project, text="nobody").unsearched == ["delivery 2"]
        with pytest.raises(SetupError, match="under 4 characters"):
            erasing.find(project, text=" a ")


@pytest.mark.parametrize(
    ("text", "payload"),
    [
        ("Seán O'Brien", "SE&#xC1;N O&apos;BRIEN"),
        ("Seán O'Brien", "Se&#0225;n O&#39;Brien"),
        ("Seán O'Brien", r"Se\u00E1n O\u0027Brien"),
        ("Seán O'Brien", "Sea\u0301n O'Brien"),
        ("émile van ölst", "Émile van Ölst"),
        ("+49 30/1234", r"\u002B49 30\/1234"),
        ('Café "Zoë" & Co', 'Café ""Zoë"" & Co'),
        ('Café "Zoë" & Co', "Café &quot;Zoë&quot; &amp; Co"),
        ('a\\b "c" & 𠮷', r"a\\b \"c\" \u0026 \ud842\udfb7"),
    ],
)
def test_a_text_is_found_however_a_program_spelt_it(text, payload):
    for encoding in ("utf-8", "utf-16"):
        content = f"<a>{payload}</a>".encode(encoding)
        assert Needle(text).is_among(bytes([byte]) for byte in content)
        assert not Needle(f"{text}x").is_among([content])


def test_an_event_keeps_its_key_while_its_delivery_may_still_be_refused(hub):
    for rows in (200, 3):
        hub.stock(rows)
        exports.run(hub, "stock")
    with hub.store() as connection:
        events.add(
            connection,
            [events.Event(route="stock", key="C-77", status="done", delivery_id=n) for n in (1, 2)],
        )
    left = erase(hub, reference="c-77")[1]
    assert [event.key for event in exports.stored_events(hub)] == ["(erased)", "C-77"]
    assert left == ["event 2"]


def test_a_text_that_only_an_error_still_quotes_is_erased(hub):
    with hub.open() as project:
        runs.failed(project.store, Subject("route", "orders"), "1", SetupError(f"No customer {NAME}."))
    printed = ihub(hub.root, "erase", "--text", NAME, "--yes").stdout
    assert tables_with(hub, "rgen") == set()
    assert "Erased: 1." in printed


def test_the_commands(hub, hook):
    hook.add(hub, ops="webhook")
    hub.drop("a.xml", orders(order(1, customer=NAME)))
    hub.drop("b.xml", "<Orders>")
    hub.run()
    assert "1 done, 1 parked" in ihub(hub.root, "status").stdout
    assert [each["kind"] for each in json.loads(ihub(hub.root, "alerts", "list", "--json").stdout)] == [
        "open"
    ]
    ihub(hub.root, "alerts", "test")
    assert hook.told() == ["test test test"]
    assert "does not reach" in ihub(hub.root, "erase", "--text", NAME, "--test").stderr
    assert with_payload(hub) == ["a.xml", "b.xml"]
    assert "Erased: 1." in ihub(hub.root, "erase", "--text", NAME, "--yes").stdout
    assert ihub(hub.root, "retention").stdout == "Removed nothing.\n"
