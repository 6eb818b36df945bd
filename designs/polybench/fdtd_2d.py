"""Maxwell's equations in two dimensions by finite differences in time, driven along the first row."""

from typing import no_type_check

import numpy as np

import allo_like as allo
from allo_like.ir.types import float32

from ..command import main
from ..example import Array, Example, Inputs, Rng, uniform

SIZES = {"small": (3, 7, 10), "medium": (100, 200, 240)}


def example(STEPS: int, NX: int, NY: int) -> Example:
    @no_type_check
    def fdtd_2d(source: float32[STEPS], ex: float32[NX, NY], ey: float32[NX, NY], hz: float32[NX, NY]):
        for t in range(STEPS):
            ey[0, :] = source[t]
            for i in range(1, NX):
                for j in range(NY):
                    ey[i, j] -= 0.5 * (hz[i, j] - hz[i - 1, j])
            for i in range(NX):
                for j in range(1, NY):
                    ex[i, j] -= 0.5 * (hz[i, j] - hz[i, j - 1])
            for i, j in allo.grid(NX - 1, NY - 1):
                hz[i, j] -= 0.7 * (ex[i, j + 1] - ex[i, j] + ey[i + 1, j] - ey[i, j])

    def draw(rng: Rng) -> Inputs:
        return uniform(rng, STEPS), *(uniform(rng, NX, NY) for _ in range(3))

    def reference(source: Array, ex: Array, ey: Array, hz: Array) -> None:
        for drive in source:
            ey[0] = drive
            ey[1:] -= 0.5 * np.diff(hz, axis=0)
            ex[:, 1:] -= 0.5 * np.diff(hz, axis=1)
            hz[:-1, :-1] -= 0.7 * (np.diff(ex, axis=1)[:-1] + np.diff(ey, axis=0)[:, :-1])

    return Example("polybench.fdtd_2d", fdtd_2d, draw, reference)


if __name__ == "__main__":
    main(SIZES, example)
