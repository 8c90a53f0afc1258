"""Typed columns as the text that a partner's program reads."""

import base64
import re
from dataclasses import dataclass
from decimal import Decimal
from zoneinfo import ZoneInfo

import pyarrow as pa
import pyarrow.compute as pc

from integration_hub.errors import DataError
from integration_hub.mapping.fields.digits import shortest, widths
from integration_hub.mapping.fields.values import BadValueError, Reasons, by_value
from integration_hub.mapping.writers.blocks import Cells
from integration_hub.mapping.writers.dates import by_pattern
from integration_hub.mapping.writers.strings import content, joined

_PLAIN = r"^-?(?:0|[1-9][0-9]*)(?:\.[0-9]+)?$"
_NUMBER = re.compile(r"[-+]?(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]{1,3})?")


@dataclass(frozen=True)
class Spelling:
    """How a format spells values where their field does not say."""

    zone: ZoneInfo
    mark: str = "."
    date_format: str | None = None
    datetime_format: str | None = None

    def pattern(self, cells: Cells) -> str | None:
        if pa.types.is_date(cells.array.type):
            return cells.style.pattern or self.date_format
        if pa.types.is_timestamp(cells.array.type):
            return cells.style.pattern or self.datetime_format
        return None

    def text(self, cells: Cells) -> pa.Array:
        if cells.is_text:
            return cells.array
        if pattern := self.pattern(cells):
            return by_pattern(cells, pattern, self.zone)
        return _styled(cells, self.mark) if cells.is_number else as_text(cells)


def is_binary(kind: pa.DataType) -> bool:
    tests = (pa.types.is_binary, pa.types.is_large_binary, pa.types.is_fixed_size_binary)
    return any(test(kind) for test in (*tests, pa.types.is_binary_view))


def is_bare_number(cells: Cells) -> bool:
    """Whether its text is still a number, to formats that have a type for one."""
    style = cells.style
    return cells.is_number and style.mark != "," and not style.grouping and style.sign != "trailing"


def as_text(cells: Cells) -> pa.Array:
    """The one spelling of each type."""
    column, kind = cells.array, cells.array.type
    if pa.types.is_timestamp(kind):
        return _timestamps(column)
    if pa.types.is_time(kind):
        return _without_empty_fraction(column.cast(pa.string()))
    if is_binary(kind) or kind == pa.uuid():
        spell = str if kind == pa.uuid() else lambda value: base64.b64encode(value).decode()
        return pa.array([None if x is None else spell(x) for x in column.to_pylist()], pa.string())
    try:
        if pa.types.is_duration(kind):
            raise pa.ArrowNotImplementedError  # Arrow would print a bare count of its unit.
        text = column.cast(pa.string())
    except pa.ArrowException:
        raise DataError(
            f"The column '{cells.name}' has the type {kind}. Cast it to text in the query."
        ) from None
    return _plain(cells, text) if cells.is_fractional else text


def _plain(cells: Cells, text: pa.Array) -> pa.Array:
    """Arrow prints zero at scale 20 as 0E-20, and small numbers likewise. Marked text may hold anything."""
    if not cells.exact:
        raw = content(text).to_pybytes()
        if not any(letter in raw for letter in b"Een"):
            return text
    odd = pc.invert(pc.match_substring_regex(text, _PLAIN)).fill_null(False)
    if not odd.true_count:
        return text
    bad: Reasons = {}
    mended = by_value(text.filter(odd), _without_exponent, pa.string(), bad)
    if bad:
        row = pc.indices_nonzero(odd)[min(bad)].as_py()
        raise cells.error(row, f"{text[row].as_py()[:80]!r} is not a number.")
    return pc.replace_with_mask(text, odd, mended)


def _without_exponent(text: str) -> str:
    if not _NUMBER.fullmatch(text):
        raise BadValueError("not a number")
    return f"{Decimal(text):f}"


def _styled(cells: Cells, mark: str) -> pa.Array:
    text, style = as_text(cells), cells.style
    places = style.places if style.implied is None else style.implied
    mark = style.mark or mark
    kind = cells.array.type
    if places is not None and not (pa.types.is_decimal(kind) and kind.scale == places):
        text = _with_places(cells, text, places)
    if style.implied is None and not style.grouping and style.sign != "trailing":
        has_point = places or cells.is_fractional
        return pc.replace_substring(text, ".", mark) if has_point and mark != "." else text
    sign = pc.if_else(pc.starts_with(text, "-"), "-", "")
    # The added point gives a whole number a second part too.
    parts = pc.split_pattern(joined([pc.ascii_ltrim(text, "-"), "."], len(text), strict=True), ".")
    whole, fraction = pc.list_element(parts, 0), pc.list_element(parts, 1)
    if style.grouping:
        threes = pc.replace_substring_regex(pc.ascii_reverse(whole), "([0-9]{3})", rf"\1{style.grouping}")
        whole = pc.ascii_reverse(pc.ascii_rtrim(threes, style.grouping))
    if style.implied is None:
        digits = pc.ascii_rtrim(joined([whole, mark, fraction], len(text), strict=True), mark)
    else:
        digits = pc.ascii_lpad(pc.ascii_ltrim(joined([whole, fraction], len(text), strict=True), "0"), 1, "0")
    return joined([digits, sign] if style.sign == "trailing" else [sign, digits], len(text), strict=True)


def _with_places(cells: Cells, text: pa.Array, places: int) -> pa.Array:
    """Adds or drops zeros, and refuses to drop any other digit."""
    written, after = text, widths(text)[1]
    if after.max(initial=0) > places:
        text = pc.if_else(after > 0, shortest(text), text)
        after = widths(text)[1]
        reason = f"has more than {places} decimal places. Set round: {places} to drop them."
        cells.refuse(pa.array(after > places), written, reason)
    endings = ["." + "0" * places if places else "", *("0" * count for count in reversed(range(places)))]
    return joined([text, pa.array(endings).take(after)], len(text), strict=True)


def _timestamps(column: pa.Array) -> pa.Array:
    """ISO 8601: an instant in UTC with a Z, and a time without a zone as it stands."""
    local = column.cast(pa.timestamp(column.type.unit))
    seconds = local.cast(pa.timestamp("s"), safe=False)
    if seconds.cast(local.type).equals(local):
        text = seconds.cast(pa.string())
    else:
        text = _without_empty_fraction(local.cast(pa.string()))
    text = pc.binary_replace_slice(text, 10, 11, "T")
    return joined([text, "Z"], len(text), strict=True) if column.type.tz else text


def _without_empty_fraction(text: pa.Array) -> pa.Array:
    return pc.ascii_rtrim(pc.ascii_rtrim(text, "0"), ".") if b"." in content(text).to_pybytes() else text
