from itertools import count

import pytest

from integration_hub.flows.imports import actions, find_work
from integration_hub.storage.store.message_log import Filter
from integration_hub_tests import crashes
from integration_hub_tests.orders import IMPORT, order, orders

RULES = [
    {"when": {"from": "Order/Customer", "equals": "both"}, "to": ["orders", "copies"]},
    {"when": {"from": "$message.id", "starts_with": "copy"}, "to": "copies"},
    {"when": {"from": "/Orders/Order/Total", "above": 5}, "to": "orders"},
]


@pytest.fixture
def hub(hub):
    hub.sql("create table copies (reference text, customer text, total text)")
    hub.change("routes/orders", receive=[], triggers=[])
    copies = {"connection": "erp", "table": "copies", "omit": "lines"}
    hub.define("routes/copies", IMPORT | {"receive": [], "triggers": [], "erp": copies})
    route = {
        "direction": "import",
        "type": "dispatch",
        "connection": "exchange",
        "format": "xml",
        "rules": RULES,
    }
    hub.define("routes/inbox", route | {"receive": IMPORT["receive"][0] | {"company": "north"}})
    return hub


def test_the_first_rule_that_holds_hands_the_message_on(hub):
    files = {
        "both.xml": orders(order(1, customer="both", total="not a number")),
        "copy.xml": orders(order(2)),
        "large.xml": orders(order(3)),
        "small.xml": orders(order(4, total="1")),
        "unclear.xml": orders(order(5, total="many")),
        "wrong.xml": "<Orders>",
    }
    for age, (name, text) in enumerate(files.items()):
        hub.drop(name, text, age=60 - age)
    assert hub.run("inbox").messages == {"dispatched": 3, "unassigned": 1, "parked": 2}
    assert [(m.route, m.transport_id, m.partner, m.company) for m in hub.messages(statuses=["waiting"])] == [
        (route, name, "exchange", "north")
        for route, name in [
            ("orders", "both.xml"),
            ("copies", "both.xml"),
            ("copies", "copy.xml"),
            ("orders", "large.xml"),
        ]
    ]
    with hub.open() as project:
        assert list(find_work(project, ["copies", "inbox"])) == [("copies", False)]
        explained = "\n".join(actions.explain(project, 9))
    assert "handed to copies by rule 2 of inbox" in explained
    assert [line.rpartition(": ")[2] for line in explained.splitlines()[-3:]] == [
        "does not hold",
        "holds, and wins",
        "holds, but rule 2 comes first",
    ]
    hub.run("orders")
    assert hub.orders() == [("3", ["A"])]

    hub.change("routes/inbox", rules=[*RULES, {"to": "copies"}])
    assert hub.retry("inbox").messages == {"dispatched": 1, "parked": 2}


def test_rules_on_properties_alone_need_no_readable_payload(hub):
    hub.change("routes/inbox", format=None, rules=RULES[1:2])
    hub.drop("copy.xml", "\0 anything")
    assert hub.run("inbox").messages == {"dispatched": 1}


def test_rows_that_meet_different_rules_are_not_guessed_at(hub):
    hub.change(
        "routes/inbox", format="csv", rules=[{"when": {"from": "kind", "equals": "a"}, "to": "orders"}]
    )
    hub.drop("same.xml", "kind;n\na;1\nA;2\n", age=9)
    hub.drop("mixed.xml", "kind;n\na;1\nb;2\n")
    hub.run("inbox")
    assert [message.status for message in hub.messages(route="inbox")] == ["dispatched", "parked"]


@pytest.mark.slow
def test_a_kill_at_any_step_hands_on_once(hub):
    for step in count(1):
        hub.drop(f"{step}.xml", orders(order(step, customer="both")))
        killed = crashes.killed_at(step, hub.root, "inbox")
        hub.run("inbox")
        assert len(hub.messages(route="orders")) == len(hub.messages(route="copies")) == step
        if not killed:
            break
    assert step > 10


def test_a_payload_without_records_stays_visible(hub):
    hub.change(
        "routes/inbox", format="csv", rules=[{"when": {"from": "kind", "equals": "a"}, "to": "orders"}]
    )
    hub.drop("a.xml", "kind\n")
    assert hub.run("inbox").open_messages == 1


def test_a_file_that_is_sent_again_retries_what_its_target_parked(hub):
    hub.drop("a.xml", orders(order(1, "BLOCKED")), age=9)
    hub.run("inbox")
    assert hub.run().messages == {"parked": 1}
    hub.drop("a.xml", orders(order(1, "BLOCKED")))
    hub.run("inbox")
    hub.run()
    assert [message.attempts for message in hub.messages()] == [1, 2]


def test_cancelling_a_dispatched_message_cancels_what_was_made_of_it(hub):
    hub.drop("a.xml", orders(order(1, customer="both")))
    hub.run("inbox")
    with hub.open() as project:
        assert actions.cancel(project, Filter([1])).message_count == 2
    assert [message.status for message in hub.messages()] == ["dispatched", "cancelled", "cancelled"]
