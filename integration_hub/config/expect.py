"""`expect:` on a route or dataset: when something should have come. Times are the hub's local ones."""

import re
from datetime import date, time, timedelta
from typing import Annotated, Any, Self

from pydantic import BeforeValidator, Field, model_validator

from integration_hub.config.base import Model, OneOrMany
from integration_hub.config.schedule import Duration
from integration_hub.config.spellings import TEXT, as_text, typed_as

_DAYS = ("monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday")
_TO = re.compile(r"\s*(?:-|–|\bto\b)\s*")

_text_or_list = typed_as(lambda read: [TEXT, {"type": "array", "items": TEXT}])


@as_text
def _clock(value: Any) -> Any:
    if not (match := re.fullmatch(r"([01]?\d|2[0-3]|24(?=.00))[:.]([0-5]\d)", str(value).strip())):
        raise ValueError("write a time of the 24-hour clock, such as 03:00.")
    return time(int(match[1]) % 24, int(match[2]))


@_text_or_list
def _hours(value: Any) -> Any:
    ends = value if isinstance(value, list) else _TO.split(str(value))
    if len(ends) != 2:
        raise ValueError("write two times, such as 08:00-18:00.")
    return ends


def _day(name: str) -> int:
    for number, day in enumerate(_DAYS):
        if len(name) > 1 and day.startswith(name):
            return number
    raise ValueError(f"'{name}' is not a day. Write days such as mon-fri, or [mon, thu].")


@_text_or_list
def _days(value: Any) -> Any:
    days = set()
    for part in (",".join(map(str, value)) if isinstance(value, list) else str(value)).lower().split(","):
        ends = [_day(name) for name in _TO.split(part.strip(), maxsplit=1)]
        days |= {(ends[0] + step) % 7 for step in range((ends[-1] - ends[0]) % 7 + 1)}
    return days


Clock = Annotated[time, BeforeValidator(_clock)]


class Expectation(Model):
    by: Clock | None = None  # Something comes each day by this time, such as 03:00.
    # With by: and no longer before that time than this.
    within: Duration | None = Field(default=None, gt=timedelta())
    # In place of by: no gap is longer than this.
    every: Duration | None = Field(default=None, gt=timedelta())
    # With every: only these hours count, such as 08:00-18:00.
    between: Annotated[tuple[Clock, Clock], BeforeValidator(_hours)] | None = None
    # Such as mon-fri. By default, every day.
    days: Annotated[frozenset[int], BeforeValidator(_days)] = Field(
        default_factory=lambda: frozenset(range(7))
    )
    holidays: OneOrMany[date] = ()  # Dates on which nothing is expected.

    @model_validator(mode="after")
    def _is_one_kind(self) -> Self:
        if (self.by is None) == (self.every is None):
            raise ValueError("give either by, such as 03:00, or every, such as 2h. For both, write a list.")
        if self.between if self.every is None else self.within:
            raise ValueError("within goes with by, and between goes with every.")
        return self

    def is_on(self, day: date) -> bool:
        return day.weekday() in self.days and day not in self.holidays


class LoadExpectation(Expectation):
    companies: OneOrMany[str] = ()  # Those that it holds for. By default, each.
