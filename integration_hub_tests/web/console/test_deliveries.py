"""The export log, and what an operator does with deliveries."""

import os

import pytest

from integration_hub.config.console import DAGSTER_VARIABLE
from integration_hub.flows.exports import run_export
from integration_hub.orchestration.instance import execute
from integration_hub.orchestration.routes import route_flow
from integration_hub_tests.orders import EXPORT
from integration_hub_tests.web.console.helpers import parsed, rows_of, text_of

pytestmark = pytest.mark.slow


def export(hub, rows):
    hub.stock(rows)
    with hub.open() as project:
        run_export(project, "stock")


def test_a_held_delivery_is_released_and_sent_again_byte_for_byte(hub, client):
    export(hub, 200)
    export(hub, 3)
    assert [row[4:6] for row in rows_of(client.get("/deliveries"))] == [["held", "3"], ["delivered", "200"]]
    assert [row[3] for row in rows_of(client.get("/deliveries/log"))] == ["warning", "done"]
    assert "1 held" in text_of(client.get("/"))
    assert "Only a held one" in text_of(client.post("/deliveries/1/release"))
    held = client.get("/deliveries/2/payload").content
    assert "3 lines, delivered" in text_of(client.post("/deliveries/2/release"))
    (sent,) = [path for path in (hub.exchange / "out").iterdir() if path.read_bytes() == held]
    sent.unlink()
    client.post("/deliveries/2/resend")
    assert sent.read_bytes() == held
    page = text_of(client.get("/deliveries/2"))
    assert "Sent again as delivery 3 by tester" in page
    assert "Released by tester" in page


def test_a_held_increment_is_dismissed(hub, client):
    hub.change("routes/stock", incremental={"key": "item"})
    export(hub, 12)
    hub.sql("update stock set quantity = '99'")
    with hub.open() as project:
        run_export(project, "stock")
    assert "It would resend most of the history" in text_of(client.get("/deliveries/2"))
    assert "12 lines, baseline" in text_of(client.post("/deliveries/2/dismiss"))
    assert "Dismissed by tester" in text_of(client.get("/deliveries/2"))
    assert len(hub.files("out")) == 1


def test_an_open_delivery_says_why_it_has_not_gone(hub, client):
    hub.stock(1)
    (hub.exchange / "out").touch()
    with hub.open() as project:
        ended = execute(project, route_flow(project, "stock"), {})
    assert (ended.status, ended.summary in text_of(client.get("/deliveries/1"))) == ("error", True)


def test_a_key_finds_its_delivery(hub, client):
    hub.change("routes/stock", incremental={"key": ["item"]})
    export(hub, 2)
    export(hub, 3)
    assert [row[0] for row in rows_of(client.get("/deliveries?key=I0002"))] == ["2"]
    assert [row[1] for row in rows_of(client.get("/deliveries/1"))] == ["I0000", "I0001"]


def test_a_test_run_takes_parameters_and_sends_nothing(hub, client):
    sql = "select item from stock where length(item) > :least and item >= :first"
    hub.change("routes/stock", erp=EXPORT["erp"] | {"sql": sql, "parameters": {"first": "I0001", "least": 0}})
    hub.stock(3)
    preview = parsed(client.post("/deliveries/test", data={"route": "stock", "parameter:first": ""}))
    assert preview.findtext(".//pre").split() == ["item", "I0001", "I0002"]
    file = client.post(
        "/deliveries/test", data={"route": "stock", "parameter:first": "I0002", "download": "yes"}
    )
    assert (file.text.split(), file.headers["content-disposition"][:10]) == (["item", "I0002"], "attachment")
    wrong = client.post("/deliveries/test", data={"route": "stock", "parameter:least": "many"})
    assert "least takes a value like 0" in text_of(wrong)
    assert (hub.files("out"), rows_of(client.get("/deliveries"))) == ([], [])


@pytest.fixture
def absent_dagster(console, monkeypatch):
    monkeypatch.setitem(os.environ, DAGSTER_VARIABLE, console.url)  # It answers, and is no Dagster.


def test_an_action_that_dagster_does_not_take_says_so_and_changes_nothing(hub, client, absent_dagster):
    export(hub, 2)
    assert "Check dagster_api" in text_of(client.post("/deliveries/1/resend"))
    assert len(rows_of(client.get("/deliveries"))) == 1
