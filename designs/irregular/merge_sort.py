"""Bottom-up merge sort, in place."""

from typing import no_type_check

import numpy as np

from allo_like.ir.types import int32

from ..command import main
from ..example import Example, Inputs, Rng, integers

SIZES = {"small": (45,), "medium": (2048,)}


def example(N: int) -> Example:
    @no_type_check
    def merge(runs: int32[N], merged: int32[N], start: int32, middle: int32, stop: int32):
        left, right = start, middle
        for k in range(start, stop):
            if right == stop or (left < middle and runs[left] <= runs[right]):
                merged[k] = runs[left]
                left += 1
            else:
                merged[k] = runs[right]
                right += 1

    @no_type_check
    def merge_sort(keys: int32[N]):
        width: int32 = 1
        while width < N:
            runs = keys.copy()
            for start in range(0, N, 2 * width):
                merge(runs, keys, start, min(start + width, N), min(start + 2 * width, N))
            width *= 2

    def draw(rng: Rng) -> Inputs:
        # Drawing from a pool repeats some keys.
        return (rng.choice(integers(rng, np.int32, N), N),)

    return Example("irregular.merge_sort", merge_sort, draw, lambda keys: keys.sort())


if __name__ == "__main__":
    main(SIZES, example)
