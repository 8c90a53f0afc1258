import json
from decimal import Decimal

import pyarrow.parquet as pq
import pytest
from typer.testing import CliRunner

from integration_hub.cli.mappings import app
from integration_hub_tests.cli import commands

MAPPING = """
format: json
fields: {at: {from: at, type: datetime}, item: {from: item, lookup: items}}
children: {lines: {each: lines, fields: {price: {from: ., type: decimal}}}}
"""
STAGED = "format: staged\nfields: {n: {formula: count(x)}}\nchildren: {x: {each: lines}}"
ORDERS = [{"at": "2027-01-01 12:00", "item": "a", "lines": [1e-7]}, {"lines": ["19.90", 5]}]


@pytest.fixture
def ihub(tmp_path, monkeypatch):
    files = {
        "definitions/hub.yaml": "time_zone: Europe/Berlin",
        "definitions/mappings/shop.yaml": MAPPING,
        "definitions/mappings/count.yaml": STAGED,
        "definitions/lookups/items.csv": "from,to\na,A-1\n",
        "good.json": json.dumps(ORDERS),
        "bad.json": json.dumps([{"at": "soon", "item": "b"}, *ORDERS]),
    }
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    monkeypatch.chdir(tmp_path)
    return lambda *words: CliRunner().invoke(app, words, catch_exceptions=False)


@pytest.mark.parametrize("mapping", ["shop", "definitions/mappings/shop.yaml"])
def test_map_prints_documents(ihub, mapping):
    result = ihub("map", mapping, "good.json")
    assert result.exit_code == 0
    assert json.loads(result.stdout) == [
        {"at": "2027-01-01T11:00:00Z", "item": "A-1", "lines": [{"price": "0.0000001"}]},
        {"at": None, "item": None, "lines": [{"price": "19.90"}, {"price": "5"}]},
    ]


@pytest.mark.parametrize("mapping", ["day", "definitions/mappings/day.yaml"])
@pytest.mark.parametrize(
    ("hub", "day"), [("hold_minimum: 5", "2027-02-01"), ("time_zone: UTC", "2027-01-31")]
)
def test_map_converts_a_date_only_to_a_configured_zone(ihub, tmp_path, mapping, hub, day):
    (tmp_path / "definitions/hub.yaml").write_text(hub)
    (tmp_path / "definitions/mappings/day.yaml").write_text(
        "format: json\nfields: {d: {from: d, type: date}}"
    )
    (tmp_path / "day.json").write_text('{"d": "2027-02-01T00:00:00+01:00"}')
    assert json.loads(ihub("map", mapping, "day.json").stdout) == [{"d": day}]


def test_map_chains_staged_mappings(ihub):
    assert [order["n"] for order in json.loads(ihub("map", "shop,count", "good.json").stdout)] == ["1", "2"]


def test_map_reports_every_bad_value(ihub):
    result = ihub("map", "shop", "bad.json")
    assert (result.exit_code, len(json.loads(result.stdout))) == (1, 2)
    first, second, summary = result.stderr.splitlines()
    assert first.startswith("/[1]/at: at 'soon': not a date")
    assert (second, summary) == ("/[1]/item: item 'b': no entry in items", "2 problems in bad.json.")


def test_out_writes_linked_tables_or_nothing(ihub, tmp_path):
    assert ihub("map", "shop", "bad.json", "--out", "out").exit_code == 1
    assert list((tmp_path / "out").iterdir()) == []
    (tmp_path / "many.json").write_text(json.dumps(ORDERS * 15_000))
    assert ihub("map", "shop", "many.json", "--out", "out").exit_code == 0
    documents, lines = (pq.read_table(tmp_path / f"out/{name}.parquet") for name in ("documents", "lines"))
    assert documents["_id"].to_pylist() == documents["_position"].to_pylist() == list(range(1, 30_001))
    assert lines.slice(44_998).to_pylist()[0] == {"price": Decimal("19.9"), "_id": 44_999, "_parent": 30_000}


def test_a_draft_is_ready_for_map(ihub, tmp_path):
    (tmp_path / "draft.yaml").write_text(ihub("mappings", "draft", "good.json").stdout)
    assert json.loads(ihub("map", "draft.yaml", "good.json").stdout)[0]["item"] == "a"


def test_map_takes_the_properties_of_a_message(ihub, tmp_path):
    (tmp_path / "m.yaml").write_text("format: json\nfields: {subject: $message.subject}")
    result = ihub("map", "m.yaml", "good.json", "--message", "subject=a=b")
    assert json.loads(result.stdout) == [{"subject": "a=b"}] * 2
    assert ihub("map", "m.yaml", "good.json", "--message", "subject").exit_code == 2


@pytest.mark.slow
def test_an_export_mapping_is_named_as_one(tmp_path):
    (path := tmp_path / "definitions/mappings/out.yaml").parent.mkdir(parents=True)
    path.write_text("{format: csv, fields: {item: {to: Article}}}")
    for name in ("out", path):
        refusal = commands.ihub(tmp_path, "map", name, path, code=1).stderr
        assert "is an export mapping. To try it: ihub run" in refusal
