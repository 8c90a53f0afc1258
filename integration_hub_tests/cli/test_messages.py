import json
from datetime import UTC, datetime, timedelta, timezone

import dagster as dg
import pytest
from typer.testing import CliRunner

from integration_hub.cli.main import app
from integration_hub.errors import SetupError
from integration_hub.orchestration import build_definitions
from integration_hub_tests.orders import IMPORT, MAPPING, order, orders

pytestmark = pytest.mark.slow

WITH_LOOKUP = MAPPING.replace("item: Item", "item: {from: Item, lookup: items}")


@pytest.fixture
def ihub(hub, monkeypatch):
    """In this process, which spares each call its start-up."""
    monkeypatch.chdir(hub.root)
    monkeypatch.delenv("DAGSTER_HOME", raising=False)

    def call(line, code=0):
        result = CliRunner().invoke(app, line, catch_exceptions=False)
        assert result.exit_code == code, result.output
        return json.loads(result.stdout) if "--json" in line or "--staged" in line else result.stdout

    return call


@pytest.fixture(autouse=True)
def three_messages(hub):
    hub.define("lookups/items.csv", "theirs,ours\nA,1000\n")
    hub.define("mappings/order", WITH_LOOKUP)
    for age, (name, text) in enumerate(
        {
            "a.xml": orders(order(1), order(2, "X"), order(3, "X")),
            "b.xml": orders(order(4, "Y", customer="Café")),
            "c.xml": orders(order(5)),
        }.items()
    ):
        hub.drop(name, text, age=9 - age)
    hub.run()


def ids(records):
    return [record["id"] for record in records]


def test_messages_are_searched(ihub):
    assert ids(ihub("messages list --json")) == [3, 2, 1]
    assert ids(ihub("messages list --json --open --limit 1")) == [2]
    assert ids(ihub("messages list --json --reference 3")) == [1]
    assert ids(ihub("messages list --json --contains café")) == [2]
    assert ids(ihub("messages list --json --cause \"'y'\"")) == [2]
    assert ids(ihub("messages list --json --until 2000-01-01")) == []
    in_an_hour = (datetime.now(UTC) + timedelta(hours=1)).astimezone(timezone(timedelta(hours=-8)))
    assert ids(ihub(f"messages list --json --since {in_an_hour.isoformat(timespec='seconds')}")) == []
    assert "1 +2" in ihub("messages list --route orders --status parked")
    with pytest.raises(SetupError, match="Did you mean 'orders'"):
        ihub("messages list --route order")


def test_a_cause_is_found_mended_and_retried_by_filter(hub, ihub):
    first, second = ihub("messages causes --json")
    assert (first["documents"], first["messages"], second["documents"]) == (2, 1, 1)
    assert all(part in first["cause"] for part in ("'X'", "items"))
    hub.define("lookups/items.csv", "theirs,ours\nA,1000\nX,2000\n")
    ihub("messages retry", code=2)
    ihub("messages retry --cause \"'X'\"")
    assert ihub("messages cancel --open") == "Messages cancelled: 1.\n"
    assert [(message.status, message.attempts) for message in hub.messages()] == [
        ("done", 2),
        ("cancelled", 1),
        ("done", 1),
    ]
    assert hub.orders() == [("1", ["1000"]), ("2", ["2000"]), ("3", ["2000"]), ("5", ["1000"])]
    assert ihub("messages causes --json") == []


def test_a_retry_passes_over_routes_that_are_disabled_or_gone(hub, ihub):
    hub.define("routes/other", IMPORT)
    hub.drop("d.xml", orders(order(6, "X")))
    hub.run("other")
    (hub.root / "definitions/routes/other.yaml").unlink()
    hub.change("routes/orders", enabled=False)
    ihub("messages retry --open")
    assert [message.status for message in hub.messages()] == ["waiting", "waiting", "done", "parked"]


def test_staged_rows_stay_for_open_messages_or_on_request(hub, ihub):
    assert [row["total"] for row in ihub("messages show 2 --staged")["order"]] == ["10.50"]
    assert ihub("messages show 3 --staged") == {}
    hub.change("routes/orders", keep_staged=True)
    hub.drop("d.xml", orders(order(6)))
    hub.run()
    assert ihub("messages show 4 --staged")["order"][0]["lines"] == [{"item": "1000", "quantity": "2.5"}]


def test_replay_shows_what_an_edit_would_change_and_changes_nothing(hub, ihub):
    assert ihub("messages replay --json") == []
    hub.define("lookups/items.csv", "theirs,ours\nA,1001\n")
    before = hub.messages(), hub.orders()
    assert ihub("messages replay 3 --json") == [
        {"message_id": 3, "document": 1, "field": "lines[1].item", "before": "1000", "after": "1001"}
    ]
    assert (hub.messages(), hub.orders()) == before


def test_snapshots_are_listed_and_compared(hub, ihub):
    assert [(route["id"], route["origin"], route["triggers"]) for route in ihub("routes list --json")] == [
        ("orders", "queue", "arrival"),
        ("stock", "ERP", "manual"),
    ]
    hub.change("routes/orders", name="Renamed")
    assert "+name: Renamed" in ihub("routes diff orders")
    ihub("messages retry 1")
    assert ids(ihub("routes show orders --json")["snapshots"]) == [2, 1]
    assert [message.snapshot_id for message in hub.messages()] == [2, 1, 1]
    assert (ihub("routes diff orders"), "+name: Renamed" in ihub("routes diff orders 1 2")) == ("", True)


def test_a_route_that_has_run_keeps_its_characteristics(hub, ihub):
    hub.change("routes/orders", object="invoice")
    with pytest.raises(SetupError, match=r"orders.yaml:2: object: .* 'sales_order'.* create a new route"):
        ihub("check")
    ihub("run orders", code=1)


def test_dagster_jobs_submit_retry_and_cancel(hub):
    def launch(job, **config):
        definition = build_definitions(hub.root).resolve_job_def(job)
        run_config = {"ops": {f"{job}_op": {"config": config}}}
        return definition.execute_in_process(run_config, instance=instance, raise_on_error=False).success

    with dg.instance_for_test() as instance:
        assert launch("submit_file", route="orders", file="d.xml", content=orders(order(6)))
        assert not launch("submit_file", route="orders", file=".env")
        assert not launch("cancel_messages")
        assert not launch("cancel_messages", statuses=["parkd"])
        assert launch("cancel_messages", ids=[2])
        hub.define("mappings/order", MAPPING)
        assert launch("retry_messages", route="orders")
    assert [message.status for message in hub.messages()] == ["done", "cancelled", "done", "done"]


def test_single_documents_are_shown_applied_cancelled_and_retried(hub, ihub):
    hub.sql("insert into orders values ('6', 'BY HAND', '1')")
    hub.drop("d.xml", orders(order(5, total="7"), order(6), order(7, "X")))
    hub.run()
    shown = ihub("messages show 4")
    assert "Document 1 (5): the plan updates ERP document 5." in shown
    assert "To approve it: ihub messages apply 4 --document 2" in shown
    [change] = [each for each in ihub("messages show 4 --json")["changes"] if each["document"] == 1]
    assert (change["field"], change["before"], change["after"]) == ("total", "10.50", "7")
    ihub("messages apply 4")
    assert [outcome.status for outcome in hub.outcomes(4)] == ["done", "held", "parked"]
    ihub("messages apply 4 --document 2")
    assert "Message 4 is done" in ihub("messages cancel 4 --document 3")
    ihub("messages retry 4 --document 3")
    assert [outcome.status for outcome in hub.outcomes(4)] == ["done", "done", "parked"]
    ihub("messages cancel --open --document 3", code=2)


def test_a_test_submission_prints_plans_and_stores_nothing(hub, ihub):
    (hub.root / "new.xml").write_text(orders(order(5, total="7"), order(6)))
    printed = ihub("submit orders new.xml --test")
    assert "Document 1 (5): the plan updates ERP document 5." in printed
    assert "Document 2 (6): the plan creates a document." in printed
    assert (len(hub.messages()), len(hub.orders())) == (3, 2)
    (hub.root / "new.xml").write_text("<Orders>")
    ihub("submit orders new.xml --test", code=1)
