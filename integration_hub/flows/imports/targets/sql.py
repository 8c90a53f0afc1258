"""Writes documents into the header and line tables of a SQL database."""

import zlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property

import sqlalchemy as sa

from integration_hub.config.routes import ImportRoute
from integration_hub.config.routes.targets import ChildTarget, Target
from integration_hub.connectors.postgres import KEEP_ALIVE
from integration_hub.connectors.sql import Sql, Table
from integration_hub.errors import (
    ConflictError,
    DataError,
    HubError,
    SetupError,
    TransientError,
    UnknownOutcomeError,
)
from integration_hub.flows.imports.identity import compute_digest, get_required_value, normalize_key
from integration_hub.flows.imports.targets.base import (
    Create,
    ErpContent,
    ErpRecord,
    LevelRules,
    MergeRules,
    PreparedDocument,
    Row,
    Update,
    Write,
    WriteResult,
    find_line_keys,
    find_text_columns,
)
from integration_hub.flows.imports.targets.sql_editor import SqlEditor, match_columns
from integration_hub.project import Project

# For this transaction alone, whose locks a host that vanishes would otherwise keep for hours.
_KEEP_ALIVE = ", ".join(f"set_config('{name}', '{value}', true)" for name, value in KEEP_ALIVE.items())
_NO_RESULT = WriteResult()


@dataclass(frozen=True, slots=True)
class _Level:
    """How a document, or one of its children, becomes a table's row."""

    table: Table
    key: Sequence[str]  # The fields that its children's rows repeat.
    omitted: set[str]
    rename: Mapping[str, str]
    children: dict[str, _Level]

    def add_rows(self, values: Row, copied: Row, rows: dict[str, list[Row]]) -> None:
        omitted, rename = self.omitted, self.rename
        fields = {name: value for name, value in values.items() if name not in omitted} if omitted else values
        if list in map(type, fields.values()):
            name = next(name for name, value in fields.items() if type(value) is list)
            raise SetupError(f"The documents have '{name}', which has no table. Add it to children or omit.")
        fields = fields | copied
        row = {rename.get(name, name): value for name, value in fields.items()} if rename else fields
        rows[self.table.name].append(self.table.fit(row))
        if self.children:
            copied = copied | {name: get_required_value(values, name) for name in self.key}
            for name, child in self.children.items():
                for child_values in values.get(name) or ():
                    child.add_rows(child_values, copied, rows)


class SqlTarget:
    settling_time = 0.0  # A database ends a transaction with its connection.

    def __init__(self, project: Project, route: ImportRoute, erp: Target) -> None:
        self._database = project.connector(erp.connection, Sql)
        self._erp = erp
        self._key = route.key
        self._has_handler = bool(route.handler)
        self._key_columns = [erp.rename.get(name, name) for name in route.key]
        self._tables: dict[str, Table] = {}  # Parents first, as foreign keys require.
        self._link_columns: dict[str, list[str]] = {}  # Each child table's columns for the document's key.
        self._top = self._reflect(erp, route.key)
        self._header = self._top.table
        self._header.require([*self._key_columns, *filter(None, [erp.number])])
        self._scope = [erp.connection, erp.name.casefold()]

    def _reflect(self, target: ChildTarget, key: Sequence[str]) -> _Level:
        if target.name not in self._tables:
            table = self._tables[target.name] = self._database.table(target.name)
            if target is not self._erp:
                self._link_columns[target.name] = [target.rename.get(name, name) for name in self._key]
                table.require(self._link_columns[target.name])
        children = {name: self._reflect(child, child.key) for name, child in target.children.items()}
        return _Level(self._tables[target.name], key, {*target.omit, *children}, target.rename, children)

    @cached_property
    def _editor(self) -> SqlEditor:
        children = {name: (self._tables[name], columns) for name, columns in self._link_columns.items()}
        return SqlEditor(self._header, self._key_columns, children)

    def prepare_document(self, company: str, values: Row) -> PreparedDocument:
        number = "/".join([str(get_required_value(values, name)) for name in self._key])
        rows: dict[str, list[Row]] = {name: [] for name in self._tables}
        self._top.add_rows(values, {}, rows)
        (header,) = rows.pop(self._header.name)
        key = {column: header[column] for column in self._key_columns}
        # Only the database knows whether its collation tells two variants of a key apart.
        parts = [*self._scope, *key.values()]
        exact, loose_parts = compute_digest(parts), normalize_key(parts)
        loose = exact if loose_parts == parts else compute_digest(loose_parts)
        return PreparedDocument(
            company, key, exact, loose, header, rows, None if self._erp.number else number
        )

    def find_records(self, documents: Sequence[PreparedDocument]) -> list[ErpRecord | None]:
        keys = [tuple(document.key.values()) for document in documents]
        with self._begin_transaction() as connection:
            existing = self._header.existing(connection, self._key_columns, keys)
            return [
                ErpRecord(self._read_number(connection, document)) if key in existing else None
                for document, key in zip(documents, keys, strict=True)
            ]

    def read_contents(
        self, records: Sequence[tuple[PreparedDocument, ErpRecord]]
    ) -> list[ErpContent | HubError]:
        with self._begin_transaction() as connection:
            return self._editor.read_contents(connection, [document for document, _ in records])

    def build_merge_rules(self, document: PreparedDocument, values: Row) -> MergeRules:
        text_columns, line_keys = find_text_columns(self._erp, values), find_line_keys(self._erp)
        children = {
            name: LevelRules(columns, text_columns[name], line_keys.get(name, ()))
            for name, columns in self._link_columns.items()
        }
        return MergeRules(LevelRules(self._key_columns, text_columns[None]), children, self._has_handler)

    def execute_writes(
        self, writes: Sequence[Write], check_lock: Callable[[], None]
    ) -> list[WriteResult | HubError]:
        try:
            with self._begin_transaction() as connection:
                check_lock()
                results = self._write_all(connection, writes)
                # A run that takes over from here on waits for this transaction before it queries.
                check_lock()
        except HubError as error:
            if len(writes) == 1 or not isinstance(error, DataError):
                return [error] * len(writes)
            # Whole transactions and not savepoints, as a deferred constraint fails only at the commit.
            half = len(writes) // 2
            results = self.execute_writes(writes[:half], check_lock)
            if outage := next((each for each in results if _is_outage(each)), None):
                # The second half was never sent, so its outcome is known.
                unsent = TransientError(str(outage)) if isinstance(outage, UnknownOutcomeError) else outage
                return [*results, *[unsent] * (len(writes) - half)]
            return results + self.execute_writes(writes[half:], check_lock)
        return results

    def _write_all(self, connection: sa.Connection, writes: Sequence[Write]) -> list[WriteResult | HubError]:
        updates = [write for write in writes if isinstance(write, Update)]
        conflicts = self._editor.apply_updates(connection, updates) if updates else {}
        created = [write.document for write in writes if isinstance(write, Create)]
        self._header.insert(connection, [document.header for document in created])
        for name in self._link_columns:
            self._tables[name].insert(
                connection, [row for document in created for row in document.lines[name]]
            )
        return [
            conflicts.get(write.document.key_digest)
            or (
                WriteResult(self._read_number(connection, write.document)) if self._erp.number else _NO_RESULT
            )
            for write in writes
        ]

    def _read_number(self, connection: sa.Connection, document: PreparedDocument) -> str | None:
        if not self._erp.number:
            return document.number
        query = sa.select(self._header.clause.c[self._erp.number])
        number = connection.execute(query.where(*match_columns(self._header, document.key))).scalar()
        return None if number is None else str(number)

    @contextmanager
    def _begin_transaction(self) -> Iterator[sa.Connection]:
        with self._database.transaction() as connection:
            if connection.dialect.name == "postgresql":
                # The server may still be committing for a killed run, and an earlier query would miss that.
                number = zlib.crc32(f"integration_hub/{self._header.name}".encode())
                connection.exec_driver_sql(f"select {_KEEP_ALIVE}, pg_advisory_xact_lock({number})")
            yield connection


def _is_outage(result: WriteResult | HubError) -> bool:
    return isinstance(result, HubError) and not isinstance(result, DataError | ConflictError)
