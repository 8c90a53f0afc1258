"""Payloads whose structure differs from the mapping's, and children that must have rows."""

import json
from pathlib import Path

import pytest

from integration_hub_tests.mapping.helpers import collect, mapper, run

EXAMPLES = Path(__file__).parents[2] / "definitions" / "mappings"
LINE = "<Line><Item>A</Item></Line>"


def build_mapping(format_type, each, settings=""):
    documents = "/Orders/Order" if format_type == "xml" else "/"
    child = f"{{each: {each}, {settings} fields: {{item: Item, order: /Orders/Order/ID}}}}"
    return f"format: {format_type}\neach: {documents}\nfields: {{id: ID}}\nchildren:\n  lines: {child}\n"


def build_orders(*bodies):
    return "<Orders>" + "".join(f"<Order><ID>1</ID>{body}</Order>" for body in bodies) + "</Orders>"


@pytest.mark.parametrize("settings", ["", "required: true,"])
@pytest.mark.parametrize(
    ("each", "body", "actual_path"),
    [
        ("Line", f"<Lines>{LINE}{LINE}</Lines>", "Lines/Line"),
        ("Line", f"<LineList><Count>1</Count><Sum>1</Sum>{LINE}</LineList>", "LineList/Line"),
        ("Line", f'<Body><Details n="1"><Count>1</Count>{LINE}</Details></Body>', "Body/Details/Line"),
        ("Lines/Line", LINE, "Line"),
        ("Lines/Line", f"<Positions>{LINE}</Positions>", "Positions/Line"),
    ],
)
def test_xml_rows_at_another_path_park_their_document(each, body, actual_path, settings):
    expected_body = LINE if each == "Line" else f"<Lines>{LINE}</Lines>"
    result = run(build_mapping("xml", each, settings), build_orders(expected_body, body))
    assert result.good == [{"id": "1", "lines": [{"item": "A", "order": "1"}]}]
    [message] = result.messages
    assert f"Order[2]: lines: nothing is at {each}, but the payload has {actual_path}." in message


@pytest.mark.parametrize(
    ("each", "members", "actual_path"),
    [
        ("lines", {"data": {"lines": [{"Item": "A"}]}}, "data/lines"),
        ("data/lines", {"lines": [{"Item": "A"}]}, "lines"),
    ],
)
def test_json_rows_at_another_path_park_their_document(each, members, actual_path):
    result = run(build_mapping("json", each), json.dumps([{"ID": 1}, {"ID": 2} | members]))
    assert result.good == [{"id": "1", "lines": []}]
    assert f"/[2]: lines: nothing is at {each}, but the payload has {actual_path}." in result.messages[0]


@pytest.mark.parametrize(
    ("mapping", "payload"),
    [
        (build_mapping("xml", "Line"), build_orders("<Address><Line>High Street</Line></Address>")),
        (build_mapping("xml", "Line"), build_orders(f"<Quote><No>7</No><Day>1</Day>{LINE}</Quote>")),
        (build_mapping("xml", "\"Line[Item='B']\""), build_orders(LINE)),
        (build_mapping("xml", "Lines/Line"), build_orders(f"<Lines/><Returns>{LINE}</Returns>")),
        (build_mapping("xml", "Line", "required: false,"), build_orders(f"<Returns>{LINE}</Returns>")),
        (
            build_mapping("xml", "Line") + "  returns: {each: Returns/Line, fields: {item: Item}}",
            build_orders(f"<Returns>{LINE}</Returns>"),
        ),
        (build_mapping("json", "lines"), '{"ID": 1, "lines": [], "refund": {"lines": [{"Item": "A"}]}}'),
    ],
    ids=["other fields", "other record", "predicate", "empty wrapper", "optional", "sibling", "empty list"],
)
def test_other_data_of_the_same_name_is_accepted(mapping, payload):
    [document] = run(mapping, payload).values
    assert document["lines"] == []


@pytest.mark.parametrize(
    ("mapping", "payload", "empty_payload"),
    [
        ("format: xml\neach: /File/Order", "<File><All><Order><ID>1</ID></Order></All></File>", "<File/>"),
        ("format: json\neach: /Order", '{"All": {"Order": [{"ID": 1}]}}', '{"Order": []}'),
    ],
)
def test_allow_empty_does_not_accept_documents_at_another_path(mapping, payload, empty_payload):
    mapping += "\nallow_empty: true\nfields: {id: ID}"
    assert "All/Order. Change each" in collect(mapper(mapping), payload).refusal
    assert "All/Order. Change each" in collect(mapper(mapping, window=64), payload + " " * 64).refusal
    assert run(mapping, empty_payload).values == []


@pytest.mark.parametrize(
    ("mapping", "payload", "message"),
    [
        (
            build_mapping("xml", "Line", "required: true,"),
            build_orders(LINE, "<Position/>"),
            "Order[2]: lines: at least one row is required, and nothing is at Line. Found here: ID, Position",
        ),
        (
            build_mapping("json", "lines", "required: true, skip: {from: Item, equals: void},"),
            '[{"ID": 1, "lines": [{"Item": "A"}]}, {"ID": 2, "lines": [{"Item": "void"}]}]',
            "/[2]: lines: at least one row is required",
        ),
        (
            "format: fixed\nwhen: {from: 1, equals: H}\nfields: {id: 2}\n"
            "children: {lines: {required: true, when: {from: 1, equals: L}, fields: {item: 2}}}",
            "H1\nLA\nH2\n",
            "line 3: lines: at least one row is required",
        ),
    ],
    ids=["xml", "json", "fixed"],
)
def test_a_required_child_parks_a_parent_without_rows(mapping, payload, message):
    result = run(mapping, payload)
    assert [document["id"] for document in result.good] == ["1"]
    [actual_message] = result.messages
    assert actual_message.endswith(message)


@pytest.mark.parametrize(
    ("comparison", "expected"),
    [("=", [2]), ("!=", [1, 3]), ("<", [1]), ("<=", [1, 2]), (">", [3]), (">=", [2, 3])],
)
def test_a_check_compares_its_sides(comparison, expected):
    mapping = f"format: json\nfields: {{n: {{from: n, type: integer}}}}\nchecks: [n / 3 {comparison} 2 / 3]"
    result = run(mapping, '[{"n": 1}, {"n": 2}, {"n": 3}, {"n": null}]')
    assert [document["n"] for document in result.good] == expected


@pytest.mark.parametrize(("quantities", "reason"), [([], "at least one row"), ([1, -5], "quantity > 0")])
def test_the_example_mappings_refuse_impossible_orders(quantities, reason):
    items = [{"sku": "A", "quantity": quantity} for quantity in quantities]
    shop_mappings = [(EXAMPLES / f"{name}.yaml").read_text() for name in ("shop_order", "sales_order")]
    [message] = run(shop_mappings, json.dumps({"number": 1, "email": "a", "items": items})).messages
    assert reason in message

    lines = "".join(
        f"<OrderLine><LineItem><ID>1</ID><Quantity>{quantity}</Quantity></LineItem></OrderLine>"
        for quantity in quantities
    )
    buyer = "<BuyerCustomerParty><Party><EndpointID>1</EndpointID></Party></BuyerCustomerParty>"
    order = f"<Order><ID>1</ID><IssueDate>2027-01-31</IssueDate>{buyer}{lines}</Order>"
    [message] = run((EXAMPLES / "peppol_order.yaml").read_text(), order).messages
    assert reason in message


NOTES = """
    format: json
    fields: {id: id, po: "meta[key='po']/value"}
    children: {notes: {each: meta, fields: {key: key, order: ../id}}}
"""


def test_an_object_with_numbered_keys_reads_as_a_list():
    items = [{"key": "po", "value": "PO-1"}, {"key": "gate", "value": "5"}]
    lists = [items, {"0": items[0], "1": None, "7": items[1]}]
    notes = [{"key": "po", "order": "1"}, {"key": "gate", "order": "1"}]
    payload = json.dumps([{"id": 1, "meta": meta} for meta in lists])
    assert run(NOTES, payload).values == [{"id": "1", "po": "PO-1", "notes": notes}] * 2


@pytest.mark.parametrize("each", ["/", "/orders", "/batches/orders"])
def test_documents_may_be_in_objects_with_numbered_keys(each):
    value = {str(2 * number): {"id": number} for number in range(20)}
    for name in reversed(each.split("/")[1:] if each != "/" else []):
        value = {"3": {name: value}}
    assert run(f"format: json\neach: {each}\nfields: {{id: id}}", json.dumps(value)).values == [
        {"id": str(number)} for number in range(20)
    ]


@pytest.mark.parametrize("path", ["sizes/38/stock", "sizes/*/stock"])
def test_numbered_keys_can_still_be_addressed(path):
    payload = '{"sizes": {"38": {"stock": 2}}}'
    assert run(f"format: json\nfields: {{stock: {path}}}", payload).values == [{"stock": "2"}]


@pytest.mark.parametrize(
    ("mapping", "payload"),
    [
        (NOTES, json.dumps({"id": 1, "meta": json.dumps([{"key": "po", "value": "PO-1"}])})),
        ("format: json\nfields: {id: id, city: to/city}", json.dumps({"id": 1, "to": '{"city": "Ulm"}'})),
        (
            "format: xml\nfields: {id: id, city: to/city}",
            "<o><id>1</id><to><![CDATA[<city>Ulm</city>]]></to></o>",
        ),
    ],
)
def test_a_path_into_an_embedded_document_is_an_error(mapping, payload):
    result = run(mapping, payload)
    assert result.good == []
    assert "runs into text that holds JSON or XML" in result.messages[0]


def test_an_embedded_document_can_be_read_as_text():
    mapping = "format: json\nfields: {text: to, city: to/city}"
    assert run(mapping, json.dumps({"to": '{"a": 1}'})).values == [{"text": '{"a": 1}', "city": None}]


@pytest.mark.parametrize(
    "lines", [[{}], ["A"], {"line": [{"sku": "A"}]}, {"a": {"sku": "A"}}, [{"product": {"code": "A"}}]]
)
def test_a_child_row_without_any_mapped_path_parks_its_document(lines):
    child = "{each: lines, fields: {order: ../id, sku: sku, name: product/name}}"
    mapping = f"format: json\nfields: {{id: id}}\nchildren: {{lines: {child}}}"
    orders = [{"id": 1, "lines": [{"sku": None}, {"product": None}]}, {"id": 2, "lines": lines}]
    result = run(mapping, json.dumps(orders))
    assert result.good == [{"id": "1", "lines": [{"order": "1", "sku": None, "name": None}] * 2}]
    assert result.messages[0].startswith("/[2]/lines: none of the mapping's paths matches")
