"""The examples of daily operations."""

import json
import os
from datetime import UTC, datetime, timedelta

import httpx
import pytest
import yaml

from integration_hub.config.hub import HubFile
from integration_hub.flows.imports import actions
from integration_hub.operations.alerts import current, evaluate
from integration_hub.web.server import serving
from integration_hub_tests.connectors.http.scripted import Scripted
from integration_hub_tests.manual.demo import paste
from integration_hub_tests.manual.examples import example
from integration_hub_tests.manual.terminal import shell
from integration_hub_tests.operations.listeners import mail_server

pytestmark = pytest.mark.slow


def look(demo, *later):
    for each in later:
        with demo.open() as project:
            evaluate(project, datetime.now(UTC) + each)


@example("operations.md#alerts")
def test_channels(folder, blocks):
    [settings] = blocks
    paste(folder, "hub", settings)
    with Scripted() as chat, mail_server() as (port, mails):
        os.environ.update(TEAMS_WEBHOOK=f"{chat.origin}/teams", SLACK_WEBHOOK=f"{chat.origin}/slack")
        local = {"host": "127.0.0.1", "port": port, "security": "none"}
        channels = yaml.safe_load(settings)["alerts"]["channels"]
        channels["mail"] = {key: channels["mail"][key] for key in ("type", "from", "to")} | local
        paste(folder, "hub", yaml.safe_dump({"alerts": {"channels": channels}}))
        shell("ihub alerts test")
    assert sorted(request.path for request in chat.requests) == ["/slack", "/teams"]
    assert [recipients for recipients, _ in mails] == [["operations@example.com"]]


@example("operations.md#channels")
def test_what_a_webhook_is_sent(demo, blocks):
    [shown] = map(json.loads, blocks)
    with Scripted() as hook:
        os.environ["HOOK"] = hook.origin
        demo.paste("hub", "alerts: {channels: {mine: {type: webhook, url: {env: HOOK}, kinds: open}}}\n")
        demo.drop("order.xml", b"<Order>")
        demo.run("customer_orders")
        look(demo, timedelta(), timedelta(seconds=75))
    [sent] = [json.loads(request.body) for request in hook.requests]
    [notice], [expected] = sent["notices"], shown["notices"]
    assert notice["text"].startswith(expected["text"].removesuffix("..."))
    notice.update({key: expected[key] for key in ("text", "since", "at") if notice[key]})
    assert sent == shown


@example("operations.md#expectations")
def test_expectations(demo, blocks):
    route, dataset = blocks
    demo.edit("routes/customer_orders", route)
    demo.edit("datasets/customers", dataset)
    look(demo, timedelta())
    with demo.open() as project:
        causes = current(project, datetime.now(UTC) + timedelta(days=7))
    silent = [cause.subject for cause in causes if cause.kind == "silence" and "customer" in cause.subject]
    assert sorted(silent) == ["dataset customers, north", "route customer_orders"]


@example("operations.md#health-and-metrics")
def test_a_key_for_monitors(folder, blocks):
    [settings] = blocks
    monitor = httpx.Client(headers={"X-Forwarded-For": "192.0.2.1"}, trust_env=False)
    with paste(folder, "hub", settings) as project, serving(project, 0) as server, monitor:
        codes = [
            monitor.get(f"{server.url}/metrics", headers={"Authorization": f"Bearer {key}"}).status_code
            for key in (os.environ["MONITOR_KEY"], "another")
        ]
    assert codes == [200, 401]


@example("operations.md#retention")
def test_the_defaults_of_retention(folder, blocks):
    [settings] = blocks
    assert paste(folder, "hub", settings).settings(HubFile).retention == HubFile().retention


@example("operations.md#erasing")
def test_erasing(demo, blocks):
    [script] = blocks
    with demo.open() as project:
        for number, email in (("C-1", "buyer@example.com"), ("PO-77", "other@example.com")):
            content = json.dumps({"number": number, "email": email}).encode()
            actions.upload(project, "shop_complaints", demo.root / number, content=content)
    demo.run("shop_complaints")
    shell(script, typed="y\n")
    listings = shell("ihub messages list --contains example.com --json")
    assert [message["id"] for message in json.loads(*listings)] == [2]
