"""A table that the hub writes to."""

import re
import reprlib
from collections.abc import Iterable, Mapping, Sequence
from copy import copy
from dataclasses import replace
from datetime import UTC, tzinfo
from itertools import batched, chain, groupby
from operator import itemgetter
from types import NoneType
from typing import Any
from uuid import UUID

import sqlalchemy as sa

from integration_hub.config.base import suggest
from integration_hub.connectors.sql import fitting
from integration_hub.errors import InvalidValueError, SetupError

Row = Mapping[str, Any]
Key = tuple[Any, ...]

MONEY_SCALE_QUERY = "select scale(0::money::numeric)"  # It depends on lc_monetary.
_INSERT_ROWS = 1000
_LOOKUP_KEYS = 400
_LOOKUP_VALUES = 900  # Within the limits on parameters and on expression depth of every database.
# As a default, SQLite takes a name for text. In an update it would be a column.
_SQLITE_NAME = re.compile(
    r'(?!(?:null|true|false|current_(?:date|time|timestamp))$)[^\W\d]\w*|"(?:[^"]|"")*"|`[^`]*`|\[[^]]*]',
    re.IGNORECASE,
)


class Table:
    def __init__(self, name: str, clause: sa.TableClause, fits: Mapping[str, fitting.Fit]) -> None:
        self.name = name
        # For statements of the caller's own. Its columns have no types, so fitted values pass unchanged.
        self.clause = clause
        self._fits = fits
        self._inserts: dict[tuple[str, ...], Any] = {}

    @classmethod
    def reflect(cls, connection: sa.Connection, connection_name: str, name: str, time_zone: tzinfo) -> Table:
        time_zone = UTC if str(time_zone) == "UTC" else time_zone  # Converting to it is then a no-op.
        prefix, _, own_name = name.rpartition(".")
        schema = prefix or None
        inspector = sa.inspect(connection)
        if not inspector.has_table(own_name, schema):
            known = [*inspector.get_table_names(schema), *inspector.get_view_names(schema)]
            hint = suggest(name, [f"{schema}.{table}" if schema else table for table in known])
            raise SetupError(f"Connection '{connection_name}' has no table '{name}'. {hint}")
        if connection.dialect.name == "sqlite":
            # Reflection hides the declared type, which alone decides what SQLite does to a value.
            declared = connection.exec_driver_sql(
                "select name, type from pragma_table_xinfo(?, ?)", (own_name, schema or "main")
            )
            fits = {column: fitting.for_sqlite(kind, time_zone) for column, kind in declared}
        else:
            columns = inspector.get_columns(own_name, schema)
            fits = {
                column["name"]: create_converter(
                    connection, _base_type(connection, column["type"]), time_zone
                )
                for column in columns
            }
        return cls(name, sa.table(own_name, *map(sa.column, fits), schema=schema), fits)

    @property
    def columns(self) -> list[str]:
        return list(self._fits)

    def require(self, columns: Iterable[str]) -> None:
        for column in columns:
            if column not in self._fits:
                hint = suggest(column, self._fits)
                raise SetupError(f"The table '{self.name}' has no column '{column}'. {hint}")

    def fit(self, values: Row) -> dict[str, Any]:
        """What to bind for one row, or a DataError if the table would not hold it exactly. None stays."""
        fits, fitted = self._fits, {}
        for column, value in values.items():
            if column not in fits:
                self.require([column])
            try:
                fitted[column] = None if value is None else fits[column](value)
            except (ValueError, OverflowError) as error:
                shown = reprlib.repr(value) if isinstance(value, str | bytes) else str(value)[:80]
                problem = f"{shown} {error}."
                raise InvalidValueError(f"{self.name}.{column}: {problem}", problem) from None
        return fitted

    def default(self, connection: sa.Connection, column: str) -> sa.ColumnElement[Any]:
        """What an update sets a column to, to give it the value that an insert would."""
        self.require([column])
        if connection.dialect.name != "sqlite":
            return sa.literal_column("DEFAULT")
        query = "select dflt_value from pragma_table_xinfo(?, ?) where name = ?"
        declared = connection.exec_driver_sql(query, (self.clause.name, self.clause.schema or "main", column))
        text = declared.scalar() or "null"
        if not _SQLITE_NAME.fullmatch(text):
            return sa.literal_column(f"({text}\n)")  # It may end in a comment.
        return sa.literal(text[1:-1].replace(text[-1] * 2, text[-1]) if text[0] in '"`[' else text)

    def insert(self, connection: sa.Connection, rows: Iterable[Row]) -> None:
        """Adds fitted rows in their order. A column that is absent or None gets its default."""
        given = list(rows)
        if NoneType in map(type, chain.from_iterable([row.values() for row in given])):
            given = [{column: value for column, value in row.items() if value is not None} for row in given]
        self.require(set(chain.from_iterable(given)))
        if connection.dialect.driver == "psycopg2":
            for chunk in batched(given, _INSERT_ROWS):
                self._insert_at_once(connection, chunk)
            return
        for columns, alike in groupby(given, key=tuple):
            if columns not in self._inserts:
                self._inserts[columns] = self.clause.insert().compile(connection, column_keys=list(columns))
            compiled = self._inserts[columns]
            if compiled.positional:
                names = compiled.positiontup
                pick = itemgetter(*names) if len(names) > 1 else lambda row: tuple(row.values())
                values = list(map(pick, alike))
                connection.exec_driver_sql(compiled.string, values)
            else:
                connection.execute(self.clause.insert(), list(alike))

    def _insert_at_once(self, connection: sa.Connection, rows: Sequence[Row]) -> None:
        """One round trip, however the rows' columns differ."""
        columns = list({column: None for row in rows for column in row}) or self.columns[:1]
        names = connection.dialect.identifier_preparer
        places = "),(".join(
            ",".join(["%s" if column in row else "default" for column in columns]) for row in rows
        )
        connection.exec_driver_sql(
            f"insert into {names.format_table(self.clause)} ({','.join(map(names.quote, columns))})"
            f" values ({places})",
            tuple([row[column] for row in rows for column in columns if column in row]),
        )

    def existing(
        self, connection: sa.Connection, key_columns: Sequence[str], keys: Iterable[Key]
    ) -> set[Key]:
        """Those of `keys`, tuples of fitted values, that a row has. None matches NULL."""
        self.require(key_columns)
        wanted = list(dict.fromkeys(keys))
        size = min(_LOOKUP_KEYS, _LOOKUP_VALUES // (len(key_columns) + 1))
        found: set[Key] = set()
        pending = list(batched(wanted, size))
        while pending:
            chunk = pending.pop()
            rows = set(map(tuple, connection.execute(self._lookup(connection, key_columns, chunk))))
            if not rows:
                continue
            # The database may call values equal that Python does not (padding, letter case), so only it
            # can say that a key is absent: the rest are asked for again.
            same = {_comparable(row) for row in rows}
            matched = {key for key in chunk if len(chunk) == 1 or _comparable(key) in same}
            found |= matched
            rest = tuple(key for key in chunk if key not in matched)
            pending += filter(None, [rest] if matched else [rest[::2], rest[1::2]])
        return found

    def _lookup(self, connection: sa.Connection, names: Sequence[str], keys: Sequence[Key]) -> sa.Select[Any]:
        columns = [self.clause.c[name] for name in names]
        return sa.select(*columns).distinct().where(self.match_keys(connection, names, keys))

    def match_keys(
        self, connection: sa.Connection, names: Sequence[str], keys: Sequence[Key]
    ) -> sa.ColumnElement[bool]:
        """Build the condition that a row's columns `names` equal one of `keys`."""
        columns, conditions = [self.clause.c[name] for name in names], []
        if not any(None in key for key in keys):
            # SQLite uses no index for a list of row values alone.
            conditions.append(columns[0].in_([key[0] for key in keys]))
            if len(columns) == 1:
                return conditions[0]
            if connection.dialect.name in ("sqlite", "postgresql"):
                return sa.and_(*conditions, sa.tuple_(*columns).in_(keys))
        each = (
            sa.and_(*(column == value for column, value in zip(columns, key, strict=True))) for key in keys
        )
        return sa.and_(*conditions, sa.or_(*each))


def create_converter(connection: sa.Connection, column_type: Any, time_zone: tzinfo) -> fitting.Fit:
    """Queries the database for the limits of a column that reflection leaves out."""
    settings, dialect = fitting.ColumnSettings(time_zone), connection.dialect.name
    if dialect == "postgresql" and type(column_type).__name__ == "MONEY":
        settings = replace(settings, money_scale=connection.exec_driver_sql(MONEY_SCALE_QUERY).scalar_one())
    elif dialect == "mssql" and isinstance(column_type, sa.VARCHAR | sa.CHAR | sa.TEXT):
        query = "select cast(collationproperty(:collation, 'CodePage') as int)"
        code_page = connection.scalar(sa.text(query), {"collation": column_type.collation})
        settings = replace(settings, encoding=f"cp{code_page}" if code_page else None)
    return fitting.for_type(column_type, settings)


def _base_type(connection: sa.Connection, kind: Any) -> Any:
    """What a PostgreSQL domain stands for. Reflection gives that type without its length or scale."""
    while hasattr(kind, "data_type"):
        declared = connection.exec_driver_sql(
            "select format_type(typbasetype, typtypmod) from pg_type where oid = %s::regtype",
            (kind.compile(connection.dialect),),
        ).scalar_one()
        kind = copy(kind.data_type)
        limits = ("length",) if isinstance(kind, sa.String) else ("precision", "scale")
        if sizes := re.search(r"\(([-\d,]+)\)", declared):
            vars(kind).update(zip(limits, map(int, sizes[1].split(",")), strict=False))
    return kind


def _comparable(key: Key) -> Key:
    return tuple([str(value) if isinstance(value, UUID) else value for value in key])
