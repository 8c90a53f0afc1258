"""Irregular JSON, and a slow, plain reading of it to compare with."""

import json
from typing import NamedTuple

KEYS = ["a", "b", "c", "é", 'q"', "a,b:{", "\\", "long key " * 4]
NUMBERS = ["0", "7", "-12", "1.10", "-0.0", "1E-7", "2.5e+300", "1e999", "9" * 40, "0." + "3" * 30]
PARTS = [
    "x",
    "7",
    "1.10",
    " ",
    '"',
    "\\",
    "\\\\",
    "/",
    "\n",
    "ü",
    "😀",
    "]",
    "}",
    "[{",
    ",",
    ":",
    "null",
    "w" * 70,
]


def text(rng, depth=4):
    """A value. Keys repeat, and each is now a plain value, now an object and now an array."""
    space = rng.choice(["", "", " ", "\n\t", "\r\n" + " " * 70])
    kind = rng.random() if depth else 1
    if kind < 0.4:
        members = (
            f"{_string(rng, rng.choice(KEYS[: rng.choice([3, 3, 8])]))}{space}:{space}{text(rng, depth - 1)}"
            for _ in range(rng.randrange(6))
        )
        return f"{{{space}{f'{space},{space}'.join(members)}{space}}}"
    if kind < 0.55:
        return f"[{space}{f',{space}'.join(text(rng, depth - 1) for _ in range(rng.randrange(5)))}{space}]"
    if rng.random() < 0.5:
        return rng.choice([*NUMBERS, "null", "null", "true", "false"])
    return _string(rng, "".join(rng.choices(PARTS, k=rng.randrange(4))))


def _string(rng, value):
    if rng.random() < 0.1 and value.isascii():
        return '"' + "".join(f"\\u{ord(letter):04x}" for letter in value) + '"'
    return json.dumps(value, ensure_ascii=rng.random() < 0.5)


def payload(rng):
    values = [text(rng) for _ in range(rng.randrange(1, 8))]
    return rng.choice(["\n".join(values), f"[{','.join(values)}]", f'{{"a": [{",".join(values)}], "b": 1}}'])


class Bare(NamedTuple):
    """A number, true or false, as it was written."""

    text: str


class Members(tuple):
    """An object's keys and values, repeats included."""

    __slots__ = ()


_DECODER = json.JSONDecoder(parse_int=Bare, parse_float=Bare, object_pairs_hook=Members)


def top_values(payload):
    values = []
    while payload := payload.lstrip():
        value, end = _DECODER.raw_decode(payload)
        values.append(value)
        payload = payload[end:]
    return _spread(values)


def matches(nodes, path):
    for name in path:
        nodes = [match for node in nodes if type(node) is Members for match in _under(node, name)]
    return nodes


def _under(members, name):
    by_key = {}
    for key, value in members:
        known = by_key.setdefault(key, [])
        if known != [value] or type(value) in (list, Members):
            known.append(value)
    return _spread(list(by_key.values()) if name == "*" else by_key.get(name, []))


def _spread(value):
    if type(value) is list:
        return [item for inner in value for item in _spread(inner)]
    return [] if value is None else [Bare(json.dumps(value)) if type(value) is bool else value]


def shown(node):
    """What a text field holds."""
    return node.text if type(node) is Bare else None if type(node) is Members else node or None
