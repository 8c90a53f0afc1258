"""A clerk's job in a browser, with the real Dagster behind the console."""

import re

import pytest
from playwright.sync_api import expect

from integration_hub_tests.cli.commands import running
from integration_hub_tests.orders import MAPPING, order, orders

pytestmark = pytest.mark.slow

SLOW = {"timeout": 150_000}


def test_a_clerk_finds_an_order_sees_why_it_failed_and_retries_its_group(hub, page):
    table = hub.root / "definitions/lookups/items.csv"
    table.parent.mkdir(exist_ok=True)
    table.write_text("theirs,ours\nA,ERP-A\n")
    hub.define("mappings/order", MAPPING.replace("item: Item", "item: {from: Item, lookup: items}"))
    for number, item in enumerate(["A", "NEW", "NEW", "NEWER"], 1):
        hub.drop(f"{number}.xml", orders(order(f"PO-{number}", item)))
    hub.run()
    with running(hub.root, "dev") as printed:
        page.goto(re.search(r"The console is at (\S+)", printed)[1])
        expect(page.get_by_role("link", name="3 parked")).to_be_visible()
        page.get_by_role("link", name="Messages", exact=True).click()
        page.get_by_label("Reference or ERP number").fill("po-2")
        page.keyboard.press("Enter")
        expect(page.locator("tbody tr")).to_have_count(1)
        page.get_by_role("link", name="2.xml").click()
        expect(page.locator(".banner.parked")).to_contain_text(re.compile("NEW.*items"))

        table.write_text("theirs,ours\nA,ERP-A\nNEW,ERP-N\n")
        page.get_by_role("link", name="Others like it").click()
        page.get_by_role("row", name="2 messages").get_by_role("button", name="Retry").click()
        expect(page.get_by_role("status")).to_contain_text("2 messages put back in line", **SLOW)
        expect(page.locator("tbody tr")).to_have_count(1, **SLOW)
        page.goto(page.url.partition("/causes")[0] + "/2")
        expect(page.locator("h1 + .badge")).to_have_text("done", **SLOW)
        expect(page.locator(".history")).to_contain_text("Retried by")
        assert hub.orders() == [("PO-1", ["ERP-A"]), ("PO-2", ["ERP-N"]), ("PO-3", ["ERP-N"])]

        # To the run in Dagster, and from its metadata back to its messages.
        page.locator("dd a.code").click()
        back = page.locator("a[href*='/console/messages?run=']").first
        expect(back).to_be_attached(**SLOW)
        page.goto(back.get_attribute("href"))
        expect(page.locator("tbody tr")).to_have_count(2)
