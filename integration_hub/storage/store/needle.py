"""A text to look for in payloads, whose encoding and escapes are not known."""

import json
import re
import unicodedata
from collections.abc import Iterable, Mapping
from contextlib import suppress

_ENCODINGS = ("utf-8", "cp1252", "utf-16-le")
# What plain text, CSV, XML and JSON must write for a character. In one pattern, a search could backtrack.
_QUOTINGS: tuple[Mapping[str, str], ...] = ({}, {'"': '""'}, {"&": "&amp;"}, {'"': '\\"', "\\": "\\\\"})
_OPTIONAL = {"'": "&apos;", '"': "&quot;", "<": "&lt;", ">": "&gt;", "/": "\\/"}
_LONGEST = 32  # Bytes for one character.


def cases(text: str) -> set[str]:
    """For a database that folds the case of ASCII letters only."""
    return {text, text.lower(), text.upper(), text.title()}


class Needle:
    """Letter case is ignored. With `whole`, it is found only where no letter or digit adjoins it."""

    def __init__(self, text: str, *, whole: bool = False) -> None:
        self._word = re.compile(rf"(?<![\w-]){re.escape(text)}(?![\w-])", re.IGNORECASE) if whole else None
        text = unicodedata.normalize("NFC", text)
        self._overlap = _LONGEST * len(text)
        # No program escapes these, and looking for them is far quicker than a pattern.
        plain = max(re.findall("[A-Za-z0-9]*", text), key=len).lower()
        self._patterns: dict[bytes, set[re.Pattern[bytes]]] = {}
        for encoding in _ENCODINGS:
            self._patterns.setdefault(plain.encode(encoding), set()).update(
                re.compile(b"".join(_pattern(character, quoting, encoding) for character in text))
                for quoting in _QUOTINGS
            )

    def is_in(self, text: str | None) -> bool:
        if self._word:
            return bool(self._word.search(text or ""))
        return self.is_among([(text or "").encode(errors="replace")])

    def is_among(self, parts: Iterable[bytes]) -> bool:
        tail = b""
        for part in parts:
            tail = tail[-self._overlap :] + part.lower()
            for plain, patterns in self._patterns.items():
                if plain in tail and any(pattern.search(tail) for pattern in patterns):
                    return True
        return False


def _pattern(character: str, quoting: Mapping[str, str], encoding: str) -> bytes:
    """Each way to write one character, in a payload whose ASCII letters are in lower case."""
    forms = {quoting.get(character, character), _OPTIONAL.get(character, "")}
    for case in cases(character) if not character.isascii() else ():
        forms |= {case, unicodedata.normalize("NFD", case), json.dumps(case)[1:-1]}
    if not (character.isascii() and character.isalnum()):
        for number in (ord(case) for case in cases(character) if len(case) == 1):
            forms |= {f"&#{number:0{width}};" for width in (1, 3, 4)}
            forms |= {f"&#x{number:0{width}x};" for width in (1, 4)} | {f"\\u{number:04x}"}
    spellings = set()
    for form in filter(None, forms):
        with suppress(UnicodeError):
            spellings.add(re.escape(form.encode(encoding).lower()))
    return b"(?:%b)" % b"|".join(sorted(spellings))
