"""Chooses the shape of the new tile."""

from __future__ import annotations

import math
from collections.abc import Sequence
from itertools import product

Shape = tuple[int, ...]

_GUESSED_EXTENT = 64  # of a dim whose size is an unbound argument
_ROW_BYTES = 128  # a cache line


def shape_text(shape: Shape) -> str:
    return "x".join(map(str, shape))


def power_of_two(count: int) -> int:
    """The least that is not below `count`."""
    return 1 << max(count - 1, 0).bit_length()


def covering_block(extents: Sequence[int]) -> Shape:
    return tuple(map(power_of_two, extents))


def swept_block(extents: Sequence[int | None], lanes: int, contiguous: int | None, element_bytes: int) -> Shape:
    """The block of at most `lanes` lanes that covers the view in the fewest trips, rows permitting.

    `contiguous` is the dim along which memory is, if there is one.
    """
    sizes = [size or (lanes if dim == 0 else _GUESSED_EXTENT) for dim, size in enumerate(extents)]
    whole = covering_block(sizes)
    lanes = min(lanes, math.prod(whole))
    options = product(*([1 << bits for bits in range(size.bit_length())] for size in whole))
    row = 0 if contiguous is None else min(whole[contiguous], lanes, max(1, _ROW_BYTES // element_bytes))

    def cost(block: Shape) -> tuple[bool, int, list[int]]:
        trips = math.prod(-(-size // step) for size, step in zip(sizes, block, strict=True))
        lengths = [block[contiguous or 0]] * (contiguous is not None) + list(reversed(block))
        return lengths[0] < row, trips, [-length for length in lengths]

    return min((block for block in options if math.prod(block) == lanes), key=cost)
