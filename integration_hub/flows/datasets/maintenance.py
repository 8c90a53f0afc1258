"""Work on a dataset's files that reads no rows from the ERP: compacting, vacuuming and renaming columns."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

import pyarrow as pa

from integration_hub.flows.datasets.children import ChildTable
from integration_hub.flows.datasets.former_table import find_former_table
from integration_hub.flows.datasets.naming import Naming, by_origin
from integration_hub.flows.datasets.state import State
from integration_hub.flows.datasets.tables import Tables
from integration_hub.project import Project
from integration_hub.storage.lake import DataFile
from integration_hub.storage.lake import files as lake_files
from integration_hub.storage.lake.files import Files, count
from integration_hub.storage.lake.staging import Staging
from integration_hub.storage.lake.table import Partition


@dataclass
class Tidied:
    files_before: int = 0
    files_after: int = 0
    vacuumed: int = 0


def compact(project: Project, dataset_id: str) -> Tidied:
    """Joins small files, and deletes those replaced before the retention. Takes one company at a time."""
    tables, tidied = Tables(project, dataset_id), Tidied()
    table, retention = tables.header, tables.dataset.retention
    with tables.named_in_errors():
        for company in sorted(table.companies()):
            with tables.locked(company):
                before = table.partition(company)
                children = tables.children(company)
                tidied.files_before += len(before.files)
                tidied.files_after += len(_compacted(tables, before, children))
                unfinished = Staging(table, before, "").load
                tables.check()
                tidied.vacuumed += table.vacuum(company, retention, unfinished.files if unfinished else ())
                tidied.vacuumed += sum(child.table.vacuum(company, retention) for child in children)
    return tidied


def _compacted(tables: Tables, before: Partition, children: Sequence[ChildTable]) -> Sequence[DataFile]:
    if not before.state or not (state := State.of(before)):
        return before.files
    files = list(_joined(tables.header.files(before.company), before.files))
    known = by_origin(before.schema)
    key = [known[name.casefold()] for name in state.shape.key]
    commits = [
        child.prepare(files, key) for child in children if child.before.state and child.can_follow(files)
    ]
    if len(files) < len(before.files):
        tables.header.commit(before, files, before.schema, before.state, tables.commit_lock())
    for commit in commits:
        commit(tables.commit_lock())
    return files


def _joined(store: Files, files: Sequence[DataFile]) -> Iterator[DataFile]:
    """Small files are joined in the order of their age, which keeps recent rows together."""
    groups: dict[pa.Schema, list[list[DataFile]]] = {}
    for file in files:
        # On disk a file takes about a quarter of its size in memory.
        if 2 * file.rows > lake_files.FILE_ROWS or 8 * file.size > lake_files.FILE_BYTES:
            yield file
            continue
        alike = groups.setdefault(store.schema(file), [[]])
        grown = [*alike[-1], file]
        if (
            count(grown) > lake_files.FILE_ROWS
            or 4 * sum(part.size for part in grown) > lake_files.FILE_BYTES
        ):
            alike.append([])
        alike[-1].append(file)
    for schema, alike in groups.items():
        for group in alike:
            rows = (store.read(file, schema) for file in group)
            yield group[0] if len(group) == 1 else store.write(pa.concat_tables(rows))


def drop_former_names(tables: Tables, company: str, stored: Iterable[str]) -> dict[str, int]:
    """Empties the partitions that hold `company` under a name that it had before. Returns their row counts.

    Every sum over the table would count that company twice.
    """
    dropped = {}
    for name in sorted(set(stored) - set(tables.companies)):
        with tables.locked(name), tables.named_in_errors(name):
            before = tables.header.partition(name)
            old, new = State.of(before), State.of(tables.header.partition(company))
            if not old or not new or (old.url, old.shape.company_id) != (new.url, new.shape.company_id):
                continue
            if tables.dataset.sql:
                from integration_hub.flows.datasets.sql_export import remove

                remove(tables, name)
            for child in tables.children(name):
                child.prepare([], [])(tables.commit_lock())
            # Last, so that the next load takes up whatever a failure left undone.
            tables.header.commit(before, [], before.schema, b"", tables.commit_lock())
            dropped[name] = count(before.files)
    return dropped


def rename_columns(project: Project, dataset_id: str) -> dict[str, str]:
    """Gives the stored columns the definition's names, with all loads kept out. Returns what changed."""
    tables = Tables(project, dataset_id)
    with tables.named_in_errors():
        if find_former_table(tables):  # Its field numbers mean other fields.
            return {}
    return apply_column_names(tables)


def apply_column_names(tables: Tables) -> dict[str, str]:
    table, naming = tables.header, Naming(tables.dataset)
    with tables.named_in_errors():
        stored, files = table.contents()
        if naming.renamed(stored).names == stored.names:
            return {}
        with tables.locked(*tables.companies, *files), tables.commit_lock():
            stored, files = table.contents()
            schema = naming.renamed(stored)
            changes = {old: new for old, new in zip(stored.names, schema.names, strict=True) if old != new}
            if changes:
                for company in files:
                    State.of(table.partition(company))  # Refuses a newer format.
                # Delta renames in place only under column mapping, which most readers refuse.
                renamed = {
                    company: [_renamed(table.files(company), file, changes) for file in own]
                    for company, own in files.items()
                }
                tables.check()
                table.replace(schema, renamed)
    return changes


def _renamed(store: Files, file: DataFile, changes: dict[str, str]) -> DataFile:
    rows = store.read(file, store.schema(file))
    return store.write(rows.rename_columns([changes.get(name, name) for name in rows.column_names]))
