import uuid
from datetime import UTC, datetime, time
from decimal import Decimal

import pytest
from hypothesis import given
from hypothesis import strategies as st

from integration_hub.connectors.odata import Property
from integration_hub.connectors.odata.values import fit, instant_text
from integration_hub.errors import DataError

DECLARED = {
    "text": Property("p", "Edm.String", "text", max_length=4),
    "integer": Property("p", "Edm.Int32", "integer"),
    "decimal": Property("p", "Edm.Decimal", "decimal", precision=5, scale=2),
    "guid": Property("p", "Edm.Guid", "guid"),
    "enum": Property("p", "NAV.kind", "enum", members=("_x0020_", "Fixed_x0020_Asset", "No")),
    "boolean": Property("p", "Edm.Boolean", "boolean"),
    "instant": Property("p", "Edm.DateTimeOffset", "instant"),
    "time": Property("p", "Edm.Time", "time"),
}


@pytest.mark.parametrize(
    ("kind", "given", "wanted"),
    [
        ("text", "0042", "0042"),
        ("text", Decimal("1E+3"), "1000"),
        ("integer", Decimal("7.00"), 7),
        ("integer", " -2147483648", -(2**31)),
        ("decimal", "999.990", Decimal("999.99")),
        ("guid", "{0000000A-0000-0000-0000-000000000000}", uuid.UUID("0000000a" + "0" * 24)),
        ("enum", "fixed asset", "Fixed_x0020_Asset"),
        ("enum", "", "_x0020_"),
        ("enum", False, "No"),
        ("boolean", "TRUE", True),
        ("instant", "2027-02-01T08:00:00+08:00", datetime(2027, 2, 1, tzinfo=UTC)),
        ("time", "08:30", time(8, 30)),
    ],
)
def test_what_fits(kind, given, wanted):
    assert fit(DECLARED[kind], given) == wanted


@pytest.mark.parametrize(
    ("kind", "given", "why"),
    [
        ("text", "abc😀", "4 characters, not 5"),
        ("text", b"abc", "takes text"),
        ("integer", "1.5", "whole number"),
        ("integer", 2**31, "to 2147483647"),
        ("integer", "1_000", "takes a number"),
        ("decimal", "0.001", "2 decimal places"),
        ("decimal", 1000, "3 digits before"),
        ("guid", "1 or true", "GUID"),
        ("enum", "Fixed Aset", "Did you mean 'Fixed Asset'"),
        ("boolean", "maybe", "true or false"),
        ("instant", datetime(2027, 2, 1), "with its offset"),
    ],
)
def test_what_does_not(kind, given, why):
    with pytest.raises(DataError, match=f"p cannot take .*{why}"):
        fit(DECLARED[kind], given)


@pytest.mark.slow
@given(st.integers(-(10**38) + 1, 10**38 - 1))
def test_all_38_digits_survive(digits):
    number = Decimal(f"{digits}E-20")
    assert fit(Property("p", "Edm.Decimal", "decimal"), number) == number


@given(st.datetimes(timezones=st.just(UTC)))
def test_an_instant_reads_back_equal(instant):
    assert datetime.fromisoformat(instant_text(instant)) == instant
