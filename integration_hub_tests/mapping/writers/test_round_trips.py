"""What is written reads back equal: through an import mapping, and through another library."""

import io
import json
from datetime import UTC, date, datetime
from decimal import Decimal
from pathlib import Path
from zoneinfo import ZoneInfo

import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from lxml import etree

from integration_hub.config.mapping.patterns import format_instant
from integration_hub_tests.mapping.helpers import collect, mapper
from integration_hub_tests.mapping.writers.helpers import batches, payload, writer

pytestmark = pytest.mark.slow

PEPPOL_OUT, PEPPOL_IN = (
    (Path(__file__).parent / "peppol" / name).read_text(encoding="utf-8")
    for name in ("export.yaml", "import.yaml")
)
quick = settings(max_examples=25, deadline=None, derandomize=True)

LINE = pa.struct([("item", pa.string()), ("amount", pa.decimal128(30, 12))])
SCHEMA = pa.schema(
    [
        ("number", pa.int64()),
        ("name", pa.string()),
        ("paid", pa.bool_()),
        ("day", pa.date32()),
        ("at", pa.timestamp("us", "UTC")),
        ("lines", pa.list_(LINE)),
    ]
)
TYPES = {"number": "integer", "name": "text", "paid": "boolean", "day": "date", "at": "datetime"}


def orders(alphabet, lines=0, most=10**17, places=12):
    """Imports take surrounding spaces for padding, and empty text for no value."""
    text = st.none() | st.text(alphabet, min_size=1, max_size=10).map(lambda x: f"a{x}z")
    amount = st.integers(-most * 10**places, most * 10**places).map(lambda n: Decimal(f"{n}E-{places}"))
    order = {
        "name": text,
        "paid": st.none() | st.booleans(),
        "day": st.none() | st.dates(),
        "at": st.none() | st.datetimes(timezones=st.just(UTC)),
        "lines": st.lists(
            st.fixed_dictionaries({"item": text, "amount": amount}), min_size=lines, max_size=3
        ),
    }
    numbered = st.lists(st.fixed_dictionaries(order), min_size=1, max_size=5)
    return numbered.map(lambda rows: [{"number": n} | row for n, row in enumerate(rows, -1)])


def reading(head, lines, prefix=""):
    fields = ", ".join(f"{name}: {{from: {name}, type: {kind}}}" for name, kind in TYPES.items())
    inner = f"item: {prefix}item, amount: {{from: {prefix}amount, type: decimal}}"
    return f"{head}\nfields: {{{fields}}}\nchildren: {{lines: {{{lines} fields: {{{inner}}}}}}}"


def read(mapping, content):
    return collect(mapper(mapping), content).values


def table(rows):
    return pa.Table.from_pylist(rows, SCHEMA)


AWKWARD = st.sampled_from("\"'\\<>&,;\r\n\t _xä€😀")
ANY = AWKWARD | st.characters(codec="utf-8")
PRINTABLE = AWKWARD | st.characters(exclude_categories=["C"])


@quick
@given(orders(ANY), st.sampled_from(["json", "jsonl"]), st.sampled_from(["write", "omit"]))
def test_json(rows, kind, empty):
    content = payload({"type": kind, "empty": empty}, table(rows))
    assert read(reading("format: json", "each: lines,"), content) == rows
    documents = [json.loads(one, parse_float=Decimal) for one in writer(kind).each(batches(table(rows)))]
    assert [(x["name"], x["lines"]) for x in documents] == [(x["name"], x["lines"]) for x in rows]


@quick
@given(orders(PRINTABLE), st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]))
def test_xml(rows, encoding):
    layout = {"type": "xml", "encoding": encoding}
    mapping = reading("format: xml\neach: /Documents/Document", "each: lines,")
    assert read(mapping, payload(layout, table(rows))) == rows
    assert [read(mapping, one)[0] for one in writer(layout).each(batches(table(rows)))] == rows


@quick
@given(st.lists(st.text(PRINTABLE, min_size=1), min_size=1))
def test_xml_keeps_white_space_in_text_and_attributes(texts):
    content = payload("{format: xml, fields: {a: {to: A}, b: {from: a, to: A/@b}}}", {"a": texts})
    assert [(x.text, x.get("b")) for x in etree.fromstring(content).iter("A")] == [(x, x) for x in texts]


@quick
@given(orders(PRINTABLE, lines=1), st.sampled_from(".,"), st.sampled_from(",;|"))
def test_csv(rows, mark, delimiter):
    layout = {"type": "csv", "decimal": mark, "delimiter": delimiter}
    mapping = reading(f"format: {json.dumps(layout)}\ngroup_by: number", "", "lines.")
    assert read(mapping, payload(layout, table(rows))) == rows


@quick
@given(orders(PRINTABLE, lines=1))
def test_excel(rows):
    rows = [row | {"at": row["at"] and row["at"].replace(microsecond=0)} for row in rows]
    mapping = reading('format: {type: excel, decimal: "."}\ngroup_by: number', "", "lines.")
    assert read(mapping, payload("excel", table(rows))) == rows


@quick
@given(st.lists(st.text(ANY | st.just("0"), min_size=1).map(lambda x: f"_x000D_{x}"), min_size=1))
def test_excel_keeps_any_text(texts):
    sheet = openpyxl.load_workbook(io.BytesIO(payload("excel", {"a": texts}))).active
    assert [openpyxl.utils.escape.unescape(text) for (text,) in sheet.values] == ["a", *texts]


@quick
@given(orders(ANY))
def test_parquet(rows):
    assert pq.read_table(io.BytesIO(payload("parquet", table(rows)))).to_pylist() == rows


RECORDS_OUT = """
format: FORMAT
file:
  fields:
    head: {to: 1, value: A}
    count: {to: COUNT, formula: count(documents), type: integer}
    end: {to: 1, value: Z, record: trailer}
    total: {to: TOTAL, formula: sum(documents.lines.amount), implied_decimals: 2, record: trailer}
fields:
  kind: {to: 1, value: H}
  number: {to: COUNT}
  name: {to: TEXT}
  paid: {to: PAID}
  day: {to: DAY, type: date, format: ddMMyyyy}
  at: {to: AT, type: datetime, format: "yyyyMMddHHmmssffffffzzz"}
  end: {to: 1, value: T, record: trailer}
  count: {to: COUNT, formula: count(lines), record: trailer}
children:
  lines:
    fields:
      kind: {to: 1, value: L}
      item: {to: TEXT}
      amount: {to: AMOUNT, type: decimal, implied_decimals: 2, sign: trailing}
"""
RECORDS_IN = """
format: FORMAT
when: {from: 1, equals: H}
file:
  fields:
    count: {from: COUNT, type: integer, record: {from: 1, equals: A}}
    total: {from: TOTAL, type: decimal, implied_decimals: 2, record: {from: 1, equals: Z}}
  checks: [count(documents) = count, sum(documents.lines.amount) = total]
fields:
  number: {from: COUNT, type: integer}
  name: {from: TEXT}
  paid: {from: PAID, type: boolean}
  day: {from: DAY, type: date, format: ddMMyyyy}
  at: {from: AT, type: datetime, format: "yyyyMMddHHmmssffffffzzz"}
  count: {from: COUNT, type: integer, record: {from: 1, equals: T}, keep: false}
checks: [count(lines) = count]
children:
  lines:
    when: {from: 1, equals: L}
    fields:
      item: {from: TEXT}
      amount: {from: AMOUNT, type: decimal, implied_decimals: 2}
"""
PLACES = ("FORMAT", "COUNT", "TOTAL", "TEXT", "PAID", "DAY", "AT", "AMOUNT")


@pytest.mark.parametrize(
    "places",
    [
        ("fixed", "2-5", "6-25", "6-17", "18-22", "23-30", "31-56", "20-39"),
        ("{type: csv, header: false, delimiter: ';'}", "2", "3", "3", "4", "5", "7", "4"),
    ],
    ids=["fixed", "csv"],
)
@quick
@given(orders(PRINTABLE.filter(lambda x: x not in "\r\n"), most=10**15, places=2))
def test_header_line_and_trailer_records(places, rows):
    out, back = RECORDS_OUT, RECORDS_IN
    for name, place in zip(PLACES, places, strict=True):
        out, back = (text.replace(f": {name}", f": {place}") for text in (out, back))
    assert read(back, payload(out, table(rows))) == rows
    assert [read(back, one)[0] for one in writer(out).each(batches(table(rows)))] == rows


@quick
@given(
    st.lists(
        st.integers(10**11, 3 * 10**15).map(lambda n: datetime.fromtimestamp(n / 10**6, UTC))
        | st.integers(-200, 200).map(lambda n: datetime.fromtimestamp(1824944400 + n * 60, UTC)),
        min_size=1,
    ),
    st.sampled_from(["Europe/Berlin", "America/St_Johns", "UTC"]),
)
def test_a_column_of_instants_is_spelt_like_one(instants, zone):
    pattern = "ddd d MMM yy, 'at' hh:mm:ss.fff tt zzz"
    content = payload({"type": "json", "datetime_format": pattern}, {"at": instants}, time_zone=zone)
    expected = [format_instant(pattern, instant.astimezone(ZoneInfo(zone))) for instant in instants]
    assert [row["at"] for row in json.loads(content)] == expected


def test_a_peppol_invoice():
    line = {"unit": "EA", "category": "S", "rate": Decimal(19)}
    invoice = {
        "reference": "0042",
        "issued": date(2027, 1, 31),
        "due": None,
        "currency": "EUR",
        "buyer_reference": "PO <7> & 8",
        "seller_id": "4012345000009",
        "seller_scheme": "0088",
        "seller_country": "DE",
        "seller_vat": "DE123456789",
        "seller": "Größe GmbH",
        "buyer_id": "5790000435975",
        "buyer_scheme": "0088",
        "buyer_country": "DK",
        "buyer": "Example ApS",
        "payable": Decimal("23.92"),
        "charges": [],
        "taxes": [{"base": Decimal("20.10"), "category": "S", "rate": Decimal(19)}],
        "lines": [
            line
            | {"name": "Bolt", "quantity": Decimal(3), "price": Decimal("0.7"), "amount": Decimal("2.1")},
            line | {"name": "Nut", "quantity": Decimal("1.5"), "price": Decimal(12), "amount": Decimal(18)},
        ],
    }
    content = payload(PEPPOL_OUT, [invoice])
    assert read(PEPPOL_IN, content) == [invoice]
    assert b"DueDate" not in content
    assert list(writer(PEPPOL_OUT).each(batches([invoice] * 3))) == [content] * 3


def test_the_public_peppol_invoice_comes_out_as_it_went_in(samples):
    def leaves(content):
        found = (x for x in etree.fromstring(content).iter("{*}*") if not len(x))
        return [([a.tag for a in x.iterancestors()], x.tag, dict(x.attrib), x.text) for x in found]

    original = (samples / "ubl" / "peppol-invoice-base.xml").read_bytes()
    invoices = read(PEPPOL_IN, original)
    content = payload(PEPPOL_OUT, invoices)
    assert read(PEPPOL_IN, content) == invoices
    # Each element is the original's, with the same namespace, attributes and text, and in the same order.
    theirs, ours = iter(leaves(original)), leaves(content)
    assert len(ours) > 40
    assert [leaf for leaf in ours if leaf not in theirs] == []
