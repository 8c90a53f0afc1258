"""Where a value is: a path in XML or JSON, or a span of positions in a line."""

import re
from dataclasses import dataclass, replace
from functools import cache

TOP = ""  # The unwritten first step of a JSON path, from the payload to its top value.

_QUOTED = r"""'[^']*'|"[^"]*\""""
_STEP = re.compile(rf"""\s*({_QUOTED}|[^/\[\]='"]+)\s*((?:\[(?:{_QUOTED}|[^\[\]'"])*\]\s*)*)(/|$)""")
_BRACKET = re.compile(rf"""\[((?:{_QUOTED}|[^\[\]'"])*)\]""")
_COMPARISON = re.compile(rf"(.+?)\s*(!?=)\s*({_QUOTED}|[\w.+-]+)")
_AND = re.compile(r"""\s+and\s+(?=(?:[^'"]|'[^']*'|"[^"]*")*$)""")
_EXAMPLES = "Paths look like /Order/ID, ../ID, Amount/@currency, Party[@role='buyer']/ID or Note[1]."


@dataclass(frozen=True)
class Predicate:
    """`[path='value']`, `[path!='value']`, or `[path]` when there is no value."""

    steps: tuple[Step, ...]
    value: str | None = None
    negated: bool = False


@dataclass(frozen=True)
class Step:
    name: str
    # A number picks by position, from 1.
    predicates: tuple[Predicate | int, ...] = ()


Steps = tuple[Step, ...]


@dataclass(frozen=True)
class Reach:
    """A path as seen from a record: back along the first `depth` steps to it, then down `steps`."""

    depth: int
    steps: Steps


@cache
def resolve(path: str, base: Steps, *, xml: bool) -> Reach:
    """Reads `path` from the record that `base` leads to.

    As far as an absolute path follows `base`, it means this record's own ancestors.
    """
    path = path.strip()
    absolute = path.startswith("/") or not base
    ups, steps = _parse(path.removeprefix("/"), xml)
    if ups and (absolute or ups >= len(base)):
        raise ValueError(f"'{path}' climbs above the top of the file.")
    if not absolute:
        return Reach(len(base) - ups, steps)
    steps = (steps or (Step("*"),)) if xml else (Step(TOP), *steps)
    depth = 0
    for step, ancestor in zip(steps, base, strict=False):
        if ancestor.name not in (step.name, "*") or step.predicates not in ((), ancestor.predicates):
            break
        depth += 1
    return Reach(depth, steps[depth:])


def _parse(path: str, xml: bool) -> tuple[int, Steps]:
    ups, at = 0, 0
    steps: list[Step] = []
    while at < len(path):
        if not (match := _STEP.match(path, at)):
            raise ValueError(f"cannot read the path at '{path[at:]}'. {_EXAMPLES}")
        at, name = match.end(), match[1].strip()
        if xml and steps and steps[-1].name.startswith("@"):
            raise ValueError(f"nothing can follow the attribute {steps[-1].name}.")
        if name in (".", "..", "text()"):
            if match[2] or (name == ".." and steps):
                raise ValueError(f"'{name}' cannot stand there in '{path}'. {_EXAMPLES}")
            ups += name == ".."
            continue
        own: list[Predicate | int] = []
        for test in (test for tests in _BRACKET.findall(match[2]) for test in _AND.split(tests)):
            climbs, predicate = _predicate(test.strip(), xml)
            if climbs > len(steps):
                raise ValueError(f"[{test}] climbs above the start of its path. Start the path higher up.")
            if climbs:
                steps[-climbs] = replace(steps[-climbs], predicates=(*steps[-climbs].predicates, predicate))
            else:
                own.append(predicate)
        steps.append(Step(_name(name, xml), tuple(own)))
    return ups, tuple(steps)


def _name(name: str, xml: bool) -> str:
    if not xml:
        return _unquoted(name)
    if not (match := re.fullmatch(r"(@?)(?:[\w.-]+:)?([\w.-]+)|\*", name)):
        raise ValueError(f"'{name}' is not the name of an element or attribute. {_EXAMPLES}")
    return name if name == "*" else match[1] + match[2]


def _predicate(test: str, xml: bool) -> tuple[int, Predicate | int]:
    if test.isdecimal():
        if int(test) < 1:
            raise ValueError("positions count from 1.")
        return 0, int(test)
    comparison = _COMPARISON.fullmatch(test)
    path = comparison[1] if comparison else test
    if not path or re.search(r"[<>(]|\sor\s", path.replace("text()", "")):
        raise ValueError(f"cannot read [{test}]. A test is a position, a path, path='x' or path!='x'.")
    ups, steps = _parse(path, xml)
    if comparison:
        return ups, Predicate(steps, _unquoted(comparison[3]), comparison[2] == "!=")
    return ups, Predicate(steps)


def _unquoted(text: str) -> str:
    return text[1:-1] if text.startswith(("'", '"')) else text


def span(text: str) -> slice:
    """Positions as layouts give them, inclusive and from 1: `7`, `4-6`, or `64-` to the end."""
    match = re.fullmatch(r"\s*(\d{1,8})\s*(-\s*(\d{1,8})?)?\s*", text)
    if not match or int(match[1]) < 1 or (match[3] and int(match[3]) < int(match[1])):
        raise ValueError(f"'{text}' is not a span of positions. Write 7, 4-6 or 64-, counting from 1.")
    start = int(match[1])
    return slice(start - 1, int(match[3]) if match[3] else None if match[2] else start)
