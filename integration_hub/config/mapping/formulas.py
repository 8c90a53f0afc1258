"""Decimal arithmetic on fields, and the checks that compare two such sums."""

import ast
import operator
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from decimal import Decimal, InvalidOperation
from functools import cache
from typing import Any

MAX_LENGTH = 1000

_OPERATORS: dict[type, str] = {ast.Add: "+", ast.Sub: "-", ast.Mult: "*", ast.Div: "/"}
_COMPARISONS = {
    "=": operator.eq,
    "==": operator.eq,
    "!=": operator.ne,
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
}
_COMPARISON = re.compile("!=|[=<>]=?")
_ALLOWED = "Use fields, numbers, + - * /, brackets, abs(x), round(x, 2), sum(lines.amount) and count(lines)."


@dataclass(frozen=True)
class Total:
    """The sum of a field over the rows of a child, or without a field, their count."""

    children: tuple[str, ...]
    field: str | None


@dataclass(frozen=True)
class Operation:
    operator: str
    operands: tuple[Formula, ...]


Formula = Decimal | str | Total | Operation  # Text is the name of a field.


@cache
def formula(text: str) -> Formula:
    if len(text) > MAX_LENGTH:
        raise ValueError(f"a formula has at most {MAX_LENGTH} characters. Split it over several fields.")
    text = " ".join(text.split())
    try:
        return _read(ast.parse(text, mode="eval").body, text)
    except SyntaxError, InvalidOperation, RecursionError:
        raise ValueError(f"cannot read the formula '{text}'. {_ALLOWED}") from None


def sides(check: str) -> tuple[Formula, Formula]:
    parts = _COMPARISON.split(check)
    if len(parts) != 2:
        raise ValueError("a check has two sides, as in: sum(lines.amount) = total, or quantity > 0")
    return formula(parts[0]), formula(parts[1])


def get_comparison(check: str) -> Callable[[Any, Any], Any]:
    return _COMPARISONS[_COMPARISON.findall(check)[0]]


def inputs(node: Formula) -> Iterator[str | Total]:
    if isinstance(node, Operation):
        for operand in node.operands:
            yield from inputs(operand)
    elif not isinstance(node, Decimal):
        yield node


def _read(node: ast.expr, text: str) -> Formula:
    match node:
        case ast.Constant(value=int() | float()):
            # From the text, since Python has already made a float of it.
            number = Decimal(ast.get_source_segment(text, node) or "")
            if abs(number.adjusted()) < 100:
                return number
        case ast.Name(id=name):
            return name
        case ast.UnaryOp(op=ast.USub(), operand=operand):
            return Operation("-", (Decimal(0), _read(operand, text)))
        case ast.BinOp(left=left, op=symbol, right=right) if type(symbol) in _OPERATORS:
            return Operation(_OPERATORS[type(symbol)], (_read(left, text), _read(right, text)))
        case ast.Call(func=ast.Name(id="abs"), args=[value], keywords=[]):
            return Operation("abs", (_read(value, text),))
        case ast.Call(func=ast.Name(id="round"), args=[value, ast.Constant(value=int(places))], keywords=[]):
            if places <= 20:
                return Operation("round", (_read(value, text), Decimal(places)))
        case ast.Call(func=ast.Name(id="count"), args=[ast.Name() | ast.Attribute() as rows], keywords=[]):
            return Total(tuple(ast.unparse(rows).split(".")), None)
        case ast.Call(func=ast.Name(id="sum"), args=[ast.Attribute(value=rows, attr=field)], keywords=[]):
            return Total(tuple(ast.unparse(rows).split(".")), field)
    raise SyntaxError
