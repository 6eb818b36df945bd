"""Five-point averages from A to B and back."""

from typing import no_type_check

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from allo_like.ir.types import float32

from ..command import main
from ..example import Array, Example, Inputs, Rng, uniform

SIZES = {"small": (3, 10), "medium": (100, 250)}


def example(STEPS: int, N: int) -> Example:
    @no_type_check
    def average(old: float32[N, N], new: float32[N, N]):
        for i in range(1, N - 1):
            for j in range(1, N - 1):
                new[i, j] = 0.2 * (old[i, j] + old[i, j - 1] + old[i, j + 1] + old[i + 1, j] + old[i - 1, j])

    @no_type_check
    def jacobi_2d(A: float32[N, N], B: float32[N, N]):
        for _ in range(STEPS):
            average(A, B)
            average(B, A)

    def draw(rng: Rng) -> Inputs:
        return uniform(rng, N, N), uniform(rng, N, N)

    def reference(A: Array, B: Array) -> None:
        cross = np.array([[0, 1, 0], [1, 1, 1], [0, 1, 0]]) / 5
        for old, new in [(A, B), (B, A)] * STEPS:
            new[1:-1, 1:-1] = np.tensordot(sliding_window_view(old, (3, 3)), cross)

    return Example("polybench.jacobi_2d", jacobi_2d, draw, reference)


if __name__ == "__main__":
    main(SIZES, example)
