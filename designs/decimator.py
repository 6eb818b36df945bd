"""Two decimating Q15 filters in a chain, on an endless stream at one sample a cycle.

Each filter is polyphase: a sum is built while its `D` samples arrive, so `T` taps need `T / D` multipliers.
The coefficients are live registers, swapped at the first sample of a sum, so no output mixes two sets.
"""

from typing import Any, no_type_check

import numpy as np

import allo_like as allo
import allo_like.dataflow as df
from allo_like.ir.types import Int, Live, Stream, int16

from .command import main
from .example import Array, Example, Inputs, Rng, integers

#: Samples in a test, then the taps and the decimation of each filter.
SIZES = {"small": (240, 8, 2, 6, 3), "medium": (16384, 32, 4, 32, 2)}


def polyphase(T: int, D: int) -> Any:
    if T % D:
        raise allo.ConfigError(
            f"{T} taps are no multiple of the decimation {D}", remedy="add taps that are zero"
        )
    Sum = Int(32 + T.bit_length())

    @no_type_check
    def fir(x: Stream[int16], y: Stream[int16], taps: Live[int16[T]]):
        history: int16[T - D + 1] = 0
        while True:
            total: Sum = 1 << 14
            for phase in range(D, pipeline=True):
                sample = x.get()
                if phase == 0:
                    taps.swap()
                for age in range(T - D):
                    history[T - D - age] = history[T - D - age - 1]
                history[0] = sample
                for k in range(T // D):
                    total += history[k * D] * taps[k * D + D - 1 - phase]
            y.put(min(max(total >> 15, -32768), 32767))

    return fir


class Model:
    """One filter in plain integers, as a textbook has it: filter everything, keep every `D`th result."""

    def __init__(self, D: int) -> None:
        self.D, self.samples = D, np.zeros(0, np.int64)

    def __call__(self, x: Array, taps: Array) -> Array:
        """The outputs that these samples complete."""
        done = len(self.samples) // self.D
        self.samples = np.concatenate([self.samples, x])
        sums = np.convolve(self.samples, taps.astype(np.int64))[self.D - 1 : len(self.samples) : self.D]
        return np.clip((sums[done:] + (1 << 14)) // (1 << 15), -32768, 32767)


def example(N: int, T1: int, D1: int, T2: int, D2: int) -> Example:
    coarse_fir, fine_fir = polyphase(T1, D1), polyphase(T2, D2)

    @df.region()
    @no_type_check
    def decimator(x: Stream[int16], y: Stream[int16], coarse: Live[int16[T1]], fine: Live[int16[T2]]):
        between: Stream[int16, 2]

        @df.kernel(mapping=[1])
        def first():
            coarse_fir(x, between, coarse)

        @df.kernel(mapping=[1])
        def second():
            fine_fir(between, y, fine)

    def draw(rng: Rng) -> Inputs:
        # Silence at the end clears both filters, so that every call starts alike.
        count = -(-(N + T1 + T2 * D1) // (D1 * D2))
        x = np.pad(integers(rng, np.int16, N), (0, count * D1 * D2 - N))
        return x, np.zeros(count, np.int16), *(integers(rng, np.int16, T) // 2 for T in (T1, T2))

    def reference(x: Array, y: Array, coarse: Array, fine: Array) -> None:
        y[:] = Model(D2)(Model(D1)(x, coarse), fine)

    return Example("decimator", decimator, draw, reference)


if __name__ == "__main__":
    main(SIZES, example)
