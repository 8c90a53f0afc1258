"""The SQL types of a result's columns, for drivers that return plain Python values."""

import re
import sqlite3
from collections.abc import Sequence
from typing import Any

from integration_hub.connectors.sql import statements
from integration_hub.mapping.writers.declared_types import SqlType

# By the first word of the declared type, so that DECIMAL_TEXT is a decimal with text affinity.
_SQLITE_TYPES: dict[SqlType, str] = {
    "timestamp": r"(?:SMALL)?DATETIME(?:OFFSET)?|TIMESTAMP(?:TZ)?|INSTANT",
    "date": r"DATE",
    "time": r"TIME",
    "decimal": r"(?:TINY|SMALL|MEDIUM|BIG)?INT(?:EGER)?|DEC(?:IMAL)?|NUMERIC|NUMBER|(?:SMALL)?MONEY"
    r"|REAL|FLOAT|DOUBLE",
}
_REAL_PRECISIONS = (7, 24)  # ODBC's column size of SQL_REAL, in digits or in bits.


def find_sqlite_types(connection: sqlite3.Connection, statement: str) -> list[SqlType | None]:
    """Python's cursor hides the declared types, but a view of the statement has them. Computed: None."""
    try:
        connection.execute(f"create temp view hub_types as {statements.replace_parameters(statement)}")
        rows = connection.execute("select type from pragma_table_info('hub_types', 'temp')").fetchall()
        connection.execute("drop view temp.hub_types")
    except sqlite3.Error as error:
        if getattr(error, "sqlite_errorcode", sqlite3.SQLITE_ERROR) != sqlite3.SQLITE_ERROR:
            raise
        return []  # It is no select statement, or it is invalid, which running it will report.
    return [_classify_sqlite_type(declared_type) for (declared_type,) in rows]


def _classify_sqlite_type(declared_type: str) -> SqlType | None:
    for sql_type, pattern in _SQLITE_TYPES.items():
        if re.match(rf"(?:{pattern})(?![A-Z])", declared_type.upper()):
            return sql_type
    return None


def find_driver_types(description: Sequence[Sequence[Any]]) -> list[SqlType | None]:
    """From a DB-API cursor's description, in which pyodbc gives a Python class and a precision."""
    return [
        "real" if type_code is float and precision in _REAL_PRECISIONS else None
        for _, type_code, _, _, precision, *_ in description
    ]
