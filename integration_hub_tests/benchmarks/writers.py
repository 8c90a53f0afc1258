"""Each export format against pandas, from typed rows in memory to a file.

    python -m integration_hub_tests.benchmarks.writers [FORMAT ...]
    python -m integration_hub_tests.benchmarks.writers shapes [FORMAT ...]
    python -m integration_hub_tests.benchmarks.writers memory

Both sides start from their own table, which is not timed, and hold decimals exactly.
"""

import io
import json
import subprocess
import sys
import tempfile
from decimal import Decimal
from functools import partial
from itertools import repeat
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from integration_hub_tests.benchmarks.harness import best_of, report
from integration_hub_tests.mapping.writers.helpers import writer

BATCH = 50_000
WIDTHS = {"id": 9, "item": 10, "customer": 8, "description": 40, "currency": 3}
WIDTHS |= {"quantity": 6, "price": 12, "amount": 14, "posted": 10, "note": 20}
ENDS = np.cumsum(list(WIDTHS.values())).tolist()
FIXED = "format: {type: fixed, line_end: lf}\nfields:\n" + "".join(
    f"  {name}: {{to: {end - width + 1}-{end}, align: left}}\n"
    for (name, width), end in zip(WIDTHS.items(), ENDS, strict=True)
)
MAPPED = """
format: {type: csv, delimiter: ";", decimal: ",", line_end: lf}
fields:
  id: {to: Entry}
  description: {to: Text, transform: upper}
  amount: {to: Amount, type: decimal, places: 2}
  posted: {to: Posted, type: date, format: dd.MM.yyyy}
"""
CALCULATED = """
format: {type: csv, line_end: lf}
fields:
  quantity: {to: Quantity, type: integer}
  price: {to: Price, type: decimal}
  total: {to: Total, formula: quantity * price, places: 2}
"""


def ledger(size):
    random = np.random.default_rng(1)

    def coded(prefix, most):
        return pc.binary_join_element_wise(prefix, pa.array(random.integers(most, size=size)).cast("str"), "")

    def money(most):
        cents = pa.array(random.integers(-most // 10, most, size)).cast(pa.decimal128(20))
        return pc.multiply(cents, pa.scalar(Decimal("0.01"))).cast(pa.decimal128(18, 2))

    words = pa.array(
        ["Hex bolt M8, zinc ", "Größe 12 ", 'Pipe 3/4" ', "Nuts & washers ", "Cable tie ", "Seal "]
    )
    return pa.table(
        {
            "id": np.arange(size),
            "item": coded("ITM-", 50_000),
            "customer": coded("C", 9000),
            "description": pc.binary_join_element_wise(
                words.take(random.integers(6, size=size)), coded("lot ", 10**9), ""
            ),
            "currency": pa.array(["EUR", "USD", "GBP"]).take(random.integers(3, size=size)),
            "quantity": random.integers(1, 500, size),
            "price": money(10**6),
            "amount": money(10**9),
            "posted": pa.array(random.integers(19_000, 21_000, size, np.int32)).cast(pa.date32()),
            "note": pc.if_else(random.random(size) < 0.7, None, coded("See ticket ", 10**5)),
        }
    )


def wide(size):
    """200 columns."""
    table = ledger(size)
    for number in range(190):
        source = ["item", "quantity", "note", "description", "currency"][number % 5]
        table = table.append_column(
            f"{source}_{number}", table[source].take(np.roll(np.arange(size), number))
        )
    return table


def with_texts(size, words, count):
    """The description becomes `count` of these words."""
    picked = pa.array(words).take(np.random.default_rng(2).integers(len(words), size=size * count))
    texts = pc.binary_join(pa.ListArray.from_arrays(np.arange(size + 1, dtype=np.int32) * count, picked), " ")
    return ledger(size).set_column(3, "description", texts)


def long_text(size):
    """About 2 KB a row, with all that a format has to escape."""
    words = [
        "deliver",
        "to",
        "the",
        "gate,",
        '"urgent"',
        "(see",
        "order)",
        "A&B",
        "<5",
        "C:\\in",
        "now.\nThen",
    ]
    return with_texts(size, words + ["pallets", "of", "bolts", "and", "nuts"] * 6, 400)


def non_ascii(size):
    return with_texts(size, ["Größe", "六角ボルト", "Винт", "βίδα", "ốc vít", "برغي", "🔩", "œillet,"], 5)


# How each is made, and its share of a format's rows.
SHAPES = {"wide": (wide, 0.02), "long text": (long_text, 0.03), "non-ASCII": (non_ascii, 0.3)}
# The mappings name ten columns, and fixed width has no room for long text.
UNSUITED = {("mapped", "wide"), ("fixed", "wide"), ("fixed", "long text")}


def pandas_json(frame, path, lines):
    # pandas writes a date as an instant, and can write a decimal only as text.
    frame.assign(posted=frame.posted.astype(str)).to_json(
        path, orient="records", lines=lines, force_ascii=False
    )


def pandas_fixed(frame, path):
    first, *rest = (frame[name].astype(str).fillna("").str.ljust(width) for name, width in WIDTHS.items())
    path.write_text("\n".join(sum(rest, first).tolist()) + "\n", encoding="utf-8")


def pandas_mapped(frame, path):
    import pandas as pd

    columns = {
        "Entry": frame.id,
        "Text": frame.description.str.upper(),
        "Amount": frame.amount.map("{:.2f}".format).str.replace(".", ","),
        "Posted": pd.to_datetime(frame.posted).dt.strftime("%d.%m.%Y"),
    }
    pd.DataFrame(columns).to_csv(path, sep=";", index=False)


def pandas_calculated(frame, path):
    named = frame[["quantity", "price"]].rename(columns=str.title)
    named.assign(Total=frame.quantity * frame.price).to_csv(path, index=False)


def read_xml(path):
    from lxml import etree

    return [{cell.tag: cell.text for cell in row if cell.text} for row in etree.parse(path).getroot()]


def read_excel(path):
    import openpyxl

    book = openpyxl.load_workbook(io.BytesIO(path.read_bytes()), read_only=True)
    # pandas may write a decimal as text.
    return [
        [
            Decimal(str(x)) if number and index in (6, 7) else x
            for index, x in enumerate(row)
            if x not in (None, "")
        ]
        for number, row in enumerate(book.active.values)
    ]


def read_parquet(path):
    import pyarrow.parquet as pq

    table = pq.read_table(path)
    return table.cast(pa.schema(map(wide(1).schema.field, table.column_names)))


def read_lines(path):
    return [json.loads(line) for line in path.read_bytes().splitlines()]


# Rows, our layout, the same in pandas, and how to compare the files.
CASES = {
    "csv": (
        1_000_000,
        {"type": "csv", "line_end": "lf"},
        lambda f, p: f.to_csv(p, index=False),
        Path.read_bytes,
    ),
    "mapped": (500_000, MAPPED, pandas_mapped, Path.read_bytes),
    "calculated": (300_000, CALCULATED, pandas_calculated, Path.read_bytes),
    "fixed": (500_000, FIXED, pandas_fixed, Path.read_bytes),
    "json": (
        300_000,
        {"type": "json", "decimals": "text"},
        partial(pandas_json, lines=False),
        lambda path: json.loads(path.read_bytes()),
    ),
    "jsonl": (300_000, {"type": "jsonl", "decimals": "text"}, partial(pandas_json, lines=True), read_lines),
    "xml": (50_000, "xml", lambda f, p: f.to_xml(p, index=False), read_xml),
    "excel": (10_000, "excel", lambda f, p: f.to_excel(p, index=False, engine="openpyxl"), read_excel),
    "parquet": (1_000_000, "parquet", lambda f, p: f.to_parquet(p, index=False), read_parquet),
}


def ours(layout, batches, path):
    with path.open("wb") as target:
        return writer(layout).write(batches, target)


def compared(name, table, folder):
    _, layout, peer, read = CASES[name]
    frame, mine, theirs = table.to_pandas(), folder / "ours", folder / "pandas.xlsx"
    # One run of a few milliseconds says little.
    repeats = 9 if len(table) <= 1000 and name not in ("xml", "excel") else 2
    own, _ = best_of(partial(ours, layout, table.to_batches(BATCH), mine), repeats)
    other, _ = best_of(partial(peer, frame, theirs), repeats)
    assert read(mine) == read(theirs), f"the {name} files differ"
    return f"{len(table):,}", f"{own:.4f}", f"{other:.4f}", f"{other / own:.1f}x"


def speed(names, folder):
    rows = [
        (name, *compared(name, ledger(size), folder)) for name in names for size in (1000, CASES[name][0])
    ]
    report("Seconds to write a file from 10 columns", ["format", "rows", "ours", "pandas", "ratio"], rows)


def shapes(names, folder):
    rows = [
        (name, shape, *compared(name, make(size), folder))
        for name in names
        for shape, (make, share) in SHAPES.items()
        for size in (100, int(CASES[name][0] * share))
        if (name, shape) not in UNSUITED
    ]
    report("Seconds to write a file", ["format", "shape", "rows", "ours", "pandas", "ratio"], rows)


def peak(name, count, folder):
    """Runs in a process of its own."""
    ours(CASES[name][1], repeat(ledger(BATCH).to_batches()[0], int(count)), Path(folder, "ours"))
    status = Path("/proc/self/status").read_text(encoding="ascii")
    print(int(status.split("VmHWM:")[1].split()[0]) >> 10)


def memory(folder):
    def measured(name, count):
        command = [sys.executable, "-m", __spec__.name, "peak", name, str(count), folder]
        return subprocess.run(command, check=True, capture_output=True, text=True).stdout.strip()

    rows = [(name, measured(name, 4), measured(name, 20)) for name in CASES]
    report("Peak memory of the process, in MB", ["format", "200,000 rows", "1,000,000 rows"], rows)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        if sys.argv[1:2] == ["peak"]:
            peak(*sys.argv[2:])
        elif sys.argv[1:] == ["memory"]:
            memory(scratch)
        elif sys.argv[1:2] == ["shapes"]:
            shapes(sys.argv[2:] or [name for name in CASES if name != "calculated"], Path(scratch))
        else:
            speed(sys.argv[1:] or CASES, Path(scratch))
