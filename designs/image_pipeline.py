"""Edge detection in three stages: a Gaussian blur, Sobel's gradient and a threshold, at one pixel a cycle.

The kernel is three plain loop nests. The schedule gives each stencil line buffers and a window, and then
turns the images between the stages into FIFOs.
"""

from typing import no_type_check

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

import allo_like as allo
from allo_like.ir.types import int4, int12, uint8, uint11, uint12

from .command import main
from .example import Array, Example, Inputs, Rng, integers

SIZES = {"small": (9, 12), "medium": (240, 320)}
GAUSSIAN = np.outer([1, 2, 1], [1, 2, 1])
SOBEL = np.outer([1, 2, 1], [-1, 0, 1])


def example(H: int, W: int) -> Example:
    @no_type_check
    def image_pipeline(image: uint8[H, W], threshold: uint8) -> uint8[H - 4, W - 4]:
        gaussian: int4[3, 3] = GAUSSIAN
        sobel: int4[3, 3] = SOBEL
        smooth: uint8[H - 2, W - 2] = 0
        slope: uint11[H - 4, W - 4] = 0
        edges: uint8[H - 4, W - 4] = 0
        for y, x in allo.grid(H - 2, W - 2, name="blur"):
            total: uint12 = 0
            for r, c in allo.reduction(3, 3):
                total += image[y + r, x + c] * gaussian[r, c]
            smooth[y, x] = total >> 4
        for y, x in allo.grid(H - 4, W - 4, name="gradient"):
            across: int12 = 0
            down: int12 = 0
            for r, c in allo.reduction(3, 3):
                pixel = smooth[y + r, x + c]
                across += pixel * sobel[r, c]
                down += pixel * sobel[c, r]
            slope[y, x] = abs(across) + abs(down)
        for y, x in allo.grid(H - 4, W - 4, name="select"):
            strength = slope[y, x]
            edges[y, x] = min(strength, 255) if strength >= threshold else 0
        return edges

    def primitives(s: allo.Schedule) -> None:
        loops = s.get_loops()
        for source, stage in ((s.image, loops.blur), (s.smooth, loops.gradient)):
            lines = s.reuse_at(source, stage.y)
            window = s.reuse_at(lines, stage.x)
            s.partition(lines, dim=1)
            s.partition(window)
            s.pipeline(stage.x)
        s.pipeline(loops.select.x)
        s.to(s.smooth, "gradient", depth=2)
        s.to(s.slope, "select", depth=2)

    def draw(rng: Rng) -> Inputs:
        return integers(rng, np.uint8, H, W), int(rng.integers(64, 160))

    def reference(image: Array, threshold: int) -> Array:
        smooth = _filtered(image, GAUSSIAN) >> 4
        slope = np.abs(_filtered(smooth, SOBEL)) + np.abs(_filtered(smooth, SOBEL.T))
        return np.where(slope >= threshold, np.minimum(slope, 255), 0)

    return Example("image_pipeline", image_pipeline, draw, reference, primitives)


def _filtered(image: Array, weights: Array) -> Array:
    return np.asarray((sliding_window_view(image, weights.shape) * weights).sum(axis=(2, 3)))


if __name__ == "__main__":
    main(SIZES, example)
