"""What readers hand to the field pipeline: columns of text, for each level of a mapping."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import IO, Any, NamedTuple, Protocol

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from integration_hub.config.mapping.fields import Source
from integration_hub.config.mapping.levels import DOCUMENTS

Indexes = NDArray[np.int64]
Mask = NDArray[np.bool_]


_SEVERAL = "is one of {} matches. Narrow the source, map them as a child, or set several: first, last or join"


class Remedy(NamedTuple):
    """A setting of the format that solves a problem. A caller that has no format gives its own advice."""

    problem: str
    setting: str
    advice: str = ""  # What follows the setting's name.

    def __str__(self) -> str:
        return f"{self.problem}. Set {self.setting}{self.advice or ' in the format'}"


class Fault(NamedTuple):
    place: str
    value: str | None
    reason: str
    field: str | None = None
    # The row's cells may not be where they seem, so that not even its key can be trusted.
    shifted: bool = False
    # The row only looks like no document, which is no fault if `when` or `skip` leaves it out.
    by_look: bool = False
    is_remark: bool = False
    remedy: Remedy | None = None  # If `reason` ends in one.


class PayloadError(Exception):
    """The payload as a whole cannot be used."""

    def __init__(self, place: str, reason: str | Remedy, value: str | None = None) -> None:
        self.fault = Fault(place, value, str(reason), remedy=reason if isinstance(reason, Remedy) else None)


def to_mask(flags: pa.Array) -> Mask:
    mask: Mask = (flags.fill_null(False) if flags.null_count else flags).to_numpy(zero_copy_only=False)
    return mask


def has_text(text: pa.Array) -> Mask:
    lengths = pc.binary_length(text)
    mask: Mask = (lengths.fill_null(0) if lengths.null_count else lengths).to_numpy() > 0
    return mask


def texts(array: pa.Array) -> list[Any]:
    items: list[Any] = array.to_numpy(zero_copy_only=False).tolist()
    return items


def true_rows(mask: Mask) -> list[int]:
    rows: list[int] = np.flatnonzero(mask).tolist()
    return rows


def listing(names: Sequence[str], most: int = 40) -> str:
    return ", ".join(name[:200] for name in names[:most]) + (", ..." if len(names) > most else "")


@dataclass(frozen=True)
class Column:
    text: pa.Array
    # True where the payload typed the value itself, so that no marks or patterns apply to its text.
    native: pa.Array | None = None
    # Why a value cannot be used, such as several matches. Null where it can.
    faults: pa.Array | None = None

    @classmethod
    def of(cls, text: pa.Array, faults: dict[int, str], native: pa.Array | None = None) -> Column:
        reasons = pa.array([faults.get(row) for row in range(len(text))], pa.string()) if faults else None
        return cls(text, native, reasons)

    @classmethod
    def concat(cls, parts: Sequence[Column]) -> Column:
        def joined(arrays: list[pa.Array | None], kind: pa.DataType) -> pa.Array | None:
            if all(array is None for array in arrays):
                return None
            pairs = zip(arrays, parts, strict=True)
            return pa.concat_arrays([pa.nulls(len(p.text), kind) if a is None else a for a, p in pairs])

        return cls(
            pa.concat_arrays([part.text for part in parts]),
            joined([part.native for part in parts], pa.bool_()),
            joined([part.faults for part in parts], pa.string()),
        )

    def take(self, rows: Indexes) -> Column:
        """A negative index gives an empty value."""
        if (
            len(rows)
            and rows[0] >= 0
            and rows[-1] - rows[0] == len(rows) - 1
            and (rows[1:] > rows[:-1]).all()
        ):
            return self._each(lambda array: array.slice(rows[0], len(rows)))
        indexes = pa.array(rows, mask=absent if (absent := rows < 0).any() else None)
        return self._each(lambda array: array.take(indexes))

    def _each(self, change: Any) -> Column:
        return Column(*(None if a is None else change(a) for a in (self.text, self.native, self.faults)))

    def filled(self) -> Mask:
        """Where something was found, good or bad."""
        found = self.text.is_valid()
        return to_mask(found if self.faults is None else pc.or_(found, self.faults.is_valid()))

    def one_each(self, owners: Indexes | None, size: int, source: Source) -> Column:
        """From all that a source matched, and the row that each match is for, one value for each row."""
        if owners is None:
            return self
        if (owners[1:] > owners[:-1]).all():
            rows = np.full(size, -1)
            rows[owners] = np.arange(len(owners))
            return self.take(rows)
        counts = np.bincount(owners, minlength=size)
        ends = np.cumsum(counts)
        chosen = self.take(np.where(counts, ends - (1 if source.several == "last" else counts), -1))
        several = true_rows(counts > 1)
        if source.several == "error":
            return chosen.faulted({row: _SEVERAL.format(counts[row]) for row in several})
        if source.several != "join" or not several:
            return chosen
        parts, joined = texts(self.text), texts(chosen.text)
        for row in several:
            trimmed = (part.strip() for part in parts[ends[row] - counts[row] : ends[row]] if part)
            joined[row] = source.separator.join(filter(None, trimmed))
        reasons = [] if self.faults is None else texts(self.faults)
        faults = {int(owners[index]): reason for index, reason in enumerate(reasons) if reason}
        return Column.of(pa.array(joined, pa.string()), faults)

    def faulted(self, faults: dict[int, str]) -> Column:
        if not faults:
            return self
        known = {} if self.faults is None else dict(enumerate(self.faults.to_pylist()))
        return Column.of(self.text, known | faults, self.native)


class Locator(Protocol):
    """Words a row's place in the payload. Asked only about bad values, and before the next chunk is read."""

    def place(self, mark: int, source: Source | None) -> str: ...

    def holds(self, mark: int, source: Source | None) -> str:
        """If there is nothing at `source`, a sentence on what the row has instead."""


@dataclass(frozen=True)
class Rows:
    # For each row, its row in the level above. Never decreasing.
    parents: Indexes
    # For each row, whatever number lets the locator find it.
    marks: Indexes
    locator: Locator
    columns: dict[Source, Column]
    children: dict[str, Rows] = field(default_factory=dict)
    faults: dict[int, list[Fault]] = field(default_factory=dict)

    def __len__(self) -> int:
        return len(self.parents)

    def take(self, rows: Indexes) -> Rows:
        """These rows, none of them twice, with their children."""
        if len(rows) == len(self) and (np.diff(rows) == 1).all():
            return self
        moved = np.full(len(self), -1)
        moved[rows] = np.arange(len(rows))
        return Rows(
            self.parents[rows],
            self.marks[rows],
            self.locator,
            {source: column.take(rows) for source, column in self.columns.items()},
            {name: child.reparent(moved) for name, child in self.children.items()},
            {int(moved[row]): faults for row, faults in self.faults.items() if moved[row] >= 0},
        )

    def reparent(self, moved: Indexes) -> Rows:
        """Follows parents that moved, and drops the rows of those that moved to -1."""
        parents = moved[self.parents]
        rows = np.flatnonzero(parents >= 0)
        return replace(self, parents=parents).take(rows[np.argsort(parents[rows], kind="stable")])

    @classmethod
    def concat(cls, parts: Sequence[Rows]) -> Rows:
        starts = np.cumsum([0, *map(len, parts)]).tolist()
        placed = list(zip(starts, parts, strict=False))
        return cls(
            np.concatenate([part.parents for part in parts]),
            np.concatenate([part.marks for part in parts]),
            parts[0].locator,
            {key: Column.concat([part.columns[key] for part in parts]) for key in parts[0].columns},
            {
                name: cls.concat(
                    [replace(p.children[name], parents=p.children[name].parents + at) for at, p in placed]
                )
                for name in parts[0].children
            },
            {at + row: faults for at, part in placed for row, faults in part.faults.items()},
        )

    def with_documents(self, documents: Rows) -> Rows:
        return replace(self, children={DOCUMENTS: documents})


class Reader(Protocol):
    """Gives chunks: a row for each payload, whose children are the documents."""

    # Payloads share a chunk up to this many bytes, and a larger one is streamed.
    window: int

    def read(self, payloads: Sequence[bytes]) -> Rows:
        """A payload that cannot be read has a fault in its row."""

    def stream(self, file: IO[bytes]) -> Iterator[Rows]:
        """At least one chunk, or else PayloadError."""
