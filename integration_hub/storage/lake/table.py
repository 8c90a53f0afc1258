"""A Delta table, and the partition of one company with the state that was committed with it."""

import time
from collections.abc import Collection, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from datetime import timedelta
from typing import Any

import pyarrow as pa
from deltalake import CommitProperties, DeltaTable, Schema, Transaction
from deltalake.exceptions import TableNotFoundError
from deltalake.transaction import AddAction, RemoveAction, create_table_with_add_actions

from integration_hub.config.base import suggest
from integration_hub.errors import SetupError, TransientError
from integration_hub.storage.lake.files import DataFile, Files
from integration_hub.storage.lake.folder import Folder

COMPANY = "company"
_OWN = "_hub"


@dataclass(frozen=True)
class Partition:
    """One company's part of the table, as it was at one moment."""

    company: str
    files: Sequence[DataFile]
    # The whole table's, without the company. Empty until the table exists.
    schema: pa.Schema
    commits: int
    state: bytes | None


class LakeTable:
    def __init__(self, location: str, environment: Mapping[str, str] | None = None) -> None:
        """`environment` holds the credentials of an object store."""
        self.location = location
        self.folder = Folder(location, environment or {})

    def contents(self) -> tuple[pa.Schema, dict[str, list[DataFile]]]:
        """The columns, and each company's files. Both are empty until the table exists."""
        delta = self._open()
        return (pa.schema([]), {}) if delta is None else (_columns(delta), _files(delta))

    def companies(self) -> set[str]:
        """Those that were ever loaded, whether or not they have rows."""
        return set() if self._open() is None else set(self.folder.folders(_OWN))

    def files(self, company: str) -> Files:
        return Files(self.folder, f"{COMPANY}={company}")

    def partition(self, company: str) -> Partition:
        delta = self._open()
        if delta is None:
            return Partition(company, [], pa.schema([]), 0, None)
        commits = delta.transaction_version(_application(company)) or 0
        state = self.folder.get(_state_path(company, commits))
        files = _files(delta).get(company, [])
        return Partition(company, files, _columns(delta), commits, state.to_pybytes() if state else None)

    def read(self, company: str | None = None, columns: Sequence[str] | None = None) -> pa.Table | None:
        """The rows of one commit, or None if the table, or that company's part, was never loaded."""
        delta = self._open()
        if delta is None or (company and not delta.transaction_version(_application(company))):
            return None
        schema = _columns(delta)
        if columns is not None:
            for name in set(columns) - {COMPANY, *schema.names}:
                raise SetupError(f"{self.location} has no column '{name}'. {suggest(name, schema.names)}")
            schema = pa.schema(schema.field(name) for name in dict.fromkeys(columns) if name != COMPANY)
        parts = [with_company(schema).empty_table()]
        for owner, files in sorted(_files(delta).items()):
            for file in files if company in (None, owner) else ():
                values = [pa.repeat(owner, file.rows), *self.files(owner).read(file, schema).columns]
                parts.append(pa.Table.from_arrays(values, schema=parts[0].schema))
        return pa.concat_tables(parts)

    def commit(
        self,
        before: Partition,
        files: Sequence[DataFile],
        schema: pa.Schema,
        state: bytes,
        lock: AbstractContextManager[Any],
    ) -> None:
        """Makes `files` the partition, with `state`, in one step.

        The state lies in a numbered file, and the commit carries that number as its application
        transaction, which outlives log clean-ups. `lock` keeps other companies' commits out meanwhile.
        """
        company, number = before.company, before.commits + 1
        properties = CommitProperties(app_transactions=[Transaction(_application(company), number)])
        added, removed = _actions(before, files)
        with lock:
            delta = self._open()
            if delta is None:
                self.folder.put(_state_path(company, number), state)
                create_table_with_add_actions(
                    self.location,
                    Schema.from_arrow(with_company(schema)),
                    added,
                    partition_by=COMPANY,
                    storage_options=self.folder.options,
                    commit_properties=properties,
                )
                return
            commits = delta.transaction_version(_application(company)) or 0
            if commits != before.commits or set(_files(delta).get(company, [])) != set(before.files):
                raise TransientError(f"Another writer changed {company} in {self.location} during the load.")
            self._add_columns(delta, schema)
            self.folder.put(_state_path(company, number), state)
            delta.create_write_transaction(
                [*added, *removed], "append", delta.schema(), COMPANY, commit_properties=properties
            )
        self.folder.delete(_state_path(company, before.commits))

    def replace(self, schema: pa.Schema, files: Mapping[str, Sequence[DataFile]]) -> None:
        """Swaps the columns and every company's files in one step. The caller keeps all loads out."""
        delta = self._open()
        assert delta is not None
        empty = (Partition(company, [], schema, 0, None) for company in files)
        added: list[AddAction | RemoveAction] = [
            action for part in empty for action in _actions(part, files[part.company])[0]
        ]
        delta.create_write_transaction(added, "overwrite", Schema.from_arrow(with_company(schema)), COMPANY)

    def recreate(self, before: Partition, files: Sequence[DataFile], schema: pa.Schema, state: bytes) -> None:
        """Makes one company's `files` the whole table, with new columns, in one step.

        The other companies then count as never loaded. The caller keeps all other loads out.
        """
        delta = self._open()
        assert delta is not None
        commit_counts = dict.fromkeys(self.companies(), 0) | {before.company: before.commits + 1}
        old_states = [
            _state_path(company, delta.transaction_version(_application(company)) or 0)
            for company in commit_counts
        ]
        transactions = [Transaction(_application(company), count) for company, count in commit_counts.items()]
        self.folder.put(_state_path(before.company, before.commits + 1), state)
        delta.create_write_transaction(
            [*_actions(before, files)[0]],
            "overwrite",
            Schema.from_arrow(with_company(schema)),
            COMPANY,
            commit_properties=CommitProperties(app_transactions=transactions),
        )
        for path in old_states:
            self.folder.delete(path)

    def vacuum(self, company: str, retention: timedelta, spare: Collection[DataFile] = ()) -> int:
        """Deletes the company's files that no version within `retention` names. Returns how many."""
        if (delta := self._open()) is None:
            return 0
        hours = -(-retention // timedelta(hours=1))
        unused = delta.vacuum(hours, dry_run=True, enforce_retention_duration=False, full=True)
        # The log goes on naming files that an earlier vacuum deleted.
        doomed = set(unused) & set(self.folder.paths(f"{COMPANY}={company}"))
        doomed -= {file.path for file in spare}
        for path in doomed:
            self.folder.delete(path)
        return len(doomed)

    def _add_columns(self, delta: DeltaTable, schema: pa.Schema) -> None:
        stored = _columns(delta)
        for field in schema:
            if field.name in stored.names and stored.field(field.name).type != field.type:
                raise TransientError(f"Another load changed '{field.name}' in {self.location} meanwhile.")
        if new := [field for field in schema if field.name not in stored.names]:
            delta.alter.add_columns(Schema.from_arrow(pa.schema(new)).fields)

    def _open(self) -> DeltaTable | None:
        try:
            delta = DeltaTable(self.location, storage_options=self.folder.options)
        except TableNotFoundError:
            return None
        # Deletion vectors and column mapping would make the files mean something else than they say.
        if delta.metadata().partition_columns != [COMPANY] or delta.protocol().min_reader_version > 1:
            raise SetupError(
                f"{self.location} is a Delta table that another program made or upgraded. "
                "Move it away, and the next load writes it anew."
            )
        return delta


def with_company(schema: pa.Schema) -> pa.Schema:
    return schema.insert(0, pa.field(COMPANY, pa.string()))


def own_folder(company: str) -> str:
    """Where a company's state lies. Delta's readers and its vacuum pass over names that start with _."""
    return f"{_OWN}/{company}"


def _application(company: str) -> str:
    return f"integration-hub/{company}"


def _state_path(company: str, number: int) -> str:
    return f"{own_folder(company)}/state-{number}.json"


def _columns(delta: DeltaTable) -> pa.Schema:
    return pa.schema(field for field in pa.schema(delta.schema().to_arrow()) if field.name != COMPANY)


def _files(delta: DeltaTable) -> dict[str, list[DataFile]]:
    """By company, oldest first."""
    files: dict[str, list[DataFile]] = {}
    actions = pa.table(delta.get_add_actions())
    if len(actions):
        actions = actions.sort_by([("modification_time", "ascending"), ("path", "ascending")])
        for action in actions.select(["path", "size_bytes", "num_records", "partition"]).to_pylist():
            file = DataFile(action["path"], action["size_bytes"], action["num_records"])
            files.setdefault(action["partition"][COMPANY], []).append(file)
    return files


def _actions(before: Partition, files: Sequence[DataFile]) -> tuple[list[AddAction], list[RemoveAction]]:
    now = time.time_ns() // 1_000_000
    values: dict[str, str | None] = {COMPANY: before.company}
    old, new = set(before.files), set(files)
    added = [
        AddAction(file.path, file.size, values, now, True, file.stats) for file in files if file not in old
    ]
    removed = [RemoveAction(file.path, True, now, file.size, values) for file in old - new]
    return added, removed
