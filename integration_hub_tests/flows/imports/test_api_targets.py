import re
import time

import pytest

from integration_hub.errors import SetupError, TransientError
from integration_hub.flows.connections import check_connections
from integration_hub_tests.orders import MAPPING, orders

pytestmark = pytest.mark.slow


def test_orders_land_once_with_their_lines_and_number(hub, erp):
    hub.drop(
        "a.xml", orders(erp.order(1, 0, 1), erp.order(2, 0, "NO-SUCH"), erp.order(3, 2), erp.order(1, 0, 1))
    )
    assert hub.run().documents == {"done": 2, "parked": 1, "duplicate": 1}
    assert erp.orders() == [("1", [0, 1]), ("3", [2])]
    first, bad, _, again = hub.outcomes(1)
    assert erp.distributor.rows("sales_orders", "north", number=first.erp_number)
    assert (again.erp_number, bad.erp_number) == (first.erp_number, None)
    assert "NO-SUCH" in bad.cause
    assert "CorrelationId" not in bad.cause


def test_a_change_is_held_until_a_person_applies_it(hub, erp):
    hub.drop("a.xml", orders(erp.order(1, 0, 1)), age=9)
    hub.drop("b.xml", orders(erp.order(1, 2)))
    assert hub.run().documents == {"done": 1, "held": 1}
    assert erp.orders() == [("1", [0, 1])]
    assert hub.apply().documents == {"done": 1}
    assert erp.orders() == [("1", [2])]


@pytest.mark.parametrize("fault", ["drop_after_commit", "fail_after_commit"])
def test_a_write_whose_answer_is_lost_is_found_and_not_repeated(hub, erp, fault):
    setattr(erp.faults, fault, 2)
    hub.drop("a.xml", orders(*(erp.order(number) for number in (1, 2, 3))))
    assert hub.run().documents == {"done": 3}
    assert erp.orders() == [("1", [0]), ("2", [0]), ("3", [0])]
    assert all(outcome.erp_number for outcome in hub.outcomes(1))


@pytest.mark.parametrize("commit_after", [1, None], ids=["lands late", "never lands"])
def test_not_found_counts_only_after_the_settling_time(hub, bc, commit_after):
    bc.settle(600)
    bc.faults.drop_before_commit, bc.faults.commit_after_drop = 1, commit_after
    hub.drop("a.xml", orders(bc.order(1)))
    assert hub.run().documents == {"waiting": 1}
    assert hub.run().documents == {}
    assert [(message.status, message.attempts) for message in hub.messages()] == [("waiting", 0)]
    time.sleep(1.5)
    assert hub.retry().documents == ({"done": 1} if commit_after else {"waiting": 1})
    bc.settle(1)
    hub.retry()
    assert bc.orders() == [("1", [0])]


def test_an_order_that_someone_else_entered_and_posted_is_held(hub, bc):
    bc.distributor.insert("sales_invoices", "north", external_document_number="T-1", number="9")
    hub.drop("a.xml", orders(bc.order(1), bc.order(2)))
    assert hub.run().documents == {"held": 1, "done": 1}
    assert hub.apply().documents == {"held": 1, "done": 1}
    assert hub.outcomes(1)[0].reason_code == "posted"
    assert bc.orders() == [("2", [0])]


def test_an_action_follows_the_write_once_even_if_its_answer_is_lost(hub, bc):
    hub.change("routes/orders", erp=bc.target | {"action": "shipAndInvoice"})
    bc.faults.drop_after_commit = 2
    hub.drop("a.xml", orders(bc.order(1, 3)), age=9)
    hub.drop("b.xml", orders(bc.order(1, 3)))
    assert hub.run().documents == {"done": 1, "duplicate": 1}
    assert (bc.orders(), bc.orders("sales_invoice")) == ([], [("1", [3])])


def test_a_refused_action_is_retried_alone(hub, bc):
    hub.change("routes/orders", erp=bc.target | {"action": "shipAndInvoice"})
    hub.drop("a.xml", f"<Orders><Order><ID>T-1</ID><Customer>{bc.customer}</Customer></Order></Orders>")
    hub.run()
    [outcome] = hub.outcomes(1)
    assert (outcome.status, "nothing to post" in outcome.reason) == ("parked", True)
    [header] = bc.distributor.rows("sales_orders", "north", number=outcome.erp_number)
    with bc.distributor.books("north") as books:
        books.add("sales_order_lines", {"document_id": header["id"], "line_object_number": bc.items[1]})
    assert hub.retry().documents == {"done": 1}
    assert (bc.orders(), bc.orders("sales_invoice")) == ([], [("1", [1])])


@pytest.mark.parametrize("on_change", ["hold", "update"])
def test_a_mended_mapping_reaches_a_document_whose_action_was_refused(hub, bc, on_change):
    hub.change("routes/orders", erp=bc.target | {"action": "shipAndInvoice"}, on_change=on_change)
    hub.define("mappings/order", MAPPING.replace("each: Line", "each: Row"))
    hub.drop("a.xml", orders(bc.order(1, 3)))
    assert hub.run().documents == {"parked": 1}
    hub.define("mappings/order", MAPPING)
    if on_change == "hold":
        assert hub.retry().documents == {"held": 1}
    result = hub.apply() if on_change == "hold" else hub.retry()
    assert result.documents == {"done": 1}
    assert (bc.orders(), bc.orders("sales_invoice")) == ([], [("1", [3])])


def test_a_misspelt_action_stops_the_run_before_any_write(hub, bc):
    hub.change("routes/orders", erp=bc.target | {"action": "shipAndInvoic"})
    hub.drop("a.xml", orders(bc.order(1)))
    with pytest.raises(SetupError, match="Did you mean 'shipAndInvoice'"):
        hub.run()
    assert bc.orders() == []


def test_the_company_can_come_from_the_document_and_is_part_of_its_identity(hub, bc):
    hub.define("mappings/order", MAPPING.replace("  total:", "  firm: '@firm'\n  total:"))
    hub.change("routes/orders", company={"from": "firm"})
    hub.drop(
        "a.xml",
        orders(
            *(bc.order(1).replace("<Order>", f'<Order firm="{name}">') for name in ("north", "SOUTH", "east"))
        ),
    )
    assert hub.run().documents == {"done": 2, "parked": 1}
    assert bc.orders(company="north") == bc.orders(company="south") == [("1", [0])]
    assert "'east' is not a company" in hub.messages()[0].reason


def test_several_children_can_fill_one_target(hub, bc):
    hub.define(
        "mappings/order",
        MAPPING + "  freight:\n    each: Freight\n    fields: {item: ., quantity: {value: 1}}\n",
    )
    children = bc.target["children"]
    hub.change("routes/orders", erp=bc.target | {"children": children | {"freight": children["lines"]}})
    hub.drop("a.xml", orders(bc.order(1, 0).replace("</Order>", f"<Freight>{bc.items[4]}</Freight></Order>")))
    hub.run()
    assert bc.orders() == [("1", [0, 4])]


def test_with_the_erp_down_messages_are_accepted_and_spend_no_attempts(hub, bc):
    hub.change("connections/api", backoff=0)
    bc.faults.fail, bc.faults.retry_after = 10_000, 0
    for number in (1, 2):
        hub.drop(f"{number}.xml", orders(bc.order(number)))
        with pytest.raises(TransientError):
            hub.run()
    assert [(message.status, message.attempts) for message in hub.messages()] == [("waiting", 0)] * 2
    bc.faults.fail = 0
    assert hub.run().documents == {"done": 2}


def test_an_update_without_an_answer_waits_and_holds_up_no_other(hub, bc):
    hub.change("routes/orders", on_change="update")
    hub.drop("a.xml", orders(bc.order(1, 0)))
    hub.run()
    bc.faults.drop_before_commit = 1
    hub.drop("b.xml", orders(bc.order(1, 1)))
    assert hub.run().documents == {"waiting": 1}
    hub.drop("c.xml", orders(bc.order(2)))
    assert hub.run().documents == {"done": 1}
    time.sleep(0.5)  # The settling time.
    assert hub.retry().documents == {"done": 1}
    assert bc.orders() == [("1", [1]), ("2", [0])]


def test_a_key_that_cannot_be_searched_for_parks_its_document_alone(hub, bc):
    code = f"""
        def orders(context):
            return [{{"reference": name, "customer": "{bc.customer}"}} for name in ("T-1", " ", "T-3")]
    """
    hub.define("code/blank.py", code)
    hub.change("routes/orders", mapping=[], handler="blank:orders")
    hub.drop("a.xml", "{}")
    assert hub.run().documents == {"done": 2, "parked": 1}
    assert bc.orders() == [("1", []), ("3", [])]


def test_a_field_without_a_property_is_found_before_any_document_comes(hub, erp):
    def failure():
        with hub.open() as project:
            return next(check_connections(project, ["api"])).failure

    assert failure() is None
    lines = erp.target["children"]["lines"]
    hub.change("routes/orders", erp=erp.target | {"omit": [], "children": {"lines": lines["entity"]}})
    assert re.findall(r"rename or omit the field '(\w+)'", failure())[:2] == ["total", "item"]
