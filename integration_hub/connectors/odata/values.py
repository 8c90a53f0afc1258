"""Python values checked against `$metadata`, on their way into a filter or a document."""

import re
import uuid
from datetime import UTC, date, datetime, time
from decimal import Decimal
from typing import Any

from integration_hub.config.base import suggest
from integration_hub.connectors.odata.metadata import DOUBLE_TYPES, Kind, Property, decode_member
from integration_hub.errors import InvalidValueError

_BITS = {"Edm.SByte": 7, "Edm.Byte": 8, "Edm.Int16": 15, "Edm.Int32": 31}
_NUMBER = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d{1,4})?", re.ASCII)
_YES_NO = {True: ("Yes", "tYES"), False: ("No", "tNO")}
# In order, since a bool is an int and a datetime is a date.
_KINDS: list[tuple[type, Kind]] = [
    (bool, "boolean"),
    (int, "integer"),
    (Decimal, "decimal"),
    (datetime, "instant"),
    (date, "date"),
    (time, "time"),
    (uuid.UUID, "guid"),
]


def property_for(value: object) -> Property:
    """Stands in for a declaration where there is only a value."""
    return Property("the value", "", next((kind for cls, kind in _KINDS if isinstance(value, cls)), "text"))


def fit(declared: Property, value: object, place: str = "") -> Any:
    """The value in its kind's own type. Text is parsed; nothing is rounded or cut."""
    try:
        if isinstance(value, float):
            raise ValueError("a float is not exact, so pass a Decimal or text")
        return _CONVERTERS[declared.kind](declared, value)
    except ValueError as error:
        # Python refuses to spell a very long int.
        value = Decimal(value) if type(value) is int else value
        shown = repr(value[:80]) if isinstance(value, str) else str(value)[:80]
        problem = f"{shown}: {str(error).rstrip('.')}."
        raise InvalidValueError(f"{place}{declared.name} cannot take {problem}", problem) from None


def instant_text(instant: datetime) -> str:
    text = instant.astimezone(UTC).replace(tzinfo=None).isoformat()
    return (text.rstrip("0") if instant.microsecond else text) + "Z"


def _text(declared: Property, value: object) -> str:
    if isinstance(value, bool) or not isinstance(value, str | int | Decimal | uuid.UUID):
        raise ValueError("it takes text")
    text = format(value, "f") if isinstance(value, Decimal) else str(value)
    length = len(text.encode("utf-16-le")) // 2  # As the ERPs' databases count.
    if declared.max_length is not None and length > declared.max_length:
        raise ValueError(f"it holds {declared.max_length} characters, not {length}")
    return text


def _guid(_: Property, value: object) -> uuid.UUID:
    try:
        return uuid.UUID(str(value).strip())
    except ValueError:
        raise ValueError("it takes a GUID") from None


def _enum(declared: Property, value: object) -> str:
    spellings = _YES_NO[value] if isinstance(value, bool) else (str(value),)
    for member in declared.members:
        if member in spellings:
            return member
    wanted = {spelling.strip().casefold() for spelling in spellings}
    alike = [member for member in declared.members if decode_member(member).casefold() in wanted]
    if len(alike) != 1:
        raise ValueError(
            f"it is not one of its options. {suggest(str(value), map(decode_member, declared.members))}"
        )
    return alike[0]


def _number(value: object) -> Decimal:
    if isinstance(value, bool) or not _NUMBER.fullmatch(text := str(value).strip()):
        raise ValueError("it takes a number")
    return Decimal(text)


def _integer(declared: Property, value: object) -> int:
    number, limit = _number(value), 2 ** _BITS.get(declared.type, 63)
    lowest = 0 if declared.type == "Edm.Byte" else -limit
    if not lowest <= number < limit or number != int(number):
        raise ValueError(f"it takes a whole number from {lowest} to {limit - 1}")
    return int(number)


def _decimal(declared: Property, value: object) -> Decimal:
    # By digits, since Decimal's arithmetic rounds to 28 of them.
    whole, _, fraction = format(_number(value), "f").partition(".")
    fraction, room = fraction.rstrip("0"), declared.arrow_type
    if len(fraction) > room.scale:
        raise ValueError(f"it holds {room.scale} decimal places")
    if len(whole.lstrip("-0")) > room.precision - room.scale:
        raise ValueError(f"it holds {room.precision - room.scale} digits before the decimal point")
    number = Decimal(f"{whole}.{fraction}")
    if declared.type in DOUBLE_TYPES and Decimal(repr(float(number))) != number:
        raise ValueError("the ERP reads it as a floating-point number, which would change its digits")
    return number


def _boolean(_: Property, value: object) -> bool:
    text = str(value).strip().lower()
    if text not in ("true", "false"):
        raise ValueError("it takes true or false")
    return text == "true"


def _date(_: Property, value: object) -> date:
    if isinstance(value, datetime):
        raise ValueError("it takes a date, and an instant's date depends on the time zone")
    try:
        return date.fromisoformat(str(value).strip())
    except ValueError:
        raise ValueError("it takes a date such as 2027-01-31") from None


def _instant(_: Property, value: object) -> datetime:
    try:
        instant = datetime.fromisoformat(str(value).strip())
        if instant.tzinfo:
            return instant.astimezone(UTC)
    except ValueError, OverflowError:
        pass
    raise ValueError("it takes an instant with its offset, such as 2027-01-31T08:00:00Z")


def _time(_: Property, value: object) -> time:
    try:
        return time.fromisoformat(str(value).strip())
    except ValueError:
        raise ValueError("it takes a time such as 08:30:00") from None


_CONVERTERS = {
    "text": _text,
    "guid": _guid,
    "enum": _enum,
    "integer": _integer,
    "decimal": _decimal,
    "boolean": _boolean,
    "date": _date,
    "instant": _instant,
    "time": _time,
}
