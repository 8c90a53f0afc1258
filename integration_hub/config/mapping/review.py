"""Mistakes that only show when a mapping's parts are put together."""

import graphlib
from collections.abc import Iterator

from integration_hub.config.base import suggest
from integration_hub.config.mapping import formulas
from integration_hub.config.mapping.conditions import is_of_message
from integration_hub.config.mapping.fields import POSITION, Field, Source
from integration_hub.config.mapping.formats import Csv, Excel, Fixed, Format, Records, Staged, Xml
from integration_hub.config.mapping.levels import DOCUMENTS, Level
from integration_hub.config.mapping.paths import Steps, resolve, span
from integration_hub.config.problems import KeyPath

Mistakes = Iterator[tuple[KeyPath, str]]
Lineage = list[tuple[KeyPath, Level]]  # From the file down to one level, each with its place.

MAX_COLUMNS = 16_384
_TOTAL: KeyPath = ("total",)  # In the graph of inputs, stands for any total over children, and for _position.


def spine(level: Level, base: Steps, *, xml: bool) -> Steps:
    """The steps from the payload to a level's rows, given those to its parent's."""
    reach = resolve(level.each or ("." if base else "/"), base, xml=xml)
    if reach.depth < len(base):
        raise ValueError("a child must lie inside its parent. Move the parent's each up to what holds both.")
    if xml and reach.steps and reach.steps[-1].name.startswith("@"):
        raise ValueError("each names an element, not an attribute.")
    return base + reach.steps


def review(top: Level, file: Level, settings: Format) -> Mistakes:
    reviewer = Reviewer(top, settings)
    if not top.fields:
        yield (), "a mapping needs fields. Add at least one."
    for key in sorted(file.model_fields_set - {"fields", "checks"}):
        yield ("file", key), "file takes only fields and checks."
    if isinstance(settings, Staged) and any(file.sources()):
        yield ("file",), "staged data has no values outside its documents."
    yield from reviewer.level([(("file",), file)], ())
    yield from reviewer.level([(("file",), file), ((), top)], ())
    yield from reviewer.order()


class Reviewer:
    computes_position = True  # As on Field.

    def __init__(self, top: Level, settings: Format) -> None:
        self._top = top
        self._format = settings
        self._xml = isinstance(settings, Xml)
        self._inputs: dict[KeyPath, set[KeyPath]] = {}
        self._keys: list[tuple[KeyPath, KeyPath]] = []

    def level(self, lineage: Lineage, base: Steps) -> Mistakes:
        at, level = lineage[-1]
        is_file = len(lineage) == 1
        if isinstance(self._format, Records):
            if level.each:
                yield (*at, "each"), "each is for XML, JSON and staged data. Choose records with when."
            if level.when and len({is_of_message(test.from_) for _, test in level.when.tests()}) > 1:
                yield (*at, "when"), "when tests either records or the message. Test the message with skip."
        elif not is_file:
            try:
                base = spine(level, base, xml=self._xml)
            except ValueError as error:
                yield (*at, "each"), str(error)
                return
        tests = [((*at, *where), test) for where, test in level.tests()]
        sources = [((*at, *where), source) for where, source in level.sources()]
        for name, field in level.fields.items():
            here = (*at, "fields", name)
            if name in level.children:
                yield here, "a child has the same name. Rename one."
            yield from self._scope(here, field, is_file)
            yield from self._field(here, name, field, lineage)
            if scope := field.record or field.header:
                found = list(scope.tests((*here, "record" if field.record else "header")))
                tests += found
                if scope.reads_message:
                    yield here, "record and header choose a record by what it holds, not by the message."
                sources += [(where, Source(test.from_)) for where, test in found if test.from_]
        for where, test in tests:
            if test.field:
                yield where, "records are chosen before their fields are read. Test with from."
            elif test.from_ == POSITION and self.computes_position:
                yield where, f"rows are numbered after they are chosen, so {POSITION} cannot choose them."
        for where, source in sources:
            try:
                self._source(source.path, base)
            except ValueError as error:
                yield where, str(error)
        for index, check in enumerate(level.checks):
            for used in (used for side in formulas.sides(check) for used in formulas.inputs(side)):
                try:
                    self._find(used, None, lineage, number=True)
                except ValueError as error:
                    yield (*at, "checks", index), str(error)
        for key in level.group_by:
            self._keys.append(((*at, "group_by"), (*at, "fields", key)))
            if key not in level.fields:
                yield (*at, "group_by"), f"there is no field '{key}'. {suggest(key, level.fields)}"
        for name, child in level.children.items():
            yield from self.level([*lineage, ((*at, "children", name), child)], base)

    def order(self) -> Mistakes:
        try:
            ordered = list(graphlib.TopologicalSorter(self._inputs).static_order())
        except graphlib.CycleError as error:
            circle = error.args[1]
            yield (
                circle[0],
                f"these fields are made from each other: {', '.join(at[-1] for at in circle[1:])}.",
            )
            return
        totals = {_TOTAL}
        for field in ordered:
            if self._inputs.get(field, set()) & totals:
                totals.add(field)
        for at, key in self._keys:
            if key in totals:
                yield (
                    at,
                    f"'{key[-1]}' is made from a total or {POSITION}, which is known only after grouping.",
                )

    def _scope(self, at: KeyPath, field: Field, is_file: bool) -> Mistakes:
        scoped = field.record or field.header or field.line
        if field.reads_position and is_file:
            yield at, f"{POSITION} numbers documents and children. The file has none."
        elif field.is_position(field.from_) and scoped:
            yield at, f"{POSITION} is the number of this row. Remove record, header or line."
        elif not isinstance(self._format, Records):
            if scoped:
                yield at, "record, header and line are for text files and workbooks. Use a path."
        elif not is_file:
            if field.line:
                yield at, "a value at a fixed line belongs to the whole file. Move this field under file."
        elif field.header or (any(field.sources()) and not scoped):
            yield at, "say which record holds this value of the file, with record or line."

    def _field(self, at: KeyPath, name: str, field: Field, lineage: Lineage) -> Mistakes:
        self._inputs[at] = {_TOTAL} if field.reads_position else set()
        for where, used in field.inputs():
            try:
                if isinstance(used, formulas.Total):
                    self._inputs[at].add(_TOTAL)
                    if len(lineage) == 1:
                        raise ValueError("a total over the whole file can stand only in a check.")
                self._inputs[at].add(self._find(used, name, lineage, number=where[-1] == "formula"))
            except ValueError as error:
                yield (*at, *where), str(error)

    def _find(self, used: str | formulas.Total, user: str | None, lineage: Lineage, number: bool) -> KeyPath:
        if isinstance(used, formulas.Total):
            at, level = lineage[-1]
            for name in used.children:
                children = {DOCUMENTS: self._top} if at == ("file",) else level.children
                if name not in children:
                    raise ValueError(f"there is no child '{name}'. {suggest(name, children)}")
                at, level = () if at == ("file",) else (*at, "children", name), children[name]
            return self._find(used.field, None, [(at, level)], number) if used.field else _TOTAL
        # A field that names itself means its parent's field of that name.
        visible = {
            name: (at, field)
            for at, level in lineage
            for name, field in level.fields.items()
            if name != user or level is not lineage[-1][1]
        }
        if used not in visible:
            raise ValueError(f"there is no field '{used}'. {suggest(used, visible)}")
        at, field = visible[used]
        if number and field.type not in ("integer", "decimal"):
            raise ValueError(
                f"'{used}' is {field.type}. Give it type: decimal or integer to calculate with it."
            )
        return (*at, "fields", used)

    def _source(self, path: str, base: Steps) -> None:
        if isinstance(self._format, Fixed):
            span(path)
        elif not isinstance(self._format, Csv | Excel):
            resolve(path, base, xml=self._xml)
        elif not path.strip() or (path.isdecimal() and not 0 < int(path) <= MAX_COLUMNS):
            raise ValueError(f"give a column's name, or its number from 1 to {MAX_COLUMNS:,}.")
        elif self._format.header is False and not path.isdecimal():
            raise ValueError("with header: false, columns have no names. Give the number, from 1.")
