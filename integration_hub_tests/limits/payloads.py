"""Just past each limit on what is read with a mapping, or written in a format."""

import io
import os
import zipfile
from decimal import Decimal

import pyarrow as pa

from integration_hub.connectors.sql import Sql
from integration_hub.mapping.writers import excel
from integration_hub_tests.limits.capped import MB, limit
from integration_hub_tests.limits.definitions import sparse
from integration_hub_tests.mapping.helpers import collect, mapper, workbook
from integration_hub_tests.mapping.writers.helpers import writer
from integration_hub_tests.orders import Hub
from integration_hub_tests.recovery import test_poison as poison

BLOCK = 5 * MB  # Documents and lines are measured after each block that is read.
DOCUMENT = "One document in XML or JSON", "mapping.limits:MAX_DOCUMENT", "About {MB}", "larger than 100 MB"
LINE = "One line or row", "mapping.limits:MAX_LINE", "About {MB}", "16 MB"
DEPTH = "Nesting in XML and JSON", "mapping.limits:MAX_DEPTH", "{} levels; 2,048 in XML over 1 MB", "deep"
RECORDS = (
    "Records in one document of a text file or workbook",
    "mapping.limits:MAX_RECORDS",
    "{}",
    "1,000,000",
)


def mapped(mapping, payload):
    return " ".join(collect(mapper(mapping), payload).messages)


def repeated(folder, start, unit, size, end):
    file = (folder / "payload").open("w+b")
    file.write(start)
    for done in range(0, size, MB):
        file.write(unit * (min(MB, size - done) // len(unit)))
    file.write(end)
    return file


def written(rows, times=1):
    writer("excel").write([pa.record_batch(rows)] * times, io.BytesIO())


@limit("A payload", "mapping.limits:MAX_PAYLOAD", "{GB}", "larger than 16 GB")
def large_payload(most, folder):
    return mapped("{format: csv, fields: {a: a}}", sparse(folder / "payload", most + 1).open("rb"))


@limit(*DOCUMENT, megabytes=400)
def large_xml_document(most, folder):
    payload = repeated(folder, b"<a>", b"<b>" + b"x" * 1017 + b"</b>", most + BLOCK, b"</a>")
    return mapped("{format: xml, each: /a, fields: {b: b}}", payload)


@limit(*DOCUMENT, megabytes=700)
def large_json_document(most, folder):
    return mapped(
        "{format: json, each: /, fields: {a: a}}", repeated(folder, b'[{"a": "', b"x", most + BLOCK, b'"}]')
    )


@limit(*LINE, megabytes=400)
def long_csv_row(most, folder):
    return mapped("{format: csv, fields: {a: a}}", repeated(folder, b"a,b\n1,", b"x", most + BLOCK, b"\n"))


@limit(*LINE, megabytes=400)
def long_fixed_line(most, folder):
    return mapped("{format: fixed, fields: {a: 1-3}}", repeated(folder, b"", b"x", most + BLOCK, b"\n"))


@limit(*RECORDS, megabytes=400)
def many_grouped_records(most, folder):
    mapping = "{format: csv, group_by: [a], fields: {a: a}, children: {lines: {fields: {b: b}}}}"
    return mapped(mapping, b"a,b\n" + b"1234,5678\n" * (most + 1))


@limit(*DEPTH)
def deep_xml(most, folder):
    return mapped("{format: xml, each: /a, fields: {b: b}}", "<a>" * (most + 1) + "</a>" * (most + 1))


@limit(*DEPTH)
def deep_large_xml(_, folder):
    return mapped("{format: xml, each: /a, fields: {b: b}}", "<a>" * 2049 + " " * MB + "</a>" * 2049)


@limit(*DEPTH)
def deep_json(most, folder):
    return mapped("{format: json, each: /, fields: {b: b}}", '{"a":' * (most + 1) + "1" + "}" * (most + 1))


@limit("A workbook, unpacked", "mapping.limits:MAX_UNPACKED", "{GB}", "unpacks to more than 1 GB")
def large_workbook(most, folder):
    payload = io.BytesIO(workbook(["a"], [1]))
    with zipfile.ZipFile(payload, "a") as book:
        book.writestr("padding", b"")
        # No part is read beyond the size that the directory states.
        book.getinfo("padding").file_size = most + 1 - sum(part.file_size for part in book.infolist())
    return mapped("{format: excel, fields: {a: a}}", payload.getvalue())


@limit(
    "A workbook's styles or list of sheets, unpacked",
    "mapping.limits:MAX_DOCUMENT",
    "{MB}",
    "more than 100 MB",
)
def large_workbook_part(most, folder):
    payload = io.BytesIO(workbook(["a"], [1]))
    with zipfile.ZipFile(payload, "a") as book:
        book.writestr("padding", b"")  # Or the directory is not written again.
        book.getinfo("xl/workbook.xml").file_size = most + 1
    return mapped("{format: excel, fields: {a: a}}", payload.getvalue())


@limit(
    "The time for a handler's call or a step of a mapping",
    "config.routes.imports:TIME_LIMIT",
    "The route's `time_limit`: {} seconds",
    "time_limit of 0.2 seconds",
)
def endless_handler(_, folder):
    poison.receive(hub := Hub(folder), "hang", time_limit=0.2)
    if not os.fork():  # The limit ends the process of this run, and the next finds out why.
        try:
            hub.run()
        finally:
            os._exit(0)
    os.wait()
    hub.run()
    return poison.parked(hub)


@limit("Rows above a header", "mapping.limits:MAX_TITLE_ROWS", "{}", "no column")
def many_title_rows(most, folder):
    return mapped("{format: csv, fields: {a: item}}", "title,x\n" * (most + 1) + "item,b\n1,2\n")


@limit("A decimal's digits before the mark", "config.mapping.literals:MAX_DIGITS", "{}", "18 digits")
def many_digits(most, folder):
    return mapped("{format: csv, fields: {a: {from: a, type: decimal}}}", "a\n" + "1" * (most + 1))


@limit("A decimal's places", "config.mapping.literals:MAX_PLACES", "{}", "20 decimal places")
def many_places(most, folder):
    return mapped("{format: csv, fields: {a: {from: a, type: decimal}}}", "a\n0." + "1" * (most + 1))


@limit(
    "A handler's number in a SQL column", "connectors.sql.fitting:_MAX_DIGITS", "an exponent of {}", "digits"
)
def large_exponent(most, folder):
    Hub(folder).open().connector("erp", Sql).table("orders").fit({"total": Decimal(f"1e{most + 1}")})


@limit("Rows of an exported sheet, with the header", "mapping.writers.excel:MAX_ROWS", "{}", "sheet holds")
def many_sheet_rows(most, folder):
    written({"a": [1] * (most // 64)}, times=64)


@limit("Columns of a sheet, and a column's number", "config.mapping.review:MAX_COLUMNS", "{}", "sheet holds")
def many_sheet_columns(most, folder):
    written({f"c{number}": [1] for number in range(most + 1)})


@limit(
    "Rows of one payload that cannot be written or lack a key",
    "mapping.writers.bisection:MAX_INVALID_ROWS",
    "{}",
    "More than 1,000 rows",
)
def write_many_invalid_rows(max_rows, _):
    list(writer("xml").each([pa.record_batch({"a": ["\v"] * (max_rows + 1)})]))


@limit("A cell of an exported sheet", "mapping.writers.excel:MAX_TEXT", "{} characters", "longer than")
def long_cell(most, folder):
    written({"a": ["x" * (most + 1)]})


@limit("An exported sheet, unpacked", "mapping.writers.excel:MAX_SHEET", "{} bytes", "sheet holds")
def large_sheet(_, folder):
    excel.MAX_SHEET = MB  # Packing the real amount would take a minute.
    written({"a": ["x" * 1024] * 1024})
