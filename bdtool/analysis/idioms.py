"""Ways in which generated kernels spell a simpler operation."""

from __future__ import annotations

from bdtool.symbolic import ZERO, Expr, all_of, constant, equal, less, negate, trunc_rem, where
from bdtool.symbolic.expr import collect
from bdtool.symbolic.logic import CONDITIONS


def as_choice(value: Expr) -> Expr:
    """a*c + b*(not c)  ->  where(c, a, b), which is how Inductor writes `min` and `max`."""
    for test in (atom for atom in value.factors if atom.op in CONDITIONS):
        then, rest = collect(value, test)
        otherwise, rest = collect(rest, negate(test))
        choice = where(test, then, otherwise)
        if otherwise is not ZERO or any(
            atom.op in ("min", "max") and atom not in then.factors for atom in choice.factors
        ):
            return rest + choice
    return value


def as_floored(value: Expr) -> Expr:
    """A truncating division by a positive number that is corrected for a negative dividend rounds down."""
    for atom in value.factors:
        if atom.op in ("tdiv", "trem") and atom.args[1].lo >= 0:
            dividend, divisor = atom.args
            remainder = trunc_rem(dividend, divisor)
            is_negative, is_exact = less(dividend, 0), equal(remainder, 0)
            amount = constant(-1) if atom.op == "tdiv" else divisor
            corrections = (
                where(is_negative, where(is_exact, ZERO, amount), ZERO),
                where(all_of((is_negative, negate(is_exact))), amount, ZERO),
                where(less(remainder, 0), amount, ZERO),
            )
            if value - atom in corrections:
                return dividend // divisor if atom.op == "tdiv" else dividend % divisor
    return value
