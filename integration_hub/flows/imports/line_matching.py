"""Pairs the lines of two versions of a document. No I/O.

Each rule puts lines into buckets by a key, so matching takes linear time.
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Hashable, Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple


class Line(NamedTuple):
    values: Mapping[str, Hashable]  # Comparable, and without empty ones.
    id: Any = None  # The ERP's id, if known.
    nested: str | None = None  # A digest of the rows nested in it, which an API does not return.


class LineMatcher:
    """Pairs `left` and `right` lines one to one. Rules that are applied first take precedence.

    With `is_ordered`, both sides list their lines in the same order. Where a rule finds more `right` lines
    than it needs, those in `avoided` are paired last.
    """

    def __init__(
        self,
        left: Sequence[Line],
        right: Sequence[Line],
        *,
        excluded: Collection[int] = (),
        avoided: Collection[int] = (),
        is_ordered: bool = False,
    ) -> None:
        self.pairs: dict[int, int] = {}  # From an index in `left` to one in `right`.
        # The lines for which another pairing is as plausible.
        self.uncertain_left: set[int] = set()
        self.uncertain_right: set[int] = set()
        self._left, self._right, self._avoided, self._is_ordered = left, right, avoided, is_ordered
        self.unpaired_left = dict(enumerate(left))
        self.unpaired_right = {index: line for index, line in enumerate(right) if index not in excluded}

    def pair_by_id(self, columns: Sequence[str] = ()) -> None:
        """Pair lines with the same id that also agree in `columns`."""
        self._pair_equivalent(lambda line: None if line.id is None else (line.id, _project(line, columns)))

    def pair_equal(self) -> None:
        self._pair_equivalent(lambda line: (frozenset(line.values.items()), line.nested))

    def pair_contained(self) -> None:
        """Pair a left line with a right one that has all its values. The ERP fills the others."""
        for filled, lefts in self._group_by_filled_columns(None):
            self._pair_equivalent(partial(_project, columns=filled), lefts)

    def pair_by_filled_columns(self, columns: Sequence[str]) -> None:
        """Compare only those of `columns` in which the left line has a value."""
        for filled, lefts in self._group_by_filled_columns(columns):
            for bucket in self._build_buckets(partial(_project, columns=filled), lefts):
                self._pair_similar(*bucket)
            if not filled:
                self.uncertain_left.update(lefts)

    def pair_by_columns(self, columns: Sequence[str]) -> None:
        for bucket in self._build_buckets(partial(_project, columns=columns)):
            self._pair_similar(*bucket)

    def pair_by_unique_values(self, columns: Sequence[str]) -> None:
        """Pair lines that share a value in one of `columns` which no other line of either side has."""
        if self.unpaired_left and self.unpaired_right:
            self._pair_unique(range(len(self._left)), range(len(self._right)), columns)

    def _group_by_filled_columns(
        self, columns: Sequence[str] | None
    ) -> list[tuple[tuple[str, ...], list[int]]]:
        """The fullest lines come first. None stands for all columns."""
        groups: dict[tuple[str, ...], list[int]] = defaultdict(list)
        for index, line in self.unpaired_left.items():
            groups[
                tuple(sorted(line.values.keys() if columns is None else line.values.keys() & columns))
            ].append(index)
        return sorted(groups.items(), key=lambda group: -len(group[0]))

    def _build_buckets(
        self, get_key: Callable[[Line], Hashable], left_indexes: Sequence[int] | None = None
    ) -> list[tuple[list[int], list[int]]]:
        """Return the unpaired lines of both sides that share a key other than None."""
        buckets: dict[Hashable, tuple[list[int], list[int]]] = defaultdict(lambda: ([], []))
        for index in self.unpaired_left if left_indexes is None else left_indexes:
            buckets[get_key(self._left[index])][0].append(index)
        for index, line in self.unpaired_right.items() if buckets else ():
            buckets[get_key(line)][1].append(index)
        return [bucket for key, bucket in buckets.items() if key is not None and all(bucket)]

    def _pair_equivalent(
        self, get_key: Callable[[Line], Hashable], left_indexes: Sequence[int] | None = None
    ) -> None:
        """Lines with one key are interchangeable, so they are paired in order."""
        for lefts, rights in self._build_buckets(get_key, left_indexes):
            for pair in zip(lefts, rights, strict=False):
                self._add_pair(*pair)

    def _pair_similar(self, lefts: Sequence[int], rights: Sequence[int]) -> None:
        """Tell several lines of one bucket apart by their other values, such as a date, and else by order."""
        if len(lefts) > 1 or len(rights) > 1:
            self._pair_unique(
                lefts, rights, sorted({name for index in lefts for name in self._left[index].values})
            )
        lefts = [index for index in lefts if index in self.unpaired_left]
        rights = [index for index in rights if index in self.unpaired_right]
        if len(rights) > len(lefts):
            rights.sort(key=self._avoided.__contains__)
        if lefts and rights and (len(lefts) != len(rights) or (len(lefts) > 1 and not self._is_ordered)):
            self.uncertain_left.update(lefts)
            self.uncertain_right.update(rights)
        for pair in zip(lefts, rights, strict=False):
            self._add_pair(*pair)

    def _pair_unique(self, lefts: Sequence[int], rights: Sequence[int], columns: Sequence[str]) -> None:
        """Where columns suggest different pairs, the pair with the most equal values wins."""
        scores: dict[tuple[int, int], int] = {}
        for column in columns:
            unique_right = _index_unique_values(self._right, rights, column)
            for value, left in _index_unique_values(self._left, lefts, column).items():
                if (
                    left in self.unpaired_left
                    and (right := unique_right.get(value, -1)) in self.unpaired_right
                ):
                    scores[left, right] = len(
                        self._left[left].values.items() & self._right[right].values.items()
                    )
        left_scores: dict[int, int] = {}
        right_scores: dict[int, int] = {}
        for (left, right), score in sorted(scores.items(), key=lambda item: -item[1]):
            if left in self.unpaired_left and right in self.unpaired_right:
                self._add_pair(left, right)
                left_scores[left] = right_scores[right] = score
            elif score in (left_scores.get(left), right_scores.get(right)):
                self.uncertain_left.update({left, *(i for i in left_scores if self.pairs[i] == right)})
                self.uncertain_right.update({right, self.pairs.get(left, right)})

    def _add_pair(self, left: int, right: int) -> None:
        self.pairs[left] = right
        del self.unpaired_left[left], self.unpaired_right[right]


def find_numbering_columns(columns: Sequence[str], *versions: Sequence[Line]) -> set[str]:
    """Return the columns that count 1, 2, 3 or 10, 20, 30 in every version, and so identify no line."""

    def is_numbering(column: str, lines: Sequence[Line]) -> bool:
        texts = [str(line.values.get(column)) for line in lines]
        if not all(text.isascii() and text.isdigit() and len(text) < 10 for text in texts):
            return False
        return all(int(text) == number * int(texts[0]) for number, text in enumerate(texts, 1))

    has_several = any(len(lines) > 1 for lines in versions)
    return {
        column for column in columns if has_several and all(is_numbering(column, lines) for lines in versions)
    }


def _index_unique_values(lines: Sequence[Line], indexes: Sequence[int], column: str) -> dict[Hashable, int]:
    values = [_project(lines[index], [column])[0] for index in indexes]
    counts = Counter(values)
    return {
        value: index
        for index, value in zip(indexes, values, strict=True)
        if value is not None and counts[value] == 1
    }


def _project(line: Line, columns: Sequence[str]) -> tuple[Hashable, ...]:
    """Letter case is ignored, since ERPs convert codes to upper case."""
    values = map(line.values.get, columns)
    return tuple([value.casefold() if type(value) is str else value for value in values])
