"""Factors A = L U in place, without pivoting. L's unit diagonal is not stored."""

from typing import no_type_check

import numpy as np

import allo_like as allo
from allo_like.ir.types import float32

from ..command import main
from ..example import Array, Example, Rng, uniform

SIZES = {"small": (13,), "medium": (400,)}


def dominant(rng: Rng, n: int) -> Array:
    """A matrix that is not symmetric, and whose diagonal is large enough to need no pivoting."""
    A = uniform(rng, n, n)
    A[np.diag_indices(n)] += 3 * np.sqrt(n)
    return A


def eliminate(A: Array) -> None:
    """Gaussian elimination by rank-one updates, which leaves the factors where the kernel does."""
    for k in range(len(A)):
        A[k + 1 :, k] /= A[k, k]
        A[k + 1 :, k + 1 :] -= np.outer(A[k + 1 :, k], A[k, k + 1 :])


def example(N: int) -> Example:
    @no_type_check
    def lu(A: float32[N, N]):
        for i in range(N):
            for j in range(i):
                for k in allo.reduction(j):
                    A[i, j] -= A[i, k] * A[k, j]
                A[i, j] /= A[j, j]
            for j in range(i, N):
                for k in allo.reduction(i):
                    A[i, j] -= A[i, k] * A[k, j]

    return Example("polybench.lu", lu, lambda rng: (dominant(rng, N),), eliminate)


if __name__ == "__main__":
    main(SIZES, example)
