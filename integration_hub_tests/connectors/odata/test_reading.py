import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal

import pytest
from pydantic import ValidationError

from integration_hub.connectors.odata import reader
from integration_hub.errors import DataError, SetupError, TransientError
from integration_hub_tests.connectors.http.scripted import Scripted, connect


def test_every_entity_set_equals_the_erp_in_both_companies(erp):
    erp.books.churn()
    names = [
        name for name in erp.client.entity_sets() if not name.endswith(("Lines", "companies", "Entities"))
    ]
    assert len(names) >= 5
    for name in names:
        for company in ("north", "south"):
            assert erp.read(name, company, page_size=17) == erp.server.rows(name, company) != []


def test_lines_come_inside_their_header(erp):
    erp.client.create(erp.orders, "north", erp.order())
    pages = list(
        erp.client.read(erp.orders, "north", select=[erp.reference], children=[erp.lines], page_size=4)
    )
    rows = {row[erp.reference]: row[erp.lines] for page in pages for row in page.table.to_pylist()}
    assert pages[0].table.schema == erp.client.entity_set(erp.orders).schema([erp.reference], [erp.lines])
    assert [(line[erp.line_item], line[erp.quantity]) for line in rows["WEB-1"]] == [
        ("01001", 2),
        ("01002", 3),
    ]
    assert sum(map(len, rows.values())) == len(erp.books.rows("sales_order_lines", "north"))


def test_lines_that_the_erp_cut_short_are_refused(bc):
    bc.faults.cut_lines = 1
    with pytest.raises(SetupError, match="cut salesOrderLines"):
        bc.read(bc.orders, children=[bc.lines])


@pytest.mark.parametrize("fault", ["empty_last_page", "links_lose_options", "ignore_page_size"])
def test_odd_paging_loses_no_row(erp, fault):
    setattr(erp.faults, fault, True)
    erp.faults.page_size = 3
    rows = erp.read(erp.items, select=[erp.price], filter=f"{erp.item_number} ne '01007'", page_size=3)
    expected = [row for row in erp.server.rows(erp.items, "north") if row[erp.item_number] != "01007"]
    assert rows == [{erp.price: row[erp.price]} for row in expected]
    assert not any("$top" in request.query for request in erp.server.requests)


def test_rows_changing_between_pages_neither_hide_nor_repeat_others(erp):
    before = [row[erp.item_number] for row in erp.server.rows(erp.items, "north")]

    def change(page):
        if page == 2:
            erp.books.delete("items", "north", erp.books.rows("items", "north", number=before[0])[0]["id"])
        if page == 4:
            erp.books.insert("items", "north", id="00000000-0000-0000-0000-000000000001", number="0")

    erp.faults.before_page = change
    assert [row[erp.item_number] for row in erp.read(erp.items, page_size=2)] == before


def test_a_repeating_page_is_an_error(erp):
    erp.faults.repeat_page = True
    with pytest.raises(SetupError, match="repeat"):
        erp.read(erp.items, page_size=2)


def test_a_link_to_another_server_is_not_followed(erp):
    with Scripted() as other:
        erp.faults.link_origin = other.origin
        with pytest.raises(SetupError, match="refused a link"):
            erp.read(erp.items, page_size=2)
        assert other.connections == 0


def test_a_long_read_survives_expiry_throttling_and_a_restart(erp):
    erp.faults.sign_in_requests = 4
    erp.faults.retry_after = "0.1"
    erp.faults.before_page = lambda page: page == 5 and setattr(erp.faults, "throttle", 1)
    started, reading = time.monotonic(), erp.client.read(erp.items, "north", page_size=1)
    first = [next(reading) for _ in range(8)]
    assert time.monotonic() - started >= 0.1
    assert erp.server.sign_ins >= 3
    with connect(erp.server.connection()) as client:
        rest = list(client.read(erp.items, "north", page_size=1, resume=first[-1].resume))
    assert [page.table.to_pylist()[0] for page in first + rest] == erp.server.rows(erp.items, "north")
    assert [page.resume is None for page in rest] == [False, True]


def test_a_place_in_one_read_is_no_place_in_another(erp):
    resume = next(erp.client.read(erp.items, "north", page_size=1)).resume
    for company, filter in (("south", None), ("north", f"{erp.price} gt 1")):
        with pytest.raises(SetupError, match="same read"):
            erp.read(erp.items, company, filter=filter, resume=resume)


@pytest.mark.slow
@pytest.mark.parametrize(
    "faults", [{"throttle": 2}, {"fail": 2}, {"cut_answers": 2}, {"fail": 2, "fail_status": 200}]
)
def test_passing_failures_are_retried_and_never_taken_for_the_end(erp, faults):
    def misbehave(page):
        for name, value in faults.items() if page == 1 else ():
            setattr(erp.faults, name, value)

    erp.faults.before_page = misbehave
    assert erp.read(erp.items, page_size=4) == erp.server.rows(erp.items, "north")
    assert getattr(erp.faults, next(iter(faults))) == 0


def test_a_lasting_failure_is_transient_and_shows_no_html(erp):
    erp.faults.fail = 100
    with pytest.raises(TransientError, match=r"503 Service Unavailable\.$"):
        erp.read(erp.items)


def test_pages_shrink_until_the_erp_can_serve_them(bc):
    bc.faults.too_slow_above = 3
    assert [page.num_rows for page in bc.client.read("items", "north", page_size=12)] == [3, 3, 3, 1]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("settings", "faults", "limits", "sizes"),
    [
        ({}, {}, {}, [500, 4000, 1500]),
        ({"page_size": 2500}, {}, {}, [2500, 2500, 1000]),
        ({}, {"too_slow_above": 2000}, {}, [500, 2000, 2000, 1500]),
        ({}, {"delay": 0.02}, {"_QUICK_SECONDS": 0.02}, [500] * 12),
        ({}, {}, {"_LIGHT_BYTES": 5000}, [500] * 12),
    ],
)
def test_saps_pages_grow_while_they_are_quick_and_light(start, monkeypatch, settings, faults, limits, sizes):
    sap = start("sap", **settings)
    with closing(sap.books.connect()) as db, db:
        db.execute(
            "with recursive s(n) as (select count(*) + 1 from customers where company = 'north'"
            " union all select n + 1 from s where n < 6000)"
            " insert into customers (company, id, number, display_name, modified_at)"
            " select 'north', n, 'N' || n, 'New', '2027-01-01T00:00:00.000Z' from s"
        )
    for name, value in faults.items():
        setattr(sap.faults, name, value)
    for name, value in limits.items():
        monkeypatch.setattr(reader, name, value)
    pages = list(sap.client.read("BusinessPartners", "north", select=["CardCode"]))
    assert [page.num_rows for page in pages] == sizes
    assert len({code for page in pages for code in page.table["CardCode"].to_pylist()}) == 6000


def test_a_refused_fresh_sign_in_is_a_setup_error(erp):
    erp.faults.refuse_sign_ins = True
    with pytest.raises(SetupError, match="Check the credentials"):
        erp.read(erp.items)
    assert erp.server.sign_ins == 2


def test_threads_keep_companies_apart_within_the_cap(erp):
    erp.faults.delay = 0.01
    companies = ["north", "south"] * 6
    with ThreadPoolExecutor(12) as pool:
        results = list(pool.map(lambda company: erp.read(erp.items, company, page_size=6), companies))
    assert results == [erp.server.rows(erp.items, company) for company in companies]
    assert results[0] != results[1]
    assert 1 < erp.server.most_in_flight <= 5
    assert erp.server.sign_ins <= 2


def test_amounts_are_exact_and_one_too_large_is_named(erp):
    amounts = ["5", "19.99", "0.00125", "98765432109876.54", "-0.00000000000000000001", "1E-7"]
    for index, amount in enumerate(amounts):
        erp.books.insert("items", "north", number=f"X{index}", unit_cost=amount)
    rows = {row[erp.item_number]: row[erp.price] for row in erp.read(erp.items)}
    assert [rows[f"X{index}"] for index in range(len(amounts))] == list(map(Decimal, amounts))
    erp.books.insert("items", "north", number="BIG", unit_cost="12345678901234567890123.5")
    with pytest.raises(DataError, match=rf"{erp.items}\(.+\): {erp.price} is 12345678901234567890123\.5"):
        erp.read(erp.items)


def test_dates_stay_dates_and_empty_ones_are_null(erp):
    erp.books.insert("sales_orders", "north", number="1", external_document_number="A")
    erp.books.insert("sales_orders", "north", number="2", requested_delivery_date=date(2031, 2, 3))
    declared = erp.client.entity_set(erp.orders).property(erp.delivery)
    dated = erp.read(erp.orders, filter=f"{erp.delivery} eq {erp.client.literal('2031-02-03', declared)}")
    undated = erp.read(erp.orders, filter=f"{erp.delivery} eq {erp.client.literal(None, declared)}")
    assert [row[erp.delivery] for row in dated] == [date(2031, 2, 3)]
    assert {row[erp.reference]: row[erp.delivery] for row in undated}["A"] is None


def test_modified_since_misses_no_tie_and_no_early_hour_of_a_later_day(erp):
    since = datetime.fromisoformat("2040-02-01T08:00:00.370900+08:00")
    stamps = {
        "OLD": -timedelta(days=4),
        "TIE1": timedelta(),
        "TIE2": timedelta(),
        "LATER": timedelta(hours=29),
    }
    for number, later in stamps.items():
        erp.books.insert("items", "north", number=number, modified_at=since + later)
    rows = erp.read(erp.items, filter=erp.client.modified_since(erp.stamp, since))
    assert {row[erp.item_number] for row in rows} == {"TIE1", "TIE2", "LATER"}


def test_a_blank_stamp_is_null_and_its_row_is_read(erp):
    erp.books.insert("items", "north", number="BLANK", modified_at=None)
    assert [row[erp.item_number] for row in erp.read(erp.items) if row[erp.stamp] is None] == ["BLANK"]


@pytest.mark.slow
def test_the_time_of_a_page_is_the_erps_when_it_began(bc):
    bc.client.entity_sets()
    bc.faults.clock_offset, bc.faults.delay = -7200, 1.05
    page = next(bc.client.read("items", "north"))
    assert timedelta(seconds=7201) <= datetime.now(UTC) - page.served_at < timedelta(seconds=7260)


def test_text_in_a_filter_stays_text(erp):
    for number in ("O'NEIL", "A&B=#+%/?", "' OR 1 EQ 1", "Ü (1),2"):
        erp.books.insert("items", "north", number=number)
        rows = erp.read(erp.items, filter=f"{erp.item_number} eq {erp.client.literal(number)}")
        assert [row[erp.item_number] for row in rows] == [number]
    assert erp.read(erp.items, page_size=1) == erp.server.rows(erp.items, "north")


def test_a_wrong_name_gets_the_nearest(erp):
    with pytest.raises(SetupError, match=f"Did you mean '{erp.items}'"):
        erp.read(erp.items[:-1])
    with pytest.raises(SetupError, match=f"Did you mean '{erp.price}'"):
        erp.read(erp.items, select=[erp.price.upper()])
    with pytest.raises(SetupError, match="Did you mean 'north'"):
        erp.read(erp.items, "norht")
    with pytest.raises(SetupError, match="Could not find a property named 'nope'"):
        erp.read(erp.items, filter="nope eq 1")


def test_a_connection_test_names_what_it_saw_and_what_failed(erp):
    assert f"company south: can read {erp.items}" in erp.client.test([erp.items])
    settings = erp.server.connection()
    secret = "password" if "password" in settings["auth"] else "client_secret"
    with connect(settings, auth=settings["auth"] | {secret: "mistaken"}) as client:
        with pytest.raises(SetupError, match="signing in failed") as caught:
            client.test([])
        assert "mistaken" not in str(caught.value)


def test_a_wrong_company_never_looks_like_an_empty_one(erp):
    with connect(erp.server.connection(), companies={"north": "0" * 32}) as client:
        with pytest.raises(SetupError):
            list(client.read(erp.items, "north"))
        with pytest.raises(SetupError):
            client.test([])


@pytest.mark.parametrize(
    ("companies", "message"), [({"a": "CRONUS"}, "GUID"), ({"a": "a" * 32, "b": "A" * 32}, "same id")]
)
def test_unusable_companies_are_refused(bc, companies, message):
    with pytest.raises(ValidationError, match=message):
        connect(bc.server.connection(), companies=companies)


def test_a_column_that_vanishes_is_not_read_as_nulls(bc):
    bc.client.entity_sets()
    with closing(bc.books.connect()) as db:
        db.execute("alter table items drop column gtin")
    with pytest.raises(TransientError, match="without gtin"):
        bc.read("items")
    assert bc.read("items") == bc.server.rows("items", "north")


def test_business_central_enums_are_decoded_but_text_is_not(bc):
    bc.books.insert("sales_orders", "north", status="In Review", customer_name="A_x0020_B")
    status = bc.client.literal("in review", bc.client.entity_set("salesOrders").property("status"))
    rows = bc.read("salesOrders", filter=f"status eq {status} and number eq ''")
    assert [(row["status"], row["customerName"]) for row in rows] == [("In Review", "A_x0020_B")]
    assert {row["blocked"] for row in bc.read("customers")} == {""}
    assert bc.server.requests[-1].headers["Data-Access-Intent"] == "ReadWrite"


def test_business_central_on_premises_takes_an_access_key(bc):
    auth = {"type": "basic", "user": bc.server.user, "password": bc.server.password}
    with connect(bc.server.connection(), auth=auth) as client:
        assert next(client.read("items", "north")).num_rows == 10
    assert bc.server.sign_ins == 0


def test_finance_operations_takes_the_older_token_endpoint(fo):
    settings = fo.server.connection()
    settings["auth"]["token_url"] = fo.server.token_url.replace("/v2.0", "")
    with connect(settings) as client:
        assert client.test([])[0] == "company north: north"


def test_finance_operations_pages_through_composite_keys_with_wildcards(fo):
    for item, location in (("01*", "A"), ("01*", "Z*"), ("01*", "ZZ")):
        fo.books.insert("stock", "south", item_number=item, location_code=location)
    assert fo.read("WarehousesOnHandV2", "south", page_size=1) == fo.server.rows(
        "WarehousesOnHandV2", "south"
    )


def test_yes_and_no_are_spelt_as_each_erp_wants(fo, sap):
    fo.books.insert("items", "north", number="STOP", blocked=True)
    stopped = fo.client.entity_set(fo.items).property("IsSalesProcessingStopped")
    assert len(fo.read(fo.items, filter=f"{stopped.name} eq {fo.client.literal(True, stopped)}")) == 1
    assert len(sap.read("Items", filter=f"Frozen eq {sap.client.literal(True)}")) == 1


def test_sap_rereads_rows_without_a_stamp_and_logs_out(sap):
    sap.books.insert("items", "south", number="NEW", modified_at=None)
    since = sap.client.modified_since("UpdateDate", datetime(2040, 1, 1, tzinfo=UTC))
    assert [row["ItemCode"] for row in sap.read("Items", "south", filter=since)] == ["NEW"]
    assert sap.server.open_sign_ins == 1
    sap.client.close()
    assert sap.server.open_sign_ins == 0
