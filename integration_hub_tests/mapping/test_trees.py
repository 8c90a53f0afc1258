"""XML, JSON and staged data."""

import io
import re
from decimal import Decimal

import pytest

from integration_hub.errors import SetupError
from integration_hub_tests.mapping.helpers import collect, mapper, run

ORDER = "format: xml\neach: /Order\nfields: {id: {from: ID, required: true}}"
ITEMS = "format: json\nfields: {id: id, n: {from: n, type: decimal}}\n"


@pytest.mark.parametrize(
    "payload",
    [
        '<Order xmlns="urn:example:order" xmlns:b="urn:example:basic"><b:ID>PO-77</b:ID></Order>',
        '<o:Order xmlns:o="urn:example:order"><ID xmlns="urn:example:basic">PO-77</ID></o:Order>',
        "<Order><ID>\n PO<!-- x -->-<![CDATA[77]]><?pi?>\n</ID></Order>",
        '<!DOCTYPE Order SYSTEM "absent.dtd"><Order><ID>PO-77</ID></Order>',
        '<!DOCTYPE Order [<!ENTITY n "77">]><Order><ID>PO-&n;</ID></Order>',
        '<?xml version="1.0" encoding="UTF-16"?><Order><ID>PO-77</ID></Order>'.encode("utf-16"),
    ],
)
def test_the_spelling_of_xml_does_not_matter(payload):
    assert run(ORDER, payload).values == [{"id": "PO-77"}]


def test_nothing_external_is_read(tmp_path):
    (tmp_path / "text").write_text("private")
    (tmp_path / "dtd").write_text('<!ENTITY e "private">')
    for doctype in (
        f'[<!ENTITY e SYSTEM "{(tmp_path / "text").as_uri()}">]',
        f'SYSTEM "{(tmp_path / "dtd").as_uri()}"',
        f'[<!ENTITY % p SYSTEM "{(tmp_path / "dtd").as_uri()}">%p;]',
    ):
        assert "private" not in run(ORDER, f"<!DOCTYPE Order {doctype}><Order><ID>a&e;b</ID></Order>").refusal


LAUGHS = "".join(f'<!ENTITY e{n + 1} "{f"&e{n};" * 10}">' for n in range(10))


@pytest.mark.parametrize(
    ("mapping", "payload", "message"),
    [
        (ORDER, "<Order>\n<ID>1</Id></Order>", "line 2: not well-formed"),
        (ORDER, "", "the payload is empty"),
        (ORDER, b"<Order><ID>\xe4</ID></Order>", "Set encoding"),
        (
            ORDER,
            "<Invoice><No>1</No></Invoice>",
            "each: /Order matches nothing. The file has: /Invoice, /Invoice/No",
        ),
        (
            ORDER,
            f'<!DOCTYPE Order [<!ENTITY e0 "ha">{LAUGHS}]><Order><ID>&e10;</ID></Order>',
            "amplification",
        ),
        (ORDER, "<Order>" * 3000 + "</Order>" * 3000, "nested more than 256"),
        (ITEMS, "[" * 100_000, "nested more than 256"),
        (ITEMS, '[{"id": 1},\n{"id": 2,}]', """line 2: '[{"id": 1}, {"id": 2,}]': not valid JSON"""),
        (ITEMS, '[{"id": 1}, {"id": 2}, {"id": 3},]', "not valid JSON"),
        (ITEMS, '[{"id": 1}, {"id": 2}, {"id": 3}}', "not valid JSON"),
        (ITEMS, '[{"id": 1}, {"id": 2}, {"id": 3}', "not valid JSON"),
        (ITEMS, '{"id": 1}\n{"id": NaN}\n{"id": 3}', """line 2: '{"id": 1} {"id": NaN} {"id"': not valid"""),
        (ITEMS, '{"id": "\\ud800"}', "not valid JSON"),
        (ITEMS, b'{"id": 1}\n{"id": "\xe4"}', "line 2, byte 19: this is not utf-8 text. Set encoding"),
        (ITEMS, "[]", "no rows. The file is an empty list, []. If that is normal, set allow_empty: true"),
        (ITEMS + "each: /items", "[ ]", "each: /items matches nothing. The file is an empty list"),
        (ITEMS, "null", "no rows. The file holds no object with a key"),
        (ITEMS + "each: /root/items", '{"items": [{"id": 1}]}', "write /items."),
    ],
    ids=lambda value: str(value)[-30:],
)
def test_a_bad_payload_is_refused_whole(mapping, payload, message):
    assert message in run(mapping, payload).refusal


def test_a_field_path_with_root_is_corrected_too():
    mapping = "format: json\nfields: {id: id, to: /root/to}"
    assert "write /to" in run(mapping, '{"id": 1, "to": 2}').messages[0]


def test_an_empty_payload_can_be_allowed():
    assert run(ITEMS + "allow_empty: true", "[        ]").values == []


@pytest.mark.parametrize(
    ("each", "payload"),
    [
        ("/", '[{"id": 7, "n": 1.10}, {"id": "08", "n": "2"}]'),
        ("/", '\ufeff{"id": 7, "n": 1.10}\r\n\r\n{"id": "08", "n": "2"}\r\n'),
        (
            "/a/b",
            '{"z": [1, {"b": "]\\"\\\\"}], "a": {"b": [{"id": 7, "n": 1.10}, {"id": "08", "n": 2}], "c": 1}}',
        ),
        ("/a/b", '[{"a": {"b": {"id": 7, "n": 1.10}}}, {"a": null}, {"a": {"b": [[{"id": "08", "n": 2}]]}}]'),
        ("/*", '{"x": {"id": 7, "n": 1.10}, "y": {"id": "08", "n": 2}}'),
    ],
)
def test_json_needs_no_wrapper(each, payload):
    values = run(f"{ITEMS}each: '{each}'", payload).values
    assert [(row["id"], str(row["n"])) for row in values] == [("7", "1.10"), ("08", "2")]


def test_marks_apply_to_json_strings_and_not_to_its_numbers():
    mapping = ITEMS.replace("json", '{type: json, decimal: ","}')
    assert [row["n"] for row in run(mapping, '[{"n": 1.234}, {"n": "1.234"}]').values] == [
        Decimal("1.234"),
        1234,
    ]
    assert "Set decimal" in run(ITEMS, '{"n": "1,234"}').messages[0]


@pytest.mark.parametrize(
    ("mapping", "payload", "message"),
    [
        (ORDER, "<Order>\n<ID>1</ID><ID>2</ID></Order>", "line 2, /Order/ID: id '1': is one of 2 matches"),
        (ORDER, "<Order><ID>1<b/>2</ID></Order>", "holds elements"),
        (ORDER, "<Order><No>1</No></Order>", "Found here: No"),
        (ITEMS, '[{"id": 1}, {"n": [1, 2]}]', "/[2]/n: n '1': is one of 2 matches"),
        (ITEMS, '{"n": 1, "id": "a:b", "n": 2}', "is one of 2 matches"),
        (ITEMS, '{"id": 0, "id": false}', "is one of 2 matches"),
        (ITEMS, '{"orders": [{"id": 1}]}', "Check each. Found here: orders, orders/id"),
        (ITEMS, '{"id": {"a": 1}}', "is an object"),
        (ITEMS, '[{"n": 1}, {"n": true}]', "n 'true': not a number"),
    ],
)
def test_a_value_is_never_guessed(mapping, payload, message):
    result = run(mapping, payload)
    assert message in result.messages[0]
    assert result.documents[-1].problems


STATEMENTS = """
    format: xml
    each: /File/Stmt/Ntry
    skip: {from: '@void', equals: true}
    file:
      fields: {count: {from: /File/End/Count, type: integer}, sender: /File/@from}
      checks: count(documents) = count
    fields:
      sender: {field: sender}
      statement: ../Id
      closing: {from: "../Bal[Tp/Cd='CLBD']/Amt", type: decimal}
      buyer: Party[@role='buyer']/ID
      other: Party[@role!='buyer' and ID]/ID
      second: Note[2]
      notes: {from: Note, several: join, separator: /}
    children:
      parts:
        each: Part
        fields: {statement: /File/Stmt/Id}
        children:
          taxes: {each: Tax, when: {from: ., above: 0}, fields: {rate: ., part: ../@id}}
"""
FILE = """<File from="bank"><Junk><a><b/><b/></a></Junk>
    <Stmt><Id>S1</Id>
      <Ntry><Party role="buyer"><ID>B</ID></Party><Party role="payer"><ID>P</ID></Party>
        <Note>a</Note><Note>b</Note></Ntry>
      <Ntry void="true"/><Ntry><Part id="1"><Tax>0</Tax><Tax>7</Tax></Part><Part/></Ntry>
      <Bal><Tp><Cd>OPBD</Cd></Tp><Amt>1</Amt></Bal><Bal><Tp><Cd>CLBD</Cd></Tp><Amt>2</Amt></Bal></Stmt>
    <Stmt><Ntry/><Id>S2</Id></Stmt><End><Count>3</Count></End></File>"""


@pytest.mark.slow
def test_values_come_from_anywhere_around_a_document():
    bare = dict.fromkeys(("buyer", "other", "second", "notes")) | {"sender": "bank", "parts": []}
    first = bare | {"statement": "S1", "closing": 2}
    parts = [{"statement": "S1", "taxes": [{"rate": "7", "part": "1"}]}, {"statement": "S1", "taxes": []}]
    expected = [
        first | {"buyer": "B", "other": "P", "second": "b", "notes": "a/b"},
        first | {"parts": parts},
        bare | {"statement": "S2", "closing": None},
    ]
    assert run(STATEMENTS, FILE).values == expected
    for window in range(8, len(FILE), 23):
        assert collect(mapper(STATEMENTS, window=window), FILE).values == expected


def test_a_failed_control_total_gives_no_documents():
    assert "'3 against 4': fails the check" in run(STATEMENTS, FILE.replace("t>3<", "t>4<")).refusal
    assert "no value" in run(STATEMENTS, FILE.replace("<Count>3</Count>", "")).refusal


def test_json_values_after_the_documents_reach_them():
    payload = (
        '{"orders": [' + ", ".join(f'{{"id": {n}}}' for n in range(30)) + '], "shop": {"name": "north"}}'
    )
    values = run("format: json\neach: /orders\nfields: {id: id, shop: /shop/name}", payload).values
    assert values == [{"id": str(n), "shop": "north"} for n in range(30)]


def test_a_bad_payload_disturbs_no_other():
    large = io.BytesIO(b"[" + b'{"id": 9}, ' * 40 + b"oops]")
    result = collect(
        mapper(ITEMS, window=200), '{"id": 1}', "{", '[{"n": "x"}, {"id": 2}]', large, '{"id": 3}'
    )
    assert [(d.payload, d.position, d.values["id"]) for d in result.documents] == [
        *((0, 1, "1"), (2, 1, None), (2, 2, "2"), (4, 1, "3"))
    ]
    assert [(p.payload, p.position) for p in result.problems] == [(1, None), (2, 1), (3, None)]


def test_a_document_past_the_size_limit_is_refused(monkeypatch):
    for module in ("xml", "json_text"):
        monkeypatch.setattr(f"integration_hub.mapping.formats.{module}.MAX_DOCUMENT", 5000)
    for mapping, payload in [
        (ORDER, f"<Order>{'<a/>' * 3000}</Order>"),
        (ITEMS, f'[{{"id": [{"1," * 9000}1]}}]'),
    ]:
        assert "one document is larger" in collect(mapper(mapping, window=500), payload).refusal


SHOP = """
    format: json
    fields: {reference: no, total: {from: total, type: decimal}, at: {from: at, type: datetime}}
    children: {lines: {each: items, fields: {price: {from: ., type: decimal}}}}
"""
PARTNER = """
    format: xml
    fields: {reference: '@no', total: {from: '@total', type: decimal}, at: {from: '@at', type: datetime}}
    children: {lines: {each: P, fields: {price: {from: ., type: decimal}}}}
"""
SALES = """
    format: staged
    time_zone: Europe/Berlin
    fields:
      reference: {from: reference, transform: upper, required: true}
      total: {from: total, type: decimal}
      day: {from: at, type: date}
    children: {lines: {each: lines, fields: {price: {from: price, type: decimal}, order: ../reference}}}
    checks: sum(lines.price) = total
"""


def test_two_formats_share_one_staged_mapping():
    shop = run([SHOP, SALES], '{"no": "a", "total": 1.234, "at": "2027-01-31T23:20Z", "items": [1.234]}')
    partner = run([PARTNER, SALES], '<O no="a" total="1.234" at="2027-01-31T23:20Z"><P>1.234</P></O>')
    assert shop.values == partner.values
    (order,) = shop.values
    assert (order["reference"], str(order["day"])) == ("A", "2027-02-01")
    assert order["lines"] == [{"price": Decimal("1.234"), "order": "a"}]


def test_problems_pass_through_a_staged_mapping():
    payload = '[{"no": "a", "total": 1, "items": ["x"]}, {"no": "b", "total": 2}, {"no": "c", "total": 0}]'
    result = run([SHOP, SALES], payload)
    assert [order["reference"] for order in result.good] == ["C"]
    assert result.messages == [
        "/[1]/items: price 'x': not a number",
        "staged document 2, /: '0 against 2': fails the check sum(lines.price) = total",
    ]
    assert "not valid JSON" in run([SHOP, SALES], payload[:-1]).refusal


def test_a_payload_whose_documents_were_all_skipped_passes_a_staged_mapping():
    assert (
        run([SHOP + "    skip: {from: no, equals: test}", SALES], '{"no": "test", "total": 0}').values == []
    )


@pytest.mark.parametrize(
    ("mappings", "message"),
    [
        ([SALES], "List that mapping before it"),
        ([SHOP, SHOP], "must have format: staged"),
        ([SHOP, SALES.replace("from: reference", "from: refrence")], "Did you mean 'reference'"),
        ([SHOP, SALES.replace("each: lines", "each: line")], "Did you mean 'lines'"),
    ],
)
def test_a_chain_must_fit_together(mappings, message):
    with pytest.raises(SetupError, match=message):
        mapper(*mappings)


@pytest.mark.parametrize("rule", ["", "skip: {from: state, equals: void}"])
@pytest.mark.parametrize(
    ("kind", "payload"),
    [("json", '"Unauthorized"'), ("json", "{}"), ("json", '{"error": 1}'), ("xml", "<Error>Busy</Error>")],
)
def test_an_error_page_is_no_empty_document(kind, payload, rule):
    result = run(f"format: {kind}\nfields: {{id: id}}\n{rule}", payload)
    assert result.good == []
    assert "none of the mapping's paths matches" in result.messages[0]


def test_a_stranger_can_be_left_out_or_only_tested():
    payload = '[{"id": 1}, {"count": 1}]'
    assert run("format: json\nwhen: {from: id, empty: false}\nfields: {id: id}", payload).values == [
        {"id": "1"}
    ]
    tested = "format: json\nfields: {a: {value: x, cases: [{when: {from: id, equals: 1}, value: y}]}}"
    assert run(tested, payload).values == [{"a": "y"}, {"a": "x"}]


CASED = """
each: /Orders/Order
fields: {id: ID, note: Head/Note, buyer: "Party[Role='buyer']/Name"}
children: {lines: {each: Lines/Line, fields: {item: Item, unit: %s}}}
"""
CASED_ORDER = {
    "xml": "<Order><ID>1</ID><Head><Note>n</Note></Head><Party><Role>buyer</Role><Name>b</Name></Party>"
    '<Lines><Line Unit="kg"><Item>A</Item></Line></Lines></Order>',
    "json": '{"ID": 1, "Head": {"Note": "n"}, "Party": {"Role": "buyer", "Name": "b"},'
    ' "Lines": {"Line": [{"Item": "A", "Unit": "kg"}]}}',
}


@pytest.mark.parametrize("kind", CASED_ORDER)
@pytest.mark.parametrize("name", ["Head", "Note", "Role", "Lines", "Line", "Item", "Unit"])
@pytest.mark.parametrize("good", [0, 2])
def test_a_name_in_another_letter_case_is_not_taken_for_absent(kind, name, good):
    each = [CASED_ORDER[kind]] * good + [re.sub(rf"\b{name}\b", name.lower(), CASED_ORDER[kind])]
    xml, json = f"<Orders>{''.join(each)}</Orders>", f'{{"Orders": {{"Order": [{",".join(each)}]}}}}'
    unit, payload = ("'@Unit'", xml) if kind == "xml" else ("Unit", json)
    result = run(f"format: {kind}{CASED % unit}", payload)
    assert (
        result.good == [{"id": "1", "note": "n", "buyer": "b", "lines": [{"item": "A", "unit": "kg"}]}] * good
    )
    [message] = result.messages
    assert f"{name.lower()}', and paths mind letter case" in message


def cased_orders(kind, each, head="<Batch>7</Batch>"):
    """`each` has pairs of a name and an order."""
    if kind == "xml":
        orders = (re.sub(r"\bOrder\b", name, order) for name, order in each)
        return f"<Orders>{head}{''.join(orders)}</Orders>"
    members = ",".join(f'"{name}": [{order}]' for name, order in each)
    return f'{{"Orders": {{"{head[1:6]}": 7, {members}}}}}'


def cased(kind, more=""):
    return f"format: {kind}\n{more}" + CASED % ("'@Unit'" if kind == "xml" else "Unit")


@pytest.mark.parametrize("kind", CASED_ORDER)
@pytest.mark.parametrize("names", ["order", "Order order", "order Order Order", "Order Order ORDER Order"])
def test_a_document_in_another_letter_case_is_not_left_out(kind, names):
    payload = cased_orders(kind, [(name, CASED_ORDER[kind]) for name in names.split()])
    assert "paths mind letter case" in run(cased(kind, "allow_empty: true"), payload).refusal


@pytest.mark.parametrize("kind", CASED_ORDER)
def test_a_document_is_not_left_out_for_the_letter_case_of_what_selects_it(kind):
    mapping = cased(kind, "allow_empty: true").replace("/Orders/Order", "/Orders/Order[ID='1']")
    payload = cased_orders(kind, [("Order", CASED_ORDER[kind].replace("ID", "Id"))] * 3)
    assert "'Id', and paths mind letter case" in run(mapping, payload).refusal


@pytest.mark.parametrize("kind", CASED_ORDER)
def test_a_line_in_another_letter_case_is_not_left_out_beside_others(kind):
    order = CASED_ORDER[kind].replace("</Lines>", "<line><Item>B</Item></line></Lines>")
    order = order.replace("]}}", '], "line": {"Item": "B"}}}')
    [message] = run(cased(kind), cased_orders(kind, [("Order", order)])).messages
    assert "'line', and paths mind letter case" in message


@pytest.mark.parametrize("kind", CASED_ORDER)
def test_an_outer_value_in_another_letter_case_is_not_taken_for_absent(kind):
    mapping, each = cased(kind).replace("id: ID", "batch: /Orders/Batch"), [("Order", CASED_ORDER[kind])] * 6
    assert [order["batch"] for order in run(mapping, cased_orders(kind, each)).values] == ["7"] * 6
    result = run(mapping, cased_orders(kind, each, "<batch>7</batch>"))
    assert not result.good
    assert "'batch', and paths mind letter case" in result.messages[0]


def test_a_plain_value_in_another_letter_case_is_not_left_out():
    mapping = "format: xml\neach: /Ids/Id\nfields: {id: .}"
    assert "'id', and paths mind" in run(mapping, "<Ids><Id>1</Id><id>2</id><Id>3</Id></Ids>").refusal


def test_names_that_differ_in_letter_case_can_both_be_there_or_both_be_read():
    assert run(ITEMS, '[{"id": "a", "ID": "b"}]').values == [{"id": "a", "n": None}]
    both = "format: json\nfields: {small: id, large: ID}"
    assert run(both, '[{"id": "a"}]').values == [{"small": "a", "large": None}]
