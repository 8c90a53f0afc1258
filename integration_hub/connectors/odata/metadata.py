"""`$metadata`, of OData 3 or 4, as entity sets with typed properties."""

import io
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Literal

import pyarrow as pa
from lxml import etree

from integration_hub.config.base import suggest
from integration_hub.errors import SetupError

Kind = Literal["text", "guid", "enum", "integer", "decimal", "boolean", "date", "instant", "time"]

_KINDS: dict[str, Kind] = {
    "Edm.Guid": "guid",
    "Edm.Boolean": "boolean",
    "Edm.Date": "date",
    "Edm.DateTime": "instant",
    "Edm.DateTimeOffset": "instant",
    "Edm.Time": "time",
    "Edm.TimeOfDay": "time",
    # SAP declares money as Double. Read from its digits, it stays exact.
    **dict.fromkeys(("Edm.Decimal", "Edm.Double", "Edm.Single"), "decimal"),
    **dict.fromkeys(("Edm.Byte", "Edm.SByte", "Edm.Int16", "Edm.Int32", "Edm.Int64"), "integer"),
}
_ARROW = {
    "integer": pa.int64(),
    "boolean": pa.bool_(),
    "date": pa.date32(),
    "instant": pa.timestamp("us", "UTC"),
}
DOUBLE_TYPES = ("Edm.Double", "Edm.Single")
_ESCAPE = re.compile(r"_x([0-9A-Fa-f]{4})_")


def decode_member(name: str) -> str:
    """An enum member as the ERP's users know it. The blank member is empty text."""
    return _ESCAPE.sub(lambda match: chr(int(match[1], 16)), name).strip()


@dataclass(frozen=True)
class Property:
    name: str
    type: str  # As declared, such as Edm.Decimal.
    kind: Kind
    nullable: bool = True
    max_length: int | None = None
    precision: int | None = None
    scale: int | None = None
    members: tuple[str, ...] = ()  # An enum's names on the wire, in the ERP's order.
    is_float: bool = False  # A double that is read as a float instead of a decimal.
    ignores_time: bool = False  # A date that may be sent with any time of day.

    @property
    def arrow_type(self) -> pa.DataType:
        if self.is_float:
            return pa.float64()
        if self.kind != "decimal":
            return _ARROW.get(self.kind, pa.string())
        if self.precision and self.scale is not None and self.scale <= self.precision <= 38:
            return pa.decimal128(self.precision, self.scale)
        return pa.decimal128(38, 20)


@dataclass(frozen=True)
class Child:
    """Rows that are served inside their parent, such as a document's lines."""

    rows: EntitySet  # Named after the entity set of these rows, where they have one.
    many: bool
    inline: bool  # Part of the parent, as opposed to a navigation that must be expanded.
    link: Mapping[str, str]  # The parent's properties and the child's that equal them, where declared.


@dataclass(frozen=True)
class EntitySet:
    name: str
    type: str
    key: tuple[str, ...]
    properties: Mapping[str, Property] = field(repr=False)  # Single values only; see `children`.
    _metadata: Metadata = field(repr=False, compare=False)
    _has_floats: bool = False

    @cached_property
    def children(self) -> Mapping[str, Child]:
        return {
            name: replace(child, rows=child.rows.with_floats()) if self._has_floats else child
            for name, child in self._metadata.children(self.type)
        }

    def with_floats(self) -> EntitySet:
        """Returns a copy whose doubles are floats, in its children too. A key stays a decimal."""
        floats = {
            name: replace(declared, is_float=True)
            for name, declared in self.properties.items()
            if declared.type in DOUBLE_TYPES and name not in self.key
        }
        return replace(self, properties={**self.properties, **floats}, _has_floats=True)

    @cached_property
    def actions(self) -> Mapping[str, str]:
        """Bound actions: short name to qualified name."""
        return self._metadata.actions.get(self.type, {})

    def property(self, name: str) -> Property:
        if name not in self.properties:
            raise SetupError(f"{self.name} has no property '{name}'. {suggest(name, self.properties)}")
        return self.properties[name]

    def child(self, name: str) -> Child:
        if name not in self.children:
            raise SetupError(f"{self.name} has no child '{name}'. {suggest(name, self.children)}")
        return self.children[name]

    def schema(self, select: Sequence[str] | None = None, children: Sequence[str] = ()) -> pa.Schema:
        """The columns of a read, in the order asked for. A child is a list of structs, or one struct."""
        fields = [(name, self.property(name).arrow_type) for name in dict.fromkeys(select or self.properties)]
        for name in children:
            child = self.child(name)
            row = pa.struct(child.rows.schema())
            fields.append((name, pa.list_(row) if child.many else row))
        return pa.schema(fields)


class Metadata(Mapping[str, EntitySet]):
    """Entity sets by name, each built on first use: an ERP declares thousands and a run needs a few."""

    def __init__(self, document: bytes, kinds: Mapping[str, Kind] | None = None) -> None:
        """`kinds` overrides how declared types are read. Raises ValueError on anything but CSDL."""
        self.actions: dict[str, dict[str, str]] = {}
        self._kinds = _KINDS | dict(kinds or {})
        self._types: dict[str, bytes] = {}
        self._enums: set[str] = set()
        self._aliases: dict[str, str] = {}
        self._built: dict[str, EntitySet] = {}
        schemas = self._set_types_aside(document).findall("{*}DataServices/{*}Schema")
        if not schemas:
            raise ValueError("it declares no schema")
        for schema in schemas:
            namespace = schema.get("Namespace", "")
            self._aliases[schema.get("Alias", namespace)] = namespace

        self._schemas = schemas
        self._sets: dict[str, str] = {}
        for schema in schemas:
            for element in schema.iterfind("{*}EntityContainer/{*}EntitySet"):
                self._sets[element.get("Name", "")] = self._type(element, "EntityType")[0]
            for element in schema.iter("{*}Action", "{*}FunctionImport"):
                bound = "true" in (element.get("IsBound"), element.get("IsBindable"))
                if bound and (target := element.find("{*}Parameter")) is not None:
                    name, (owner, many) = element.get("Name", ""), self._type(target)
                    if not many:
                        self.actions.setdefault(owner, {})[name] = f"{schema.get('Namespace')}.{name}"
        self._set_of = {type_name: name for name, type_name in reversed(self._sets.items())}

    def __getitem__(self, name: str) -> EntitySet:
        if name not in self._built:
            self._built[name] = self._rows(name, self._sets[name])
        return self._built[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._sets)

    def __len__(self) -> int:
        return len(self._sets)

    def children(self, type_name: str) -> Iterator[tuple[str, Child]]:
        for element in self._members(type_name, "{*}Property", "{*}NavigationProperty"):
            name, (target, many) = element.get("Name", ""), self._type(element)
            if target in self._types and target not in self._enums:
                link = {
                    constraint.get("Property", ""): constraint.get("ReferencedProperty", "")
                    for constraint in element.iterchildren("{*}ReferentialConstraint")
                }
                inline = etree.QName(element).localname == "Property"
                yield name, Child(self._rows(self._set_of.get(target, name), target), many, inline, link)

    def associations(self) -> Iterator[tuple[str, str, dict[str, str]]]:
        """OData 3's foreign keys: the set that refers, the set referred to, and their equal properties."""
        constraints = {
            f"{schema.get('Namespace')}.{association.get('Name')}": constraint
            for schema in self._schemas
            for association in schema.iterfind("{*}Association")
            for constraint in association.iterfind("{*}ReferentialConstraint")
        }
        for schema in self._schemas:
            for element in schema.iterfind("{*}EntityContainer/{*}AssociationSet"):
                if (constraint := constraints.get(self._type(element, "Association")[0])) is not None:
                    sets = {end.get("Role"): end.get("EntitySet", "") for end in element.iterfind("{*}End")}
                    ends = [*constraint.iterfind("{*}Dependent"), *constraint.iterfind("{*}Principal")]
                    source, target = (sets.get(end.get("Role"), "") for end in ends)
                    names = (
                        [part.get("Name", "") for part in end.iterfind("{*}PropertyRef")] for end in ends
                    )
                    yield source, target, dict(zip(*names, strict=False))

    def _set_types_aside(self, document: bytes) -> etree._Element:
        """Types are kept as text: as a tree, those of Finance & Operations would take hundreds of MB."""
        tags = ("{*}EntityType", "{*}ComplexType", "{*}EnumType")
        parser = etree.iterparse(io.BytesIO(document), tag=tags, resolve_entities=False)
        try:
            for _, element in parser:
                if (schema := element.getparent()) is not None:
                    name = f"{schema.get('Namespace')}.{element.get('Name')}"
                    self._types[name] = etree.tostring(element, with_tail=False)
                    if etree.QName(element).localname == "EnumType":
                        self._enums.add(name)
                    element.clear()
        except etree.XMLSyntaxError as error:
            raise ValueError(error.msg) from None
        assert parser.root is not None
        if parser.root.getroottree().docinfo.doctype:  # A type that is set aside would lose its entities.
            raise ValueError("it has a document type")
        return parser.root

    def _declaration(self, type_name: str) -> etree._Element:
        return etree.fromstring(self._types[type_name])

    def _rows(self, name: str, type_name: str) -> EntitySet:
        key = tuple(
            part.get("Name", "")
            for element in self._members(type_name, "{*}Key")
            for part in element.iterchildren("{*}PropertyRef")
        )
        found = filter(None, map(self._property, self._members(type_name, "{*}Property")))
        return EntitySet(name, type_name, key, {item.name: item for item in found}, self)

    def _property(self, element: etree._Element) -> Property | None:
        type_name, many = self._type(element)
        if many or type_name == "Edm.Stream" or (type_name in self._types and type_name not in self._enums):
            return None
        length, precision, scale = (_number(element, facet) for facet in ("MaxLength", "Precision", "Scale"))
        kind = self._kinds.get(type_name, "text")
        ignores_time = kind == "date" and _KINDS.get(type_name) == "instant"
        # Finance & Operations declares dates as instants, and tells them apart only by this annotation.
        if kind == "instant" and element.findtext("{*}Annotation/{*}EnumMember", "").endswith("AXType/Date"):
            kind = "date"
        nullable = element.get("Nullable") != "false"
        found = Property(
            element.get("Name", ""),
            type_name,
            kind,
            nullable,
            length,
            precision,
            scale,
            ignores_time=ignores_time,
        )
        if type_name not in self._types:
            return found
        members = list(self._declaration(type_name).iterchildren("{*}Member"))
        if all(_number(member, "Value") is not None for member in members):
            members.sort(key=lambda member: _number(member, "Value") or 0)
        return replace(found, kind="enum", members=tuple(member.get("Name", "") for member in members))

    def _members(self, type_name: str, *tags: str) -> list[etree._Element]:
        """With those that the type inherits."""
        lineage: dict[str, etree._Element] = {}
        while type_name in self._types and type_name not in lineage:
            lineage[type_name] = self._declaration(type_name)
            type_name = self._type(lineage[type_name], "BaseType")[0]
        return [member for element in reversed(lineage.values()) for member in element.iterchildren(*tags)]

    def _type(self, element: etree._Element, attribute: str = "Type") -> tuple[str, bool]:
        """The full name of the type, and whether there is a collection of it."""
        text = element.get(attribute, "")
        namespace, _, name = text.removeprefix("Collection(").removesuffix(")").rpartition(".")
        return f"{self._aliases.get(namespace, namespace)}.{name}", text.startswith("Collection(")


def _number(element: etree._Element, attribute: str) -> int | None:
    text = element.get(attribute, "")
    return int(text) if text.isdecimal() and len(text) < 20 else None
