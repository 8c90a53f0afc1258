"""Mistakes that only show when an export mapping's parts are put together."""

from collections.abc import Iterator
from itertools import pairwise

from integration_hub.config.base import suggest
from integration_hub.config.export_mapping.levels import NOW, ExportField, ExportLevel
from integration_hub.config.export_mapping.outline import ROOT, Node, in_order, path_of, steps_within
from integration_hub.config.mapping import formulas
from integration_hub.config.mapping.conditions import is_of_message
from integration_hub.config.mapping.formats import Staged
from integration_hub.config.mapping.paths import Predicate, Step, Steps, span
from integration_hub.config.mapping.review import MAX_COLUMNS, Lineage, Mistakes, Reviewer
from integration_hub.config.outputs import (
    MAX_RECORD,
    CsvOutput,
    ExcelOutput,
    FixedOutput,
    JsonOutput,
    MappedOutput,
    ParquetOutput,
    XmlOutput,
)
from integration_hub.config.problems import KeyPath

_FILE: KeyPath = ("file",)
_Fields = Iterator[tuple[KeyPath, ExportField]]


def review(top: ExportLevel, file: ExportLevel, settings: MappedOutput) -> Mistakes:
    if not any(level.written for _, level in _levels((), top)):
        yield (), "the mapping writes nothing. Add a field."
    for key in sorted(file.model_fields_set - {"fields", "checks"}):
        yield ("file", key), "file takes only fields and checks."
    for key in sorted(top.model_fields_set & {"when", "skip", "group_by"}):
        # The hub would count a row that was left out as sent.
        yield (key,), f"each row of the source is one document, so {key} is for children. Change the query."
    for name, field in file.fields.items():
        if any(source.path != NOW for _, source in field.sources()):
            yield (
                (*_FILE, "fields", name),
                f"the file has no columns. Give a value, a formula or from: {NOW}.",
            )
    yield from _message_reads(_FILE, file)
    yield from _message_reads((), top)
    yield from _Inputs(top, Staged(type="staged")).all(top, file)
    levels = [(_FILE, file), *_levels((), top)]
    for at, level in levels:
        yield from _unused_settings(at, level, settings)
    if isinstance(settings, JsonOutput | XmlOutput):
        yield from _tree(top, file, settings)
    elif isinstance(settings, FixedOutput) or has_records(top, settings):
        for at, level in levels:
            yield from _records(at, level, settings)
    else:
        yield from _table(top, file, settings)


def has_records(top: ExportLevel, settings: MappedOutput) -> bool:
    """Numbered columns give each level records of its own. Named ones make one table."""
    numbered = (field.to.isdecimal() for at, level in _levels((), top) for _, field in _fields(at, level))
    return isinstance(settings, CsvOutput) and next(numbered, False)


def document_steps(top: ExportLevel | None, settings: MappedOutput) -> Steps:
    if top and top.each:
        return steps_within(top.each, ROOT)
    return (Step(settings.root), Step(settings.document)) if isinstance(settings, XmlOutput) else ()


def _levels(at: KeyPath, level: ExportLevel) -> Iterator[tuple[KeyPath, ExportLevel]]:
    yield at, level
    for name, child in level.written_children.items():
        yield from _levels((*at, "children", name), child)


def _fields(at: KeyPath, level: ExportLevel) -> _Fields:
    return (((*at, "fields", name, "to"), field) for name, field in level.written.items())


def _message_reads(at: KeyPath, level: ExportLevel) -> Mistakes:
    reads = [(where, test.from_) for where, test in level.tests()]
    for name, field in level.fields.items():
        reads += [(("fields", name, *where), origin.from_) for where, origin in field.origins()]
        reads += [(("fields", name, *where), test.from_) for where, test in field.tests()]
    for where, path in reads:
        if path and is_of_message(path):
            yield (*at, *where, "from"), "an export has no message. Name a column of the source."
    for name, child in level.children.items():
        yield from _message_reads((*at, "children", name), child)


class _Inputs(Reviewer):
    """Checks what fields are made from, as for imports."""

    computes_position = False

    def all(self, top: ExportLevel, file: ExportLevel) -> Mistakes:
        # The file's fields may hold totals, like those of a level with a parent.
        self._late = {name for name, f in file.fields.items() if _has_total(f)}
        for _ in file.fields:
            self._late |= {n for n, f in file.fields.items() if any(x in self._late for _, x in f.inputs())}
        above = [(("",), ExportLevel.model_construct())]
        bare = _without_paths(top)
        yield from self.level([*above, (_FILE, file)], ())
        yield from self.level([(_FILE, file), ((), bare)], ())
        yield from self.order()

    def _source(self, path: str, base: Steps) -> None:
        """Any name can be a column's."""

    def _find(self, used: str | formulas.Total, user: str | None, lineage: Lineage, number: bool) -> KeyPath:
        found = super()._find(used, user, lineage, number)
        if found[:1] == _FILE and lineage[-1][0] != _FILE and used in self._late:
            raise ValueError(f"'{used}' is a total over the file, which is known only after its documents.")
        return found


def _has_total(field: ExportField) -> bool:
    return any(isinstance(used, formulas.Total) for _, used in field.inputs())


def _without_paths(level: ExportLevel) -> ExportLevel:
    children = {name: _without_paths(child) for name, child in level.children.items()}
    return level.model_copy(update={"each": None, "children": children})


def _unused_settings(at: KeyPath, level: ExportLevel, settings: MappedOutput) -> Mistakes:
    is_tree = isinstance(settings, JsonOutput | XmlOutput)
    if level.each and not is_tree:
        yield (*at, "each"), "each is for XML and JSON."
    for name, child in level.written_children.items():
        if child.before and not is_tree:
            yield (*at, "children", name, "before"), "before is for XML and JSON."
        elif child.before and child.before not in level.written:
            hint = suggest(child.before, level.written)
            yield (*at, "children", name, "before"), f"the parent writes no field '{child.before}'. {hint}"
    for where, field in _fields(at, level):
        if (field.width or field.quote) and not isinstance(settings, CsvOutput):
            yield where[:-1], "width and quote are for CSV."
        elif (field.align or field.fill) and not (field.width or isinstance(settings, FixedOutput)):
            yield where[:-1], "align and fill are for fixed width, or for a CSV field with a width."
        if field.grouping and field.grouping == (field.mark or getattr(settings, "decimal", ".")):
            yield where[:-1], "decimal and thousands must be different marks."


def _records(at: KeyPath, level: ExportLevel, settings: MappedOutput) -> Mistakes:
    fixed = isinstance(settings, FixedOutput)
    limit = (settings.record_length or MAX_RECORD) if isinstance(settings, FixedOutput) else MAX_COLUMNS
    taken: dict[str | None, list[tuple[int, int, KeyPath]]] = {}
    for where, field in _fields(at, level):
        try:
            if not fixed and not field.to.isdecimal():
                raise ValueError("the first column has a number, so each needs one. Or give all a name.")
            part = span(field.to)
            if (part.stop or part.start + 1) > limit:
                raise ValueError(f"this lies past the end of the record, which is at {limit:,}.")
            taken.setdefault(field.part, []).append((part.start, part.stop or limit, where))
        except ValueError as error:
            yield where, str(error)
    for spans in taken.values():
        for (_, end, first), (start, _, where) in pairwise(sorted(spans)):
            if start < end:
                yield where, f"this overlaps '{first[-2]}'. Move one, or give it another record."


def _table(top: ExportLevel, file: ExportLevel, settings: MappedOutput) -> Mistakes:
    advice = " Number the columns to write records." if isinstance(settings, CsvOutput) else ""
    for where, _ in _fields(_FILE, file):
        yield where[:-1], f"a table has no place for a value of the file.{advice}"
    nests = isinstance(settings, ParquetOutput)
    names: set[str] = set()
    for at, level in _levels((), top):
        names = set(level.written_children) if nests else names
        if len(level.written_children) > 1 and not nests:
            yield (*at, "children"), f"a table has room for one child at each level.{advice}"
        for where, field in _fields(at, level):
            if field.part:
                yield (*where[:-1], "record"), f"a table has one kind of row.{advice}"
            if field.to.isdecimal() and isinstance(settings, CsvOutput | ExcelOutput):
                yield where, f"give the column a name. Columns stand in the order of their fields.{advice}"
            elif field.to in names:
                yield where, f"the column '{field.to}' is written already."
            names.add(field.to)


def _tree(top: ExportLevel, file: ExportLevel, settings: JsonOutput | XmlOutput) -> Mistakes:
    try:
        steps = document_steps(top, settings)
        _check_steps(steps, settings, is_child=True)
        if steps and settings.type == "jsonl":
            raise ValueError("in JSON Lines each line is a document. Remove each.")
    except ValueError as error:
        yield ("each",), str(error)
        return
    around = 1 if isinstance(settings, XmlOutput) else 0
    if file.written and len(steps) <= around:
        yield _FILE, "nothing is around the documents to hold these fields. Give each a longer path."
    else:
        yield from _nodes(_FILE, file, ROOT, settings, steps)
    yield from _nodes((), top, ROOT + steps, settings)


def _nodes(
    at: KeyPath, level: ExportLevel, base: Steps, settings: JsonOutput | XmlOutput, documents: Steps = ()
) -> Mistakes:
    fields, children = list(level.written.items()), list(level.written_children.items())
    root = Node.of_row(base)
    if documents:
        root.add(documents, 0, is_child=True)
    befores = [child.before if child.before in level.written else None for _, child in children]
    for is_child, number in in_order([(name, field.part) for name, field in fields], befores):
        name = (children if is_child else fields)[number][0]
        where = (*at, "children", name, "each") if is_child else (*at, "fields", name, "to")
        try:
            steps = steps_within(path_of(*children[number]) if is_child else fields[number][1].to, base)
            _check_steps(steps, settings, is_child=is_child)
            if is_child and not steps:
                raise ValueError("each names what repeats inside the parent.")
            if documents and isinstance(settings, XmlOutput) and steps[:1] != documents[:1]:
                raise ValueError(f"XML has one root. Start the path with /{documents[0].name}.")
            root.add(steps, number, is_child=is_child)
            if isinstance(settings, JsonOutput) and any(n.below and n.value is not None for n in root.walk()):
                root = Node()
                raise ValueError("in JSON a key holds either a value or further keys.")
        except ValueError as error:
            yield where, str(error)
            continue
        if is_child:
            yield from _nodes(where[:-1], children[number][1], base + steps, settings)


def _check_steps(steps: Steps, settings: JsonOutput | XmlOutput, *, is_child: bool) -> None:
    if isinstance(settings, JsonOutput):
        if any(step.predicates for step in steps):
            raise ValueError("a path in JSON has no tests. Write an array with a child.")
        return
    if is_child and not steps:
        raise ValueError("each names an element, such as /Invoice or /Orders/Order.")
    for index, step in enumerate(steps, 1):
        if step.name.startswith("@") and (is_child or index < len(steps) or step.predicates):
            raise ValueError(f"the attribute {step.name} can only end a field's path.")
        settings.check_name(step.name.removeprefix("@"))
        for test in step.predicates:
            if isinstance(test, Predicate):
                if test.value is None or test.negated or not test.steps:
                    raise ValueError("a test says what to write, as in Party[@role='buyer'] or Note[2].")
                _check_steps(test.steps, settings, is_child=False)
