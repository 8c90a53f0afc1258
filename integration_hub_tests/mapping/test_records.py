"""Delimited text, fixed-width text and workbooks."""

import io
import zipfile
from datetime import date, time
from decimal import Decimal

import pytest
from openpyxl.utils.datetime import CALENDAR_MAC_1904

from integration_hub.mapping.formats import delimited
from integration_hub_tests.mapping.helpers import collect, mapper, run, workbook

TABLE = "format: csv\nfields: {order: Order No, amount: {from: Amount, type: decimal}}\n"
CLEAN = "Order No,Amount,Note\n007,1.50,x\nB,2,y\n"


@pytest.mark.parametrize(
    "payload",
    [
        CLEAN,
        *(CLEAN.replace(",", mark) for mark in (";", "\t", "|", ", ")),
        *(CLEAN.replace("\n", end) for end in ("\r\n", "\r", "\n\n,,\n ,\n")),
        CLEAN.replace("Order No,Amount", " ORDER_NO ,amount"),
        CLEAN.replace(",", ";").replace(".", ","),
        "\ufeff" + CLEAN.rstrip(),
        "Orders, by day, for May, 2027\n\n" + CLEAN,
        "sep=;\n" + CLEAN.replace(",", ";") + "\x1a",
        'Note,Amount,OrderNo\n"a\n""b"", c","1.50", "007"\n5" disk,2,B\n',
        "Order No,Amount,Note\n007,1.50\nOrder No,Amount,Note\nB,2,y\n",
        'Order No,Amount,Note\n007,1.50,\n\ufeff"ORDER NO", AMOUNT, NOTE\nB,2,y\n',
    ],
)
def test_a_table_reads_the_same_however_it_was_saved(payload):
    assert run(TABLE, payload).values == [
        {"order": "007", "amount": Decimal("1.5")},
        {"order": "B", "amount": 2},
    ]


@pytest.mark.parametrize(
    ("mapping", "payload", "message"),
    [
        (
            TABLE,
            "Title\nOrder No;Amt\n1;2\n",
            "line 2: there is no column 'Amount'. Did you mean 'Amt'? The columns",
        ),
        (TABLE, "Order No,Amount,Amount\n1,2,3\n", "columns 2 and 3 are both called 'Amount'"),
        (TABLE, "Order No,Amount\n1,2\nAmount,Order No\n3,4\n", "line 3: the header comes again with its"),
        (TABLE, "Order No,Amount\n", "there are no rows"),
        (TABLE, "", "there are no rows"),
        (TABLE, 'Order No,Amount\n1,2\n"3,4\n5,6\n', "line 3: a quoted value is not closed"),
        (
            TABLE,
            "Order No,Amount\nKöln,1\n".encode("cp1252"),
            "line 2, byte 18: this is not utf-8 text. Set encoding",
        ),
        ("format: {type: csv, header: false}\nfields: {a: 1, b: 2}", "1,5;2,5\n", "Set delimiter"),
        ("format: {type: csv, header: false}\nfields: {a: 1, b: 9}", "1,2\n", "there is no column 9"),
        ("format: excel\nfields: {a: A}", b"PK\x03\x04 cut off", "not a readable .xlsx"),
    ],
)
def test_a_table_that_cannot_be_read_says_why(mapping, payload, message):
    assert message in run(mapping, payload).refusal


@pytest.mark.parametrize("window", [None, 16, 40])
def test_every_bad_row_is_reported_with_its_line(window):
    payload = 'Order No,Amount,Note\nA,1,"two\nlines"\n\nB,x,\nC,1,2,\nD,4,\nE,y,\n'
    result = collect(mapper(TABLE, window=window), payload)
    assert [row["order"] for row in result.good] == ["A", "D"]
    assert result.messages == [
        "line 5, column Amount: amount 'x': not a number",
        "line 6: has 4 cells where 3 are expected. Quote values that hold the delimiter",
        "line 8, column Amount: amount 'y': not a number",
    ]


@pytest.mark.parametrize("rule", ["", "skip: {from: B, equals: void}", "when: {from: C, not_equals: 0}"])
@pytest.mark.parametrize("footer", ["Total,,3.50", " TOTAL: ,,3.50", ",Sub-total,3.50", "End of report"])
def test_a_footer_never_passes_for_a_document(footer, rule):
    mapping = "format: csv\nfields: {a: A, b: B, c: C}\n"
    payload = f"A,B,C\nTotal,oil,1\nx,\n{footer}\n"
    result = run(mapping + rule, payload)
    assert [row["a"] for row in result.good] == ["Total", "x"]
    assert "with skip" in result.messages[0]
    assert len(run(mapping + "skip: {from: A, not_equals: x}", payload).values) == 1


def test_a_when_can_ask_for_a_row_that_says_total():
    mapping = "format: csv\nwhen: {from: A, empty: false}\nfields: {a: A, b: B}"
    assert run(mapping, "A,B\nTotal,\n").values == [{"a": "Total", "b": None}]


@pytest.mark.parametrize(
    ("mapping", "payload"),
    [
        (TABLE, "Order No,Amount,Note\nA,1250,\nB,12"),
        ("format: fixed\nfields: {order: 1, amount: {from: 2-7, type: decimal}}", "A001250\nB0012"),
        ("format: fixed\nfields: {order: 1, amount: {from: 2-7, type: decimal}}", "A  1250\nB  12"),
    ],
)
def test_a_file_cut_off_in_an_amount_gives_no_smaller_amount(mapping, payload):
    result = run(mapping, payload)
    assert result.good == [{"order": "A", "amount": 1250}]
    assert "may be cut off" in result.messages[0]
    assert run(mapping, payload + "\n").values[1] == {"order": "B", "amount": 12}


PADDED = "format: {type: fixed, %s}\nfields: {name: 1-8, amount: {from: 9-14, type: integer}}"


def test_lines_padded_by_bytes_need_that_setting():
    payload = "Alder   001250\nMüller 001250\nBirch   000007\n"
    assert collect(mapper(PADDED % ""), payload).refusal.startswith(
        "line 2: is as long as the other lines in"
    )
    assert run(PADDED % "positions: bytes", payload).values[1] == {"name": "Müller", "amount": 1250}
    assert "inside a character" in run(PADDED % "positions: bytes", "Alder  ü01250\n").messages[0]


def test_accents_stored_apart_do_not_shift_an_amount():
    payload = "Alder   001250\nMu\u0308ller  001250\nBirch   000007\n"
    assert "accents stored apart" in collect(mapper(PADDED % ""), payload).refusal
    assert run(PADDED % "", payload.replace("u\u0308", "ü")).values[1] == {"name": "Müller", "amount": 1250}


def test_a_time_cell_keeps_its_milliseconds():
    payload = workbook(["At"], [time(23, 59, 59, 600_000)], [time(8, 30)])
    assert run("format: excel\nfields: {at: At}", payload).values == [
        {"at": "23:59:59.600"},
        {"at": "08:30:00"},
    ]


def test_spaces_that_are_asked_for_are_kept():
    mapping = "format: csv\nfields: {a: A, b: {from: B, trim: false}}"
    assert run(mapping, "A,B\n" + "1, x \n" * 9).values == [{"a": "1", "b": " x "}] * 9


def test_numbered_columns_take_the_delimiter_that_makes_a_table():
    assert run("format: csv\nfields: {name: 2}", "No;Name\nA;Nut, large\n").values == [{"name": "Nut, large"}]


GROUPED = """
    format: csv
    group_by: [order]
    skip: {from: order, starts_with: total}
    fields: {order: {from: order, transform: upper}, freight: {from: freight, type: decimal}}
    children: {lines: {fields: {item: item}}}
"""


def test_rows_are_grouped_adjacent_or_not():
    result = run(GROUPED, "order,freight,item\nA,,1\nB,7,2\na,5,3\nTotal,12,\nA,5.0,4\n")
    assert result.values == [
        {"order": "A", "freight": 5, "lines": [{"item": "1"}, {"item": "3"}, {"item": "4"}]},
        {"order": "B", "freight": 7, "lines": [{"item": "2"}]},
    ]


def test_rows_that_disagree_park_their_document():
    result = run(GROUPED, "order,freight,item\nA,5,1\nB,7,2\nA,6,3\n")
    assert [order["order"] for order in result.good] == ["B"]
    assert result.messages[0].startswith("line 4, column freight: freight '6': disagrees with line 2")


@pytest.mark.parametrize(("row", "message"), [(",5,2", "has no order"), ("x,A,5,2", "has 4 cells")])
def test_a_row_that_may_belong_to_any_group_refuses_the_payload(row, message):
    assert message in run(GROUPED, f"order,freight,item\nA,5,1\n{row}\n").refusal


def test_groups_scattered_over_a_large_file_come_whole_and_in_order(monkeypatch):
    monkeypatch.setattr("integration_hub.mapping.grouping.ROWS_PER_CHUNK", 20)
    payload = "order,freight,item\n" + "".join(f"K{n * 7 % 50},1,{n}\n" for n in range(400))
    orders = run(GROUPED, payload).values
    assert [order["order"] for order in orders] == [f"K{n * 7 % 50}" for n in range(50)]
    assert orders[1]["lines"] == [{"item": str(n)} for n in range(1, 400, 50)]


RECORDS = """
    format: fixed
    when: {from: 1, equals: H}
    file:
      fields:
        total: {from: 2-, record: {from: 1, equals: Z}, type: decimal}
        day: {from: 2-9, line: 1, type: date}
      checks: sum(documents.lines.amount) = total
    fields:
      order: 2-4
      day: {field: day}
      batch: {from: 2-3, header: {from: 1, equals: B}}
      count: {from: 2-, record: {from: 1, equals: T}, type: integer, keep: false}
    checks: count(lines) = count
    children:
      lines:
        when: {from: 1, equals: L}
        fields: {order: {field: order}, amount: {from: 3-6, type: decimal, implied_decimals: 2}}
        children: {notes: {when: {from: 1, equals: N}, fields: {text: 2-}}}
"""
FILE = "A20270131\nB01\nHÖ1\nLä0150\nNfirst\nL 0250\nT2\nX\nHO2\nT0\nB02\nHO3\nL 0100\nNlast\nT1\nZ5\n"


@pytest.mark.parametrize("end", ["\n", "\r\n", "\r", "  \n\n"])
def test_several_record_types_make_documents(end):
    first, second, third = run(RECORDS, FILE.replace("\n", end)).values
    assert first["lines"] == [
        {"order": "Ö1", "amount": Decimal("1.5"), "notes": [{"text": "first"}]},
        {"order": "Ö1", "amount": Decimal("2.5"), "notes": []},
    ]
    assert second == {"order": "O2", "day": date(2027, 1, 31), "batch": "01", "lines": []}
    assert (third["batch"], third["lines"][0]["notes"]) == ("02", [{"text": "last"}])


def test_a_wrong_count_parks_only_its_document():
    result = run(RECORDS, FILE.replace("T0", "T1"))
    assert [order["order"] for order in result.good] == ["Ö1", "O3"]
    assert result.messages == ["line 9: '0 against 1': fails the check count(lines) = count"]


@pytest.mark.parametrize(
    ("mapping", "payload", "message"),
    [
        (RECORDS, FILE.replace("Z5", "Z6"), "'5 against 6': fails the check"),
        (RECORDS, FILE.replace("Z5\n", ""), "against no value"),
        (RECORDS, FILE.replace("B01", "L 0000"), "line 2: this record of lines comes before"),
        (RECORDS, FILE.replace("T0", "Nstray\nT0"), "line 10: this record of notes comes before"),
        (RECORDS + "    strict: true", FILE, "line 8: the mapping has no use for this record"),
        (RECORDS, "A20270131\nQ\n", "At 1 the file has: 'A', 'Q'"),
    ],
    ids=range(6),
)
def test_records_that_do_not_add_up_refuse_the_payload(mapping, payload, message):
    assert message in run(mapping, payload).refusal


def test_delimited_record_types_may_differ_in_width():
    mapping = """
        format: {type: csv, header: false}
        when: {from: 1, equals: H}
        fields: {order: 2}
        children: {lines: {when: {from: 1, equals: L}, fields: {item: 4}}}
    """
    assert run(mapping, "H;A\nL;;;1\nH;B\n").values == [
        {"order": "A", "lines": [{"item": "1"}]},
        {"order": "B", "lines": []},
    ]


SHEET = """
    format: {type: excel, decimal: ","}
    fields:
      day: {from: Day, type: date, format: dd.MM.yy}
      text: Text
      padded: Padded
      barcode: Barcode
      amount: {from: Amount, type: decimal}
"""
TITLES = ["Day", "Text", "Padded", "Barcode", "Amount"]


@pytest.mark.parametrize("in_1904", [False, True])
def test_cells_keep_their_dates_and_codes(in_1904):
    def change(book):
        book.active["C3"].number_format = "00000"
        if in_1904:
            book.epoch = CALENDAR_MAC_1904

    row = [date(2027, 3, 1), "00420", 420, 2000000000015]
    rows = [
        ["Orders"],
        TITLES,
        [*row, 1.234],
        ["01.03.27", 1e-7, 420, 98765432109876.55, "1.234"],
        [*row, "=1+1"],
    ]
    result = run(SHEET, workbook(*rows, change=change))
    assert [list(values.values()) for values in result.good] == [
        [date(2027, 3, 1), "00420", "00420", "2000000000015", Decimal("1.234")],
        [date(2027, 3, 1), "0.0000001", "420", "98765432109876.55", 1234],
    ]
    (message,) = result.messages
    assert message.startswith("Orders!E5: amount '=1+1': the formula has no saved value")


def test_the_sheet_is_the_one_with_the_columns():
    mapping = "format: excel\nfields: {a: A}"
    covered = workbook(["A"], [1], change=lambda book: book.create_sheet("Cover", 0).append(["Hello"]))
    assert run(mapping, covered).values == [{"a": "1"}]
    doubled = workbook(["A"], [1], change=lambda book: book.copy_worksheet(book.active))
    assert "Orders, Orders Copy. Set sheet" in run(mapping, doubled).refusal
    assert run(mapping.replace("excel", "{type: excel, sheet: orders}"), doubled).values == [{"a": "1"}]
    assert (
        "The sheets are: Orders" in run(mapping.replace("excel", "{type: excel, sheet: X}"), doubled).refusal
    )


def test_a_workbook_that_unpacks_too_far_is_refused(monkeypatch):
    monkeypatch.setattr("integration_hub.mapping.formats.workbook.MAX_UNPACKED", 1 << 20)
    file = io.BytesIO(workbook(TITLES))
    with zipfile.ZipFile(file, "a", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("filler", bytes(1 << 20))
    assert "unpacks to more than" in run(SHEET, file.getvalue()).refusal


@pytest.mark.parametrize("end", ["\n", "\r", "\r\n"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
def test_blocks_may_end_inside_a_character(monkeypatch, encoding, end):
    monkeypatch.setattr(delimited, "HEAD", 30)
    names = [f"{'納' * (n % 7)}ü😀{n}" for n in range(60)]
    text = end.join(["\ufeffÜbersicht", "Größe;Name", *(f"{n};{name}" for n, name in enumerate(names))])
    mapping = f"format: {{type: csv, encoding: {encoding}}}\nfields: {{n: Größe, name: Name}}"
    assert [row["name"] for row in run(mapping, text.encode(encoding)).values] == names


PRICES = "fields: {item: Item, price: {from: Price, type: decimal}}\n"
ARTICLES = [[f"A-{number}", "Chisel", "1.50"] for number in range(40)]


def as_saved(kind, *rows):
    rows = [["Item", "Name", "Price"], *ARTICLES, *rows, *ARTICLES]
    if kind == "excel":
        return workbook(*([cell or None for cell in row] for row in rows))
    return "".join(";".join(f'"{cell}"' for cell in row) + "\r\n" for row in rows)


@pytest.mark.parametrize("kind", ["csv", "excel"])
@pytest.mark.parametrize("text", ["Chisels", "Prices exclude VAT; valid from 1.1.2027"])
def test_a_heading_or_remark_is_no_document_unless_the_mapping_says_so(kind, text):
    mapping, payload = f"format: {kind}\n{PRICES}", as_saved(kind, [text, "", ""])
    result = run(mapping, payload)
    assert len(result.good) == 80
    [message] = result.messages
    assert "42" in message
    assert "looks like a heading or a remark" in message
    assert len(run(mapping + "skip: {from: Price, empty: true}", payload).values) == 80
    assert run(mapping + "when: {from: Item, empty: false}", payload).values[40]["item"] == text


@pytest.mark.parametrize("kind", ["csv", "excel"])
@pytest.mark.parametrize("row", [["A-77", "", ""], ["Spare parts", "An unread cell", ""]])
def test_a_sparse_row_is_still_a_document(kind, row):
    assert run(f"format: {kind}\n{PRICES}", as_saved(kind, row)).values[40] == {"item": row[0], "price": None}


def test_a_byte_order_mark_inside_a_file_is_kept_wherever_a_block_starts():
    values = run("format: csv\nfields: {a: a, b: b}", "a,b\n" + "\ufeffx,1\n" * 200).values
    assert {row["a"] for row in values} == {"\ufeffx"}
