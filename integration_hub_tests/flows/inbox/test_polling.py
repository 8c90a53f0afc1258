import json
import multiprocessing
import os
import random
import signal
import time
from datetime import timedelta

import pytest

from integration_hub.errors import SetupError, TransientError
from integration_hub.flows.imports import run_import
from integration_hub.flows.inbox import polling
from integration_hub.flows.inbox.polling import Poller
from integration_hub.project import Project
from integration_hub.sandbox.http import Response
from integration_hub_tests.connectors.http.scripted import Scripted
from integration_hub_tests.flows.inbox.shop import PAGING, Shop
from integration_hub_tests.partners import MAPPING, ROUTE, stored

pytestmark = pytest.mark.slow

SINCE = {"parameter": "updated_at_min", "from": "updated_at"}


def define(hub, server, **settings):
    paging = PAGING[getattr(server, "paging", "header")]
    entry = {"get": "/orders", "items": "/orders", "next": paging, "since": SINCE} | settings
    hub.define("connections/shop", {"type": "http", "url": f"{server.origin}/api", "attempts": 1})
    hub.define("mappings/web_order", MAPPING)
    hub.define("routes/shop", ROUTE | {"connection": "shop", "receive": [entry]})


def poller(project):
    return Poller(project, "shop", project.definitions.routes["shop"].receive[0])


def receive(hub):
    with hub.open() as project:
        return sum(map(len, poller(project).receive()))


def has_work(hub):
    with hub.open() as project:
        return poller(project).has_work()


def numbers(hub):
    return sorted(json.loads(payload)["id"] for payload in stored(hub).values())


def page(*items, **headers):
    return Response(body=b'{"orders": [%s]}' % b", ".join(items), headers=headers)


def item(number, changed="2026-02-01T10:00:00Z"):
    return json.dumps({"id": number, "updated_at": changed}).encode()


@pytest.fixture
def later(monkeypatch):
    """Moves the clock on by which the sensor paces itself."""

    def move(seconds):
        monkeypatch.setattr(time, "time", lambda before=time.time: before() + seconds)

    return move


@pytest.mark.parametrize("paging", PAGING)
def test_every_page_is_read_and_each_change_is_one_message(hub, paging):
    with Shop(paging) as shop:
        for number in range(5):
            shop.put(number, minutes_ago=number)
        define(hub, shop, get="/orders?status=any")
        assert [receive(hub), receive(hub)] == [5, 0]
        shop.put(3, note="changed")
        assert receive(hub) == 1
        assert {request.query["status"] for request in shop.requests} == {"any"}
    assert numbers(hub) == [0, 1, 2, 3, 3, 4]


@pytest.mark.parametrize(("settings", "expected_numbers"), [({}, [1, 2]), ({"recheck": 0}, [1])])
def test_a_change_that_appears_later_than_the_overlap_comes_with_the_recheck(
    hub, later, settings, expected_numbers
):
    with Shop("header") as shop:
        define(hub, shop, since=SINCE | settings)
        shop.put(1)
        receive(hub)
        shop.put(2, minutes_ago=23 * 60)
        later(3600)
        assert (has_work(hub), receive(hub)) == (False, 0)
        later(86_400)
        assert has_work(hub) == (2 in expected_numbers)
        receive(hub)
        later(3600)
        assert not has_work(hub)
    assert numbers(hub) == expected_numbers


def test_items_keep_their_bytes_and_land_exactly(any_hub):
    first = b'{ "id":1,"order":"W-\\u00fc", "total":98765432109876.540,\n"updated_at":"2026-02-01T10:00:00Z"}'
    odd = [b'{"order": "W-2", "total": 0.00125}', b"7", b'{"id": "\xff"}']
    with Scripted(page(first, *odd)) as shop:
        define(any_hub, shop)
        with any_hub.open() as project:
            run_import(project, "shop")
        assert receive(any_hub) == 0
    assert list(stored(any_hub).values()) == [first, *odd]
    totals = dict(any_hub.sql("select reference, total from orders"))
    assert (totals["W-ü"].rstrip("0"), totals["W-2"]) == ("98765432109876.54", "0.00125")


@pytest.mark.parametrize("zone", ["UTC", "Pacific/Auckland"])
def test_the_filter_is_in_utc_whatever_the_zones(hub, monkeypatch, zone):
    hub.change("hub", time_zone="Europe/Berlin")
    dated = {"Date": "Tue, 02 Feb 2027 00:00:00 GMT"}
    answers = [
        page(item(1, changed), **dated) for changed in ("2027-02-01T20:00:00+08:00", "2027-02-01 15:00")
    ]
    with Scripted(*answers) as shop, monkeypatch.context() as patch:
        patch.setenv("TZ", zone)
        time.tzset()
        define(hub, shop, since=SINCE | {"start": "2027-02-01T08:00:00+08:00"})
        for _ in range(3):
            receive(hub)
    time.tzset()
    asked = [request.query["updated_at_min"] for request in shop.requests]
    assert asked == ["2027-02-01T00:00:00Z", "2027-02-01T11:50:00Z", "2027-02-01T13:50:00Z"]


def test_unix_times(hub):
    with Scripted(page(item(1, 1_700_000_600))) as shop:
        define(hub, shop, since=SINCE | {"format": "unix"})
        assert [receive(hub), receive(hub)] == [1, 0]
    assert shop.requests[-1].query == {"updated_at_min": "1700000000"}


def test_neither_a_late_commit_nor_a_time_in_the_future_loses_an_item(hub):
    with Shop() as shop:
        define(hub, shop)
        shop.put(1, minutes_ago=-100_000)
        shop.put(2)
        receive(hub)
        shop.put(3, minutes_ago=9)
        assert receive(hub) == 1


def test_an_earlier_start_reads_again_and_doubles_nothing(hub):
    with Shop() as shop:
        shop.put(1, minutes_ago=500)
        shop.put(2)
        for start in ("2027-02-01T11:59:00Z", "2027-01-01T00:00:00Z"):
            define(hub, shop, since=SINCE | {"start": start})
            assert receive(hub) == 1


def test_without_since_a_b_a_is_three_messages_and_shared_ids_do_not_flap(hub):
    pages = [page(b'{"id": 1, "stock": %d}' % n, b'{"id": 2, "a": 1}', b'{"id": 2}') for n in (5, 5, 6, 5)]
    with Scripted(*pages) as shop:
        define(hub, shop, since=None)
        assert [receive(hub) for _ in pages] == [3, 0, 1, 1]


@pytest.mark.parametrize("paging", PAGING)
@pytest.mark.parametrize("gone", [1, 5])
def test_items_that_leave_the_list_hide_no_others(hub, paging, gone):
    def leave(request):
        if request.query.get("page") == "4" and 0 in shop.orders:
            for number in range(gone):
                del shop.orders[number]

    with Shop(paging) as shop:
        for number in range(12):
            shop.put(number, minutes_ago=1000 - 60 * number)
        shop.before_answer = leave
        define(hub, shop)
        receive(hub)
    assert numbers(hub) == list(range(12))


@pytest.mark.parametrize("order", ["oldest first", "newest first", "by id"])
@pytest.mark.parametrize("paging", PAGING)
@pytest.mark.parametrize("seed", range(2))
def test_a_busy_shop_loses_nothing(hub, order, paging, seed):
    seeded = random.Random(f"{order}{paging}{seed}")

    def trade(_):
        shop.clock += timedelta(minutes=3)
        number, action = seeded.choice(list(shop.orders)), seeded.random()
        if action < 0.2:
            del shop.orders[number]
        elif action < 0.5:
            shop.put(number if action < 0.4 else max(shop.orders) + 1)

    with Shop(paging, order, size=4) as shop:
        for number in range(60):
            shop.put(number, minutes_ago=seeded.randrange(60, 10_000))
        define(hub, shop)
        shop.before_answer = trade
        receive(hub)
        shop.before_answer = lambda _: None
        receive(hub)
    payloads = list(stored(hub).values())
    assert len(set(payloads)) == len(payloads)
    assert {json.dumps(one).encode() for one in shop.orders.values()} <= set(payloads)


def test_a_list_in_no_fixed_order_is_an_error(hub):
    seeded = random.Random(1)

    def anything(_):
        return page(*(item(seeded.random().hex()) for _ in range(2)), Link='<?page=2>; rel="next"')

    with Scripted(anything) as shop:
        define(hub, shop)
        with pytest.raises(TransientError, match="keeps changing"):
            receive(hub)


def receive_until_killed(root):
    polling._BATCH_ITEMS = 2
    with Project.load(root) as project:
        list(poller(project).receive())


def test_a_run_that_is_killed_midway_loses_nothing(hub):
    processes = multiprocessing.get_context("forkserver")
    with Shop(order="newest first") as shop:
        for number in range(7):
            shop.put(number, minutes_ago=100 * number)
        define(hub, shop)
        counts = []
        for request in (3, 6, None):
            shop.requests.clear()
            run = processes.Process(target=receive_until_killed, args=(hub.root,))
            shop.before_answer = lambda _, run=run, request=request: (
                os.kill(run.pid, signal.SIGKILL) if len(shop.requests) == request else None
            )
            run.start()
            run.join()
            counts.append(len(numbers(hub)))
    assert (run.exitcode, numbers(hub)) == (0, list(range(7)))
    assert 0 < counts[0] < counts[1] < 7


@pytest.mark.parametrize(
    ("answer", "settings", "problem"),
    [
        (page(item(1), Link='<orders>; rel="next"'), {}, "read already"),
        (page(item(1), Link='<http://127.0.0.1:1/orders>; rel="next"'), {}, "refused a link"),
        (page(item(1)), {"next": {"parameter": "p"}}, "repeats the one before"),
    ],
)
def test_a_bad_link_is_an_error_that_keeps_the_items_and_the_cursor(hub, answer, settings, problem):
    with Scripted(answer) as shop:
        define(hub, shop, **settings)
        for _ in range(2):
            with pytest.raises(SetupError, match=problem):
                receive(hub)
    assert numbers(hub) == [1]
    assert not any("updated_at_min" in request.query for request in shop.requests)


def test_endless_empty_pages_are_an_error(hub):
    with Scripted(lambda _: page(Link=f'<?at={len(shop.requests)}>; rel="next"')) as shop:
        define(hub, shop)
        with pytest.raises(SetupError, match="brought nothing new"):
            receive(hub)


@pytest.mark.parametrize(
    "end", [Response(404), Response(204), Response(body=b'\xef\xbb\xbf{"orders": null}')]
)
def test_the_ways_in_which_numbered_pages_end(hub, end):
    with Scripted(lambda request: page(item(1)) if request.query["p"] == "0" else end) as shop:
        define(hub, shop, next={"parameter": "p", "first": 0})
        assert receive(hub) == 1


@pytest.mark.parametrize(
    ("answer", "settings", "problem"),
    [
        (page(item(1)), {"items": "/order"}, "has no /order. Did you mean 'orders'"),
        (page(item(1)), {"items": "/"}, "not a list.*It holds: orders"),
        (Response(body=b"[]"), {}, "remove items"),
        (Response(body=b"<html>"), {}, "not JSON"),
        (Response(body=b"[" * 100_000), {}, "not JSON"),
        (page(item(1)), {"since": SINCE | {"from": "updatedAt"}}, "Did you mean 'updated_at'"),
        (page(item(1)), {"id": "ID"}, "Did you mean 'id'"),
        (page(b'{"sku": 1}'), {"since": None}, "no item has id"),
        (page(item(1), Link='<?p=2>; rel="next"'), {"next": "none"}, "Write next: link_header"),
        (Response(body=b'{"orders": [], "meta": {"nextUrl": "/p2"}}'), {}, 'from: "/meta/nextUrl"'),
        (Response(body=b'{"orders": [], "next": 2}'), {"next": {"from": "/next"}}, "not the address"),
    ],
)
def test_a_wrong_setting_is_an_error_and_never_an_empty_success(hub, answer, settings, problem):
    with Scripted(answer) as shop:
        define(hub, shop, **settings)
        with pytest.raises(SetupError, match=problem):
            receive(hub)
    assert stored(hub) == {}


def test_the_sensor_asks_once_a_minute_and_wakes_only_for_news(hub, later):
    with Shop() as shop:
        define(hub, shop)
        shop.put(1, total="not a number")
        assert [has_work(hub), has_work(hub), len(shop.requests)] == [True, True, 1]
        with hub.open() as project:
            run_import(project, "shop")
        shop.requests.clear()
        assert [has_work(hub), len(shop.requests)] == [False, 0]
        later(61)
        assert [has_work(hub), has_work(hub), len(shop.requests)] == [False, False, 1]
        shop.put(2)
        assert not has_work(hub)
        later(61)
        assert has_work(hub)
        assert receive(hub) == 1
    with hub.store() as connection:
        statuses = connection.exec_driver_sql("select status from messages order by id").scalars().all()
    assert statuses == ["parked", "waiting"]


def test_a_run_reads_a_busy_shop_once(hub):
    with Scripted(lambda _: page(item(len(shop.requests) % 5))) as shop:
        define(hub, shop)
        with hub.open() as project:
            run_import(project, "shop")
    assert len(shop.requests) == 1


def test_a_look_that_fails_counts_as_a_look(hub):
    with Scripted(Response(401)) as shop:
        define(hub, shop)
        with pytest.raises(SetupError, match="401"):
            has_work(hub)
        assert [has_work(hub), len(shop.requests)] == [False, 1]


def test_the_sensor_waits_as_long_as_a_failing_shop_asks(hub, later):
    with Scripted(Response(429, headers={"Retry-After": "600"}), page(item(1))) as shop:
        define(hub, shop)
        assert not has_work(hub)
        later(500)
        assert [has_work(hub), len(shop.requests)] == [False, 1]
        later(101)
        assert has_work(hub)


def test_the_sensor_finishes_a_read_that_stored_all_but_did_not_end(hub, later):
    with Scripted(page(item(1), Link='<?p=2>; rel="next"'), Response(503), page(item(1))) as shop:
        define(hub, shop)
        with pytest.raises(TransientError):
            receive(hub)
        later(61)
        assert [has_work(hub), receive(hub)] == [True, 0]
        later(61)
        assert not has_work(hub)
