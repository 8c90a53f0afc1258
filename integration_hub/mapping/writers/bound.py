"""A level of an export mapping, bound to the source's columns that it reads."""

from dataclasses import dataclass, replace
from datetime import datetime
from typing import Any

import numpy as np
import pyarrow as pa

from integration_hub.config.base import suggest
from integration_hub.config.export_mapping import ExportField, ExportLevel, ExportMapping, Style
from integration_hub.config.export_mapping.levels import NOW, POSITION, SAME_ROW
from integration_hub.config.mapping.fields import Source
from integration_hub.config.mapping.literals import FieldType, literal
from integration_hub.errors import SetupError
from integration_hub.mapping.rows import Column, Rows
from integration_hub.mapping.writers.blocks import Cells, Place, SourceRows, holds_rows
from integration_hub.mapping.writers.text import as_text, is_binary

# A field with no other settings is its column as it stands, which needs no conversion.
_LEAVE_AS_IS = {*Style.model_fields, "from_", "keep", "type", "required", "max_length"}


@dataclass(frozen=True)
class Bound:
    spec: ExportLevel
    source: SourceRows
    columns: dict[str, Cells]
    children: dict[str, Bound]
    # Whether rows may be left out or reordered, here or above.
    moves: bool

    @classmethod
    def of(cls, spec: ExportLevel, source: SourceRows, now: datetime, moves: bool = False) -> Bound:
        size, moves = len(source.parents), moves or bool(spec.group_by or spec.when or spec.skip)
        columns = {}
        for name in {read.path for _, read in spec.sources()}:
            if name in (NOW, POSITION):
                array = pa.repeat(now, size) if name == NOW else pa.array(source.positions)
                columns[name] = Cells(name, array, source.place)
            elif (index := _find(name, source, "column")) is not None:
                columns[name] = source.cells(index, as_date=_is_read_only_as_date(spec, name))
            else:
                columns[name] = Cells(name, pa.nulls(0), source.place)
        children = {
            name: cls.of(child, _child_rows(child.from_ or name, source), now, moves)
            for name, child in spec.children.items()
        }
        return cls(spec, source, columns, children, moves)

    def rows(self) -> Rows:
        children = {name: child.rows() for name, child in self.children.items()}
        columns = _Texts(self.columns)
        if self.moves:
            columns.update({read: columns[read] for _, read in self.spec.sources()})
        marks = np.arange(len(self.source.parents))
        return Rows(self.source.parents, marks, _Places(self.source.place), columns, children)

    def as_is(self, field: ExportField, mapping: ExportMapping) -> Cells | None:
        """The field's column, if the pipeline would change nothing in it."""
        if field.from_ is None or not field.model_fields_set <= _LEAVE_AS_IS or self.spec.group_by:
            return None
        cells = self.columns[field.from_]
        kind = _type_of(cells)
        if mapping.null_if or (mapping.nulls == "zero" and kind == "decimal"):
            return None
        if "type" not in field.model_fields_set:
            return cells
        # A time without a zone has to become an instant, unless a pattern would only show it again.
        is_local = kind == "datetime" and not cells.array.type.tz and not field.pattern
        return cells if field.type == kind and not is_local else None

    def typed(self, above: dict[str, FieldType]) -> tuple[ExportLevel, dict[str, FieldType]]:
        """The level in which a field without a type has its column's, and the types that are now in view."""

        def type_of(name: str) -> FieldType:
            field = self.spec.fields[name]
            if "type" in field.model_fields_set or field.steps or field.max_length:
                return field.type
            found: set[FieldType] = set()
            constants = [field.default]
            for _, origin in field.origins():
                constants.append(origin.value)
                if origin.from_ is not None:
                    found.add(_type_of(self.columns[origin.from_]))
                elif origin.field:
                    own = origin.field in self.spec.fields and origin.field != name
                    found.add(type_of(origin.field) if own else above[origin.field])
                elif origin.formula or origin.join or origin.function:
                    found.add("decimal" if origin.formula else "text")
            kind = (
                "decimal" if found == {"integer", "decimal"} else found.pop() if len(found) == 1 else "text"
            )
            return kind if all(_is_literal(text, kind) for text in constants if text) else "text"

        types = {name: type_of(name) for name in self.spec.fields}
        fields = {}
        for name, field in self.spec.fields.items():
            read = self.columns.get(field.from_ or "")
            # Bytes reach the pipeline as base64.
            encoded = types[name] == "blob" and (field.field or (read and is_binary(read.array.type)))
            fields[name] = field.model_copy(
                update={"type": types[name], "format": "base64" if encoded else None}
            )
        children = {name: child.typed(above | types)[0] for name, child in self.children.items()}
        return self.spec.model_copy(update={"fields": fields, "children": children}), types


class _Texts(dict[Source, Column]):
    """Spells a column out when the pipeline first asks for it."""

    def __init__(self, columns: dict[str, Cells]) -> None:
        self._columns = columns

    def __missing__(self, source: Source) -> Column:
        cells = self._columns[source.path]
        text = as_text(cells)
        self[source] = column = Column(text, pa.repeat(True, len(text)) if cells.is_number else None)
        return column


@dataclass(frozen=True)
class _Places:
    of: Place

    def place(self, mark: int, source: Source | None) -> str:
        return self.of(mark)

    def holds(self, mark: int, source: Source | None) -> str:
        return ""


def _is_read_only_as_date(spec: ExportLevel, column_name: str) -> bool:
    dates = {name for name, field in spec.fields.items() if field.type == "date" and not field.steps}
    readers = (key_path for key_path, source in spec.sources() if source.path == column_name)
    return all(key_path[0] == "fields" and key_path[1] in dates for key_path in readers)


def _find(name: str, source: SourceRows, what: str) -> int | None:
    """Databases differ in the letter case of names. Where there are no rows, there may be no names."""
    names = [field.name for field in source.fields]
    found = [index for index, own in enumerate(names) if own == name]
    found = found or [index for index, own in enumerate(names) if own.casefold() == name.casefold()]
    if len(found) > 1:
        raise SetupError(f"The source has two columns named '{name}'. Rename one.")
    if not found and (names or len(source.parents)):
        raise SetupError(
            f"The mapping reads the {what} '{name}', which the source lacks. {suggest(name, names)}"
        )
    return found[0] if found else None


def _child_rows(name: str, source: SourceRows) -> SourceRows:
    if name == SAME_ROW:
        return replace(source, parents=np.arange(len(source.parents)))
    index = _find(name, source, "child")
    if index is None:
        return source
    kind = source.fields[index].type
    if not (holds_rows(kind) or pa.types.is_null(kind)):
        raise SetupError(f"The mapping reads '{name}' as child rows, but the source has it as {kind}.")
    return source.child(index)


def _type_of(cells: Cells) -> FieldType:
    kind = cells.array.type
    tests: dict[FieldType, Any] = {
        "decimal": cells.is_fractional,
        "integer": cells.is_number,
        "boolean": pa.types.is_boolean(kind),
        "date": pa.types.is_date(kind),
        "datetime": pa.types.is_timestamp(kind),
        "blob": is_binary(kind),
    }
    return next((name for name, holds in tests.items() if holds), "text")


def _is_literal(text: str, kind: FieldType) -> bool:
    try:
        literal(text, kind)
    except ValueError:
        return False
    return True
