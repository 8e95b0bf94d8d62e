"""Ops that make lanes, move them about or combine them."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence

from bdtool.analysis.facts import Fact, Real
from bdtool.analysis.lanes import element_at, lanes, reshaped, transposed
from bdtool.analysis.walker import VISITORS, CannotFollow, Walker, is_followed, require, visits
from bdtool.dialects.tt import MEMORY_KINDS, transpose_order
from bdtool.ir.nodes import Op, Value
from bdtool.symbolic import ONE, ZERO, Expr, at_least, constant, equal, negate, where

MAX_UNROLLED = 64  # lanes of an integer reduction or scan that are combined one by one


def moved(walker: Walker, source: Value, move: Callable[[Expr], Expr]) -> Fact:
    """`move` applied to the source's lanes."""
    fact = walker.fact(source)
    if isinstance(fact, Real) or not is_followed(source.type):
        return Real(fact.values, move(fact.index)) if isinstance(fact, Real) else None
    number = walker.number(source)
    if source.type.kind == "other":  # its shape is not known, so neither are its lanes
        raise CannotFollow(walker.reason(number) or "", whole=True)
    return move(number)


@visits("tt.get_program_id tt.get_num_programs")
def _program(walker: Walker, op: Op) -> Fact:
    return (walker.pids if op.kind == "tt.get_program_id" else walker.grid)["xyz".index(op.attributes["axis"])]


@visits("tt.make_range")
def _make_range(walker: Walker, op: Op) -> Fact:
    start, end, shape = op.attributes["start"], op.attributes["end"], op.result.type.shape
    if shape != (end - start,):
        raise CannotFollow("has a range that does not fit its type")
    return lanes(shape)[0] + int(start)


@visits("tt.splat tt.unsplat tensor.splat ttg.convert_layout")
def _same_lanes(walker: Walker, op: Op) -> Fact:
    source = op.operands[0].type.shape
    require(op, math.prod(source) == 1 or source == op.result.type.shape)
    return moved(walker, op.operands[0], lambda number: number)


@visits("tt.broadcast")
def _broadcast(walker: Walker, op: Op) -> Fact:
    old, new = op.operands[0].type.shape, op.result.type.shape

    def stretch(number: Expr) -> Expr:
        require(op, len(old) == len(new) and all(a in (1, b) for a, b in zip(old, new, strict=True)))
        return number

    return moved(walker, op.operands[0], stretch)


@visits("tt.expand_dims tt.reshape tensor.expand_shape tensor.collapse_shape tensor.reshape")
def _reshape(walker: Walker, op: Op) -> Fact:
    old, new = op.operands[0].type.shape, op.result.type.shape

    def reshape(number: Expr) -> Expr:
        if min((*old, *new), default=1) < 1:
            raise CannotFollow("reshapes a tensor of dynamic size")
        require(op, math.prod(old) == math.prod(new), "it changes the number of lanes")
        if op.attributes.get("allow_reorder") and not number.symbols.isdisjoint(lanes(old)):
            raise CannotFollow("may reorder its lanes")
        return reshaped(number, old, new)

    return moved(walker, op.operands[0], reshape)


def transpose(walker: Walker, op: Op, order: Sequence[int]) -> Fact:
    old = op.operands[0].type.shape

    def permute(number: Expr) -> Expr:
        require(op, len(order) == len(old) and all(axis in order for axis in range(len(old))))
        require(op, tuple(old[axis] for axis in order) == op.result.type.shape)
        return transposed(number, old, order)

    return moved(walker, op.operands[0], permute)


@visits("tt.trans")
def _transpose(walker: Walker, op: Op) -> Fact:
    return transpose(walker, op, transpose_order(op)) if op.result.type.kind == "tensor" else None


@visits("tt.join")
def _join(walker: Walker, op: Op) -> Fact:
    if not is_followed(op.result.type):
        return None
    shape = op.result.type.shape
    require(op, all((*value.type.shape, 2) == shape for value in op.operands))
    left, right = map(walker.number, op.operands)
    side = lanes(shape)[-1]
    return where(equal(side, 0), left, right) if left.is_boolean else left + side * (right - left)


@visits("tt.split")
def _split(walker: Walker, op: Op) -> list[Fact]:
    shape, half = op.operands[0].type.shape, op.results[0].type.shape

    def take(side: Expr) -> Fact:
        return moved(walker, op.operands[0], lambda number: element_at(number, shape, (*lanes(half), side)))

    require(op, shape in ((*half, 2), ()))
    return [take(ZERO), take(ONE)]


@visits("tt.gather")
def _gather(walker: Walker, op: Op) -> Fact:
    source, indices = op.operands
    index, axis = list(lanes(op.result.type.shape)), op.attributes["axis"]

    def pick(number: Expr) -> Expr:
        require(op, 0 <= axis < len(index) == len(source.type.shape))
        index[axis] = walker.number(indices)
        return element_at(number, source.type.shape, index)

    return moved(walker, source, pick)


def combine(walker: Walker, op: Op, first: Sequence[Expr], second: Sequence[Expr]) -> list[Expr]:
    """The op's combining region applied to two sets of values."""
    require(op, len(op.regions) == 1 and bool(op.regions[0].entry.ops), "it has no body")
    body = op.regions[0].entry
    require(op, len(body.arguments) == 2 * len(first) == 2 * len(body.ops[-1].operands))
    if any(inner.kind in MEMORY_KINDS for inner in op.walk()):
        VISITORS["*"](walker, op)  # lists those accesses as unresolved, and raises
    walker.run(body, [*first, *second])
    return [walker.number(value) for value in body.ops[-1].operands]


def unrolled(walker: Walker, op: Op, inputs: Sequence[Value], axis: int, rest: Sequence[Expr]) -> list[list[Expr]]:
    """The inputs' elements at each position along `axis`; `rest` indexes the other axes."""
    shape = inputs[0].type.shape
    if not all(value.type.scalar.kind == "integer" for value in inputs):
        raise CannotFollow("works on floating-point data")
    require(op, 0 <= axis < len(shape) == len(rest) + 1 and all(value.type.shape == shape for value in inputs))
    numbers = [walker.number(value) for value in inputs]
    if reason := walker.reason(*numbers):
        raise CannotFollow(reason, whole=True)
    if not 0 < shape[axis] <= MAX_UNROLLED:
        raise CannotFollow(f"combines more than {MAX_UNROLLED} lanes")
    return [
        [element_at(number, shape, (*rest[:axis], constant(position), *rest[axis:])) for number in numbers]
        for position in range(shape[axis])
    ]


@visits("tt.reduce tt.scan")
def _reduce(walker: Walker, op: Op) -> Fact | list[Fact]:
    if not all(value.type.scalar.kind == "integer" for value in op.operands):
        return VISITORS["*"](walker, op)
    require(op, len(op.results) == len(op.operands))
    axis, rest = op.attributes["axis"], list(lanes(op.results[0].type.shape))
    is_scan, backwards = op.kind == "tt.scan", bool(op.attributes.get("reverse"))
    require(op, not is_scan or 0 <= axis < len(rest))
    position = rest.pop(axis) if is_scan else ZERO
    elements = list(enumerate(unrolled(walker, op, op.operands, axis, rest)))[:: -1 if backwards else 1]
    results = running = elements[0][1]
    for index, element in elements[1:]:
        running = combine(walker, op, running, element)
        reached = negate(at_least(position, index + 1)) if backwards else at_least(position, index)
        results = [where(reached, a, b) for a, b in zip(running, results, strict=True)] if is_scan else running
    return list(results)
