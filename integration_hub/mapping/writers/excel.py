"""Excel workbooks. The sheet's XML is put together by column, as libraries make a call for each cell."""

import re
import zipfile
from collections.abc import Iterable, Iterator
from itertools import chain
from typing import IO

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from integration_hub.config.mapping.review import MAX_COLUMNS
from integration_hub.config.outputs import ExcelOutput
from integration_hub.errors import DataError
from integration_hub.mapping.fields.values import by_value
from integration_hub.mapping.writers.blocks import Block, Cells, Flat
from integration_hub.mapping.writers.dates import on_the_clock
from integration_hub.mapping.writers.strings import Piece, content, joined, replaced, wrapped
from integration_hub.mapping.writers.text import Spelling, is_bare_number
from integration_hub.mapping.writers.xml import FORBIDDEN, IN_TEXT, may_hold_forbidden, quoted
from integration_hub.mapping.writers.zones import DAY

MAX_ROWS = 1_048_576
MAX_TEXT = 32_767
MAX_DIGITS = 15  # Excel drops the rest of a number.
MAX_SHEET = 2_000_000_000  # Bytes. More needs ZIP64, which Excel reads unreliably.

_DAYS_TO_1970 = 25_569
_FIRST_DAY = 61  # 1 March 1900. Excel counts a 29 February before it.
_COARSE_DAY = 65_536  # From here on, in 2079, a cell's float cannot tell microseconds apart.
_SPECIAL = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]|_(?=x[0-9A-Fa-f]{4})")
_DATE, _DATETIME, _BOLD, _TIME = 1, 2, 3, 4  # Among the cell formats below.

_SCHEMAS = "http://schemas.openxmlformats.org"
_MAIN = f'xmlns="{_SCHEMAS}/spreadsheetml/2006/main"'
_LINKS = f"{_SCHEMAS}/officeDocument/2006/relationships"
_TYPE = "application/vnd.openxmlformats-officedocument.spreadsheetml"
_DECLARATION = '<?xml version="1.0" encoding="UTF-8" standalone="yes"?>\n'
_SHEET = "xl/worksheets/sheet1.xml"


def _links(**targets: str) -> str:
    links = (
        f'<Relationship Id="{kind}" Type="{_LINKS}/{kind}" Target="{to}"/>' for kind, to in targets.items()
    )
    return f'<Relationships xmlns="{_SCHEMAS}/package/2006/relationships">{"".join(links)}</Relationships>'


_PARTS = {
    "[Content_Types].xml": f'<Types xmlns="{_SCHEMAS}/package/2006/content-types">'
    '<Default Extension="rels" ContentType="application/vnd.openxmlformats-package.relationships+xml"/>'
    '<Default Extension="xml" ContentType="application/xml"/>'
    f'<Override PartName="/xl/workbook.xml" ContentType="{_TYPE}.sheet.main+xml"/>'
    f'<Override PartName="/{_SHEET}" ContentType="{_TYPE}.worksheet+xml"/>'
    f'<Override PartName="/xl/styles.xml" ContentType="{_TYPE}.styles+xml"/></Types>',
    "_rels/.rels": _links(officeDocument="xl/workbook.xml"),
    "xl/_rels/workbook.xml.rels": _links(worksheet="worksheets/sheet1.xml", styles="styles.xml"),
    "xl/styles.xml": f'<styleSheet {_MAIN}><numFmts count="2">'
    '<numFmt numFmtId="164" formatCode="yyyy\\-mm\\-dd"/>'
    '<numFmt numFmtId="165" formatCode="yyyy\\-mm\\-dd\\ hh:mm:ss"/></numFmts>'
    '<fonts count="2"><font><sz val="11"/><name val="Calibri"/></font>'
    '<font><b/><sz val="11"/><name val="Calibri"/></font></fonts>'
    '<fills count="2"><fill><patternFill patternType="none"/></fill>'
    '<fill><patternFill patternType="gray125"/></fill></fills>'
    '<borders count="1"><border/></borders><cellStyleXfs count="1"><xf/></cellStyleXfs>'
    '<cellXfs count="5"><xf xfId="0"/><xf xfId="0" numFmtId="164" applyNumberFormat="1"/>'
    '<xf xfId="0" numFmtId="165" applyNumberFormat="1"/><xf xfId="0" fontId="1" applyFont="1"/>'
    '<xf xfId="0" numFmtId="21" applyNumberFormat="1"/></cellXfs>'
    '<cellStyles count="1"><cellStyle name="Normal" xfId="0" builtinId="0"/></cellStyles></styleSheet>',
}


class Workbook:
    def __init__(self, settings: ExcelOutput, spelling: Spelling) -> None:
        self._settings = settings
        self._spelling = spelling
        self._as_text: dict[str, None] = {}  # The columns in which Excel would have changed a value.

    def write(self, blocks: Iterable[Block], target: IO[bytes]) -> list[str]:
        sheet = f'<sheet name="{quoted(self._settings.sheet)}" sheetId="1" r:id="worksheet"/>'
        book = f'<workbook {_MAIN} xmlns:r="{_LINKS}"><sheets>{sheet}</sheets></workbook>'
        with zipfile.ZipFile(target, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
            for name, text in (_PARTS | {"xl/workbook.xml": book}).items():
                # Unlike writestr, this stamps no time, so that the same rows give the same bytes.
                with archive.open(name, "w") as part:
                    part.write((_DECLARATION + text).encode())
            with archive.open(_SHEET, "w") as part:
                self._sheet(map(Flat, blocks), part)
        names = ", ".join(f"'{name}'" for name in self._as_text)
        reason = f"Excel would change some values, such as numbers of more than {MAX_DIGITS} digits"
        return [f"{reason}. They were written as text, in {names}."] if names else []

    def _sheet(self, tables: Iterator[Flat], part: IO[bytes]) -> None:
        first = next(tables)
        if len(first.titles) > MAX_COLUMNS:
            raise DataError(f"A sheet holds {MAX_COLUMNS:,} columns. Select fewer, or use CSV.")
        part.write(f"{_DECLARATION}<worksheet {_MAIN}>{self._widths(first)}<sheetData>".encode())
        done = size = 0
        if self._settings.header:
            names = [Cells(name, pa.array([name]), lambda _: "The header") for name in first.titles]
            part.write(content(_rows([_strings(x, x.array, f' s="{_BOLD}"') for x in names], 0, 1)))
            done = 1
        for table in chain([first], tables):
            table.expect(first.titles)
            rows = content(
                _rows(table.spread(list(map(self._cells, table.columns))), done, len(table.owners))
            )
            done, size = done + len(table.owners), size + len(rows)
            if done > MAX_ROWS or size > MAX_SHEET:
                raise DataError(f"A sheet holds {MAX_ROWS:,} rows and 2 GB. Export less, or use CSV.")
            part.write(rows)
        part.write(b"</sheetData></worksheet>")

    def _widths(self, table: Flat) -> str:
        """A date in a narrow column shows as ####."""
        columns = []
        for number, (title, cells) in enumerate(zip(table.titles, table.columns, strict=True), 1):
            longest = pc.max(pc.utf8_length(self._spelling.text(cells))).as_py() or 0
            width = min(max(longest, len(title), 19 if _is_moment(cells) else 10), 60) + 2
            columns.append(f'<col min="{number}" max="{number}" width="{width}" customWidth="1"/>')
        return f"<cols>{''.join(columns)}</cols>" if columns else ""

    def _cells(self, cells: Cells) -> pa.Array:
        """Each cell from after its address on, or null for an empty one."""
        kind = cells.array.type
        if pa.types.is_boolean(kind):
            return wrapped(' t="b"><v>', cells.array.cast(pa.int8()).cast(pa.string()), "</v></c>")
        if pa.types.is_time(kind):
            microseconds = cells.array.cast(pa.time64("us"), safe=False).cast(pa.int64())
            serials = pc.divide(microseconds, float(DAY)).cast(pa.string())
            return wrapped(f' s="{_TIME}"><v>', serials, "</v></c>")
        if _is_moment(cells) and not cells.style.pattern:
            days, rest = np.divmod(on_the_clock(cells, self._spelling.zone)[1], DAY)
            serials = pa.array(days + _DAYS_TO_1970 + rest / DAY).cast(pa.string())
            style = _DATE if pa.types.is_date(kind) else _DATETIME
            typed = pc.if_else(
                cells.array.is_valid(), wrapped(f' s="{style}"><v>', serials, "</v></c>"), None
            )
            unfit = (days < _FIRST_DAY - _DAYS_TO_1970) | (
                (days >= _COARSE_DAY - _DAYS_TO_1970) & (rest % 1000 > 0)
            )
            return self._or_text(cells, typed, pa.array(unfit))
        text = self._spelling.text(cells)
        if not is_bare_number(cells):
            return _strings(cells, text)
        typed = wrapped("><v>", text, "</v></c>")
        if pa.types.is_floating(kind):
            return typed
        digits = pc.binary_length(pc.replace_substring(pc.ascii_trim(text, "-0."), ".", ""))
        return self._or_text(
            cells, typed, pc.or_(pc.greater(digits, MAX_DIGITS), pc.greater(pc.binary_length(text), 300))
        )

    def _or_text(self, cells: Cells, typed: pa.Array, unfit: pa.Array) -> pa.Array:
        if not unfit.true_count:
            return typed
        self._as_text[cells.name] = None
        return pc.if_else(unfit, _strings(cells, self._spelling.text(cells)), typed)


def _is_moment(cells: Cells) -> bool:
    return bool(pa.types.is_date(cells.array.type) or pa.types.is_timestamp(cells.array.type))


def _strings(cells: Cells, text: pa.Array, style: str = "") -> pa.Array:
    """Inline strings, which Excel never runs as a formula."""
    if (pc.max(pc.binary_length(text)).as_py() or 0) > MAX_TEXT:
        # Excel counts a character beyond the basic plane as two.
        units = pc.add(pc.utf8_length(text), pc.count_substring_regex(text, r"[\x{10000}-\x{10ffff}]"))
        cells.refuse(
            pc.greater(units, MAX_TEXT), text, f"is longer than the {MAX_TEXT:,} characters of a cell."
        )
    raw = content(text).to_pybytes()
    if b"_x" in raw or (may_hold_forbidden(raw) and pc.match_substring_regex(text, FORBIDDEN).true_count):
        text = by_value(text, _escaped, pa.string(), {})
    start = f'{style} t="inlineStr"><is><t xml:space="preserve">'
    return wrapped(start, replaced(text, IN_TEXT, raw), "</t></is></c>")


def _escaped(text: str) -> str:
    """Excel spells what XML forbids as _x0001_, so text that looks like that needs the same."""
    return _SPECIAL.sub(lambda match: f"_x{ord(match[0]):04X}_", text)


def _rows(cells: list[pa.Array], before: int, size: int) -> pa.Array:
    numbers = pa.array(np.arange(before + 1, before + size + 1)).cast(pa.string())
    pieces: list[Piece] = ['<row r="', numbers, '">']
    for index, rest in enumerate(cells):
        cell = [f'<c r="{_letters(index)}', numbers, '"', rest]
        pieces += [joined(cell, size, strict=True)] if rest.null_count else cell
    return joined([*pieces, "</row>"], size)


def _letters(index: int) -> str:
    return (_letters(index // 26 - 1) if index >= 26 else "") + chr(ord("A") + index % 26)
