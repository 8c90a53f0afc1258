"""Mappings drafted from samples and converted from Data Exchange definitions."""

import json
import re
from datetime import date
from decimal import Decimal

import pytest

from integration_hub.errors import DataError
from integration_hub.mapping.drafts.data_exchange import convert_definition
from integration_hub.mapping.drafts.sample import draft_from_sample
from integration_hub_tests.mapping.helpers import collect, mapper, run, workbook

ORDER = {"order_no": "007", "day": date(2027, 1, 31), "amount": Decimal("1.5")}
LINES = [{"qty": 1}, {"qty": 2}]


@pytest.mark.parametrize(
    ("name", "payload", "values"),
    [
        ("a.csv", b"Report\nOrder No;Day;Amount\n007;31.01.2027;1,50\n", ORDER),
        ("a.csv", b"007,x\n", {"column_1": "007", "column_2": "x"}),
        ("a.xlsx", workbook(["Order No", "Day", "Amount"], ["007", date(2027, 1, 31), 1.5]), ORDER),
        (
            "a.json",
            b'{"orders": [{"orderNo": "007", "day": "2027-01-31", "amount": 1.5,'
            b' "line": [{"qty": 1}, {"qty": 2}]}]}',
            ORDER | {"line": LINES},
        ),
        (
            "a.xml",
            b'<a:O xmlns:a="urn:a" OrderNo="007"><Day>2027-01-31</Day><Amount>1.5</Amount>'
            b'<Line Qty="1"/><Line Qty="2"/></a:O>',
            ORDER | {"line": LINES},
        ),
        (
            "a.json",
            b'{"id": "7", "line": {"0": {"qty": 1}, "2": {"qty": 2}}}',
            {"id": "7", "line": LINES},
        ),
        ("a.txt", b"AB   007\nCDE  008\n", {"at_1": "AB", "at_6": "007"}),
    ],
    ids=range(7),
)
def test_a_draft_reads_its_sample(tmp_path, name, payload, values):
    (tmp_path / name).write_bytes(payload)
    draft = draft_from_sample(tmp_path / name, "fixed" if name == "a.txt" else None, None)
    assert run(draft, payload).values[0] == values


@pytest.mark.parametrize(
    "name",
    [
        *("ubl/peppol-invoice-allowances.xml", "camt/053-multicurrency.xml", "cxml/order-request.xml"),
        *("json/woocommerce-orders.json", "json/northwind-orders-25.jsonl", "xlsx/title-rows.xlsx"),
        *("csv-exports/ubs-bank.csv", "csv-exports/xero-journal.csv", "csv-exports/ocbc-bank-title-rows.csv"),
    ],
)
def test_drafts_of_public_files_map_them_without_problems(samples, name):
    result = collect(mapper(draft_from_sample(samples / name, None, None)), (samples / name).read_bytes())
    assert len(result.values[0]) > 2


def test_converted_definitions_give_the_listed_inputs(samples):
    files = json.loads((samples / "expected.json").read_text(encoding="utf-8"))["files"]
    cases = [(name, *pair) for name, entry in files.items() for pair in entry.get("inputs", {}).items()]
    assert len(cases) == 3
    for name, input_name, lines in cases:
        text, _ = convert_definition(samples / name)
        documents = run(text, (samples / input_name).read_bytes()).values
        for index, (code, stated) in enumerate(lines.items()):
            rows = documents if index == 0 else documents[0][code.lower()]
            section = text if index == 0 else text.partition(f"  {code.lower()}:\n")[2]
            assert len(rows) == stated["records"]
            for number, column in stated["columns_with_values"].items():
                field = re.search(rf"(\w+): .*  # column {number}\b", section)[1]
                first = next(row[field] for row in rows if row[field] is not None)
                assert str(first) == (column["first"][:10] if isinstance(first, date) else column["first"]), (
                    field
                )


def test_sign_and_multiplier_carry_over_and_the_rest_is_listed(samples):
    definition, statement = (
        samples / "bc-data-exchange/def-sepa-camt.xml",
        samples / "camt/053-multicurrency.xml",
    )
    text, left = convert_definition(definition)
    amounts = [Decimal("1250.50"), Decimal("-500.25"), Decimal("-99.99")]
    assert [-row["amount"] for row in run(text, statement.read_bytes()).values] == amounts
    assert any("--table 274" in line for line in left)
    assert any("MappingCodeunit 1260" in line for line in left)
    text, _ = convert_definition(definition, table="274")
    assert [row["statement_amount"] for row in run(text, statement.read_bytes()).values] == amounts


def test_exchange_rates_convert_without_their_container_columns(samples):
    text, _ = convert_definition(samples / "bc-data-exchange/def-ecb-exchange-rates.xml")
    rates = (
        '<Envelope><Cube><Cube time="2027-01-04"><Cube currency="USD" rate="1.1"/></Cube></Cube></Envelope>'
    )
    (row,) = run(text, rates).values
    assert (row["time"], row["currency"], row["rate"]) == ("2027-01-04", "USD", Decimal("1.1"))


def test_an_export_definition_is_refused(samples):
    with pytest.raises(DataError, match="export definition"):
        convert_definition(samples / "bc-data-exchange/def-positive-pay-export.xml")


TEXT_DEFINITION = """<root>
<DataExchDef Code="BANK" Type="0" FileType="{}" ColumnSeparator="2" FooterTag="END">
  <DataExchLineDef Code="L">
    <DataExchColumnDef ColumnNo="1" Name="Day" DataType="1" DataFormat="dd-MM-yy" Length="8"/>
    <DataExchColumnDef ColumnNo="2" Name="Sum" DataType="2" DataFormattingCulture="da-dk" Length="5"/>
    <DataExchColumnDef ColumnNo="3" Name="Side" NegativeSignIdentifier="d" Length="1"/>
    <DataExchColumnDef ColumnNo="4" Name="Text" Length="3"/>
    <DataExchMapping TableId="274">
      <DataExchFieldMapping ColumnNo="2" FieldID="7"/><DataExchFieldMapping ColumnNo="3" FieldID="7"/>
      <DataExchFieldMapping ColumnNo="4" FieldID="6" TransformationRule="DASH"><TransformationRules>
        <Code>DASH</Code><TransformationType>5</TransformationType><FindValue>-</FindValue>
        <ReplaceValue>&amp;#032;</ReplaceValue><NextTransformationRule>UPPERCASE</NextTransformationRule>
      </TransformationRules></DataExchFieldMapping>
      <DataExchFieldMapping ColumnNo="1" FieldID="6" TransformationRule="OURS"/>
</DataExchMapping></DataExchLineDef></DataExchDef></root>"""


@pytest.mark.parametrize(("kind", "line"), [(1, "03-04-27;1.234;D;æ-b"), (2, "03-04-271.234Dæ-b")])
def test_text_definitions_convert_with_their_rules(tmp_path, kind, line):
    (tmp_path / "bank.xml").write_text(TEXT_DEFINITION.format(kind))
    text, left = convert_definition(tmp_path / "bank.xml")
    (row,) = run(text, f"{line}\r\nEND\r\n".encode("cp1252")).values
    assert (row["day"], row["statement_amount"], row["description"]) == (date(2027, 4, 3), -1234, "Æ B")
    assert any("the rule OURS" in line for line in left)
