"""What `cosim` compares, and what it only reports, when a call ends at another point on some target."""

from dataclasses import replace

import numpy as np
import pytest

import allo_like as allo
import allo_like.dataflow as df
from allo_like import testing
from allo_like.cosimulation import Cosimulation
from allo_like.ir.types import Axis, Live, Status, Stream, int16, int32, uint8

AXI = {"interface": "axi", "control": "none"}
LONG = allo.Dim(max=200)

# An item leaves only when the next one pushes it out.
LAZY_COPY = """
module copy(input clk, input rst, input [15:0] x_data, input x_valid, output x_ready,
            output [15:0] y_data, output y_valid, input y_ready);
  reg [15:0] held;
  reg full;
  assign {x_ready, y_valid, y_data} = {y_ready, x_valid && full, held};
  always @(posedge clk)
    if (rst) full <= 0;
    else if (x_valid && x_ready) {full, held} <= {1'b1, x_data};
endmodule
"""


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


def with_module(path, text):
    def copy(x: Stream[int16], y: Stream[int16]):
        while True:
            y.put(x.get())

    path.write_text(text)
    module = allo.Process(copy, verilog=path, patience=4)

    def top(x: Stream[int16], y: Stream[int16]):
        module(x, y)

    return allo.customize(top)


def test_an_item_that_comes_in_a_later_call_is_compared_there(tmp_path):
    report = allo.cosim(with_module(tmp_path / "copy.v", LAZY_COPY), [1, 2, 3], [], targets=["verilog"])
    assert report.behind == ["verilog"] and "only in a later call" in str(report)


@pytest.mark.parametrize(
    ("right", "wrong", "witness"),
    [
        ("1'b1, x_data", "1'b1, ~x_data", r"y\[0\] is -2, not 1"),
        ("1'b1,", "1'b0,", "y lacks items, and 64"),
    ],
)
def test_a_late_item_that_is_wrong_or_never_comes_is_an_error(tmp_path, right, wrong, witness):
    s = with_module(tmp_path / "copy.v", LAZY_COPY.replace(right, wrong))
    with pytest.raises(allo.SimulationError, match=witness):
        allo.cosim(s, [1], [], targets=["verilog"])


def summing(gain):
    def stages(x: Stream[int16], total: Status[int32]):
        so_far: int32 = 0
        while True:
            block: int16[4]
            for i in range(4):
                block[i] = x.get() * gain
            for j in range(4):
                so_far += block[j]
                total.put(so_far)

    s = allo.customize(stages)
    s.to(s.block, "S_j_1")
    return s


def test_a_status_that_is_read_in_mid_turn_is_compared_after_a_whole_one():
    report = allo.cosim(summing(2), [1, 2, 3, 4, 5], [], targets=["verilog"])
    assert report.statuses == {"verilog": ["total is 30, not 20"]}
    assert "with the timing of verilog, total is 30, not 20" in str(report)
    with Cosimulation(summing(2), ["verilog"]) as cosimulation:
        cosimulation.modules["verilog"] = summing(3).build("verilog")
        with pytest.raises(allo.SimulationError, match="total is 45, not 20, and 64 repeats"):
            cosimulation.check_all([1, 2, 3, 4, 5], [])


def test_a_status_that_counts_turns_of_a_loop_is_only_reported():
    @df.region()
    def top(x: Stream[int16], y: Stream[int16], uptime: Status[int32]):
        @df.kernel(mapping=[1])
        def clock():
            ticks: int32 = 0
            while True:
                ticks += 1
                uptime.put(ticks)

        @df.kernel(mapping=[1])
        def negate():
            while True:
                y.put(-x.get())

    report = allo.cosim(allo.customize(top), [1, 2], [], [], configs=AXI)
    assert report.streams["y"] == [-1, -2] and "the loop that waits for no stream" in report.timing
    assert report.statuses["verilog"][0].startswith("uptime is ")


def test_a_difference_shows_the_whole_beat():
    Beat = Axis(uint8[2], last=True)

    def source(marks):
        def top(y: Stream[Beat]):
            for i in range(3):
                pair: uint8[2] = i
                y.put(pair, last=i == marks)

        return allo.customize(top)

    s = source(2)
    s.design = source(1).design
    with pytest.raises(allo.SimulationError) as caught:
        allo.cosim(s, [], targets=["llvm"])
    beats = "Beat(data=[1, 1], last=True), not Beat(data=[1, 1], last=False)"
    assert caught.value.witness == f"y[1] is {beats} (2 of 3 items differ)"


def test_random_testing_also_misses_no_item_that_never_comes(tmp_path):
    s = with_module(tmp_path / "copy.v", LAZY_COPY.replace("1'b1,", "1'b0,"))
    with pytest.raises(allo.SimulationError, match="y lacks items"):
        testing.check(s, inputs={"x": [1]}, runs=2, targets=["verilog"])


def oscillator(y: Stream[int16], step: Live[int16]):
    phase: int16 = 0
    while True:
        if step.swap():
            phase = 0
        phase += step
        y.put(phase)


def test_random_testing_holds_a_live_value_still_behind_a_full_array():
    assert testing.check(oscillator, runs=4, targets=["verilog"], configs=AXI).runs == 4


def test_a_live_value_that_changes_behind_a_full_array_is_blamed_on_timing():
    with Cosimulation(allo.customize(oscillator), ["verilog"], AXI) as cosimulation:
        for step in (1, None):
            assert not cosimulation.check(np.zeros(4, np.int16), step).timing
        with pytest.raises(allo.SimulationError, match=r"depend on timing.* the old value of step"):
            cosimulation.check(np.zeros(4, np.int16), 5)
