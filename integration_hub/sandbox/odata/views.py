"""How an ERP shows the distributor's tables: its names, types and `$metadata`."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from datetime import date, datetime
from decimal import Decimal
from typing import Any


class RefusalError(Exception):
    """An error answer. `code` is Business Central's; the other stand-ins put it their own way."""

    def __init__(self, status: int, code: str, message: str) -> None:
        super().__init__(message)
        self.status, self.code, self.message = status, code, message


def bad_request(message: str) -> RefusalError:
    return RefusalError(400, "BadRequest", message)


@dataclass(frozen=True)
class Field:
    name: str
    column: str  # Or, on a field that cannot be written, any SQL.
    kind: str = "text"  # Or guid, enum, integer, decimal, boolean, date, instant, time.
    length: int | None = None
    writable: bool = True
    enum: str = ""
    members: Mapping[str, str] = field(default_factory=dict)  # As stored, and on the wire.

    def python(self, value: Any) -> Any:
        """A stored value as a client should come to see it."""
        if self.kind in ("date", "instant"):
            parse = date.fromisoformat if self.kind == "date" else datetime.fromisoformat
            return parse(value) if value and not value.startswith("0001") else None
        if value is None:
            return None
        if self.kind == "enum":
            member = self.members.get(str(value), value)
            return value if "_x" in member else member
        if self.kind == "decimal":
            return Decimal(str(value))
        return bool(value) if self.kind == "boolean" else value


@dataclass(frozen=True)
class View:
    name: str
    type: str
    table: str
    key: tuple[str, ...]
    fields: list[Field]
    lines: dict[str, View] = field(default_factory=dict)
    actions: tuple[str, ...] = ()
    writable: bool = True

    def field(self, name: str) -> Field:
        for candidate in self.fields:
            if candidate.name == name:
                return candidate
        raise bad_request(f"Could not find a property named '{name}' on type '{self.type}'.")


_EDM = {"text": "String", "guid": "Guid", "integer": "Int32", "decimal": "Decimal", "boolean": "Boolean"}
_EDM |= {"date": "Date", "instant": "DateTimeOffset", "time": "TimeOfDay"}


@dataclass(frozen=True)
class Csdl:
    """How one ERP writes `$metadata`."""

    namespace: str
    types: Mapping[str, str] = field(default_factory=dict)  # By kind, where not the usual one.
    facets: Mapping[str, str] = field(default_factory=dict)
    annotations: Mapping[str, str] = field(default_factory=dict)
    constraint: str = ""  # Inside the navigation to a document's lines.
    inline_lines: bool = False
    version: int = 4

    def document(self, views: Iterable[View]) -> bytes:
        sets = list(views)
        inline = [lines for view in sets for lines in view.lines.values() if self.inline_lines]
        enums = {part.enum: part for view in sets + inline for part in view.fields if part.enum}
        types = {view.type: view for view in sets}.values()
        body = [self._enum(part) for part in enums.values()]
        body += [
            f'<ComplexType Name="{view.type}">{self._properties(view)}</ComplexType>'
            for view in {view.type: view for view in inline}.values()
        ]
        body += map(self._entity, types)
        tag, bound = ("Action", "IsBound") if self.version == 4 else ("FunctionImport", "IsBindable")
        actions = "".join(
            f'<{tag} Name="{name}" {bound}="true">'
            f'<Parameter Name="bindingParameter" Type="{self.namespace}.{view.type}"/></{tag}>'
            for view in types
            for name in view.actions
        )
        container = "".join(
            f'<EntitySet Name="{view.name}" EntityType="{self.namespace}.{view.type}"/>' for view in sets
        )
        if self.version == 4:
            number, edmx, edm = "4.0", "docs.oasis-open.org/odata/ns/edmx", "docs.oasis-open.org/odata/ns/edm"
            body.append(actions)
        else:
            number, edmx, edm = (
                "1.0",
                "schemas.microsoft.com/ado/2007/06/edmx",
                "schemas.microsoft.com/ado/2009/11/edm",
            )
            container += actions
        return (
            '<?xml version="1.0" encoding="utf-8"?>'
            f'<edmx:Edmx Version="{number}" xmlns:edmx="http://{edmx}">'
            f'<edmx:DataServices><Schema Namespace="{self.namespace}" xmlns="http://{edm}">{"".join(body)}'
            f'<EntityContainer Name="Service">{container}</EntityContainer>'
            "</Schema></edmx:DataServices></edmx:Edmx>"
        ).encode()

    def _enum(self, part: Field) -> str:
        names = dict.fromkeys(part.members.values())
        members = "".join(f'<Member Name="{name}" Value="{value}"/>' for value, name in enumerate(names))
        return f'<EnumType Name="{part.enum}">{members}</EnumType>'

    def _entity(self, view: View) -> str:
        key = "".join(f'<PropertyRef Name="{name}"/>' for name in view.key)
        tag = "Property" if self.inline_lines else "NavigationProperty"
        lines = "".join(
            f'<{tag} Name="{name}" Type="Collection({self.namespace}.{child.type})">{self.constraint}</{tag}>'
            for name, child in view.lines.items()
        )
        return f'<EntityType Name="{view.type}"><Key>{key}</Key>{self._properties(view)}{lines}</EntityType>'

    def _properties(self, view: View) -> str:
        text = ""
        for part in view.fields:
            declared = (
                f"{self.namespace}.{part.enum}"
                if part.enum
                else f"Edm.{self.types.get(part.kind, _EDM[part.kind])}"
            )
            facets = self.facets.get(part.kind, "")
            facets += f' MaxLength="{part.length}"' if part.length else ""
            facets += ' Nullable="false"' if part.name in view.key else ""
            inside = self.annotations.get(part.kind, "")
            text += f'<Property Name="{part.name}" Type="{declared}"{facets}>{inside}</Property>'
        return text
