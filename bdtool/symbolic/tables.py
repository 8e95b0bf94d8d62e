"""An expression for a table of integers."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import pairwise

from bdtool.symbolic.expr import Expr, total
from bdtool.symbolic.logic import at_least, maximum

_MAX_JUMPS = 32
_MAX_DENOMINATOR = 256


def lookup(numbers: Sequence[int], index: Expr) -> Expr | None:
    """`numbers[index]`, for an index inside the table; None if there is no short way to write it."""
    steps = [after - before for before, after in pairwise(numbers)]
    usual = max(sorted(set(steps)), key=steps.count, default=0)
    jumps = [(position + 1, step - usual) for position, step in enumerate(steps) if step != usual]
    if len(jumps) > 1 and max(steps) - min(steps) <= max(1, max(steps)):
        if line := _rounded_line(numbers, 0, index):
            return line
        level = next(position for position, step in enumerate(steps) if step)
        if min(steps) >= 0 and (line := _rounded_line(numbers, level, index)):  # a line that is clamped from below
            return maximum(line, numbers[0])
    if len(jumps) > _MAX_JUMPS:
        return None
    return total((at_least(index, position) * jump for position, jump in jumps), numbers[0]) + usual * index


def _rounded_line(numbers: Sequence[int], first: int, index: Expr) -> Expr | None:
    """`(a*index + b) // c` through the entries from `first` on."""
    points = list(enumerate(numbers))[first:]
    rise, run = numbers[-1] - numbers[first], len(points) - 1
    for c in range(1, _MAX_DENOMINATOR + 1):
        for a in range(c * (rise - 1) // run + 1, -(-c * (rise + 1) // run)):
            least = most = c * numbers[first] - a * first
            for x, y in reversed(points):
                least, most = min(least, c * y - a * x), max(most, c * y - a * x)
                if most - least >= c:
                    break
            else:
                return (a * index + most) // c
    return None
