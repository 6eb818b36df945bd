"""The two products of a biconjugate gradient step: s = transpose(A) r and q = A p."""

from typing import no_type_check

import allo_like as allo
from allo_like.ir.types import float32

from ..command import main
from ..example import Example, Inputs, Rng, uniform

SIZES = {"small": (19, 23), "medium": (390, 410)}


def example(M: int, N: int) -> Example:
    @no_type_check
    def bicg(A: float32[N, M], p: float32[M], r: float32[N]) -> (float32[M], float32[N]):
        s: float32[M] = 0.0
        q: float32[N] = 0.0
        # Each loop is the reduction of one of the sums.
        for i, j in allo.reduction(N, M):
            s[j] += r[i] * A[i, j]
            q[i] += A[i, j] * p[j]
        return s, q

    def draw(rng: Rng) -> Inputs:
        return uniform(rng, N, M), uniform(rng, M), uniform(rng, N)

    return Example("polybench.bicg", bicg, draw, lambda A, p, r: (r @ A, A @ p))


if __name__ == "__main__":
    main(SIZES, example)
