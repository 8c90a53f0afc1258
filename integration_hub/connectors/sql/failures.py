"""Database errors, sorted into the hub's three types."""

import re
import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager

import sqlalchemy as sa

from integration_hub.connectors.postgres import tls_advice
from integration_hub.errors import DataError, HubError, SetupError, TransientError

# SQLSTATE classes and codes, which PostgreSQL and ODBC share. All others need a person.
_TRANSIENT_STATES = ("08", "40", "53", "55P03", "55006", "57", "58", "25P03", "HYT")
_DATA_STATES = ("22", "23", "27", "44", "P0", "54000")
_SQLITE_CODES: dict[int, type[HubError]] = {
    sqlite3.SQLITE_BUSY: TransientError,
    sqlite3.SQLITE_LOCKED: TransientError,
    sqlite3.SQLITE_INTERRUPT: TransientError,
    sqlite3.SQLITE_IOERR: TransientError,
    sqlite3.SQLITE_FULL: TransientError,
    sqlite3.SQLITE_PROTOCOL: TransientError,
    sqlite3.SQLITE_CONSTRAINT: DataError,
    sqlite3.SQLITE_MISMATCH: DataError,
    sqlite3.SQLITE_TOOBIG: DataError,
}
# Through ODBC, SQL Server gives a trigger's THROW or RAISERROR the state of a syntax error. Its number
# tells them apart: users' own start at 50000, and 3609 follows a trigger's ROLLBACK.
_SQL_SERVER_NUMBER = re.compile(r"\[SQL Server\].*?\((\d+)\)(?: \(SQL\w+\)|; \[|\Z)", re.DOTALL)
# A refused connection carries no code, only words.
_REFUSED = re.compile(
    r"authentication|password|login failed|does not exist|pg_hba|permission denied|not permitted to log in"
    r"|certificate|does not support SSL|invalid .*(?:value|option)",
    re.IGNORECASE,
)
_SECRET_OPTION = re.compile(r"(?:password|pwd|secret|token)=(\{.*?\}|[^;]+)", re.IGNORECASE)


class Failures:
    """Translates one connection's errors, and keeps its password out of them."""

    def __init__(self, name: str, url: sa.URL) -> None:
        self._name = name
        options = ";".join(
            f"{key}={value}" for key, values in url.normalized_query.items() for value in values
        )
        self._secrets = [secret for secret in (url.password, *_SECRET_OPTION.findall(options)) if secret]

    def translate(self, error: BaseException, *, disconnected: bool = False) -> HubError:
        kind = TransientError if disconnected else _kind(error)
        message = f"Connection '{self._name}': {self.describe(error)}"
        if not _sqlstate(error) and (advice := tls_advice(message, authority="ca_file")):
            return SetupError(f"{message.rstrip('.')}. {advice}")
        return kind(message)

    def describe(self, error: BaseException) -> str:
        if getattr(error, "sqlite_errorcode", None) == sqlite3.SQLITE_INTERRUPT:
            return "the statement ran past the connection's timeout."
        diagnosis = getattr(error, "diag", None)
        if diagnosis and diagnosis.message_primary:
            # The full text would quote the statement, with its values.
            parts = (diagnosis.message_primary, diagnosis.message_detail, diagnosis.message_hint)
            text = ". ".join(part.rstrip(".") for part in parts if part)
        else:
            text = str(error)
        for secret in self._secrets:
            text = text.replace(secret, "***")
        return " ".join(text.split())

    @contextmanager
    def translating(self, driver_error: type[Exception]) -> Iterator[None]:
        """For calls that go to the driver, past SQLAlchemy."""
        try:
            yield
        except driver_error as error:
            raise self.translate(error) from None


def _kind(error: BaseException) -> type[HubError]:
    if code := getattr(error, "sqlite_errorcode", None):
        return _SQLITE_CODES.get(code & 0xFF, SetupError)
    classes = {base.__name__ for base in type(error).__mro__}  # The DB-API fixes these names.
    if classes & {"IntegrityError", "DataError", "ValueError", "OverflowError"}:
        return DataError
    if state := _sqlstate(error):
        if state.startswith(_TRANSIENT_STATES):
            return TransientError
        return DataError if state.startswith(_DATA_STATES) or _is_from_a_trigger(error) else SetupError
    if isinstance(error, sqlite3.Error) or "ProgrammingError" in classes or _REFUSED.search(str(error)):
        return SetupError
    return TransientError


def _is_from_a_trigger(error: BaseException) -> bool:
    numbers = _SQL_SERVER_NUMBER.findall(str(error.args[-1]) if error.args else "")
    return any(number >= 50_000 or number == 3609 for number in map(int, numbers))


def _sqlstate(error: BaseException) -> str | None:
    first = error.args[0] if error.args else None
    odbc = first if isinstance(first, str) and re.fullmatch(r"[0-9A-Z]{5}", first) else None
    return getattr(error, "pgcode", None) or getattr(error, "sqlstate", None) or odbc
