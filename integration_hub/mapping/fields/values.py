"""A column of typed values, and the way to apply a Python function to a column."""

import base64
from collections.abc import Callable
from dataclasses import dataclass
from datetime import UTC, date
from decimal import Decimal
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from integration_hub.config.mapping.literals import MAX_DIGITS, MAX_PLACES, FieldType
from integration_hub.mapping.rows import Column, Indexes, Mask, texts, to_mask, true_rows

DECIMAL = pa.decimal128(MAX_DIGITS + MAX_PLACES, MAX_PLACES)
# Decimals are held as checked, plain text, which keeps 12.50 as it was written and cannot overflow.
STORAGE = {
    "text": pa.string(),
    "integer": pa.int64(),
    "decimal": pa.string(),
    "boolean": pa.bool_(),
    "date": pa.date32(),
    "datetime": pa.timestamp("us", "UTC"),
    "blob": pa.binary(),
}
NO_TEXT = pa.scalar(None, pa.string())

Reasons = dict[int, str]  # By row, why its value is bad.


class BadValueError(Exception):
    """Takes the reason, which leaves out the value so that like problems can be counted together."""


@dataclass(frozen=True)
class Values:
    array: pa.Array
    type: FieldType

    def take(self, rows: Indexes) -> Values:
        return Values(self.array.take(rows), self.type)

    def to_arrow(self) -> pa.Array:
        return self.array.cast(DECIMAL) if self.type == "decimal" else self.array

    def to_python(self, decimal: Callable[[str], object] = Decimal) -> list[Any]:
        # Through NumPy, which is many times faster than to_pylist.
        if self.type in ("integer", "boolean") and self.array.null_count:
            values = self.array.fill_null(pa.scalar(0).cast(self.array.type)).to_numpy(False).astype(object)
            values[to_mask(self.array.is_null())] = None
        else:
            values = self.array.to_numpy(zero_copy_only=False)
        items: list[Any] = values.tolist()
        if self.type == "decimal":
            return [None if item is None else decimal(item) for item in items]
        if self.type == "datetime":
            return [item and item.replace(tzinfo=UTC) for item in items]
        return items

    def to_column(self) -> Column:
        if self.type == "text":
            return Column(self.array)
        if self.type in ("datetime", "blob"):
            text = pa.array([as_text(item) for item in self.to_python()], pa.string())
        else:
            text = self.array.cast(pa.string())
        return Column(text, pa.repeat(True, len(text)))


def as_text(value: object) -> str | None:
    """The one spelling of a typed value, which reads back as the same value."""
    if value is None or isinstance(value, str):
        return value
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, Decimal):
        return f"{value:f}"
    if isinstance(value, date):
        return value.isoformat().replace("+00:00", "Z")
    if isinstance(value, bytes):
        return base64.b64encode(value).decode()
    return str(value)


def only(text: pa.Array, mask: Mask) -> pa.Array:
    return text if mask.all() else pc.if_else(mask, text, NO_TEXT)


def by_value(text: pa.Array, change: Callable[[str], Any], kind: pa.DataType, bad: Reasons) -> pa.Array:
    """Calls `change` once for each distinct value that is not empty."""
    encoded = text.dictionary_encode()
    results, reasons = [], {}
    for code, value in enumerate(texts(encoded.dictionary)):
        try:
            results.append(change(value))
        except BadValueError as error:
            results.append(None)
            reasons[code] = str(error)
    if reasons:
        codes = encoded.indices.fill_null(-1).to_numpy()
        for row in true_rows(np.isin(codes, list(reasons))):
            bad.setdefault(row, reasons[codes[row]])
    return pa.array(results, kind).take(encoded.indices)
