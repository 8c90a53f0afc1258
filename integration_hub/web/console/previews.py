"""The start of a payload, as text for a page."""

from collections.abc import Iterable
from dataclasses import dataclass

SHOWN = 200 << 10


def start_of(parts: Iterable[bytes]) -> bytes:
    """One byte more than is shown, if there is more."""
    start = b""
    for part in parts:
        if len(start := start + part[: SHOWN + 1]) > SHOWN:
            break
    return start[: SHOWN + 1]


@dataclass(frozen=True)
class Preview:
    text: str | None  # None for a binary file.
    is_cut: bool

    @classmethod
    def of(cls, start: bytes, encoding: str) -> Preview:
        try:
            text = start[:SHOWN].decode(encoding, errors="replace")
        except LookupError, UnicodeError:  # A partner's XML may declare anything.
            text = start[:SHOWN].decode(errors="replace")
        return cls(None if "\0" in text else text, len(start) > SHOWN)
