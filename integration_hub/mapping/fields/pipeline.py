"""One field, from what was read to what a document holds."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from integration_hub.config.code import load_function
from integration_hub.config.mapping import Condition, Field, Mapping
from integration_hub.config.mapping.fields import Origin, Source
from integration_hub.config.mapping.formats import Json, Records, Staged
from integration_hub.config.mapping.formulas import Total, formula
from integration_hub.mapping.fields import arithmetic
from integration_hub.mapping.fields.amounts import Amounts
from integration_hub.mapping.fields.conditions import holds
from integration_hub.mapping.fields.numbers import Notation, negated
from integration_hub.mapping.fields.transformations import call, compile_step
from integration_hub.mapping.fields.types import convert
from integration_hub.mapping.fields.values import NO_TEXT, STORAGE, Reasons, Values, only
from integration_hub.mapping.rows import Column, has_text, to_mask, true_rows

REQUIRED = "a value is required"


class Inputs(Protocol):
    """What a field is made from, for the rows of its level."""

    def __len__(self) -> int: ...

    def column(self, source: Source) -> Column: ...

    def field(self, name: str) -> Values: ...

    def amounts(self, name: str | Total) -> Amounts: ...


@dataclass(frozen=True)
class Outcome:
    values: Values
    bad: Reasons
    # The text to show for a bad value.
    written: pa.Array


def notation_of(mapping: Mapping, field: Field | None = None) -> Notation:
    marks = field if field and (field.decimal or field.thousands) else mapping.format
    return Notation.of(
        marks.decimal, marks.thousands, point_by_default=not isinstance(mapping.format, Records)
    )


class Pipeline:
    def __init__(self, field: Field, mapping: Mapping, time_zone: str | None, definitions: Path) -> None:
        # A formula that goes straight to `round` is rounded as a fraction, before it becomes text.
        direct = not (field.cases or field.steps or field.implied_decimals) and field.multiplier is None
        self._places = field.round if field.formula and direct else None
        self._field = field if self._places is None else field.model_copy(update={"round": None})
        self._notation = notation_of(mapping, field)
        self._zone = field.time_zone or mapping.time_zone or time_zone
        self._null_if = pa.array([*mapping.null_if, *field.null_if], pa.string())
        padded = field.type not in ("text", "blob") or not isinstance(mapping.format, Json | Staged)
        self._staged = isinstance(mapping.format, Staged)
        self._trim = padded if field.trim is None else field.trim
        self._steps = [compile_step(step, field.type, definitions) for step in field.steps]
        self._functions: dict[str, Callable[..., Any]] = {
            origin.function: load_function(origin.function, definitions)
            for _, origin in field.origins()
            if origin.function
        }
        self._default = None
        zero = mapping.nulls == "zero" and field.type == "decimal" and not field.required
        if default := field.default or ("0" if zero else None):
            # A default is the final value, so nothing scales it.
            bare = Field.model_construct(
                type=field.type, format=field.format if field.type == "blob" else None
            )
            self._default = convert(self._constant(default, 1), bare, self._notation, self._zone, {})[0]

    def run(self, inputs: Inputs) -> Outcome:
        field = self._field
        bad: Reasons = {}
        column = self._choose(inputs, bad)
        written = column.text
        if column.faults is not None:
            bad |= {row: reason for row, reason in enumerate(column.faults.to_pylist()) if reason}
            column = Column(only(column.text, to_mask(column.faults.is_null())), column.native)
        for step in self._steps:
            column = step(column, bad)
            column = Column(_without_blanks(column.text), column.native)
        if self._steps and field.type not in ("text", "blob"):
            column = Column(_without_blanks(pc.utf8_trim_whitespace(column.text)), column.native)
        values = convert(column, field, self._notation, self._zone, bad)
        if field.negative_if:
            negative = holds(field.negative_if, lambda test: self._subject(test, inputs), self._notation, bad)
            values = pc.if_else(negative, negated(values), values)
        if field.max_length:
            length, unit = (
                (pc.utf8_length, "characters") if field.type == "text" else (pc.binary_length, "bytes")
            )
            for row in true_rows(to_mask(pc.greater(length(values), field.max_length))):
                bad.setdefault(row, f"longer than {field.max_length} {unit}")
        if values.null_count and self._default is not None:
            values = values.fill_null(self._default)
        if values.null_count and field.required:
            bad = dict.fromkeys(true_rows(to_mask(values.is_null())), REQUIRED) | bad
        if bad:
            failed = np.zeros(len(values), bool)
            failed[list(bad)] = True
            values = pc.if_else(failed, pa.scalar(None, STORAGE[field.type]), values)
        return Outcome(Values(values, field.type), bad, written)

    def _choose(self, inputs: Inputs, bad: Reasons) -> Column:
        field = self._field
        if not field.cases:
            return self._origin(field, inputs)
        size = len(inputs)
        chosen = np.full(size, -1)
        for index, case in enumerate(field.cases):
            undecided: Reasons = {}
            matches = holds(case.when, lambda test: self._subject(test, inputs), self._notation, undecided)
            bad |= {row: reason for row, reason in undecided.items() if chosen[row] < 0}
            chosen[matches & (chosen < 0)] = index
        options = Column.concat([self._origin(origin, inputs) for _, origin in field.origins()])
        return options.take((chosen + 1) * size + np.arange(size))

    def _origin(self, origin: Origin, inputs: Inputs) -> Column:
        """Failures go into the column, where they count only for the rows that choose this origin."""
        size = len(inputs)
        bad: Reasons = {}
        if origin.from_ is not None:
            return self._read(inputs.column(self._field.source(origin.from_)))
        if origin.field:
            return inputs.field(origin.field).to_column()
        if origin.join:
            joined, *others = (inputs.field(name).to_column().text for name in origin.join)
            for other in others:
                joined = pc.coalesce(
                    pc.binary_join_element_wise(joined, other, origin.separator), joined, other
                )
            return Column(joined)
        if origin.formula:
            results = arithmetic.evaluate(formula(origin.formula), inputs.amounts, size, bad)
            places, rounding = self._places, self._field.rounding
            text = results.text() if places is None else results.fixed(places, rounding)
            return Column.of(text, bad, pa.repeat(True, size))
        if origin.function:
            arguments = zip(*(inputs.field(name).to_python() for name in origin.arguments), strict=True)
            return call(self._functions[origin.function], list(arguments), bad).faulted(bad)
        return self._constant(origin.value or None, size)

    def _read(self, column: Column) -> Column:
        text = _without_blanks(pc.utf8_trim_whitespace(column.text) if self._trim else column.text)
        if len(self._null_if):
            text = pc.if_else(pc.is_in(text, self._null_if), NO_TEXT, text)
        # A payload's typed values are numbers and dates, never bytes.
        native = None if self._field.type == "blob" and not self._staged else column.native
        return Column(text, native, column.faults)

    def _constant(self, text: str | None, size: int) -> Column:
        native = None if self._field.type == "blob" else pa.repeat(True, size)
        return Column(pa.repeat(pa.scalar(text, pa.string()), size), native)

    def _subject(self, test: Condition, inputs: Inputs) -> Column:
        if test.field:
            return inputs.field(test.field).to_column()
        return self._read(inputs.column(self._field.source(test.from_ or "")))


def _without_blanks(text: pa.Array) -> pa.Array:
    return only(text, has_text(text))
