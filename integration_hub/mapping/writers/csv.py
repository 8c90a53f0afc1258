"""Delimited text. Lines are put together by column, as pyarrow's own writer quotes every text."""

import pyarrow as pa
import pyarrow.compute as pc

from integration_hub.config.outputs import CsvOutput
from integration_hub.mapping.writers.blocks import Block, Cells, Flat
from integration_hub.mapping.writers.fixed import padded
from integration_hub.mapping.writers.strings import content, gathered, joined, replaced, wrapped
from integration_hub.mapping.writers.text import Spelling

# A leading =, or + - @ before a function call or a DDE command. Numbers, phone numbers and codes are not.
_FORMULA = r"(?s)^\s*(=|[+\-@].*([A-Za-z][\w.]*\(|\|.*!))"


def formula_signs(delimiter: str) -> str:
    """A pattern for whole lines of CSV. It matches every formula in them, and little else."""
    apart, inner = rf"\x{ord(delimiter):02x}\n", "(|".replace(delimiter, "")
    return rf'(?:^|[{apart}])(?:"\s*[=+\-@]|\s*(?:=|[+\-@][^{apart}]*[{inner}]))'


class Csv:
    """One table. For a file with record types, `record` writes the lines."""

    separator = ""

    def __init__(self, settings: CsvOutput, spelling: Spelling) -> None:
        self._settings = settings
        self._spelling = spelling
        self._special = [settings.delimiter, '"', "\r", "\n"]
        self._defused = 0
        self._titles: list[str] | None = None

    def documents(self, block: Block) -> pa.Array:
        table = Flat(block)
        table.expect(self._titles or table.titles)
        lines = self._lines(table.spread([self._cells(cells) for cells in table.columns]))
        return gathered(lines, table.owners, len(block)) if block.children else lines

    def around(self, files: Block, *, single: bool) -> tuple[pa.Array, pa.Array]:
        self._titles = Flat(files.children[0]).titles
        header = ""
        if self._settings.header and self._titles:
            names = self._cells(Cells("", pa.array(self._titles, pa.string()), str))
            header = self._lines([names.slice(index, 1) for index in range(len(names))])[0].as_py()
        return joined([header], len(files)), joined([], len(files))

    def record(self, columns: list[Cells]) -> pa.Array:
        numbered = {int(cells.style.to): self._cells(cells) for cells in columns}
        unused = joined(['""' if self._settings.quoting == "all" else ""], len(columns[0].array))
        return self._lines([numbered.get(number, unused) for number in range(1, max(numbered) + 1)])

    def warnings(self) -> list[str]:
        found = f"Values that a spreadsheet would run as a formula got a leading apostrophe: {self._defused}."
        return [f"{found} To send them unchanged, set formulas: keep."] if self._defused else []

    def _lines(self, cells: list[pa.Array]) -> pa.Array:
        if len(cells) == 1:
            # Readers skip an empty line, and the row would be lost.
            cells = [pc.if_else(pc.equal(cells[0].fill_null(""), ""), '""', cells[0])]
        last = joined([cells[-1], self._settings.ending], len(cells[-1]))
        return pc.binary_join_element_wise(
            *cells[:-1], last, self._settings.delimiter, null_handling="replace"
        )

    def _cells(self, cells: Cells) -> pa.Array:
        text = self._spelling.text(cells)
        if cells.style.width:
            text = padded(cells, text, cells.style.width, content(text).to_pybytes())
        raw = content(text).to_pybytes()
        if self._settings.formulas == "defuse" and any(sign in raw for sign in b"=(|"):
            formulas = pc.match_substring_regex(text, _FORMULA)
            if formulas.true_count:
                self._defused += formulas.true_count
                text = pc.if_else(formulas, wrapped("'", text, ""), text)
                raw += b"'"
        if self._settings.quoting == "all" or cells.style.quote:
            return wrapped('"', replaced(text.fill_null(""), {'"': '""'}, raw), '"')
        present = [piece for piece in self._special if piece.encode() in raw]
        if not present:
            return text
        needed = pc.match_substring(text, present[0])
        for piece in present[1:]:
            needed = pc.or_(needed, pc.match_substring(text, piece))
        quoted = wrapped('"', replaced(text.filter(needed), {'"': '""'}, raw), '"')
        return pc.replace_with_mask(text, needed.fill_null(False), quoted)
