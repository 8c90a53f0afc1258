"""Sending messages and asking after them."""

import sqlite3
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from integration_hub.flows.imports import actions, run_import
from integration_hub.storage.store.message_log import Filter
from integration_hub.web.inbound.reasons import NOT_TAKEN
from integration_hub_tests.partners import ROUTE, add_partner, served, stored, web_order

pytestmark = pytest.mark.slow


def together(*calls):
    barrier = threading.Barrier(len(calls))

    def make(call):
        barrier.wait()
        return call()

    with ThreadPoolExecutor(len(calls)) as pool:
        return list(pool.map(make, calls))


def poster(client, endpoint, body, key=None):
    return lambda: client.post(endpoint, content=body, headers={"Idempotency-Key": key} if key else {})


def drain(hub, route="acme"):
    with hub.open() as project:
        run_import(project, route)


@pytest.fixture
def acme(hub):
    add_partner(hub, "acme")
    with served(hub) as client:
        yield client


def test_an_immediate_call_answers_with_the_outcome(hub, acme):
    body = b'{"order": "W-1", "total": 98765432109876.54, "lines": [{"item": "A"}]}'
    answer = acme.post("now", content=body)
    assert answer.status_code == 200
    assert answer.json() == {
        "message_id": 1,
        "status": "done",
        "status_url": f"{acme.url}/inbound/acme/messages/1",
        "redelivered": False,
        "reasons": [],
        "documents": [{"reference": "W-1", "status": "done", "reason": None, "erp_number": "W-1"}],
    }
    assert hub.sql("select reference, total from orders") == [("W-1", "98765432109876.54")]
    assert stored(hub) == {1: body}


@pytest.mark.parametrize(
    ("body", "reason"),
    [(web_order("W-1", total="lots"), "lots"), (b"{\xff", "line 1")],
)
def test_bad_data_is_kept_and_answered_with_its_reason(hub, acme, body, reason):
    answer = acme.post("now", content=body)
    assert (answer.status_code, answer.json()["status"]) == (422, "parked")
    assert reason in answer.json()["reasons"][0]
    assert (hub.orders(), stored(hub)) == ([], {1: body})


def test_a_partner_is_told_what_it_can_mend_and_nothing_of_the_erp(any_hub):
    any_hub.sql("create table our_items (theirs text, ours text)")
    any_hub.sql("insert into our_items values ('A', 'A'), ('BLOCKED', 'BLOCKED')")
    lookup = {"table": "our_items", "match": "theirs", "take": "ours"}
    add_partner(any_hub, "acme", route={"lookups": {"lines.item": lookup}})
    bodies = {
        web_order("W-1", "BLOCKED"): NOT_TAKEN,
        web_order("W" * 21): f"The value '{'W' * 21}' has 21 characters, and the column holds 20.",
        web_order("W-2", "Z"): "no entry for item 'Z'",
    }
    with served(any_hub) as acme:
        for body, reason in bodies.items():
            report = acme.post("now", content=body).json()
            assert report["reasons"] == [report["documents"][0]["reason"]] == [reason]
            assert acme.get(report["status_url"]).json()["reasons"] == [reason]
    assert "Connection 'erp'" in any_hub.messages()[0].reason


@pytest.mark.parametrize(
    ("statement", "expected"),
    [
        ("raise DataError('We deliver only to Europe.')", "We deliver only to Europe."),
        ("raise KeyError('x')", NOT_TAKEN),
        ("return {'reference': 1.5}", NOT_TAKEN),
        (
            "return {'reference': 'X' * 21}",
            "The value 'XXXXXXXXXXXXXXXXXXXXX' has 21 characters, and the column holds 20.",
        ),
        ("context.connection('erp').table('orders').fit({'total': b''})", "The value b'' is not text."),
        ("write(context)", NOT_TAKEN),
        ("try: write(context)\n    except DataError as error: raise DataError(f'No: {error}')", NOT_TAKEN),
        ("return {'reference': 'W', 'lines': [{'item': 'BLOCKED'}]}", NOT_TAKEN),
    ],
)
def test_a_partner_reads_only_reasons_whose_code_is_visible(hub, statement, expected):
    code = f"""
from integration_hub import DataError

def write(context):
    with context.connection('erp').transaction() as connection:
        connection.exec_driver_sql("insert into order_lines (item) values ('BLOCKED')")

def read(context):
    {statement}
"""
    hub.define("code/shop.py", code)
    endpoint = {"endpoint": "now", "processing": "immediate"}
    add_partner(hub, "acme", route={"receive": [endpoint], "mapping": [], "handler": "shop:read"})
    with served(hub) as acme:
        response = acme.post("now", content=b"{}")
    assert (response.status_code, response.json()["reasons"]) == (422, [expected])


def test_stopping_waits_for_a_write_that_outlasted_its_call(hub):
    add_partner(hub, "acme", route={"receive": [{"endpoint": "now", "processing": "immediate", "wait": 0.5}]})
    blocker = sqlite3.connect(hub.root / "erp.db", isolation_level=None, check_same_thread=False)
    with served(hub) as acme:
        blocker.execute("begin exclusive")
        assert acme.post("now", content=web_order("W-1")).status_code == 202
        threading.Timer(1, blocker.close).start()
    assert [message.status for message in hub.messages()] == ["done"]


def test_a_parked_message_is_tried_again_when_it_is_sent_again(hub, acme):
    hub.sql("create trigger closed before insert on orders begin select raise(abort, 'closed'); end")
    send = poster(acme, "now", web_order("W-1"), "k")
    assert send().status_code == 422
    hub.sql("drop trigger closed")
    answer = send()
    assert (answer.status_code, answer.json()["message_id"]) == (200, 1)
    assert hub.orders() == [("W-1", ["A"])]


def test_a_held_change_leaves_the_outcome_open(hub, acme):
    acme.post("now", content=web_order("W-1"))
    answer = acme.post("now", content=web_order("W-1", "B"))
    assert (answer.status_code, answer.json()["status"]) == (202, "held")
    assert answer.json()["documents"][0]["erp_number"] is None
    assert hub.orders() == [("W-1", ["A"])]


def test_a_background_call_is_stored_and_its_status_url_follows_it(hub, acme):
    answer = acme.post("later", content=web_order("W-1"))
    assert (answer.status_code, answer.json()["status"]) == (202, "waiting")
    assert acme.get(answer.headers["Location"]).json() == answer.json()
    assert hub.orders() == []
    drain(hub)
    assert acme.get(answer.json()["status_url"]).json()["documents"][0]["status"] == "done"
    again = acme.post("later", content=web_order("W-1"))
    assert (again.status_code, again.json()["status"], again.json()["redelivered"]) == (202, "done", True)
    assert hub.orders() == [("W-1", ["A"])]


def test_each_of_many_background_calls_gets_its_own_verdict(hub, acme):
    bodies = [web_order(f"W-{n}", total=f"bad{n}." if n % 3 == 0 else "1") for n in range(30)]
    answers = together(*(poster(acme, "later", body) for body in bodies))
    for n, answer in enumerate(answers):
        assert answer.status_code == (422 if n % 3 == 0 else 202)
        assert n % 3 or f"bad{n}." in answer.json()["reasons"][0]
    accepted = [(answer.json().get("message_id"), body) for answer, body in zip(answers, bodies, strict=True)]
    assert stored(hub) == {key: body for key, body in accepted if key}


@pytest.mark.parametrize("endpoint", ["now", "later"])
def test_an_empty_body_is_refused(hub, acme, endpoint):
    answer = acme.post(endpoint)
    assert (answer.status_code, answer.json()["reasons"], stored(hub)) == (422, ["The body is empty."], {})


def test_what_was_accepted_stays_accepted_under_a_stricter_mapping(hub):
    add_partner(hub, "acme")
    with served(hub) as acme:
        assert acme.post("later", content=web_order("W-1")).status_code == 202
    path = hub.root / "definitions/mappings/web_order.yaml"
    path.write_text(path.read_text().replace("item: item", "item: {from: item, type: integer}"))
    with served(hub) as acme:
        assert acme.post("later", content=web_order("W-1")).json()["message_id"] == 1
        assert acme.post("later", content=web_order("W-2")).status_code == 422


def test_the_same_webhook_twice_at_once_and_then_an_older_version(any_hub):
    add_partner(any_hub, "acme", route={"version": "version", "on_change": "update"})
    body = web_order("W-1001", "NEW", version=2)
    with served(any_hub) as one, served(any_hub) as other:
        answers = together(*(poster(server, "now", body) for server in (one, other, one, other)))
        stale = one.post("now", content=web_order("W-1001", "OLD", version=1))
    assert {(answer.status_code, answer.json()["message_id"]) for answer in answers} == {(200, 1)}
    assert sorted(answer.json()["redelivered"] for answer in answers) == [False, True, True, True]
    assert (stale.status_code, stale.json()["status"]) == (200, "skipped")
    assert any_hub.orders() == [("W-1001", ["NEW"])]


@pytest.mark.parametrize(("headers", "message_id"), [({}, 2), ({"Idempotency-Key": "k"}, 1)])
def test_a_cancelled_call_is_processed_again_unless_it_repeats_its_key(hub, acme, headers, message_id):
    acme.post("later", content=web_order("W-1"), headers=headers)
    with hub.open() as project:
        actions.cancel(project, Filter(ids=[1]))
    response = acme.post("later", content=web_order("W-1"), headers=headers)
    assert response.json()["message_id"] == message_id


def test_without_a_key_a_b_a_ends_at_a_and_with_one_a_late_repeat_changes_nothing(hub):
    add_partner(hub, "acme", route={"on_change": "update"})
    with served(hub) as acme:
        for item in "ABA":
            poster(acme, "now", web_order("W-1", item))()
            poster(acme, "now", web_order("W-2", item), key=item)()
    assert hub.orders() == [("W-1", ["A"]), ("W-2", ["B"])]


def test_a_key_belongs_to_one_body_even_when_servers_race(any_hub):
    add_partner(any_hub, "acme")
    winners = {}
    with served(any_hub) as one, served(any_hub) as other:
        for key in map(str, range(12)):
            bodies = [web_order(f"W-{key}", item) for item in "ABCD"]
            answers = together(
                *(poster((one, other)[n % 2], "later", body, key) for n, body in enumerate(bodies))
            )
            codes = [answer.status_code for answer in answers]
            assert sorted(codes) == [202, 409, 409, 409]
            winners[answers[codes.index(202)].json()["message_id"]] = bodies[codes.index(202)]
    assert stored(any_hub) == winners


@pytest.mark.parametrize("keys", [[b""], [b"k" * 256], ["ü".encode()], [b"a", b"b"]])
def test_an_unusable_key_is_refused_and_not_ignored(hub, acme, keys):
    answer = acme.post("later", content=web_order("W-1"), headers=[(b"Idempotency-Key", key) for key in keys])
    assert (answer.status_code, stored(hub)) == (400, {})


def test_a_setup_error_is_logged_but_not_shown_and_the_message_lands_later(hub, acme, caplog):
    hub.sql("alter table orders rename to away")
    answer = acme.post("now", content=web_order("W-1"))
    assert (answer.status_code, answer.json()["status"], answer.json()["reasons"]) == (202, "waiting", [])
    assert "orders" in caplog.text
    assert "orders" not in answer.text + acme.get("messages/1").text
    hub.sql("alter table away rename to orders")
    drain(hub)
    assert hub.orders() == [("W-1", ["A"])]


def test_a_slow_erp_gets_202_in_time_and_holds_up_no_background_call(hub):
    receive = [{"endpoint": "now", "processing": "immediate", "wait": 0.3}, {"endpoint": "later"}]
    add_partner(hub, "acme", route={"receive": receive})
    with served(hub) as acme:
        blocker = sqlite3.connect(hub.root / "erp.db", isolation_level=None)
        blocker.execute("begin exclusive")
        answers = [acme.post(name, content=web_order(name)) for name in ("now", "later")]
        blocker.close()
    assert [(answer.status_code, answer.json()["status"]) for answer in answers] == [(202, "waiting")] * 2
    drain(hub)
    assert hub.orders() == [("later", ["A"]), ("now", ["A"])]


def test_a_store_that_fails_gives_503_and_no_detail(hub, acme):
    with hub.store() as connection:
        connection.exec_driver_sql("alter table message_payloads rename to away")
    answer = acme.post("later", content=web_order("W-1"))
    assert (answer.status_code, answer.headers["Retry-After"]) == (503, "5")
    assert "payloads" not in answer.text
    with hub.store() as connection:
        connection.exec_driver_sql("alter table away rename to message_payloads")
    assert acme.post("later", content=web_order("W-1")).json()["redelivered"] is False


def test_a_dispatched_message_reports_what_its_targets_did(hub):
    add_partner(hub, "acme", route={"receive": [], "triggers": []})
    front = {key: ROUTE[key] for key in ("direction", "triggers")} | {
        "type": "dispatch",
        "connection": "acme",
        "receive": [{"endpoint": "all", "processing": "immediate", "company": "north"}],
        "format": "json",
        "rules": [{"when": {"from": "/version", "equals": "1"}, "to": ["acme"]}],
    }
    hub.define("routes/front", front)
    with served(hub) as acme:
        taken = acme.post("all", content=web_order("W-1"))
        stray = acme.post("all", content=web_order("W-2", version=2))
    assert (taken.status_code, [one["reference"] for one in taken.json()["documents"]]) == (200, ["W-1"])
    assert (stray.status_code, stray.json()["status"]) == (202, "unassigned")
    with hub.store() as connection:
        assert connection.exec_driver_sql("select distinct partner, company from messages").all() == [
            ("acme", "north")
        ]


def test_a_call_is_not_refused_by_a_test_on_a_message_that_does_not_exist_yet(hub):
    add_partner(hub, "acme")
    hub.change("mappings/web_order", when={"from": "$message.partner", "equals": "acme"})
    with served(hub) as acme:
        codes = [acme.post("later", content=body).status_code for body in (web_order("W-1"), b"{")]
    hub.run("acme")
    assert (codes, hub.orders()) == ([202, 422], [("W-1", ["A"])])
