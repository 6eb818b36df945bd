"""The heat equation in a cube, by explicit steps from A to B and back."""

from typing import no_type_check

import numpy as np

from allo_like.ir.types import float32

from ..command import main
from ..example import Array, Example, Inputs, Rng, uniform

SIZES = {"small": (2, 6), "medium": (100, 40)}
RATE = 0.125


def example(STEPS: int, N: int) -> Example:
    @no_type_check
    def diffuse(old: float32[N, N, N], new: float32[N, N, N]):
        for i in range(1, N - 1):
            for j in range(1, N - 1):
                for k in range(1, N - 1):
                    here = old[i, j, k]
                    along_i = old[i + 1, j, k] - 2.0 * here + old[i - 1, j, k]
                    along_j = old[i, j + 1, k] - 2.0 * here + old[i, j - 1, k]
                    along_k = old[i, j, k + 1] - 2.0 * here + old[i, j, k - 1]
                    new[i, j, k] = here + RATE * (along_i + along_j + along_k)

    @no_type_check
    def heat_3d(A: float32[N, N, N], B: float32[N, N, N]):
        for _ in range(STEPS):
            diffuse(A, B)
            diffuse(B, A)

    def draw(rng: Rng) -> Inputs:
        return uniform(rng, N, N, N), uniform(rng, N, N, N)

    def reference(A: Array, B: Array) -> None:
        inner = np.s_[1:-1, 1:-1, 1:-1]
        for old, new in [(A, B), (B, A)] * STEPS:
            around = np.sum([np.roll(old, way, axis) for axis in range(3) for way in (-1, 1)], axis=0)
            new[inner] = (old + RATE * (around - 6 * old))[inner]

    return Example("polybench.heat_3d", heat_3d, draw, reference)


if __name__ == "__main__":
    main(SIZES, example)
