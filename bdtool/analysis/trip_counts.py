"""The trip count of a `while` loop, from its condition as a function of the trip. No loop is taken to be endless."""

from __future__ import annotations

from bdtool.symbolic import (
    FALSE,
    TRUE,
    ZERO,
    Expr,
    Symbol,
    all_of,
    conjuncts,
    constant,
    exact_quotient,
    is_non_negative,
    linear_in,
    minimum,
    substitute,
    where,
)
from bdtool.symbolic.expr import collect

_MAX_EVALUATED = 64


def while_trips(condition: Expr, counter: Symbol) -> tuple[Expr, Expr] | None:
    """The count and TRUE; or a bound on the count, and the condition that the trips which happen meet."""
    counts, guards, on_entry = [], [], []
    for test in conjuncts(condition):
        if _never_turns_false(test, counter):
            on_entry.append(substitute(test, {counter: ZERO}))
        elif count := _by_slope(test, counter) or _by_evaluation(test, counter):
            counts.append(count)
        elif bound := _by_bits(test, counter):
            counts.append(bound)
            guards.append(test)
        else:
            return None
    if not counts:
        return (ZERO, TRUE) if all_of(on_entry) is FALSE else None
    return where(all_of(on_entry), minimum(*counts), ZERO), all_of(guards)


def _never_turns_false(test: Expr, counter: Symbol) -> bool:
    line = linear_in(test.args[0], counter) if test.op == "ge" else None
    return counter not in test.symbols or (line is not None and line[0].lo >= 0)


def _by_slope(test: Expr, counter: Symbol) -> Expr | None:
    line = linear_in(test.args[0], counter) if test.op in ("ge", "ne") else None
    if line is None:
        return None
    step, start = line
    if test.op == "ne":
        return exact_quotient(-start, step) if step.value else None
    if not is_non_negative(-step):
        return None
    count = start // -step + 1
    # With a step of zero the loop ends only if it never starts.
    return count if is_non_negative(-step - 1) else where(substitute(test, {counter: ZERO}), count, ZERO)


def _by_evaluation(test: Expr, counter: Symbol) -> Expr | None:
    for trip in range(_MAX_EVALUATED):
        outcome = substitute(test, {counter: constant(trip)})
        if outcome is not TRUE:
            return constant(trip) if outcome is FALSE else None
    return None


def _by_bits(test: Expr, counter: Symbol) -> Expr | None:
    """A value that is halved until it is too small, or doubled until too large, runs out of bits."""
    moving = [atom for atom in test.args[0].factors if counter in atom.symbols] if test.op == "ge" else []
    if len(moving) != 1:
        return None
    (atom,) = moving
    scale, rest = collect(test.args[0], atom)
    if atom.op in ("div", "tdiv") and counter not in atom.args[0].symbols:
        power, extent, falls = atom.args[1], atom.args[0].hi, scale.lo > 0 and rest.hi < 0
    else:
        power, extent, falls = atom, rest.hi, scale.hi <= 0
    is_power = len(power.terms) == len(power.factors) == 1 and power.lo > 0 and power.factors[0].op == "pow2"
    exponent = power.factors[0].args[0] if is_power and not power.offset else ZERO
    if not falls or counter in scale.symbols or exponent.terms.keys() != {(counter,)} or exponent.lo < 0:
        return None
    return constant(min(max(extent, 0).bit_length(), 63))
