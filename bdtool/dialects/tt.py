"""Triton's `tt` dialect from release 2.1 on, and the ops of its GPU dialects that reach global memory."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Literal, NamedTuple

from bdtool.dialects.reader import op_error
from bdtool.dialects.syntax import (
    MANY,
    Reading,
    Signature,
    define,
    first_type,
    last_type,
    no_result,
    output_types,
    plain,
    read_generic,
)
from bdtool.ir.nodes import Op, Value
from bdtool.ir.tokens import Malformed
from bdtool.ir.types import UNKNOWN, Type, parse_type

AccessKind = Literal["read", "write", "atomic"]

_AXES = {"axis": ("x", "y", "z")}
_PADDINGS = {"padding": ("", "zero", "nan")}
_ATOMICS = {"atomic_rmw_op": ("", "and", "or", "xor", "add", "fadd", "max", "min", "umax", "umin", "exch")}
_REDUCTIONS = {"kind": ("", "add", "min", "max", "inc", "dec", "and", "or", "xor")}


def _prefixed(prefix: str, text: str) -> Type:
    """The custom form drops the name of a type that the op implies."""
    return parse_type(prefix + text if text[0] == "<" else text)


def _block_pointer_type(signature: Signature) -> list[Type]:
    return [_prefixed("!tt.ptr", text) for text in signature.inputs[-1:]]


def _descriptor_type(signature: Signature) -> list[Type]:
    return [_prefixed("!tt.tensordesc", text) for text in (signature.outputs or signature.inputs)[-1:]]


def _loaded_type(signature: Signature) -> list[Type]:
    """Triton 2 writes the result's type, which `op.result.type` then has; Triton 3 writes the pointer's."""
    return output_types(signature) or [
        type_.with_scalar(type_.scalar.element or UNKNOWN) if type_.scalar.kind == "pointer" else type_
        for type_ in first_type(signature)
    ]


def _unsplat_type(signature: Signature) -> list[Type]:
    return [type_.scalar for type_ in first_type(signature)]


def _settle_make(reading: Reading) -> None:
    rank, lists = len(reading.results[0].block_shape), 3 if reading.kind == "tt.make_tensor_ptr" else 2
    if not rank or len(reading.operands) != 1 + lists * rank:
        raise Malformed(f"its lists must each have {rank} entries, as its block has")


_converts = plain(last_type)
_keeps_type = plain(first_type)

define("tt.{get_program_id get_num_programs}", plain(first_type, ["axis"]), 0, required={"axis": str}, enums=_AXES)
define("tt.make_range", _keeps_type, 0, required={"start": int, "end": int})
define("tt.{splat broadcast bitcast int_to_ptr ptr_to_int trans}", _converts, 1)
define("tt.fp_to_fp", _converts, (1, 2))
define("tt.unsplat", plain(_unsplat_type), 1)
define("tt.expand_dims", _converts, 1, required={"axis": int})
define("tt.reshape", plain(last_type, flags=["allow_reorder", "efficient_layout"]), 1)
define("tt.view", _converts, 1, kind="tt.reshape", settle=lambda reading: reading.attributes.update(allow_reorder=True))
define("tt.{join cat}", _converts, 2)
define("tt.split", plain(lambda signature: last_type(signature) * 2), 1, 2)
define("tt.gather", _converts, 2, required={"axis": int})
define("tt.histogram", _converts, (1, 2))
define("tt.{addptr mulhiui precise_divf}", _keeps_type, 2)
define("tt.precise_sqrt", _keeps_type, 1)
define("tt.clampf", _keeps_type, 3)
define("tt.dot", _converts, 3)
define("tt.{reduce scan}", read_generic, (1, MANY), None, required={"axis": int})
define("tt.{reduce.return scan.return}", plain(no_result), (1, MANY), 0)
define(
    "tt.extern_elementwise tt.pure_extern_elementwise tt.impure_extern_elementwise",
    _converts,
    kind="tt.extern_elementwise",
)
define("tt.elementwise_inline_asm", plain(output_types, ["asm_string"]), results=None)
define("tt.dot_scaled", plain(last_type, flags=["scale"]), (3, 5))
define("tt.assert", plain(no_result, ["message", "file", "func", "line"]), 1, 0)
define("tt.print", plain(no_result, ["prefix"]), results=0)
define("ttg.convert_layout triton_gpu.convert_layout", _converts, 1, kind="ttg.convert_layout")

define("tt.load", plain(_loaded_type), (1, 3), enums=_PADDINGS)
define("tt.store", plain(no_result), (2, 3), 0)
define(
    "tt.atomic_rmw",
    plain(last_type, ["atomic_rmw_op", "sem", "scope"]),
    (2, 3),
    required={"atomic_rmw_op": str},
    enums=_ATOMICS,
)
define("tt.atomic_cas", plain(last_type, ["sem", "scope"]), 3)
define("tt.make_tensor_ptr", plain(_block_pointer_type), settle=_settle_make)
define("tt.advance", plain(_block_pointer_type), (1, MANY))
define("tt.make_tensor_descriptor", plain(_descriptor_type), enums=_PADDINGS, settle=_settle_make)
define(
    "tt.reinterpret_tensor_descriptor ttng.reinterpret_tensor_descriptor",
    plain(_descriptor_type),
    1,
    kind="tt.reinterpret_tensor_descriptor",
)
for _name, _read, _operands, _results in (
    ("load", _converts, (2, MANY), 1),
    ("store", plain(no_result), (3, MANY), 0),
    ("gather", _converts, (3, 3), 1),
    ("scatter", plain(no_result), (4, 4), 0),
):
    _kind = f"tt.descriptor_{_name}"
    define(f"{_kind} tt.experimental_descriptor_{_name}", _read, _operands, _results, kind=_kind)
define("tt.descriptor_reduce", plain(no_result, ["kind"]), (3, MANY), 0, required={"kind": str}, enums=_REDUCTIONS)

define(
    "ttg.async_copy_global_to_local triton_gpu.async_copy_global_to_local",
    plain(lambda _: [UNKNOWN], flags=["mask", "other"]),
    (2, 4),
    kind="ttg.async_copy_global_to_local",
)
define("triton_gpu.insert_slice_async", _converts, (3, 5))
for _name in ("copy_global_to_local", "copy_local_to_global", "reduce"):
    _kind = f"ttng.async_tma_{_name}"
    define(f"{_kind} triton_nvidia_gpu.async_tma_{_name}", plain(no_result, ["kind"]), (3, MANY), 0, kind=_kind)
define(
    "ttng.tensormap_create tt.experimental_tensormap_create",
    plain(no_result),
    (5, MANY),
    0,
    kind="ttng.tensormap_create",
)


# AMD's buffer ops take a scalar pointer and a tensor of offsets. A store or an atomic gives its value first.
BUFFER_KINDS: dict[str, AccessKind] = {
    "amdg.buffer_load": "read",
    "amdg.buffer_store": "write",
    "amdg.buffer_atomic_rmw": "atomic",
}
for _kind, _access in BUFFER_KINDS.items():
    define(
        f"{_kind} {_kind.replace('amdg', 'amdgpu')}",
        plain(
            no_result if _access == "write" else last_type, ["atomic_rmw_op", "sem", "scope"] * (_access == "atomic")
        ),
        (2, 5) if _access == "read" else (3, 5),
        int(_access != "write"),
        kind=_kind,
    )


class MemoryOp(NamedTuple):
    """Any Triton op that touches global memory.

    `pointer` is a pointer, a tensor of them, a block pointer or a descriptor. `indices` are a descriptor access's
    coordinates; in a gather or scatter the first is a tensor. `checked` lists a block pointer's bounds-checked axes,
    and `padding` is its fill: `zero`, `nan` or empty.
    """

    kind: AccessKind
    pointer: Value
    indices: Sequence[Value] = ()
    value: Value | None = None
    mask: Value | None = None
    other: Value | None = None
    checked: Sequence[int] = ()
    padding: str = ""


MEMORY_KINDS: dict[str, AccessKind] = {
    "tt.load": "read",
    "tt.store": "write",
    "tt.atomic_rmw": "atomic",
    "tt.atomic_cas": "atomic",
    "tt.descriptor_load": "read",
    "tt.descriptor_gather": "read",
    "tt.descriptor_store": "write",
    "tt.descriptor_scatter": "write",
    "tt.descriptor_reduce": "atomic",
    "ttg.async_copy_global_to_local": "read",
    "triton_gpu.insert_slice_async": "read",
    "ttng.async_tma_copy_global_to_local": "read",
    "ttng.async_tma_copy_local_to_global": "write",
    "ttng.async_tma_reduce": "atomic",
}
_MASK_POSITIONS = {"tt.load": 1, "ttg.async_copy_global_to_local": 2, "triton_gpu.insert_slice_async": 3}


def memory_op(op: Op) -> MemoryOp:
    """The parts of an op whose kind is in `MEMORY_KINDS`."""
    kind, (pointer, *rest) = MEMORY_KINDS[op.kind], op.operands
    if op.kind.startswith("ttng."):
        indices = [value for value in rest if value.type.text == "i32"]
        return MemoryOp(kind, pointer, indices, mask=rest[-1] if rest[-1].type.text == "i1" else None)
    if op.kind.startswith("tt.descriptor_"):
        if kind == "read":
            return MemoryOp(kind, pointer, rest)
        # The generic form has the value before the indices, except in a scatter.
        value = rest.pop(0 if op.is_generic and op.kind != "tt.descriptor_scatter" else -1)
        return MemoryOp(kind, pointer, rest, value)
    if op.kind == "tt.atomic_cas":
        return MemoryOp(kind, pointer, value=rest[1])
    checked = op.attributes.get("boundaryCheck", [])
    rank = len(pointer.type.block_shape)
    if not isinstance(checked, list) or (pointer.type.is_block_pointer and any(a not in range(rank) for a in checked)):
        raise op_error(op, f"`boundaryCheck` must list axes of the block, which has {rank}")
    mask, other, *_ = [*op.operands[_MASK_POSITIONS.get(op.kind, 2) :], None, None]
    stored = None if kind == "read" else rest[0]
    return MemoryOp(kind, pointer, (), stored, mask, other, checked, op.attributes.get("padding", ""))


class Window(NamedTuple):
    """The operands of a `tt.make_tensor_ptr`, or of a `tt.make_tensor_descriptor`, which has no offsets."""

    base: Value
    shape: Sequence[Value]
    strides: Sequence[Value]
    offsets: Sequence[Value]


def window_of(op: Op) -> Window:
    rank, (base, *rest) = len(op.result.type.block_shape), op.operands
    return Window(base, rest[:rank], rest[rank : 2 * rank], rest[2 * rank :])


def transpose_order(op: Op) -> list[int]:
    """Result axis `k` of a `tt.trans` is source axis `order[k]`. Triton 2 only reverses, and writes no order."""
    axes = list(range(len(op.result.type.shape)))
    order = op.attributes.get("order", axes[::-1])
    if not isinstance(order, list) or len(order) != len(axes) or any(axis not in order for axis in axes):
        raise op_error(op, "`order` must be a permutation of the axes")
    return order
