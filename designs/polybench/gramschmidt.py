"""A = Q R by the modified Gram-Schmidt process. A's columns are made orthogonal in place."""

from typing import no_type_check

import numpy as np

import allo_like as allo
from allo_like.ir.types import float32

from ..command import main
from ..example import Array, Example, uniform

# PolyBench's medium matrix is 200 by 240. Its last 40 columns cannot be independent, so they would be
# normalised rounding noise that no reference reproduces. This one is transposed.
SIZES = {"small": (13, 7), "medium": (240, 200)}


def example(M: int, N: int) -> Example:
    @no_type_check
    def gramschmidt(A: float32[M, N]) -> (float32[M, N], float32[N, N]):
        Q: float32[M, N] = 0.0
        R: float32[N, N] = 0.0
        for k in range(N):
            squares: float32 = 0.0
            for i in allo.reduction(M):
                squares += A[i, k] * A[i, k]
            R[k, k] = allo.sqrt(squares)
            for i in range(M):
                Q[i, k] = A[i, k] / R[k, k]
            for j in range(k + 1, N):
                for i in allo.reduction(M):
                    R[k, j] += Q[i, k] * A[i, j]
                for i in range(M):
                    A[i, j] -= Q[i, k] * R[k, j]
        return Q, R

    def reference(A: Array) -> tuple[Array, Array]:
        Q, R = np.linalg.qr(A)
        A[:] = Q * np.diag(R)
        signs = np.sign(np.diag(R))
        return Q * signs, R * signs[:, None]

    return Example("polybench.gramschmidt", gramschmidt, lambda rng: (uniform(rng, M, N),), reference)


if __name__ == "__main__":
    main(SIZES, example)
