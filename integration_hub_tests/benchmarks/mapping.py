"""Mapping beside pandas and xmltodict, both giving typed tables with exact decimals.

Run as `python -m integration_hub_tests.benchmarks.mapping [ORDERS]`.
"""

import json
import sys
import tempfile
from decimal import Decimal
from functools import partial
from pathlib import Path

import pandas as pd
import pyarrow as pa
import xmltodict

from integration_hub_tests.benchmarks import mapping_files as files
from integration_hub_tests.benchmarks.harness import best_of, report

MESSAGES = 10_000
LINES_IN_2_KB = {"xml": 10, "json": 14, "csv": 14}
CONVERSIONS = {
    "text": lambda column: column,
    "integer": lambda column: column.astype("int64"),
    "decimal": lambda column: column.map(Decimal),
    "date": lambda column: pd.to_datetime(column, format="%Y-%m-%d"),
    "datetime": lambda column: pd.to_datetime(column, format="ISO8601", utc=True),
}


def typed(frame, types):
    return pd.DataFrame({name: CONVERSIONS[kind](frame[name]) for name, kind in types.items()})


def normalized(orders, key):
    lines = pd.json_normalize(orders, key, ["reference"])
    return {"documents": typed(pd.json_normalize(orders), files.HEADER), "lines": typed(lines, files.LINE)}


def peer_xml(path):
    with path.open("rb") as file:
        return normalized(xmltodict.parse(file, force_list=["Line"])["Orders"]["Order"], "Line")


def peer_json(path):
    return normalized(json.loads(path.read_bytes(), parse_float=Decimal), "lines")


def peer_csv(path):
    return {"documents": typed(pd.read_csv(path, dtype=str), files.HEADER | files.LINE)}


def peer_grouped_csv(path):
    frame = pd.read_csv(path, dtype=str)
    headers = frame[list(files.HEADER)].drop_duplicates()
    assert headers["reference"].is_unique, "the rows of an order disagree"
    return {"documents": typed(headers, files.HEADER), "lines": typed(frame, files.LINE)}


def ours(mapper, path):
    with path.open("rb") as file:
        return tables_of(mapper, [file])


def tables_of(mapper, payloads):
    batches = [(batch.tables, batch.problems) for batch in mapper.map(payloads)]
    assert not any(problems for _, problems in batches)
    return {name: pa.concat_tables(tables[name] for tables, _ in batches) for name in batches[0][0]}


def assert_equal(tables, frames):
    assert tables.keys() == frames.keys()
    for name, frame in frames.items():
        for column in frame:
            mine = tables[name][column]
            assert mine.equals(pa.chunked_array([pa.array(frame[column])]).cast(mine.type)), (name, column)


def large_files(folder, count):
    for label, kind, peer, grouped in [
        ("XML", "xml", peer_xml, True),
        ("JSON", "json", peer_json, True),
        ("CSV", "csv", peer_csv, False),
        ("CSV with group_by", "csv", peer_grouped_csv, True),
    ]:
        path = folder / f"orders.{kind}"
        if not path.exists():
            files.write(path, kind, count)
        our_time, tables = best_of(partial(ours, files.mapper(kind, folder, grouped=grouped), path))
        peer_time, frames = best_of(partial(peer, path), repeats=2)
        assert_equal(tables, frames)
        del tables, frames
        size = f"{path.stat().st_size / 1e6:.0f}"
        yield label, size, f"{peer_time:.2f}", f"{our_time:.2f}", f"{peer_time / our_time:.1f}x"


def in_batches(mapper, payloads, result):
    count = 0
    for start in range(0, len(payloads), 200):
        for batch in mapper.map(payloads[start : start + 200]):
            assert not batch.problems
            count += len(result(batch))
    return count


def small_messages(folder):
    for kind, lines in LINES_IN_2_KB.items():
        payloads = [files.message(kind, order) for order in files.orders(MESSAGES, lines)]
        mapper, times = files.mapper(kind, folder, each="/Order"), []
        for result in (lambda batch: batch.tables["documents"], lambda batch: batch.documents()):
            seconds, count = best_of(partial(in_batches, mapper, payloads, result))
            assert count == MESSAGES
            times.append(f"{seconds / MESSAGES * 1e6:.0f}")
        yield kind, sum(map(len, payloads)) // MESSAGES, *times


def main(count=80_000):
    with tempfile.TemporaryDirectory() as name:
        rows = list(large_files(Path(name), count))
        report(f"{count:,} orders of 5 lines", ["Input", "MB", "Peer, s", "Hub, s", "Ratio"], rows)
        columns = ["Format", "Bytes", "To tables, µs", "To Python documents, µs"]
        report("Each message, in batches of 200", columns, list(small_messages(Path(name))))


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
