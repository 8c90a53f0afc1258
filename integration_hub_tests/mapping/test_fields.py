import csv
import io
import random
import shutil
import time
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from pathlib import Path
from zoneinfo import ZoneInfo

import pyarrow as pa
import pytest

from integration_hub.config.loader import load_definitions
from integration_hub.config.problems import DefinitionsError
from integration_hub.errors import SetupError
from integration_hub.mapping.fields.dates import Dates
from integration_hub.mapping.fields.numbers import Notation, Numbers
from integration_hub.mapping.fields.values import by_value
from integration_hub_tests.mapping.helpers import collect, mapper, run


def read(settings, text, top="format: csv", **options):
    """The value, or else the reason."""
    file = io.StringIO()
    csv.writer(file).writerows([("id", "v"), ("1", text)])
    mapping = f"{top}\nfields:\n  v: {{from: v, {settings}}}"
    (document,) = collect(mapper(mapping, **options), file.getvalue()).documents
    return document.problems[0].reason if document.problems else document.values["v"]


@pytest.mark.parametrize(
    ("settings", "text", "written"),
    [
        *[
            ("", text, text)
            for text in ("5", "19.90", "0.00125", "98765432109876.54", "0.125", "1234.567", "-3")
        ],
        ("", "0.00000000000000000001", "0.00000000000000000001"),
        ("", "12,5", "12.5"),
        ("", "1.234,56", "1234.56"),
        ("", "1,234.56", "1234.56"),
        ("", "1,234,567", "1234567"),
        ("", "12,34,567.00", "1234567.00"),
        ("", "11'373.94", "11373.94"),
        ("", "1\u202f234,5", "1234.5"),
        ("", " 007.50 ", "7.50"),
        ("", "12.50-", "-12.50"),
        *[("", text, "12") for text in ("12,-", "12.-", "12,--", "12.\u2013", "€ 12,-", "12,- €", "12, -")],
        *[("", text, "1299") for text in ("1.299,-", "1'299.-")],
        ("", "-12,-", "-12"),
        ('decimal: ",", round: 2', "12,-", "12.00"),
        ("", "(12.50)", "-12.50"),
        ("", "−1", "-1"),
        ("", "-0.00", "0.00"),
        ("", "-$878.47", "-878.47"),
        ("", "1E-7", "0.0000001"),
        ('decimal: ","', "1,234", "1.234"),
        ('decimal: ","', "1.234", "1234"),
        ('thousands: ","', "1,234", "1234"),
        ("implied_decimals: 2", "0000010500", "105.00"),
        ("implied_decimals: 3", "5", "0.005"),
        ("implied_decimals: 2", "105-", "-1.05"),
        ("multiplier: 0.01", "1999", "19.99"),
        ("round: 2", "2.6750", "2.68"),
        ("round: 1, rounding: half_even", "0.25", "0.2"),
        ("negative_if: {from: id, equals: 1}", "2.5", "-2.5"),
        ("negative_if: {from: id, equals: 1}", "-2.5", "2.5"),
        ("negative_if: {from: id, equals: 1}", "0.0", "0.0"),
        ("default: 1.5, multiplier: 10", "", "1.5"),
        ("null_if: n/a, default: 0", "n/a", "0"),
    ],
)
def test_decimals_keep_what_was_written(settings, text, written):
    assert f"{read(f'type: decimal, {settings}', text):f}" == written


@pytest.mark.parametrize(
    ("settings", "text", "reason"),
    [
        ("type: decimal", "1,234", "Set decimal"),
        ("type: decimal", "1.234", "Set decimal"),
        ('type: decimal, decimal: ","', "12.50", "Set decimal"),
        ('type: decimal, decimal: "."', "1.234,56", "Set decimal"),
        *[
            ("type: decimal", x, "not a number")
            for x in ("NaN", "1 2", "--1", "(-1)", ".", "1,23,4", "5%", "1_0", "12,-5", ",-")
        ],
        ("type: decimal", "12345678901234567890123.5", "more than 18 digits"),
        ("type: decimal", "1E999", "more than 18 digits"),
        ("type: decimal", "0.123456789012345678901", "more than 20 decimal places"),
        ("type: decimal, implied_decimals: 2", "1.50", "implied_decimals"),
        ("type: integer", "1.5", "not a whole number"),
        ("type: integer", "0x10", "not a number"),
        ("type: integer", "9223372036854775808", "too large"),
        ("type: boolean", "maybe", "not true or false"),
        ("type: date", "03/04/2027", "Set the field's format"),
        ("type: date", "13/04/27", "Set the field's format"),
        ("type: date", "2027-02-30", "no such date"),
        ("type: date", "0000-01-01", "no such date"),
        ("type: date, format: dd.MM.yyyy", "2027-01-31", "dd.MM.yyyy"),
        ("type: blob, format: base64", "not*base64", "not base64"),
        ("max_length: 3", "Köln", "longer than 3 characters"),
        ("required: true", "  ", "required"),
    ],
)
def test_a_bad_value_names_its_cause(settings, text, reason):
    assert reason in read(settings, text)


@pytest.mark.parametrize(
    "text",
    [
        *("2027-01-31", "2027/1/31", "20270131", "31.01.2027", "31/01/2027", "1/31/2027", "31-Jan-27"),
        *("January 31st, 2027", "Sun, 31 Jan 2027", "2027-01-31 00:00:00.000", "2027-01-31+14:00"),
    ],
)
def test_a_date_that_reads_one_way_is_read(text):
    assert read("type: date", text) == date(2027, 1, 31)


@pytest.mark.parametrize(
    ("settings", "text", "value"),
    [
        ("type: integer", "-0042", -42),
        ("type: integer", "5.00", 5),
        ("type: boolean", "Yes", True),
        ("type: boolean", "0", False),
        ("type: date", "0001-01-01", date(1, 1, 1)),
        ("type: date, format: MM/dd/yyyy", "3/4/2027", date(2027, 3, 4)),
        ("type: date, format: ddMMyy", "111017", date(2017, 10, 11)),
        ("type: datetime, format: unix_ms", "1500", datetime(1970, 1, 1, 0, 0, 1, 500_000, UTC)),
        (
            "type: datetime, format: 'M/d/yyyy h:mm tt'",
            "3/4/2027 12:05 AM",
            datetime(2027, 3, 4, 0, 5, tzinfo=UTC),
        ),
        (
            "type: datetime, round: 6",
            "2027-01-31T10:00:00.1234567Z",
            datetime(2027, 1, 31, 10, 0, 0, 123457, UTC),
        ),
        ("type: blob", "Köln", "Köln".encode()),
        ("type: blob, format: base64", "AAEC\n/w==", b"\x00\x01\x02\xff"),
        ("type: text", "00420", "00420"),
        ("trim: false", "a ", "a "),
        ("type: decimal", "", None),
        ("type: date", "", None),
        ("type: date, default: 2027-01-01, format: dd.MM.yy", "", date(2027, 1, 1)),
        ("transform: [upper, {substring: 2-3}, {pad: 4}]", "abcd", "00BC"),
        ("transform: [title, {pad: {width: 5, with: ., side: right}}]", "ab c", "Ab C."),
        ("transform: [{trim: '0'}, lower, {replace: {find: x, with: yy}}]", "0AX0", "ayy"),
        (r"transform: {regex: {find: '(\w+)-(\w+)', with: '\2\1'}}", "a-b", "ba"),
        (r"transform: {extract: 'PO (\d+)'}, type: integer", "Your PO 77.", 77),
    ],
)
def test_types_and_transformations(settings, text, value):
    assert read(settings, text) == value


def test_nulls_zero_makes_only_decimals_zero():
    mapping = """
        format: json
        nulls: zero
        fields: {a: {from: a, type: decimal}, b: {from: b, type: date},
          c: {from: c, type: decimal, default: 1}}
    """
    assert run(mapping, '{"a": null, "b": null, "c": null}').values == [{"a": 0, "b": None, "c": 1}]


@pytest.fixture(params=["UTC", "Pacific/Auckland"])
def machine_zone(request):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TZ", request.param)
        time.tzset()
        yield
    time.tzset()


@pytest.mark.usefixtures("machine_zone")
@pytest.mark.parametrize(
    ("kind", "text", "value"),
    [
        ("date", "2027-01-31T23:20:00Z", date(2027, 2, 1)),
        ("date", "2027-02-03", date(2027, 2, 3)),
        ("datetime", "2027-02-01T08:00:00+08:00", datetime(2027, 2, 1, tzinfo=UTC)),
        ("datetime", "2027-10-31 02:30", datetime(2027, 10, 31, 0, 30, tzinfo=UTC)),
        ("datetime", "2027-03-28 02:30", datetime(2027, 3, 28, 1, 30, tzinfo=UTC)),
        ("datetime", "2050-07-01", datetime(2050, 6, 30, 22, tzinfo=UTC)),
    ],
)
def test_time_zones(kind, text, value):
    assert read(f"type: {kind}", text, time_zone="Europe/Berlin") == value


@pytest.mark.usefixtures("machine_zone")
@pytest.mark.parametrize(
    ("text", "day_in_utc"),
    [
        ("2027-02-01T00:00:00+01:00", date(2027, 1, 31)),
        ("2027-02-01T23:30:00.1234567-05:00", date(2027, 2, 2)),
        ("01.02.2027 00:30 +01:00", date(2027, 1, 31)),
        ("20270201T0000+0100", date(2027, 1, 31)),
        ("2027-02-01+01:00", date(2027, 2, 1)),
        ("2027-02-01T23:59:59.9999999Z", date(2027, 2, 1)),
    ],
)
def test_a_date_is_read_as_written_unless_a_zone_is_configured(text, day_in_utc):
    assert read("type: date", text) == date(2027, 2, 1)
    assert read("type: date", text, time_zone="UTC") == day_in_utc
    assert read("type: date, time_zone: UTC", text) == day_in_utc


@pytest.mark.parametrize(
    "mappings",
    [
        ["format: json\nfields: {at: {from: at, type: datetime}, day: {field: at, type: date}}"],
        [
            "format: json\nfields: {at: {from: at, type: datetime}}",
            "format: staged\nfields: {day: {from: at, type: date}}",
        ],
    ],
)
def test_the_date_of_a_datetime_field_needs_a_zone(mappings):
    payload = '{"at": "2027-02-01T00:00:00+01:00"}'
    with pytest.raises(SetupError, match="the date 'day' is made from the datetime 'at'"):
        run(mappings, payload)
    assert run(mappings, payload, time_zone="Europe/Berlin").values[0]["day"] == date(2027, 2, 1)


@pytest.mark.parametrize(
    ("settings", "text"),
    [
        ("", "2027-12-31T23:59:59.9999999Z"),
        ("", "2027-12-31 23:59:59.999999999"),
        ("", "31.12.2027 23:59:59." + "9" * 30),
        (", format: unix", "1830297599." + "9" * 30),
    ],
)
def test_a_time_is_truncated_to_microseconds(settings, text):
    assert read(f"type: datetime{settings}", text) == datetime(2027, 12, 31, 23, 59, 59, 999999, UTC)


def test_loading_a_project_names_a_date_that_needs_a_zone(tmp_path):
    shutil.copytree(Path(__file__).parents[2] / "definitions", tmp_path / "definitions")
    with (tmp_path / "definitions/mappings/shop_enquiry.yaml").open("a") as file:
        file.write("  at: {from: at, type: datetime}\n  day: {field: at, type: date}\n")
    with pytest.raises(DefinitionsError, match="the date 'day' is made from the datetime 'at'"):
        load_definitions(tmp_path, {})


def test_a_serial_number_of_a_day_is_named():
    assert "serial number of a day" in read("type: date", "46418")


def test_the_field_overrides_the_mapping_which_overrides_the_hub():
    top, noon = "format: csv\ntime_zone: Asia/Tokyo", "2027-01-01 12:00"
    assert read("type: datetime", noon, top, time_zone="Europe/Berlin").hour == 3
    assert (
        read("type: datetime, time_zone: America/New_York", noon, top, time_zone="Europe/Berlin").hour == 17
    )


ORDER = """
    format: json
    fields:
      name: {join: [first, last], separator: ", "}
      first: {from: first, keep: false}
      last: {from: last, keep: false}
      rate: {from: rate, type: decimal, default: 1, keep: false}
      total: {formula: sum(lines.amount)}
      size:
        cases:
          - {when: {all: [{field: total, above: 100}, {not: {from: first, equals: [x, y]}}]}, value: large}
          - {when: {field: total, equals: 0}, value: none}
        value: small
    children:
      lines:
        each: lines
        fields:
          name: {field: name}
          price: {from: ., type: decimal, keep: false}
          amount: {formula: price * 0.1 / rate}
"""


def test_fields_are_made_from_each_other_across_levels():
    first, second, third = run(
        ORDER, '[{"first": "A", "last": "B", "lines": [1, 2000]}, {"last": "C", "lines": [2]}, {"last": "D"}]'
    ).values
    lines = [{"name": "A, B", "amount": Decimal("0.1")}, {"name": "A, B", "amount": 200}]
    assert first == {"name": "A, B", "total": Decimal("200.1"), "size": "large", "lines": lines}
    assert (second["name"], second["size"], third["size"]) == ("C", "small", "none")


@pytest.mark.parametrize(("rate", "reason"), [(0, "divides by zero"), (3, "Set round")])
def test_a_division_is_exact_or_an_error(rate, reason):
    (message,) = run(ORDER, f'{{"rate": {rate}, "lines": [1]}}').messages
    assert reason in message


@pytest.fixture
def definitions(tmp_path):
    (tmp_path / "lookups").mkdir()
    (tmp_path / "lookups/items.csv").write_text("\ufeffTheirs;Ours;Unit\r\n007;A-1;BOX\r\n\r\n8 ;A-2;KG\r\n")
    (tmp_path / "lookups/packs.csv").write_text("Pack;Weight;Name\nP;1.500;Nuts, large\n")
    (tmp_path / "code").mkdir()
    (tmp_path / "code/email.py").write_text(
        "def half(text):\n    return int(text) // 2\ndef inexact(text):\n    return 0.1\n"
        "def raw(text):\n    return text.encode()\n"
        "def both(a, b):\n    return f'{a!r} {b!r}'\n"
    )
    return tmp_path


@pytest.mark.parametrize(
    ("settings", "text", "value"),
    [
        ("lookup: items", "007", "A-1"),
        ("lookup: items", "7", "no entry in items"),
        ("lookup: items, default: X", "7", "no entry in items"),
        ("lookup: {table: items, missing: default}, default: X", "7", "X"),
        ("lookup: {table: items, missing: keep}", "7", "7"),
        ("transform: [{lookup: items}, {lookup: {table: items, key: ours, value: unit}}, lower]", "8", "kg"),
        ("lookup: packs, type: decimal, decimal: ','", "P", Decimal("1.5")),
        ("lookup: {table: packs, missing: keep}, type: decimal, decimal: ','", "1.500", 1500),
        ("transform: {function: 'email:raw'}, type: blob", "hello", b"hello"),
        ("transform: {function: 'email:half'}, type: integer", "9", 4),
        (
            "transform: {function: 'email:half'}",
            "x",
            "half raised ValueError: invalid literal for int() with base 10: 'x'",
        ),
    ],
)
def test_lookups_and_functions(definitions, settings, text, value):
    assert read(settings, text, definitions=definitions) == value


def test_a_function_gets_typed_fields(definitions):
    mapping = """
        format: json
        fields: {a: {from: a, type: decimal}, b: b, c: {function: 'email:both', arguments: [a, b]}}
    """
    assert run(mapping, '{"a": 1.10}', definitions=definitions).values[0]["c"] == "Decimal('1.10') None"


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ("transform: {function: 'email:inexact'}", "returned a float"),
        ("transform: {function: 'email:halve'}", "Did you mean 'half'"),
        ("transform: {function: 'other:half'}", "no file definitions/code/other.py"),
        ("lookup: absent", "absent.csv cannot be read"),
        ("lookup: twice", "line 3: 'a' already stands for '1'"),
    ],
)
def test_broken_code_or_tables_stop_the_run(definitions, settings, message):
    (definitions / "lookups/twice.csv").write_text("from,to\na,1\na,2\n")
    with pytest.raises(SetupError, match=message):
        read(settings, "1", definitions=definitions)


def test_a_blob_stays_the_same_bytes_on_its_way():
    first = """
        format: {type: json, decimal: ","}
        fields: {copy: {field: b}, b: {field: a}, a: {from: a, type: blob}, c: {value: abcd, type: blob}}
    """
    staged = "format: staged\nfields: {a: {from: copy, type: blob}, c: {from: c, type: blob}}"
    assert run(first, '{"a": 1234}').values[0]["copy"] == b"1234"
    assert run([first, staged], '{"a": 1234}').values == [{"a": b"1234", "c": b"abcd"}]


@pytest.mark.parametrize(
    ("kind", "option", "payload", "left"),
    [
        ("csv", "0", "id;q\n1;0\n2;0,00\n3;00\n4;0.01\n", ["3", "4"]),
        ("csv", "1.1", "id;q\n1;1.1\n2;1.10\n", ["2"]),
        ("json", "0", '[{"id": 1, "q": 0.0}, {"id": 2, "q": 0.5}]', ["2"]),
        ("json", "1.1", '[{"id": 1, "q": 1.10}, {"id": 2, "q": "1.10"}]', ["2"]),
    ],
)
def test_amounts_are_equal_by_value_and_codes_by_spelling(kind, option, payload, left):
    mapping = f"format: {kind}\nskip: {{from: q, equals: {option}}}\nfields: {{id: id}}"
    assert [row["id"] for row in run(mapping, payload).values] == left


@pytest.mark.parametrize(("word", "good", "doubt"), [("any", ["y"], "line 4"), ("all", ["y", "y"], "line 3")])
def test_a_test_that_cannot_be_made_counts_only_where_it_would_decide(word, good, doubt):
    mapping = (
        f"format: csv\nskip: {{{word}: [{{from: A, equals: x}}, {{from: B, below: 0}}]}}\nfields: {{a: A}}"
    )
    result = run(mapping, "A,B\ny,1\nx,n/a\ny,n/a\nx,-1\n")
    assert [row["a"] for row in result.good] == good
    assert result.messages == [f"{doubt}: when or skip: not a number"]


@pytest.mark.parametrize("kind", [{}, {"integer": True}, {"implied": 2}])
@pytest.mark.parametrize("marks", [(None, None), (".", None), (",", "."), (None, "'"), (".", None, True)])
def test_arrow_reads_numbers_as_python_does(marks, kind):
    rng = random.Random(1)
    parts = [
        ["", "-", "+"],
        ["", "0", "00"],
        ["", "1", "25"],
        *[["", ".", ",", "0", ",120", ".005", "7"]] * 3,
    ]
    texts = ["".join(map(rng.choice, [*parts, ["", "", "-"]])) or "0" for _ in range(5000)]
    numbers, fast, careful = Numbers(Notation(*marks), **kind), {}, {}
    values = numbers.read(pa.array(texts), fast)
    assert values.equals(by_value(pa.array(texts), numbers._one, values.type, careful))
    assert fast == careful


@pytest.mark.parametrize("zone", ["Europe/Berlin", "America/Santiago", "Australia/Lord_Howe", "UTC"])
@pytest.mark.parametrize("instant", [False, True])
@pytest.mark.parametrize(
    ("spelling", "pattern"),
    [
        ("%Y-%m-%d", None),
        ("%Y-%m-%d %H:%M:%S", None),
        ("%Y-%m-%dT%H:%M:%S-03:00", None),
        ("%d.%m.%Y %H:%M", None),
        ("%d.%m.%Y %I:%M %p", None),
        ("%d/%m/%Y %H:%M", None),
        ("%d %b %Y %H:%M", None),
        ("%m/%d/%Y %H:%M:%S", "MM/dd/yyyy HH:mm:ss"),
        ("%Y-%d-%m %H:%M", "yyyy-dd-MM HH:mm"),
        ("%y%m%d%H%M", "yyMMddHHmm"),
    ],
)
def test_arrow_reads_times_as_python_does(zone, instant, spelling, pattern):
    # The days on which the clocks change in these zones, and a time before 1970.
    days = [(2027, 3, 27), (2027, 4, 3), (2027, 9, 4), (2027, 10, 2), (2027, 10, 30), (1969, 12, 30)]
    times = [datetime(*day, tzinfo=UTC) + timedelta(minutes=37 * n) for day in days for n in range(120)]
    text = pa.array([None, *(moment.strftime(spelling) for moment in times)])
    dates, fast, careful = Dates(ZoneInfo(zone), instant, pattern), {}, {}
    values = dates.read(text, fast)
    assert values.equals(by_value(text, dates._one, values.type, careful))
    assert fast == careful
