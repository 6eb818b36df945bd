"""Durbin's recursion for T y = -r, where T is symmetric and Toeplitz, with first row (1, r[0], r[1], ...)."""

from typing import no_type_check

import numpy as np

import allo_like as allo
from allo_like.ir.types import float32

from ..command import main
from ..example import Array, Example, Inputs, Rng

SIZES = {"small": (21,), "medium": (400,)}


def example(N: int) -> Example:
    @no_type_check
    def durbin(r: float32[N]) -> float32[N]:
        y: float32[N] = 0.0
        updated: float32[N] = 0.0
        reflection: float32 = -r[0]
        error: float32 = 1.0
        y[0] = reflection
        for k in range(1, N):
            error *= 1.0 - reflection * reflection
            residual: float32 = r[k]
            for i in allo.reduction(k):
                residual += r[k - 1 - i] * y[i]
            reflection = -residual / error
            for i in range(k):
                updated[i] = y[i] + reflection * y[k - 1 - i]
            for i in range(k):
                y[i] = updated[i]
            y[k] = reflection
        return y

    def draw(rng: Rng) -> Inputs:
        # The autocorrelation of a signal makes T positive definite.
        noise = rng.standard_normal(8 * N)
        lags = np.correlate(noise, noise, "full")[len(noise) - 1 :]
        return ((lags[1 : N + 1] / lags[0]).astype(np.float32),)

    def reference(r: Array) -> Array:
        lag = np.abs(np.subtract.outer(np.arange(N), np.arange(N)))
        return np.linalg.solve(np.append(1.0, r)[lag], -r)

    return Example("polybench.durbin", durbin, draw, reference)


if __name__ == "__main__":
    main(SIZES, example)
