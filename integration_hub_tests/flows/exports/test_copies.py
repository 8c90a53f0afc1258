"""Runs whose overrides take the payload elsewhere than to the route's partner."""

import pytest

from integration_hub.errors import NotAllowedError, TransientError
from integration_hub.flows.exports import resend
from integration_hub.operations.status import last_activity
from integration_hub_tests.flows.exports.helpers import (
    INVOICES,
    MARKED,
    add,
    collect,
    flagged,
    run,
    sent_ids,
    statuses,
    with_invoices,
)
from integration_hub_tests.flows.exports.test_increments import both_ways, during_upload

pytestmark = pytest.mark.slow

AUDIT = {"deliver.folder": "audit"}


@both_ways
@pytest.mark.parametrize("mode", ["full", "incremental"])
def test_a_run_into_another_directory_records_nothing_as_sent(any_hub, incremental, mode):
    hub = with_invoices(any_hub, 1, incremental=incremental)
    run(hub)
    collect(hub)
    add(hub, 2)
    result = run(hub, parameters=AUDIT, mode=mode)
    assert (result.mode, result.lines, len(hub.files("audit"))) == ("copy", 2 if mode == "full" else 1, 1)
    assert 2 not in flagged(hub)
    run(hub)
    assert collect(hub) == {"invoices_2.csv": b"id,amount\r\n2,1.50\r\n"}


def test_an_interrupted_or_resent_copy_stays_a_copy(hub, monkeypatch):
    def drop_connection():
        raise TransientError("The connection was lost.")

    with_invoices(hub, 1, incremental=MARKED)
    during_upload(monkeypatch, drop_connection)
    with pytest.raises(TransientError):
        run(hub, parameters=AUDIT)
    run(hub, parameters=AUDIT)
    with hub.open() as project:
        resend(project, "invoices", 1)
    assert (len(hub.files("audit")), flagged(hub)) == (3, [])
    run(hub)
    assert list(collect(hub)) == ["invoices_1.csv"]


def test_a_copy_is_no_activity_and_does_not_make_the_route_live(hub):
    with_invoices(hub, 1)
    run(hub, parameters=AUDIT)
    with hub.open() as project:
        assert last_activity(project, ["invoices"]) == {"invoices": None}
    assert run(hub, mode="baseline").lines == 1


def test_a_copy_is_never_held_and_supersedes_no_held_delivery(hub):
    with_invoices(hub, *range(12))
    run(hub, mode="full")
    hub.sql("delete from invoices where id > 0")
    run(hub, mode="full")
    run(hub, parameters=AUDIT, mode="full")
    assert statuses(hub) == ["delivered", "held", "delivered"]


@pytest.mark.parametrize("directory", ["out/", "./out", "/out"])
def test_the_routes_own_directory_in_another_notation_is_no_copy(hub, directory):
    with_invoices(hub, 1)
    run(hub, parameters={"deliver.folder": directory})
    run(hub)
    assert sent_ids(hub) == [1]


@pytest.mark.parametrize(
    "override", [{"deliver.file": "audit.csv"}, {"deliver.folder": "OUT"}, {"box": "audit"}]
)
@pytest.mark.parametrize(("is_copy", "flagged_ids"), [("true", []), ("false", [1])])
def test_an_ambiguous_override_needs_the_users_choice(hub, override, is_copy, flagged_ids):
    erp = INVOICES["erp"] | {"parameters": {"box": "out"}}
    with_invoices(hub, 1, erp=erp, deliver={"folder": "{box}", "file": "{counter}.csv"}, incremental=MARKED)
    with pytest.raises(NotAllowedError, match=r"deliver\.copy=true"):
        run(hub, parameters=override)
    assert statuses(hub) == []
    run(hub, parameters=override | {"deliver.copy": is_copy})
    assert (statuses(hub), flagged(hub)) == (["delivered"], flagged_ids)
