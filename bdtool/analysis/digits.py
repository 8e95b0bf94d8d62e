"""Recognises an address that reads one index as a mixed-radix number."""

from __future__ import annotations

from typing import NamedTuple

from bdtool.descriptor.model import Digit
from bdtool.symbolic import ONE, ZERO, Expr, Symbol, exact_quotient, floor_div, linear_in
from bdtool.symbolic.division import recombined
from bdtool.symbolic.expr import collect
from bdtool.symbolic.rewriting import transform


class Digits(NamedTuple):
    """The address is `rest` plus the digits of `start + index`, each times its step."""

    start: Expr
    digits: tuple[Digit, ...]
    rest: Expr


def _without_remainders(expr: Expr, index: Symbol | None = None) -> Expr:
    """x % b  ->  x - b*(x // b), in the atoms that mention `index`. Nested quotients then collapse into one."""

    def expand(atom: Expr) -> Expr:
        if atom.op != "mod" or (index and index not in atom.symbols):
            return atom
        return atom.args[0] - atom.args[1] * floor_div(*atom.args)

    return transform(expr, expand, lambda node: node.op != "load" and (index is None or index in node.symbols))


def as_digits(address: Expr, index: Symbol) -> Digits | None:
    """Writes the address as `c*x + sum(c[k] * (x // d[k])) + rest` with `x = start + index`, where each `d` divides the
    next. Digit `k` then has the step `c[k]` plus what a full turn of the digit below moves."""
    rest = _without_remainders(address, index)
    quotients: list[tuple[Expr, Expr, Expr]] = []  # (divisor, start, coefficient)
    for atom in [atom for atom in rest.factors if index in atom.symbols and atom is not index]:
        coefficient, rest = collect(rest, atom)
        line = linear_in(atom.args[0], index) if atom.op == "div" else None
        if not line or line[0].value not in (1, -1) or index in coefficient.symbols | atom.args[1].symbols:
            return None
        (sign, start), divisor = line, atom.args[1]
        # (s - i) // d  ==  -((i + d - 1 - s) // d)
        quotients.append((divisor, start if sign is ONE else divisor - 1 - start, sign * coefficient))
    step, rest = collect(rest, index)
    if index in step.symbols:
        return None
    quotients = sorted(quotients, key=lambda entry: sum(bool(exact_quotient(entry[0], d)) for d, _, _ in quotients))
    start = quotients[-1][1] if quotients else ZERO
    rest -= step * start
    digits, weight = [], ONE
    for divisor, own_start, coefficient in quotients:
        wrap, turns = exact_quotient(divisor, weight), exact_quotient(_without_remainders(own_start - start), divisor)
        if wrap is None or turns is None:
            return None
        if wrap is not ONE:
            digits.append(Digit(wrap, step))
        step, weight, rest = step * wrap + coefficient, divisor, rest + coefficient * turns
    if step is not ZERO or not digits:
        digits.append(Digit(None, step))
    return Digits(start, tuple(digits), recombined(rest))
