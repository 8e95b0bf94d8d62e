"""Which buffer an address lies in, and whether `buffer[e]` still means what the buffer held at launch."""

from __future__ import annotations

from typing import NamedTuple

from bdtool.ir.nodes import Op
from bdtool.ir.types import Type
from bdtool.symbolic import TRUE, Expr, Symbol, TooLarge, all_of, any_of, negate, where
from bdtool.symbolic.expr import collect

_MAX_CASES = 64


class Case(NamedTuple):
    """Where `condition` holds, the address is `offset` bytes into `buffer`; None if it is in no argument."""

    condition: Expr
    buffer: Symbol | None
    offset: Expr


def _is_address(atom: Expr) -> bool:
    if atom.op == "where":
        return any(map(holds_address, atom.args[1:]))
    return isinstance(atom, Symbol) and atom.role == "buffer"


def holds_address(expr: Expr) -> bool:
    return any(map(_is_address, expr.factors))


def buffer_cases(address: Expr) -> list[Case]:
    """An address split on the choices among buffers in it."""
    cases: list[Case] = []
    pending = [(TRUE, address)]
    while pending:
        condition, expr = pending.pop()
        roots = [atom for atom in expr.factors if _is_address(atom)]
        if choice := next((atom for atom in roots if atom.op == "where"), None):
            (scale, rest), (test, then, otherwise) = collect(expr, choice), choice.args
            pending.append((all_of((condition, negate(test))), scale * otherwise + rest))
            pending.append((all_of((condition, test)), scale * then + rest))
        elif len(roots) == 1 and isinstance(roots[0], Symbol) and collect(expr, roots[0])[0].value == 1:
            cases.append(Case(condition, roots[0], expr - roots[0]))
        else:
            cases.append(Case(condition, None, expr))
        if len(cases) > _MAX_CASES:
            raise TooLarge
    merged: dict[Symbol | None, Case] = {}
    for case in cases:
        if same := merged.get(case.buffer):  # one stream for each buffer keeps its order
            either = any_of((same.condition, case.condition))
            case = Case(either, case.buffer, where(same.condition, same.offset, case.offset))
        merged[case.buffer] = case
    return list(merged.values())


class Memory:
    """Tracks writes in program order. Arguments are taken not to overlap.

    A write late in a loop also comes before the reads early in it. Those reads are found at the loop's end and put in
    `stale`, and the function is then walked again.
    """

    def __init__(self, stale: dict[Op, Op]) -> None:
        self.elements: dict[Symbol, Type] = {}
        self.stale = stale  # a read, and a write that may come before it
        self._writers: dict[Symbol | None, Op] = {}  # None: a write to who knows where
        self.reads: list[tuple[Op, Symbol]] = []

    def note_write(self, op: Op, address: Expr) -> None:
        try:
            buffers = [case.buffer for case in buffer_cases(address)]
        except TooLarge:
            buffers = [None]
        for buffer in buffers:
            self._writers.setdefault(buffer, op)

    def writer_before(self, read: Op, buffer: Symbol) -> Op | None:
        writer = self.stale.get(read) or self._writers.get(buffer) or self._writers.get(None)
        if not writer:
            self.reads.append((read, buffer))
        return writer

    def close_loop(self, first_read: int) -> None:
        """`first_read` is how many `reads` there were when the loop began."""
        for read, buffer in self.reads[first_read:]:
            if writer := self._writers.get(buffer) or self._writers.get(None):
                self.stale[read] = writer
