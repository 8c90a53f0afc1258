"""Works out formulas, for all rows at once."""

import operator
from collections.abc import Callable
from decimal import Decimal

from integration_hub.config.mapping.formulas import Formula, Operation, Total
from integration_hub.mapping.fields.amounts import Amounts
from integration_hub.mapping.fields.values import Reasons
from integration_hub.mapping.rows import true_rows

_OPERATIONS: dict[str, Callable[..., Amounts]] = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "/": operator.truediv,
    "abs": abs,
}


def evaluate(formula: Formula, read: Callable[[str | Total], Amounts], size: int, bad: Reasons) -> Amounts:
    if isinstance(formula, Decimal):
        return Amounts.constant(formula, size)
    if not isinstance(formula, Operation):
        return read(formula)
    if formula.operator == "round":
        value, places = formula.operands
        assert isinstance(places, Decimal)
        return evaluate(value, read, size, bad).rounded(int(places))
    operands = [evaluate(operand, read, size, bad) for operand in formula.operands]
    result = _OPERATIONS[formula.operator](*operands)
    if formula.operator == "/":
        for row in true_rows(operands[0].present & operands[1].present & ~result.present):
            bad.setdefault(row, "divides by zero")
    return result
