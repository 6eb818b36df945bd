"""The lower triangle of C = alpha (A transpose(B) + B transpose(A)) + beta C."""

from typing import no_type_check

import numpy as np

import allo_like as allo
from allo_like.ir.types import float32

from ..command import main
from ..example import Array, Example, Inputs, Rng, uniform

SIZES = {"small": (7, 11), "medium": (200, 240)}


def example(M: int, N: int) -> Example:
    @no_type_check
    def syr2k(alpha: float32, beta: float32, A: float32[N, M], B: float32[N, M], C: float32[N, N]):
        for i in range(N):
            for j in range(i + 1):
                C[i, j] *= beta
            for k in allo.reduction(M):
                for j in range(i + 1):
                    C[i, j] += alpha * (A[j, k] * B[i, k] + B[j, k] * A[i, k])

    def draw(rng: Rng) -> Inputs:
        return 1.5, 1.2, uniform(rng, N, M), uniform(rng, N, M), uniform(rng, N, N)

    def reference(alpha: float, beta: float, A: Array, B: Array, C: Array) -> None:
        C[:] = np.tril(alpha * (A @ B.T + B @ A.T) + beta * C) + np.triu(C, 1)

    return Example("polybench.syr2k", syr2k, draw, reference)


if __name__ == "__main__":
    main(SIZES, example)
