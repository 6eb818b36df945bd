"""Three-point averages from A to B and back."""

from typing import no_type_check

import numpy as np

from allo_like.ir.types import float32

from ..command import main
from ..example import Array, Example, Inputs, Rng, uniform

SIZES = {"small": (5, 30), "medium": (100, 400)}
WEIGHT = 0.33333


def example(STEPS: int, N: int) -> Example:
    @no_type_check
    def jacobi_1d(A: float32[N], B: float32[N]):
        for _ in range(STEPS):
            B[1 : N - 1] = WEIGHT * (A[0 : N - 2] + A[1 : N - 1] + A[2:N])
            A[1 : N - 1] = WEIGHT * (B[0 : N - 2] + B[1 : N - 1] + B[2:N])

    def draw(rng: Rng) -> Inputs:
        return uniform(rng, N), uniform(rng, N)

    def reference(A: Array, B: Array) -> None:
        for old, new in [(A, B), (B, A)] * STEPS:
            new[1:-1] = np.convolve(old, [WEIGHT] * 3, "valid")

    return Example("polybench.jacobi_1d", jacobi_1d, draw, reference)


if __name__ == "__main__":
    main(SIZES, example)
