"""`from: _position`, in each format."""

import json

import pytest

from integration_hub.config.problems import DefinitionsError
from integration_hub_tests.mapping.helpers import collect, load, mapper, run, workbook

CODES = [f"A{number}" for number in range(30)]


@pytest.mark.parametrize(
    ("settings", "source", "payload"),
    [
        ("format: csv", "Code", "Code\n" + "\n".join(CODES)),
        ("format: fixed", "1-3", "\n".join(CODES)),
        ("format: excel", "Code", workbook(["Code"], *([code] for code in CODES))),
        ("format: json", "code", json.dumps([{"code": code} for code in CODES])),
        ("format: xml\neach: /r/d", ".", "<r>" + "".join(f"<d>{code}</d>" for code in CODES) + "</r>"),
    ],
    ids=["csv", "fixed", "excel", "json", "xml"],
)
def test_documents_are_numbered_within_their_payload(settings, source, payload):
    mapping = f"{settings}\nskip: {{from: {source}, equals: A0}}\nfields: {{code: {source}, n: _position}}"
    expected = [{"code": f"A{number}", "n": str(number)} for number in range(1, 30)]
    assert run(mapping, payload).values == expected
    documents = collect(mapper(mapping), payload, payload).documents
    assert [document.values for document in documents] == expected * 2
    assert all(document.values["n"] == str(document.position) for document in documents)


def test_child_rows_are_numbered_within_their_parent():
    mapping = """
        format: json
        fields: {n: {from: _position, type: integer}, own: ./_position}
        children: {lines: {each: lines, fields: {n: {field: n}, line: {from: _position, type: integer}}}}
    """
    assert run(mapping, '[{"_position": "x", "lines": [{}, {}]}, {"lines": [{}]}]').values == [
        {"n": 1, "own": "x", "lines": [{"n": 1, "line": 1}, {"n": 1, "line": 2}]},
        {"n": 2, "own": None, "lines": [{"n": 2, "line": 1}]},
    ]


def test_groups_are_numbered_across_chunks(monkeypatch):
    monkeypatch.setattr("integration_hub.mapping.grouping.ROWS_PER_CHUNK", 8)
    mapping = "format: csv\ngroup_by: key\nfields: {key: {from: Key, transform: upper}, n: _position}"
    payload = "\n".join(["Key", *CODES, *map(str.lower, reversed(CODES))])
    assert run(mapping, payload).values == [{"key": code, "n": str(n)} for n, code in enumerate(CODES, 1)]


def test_a_bad_document_keeps_its_number():
    mapping = "format: csv\nfields: {a: {from: A, type: integer}, n: _position}"
    assert run(mapping, "A\nx\n7\n").good == [{"a": 7, "n": "2"}]


def test_a_staged_mapping_numbers_its_own_documents():
    mappings = ["format: csv\nfields: {code: Code}", "format: staged\nfields: {code: code, n: _position}"]
    values = run(mappings, "\n".join(["Code", *CODES])).values
    assert values == [{"code": code, "n": str(n)} for n, code in enumerate(CODES, 1)]


def test_position_cannot_be_a_group_key():
    with pytest.raises(DefinitionsError, match="known only after grouping"):
        load("format: csv\ngroup_by: n\nfields: {a: A, n: _position}")
