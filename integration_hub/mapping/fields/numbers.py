"""Numbers as partners write them, read exactly."""

import decimal
import re
from dataclasses import dataclass
from decimal import Decimal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from integration_hub.config.mapping.literals import MAX_DIGITS, MAX_PLACES
from integration_hub.mapping.fields.amounts import Amounts
from integration_hub.mapping.fields.digits import each_spelt, shortest, single, split, times, widths
from integration_hub.mapping.fields.values import BadValueError, Reasons, by_value, only
from integration_hub.mapping.rows import to_mask

# Wide enough that no sum or product of values is rounded.
EXACT = decimal.Context(prec=400, rounding=decimal.ROUND_HALF_UP)

_CURRENCY = r"(?:[$£¥\u20a0-\u20c0]\s*)?"
_NUMBER = re.compile(
    rf"(?P<open>\(\s*)?{_CURRENCY}(?P<lead>[-+−]\s*)?{_CURRENCY}"
    r"(?P<digits>[0-9.,](?:[0-9.,'’\s]*[0-9.,])?)"
    # A dash after the mark, as in 12,- or 12.-, stands for no cents and is no sign.
    r"(?:(?<=[.,])\s*[-−–—]+|(?P<exponent>[eE][-+]?[0-9]{1,3}))?+"
    rf"\s*{_CURRENCY}(?P<trail>[-+−])?\s*{_CURRENCY}(?(open)\))"
)
# Threes, or the Indian twos before the last three, all parted by the same mark.
_GROUPED = re.compile(r"[1-9][0-9]{0,2}([.,'’\s])(?:(?:[0-9]{3}\1)*|(?:[0-9]{2}\1)+)[0-9]{3}")
_EITHER = re.compile(r"[1-9][0-9]{0,2}[.,][0-9]{3}")
_SIGNED = r"^(?:[-+]?[0-9][0-9.,]*|[0-9][0-9.,]*[-+])$"
_OTHER = {".": ",", ",": "."}
_NOT_A_NUMBER = "not a number"
_TOO_LARGE = f"has more than {MAX_DIGITS} digits before the decimal mark"


@dataclass(frozen=True)
class Notation:
    decimal: str | None = None
    thousands: str | None = None
    # The format gives the point, not a setting. 1,234 may then well be meant as a fraction.
    assumed: bool = False

    @classmethod
    def of(cls, mark: str | None, thousands: str | None, *, point_by_default: bool) -> Notation:
        mark = mark or _OTHER.get(thousands or "")
        return cls(".", thousands, True) if point_by_default and not mark else cls(mark, thousands)


PLAIN = Notation(".", assumed=True)


def parse_number(text: str, notation: Notation) -> Decimal:
    match = _NUMBER.fullmatch(text) if len(text) < 200 else None
    signs = [sign.strip() for sign in match.group("open", "lead", "trail") if sign] if match else []
    if not match or len(signs) > 1:
        raise BadValueError(_NOT_A_NUMBER)
    digits = match["digits"]
    mark = notation.decimal or _only_possible_mark(digits, notation, bool(match["exponent"]))
    whole, point, fraction = digits.partition(mark)
    if not (whole + fraction).isdigit():
        grouped = _GROUPED.fullmatch(whole)
        stray = _OTHER[mark] in whole and (
            (notation.assumed and not point) or notation.thousands not in (None, _OTHER[mark])
        )
        if not grouped or stray or (fraction and not fraction.isdigit()):
            if notation.decimal and _OTHER[mark] in digits:
                raise BadValueError(f"not a number with the decimal mark '{mark}'. Set decimal and thousands")
            raise BadValueError(_NOT_A_NUMBER)
        whole = whole.replace(grouped[1], "")
    sign = "-" if signs and signs[0] != "+" else ""
    return Decimal(f"{sign}{whole}.{fraction}{match['exponent'] or ''}")


def _only_possible_mark(digits: str, notation: Notation, has_exponent: bool) -> str:
    if _EITHER.fullmatch(digits) and not notation.thousands and not has_exponent:
        raise BadValueError('may be a fraction or thousands. Set decimal: "." or decimal: "," in the format')
    last = "," if digits.rfind(",") > digits.rfind(".") else "."
    return _OTHER[last] if digits.count(last) > 1 else last


def decimal_text(number: Decimal) -> str:
    """Refuses what the decimal type cannot hold."""
    if number and number.adjusted() >= MAX_DIGITS:
        raise BadValueError(_TOO_LARGE)
    text = f"{number if number else number.copy_abs():f}"
    if len(text) > MAX_PLACES and len(text.partition(".")[2]) > MAX_PLACES:
        text = text.rstrip("0").rstrip(".")
        if len(text.partition(".")[2]) > MAX_PLACES:
            raise BadValueError(f"has more than {MAX_PLACES} decimal places. Set round to drop them")
    return text


def whole_number(number: Decimal) -> int:
    if number != number.to_integral_value():
        raise BadValueError("not a whole number")
    if not -(2**63) <= number < 2**63:
        raise BadValueError("too large for an integer. Use type: text for a code")
    return int(number)


def rounded(number: Decimal, places: int, rounding: str = "half_up") -> Decimal:
    if number and number.adjusted() > 100:
        raise BadValueError(_TOO_LARGE)
    return number.quantize(Decimal(1).scaleb(-places), f"ROUND_{rounding.upper()}", EXACT)


@dataclass(frozen=True)
class Numbers:
    """Reads a column of integers or decimals."""

    notation: Notation
    integer: bool = False
    implied: int | None = None
    multiplier: Decimal | None = None
    places: int | None = None
    rounding: str = "half_up"

    def read(self, text: pa.Array, bad: Reasons) -> pa.Array:
        kind = pa.int64() if self.integer else pa.string()
        values = self._usual(text) if self.multiplier is None and self.places is None else self._scaled(text)
        if values.null_count == text.null_count:
            return values
        return pc.coalesce(values, by_value(only(text, to_mask(values.is_null())), self._one, kind, bad))

    def _usual(self, text: pa.Array) -> pa.Array:
        values = self._plain(text)
        if values.null_count == text.null_count:
            return values
        rest = to_mask(values.is_null())
        return pc.replace_with_mask(values, rest, self._dressed(text.filter(rest)))

    def _scaled(self, text: pa.Array) -> pa.Array:
        """Multiplied and rounded. A result that may not fit is left for the careful reading."""
        plain = Numbers(self.notation, implied=self.implied)._usual(text)
        multiplier = Decimal(1) if self.multiplier is None else self.multiplier
        if self.places is not None:
            amounts = Amounts.of(plain)
            if multiplier != 1:
                amounts *= Amounts.constant(multiplier, len(plain))
            values = amounts.fixed(self.places, self.rounding)
        else:
            # A product has the places of both factors: 1250 times 0.01 is 12.50.
            units, places = split(plain)
            exponent = int(multiplier.as_tuple().exponent)
            units = times(units, single(int(multiplier.scaleb(-exponent, EXACT))))
            values = each_spelt(units, np.maximum(places - exponent, 0))
            values = only(values, to_mask(plain.is_valid()) & (places >= exponent))
        before, after = widths(values)
        values = only(values, (before <= MAX_DIGITS) & (after <= MAX_PLACES))
        if self.integer:
            whole = pc.if_else(pc.match_substring(values, "."), shortest(values), values)
            return Numbers(PLAIN, integer=True)._usual(whole)
        return values

    def _dressed(self, text: pa.Array) -> pa.Array:
        """Numbers that are plain but for a sign at either end, leading zeros or groups of three."""
        text = only(text, to_mask(pc.match_substring_regex(text, _SIGNED)))
        bare = pc.ascii_trim(text, "+-")
        for mark in self.notation.decimal or ".,":
            if self.notation.thousands in (None, between := _OTHER[mark]):
                pattern = rf"^[1-9][0-9]{{0,2}}(?:[{between}][0-9]{{3}})+[{mark}][0-9]+$"
                if (grouped := to_mask(pc.match_substring_regex(bare, pattern))).any():
                    bare = pc.if_else(grouped, pc.replace_substring(bare, between, ""), bare)
        # What loses its last zero too is no longer plain, and is left for the careful reading.
        values = self._plain(pc.ascii_ltrim(bare, "0"))
        negative = to_mask(pc.match_substring(text, "-"))
        return pc.if_else(negative, negated(values), values) if negative.any() else values

    def _plain(self, text: pa.Array) -> pa.Array:
        """Most numbers need no more than a match, which Arrow does without Python."""
        if self.integer or self.implied:
            plain = to_mask(pc.ascii_is_decimal(text)) & (
                pc.binary_length(text).fill_null(0).to_numpy() <= 18
            )
            digits = only(text, plain)
            if not self.implied:
                return digits.cast(pa.int64())
            digits = pc.ascii_lpad(pc.ascii_ltrim(digits, "0"), self.implied + 1, "0")
            return pc.binary_replace_slice(digits, -self.implied, -self.implied, ".")
        mark = self.notation.decimal
        point, fraction = f"[{mark or '.,'}]", f"[0-9]{{1,{MAX_PLACES}}}"
        places = fraction if mark else f"(?:[0-9]{{1,2}}|[0-9]{{4,{MAX_PLACES}}})"
        pattern = rf"^(?:-?[1-9][0-9]{{0,{MAX_DIGITS - 1}}}(?:{point}{places})?|0(?:{point}{fraction})?)$"
        plain = to_mask(pc.match_substring_regex(text, pattern))
        values = only(text, plain)
        if mark != "." and values.null_count < len(values):
            # One byte for another leaves the offsets as they are.
            validity, offsets, data = values.buffers()
            data = pa.py_buffer(data.to_pybytes().replace(b",", b"."))
            values = pa.Array.from_buffers(
                pa.string(), len(values), [validity, offsets, data], offset=values.offset
            )
        return values

    def _one(self, text: str) -> int | str:
        number = parse_number(text, self.notation)
        if self.implied:
            if "." in text or "," in text:
                raise BadValueError("has a decimal mark, though the field sets implied_decimals")
            number = number.scaleb(-self.implied, EXACT)
        if self.multiplier is not None:
            number = EXACT.multiply(number, self.multiplier)
        if self.places is not None:
            number = rounded(number, self.places, self.rounding)
        return whole_number(number) if self.integer else decimal_text(number)


def negated(values: pa.Array) -> pa.Array:
    if values.type == pa.int64():
        return pc.negate(values)
    flipped = pc.if_else(
        pc.starts_with(values, "-"), pc.ascii_ltrim(values, "-"), pc.binary_replace_slice(values, 0, 0, "-")
    )
    return pc.if_else(pc.equal(pc.ascii_trim(values, "0."), ""), values, flipped)
