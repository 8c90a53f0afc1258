"""Fixed-width text. Positions count characters, not bytes."""

import pyarrow as pa
import pyarrow.compute as pc

from integration_hub.config.mapping.paths import span
from integration_hub.config.outputs import FixedOutput
from integration_hub.mapping.writers.blocks import Cells
from integration_hub.mapping.writers.strings import Piece, content, has_controls, joined, wrapped
from integration_hub.mapping.writers.text import Spelling


class FixedWidth:
    def __init__(self, settings: FixedOutput, spelling: Spelling) -> None:
        self._settings = settings
        self._spelling = spelling

    def record(self, columns: list[Cells]) -> pa.Array:
        length = self._settings.record_length
        pieces: list[Piece] = []
        at = 0
        for cells in sorted(columns, key=lambda cells: span(cells.style.to).start):
            part = span(cells.style.to)
            end = part.stop or length
            pieces += [" " * (part.start - at), self._padded(cells, end and end - part.start)]
            at = end or 0
        pieces += [" " * (length - at if length else 0), self._settings.ending]
        return joined(pieces, len(columns[0].array))

    def _padded(self, cells: Cells, width: int | None) -> pa.Array:
        text = self._spelling.text(cells)
        raw = content(text).to_pybytes()
        if has_controls(raw):
            reason = "holds a line break, which would split its record. Replace it with a transform."
            cells.refuse(pc.match_substring_regex(text, r"[\r\n]"), text, reason)
        return padded(cells, text, width, raw) if width else text


def padded(cells: Cells, text: pa.Array, width: int, raw: bytes) -> pa.Array:
    """`raw` is the content of `text`."""
    if cells.style.sign == "trailing":
        # The sign has its own position, so that digits keep theirs.
        text = pc.if_else(pc.ends_with(text, "-"), text, wrapped("", text, " "))
    fill = cells.style.fill or " "
    # The ASCII kernels are several times faster.
    is_ascii = raw.isascii() and fill.isascii()
    lengths = pc.binary_length(text) if is_ascii else pc.utf8_length(text)
    reason = f"is wider than the {width} positions at {cells.style.to}."
    cells.refuse(pc.greater(lengths, width), text, reason)
    right = (cells.style.align or ("right" if cells.is_number else "left")) == "right"
    pad = getattr(pc, f"{'ascii' if is_ascii else 'utf8'}_{'l' if right else 'r'}pad")
    if cells.is_number and fill.isdigit() and (fill != "0" or not right):
        cells.refuse(pc.less(lengths, width), text, f"would become another number if filled with {fill}.")
    filled = pad(text, width, fill)
    if cells.is_number and fill == "0" and b"-" in raw:
        signed = pc.binary_replace_slice(pad(pc.ascii_ltrim(text, "-"), width - 1, fill), 0, 0, "-")
        filled = pc.if_else(pc.starts_with(text, "-"), signed, filled)
    # Zeros would turn no value into a value.
    return filled.fill_null(" " * width) if filled.null_count else filled
