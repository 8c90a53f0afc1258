"""The JSON Schemas accept what the hub accepts, as an editor reads it."""

import json
import re
from functools import cache
from pathlib import Path

import jsonschema
import pytest
import yaml

from integration_hub.config.schema import KINDS, json_schema
from integration_hub_tests.cli.commands import ihub

pytestmark = pytest.mark.slow

ROOT = Path(__file__).parents[2]
IMPORT = "{direction: import, object: order, connection: shop, %s}"


class Editor(yaml.SafeLoader):
    """As in YAML 1.2, dates, times and words such as `on` are text."""


Editor.yaml_implicit_resolvers = {
    first: [
        pair for pair in pairs if "timestamp" not in pair[0] and not (first in "oOyYnN" and "bool" in pair[0])
    ]
    for first, pairs in yaml.SafeLoader.yaml_implicit_resolvers.items()
}


@cache
def validator(kind):
    jsonschema.Draft7Validator.check_schema(schema := json_schema(kind))
    return jsonschema.Draft7Validator(schema)


def accepts(kind, text):
    return validator(kind).is_valid(yaml.load(text, Editor) or {})


def test_the_example_project_and_the_manuals_whole_files_are_accepted():
    files = [(str(path), path.read_text()) for path in (ROOT / "definitions").rglob("*.yaml")]
    for page in (ROOT / "docs").rglob("*.md"):
        text = page.read_text(encoding="utf-8")
        files += re.findall(r"```yaml\n# (definitions/\S+)[^\n]*\n([^`]*)```", text)
        mappings = re.findall(r"```yaml\n(format:[^`]*fields:[^`]*)```", text)
        files += [("definitions/mappings/m", mapping) for mapping in mappings]
    kinds = [(re.search(r"definitions/([a-z]+?)s?[/.]", name)[1], text) for name, text in files]
    assert {kind for kind, _ in kinds} == KINDS.keys()
    assert [text for kind, text in kinds if not accepts(kind, text)] == []


@pytest.mark.parametrize(
    ("kind", "right", "wrong"),
    [
        ("hub", "time_zone: UTC", "timezone: UTC"),
        ("hub", "retention: {runs: 7d}", "retention: {run: 7d}"),
        ("connection", "{type: folder, path: 0012}", "{type: folder}"),
        (
            "connection",
            "{type: sftp, host: h, user: u, port: {env: P}}",
            "{type: sftp, host: h, user: u, port: x}",
        ),
        (
            "connection",
            "{type: service_bus, connection_string: {env: S}}",
            "{type: service_bus, connection_string: s}",
        ),
        ("mapping", "{format: fixed, strict: true, fields: {a: 7}}", "{format: fxed, fields: {a: 7}}"),
        (
            "mapping",
            "{format: csv, fields: {a: {transform: [upper, {pad: 8}]}}}",
            "{format: csv, fields: {a: {transform: uper}}}",
        ),
        (
            "mapping",
            "{format: parquet, fields: {a: {to: A}, b: }}",
            "{format: csv, fields: {a: {to: A, line: 1}}}",
        ),
        ("route", IMPORT % "triggers: arrival, partner: {from: a}", IMPORT % "triggers: arival"),
        ("route", IMPORT % "receive: {folder: in}", IMPORT % "receive: [{folder: in, patern: x}]"),
        ("route", IMPORT % "receive: {get: /a, next: none}", IMPORT % "receive: {get: /a, next: page}"),
        (
            "dataset",
            "{connection: c, entity: e, key: id, overlap: 1h}",
            "{connection: c, entity: e, key: id, deletes: x}",
        ),
    ],
)
def test_short_forms_pass_and_mistakes_do_not(kind, right, wrong):
    assert (accepts(kind, right), accepts(kind, wrong)) == (True, False)


def test_a_new_project_has_the_schemas_and_an_upgrade_spares_the_editors_settings(tmp_path):
    ihub(tmp_path, "init")
    settings = tmp_path / ".vscode/settings.json"
    for name, pattern in json.loads(settings.read_text())["yaml.schemas"].items():
        assert json.loads((tmp_path / name).read_text()) == json_schema(Path(name).stem)
        assert Path(name).stem in pattern
    settings.write_text("{}")
    (tmp_path / "schemas/route.json").write_text("{}")
    ihub(tmp_path, "schemas")
    assert settings.read_text() == "{}"
    assert json.loads((tmp_path / "schemas/route.json").read_text()) == json_schema("route")
