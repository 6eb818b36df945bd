"""Solves A x = b: factors A = L U in place, then substitutes forwards and backwards."""

from typing import no_type_check

import numpy as np

import allo_like as allo
from allo_like.ir.types import float32

from ..command import main
from ..example import Array, Example, Inputs, Rng, uniform
from . import lu

SIZES = {"small": (13,), "medium": (400,)}


def example(N: int) -> Example:
    factor = lu.example(N).kernel

    @no_type_check
    def ludcmp(A: float32[N, N], b: float32[N]) -> float32[N]:
        factor(A)
        y: float32[N] = 0.0
        for i in range(N):
            rest = b[i]
            for j in allo.reduction(i):
                rest -= A[i, j] * y[j]
            y[i] = rest
        x: float32[N] = 0.0
        for i in range(N - 1, -1, -1):
            rest = y[i]
            for j in allo.reduction(N - 1 - i):
                rest -= A[i, i + 1 + j] * x[i + 1 + j]
            x[i] = rest / A[i, i]
        return x

    def draw(rng: Rng) -> Inputs:
        return lu.dominant(rng, N), uniform(rng, N)

    def reference(A: Array, b: Array) -> Array:
        x = np.linalg.solve(A, b)
        lu.eliminate(A)
        return x

    return Example("polybench.ludcmp", ludcmp, draw, reference)


if __name__ == "__main__":
    main(SIZES, example)
