"""Dates and instants. A spelling that can be read two ways is refused, never guessed."""

import math
import re
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, date, datetime, timedelta, timezone
from decimal import Decimal
from zoneinfo import ZoneInfo

import pyarrow as pa
import pyarrow.compute as pc

from integration_hub.config.mapping.patterns import UNIX, date_pattern
from integration_hub.mapping.fields import iso
from integration_hub.mapping.fields.numbers import EXACT, rounded
from integration_hub.mapping.fields.values import STORAGE, BadValueError, Reasons, by_value, only
from integration_hub.mapping.rows import to_mask

_MONTHS = "january february march april may june july august september october november december".split()  # noqa: SIM905
_OFFSET = r"\s*(?P<offset>Z|UTC|GMT|[+-]\d\d(?::?\d\d)?)?"
_TIME = (
    r"(?:(?:T|,?\s+)(?P<hour>\d\d?):(?P<minute>\d\d)(?::(?P<second>\d\d)(?:[.,](?P<fraction>\d{1,30}))?)?"
    rf"(?:\s*(?P<half>[AP])M)?)?{_OFFSET}"
)
_WEEKDAY = r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,?\s+)?"
_DAY = r"(?P<day>\d\d?)(?:st|nd|rd|th)?"
_SPELLINGS = [
    re.compile(spelling, re.IGNORECASE)
    for spelling in (
        r"(?P<year>\d{4})[-/.](?P<month>\d\d?)[-/.](?P<day>\d\d?)" + _TIME,
        r"(?P<year>(?:19|20)\d\d)(?P<month>\d\d)(?P<day>\d\d)"
        rf"(?:T?(?P<hour>\d\d)(?P<minute>\d\d)(?P<second>\d\d)?{_OFFSET})?",
        r"(?P<day>\d\d?)\.\s?(?P<month>\d\d?)\.\s?(?P<year>\d{4})" + _TIME,
        r"(?P<one>\d\d?)[-/](?P<other>\d\d?)[-/](?P<year>\d{4})" + _TIME,
        rf"{_WEEKDAY}{_DAY}\.?[-/\s]?(?P<month>[a-z]{{3,9}})\.?,?[-/\s]?(?P<year>\d{{4}}|\d\d){_TIME}",
        rf"{_WEEKDAY}(?P<month>[a-z]{{3,9}})\.?\s+{_DAY},?\s+(?P<year>\d{{4}}){_TIME}",
    )
]
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


@dataclass(frozen=True)
class Dates:
    """Reads a column of dates, or with `instant`, of datetimes."""

    # Without one, a date is read as written, and a time without an offset is in UTC.
    zone: ZoneInfo | None
    instant: bool
    pattern: str | None = None
    places: int | None = None
    rounding: str = "half_up"

    def read(self, text: pa.Array, bad: Reasons) -> pa.Array:
        kind = STORAGE["datetime" if self.instant else "date"]
        if self.pattern not in UNIX and self.places is None and text.null_count < len(text):
            # Any doubt leaves the whole column to Python, which words the reasons.
            with suppress(ValueError, OverflowError, BadValueError):
                values = self._in_arrow(text)
                pc.min_max(values).as_py()  # Arrow also knows years that Python does not.
                if values.null_count == text.null_count:
                    return values
                rest = only(text, to_mask(values.is_null()))
                return pc.coalesce(values, by_value(rest, self._one, kind, bad))
        return by_value(text, self._one, kind, bad)

    def _in_arrow(self, text: pa.Array) -> pa.Array:
        """Reads a column that is spelt one way throughout. What stays empty is still to be read."""
        values = None if self.pattern else iso.cast(text)
        if values is None and self.instant:
            spelling = self._match(text.drop_null()[0].as_py()).re
            values = iso.cast(iso.respelt(text, spelling))
        if values is None:
            raise ValueError
        if self.instant:
            return iso.instants(values, self.zone or UTC)
        return iso.dates(values, self.zone) if self.zone else iso.cast_written_dates(text, values)

    def _one(self, text: str) -> date:
        try:
            moment, has_time = self._moment(text)
            if self.instant:
                # With fold 0, a repeated time is its first occurrence and a skipped time moves forward.
                return (moment if moment.tzinfo else moment.replace(tzinfo=self.zone or UTC)).astimezone(UTC)
            if self.zone and moment.tzinfo and has_time:
                moment = moment.astimezone(self.zone)
            return moment.date()
        except ValueError, OverflowError:
            raise BadValueError("no such date or time") from None

    def _moment(self, text: str) -> tuple[datetime, bool]:
        if self.pattern in UNIX:
            if not re.fullmatch(r"-?\d{1,18}(\.\d{1,30})?", text):
                raise BadValueError("not a Unix time")
            seconds = EXACT.multiply(Decimal(text).scaleb(-6, EXACT), UNIX[self.pattern])
            return _EPOCH + self._duration(seconds), True
        parts = self._parts(text)
        year, hour = int(parts["year"]), int(parts.get("hour") or 0)
        if len(parts["year"]) == 2:
            year += 2000 if year < 70 else 1900
        if half := parts.get("half"):
            if hour > 12:
                raise ValueError
            hour = hour % 12 + (12 if half in "pP" else 0)
        minute, second = int(parts.get("minute") or 0), int(parts.get("second") or 0)
        day = datetime(year, _month(parts["month"]), int(parts["day"]), tzinfo=_offset(parts.get("offset")))
        if (hour, minute, second) == (24, 0, 0):
            moment = day + timedelta(days=1)
        else:
            moment = day.replace(hour=hour, minute=minute, second=second)
        if fraction := parts.get("fraction"):
            moment += self._duration(Decimal(f"0.{fraction}"))
        return moment, bool(parts.get("hour"))

    def _duration(self, seconds: Decimal) -> timedelta:
        if self.places is not None:
            seconds = rounded(seconds, self.places, self.rounding)
        # Truncated, since rounding up could move 23:59:59.9999999 into the next day.
        return timedelta(microseconds=math.floor(seconds.scaleb(6, EXACT)))

    def _match(self, text: str) -> re.Match[str]:
        for spelling in [date_pattern(self.pattern)] if self.pattern else _SPELLINGS:
            if match := spelling.fullmatch(text):
                return match
        if self.pattern:
            raise BadValueError(f"not a date in the format {self.pattern}")
        if re.fullmatch(r"[2-7]\d{4}(?:[.,]\d+)?", text):
            raise BadValueError(
                "looks like a spreadsheet's serial number of a day. Format the column as dates"
            )
        raise BadValueError("not a date that can be read unaided. Set the field's format, such as dd.MM.yy")

    def _parts(self, text: str) -> dict[str, str]:
        parts = self._match(text).groupdict()
        if "one" in parts:
            month, day = sorted((int(parts["one"]), int(parts["other"])))
            if 0 < month < day <= 12:
                raise BadValueError(
                    "may be day first or month first. Set the field's format: dd/MM/yyyy or MM/dd/yyyy"
                )
            parts |= {"month": str(month), "day": str(day)}
        return parts


def _month(text: str) -> int:
    if text.isdecimal():
        return int(text)
    for number, name in enumerate(_MONTHS, 1):
        if len(text) >= 3 and name.startswith(text.lower()):
            return number
    raise BadValueError("not the English name of a month")


def _offset(text: str | None) -> timezone | None:
    if not text:
        return None
    if text[0] not in "+-":
        return UTC
    digits = text[1:].replace(":", "")
    hours, minutes = (digits, "0") if len(digits) <= 2 else (digits[:-2], digits[-2:])
    if int(minutes) > 59:
        raise ValueError
    return timezone(timedelta(hours=int(hours), minutes=int(minutes)) * (-1 if text[0] == "-" else 1))
