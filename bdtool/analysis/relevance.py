"""The ops that compute nothing but data. Most of a kernel is that, and integer data can be costly to follow."""

from __future__ import annotations

from collections.abc import Sequence

from bdtool.dialects.func import Function
from bdtool.ir.nodes import Op, Value

_PURE_TRITON_OPS = frozenset(
    f"tt.{name}"
    for names in (
        "splat broadcast expand_dims reshape trans join split cat",
        "dot reduce scan reduce.return scan.return",
    )
    for name in names.split()
)


def _is_pure(op: Op) -> bool:
    if op.regions:
        return op.kind in _PURE_TRITON_OPS and all(_is_pure(inner) for inner in op.regions[0].entry.ops)
    return op.kind in _PURE_TRITON_OPS or op.kind.startswith(("arith.", "math."))


def _steering(op: Op) -> Sequence[Value]:
    """The operands of an op with effects that may decide what is accessed."""
    if op.kind in ("tt.store", "tt.atomic_rmw"):
        return [op.operands[0], *op.operands[2:]]
    return [value for value in op.operands if op.kind != "scf.yield" or value.type.scalar.kind != "float"]


def data_ops(function: Function) -> set[Op]:
    """Pure ops whose results reach no address, mask, padding or branch."""
    idle: set[Op] = set()
    needed: list[Value] = []
    pending = [op for block in function.body.blocks for op in block.ops]
    for op in pending:
        if _is_pure(op):
            idle.add(op)
        else:
            needed += _steering(op)
            pending += [inner for region in op.regions for block in region.blocks for inner in block.ops]
    for value in needed:
        if isinstance(owner := value.owner, Op) and owner in idle:
            idle.remove(owner)
            needed += [operand for inner in owner.walk() for operand in inner.operands]
    return idle
