"""Values in indexed JSON text, and the step from many objects to what they have under a key."""

import json
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from integration_hub.mapping.formats.json_index import ARRAY, NULL, OBJECT, STRING, Index, Scan
from integration_hub.mapping.formats.nodes import MAX_WRAPPERS, Found, other_cases
from integration_hub.mapping.rows import Indexes, Mask, texts, to_mask


def _all_members(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    members: dict[str, Any] = {}
    for key, value in pairs:
        members[key] = [members[key], value] if members.get(key, value) != value else value
    return members


# Numbers stay text, since Python refuses very long ones.
_DECODER = json.JSONDecoder(parse_int=str, parse_float=str, object_pairs_hook=_all_members)


@dataclass
class Members:
    # The rows that are objects, and how many members each has.
    objects: Indexes
    counts: Indexes
    keys: Indexes
    values: Indexes
    key_texts: pa.Array

    @cached_property
    def owners(self) -> Indexes:
        return np.repeat(self.objects, self.counts)

    @cached_property
    def coded(self) -> tuple[pa.Array, Indexes]:
        """The distinct keys, and for each member the index of its own."""
        encoded = self.key_texts.dictionary_encode()
        return encoded.dictionary, encoded.indices.to_numpy()

    def columns(self) -> dict[str, Indexes] | None:
        """The values by key, if all objects have the same keys in the same order, as most programs write."""
        width = int(self.counts.max(initial=0))
        if not width or self.counts.min() < width or self.key_texts[width:] != self.key_texts[:-width]:
            return None
        columns = dict(zip(texts(self.key_texts[:width]), self.values.reshape(-1, width).T, strict=True))
        return columns if len(columns) == width else None


class JsonNodes:
    def __init__(self, index: Index, values: Indexes) -> None:
        self.index, self.values = index, values

    @classmethod
    def root(cls, index: Index) -> JsonNodes:
        return cls(index, np.array([index.root]))

    @classmethod
    def of(cls, inside: bytes, kind: int) -> JsonNodes:
        """The array or object that has this valid text between its brackets."""
        return cls.root(Index(Scan(inside), len(inside), kind))

    def __len__(self) -> int:
        return len(self.values)

    def __getitem__(self, row: int) -> Any:
        """Decoded, to show what it holds."""
        return _DECODER.decode(self.index.written(self.values[row]).decode())

    def clear(self) -> None:
        self.values = self.values[:0]
        vars(self).pop("members", None)

    def take(self, rows: Indexes) -> JsonNodes:
        return JsonNodes(self.index, self.values[rows])

    def items(self) -> JsonNodes:
        """With each array replaced by its items, and without nulls."""
        return self._spread(self.values, np.arange(len(self)))[0]

    @cached_property
    def members(self) -> Members:
        objects = np.flatnonzero(self.index.kinds[self.values] == OBJECT)
        keys, values, counts = self.index.members(self.values[objects])
        return Members(objects, counts, keys, values, self.index.texts(keys))

    def children(self, names: list[str]) -> dict[str, Found]:
        members = self.members
        if "*" not in names and (columns := members.columns()):
            owners, none = members.objects, self.values[:0]
            return {
                name: self._matches(columns[name], owners) if name in columns else self._matches(none, none)
                for name in [*names, *other_cases(columns, names)]
            }
        distinct, codes = members.coded
        names = [*names, *other_cases(texts(distinct), names)]
        # Only the wanted keys get a number, which keeps it small enough for NumPy's fastest sort.
        wanted = pc.index_in(distinct, pa.array(names, pa.string())).fill_null(len(names)).to_numpy()
        codes = wanted.astype(np.min_scalar_type(len(names)))[codes]
        order = np.argsort(codes, kind="stable")
        bounds = np.searchsorted(codes[order], np.arange(len(names) + 1, dtype=codes.dtype)).tolist()
        return {
            name: self._all() if name == "*" else self._found(rows := order[start:end], members.owners[rows])
            for name, (start, end) in zip(names, pairwise(bounds), strict=True)
        }

    def find_ancestors(self, rows: Indexes, name: str, *, direct: bool) -> Indexes:
        """Those of `rows` that have the key `name` in a nested object, or if `direct`, in themselves too."""
        has_key, is_selected = np.zeros((2, len(self)), bool)
        is_selected[rows] = True
        nodes, origins = self, np.arange(len(self))
        for depth in range(MAX_WRAPPERS + 1):
            members = nodes.members
            origins = origins[members.owners]
            if depth or direct:
                has_key[origins[to_mask(pc.equal(members.key_texts, name))]] = True
            is_nested = (members.values >= self.index.root) & is_selected[origins]
            nodes, origins = self._spread(members.values[is_nested], origins[is_nested])
            if not nodes:
                break
        return rows[has_key[rows]]

    def _all(self) -> Found:
        distinct, codes = self.members.coded
        pairs = self.members.owners * len(distinct) + codes
        _, firsts, groups = np.unique(pairs, return_index=True, return_inverse=True)
        rows = np.argsort(firsts[groups], kind="stable")
        return self._found(rows, groups[rows])

    def _found(self, rows: Indexes, groups: Indexes) -> Found:
        """Members with the same key in the same object come together, and share a group."""
        if (again := groups[1:] == groups[:-1]).any():
            rows = rows[~self._echoes(self.members.values[rows], again)]
        return self._matches(self.members.values[rows], self.members.owners[rows])

    def _matches(self, values: Indexes, owners: Indexes) -> Found:
        nodes, owners = self._spread(np.ascontiguousarray(values), owners)
        one_each = len(owners) == len(self) and (owners[1:] > owners[:-1]).all()
        return Found(nodes, None if one_each else owners)

    def _echoes(self, values: Indexes, again: Mask) -> Mask:
        """A repeated key counts once for as long as it has the same plain value. Then each is a match."""
        index, same = self.index, np.zeros(len(values), bool)
        strings, plain = index.kinds[values] == STRING, values < index.root
        rows = np.flatnonzero(again & plain[1:] & plain[:-1] & (strings[1:] == strings[:-1]))
        same[rows + 1] = to_mask(pc.equal(index.texts(values[rows]), index.texts(values[rows + 1])))
        last_new = np.maximum.accumulate(np.where(same, 0, np.arange(len(values))))
        same &= np.concatenate([[True], ~again])[last_new]
        return same

    def _spread(self, values: Indexes, owners: Indexes) -> tuple[JsonNodes, Indexes]:
        while (arrays := (kinds := self.index.kinds[values]) == ARRAY).any():
            counts = np.ones(len(values), np.int64)
            items, counts[arrays] = self.index.items(values[arrays])
            values, owners = np.repeat(values, counts), np.repeat(owners, counts)
            values[np.repeat(arrays, counts)] = items
        if not (present := kinds != NULL).all():
            values, owners = values[present], owners[present]
        return JsonNodes(self.index, values), owners


def spread_numbered_objects(found: Found) -> Found:
    """Replaces each object that has only numbers as keys and objects as values by those values.

    PHP writes a list that way once an item has been removed from it.
    """
    index, values = found.nodes.index, found.nodes.values
    if not index.may_have_numbered_objects:
        return found
    rows = np.flatnonzero(index.kinds[values] == OBJECT)
    if not len(rows := rows[index.has_digit_key_first(values[rows])]):
        return found
    keys, items, item_counts = index.members(values[rows])
    is_item = to_mask(pc.ascii_is_decimal(index.texts(keys))) & np.isin(index.kinds[items], (OBJECT, NULL))
    item_owners = np.repeat(np.arange(len(rows)), item_counts)
    is_list = (item_counts > 0) & (np.bincount(item_owners[~is_item], minlength=len(rows)) == 0)
    counts, is_replaced = np.ones(len(values), np.int64), np.zeros(len(values), bool)
    counts[rows[is_list]], is_replaced[rows[is_list]] = item_counts[is_list], True
    values, owners = np.repeat(values, counts), np.repeat(found.indexes(), counts)
    values[np.repeat(is_replaced, counts)] = items[is_list[item_owners]]
    is_present = index.kinds[values] != NULL
    return Found(JsonNodes(index, values[is_present]), owners[is_present])
