"""Reads existing documents from SQL tables, and updates them row by row."""

import json
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import batched
from typing import Any

import sqlalchemy as sa

from integration_hub.connectors.sql import Table
from integration_hub.errors import ConflictError, DataError, HubError
from integration_hub.flows.imports.identity import normalize_key
from integration_hub.flows.imports.targets.base import (
    ErpContent,
    ErpLine,
    LineEdit,
    PreparedDocument,
    Row,
    Update,
    has_fulfilled_quantity,
)

_KEYS_PER_QUERY = 100
# What identifies a row of a table without a primary key, for as long as the row is not changed.
_ROW_LOCATORS = {"sqlite": "_rowid_", "postgresql": "ctid"}


@dataclass(frozen=True)
class _Constraints:
    is_view: bool
    primary_key: Sequence[str]
    unique_columns: set[str]
    locator: str | None  # Only without a primary key.

    @classmethod
    def reflect(cls, connection: sa.Connection, table: Table) -> _Constraints:
        inspector, name, schema = sa.inspect(connection), table.clause.name, table.clause.schema
        if name in inspector.get_view_names(schema):
            return cls(True, (), set(), None)
        primary_key = inspector.get_pk_constraint(name, schema)["constrained_columns"]
        indexes = inspector.get_indexes(name, schema, include_auto_indexes=True)
        unique_columns = {column for index in indexes if index["unique"] for column in index["column_names"]}
        locator = None if primary_key else _ROW_LOCATORS.get(connection.dialect.name)
        return cls(False, primary_key, {*primary_key, *filter(None, unique_columns)}, locator)


class SqlEditor:
    """`children` gives each line table with its columns for the document's key, parents first."""

    def __init__(
        self, header: Table, key_columns: Sequence[str], children: dict[str, tuple[Table, list[str]]]
    ) -> None:
        self._header, self._key_columns, self._children = header, key_columns, children
        self._constraints: dict[str, _Constraints] = {}

    def read_contents(
        self, connection: sa.Connection, documents: Sequence[PreparedDocument], *, for_update: bool = False
    ) -> list[ErpContent | HubError]:
        keys = [tuple(document.key.values()) for document in documents]
        headers = self._read_rows(connection, self._header, self._key_columns, keys, for_update)
        lines = {
            name: self._read_rows(connection, table, columns, keys, for_update)
            for name, (table, columns) in self._children.items()
        }
        contents: list[ErpContent | HubError] = []
        for index, document in enumerate(documents):
            if not headers[index]:
                contents.append(
                    ConflictError(f"The document has just been deleted from {self._header.name}.")
                )
            elif len(headers[index]) > 1:
                contents.append(
                    DataError(f"{self._header.name} has several rows with this key, so none was changed.")
                )
            else:
                by_child = {
                    name: self._build_lines(name, rows[index], document) for name, rows in lines.items()
                }
                contents.append(ErpContent(headers[index][0][0], by_child))
        return contents

    def apply_updates(self, connection: sa.Connection, updates: Sequence[Update]) -> dict[str, HubError]:
        """Return, by key digest, the errors of updates that were left out as their rows have changed."""
        updates = [update for update in updates if update.header or update.line_edits]
        contents = self.read_contents(connection, [update.document for update in updates], for_update=True)
        errors: dict[str, HubError] = {}
        for update, content in zip(updates, contents, strict=True):
            if isinstance(content, HubError):
                errors[update.document.key_digest] = content
            elif _describe_edited_rows(update, content) != _describe_edited_rows(update, update.content):
                message = f"The document changed in {self._header.name} while its update was being planned."
                errors[update.document.key_digest] = ConflictError(message)
            else:
                self._apply_update(connection, update)
        return errors

    def _apply_update(self, connection: sa.Connection, update: Update) -> None:
        key = update.document.key
        if update.header:
            self._update_row(connection, self._header, match_columns(self._header, key), update.header)
        edits: dict[str, list[LineEdit]] = defaultdict(list)
        for edit in update.line_edits:
            edits[edit.child].append(edit)
        for name, (table, _) in reversed(self._children.items()):
            for edit in edits[name]:
                if edit.line and edit.values is None:
                    statement = table.clause.delete().where(*self._match_line(name, key, edit.line))
                    self._execute_on_one_row(connection, table, statement)
        for name, (table, _) in self._children.items():
            changes = [(edit.line, edit.values) for edit in edits[name] if edit.line and edit.values]
            self._update_lines(connection, name, key, changes)
            table.insert(connection, [edit.values for edit in edits[name] if edit.values and not edit.line])

    def _update_lines(
        self, connection: sa.Connection, name: str, key: Row, changes: Sequence[tuple[ErpLine, Row]]
    ) -> None:
        """Renumbered lines pass through unused numbers, as they may swap values of a unique column."""
        table, link_columns = self._children[name]
        link = match_columns(table, dict(zip(link_columns, key.values(), strict=True)))
        renumbered = [
            column
            for column in sorted(self._constraints[name].unique_columns)
            if sum(type(values.get(column)) is int for _, values in changes) > 1
        ]
        numbers = {}
        for column in renumbered:
            highest = connection.scalar(sa.select(sa.func.max(table.clause.c[column])).where(*link)) or 0
            numbers[column] = max(highest, *(values.get(column) or 0 for _, values in changes))
        second_pass = []
        for offset, (line, values) in enumerate(changes, 1):
            unused = {column: numbers[column] + offset for column in renumbered if column in values}
            self._update_row(connection, table, self._match_line(name, key, line), values | unused)
            if unused:
                second_pass.append((unused, {column: values[column] for column in unused}))
        for unused, values in second_pass:
            self._update_row(connection, table, [*link, *match_columns(table, unused)], values)

    def _update_row(
        self,
        connection: sa.Connection,
        table: Table,
        conditions: Sequence[sa.ColumnElement[bool]],
        values: Row,
    ) -> None:
        assigned = {
            name: table.default(connection, name) if value is None else value
            for name, value in values.items()
        }
        self._execute_on_one_row(connection, table, table.clause.update().where(*conditions).values(assigned))

    def _execute_on_one_row(
        self, connection: sa.Connection, table: Table, statement: sa.Update | sa.Delete
    ) -> None:
        row_count = connection.execute(statement).rowcount
        if row_count > 1:
            raise DataError(
                f"{table.name} has several equal rows, so none was changed. Give it a primary key."
            )
        if row_count == 0 and not self._constraints[table.name].is_view:  # A view's trigger reports no rows.
            raise DataError(f"{table.name} took no change: the row has just gone, or a trigger skipped it.")

    def _match_line(self, name: str, key: Row, line: ErpLine) -> list[sa.ColumnElement[bool]]:
        table, link_columns = self._children[name]
        conditions = match_columns(table, dict(zip(link_columns, key.values(), strict=True)))
        if locator := self._constraints[name].locator:
            return [*conditions, sa.literal_column(locator) == line.handle]
        return conditions + match_columns(table, line.handle)

    def _build_lines(
        self, name: str, rows: Sequence[tuple[Row, Any]], document: PreparedDocument
    ) -> list[ErpLine]:
        constraints = self._constraints[name]
        mapped_columns = set().union(*document.lines[name])
        lines = []
        for values, locator in rows:
            columns = constraints.primary_key or [c for c in values if c in mapped_columns] or list(values)
            address = {column: values[column] for column in columns}
            line_id = "/".join(map(str, address.values())) if constraints.primary_key else None
            handle = locator if constraints.locator else address
            lines.append(ErpLine(values, line_id, handle, has_fulfilled_quantity(values, mapped_columns)))
        return lines

    def _read_rows(
        self,
        connection: sa.Connection,
        table: Table,
        key_columns: Sequence[str],
        keys: Sequence[tuple[Any, ...]],
        for_update: bool,
    ) -> list[list[tuple[Row, Any]]]:
        """Return each key's rows, each with its locator."""
        if table.name not in self._constraints:
            self._constraints[table.name] = _Constraints.reflect(connection, table)
        constraints = self._constraints[table.name]
        locator = sa.literal_column(constraints.locator or "null", sa.types.NullType())
        order = (
            [locator] if constraints.locator else [table.clause.c[name] for name in constraints.primary_key]
        )
        query = sa.select(*table.clause.c, locator).order_by(*order)
        if for_update and not constraints.is_view:
            query = query.with_for_update()

        def read_batch(batch: Sequence[tuple[Any, ...]]) -> list[list[tuple[Row, Any]]]:
            rows: dict[tuple[Any, ...], list[tuple[Row, Any]]] = {_normalize(key): [] for key in batch}
            if len(rows) < len(batch):
                return [rows for key in batch for rows in read_batch([key])]
            for *cells, row_locator in connection.execute(
                query.where(table.match_keys(connection, key_columns, batch))
            ):
                cells = list(map(_convert_cell, cells))
                values = dict(zip(table.columns, cells, strict=True))
                key = batch[0] if len(batch) == 1 else tuple(values[name] for name in key_columns)
                if _normalize(key) not in rows:  # Only the database knows which key its collation matched.
                    return [rows for key in batch for rows in read_batch([key])]
                rows[_normalize(key)].append((values, row_locator))
            return list(rows.values())

        return [rows for batch in batched(keys, _KEYS_PER_QUERY) for rows in read_batch(batch)]


def match_columns(table: Table, values: Row) -> list[sa.ColumnElement[bool]]:
    return [table.clause.c[column] == value for column, value in values.items()]


def _convert_cell(cell: Any) -> Any:
    """Give a value the type that the hub writes to its column, where the driver returns another."""
    if isinstance(cell, dict | list):
        return json.dumps(cell, default=str, ensure_ascii=False)
    return bytes(cell) if isinstance(cell, memoryview) else cell


def _normalize(key: tuple[Any, ...]) -> tuple[Any, ...]:
    return tuple(normalize_key(map(str, key)))


def _describe_edited_rows(update: Update, content: ErpContent) -> str:
    """Describe what the update overwrites. As text, since NaN does not equal itself."""
    children = sorted({edit.child for edit in update.line_edits})
    return repr(
        [[content.header[name] for name in update.header], [content.lines[child] for child in children]]
    )
