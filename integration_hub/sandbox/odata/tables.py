"""Rows of a view as an ERP's JSON, and its literals and JSON values as stored ones."""

import re
import sqlite3
import uuid
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date, datetime, time
from decimal import Decimal
from typing import Any

from integration_hub.sandbox.distributor.books import stored
from integration_hub.sandbox.odata.filters import unquote
from integration_hub.sandbox.odata.views import Field, RefusalError, View, bad_request

_NO_GUID = "00000000-0000-0000-0000-000000000000"


@dataclass(frozen=True)
class Spelling:
    """How one ERP writes values."""

    empty_date: str | None
    date_suffix: str = ""
    quoted_dates: bool = False
    enum_namespace: str = ""  # Precedes an enum's literal.
    etag: str = "@odata.etag"
    select_spoils_etag: bool = False

    def operand(self, part: Field) -> str:
        """SQL that compares and sorts as the ERP does."""
        if part.kind == "decimal":
            return f"cast({part.column} as text) collate decimal"
        if part.kind == "instant":
            return (
                f"coalesce(strftime('%Y-%m-%dT%H:%M:%fZ', {part.column}), '{self.empty_date}T00:00:00.000Z')"
            )
        if part.kind == "date" and self.empty_date:
            return f"coalesce({part.column}, '{self.empty_date}')"
        if part.kind == "enum":
            names = list(part.members.values())
            cases = " ".join(
                f"when '{value}' then {names.index(name)}" for value, name in part.members.items()
            )
            return f"case cast({part.column} as text) {cases} end"
        return part.column

    def literal(self, part: Field, token: str) -> object:
        """What to compare with `operand`."""
        value: object = token
        if part.kind == "enum":
            prefix = f"{self.enum_namespace}.{part.enum}" if self.enum_namespace else ""
            if not token.startswith(prefix):
                raise bad_request(f"A binary operator with incompatible types was detected at {token}.")
            self.read(part, name := unquote(token.removeprefix(prefix)))
            return list(part.members.values()).index(name)
        if part.kind == "text" or (self.quoted_dates and part.kind in ("date", "time")):
            value = unquote(token)
        elif part.kind in ("integer", "decimal") and re.fullmatch(r"-?\d+(\.\d+)?", token):
            value = Decimal(token) if "." in token else int(token)
        elif part.kind == "boolean":
            value = {"true": True, "false": False}.get(token)
        found = self.read(part, value)
        if found is None and part.kind in ("date", "instant"):
            return f"{self.empty_date}T00:00:00.000Z" if part.kind == "instant" else self.empty_date
        return found

    def read(self, part: Field, value: Any) -> object:
        """A JSON value as it is stored. Like the ERPs, this takes no quoted number."""
        try:
            match part.kind, value:
                case "text", str():
                    if part.length and len(value) > part.length:
                        message = (
                            f"The length of the string is {len(value)}, but it must be at most {part.length}."
                        )
                        raise RefusalError(400, "Application_StringExceededLength", message)
                    return value
                case "text", None if self.empty_date is None:
                    return ""
                case "date", None if self.empty_date is None:
                    return None
                case "guid", str():
                    return str(uuid.UUID(value))
                case "enum", str():
                    return next(kept for kept, name in part.members.items() if name == value)
                case "boolean", bool():
                    return value
                case "integer", int() if not isinstance(value, bool):
                    return value
                case "decimal", int() | Decimal() if not isinstance(value, bool):
                    return stored(Decimal(value))
                case "time", str():
                    return time.fromisoformat(value).isoformat()
                case "date", str() if self.quoted_dates or value[10:11] == self.date_suffix[:1]:
                    return None if value[:10] == self.empty_date else stored(date.fromisoformat(value[:10]))
                case "instant", str() if datetime.fromisoformat(value).tzinfo:
                    return None if value[:10] == self.empty_date else stored(datetime.fromisoformat(value))
        except ValueError, StopIteration:
            pass
        raise bad_request(f"Cannot convert {value!r} to the type of '{part.name}'.")

    def json(
        self, view: View, names: Sequence[str] | None, lines: Sequence[str], most_lines: int | None
    ) -> str:
        """SQL for a row's JSON, which SQLite builds far faster than Python would."""
        parts = [view.field(name) for name in names] if names is not None else view.fields
        pairs = [f"'{part.name}', {self._wire(part)}" for part in parts]
        for name in lines:
            child = view.lines[name]
            own = f"from {child.table} where company = {view.table}.company and document_id = {view.table}.id"
            line = self.json(child, None, (), None)
            rows = f"select {line} as line {own} order by sequence limit {most_lines or -1}"
            pairs.append(f"'{name}', json((select json_group_array(json(line)) from ({rows})))")
            if most_lines:
                pairs.append(f"'{name}@odata.nextLink', '{child.name}?$skip={most_lines}'")
        etag = """'W/"0"'""" if names is not None and self.select_spoils_etag else etag_sql(view)
        pairs.insert(0, f"'{self.etag}', {etag}")
        return f"json_object({', '.join(pairs)})"

    def _wire(self, part: Field) -> str:
        column = part.column
        match part.kind:
            case "decimal":
                return f"json({column})"
            case "boolean":
                return f"json(iif({column}, 'true', 'false'))"
            case "guid":
                return f"coalesce({column}, '{_NO_GUID}')"
            case "enum":
                cases = " ".join(f"when '{value}' then '{name}'" for value, name in part.members.items())
                return f"case cast({column} as text) {cases} else {column} end"
            case "date":
                return f"{self.operand(part)} || '{self.date_suffix}'"
            case "instant":  # Trailing zeros are dropped, so stamps do not sort as text.
                return f"rtrim(rtrim(rtrim({self.operand(part)}, 'Z'), '0'), '.') || 'Z'"
        return column


def etag_sql(view: View) -> str:
    return f"""'W/"' || digest(json_array({", ".join(part.column for part in view.fields)})) || '"'"""


def typed_rows(db: sqlite3.Connection, view: View, company: str) -> list[dict[str, Any]]:
    columns = ", ".join(part.column for part in view.fields)
    order = ", ".join(view.field(name).column for name in view.key)
    return [
        {
            part.name: _NO_GUID if part.kind == "guid" and value is None else part.python(value)
            for part, value in zip(view.fields, row, strict=True)
        }
        for row in db.execute(
            f"select {columns} from {view.table} where company = ? order by {order}", [company]
        )
    ]
