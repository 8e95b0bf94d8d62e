"""Turns the terms of a mask into ranges of single indices, as far as they go."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from bdtool.symbolic import (
    ONE,
    TRUE,
    ZERO,
    Expr,
    Symbol,
    all_of,
    any_of,
    assuming,
    at_least,
    ceil_div,
    conjuncts,
    is_non_negative,
    linear_in,
    maximum,
    minimum,
    negate,
    where,
)
from bdtool.symbolic.division import split_low_part
from bdtool.symbolic.expr import collect

Range = tuple[Expr, Expr]


def simplified(tests: Iterable[Expr]) -> list[Expr]:
    """The terms of the conjunction, each simplified where the others hold. None is dropped for being implied, unless
    it is implied by terms that mention no more symbols: a bound that the kernel states stays a bound."""
    parts = list(conjuncts(all_of(tests)))
    for position in sorted(range(len(parts)), key=lambda k: -parts[k].size):
        part = parts[position]
        simpler = assuming(part, parts[:position] + parts[position + 1 :])
        if simpler is TRUE and part.op == "ge":
            others = (other for k, other in enumerate(parts) if k != position and other.symbols <= part.symbols)
            simpler = assuming(part, others)
        parts[position] = simpler
    return list(conjuncts(all_of(parts)))


def unfolded(test: Expr, indices: frozenset[Symbol]) -> Expr:
    """The same condition, with indices taken out of quotients and extremes where that leaves plain bounds."""
    if test.symbols.isdisjoint(indices):
        return test
    if test.op in ("and", "or"):
        return (all_of if test.op == "and" else any_of)(unfolded(part, indices) for part in test.args)
    if test.op not in ("ge", "eq", "ne"):
        return test
    (operand,) = test.args
    if test.op != "ge":
        sides = at_least(operand, 0), at_least(0, operand)
        if test.op == "eq":
            both = all_of(unfolded(side, indices) for side in sides)
            return both if both is not all_of(sides) or TRUE in sides else test
        return unfolded(negate(all_of(sides)), indices) if TRUE in sides else test
    for atom in operand.factors:
        if (simpler := _unfold_atom(atom, *collect(operand, atom), indices)) is not None:
            return simpler
    parts = split_low_part(operand) if len(operand.symbols & indices) > 1 else None
    if parts and not parts[1].symbols.isdisjoint(indices):  # g*x + r >= 0  is  x >= 0,  if 0 <= r < g
        return at_least(parts[1], 0)
    return test


def _unfold_atom(atom: Expr, scale: Expr, rest: Expr, indices: frozenset[Symbol]) -> Expr | None:
    """`scale*atom + rest >= 0` without the atom."""
    if scale.value is None:
        return None
    if atom.op in ("min", "max"):
        each = [unfolded(at_least(scale * operand + rest, 0), indices) for operand in atom.args]
        result = all_of(each) if (atom.op == "min") == (scale.value > 0) else any_of(each)
        return None if any(part.op == "or" for part in conjuncts(result)) else result
    if atom.op == "div" and abs(scale.value) == 1 and atom.args[0].symbols & indices:
        dividend, divisor = atom.args
        if divisor.symbols.isdisjoint(indices) and not rest.symbols & dividend.symbols & indices:
            low = at_least(dividend, -rest * divisor) if scale is ONE else at_least((rest + 1) * divisor - 1, dividend)
            return unfolded(low, indices)
    return None


def as_range(test: Expr, index: Symbol, wrap: Expr) -> Range | None:
    """The run of `index` on which `test` holds, if it is one run. An end that the test leaves open is 0 or `wrap`."""
    if test.op in ("and", "or"):
        own = [part for part in test.args if index in part.symbols]
        ranges = [found for part in own if (found := as_range(part, index, wrap))]
        whole = (intersect if test.op == "and" else _unite)(ranges, wrap) if len(ranges) == len(own) else None
        if whole is None:
            return _range_by_cases(test, index, wrap)
        (lo, hi), others = whole, [part for part in test.args if part not in own]
        if test.op == "and":
            return lo, where(all_of(others), hi, ZERO)
        return where(any_of(others), ZERO, lo), where(any_of(others), wrap, hi)
    line = linear_in(test.args[0], index) if test.op in ("ge", "eq") else None
    if line is None:
        return None
    step, start = line
    rises = is_non_negative(step - 1)
    if not (rises or is_non_negative(-step - 1)):
        return _range_of_stride(step, start, wrap) if test.op == "ge" else None
    if not rises:
        step, start = -step, -start
    lo, hi = ceil_div(-start, step), -start // step + 1
    return (lo, hi) if test.op == "eq" else (lo, wrap) if rises else (ZERO, hi)


def _range_by_cases(test: Expr, index: Symbol, wrap: Expr) -> Range | None:
    """`(c and a) or (not c and b)`, where `c` does not mention the index: one of two ranges."""
    if test.op != "or" or len(test.args) != 2:
        return None
    first, second = (conjuncts(option) for option in test.args)
    for choice in (part for part in first if index not in part.symbols and negate(part) in second):
        then = as_range(all_of(part for part in first if part is not choice), index, wrap)
        otherwise = as_range(all_of(part for part in second if part is not negate(choice)), index, wrap)
        if then and otherwise:
            return where(choice, then[0], otherwise[0]), where(choice, then[1], otherwise[1])
    return None


def _range_of_stride(step: Expr, start: Expr, wrap: Expr) -> Range | None:
    """Where `step*index + start >= 0`, for a step that has one sign but may be zero."""
    if is_non_negative(step):
        return where(any_of((at_least(step, 1), at_least(start, 0))), ceil_div(-start, maximum(step, 1)), wrap), wrap
    if is_non_negative(-step):
        return ZERO, where(any_of((at_least(-step, 1), at_least(-1, start))), start // maximum(-step, 1) + 1, wrap)
    return None


def _unite(ranges: Sequence[Range], wrap: Expr) -> Range | None:
    """Ranges that are all open at the same end make one."""
    lows, highs = zip(*ranges, strict=True)
    if len(ranges) > 1 and set(lows) != {ZERO} and set(highs) != {wrap}:
        return None
    return minimum(*lows), maximum(*highs)


def intersect(ranges: Sequence[Range], wrap: Expr) -> Range:
    lows = [lo for lo, _ in ranges if lo is not ZERO]
    highs = [hi for _, hi in ranges if hi is not wrap]
    return maximum(*lows) if lows else ZERO, minimum(*highs) if highs else wrap
