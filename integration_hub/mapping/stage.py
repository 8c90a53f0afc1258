"""Runs one mapping over chunks. A payload that is bad as a whole gives no documents, however large it is."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from decimal import Decimal
from pathlib import Path

import numpy as np

from integration_hub.config.mapping import Mapping
from integration_hub.config.mapping.formulas import Total
from integration_hub.config.mapping.levels import DOCUMENTS
from integration_hub.mapping.batch import Batch, Problem
from integration_hub.mapping.fields.amounts import Amounts
from integration_hub.mapping.fields.values import Values
from integration_hub.mapping.grouping import regroup
from integration_hub.mapping.rows import Rows
from integration_hub.mapping.spool import Spool
from integration_hub.mapping.table import Plan, Properties, Table, checked_inputs, failed_checks

MAX_DETAILS = 1000  # Bad values listed for a large payload that failed as a whole.


class Stage:
    def __init__(self, mapping: Mapping, time_zone: str | None, definitions: Path) -> None:
        self.mapping = mapping
        # The stage before has already decided whether no documents are too few.
        passes_on = mapping.format.type == "staged" and not (mapping.each or mapping.when)
        self._allow_empty = mapping.allow_empty or passes_on
        self._plan = Plan.of(mapping, time_zone, definitions)

    def whole(self, chunk: Rows, payloads: Sequence[int], properties: Sequence[Properties] = ()) -> Batch:
        """Maps a chunk that holds all of each of its payloads."""
        file = self._convert(chunk, properties)
        failures = self._failures(file, payloads)
        failed = {problem.payload for problem in failures}
        matched = set(file.children[DOCUMENTS].matched.tolist())
        for row, payload in enumerate(payloads):
            if row not in matched and payload not in failed and not self._allow_empty:
                failures.append(self._nothing(chunk, row, payload))
                failed.add(payload)
        for row, value, reason in failed_checks(self.mapping.file, file.amounts, len(file)):
            if payloads[row] not in failed:
                failures.append(Problem(payloads[row], None, "", value, reason))
        batch = self._batch(file, payloads, failures)
        file.release()
        return batch

    def streamed(
        self, chunks: Iterator[Rows], payload: int, properties: Sequence[Properties] = ()
    ) -> Iterator[Batch]:
        """Maps one large payload. Batches wait on disk until its end has shown that it is sound."""
        if self.mapping.group_by:
            chunks = regroup(chunks, lambda chunk: self._keys(chunk, properties))
        amounts = dict.fromkeys(checked_inputs(self.mapping.file), Amounts.constant(Decimal(0), 1))
        failures: list[Problem] = []
        details: list[Problem] = []
        tickets: list[int] = []
        count, nothing, matched = 0, None, self._allow_empty
        with Spool() as spool:
            for chunk in chunks:
                file = self._convert(chunk, properties, count)
                if failures := self._failures(file, [payload]):
                    break
                matched = matched or len(file.children[DOCUMENTS].matched) > 0
                if not matched and not nothing:
                    nothing = self._nothing(chunk, 0, payload)
                for used, before in amounts.items():
                    amount = file.amounts(used)
                    amounts[used] = before + amount if isinstance(used, Total) else amount
                batch = self._batch(file, [payload], [])
                file.release()
                details += batch.problems[: MAX_DETAILS - len(details)]
                count += len(batch)
                if len(batch) or not tickets:
                    tickets.append(spool.put(batch))
            if not failures and not matched and nothing:
                failures = [nothing]
            failures = failures or [
                Problem(payload, None, "", value, reason)
                for _, value, reason in failed_checks(self.mapping.file, amounts.__getitem__, 1)
            ]
            if failures:
                raise UnsoundError(failures + [replace(problem, position=None) for problem in details])
            for ticket in tickets:
                yield spool.get(ticket)

    def _keys(self, chunk: Rows, properties: Sequence[Properties]) -> tuple[Rows, list[Values]]:
        documents = Table(
            self._plan.children[DOCUMENTS],
            chunk.children[DOCUMENTS],
            Table(self._plan, chunk, properties=properties),
        )
        return documents.rows, documents.keys()

    def _convert(self, chunk: Rows, properties: Sequence[Properties], position_offset: int = 0) -> Table:
        file = Table(self._plan, chunk, properties=properties).build()
        file.children[DOCUMENTS].position_offset = position_offset
        for table in file.tables():
            table.convert()
        for table in file.children[DOCUMENTS].tables():
            table.check()
        return file

    def _failures(self, file: Table, payloads: Sequence[int]) -> list[Problem]:
        # A payload that could not be read lacks every value, which is no news.
        unread = {(row, fault) for row, faults in file.rows.faults.items() for fault in faults}
        return [
            Problem.of(payloads[row], None, fault, unreadable=row in file.rows.faults)
            for row, fault in file.findings
            if row not in file.rows.faults or (row, fault) in unread
        ]

    def _nothing(self, chunk: Rows, row: int, payload: int) -> Problem:
        mapping = self.mapping
        if mapping.when and (not mapping.each or row in chunk.children[DOCUMENTS].parents):
            reason = "no record meets the mapping's when"
        else:
            reason = f"each: {mapping.each} matches nothing" if mapping.each else "there are no rows"
        return Problem(payload, None, "", None, reason + chunk.locator.holds(int(chunk.marks[row]), None))

    def _batch(self, file: Table, payloads: Sequence[int], failures: list[Problem]) -> Batch:
        documents = file.children[DOCUMENTS]
        parents = documents.rows.parents
        owners = np.array(payloads, np.int64)[parents]
        positions = documents.compute_positions()
        failed = {problem.payload for problem in failures}
        found = sorted(
            (
                pair
                for table in documents.tables()
                for pair in zip(*table.findings_in(documents), strict=True)
            ),
            key=lambda pair: pair[0],
        )
        problems = list(failures)
        for row, (_, fault) in found:
            payload = int(owners[row])
            problems.append(Problem.of(payload, None if payload in failed else int(positions[row]), fault))
        problems = (
            sorted(dict.fromkeys(problems), key=lambda problem: problem.payload) if failed else problems
        )
        keep = ~np.isin(owners, list(failed)) if failed else None
        return Batch(documents.typed(keep, owners), positions if keep is None else positions[keep], problems)


class UnsoundError(Exception):
    """A large payload turned out to be bad as a whole."""

    def __init__(self, problems: list[Problem]) -> None:
        self.problems = problems
