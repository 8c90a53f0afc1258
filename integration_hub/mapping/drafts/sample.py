"""Drafts a mapping from a sample: first with every value as text, then with the types that fit."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path
from typing import Any

import pyarrow as pa
from pydantic import TypeAdapter, ValidationError

from integration_hub.config.mapping import Field, Mapping
from integration_hub.config.mapping.formats import Xml
from integration_hub.config.mapping.paths import TOP
from integration_hub.config.problems import explain
from integration_hub.errors import DataError, SetupError
from integration_hub.mapping.drafts.writing import Spec, new_name, to_yaml
from integration_hub.mapping.fields.numbers import Notation
from integration_hub.mapping.fields.types import convert
from integration_hub.mapping.fields.values import Reasons
from integration_hub.mapping.formats import excel
from integration_hub.mapping.formats.delimited import DELIMITERS, HEAD
from integration_hub.mapping.formats.grid import Record, folded
from integration_hub.mapping.formats.json import JsonSyntax
from integration_hub.mapping.formats.remarks import remark
from integration_hub.mapping.formats.text import decode
from integration_hub.mapping.formats.workbook import Workbook, readable
from integration_hub.mapping.formats.xml import XmlSyntax, local_name
from integration_hub.mapping.mapper import Mapper
from integration_hub.mapping.rows import Column, PayloadError

MAX_SAMPLE = 20 << 20
MAX_LEVELS = 20

_KINDS = {".xml": "xml", ".json": "json", ".jsonl": "json", ".csv": "csv", ".tsv": "csv", ".xlsx": "excel"}
# Digits alone are as often a code as a number, so that the name has to tell.
_AMOUNT = re.compile(r"(^|_)(qty|quantity|amount|amt|price|total|sum|weight|percent|rate|balance)$")


def draft_from_sample(sample: Path, kind: str | None, encoding: str | None) -> str:
    kind = kind or _KINDS.get(sample.suffix.lower())
    if kind not in {*_KINDS.values(), "fixed"}:
        raise SetupError("Say what the sample is: --format xml, json, csv, fixed or excel.")
    if sample.stat().st_size > MAX_SAMPLE:
        raise DataError(f"{sample} is larger than {MAX_SAMPLE >> 20} MB. Use a smaller sample.")
    payload, settings = sample.read_bytes(), {"type": kind} | ({"encoding": encoding} if encoding else {})
    try:
        bare = _validated({"format": settings, "fields": {"any": "1"}})
        if kind in ("xml", "json"):
            draft = _from_tree(payload, bare)
        elif kind == "excel":
            draft = _from_workbook(payload, settings)
        else:
            text = decode(payload, encoding or "utf-8")
            draft = _from_delimited(text, settings) if kind == "csv" else _from_fixed(text)
    except PayloadError as error:
        reason = error.fault.reason
        if (remedy := error.fault.remedy) and remedy.setting == "encoding":
            reason = f"{remedy.problem}. Give --encoding, such as cp1252 or utf-16"
        raise DataError(": ".join(filter(None, (str(sample), error.fault.place, f"{reason}.")))) from None
    if not draft["fields"]:
        raise DataError(f"{sample} holds no values to map.")
    draft = {"format": settings if len(settings) > 1 else kind} | draft
    mapper = Mapper([_validated(draft)], time_zone="UTC", definitions=Path())
    rows = [document.values for batch in mapper.map([payload]) for document in batch.documents()]
    _add_types(draft, rows, point_by_default=kind in ("xml", "json", "excel"))
    return to_yaml(draft, [f"Drafted from {sample.name}. Delete what you do not need, and check the types."])


def _validated(draft: Spec) -> Mapping:
    try:
        return TypeAdapter(Mapping).validate_python(draft)
    except ValidationError as error:
        raise SetupError("\n".join(f"{at[-1]}: {message}" for at, message in explain(error))) from None


@dataclass
class _Shape:
    """What the nodes at one path have between them."""

    repeats: bool = False
    has_value: bool = False
    children: dict[str, _Shape] = field(default_factory=dict)

    def add_element(self, element: Any) -> None:
        self.has_value |= not len(element) and (bool((element.text or "").strip()) or not element.attrib)
        for name in element.attrib:
            if "XMLSchema-instance" not in name:
                self.children[f"@{local_name(name)}"] = _Shape(has_value=True)
        counts = Counter(local_name(child.tag) for child in element)
        for child in element:
            shape = self.children.setdefault(local_name(child.tag), _Shape())
            shape.repeats |= counts[local_name(child.tag)] > 1
            shape.add_element(child)

    def add_value(self, value: Any) -> None:
        is_object = isinstance(value, dict) and value
        if is_object and all(key.isdecimal() and isinstance(item, dict) for key, item in value.items()):
            value = list(value.values())  # As a mapping reads it.
        if isinstance(value, list):
            self.repeats = True
            for item in value:
                self.add_value(item)
        elif isinstance(value, dict):
            for key, item in value.items():
                quote = "" if re.fullmatch(r"[\w@$][\w@$.:-]*", key) else '"' if "'" in key else "'"
                self.children.setdefault(f"{quote}{key}{quote}", _Shape()).add_value(item)
        else:
            self.has_value = True

    def level(self, each: str, depth: int = 0) -> Spec:
        level: Spec = {"each": each, "fields": {}, "children": {}}
        for steps, shape in self._below(()):
            taken = {*level["fields"], *level["children"]}
            names = (new_name(" ".join(steps[-count:]) or "value", ()) for count in (2, 3, 4))
            name = new_name(next((name for name in names if name not in taken), " ".join(steps)), taken)
            if not (steps and shape.repeats):
                level["fields"][name] = {"from": "/".join(steps) or "."}
            elif depth < MAX_LEVELS and (shape.has_value or shape.children):
                level["children"][new_name(steps[-1], taken)] = shape.level("/".join(steps), depth + 1)
        return level

    def _below(self, steps: tuple[str, ...]) -> Iterator[tuple[tuple[str, ...], _Shape]]:
        if steps and self.repeats:
            yield steps, self
            return
        if self.has_value and all(name.startswith("@") for name in self.children):
            yield steps, self
        for name, child in self.children.items():
            yield from child._below((*steps, name))


def _from_tree(payload: bytes, bare: Mapping) -> Spec:
    shape, steps = _Shape(), []
    if isinstance(bare.format, Xml):
        (root,) = XmlSyntax(bare.format).parse(payload)
        shape.add_element(root)
        steps.append(local_name(root.tag))
    else:
        syntax = JsonSyntax(bare)
        shape.add_value(syntax.gather([syntax.parse(payload)])[0][TOP])
    # An envelope that holds just one thing is not the document.
    while len(shape.children) == 1 and (inner := next(iter(shape.children.values()))).children:
        steps += shape.children
        shape = inner
    level = shape.level("/" + "/".join(steps))
    if not level["fields"] and level["children"]:
        child: Spec = next(iter(level["children"].values()))
        return child | {"each": f"{level['each'].rstrip('/')}/{child['each']}"}
    return level


def _from_delimited(text: str, settings: Spec) -> Spec:
    def rows(delimiter: str) -> list[Record]:
        reader = csv.reader(
            io.StringIO(text[: min(HEAD, csv.field_size_limit())], newline=""), delimiter=delimiter
        )
        return [(reader.line_num, cells) for cells in islice(reader, 100) if "".join(cells).strip()]

    def regularity(delimiter: str) -> int:
        widths = Counter(len(cells) for _, cells in rows(delimiter))
        return max(((width - 1) * count**2 for width, count in widths.items()), default=0)

    delimiter = max(DELIMITERS, key=regularity)
    draft = _from_table(rows(delimiter), settings)
    if "header" in settings:
        settings["delimiter"] = delimiter
    return draft


def _from_workbook(payload: bytes, settings: Spec) -> Spec:
    with readable():
        book = Workbook(io.BytesIO(payload))
        heads = {
            name: head
            for name in book.sheets
            if name not in book.hidden
            and (head := excel.head(book, name, 100, book.read_merged_ranges(name)))
        }
    if len(heads) > 1:
        settings["sheet"] = next(iter(heads))
    return _from_table(next(iter(heads.values()), []), settings)


def _from_table(rows: Sequence[Record], settings: Spec) -> Spec:
    """The header is the first row of nearly full width, if it is made of words."""
    filled = [
        (line, {i: c.strip() for i, c in enumerate(cells, 1) if c and c.strip()}) for line, cells in rows
    ]
    widest = max((len(cells) for _, cells in filled), default=0)
    line, titles = next(((line, cells) for line, cells in filled if len(cells) > 0.7 * widest), (0, {}))
    if not all(re.search(r"[^\W\d]", title) for title in titles.values()):
        settings["header"] = False
        used = sorted({index for _, cells in filled for index in cells})
        return {"fields": {f"column_{index}": {"from": str(index)} for index in used}}
    fields: Spec = {}
    counts = Counter(map(folded, titles.values()))
    for index, title in titles.items():
        fields[new_name(title, fields)] = {"from": title if counts[folded(title)] == 1 else str(index)}
    if 1 not in counts.values():
        settings["header"] = line
    body = [(cells, remark("", cells.values())) for at, cells in filled if at > line]
    if any(is_remark for _, is_remark in body):
        for index, field_spec in zip(titles, fields.values(), strict=True):
            if all((index in cells) != bool(is_remark) for cells, is_remark in body):
                return {"skip": field_spec | {"empty": True}, "fields": fields}
    return {"fields": fields}


def _from_fixed(text: str) -> Spec:
    """A column begins after a position that is blank in every line."""
    lines = text.splitlines()[:1000]
    used = {index for line in lines for index, character in enumerate(line[:10_000]) if character != " "}
    starts = sorted(index for index in used if index - 1 not in used)
    ends = [*map(str, starts[1:]), ""]
    return {
        "fields": {
            f"at_{start + 1}": {"from": f"{start + 1}-{end}"}
            for start, end in zip(starts, ends, strict=False)
        }
    }


def _add_types(level: Spec, rows: list[dict[str, Any]], *, point_by_default: bool) -> None:
    for name, spec in level["fields"].items():
        if values := list(dict.fromkeys(row[name].strip() for row in rows if row[name])):
            spec |= _type_of(name, values, point_by_default) | {"#": values[0][:40]}
    for name, child in level.get("children", {}).items():
        _add_types(child, [line for row in rows for line in row[name]], point_by_default=point_by_default)


def _type_of(name: str, values: list[str], point_by_default: bool) -> Spec:
    """Settings under which every value reads. Where two that differ would both do, the field stays text."""
    column = Column(pa.array(values, pa.string()))

    def reads(settings: Spec) -> bool:
        bad: Reasons = {}
        notation = Notation.of(settings.get("decimal"), None, point_by_default=point_by_default)
        convert(column, Field.model_construct(**settings), notation, "UTC", bad)
        return not bad

    choices: list[list[Spec]] = []
    if {value.lower() for value in values} <= {"true", "false"}:
        return {"type": "boolean"}
    if "date" in name or not any(value.isdigit() for value in values):
        kind = "datetime" if any(re.search(r"\d:\d\d:\d|[T ]\d\d?:\d", value) for value in values) else "date"
        choices += [[{"type": kind}], [{"type": kind, "format": f} for f in ("dd/MM/yyyy", "MM/dd/yyyy")]]
    is_code = any(re.match(r"0\d", value) for value in values) or re.search(
        r"(^|_)(id|no|code|version)$", name
    )
    if _AMOUNT.search(name) or (not is_code and any(re.search(r"[.,]\d", value) for value in values)):
        choices += [[{"type": "decimal"}], [{"type": "decimal", "decimal": mark} for mark in ".,"]]
    for options in choices:
        if len(fitting := list(filter(reads, options))) == 1:
            return fitting[0]
    return {}
