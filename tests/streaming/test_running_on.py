"""Free-running hardware at its edges: its first settings, and new sizes."""

import numpy as np
import pytest

import allo_like as allo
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
        # A call would refuse a second size.
        binding = hw.bind(np.arange(width) + width, y := [], W=width)
        hw.run(binding.values)
        hw.finish(binding)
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
        binding = hw.bind(np.arange(width * height) + 1, y := [], W=width, LONG=height)
        hw.run(binding.values)
        hw.finish(binding)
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
