"""PolyBench's 2mm: D = alpha A B C + beta D."""

from typing import no_type_check

import allo_like as allo
from allo_like.ir.types import float32

from ..command import main
from ..example import Array, Example, Inputs, Rng, uniform

SIZES = {"small": (6, 9, 7, 10), "medium": (180, 190, 210, 220)}


def example(NI: int, NJ: int, NK: int, NL: int) -> Example:
    @no_type_check
    def two_mm(
        alpha: float32,
        beta: float32,
        A: float32[NI, NK],
        B: float32[NK, NJ],
        C: float32[NJ, NL],
        D: float32[NI, NL],
    ):
        AB: float32[NI, NJ] = 0.0
        for i, j in allo.grid(NI, NJ, name="first"):
            for k in allo.reduction(NK):
                AB[i, j] += alpha * A[i, k] * B[k, j]
        for i, j in allo.grid(NI, NL, name="scale"):
            D[i, j] *= beta
        for i, j in allo.grid(NI, NL, name="second"):
            for k in allo.reduction(NJ):
                D[i, j] += AB[i, k] * C[k, j]

    def primitives(s: allo.Schedule) -> None:
        bands = s.get_loops()
        for band in (bands.first, bands.second):
            s.reorder(band.k, band.j)

    def draw(rng: Rng) -> Inputs:
        return (
            1.5,
            1.2,
            uniform(rng, NI, NK),
            uniform(rng, NK, NJ),
            uniform(rng, NJ, NL),
            uniform(rng, NI, NL),
        )

    def reference(alpha: float, beta: float, A: Array, B: Array, C: Array, D: Array) -> None:
        D[:] = alpha * A @ B @ C + beta * D

    return Example("polybench.two_mm", two_mm, draw, reference, primitives)


if __name__ == "__main__":
    main(SIZES, example)
