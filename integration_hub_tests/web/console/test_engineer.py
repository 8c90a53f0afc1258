"""An engineer's job in a browser, with the real Dagster behind the console."""

import re

import httpx
import pytest
from playwright.sync_api import expect

from integration_hub import read_dataset
from integration_hub_tests.cli.commands import eventually, running
from integration_hub_tests.projects import write_project
from integration_hub_tests.web.console.erps import boxes, click, drag, erp_project

pytestmark = pytest.mark.slow

SLOW = {"timeout": 150_000}


@pytest.mark.timeout(600)  # Dagster's processes start slowly on a loaded machine.
def test_an_engineer_adds_a_dataset_materializes_it_and_moves_its_box(tmp_path, page):
    with erp_project(tmp_path) as (erp, root):
        connection = erp.connection()
        connection["companies"] = {"north": connection["companies"]["north"]}
        with running(write_project(root, {"connections/erp": connection}), "dev") as printed:
            page.goto(re.search(r"The console is at (\S+)", printed)[1])
            page.get_by_role("link", name="Data model").click()
            assert boxes(page)["salesOrders"]["border"] == "dashed"
            model = page.url
            click(page, "salesOrders")
            expect(page.get_by_role("status")).to_contain_text("Dagster has reloaded", **SLOW)
            assert boxes(page)["salesOrders"]["border"] == "solid"

            click(page, "salesOrders")
            page.get_by_role("link", name="sales_orders").click()
            page.get_by_role("button", name="Materialize…").click(**SLOW)
            dialog = page.get_by_role("dialog")
            dialog.get_by_role("button", name="All", exact=True).click()
            with page.expect_response("**/graphql?op=LaunchPipelineExecution", **SLOW) as launched:
                dialog.get_by_role("button", name="Launch 1 run").click()
            run = launched.value.json()["data"]["launchPipelineExecution"]["run"]["id"]
            page.goto(model)
            assert eventually(lambda: outcome(launched.value.url, run)) == "SUCCESS"
            numbers = sorted(row["number"] for row in erp.rows("salesOrders", "north"))
            assert sorted(read_dataset("sales_orders", project=root)["number"]) == numbers != []

            before = boxes(page)["salesOrders"]
            drag(page, "salesOrders", before["x"] + 40, before["y"] + 200)
            moved = boxes(page)["salesOrders"]["place"]
            assert moved["y"] > before["place"]["y"] + 100
            page.reload()
            assert boxes(page)["salesOrders"]["place"] == moved


def outcome(api, run):
    query = {"query": f'{{ runOrError(runId: "{run}") {{ ... on Run {{ status endTime }} }} }}'}
    found = httpx.post(api, json=query, trust_env=False, timeout=120).json()["data"]["runOrError"]
    return found["endTime"] and found["status"]
