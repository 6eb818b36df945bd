"""y = A x for an M by N matrix in compressed sparse rows."""

from typing import no_type_check

import numpy as np

import allo_like as allo
from allo_like.ir.types import float32, int32

from ..command import main
from ..example import Array, Example, Inputs, Rng, uniform

SIZES = {"small": (37, 29, 110), "medium": (494, 494, 1666)}


def example(M: int, N: int, ENTRIES: int) -> Example:
    @no_type_check
    def spmv(
        starts: int32[M + 1], columns: int32[ENTRIES], values: float32[ENTRIES], x: float32[N]
    ) -> float32[M]:
        y: float32[M] = 0.0
        for i in range(M):
            first = starts[i]
            total: float32 = 0.0
            for k in allo.reduction(starts[i + 1] - first):
                total += values[first + k] * x[columns[first + k]]
            y[i] = total
        return y

    def draw(rng: Rng) -> Inputs:
        rows, columns = np.divmod(np.sort(rng.choice(M * N, ENTRIES, replace=False)), N)
        starts = np.searchsorted(rows, np.arange(M + 1))
        return starts.astype(np.int32), columns.astype(np.int32), uniform(rng, ENTRIES), uniform(rng, N)

    def reference(starts: Array, columns: Array, values: Array, x: Array) -> Array:
        dense = np.zeros((M, N))
        dense[np.repeat(np.arange(M), np.diff(starts)), columns] = values
        y: Array = dense @ x
        return y

    return Example("irregular.spmv", spmv, draw, reference)


if __name__ == "__main__":
    main(SIZES, example)
