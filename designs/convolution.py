"""A K by K convolution on a weight-stationary systolic array, at one pixel a cycle.

The image is read once, in raster order. Row r of the array sees it r lines late and column c a further
c pixels late, so PE (r, c) holds the weight that far from the window's last. Sums move east, then down the
last column.
"""

from typing import no_type_check

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

import allo_like as allo
import allo_like.dataflow as df
from allo_like.ir.types import Stream, int8, int32

from .command import main
from .example import Array, Example, Inputs, Rng, integers

SIZES = {"small": (7, 9, 3), "medium": (120, 160, 5)}


def example(H: int, W: int, K: int) -> Example:
    @df.region()
    @no_type_check
    def convolution(image: int8[H, W], weights: int8[K, K], out: int32[H - K + 1, W - K + 1]):
        pixels: Stream[int8, 2][K, K]
        delayed: Stream[int8, 2][K]
        east: Stream[int32, 2][K, K]
        south: Stream[int32, 2][K]

        @df.kernel(mapping=[K])
        def line():
            r = df.get_pid()
            above: int8[W]
            for y, x in allo.grid(H, W):
                pixel: int8 = image[y, x] if r == 0 else delayed[r].get()
                pixels[r, 0].put(pixel)
                if r < K - 1:
                    delayed[r + 1].put(above[x] if y > 0 else 0)
                    above[x] = pixel

        @df.kernel(mapping=[K, K])
        def pe():
            r, c = df.get_pid()
            weight: int8 = weights[K - 1 - r, K - 1 - c]
            held: int8 = 0
            for _step in range(H * W):
                pixel: int8 = pixels[r, c].get()
                total: int32 = pixel * weight + (0 if c == 0 else east[r, c].get())
                if c < K - 1:
                    pixels[r, c + 1].put(held)
                    east[r, c + 1].put(total)
                else:
                    south[r].put(total + (0 if r == 0 else south[r - 1].get()))
                held = pixel

        @df.kernel(mapping=[1])
        def drain():
            for y, x in allo.grid(H, W):
                total: int32 = south[K - 1].get()
                if y >= K - 1 and x >= K - 1:
                    out[y - (K - 1), x - (K - 1)] = total

    def primitives(s: allo.Schedule) -> None:
        s.partition(s.weights)
        for loop in ("line:x", "pe:_step", "drain:x"):
            s.pipeline(loop)

    def draw(rng: Rng) -> Inputs:
        out = integers(rng, np.int32, H - K + 1, W - K + 1)
        return integers(rng, np.int8, H, W), integers(rng, np.int8, K, K), out

    def reference(image: Array, weights: Array, out: Array) -> None:
        out[:] = (sliding_window_view(image, (K, K)) * weights).sum(axis=(2, 3))

    return Example("convolution", convolution, draw, reference, primitives)


if __name__ == "__main__":
    main(SIZES, example)
