"""Deriche's recursive filter with PolyBench's coefficients: both ways along the rows, then the columns."""

from typing import Any, no_type_check

import numpy as np

import allo_like as allo
from allo_like.ir.types import float32

from ..command import main
from ..example import Array, Example, Inputs, Rng, uniform

SIZES = {"small": (11, 7), "medium": (720, 480)}


def _line_filter(N: int) -> Any:
    @no_type_check
    def smooth(x: float32[N], y: float32[N], a: float32[4], b1: float32, b2: float32):
        # The last two inputs and outputs, in the direction of travel.
        x1, y1, y2 = 0.0, 0.0, 0.0
        for n in range(N):
            causal = a[0] * x[n] + a[1] * x1 + b2 * y2 + b1 * y1
            x1, y1, y2 = x[n], causal, y1
            y[n] = causal
        x1, x2, y1, y2 = 0.0, 0.0, 0.0, 0.0
        for n in range(N - 1, -1, -1):
            anticausal = a[2] * x1 + a[3] * x2 + b2 * y2 + b1 * y1
            x1, x2, y1, y2 = x[n], x1, anticausal, y1
            y[n] += anticausal

    return smooth


def example(W: int, H: int) -> Example:
    smooth_row, smooth_column = _line_filter(H), _line_filter(W)

    @no_type_check
    def deriche(alpha: float32, image: float32[W, H]) -> float32[W, H]:
        decay = allo.exp(-alpha)
        gain = (1.0 - decay) * (1.0 - decay) / (1.0 + 2.0 * alpha * decay - allo.exp(2.0 * alpha))
        b1, b2 = allo.power(2.0, -alpha), -decay * decay
        a: float32[4] = 0.0
        a[0], a[1], a[2], a[3] = gain, gain * decay * (alpha - 1.0), gain * decay * (alpha + 1.0), gain * b2
        rows: float32[W, H] = 0.0
        for i in range(W):
            smooth_row(image[i], rows[i], a, b1, b2)
        out: float32[W, H] = 0.0
        for j in range(H):
            smooth_column(rows[:, j], out[:, j], a, b1, b2)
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
