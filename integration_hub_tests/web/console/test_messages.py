"""Finding and mending messages."""

import json
from datetime import UTC, datetime, timedelta

import pytest
from hypothesis import given
from hypothesis import strategies as st

from integration_hub.flows.imports.actions import retry
from integration_hub.flows.imports.corrections import Editable
from integration_hub.storage.store import actions, payloads
from integration_hub.storage.store import messages as stored
from integration_hub.storage.store.message_log import Filter
from integration_hub.storage.store.schema.imports import message_payloads
from integration_hub_tests.cli.commands import ihub
from integration_hub_tests.orders import IMPORT, order, orders
from integration_hub_tests.web.console.helpers import console_of, crawl, parsed, rows_of, text_of, words

pytestmark = pytest.mark.slow


def found(client, **query):
    links = parsed(client.get("/messages", params=query)).xpath("//tbody//a/@href")
    return [int(link.rpartition("/")[2]) for link in links]


def log(hub):
    with hub.store() as connection:
        return [(each.by, each.action, each.message_id) for each in actions.search(connection, limit=999)][
            ::-1
        ]


def press(client, form, value):
    """Sends a form as a browser does when that button is pressed."""
    fields = [(name, text.replace("\n", "\r\n")) for name, text in form.form_values()]
    return client.post(form.action.removeprefix("/console"), data=dict(fields) | {"action": value})


def receive(hub, *texts):
    for text in texts:
        hub.drop(f"{len(hub.files('done')):03}.xml", text)
        hub.run()


def test_each_filter_finds_its_messages_on_both_databases(any_hub):
    hub = any_hub
    hub.change("hub", time_zone="Pacific/Auckland")
    hub.change("routes/orders", reference=["customer", "reference"])
    receive(
        hub,
        orders(order("PO-1"), order("2027/15", customer="C2"), order("WebShop-7", customer="McKay")),
        orders(order("PO-10", "BLOCKED", "Müller &amp; Söhne")),
        "<Orders><Order><ID>PO-77</ID>",
    )
    with hub.store() as connection:
        stored.change(connection, [1], received_at=datetime(2026, 3, 1, 11, 30, tzinfo=UTC), run_id="abc")
    with console_of(hub.root) as console, console.client() as client:
        for number in ("C1/PO-1", "PO-1", " po-1 ", "C2", "2027/15", "webshop-7", "MCKAY", "mckay/webshop-7"):
            assert found(client, number=number) == [1], number
        assert found(client, number="PO-77") == [3]  # It could not be read, so it has no reference.
        assert found(client, number="2026/15") == found(client, number="%") == []
        assert found(client, route="orders", partner="exchange") == [3, 2, 1]
        assert found(client, partner="erp") == found(client, route="stock") == []
        assert (found(client, status="open"), found(client, status="done")) == ([3, 2], [1])
        assert found(client, since="2026-03-02", until="2026-03-02") == found(client, run="abc") == [1]
        assert found(client, until="2026-03-01") == []
        assert found(client, status="parked", text="müller & söhne") == [2]


def test_pages_follow_each_other_and_a_bulk_action_spares_later_arrivals(hub, client):
    for number in range(120):
        hub.drop(f"{number:03}.xml", orders(order(f"PO-{number}", "BLOCKED")))
    hub.run()
    for query in ({"status": "open"}, {"text": "blocked"}):
        seen, page = [], parsed(client.get("/messages", params=query))
        while True:
            seen += map(int, page.xpath("//input[@name='id']/@value"))
            if not (older := page.xpath("//a[.='Older']/@href")):
                break
            page = parsed(client.get(older[0].removeprefix("/console")))
        assert seen == list(range(120, 0, -1))
    form = parsed(client.get("/messages?status=open")).xpath("//form[@data-bulk]")[0]
    form.inputs["all"].checked = True
    receive(hub, orders(order("LATE", "BLOCKED")))
    assert "120 messages cancelled" in text_of(press(client, form, "cancel"))
    assert found(client, status="open") == [121]
    assert sorted(log(hub)) == [("tester", "cancel", number) for number in range(1, 121)]


def test_a_group_is_acted_on_by_its_whole_cause(hub, client):
    receive(
        hub, *(orders(order(f"PO-{n}", total=total)) for n, total in enumerate(["x\ny", "x\ny", "x\nyz"]))
    )
    causes = parsed(client.get("/messages/causes"))
    assert [words(row[3]) for row in causes.xpath("//tbody/tr")] == ["2 messages", "1 message"]
    assert len(rows_of(client.get(causes.xpath("//tbody//a/@href")[0].removeprefix("/console")))) == 2
    press(client, causes.xpath("//tbody//form")[0], "cancel")
    assert [message.status for message in hub.messages()] == ["cancelled", "cancelled", "parked"]


def test_giving_up_on_a_parked_group_spares_those_that_are_back_in_line(hub, console, client):
    receive(hub, *(orders(order(f"PO-{n}", total="x")) for n in range(3)))
    retry(console.project, Filter([1]))
    (form,) = parsed(client.get("/messages/causes")).xpath("//tr[td/span='parked']//form")
    assert "2 messages cancelled" in text_of(press(client, form, "cancel"))
    assert [message.status for message in hub.messages()] == ["waiting", "cancelled", "cancelled"]


def test_a_corrected_message_never_comes_back(hub, client):
    receive(hub, orders(order("P0-1", "BLOCKED")))
    client.post("/messages/1/correct", files={"file": ("a.xml", orders(order("PO-1")))})
    hub.sql("drop table order_lines")
    hub.sql("create table order_lines (reference text, item text, quantity text)")
    answer = client.post("/messages/act", data={"action": "retry", "status": "cancelled", "all": 2})
    assert hub.sql("select reference from orders") == [("PO-1",)]
    assert "Nothing was retried" in text_of(answer)
    assert parsed(client.get("/messages/1")).xpath("//main//button") == []


def test_a_held_change_is_applied_and_the_page_says_by_whom(hub, client):
    receive(hub, orders(order("PO-1", "A")), orders(order("PO-1", "A", customer="C2")))
    assert ["changed", "customer", "C1", "C2"] in rows_of(client.get("/messages/2"))
    [change] = json.loads(ihub(hub.root, "messages", "show", 2, "--json").stdout)["changes"]
    assert (change["field"], change["before"], change["after"]) == ("customer", "C1", "C2")
    page = parsed(client.get("/messages/2"))
    assert page.xpath("//main//button/@value")[:3] == ["apply", "retry", "cancel"]
    assert "1 message put back in line" in text_of(press(client, page.xpath("//main//form")[0], "apply"))
    assert hub.sql("select customer from orders") == [("C2",)]
    assert "Applied by tester" in text_of(client.get("/messages/2"))
    assert "Nothing was applied" in text_of(client.post("/messages/act", data={"action": "apply", "id": 2}))


def test_an_overwrite_is_shown_and_applied_only_by_its_own_button(hub, client):
    hub.sql("insert into orders values ('1', 'BY HAND', '10.50')")
    hub.drop("a.xml", orders(order(1), order(2, "BLOCKED")))
    hub.run()
    response = client.get("/messages/1")
    assert "The plan overwrites ERP document 1." in text_of(response)
    assert ["changed", "customer", "BY HAND", "C1"] in rows_of(response)
    [form] = parsed(response).xpath("//form[button/@value='apply']")
    hub.sql("update orders set customer = 'EDITED'")
    hub.retry()
    assert "has another plan now" in press(client, form, "apply").text
    [form] = parsed(client.get("/messages/1")).xpath("//form[button/@value='apply']")
    press(client, form, "apply")
    assert hub.sql("select customer from orders") == [("C1",)]


def test_cancelling_a_cause_leaves_the_documents_of_other_causes(hub, client):
    hub.drop("a.xml", orders(order(1, total="x"), order(2, total="y")))
    hub.run()
    form = parsed(client.get("/messages/causes")).xpath("//tbody//form")[0]
    assert "1 document cancelled" in text_of(press(client, form, "cancel"))
    assert [outcome.status for outcome in hub.outcomes(1)] == ["cancelled", "parked"]


def test_an_unassigned_message_is_assigned_once_a_rule_claims_it(hub, client):
    rule = {"when": {"from": "/Orders/Order/Customer", "equals": "C2"}, "to": ["orders"]}
    inbox = {key: IMPORT[key] for key in ("direction", "object", "connection", "receive")}
    hub.define("routes/inbox", inbox | {"type": "dispatch", "format": "xml", "rules": [rule]})
    hub.change("routes/orders", receive=[], triggers=[])
    hub.drop("a.xml", orders(order("PO-1")))
    hub.run("inbox")
    page = parsed(client.get("/messages/1"))
    assert page.xpath("//main//button[@value='retry']/text()") == ["Assign again"]
    hub.change("routes/inbox", rules=[rule | {"when": rule["when"] | {"equals": "C1"}}])
    press(client, page.xpath("//main//form")[0], "retry")
    assert hub.orders() == [("PO-1", ["A"])]
    assert log(hub) == [("tester", "assign", 1)]
    assert "message 2 to orders done" in text_of(client.get("/messages/1"))


def test_a_correction_is_a_new_linked_message_in_the_payloads_own_encoding(hub, client):
    sent = '<?xml version="1.0" encoding="ISO-8859-1"?>\n' + orders(
        order("PO-1", "Öl"), order("PO-2", "BLOCKED")
    )
    (hub.exchange / "in/a.xml").write_bytes(sent.encode("latin-1"))
    hub.run()
    text = (
        parsed(client.get("/messages/1/correct"))
        .xpath("//textarea")[0]
        .text.lstrip("\n")
        .replace("\n", "\r\n")
    )
    assert "is the same" in text_of(client.post("/messages/1/correct", data={"text": text}), 400)
    assert "lacks '€'" in text_of(client.post("/messages/1/correct", data={"text": text + "€"}), 400)
    page = client.post("/messages/1/correct", data={"text": text.replace("BLOCKED", "Käse")})
    assert "correction of message 1 by tester" in text_of(page)
    assert hub.orders() == [("PO-1", ["Öl"]), ("PO-2", ["Käse"])]
    assert [message.status for message in hub.messages()] == ["cancelled", "done"]
    assert "Corrected as message 2" in text_of(client.get("/messages/1"))
    assert client.get("/messages/1/payload").content == sent.encode("latin-1")
    assert client.get("/messages/2/payload").content == sent.replace("BLOCKED", "Käse").encode("latin-1")
    again = client.post("/messages/1/correct", files={"file": ("b.xml", orders(order("PO-3")))})
    assert "Message 1 is cancelled" in text_of(again, 400)


@given(st.text("a\r\n\0é\ufeff", max_size=8), st.sampled_from(["utf-8", "utf-16", "utf-16-be"]))
def test_a_payload_is_editable_only_if_a_form_gives_it_back_unchanged(text, encoding):
    if editable := Editable.of(text.encode(encoding), encoding):
        through_form = editable.text.replace("\r\n", "\n").replace("\r", "\n").replace("\n", "\r\n")
        assert editable.edited(through_form) == text.encode(encoding)
    else:
        assert "\r" in text or "\0" in text


def test_an_upload_is_processed_once(hub, client):
    def upload(route):
        return client.post(
            "/messages/upload", data={"route": route}, files={"file": ("../a.xml", orders(order("PO-1")))}
        )

    page = text_of(upload("orders"))
    assert "Message 1 done" in page
    assert "total 10.50" in page
    assert "had arrived before" in text_of(upload("orders"))
    assert "no import route 'stock'" in text_of(upload("stock"), 400)
    assert (hub.orders(), hub.messages()[0].transport_id) == ([("PO-1", ["A"])], "a.xml")


def test_partners_text_stays_text_on_every_page_and_downloads_are_attachments(hub, client):
    marker = "<i id=planted>\"'"
    escaped = marker.replace("<", "&lt;")
    hub.drop(
        f"{marker}.xml",
        orders(order(escaped, escaped, total=escaped)) + f"<!-- </pre></textarea>{marker} -->",
    )
    hub.run()
    hub.sql("insert into stock values (:marker, '1')", {"marker": marker})
    with hub.open() as project:
        from integration_hub.flows.exports import run_export

        run_export(project, "stock")
    pages = crawl(client)
    assert {"/console/messages/1/correct", "/console/deliveries/1/payload"} <= pages.keys()
    for path, page in pages.items():
        assert "default-src 'none'" in page.headers["content-security-policy"]
        if path.endswith("payload"):
            assert page.headers["content-disposition"].startswith("attachment;")
            assert page.headers["content-type"] == "application/octet-stream"
        else:
            assert parsed(page).xpath("//*[@id='planted']") == [], path
    assert sum(marker in text_of(page) for path, page in pages.items() if "payload" not in path) > 4


def test_a_removed_payload_and_broken_definitions_leave_the_pages_usable(hub, client):
    receive(hub, orders(order("PO-1")))
    with hub.store() as connection:
        payloads.remove(connection, message_payloads, [1])
        stored.change(connection, [1], received_at=datetime.now(UTC) - timedelta(days=400))
    assert "was removed" in text_of(client.get("/messages/1"))
    assert found(client, text="PO-1") == []
    hub.change("routes/orders", mapping="absent")
    page = text_of(client.post("/messages/act", data={"action": "cancel"}))
    assert "there is no mapping 'absent'" in page
    assert "Select some messages" in page


def test_a_wrong_address_gets_a_plain_page(client):
    queries = ["since=soon", "until=9999-12-31", "status=gone", "number=%00", "before=x"]
    for path in ["/9", f"/{2**63}", *(f"?{query}" for query in queries)]:
        assert "did not work" in text_of(client.get(f"/messages{path}"), 400), path
