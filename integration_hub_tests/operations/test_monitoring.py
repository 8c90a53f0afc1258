from contextlib import contextmanager
from datetime import UTC, datetime, timedelta

import httpx
import pytest
from prometheus_client.parser import text_string_to_metric_families

from integration_hub.operations import status
from integration_hub.operations.alerts import heartbeat
from integration_hub.storage.store import messages
from integration_hub.storage.store.payloads import Payload
from integration_hub.web.server import serving
from integration_hub_tests.orders import order, orders
from integration_hub_tests.projects import write_project

pytestmark = pytest.mark.slow

KEY = "a-key-for-the-monitor"


@contextmanager
def monitor(hub, only="console"):
    with (
        hub.open() as project,
        serving(project, 0, only=only) as server,
        httpx.Client(base_url=server.url, trust_env=False) as client,
    ):
        yield client


def samples(client):
    families = text_string_to_metric_families(client.get("/metrics").text)
    return {" ".join([s.name, *s.labels.values()]): s.value for family in families for s in family.samples}


def health(client):
    answer = client.get("/health")
    return answer.status_code, answer.json()["status"], [cause["kind"] for cause in answer.json()["causes"]]


def beat(hub, minutes_ago=0):
    with hub.store() as connection:
        heartbeat.beat(connection, datetime.now(UTC) - timedelta(minutes=minutes_ago))


def test_health_and_metrics_follow_the_hub(hub):
    with monitor(hub) as client:
        assert health(client) == (503, "starting", [])
        beat(hub)
        assert health(client) == (200, "ok", [])
        hub.drop("a.xml", orders(order(1)))
        hub.drop("b.xml", "<Orders>")
        hub.run()
        assert health(client) == (200, "attention", ["open"])
        wanted = {
            "ihub_daemon_up": 1,
            "ihub_alert open route orders": 1,
            "ihub_messages orders done": 1,
            "ihub_messages orders parked": 1,
            "ihub_messages orders waiting": 0,
        }
        assert samples(client).items() >= wanted.items()
        beat(hub, minutes_ago=4)
        assert health(client) == (503, "down", ["daemon", "open"])
        assert samples(client)["ihub_daemon_up"] == 0


def test_without_a_store_only_liveness_is_well(hub):
    (hub.root / ".ihub/store.db").mkdir(parents=True)
    with monitor(hub) as client:
        assert health(client) == (503, "down", ["store"])
        assert samples(client)["ihub_store_up"] == 0
        assert client.get("/health/live").status_code == 200


def test_only_a_direct_local_caller_needs_no_key(hub):
    beat(hub)
    write_project(hub.root, {}, {"MONITOR_KEY": KEY})
    hub.change("hub", console={"monitor_key": {"env": "MONITOR_KEY"}})
    with monitor(hub) as client:
        for foreign in ({"X-Forwarded-For": "127.0.0.1"}, {"Forwarded": "for=x"}, {"Host": "hub.example"}):
            for path in ("/health", "/metrics"):
                codes = [
                    client.get(path, headers=foreign | {"Authorization": given}).status_code
                    for given in (b"Bearer", b"Bearer \xff", f"Basic {KEY}", f"Bearer {KEY}")
                ]
                assert codes == [401, 401, 401, 200]
            assert client.get("/health/live", headers=foreign).status_code == 200
    with monitor(hub, "api") as client:
        assert [client.get(path).status_code for path in ("/health/live", "/health", "/metrics")] == [
            200,
            404,
            404,
        ]


def test_counts_are_the_same_before_and_after_they_are_totalled(any_hub):
    def add(name, count, hours_ago):
        arrivals = [messages.Arrival("orders", name, str(n), "", "", Payload.of(b"")) for n in range(count)]
        with any_hub.store() as connection:
            ids = [receipt.message_id for receipt in messages.add_all(connection, arrivals)]
            ended = datetime.now(UTC) - timedelta(hours=hours_ago)
            messages.change(connection, ids, status="done", finished_at=ended)

    add("old", 3, 30)
    add("today", 2000, 2)
    with any_hub.open() as project:
        assert [status.route_states(project)[0].counts for _ in range(2)] == [{"done": 2000}] * 2
        add("now", 5, 0)
        assert status.route_states(project)[0].counts == {"done": 2005}
