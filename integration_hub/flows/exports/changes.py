"""Compares selected documents with what the partner has.

A document has a `digest` of its source rows and, on a route with a mapping, a `content_digest` of the values
that the mapping delivers. It has changed only if both differ. So neither a column that the mapping does not
deliver nor an edit to the mapping resends anything, and unchanged rows are not mapped.
"""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import chain

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import sqlalchemy as sa

from integration_hub.config.routes.export_targets import placeholders
from integration_hub.errors import DataError
from integration_hub.flows.exports.keys import digests
from integration_hub.flows.exports.outcome import Notes
from integration_hub.flows.exports.payload import create_writer
from integration_hub.flows.exports.plan import Plan
from integration_hub.flows.exports.selection import Selection, group_documents, select
from integration_hub.mapping.writers import InvalidRow
from integration_hub.storage.store import sent

_HISTORY = pa.schema({"key": pa.string(), "digest": pa.int64(), "content_digest": pa.int64()})

# By company, the documents that the partner has as they are, but whose stored digests are out of date.
StaleDigests = Mapping[str, pa.Table]


def select_changed(
    plan: Plan, selection: Selection, *, is_whole_source: bool
) -> tuple[Selection, StaleDigests]:
    """Return the documents that are new or changed, each with `is_resent`."""
    documents = _join_history(plan, selection, is_whole_source)
    is_candidate = _differs("digest")
    if plan.route.mapping:  # A document from a release without content digests gets one now.
        is_candidate |= pc.field("sent_content_digest").is_null()
    selection = selection.restrict(
        {company: table.filter(is_candidate) for company, table in documents.items()}
    )
    selection = add_content_digests(plan, selection)
    is_changed = _differs("digest")
    if plan.route.mapping:
        is_changed &= _differs("content_digest") | (pc.field("content_digest") == sent.UNKNOWN)
    changed = {company: table.filter(is_changed) for company, table in selection.documents.items()}
    stale = {company: table.filter(~is_changed) for company, table in selection.documents.items()}
    return selection.restrict(changed), stale


def flag_resent(plan: Plan, selection: Selection) -> Selection:
    """Return all the documents, each with `is_resent`."""
    return replace(selection, documents=_join_history(plan, selection, is_whole_source=False))


def refresh_digests(connection: sa.Connection, route_id: str, stale: StaleDigests) -> None:
    for company, documents in stale.items():
        for batch in documents.to_batches(10_000):
            sent.update_digests(connection, route_id, company, batch.select(_HISTORY.names).to_pylist())


def add_content_digests(plan: Plan, selection: Selection) -> Selection:
    """On a route with a mapping and a key, return the selection with a `content_digest` for each document."""
    if not (plan.route.mapping and plan.route.key):
        return selection
    row_digests = np.full(selection.row_count, sent.UNKNOWN, np.int64)
    is_mapped = np.zeros(selection.row_count, bool)
    # Writing the payload reports any such error, if its row is sent at all.
    with suppress(DataError):
        for start, batch_digests in _digest_content(plan, selection) if selection.row_count else ():
            row_digests[start : start + len(batch_digests)] = batch_digests
            is_mapped[start : start + len(batch_digests)] = True
    documents, start = {}, 0
    for company, keys in selection.row_keys.items():
        rows = slice(start, start := start + len(keys))
        table = selection.documents[company]
        values = row_digests[rows] * _weigh_positions(keys) if len(table) < len(keys) else row_digests[rows]
        sums = group_documents(pa.table({"key": keys, "digest": values}))["digest"]
        has_unmapped_row = pc.is_in(table["key"], keys.filter(~is_mapped[rows]).combine_chunks())
        documents[company] = table.append_column(
            "content_digest", pc.if_else(has_unmapped_row, sent.UNKNOWN, sums)
        )
    return replace(selection, documents=documents)


def read_content_digests(plan: Plan, company: str, keys: Sequence[str]) -> dict[str, int]:
    """Return the present content digest of each of these documents that the route's mapping can map."""
    with select(plan, {company: keys}, Notes()) as selection:
        documents = add_content_digests(plan, selection).documents[company]
    pairs = zip(documents["key"].to_pylist(), documents["content_digest"].to_pylist(), strict=True)
    return {key: digest for key, digest in pairs if digest != sent.UNKNOWN}


def _digest_content(plan: Plan, selection: Selection) -> Iterator[tuple[int, np.ndarray]]:
    """Yield the index of a run of rows that can be mapped, and their digests."""
    batches = iter(selection.batches)
    first_batch = next(batches)
    ignored = plan.ignored_among(first_batch.schema.names)
    # A request's path delivers columns too.
    path_columns = sorted({*placeholders(*plan.route.deliver.paths)} & {*first_batch.schema.names} - ignored)
    for result in create_writer(plan).map_content(chain([first_batch], batches), ignored):
        if not isinstance(result, InvalidRow):
            start, source, content = result
            for name in path_columns:
                content = content.append_column(source.field(name).with_name(f"?{name}"), source[name])
            yield start, digests(content, ()).to_numpy()


def _weigh_positions(keys: pa.ChunkedArray) -> np.ndarray:
    """Return an odd factor for each row's position in its document, so that the order of rows counts."""
    document_indexes = keys.combine_chunks().dictionary_encode().indices.to_numpy()
    order = np.argsort(document_indexes, kind="stable")
    sorted_indexes = document_indexes[order]
    positions = np.empty(len(keys), np.int64)
    positions[order] = np.arange(len(keys)) - np.searchsorted(sorted_indexes, sorted_indexes)
    return 2 * positions + 1


def _join_history(plan: Plan, selection: Selection, is_whole_source: bool) -> dict[str, pa.Table]:
    joined = {}
    for company, documents in selection.documents.items():
        keys = None if is_whole_source else selection.keys(company)
        with plan.project.store.reading() as connection:
            batches = [
                pa.record_batch([[row[index] for row in rows] for index in range(3)], schema=_HISTORY)
                for rows in sent.remembered(connection, plan.route_id, company, keys)
                if rows
            ]
        history = pa.Table.from_batches(batches, _HISTORY)
        indexes = pc.index_in(documents["key"], history["key"].combine_chunks())
        for name in ("digest", "content_digest"):
            documents = documents.append_column(f"sent_{name}", history[name].take(indexes))
        # A digest is UNKNOWN when an operator has asked for the document to be sent again.
        is_absent = pc.is_in(
            documents["sent_digest"], pa.array([None, sent.DELETED, sent.UNKNOWN], pa.int64())
        )
        joined[company] = documents.append_column("is_resent", pc.invert(is_absent))
    return joined


def _differs(name: str) -> pc.Expression:
    sent_value = pc.field(f"sent_{name}")
    return sent_value.is_null() | (sent_value != pc.field(name))
