"""PolyBench's 3mm: G = (A B) (C D)."""

from typing import no_type_check

import allo_like as allo
from allo_like.ir.types import float32

from ..command import main
from ..example import Example, Inputs, Rng, uniform

SIZES = {"small": (5, 7, 6, 10, 9), "medium": (180, 190, 200, 210, 220)}


def example(NI: int, NJ: int, NK: int, NL: int, NM: int) -> Example:
    @no_type_check
    def three_mm(
        A: float32[NI, NK], B: float32[NK, NJ], C: float32[NJ, NM], D: float32[NM, NL]
    ) -> float32[NI, NL]:
        E: float32[NI, NJ] = 0.0
        for i, j in allo.grid(NI, NJ, name="AB"):
            for k in allo.reduction(NK):
                E[i, j] += A[i, k] * B[k, j]
        F: float32[NJ, NL] = 0.0
        for i, j in allo.grid(NJ, NL, name="CD"):
            for k in allo.reduction(NM):
                F[i, j] += C[i, k] * D[k, j]
        G: float32[NI, NL] = 0.0
        for i, j in allo.grid(NI, NL, name="EF"):
            for k in allo.reduction(NJ):
                G[i, j] += E[i, k] * F[k, j]
        return G

    def primitives(s: allo.Schedule) -> None:
        bands = s.get_loops()
        for band in (bands.AB, bands.CD, bands.EF):
            s.reorder(band.k, band.j)

    def draw(rng: Rng) -> Inputs:
        return uniform(rng, NI, NK), uniform(rng, NK, NJ), uniform(rng, NJ, NM), uniform(rng, NM, NL)

    return Example("polybench.three_mm", three_mm, draw, lambda A, B, C, D: A @ B @ C @ D, primitives)


if __name__ == "__main__":
    main(SIZES, example)
