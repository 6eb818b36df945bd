"""RNA folding: the most nested base pairs within each stretch [i, j]. Bases pair if their codes sum to 3."""

from typing import no_type_check

import numpy as np

from allo_like.ir.types import int8, int32

from ..command import main
from ..example import Array, Example, Inputs, Rng

SIZES = {"small": (17,), "medium": (500,)}


def example(N: int) -> Example:
    @no_type_check
    def nussinov(bases: int8[N]) -> int32[N, N]:
        pairs: int32[N, N] = 0
        for i in range(N - 2, -1, -1):
            for j in range(i + 1, N):
                best: int32 = max(pairs[i, j - 1], pairs[i + 1, j])
                # Neighbours cannot pair.
                if j > i + 1 and bases[i] + bases[j] == 3:
                    best = max(best, pairs[i + 1, j - 1] + 1)
                for k in range(i + 1, j):
                    best = max(best, pairs[i, k] + pairs[k + 1, j])
                pairs[i, j] = best
        return pairs

    def draw(rng: Rng) -> Inputs:
        return (rng.integers(0, 4, N, np.int8),)

    def reference(bases: Array) -> Array:
        pairs = np.zeros((N, N), np.int64)
        for length in range(2, N):
            i = np.arange(N - length)
            j = i + length
            cuts = i + np.arange(length)[:, None]
            closed = pairs[i + 1, j - 1] + (bases[i] + bases[j] == 3)
            pairs[i, j] = np.maximum(closed, (pairs[i, cuts] + pairs[cuts + 1, j]).max(axis=0))
        return pairs

    return Example("polybench.nussinov", nussinov, draw, reference)


if __name__ == "__main__":
    main(SIZES, example)
