"""Columns whose Arrow type says less than their SQL type: money as text, or a timestamp without its zone.

A source gives such a column as the database returns it, and names the SQL type in the field's metadata. It
is converted only for a writer, because the store keeps keys and digests of the unconverted values, and a key
is bound back into statements.
"""

import re
from collections.abc import Callable
from datetime import UTC, date, datetime, time
from typing import Any, Literal
from zoneinfo import ZoneInfo

import pyarrow as pa
import pyarrow.compute as pc

from integration_hub.errors import DataError
from integration_hub.mapping.fields.values import BadValueError, Reasons, by_value
from integration_hub.mapping.writers.zones import compute_offsets

# "null" is a column without values, whose type the driver does not report.
SqlType = Literal[
    "null", "integer", "decimal", "real", "money", "date", "time", "timetz", "timestamp", "interval"
]

_LOCAL, _INSTANT = pa.timestamp("us"), pa.timestamp("us", "UTC")
_ISO_DATE = re.compile(r"\d{4}-\d\d-\d\d", re.ASCII)
_INTERVAL = re.compile(
    r"(?:([+-]?\d+) years? ?)?(?:([+-]?\d+) mons? ?)?(?:([+-]?\d+) days? ?)?(?:([+-]?)(\d+):(\d+):([\d.]+))?"
)


def declare_type(field: pa.Field, sql_type: SqlType, **options: object) -> pa.Field:
    """A timestamp takes the option `time_zone`, and money takes `scale`."""
    return field.with_metadata({"sql_type": sql_type} | {key: str(value) for key, value in options.items()})


def get_declared_type(field: pa.Field) -> str:
    return bytes((field.metadata or {}).get(b"sql_type", b"")).decode()


def convert_column(
    field: pa.Field, column: pa.Array, describe_row: Callable[[int], str], *, as_date: bool = False
) -> tuple[pa.Field, pa.Array]:
    """Returns the column as its declared type. `as_date` is for one that only date fields read."""
    sql_type = get_declared_type(field)
    if sql_type in ("", "null"):
        return field, column
    if pa.types.is_string(column.type) and (is_blank := pc.equal(column, "")).true_count:
        column = pc.if_else(is_blank, None, column)
    errors: Reasons = {}
    match sql_type:
        case "integer":
            result = column.cast(pa.int64())
        case "real":  # The driver widens 0.1 to 0.10000000149011612.
            result = column.cast(pa.float32()).cast(pa.string()).cast(pa.float64())
        case "money":
            result = _parse_money(column, int(field.metadata[b"scale"]), errors)
        case "date":
            result = _cast_or_parse(column, [pa.date32()], _parse_date, errors)
        case "time":
            result = by_value(column, _parse_time, pa.time64("us"), errors)
        case "timetz":
            result = pc.replace_substring_regex(column, r"([+-]\d\d)$", r"\1:00")
        case "timestamp":
            zone = ZoneInfo(field.metadata[b"time_zone"].decode())
            result = _convert_to_instants(column, zone, errors)
            result = _format_for_date_field(result, zone) if as_date else result
        case "interval":
            result = by_value(column, _format_interval, pa.string(), errors)
        case _:
            result = column
    if errors:
        row = min(errors)
        raise DataError(
            f"{describe_row(row)}, column '{field.name}': {str(column[row])[:80]!r} {errors[row]}, and the"
            f" column's type is {sql_type}. Correct the value, or cast the column to text in the statement."
        )
    metadata = {"type": "decimal"} if sql_type in ("decimal", "money") else None
    return pa.field(field.name, result.type, metadata=metadata), result


def _cast_or_parse(
    text: pa.Array, arrow_types: list[pa.DataType], parse: Callable[[str], Any], errors: Reasons
) -> pa.Array:
    """Arrow's cast is the fast path. `parse` returns values of the last type, and finds the invalid rows."""
    first_value = text.drop_null()[:1]
    for arrow_type in arrow_types:
        try:
            first_value.cast(arrow_type)  # A cast that fails in every row is slow.
            return text.cast(arrow_type)
        except pa.ArrowInvalid:
            continue
    return by_value(text, parse, arrow_types[-1], errors)


def _parse_datetime(text: str) -> datetime:
    try:
        if _ISO_DATE.match(text):  # Python would read some Unix times as dates without hyphens.
            return datetime.fromisoformat(text)
    except ValueError:
        pass
    raise BadValueError("is not an ISO 8601 date or timestamp")


def _parse_date(text: str) -> date:
    value = _parse_datetime(text)
    if value.time() != time():
        raise BadValueError("has a time of day")
    return value.date()


def _parse_time(text: str) -> time:
    try:
        if ":" in text and (value := time.fromisoformat(text)).tzinfo is None:
            return value
    except ValueError:
        pass
    raise BadValueError("is not an ISO 8601 time without an offset")


def _convert_to_instants(column: pa.Array, zone: ZoneInfo, errors: Reasons) -> pa.Array:
    def parse_instant(text: str) -> datetime:
        value = _parse_datetime(text)
        try:
            return value.replace(tzinfo=value.tzinfo or zone).astimezone(UTC)
        except OverflowError:
            raise BadValueError("lies outside the years 1 to 9999 in UTC") from None

    if pa.types.is_string(column.type):
        column = _cast_or_parse(column, [_LOCAL, _INSTANT], parse_instant, errors)
    if column.type.tz:
        return column
    return _shift_by_offset(column.cast(_LOCAL, safe=False), zone, to_utc=True).cast(_INSTANT)


def _shift_by_offset(timestamps: pa.Array, zone: ZoneInfo, *, to_utc: bool) -> pa.Array:
    if zone.key == "UTC":
        return timestamps
    microseconds = timestamps.cast(pa.int64())
    offsets = compute_offsets(microseconds.fill_null(0).to_numpy(), zone, are_instants=not to_utc)
    return pc.add(microseconds, -offsets if to_utc else offsets).cast(_LOCAL)


def _format_for_date_field(instants: pa.Array, zone: ZoneInfo) -> pa.Array:
    """A timestamp column holds a date as midnight, which is still the day before in a zone further west."""
    utc = instants.cast(_LOCAL)
    local = _shift_by_offset(utc, zone, to_utc=False)
    dates = local.cast(pa.date32())
    is_midnight = pc.equal(dates.cast(_LOCAL), local)
    instant_text = pc.binary_join_element_wise(pc.replace_substring(utc.cast(pa.string()), " ", "T"), "Z", "")
    return pc.if_else(is_midnight, dates.cast(pa.string()), instant_text)


def _parse_money(text: pa.Array, scale: int, errors: Reasons) -> pa.Array:
    """`lc_monetary` sets the symbol and separators, but PostgreSQL always prints `scale` decimal places."""
    fraction = rf"[^0-9][0-9]{{{scale}}}" if scale else ""
    is_invalid = pc.invert(pc.match_substring_regex(text, rf"[0-9]{fraction}[^0-9]*$"))
    errors.update(dict.fromkeys(pc.indices_nonzero(is_invalid).to_pylist(), "is not an amount of money"))
    digits = pc.replace_substring_regex(text, "[^0-9]+", "")
    if scale:
        digits = pc.replace_substring_regex(digits, rf"([0-9]{{{scale}}})$", r".\1")
    sign = pc.if_else(pc.match_substring_regex(text, "[-(\u2212]"), "-", "")
    return pc.binary_join_element_wise(sign, digits, "")


def _format_interval(text: str) -> str:
    """From PostgreSQL's default `IntervalStyle` to ISO 8601, with a sign on each part as it writes them."""
    if not (match := _INTERVAL.fullmatch(text)):
        raise BadValueError("is not a finite interval")
    years, months, days, sign, hours, minutes, seconds = match.groups("0")
    sign = "-" if sign == "-" else ""
    date_part = "".join(
        f"{int(count)}{unit}" for count, unit in ((years, "Y"), (months, "M"), (days, "D")) if int(count)
    )
    seconds = re.sub(r"^0(?=\d)", "", seconds)
    time_counts = ((str(int(hours)), "H"), (str(int(minutes)), "M"), (seconds, "S"))
    time_part = "".join(f"{sign}{count}{unit}" for count, unit in time_counts if count != "0")
    if not date_part and not time_part:
        return "PT0S"
    return f"P{date_part}T{time_part}" if time_part else f"P{date_part}"
