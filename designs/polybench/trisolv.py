"""Solves L x = b for a lower triangular L."""

from typing import no_type_check

import numpy as np

import allo_like as allo
from allo_like.ir.types import float32

from ..command import main
from ..example import Example, Inputs, Rng, positive_definite, uniform

SIZES = {"small": (27,), "medium": (400,)}


def example(N: int) -> Example:
    @no_type_check
    def trisolv(L: float32[N, N], b: float32[N]) -> float32[N]:
        x = b.copy()
        for i in range(N):
            for j in allo.reduction(i):
                x[i] -= L[i, j] * x[j]
            x[i] /= L[i, i]
        return x

    def draw(rng: Rng) -> Inputs:
        return positive_definite(rng, N), uniform(rng, N)

    return Example("polybench.trisolv", trisolv, draw, lambda L, b: np.linalg.solve(np.tril(L), b))


if __name__ == "__main__":
    main(SIZES, example)
