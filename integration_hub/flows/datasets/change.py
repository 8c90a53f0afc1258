"""The rows and deletes of one increment, and the search for the stored rows that they touch."""

import operator
from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from integration_hub.flows.datasets.identity import Identity
from integration_hub.storage.lake.files import DataFile, Files


class Change:
    """`rows` are the identities in `files`, which hold the incoming rows. A position counts through them."""

    def __init__(
        self,
        store: Files,
        identity: Identity,
        served: pa.Schema,
        files: Sequence[DataFile],
        rows: pa.Table,
        gone: pa.Array | None,
    ) -> None:
        self.winners = identity.winners(rows)
        self._store = store
        self._identity = identity
        self._served = served
        self._files = files
        self._stamps = identity.stamps(rows)
        self._positions = np.flatnonzero(self.winners)
        counting = rows.filter(self.winners)
        # A look-up finds a key's first place here, so one that counts is never taken for deleted.
        parts = [*identity.keys(counting).chunks, *identity.keys(rows.filter(~self.winners)).chunks]
        self._keys = pa.concat_arrays(
            [identity.keys(rows.slice(0, 0)).combine_chunks(), *parts, *([] if gone is None else [gone])]
        )
        self._business_keys = None
        # A file can be passed over when its statistics rule out all of these values.
        self._sought = {identity.key[0]: self._keys} if len(identity.key) == 1 else None
        if identity.business_key:
            self._business_keys = identity.business_keys(counting).drop_null().combine_chunks()
            if self._sought:
                self._sought.setdefault(identity.business_key[0], counting[identity.business_key[0]])

    def __len__(self) -> int:
        return len(self._keys)

    def may_touch(self, file: DataFile) -> bool:
        return self._sought is None or self._store.may_hold(file, self._sought)

    def search(self, files: Sequence[DataFile]) -> tuple[np.ndarray, np.ndarray]:
        """For each stored row, the position of the row with its key or -1, and whether it is deleted."""
        if not files:
            return np.empty(0, np.int64), np.empty(0, np.bool_)
        identity = self._identity
        schema = pa.schema(map(self._served.field, dict.fromkeys([*identity.key, *identity.business_key])))
        rows = pa.concat_tables(self._store.read(file, schema) for file in files)
        places = np.asarray(pc.index_in(identity.keys(rows), self._keys).fill_null(-1))
        deleted = places >= len(self._positions)
        replaced = (places >= 0) & ~deleted
        if self._business_keys is not None:
            deleted |= np.asarray(pc.is_in(identity.business_keys(rows), self._business_keys)) & ~replaced
        matches = np.full(len(rows), -1)
        matches[replaced] = self._positions[places[replaced]]
        return matches, deleted

    def unchanged(self, stored: pa.Table, matches: np.ndarray) -> np.ndarray:
        """The stored rows that equal their match. An equal stamp alone does not show that."""
        rows = np.flatnonzero(matches >= 0)
        rows = rows[self._identity.stamps(stored)[rows] == self._stamps[matches[rows]]]
        rows = rows[np.argsort(matches[rows])]
        new = self._store.take(self._files, self._served, matches[rows])
        same = np.ones(len(rows), np.bool_)
        for name in self._served.names if len(rows) else ():
            one, other = stored[name].take(rows), new[name]
            if one.type.num_fields:  # Arrow cannot compare a document's lines.
                same &= np.fromiter(
                    map(operator.eq, one.to_pylist(), other.to_pylist(), strict=True), np.bool_
                )
            else:
                if pa.types.is_floating(one.type):  # As text, NaN equals itself.
                    one, other = one.cast(pa.string()), other.cast(pa.string())
                same &= np.asarray(pc.coalesce(pc.equal(one, other), pc.and_(one.is_null(), other.is_null())))
        return np.asarray(rows[same])
