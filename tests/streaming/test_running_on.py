"""Free-running hardware at its edges: its first settings, new sizes, resets, and items that come early."""

from dataclasses import replace

import numpy as np
import pytest

import allo_like as allo
from allo_like.cosimulation import Cosimulation
from allo_like.ir.types import Stream, int16, int32, int64
from tests.streaming.stream_kernels import built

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


def overlapped(gain):
    def stages(x: Stream[int16], y: Stream[int32]):
        while True:
            block: int16[LONG]
            for i in range(LONG):
                block[i] = x.get() * gain
            for j in range(LONG):
                y.put(block[j] + j)

    s = allo.customize(stages)
    s.to(s.block, "S_j_1")
    return s


def test_cosim_checks_the_items_that_overlapped_stages_put_in_mid_turn():
    s = overlapped(2)
    report = allo.cosim(s, [1, 2, 3, 4, 5, 6], [], targets=["verilog"], LONG=4)
    assert report.streams == {"y": [2, 5, 8, 11]} and not report.ahead
    report = allo.cosim(s, [1], [], targets=["verilog"], LONG=200)
    assert report.ahead == ["verilog"] and "too early to be compared" in str(report)


def test_an_early_item_that_is_wrong_is_an_error():
    with Cosimulation(overlapped(2), ["verilog"]) as cosimulation:
        cosimulation.modules["verilog"] = overlapped(3).build("verilog")
        with pytest.raises(allo.SimulationError, match=r"y\[0\] is 3, not 2"):
            cosimulation.check_all([1, 2], [], LONG=4)


def fork(x: Stream[int16], y: Stream[int16], z: Stream[int16]):
    while True:
        item = x.get()
        y.put(item)
        z.put(-item)


def test_pins_may_buffer_what_a_full_array_refuses():
    with Cosimulation(allo.customize(fork), ["verilog"], AXI) as cosimulation:
        assert cosimulation.check([1, 2, 3, 4], np.zeros(1, np.int16), []).ahead == ["verilog"]
        report = cosimulation.check([], [], [])
    assert report.streams == {"y": [2, 3, 4], "z": [-2, -3, -4]} and not report.ahead


def test_with_no_schedule_and_no_full_array_an_extra_item_is_an_error():
    with Cosimulation(allo.customize(fork), ["llvm"]) as cosimulation:
        expected = cosimulation.expect([1, 2], [], [])
        shorter = replace(expected, outcome=[items[:1] for items in expected.outcome])
        with pytest.raises(allo.SimulationError, match="y has 2 items, not 1"):
            cosimulation.compare("llvm", shorter)
