"""The text that every planted secret holds, and the places in the settings that take a secret."""

import base64
import re
from typing import get_args

from pydantic import BaseModel, SecretStr

MARKER = "m4rk3r0fas3cr3t"
# Each half is found by itself, however the signs between them are escaped.
SECRET = f'{MARKER}+/&= %41<"{MARKER}'
WORD = f"{MARKER}-{MARKER}"  # For a place that takes no signs.
KEY = base64.b64encode(WORD.encode()).decode()

# In base64, the spelling depends on how many bytes come before it.
_SPELLINGS = [MARKER.encode(), *(base64.b64encode(MARKER[n : n + 12].encode()) for n in range(3))]
_ANY = re.compile(b"|".join(map(re.escape, _SPELLINGS)), re.IGNORECASE)


def sightings(places):
    """For each place with the marker in it, the text around the first few."""
    found = {}
    for place, content in places.items():
        data = content.encode(errors="replace") if isinstance(content, str) else content
        if around := {data[max(0, at.start() - 150) : at.end()] for at in _ANY.finditer(data)}:
            found[place] = sorted(around)[:8]
    return found


def declared(annotation, way=()):
    """Each way through models and their fields that ends at a secret."""
    if annotation is SecretStr:
        yield way
    elif isinstance(annotation, type) and issubclass(annotation, BaseModel):
        for name, field in annotation.model_fields.items():
            yield from declared(field.annotation, (*way, f"{annotation.__name__}.{name}"))
    else:
        for inner in get_args(annotation):
            yield from declared(inner, way)


def planted(value, way=()):
    """The same ways through settings, where they end at the marker."""
    if isinstance(value, SecretStr):
        if sightings({"": value.get_secret_value()}):
            yield way
    elif isinstance(value, BaseModel):
        for name, inner in value:
            yield from planted(inner, (*way, f"{type(value).__name__}.{name}"))
    elif isinstance(value, dict | tuple):
        for inner in value.values() if isinstance(value, dict) else value:
            yield from planted(inner, way)
