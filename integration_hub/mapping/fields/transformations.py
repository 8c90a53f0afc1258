"""The steps of a field's `transform`, each from text to text."""

import re
from collections.abc import Callable
from datetime import date
from decimal import Decimal
from functools import partial
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from integration_hub.config.code import load_function
from integration_hub.config.mapping.fields import Lookup, Transformation
from integration_hub.config.mapping.literals import FieldType
from integration_hub.config.mapping.paths import span
from integration_hub.errors import SetupError
from integration_hub.mapping.fields.lookups import read_code_table
from integration_hub.mapping.fields.values import BadValueError, Reasons, as_text, by_value
from integration_hub.mapping.rows import Column, texts

Step = Callable[[Column, Reasons], Column]


def compile_step(step: Transformation, kind: FieldType, definitions: Path) -> Step:
    if step.lookup:
        return partial(_look_up, step.lookup, read_code_table(step.lookup, definitions), kind)
    if step.function:
        function = load_function(step.function, definitions)
        return lambda column, bad: call(function, [(text,) for text in texts(column.text)], bad)
    change = _text_change(step)
    return lambda column, bad: Column(change(column.text, bad), column.native)


def _text_change(step: Transformation) -> Callable[[pa.Array, Reasons], pa.Array]:
    kernel: Callable[[pa.Array], pa.Array]
    # In Python, whose expressions have the look-arounds that Arrow's lack.
    if step.regex:
        change = partial(re.compile(step.regex.find).sub, step.regex.with_)
        return lambda text, bad: by_value(text, change, pa.string(), bad)
    if (pattern := step.extract) is not None:
        return lambda text, bad: by_value(text, partial(_extract, pattern), pa.string(), bad)
    if step.case:
        kernel = getattr(pc, f"utf8_{step.case}")
    elif step.substring:
        part = span(step.substring)
        kernel = partial(pc.utf8_slice_codeunits, start=part.start, stop=part.stop)
    elif step.pad:
        pad = pc.utf8_lpad if step.pad.side == "left" else pc.utf8_rpad
        kernel = partial(pad, width=step.pad.width, padding=step.pad.with_)
    elif step.replace:
        kernel = partial(pc.replace_substring, pattern=step.replace.find, replacement=step.replace.with_)
    else:
        kernel = partial(pc.utf8_trim, characters=step.trim) if step.trim else pc.utf8_trim_whitespace
    return lambda text, _: kernel(text)


def _extract(pattern: str, text: str) -> str | None:
    match = re.search(pattern, text)
    return match[1 if match.re.groups else 0] if match else None


def _look_up(lookup: Lookup, table: dict[str, str], kind: FieldType, column: Column, bad: Reasons) -> Column:
    def replacement(code: str) -> str | None:
        if code in table:
            return table[code]
        if lookup.missing == "error":
            raise BadValueError(f"no entry in {lookup.table}")
        return code if lookup.missing == "keep" else None

    text = by_value(column.text, replacement, pa.string(), bad)
    if kind in ("text", "blob"):
        return Column(text)
    # Mappings share a table, so that its 1.500 is spelt as a constant is, whatever marks a payload has.
    listed = by_value(column.text, table.__contains__, pa.bool_(), bad)
    return Column(text, listed if column.native is None else pc.or_(listed, column.native))


def hide_function_error(reason: str) -> str:
    """Remove the exception that `call` reports, which may contain paths, queries or credentials."""
    return re.sub(r"(?s)\S+ raised \w+: .*", "the value cannot be processed", reason)


def call(function: Callable[..., Any], rows: list[tuple[Any, ...]], bad: Reasons) -> Column:
    """A user's function, for each row that has a value. What it raises is that row's problem."""
    results: list[Any] = [None] * len(rows)
    for row, arguments in enumerate(rows):
        if all(argument is None for argument in arguments):
            continue
        try:
            results[row] = result = function(*arguments)
        except SetupError:
            raise
        except Exception as error:
            bad.setdefault(row, f"{function.__name__} raised {type(error).__name__}: {error}")
            continue
        if not isinstance(result, str | int | Decimal | date | bytes | None):
            raise SetupError(
                f"{function.__name__} returned a {type(result).__name__}. "
                "Return str, int, Decimal, bool, date, datetime, bytes or None."
            )
    native = pa.array([not isinstance(result, str) for result in results], pa.bool_())
    return Column(pa.array(map(as_text, results), pa.string()), native)
