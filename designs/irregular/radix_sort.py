"""Radix sort of unsigned keys, least significant digit first, in place."""

from typing import no_type_check

import numpy as np

from allo_like.ir.types import int32, uint8, uint32

from ..command import main
from ..example import Example, Inputs, Rng, integers

SIZES = {"small": (27,), "medium": (2048,)}
DIGIT_BITS = 4


def example(N: int) -> Example:
    @no_type_check
    def distribute(source: uint32[N], destination: uint32[N], low: uint8):
        """A stable counting sort by the digit that starts at bit `low`."""
        slots: int32[1 << DIGIT_BITS] = 0
        for i in range(N):
            slots[source[i][low : low + DIGIT_BITS]] += 1
        before: int32 = 0
        for bucket in range(len(slots)):
            slots[bucket], before = before, before + slots[bucket]
        for i in range(N):
            digit = source[i][low : low + DIGIT_BITS]
            destination[slots[digit]] = source[i]
            slots[digit] += 1

    @no_type_check
    def radix_sort(keys: uint32[N]):
        spare: uint32[N] = 0
        for low in range(0, uint32.bits, 2 * DIGIT_BITS):
            distribute(keys, spare, low)
            distribute(spare, keys, low + DIGIT_BITS)

    def draw(rng: Rng) -> Inputs:
        # Keys of all magnitudes, so that the low digits decide some of the order too.
        return (integers(rng, np.uint32, N) >> rng.integers(0, 32, N, np.uint32),)

    return Example("irregular.radix_sort", radix_sort, draw, lambda keys: keys.sort())


if __name__ == "__main__":
    main(SIZES, example)
