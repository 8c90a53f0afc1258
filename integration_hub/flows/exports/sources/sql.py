"""Rows from a SQL statement, with child rows from statements of their own."""

import re
from collections.abc import Generator, Iterable, Iterator, Mapping, Sequence
from contextlib import closing, nullcontext
from itertools import batched
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from integration_hub.config.routes.export_sources import ChildQuery
from integration_hub.connectors.sql import Sql
from integration_hub.connectors.sql.connector import ReadFunction
from integration_hub.errors import DataError, SetupError
from integration_hub.flows.exports.keys import key_column, split_key
from integration_hub.flows.exports.outcome import Notes
from integration_hub.flows.exports.plan import Plan
from integration_hub.flows.exports.schemas import common_schema, conform
from integration_hub.flows.exports.sources import Keys
from integration_hub.mapping.writers.spelt import SpeltRows, delimiter_of

Values = Mapping[str, Any]

_INTEGER = re.compile(r"-?[1-9][0-9]{0,17}|0")


def read(plan: Plan, company: str, keys: Keys, _: Notes) -> Iterator[pa.RecordBatch]:
    source, values = plan.route.erp, plan.bound(company)
    db = plan.project.connector(str(source.connection), Sql)
    # Without a snapshot, a document that changes meanwhile would get newer lines than its header.
    with db.open_snapshot() if source.children else nullcontext(db.read) as read_query:
        if keys is None:
            batches = read_query(str(source.sql), values)
        else:
            batches = _by_key(db, read_query, str(source.sql), values, plan.route.key, keys)
        with closing(batches):
            for batch in batches:
                yield _with_children(db, read_query, batch, source.children, values)


def stream(plan: Plan, company: str) -> Generator[pa.RecordBatch | SpeltRows]:
    """All rows of a statement without children, for a writer alone."""
    route = plan.route
    delimiter = None if route.deliver.each else delimiter_of(route.format)
    db = plan.project.connector(str(route.erp.connection), Sql)
    yield from db.read_spelt(str(route.erp.sql), plan.bound(company), delimiter)


def column(db: Sql, name: str) -> str:
    """With its table's alias, as SQLite takes an unknown name in quotes for text."""
    return f"hub_rows.{db.dialect.identifier_preparer.quote(name)}"


def spellings(db: Sql, texts: Iterable[str]) -> list[Any]:
    """A database reads text as its column's type, but SQLite has none for a computed column."""
    values = list(texts)
    return [*values, *map(int, filter(_INTEGER.fullmatch, values))] if db.dialect.name == "sqlite" else values


def key_filters(db: Sql, columns: Sequence[str], keys: Sequence[str]) -> Iterator[tuple[str, Values]]:
    """Conditions that find the keys between them, each with its values and within the database's limits.

    They hold constants, which every planner pushes down into a sorted or grouped statement. A join or a
    subquery would have it work through the whole table first.
    """
    many = db.dialect.name in ("sqlite", "postgresql")
    if len(columns) == 1:
        for some in batched(keys, 10_000 if many else 900):
            wanted = spellings(db, (split_key(key)[0] for key in some))
            yield f"{columns[0]} in :hub_keys", {"hub_keys": wanted}
        return
    # Keys such as (company, number) differ in one part. Those that share the rest make one list.
    rows = [split_key(key) for key in keys]
    varied = max(reversed(range(len(columns))), key=lambda place: len({row[place] for row in rows}))
    for part in batched(rows, 5_000 if many else 900 // len(columns)):
        groups: dict[tuple[str, ...], list[list[str]]] = {}
        for row in part:
            groups.setdefault((*row[:varied], *row[varied + 1 :]), []).append(row)
        for several in batched(list(groups.values()), 300):
            terms, values = [], dict[str, Any]()
            for number, group in enumerate(several):
                names = [f"hub_{number}_{place}" for place in range(len(columns))]
                terms.append(" and ".join(map("{} in :{}".format, columns, names, strict=True)))
                for name, texts in zip(names, zip(*group, strict=True), strict=True):
                    values[name] = spellings(db, dict.fromkeys(texts))
            yield f"({') or ('.join(terms)})", values


def _by_key(
    db: Sql,
    read_query: ReadFunction,
    statement: str,
    values: Values,
    names: Sequence[str],
    keys: Sequence[str],
    order: Sequence[str] = (),
) -> Generator[pa.RecordBatch]:
    inner = re.sub(r";\s*(--[^\n']*\s*)*\Z", "", statement)
    ordered = f" order by {', '.join(column(db, name) for name in order)}" if order else ""
    filters = key_filters(db, [column(db, name) for name in names], keys) if keys else [("1 = 0", {})]
    for condition, wanted in filters:
        query = f"select * from (\n{inner}\n) hub_rows where {condition}{ordered}"
        yield from read_query(query, {**values, **wanted})


def _with_children(
    db: Sql,
    read_query: ReadFunction,
    parents: pa.RecordBatch,
    children: Mapping[str, ChildQuery],
    values: Values,
) -> pa.RecordBatch:
    for name, child in children.items():
        if name in parents.schema.names:
            raise SetupError(f"The child '{name}' has the name of one of its parent's columns. Rename one.")
        links = key_column(parents, list(child.link.values()))
        keys = links.drop_null().unique()
        found = _by_key(db, read_query, child.sql, values, list(child.link), keys.to_pylist(), child.order_by)
        batches = [_with_children(db, read_query, batch, child.children, values) for batch in found]
        owners = pc.index_in(pa.concat_arrays([key_column(b, list(child.link)) for b in batches]), keys)
        if owners.null_count:
            raise DataError(
                f"The database links rows of '{name}' to a parent whose {', '.join(child.link.values())} is"
                " spelt otherwise, in letter case or padding. Make the two statements give the same text."
            )
        schema = common_schema([batch.schema for batch in batches])
        rows = pa.concat_batches([conform(batch, schema) for batch in batches])
        order = pc.sort_indices(owners)  # Stable, so each parent's rows keep their order.
        # One more list than there are keys: the empty one of a parent without a link.
        starts = owners.take(order).to_numpy().searchsorted(range(len(keys) + 2))
        lines = rows.drop_columns(list(child.link)).take(order).to_struct_array()
        lists = pa.ListArray.from_arrays(pa.array(starts, pa.int32()), lines)
        parents = parents.append_column(name, lists.take(pc.fill_null(pc.index_in(links, keys), len(keys))))
    return parents
