"""When something that was expected became overdue."""

from collections.abc import Iterator
from datetime import UTC, date, datetime, time, timedelta, tzinfo

from integration_hub.config.expect import Expectation

_DAY = timedelta(days=1)
# A file that is due at 03:00 may come the evening before, but yesterday's late one is not today's.
_EARLY = timedelta(hours=12)


def overdue_since(
    expected: Expectation, last: datetime, now: datetime, zone: tzinfo, *, ever: bool = True
) -> datetime | None:
    """`last` is when something last came, or if nothing ever has, when the hub began to wait."""

    def at(day: date, clock: time) -> datetime:
        return datetime.combine(day, clock, zone).astimezone(UTC)  # Only there is a difference real time.

    left = expected.every or timedelta()
    for day in filter(
        expected.is_on, _days(last.astimezone(zone).date() - _DAY, now.astimezone(zone).date())
    ):
        if expected.by is not None:
            due = at(day + _DAY * (expected.by == time()), expected.by)  # Midnight ends its day.
            start = due - expected.within if expected.within else min(at(day, time()), due - _EARLY)
            if last < (start if ever else due):
                return due if due < now else None
            continue
        opens, closes = expected.between or (time(), time())
        start, end = max(last, at(day, opens)), at(day + _DAY * (closes <= opens), closes)
        if start + left <= end:
            return start + left if start + left < now else None
        left -= max(end - start, timedelta())
    return None


def _days(first: date, last: date) -> Iterator[date]:
    return (first + _DAY * number for number in range((last - first).days + 1))
