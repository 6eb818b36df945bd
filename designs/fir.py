"""A finite impulse response filter, y[n] = sum of h[t] x[n - t], that takes one sample a cycle."""

from typing import no_type_check

import numpy as np

import allo_like as allo
from allo_like.ir.types import int16, int64

from .command import main
from .example import Array, Example, Inputs, Rng, integers

SIZES = {"small": (100, 32), "medium": (4096, 32)}


def example(N: int, TAPS: int) -> Example:
    @no_type_check
    def fir(x: int16[N], h: int16[TAPS]) -> int64[N]:
        y: int64[N] = 0
        window: int16[TAPS] = 0
        for n in range(N):
            for d in range(TAPS - 1, 0, -1):
                window[d] = window[d - 1]
            window[0] = x[n]
            total: int64 = 0
            for t in allo.reduction(TAPS):
                total += h[t] * window[t]
            y[n] = total
        return y

    def primitives(s: allo.Schedule) -> None:
        s.partition(s.h)
        s.partition(s.window)
        s.unroll("d")
        s.unroll("t")
        s.pipeline("n")

    def draw(rng: Rng) -> Inputs:
        return integers(rng, np.int16, N), integers(rng, np.int16, TAPS)

    def reference(x: Array, h: Array) -> Array:
        return np.convolve(x, h)[:N]

    return Example("fir", fir, draw, reference, primitives)


if __name__ == "__main__":
    main(SIZES, example)
