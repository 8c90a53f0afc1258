"""Durations, and cron expressions checked without importing Dagster so that `ihub check` stays quick."""

import re
from datetime import timedelta
from typing import Annotated, Any

from pydantic import AfterValidator, BeforeValidator

from integration_hub.config.spellings import as_text

_MONTHS = ["jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec"]
_DAYS = ["sun", "mon", "tue", "wed", "thu", "fri", "sat"]
_FIELDS: list[tuple[str, int, int, list[str]]] = [
    ("minute", 0, 59, []),
    ("hour", 0, 23, []),
    ("day", 1, 31, []),
    ("month", 1, 12, _MONTHS),
    ("weekday", 0, 7, _DAYS),
]
_SHORT = ("@hourly", "@daily", "@weekly", "@monthly")
_TERM = re.compile(r"(?:\*|(\w+)(?:-(\w+))?)(?:/0{0,3}[1-9]\d{0,3})?", re.ASCII)


def _valid(term: str, low: int, high: int, names: list[str]) -> bool:
    match = _TERM.fullmatch(term)
    return match is not None and all(
        bound in names or (bound.isdigit() and low <= int(bound) <= high) for bound in match.groups() if bound
    )


def _cron(text: str) -> str:
    if text in _SHORT:
        return text
    parts = text.lower().split()
    if len(parts) != len(_FIELDS):
        raise ValueError(f"'{text}' needs five parts (minute hour day month weekday), as in \"0 3 * * *\".")
    for part, (name, low, high, names) in zip(parts, _FIELDS, strict=True):
        if not all(
            _valid(term, low, high, names) or (name, term) == ("day", "l") for term in part.split(",")
        ):
            raise ValueError(f"'{part}' is not a valid {name}. Use {low} to {high}, *, a range or a list.")
    return " ".join(parts)


Cron = Annotated[str, AfterValidator(_cron)]

_SECONDS = {"s": 1, "sec": 1, "second": 1, "m": 60, "min": 60, "minute": 60}
_SECONDS |= {"h": 3600, "hour": 3600, "d": 86_400, "day": 86_400}


@as_text
def duration(value: Any) -> Any:
    if isinstance(value, timedelta):
        return value
    match = re.fullmatch(r"(\d{1,5}) *([a-z]|[a-z]{3,}?)s?", str(value).strip().lower())
    if not match or match[2] not in _SECONDS or match[0].endswith("ms"):
        raise ValueError("write a whole number with its unit, such as 30s, 10m, 2h or 1d.")
    return timedelta(seconds=int(match[1]) * _SECONDS[match[2]])


Duration = Annotated[timedelta, BeforeValidator(duration)]
