import io
import json
import re
from datetime import UTC, date, datetime
from decimal import Decimal
from pathlib import Path

import pyarrow.parquet as pq
import pytest

from integration_hub.errors import DataError, SetupError
from integration_hub_tests.mapping.writers.helpers import marked, payload, write

LINES = [{"rate": 19, "amount": 10}, {"rate": 7, "amount": 1}, {"rate": 19, "amount": 5}]


def lines(layout, rows, **options):
    return payload(layout, rows, **options).decode().splitlines()


def test_the_manual_gives_what_it_shows():
    text = (Path(__file__).parents[3] / "docs" / "export-formats.md").read_text(encoding="utf-8")
    examples = re.findall(r"```json\n([^`]*)```\n\n```yaml\n([^`]*)```\n\n```\w+\n([^`]*)```", text)
    assert len(examples) == text.count("```yaml") > 0
    for rows, mapping, shown in examples:
        assert lines(mapping, json.loads(rows, parse_float=Decimal)) == shown.splitlines()


def test_fields_pass_through_the_pipeline_of_imports(tmp_path):
    (tmp_path / "lookups").mkdir()
    (tmp_path / "lookups" / "items.csv").write_text("theirs,ours\nX1,a\n", encoding="utf-8")
    mapping = """
        format: {type: csv, delimiter: ";", decimal: ","}
        fields:
          item: {to: Article, lookup: {table: items, key: ours, value: theirs}}
          name: {from: item, transform: [upper, {pad: 3}]}
          net: {type: decimal, negative_if: {from: kind, equals: credit}}
          gross: {formula: net * 1.19, round: 2}
          terms: {cases: [{when: {field: net, below: 0}, value: REFUND}], value: NET30}
          both: {join: [name, terms], separator: /}
          day: {type: date, format: dd.MM.yyyy}
    """
    row = {"ITEM": "a", "net": Decimal("10.50"), "kind": "credit", "day": "2027-01-31"}
    assert lines(mapping, [row], definitions=tmp_path) == [
        "Article;name;net;gross;terms;both;day",
        "X1;00A;-10,50;-12,50;REFUND;00A/REFUND;31.01.2027",
    ]
    with pytest.raises(DataError, match="Row 3: item 'b': no entry in items"):
        write(mapping, [row, row, row | {"ITEM": "b"}], definitions=tmp_path)


def test_a_field_without_a_type_keeps_its_columns():
    mapping = """
        format: jsonl
        fields: {a: {to: a, default: 0}, b: {field: a}, c: {required: true}, d: {from: a, default: n/a}}
    """
    assert lines(mapping, marked(a=["1.50", None], c=["2", "3"])) == [
        '{"a":1.50,"b":1.50,"c":2,"d":"1.50"}',
        '{"a":0,"b":0,"c":3,"d":"n/a"}',
    ]
    with pytest.raises(DataError, match="Row 1: c: a value is required"):
        write(mapping, marked(a=["1"], c=[None]))


def test_null_if_applies_to_columns_of_any_type():
    mapping = "{format: jsonl, null_if: [1753-01-01, NULL], fields: {a: {to: a}, b: b}}"
    columns = {"a": [date(1753, 1, 1), date(2027, 1, 1)], "b": ["NULL", "x"]}
    assert lines(mapping, columns) == ['{"a":null,"b":null}', '{"a":"2027-01-01","b":"x"}']


def test_a_time_without_a_zone_is_in_the_mappings():
    mapping = """
        format: csv
        time_zone: Europe/Berlin
        fields:
          a: 1
          b: {to: 2, from: a, type: datetime}
          c: {to: 3, from: a, type: datetime, format: HHzzz}
    """
    assert lines(mapping, {"a": [datetime(2027, 7, 1, 12)]}) == [
        "2027-07-01T12:00:00,2027-07-01T10:00:00Z,12+02:00"
    ]


@pytest.mark.parametrize(
    ("style", "expected"),
    [
        ("places: 3", ["  -1234.500", "      0.000", "    100.050"]),
        ("places: 2, decimal: ',', thousands: .", ["  -1.234,50", "       0,00", "     100,05"]),
        ("implied_decimals: 2, fill: 0", ["-0000123450", "00000000000", "00000010005"]),
        ("implied_decimals: 2, fill: 0, sign: trailing", ["0000123450-", "0000000000 ", "0000010005 "]),
        ("round: 0, align: left", ["-1235      ", "0          ", "100        "]),
    ],
)
def test_numbers_in_fixed_width(style, expected):
    mapping = f"{{format: fixed, fields: {{a: {{to: 1-11, type: decimal, {style}}}}}}}"
    assert lines(mapping, marked(a=["-1234.50000", "0", "100.05", None])) == [*expected, " " * 11]


@pytest.mark.parametrize(
    ("places", "column", "expected"),
    [
        (2, ["100", "-0.5", "1.25", None], ["100,00", "-0,50", "1,25", ""]),
        (2, ["100.000", "100", "0.0000", None], ["100,00", "100,00", "0,00", ""]),
        (0, ["100.0", "100", "-10.00", None], ["100", "100", "-10", ""]),
    ],
)
def test_places_add_and_drop_only_zeros(places, column, expected):
    field = f"{{to: 1, type: decimal, places: {places}}}"
    mapping = f"{{format: {{type: csv, delimiter: ';', decimal: ','}}, fields: {{a: {field}, b: 2}}}}"
    assert lines(mapping, marked(a=column, b=["1"] * 4)) == [f"{text};1" for text in expected]


@pytest.mark.parametrize(
    ("field", "value", "message"),
    [
        ("", "Größe", "'Größe' is wider than the 4 positions at 1-4"),
        ("", -1234, "'-1234' is wider"),
        ("", "a\nb", "holds a line break"),
        ("type: decimal, places: 1", "1.25", "'1.25' has more than 1 decimal places. Set round: 1"),
        ("type: decimal, implied_decimals: 1", "1.25", "has more than 1 decimal places"),
        ("fill: 0, align: left", 12, "would become another number"),
        ("type: blob", b"\xff", "not UTF-8 text"),
    ],
)
def test_a_value_is_never_cut_or_rounded(field, value, message):
    with pytest.raises(DataError, match=f"Row 3, column 'a': .*{message}"):
        write(f"{{format: fixed, fields: {{a: {{to: 1-4, {field}}}}}}}", {"a": [None, None, value]})


def test_records_without_line_ends_and_blobs():
    mapping = """
        format: {type: fixed, line_end: none, record_length: 10, encoding: cp500}
        fields: {a: {to: 2-3, type: blob}, b: {from: a, to: 5-, type: blob, format: base64}}
    """
    assert payload(mapping, {"a": [b"a", b"bc"]}).decode("cp500") == " a  YQ==   bc YmM=  "


def test_a_header_can_hold_totals_and_the_time_under_one_byte_order_mark():
    mapping = """
        format: {type: csv, encoding: utf-16}
        file:
          fields: {total: {to: 1, formula: sum(documents.a)}, made: {to: 2, from: _now, type: datetime}}
        fields: {row: {to: 1, from: _position}, a: {to: 3, type: decimal}}
    """
    started = datetime.now(UTC).replace(microsecond=0)
    header, *body = write(mapping, marked(a=["0.1", "0.2", "0.3"]))[0].decode("utf-16").split()
    assert (header[:4], body) == ("0.6,", ["1,,0.1", "2,,0.2", "3,,0.3"])
    assert started <= datetime.fromisoformat(header[4:]) <= datetime.now(UTC)


@pytest.mark.parametrize("kind", ["csv", "excel"])
def test_a_failed_check_stops_the_export(kind):
    rest = "file: {checks: [sum(documents.a) = 0]}\nfields: {a: {to: A, type: integer}}"
    mapping = f"format: {kind}\n{rest}"
    assert write(mapping, {"a": [5, -2, -3]})[1].lines == 3
    with pytest.raises(DataError, match="The file: '1 against 0': fails the check"):
        write(mapping, {"a": [5, -2, -2]})


def test_children_are_skipped_and_grouped():
    mapping = """
        format: jsonl
        fields: {id: {to: head/id}}
        children:
          large:
            from: lines
            skip: {from: amount, below: 5}
            fields: {amount: .}
          taxes:
            from: lines
            each: head/taxes
            group_by: rate
            fields: {rate: , base: {formula: sum(members.amount)}}
            children: {members: {from: ., keep: false, fields: {amount: {type: integer}}}}
    """
    taxes = [{"rate": 19, "base": 15}, {"rate": 7, "base": 1}]
    documents = lines(
        mapping, [{"id": 1, "lines": LINES}, {"id": 2, "lines": None}, {"id": 3, "lines": LINES}]
    )
    assert list(map(json.loads, documents)) == [
        {"head": {"id": 1, "taxes": taxes}, "large": [10, 5]},
        {"head": {"id": 2, "taxes": []}, "large": []},
        {"head": {"id": 3, "taxes": taxes}, "large": [10, 5]},
    ]


def test_json_around_the_documents():
    mapping = """
        format: {type: json, empty: omit}
        each: /data/orders
        file: {fields: {count: {to: meta/count, formula: count(documents)}}}
        fields: {id: , city: address/city}
    """
    rows = [{"id": 1, "city": "X"}, {"id": 2, "city": None}, {"id": None, "city": None}]
    assert json.loads(payload(mapping, rows)) == {
        "meta": {"count": 3},
        "data": {"orders": [{"id": 1, "address": {"city": "X"}}, {"id": 2}, {}]},
    }


def test_xml_leaves_out_an_element_only_when_nothing_is_lost():
    mapping = """
        format: xml
        each: /O
        fields:
          buyer: {to: "P[@role='buyer']/ID"}
          amount: A
          currency: {to: A/@c, value: EUR}
          quantity: Q
          unit: Q/@u
    """
    row = dict.fromkeys(["buyer", "amount", "quantity", "unit"])
    assert lines(mapping, [row | {"unit": "EA"}])[1] == '<O><Q u="EA"></Q></O>'
    assert lines(mapping, [row | {"buyer": "7", "amount": 0}])[1] == (
        '<O><P role="buyer"><ID>7</ID></P><A c="EUR">0</A></O>'
    )
    assert payload(mapping, []) == b""
    with pytest.raises(DataError, match="O is the root element, so a file holds one document"):
        write(mapping, [row, row])


def test_parquet_keeps_types_under_new_names():
    mapping = """
        format: parquet
        fields: {day: {to: Day}, total: {formula: sum(lines.amount), places: 2}}
        children: {lines: {fields: {amount: {to: Amount, type: integer}}}}
    """
    table = pq.read_table(io.BytesIO(payload(mapping, [{"day": date(2027, 1, 1), "lines": LINES[:1]}])))
    assert table.to_pylist() == [{"Day": date(2027, 1, 1), "total": Decimal(10), "lines": [{"Amount": 10}]}]
    assert table.schema.field("total").type.scale == 2


def test_a_column_that_the_source_lacks_is_named():
    with pytest.raises(SetupError, match=r"column 'amuont', which the source lacks\. Did you mean 'amount'"):
        write("{format: csv, fields: {amuont: {to: A}}}", LINES)
    with pytest.raises(SetupError, match="reads 'rate' as child rows"):
        write("{format: json, children: {rate: {fields: {a: {to: A}}}}}", LINES)


def test_a_csv_field_has_its_own_width_and_quotes():
    layout = """
        format: {type: csv, delimiter: ";", decimal: ","}
        fields:
          name: {to: Name, quote: true}
          code: {to: Code, width: 3}
          net: {to: Net, type: decimal, places: 2, width: 7, fill: 0}
    """
    rows = [{"name": 'Disk 5"', "code": "ä", "net": -1.5}, {"name": None, "code": "a;", "net": 12.0}]
    assert lines(layout, rows) == ["Name;Code;Net", '"Disk 5""";ä  ;-001,50', '"";"a; ";0012,00']
    with pytest.raises(DataError, match="'abcd' is wider than the 3 positions"):
        lines(layout, [rows[0] | {"code": "abcd"}])
