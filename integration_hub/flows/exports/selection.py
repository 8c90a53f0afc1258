"""Reads the documents that a payload may hold, with their keys and digests."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, Self

import pyarrow as pa
import pyarrow.compute as pc

from integration_hub.errors import DataError
from integration_hub.flows.exports import sources
from integration_hub.flows.exports.keys import digests, key_column, split_key
from integration_hub.flows.exports.outcome import Notes
from integration_hub.flows.exports.plan import Plan
from integration_hub.flows.exports.schemas import common_schema, conform
from integration_hub.flows.exports.sources import Keys
from integration_hub.mapping.spool import BatchSpool
from integration_hub.mapping.writers.bisection import MAX_INVALID_ROWS
from integration_hub.storage.store import sent

_ROWS = pa.schema({"key": pa.string(), "digest": pa.int64()})
STORED_BATCH_ROWS = 10_000
_STORED_COLUMNS = ("key", "digest", "content_digest")


@dataclass(frozen=True)
class Selection:
    # On a route with a key, it can be iterated repeatedly.
    batches: Iterable[pa.RecordBatch]
    # By company: the key, digest and number of rows of each document, in the batches' order.
    # `changes` adds the columns content_digest and is_resent.
    documents: Mapping[str, pa.Table]
    # By company: the key of each row of the batches.
    row_keys: Mapping[str, pa.ChunkedArray] = field(default_factory=dict)
    deletes: bool = False

    @property
    def row_count(self) -> int:
        return sum(map(len, self.row_keys.values()))

    def keys(self, company: str) -> list[str]:
        return list(self.documents[company]["key"].to_pylist())

    def iter_document_batches(self) -> Iterator[dict[str, list[Any]]]:
        """Yield the documents' columns as the store keeps them."""
        for company, documents in self.documents.items():
            names = [name for name in _STORED_COLUMNS if name in documents.column_names]
            for batch in documents.select(names).to_batches(STORED_BATCH_ROWS):
                yield batch.to_pydict() | {"company": [company] * len(batch)}

    def get_row_key(self, row_index: int) -> tuple[str, str]:
        """Return the company and key of a row of the batches."""
        for company, keys in self.row_keys.items():
            if row_index < len(keys):
                return company, keys[row_index].as_py()
            row_index -= len(keys)
        raise IndexError(row_index)

    def restrict(self, documents: Mapping[str, pa.Table]) -> Self:
        """Return the selection with only the rows of `documents`, which are in their present order."""
        if all(len(documents[company]) == len(table) for company, table in self.documents.items()):
            return replace(self, documents=documents)
        masks = {
            company: pc.is_in(keys, documents[company]["key"].combine_chunks())
            for company, keys in self.row_keys.items()
        }
        mask = pa.chunked_array([chunk for mask in masks.values() for chunk in mask.chunks], pa.bool_())
        return replace(
            self,
            batches=_Reiterable(partial(_filtered, self.batches, mask)),
            documents=documents,
            row_keys={company: keys.filter(masks[company]) for company, keys in self.row_keys.items()},
        )


@dataclass(frozen=True)
class _Reiterable:
    iterate: Callable[[], Iterator[pa.RecordBatch]]

    def __iter__(self) -> Iterator[pa.RecordBatch]:
        return self.iterate()


@contextmanager
def select(
    plan: Plan, keys_by_company: Mapping[str, Keys], notes: Notes, *, skip_keyless_rows: bool = False
) -> Iterator[Selection]:
    """Reads each company's keys, or all its rows."""
    route = plan.route
    if route.erp.sql and not (route.erp.children or route.key or route.together):
        from integration_hub.flows.exports.sources.sql import stream

        # One statement has one schema, so its rows can stream straight into the writer.
        with closing(stream(plan, next(iter(keys_by_company)))) as batches:
            yield Selection(batches, {})
        return
    documents, row_keys = {}, {}
    with BatchSpool() as spool:
        for company, keys in keys_by_company.items():
            with closing(sources.read(plan, company, keys, notes)) as batches:
                kept = _drop_keyless_rows(plan, batches, notes) if skip_keyless_rows else batches
                rows = _digested(plan, _spooled(plan, company, kept, spool))
            if route.key:
                documents[company], row_keys[company] = group_documents(rows), rows["key"]
        yield Selection(_Reiterable(partial(_conformed, spool)), documents, row_keys)


def deletions(plan: Plan, keys: Mapping[str, Sequence[str]]) -> Selection:
    rows = [
        ({"company": company} if company else {}) | dict(zip(plan.route.key, split_key(key), strict=True))
        for company, own in keys.items()
        for key in own
    ]
    documents = {
        company: pa.table({"key": own, "digest": [sent.DELETED] * len(own), "rows": [1] * len(own)})
        for company, own in keys.items()
    }
    row_keys = {company: table["key"] for company, table in documents.items()}
    return Selection([pa.RecordBatch.from_pylist(rows)], documents, row_keys, deletes=True)


def current_digests(plan: Plan, company: str, keys: Sequence[str]) -> dict[str, int]:
    """Of those documents that the source has now."""
    with closing(sources.read(plan, company, keys, Notes())) as batches:
        found = group_documents(_digested(plan, batches))
    return dict(zip(found["key"].to_pylist(), found["digest"].to_pylist(), strict=True))


def group_documents(rows: pa.Table) -> pa.Table:
    """Rows that share a key are one document. Its digest is the sum of theirs, which wraps around."""
    groups = rows.append_column("row", pa.arange(0, len(rows))).group_by("key", use_threads=False)
    found = groups.aggregate([("digest", "sum"), ("row", "count"), ("row", "min")]).sort_by("row_min")
    return pa.table({"key": found["key"], "digest": found["digest_sum"], "rows": found["row_count"]})


def _drop_keyless_rows(
    plan: Plan, batches: Iterable[pa.RecordBatch], notes: Notes
) -> Iterator[pa.RecordBatch]:
    """Such a row may be a draft that gets its number later, and must not block the others."""
    keyless_count, key_names = 0, " or ".join(plan.route.key)
    for batch in batches:
        if plan.route.key and len(batch) and (keys := key_column(batch, plan.route.key)).null_count:
            keyless_count += keys.null_count
            if keyless_count > MAX_INVALID_ROWS:
                raise DataError(
                    f"More than {MAX_INVALID_ROWS:,} rows have no {key_names}, and a key cannot be empty."
                )
            notes.skipped += keys.null_count
            notes.warn(f"The source has rows without {key_names}. They are sent once they have it.")
            batch = batch.filter(keys.is_valid())
        yield batch


def _spooled(
    plan: Plan, company: str, batches: Iterable[pa.RecordBatch], spool: BatchSpool
) -> Iterator[pa.RecordBatch]:
    for batch in batches:
        named = plan.route.together and company and "company" not in batch.schema.names
        spool.add(batch.add_column(0, "company", pa.repeat(company, len(batch))) if named else batch)
        yield batch


def _conformed(spool: BatchSpool) -> Iterator[pa.RecordBatch]:
    """Its batches with one schema, or else one without columns."""
    schema = common_schema(spool.schemas)
    for batch in spool if spool.schemas else [pa.record_batch({})]:
        yield conform(batch, schema)


def _digested(plan: Plan, batches: Iterable[pa.RecordBatch]) -> pa.Table:
    """Each row's key and digest. Nothing, on a route without a key."""
    parts, count = [], 0
    for batch in batches:
        if plan.route.key and len(batch):
            keys = key_column(batch, plan.route.key)
            if keys.null_count:
                row = count + pc.index(keys.is_null(), True).as_py() + 1
                raise DataError(f"Row {row} has no {' or '.join(plan.route.key)}, and a key cannot be empty.")
            content = digests(batch, plan.ignored_among(batch.schema.names))
            parts.append(pa.record_batch([keys, content], schema=_ROWS))
            count += len(batch)
    return pa.Table.from_batches(parts, _ROWS)


def _filtered(batches: Iterable[pa.RecordBatch], mask: pa.ChunkedArray) -> Iterator[pa.RecordBatch]:
    start = 0
    for batch in batches:
        yield batch.filter(mask.slice(start, len(batch)).combine_chunks()) if len(batch) else batch
        start += len(batch)
