"""Tables as people and spreadsheets leave them: totals, remarks, trailing delimiters and merged cells."""

import random
from decimal import Decimal

import pytest

from integration_hub_tests.mapping.helpers import collect, mapper, run, workbook

FIELDS = "fields: {item: Item, name: Name, price: {from: Price, type: decimal}}\n"
CSV, EXCEL = f"format: csv\n{FIELDS}", f"format: excel\n{FIELDS}"
HEADER = "Item,Name,Price\n"
TITLES = ["Item", "Name", "Price"]


def get_items(documents):
    return [document["item"] for document in documents]


@pytest.mark.parametrize("ending", [",", ",,", ',""'])
@pytest.mark.parametrize("row_count", [1, 300])
def test_rows_may_all_end_in_a_delimiter(ending, row_count):
    rows = "".join(f'A-{number},"Nut, large",1.50{ending}\r\n' for number in range(row_count))
    assert run(CSV, HEADER + rows).values == [
        {"item": f"A-{number}", "name": "Nut, large", "price": Decimal("1.50")} for number in range(row_count)
    ]


@pytest.mark.parametrize("bad_row", ["B-1,Nut,large,2.00,", "B-1,Nut,2,50"])
def test_a_shifted_row_among_rows_with_a_trailing_delimiter_is_an_error(bad_row):
    rows = "A-1,Nut,1.50,\n" * 60
    result = run(CSV, f"{HEADER}{rows}{bad_row}\n{rows}")
    assert get_items(result.good) == ["A-1"] * 120
    message = result.messages[0]
    assert message.startswith("line 62: ")
    assert message.endswith("Quote values that hold the delimiter")


@pytest.mark.parametrize("row", ["A-1,1,50,", "Alder Supply, Inc,1.50,"])
def test_an_unquoted_delimiter_in_every_row_is_no_trailing_delimiter(row):
    result = run("format: csv\nfields: {item: Item, price: Price}", f"Item,Price,Note\n{row}\n{row}\n")
    assert result.good == []
    assert "Quote values that hold the delimiter" in result.messages[0]


@pytest.mark.parametrize("name", ["Nut\nlarge", "Nut\nlarge\nsteel"])
def test_a_row_split_by_an_unquoted_line_break_gives_no_documents(name):
    rows = "A-1,Nut,1\n" * 3
    result = run(CSV, f"{HEADER}{rows}B-1,{name},2\n{rows}")
    assert get_items(result.good) == ["A-1"] * 6
    assert result.messages[0].startswith("line 5: is part of a row that a line break in a value has split")


@pytest.mark.parametrize("rows", ["A-1,x\nA-2,y\n", "A-1,x,1\n" * 9 + "A-2,x\nA-3,y\nA-4,x,1\nA-5,y\n"])
def test_rows_may_leave_out_their_last_empty_cells(rows):
    assert len(collect(mapper(CSV), HEADER + rows).values) == rows.count("\n")


def test_the_header_alone_may_end_in_a_delimiter():
    assert get_items(run(CSV, "Item,Name,Price,\nA-1,Nut,1\nA-2,Nut,5").values) == ["A-1", "A-2"]


@pytest.mark.slow
@pytest.mark.parametrize("format_type", ["csv", "excel"])
@pytest.mark.parametrize("items", [["A-1"], ["A-1", "A-2", "A-3"], ["Nut", "Bolt"]])
@pytest.mark.parametrize(
    "labels", [["Total EUR", ""], ["Totaal", ""], ["Итого", ""], ["合计", ""], ["", "Suma"], ["", ""]]
)
def test_a_totals_row_is_recognised_by_its_sum(format_type, items, labels):
    rows = [TITLES, *([item, "Steel", "1.10"] for item in items), [*labels, f"{1.1 * len(items):.2f}"]]
    payload = workbook(*rows) if format_type == "excel" else "".join(",".join(row) + "\n" for row in rows)
    mapping = f"format: {format_type}\n{FIELDS}"
    result = run(mapping, payload)
    assert get_items(result.good) == items
    [message] = result.messages
    assert "looks like a row of totals" in message
    assert get_items(run(f"{mapping}skip: {{from: Name, not_equals: Steel}}", payload).values) == items


@pytest.mark.parametrize(
    "payload",
    [
        "Item;Price\nA-1;1\nA-2;2\nYhteensä;3\n",
        "Item;Name;Price\nNut;x;1\nBolt;y;2\nYhteensä;;3\n",
        "Item;Price\nNut;1.000,25\nBolt;2,50\nPin;-1,00\nYhteensä;1.001,75\n",
    ],
    ids=["label among codes", "empty unread cell", "unlikely sum"],
)
def test_a_totals_row_needs_no_empty_cell_in_the_mapped_columns(payload):
    result = collect(mapper("format: csv\nfields: {item: Item, price: Price}"), payload)
    assert len(result.good) == payload.count("\n") - 2
    assert "looks like a row of totals" in result.messages[0]


def test_subtotals_and_the_rows_after_a_total_are_no_documents():
    rows = "A-1,x,1\nA-2,x,4\nSous-total,,5\nB-1,x,7\nSous-total,,7\nTotal HT,,12\nTVA,,2.40\nTTC,,14.40\n"
    result = collect(mapper(CSV), HEADER + rows, HEADER + "C-1,x,12\n", HEADER + rows)
    assert get_items(result.good) == ["A-1", "A-2", "B-1", "C-1", "A-1", "A-2", "B-1"]
    assert [(problem.payload, problem.place) for problem in result.problems] == [
        (payload, f"line {line}") for payload in (0, 2) for line in (4, 6, 7, 8, 9)
    ]


@pytest.mark.parametrize("window", [None, 100, 3000])
@pytest.mark.parametrize(("item", "footer"), [("A-{},Steel", "Razem,"), ("Nut no. {},Steel", "Razem,Steel")])
def test_a_total_is_found_at_the_end_of_a_streamed_file(item, footer, window):
    prices = [Decimal(number * 37 % 1000) / 100 for number in range(2000)]
    rows = "".join(f"{item.format(number)},{price}\n" for number, price in enumerate(prices[1:]))
    result = collect(mapper(CSV, window=window), f"{HEADER}{rows}{footer},{sum(prices)}\n")
    assert [document["price"] for document in result.good] == prices[1:]
    assert [problem.place for problem in result.problems] == ["line 2001"]


@pytest.mark.parametrize("window", [None, 3000])
@pytest.mark.parametrize("lowest", [1, -500])
def test_a_total_is_found_after_records_that_have_empty_cells_too(lowest, window):
    generator = random.Random(lowest)
    prices = [generator.randint(lowest, 500) for _ in range(2000)]
    rows = "".join(f"Nut no. {n},{'' if n % 3 else 'Steel'},{price}\n" for n, price in enumerate(prices))
    result = collect(mapper(CSV, window=window), f"{HEADER}{rows}Razem,,{sum(prices)}\n")
    assert [problem.place for problem in result.problems] == ["line 2002"]


@pytest.mark.parametrize(
    "rows",
    [
        "A-1,x,1\nA-2,x,2\nA-3,,3\n",
        "Nut,x,1\nBolt,y,2\nPin,z,3\n",
        "Nut,x,100\nBolt,y,200\nPin,z,300\nRod,w,600\n",
        "A-1,x,1\nA-2,x,2\nFreight,,4\n",
        "Nut,x,5\nNut,,5\n",
        "A,x,5\nB,,5\n",
        "Nut,x,1\nBolt,y,2\nNut,,3\n",
        "Total,Oil,1\n",
    ],
)
def test_an_ordinary_row_is_not_taken_for_a_total(rows):
    assert len(collect(mapper(CSV), HEADER + rows).values) == rows.count("\n")


QUANTITIES = "format: csv\nfields: {item: Item, quantity: {from: Quantity, type: integer}}"


@pytest.mark.parametrize(
    "rows",
    [
        "Apples,5,ripe\nPears,5,\n",
        "Alder Supply,5000,net 30\nBirch Trading,5000,\n",
        "BOLT-M8,1,\nNUT-M8,1,\nWASHER,2,\n",
        "A-1,1,gift\nFREIGHT,1,\n",
        "BOLT-M8,1,\nNUT-M8,1,\nWASHER,2,\nPIN-4,7,\n",
        "WEB 1001,1,gift\nWEB 1002,2,gift\nWEB 1003,3,\n",
        "5 Jan 2027,100,rent\n6 Jan 2027,100,\n",
    ],
)
def test_a_round_quantity_that_equals_the_sum_above_is_a_record(rows):
    assert len(run(QUANTITIES, f"Item,Quantity,Note\n{rows}").values) == rows.count("\n")


@pytest.mark.parametrize(
    "rows",
    [
        "Apples,5,ripe\nTotal pieces,5,\n",
        "Apples,5,ripe\n,5,\n",
        "A-1,1,\nA-2,1,\nTOTAL,2,\n",
        "A-1,1,\nA-2,1,\nTotaal,2,\n",
        "A-1,120,\nA-2,17,\nTOTAAL,137,\n",
        "A-1,1,\n" * 6 + "TOTAAL,6,\n",
    ],
)
def test_a_total_of_quantities_is_no_record(rows):
    result = collect(mapper(QUANTITIES), f"Item,Quantity,Note\n{rows}")
    assert len(result.good) == rows.count("\n") - 1
    assert "looks like a row of totals" in result.messages[0]


@pytest.mark.parametrize("seed", range(5))
def test_chance_sums_among_rows_with_empty_cells_are_records(seed):
    generator = random.Random(seed)
    names = generator.choices(["x", "x", ""], k=500)
    rows = [f"Nut no. {index},{name},{generator.randint(1, 4)}\n" for index, name in enumerate(names)]
    assert len(run(CSV, f"{HEADER}Rod,x,1\n{''.join(rows)}").values) == 501


@pytest.mark.parametrize(
    "text",
    [
        "Prices exclude VAT, valid until March",
        "Note, prices exclude VAT",
        "Prices exclude VAT, valid until March,",
        "Prices exclude VAT, freight, and packing",
    ],
)
def test_a_remark_with_a_comma_is_no_document(text):
    mapping, rows = "format: csv\nfields: {item: Item, name: Name}\n", "A-1,Nut,1\n" * 200
    result = run(mapping, f"{HEADER}{rows}{text}\n{rows}")
    assert get_items(result.good) == ["A-1"] * 400
    [message] = result.messages
    assert message.startswith("line 202: ")
    assert "looks like a heading or a remark" in message


@pytest.mark.parametrize("row_count", [1, 300])
def test_rows_of_lower_case_words_may_all_be_typed_with_spaces(row_count):
    payload = "Item,Name,Colour\n" + "Wood screw, zinc plated, grey\n" * row_count
    values = run("format: csv\nfields: {item: Item, name: Name}", payload).values
    assert values == [{"item": "Wood screw", "name": "zinc plated"}] * row_count


def test_a_row_typed_with_spaces_is_no_remark():
    payload = "Name,City,Country\nAlder Supply, Leeds, England\n"
    assert run("format: csv\nfields: {a: Name, b: City}", payload).values == [
        {"a": "Alder Supply", "b": "Leeds"}
    ]


@pytest.mark.parametrize(
    "rows",
    [
        'B,",2.00\nC,",3.00\n',
        '",Nut,2.00\r\n",Bolt,3.00\r\n',
        'B,Nut,"\nC,Bolt,"\n',
        'B,",2.00\nC,Nut,4.00\nD,",3.00\n',
        'B,",2.00\nC,Nut,"\n',
        '",",2.00\n',
        'B,"Nut,2.00\nC,Pipe 5",3.00\n',
    ],
)
@pytest.mark.parametrize("window", [None, 200])
def test_stray_quotes_do_not_swallow_rows(rows, window):
    ordinary_rows = "A,Nut,1.00\n" * 200
    result = collect(mapper(CSV, window=window), HEADER + ordinary_rows + rows + ordinary_rows)
    assert result.refusal.startswith("line 202: two stray quotes, such as ditto marks")


def test_ditto_marks_are_found_among_rows_with_a_trailing_delimiter():
    payload = HEADER + "A,Nut,1.00,\n" * 5 + 'B,",2.00,\nC,",3.00,\n'
    assert run(CSV, payload).refusal.startswith("line 7: two stray quotes")


@pytest.mark.parametrize("name", ["1 High Street, Leeds\nYorkshire, England", "a\nb", ","])
def test_a_quoted_value_may_hold_delimiters_and_line_breaks(name):
    values = run(CSV, HEADER + f'A-1,"{name}",1\n' * 50).values
    assert [document["name"] for document in values] == [name] * 50


@pytest.mark.parametrize("field_type", ["text", "integer"])
@pytest.mark.parametrize(
    ("format_type", "payload", "reason"),
    [
        ("csv", "Code;N\n4006381333931;1\n4.00638E+12;1\n", "its last digits are lost"),
        ("csv", "Code;N\n4006381333931;1\n4,00638E+12;1\n", "its last digits are lost"),
        ("excel", workbook(["Code"], [4006381333931], ["4.00638E+12"]), "its last digits are lost"),
        ("excel", workbook(["Code"], [4006381333931], [3.40123450000001e17]), "Excel keeps 15 digits"),
    ],
    ids=["point", "comma", "text cell", "number cell"],
)
def test_a_code_that_a_spreadsheet_has_shortened_is_an_error(format_type, payload, reason, field_type):
    result = run(f"format: {format_type}\nfields: {{code: {{from: Code, type: {field_type}}}}}", payload)
    assert [str(document["code"]) for document in result.good] == ["4006381333931"]
    assert reason in result.messages[0]


@pytest.mark.parametrize("cell", ['="00731"', '"=""00731"""'])
def test_a_code_written_as_a_formula_reads_as_its_text(cell):
    payload = '="Item",Name,Price\n' + f'{cell},a="b",="1.50"\n' * 30
    assert run(CSV, payload).values == [{"item": "00731", "name": 'a="b"', "price": Decimal("1.50")}] * 30


def build_merged_sheet(ranges, *rows):
    def merge(book):
        for cell_range in ranges.split():
            book.active.merge_cells(cell_range)

    return workbook(*rows, change=merge)


@pytest.mark.parametrize(
    ("ranges", "rows"),
    [
        ("B2:B3 C2:C3", [TITLES, ["S", "Shirt", 39.5], ["M"]]),
        ("A1:A2 B1:B2 C1:C2", [TITLES, [], ["S", "Shirt", 39.5], ["M", "Shirt", 39.5]]),
        (
            "A1:A2 B1:C1",
            [["Item", "Details"], [None, "Name", "Price"], ["S", "Shirt", 39.5], ["M", "Shirt", 39.5]],
        ),
        (
            "A1:A2 B1:B2 C1:C2 D1:E1",
            [[*TITLES, "Stock"], [None] * 3 + ["North", "South"], ["S", "Shirt", 39.5], ["M", "Shirt", 39.5]],
        ),
        ("C1:D1 C2:D2", [TITLES, ["S", "Shirt", 39.5], ["M", "Shirt", None, 39.5]]),
        ("C2:D3", [["Item", "Name", "List", "Price"], ["S", "Shirt", 39.5], ["M", "Shirt"]]),
        ("A2:A3 B2:B3 C2:C3", [TITLES, ["S", "Shirt", 39.5, "x"], [None] * 3 + ["y"], ["M", "Shirt", 39.5]]),
        ("A1:C1", [["Price list"], TITLES, ["S", "Shirt", 39.5], ["M", "Shirt", 39.5]]),
    ],
    ids=["down", "tall header", "group", "unread group", "wide title", "across", "tall record", "banner"],
)
def test_merged_cells_read_as_the_sheet_shows_them(ranges, rows):
    assert run(EXCEL, build_merged_sheet(ranges, *rows)).values == [
        {"item": item, "name": "Shirt", "price": Decimal("39.5")} for item in "SM"
    ]


def test_a_merged_heading_is_still_a_remark():
    payload = build_merged_sheet("A2:C2", TITLES, ["Shirts"], ["S", "Shirt", 1])
    assert "looks like a heading" in run(EXCEL, payload).messages[0]
    assert get_items(run(EXCEL + "skip: {from: Price, empty: true}", payload).values) == ["S"]


def test_a_title_over_several_filled_columns_is_an_error():
    rows = [TITLES, [None, None, "Net", "Gross"], ["S", "Shirt", None, 12]]
    refusal = run(EXCEL, build_merged_sheet("A1:A2 B1:B2 C1:D1", *rows)).refusal
    assert refusal == "Orders!C1: 'Price' is merged over the columns Net, Gross. Name one"
    [message] = run(EXCEL, build_merged_sheet("C1:D1", TITLES, ["S", "Shirt", 10, 12])).messages
    assert message.startswith("Orders!C2: price '10 | 12': its title is merged over several columns")


@pytest.mark.parametrize(
    ("settings", "child_settings"),
    [("group_by: order", ""), ("when: {from: Order, empty: false}", "when: {from: Item, empty: false},")],
)
def test_a_merged_order_number_makes_one_document(settings, child_settings):
    mapping = f"format: excel\n{settings}\nfields: {{order: Order}}\n"
    mapping += f"children: {{lines: {{{child_settings} fields: {{item: Item}}}}}}"
    payload = build_merged_sheet("A2:A3", ["Order", "Item"], ["O-1", "S"], [None, "M"], ["O-2", "L"])
    assert [(order["order"], get_items(order["lines"])) for order in run(mapping, payload).values] == [
        ("O-1", ["S", "M"]),
        ("O-2", ["L"]),
    ]
