"""x1 += A y1 and x2 += transpose(A) y2."""

from typing import no_type_check

import allo_like as allo
from allo_like.ir.types import float32

from ..command import main
from ..example import Array, Example, Inputs, Rng, uniform

SIZES = {"small": (21,), "medium": (400,)}


def example(N: int) -> Example:
    @no_type_check
    def mvt(A: float32[N, N], y1: float32[N], y2: float32[N], x1: float32[N], x2: float32[N]):
        for i in range(N, name="rows"):
            for j in allo.reduction(N):
                x1[i] += A[i, j] * y1[j]
        for i in range(N, name="columns"):
            for j in allo.reduction(N):
                x2[i] += A[j, i] * y2[j]

    def primitives(s: allo.Schedule) -> None:
        bands = s.get_loops()
        for band in (bands.rows, bands.columns):
            s.reorder(band.j, band.i)

    def draw(rng: Rng) -> Inputs:
        return uniform(rng, N, N), *(uniform(rng, N) for _ in range(4))

    def reference(A: Array, y1: Array, y2: Array, x1: Array, x2: Array) -> None:
        x1 += A @ y1
        x2 += A.T @ y2

    return Example("polybench.mvt", mvt, draw, reference, primitives)


if __name__ == "__main__":
    main(SIZES, example)
