"""Whatever a person types into a mapping or a partner puts into a payload, no other error comes than ours."""

import json
import tempfile
from datetime import UTC, date, datetime
from decimal import Decimal
from pathlib import Path

import pytest

from integration_hub.config.mapping.patterns import format_instant
from integration_hub.config.source import Source
from integration_hub.mapping import Mapper
from integration_hub_tests.limits.fuzzing import damaged, damaged_text, fuzz
from integration_hub_tests.mapping import irregular
from integration_hub_tests.mapping.helpers import MODEL, collect, mapper
from integration_hub_tests.mapping.test_round_trips import FORMATS, mapping_for

XML = '<a><b k="x"><c>1</c><c>2</c></b><b k="y"><c>3</c></b></a>'
JSON = '{"b": [{"k": "x", "c": [1, 2]}, {"k": "y", "c": 3}]}'
LINE = {"count": 2, "price": Decimal("1.50"), "note": "é"}
ORDER = {"name": "A", "day": date(2027, 1, 31), "at": datetime(2027, 1, 31, tzinfo=UTC), "paid": True}
ORDERS = [{"reference": number, **ORDER, "lines": [LINE, LINE]} for number in "123"]
DATES = {
    "dd.MM.yyyy HH:mm": "31.01.2027 08:30",
    "yyyyMMddHHmmssfff": "20270131083000123",
    "ddd, d MMM yy 'at' h:mm tt zzz": "Sun, 31 Jan 27 at 8:30 PM +01:00",
    "unix_ms": "1800000000000",
}
FORMULAS = ["round(a * 1.19 / b, 2) - abs(-b)", "sum(rows.c) / count(rows) + 1e3", "a / (b - b) * a * a"]


def mapped(mapping, payload):
    with tempfile.NamedTemporaryFile(suffix=".yaml") as file:
        file.write(json.dumps(mapping, ensure_ascii=False).encode())
        file.flush()
        loaded = Source.read(Path(file.name)).validate(MODEL)
    return collect(Mapper([loaded], time_zone="Europe/Berlin", definitions=Path()), payload)


def one_damaged(seeded, *texts):
    chosen = seeded.randrange(len(texts))
    return [damaged_text(seeded, text) if index == chosen else text for index, text in enumerate(texts)]


def test_paths():
    def attempt(seeded):
        kind, payload, *good = seeded.choice(
            [
                ("xml", XML, "/a/b[@k!='z' and c]", "../b[@k='x'][1]/c[2]/text()", "c[../@k='x']"),
                ("json", JSON, "/b[k!='z' and c]", "../'b'[k='x'][1]/c[2]", "*[1]"),
            ]
        )
        each, field, inner = one_damaged(seeded, *good)
        children = {"rows": {"each": inner, "fields": {"own": "."}}}
        mapped({"format": kind, "each": each, "fields": {"value": field}, "children": children}, payload)

    fuzz(100, attempt)


def test_fixed_width():
    def attempt(seeded):
        first, second, length, payload = one_damaged(seeded, "1-3", "4-", "6", "abc 12dé  -3")
        fields = {"a": first, "b": {"from": second, "type": "decimal"}}
        kind = {"type": "fixed"} | ({"record_length": length} if seeded.random() < 0.7 else {})
        mapped({"format": kind, "fields": fields}, payload)

    fuzz(100, attempt)


def test_date_patterns():
    def attempt(seeded):
        pattern, value = one_damaged(seeded, *seeded.choice(list(DATES.items())))
        field = {"from": "a", "type": seeded.choice(["date", "datetime"]), "format": pattern}
        mapped({"format": "json", "fields": {"a": field}}, json.dumps({"a": value}))

    fuzz(100, attempt)
    # Its ValueError becomes a problem of the definition.
    written = lambda seeded: format_instant(damaged_text(seeded, seeded.choice(list(DATES))), ORDER["at"])  # noqa: E731
    fuzz(300, written, allowed=ValueError)


def test_formulas():
    def attempt(seeded):
        formula, a, b = one_damaged(seeded, seeded.choice(FORMULAS), "999999999999999999.5", "0.003")
        fields = {name: {"from": name, "type": "decimal"} for name in "ab"} | {"x": {"formula": formula}}
        children = {"rows": {"each": "rows", "fields": {"c": {"from": ".", "type": "decimal"}}}}
        payload = json.dumps({"a": a, "b": b, "rows": [a, b]})
        mapped({"format": "json", "fields": fields, "children": children}, payload)

    fuzz(60, attempt)


@pytest.mark.parametrize("name", ["xml", "json", "jsonl", "csv", "fixed"])
def test_payloads(name):
    good = FORMATS[name][1](ORDERS)
    good = good if isinstance(good, bytes) else b" " * (name == "jsonl") + good.encode()
    mappers = [mapper(mapping_for(name), window=window) for window in (None, 200)]
    assert len(collect(mappers[0], good).values) == len(ORDERS)
    fuzz(15, lambda seeded: collect(seeded.choice(mappers), damaged(seeded, good)), allowed=())


def standard_reading(payload):
    """What the json module finds, or None where it refuses or is known to take more than JSON allows."""
    try:
        values = irregular.top_values(payload.decode())
        # NaN, and half of a surrogate pair.
        json.dumps(values, allow_nan=False, ensure_ascii=False).encode()
    except ValueError, RecursionError:
        return None
    return [[irregular.shown(match) for match in irregular.matches([value], "*")] for value in values]


def test_damaged_json_is_refused_or_read_as_the_json_module_reads_it():
    children = {"members": {"each": "*", "fields": {"value": "."}}}
    mapping = json.dumps(
        {"format": "json", "each": "/", "fields": {"n": {"value": "1"}}, "children": children}
    )
    mappers = [mapper(mapping, window=window) for window in (None, 40, 300)]

    def attempt(seeded):
        payload = damaged(seeded, b" " + irregular.payload(seeded).encode())
        result, expected = collect(seeded.choice(mappers), payload), standard_reading(payload)
        if any(problem.position is None for problem in result.problems):
            assert not expected, (result.messages, payload)
        elif payload.strip():
            rows = [document.values["members"] for document in result.documents]
            assert [[row["value"] for row in each] for each in rows] == expected, payload

    fuzz(60, attempt, allowed=())
