import io
import json
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from uuid import UUID

import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from lxml import etree

from integration_hub.errors import DataError, SetupError
from integration_hub.mapping.writers import excel, parquet
from integration_hub_tests.mapping.writers.helpers import batches, marked, payload, write, writer

FORMATS = ["csv", "json", "jsonl", "xml", "excel", "parquet"]
NOON = datetime(2027, 7, 1, 12, tzinfo=UTC)


def sheet(content):
    return openpyxl.load_workbook(io.BytesIO(content)).active


def test_no_rows_give_a_well_formed_file():
    empty = pa.table({"a": pa.array([], pa.int64())})
    assert payload("csv", empty) == b"a\r\n"
    assert json.loads(payload("json", empty)) == []
    assert payload("jsonl", empty) == b""
    assert len(etree.fromstring(payload("xml", empty))) == 0
    assert list(sheet(payload("excel", empty)).values) == [("a",)]
    assert pq.read_table(io.BytesIO(payload("parquet", empty))) == empty


@pytest.mark.parametrize("kind", FORMATS)
def test_each_document_is_a_payload_and_the_same_rows_give_the_same_bytes(kind):
    rows = [{"a": 1}, {"a": 2}, {"a": 3}]
    payloads = list(writer(kind).each(batches(rows)))
    if kind == "json":
        assert list(map(json.loads, payloads)) == rows
    else:
        assert payloads == [payload(kind, [row]) for row in rows]


@pytest.mark.parametrize("kind", FORMATS)
@pytest.mark.parametrize("text", ["NaN", "1,5", '1,"x":2', "=1+1"])
def test_a_decimal_that_is_no_number_names_its_row(kind, text):
    with pytest.raises(DataError, match=r"Row 3, column 'a': .* is not a number"):
        write(kind, marked(a=["1", None, text]))


def test_json_numbers_are_valid_and_exact():
    table = marked(a=["+007.50", ".5", "1E-7", "12345678901234567890.123456789"])
    assert payload("jsonl", table).split() == [
        b'{"a":7.50}',
        b'{"a":0.5}',
        b'{"a":0.0000001}',
        b'{"a":12345678901234567890.123456789}',
    ]
    assert payload({"type": "jsonl", "decimals": "text"}, marked(a=["1.50"])) == b'{"a":"1.50"}\n'
    with pytest.raises(DataError, match="Row 2, column 'a': 'inf' is not a number"):
        write("json", {"a": [1.0, float("inf")]})


def test_uncommon_column_types():
    columns = {
        "id": pa.array([UUID(int=1).bytes], pa.uuid()),
        "code": pa.array(["x"]).dictionary_encode(),
        "long": pa.array(["y"], pa.large_string()),
    }
    assert json.loads(payload("json", columns)) == [{"id": str(UUID(int=1)), "code": "x", "long": "y"}]
    for value in (timedelta(days=1), [1], {"x": 1}):
        with pytest.raises(DataError, match="The column 'a' has the type"):
            write("csv", {"a": [value]})


def test_date_formats_use_the_time_zone():
    layout = {"type": "csv", "header": False, "date_format": "dd.MM.yyyy", "datetime_format": "HH:mm zzz"}
    columns = {"a": [date(2027, 1, 2), None], "b": [NOON, None], "c": [NOON.replace(tzinfo=None), None]}
    assert (
        payload(layout, columns, time_zone="Europe/Berlin")
        == b"02.01.2027,14:00 +02:00,12:00 +02:00\r\n,,\r\n"
    )
    assert payload({"type": "jsonl", "datetime_format": "unix"}, {"a": [NOON]}) == b'{"a":1814443200}\n'
    with pytest.raises(DataError, match="Row 1, column 'a': '1969-12-31' would read back as another century"):
        write({"type": "csv", "date_format": "ddMMyy"}, {"a": [date(1969, 12, 31)]})


def test_a_table_keeps_a_document_without_lines():
    rows = [{"id": 1, "lines": []}, {"id": 2, "lines": [{"n": 1, "taxes": [{"t": 7}, {"t": 8}]}, {"n": 2}]}]
    assert payload("csv", rows).split() == [b"id,lines.n,lines.taxes.t", b"1,,", b"2,1,7", b"2,1,8", b"2,2,"]
    with pytest.raises(SetupError, match="cannot hold both 'a' and 'b'"):
        write("csv", [{"a": [{"x": 1}], "b": [{"x": 1}]}])


@pytest.mark.parametrize("kind", ["csv", "excel", "parquet"])
def test_columns_that_change_part_way_are_refused(kind, monkeypatch):
    monkeypatch.setattr(parquet, "ROW_GROUP", 1)
    with pytest.raises(DataError, match="changed"):
        writer(kind).write(batches({"a": [1]}) + batches({"b": [1]}), io.BytesIO())


@pytest.mark.parametrize("kind", ["json", "xml", "parquet"])
def test_two_columns_of_one_name_are_refused_where_one_would_be_lost(kind):
    with pytest.raises(SetupError, match="two columns"):
        write(kind, pa.table([[1], [2]], names=["a", "a"]))


@pytest.mark.parametrize("kind", ["csv", "json", "xml"])
def test_a_character_that_the_encoding_lacks_names_the_child_row(kind):
    rows = [{"lines": [{"city": "Köln"}]}] * 2 + [{"lines": [{"city": "Å"}, {"city": "Łódź"}]}]
    made = writer({"type": kind, "encoding": "cp1252"})
    message = "Row 3, lines 2, column 'city': cp1252 has no 'Ł'"
    with pytest.raises(DataError, match=message):
        made.write(batches(rows), io.BytesIO())
    *payloads, invalid_row = made.each(batches(rows))
    assert [type(payload) for payload in payloads] == [bytes, bytes]
    assert (invalid_row.row_index, invalid_row.reason[: len(message)]) == (2, message)
    assert made.content_type.endswith("; charset=windows-1252")


def test_xml_refuses_what_it_cannot_carry():
    with pytest.raises(DataError, match=r"Row 3, column 'a': .* holds a control character"):
        write("xml", {"a": ["x", "\t", "\x0b"]})
    with pytest.raises(SetupError, match="'Order No' is not a name in XML"):
        write("xml", {"Order No": [1]})


def test_excel_cells_are_typed_and_text_stays_text():
    values = {"a": "=1+1", "b": "007", "c": Decimal("12.50"), "d": True, "e": date(2027, 1, 31), "f": NOON}
    content, written = write("excel", [values], time_zone="Europe/Berlin")
    row = sheet(content)[2]
    assert [cell.data_type for cell in row] == ["s", "s", "n", "b", "d", "d"]
    assert [cell.value for cell in row[:4]] == ["=1+1", "007", 12.5, True]
    assert [cell.value.isoformat() for cell in row[4:]] == ["2027-01-31T00:00:00", "2027-07-01T14:00:00"]
    assert written.warnings == []


def test_excel_gets_as_text_what_it_would_change():
    content, written = write("excel", {"a": [1234567890123456, 5], "b": [date(1753, 1, 1), None]})
    assert list(sheet(content).values)[1:] == [("1234567890123456", "1753-01-01"), (5, None)]
    assert "written as text, in 'a', 'b'" in written.warnings[0]


def test_excel_refuses_what_does_not_fit(monkeypatch):
    with pytest.raises(DataError, match=r"Row 2, column 'a': .* 32,767 characters"):
        write("excel", {"a": ["é" * 32_767, "😀" * 16_384]})
    monkeypatch.setattr(excel, "MAX_ROWS", 3)
    assert write("excel", {"a": [1, 2]})[1].lines == 2
    with pytest.raises(DataError, match="A sheet holds 3 rows"):
        write("excel", {"a": [1, 2, 3]})


def test_parquet_holds_marked_decimals_exactly_or_not_at_all():
    content = payload("parquet", marked(a=["1.5" + "0" * 50, None, "-" + "9" * 18 + "." + "9" * 20]))
    values = pq.read_table(io.BytesIO(content))["a"].to_pylist()
    assert values == [Decimal("1.5"), None, Decimal("-" + "9" * 18 + "." + "9" * 20)]
    for text in ("1" * 19, "0." + "1" * 21):
        with pytest.raises(DataError, match=r"Row 1, column 'a': .* more than 18 digits or 20 places"):
            write("parquet", marked(a=[text]))


@pytest.mark.parametrize("kind", ["csv", "jsonl"])
def test_a_large_batch_is_written_whole_and_in_order(kind):
    writer(kind).write([pa.record_batch({"a": range(45_001)})], target := io.BytesIO())
    numbers = [int(line.strip(b'{"a":}')) for line in target.getvalue().split()[kind == "csv" :]]
    assert numbers == list(range(45_001))
