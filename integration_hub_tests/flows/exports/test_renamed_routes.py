"""A route's id holds its record of what was sent, so a new id must not send that again unasked."""

import pytest

from integration_hub.errors import NotAllowedError
from integration_hub_tests.flows.exports.helpers import INVOICES, MARKED, add, collect, run, with_invoices


def rename_route(hub, old_id, new_id):
    [path] = (hub.root / "definitions/routes").glob(f"{old_id}.*")
    path.rename(path.with_stem(new_id))


def send_first_invoice(hub, **route):
    with_invoices(hub, 1, **route)
    run(hub)
    collect(hub)
    add(hub, 2)


def test_a_renamed_route_is_refused_until_its_id_is_restored(any_hub):
    send_first_invoice(any_hub)
    rename_route(any_hub, "invoices", "bills")
    with pytest.raises(NotAllowedError, match="the removed route invoices"):
        run(any_hub, "bills")
    rename_route(any_hub, "bills", "invoices")
    run(any_hub)
    assert list(collect(any_hub).values()) == [b"id,amount\r\n2,1.50\r\n"]


@pytest.mark.parametrize("mode", ["full", "baseline"])
def test_a_full_run_or_a_baseline_starts_a_renamed_route(hub, mode):
    send_first_invoice(hub)
    rename_route(hub, "invoices", "bills")
    run(hub, "bills", mode=mode)
    collect(hub)
    add(hub, 3)
    run(hub, "bills")
    assert list(collect(hub).values()) == [b"id,amount\r\n3,1.50\r\n"]


def test_a_renamed_route_with_mark_goes_by_its_flags(hub):
    send_first_invoice(hub, incremental=MARKED)
    rename_route(hub, "invoices", "bills")
    run(hub, "bills")
    assert list(collect(hub).values()) == [b"id,amount\r\n2,1.50\r\n"]


def test_a_second_route_may_have_the_same_source_and_connection(hub):
    send_first_invoice(hub)
    hub.define("routes/bills", INVOICES | {"deliver": {"folder": "other", "file": "bills_{counter}.csv"}})
    assert run(hub, "bills").lines == 2
