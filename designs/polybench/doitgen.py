"""Multiplies the last axis of a tensor by a matrix, in place."""

from typing import no_type_check

import allo_like as allo
from allo_like.ir.types import float32

from ..command import main
from ..example import Array, Example, Inputs, Rng, uniform

SIZES = {"small": (5, 3, 9), "medium": (50, 40, 60)}


def example(NR: int, NQ: int, NP: int) -> Example:
    @no_type_check
    def doitgen(A: float32[NR, NQ, NP], C: float32[NP, NP]):
        for r, q in allo.grid(NR, NQ):
            row: float32[NP] = 0.0
            for k in allo.reduction(NP):
                for p in range(NP):
                    row[p] += A[r, q, k] * C[k, p]
            A[r, q] = row

    def draw(rng: Rng) -> Inputs:
        return uniform(rng, NR, NQ, NP), uniform(rng, NP, NP)

    def reference(A: Array, C: Array) -> None:
        A[:] = A @ C

    return Example("polybench.doitgen", doitgen, draw, reference)


if __name__ == "__main__":
    main(SIZES, example)
