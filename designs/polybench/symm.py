"""C = alpha A B + beta C, for a symmetric A of which only the lower triangle is read."""

from typing import no_type_check

import numpy as np

import allo_like as allo
from allo_like.ir.types import float32

from ..command import main
from ..example import Array, Example, Inputs, Rng, uniform

SIZES = {"small": (9, 13), "medium": (200, 240)}


def example(M: int, N: int) -> Example:
    @no_type_check
    def symm(alpha: float32, beta: float32, A: float32[M, M], B: float32[M, N], C: float32[M, N]):
        for i, j in allo.grid(M, N):
            left: float32 = 0.0
            for k in allo.reduction(i):
                C[k, j] += alpha * B[i, j] * A[i, k]
                left += B[k, j] * A[i, k]
            C[i, j] = beta * C[i, j] + alpha * (B[i, j] * A[i, i] + left)

    def draw(rng: Rng) -> Inputs:
        return 1.5, 1.2, uniform(rng, M, M), uniform(rng, M, N), uniform(rng, M, N)

    def reference(alpha: float, beta: float, A: Array, B: Array, C: Array) -> None:
        C[:] = alpha * (np.tril(A) + np.tril(A, -1).T) @ B + beta * C

    return Example("polybench.symm", symm, draw, reference)


if __name__ == "__main__":
    main(SIZES, example)
