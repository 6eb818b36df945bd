import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view

import allo_like as allo
import allo_like.dataflow as df
from allo_like.ir.types import Stream, float32, int8, uint8
from allo_like.library import sliding_window

H, W = allo.Dim(max=12), allo.Dim(max=21)
SHAPES = [(1, 1), (1, 6), (2, 2), (3, 1), (5, 3), (4, 8), (12, 21), (2, 5)]
NUMPY = {"constant": "constant", "replicate": "edge", "reflect": "reflect", "symmetric": "symmetric"}
FILL = 7


def windows_of(dtype, rows, cols, lanes, border, height=H, width=W, fill=FILL):
    beat = dtype if lanes == 1 else dtype[lanes]

    @df.region()
    def top(pixels: Stream[beat], windows: Stream[dtype[rows, cols + lanes - 1]]):
        @df.kernel(mapping=[1])
        def slide():
            sliding_window[dtype, height, width, rows, cols, lanes, border](pixels, windows, fill)

    return allo.customize(top)


def check(module, shape, rows, cols, lanes, border, **sizes):
    """Returns the number of beats in a row."""
    image = np.random.default_rng(sum(shape)).integers(8, 128, shape)
    beats = np.pad(image, ((0, 0), (0, -shape[1] % lanes)), constant_values=99).reshape(-1, lanes)
    items = []
    module(beats[:, 0] if lanes == 1 else beats, items, **sizes)
    got = sliding_window_view(np.array(items), cols, axis=2).transpose(0, 2, 1, 3)
    options = {"constant_values": FILL} if border == "constant" else {}
    bordered = np.pad(image, ((rows // 2,) * 2, (cols // 2,) * 2), NUMPY[border], **options)
    assert (
        got.reshape(shape[0], -1, rows, cols)[:, : shape[1]] == sliding_window_view(bordered, (rows, cols))
    ).all()
    return len(beats) // shape[0]


@pytest.mark.parametrize(
    "case",
    [
        (3, 3, 1, "constant"),
        (5, 5, 1, "reflect"),
        (3, 7, 2, "symmetric"),
        (1, 5, 3, "reflect"),
        (5, 1, 2, "replicate"),
        (3, 3, 4, "constant"),
    ],
)
def test_windows_are_numpys_for_images_of_any_size(case):
    module = windows_of(int8, *case).build()
    for shape in SHAPES:
        check(module, shape, *case, H=shape[0], W=shape[1])


def test_sizes_may_be_constants_and_pixels_floats():
    check(windows_of(float32, 3, 3, 1, "replicate", 4, 5).build(), (4, 5), 3, 3, 1, "replicate")


@pytest.mark.parametrize("case", [(5, 3, 1, "reflect"), (3, 5, 4, "replicate")])
def test_hardware_takes_a_beat_a_cycle_and_loses_none_between_rows(case):
    hw = windows_of(uint8, *case).build(target="verilog")
    for shape in SHAPES:
        beats = check(hw, shape, *case, H=shape[0], W=shape[1])
        assert hw.cycles <= (shape[0] + case[0] // 2) * beats + 12


@pytest.mark.parametrize(
    ("case", "message"),
    [
        ((4, 3, 1, "reflect"), "odd number of rows and of columns, not 4"),
        ((3, 3, 1, "wrap"), "there is no border 'wrap'"),
        ((3, 3, 1, "constant", H, W, 256), "`fill` is 256, which uint8 cannot hold"),
        ((3, 3, 1, "constant", H, W, -1), "`fill` is -1, which uint8 cannot hold"),
    ],
)
def test_what_cannot_stream_is_refused(case, message):
    with pytest.raises(allo.KernelError, match=message):
        windows_of(uint8, *case)
