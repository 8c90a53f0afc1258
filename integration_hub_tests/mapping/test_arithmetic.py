"""Formulas, `round` and `multiplier` work on columns. They agree with Python, one value at a time."""

import json
import random
from decimal import Decimal
from fractions import Fraction

import pyarrow as pa
import pytest

from integration_hub.mapping.fields.numbers import EXACT, Notation, Numbers, rounded
from integration_hub.mapping.fields.values import by_value
from integration_hub_tests.mapping.helpers import collect, mapper, run

ROUNDINGS = ["half_up", "half_even", "up", "down"]


def number(rng, digits, places):
    whole = rng.choice([0, 10**digits - 1, rng.randrange(10 ** rng.randint(1, digits))])
    fraction = "".join(rng.choices("00551234569", k=rng.randint(0, places)))
    return f"{rng.choice(['', '', '-'])}{whole}.{fraction}".rstrip(".")


@pytest.mark.parametrize("size", [(3, 3), (12, 5), (18, 20)])
@pytest.mark.parametrize("seed", range(12))
def test_columns_are_scaled_as_single_values_are(seed, size):
    rng = random.Random(seed)
    multiplier = rng.choice([None, "0.01", "1.19", "-1", "1000", "1E+3", "0", "0." + "3" * 19])
    numbers = Numbers(
        Notation("."),
        integer=seed % 3 == 0,
        multiplier=multiplier and Decimal(multiplier),
        places=rng.choice([None, None, 0, 2, 20] if multiplier else [0, 1, 2]),
        rounding=ROUNDINGS[seed % 4],
    )
    text = pa.array([None, "x", "1,200.5", "2.5-", "1E2", *(number(rng, *size) for _ in range(300))])
    fast, careful = {}, {}
    values = numbers.read(text, fast)
    assert values.to_pylist() == by_value(text, numbers._one, values.type, careful).to_pylist()
    assert fast == careful


def as_decimal(value):
    return EXACT.divide(value.numerator, value.denominator)


def formula(rng, depth):
    """Its text, and a function that works it out for one row."""
    if not depth or rng.random() < 0.2:
        text = rng.choice(["a", "b", "n", "a", "b", "n", "1.19", "0.5", "100"])
        return text, lambda row: Fraction(row.get(text, text))
    (left, one), (right, other) = formula(rng, depth - 1), formula(rng, depth - 1)
    return rng.choice(
        [
            (f"({left} + {right})", lambda row: one(row) + other(row)),
            (f"({left} - {right})", lambda row: one(row) - other(row)),
            (f"({left} * {right})", lambda row: one(row) * other(row)),
            (f"({left} / {right})", lambda row: one(row) / other(row)),
            (f"abs({left})", lambda row: abs(one(row))),
            (f"round({left}, 2)", lambda row: Fraction(rounded(as_decimal(one(row)), 2))),
        ]
    )


@pytest.mark.parametrize("seed", range(60))
def test_formulas_give_what_fractions_give(seed):
    rng = random.Random(seed)
    (text, work), size = formula(rng, 3), [(3, 2), (9, 4), (18, 20)][seed % 3]
    places, rounding = rng.choice([None, 0, 2]), rng.choice(ROUNDINGS)
    result = {"formula": text} | ({} if places is None else {"round": places, "rounding": rounding})
    fields = {name: {"from": name, "type": "integer" if name == "n" else "decimal"} for name in "abn"}
    fields["result"] = result | rng.choice([{}, {}, {"transform": "trim"}])
    rows = [
        {
            "a": number(rng, *size),
            "b": number(rng, *size),
            "n": rng.choice([0, 3, -8, 5 - 2**63 * (seed % 2)]),
        }
        for _ in range(rng.choice([1, 40, 40]))
    ]
    documents = collect(mapper(json.dumps({"format": "json", "fields": fields})), json.dumps(rows)).documents
    for row, document in zip(rows, documents, strict=True):
        try:
            value = as_decimal(work(row))
            value = value.normalize(EXACT) if places is None else rounded(value, places, rounding)
            fits = value.copy_abs() < 10**18 and value.as_tuple().exponent >= -20
        except ZeroDivisionError:
            fits = False
        assert document.values["result"] == (value if fits else None), (text, row)
        assert bool(document.problems) != fits


def test_a_division_that_is_undone_is_exact():
    mapping = "format: json\nfields: {a: {from: a, type: decimal}, b: {formula: a / 3 * 3}}"
    assert [row["b"] for row in run(mapping, '[{"a": 1}, {"a": null}]').values] == [1, None]


def test_a_total_may_pass_64_bits():
    mapping = """
    format: json
    fields: {mean: {formula: sum(lines.n) / count(lines)}}
    children: {lines: {each: lines, fields: {n: {from: ., type: integer}}}}
    """
    assert run(mapping, json.dumps({"lines": [10**18 - 1] * 30})).values[0]["mean"] == 10**18 - 1
