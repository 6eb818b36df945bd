"""y = alpha A x + beta B x."""

from typing import no_type_check

import allo_like as allo
from allo_like.ir.types import float32

from ..command import main
from ..example import Array, Example, Inputs, Rng, uniform

SIZES = {"small": (21,), "medium": (250,)}


def example(N: int) -> Example:
    @no_type_check
    def gesummv(
        alpha: float32, beta: float32, A: float32[N, N], B: float32[N, N], x: float32[N]
    ) -> float32[N]:
        Ax: float32[N] = 0.0
        Bx: float32[N] = 0.0
        for i in range(N):
            for j in allo.reduction(N):
                Ax[i] += A[i, j] * x[j]
                Bx[i] += B[i, j] * x[j]
        return alpha * Ax + beta * Bx

    def primitives(s: allo.Schedule) -> None:
        s.reorder("j", "i")

    def draw(rng: Rng) -> Inputs:
        return 1.5, 1.2, uniform(rng, N, N), uniform(rng, N, N), uniform(rng, N)

    def reference(alpha: float, beta: float, A: Array, B: Array, x: Array) -> Array:
        y: Array = (alpha * A + beta * B) @ x
        return y

    return Example("polybench.gesummv", gesummv, draw, reference, primitives)


if __name__ == "__main__":
    main(SIZES, example)
