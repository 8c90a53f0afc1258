"""Rows from one of the hub's datasets, as its last load left them."""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from integration_hub.config.base import suggest
from integration_hub.config.definitions import find
from integration_hub.errors import SetupError
from integration_hub.flows.exports.keys import column_field, key_column
from integration_hub.flows.exports.outcome import Notes
from integration_hub.flows.exports.plan import Plan
from integration_hub.flows.exports.sources import Keys
from integration_hub.flows.exports.sources.scale import without_padding
from integration_hub.mapping.writers.blocks import listed
from integration_hub.storage.lake import COMPANY, DataFile
from integration_hub.storage.lake.files import Files, hidden


def read(plan: Plan, company: str, keys: Keys, _: Notes) -> Iterator[pa.RecordBatch]:
    source = plan.route.erp
    table = plan.project.lake_table(str(source.dataset))
    with table.folder.translating():
        part = table.partition(company)
    if not part.commits:
        raise SetupError(
            f"{source.dataset} has not been loaded for {company}. Run: ihub load {source.dataset}"
        )
    whole = part.schema.insert(0, pa.field(COMPANY, pa.string()))
    names = [column_field(whole, name).name for name in source.select or whole.names]
    equal = {
        name: _value(plan, company, column_field(whole, name), text) for name, text in source.where.items()
    }
    needed = pa.schema(field for field in part.schema if field.name in {*names, *equal, part.schema[0].name})
    for child in source.expand:
        if child not in (known := plan.project.definitions.datasets[str(source.dataset)].children):
            raise SetupError(f"{source.dataset} does not name '{child}' in children. {suggest(child, known)}")
        whole = whole.append(pa.field(child, pa.list_(pa.null())))
        names.append(child)
    yield without_padding(plan, pa.RecordBatch.from_pylist([], whole).select(names))
    for file in part.files:
        with table.folder.translating():
            rows = table.files(company).read(file, needed)
            for child in source.expand:
                rows = rows.append_column(
                    child, _lines(str(source.dataset), table.files(company), file, child)
                )
        for batch in rows.to_batches():
            batch = batch.append_column(COMPANY, pa.repeat(company, len(batch)))
            for name, value in equal.items():
                batch = batch.filter(
                    pc.equal(batch[name], value) if value.is_valid else batch[name].is_null()
                )
            if keys is not None:
                batch = batch.filter(pc.is_in(key_column(batch, plan.route.key), pa.array(keys, pa.string())))
            yield without_padding(plan, batch.select(names))


def _lines(dataset: str, files: Files, file: DataFile, child: str) -> pa.Array:
    """From the headers' own file, since the child table may be a commit behind them."""
    schema = files.schema(file)
    if hidden(child) not in schema.names:
        raise SetupError(f"{dataset} does not hold all its {child}. Run: ihub load {dataset} --mode full")
    lines = files.read(file, pa.schema([schema.field(hidden(child))])).column(0).combine_chunks()
    if pa.types.is_list(lines.type):
        return lines
    return listed(lines.drop_null(), np.flatnonzero(lines.is_valid()), len(lines))


def _value(plan: Plan, company: str, field: pa.Field, text: str) -> pa.Scalar:
    value = find("parameter", text[1:], plan.bound(company)) if text.startswith(":") else text
    try:
        return pa.scalar(None if value is None else str(value), pa.string()).cast(field.type)
    except pa.ArrowException:
        raise SetupError(
            f"where: {field.name} holds values of the type {field.type}, unlike '{value}'."
        ) from None
