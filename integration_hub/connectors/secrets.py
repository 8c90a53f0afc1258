"""Keeps secrets out of errors, since servers and libraries quote what they were given."""

import base64
import html
import json
import logging
import re
from collections.abc import Mapping
from urllib.parse import quote, quote_plus, unquote

from pydantic import BaseModel, SecretStr

# The secret part of a connection string, a shared access signature or a database URL.
_PART = re.compile(r"(?:key|sig|signature|password)=([^;&\s]+)|://[^/:]*:([^@]+)@", re.IGNORECASE)
# What is derived from a secret and serves in its place.
_SIGNATURE = re.compile(r"(\bsig=|SharedKey [^:\s]+:)[^&\s'\"]+", re.IGNORECASE)
_SECRET_NAME = re.compile(r"key|token|secret|password|auth|cookie", re.IGNORECASE)
_DISTINCT = 12  # Characters from which a piece of a secret is unlikely to be an ordinary word.


class Secrets:
    """Knows all that some settings hold. Safe to share between threads."""

    def __init__(self, settings: BaseModel | SecretStr | Mapping[str, str]) -> None:
        self._spellings: set[str] = set()
        self._gather(settings)

    def add(self, secret: str) -> str:
        for text in {secret, unquote(secret)}:
            self._spellings.update(_spellings(text) - {""})
        return secret

    def hidden(self, text: object) -> str:
        shown = str(text)
        for spelling in sorted(self._spellings.copy(), key=len, reverse=True):
            shown = shown.replace(spelling, "***")
        return without_signatures(shown)

    def _gather(self, value: object) -> None:
        if isinstance(value, SecretStr):
            text = value.get_secret_value().strip()
            parts = ["".join(part) for part in _PART.findall(text)]
            # Of an address, only those. Its host and database must stay readable in errors.
            for secret in parts if parts and "://" in text and text[:4] != "http" else [text, *parts]:
                self.add(secret)
        elif isinstance(value, BaseModel | tuple):
            for item in value:
                self._gather(item)
        elif isinstance(value, Mapping):  # Headers or variables, of which only the names tell.
            for name, item in value.items():
                if isinstance(item, str) and _SECRET_NAME.search(name):
                    self._gather(SecretStr(item))


def _spellings(secret: str) -> set[str]:
    data, escaped = secret.encode(errors="surrogateescape"), json.dumps(secret)[1:-1]
    found = {secret, quote(data, safe=""), quote(data), quote_plus(data), base64.b64encode(data).decode()}
    found |= {html.escape(secret), repr(secret)[1:-1], escaped, escaped.replace("/", r"\/")}
    # What is left of it however its signs are escaped, and inside a longer text in base64.
    pieces = re.findall(r"[A-Za-z0-9]+", secret)
    pieces += [base64.b64encode(data[n:][: (len(data) - n) // 3 * 3]).decode() for n in range(3)]
    return found | {piece for piece in pieces if len(piece) >= _DISTINCT}


def mute(library: str) -> None:
    """Its log quotes what servers said about failures that are reported here in words."""
    logging.getLogger(library).setLevel(logging.CRITICAL + 1)


def without_signatures(text: str) -> str:
    return _SIGNATURE.sub(r"\1***", text)
