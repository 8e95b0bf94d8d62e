"""Loops. A body is probed once to learn how the carried values change, then visited with their closed forms."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextlib import suppress

from bdtool.analysis import recurrences
from bdtool.analysis.facts import Fact, Frame, joined, parts_of, with_parts
from bdtool.analysis.integers import fit
from bdtool.analysis.recurrences import Solution, Variable
from bdtool.analysis.trip_counts import while_trips
from bdtool.analysis.walker import CannotFollow, Walker, describe, visits
from bdtool.dialects.affine import for_bounds
from bdtool.dialects.control import for_parts, loop_body, while_parts, yielded
from bdtool.ir.nodes import Op, Value
from bdtool.ir.types import I1
from bdtool.symbolic import (
    TRUE,
    ZERO,
    Expr,
    TooLarge,
    any_of,
    assuming,
    ceil_div,
    constant,
    less,
    maximum,
    minimum,
    substitute,
    symbol,
)

_VARIABLES_PER_LOOP = 1 << 20
_ENDLESS = 1 << 64
_READS = ("memref.load", "affine.load", "bufferization.to_tensor")


def _frame(walker: Walker, op: Op, trips: Expr) -> Frame:
    depth = len(walker.frames)
    return Frame(op, symbol(f"j{depth}", "loop", depth, 0, limit=trips), trips)


class _Carried:
    """The values that one loop carries. `trip(facts)` visits the loop once and returns what it yields."""

    def __init__(
        self,
        walker: Walker,
        frame: Frame,
        arguments: Sequence[Value],
        initial: Sequence[Fact],
        trip: Callable[[list[Fact]], Sequence[Value]],
    ) -> None:
        self._walker, self._op, self._arguments, self._initial = walker, frame.op, arguments, list(initial)
        first = len(walker.frames) * _VARIABLES_PER_LOOP
        self._variables: list[list[Variable]] = []
        for value, fact in zip(arguments, initial, strict=True):
            shape = value.type.shape if value.type.kind == "tensor" else ()
            parts = enumerate(parts_of(fact), first)
            self._variables.append([Variable(k, shape, value.type.scalar == I1, part) for k, part in parts])
            first += len(self._variables[-1])
        self._solutions: dict[Variable, Solution] = {}
        self._inner_solutions = self._solutions
        self._updates: dict[Variable, Expr] = {}
        self._yielded: Sequence[Value] = ()
        if any(self._variables):
            self._probe(frame, trip)

    def _probe(self, frame: Frame, trip: Callable[[list[Fact]], Sequence[Value]]) -> None:
        walker = self._walker
        facts = [
            with_parts(fact, [variable.placeholder for variable in variables])
            if variables
            else walker.lose_track(self._op, fact)
            for fact, variables in zip(self._initial, self._variables, strict=True)
        ]
        with walker.within(TRUE, frame, probing=True):
            self._yielded = trip(facts)
            for position, (value, variables) in enumerate(zip(self._yielded, self._variables, strict=True)):
                model, parts = joined(facts[position], walker.fact(value)), parts_of(walker.fact(value))
                if variables and model:
                    self._initial[position] = model
                elif variables:
                    parts = [walker.number(value)] * len(variables)
                self._updates.update(zip(variables, parts, strict=False))
        with suppress(TooLarge):
            self._solutions = self._inner_solutions = recurrences.solve(self._updates, frame.counter)
        if walker.reason(*self._updates.values()):
            # What the last trip yields is not seen inside the loop, and may be all that is undefined.
            with suppress(TooLarge):
                earlier = _frame(walker, frame.op, frame.trips - 1).counter
                updates = {
                    variable: assuming(substitute(update, {frame.counter: earlier}), [walker.path])
                    for variable, update in self._updates.items()
                }
                self._inner_solutions = recurrences.solve(updates, earlier)

    def after(self, trips: Expr, *, inside: bool = False) -> list[Fact]:
        """The values after `trips` trips; `inside`, only as another trip starts."""
        solutions = self._inner_solutions if inside else self._solutions
        facts: list[Fact] = []
        for position, (initial, variables) in enumerate(zip(self._initial, self._variables, strict=True)):
            if variables:
                facts.append(
                    with_parts(initial, [self._value(v, solutions.get(v), position, trips) for v in variables])
                )
            else:
                facts.append(self._walker.lose_track(self._op, initial))
        return facts

    def _value(self, variable: Variable, solution: Solution | None, position: int, trips: Expr) -> Expr:
        walker, argument, update = self._walker, self._arguments[position], self._updates[variable]
        try:
            if solution:
                value, owner = solution(trips), self._yielded[position].owner
                is_watched = walker.watch_overflow and argument.type.scalar.kind == "integer"
                return fit(walker, owner, value, argument.type) if is_watched and isinstance(owner, Op) else value
            reason = walker.reason(update) or (
                f"{describe(self._op)} changes `{argument.name}` in a way that has no closed form"
            )
        except TooLarge as error:
            reason = walker.explain(self._op, error)
        lost = walker.unknown(reason, argument.type)
        # A pointer that only moves stays in its buffer, so a write through it spoils no other.
        return variable.initial + lost if update.terms.get((variable.placeholder,)) == 1 else lost


def _forget_locals(walker: Walker, loop: Op) -> None:
    """A local buffer that the loop may write holds something else on each trip."""
    if loop.unit.source.text.find("memref", loop.start, loop.end) >= 0:
        for op in loop.walk():
            if op.kind not in _READS:
                walker.forget(loop, *(walker.fact(value) for value in op.operands if value.type.kind == "memref"))


def _counted(walker: Walker, op: Op, lower: Expr, upper: Expr, step: Expr, initial: Sequence[Value]) -> list[Fact]:
    body = loop_body(op)
    try:
        if step.hi <= 0:
            raise CannotFollow("has a step that is not positive")
        frame = _frame(walker, op, assuming(ceil_div(upper - lower, step), [walker.path]))
        trip_number = ZERO if frame.counter.hi == 0 else frame.counter
        counted = lower + step * trip_number
    except (CannotFollow, TooLarge) as error:
        frame = _frame(walker, op, walker.unknown(walker.explain(op, error)))
        trip_number = counted = frame.counter

    def trip(facts: list[Fact]) -> Sequence[Value]:
        _forget_locals(walker, op)
        walker.run(body, [counted, *facts])
        return yielded(body)

    first_read = len(walker.memory.reads)
    carried = _Carried(walker, frame, body.arguments[1:], [*map(walker.fact, initial)], trip)
    if not walker.probing:
        with walker.within(TRUE, frame):
            trip(carried.after(trip_number, inside=True))
    walker.memory.close_loop(first_read)
    _forget_locals(walker, op)
    return carried.after(maximum(frame.trips, 0))


@visits("scf.for")
def _for(walker: Walker, op: Op) -> list[Fact]:
    parts = for_parts(op)
    lower, upper, step = map(walker.number, (parts.lower, parts.upper, parts.step))
    return _counted(walker, op, lower, upper, step, parts.initial)


@visits("affine.for")
def _affine_for(walker: Walker, op: Op) -> list[Fact]:
    lower, upper, initial = for_bounds(op, [*map(walker.number, op.operands)])
    values = op.operands[len(op.operands) - len(initial) :]
    return _counted(walker, op, maximum(*lower), minimum(*upper), constant(op.attributes["step"]), values)


@visits("scf.while")
def _while(walker: Walker, op: Op) -> list[Fact]:
    before, after, condition, forwarded = while_parts(op)

    def test(facts: list[Fact]) -> list[Fact]:
        _forget_locals(walker, op)
        walker.run(before, facts)
        return [walker.fact(value) for value in forwarded]

    def trip(facts: list[Fact]) -> Sequence[Value]:
        walker.run(after, test(facts))
        return yielded(after)

    first_read = len(walker.memory.reads)
    endless = _frame(walker, op, constant(_ENDLESS))
    carried = _Carried(walker, endless, before.arguments, [*map(walker.fact, op.operands)], trip)
    with walker.within(TRUE, endless, probing=True):
        test(carried.after(endless.counter))
        holds = walker.number(condition)
    try:
        holds = assuming(holds, [walker.path])
        found = None if walker.reason(holds) else while_trips(holds, endless.counter)
    except TooLarge:
        found = None
    reason = walker.reason(holds) or f"{describe(op)} has a trip count with no closed form"
    trips, guard = found or (walker.unknown(reason), TRUE)

    if not walker.probing:
        # The test runs once more than the body: on trip t it is reached if the body ran on trip t - 1.
        frame = _frame(walker, op, maximum(trips, 0) + 1)
        reached = any_of((less(frame.counter, 1), substitute(guard, {endless.counter: frame.counter - 1})))
        with walker.within(reached, frame):
            test(carried.after(frame.counter))
        frame = _frame(walker, op, trips)
        with walker.within(substitute(guard, {endless.counter: frame.counter}), frame):
            with walker.within(probing=True):
                facts = test(carried.after(frame.counter))
            walker.run(after, facts)
    walker.memory.close_loop(first_read)
    with walker.within(probing=True):
        return test(carried.after(maximum(trips, 0) if guard is TRUE else walker.unknown(reason)))
