import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

import bdtool
from bdtool.interpreter.memory import Memory, address_of
from bdtool.interpreter.seeding import Seeds
from bdtool.ir.types import parse_type

BYTE = parse_type("i8")
OFFSETS = st.lists(st.integers(-600, 600) | st.integers(2**40, 2**40 + 300), min_size=1, max_size=6)


@settings(max_examples=60)
@given(st.lists(st.tuples(st.sampled_from([1, 2, 8]), OFFSETS, st.booleans()), max_size=6))
def test_sparse_memory_acts_as_a_map_of_bytes(steps):
    memory, untouched = (Memory({0: BYTE}, {}, Seeds()) for _ in range(2))
    model = {}
    for number, (size, offsets, is_write) in enumerate(steps):
        element, addresses = parse_type(f"i{8 * size}"), address_of(0) + np.array(offsets)
        each_byte = (addresses[:, None] + np.arange(size)).ravel()
        if is_write:
            values = (np.arange(len(offsets)) * 0x0102030405060708 + number).astype(f"i{size}")
            memory.write(addresses, values, element)
            model |= dict(zip(each_byte.tolist(), values.view(np.int8).tolist(), strict=True))
        expected = map(model.get, each_byte.tolist(), untouched.read(each_byte, BYTE).tolist())
        assert memory.read(addresses, element).view(np.int8).tolist() == list(expected)


def test_seeded_integers_serve_as_indices_and_offset_tables():
    element = parse_type("i64")
    values = Memory({0: element}, {}, Seeds()).read(address_of(0) + 8 * np.arange(64), element)
    assert values.min() > 0 and values.max() < 64
    assert (np.diff(values.reshape(4, 16)) > 0).all()


def test_buffers_and_seeds_differ():
    element = parse_type("f16")
    data = [
        Memory({}, {}, Seeds(seed)).read(address_of(buffer) + 2 * np.arange(999), element)
        for seed, buffer in ((0, 0), (0, 1), (1, 0))
    ]
    assert abs(np.corrcoef(data) - np.eye(3)).max() < 0.15


def test_views_keep_their_place_through_hints_scopes_and_metadata():
    text = """func.func @k(%a: memref<4x8xf32>) {
      %z = arith.constant 0.0 : f32
      %same = memref.assume_alignment %a, 64 : memref<4x8xf32>
      %part = memref.subview %same[1, 2] [3, 4] [1, 1] : memref<4x8xf32> to memref<3x4xf32, strided<[8, 1], offset: 10>>
      %b, %o, %s:2, %t:2 = memref.extract_strided_metadata %part
        : memref<3x4xf32, strided<[8, 1], offset: 10>> -> memref<f32>, index, index, index, index, index
      %v = memref.reinterpret_cast %b to offset: [%o], sizes: [%s#0], strides: [%t#0]
        : memref<f32> to memref<?xf32, strided<[?], offset: ?>>
      memref.alloca_scope {
        linalg.fill ins(%z : f32) outs(%v : memref<?xf32, strided<[?], offset: ?>>)
      }
      return
    }"""
    (access,) = bdtool.trace(text, grid=1).accesses
    assert access.offsets.tolist() == [40, 72, 104]
