"""For each type of column, a function that returns what to bind, or raises ValueError with the reason.

Databases round, cut and convert without a word, so nothing is left for them to decide.
"""

import re
import uuid
from collections.abc import Callable
from dataclasses import dataclass
from datetime import UTC, date, datetime, time, tzinfo
from decimal import Decimal
from functools import partial
from typing import Any

import sqlalchemy as sa

Fit = Callable[[Any], Any]

_NUMBER = re.compile(r"\s*[+-]?(?:\d+\.?\d*|\.\d+)(?:[eE][+-]?\d+)?\s*", re.ASCII)
_PLAIN_NUMBER = re.compile(r"-?(?:0|[1-9]\d*)(?:\.\d+)?", re.ASCII)
_BOOLEANS = {"true": True, "false": False, "1": True, "0": False}
_NUMERIC = (Decimal, int, float)
_MAX_DIGITS = 1000


@dataclass(frozen=True)
class ColumnSettings:
    """What a column's reflected type does not say."""

    time_zone: tzinfo  # Of a timestamp that stores none.
    money_scale: int = 4
    encoding: str | None = None  # Of a text column that cannot hold all of Unicode.


def for_type(kind: sa.types.TypeEngine[Any], settings: ColumnSettings) -> Fit:
    """For a reflected column of a database that enforces its types."""
    name = type(kind).__name__.upper()
    # MySQL calls a time's precision fsp, and keeps whole seconds without it.
    precision = (kind.fsp or 0) if hasattr(kind, "fsp") else getattr(kind, "precision", None)
    if isinstance(kind, sa.Boolean):
        return _boolean
    if isinstance(kind, sa.Integer):
        bits = {"TINYINT": 8, "SMALLINT": 16, "MEDIUMINT": 24, "BIGINT": 64}.get(name, 32)
        unsigned = getattr(kind, "unsigned", name == "TINYINT")
        return partial(_integer, range(2**bits) if unsigned else _signed(bits))
    if isinstance(kind, sa.Float):
        return partial(_float, 6 if name == "REAL" or (precision or 53) <= 24 else 15)
    if isinstance(kind, sa.Numeric):
        return partial(_decimal, precision, kind.scale or 0)
    if name in ("MONEY", "SMALLMONEY"):
        return partial(_decimal, 19, settings.money_scale)
    if isinstance(kind, sa.DateTime):
        # SQL Server's datetime counts in 300ths of a second, which hold hundredths exactly.
        coarse = {"SMALLDATETIME": 60_000_000, "SECONDDATE": 1_000_000, "DATETIME": 10_000}.get(name, 1)
        step = coarse if precision is None else 10 ** max(6 - precision, 0)
        if kind.timezone or name == "DATETIMEOFFSET":
            return partial(_instant, step, UTC)
        return partial(_convert_to_local_time, step, settings.time_zone)
    if isinstance(kind, sa.Date):
        return _date
    if isinstance(kind, sa.Time):
        return partial(_time, 1 if precision is None else 10 ** max(6 - precision, 0))
    if isinstance(kind, sa.Uuid):
        return _uuid
    if isinstance(kind, sa.LargeBinary | sa.BINARY | sa.VARBINARY):
        return partial(_bytes, kind.length)
    # An enum's length is that of its longest member, and the database names a wrong member better.
    length = kind.length if isinstance(kind, sa.String) and name != "ENUM" else None
    return (
        partial(_check_encoding, settings.encoding, length) if settings.encoding else partial(_text, length)
    )


def for_sqlite(declared: str, time_zone: tzinfo) -> Fit:
    """SQLite converts by the column's affinity, which it takes from parts of the declared type's name."""
    name = declared.upper()
    size, scale, *_ = [*map(int, re.findall(r"\d+", name.partition("(")[2])), None, None]
    if "INT" in name:
        return partial(_integer, _signed(64))
    if any(part in name for part in ("CHAR", "CLOB", "TEXT")):
        return partial(_text, size if scale is None else None)
    if "BLOB" in name or name in ("", "ANY"):
        return _sqlite_untouched
    if any(part in name for part in ("REAL", "FLOA", "DOUB")):
        return partial(_float, 15)
    if "BOOL" in name:
        return _boolean
    if "DATETIME" in name or "TIMESTAMP" in name:
        return lambda value: format_sqlite_timestamp(_instant(1, time_zone, value), time_zone)
    if "DATE" in name:
        return lambda value: _date(value).isoformat()
    if any(part in name for part in ("DEC", "NUM", "MONEY")):
        return lambda value: _sqlite_number(_decimal(size, scale or 0, value))
    return _sqlite_numeric_affinity


def format_sqlite_timestamp(instant: datetime, time_zone: tzinfo) -> str:
    """As SQLite's own functions write it. The second occurrence of a repeated local time keeps its offset."""
    local = instant.astimezone(time_zone)
    return (local if local.fold else local.replace(tzinfo=None)).isoformat(" ")


def _signed(bits: int) -> range:
    return range(-(2 ** (bits - 1)), 2 ** (bits - 1))


def _number(value: Any) -> Decimal:
    number = value if isinstance(value, Decimal) else _converted(value)
    if not number.is_finite():
        raise ValueError("is not a number")
    if abs(number.adjusted()) > _MAX_DIGITS:
        raise ValueError(f"has more than {_MAX_DIGITS:,} digits")
    return number


def _converted(value: Any) -> Decimal:
    if isinstance(value, int) or (isinstance(value, str) and _PLAIN_NUMBER.fullmatch(value)):
        return Decimal(value)
    if isinstance(value, float):
        return Decimal(repr(value))
    if isinstance(value, str) and _NUMBER.fullmatch(value):
        raise ValueError("would not read back as written from a column of numbers")
    raise ValueError("is not a number")


def _digits(number: Decimal) -> int:
    """How many are significant. `normalize` would round to the context's precision."""
    return len(f"{number:f}".replace(".", "").strip("-0"))


def _integer(allowed: range, value: Any) -> int:
    if type(value) is not int:
        number = _number(value)
        value = int(number)
        if value != number:
            raise ValueError("would be rounded to a whole number")
    if value not in allowed:
        raise ValueError(f"is outside the column's range of {allowed[0]} to {allowed[-1]}")
    return int(value)


def _decimal(precision: int | None, scale: int, value: Any) -> Decimal:
    number = _number(value)
    if precision is not None and number:
        if _digits(number) - number.adjusted() - 1 > scale:
            raise ValueError(f"would be rounded to {scale} decimal places")
        if number.adjusted() >= precision - scale:
            raise ValueError(f"has more than {precision - scale} digits before the decimal point")
    return number


def _float(digits: int, value: Any) -> float:
    if isinstance(value, float) and digits == 15:
        return value
    number = _number(value)
    if number and (_digits(number) > digits or abs(number.adjusted()) > (300 if digits == 15 else 37)):
        raise ValueError(
            f"would be stored as a float, which keeps {digits} digits. Use a decimal column (text on SQLite)"
        )
    return float(number)


def _boolean(value: Any) -> bool:
    known = _BOOLEANS.get(str(value).lower())
    if known is None:
        raise ValueError("is neither true nor false")
    return known


def _text(length: int | None, value: Any) -> str:
    if isinstance(value, str):
        text = value
    elif isinstance(value, bool):
        text = str(value).lower()
    elif isinstance(value, _NUMERIC):
        text = f"{_number(value):f}"
    elif isinstance(value, datetime):
        text = _convert_to_local_time(1, UTC, value).isoformat() + "Z"
    elif isinstance(value, date | time | uuid.UUID):
        text = str(value)
    else:
        raise ValueError("is not text")
    if length is not None and len(text) > length:
        raise ValueError(f"has {len(text)} characters, and the column holds {length}")
    if "\0" in text:
        raise ValueError("holds a NUL character, at which databases cut or refuse text")
    return text


def _check_encoding(encoding: str, length: int | None, value: Any) -> str:
    """SQL Server replaces a character that the code page lacks, and counts a varchar's length in bytes."""
    text = _text(length, value)
    try:
        byte_count = len(text.encode(encoding))
    except UnicodeEncodeError as error:
        character = text[error.start]
        raise ValueError(f"has {character!r}, which the column's {encoding} lacks. Use nvarchar") from None
    if length is not None and byte_count > length:
        raise ValueError(f"has {byte_count} bytes in {encoding}, and the column holds {length}")
    return text


def _bytes(length: int | None, value: Any) -> bytes:
    if not isinstance(value, bytes):
        raise ValueError("is not binary. Give the field the type blob")
    if length is not None and len(value) > length:
        raise ValueError(f"has {len(value)} bytes, and the column holds {length}")
    return value


def _parsed(parse: Callable[[str], Any], value: Any, expected: str) -> Any:
    try:
        return parse(value)
    except ValueError, TypeError, AttributeError:
        raise ValueError(f"is not {expected}") from None


def _uuid(value: Any) -> str:
    return str(_parsed(uuid.UUID, str(value), "a UUID"))


def _date(value: Any) -> date:
    if isinstance(value, datetime):
        raise ValueError("would lose its time of day. Give the field the type date")
    day: date = value if isinstance(value, date) else _parsed(date.fromisoformat, value, "a date")
    return day


def _whole_microseconds(text: str) -> str:
    if re.search(r"[.,]\d{6}0*[1-9]", text):
        raise ValueError
    return text


def _time(step: int, value: Any) -> time:
    moment: time = _parsed(lambda text: time.fromisoformat(_whole_microseconds(text)), str(value), "a time")
    if moment.microsecond % step or moment.tzinfo:
        raise ValueError("would lose part of a second, or its offset")
    return moment


def _instant(step: int, time_zone: tzinfo, value: Any) -> datetime:
    """Returns it in UTC. `step` is the resolution in microseconds. A date is midnight in `time_zone`."""
    if isinstance(value, str):
        text = value
        value = _parsed(lambda text: datetime.fromisoformat(_whole_microseconds(text)), text, "a date-time")
        if len(text) <= len("2027-01-31"):
            value = value.date()
    if not isinstance(value, date):
        raise ValueError("is not a date-time")
    moment = value if isinstance(value, datetime) else datetime.combine(value, time(), time_zone)
    if moment.tzinfo is None:
        raise ValueError("has no time zone. Give the field the type datetime")
    if (moment.second * 1_000_000 + moment.microsecond) % step:
        raise ValueError(f"would be rounded to the nearest {step / 1_000_000:g} s")
    return moment.astimezone(UTC)


def _convert_to_local_time(step: int, time_zone: tzinfo, value: Any) -> datetime:
    local = _instant(step, time_zone, value).astimezone(time_zone)
    if local.fold:
        raise ValueError(
            f"is the second {local:%H:%M} of that day in {time_zone}, and would read back as the first from"
            " a column without a time zone"
        )
    return local.replace(tzinfo=None)


def _sqlite_number(number: Decimal) -> int | float:
    whole = int(number)
    return whole if whole == number and whole in _signed(64) else _float(15, number)


def _sqlite_untouched(value: Any) -> Any:
    if isinstance(value, int):
        return _integer(_signed(64), value)
    return value if isinstance(value, bytes | float) else _text(None, value)


def _sqlite_numeric_affinity(value: Any) -> Any:
    """A type such as STRING or UUID: SQLite turns whatever looks like a number into one."""
    if isinstance(value, Decimal):
        return _sqlite_number(_number(value))
    if isinstance(value, str) and _NUMBER.fullmatch(value):
        number = _sqlite_number(_number(value))
        if str(number) != value:
            raise ValueError("would not read back as written from a column of numbers")
        return number
    return _sqlite_untouched(value)
