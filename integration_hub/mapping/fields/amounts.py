"""Exact arithmetic on whole columns."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from decimal import Decimal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from integration_hub.mapping.fields import digits
from integration_hub.mapping.fields.digits import Integers, single, times
from integration_hub.mapping.fields.values import only
from integration_hub.mapping.rows import Indexes, Mask, texts, to_mask

# Both far past what a field holds, so that a result that was cut to these is still refused or rounded.
_MOST_PLACES = 100
_MOST_UNITS = 10**180


@dataclass(frozen=True)
class Amounts:
    """Fractions, so that even a division loses nothing. An empty operand gives an empty result."""

    tops: Integers
    # Above zero. There is only one for all rows until something divides by a column.
    bottoms: Integers
    present: Mask

    @classmethod
    def of(cls, array: pa.Array) -> Amounts:
        """From integers, or decimals in their plain text."""
        present = to_mask(array.is_valid())
        if array.type == pa.int64():
            return cls(times(array.fill_null(0).to_numpy(), single(1)), single(1), present)
        if (pc.max(pc.binary_length(array)).as_py() or 0) > 18:
            # Databases pad to 20 places, which alone would not fit in 64 bits.
            array = pc.if_else(pc.match_substring(array, "."), digits.shortest(array), array)
        units, places = digits.aligned(*digits.split(array))
        return cls(units, single(10**places), present)

    @classmethod
    def listed(cls, numbers: Sequence[Decimal]) -> Amounts:
        return cls.of(pa.array([f"{number:f}" for number in numbers], pa.string()))

    @classmethod
    def constant(cls, number: Decimal, size: int) -> Amounts:
        top, bottom = number.as_integer_ratio()
        return cls(single(top).repeat(size), single(bottom), np.ones(size, bool))

    def __add__(self, other: Amounts) -> Amounts:
        ours, theirs = _reduced(self.bottoms, other.bottoms)
        tops = times(self.tops, theirs) + times(other.tops, ours)
        return Amounts(tops, times(self.bottoms, theirs), self.present & other.present)

    def __sub__(self, other: Amounts) -> Amounts:
        return self + replace(other, tops=-other.tops)

    def __mul__(self, other: Amounts) -> Amounts:
        tops, bottoms = times(self.tops, other.tops), times(self.bottoms, other.bottoms)
        return Amounts(tops, bottoms, self.present & other.present)

    def __truediv__(self, other: Amounts) -> Amounts:
        """Empty where the divisor is zero."""
        usable = other.tops != 0
        divisors = np.where(usable, np.abs(other.tops), 1)
        ours, theirs = _reduced(self.bottoms, other.bottoms)
        tops = times(np.where(other.tops < 0, -self.tops, self.tops), theirs)
        return Amounts(tops, times(ours, divisors), self.present & other.present & usable)

    def __abs__(self) -> Amounts:
        return replace(self, tops=np.abs(self.tops))

    def totals(self, owners: Indexes, size: int) -> Amounts:
        """Of values as they were read, among which an empty one is 0."""
        fits = self.tops.dtype != object and digits.largest(self.tops) * len(owners) < 2**62
        tops = np.zeros(size, np.int64 if fits else object)
        np.add.at(tops, owners, self.tops.astype(tops.dtype, copy=False))
        return Amounts(tops, self.bottoms, np.ones(size, bool))

    def rounded(self, places: int, rounding: str = "half_up") -> Amounts:
        return Amounts(self._units(places, rounding)[0], single(10**places), self.present)

    def fixed(self, places: int, rounding: str) -> pa.Array:
        """As text with just these places."""
        return self._spelt(self._units(places, rounding)[0], places)

    def text(self) -> pa.Array:
        """Without the zeros that multiplying piles up."""
        likely = len(str(min(digits.largest(self.bottoms), 10**20))) - 1
        for places in (likely, likely + 6, _MOST_PLACES):
            units, rests = self._units(places, "down")
            if not rests[self.present].any():
                break
        text = self._spelt(units, places)
        return digits.shortest(text) if places else text

    def decimals(self) -> list[Decimal]:
        """Where none is empty."""
        return list(map(Decimal, texts(self.text())))

    def _units(self, places: int, rounding: str) -> tuple[Integers, Integers]:
        """How many of the last place each value has, and what did not go into that."""
        scale, bottoms = _reduced(single(10**places), self.bottoms)
        scaled = times(np.abs(self.tops), scale)
        units = scaled // bottoms
        rests = scaled - units * bottoms
        if rounding == "up":
            units = units + (rests > 0)
        elif rounding != "down":
            beyond_half = rests - (bottoms - rests)
            tie_rises = rounding == "half_up" or units % 2 == 1
            units = units + ((beyond_half > 0) | ((beyond_half == 0) & tie_rises))
        return np.where(self.tops < 0, -units, units), rests

    def _spelt(self, units: Integers, places: int) -> pa.Array:
        if units.dtype == object:
            units = units.clip(single(-_MOST_UNITS), single(_MOST_UNITS))
        return only(digits.spelt(units, places), self.present)


def _reduced(left: Integers, right: Integers) -> tuple[Integers, Integers]:
    """In the same ratio. Cancelling is only worth its time where each stands for all rows."""
    common = np.gcd(left, right) if len(left) == len(right) == 1 else 1
    return left // common, right // common
