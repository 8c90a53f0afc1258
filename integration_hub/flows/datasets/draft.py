"""The next version of a company's partition, built from files that no reader sees until the commit."""

from collections.abc import Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from datetime import datetime
from functools import cached_property
from itertools import batched

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from integration_hub.flows.datasets.change import Change
from integration_hub.flows.datasets.identity import Identity, hashes, joined, microseconds, places, repeated
from integration_hub.storage.lake.files import DataFile, Files, count, is_full

_THREADS = 2  # Each holds a whole file in memory.


class Draft:
    def __init__(
        self,
        store: Files,
        files: Sequence[DataFile],
        identity: Identity,
        served: pa.Schema,
        stored: pa.Schema,
    ) -> None:
        self.files = list(files)
        self.written = 0
        self.deleted = 0
        self._store = store
        self._identity = identity
        self._served = served
        # A column that the source no longer serves keeps its values in the rows that stay.
        self._all = pa.schema([*served, *(field for field in stored if field.name not in served.names)])
        self._identifying = pa.schema(map(served.field, identity.columns))
        self._new: list[DataFile] = []

    @property
    def rows(self) -> int:
        return count(self.files)

    def identities(self, file: DataFile) -> pa.Table:
        return self._store.read(file, self._identifying)

    def identities_at(self, positions: np.ndarray) -> pa.Table:
        return self._store.take(self.files, self._identifying, positions)

    def keys_of(self, rows: pa.Table) -> pa.Array:
        """The keys under which these rows of the ERP would be found here.

        A key other than the ERP's own need only be unique within the filter, so it may be another row's.
        """
        identity = self._identity
        if identity.has_own_key and len(rows):
            sought = joined(rows, identity.erp_key).combine_chunks()
            stored = map(self.identities, self.files)
            same = (part.filter(pc.is_in(joined(part, identity.erp_key), sought)) for part in stored)
            rows = pa.concat_tables([self._identifying.empty_table(), *same])
        return identity.keys(rows).combine_chunks()

    def settled(self, rows: pa.Table, by: datetime) -> pa.Table:
        """Without the rows that are stamped after `by` and are not stored yet."""
        young = self._identity.stamps(rows) > microseconds(by)
        if not young.any():
            return rows
        return rows.filter(~young | (places(hashes(self._identity.keys(rows)), self._stored_keys) >= 0))

    @cached_property
    def _stored_keys(self) -> np.ndarray:
        parts = (hashes(self._identity.keys(self.identities(file))) for file in self.files)
        return np.sort(np.concatenate([np.empty(0, np.int64), *parts]))

    def replace(self, files: Sequence[DataFile]) -> int:
        """Takes a full read in place of all rows. Returns how many lost to another of their business key."""
        self._new += files
        identity = self._identity
        keys, business_keys = [np.empty(0, np.int64)], [np.empty(0, np.int64)]
        for rows in map(self.identities, files):
            keys.append(hashes(identity.keys(rows)))
            if identity.business_key:
                business_keys.append(identity.rivalry(rows, keys[-1]))
        # Hashes only find the suspects. Their real values decide.
        new_keys = np.concatenate(keys)
        keys.clear()
        suspect = repeated(new_keys)
        if identity.business_key:
            suspect |= repeated(np.concatenate(business_keys))
        positions = np.flatnonzero(suspect)
        suspects = self._store.take(files, self._identifying, positions)
        winners = identity.winners(suspects)
        keep = np.ones(len(suspect), np.bool_)
        keep[positions[~winners]] = False
        new_keys.sort()
        for file in self.files:
            # Only for the count, which must not keep a full load from replacing a damaged file.
            with suppress(OSError):
                old_keys = hashes(identity.keys(self.identities(file)))
                self.deleted += int((places(old_keys, new_keys) < 0).sum())
        self.files = self._filtered(files, keep)
        self.written = self.rows
        return len(identity.keys(suspects).unique()) - int(winners.sum())

    def merge(self, pages: Iterable[pa.Table], gone: pa.Array | None = None) -> int:
        """Puts in the rows of `pages` that are new or differ, and takes out the keys in `gone`.

        `gone` must be known before the pages are read. A key that is in both is then alive.
        Returns the number of rows in `pages`.
        """
        files = self._stage(pages)
        rows = pa.concat_tables([self._identifying.empty_table(), *map(self.identities, files)])
        if self._identity.has_own_key:  # A row whose key was changed must not stay under the old one too.
            gone = pa.concat_arrays([self.keys_of(rows), *([] if gone is None else [gone])])
        change = Change(self._store, self._identity, self._served, files, rows, gone)
        if not len(change):
            return 0
        # Each look-up indexes all the changed keys anew, so a large change takes many files at a time.
        step = 1 + len(change) * len(self.files) // max(self.rows, 1)
        groups = list(batched(self.files, step))
        survivors: list[DataFile] = []
        keep = change.winners.copy()
        with ThreadPoolExecutor(_THREADS) as pool:
            # Newest first: those are likeliest to need rewriting, which then runs beside the search.
            for left, unchanged, deleted in pool.map(lambda group: self._clear(group, change), groups[::-1]):
                survivors[:0] = left
                keep[unchanged] = False
                self.deleted += deleted
        self.files = survivors + self._filtered(files, keep)
        self.written += int(keep.sum())
        return len(rows)

    def tidy(self, keep: Iterable[DataFile] = ()) -> None:
        """Deletes the files that this draft wrote, other than `keep`."""
        self._store.delete(set(self._new) - set(keep))

    def _stage(self, pages: Iterable[pa.Table]) -> list[DataFile]:
        files, waiting = [], []
        for page in filter(len, pages):
            waiting.append(page)
            if is_full(waiting):
                files.append(self._write(pa.concat_tables(waiting)))
                waiting = []
        return [*files, self._write(pa.concat_tables(waiting))] if waiting else files

    def _clear(self, files: Sequence[DataFile], change: Change) -> tuple[list[DataFile], np.ndarray, int]:
        """Takes replaced and deleted rows out of `files`.

        Returns what is left, the positions of incoming rows that are here already, and the number deleted.
        """
        searched = [file for file in files if change.may_touch(file)]
        left = [file for file in files if file not in searched]
        matches, deleted = change.search(searched)
        unchanged, start = [np.empty(0, np.int64)], 0
        for file in searched:
            own = matches[start : start + file.rows]
            keep = (own < 0) & ~deleted[start : start + file.rows]
            start += file.rows
            if not keep.all():
                stored = self._store.read(file, self._all)
                same = change.unchanged(stored, own)
                keep[same] = True
                unchanged.append(own[same])
            if keep.all():
                left.append(file)
            elif keep.any():
                stored = stored.filter(keep)  # Under the same name, which frees the whole one.
                left.append(self._write(stored))
        return left, np.concatenate(unchanged), int(deleted.sum())

    def _filtered(self, files: Sequence[DataFile], keep: np.ndarray) -> list[DataFile]:
        left, start = [], 0
        for file in files:
            own = keep[start : start + file.rows]
            start += file.rows
            if own.any():
                left.append(
                    file if own.all() else self._write(self._store.read(file, self._served).filter(own))
                )
        return left

    def _write(self, table: pa.Table) -> DataFile:
        file = self._store.write(table)
        self._new.append(file)
        return file
