"""What the scripts of the data model and the catalogue do, in a browser."""

from itertools import combinations

import pytest
from playwright.sync_api import expect

from integration_hub_tests.web.console.erps import GRAPH, Published, boxes, click, drag, erp_console, point_at

pytestmark = pytest.mark.slow

MARKUP = "<img src=x onerror=alert(1)>"


def places(page):
    return {name: box["place"] for name, box in boxes(page).items()}


def overlaps(drawn):
    return [
        (a["name"], b["name"])
        for a, b in combinations(drawn.values(), 2)
        if abs(a["x"] - b["x"]) < (a["width"] + b["width"]) / 2 and abs(a["y"] - b["y"]) < a["height"]
    ]


def test_the_real_business_central_model_and_a_far_larger_one_can_be_read(tmp_path, samples, page):
    with erp_console(tmp_path, Published) as (erp, console):
        erp.document = (samples / "odata/bc-api-v2.metadata.xml").read_bytes()
        page.goto(console.link())
        page.goto(f"{console.url}/console/model")
        drawn, frame = boxes(page), page.locator("#graph").bounding_box()
        assert (len(drawn), overlaps(drawn)) == (87, [])
        for box in drawn.values():
            assert box["font"] >= 11
            assert box["width"] / 2 <= box["x"] - frame["x"] <= frame["width"] - box["width"] / 2
            assert 0 < box["y"] - frame["y"] < frame["height"]

        point_at(page, "salesOrders")
        lit = {name: set(box["classes"]) - {"box"} for name, box in boxes(page).items()}
        assert [lit[name] for name in ("customers", "salesOrderLines", "vendors")] == [
            {"in"},
            {"out"},
            {"dim"},
        ]
        assert "customers" in page.evaluate(
            f"{GRAPH}.edges('.in').map((line) => line.source().data('label'))"
        )
        expect(page.locator("#details")).to_contain_text("customerId → id")

        click(page, "salesOrderLines")  # Lines come with their header.
        expect(page.get_by_role("status")).to_contain_text("sales_orders.yaml", timeout=60_000)
        solid = {name for name, box in boxes(page).items() if box["border"] == "solid"}
        assert solid == {"salesOrders", "salesOrderLines"}

        page.get_by_label("Find an entity set").fill("CURRENCIES")
        page.keyboard.press("Enter")
        assert {"currencies", "customers"} <= set(boxes(page)) <= set(drawn) - {"employees"}

        erp.document = chain_of(3000)
        page.request.post(f"{console.url}/console/catalogue/read", headers={"Origin": console.url})
        page.reload()
        assert boxes(page) == {}
        expect(page.locator("#count")).to_contain_text("0 of 3000")
        page.get_by_label("Find an entity set").fill("set2500")
        page.keyboard.press("Enter")
        assert set(boxes(page)) == {"set2499", "set2500", "set2501"}


def chain_of(count):
    """`$metadata` in which each entity set refers to the one before it."""
    types = "".join(
        f'<EntityType Name="t{n}"><Key><PropertyRef Name="id"/></Key><Property Name="id" Type="Edm.Guid"/>'
        f'<Property Name="other" Type="Edm.Guid"/><NavigationProperty Name="to" Type="N.t{max(n - 1, 0)}">'
        '<ReferentialConstraint Property="other" ReferencedProperty="id"/></NavigationProperty></EntityType>'
        for n in range(count)
    )
    sets = "".join(f'<EntitySet Name="set{n}" EntityType="N.t{n}"/>' for n in range(count))
    return (
        '<Edmx Version="4.0" xmlns="http://docs.oasis-open.org/odata/ns/edmx"><DataServices>'
        f'<Schema Namespace="N" xmlns="http://docs.oasis-open.org/odata/ns/edm">{types}'
        f'<EntityContainer Name="C">{sets}</EntityContainer></Schema></DataServices></Edmx>'
    ).encode()


def test_filters_dragging_and_dialogs(tmp_path, page):
    page.on("dialog", lambda question: question.accept())
    with erp_console(tmp_path) as (erp, console):
        with erp.setup() as state:
            state["texts"]["items"] = MARKUP
        page.goto(console.link())
        page.goto(f"{console.url}/console/model")
        first = places(page)
        point_at(page, "items")
        expect(page.locator("#details")).to_contain_text(MARKUP)
        page.get_by_label("Category").select_option("Master Data")
        assert places(page) == {name: first[name] for name in ("customers", "items")}
        page.get_by_label("Category").select_option("")

        target = boxes(page)["salesOrders"]
        drag(page, "stock", target["x"], target["y"])
        assert places(page)["stock"] != first["stock"]
        assert overlaps(boxes(page)) == []
        assert not (console.project.root / "definitions/datasets").exists()  # A drag is no click.
        page.get_by_role("button", name="Reset layout").click()
        page.get_by_text("The layout is reset").wait_for()
        assert places(page) == first

        page.get_by_role("link", name="Catalogue").click()
        page.get_by_role("link", name="Custom endpoints").click()
        page.get_by_role("link", name="New custom endpoint").click()
        page.get_by_label("Business Central table").fill("Items")
        page.get_by_label("camelCase").fill("My articles")
        page.get_by_role("button", name="Create").click()
        page.get_by_role("dialog").get_by_text("is not camelCase").wait_for()
        page.get_by_label("camelCase").fill("articles")
        page.get_by_role("button", name="Create").click()
        page.get_by_label("Display Name").check()
        page.get_by_role("button", name="Add columns").click()
        page.get_by_text("Mapped: 2 of 50").wait_for()
        page.keyboard.press("Escape")
        page.get_by_role("button", name="Assign articles").wait_for()
        page.get_by_label("Search").fill("artic")
        expect(page.locator("tbody tr")).to_have_count(1, timeout=60_000)
        page.get_by_role("button", name="Preview articles").click()
        page.get_by_role("dialog").get_by_role("columnheader", name="displayName").wait_for()
        page.get_by_role("link", name="Close").click()
        page.get_by_role("button", name="Assign articles").click()
        page.get_by_text("Wrote definitions/datasets/articles.yaml").wait_for()
        expect(page.get_by_text("No entity set matches")).to_be_visible()
