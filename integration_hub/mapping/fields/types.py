"""Text to a field's type."""

import base64
from dataclasses import replace
from zoneinfo import ZoneInfo

import pyarrow as pa
import pyarrow.compute as pc

from integration_hub.config.mapping import Field
from integration_hub.config.mapping.literals import BOOLEANS
from integration_hub.mapping.fields.dates import Dates
from integration_hub.mapping.fields.numbers import PLAIN, Notation, Numbers
from integration_hub.mapping.fields.values import BadValueError, Reasons, by_value, only
from integration_hub.mapping.rows import Column, to_mask


def convert(column: Column, field: Field, notation: Notation, zone: str | None, bad: Reasons) -> pa.Array:
    if field.type == "text":
        return column.text
    native = None if column.native is None else to_mask(column.native)
    if native is None or not native.any() or native.all():
        return _convert(column.text, field, notation, zone, bad, native is not None and bool(native.any()))
    return pc.coalesce(
        _convert(only(column.text, native), field, notation, zone, bad, native=True),
        _convert(only(column.text, ~native), field, notation, zone, bad, native=False),
    )


def _convert(
    text: pa.Array, field: Field, notation: Notation, zone: str | None, bad: Reasons, native: bool
) -> pa.Array:
    if field.type == "boolean":
        return by_value(text, _boolean, pa.bool_(), bad)
    if field.type == "blob":
        # Bytes from a field, a function or an earlier mapping are on their way as base64.
        encoded = native or field.format == "base64"
        return by_value(text, _base64, pa.binary(), bad) if encoded else text.cast(pa.binary())
    if field.type in ("date", "datetime"):
        zone_info = ZoneInfo(zone) if zone else None
        dates = Dates(zone_info, field.type == "datetime", field.format, field.round, field.rounding)
        if not (native and field.format):
            return dates.read(text, bad)
        # A date cell needs no pattern, but a number cell that holds 20270131 does.
        is_date = to_mask(pc.match_substring_regex(text, r"^\d{4}-"))
        typed = replace(dates, pattern=None).read(only(text, is_date), bad)
        return pc.coalesce(typed, dates.read(only(text, ~is_date), bad))
    integer, notation = field.type == "integer", PLAIN if native else notation
    numbers = Numbers(
        notation, integer, field.implied_decimals, field.multiplier, field.round, field.rounding
    )
    return numbers.read(text, bad)


def _boolean(text: str) -> bool:
    if text.lower() not in BOOLEANS:
        raise BadValueError("not true or false, yes or no, 1 or 0. Use a lookup or cases for other words")
    return BOOLEANS[text.lower()]


def _base64(text: str) -> bytes:
    try:
        return base64.b64decode("".join(text.split()), validate=True)
    except ValueError:
        raise BadValueError("not base64") from None
