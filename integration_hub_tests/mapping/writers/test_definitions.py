import pytest

from integration_hub.config.loader import load_definitions
from integration_hub.config.problems import DefinitionsError
from integration_hub_tests.mapping.writers.helpers import load

MISTAKES = [
    ("format: csv, fields: {a: {too: A}}", "fields.a.too: unknown key. Did you mean 'to'"),
    ("format: csv, fields: {a: {to: A, several: first}}", "several: unknown key"),
    ("format: csv, fields: {a: {to: A, format: yyyy}}", "format needs type: date"),
    ("format: csv, fields: {a: {to: A, type: date, format: QQ}}", "'QQ' is not part of a date pattern"),
    ("format: {type: csv, date_format: QQ}, fields: {a: A}", "'QQ' is not part of a date pattern"),
    ("format: csv, fields: {a: {to: A, type: decimal, thousands: .}}", "must be different marks"),
    ("format: csv, fields: {a: {to: A, fill: 0}}", "align and fill are for fixed width"),
    ("format: json, fields: {a: {to: A, width: 6}}", "width and quote are for CSV"),
    ("format: csv, fields: {a: {type: integer, transform: {pad: 6}}}", "without the padding of a transform"),
    ("format: csv, fields: {a: {from: $message.subject}}", "an export has no message"),
    ("format: csv, fields: {a: A, b: A}", "fields.b: the column 'A' is written already"),
    ("format: csv, fields: {a: 1, b: B}", "so each needs one"),
    ("format: csv, fields: {a: {formula: b * 2}, b: B}", "'b' is text"),
    ("format: csv, skip: {from: a, equals: 1}, fields: {a: A}", "skip is for children"),
    ("format: csv, fields: {a: {keep: false}}", "the mapping writes nothing"),
    ("format: csv, fields: {a: A}, file: {fields: {b: {value: 1}}}", "a table has no place"),
    ("format: excel, children: {a: {fields: {x: X}}, b: {fields: {y: Y}}}", "room for one child"),
    ("format: fixed, fields: {a: 1-5, b: 5-6}", "fields.b: this overlaps 'a'"),
    ("format: fixed, fields: {a: 1-, b: 5-6}", "this overlaps 'a'"),
    ("format: fixed, fields: {a: }", "'a' is not a span of positions"),
    ("format: {type: fixed, record_length: 4}, fields: {a: 1-5}", "past the end of the record"),
    ("format: fixed, fields: {a: 1}, file: {fields: {b: 1}}", "the file has no columns"),
    (
        "format: fixed, fields: {a: {to: 1, field: m}},"
        " file: {fields: {m: {to: 1, formula: n}, n: {to: 2, formula: count(documents)}}}",
        "'m' is a total over the file",
    ),
    ("format: xml, fields: {a: 'x:A'}", "the prefix 'x' has no namespace"),
    ("format: xml, fields: {a: A, b: A}", "something else is written there"),
    ("format: xml, fields: {a: L/X/Y}, children: {l: {each: L, fields: {b: B}}}", "something else is"),
    ("""format: xml, each: "/O[@k='1']", fields: {a: "@k"}""", "something else is written there"),
    ("format: xml, fields: {a: ../A}", "outside the level's rows"),
    ("format: xml, fields: {a: '@a/b'}", "can only end a field's path"),
    ("format: xml, fields: {a: A}, file: {fields: {b: {to: /X/B, value: 1}}}", "XML has one root"),
    ("format: xml, fields: {a: A}, children: {l: {before: b, fields: {b: B}}}", "writes no field 'b'"),
    ("format: json, fields: {a: A, b: A/B}", "either a value or further keys"),
    ("format: json, fields: {a: ., b: B}", "either a value or further keys"),
    ("format: json, fields: {a: A}, file: {fields: {b: {value: 1}}}", "nothing is around the documents"),
    ("format: jsonl, each: /a, fields: {a: A}", "each line is a document"),
]


@pytest.mark.parametrize(("mapping", "message"), MISTAKES)
def test_a_mistake_is_explained(mapping, message):
    with pytest.raises(DefinitionsError) as caught:
        load(f"{{{mapping}}}")
    assert message in str(caught.value)


def project(root, **files):
    files = {
        "mappings/inward": "format: csv\nfields: {a: A}",
        "mappings/outward": "format: csv\nfields: {a: {to: A}}",
        "connections/folder": "{type: folder, path: exchange}",
        "connections/db": "{type: sql, url: {env: DB}}",
    } | files
    for name, text in files.items():
        path = root / "definitions" / f"{name}.yaml"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text, encoding="utf-8")
    return load_definitions(root, {})


def test_a_field_with_to_makes_an_export_mapping(tmp_path):
    definitions = project(tmp_path)
    assert (list(definitions.mappings), list(definitions.export_mappings)) == (["inward"], ["outward"])


def test_a_mistake_has_its_file_and_line(tmp_path):
    with pytest.raises(DefinitionsError, match=r"mappings/bad.yaml:4: fields.b.to: this overlaps 'a'"):
        project(tmp_path, **{"mappings/bad": "format: fixed\nfields:\n  a: {to: 1-4}\n  b: {to: 4}"})


@pytest.mark.parametrize(
    ("route", "message"),
    [
        (
            "mapping: outward\ndirection: import\nerp: {connection: db, table: t, key: a}",
            "'outward' is an export mapping",
        ),
        (
            "mapping: inward\ndirection: export\nerp: {connection: db, sql: select 1}\ndeliver: {file: a}",
            "'inward' is an import mapping",
        ),
    ],
)
def test_a_mapping_of_the_other_direction_is_refused(tmp_path, route, message):
    with pytest.raises(DefinitionsError, match=f"routes/r.yaml:1: mapping: {message}") as caught:
        project(tmp_path, **{"routes/r": f"{route}\nname: R\nobject: order\nconnection: folder"})
    assert len(caught.value.problems) == 1
