"""The value of an expression at one point."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Mapping

from bdtool.symbolic.expr import Expr, Symbol


def _truncated(a: int, b: int) -> int:
    return abs(a) // abs(b) * (1 if (a < 0) == (b < 0) else -1) if b else 0


FUNCTIONS: dict[str, Callable[..., int]] = {
    "div": lambda a, b: a // b if b else 0,
    "mod": lambda a, b: a % b if b else 0,
    "tdiv": _truncated,
    "trem": lambda a, b: a - b * _truncated(a, b) if b else 0,
    "min": min,
    "max": max,
    "ge": lambda a: int(a >= 0),
    "eq": lambda a: int(a == 0),
    "ne": lambda a: int(a != 0),
    "bitand": operator.and_,
    "bitor": operator.or_,
    "bitxor": operator.xor,
    "pow2": lambda a: 1 << min(max(a, 0), 127),
}


def evaluate(expr: Expr, values: Mapping[Symbol, int], read: Callable[[Symbol, int], int] | None = None) -> int:
    """`read(buffer, index)` supplies `buffer[index]`; the arm of a `where` that is not chosen reads nothing."""
    done: dict[Expr, int] = {}

    def visit(node: Expr) -> int:
        if node not in done:
            done[node] = compute(node)
        return done[node]

    def compute(node: Expr) -> int:
        if isinstance(node, Symbol):
            return values[node]
        match node.op, node.args:
            case "sum" | "constant", _:
                return node.offset + sum(k * math.prod(map(visit, monomial)) for monomial, k in node.terms.items())
            case "where", (condition, then, otherwise):
                return visit(then if visit(condition) else otherwise)
            case "and" | "or", parts:
                return int((all if node.op == "and" else any)(map(visit, parts)))
            case "load", (Symbol() as buffer, index):
                if read is None:
                    raise KeyError(buffer)
                return read(buffer, visit(index))
        return FUNCTIONS[node.op](*map(visit, node.args))

    return visit(expr)
