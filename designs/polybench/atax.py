"""y = transpose(A) A x."""

from typing import no_type_check

import allo_like as allo
from allo_like.ir.types import float32

from ..command import main
from ..example import Example, Inputs, Rng, uniform

SIZES = {"small": (19, 23), "medium": (390, 410)}


def example(M: int, N: int) -> Example:
    @no_type_check
    def atax(A: float32[M, N], x: float32[N]) -> float32[N]:
        Ax: float32[M] = 0.0
        for i in range(M, name="forward"):
            for j in allo.reduction(N):
                Ax[i] += A[i, j] * x[j]
        y: float32[N] = 0.0
        for i in allo.reduction(M, name="back"):
            for j in range(N):
                y[j] += A[i, j] * Ax[i]
        return y

    def primitives(s: allo.Schedule) -> None:
        band = s.get_loops().forward
        s.reorder(band.j, band.i)

    def draw(rng: Rng) -> Inputs:
        return uniform(rng, M, N), uniform(rng, N)

    return Example("polybench.atax", atax, draw, lambda A, x: A.T @ (A @ x), primitives)


if __name__ == "__main__":
    main(SIZES, example)
