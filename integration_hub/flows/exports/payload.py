"""Writes the chosen documents as a payload."""

import json
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import IO, Any

import pyarrow as pa
import pyarrow.compute as pc
from pydantic import TypeAdapter

from integration_hub.config.outputs import Output
from integration_hub.config.routes.export_targets import PARTNER_ID, placeholders
from integration_hub.errors import DataError, SetupError
from integration_hub.flows.exports.keys import text_column
from integration_hub.flows.exports.outcome import Notes
from integration_hub.flows.exports.plan import Plan
from integration_hub.flows.exports.selection import STORED_BATCH_ROWS, Selection
from integration_hub.mapping.writers import InvalidRow, Writer

_LISTED_ERROR_COUNT = 20


@dataclass(frozen=True)
class Built:
    lines: int
    content_type: str
    documents: Iterable[dict[str, list[Any]]]  # Batches of columns, as the store keeps them.


def create_writer(plan: Plan, *, deletes: bool = False) -> Writer:
    definitions, route = plan.project.definitions, plan.route
    layout: Any = route.format or definitions.export_mappings[str(route.mapping)]
    if deletes and route.mapping:  # A mapping cannot lay out a bare key.
        layout = TypeAdapter(Output).validate_python("json")
    return Writer(layout, time_zone=definitions.hub.time_zone, definitions=definitions.folder)


def drop_invalid_documents(plan: Plan, selection: Selection, error: DataError, notes: Notes) -> Selection:
    """After `write` has raised `error`, return the documents that can be written, and warn of the others."""
    reasons: dict[tuple[str, str], str] = {}
    for row in create_writer(plan).find_invalid_rows(selection.batches):
        reasons.setdefault(selection.get_row_key(row.row_index), row.reason)
    if not reasons:
        raise error
    messages = [f"Document {key} was refused. {reason}" for (_, key), reason in reasons.items()]
    documents = {}
    for company, table in selection.documents.items():
        invalid_keys = pa.array([key for owner, key in reasons if owner == company], pa.string())
        documents[company] = table.filter(pc.invert(pc.is_in(table["key"], invalid_keys)))
    if not any(map(len, documents.values())):
        raise DataError("\n".join(messages[:_LISTED_ERROR_COUNT]))
    notes.skipped += len(messages)
    for message in messages:
        notes.warn_of_row(message)
    return selection.restrict(documents)


def write(plan: Plan, company: str, selection: Selection, target: IO[bytes], notes: Notes) -> Built:
    route, writer = plan.route, create_writer(plan, deletes=selection.deletes)
    if route.deliver.each:
        batches = _write_each(plan, company, selection, writer, target)
        notes.warn(*writer.warnings)
        return Built(sum(len(batch["company"]) for batch in batches), writer.content_type, batches)
    written = writer.write(selection.batches, target)
    notes.warn(*written.warnings)
    return Built(written.lines, writer.content_type, selection.iter_document_batches())


def _write_each(
    plan: Plan, company: str, selection: Selection, writer: Writer, target: IO[bytes]
) -> list[dict[str, list[Any]]]:
    for found in selection.documents.values():
        if len(repeated := found.filter(pc.greater(found["rows"], 1))):
            raise SetupError(
                f"Several rows have the key {repeated['key'][0]}, and each sends a row as one document."
                " Read its lines as children, or add a column to the key."
            )
    deliver = plan.route.deliver
    paths = [deliver.delete.path] if selection.deletes and deliver.delete else deliver.paths
    names = [name for name in placeholders(*paths) if name not in (PARTNER_ID, "counter")]
    fields: list[dict[str, str]] = []

    def noting_fields() -> Iterator[pa.RecordBatch]:
        for batch in selection.batches:
            own = [name for name in names if name in batch.schema.names or name not in plan.bound(company)]
            if own and len(batch):
                fields.extend(pa.table({name: text_column(batch, name) for name in own}).to_pylist())
            yield batch

    columns: dict[str, list[Any]] = {"start": [], "size": [], "fields": [], "refusal": []}
    for number, content in enumerate(writer.each(noting_fields())):
        columns["start"].append(target.tell())
        columns["size"].append(len(content) if isinstance(content, bytes) else 0)
        columns["fields"].append(json.dumps(fields[number] if fields else {}))
        columns["refusal"].append(content.reason if isinstance(content, InvalidRow) else None)
        if isinstance(content, bytes):
            # A line end sets them apart for a person who reads the stored payload. It is not sent.
            target.write(content if content.endswith(b"\n") else content + b"\n")
    for batch in selection.iter_document_batches():
        for name, values in batch.items():
            columns.setdefault(name, []).extend(values)
    document_count = len(columns["start"])
    columns.setdefault("company", [company] * document_count)  # A route without a key.
    return [
        {name: values[start : start + STORED_BATCH_ROWS] for name, values in columns.items()}
        for start in range(0, document_count, STORED_BATCH_ROWS)
    ]
