"""The rows of one level while they are filtered, grouped, converted and checked."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from decimal import Decimal
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from integration_hub.config.mapping import Condition, Level, Mapping
from integration_hub.config.mapping.conditions import MESSAGE, is_of_message
from integration_hub.config.mapping.fields import Source
from integration_hub.config.mapping.formats import Records
from integration_hub.config.mapping.formulas import Total, get_comparison, inputs, sides
from integration_hub.config.mapping.levels import DOCUMENTS, Child
from integration_hub.mapping import grouping
from integration_hub.mapping.batch import Typed
from integration_hub.mapping.fields import arithmetic
from integration_hub.mapping.fields.amounts import Amounts
from integration_hub.mapping.fields.conditions import holds
from integration_hub.mapping.fields.pipeline import REQUIRED, Pipeline, notation_of
from integration_hub.mapping.fields.values import Reasons, Values
from integration_hub.mapping.rows import Column, Fault, Indexes, Mask, Rows, texts, to_mask, true_rows


class Finding(NamedTuple):
    row: int
    fault: Fault


@dataclass(frozen=True)
class Plan:
    """A level with its look-ups and functions loaded."""

    mapping: Mapping
    level: Level
    pipelines: dict[str, Pipeline]
    children: dict[str, Plan]

    @classmethod
    def of(cls, mapping: Mapping, time_zone: str | None, definitions: Path) -> Plan:
        def plan(level: Level, children: dict[str, Any]) -> Plan:
            pipelines = {
                name: Pipeline(f, mapping, time_zone, definitions) for name, f in level.fields.items()
            }
            return cls(mapping, level, pipelines, {name: plan(c, c.children) for name, c in children.items()})

        return plan(mapping.file, {DOCUMENTS: mapping})


Properties = dict[str, str | None]


class Table:
    """Works out each field when it is first needed, so that parents and children can use each other's."""

    def __init__(
        self, plan: Plan, rows: Rows, parent: Table | None = None, properties: Sequence[Properties] = ()
    ) -> None:
        """`properties` are those of each payload's message, and are given to the top table."""
        self.properties = properties
        self.plan = plan
        self.rows = rows
        self.parent = parent
        self.children: dict[str, Table] = {}
        self.findings = [Finding(row, fault) for row, faults in rows.faults.items() for fault in faults]
        # The parents that had a row of this level, before any was skipped.
        self.matched = rows.parents
        # For the documents of a streamed payload: the number of documents in its earlier chunks.
        self.position_offset = 0
        self._values: dict[str, Values] = {}

    def __len__(self) -> int:
        return len(self.rows)

    def build(self) -> Table:
        for name, plan in self.plan.children.items():
            table = Table(plan, self.rows.children[name], self).chosen()
            self.children[name] = (table._grouped() if plan.level.group_by else table).build()
            if isinstance(plan.level, Child) and plan.level.required:
                self._require_rows(name)
        return self

    def _require_rows(self, name: str) -> None:
        child = self.children[name]
        source = Source(child.plan.level.each or ".")
        for row in true_rows(np.bincount(child.rows.parents, minlength=len(self)) == 0):
            # A fault of the row itself already names the cause.
            if row not in self.rows.faults:
                reason = "at least one row is required" + self.rows.locator.holds(
                    self.rows.marks[row], source
                )
                self.findings.append(Finding(row, Fault(self.place(row), None, reason, name)))

    def chosen(self) -> Table:
        """Without the rows that `when` and `skip` leave out. A row in doubt stays, to be reported."""
        level, rows = self.plan.level, self.rows
        # In a list of records, `when` has already decided which record is whose.
        when = level.when
        if when and isinstance(self.plan.mapping.format, Records) and not when.reads_message:
            when = None
        if not (when or level.skip):
            return self
        bad: Reasons = {}
        wanted = self._holds(when, bad) if when else np.ones(len(rows), bool)
        keep = wanted & ~self._holds(level.skip, bad) if level.skip else wanted
        doubts = {row: [Fault(self.place(row), None, f"when or skip: {why}")] for row, why in bad.items()}
        rows = replace(rows, faults=doubts | rows.faults)
        held = [*doubts, *(row for row, faults in rows.faults.items() if not all(f.by_look for f in faults))]
        keep[held] = wanted[held] = True
        table = Table(self.plan, rows.take(np.flatnonzero(keep)), self.parent)
        table.matched = rows.parents[wanted]
        return table

    def _holds(self, condition: Condition, bad: Reasons) -> Mask:
        notation = notation_of(self.plan.mapping)
        return holds(condition, lambda test: self.column(Source(test.from_ or "")), notation, bad)

    def keys(self) -> list[Values]:
        return [self.value(name) for name in self.plan.level.group_by]

    def _grouped(self) -> Table:
        assert self.parent is not None
        keys = self.keys()
        # Any group might be the one that such a row is missing from, so it spoils their parent.
        lost = [x for x in self.findings if x.fault.shifted or x.fault.field in self.plan.level.group_by]
        known = {finding.row for finding in lost}
        for row in true_rows(np.logical_and.reduce([to_mask(key.array.is_null()) for key in keys])):
            if row not in known:
                reason = f"has no {' or '.join(self.plan.level.group_by)} to group it by"
                lost.append(Finding(row, Fault(self.place(row), None, reason)))
        self.parent.findings += [x._replace(row=int(self.rows.parents[x.row])) for x in lost]
        groups = grouping.number(self.rows.parents, keys)
        merged, rivals, rival_groups = grouping.merge(self.rows, groups)
        table = Table(self.plan, merged, self.parent)
        table.matched = self.matched
        if len(rivals):
            table._compare(Table(self.plan, rivals, self.parent), rival_groups)
        return table

    def _compare(self, rivals: Table, groups: Indexes) -> None:
        """Rows of a group that were written differently may still mean the same, as 5 and 5.0 do."""
        for name in self.plan.level.fields:
            if self._depends_on_grouping(name):
                continue
            ours, theirs = self.value(name).take(groups), rivals.value(name)
            for row, (one, other) in enumerate(zip(ours.to_python(), theirs.to_python(), strict=True)):
                if one != other and one is not None and other is not None:
                    reason = f"disagrees with {self.place(groups[row], name)}, which has the same group_by"
                    shown = theirs.to_column().text[row].as_py() if theirs.type == "text" else str(other)
                    rivals.findings.append(Finding(row, Fault(rivals.place(row, name), shown, reason, name)))
        known = {(x.row, x.fault.field, x.fault.value) for x in self.findings}
        moved = (x._replace(row=int(groups[x.row])) for x in rivals.findings)
        self.findings += [x for x in moved if (x.row, x.fault.field, x.fault.value) not in known]

    def _depends_on_grouping(self, name: str) -> bool:
        field = self.plan.level.fields[name]
        return field.reads_position or any(
            isinstance(used, Total) or self._owner(used, name)._depends_on_grouping(used)
            for _, used in field.inputs()
        )

    def compute_positions(self) -> Indexes:
        """The number of each row within its parent, from 1."""
        parents = self.rows.parents
        return np.arange(len(parents)) - np.searchsorted(parents, parents) + self.position_offset + 1

    def column(self, source: Source) -> Column:
        if not is_of_message(source.path):
            return self.rows.columns[source]
        if self.parent:
            return self.parent.column(source).take(self.rows.parents)
        name = source.path.removeprefix(MESSAGE)
        return Column(pa.array([each.get(name) for each in self.properties or [{}] * len(self)], pa.string()))

    def _owner(self, name: str, user: str | None) -> Table:
        if name in self.plan.pipelines and name != user:
            return self
        assert self.parent is not None
        return self.parent._owner(name, None)

    def visible(self, name: str, user: str | None) -> Values:
        """A field of this level, or the nearest one above repeated for each of these rows."""
        owner = self._owner(name, user)
        return self.value(name) if owner is self else owner.value(name).take(self.rows_in(owner))

    def rows_in(self, ancestor: Table) -> Indexes:
        if ancestor is self or self.parent is None:
            return np.arange(len(self))
        return self.parent.rows_in(ancestor)[self.rows.parents]

    def total(self, total: Total) -> list[Decimal]:
        table = self
        for name in total.children:
            table = table.children[name]
        owners = table.rows_in(self)
        if total.field is None:
            return list(map(Decimal, np.bincount(owners, minlength=len(self)).tolist()))
        return Amounts.of(table.value(total.field).array).totals(owners, len(self)).decimals()

    def amounts(self, name: str | Total, user: str | None = None) -> Amounts:
        if isinstance(name, Total):
            return Amounts.listed(self.total(name))
        return Amounts.of(self.visible(name, user).array)

    def value(self, name: str) -> Values:
        if name not in self._values:
            outcome = self.plan.pipelines[name].run(_Inputs(self, name))
            self._values[name] = outcome.values
            source = self._source(name)
            # A field made from a bad one is empty, and saying so would only bury the cause.
            explained = {finding.row for finding in self.findings} if outcome.bad and not source else ()
            for row, reason in outcome.bad.items():
                if reason == REQUIRED and row in explained:
                    continue
                if reason == REQUIRED and source and not is_of_message(source.path):
                    reason += self.rows.locator.holds(self.rows.marks[row], source)
                fault = Fault(self.place(row, name), outcome.written[row].as_py(), reason, name)
                self.findings.append(Finding(row, fault))
        return self._values[name]

    def _source(self, name: str) -> Source | None:
        field = self.plan.level.fields[name]
        return None if field.from_ is None or field.is_position(field.from_) else field.source(field.from_)

    def place(self, row: int, name: str | None = None) -> str:
        source = self._source(name) if name else None
        if source and is_of_message(source.path):
            return source.path
        return self.rows.locator.place(int(self.rows.marks[row]), source)

    def tables(self) -> Iterator[Table]:
        yield self
        for child in self.children.values():
            yield from child.tables()

    def release(self) -> None:
        """Parents and children refer to each other, and the collector cannot see how much Arrow holds."""
        for table in list(self.tables()):
            table.children.clear()

    def convert(self) -> None:
        for name in self.plan.pipelines:
            self.value(name)

    def check(self) -> None:
        """Checks the rows whose values are all good. The totals of the others mean nothing."""
        if self.plan.level.checks:
            spoilt = {row for table in self.tables() for row in table.findings_in(self)[0]}
            for row, value, reason in failed_checks(self.plan.level, self.amounts, len(self)):
                if row not in spoilt:
                    self.findings.append(Finding(row, Fault(self.place(row), value, reason)))

    def findings_in(self, ancestor: Table) -> tuple[list[int], list[Finding]]:
        """This level's findings, and the row of `ancestor` that each falls under."""
        if not self.findings:
            return [], []
        return self.rows_in(ancestor)[[finding.row for finding in self.findings]].tolist(), self.findings

    def typed(self, keep: Mask | None, parents: Indexes) -> Typed:
        """The finished rows, or just those in `keep`."""
        fields = {name: self.value(name) for name in self.plan.level.kept}
        if keep is None:
            return Typed(
                parents, fields, {n: c.typed(None, c.rows.parents) for n, c in self.children.items()}
            )
        rows, moved = np.flatnonzero(keep), np.cumsum(keep) - 1
        return Typed(
            parents[rows],
            {name: values.take(rows) for name, values in fields.items()},
            {n: c.typed(keep[c.rows.parents], moved[c.rows.parents]) for n, c in self.children.items()},
        )


@dataclass(frozen=True)
class _Inputs:
    table: Table
    user: str

    def __len__(self) -> int:
        return len(self.table)

    def column(self, source: Source) -> Column:
        if self.table.plan.level.fields[self.user].is_position(source.path):
            text = pa.array(self.table.compute_positions()).cast(pa.string())
            return Column(text, pa.repeat(True, len(text)))
        return self.table.column(source)

    def field(self, name: str) -> Values:
        return self.table.visible(name, self.user)

    def amounts(self, name: str | Total) -> Amounts:
        return self.table.amounts(name, self.user)


def checked_inputs(level: Level) -> set[str | Total]:
    return {used for check in level.checks for side in sides(check) for used in inputs(side)}


def failed_checks(
    level: Level, amounts: Callable[[str | Total], Amounts], size: int
) -> Iterator[tuple[int, str, str]]:
    """Each failure's row, its two sides, and the reason. A side without a value fails."""
    for check in level.checks:
        left, right = (arithmetic.evaluate(side, amounts, size, {}) for side in sides(check))
        difference = left - right
        if failed := true_rows(~difference.present | ~get_comparison(check)(difference.tops, 0)):
            shown = (texts(side.text().take(failed).fill_null("no value")) for side in (left, right))
            for row, one, other in zip(failed, *shown, strict=True):
                yield row, f"{one} against {other}", f"fails the check {check}"
