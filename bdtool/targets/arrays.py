"""The value of an expression at many points at once."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping
from functools import reduce

import numpy as np
from numpy.typing import NDArray

from bdtool.descriptor.model import Kernel
from bdtool.symbolic import Expr, Symbol
from bdtool.targets.search import Unknown, contents

Ints = NDArray[np.int64]
Flags = NDArray[np.bool_]

_LIMIT = 1 << 62
_KNOWN: Flags = np.zeros((), bool)


def _divided(divide: Callable[[Ints, Ints], Ints]) -> Callable[[Ints, Ints], Ints]:
    return lambda a, b: np.where(b == 0, 0, divide(a, np.where(b == 0, 1, b)))


def _power_of_two(exponent: Ints) -> Ints:
    return np.left_shift(1, np.clip(exponent, 0, 62))


_FUNCTIONS: dict[str, Callable[..., NDArray[np.generic]]] = {
    "div": _divided(np.floor_divide),
    "mod": _divided(np.mod),
    "tdiv": _divided(lambda a, b: (a - np.fmod(a, b)) // b),
    "trem": _divided(np.fmod),
    "min": lambda *parts: reduce(np.minimum, parts),
    "max": lambda *parts: reduce(np.maximum, parts),
    "ge": lambda a: a >= 0,
    "eq": lambda a: a == 0,
    "ne": lambda a: a != 0,
    "bitand": np.bitwise_and,
    "bitor": np.bitwise_or,
    "bitxor": np.bitwise_xor,
    "pow2": _power_of_two,
}


def values_at(kernel: Kernel, expr: Expr, points: Mapping[Symbol, Ints], count: int) -> Ints:
    """One value for each of `count` points. Raises `Unknown` if any needs more than the launch gives."""
    if not count:
        return np.zeros(0, np.int64)
    evaluation = _Evaluation(kernel, points)
    values, unknown = evaluation.visit(expr)
    if unknown.any():
        raise Unknown(evaluation.missing)
    return np.broadcast_to(values, (count,))


class _Evaluation:
    """Each node gives its values, and where they are unknown: a mask may yet make those irrelevant."""

    def __init__(self, kernel: Kernel, points: Mapping[Symbol, Ints]) -> None:
        self._kernel, self._points = kernel, points
        self._done: dict[Expr, tuple[Ints, Flags]] = {}
        self.missing = ""

    def visit(self, node: Expr) -> tuple[Ints, Flags]:
        if node not in self._done:
            values, unknown = self._compute(node)
            self._done[node] = np.asarray(values, np.int64), unknown
        return self._done[node]

    def _compute(self, node: Expr) -> tuple[NDArray[np.generic], Flags]:
        if isinstance(node, Symbol):
            if node not in self._points:
                raise Unknown(f"it depends on `{node.name}`")
            return self._points[node], _KNOWN
        if node.op in ("sum", "constant"):
            return self._sum(node)
        if node.op == "load":
            return self._load(*node.args)
        parts, unknowns = zip(*map(self.visit, node.args), strict=True)
        unknown = reduce(np.logical_or, unknowns)
        if node.op == "where":
            return np.where(parts[0], *parts[1:]), unknowns[0] | np.where(parts[0], *unknowns[1:])
        if node.op in ("and", "or"):
            decisive = ((part != 0) == (node.op == "or") for part in parts)
            decided = reduce(np.logical_or, map(np.logical_and, decisive, map(np.logical_not, unknowns)))
            return decided == (node.op == "or"), unknown & ~decided
        return _FUNCTIONS[node.op](*parts), unknown

    def _sum(self, node: Expr) -> tuple[Ints, Flags]:
        atoms = {atom: self.visit(atom) for atom in node.factors}
        if max(-node.lo, node.hi) >= _LIMIT:
            largest = {atom: max(1, -int(part.min()), int(part.max())) for atom, (part, _) in atoms.items()}
            terms = (abs(k) * math.prod(largest[atom] for atom in monomial) for monomial, k in node.terms.items())
            if abs(node.offset) + sum(terms) >= _LIMIT:
                raise Unknown("its addresses need more than 62 bits")
        values = np.asarray(node.offset, np.int64)
        for monomial, k in node.terms.items():
            values = values + reduce(np.multiply, (atoms[atom][0] for atom in monomial)) * k
        return values, reduce(np.logical_or, (unknown for _, unknown in atoms.values()), _KNOWN)

    def _load(self, buffer: Expr, index: Expr) -> tuple[Ints, Flags]:
        assert isinstance(buffer, Symbol)
        given, (at, unknown) = contents(self._kernel, buffer), self.visit(index)
        outside = (at < 0) | (at >= len(given or ()))
        if outside.any():
            self.missing = f"it reads `{buffer.name}` outside the {len(given or ())} values given"
        table = np.array([(value + (1 << 63)) % (1 << 64) - (1 << 63) for value in given or (0,)], np.int64)
        return table[np.where(outside, 0, at)], unknown | outside
