"""A rank-two update of A, then x += beta transpose(A) y + z, then w += alpha A x."""

from typing import no_type_check

import numpy as np

import allo_like as allo
from allo_like.ir.types import float32

from ..command import main
from ..example import Array, Example, Inputs, Rng, uniform

SIZES = {"small": (15,), "medium": (400,)}


def example(N: int) -> Example:
    @no_type_check
    def gemver(
        alpha: float32,
        beta: float32,
        A: float32[N, N],
        u1: float32[N],
        v1: float32[N],
        u2: float32[N],
        v2: float32[N],
        w: float32[N],
        x: float32[N],
        y: float32[N],
        z: float32[N],
    ):
        for i, j in allo.grid(N, N, name="update"):
            A[i, j] += u1[i] * v1[j] + u2[i] * v2[j]
        for i in range(N, name="columns"):
            for j in allo.reduction(N):
                x[i] += beta * A[j, i] * y[j]
        x += z
        for i in range(N, name="rows"):
            for j in allo.reduction(N):
                w[i] += alpha * A[i, j] * x[j]

    def primitives(s: allo.Schedule) -> None:
        bands = s.get_loops()
        for band in (bands.columns, bands.rows):
            s.reorder(band.j, band.i)

    def draw(rng: Rng) -> Inputs:
        return 1.5, 1.2, uniform(rng, N, N), *(uniform(rng, N) for _ in range(8))

    def reference(alpha: float, beta: float, A: Array, *vectors: Array) -> None:
        u1, v1, u2, v2, w, x, y, z = vectors
        A += np.outer(u1, v1) + np.outer(u2, v2)
        x += beta * A.T @ y + z
        w += alpha * A @ x

    return Example("polybench.gemver", gemver, draw, reference, primitives)


if __name__ == "__main__":
    main(SIZES, example)
