"""Mapping beside pandas on other shapes and features than the orders. Both give exact, typed tables.

Run as `python -m integration_hub_tests.benchmarks.mapping_shapes [PART OF A NAME ...]`.
"""

import io
import json
import random
import sys
import tempfile
from decimal import ROUND_HALF_UP, Decimal
from functools import partial
from itertools import accumulate, pairwise
from pathlib import Path

import openpyxl
import pandas as pd
import xmltodict
from pydantic import TypeAdapter

from integration_hub.config.mapping import Mapping
from integration_hub.mapping import Mapper
from integration_hub_tests.benchmarks import mapping_files as files
from integration_hub_tests.benchmarks.harness import best_of, report
from integration_hub_tests.benchmarks.mapping import assert_equal, normalized, ours, tables_of, typed

TYPES = files.HEADER | files.LINE
NOTE = {"id": "integer", "note": "text"}
SMALL = 100  # Records in a small input.
CENT = Decimal("0.01")


def mapper(format_, types, paths=None, each=None, **more):
    fields = {name: {"from": (paths or {}).get(name, name), "type": kind} for name, kind in types.items()}
    settings = {"format": format_, "fields": fields | more} | ({"each": each} if each else {})
    mapping = TypeAdapter(Mapping).validate_python(settings)
    return Mapper([mapping], time_zone="UTC", definitions=Path())


def rows(count):
    return [header | line for header, lines in files.orders(count // 5) for line in lines]


def wide(count, width):
    rng, kinds = random.Random(1), ["text", "decimal", "integer", "text", "date"]
    make = {
        "text": lambda: f"code {rng.randrange(10**6)}",
        "decimal": lambda: rng.randrange(10**7) / 100,
        "integer": lambda: rng.randrange(10**5),
        "date": lambda: f"2027-{rng.randint(1, 12):02}-{rng.randint(1, 28):02}",
    }
    types = {f"column_{n}": kinds[n % 5] for n in range(width)}
    return types, [{name: make[kind]() for name, kind in types.items()} for _ in range(count)]


def orders_json(path, count, lines=False, **options):
    texts = [json.dumps(json.loads(files.json(*order)), **options) for order in files.orders(count)]
    path.write_text("\n".join(texts) if lines else f"[{','.join(texts)}]", encoding="utf-8")

    def peer():
        text = path.read_text(encoding="utf-8")
        text = f"[{','.join(text.splitlines())}]" if lines else text
        return normalized(json.loads(text, parse_float=Decimal), "lines")

    return files.mapper("json", path.parent), peer


def records_json(path, types, records, **options):
    path.write_text(json.dumps(records, **options), encoding="utf-8")

    def peer():
        return flattened(json.loads(path.read_bytes(), parse_float=Decimal), types)

    return flat_mapper("json", types), peer


def flattened(records, types):
    """A dot in a name steps into an object."""
    if not any("." in name for name in types):
        return {"documents": typed(pd.DataFrame(records), types)}
    frame = typed(pd.json_normalize(records), types)
    return {"documents": frame.rename(columns=lambda name: name.replace(".", "_"))}


def flat_mapper(format_, types, each=None):
    paths = {name.replace(".", "_"): name.replace(".", "/") for name in types}
    return mapper(format_, dict(zip(paths, types.values(), strict=True)), paths, each)


def wide_json(path, count, used):
    types, records = wide(count, 500)
    return records_json(path, dict(list(types.items())[:used]), records)


def text_json(path, count, words, length, **options):
    return records_json(path, NOTE, notes(count, words, length), **options)


def text_csv(path, count, words, length):
    return records_csv(path, NOTE, notes(count, words, length))


def notes(count, words, length):
    rng = random.Random(1)
    return [{"id": number, "note": " ".join(rng.choices(words, k=length))} for number in range(count)]


def nested(count):
    records = []
    for number in range(count):
        record = {"value": number}
        for level in range(10):
            record = {"value": number + level, "inner": record}
        records.append(record)
    return {"inner." * level + "value": "integer" for level in range(11)}, records


def records_xml(path, types, records):
    path.write_text(xmltodict.unparse({"rows": {"row": records}}), encoding="utf-8")

    def peer():
        return flattened(xmltodict.parse(path.read_bytes())["rows"]["row"], types)

    return flat_mapper("xml", types, each="/rows/row"), peer


def sparse_json(path, count):
    rng, types = random.Random(1), {f"key_{n}": "text" for n in range(40)}
    records = [{name: f"v{rng.randrange(999)}" for name in rng.sample([*types], 12)} for _ in range(count)]
    return records_json(path, types, records)


def records_csv(path, types, records):
    pd.DataFrame(records).to_csv(path, index=False)
    return mapper("csv", types), lambda: {"documents": typed(pd.read_csv(path, dtype=str), types)}


def calculated(path, count, field, result):
    rng, types = random.Random(1), {"quantity": "integer", "price": "decimal"}
    lines = (
        f"{rng.randint(1, 90)},{rng.randrange(-9999, 99_999)}.{rng.randrange(10**4):04}" for _ in range(count)
    )
    path.write_text("quantity,price\n" + "\n".join(lines))

    def peer():
        frame = typed(pd.read_csv(path, dtype=str), types)
        return {"documents": frame.assign(result=result(frame))}

    return mapper("csv", types, result=field | {"type": "decimal"}), peer


def in_cents(column):
    return column.map(lambda value: value.quantize(CENT, ROUND_HALF_UP))


def fixed_width(path, count):
    records = [[str(value) for value in row.values()] for row in rows(count)]
    widths = [max(map(len, column)) + 1 for column in zip(*records, strict=True)]
    path.write_text(
        "".join("".join(map(str.ljust, row, widths, strict=True)) + "\n" for row in records),
        encoding="utf-8",
    )
    spans = list(pairwise(accumulate(widths, initial=0)))
    paths = {name: f"{start + 1}-{end}" for name, (start, end) in zip(TYPES, spans, strict=True)}
    read = partial(pd.read_fwf, path, colspecs=spans, names=list(TYPES), dtype=str)
    return mapper("fixed", TYPES, paths), lambda: {"documents": typed(read(), TYPES)}


def workbook(path, count):
    book = openpyxl.Workbook(write_only=True)
    sheet = book.create_sheet()
    sheet.append(list(TYPES))
    for row in rows(count):
        sheet.append([Decimal(value) if TYPES[name] == "decimal" else value for name, value in row.items()])
    book.save(path)

    def peer():
        frame = pd.read_excel(path, dtype=str)
        return {"documents": typed(frame.assign(ordered=frame["ordered"].str[:10]), TYPES)}

    return mapper("excel", TYPES), peer


def small_files(path, count, kind):
    """The peer, too, gathers the files before it converts them."""
    payloads = [files.message(kind, order) for order in files.orders(count)]
    path.write_bytes(b"".join(payloads))

    def peer():
        if kind == "json":
            return normalized([json.loads(payload, parse_float=Decimal) for payload in payloads], "lines")
        frames = (pd.read_csv(io.BytesIO(payload), dtype=str) for payload in payloads)
        return {"documents": typed(pd.concat(frames), TYPES)}

    return files.mapper(kind, path.parent, grouped=False), peer, payloads


def calculation(result, **field):
    return partial(calculated, field={key.rstrip("_"): value for key, value in field.items()}, result=result)


ENGLISH = ["deliver", "to", "the", "back", "door,", "please", "before", "noon:", "[urgent]", "thanks."] * 9
QUOTED = [*ENGLISH, '"gate"\nB']
JAPANESE = ["納品", "お願い", "します", "午前中", "Größe", "倉庫"]
# The records in a large input, and what writes it and gives the mapper and the peer.
CASES = {
    "JSON Lines": (10_000, partial(orders_json, lines=True)),
    "JSON, indented": (10_000, partial(orders_json, indent=4)),
    "JSON, 500 keys": (2000, partial(wide_json, used=500)),
    "JSON, 20 of 500 keys": (2000, partial(wide_json, used=20)),
    "JSON, 12 of 40 keys present": (50_000, sparse_json),
    "JSON, 11 levels": (40_000, lambda path, count: records_json(path, *nested(count))),
    "JSON, long text": (10_000, partial(text_json, words=ENGLISH, length=300)),
    "JSON, long text with escapes": (10_000, partial(text_json, words=QUOTED, length=300)),
    "JSON, non-ASCII": (100_000, partial(text_json, words=JAPANESE, length=20, ensure_ascii=False)),
    "JSON, non-ASCII as escapes": (60_000, partial(text_json, words=JAPANESE, length=20)),
    "JSON, many files": (5000, partial(small_files, kind="json")),
    "XML, 11 levels": (10_000, lambda path, count: records_xml(path, *nested(count))),
    "XML, long text": (10_000, lambda path, count: records_xml(path, NOTE, notes(count, ENGLISH, 300))),
    "CSV, 500 columns": (3000, lambda path, count: records_csv(path, *wide(count, 500))),
    "CSV, long text": (10_000, partial(text_csv, words=QUOTED, length=300)),
    "CSV, non-ASCII": (100_000, partial(text_csv, words=JAPANESE, length=20)),
    "CSV, many files": (500, partial(small_files, kind="csv")),
    "fixed width": (60_000, fixed_width),
    "Excel": (5000, workbook),
    "formula, product": (200_000, calculation(lambda x: x.quantity * x.price, formula="quantity * price")),
    "formula, quotient": (
        200_000,
        calculation(lambda x: in_cents(x.price / x.quantity), formula="price / quantity", round=2),
    ),
    "round": (200_000, calculation(lambda x: in_cents(x.price), from_="price", round=2)),
    "multiplier": (
        200_000,
        calculation(lambda x: x.price * Decimal("1.19"), from_="price", multiplier="1.19"),
    ),
}


def measured(case, path, count, repeats):
    made, peer, *payloads = case(path, count)
    work = partial(tables_of, made, *payloads) if payloads else partial(ours, made, path)
    our_time, tables = best_of(work, repeats + 1)
    peer_time, frames = best_of(peer, repeats)
    assert_equal(tables, frames)
    return f"{our_time * 1000:.1f}", f"{peer_time / our_time:.1f}x"


def main(*wanted):
    results = []
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "input")
        for name, (count, case) in CASES.items():
            if not wanted or any(part in name for part in wanted):
                small, large = measured(case, path, SMALL, 4), measured(case, path, count, 2)
                results.append([name, *small, f"{path.stat().st_size / 1e6:.1f}", *large])
    columns = ["Input", f"{SMALL} records, ms", "Ratio", "Large, MB", "ms", "Ratio"]
    report("Other shapes and features, against pandas (and xmltodict)", columns, results)


if __name__ == "__main__":
    main(*sys.argv[1:])
