"""The lengths of the shortest paths between all pairs of nodes, in place."""

from typing import no_type_check

import numpy as np

import allo_like as allo
from allo_like.ir.types import int32

from ..command import main
from ..example import Array, Example, Inputs, Rng

SIZES = {"small": (11,), "medium": (500,)}
NO_EDGE = 999


def example(N: int) -> Example:
    @no_type_check
    def floyd_warshall(path: int32[N, N]):
        for k, i, j in allo.grid(N, N, N):
            path[i, j] = min(path[i, j], path[i, k] + path[k, j])

    def draw(rng: Rng) -> Inputs:
        has_edge = rng.random((N, N)) < 3 / N
        return (np.where(has_edge, rng.integers(1, 50, (N, N)), NO_EDGE).astype(np.int32),)

    def reference(path: Array) -> None:
        # Each squaring over (min, +) doubles the number of edges that a path may have.
        for _ in range(N.bit_length()):
            path[:] = np.minimum(path, [(row[:, None] + path).min(axis=0) for row in path])

    return Example("polybench.floyd_warshall", floyd_warshall, draw, reference)


if __name__ == "__main__":
    main(SIZES, example)
