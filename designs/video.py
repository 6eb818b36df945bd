"""Blur and threshold for video on AXI-Stream, at one pixel a cycle, for frames of any size up to full HD.

TUSER marks the first pixel of a frame, and TLAST the last of each line. A run takes one frame, of the size
in the registers `height` and `width`, and always gives a whole one back. With `control="none"`, or with
auto-restart, frames follow each other for ever.
"""

# The annotations inside kernels are the language's.
# mypy: disable-error-code="valid-type, type-arg"

from typing import Annotated, Any, no_type_check

import numpy as np
import typer
from numpy.lib.stride_tricks import sliding_window_view

import allo_like as allo
import allo_like.dataflow as df
from allo_like.ir.types import Axis, Stateful, Stream, bool, uint8, uint11

from .command import Target, run
from .example import Array, Example, Inputs, Rng, integers

#: The lines and the columns of a test's frame. Every size has the same hardware.
SIZES = {"small": (9, 14), "medium": (480, 640)}

height, width = allo.Dim(max=1080), allo.Dim(max=1920)
Video = Axis(uint8, user=1, last=True)


@no_type_check
def whole_frame(video: Stream[Video], pixels: Stream[uint8]):
    """Gives `height` lines of `width` pixels, whatever comes in.

    What comes before a start of frame, or after the end that a line should have had, is dropped. A line or a
    frame that ends early is filled up with zeros.
    """
    # A start of frame that came early waits here for the next run.
    data: uint8 @ Stateful
    starts: bool @ Stateful
    ends: bool @ Stateful
    started: bool = False
    too_short: bool = False
    too_long: bool = False
    x: uint11 = 0
    y: uint11 = 0
    while y < height:
        if not (starts or too_short):
            beat = video.get()
            data, starts, ends = beat.data, beat.user, beat.last
        if starts or (started and not too_long):
            is_real = not (started and (starts or too_short))
            pixels.put(data if is_real else 0)
            starts, started = starts and started, True
            if x == width - 1:
                too_short, too_long = False, is_real and not ends
                x, y = 0, y + 1
            else:
                too_short, too_long = too_short or (is_real and ends), False
                x += 1
        elif ends:
            too_long = False


@no_type_check
@df.region()
def video(source: Stream[Video], sink: Stream[Video], threshold: uint8):
    pixels: Stream[uint8, 2]
    windows: Stream[uint8[3, 3], 2]

    @df.kernel(mapping=[1])
    def synchronise():
        whole_frame(source, pixels)

    @df.kernel(mapping=[1])
    def slide():
        allo.library.sliding_window[uint8, height, width, 3, 3, 1, "replicate"](pixels, windows)

    @df.kernel(mapping=[1])
    def blur():
        for y, x in allo.grid(height, width):
            w = windows.get()
            corners = w[0, 0] + w[0, 2] + w[2, 0] + w[2, 2]
            sides = w[0, 1] + w[1, 0] + w[1, 2] + w[2, 1]
            smooth = (corners + 2 * sides + 4 * w[1, 1] + 8) >> 4
            sink.put(255 if smooth >= threshold else 0, user=y == 0 and x == 0, last=x == width - 1)


def schedule() -> allo.Schedule:
    return allo.customize(video)


def beats(frame: Array) -> Array:
    """A frame as it travels."""
    stream = np.zeros(frame.shape, [("data", np.uint8), ("user", np.uint8), ("last", np.uint8)])
    stream["data"], stream["user"][0, 0], stream["last"][:, -1] = frame, 1, 1
    return stream.reshape(-1)


def reference(frame: Array, threshold: int) -> Array:
    windows = sliding_window_view(np.pad(frame.astype(np.int64), 1, "edge"), (3, 3))
    smooth = (np.einsum("yxij,i,j->yx", windows, [1, 2, 1], [1, 2, 1]) + 8) >> 4
    marked: Array = np.where(smooth >= threshold, 255, 0)
    return marked


def example(lines: int, columns: int) -> Example:
    def draw(rng: Rng) -> Inputs:
        source = beats(integers(rng, np.uint8, lines, columns))
        return source, np.zeros_like(source), int(rng.integers(112, 144)), lines, columns

    def on_beats(source: Array, sink: Array, threshold: int, *shape: int) -> None:
        sink[:] = beats(reference(source["data"].reshape(shape), threshold))

    return Example("video", video, draw, on_beats)


def check(module: Any, lines: int, columns: int, seed: int = 0) -> None:
    """Raises `SimulationError` unless a random frame comes out as NumPy's, with its TUSER and TLAST."""
    example(lines, columns).check(module, seed)


def _command(
    lines: Annotated[int, typer.Option("--height", min=1, help="Up to 1080.")] = 37,
    columns: Annotated[int, typer.Option("--width", min=1, help="Up to 1920.")] = 53,
    target: Annotated[Target, typer.Option(help="Where the design runs.")] = Target.CPU,
    seed: Annotated[int, typer.Option(min=0, help="Chooses the frame.")] = 0,
) -> None:
    """Build the design, run it on a random frame and compare it with NumPy."""
    module = target.build(schedule())
    check(module, lines, columns, seed)
    if target is Target.VERILOG:
        print(module.report)
    print(f"PASS: video at {(lines, columns)} on {target} matches NumPy")


if __name__ == "__main__":
    run(_command)
