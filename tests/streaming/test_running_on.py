"""Free-running hardware at its edges: its first settings, and new sizes."""

import textwrap

import numpy as np
import pytest

import allo_like as allo
import allo_like.dataflow as df
from allo_like.ir.types import Live, Status, Stream, int16, int32, int64
from tests.simulation.cocotb_kit import under_cocotb
from tests.streaming.stream_kernels import TARGETS, accumulate, built

AXI = {"interface": "axi", "control": "none"}
W, LONG = allo.Dim(max=9), allo.Dim(max=200)


def test_a_design_with_no_control_waits_for_an_array_in_registers():
    def offset(x: Stream[int16], y: Stream[int64], k: int16, table: int64[3]):
        base: int64 = table[2] + k
        while True:
            y.put(x.get() + base)

    s, y = allo.customize(offset), []
    s.interface(s.table, "s_axilite")
    s.build("verilog", configs=AXI)([1, 2], y, 5, np.array([0, 0, 1 << 40]))
    assert y == [(1 << 40) + 6, (1 << 40) + 7]


def frame_through(hw, items, *scalars, **sizes):
    """A call would refuse a second size."""
    binding = hw.bind(items, y := [], *scalars, **sizes)
    hw.run(binding.values)
    hw.finish(binding)
    return y


def test_loops_in_sequence_take_a_new_size_between_frames():
    def reverse(x: Stream[int16], y: Stream[int16]):
        line: int16[W]
        while True:
            for i in range(W):
                line[i] = x.get()
            for j in range(W):
                y.put(line[W - 1 - j])

    hw = built(reverse, "verilog", **AXI)
    for width in (3, 5, 2, 1, 9):
        y = frame_through(hw, np.arange(width) + width, W=width)
        assert y == list(range(width, 2 * width))[::-1]


def test_a_product_of_sizes_follows_them_between_frames():
    def total(x: Stream[int16], y: Stream[int32]):
        while True:
            frame: int32 = 0
            for _ in range(W * LONG):
                frame += x.get()
            y.put(frame)

    hw = built(total, "verilog", **AXI)
    assert [loop.ii for loop in hw.report.loops] == [1]
    for width, height in ((3, 4), (5, 2), (1, 1), (9, 7)):
        y = frame_through(hw, np.arange(width * height) + 1, W=width, LONG=height)
        assert y == [sum(range(width * height + 1))]


def test_idle_polling_does_not_count_as_cycles():
    def forward(x: Stream[int16], y: Stream[int16]):
        while True:
            ok, item = x.try_get()
            if ok:
                y.put(item)

    hw = built(forward, "verilog", **AXI)
    hw(np.arange(50), y := [])
    assert y == list(range(50)) and 50 <= hw.cycles <= 56


@pytest.mark.parametrize("target", TARGETS)
def test_a_call_with_another_size_is_refused_and_loses_nothing(target):
    def sums(x: Stream[int16], y: Stream[int32], weights: int16[W]):
        while True:
            total: int32 = 0
            for i in range(W):
                total += weights[i] * x.get()
            y.put(total)

    module, y = built(sums, target), []
    module([1, 2, 3], y, [10, 1])
    with pytest.raises(allo.SimulationError, match="the size W is 3, but the running design started with 2"):
        module([7], y, [10, 1, 0])
    with pytest.raises(allo.SimulationError, match="weights has changed"):
        module([7], y, [10, 2])
    module([4], y, [10, 1])
    assert y == [12, 34]


def test_a_wrong_setting_leaves_the_design_running_with_its_first_arguments(tmp_path):
    hw, y = built(accumulate, "verilog"), []
    hw([1], y, [1, 0], [], 10)
    hw.waveform = tmp_path / "late.vcd"
    with pytest.raises(allo.ConfigError, match="another model"):
        hw([1], y, None, [], 10)
    hw.waveform = None
    with pytest.raises(allo.SimulationError, match="offset has changed"):
        hw([1], y, [1, 0], [], 11)
    hw([1], y, None, [], 10)
    assert y == [11, 22]


@pytest.mark.system
def test_a_restart_does_not_commit_a_register_that_is_half_written():
    def spread(limits: Live[int32[2]], distance: Status[int32]):
        distance.put(limits[1] - limits[0])

    hw = built(spread, "verilog", interface="axi")
    limits, distance = (argument.register for argument in hw.manifest.arguments)
    low, high, look = limits.offset, limits.offset + 4, [(distance.offset,)] * 4
    with under_cocotb(hw) as dut:
        assert dut.access((low, 10), (high, 15), (0x00, 0x81), *look)[-1] == 5
        assert dut.access((low, 100), *look) == [5] * 4
        assert dut.access((high, 107), (limits.handshake, 1), *look)[-1] == 7


FRAMES = {
    "quotient": "for i in range(W): y.put(x.get() + 600 // W)",
    "loop_ahead": "t: int16 = W * 100\nfor k in range(3): t += k\nfor i in range(W): y.put(x.get() + t)",
    "histogram": "b: int16[W] = 0\nfor i in range(W): b[x.get() - 1] += 1\nfor j in range(W): y.put(b[j])",
    "countdown": "n: int16 = W\nwhile n > 0:\n    y.put(x.get() + n)\n    n -= 1",
    "loops_in_sequence": "t: int16 = W\nfor i in range(W): t += x.get()\nfor j in range(W): y.put(t)",
}


def source_of(name):
    return f"def frames(x: Stream[int16], y: Stream[int16]):\n{textwrap.indent(FRAMES[name], '    ')}"


def assert_each_frame_has_its_own_size(ending, s, **configs):
    hw, once = s.build("verilog", configs=AXI | configs), ending.build()
    for width in (3, 5, 1, 9, 2):
        once(frame := np.arange(width) + 1, expected := [], W=width)
        assert frame_through(hw, frame, W=width) == expected


@pytest.mark.parametrize(
    ("name", "unroll"), [*dict.fromkeys(FRAMES, 1).items(), ("quotient", 2), ("quotient", 0)]
)
def test_no_part_of_a_frame_has_the_size_of_the_one_before(name, unroll):
    ending, s = (allo.customize(source_of(name), global_vars=globals()) for _ in range(2))
    if unroll != 1:
        s.unroll("i", unroll)
    assert_each_frame_has_its_own_size(ending, s)


def test_each_process_of_a_region_waits_for_its_frame():
    @df.region()
    def stages(x: Stream[int16], y: Stream[int16]):
        between: Stream[int16, 2]

        @df.kernel(mapping=[1])
        def first():
            for _ in range(W):
                between.put(x.get() * W)

        @df.kernel(mapping=[1])
        def second():
            offsets: int16[W]
            for k in range(W):
                offsets[k] = 10 * W + k
            for i in range(W):
                y.put(between.get() + offsets[i])

    assert_each_frame_has_its_own_size(allo.customize(stages), allo.customize(stages))


def test_a_double_buffer_is_cleared_for_its_own_frame():
    source = source_of("histogram")
    endless = source.replace("\n", "\n  while True:\n", 1)
    ending, s = (allo.customize(text, global_vars=globals()) for text in (source, endless))
    s.double_buffer(s.b)
    assert_each_frame_has_its_own_size(ending, s)


def test_an_endless_pipeline_reads_no_size_ahead_of_its_get():
    def scaled(x: Stream[int16], y: Stream[int16], k: int16):
        while True:
            item: int16 = 0
            # The products put the get some stages into the pipeline.
            if k * k * k != 1:
                item = x.get()
            y.put(item + 600 // W)

    hw = built(scaled, "verilog", **AXI)
    assert [loop.ii for loop in hw.report.loops] == [1]
    for width in (3, 5, 1):
        y = frame_through(hw, [1, 2], 2, W=width)
        assert y == [1 + 600 // width, 2 + 600 // width]


def test_a_window_takes_a_new_size_at_a_clock_that_delays_its_get():
    def windows(x: Stream[int16], y: Stream[int16[3, 3]]):
        allo.library.sliding_window[int16, 1, W, 3, 3, 1, "replicate"](x, y)

    assert_each_frame_has_its_own_size(allo.customize(windows), allo.customize(windows), frequency=250)


def test_a_writer_that_will_be_started_again_has_not_finished():
    @df.region()
    def pairs(x: Stream[int16], y: Stream[int16]):
        between: Stream[int16, 2]

        @df.kernel(mapping=[1])
        def first():
            while True:
                total = x.get() + x.get()
                for _k in range(1):
                    between.put(total)

        @df.kernel(mapping=[1])
        def second():
            while True:
                y.put(between.get())

    s = allo.customize(pairs)
    s.bind("first:_k")
    s.build("verilog", configs=AXI)([1, 2, 3, 4, 5], y := [])
    assert y == [3, 7]
