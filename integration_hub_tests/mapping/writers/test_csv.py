import csv
import io
from datetime import UTC, date, datetime, time
from decimal import Decimal

import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from integration_hub.errors import DataError
from integration_hub_tests.mapping.writers import helpers


def write(columns, **settings):
    return helpers.write({"type": "csv"} | settings, columns)


def cells(column, **settings):
    content, _ = write({"a": column, "b": [1] * len(column)}, header=False, **settings)
    return [
        row[0] for row in csv.reader(io.StringIO(content.decode()), delimiter=settings.get("delimiter", ","))
    ]


@given(
    st.integers(1, 3).flatmap(
        lambda width: st.lists(st.lists(st.text(), min_size=width, max_size=width), min_size=1)
    ),
    st.sampled_from(",;|\t. e"),
    st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]),
    st.sampled_from(["needed", "all"]),
)
def test_any_text_reads_back_equal(rows, delimiter, encoding, quoting):
    columns = {f'c"{number},': list(values) for number, values in enumerate(zip(*rows, strict=True))}
    content, written = write(
        columns, delimiter=delimiter, encoding=encoding, quoting=quoting, formulas="keep"
    )
    read = csv.reader(io.StringIO(content.decode(encoding), newline=""), delimiter=delimiter)
    assert list(read) == [list(columns), *rows]
    assert written.lines == len(rows)


def test_numbers_are_exact_and_have_no_exponent():
    decimals = pa.array(
        [Decimal(0), None, Decimal("1E-9"), Decimal("-98765432109876.54")], pa.decimal128(38, 9)
    )
    assert cells(decimals) == ["0.000000000", "", "0.000000001", "-98765432109876.540000000"]
    assert cells([1e21, 1e-7, 0.1]) == ["1000000000000000000000", "0.0000001", "0.1"]
    assert cells([Decimal("1.50")], decimal=",") == ["1,50"]
    assert cells(["1.50"], decimal=",") == ["1.50"]


def test_other_types_have_one_spelling():
    midnight, later = datetime(2020, 10, 10), datetime(2027, 1, 2, 3, 4, 50, 120_000)
    assert cells([midnight, later, None]) == ["2020-10-10T00:00:00", "2027-01-02T03:04:50.12", ""]
    in_berlin = pa.array([midnight.replace(tzinfo=UTC)], pa.timestamp("us", "Europe/Berlin"))
    assert cells(in_berlin) == ["2020-10-10T00:00:00Z"]
    assert cells([date(1, 1, 1)]) + cells([time(10)]) == ["0001-01-01", "10:00:00"]
    assert cells([True, False]) + cells([b"\xff\x00"]) + cells([None]) == ["true", "false", "/wA=", ""]


@pytest.mark.parametrize(
    "text", ["=1+1", " =A1", "+SUM(A1)", "-2+cmd|' /C calc'!A0", "@HYPERLINK(1)", "\t=1"]
)
def test_a_formula_stays_text(text):
    assert cells([text]) == [f"'{text}"]
    assert "formulas: keep" in write({"a": [text]})[1].warnings[0]
    assert cells([text], formulas="keep") == [text]


@pytest.mark.parametrize(
    "text", ["-1.5", "+49 (30) 1234", "-A1", "@home", "a=b", "Bolt(M8)", "- nuts (small)"]
)
def test_other_text_is_untouched(text):
    assert cells([text]) == [text]


def test_a_character_that_the_encoding_lacks_names_its_row():
    with pytest.raises(DataError, match="Row 4, column 'name': cp1252 has no 'Ł'"):
        write({"id": [1, 2, 3, 4], "name": ["Å", "é", "ü", "Łódź"]}, encoding="windows-1252")


def test_a_year_is_right_on_its_first_and_last_day():
    days = [date(year, *day) for year in [*range(1, 9999, 197), 9999] for day in ((1, 1), (12, 31))]
    written, _ = write({"day": days}, header=False, date_format="yyyy-MM-dd")
    assert written.decode().split() == [day.isoformat() for day in days]
