"""B = alpha transpose(A) B in place, for a lower triangular A with a unit diagonal."""

from typing import no_type_check

import numpy as np

import allo_like as allo
from allo_like.ir.types import float32

from ..command import main
from ..example import Array, Example, Inputs, Rng, uniform

SIZES = {"small": (11, 14), "medium": (200, 240)}


def example(M: int, N: int) -> Example:
    @no_type_check
    def trmm(alpha: float32, A: float32[M, M], B: float32[M, N]):
        for i, j in allo.grid(M, N):
            for k in allo.reduction(M - 1 - i):
                B[i, j] += A[i + 1 + k, i] * B[i + 1 + k, j]
        B *= alpha

    def primitives(s: allo.Schedule) -> None:
        s.reorder("k", "j")

    def draw(rng: Rng) -> Inputs:
        return 1.5, uniform(rng, M, M), uniform(rng, M, N)

    def reference(alpha: float, A: Array, B: Array) -> None:
        B[:] = alpha * (np.tril(A, -1) + np.eye(M)).T @ B

    return Example("polybench.trmm", trmm, draw, reference, primitives)


if __name__ == "__main__":
    main(SIZES, example)
