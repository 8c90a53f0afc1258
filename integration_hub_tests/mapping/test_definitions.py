"""A mapping's mistakes are found when it is loaded, each with its line."""

import pytest

from integration_hub.config.problems import DefinitionsError
from integration_hub_tests.mapping.helpers import load


@pytest.mark.parametrize(
    ("kind", "line", "message"),
    [
        ("xml", "b: a//b", "cannot read the path"),
        ("xml", "b: a[b > 1]", "cannot read [b > 1]"),
        ("xml", "b: ../../b", "climbs above"),
        ("xml", "b: '@a/b'", "nothing can follow"),
        ("xml", "b: {from: b, line: 1}", "Use a path"),
        ("fixed", "b: 9-3", "not a span"),
        ("csv", "b: 0", "its number from 1"),
        ("{type: csv, header: false}", "b: Name", "columns have no names"),
        ("csv", "b: {from: b, type: date, format: yyyy-mm-dd}", "has no month"),
        ("csv", "b: {from: b, type: date, format: '%d.%m.%Y'}", "yyyy"),
        ("csv", "b: {from: b, format: yyyyMMdd}", "format needs type"),
        ("csv", "b: {from: b, type: decimal, default: '1,5'}", "Write it like 1234.5"),
        ("csv", "b: {from: b, value: c}", "exactly one of"),
        ("csv", "b: {from: b, transform: uper}", "Did you mean 'upper'"),
        ("csv", "b: {from: b, transform: {extract: '('}}", "not a regular expression"),
        ("csv", "b: {from: b, requird: true}", "Did you mean 'required'"),
        ("csv", "b: {formula: amuont * 2}", "Did you mean 'amount'"),
        ("csv", "b: {formula: amount * 2}", "'amount' is text"),
        ("csv", "b: {formula: open(amount)}", "cannot read the formula"),
        ("csv", "b: {formula: sum(lines.x)}", "there is no child 'lines'"),
        ("csv", "b: {field: c}\n  c: {field: b}", "made from each other"),
        ("csv", "b: {from: b, type: decimal, negative_if: {from: c}}", "together with a test"),
        ("csv", "b: $message.subjct", "Did you mean 'subject'"),
        ("csv", "b: {from: b, record: {from: $message.id, equals: 1}}", "not by the message"),
        ("csv", "when: {all: [{from: $message.id, equals: 1}, {from: a, equals: 1}]}", "with skip"),
        ("csv", "group_by: amont", "Did you mean 'amount'"),
        ("csv", "skip: {from: _position, equals: 1}", "_position cannot choose them"),
        ("csv", "file: {fields: {b: _position}}", "The file has none"),
        ("csv", "each: /a", "Choose records with when"),
        ("csv", "checks: [amount]", "two sides"),
        ("csv", "skip: {field: amount, equals: 1}", "Test with from"),
        ("csv", "file: {fields: {total: 2}}", "with record or line"),
        ("xml", "children: {lines: {each: /Other/Line}}\neach: /Order", "inside its parent"),
    ],
)
def test_a_mistake_has_its_line(kind, line, message):
    source, indent = "a" if kind == "xml" else "1", "  " if line.startswith("b:") else ""
    with pytest.raises(DefinitionsError) as raised:
        load(f"format: {kind}\nfields:\n  amount: {source}\n{indent}{line}\n")
    (problem,) = raised.value.problems
    assert problem.line == 4
    assert message in problem.message
