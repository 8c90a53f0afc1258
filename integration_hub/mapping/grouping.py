"""`group_by`: gathers rows with the same key, adjacent or not, into one."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from integration_hub.config.mapping.fields import Source
from integration_hub.config.mapping.levels import DOCUMENTS
from integration_hub.mapping.ahead import ahead
from integration_hub.mapping.fields.values import Values
from integration_hub.mapping.limits import MAX_RECORDS
from integration_hub.mapping.rows import Column, Fault, Indexes, PayloadError, Rows, has_text, to_mask
from integration_hub.mapping.spool import Spool

ROWS_PER_CHUNK = 50_000


def number(parents: Indexes, keys: list[Values]) -> Indexes:
    """Each row's group, numbered in order of first appearance."""
    groups = parents
    for key in keys:
        encoded = key.to_arrow().dictionary_encode(null_encoding="encode")
        if groups.any():
            encoded = pa.array(
                groups * len(encoded.dictionary) + encoded.indices.to_numpy()
            ).dictionary_encode()
        groups = encoded.indices.to_numpy().astype(np.int64)
    return groups


def merge(rows: Rows, groups: Indexes) -> tuple[Rows, Rows, Indexes]:
    """A row for each group; the rows that were written differently from theirs; and the groups of those.

    An empty cell says nothing, since many exports fill in the header's columns on the first row only.
    """
    firsts = np.flatnonzero(np.diff(np.maximum.accumulate(groups), prepend=-1))
    leaders = pa.array(firsts[groups])
    columns: dict[Source, Column] = {}
    donors: dict[Source, tuple[Indexes, np.ndarray]] = {}
    differs = np.zeros(len(rows), bool)
    for source, column in rows.columns.items():
        if column.faults is None and column.text.equals(column.text.take(leaders)):
            columns[source], donors[source] = column.take(firsts), (firsts, np.zeros(len(rows), bool))
            continue
        filled = has_text(column.text) & ~to_mask(pc.utf8_is_space(column.text))
        if column.faults is not None:
            filled |= to_mask(column.faults.is_valid())
            differs |= to_mask(column.faults.is_valid())
        donor = firsts
        if not filled[firsts].all():
            donor = np.full(len(firsts), len(rows))
            np.minimum.at(donor, groups[filled], np.flatnonzero(filled))
            donor = np.where(donor < len(rows), donor, firsts)
        columns[source] = column.take(donor)
        donors[source] = donor, filled
        differs |= filled & to_mask(pc.not_equal(column.text, columns[source].text.take(groups)))
    faults: dict[int, list[Fault]] = {}
    for row, found in rows.faults.items():
        faults.setdefault(int(groups[row]), []).extend(found)
    children = {name: child.reparent(groups) for name, child in rows.children.items()}
    merged = Rows(rows.parents[firsts], rows.marks[firsts], rows.locator, columns, children, faults)
    odd = np.flatnonzero(differs)
    rivals = {
        source: rows.columns[source].take(np.where(filled[odd], odd, donor[groups[odd]]))
        for source, (donor, filled) in donors.items()
    }
    return merged, Rows(rows.parents[odd], rows.marks[odd], rows.locator, rivals), groups[odd]


def regroup(chunks: Iterator[Rows], keys: Callable[[Rows], tuple[Rows, list[Values]]]) -> Iterator[Rows]:
    """Deals a large payload's rows into new chunks, by way of the disk, so that no group spans two."""
    with Spool() as spool:
        tickets: list[int] = []
        distinct, counts, seen = [], [], 0
        for chunk in chunks:
            if chunk.faults:
                yield chunk
                return
            if not tickets:
                file = _portable(chunk, np.zeros(1, np.int64))
            rows, values = keys(chunk)
            rows = _portable(rows, np.arange(seen, seen + len(rows)))
            seen += len(rows)
            encoded = _joined(values).dictionary_encode()
            codes = encoded.indices.to_numpy()
            tickets.append(spool.put((rows, codes)))
            distinct.append(spool.put(encoded.dictionary))
            counts.append(np.bincount(codes).astype(np.int32))
        if not seen:
            yield file.with_documents(rows)
            return
        targets = _targets([spool.get(ticket) for ticket in distinct], counts)
        pieces: dict[int, list[Callable[[], Rows]]] = {}
        for ticket, target_of in zip(tickets, targets, strict=True):
            wanted = np.unique(target_of).tolist()
            # Rows that are mostly in order are not worth writing again.
            scattered = spool.get(ticket) if len(wanted) > 3 else None
            for target in wanted:
                if scattered:
                    # Joining makes a copy, where a slice would drag the whole chunk along.
                    share = Rows.concat([_share(scattered, target_of, target)])
                    piece = partial(spool.get, spool.put(share))
                else:
                    piece = partial(_stored_share, spool, ticket, target_of, target)
                pieces.setdefault(target, []).append(piece)
        gathered = (Rows.concat([piece() for piece in pieces[target]]) for target in sorted(pieces))
        yield from map(file.with_documents, ahead(gathered))


def _joined(keys: list[Values]) -> pa.Array:
    parts = [k.to_arrow().cast(pa.string()) if k.type == "decimal" else k.to_column().text for k in keys]
    if len(parts) == 1:
        return parts[0].fill_null("")
    return pc.binary_join_element_wise(*parts, "\0", null_handling="replace")


def _targets(distinct: list[pa.Array], counts: list[Any]) -> list[Any]:
    """For each old chunk, the new chunk of each of its keys."""
    bounds = np.cumsum([len(keys) for keys in distinct])[:-1]
    encoded = pa.chunked_array(distinct, pa.string()).dictionary_encode()
    groups = np.concatenate([part.indices.to_numpy() for part in encoded.chunks])
    del encoded
    distinct.clear()
    sizes = np.bincount(groups, np.concatenate(counts))
    if sizes.max() > MAX_RECORDS:
        raise PayloadError("", f"one document has more than {MAX_RECORDS:,} records")
    return np.split((np.cumsum(sizes) // ROWS_PER_CHUNK).astype(np.int32)[groups], bounds)


def _share(stored: tuple[Rows, Any], target_of: Any, target: int) -> Rows:
    rows, codes = stored
    return rows.take(np.flatnonzero(target_of[codes] == target))


def _stored_share(spool: Spool, ticket: int, target_of: Any, target: int) -> Rows:
    return _share(spool.get(ticket), target_of, target)


class _Numbered:
    def place(self, mark: int, source: Source | None) -> str:
        return f"record {mark + 1}" + (f", {source.path}" if source else "")

    def holds(self, mark: int, source: Source | None) -> str:
        return ""


def _portable(rows: Rows, numbers: Indexes) -> Rows:
    """Trees locate a row through parsed nodes, which do not outlive their chunk."""
    if getattr(rows.locator, "portable", False):
        return rows
    children = {n: _portable(c, numbers[c.parents]) for n, c in rows.children.items() if n != DOCUMENTS}
    return replace(rows, marks=numbers, locator=_Numbered(), children=children)
