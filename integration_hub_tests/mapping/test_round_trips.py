"""Generated documents, written in each format by another library, map back equal."""

import csv
import gc
import io
import json
from datetime import UTC, date, datetime
from xml.etree import ElementTree

import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from integration_hub.mapping.collector import paused
from integration_hub_tests.mapping.helpers import collect, mapper, run, workbook

pytestmark = pytest.mark.slow

TEXT = st.text(st.sampled_from("ab0 ,;|\"'\\<&>{}[]:ä€中😀\n"), max_size=12).map(
    lambda text: text.strip() or None
)
HEADER = {
    "reference": ("text", None),
    "name": ("text", TEXT),
    "day": ("date", st.none() | st.dates(date(1, 1, 1))),
    "at": ("datetime", st.none() | st.datetimes(datetime(1000, 1, 1), timezones=st.just(UTC))),
    "paid": ("boolean", st.none() | st.booleans()),
}
LINE = {
    "count": ("integer", st.integers(-(2**63), 2**63 - 1)),
    "price": (
        "decimal",
        st.none() | st.integers(0, 20).flatmap(lambda n: st.decimals(-(10**17), 10**17, places=n)),
    ),
    "note": ("text", TEXT),
}
LINES = st.lists(
    st.fixed_dictionaries({name: values for name, (_, values) in LINE.items()}), min_size=1, max_size=3
)
ORDERS = st.lists(
    st.fixed_dictionaries(
        {name: values for name, (_, values) in HEADER.items() if values is not None} | {"lines": LINES}
    ),
    min_size=1,
    max_size=4,
).map(lambda orders: [{"reference": f"{number:04}"} | order for number, order in enumerate(orders)])


def spelt(value):
    if value is None:
        return ""
    return (
        value.isoformat()
        if isinstance(value, date)
        else f"{value:f}"
        if hasattr(value, "scaleb")
        else str(value)
    )


def as_xml(orders):
    root = ElementTree.Element("{urn:x}Orders")
    for order in orders:
        element = ElementTree.SubElement(root, "{urn:y}Order")
        for parent, values, names in [(element, order, HEADER)] + [
            (ElementTree.SubElement(element, "lines"), line, LINE) for line in order["lines"]
        ]:
            for name in names:
                if values[name] is not None:
                    ElementTree.SubElement(parent, name).text = spelt(values[name])
    return ElementTree.tostring(root, encoding="utf-8")


def rows(orders):
    cells = (
        [*(order[name] for name in HEADER), *(line[name] for name in LINE)]
        for order in orders
        for line in order["lines"]
    )
    return [[*HEADER, *LINE], *([spelt(value) for value in row] for row in cells)]


def as_csv(orders):
    file = io.StringIO()
    csv.writer(file, delimiter=",;\t|"[len(orders) % 4]).writerows(rows(orders))
    return file.getvalue()


def as_fixed(orders):
    def record(kind, values, names):
        return kind + "".join(spelt(values[name]).replace("\n", "~").ljust(45) for name in names) + "\n"

    return "".join(record("H", o, HEADER) + "".join(record("L", x, LINE) for x in o["lines"]) for o in orders)


def fields(names, fixed):
    specs = {name: {"from": name, "type": kind} for name, (kind, _) in names.items()}
    for index, spec in enumerate(specs.values() if fixed else ()):
        spec |= {
            "from": f"{2 + index * 45}-{46 + index * 45}",
            "transform": {"replace": {"find": "~", "with": "\n"}},
        }
    return specs


FORMATS = {
    "xml": ("xml", as_xml, {"each": "/Orders/Order"}, {"each": "lines"}),
    "json": (
        "json",
        lambda o: json.dumps({"all": o}, default=spelt, indent=1),
        {"each": "/all"},
        {"each": "lines"},
    ),
    "jsonl": (
        "json",
        lambda o: "\n".join(json.dumps(x, default=spelt, ensure_ascii=False) for x in o),
        {},
        {"each": "lines"},
    ),
    "csv": ("csv", as_csv, {"group_by": "reference"}, {}),
    "excel": ("excel", lambda orders: workbook(*rows(orders)), {"group_by": "reference"}, {}),
    "fixed": (
        "fixed",
        as_fixed,
        {"when": {"from": "1", "equals": "H"}},
        {"when": {"from": "1", "equals": "L"}},
    ),
}


def mapping_for(name):
    kind, _, top, lines = FORMATS[name]
    children = {"lines": lines | {"fields": fields(LINE, kind == "fixed")}}
    settings = {"format": {"type": kind, "decimal": "."}, "fields": fields(HEADER, kind == "fixed")}
    return json.dumps(settings | top | {"children": children})


@pytest.mark.parametrize("name", FORMATS)
@settings(max_examples=25)
@given(orders=ORDERS)
def test_documents_map_back_equal(name, orders):
    mapping, payload = mapping_for(name), FORMATS[name][1](orders)
    assert run(mapping, payload).values == orders
    (batch,) = mapper(mapping).map([payload.encode() if isinstance(payload, str) else payload] * 2)
    assert batch.tables["lines"]["price"].to_pylist() == [x["price"] for o in orders * 2 for x in o["lines"]]


@pytest.mark.parametrize("name", FORMATS)
@settings(max_examples=25)
@given(
    orders=ORDERS,
    at=st.integers(0, 10**6),
    damage=st.sampled_from([b"", b'"', b",", b"\n", b"\xff", b"]", b"\0"]),
)
def test_a_damaged_payload_never_raises_and_streams_the_same(name, orders, at, damage):
    mapping, sound = mapping_for(name), FORMATS[name][1](orders)
    sound = sound.encode() if isinstance(sound, str) else sound
    at %= len(sound)
    damaged = sound[:at] + damage + sound[at + 1 :]
    run(mapping, damaged)
    together = collect(mapper(mapping), damaged, sound)
    assert [document.values for document in together.documents if document.payload == 1] == orders


@pytest.mark.parametrize("name", ["xml", "json", "csv", "fixed"])
def test_a_large_payload_is_never_held_in_memory(name):
    line = {"count": 1, "price": None, "note": "n" * 40}
    orders = [dict.fromkeys(HEADER) | {"reference": str(n), "lines": [line] * 20} for n in range(600)]
    payload, made = FORMATS[name][1](orders), mapper(mapping_for(name), window=10_000)
    gc.collect()
    before, peak, count = pa.total_allocated_bytes(), 0, 0
    with pytest.MonkeyPatch.context() as patch, paused():
        patch.setattr("integration_hub.mapping.grouping.ROWS_PER_CHUNK", 200)
        patch.setattr("integration_hub.mapping.formats.delimited.HEAD", 1000)
        for batch in made.map([payload.encode() if isinstance(payload, str) else payload]):
            peak, count = max(peak, pa.total_allocated_bytes() - before), count + len(batch)
    assert count == len(orders)
    assert peak < 40 * 20 * len(orders) / 2
