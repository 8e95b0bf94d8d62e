"""The contents of memory that a launch does not give."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from bdtool.interpreter.numbers import Array, size_of, to_bits
from bdtool.ir.types import Type

# Seeded data repeats, so a buffer of any size costs the same. The period is 8 times a prime, which no pitch shares.
PERIOD_BYTES = 8 * 8191


class FloatRange(NamedTuple):
    name: str
    low: float
    high: float


SIGNED = FloatRange("signed", -1.0, 1.0)
POSITIVE = FloatRange("small positive", 1 / 64, 1 / 4)
NEGATIVE = FloatRange("small negative", -1 / 4, -1 / 64)


class Seeds:
    """One data set. Kernels that are compared share it, so that a buffer starts the same for both."""

    def __init__(self, seed: int = 0, floats: FloatRange = SIGNED) -> None:
        self.seed = seed
        self.floats = floats
        self._periods: dict[int, Array] = {}

    def period(self, buffer: int, element: Type, *, counts: bool) -> Array:
        """The bytes that repeat through a buffer. If its first use `counts` (a lock, a ticket), they are zero."""
        if buffer not in self._periods:
            count = PERIOD_BYTES // size_of(element)
            values = np.zeros(count) if counts else self._values(self._noise(buffer, count), element)
            self._periods[buffer] = to_bits(values, element).view(np.uint8)
        return self._periods[buffer]

    def _noise(self, buffer: int, count: int) -> Array:
        """SplitMix64, written out so that no numpy release changes the data."""
        state = np.arange(count, dtype=np.uint64) + np.uint64(((self.seed << 40) + (buffer + 1 << 20)) % (1 << 64))
        for factor, shift in ((0x9E3779B97F4A7C15, 30), (0xBF58476D1CE4E5B9, 27), (0x94D049BB133111EB, 31)):
            state *= np.uint64(factor)
            state ^= state >> np.uint64(shift)
        return (state >> np.uint64(11)).astype(np.int64)

    def _values(self, noise: Array, element: Type) -> Array:
        if element.kind == "float":
            return self.floats.low + (self.floats.high - self.floats.low) * np.ldexp(noise, -53)
        if element.kind == "pointer":  # each to a place of its own, outside every argument
            return (1 + np.arange(noise.size)) << 32
        if element.bits <= 16:
            return noise & 1 if element.bits == 1 else noise
        # Small, positive and rising in runs of 16, so that they serve as indices, lengths and offset tables alike.
        return 4 * (np.arange(noise.size) % 16) + 1 + noise % 3
