"""Overwrites the lower triangle of a positive definite A with L, where A = L transpose(L)."""

from typing import no_type_check

import numpy as np

import allo_like as allo
from allo_like.ir.types import float32

from ..command import main
from ..example import Array, Example, positive_definite

SIZES = {"small": (15,), "medium": (400,)}


def example(N: int) -> Example:
    @no_type_check
    def cholesky(A: float32[N, N]):
        for i in range(N):
            for j in range(i):
                for k in allo.reduction(j):
                    A[i, j] -= A[i, k] * A[j, k]
                A[i, j] /= A[j, j]
            for k in allo.reduction(i):
                A[i, i] -= A[i, k] * A[i, k]
            A[i, i] = allo.sqrt(A[i, i])

    def reference(A: Array) -> None:
        A[:] = np.linalg.cholesky(A) + np.triu(A, 1)

    return Example("polybench.cholesky", cholesky, lambda rng: (positive_definite(rng, N),), reference)


if __name__ == "__main__":
    main(SIZES, example)
