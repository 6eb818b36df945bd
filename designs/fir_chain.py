"""A finite impulse response filter as a chain of PEs, one for each tap, that takes one sample a cycle.

Samples and partial sums both move east. Each PE holds its sample back by one step, so no signal is broadcast.
"""

from typing import no_type_check

import numpy as np

import allo_like as allo
import allo_like.dataflow as df
from allo_like.ir.types import Int, Stream, int16, int64

from .command import main
from .example import Array, Example, Inputs, Rng, integers

SIZES = {"small": (40, 5), "medium": (4096, 32)}


def example(N: int, TAPS: int) -> Example:
    Sum = Int(32 + TAPS.bit_length())

    @df.region()
    @no_type_check
    def fir_chain(x: int16[N], h: int16[TAPS], y: int64[N]):
        samples: Stream[int16, 2][TAPS]
        sums: Stream[Sum, 2][TAPS]

        @df.kernel(mapping=[TAPS])
        def tap():
            t = df.get_pid()
            weight: int16 = h[t]
            held: int16 = 0
            for n in range(N):
                sample: int16 = x[n] if t == 0 else samples[t].get()
                total: Sum = sample * weight + (0 if t == 0 else sums[t].get())
                if t == TAPS - 1:
                    y[n] = total
                else:
                    samples[t + 1].put(held)
                    sums[t + 1].put(total)
                held = sample

    def primitives(s: allo.Schedule) -> None:
        s.partition(s.h)
        s.pipeline("tap:n")

    def draw(rng: Rng) -> Inputs:
        return integers(rng, np.int16, N), integers(rng, np.int16, TAPS), integers(rng, np.int64, N)

    def reference(x: Array, h: Array, y: Array) -> None:
        y[:] = np.convolve(x, h)[:N]

    return Example("fir_chain", fir_chain, draw, reference, primitives)


if __name__ == "__main__":
    main(SIZES, example)
