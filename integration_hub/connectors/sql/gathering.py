"""SQLite's fast path: the query hands each row to a Python function.

Python's cursor gives up and retakes the interpreter's lock for every value, and a function only for every
row. The values are the same. Another build of SQLite, such as APSW's or ADBC's, would be as quick, but two
builds in one process cancel each other's locks on a file.
"""

import re
import sqlite3
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import sqlalchemy as sa

from integration_hub.connectors.sql.engines import SqliteConnection
from integration_hub.connectors.sql.fetching import Fetched
from integration_hub.errors import SetupError

_MOST_ARGUMENTS = 100  # Of one function. SQLite may allow no more.
# As a subquery, a compound statement may have one arm's values converted to another arm's type.
_COMPOUND = re.compile(r"\b(union|intersect|except|values)\b", re.IGNORECASE)
_NO_ROWS = " limit 0"
_FUNCTION_FAILED = "user-defined function raised exception"


def gather_rows(
    connection: sa.Connection, bound: Callable[..., sa.TextClause], sqlite: SqliteConnection, timeout: float
) -> Fetched | None:
    """`bound` gives the statement with an ending. None if the statement has to be fetched instead."""
    probe = bound(_NO_ROWS)
    if _COMPOUND.search(probe.text):
        return None
    try:
        result = connection.execute(probe)  # A subquery would spell some of its columns' names otherwise.
    except SetupError:  # It has a limit of its own, or it is no query, or it is wrong.
        return None
    if not result.returns_rows or result.all():
        return None
    context: Any = result.context
    gathering = _Gathering(Fetched(list(result.keys())), sqlite, timeout)
    statement = gathering.statement(context.statement.removesuffix(_NO_ROWS))
    # The driver would swallow an interrupt that reached the function, so that stays with this thread.
    with ThreadPoolExecutor(1, "gather") as worker:
        try:
            done = worker.submit(gathering.run, statement, context.parameters[0]).result()
        except BaseException:
            sqlite.interrupt()
            raise
    return gathering.fetched if done else None


class _Gathering:
    def __init__(self, fetched: Fetched, sqlite: SqliteConnection, timeout: float) -> None:
        self.fetched = fetched
        self._sqlite = sqlite
        self._timeout = timeout
        self._failure: Exception | None = None
        self._columns = [f"c{number}" for number in range(len(fetched.names))]
        # For each function, its columns and the values that it has taken, row after row.
        self._groups: list[tuple[list[str], list[Any]]] = [
            (self._columns[start : start + _MOST_ARGUMENTS], [])
            for start in range(0, len(self._columns), _MOST_ARGUMENTS)
        ]

    def statement(self, query: str) -> str:
        """An aggregate gets each row once, and group_concat gets them in the query's order."""
        calls = []
        for number, (columns, values) in enumerate(self._groups):
            self._sqlite.create_function(f"hub_take_{number}", -1, self._taker(len(columns), values))
            calls.append(f"group_concat(hub_take_{number}({', '.join(columns)}))")
        names = ", ".join(self._columns)
        return f"with hub_result({names}) as ({query}) select {', '.join(calls)} from hub_result"

    def run(self, statement: str, parameters: Any) -> bool:
        self._sqlite.limit(self._timeout)
        try:
            self._sqlite.execute(statement, parameters).fetchall()
        except sqlite3.OperationalError as error:
            if self._failure:
                raise self._failure from None
            if str(error) == _FUNCTION_FAILED:  # Some text is not UTF-8, and only a cursor says where.
                return False
            raise
        self._pass_on()
        return True

    def _taker(self, width: int, values: list[Any]) -> Callable[..., None]:
        fetched, extend = self.fetched, values.extend

        def take(*row: Any) -> None:
            extend(row)
            if len(values) >= width * fetched.rows_at_once:
                try:
                    self._pass_on()
                except Exception as error:
                    self._failure = error
                    raise

        return take

    def _pass_on(self) -> None:
        """Once every function has had the same rows."""
        counts = {len(values) // len(columns) for columns, values in self._groups}
        if len(counts) == 1 and counts.pop():
            self.fetched.add(
                [values[start :: len(own)] for own, values in self._groups for start in range(len(own))]
            )
            for _, values in self._groups:
                values.clear()
            self._sqlite.limit(self._timeout)
