"""A user's statement, with its `:name` parameters bound."""

import re
from collections.abc import Mapping
from datetime import UTC, date, datetime
from decimal import Decimal
from typing import Any

import sqlalchemy as sa

from integration_hub.config.base import suggest
from integration_hub.connectors.sql.fitting import format_sqlite_timestamp
from integration_hub.errors import SetupError

# SQLAlchemy alone would see a parameter in '12 :30' and in a comment, and miss the one in :day::date.
_TOKEN = re.compile(
    r"""(?P<comment>--[^\n]*|/\*.*?\*/)
    | \b[eE]'(?:[^'\\]|\\.|'')*' | '[^']*' | "[^"]*" | \$(?P<tag>\w*)\$.*?\$(?P=tag)\$
    | :: | (?P<test>\b(?i:(?:not\s+)?in)\s+)?(?<!\w):(?P<name>[^\W\d]\w*) | :""",
    re.DOTALL | re.VERBOSE,
)


def bind(statement: str, parameters: Mapping[str, Any], dialect: str, ending: str = "") -> sa.TextClause:
    """Parameters that the statement does not name are ignored. A list fills `in :name`."""
    bound: dict[str, sa.BindParameter[Any]] = {}
    adapt = _for_sqlite if dialect == "sqlite" else lambda value: value

    def replace(token: re.Match[str]) -> str:
        if token["comment"] and not token["comment"].startswith("/*+"):  # /*+ is an optimizer hint.
            return " "
        if not (name := token["name"]):
            return token[0].replace(":", r"\:")
        if name not in parameters:
            raise SetupError(f"The statement needs the parameter '{name}'. {suggest(name, parameters)}")
        value = parameters[name]
        many = isinstance(value, list | tuple)
        value = [adapt(item) for item in value] if many else adapt(value)
        test = token["test"] or ""
        if test and value == [] and dialect == "postgresql":  # SQLAlchemy's empty list is one of integers.
            return " <> all('{}') " if test.lower().startswith("not") else " = any('{}') "
        bound[name] = sa.bindparam(name, value, expanding=many)
        # Without brackets, PostgreSQL would cast the 5 of -5::text before negating it.
        return test + (f"(:{name})" if statement.startswith("::", token.end()) else f":{name} ")

    text = _TOKEN.sub(replace, statement).rstrip("; \t\r\n")
    return sa.text(text + ending).bindparams(*bound.values())


def replace_parameters(statement: str) -> str:
    """Returns the statement with NULL for each parameter, as a view needs it."""

    def replace(token: re.Match[str]) -> str:
        return f"{token['test'] or ''}(null)" if token["name"] else token[0]

    return _TOKEN.sub(replace, statement)


def _for_sqlite(value: Any) -> Any:
    if isinstance(value, Decimal):
        # As text it would rank above every computed number, so text is only for what a number cannot hold.
        if value == value.to_integral_value() and abs(value) < 2**63:
            return int(value)
        return float(value) if Decimal(repr(float(value))) == value else f"{value:f}"
    if isinstance(value, datetime):
        return format_sqlite_timestamp(value, UTC) if value.tzinfo else value.isoformat(" ")
    return value.isoformat() if isinstance(value, date) else value
