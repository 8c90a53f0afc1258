"""Full, incremental, delete and reconciling loads. Each builds a draft, and commits it or nothing."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import closing, suppress
from dataclasses import dataclass
from datetime import datetime
from functools import partial
from itertools import chain

import msgspec
import pyarrow as pa
import pyarrow.compute as pc
from msgspec.structs import replace

from integration_hub.config.base import suggest
from integration_hub.config.dataset import Mode
from integration_hub.connectors.odata import ODataConnector
from integration_hub.errors import DataError, HubError, SetupError, TransientError
from integration_hub.flows.datasets.children import qualify_column
from integration_hub.flows.datasets.comparing import EVER, FEW, Differences, compare
from integration_hub.flows.datasets.draft import Draft
from integration_hub.flows.datasets.former_table import find_former_table
from integration_hub.flows.datasets.maintenance import apply_column_names, drop_former_names
from integration_hub.flows.datasets.naming import origin
from integration_hub.flows.datasets.source import Pages, Rows, Source
from integration_hub.flows.datasets.state import Comparison, Shape, State
from integration_hub.flows.datasets.tables import Tables
from integration_hub.flows.progress import PageProgress
from integration_hub.project import Project
from integration_hub.storage.lake.files import count, hidden
from integration_hub.storage.lake.staging import Staging
from integration_hub.storage.lake.table import Partition, with_company


@dataclass
class LoadResult:
    mode: str  # What was done: a mode, or "incremental and delete".
    rows: int  # Now in the company's partition.
    table_rows: int  # Now in all companies.
    read: int  # Whole rows fetched in this run. Keys fetched for a comparison do not count.
    written: int
    deleted: int
    watermark: datetime
    comparison: Comparison  # The latest, which may be an earlier load's.
    schema: pa.Schema
    location: str
    held: bool
    warnings: list[str]
    exported: int | None  # Rows written to the SQL export, if there is one.


def load(
    project: Project,
    dataset_id: str,
    company: str,
    mode: Mode | None = None,
    *,
    release: bool = False,
    progress: Callable[[str], None] | None = None,
) -> LoadResult:
    """Without a mode: full the first time, then incremental and delete.

    `release` is a person's say-so. It applies a result that would be held, or reloads under a changed key.
    """
    tables, progress = Tables(project, dataset_id), progress or (lambda _: None)
    if company not in tables.companies:
        hint = suggest(company, tables.companies)
        raise SetupError(
            f"Connection '{tables.dataset.connection}' has no enabled company '{company}'. {hint}"
        )
    project.connector(tables.dataset.connection, ODataConnector).refresh()  # It may have been upgraded.
    with tables.named_in_errors(company):
        former_table = find_former_table(tables)
        other_companies = [*tables.companies, *tables.header.companies()] if former_table else []
    if not former_table:
        for old, new in apply_column_names(tables).items():
            progress(f"Renamed the column {old} to {new}")
    with tables.locked(company, *other_companies), tables.named_in_errors(company):
        # Another company's load may have recreated the table while this one waited for the locks.
        work = _Load(tables, company, progress, former_table and find_former_table(tables))
        result = work.run(mode, release)
    if not result.held:
        for name, rows in drop_former_names(tables, company, work.companies).items():
            result.table_rows -= rows
            result.warnings.append(f"Removed the {rows:,} rows of {name}, a former name of this company.")
    return result


class _Load:
    def __init__(
        self, tables: Tables, company: str, progress: Callable[[str], None], former_table: str | None
    ) -> None:
        """With `former_table`, nothing stored is used, and the commit recreates the table."""
        self._tables = tables
        self._dataset = dataset = tables.dataset
        self._table = table = tables.header
        self._progress = progress
        self._former_table = former_table
        before = table.partition(company)
        if former_table:
            before = Partition(company, [], pa.schema([]), before.commits, None)
        self._before = before
        self._children = tables.children(company)
        self._last = State.of(before)
        erp = tables.project.connector(dataset.connection, ODataConnector)
        lines = {child.name: child.before.schema for child in self._children}
        self._source = source = Source(erp, dataset, company, before.schema, lines)
        self._shape = Shape.of(dataset, source)
        self._served = source.origins(source.columns.names)
        self._draft = Draft(table.files(company), before.files, source.identity, source.schema, before.schema)
        self._began: datetime | None = None  # By the source's clock.
        self._read = 0
        self._warnings: list[str] = []
        self.companies: list[str] = []  # Those with rows in the table, once the load has run.

    def run(self, mode: Mode | None, release: bool) -> LoadResult:
        last, draft, before = self._last, self._draft, self._before
        done = self._choose(mode, release)
        try:
            state = self._full() if last is None or done == "full" else self._amend(last, done)
            if not self._source.is_unchanged():
                raise TransientError(f"{self._dataset.entity} was edited during the load, which was dropped.")
            self._tables.check()
        except BaseException:
            # Whoever took over may have adopted the files of this full load.
            with suppress(HubError):
                self._tables.check()
                draft.tidy()
            raise
        held, exported = False, None
        if last and not release and self._is_suspicious(last):
            draft.tidy()
            self._warnings.append(
                f"Held: this load would leave {draft.rows:,} of {count(before.files):,} rows, so nothing was "
                f"changed. If that is right, run: {self._release_command}"
            )
            held, state = True, self._hold(last, state.comparison)
        else:
            draft.tidy(keep=draft.files)
            self._commit(state)
            exported = self._export()
        schema, files = self._table.contents()
        self.companies = list(files)
        return LoadResult(
            mode=done,
            rows=count(files.get(before.company, ())),
            table_rows=sum(map(count, files.values())),
            read=self._read,
            written=0 if held else draft.written,
            deleted=0 if held else draft.deleted,
            watermark=state.watermark,
            comparison=state.comparison,
            schema=with_company(schema),
            location=self._table.location,
            held=held,
            warnings=self._warnings,
            exported=exported,
        )

    def _commit(self, state: State) -> None:
        if self._former_table:
            self._recreate_table(state)
            return
        before, files, source = self._before, self._draft.files, self._source
        key = [source.columns.field(name) for name in source.identity.key]
        # Written first, so that the children's commits follow the header's at once.
        commits = [
            child.prepare(files, key, source.schema.field(hidden(child.name))) for child in self._children
        ]
        new_columns = set(source.columns.names) - set(before.schema.names)
        if state != self._last or set(files) != set(before.files) or new_columns:
            self._table.commit(
                before, files, source.columns, msgspec.json.encode(state), self._tables.commit_lock()
            )
        for commit in commits:
            commit(self._tables.commit_lock())

    def _recreate_table(self, state: State) -> None:
        if self._dataset.sql:
            from integration_hub.flows.datasets.sql_export import drop_copy

            drop_copy(self._tables)  # First, because nothing would repeat it after the commit.
        with self._tables.commit_lock():
            self._table.recreate(
                self._before, self._draft.files, self._source.columns, msgspec.json.encode(state)
            )
        self._warnings.append(
            f"{self._dataset.entity} no longer serves {self._former_table}, so the table was recreated"
            " with its new columns. Other companies have no rows until their next load."
        )

    def _hold(self, last: State, seen: Comparison) -> State:
        """Loads that compare no keys would go on as if all were well, so the check has to remember."""
        if self._dataset.deletes == "compare" or seen == last.comparison:
            return last
        before = self._before
        state = replace(last, comparison=replace(seen, surplus=self._draft.deleted))
        self._table.commit(
            before, before.files, before.schema, msgspec.json.encode(state), self._tables.commit_lock()
        )
        return state

    def _export(self) -> int | None:
        if not self._dataset.sql:
            return None
        from integration_hub.flows.datasets.sql_export import export

        self._progress(f"Updating the SQL table {self._dataset.sql.table}")
        return export(self._tables, self._before.company, self._source.identity.key, self._source.schema)

    @property
    def _release_command(self) -> str:
        return f"ihub load {self._tables.id} --company {self._before.company} --release"

    def _choose(self, mode: Mode | None, release: bool) -> str:
        dataset = self._dataset
        if mode == "delete" and dataset.deletes == "none":
            raise SetupError("there is no delete load, since deletes is none.")
        if not dataset.modified and mode not in (None, "full"):
            self._warnings.append(f"No modified stamp is named for {dataset.entity}, so every load is full.")
        if self._last is None:
            return "full"
        was, now = self._last.shape, self._shape
        changes = was.changes(now)
        if not release and {"key", "erp_key"} & set(changes):
            whose, old, new = (
                ("the", was.key, now.key) if "key" in changes else ("the ERP's", was.erp_key, now.erp_key)
            )
            raise SetupError(
                f"{whose} key has changed from [{', '.join(old)}] to [{', '.join(new)}], so nothing was "
                f"loaded. Check the definition's key. To reload under it, run: {self._release_command}"
            )
        if changes:
            self._progress(f"Loading in full, since the {' and '.join(changes).replace('_', ' ')} changed")
        if changes or not dataset.modified or mode == "full":
            return "full"
        if not all(child.can_follow(self._before.files) for child in self._children):
            self._progress("Loading in full, since another program rewrote the table without its lines")
            return "full"
        if new_columns := self._find_unfilled_columns(self._last):
            # An increment would leave them null in the rows that have not changed.
            self._progress(f"Loading in full, to fill the new columns {', '.join(new_columns)}")
            return "full"
        if self._last.url != self._source.url:
            # Most likely the same ERP at a new address, but it could be a copy that has gone its own way.
            self._progress("Reconciling, since the connection's url changed")
            return "reconcile"
        if release and not mode and dataset.deletes != "compare":
            return "reconcile"  # Only a comparison finds the held result again.
        return mode or ("incremental" if dataset.deletes == "none" else "incremental and delete")

    def _find_unfilled_columns(self, last: State) -> list[str]:
        filled = last.child_columns
        if filled is None:
            filled = tuple(
                qualify_column(child.name, origin(field))
                for child in self._children
                for field in child.before.schema
            )
        unfilled = last.unfilled(self._served)
        names = [field.name for field in self._source.columns if origin(field) in unfilled]
        return [*names, *(name for name in self._source.child_columns if name not in filled)]

    def _is_suspicious(self, last: State) -> bool:
        same_parameters = not {"entity", "table", "filter"} & set(last.shape.changes(self._shape))
        hub = self._tables.project.definitions.hub
        return same_parameters and hub.is_suspicious(self._draft.rows, count(self._before.files))

    def _full(self) -> State:
        source = self._source
        columns = [(origin(part), part.name, str(part.type)) for part in source.schema]
        revision = source.endpoint.revision if source.endpoint else None
        request = [self._shape, source.url, revision, self._dataset.settle, columns]
        staging = Staging(self._table, self._before, msgspec.json.encode(request).decode())
        self._tables.check()
        staging.recover()
        self._stage(staging)
        self._tables.check()
        staged = staging.finish()
        if replaced := self._draft.replace(staged.files):
            self._warnings.append(f"Rows left out for a newer one with the same business key: {replaced:,}.")
        if self._last:
            self._warn_of_vanished_columns(self._last)
        began, seen = staged.began, Comparison(staged.began, self._draft.rows)
        state = State(
            self._shape,
            source.url,
            began,
            began,
            seen,
            self._served,
            (),
            self._unsettled(began),
            source.child_columns,
        )
        if staged.commits != self._before.commits and self._dataset.modified:
            # Other loads ran while this one lay open, and its early pages must not undo them.
            state = self._amend(state, "reconcile")
            self._draft.written = self._draft.rows
        return state

    def _stage(self, staging: Staging) -> None:
        resume = staging.resume
        if resume:
            self._progress(f"Resuming the full load after {staging.rows:,} rows")
        try:
            with closing(self._source.everything(resume)) as pages:
                for page in pages:
                    self._tables.check()
                    staging.add(self._settled(page), page.served_at, page.resume)
                    self._read += len(page.table)
                    self._progress(PageProgress(f"Read {staging.rows:,} rows"))
        except SetupError, DataError:
            if not resume or staging.resume != resume:
                raise
            # The ERP may have forgotten the place, and then would refuse it on every run.
            self._progress("The full load cannot go on from there, and starts again")
            self._tables.check()
            staging.discard()
            self._stage(staging)

    def _amend(self, last: State, what: str) -> State:
        """Deletes are found before rows are read, so that none is newer than a row that it meets."""
        source, dataset = self._source, self._dataset
        self._warn_of_vanished_columns(last)
        since = min(last.watermark - dataset.overlap, last.behind or last.watermark)
        state, gone, found = replace(last, url=source.url), [], None
        if what != "incremental":
            state, deleted, found = self._deletes(state, since, thorough=what == "reconcile")
            gone.append(deleted)
        if what == "delete":
            self._draft.merge([], gone[0])
            return replace(state, behind=found.behind if found and found.behind else last.behind)
        repairs: Iterable[pa.Table] = ()
        if found and found.behind:
            self._progress(f"Repairing {found.late:,} rows that are older than the overlap")
            if found.wanted is None:
                since = found.behind
            else:
                repairs = source.among(found.wanted)
        start = None if since == EVER else since
        if dataset.filter and not found:
            # A row that has left the filter is in no page, yet must leave the table.
            changed = self._counted(source.changed_anywhere(start), "Read {:,} changed keys")
            gone.append(self._draft.keys_of(pa.concat_tables(page.table for page in changed)))
        pages = map(self._settled, self._counted(source.changed(start), "Read {:,} changed rows"))
        self._read += self._draft.merge(chain(repairs, pages), pa.concat_arrays(gone) if gone else None)
        assert self._began is not None, "a read gives at least one page"
        state = replace(state, child_columns=source.child_columns)
        return state.after_reading(self._served, self._began, self._unsettled(self._began))

    def _deletes(
        self, last: State, since: datetime, thorough: bool
    ) -> tuple[State, pa.Array, Differences | None]:
        source, identity, dataset = self._source, self._source.identity, self._dataset
        named = None
        if dataset.deletes == "feed":
            named, self._began = source.deleted(last.delete_watermark - dataset.overlap)
            if not thorough and len(named) <= FEW:
                # The ERP confirms each. An entry may be older than a row of that key, or be rolled back.
                keys = identity.keys(named).combine_chunks()
                for alive in source.among(named, whole=False):
                    keys = _without(keys, identity.keys(alive))
                return replace(last, delete_watermark=self._began), keys, None
        pages = self._counted(source.identities(self._draft.rows), "Compared {:,} keys")
        found = compare(identity, (page.table for page in pages), self._draft, partial(source.too_old, since))
        assert self._began is not None, "a read gives at least one page"
        unnoticed = found.gone if named is None else _without(found.gone, identity.keys(named))
        surplus = 0 if dataset.deletes == "compare" else len(unnoticed)
        comparison = Comparison(self._began, found.erp_rows, found.late, surplus)
        return replace(last, delete_watermark=self._began, comparison=comparison), found.gone, found

    def _settled(self, page: Rows) -> pa.Table:
        delay = self._dataset.settle
        return self._draft.settled(page.table, page.served_at - delay) if delay else page.table

    def _unsettled(self, began: datetime) -> datetime | None:
        """From where the next increment must read, to find the rows that were too young for this load."""
        return began - self._dataset.settle - self._dataset.overlap if self._dataset.settle else None

    def _warn_of_vanished_columns(self, last: State) -> None:
        names = {origin(field): field.name for field in self._before.schema}
        if vanished := ", ".join(names.get(name, name) for name in last.vanished(self._served)):
            self._warnings.append(
                f"Vanished columns: {vanished}. They are kept, and are null in rows loaded from now on."
            )

    def _counted(self, pages: Pages, message: str) -> Iterator[Rows]:
        rows = 0
        with closing(pages):
            for page in pages:
                self._began = self._began or page.served_at
                rows += len(page.table)
                self._progress(PageProgress(message.format(rows)))
                yield page


def _without(keys: pa.Array, others: pa.ChunkedArray) -> pa.Array:
    return keys.filter(pc.invert(pc.is_in(keys, others.combine_chunks())))
