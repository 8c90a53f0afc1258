from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import pytest
from hypothesis import given
from hypothesis import strategies as st

from integration_hub.config.expect import Expectation
from integration_hub.errors import SetupError
from integration_hub.operations.alerts.silence import overdue_since
from integration_hub_tests.operations.test_alerts import BC

BERLIN = ZoneInfo("Europe/Berlin")
OFFICE = {"every": "2h", "between": "08:00-18:00", "days": "Mon-Fri"}


def local(text):
    return text and datetime.fromisoformat(f"2027-{text}").replace(tzinfo=BERLIN).astimezone(UTC)


@pytest.mark.parametrize(
    ("expect", "last", "now", "due"),
    [  # 1 March is a Monday.
        ({"by": "03:00"}, "03-01 02:00", "03-02 02:59", None),
        ({"by": "3.00"}, "03-01 02:00", "03-02 03:01", "03-02 03:00"),
        ({"by": "03:00"}, "03-01 22:00", "03-02 09:00", None),
        ({"by": "03:00"}, "03-01 09:00", "03-02 09:00", "03-02 03:00"),
        ({"by": "03:00", "within": "1h"}, "03-01 22:00", "03-02 09:00", "03-02 03:00"),
        ({"by": "03:00", "days": "mon to fri"}, "03-05 02:00", "03-07 23:00", None),
        ({"by": "03:00", "holidays": "2027-03-02"}, "03-01 02:00", "03-03 04:00", "03-03 03:00"),
        ({"by": "24:00"}, "03-01 09:00", "03-02 08:00", None),
        ({"by": "24:00", "days": "mon-fri"}, "03-04 20:00", "03-06 00:01", "03-06 00:00"),
        ({"by": "00:00", "days": "mon-fri"}, "03-05 09:00", "03-08 23:00", None),
        ({"by": "03:00"}, "10-30 02:00", "10-31 03:01", "10-31 03:00"),  # The clocks repeat an hour.
        ({"every": "2h"}, "03-01 23:00", "03-02 01:01", "03-02 01:00"),
        ({"every": "2h"}, "03-28 01:00", "03-28 03:30", None),  # The clocks skip an hour.
        (OFFICE, "03-05 17:00", "03-08 08:59", None),
        (OFFICE, "03-05 17:00", "03-08 09:01", "03-08 09:00"),
        ({"every": "2h", "between": "22:00-06:00"}, "03-01 05:00", "03-02 12:00", "03-01 23:00"),
    ],
)
def test_when_something_is_overdue(expect, last, now, due):
    assert overdue_since(Expectation.model_validate(expect), local(last), local(now), BERLIN) == local(due)


@given(st.integers(0, 365 * 48), st.integers(1, 40), st.integers(0, 23), st.integers(1, 23))
def test_only_the_stated_hours_count(start, hours, opens, closes):
    if opens >= closes or 2 in (opens, closes):  # On two days a year, 02:00 is not one moment.
        opens, closes = 0, 23
    expected = Expectation.model_validate(
        OFFICE | {"every": f"{hours}h", "between": f"{opens}:00-{closes}:00"}
    )
    step = timedelta(minutes=30)
    due = last = local("01-01 00:00") + start * step
    for _ in range(hours * 2):
        while (clock := due.astimezone(BERLIN)).weekday() > 4 or not opens <= clock.hour < closes:
            due += step
        due += step
    assert overdue_since(expected, last, due, BERLIN) is None
    assert overdue_since(expected, last, due + step, BERLIN) == due


@pytest.mark.parametrize(
    ("expect", "words"),
    [
        ({"by": "25:00"}, "24-hour clock"),
        ({"by": "03:00", "every": "2h"}, "either by"),
        ({"every": "2h", "days": "workdays"}, "not a day"),
        ({"every": "2h", "companies": "nort"}, "no enabled company 'nort'"),
    ],
)
def test_a_wrong_expectation_is_named(hub, expect, words):
    hub.define("connections/bc", BC)
    hub.define("datasets/items", {"connection": "bc", "entity": "items", "key": "id", "expect": expect})
    with pytest.raises(SetupError, match=words):
        hub.open()
