"""The three-way merge of an update: the partner's document against the base and the ERP's record. No I/O.

A value is written only if the partner changed it, and a line that the hub did not write stays. Without a
base, the ERP's record takes its place, so every difference is a change.
"""

import re
from collections.abc import Collection, Hashable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime
from decimal import Decimal
from typing import Any

import msgspec

from integration_hub.flows.imports.identity import compute_digest
from integration_hub.flows.imports.line_matching import Line, LineMatcher, find_numbering_columns
from integration_hub.flows.imports.plans import Change, ChangeType, describe_row, format_value
from integration_hub.flows.imports.reasons import ReasonCode
from integration_hub.flows.imports.targets.base import (
    ErpContent,
    ErpLine,
    LevelRules,
    LineEdit,
    MergeRules,
    PreparedDocument,
    Row,
)

_NUMBER = re.compile(r"-?\d+(\.\d+)?", re.ASCII)


class Base(msgspec.Struct, array_like=True):
    """The values that the hub last wrote, by column. It is stored, so a change needs a migration."""

    header: Row
    lines: dict[str, list[Row]]
    line_ids: dict[str, list[Any]] | None = None  # Parallel to `lines`, where the ERP's ids are known.
    lookups: dict[str, str] | None = None  # What each look-up found, by its field and the partner's value.


_BASE_ENCODER = msgspec.json.Encoder(decimal_format="number")
_JSON_DECODER = msgspec.json.Decoder(float_hook=Decimal)
_BASE_DECODER = msgspec.json.Decoder(Base, float_hook=Decimal)


def encode_base(
    document: PreparedDocument | Base,
    line_ids: dict[str, list[Any]] | None = None,
    lookups: dict[str, str] | None = None,
) -> str:
    return _BASE_ENCODER.encode((document.header, document.lines, line_ids, lookups)).decode()


def encode_next_base(
    document: PreparedDocument, difference: Difference, lookups: dict[str, str] | None
) -> str:
    """A child that a handler has omitted is not written, so it keeps its base."""
    previous = difference.base or Base({}, {})
    line_ids = (previous.line_ids or {}) | difference.line_ids
    return encode_base(Base(document.header, previous.lines | document.lines), line_ids, lookups)


def decode_base(text: str) -> Base:
    return _BASE_DECODER.decode(text)


@dataclass
class Difference:
    """What an update writes, and how that is shown."""

    base: Base | None = None
    filled_columns: tuple[str, ...] = ()
    header: Row = field(default_factory=dict)  # The columns to write. None empties one.
    line_edits: list[LineEdit] = field(default_factory=list)
    changes: list[Change] = field(default_factory=list)
    conflict: ReasonCode | None = None  # Why the update needs approval even under `on_change: update`.
    line_ids: dict[str, list[Any]] = field(default_factory=dict)  # For the next base.
    # The ERP's other lines, in children that gain one. An added and then edited line would be here.
    other_lines: list[str] = field(default_factory=list)

    @property
    def has_base(self) -> bool:
        return self.base is not None

    @property
    def digest(self) -> str:
        """Equal for two merges only if the ERP has taken none of the changes in between."""
        changes = [(change.type.value, change.column, change.before, change.after) for change in self.changes]
        return compute_digest([changes, sorted(self.other_lines)])

    @property
    def is_residual(self) -> bool:
        """True if no more differs than after a write: defaults in emptied columns, and letter case."""
        return all(
            change.type is ChangeType.CHANGED
            and (
                change.replaces_edit or not self.has_base
                if change.after is None
                else (change.before or "").casefold() == change.after.casefold()
            )
            for change in self.changes
            if change.type is not ChangeType.KEPT
        )


def merge_document(
    base: Base | None,
    document: PreparedDocument | Base,
    erp: ErpContent,
    rules: MergeRules,
    filled_columns: Collection[str] = (),
) -> Difference:
    """`filled_columns` are the header's columns that the hub wrote, and are used only without a base."""
    difference = Difference(base, tuple(filled_columns))
    if base:
        base_header = base.header
    else:
        columns = [name for name, value in document.header.items() if value is not None]
        base_header = {name: erp.header.get(name) for name in (*columns, *filled_columns)}
    merger = _LevelMerger(difference, rules.header, rules.empties_absent_columns)
    difference.header = merger.merge_values("", base_header, document.header, erp.header)
    for child, rows in document.lines.items():
        merger = _LevelMerger(difference, rules.children[child], rules.empties_absent_columns)
        if base:
            base_rows = base.lines.get(child, [])
            base_ids = (base.line_ids or {}).get(child) or [None] * len(base_rows)
            merger.merge_lines(child, base_rows, base_ids, rows, erp.lines[child])
        else:
            merger.replace_lines(child, rows, erp.lines[child])
    return difference


class _LevelMerger:
    """Adds the changes of the header, or of one child's lines, to a Difference."""

    def __init__(self, difference: Difference, rules: LevelRules, empties_absent_columns: bool) -> None:
        self._difference, self._rules = difference, rules
        self._empties_absent_columns = empties_absent_columns
        self._text_columns = sorted(set(rules.text_columns) - set(rules.key_columns))

    def merge_values(self, path: str, base: Row, incoming: Row, erp: Row, line: str | None = None) -> Row:
        """Return the columns that the partner changed and in which the ERP has another value."""
        updates = {}
        for column in incoming | base if self._empties_absent_columns else incoming:
            value = incoming.get(column)
            if column in self._rules.key_columns or column not in erp:
                continue
            old, new, current = (self._normalize(column, row.get(column)) for row in (base, incoming, erp))
            if new not in (old, current):
                updates[column] = value
                replaces_edit = self._difference.has_base and _fold(current) not in (_fold(old), None)
                before, after = format_value(erp[column]), format_value(value)
                change = Change(
                    ChangeType.CHANGED, f"{path}{column}", column, before, after, replaces_edit, line
                )
                self._difference.changes.append(change)
        return updates

    def merge_lines(
        self,
        child: str,
        base_rows: Sequence[Row],
        base_ids: Sequence[Any],
        rows: Sequence[Row],
        erp_lines: Sequence[ErpLine],
    ) -> None:
        mapped_columns = None if self._empties_absent_columns or not rows else set().union(*rows)
        base = [self._to_line(row, id_, mapped_columns) for row, id_ in zip(base_rows, base_ids, strict=True)]
        incoming = [self._to_line(row) for row in rows]
        current = [self._to_line(line.values, line.id) for line in erp_lines]
        located = self._locate_in_erp(base, current)
        fulfilled = {index for index, erp_index in located.pairs.items() if erp_lines[erp_index].is_fulfilled}
        edited = {
            index for index, erp_index in located.pairs.items() if _is_edited(base[index], current[erp_index])
        }
        text_columns = sorted(
            set(self._text_columns) - find_numbering_columns(self._text_columns, base, incoming)
        )
        versions = self._match_versions(incoming, base, text_columns, fulfilled)
        if versions.uncertain_right & (fulfilled | edited):
            self._set_conflict(ReasonCode.LINE_UNMATCHED)

        # Text that another line had means that the partner has moved lines to other keys.
        content_columns = [name for name in text_columns if name not in self._rules.line_key]
        base_texts = {tuple(map(line.values.get, content_columns)) for line in base}
        ids: list[Any] = [None] * len(rows)
        removed, added = list(versions.unpaired_right), list(versions.unpaired_left)
        for index, base_index in sorted(versions.pairs.items()):
            old, new, erp_index = base[base_index], incoming[index], located.pairs.get(base_index)
            ids[index] = old.id if erp_index is None else current[erp_index].id
            if (old.values, old.nested) == (new.values, new.nested):
                continue
            new_text = tuple(map(new.values.get, content_columns))
            has_new_text = new_text != tuple(map(old.values.get, content_columns))
            if erp_index is None or old.nested != new.nested:
                added.append(index)
                removed.append(base_index)
                if erp_index is None:
                    self._set_conflict(ReasonCode.LINE_UNMATCHED)
            elif self._change_line(
                child, erp_index, erp_lines[erp_index], base_rows[base_index], rows[index]
            ):
                may_be_other_line = (
                    base_index in edited or index in versions.uncertain_left or new_text in base_texts
                )
                if base_index in fulfilled and (has_new_text or _is_reduced(old, new)):
                    self._set_conflict(ReasonCode.LINE_FULFILLED)
                elif base_index in located.uncertain_left or (has_new_text and may_be_other_line):
                    self._set_conflict(ReasonCode.LINE_UNMATCHED)

        # A line that the ERP already has, from a user or from an unconfirmed write, is not added again.
        added.sort()
        existing = LineMatcher(
            [incoming[index] for index in added], current, excluded=set(located.pairs.values())
        )
        existing.pair_contained()
        for base_index in sorted(removed):
            erp_index = located.pairs.get(base_index)
            if erp_index is not None:
                self._remove_line(child, erp_index, erp_lines[erp_index], base_rows[base_index])
            # A line that is not found may be among the ERP's other lines, edited.
            is_surely_gone = not existing.unpaired_right or (
                self._rules.has_stable_ids and base[base_index].id
            )
            if base_index in located.uncertain_left or (erp_index is None and not is_surely_gone):
                self._set_conflict(ReasonCode.LINE_UNMATCHED)
        for added_index, index in enumerate(added):
            ids[index] = current[existing.pairs[added_index]].id if added_index in existing.pairs else None
        self._add_lines(child, [rows[added[index]] for index in existing.unpaired_left], existing)
        self._difference.line_ids[child] = ids

    def _add_lines(self, child: str, rows: Sequence[Row], existing: LineMatcher) -> None:
        """`existing` has these rows and the ERP's lines that the hub did not write, both unpaired."""
        for row in rows:
            self._add_line(child, row)
        if rows:
            other_lines = existing.unpaired_right.values()
            self._difference.other_lines += [repr(sorted(line.values.items())) for line in other_lines]
        if rows and self._rules.line_key:
            existing.pair_by_columns(self._rules.line_key)
            if len(existing.unpaired_left) < len(rows):
                self._set_conflict(ReasonCode.LINE_UNMATCHED)

    def replace_lines(self, child: str, rows: Sequence[Row], erp_lines: Sequence[ErpLine]) -> None:
        """Make the ERP's lines equal to the partner's, with as few edits as possible."""
        current = [self._to_line(line.values, line.id) for line in erp_lines]
        matcher = LineMatcher([self._to_line(row) for row in rows], current)
        matcher.pair_contained()
        matcher.pair_by_columns(self._rules.line_key or self._text_columns)
        ids: list[Any] = [None] * len(rows)
        for index, erp_index in sorted(matcher.pairs.items()):
            line, ids[index] = erp_lines[erp_index], current[erp_index].id
            base = {name: line.values.get(name) for name, value in rows[index].items() if value is not None}
            self._change_line(child, erp_index, line, base, rows[index])
        shown_columns = dict.fromkeys(name for row in rows for name in row)
        for erp_index in matcher.unpaired_right:
            self._remove_line(child, erp_index, erp_lines[erp_index], shown_columns)
        for index in matcher.unpaired_left:
            self._add_line(child, rows[index])
        self._difference.line_ids[child] = ids

    def _locate_in_erp(self, base: Sequence[Line], current: Sequence[Line]) -> LineMatcher:
        matcher, identifying = LineMatcher(base, current), self._rules.line_key or self._text_columns
        # An ERP reuses a line number after a deletion, so such an id counts only beside other evidence.
        matcher.pair_by_id(() if self._rules.has_stable_ids else identifying)
        matcher.pair_contained()
        matcher.pair_by_filled_columns(identifying)
        unpaired = set(matcher.unpaired_left)
        matcher.pair_by_unique_values(() if self._rules.line_key else self._text_columns)
        matcher.uncertain_left |= unpaired & matcher.pairs.keys()
        return matcher

    def _match_versions(
        self, incoming: Sequence[Line], base: Sequence[Line], text_columns: Sequence[str], fulfilled: set[int]
    ) -> LineMatcher:
        matcher = LineMatcher(incoming, base, avoided=fulfilled, is_ordered=True)
        matcher.pair_equal()
        matcher.pair_by_columns(self._rules.line_key or text_columns)
        matcher.pair_by_unique_values(() if self._rules.line_key else text_columns)
        return matcher

    def _change_line(self, child: str, index: int, line: ErpLine, base: Row, row: Row) -> bool:
        label = describe_row({name: line.values.get(name) for name in self._text_columns})
        label += ", shipped or invoiced" if line.is_fulfilled else ""
        if updates := self.merge_values(
            f"{child}[{index + 1}].", base, row, line.values, label.strip(", ") or None
        ):
            # Where text changes, an ERP may default the numbers again, as it does a new item's price.
            restated = {
                name: value
                for name, value in row.items()
                if value is not None
                and name not in self._rules.text_columns
                and not updates.keys().isdisjoint(self._text_columns)
                and self._normalize(name, value) == self._normalize(name, line.values.get(name))
            }
            self._difference.line_edits.append(LineEdit(child, line, updates, restated))
        return bool(updates)

    def _add_line(self, child: str, row: Row) -> None:
        self._difference.line_edits.append(LineEdit(child, None, row))
        description = describe_row(row, self._rules.key_columns)
        self._difference.changes.append(Change(ChangeType.ADDED, child, child, None, description))

    def _remove_line(self, child: str, index: int, line: ErpLine, base: Row) -> None:
        shown = {name: line.values[name] for name in base if name in line.values} or line.values
        replaces_edit = any(
            _fold(self._normalize(name, value)) != _fold(self._normalize(name, base[name]))
            for name, value in shown.items()
            if base.get(name) is not None
        )
        description = describe_row(shown, self._rules.key_columns)
        path = f"{child}[{index + 1}]"
        if line.is_fulfilled:  # It stays even on approval, or its goods would be missing from the order.
            self._difference.changes.append(Change(ChangeType.KEPT, path, child, description, None))
            self._set_conflict(ReasonCode.LINE_FULFILLED)
        else:
            self._difference.changes.append(
                Change(ChangeType.REMOVED, path, child, description, None, replaces_edit)
            )
            self._difference.line_edits.append(LineEdit(child, line, None))

    def _set_conflict(self, code: ReasonCode) -> None:
        if self._difference.conflict is not ReasonCode.LINE_FULFILLED:
            self._difference.conflict = code

    def _to_line(self, row: Row, line_id: Any = None, columns: Collection[str] | None = None) -> Line:
        values, nested = {}, {}
        for name, value in row.items():
            if type(value) is list:
                nested[name] = value
            elif (
                name not in self._rules.key_columns
                and (columns is None or name in columns)
                and (normalized := self._normalize(name, value)) is not None
            ):
                values[name] = normalized
        # A round trip through JSON gives the partner's rows the types that the base's have.
        digest = compute_digest(_reload(nested)) if any(nested.values()) else None
        return Line(values, line_id, digest)

    def _normalize(self, column: str, value: Any) -> Hashable:
        """Return a value that is equal for the partner's, the base's and the ERP's form of the same value."""
        if isinstance(value, str):
            text = value.rstrip(" ")  # A CHAR column pads its values.
            if text[:1] in ("{", "["):  # A JSON column reformats its values.
                with suppress(msgspec.DecodeError, RecursionError):
                    return compute_digest([_JSON_DECODER.decode(text)])
            is_number = column not in self._rules.text_columns and _NUMBER.fullmatch(text)
            return Decimal(text) if is_number else text or None
        if isinstance(value, float):
            return Decimal(repr(value))
        if value is None or isinstance(value, int | Decimal):
            return value
        if isinstance(value, datetime) and value.tzinfo:
            value = value.astimezone(UTC)
        return str(msgspec.to_builtins(value, enc_hook=str))


def _is_edited(written: Line, current: Line) -> bool:
    return any(_fold(current.values.get(name)) != _fold(value) for name, value in written.values.items())


def _is_reduced(old: Line, new: Line) -> bool:
    """Any number may be the quantity."""
    for name, before in old.values.items():
        after = new.values.get(name, 0)
        is_numeric = isinstance(before, int | Decimal) and isinstance(after, int | Decimal)
        if is_numeric and Decimal(str(after)).copy_abs() < Decimal(str(before)).copy_abs():
            return True
    return False


def _reload(value: Mapping[str, Any]) -> Any:
    return _JSON_DECODER.decode(_BASE_ENCODER.encode(value))


def _fold(value: Hashable) -> Hashable:
    return value.casefold() if isinstance(value, str) else value
