"""Deriche's recursive filter with PolyBench's coefficients: both ways along the rows, then the columns."""

from typing import no_type_check

import numpy as np

import allo_like as allo
from allo_like.ir.types import float32

from ..command import main
from ..example import Array, Example, Inputs, Rng, uniform

SIZES = {"small": (11, 7), "medium": (720, 480)}


def example(W: int, H: int) -> Example:
    @no_type_check
    def deriche(alpha: float32, image: float32[W, H]) -> float32[W, H]:
        decay = allo.exp(-alpha)
        gain = (1.0 - decay) * (1.0 - decay) / (1.0 + 2.0 * alpha * decay - allo.exp(2.0 * alpha))
        b1 = allo.power(2.0, -alpha)
        b2 = -decay * decay
        a1, a2, a3, a4 = gain, gain * decay * (alpha - 1.0), gain * decay * (alpha + 1.0), gain * b2

        rows: float32[W, H] = 0.0
        for i in range(W):
            x1, y1, y2 = 0.0, 0.0, 0.0
            for j in range(H):
                x1, y1, y2 = image[i, j], a1 * image[i, j] + a2 * x1 + b2 * y2 + b1 * y1, y1
                rows[i, j] = y1
            x1, x2, y1, y2 = 0.0, 0.0, 0.0, 0.0
            for j in range(H - 1, -1, -1):
                x1, x2, y1, y2 = image[i, j], x1, a3 * x1 + a4 * x2 + b2 * y2 + b1 * y1, y1
                rows[i, j] += y1

        out: float32[W, H] = 0.0
        for j in range(H):
            x1, y1, y2 = 0.0, 0.0, 0.0
            for i in range(W):
                x1, y1, y2 = rows[i, j], a1 * rows[i, j] + a2 * x1 + b2 * y2 + b1 * y1, y1
                out[i, j] = y1
            x1, x2, y1, y2 = 0.0, 0.0, 0.0, 0.0
            for i in range(W - 1, -1, -1):
                x1, x2, y1, y2 = rows[i, j], x1, a3 * x1 + a4 * x2 + b2 * y2 + b1 * y1, y1
                out[i, j] += y1
        return out

    def draw(rng: Rng) -> Inputs:
        return 0.25, uniform(rng, W, H, low=0.0)

    def reference(alpha: float, image: Array) -> Array:
        filtered: Array = _filter_matrix(alpha, W) @ image @ _filter_matrix(alpha, H).T
        return filtered

    return Example("polybench.deriche", deriche, draw, reference)


def _filter_matrix(alpha: float, n: int) -> Array:
    """Both passes along a line of `n` pixels, as one linear map."""
    decay = np.exp(-alpha)
    gain = (1 - decay) ** 2 / (1 + 2 * alpha * decay - decay**-2)
    now, before, two_before = (np.eye(n, k=-delay) for delay in range(3))
    feedback = now - 2**-alpha * before + decay**2 * two_before
    causal = np.linalg.solve(feedback, now + decay * (alpha - 1) * before)
    anticausal = np.linalg.solve(feedback, decay * (alpha + 1) * before - decay**2 * two_before).T
    both: Array = gain * (causal + anticausal)
    return both


if __name__ == "__main__":
    main(SIZES, example)
