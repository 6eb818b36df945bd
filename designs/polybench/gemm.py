"""C = alpha A B + beta C."""

from typing import no_type_check

import allo_like as allo
from allo_like.ir.types import float32

from ..command import main
from ..example import Array, Example, Inputs, Rng, uniform

SIZES = {"small": (9, 11, 13), "medium": (200, 220, 240)}


def example(M: int, N: int, K: int) -> Example:
    @no_type_check
    def gemm(alpha: float32, beta: float32, A: float32[M, K], B: float32[K, N], C: float32[M, N]):
        for i, j in allo.grid(M, N, name="scale"):
            C[i, j] *= beta
        for i, j in allo.grid(M, N, name="AB"):
            for k in allo.reduction(K):
                C[i, j] += alpha * A[i, k] * B[k, j]

    def primitives(s: allo.Schedule) -> None:
        band = s.get_loops().AB
        s.reorder(band.k, band.j)

    def draw(rng: Rng) -> Inputs:
        return 1.5, 1.2, uniform(rng, M, K), uniform(rng, K, N), uniform(rng, M, N)

    def reference(alpha: float, beta: float, A: Array, B: Array, C: Array) -> None:
        C[:] = alpha * A @ B + beta * C

    return Example("polybench.gemm", gemm, draw, reference, primitives)


if __name__ == "__main__":
    main(SIZES, example)
