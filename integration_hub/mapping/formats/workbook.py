"""The cells of an .xlsx file, as text.

The parts are read here because the ready-made readers hide what exactness needs: the digits as stored, the
number format, and whether a formula has a saved value.
"""

import posixpath
import re
import zipfile
import zlib
from array import array
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import datetime, timedelta
from decimal import Decimal
from functools import cache, partial
from typing import IO, Any

import numpy as np
from lxml import etree
from numpy.typing import NDArray

from integration_hub.mapping.formats.xml import SAFE, local_name
from integration_hub.mapping.limits import MAX_DOCUMENT, MAX_LINE, MAX_UNPACKED
from integration_hub.mapping.rows import PayloadError

Row = tuple[int, dict[int, str]]  # Its number, and its filled cells by column from 0.
MergedRanges = NDArray[np.intc]  # For each range its top, left, bottom and right, sorted by top.

_DATE_FORMATS = {*range(14, 18), 22, *range(27, 32), 36, *range(50, 59)}
_TIME_FORMATS = {*range(18, 22), *range(32, 36), 45, 46, 47}
_DECORATION = re.compile(r'"[^"]*"|[\\_*].|\[(?![hms]+\])[^\]]*\]|general', re.IGNORECASE)
_MERGED_RANGE = re.compile(
    rb"""<(?:\w{1,30}:)?mergeCell\s+ref\s*=\s*["']([A-Z]{1,3})([0-9]{1,7}):([A-Z]{1,3})([0-9]{1,7})["']"""
)
_ESCAPE = re.compile(r"_x((?![dD][89a-fA-F])[0-9A-Fa-f]{4})_")


class Typed(str):
    """A number, date or boolean cell, to which no marks or patterns apply."""

    __slots__ = ()


class Broken(str):
    """A cell without a usable value."""

    __slots__ = ()

    reason = "the cell shows an error"


class _Uncalculated(Broken):
    __slots__ = ()
    reason = "the formula has no saved value. Open the workbook in Excel and save it"


@contextmanager
def readable() -> Iterator[None]:
    try:
        yield
    except zipfile.BadZipFile, zlib.error, EOFError, RuntimeError, LookupError, ValueError, SyntaxError:
        reason = "not a readable .xlsx workbook. Save it in that format, without a password"
        raise PayloadError("", reason) from None


class Workbook:
    """To be used inside `readable()`."""

    def __init__(self, file: IO[bytes]) -> None:
        self._zip = zipfile.ZipFile(file)
        if sum(part.file_size for part in self._zip.infolist()) > MAX_UNPACKED:
            raise PayloadError("", f"the workbook unpacks to more than {MAX_UNPACKED >> 30} GB")
        self._parts = {name.lower().replace("\\", "/"): name for name in self._zip.namelist()}
        main = next((part for kind, part in self._links("").values() if kind == "officeDocument"), "")
        links, book = self._links(main), self._tree(main)
        parts = dict(links.values())
        in_1904 = any(item.get("date1904") in ("1", "true") for item in book.iter("{*}workbookPr"))
        self._epoch = datetime(1904, 1, 1) if in_1904 else datetime(1899, 12, 30)  # noqa: DTZ001
        self.sheets: dict[str, str] = {}
        self.hidden: set[str] = set()
        for sheet in book.iter("{*}sheet"):
            kind, part = links[{local_name(key): value for key, value in sheet.items()}["id"]]
            if kind == "worksheet":
                self.sheets[sheet.attrib["name"]] = part
            if sheet.get("state", "visible") != "visible":
                self.hidden.add(sheet.attrib["name"])
        strings = self._elements(parts["sharedStrings"], "si") if "sharedStrings" in parts else ()
        self._strings = [_rich_text(item) for item in strings]
        self._styles = self._number_styles(self._tree(parts["styles"])) if "styles" in parts else {}

    def _tree(self, part: str) -> Any:
        name = self._parts[part.lower()]
        if self._zip.getinfo(name).file_size > MAX_DOCUMENT:
            raise PayloadError("", f"the workbook's {part} unpacks to more than {MAX_DOCUMENT >> 20} MB")
        return etree.fromstring(self._zip.read(name), etree.XMLParser(**SAFE))

    def _links(self, part: str) -> dict[str, tuple[str, str]]:
        folder, name = posixpath.split(part)
        return {
            link.attrib["Id"]: (
                link.attrib["Type"].rpartition("/")[2],
                posixpath.normpath(posixpath.join(folder, link.attrib["Target"])).lstrip("/"),
            )
            for link in self._tree(posixpath.join(folder, "_rels", f"{name}.rels"))
        }

    def _elements(self, part: str, name: str) -> Iterator[Any]:
        with self._zip.open(self._parts[part.lower()]) as file:
            parser = etree.XMLPullParser(["end"], tag=f"{{*}}{name}", **SAFE)
            held = 0
            while block := file.read(1 << 16):
                parser.feed(block)
                if (held := held + len(block)) > MAX_LINE:
                    raise PayloadError("", f"a row unpacks to more than {MAX_LINE >> 20} MB")
                element: Any = None
                for _, element in parser.read_events():
                    yield element
                if element is not None:
                    held, parent = 0, element.getparent()
                    del parent[: parent.index(element)]
            parser.close()

    def _number_styles(self, styles: Any) -> dict[str, Callable[[str], str]]:
        codes = {item.get("numFmtId"): item.get("formatCode", "") for item in styles.iterfind("{*}numFmts/*")}
        shown: dict[str, Callable[[str], str]] = {}
        for index, style in enumerate(styles.iterfind("{*}cellXfs/{*}xf")):
            number = style.get("numFmtId", "0")
            built_in = "y" if int(number) in _DATE_FORMATS else "h" if int(number) in _TIME_FORMATS else ""
            code = _DECORATION.sub("", codes.get(number, built_in)).partition(";")[0].lower()
            if re.search("[dy]", code) or ("m" in code and not re.search("[hs]", code)):
                shown[str(index)] = self._date
            elif re.search("[hs]", code):
                shown[str(index)] = self._time
            elif re.fullmatch("00+", code):
                shown[str(index)] = partial(_padded, len(code))
        return shown

    def _date(self, serial: str) -> str:
        days = float(serial)
        # Excel counts a 29 February 1900, which never was.
        if self._epoch.year == 1899 and days < 61:
            if days < 1 or days >= 60:
                return self._time(serial) if days < 1 else "1900-02-29"
            days += 1
        moment = self._epoch + timedelta(milliseconds=round(days * 86_400_000))
        return moment.isoformat().removesuffix("T00:00:00")

    def _time(self, serial: str) -> str:
        seconds, milliseconds = divmod(round(abs(float(serial)) * 86_400_000), 1000)
        minutes, seconds = divmod(seconds, 60)
        fraction = f".{milliseconds:03}" if milliseconds else ""
        return f"{'-' if serial[0] == '-' else ''}{minutes // 60:02}:{minutes % 60:02}:{seconds:02}{fraction}"

    def rows(self, sheet: str) -> Iterator[Row]:
        number = 0
        for row in self._elements(self.sheets[sheet], "row"):
            number, column, cells = int(row.get("r", number + 1)), -1, {}
            if not 0 < number < 2**31:
                raise ValueError
            for cell in row:
                address = cell.get("r")
                column = _column(address.rstrip("0123456789")) if address else column + 1
                if len(cell) and (text := self._cell(cell)) and not text.isspace():
                    cells[column] = text
            if cells:
                yield number, cells

    def read_merged_ranges(self, sheet: str) -> MergedRanges:
        """They follow the rows in the file. Searching its bytes saves parsing all rows twice."""
        bounds, rest = array("i"), b""
        with self._zip.open(self._parts[self.sheets[sheet].lower()]) as file:
            while block := file.read(1 << 20):
                text, end = rest + block, 0
                for match in _MERGED_RANGE.finditer(text) if b"mergeCell" in text else ():
                    left, top, right, bottom = map(bytes.decode, match.groups())
                    bounds.extend((int(top), _column(left), int(bottom), _column(right)))
                    end = match.end()
                rest = text[max(end, len(text) - 200) :]
        ranges = np.frombuffer(bounds, np.intc).reshape(-1, 4)
        return ranges[np.argsort(ranges[:, 0], kind="stable")]

    def _cell(self, cell: Any) -> str | None:
        kind = cell.get("t")
        value = formula = None
        for part in cell:
            name = local_name(part.tag)
            if name == "v":
                value = part.text or ""
            elif name == "f":
                formula = part.text or ""
            elif name == "is":
                return _rich_text(part)
        if not value:
            is_empty_text = kind == "str" and value is not None
            return None if formula is None or is_empty_text else _Uncalculated(f"={formula}")
        if kind == "s":
            return self._strings[int(value)]
        if kind in (None, "n"):
            if not value.lstrip("-").isdigit():
                # A cell holds a binary fraction. What was typed is its shortest spelling, and what a formula
                # gave is good to the 15 digits that Excel shows.
                digits = repr(float(value)) if formula is None else f"{float(value):.15g}"
                value = f"{Decimal(digits):f}".removesuffix(".0")
            style = self._styles.get(cell.get("s", "0"))
            try:
                return Typed(style(value) if style else value)
            except OverflowError:
                return Broken("########")
        if kind == "b":
            return Typed("true" if value in ("1", "true") else "false")
        return Broken(value) if kind == "e" else Typed(value) if kind == "d" else _unescaped(value)


@cache
def _column(letters: str) -> int:
    if not re.fullmatch("[A-Z]{1,3}", letters):
        raise ValueError
    return sum((ord(letter) - 64) * 26**power for power, letter in enumerate(reversed(letters))) - 1


def _padded(width: int, number: str) -> str:
    return number.zfill(width) if number.isdigit() else number


def _rich_text(item: Any) -> str:
    if len(item) == 1 and local_name(item[0].tag) == "t":
        return _unescaped(item[0].text or "")
    # Phonetic hints have text too, which is not part of the value.
    runs = (run for run in item.iter("{*}t") if local_name(run.getparent().tag) != "rPh")
    return _unescaped("".join(run.text or "" for run in runs))


def _unescaped(text: str) -> str:
    return _ESCAPE.sub(lambda match: chr(int(match[1], 16)), text) if "_x" in text else text
