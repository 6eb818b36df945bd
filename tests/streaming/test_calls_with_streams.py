import numpy as np
import pytest

import allo_like as allo
from allo_like.ir.types import Axis, Fixed, Live, Stream, Struct, bfloat16, int5, int32, uint8, uint64
from tests.streaming.stream_kernels import (
    TARGETS,
    accumulate,
    brighten,
    built,
    counter,
    crossed,
    deserted,
    merge,
    three_items,
)

each_target = pytest.mark.parametrize("target", TARGETS)


@each_target
def test_state_and_registers_carry_into_the_next_call(target):
    module, y, count = built(accumulate, target), [], []
    module([1, 2, 3], y, [2, 1], count, 10)
    module([], y, None, count, 10)
    module(np.array([4, 5]), y, np.array([-1, 0]), count, 10)
    assert y == [13, 28, 45, 51, 56]
    assert count == [3, 3, 5]
    with pytest.raises(allo.SimulationError, match="offset has changed"):
        module([1], y, None, count, 11)
    module([6], y, None, count, 10)
    assert y[5:] == [60]


@each_target
def test_side_channels_pass_through_a_region_that_swaps_at_a_frame(target):
    module, beats = built(brighten, target), []
    module([([1, 2], 1, 0, 3)], beats, 5, 2)
    module([([3, 4], 0, 1, 1), ([5, 6], 1, 0, 3)], beats, 7, 2)
    assert beats == [([12, 14], 1, 0, 3), ([16, 18], 0, 1, 1), ([24, 26], 1, 0, 3)]
    assert (beats[1].data, beats[1].last) == ([16, 18], True)


@each_target
def test_a_kernel_that_ends_leaves_items_for_its_next_call(target):
    module, y = built(three_items, target), []
    assert module([1.5, -2, 3, 4], y, 66) == 66
    assert module.unread == {"x": 1}
    assert module([5, 6], y, None) == 66
    assert y == [[a << 66, b << 66] for a, b in [(1, 0), (1, -2), (3, -2), (4, 0), (4, 5), (6, 5)]]
    with pytest.raises(allo.DeadlockError, match="waits for the input x, which is used up"):
        module([1], y, 0)
    assert len(y) == 6 and module.unread == {"x": 0}


@each_target
def test_a_polling_design_ends_its_call_and_loses_nothing(target):
    module, y = built(merge, target), []
    module(np.arange(20), np.arange(100, 130), y)
    module([20], [], y)
    assert [n for n in y if n < 100] == list(range(21))
    assert [n for n in y if n >= 100] == list(range(100, 130))


@each_target
def test_a_source_runs_until_its_array_is_full(target):
    module, y = built(counter, target), np.zeros(5, np.int64)
    with pytest.raises(allo.SimulationError, match="would grow for ever"):
        module([])
    module(y)
    module(y)
    assert y.tolist() == [5, 6, 7, 8, 9]


@each_target
def test_a_real_deadlock_is_told_from_an_empty_input(target):
    module = built(crossed, target)
    with pytest.raises(allo.DeadlockError, match="waits for room in early") as caught:
        module(np.arange(12), [])
    assert "early" in caught.value.remedy
    module([1], y := [])
    assert y == []


@pytest.mark.parametrize("target", ["interpreter", "llvm", "verilog"])
def test_waiting_for_a_kernel_that_has_ended_is_a_deadlock(target):
    with pytest.raises(allo.DeadlockError, match="reader_0, which has finished"):
        built(deserted, target)(np.arange(9), [])


@pytest.mark.parametrize("target", ["llvm", "vitis_hls", "verilog"])
def test_with_no_control_a_kernel_starts_again(target):
    def pairs(x: Stream[int32], y: Stream[int32]):
        y.put(x.get() - x.get())

    module, y = built(pairs, target, control="none"), []
    module([9, 1, 7], y)
    module([2], y)
    assert y == [8, 5]


def test_two_paused_modules_keep_their_own_state_and_a_fault_restarts_one():
    def divide(x: Stream[int32], y: Stream[int32], table: int32[2]):
        total: int32 = 0
        while True:
            total += table[1] // x.get()
            y.put(total)

    first, second, y = built(divide, "llvm"), built(divide, "llvm"), []
    for module in (first, second, first):
        module([1], y, np.array([0, 6]))
    with pytest.raises(allo.SimulationError, match="zero"):
        first([0], y, [0, 6])
    first([2], y, [0, 8])
    second([3], y, [0, 6])
    assert y == [6, 6, 12, 4, 8]


def copier(T):
    def copy(x: Stream[T], y: Stream[T]):
        while True:
            y.put(x.get())

    return built(copy, "llvm")


@pytest.mark.parametrize(
    ("T", "items"),
    [
        (int5[2, 2], [[[-16, 15], [0, -1]]]),
        (uint64[20], [list(range(20)), [2**64 - 1] * 20]),
        (Fixed(8, 4), [-1.5, 0.0625]),
        (bfloat16[2], [[1.5, -2.0]]),
        (Struct({"a": int5, "b": uint8}), [{"a": -3, "b": 200}]),
        (Axis(int5, user=3, last=True), [(-7, 5, False), (3, 0, True)]),
        (Axis(uint64[2], keep=True), [([2**64 - 1, 1], 0x0FFF)]),
    ],
)
def test_items_of_every_kind_come_back_as_they_went_in(T, items):
    copier(T)(items, y := [])
    assert y == items


def test_beats_may_be_columns_records_or_bare_data():
    module = copier(Axis(uint8[2], user=1, last=True, keep=True))
    data, y = np.array([[1, 2], [3, 4]]), []
    records = np.zeros(2, [("data", np.uint8, 2), ("last", bool)])
    module(data, records)
    assert records["data"].tolist() == data.tolist() and records["last"].tolist() == [False, True]
    module(records, y)
    module({"data": data, "user": [1, 0]}, y)
    module([{"data": [5, 6], "keep": 1}], y)
    assert y == [
        ([1, 2], 0, 0, 3),
        ([3, 4], 0, 1, 3),
        ([1, 2], 1, 0, 3),
        ([3, 4], 0, 1, 3),
        ([5, 6], 0, 1, 1),
    ]


@pytest.mark.parametrize(
    ("x", "y", "gain", "words"),
    [
        ([1 << 15], [], [1, 1], "x has 32768, which does not fit int16"),
        ([[1, 2]], [], [1, 1], r"x has the shape \(1, 2\), not \(n,\)"),
        (3, [], [1, 1], "x has the shape"),
        ([1], (), [1, 1], "y is an output"),
        ([1], np.zeros((1, 2)), [1, 1], "y has the shape"),
        ([1], np.zeros(2), [1, 1], "y has room for 2 items, but got 1"),
        ([1], [], None, "gain is None, but has no value yet"),
        ([1], [], [1, 2, 3], "gain has the wrong shape"),
    ],
)
def test_bad_calls(x, y, gain, words):
    with pytest.raises(allo.SimulationError, match=words):
        built(accumulate, "interpreter")(x, y, gain, [], 0)


def test_cosim_compares_streams_and_gives_their_items():
    report = allo.cosim(allo.customize(accumulate), [1, 2, 3], y := [], [2, 1], [], 10)
    assert report.agreed == ["llvm", "vitis_hls", "verilog"] and not report.timing
    assert report.streams == {"y": [13, 28, 45], "count": [3]} and y == []


def test_cosim_says_when_timing_matters():
    report = allo.cosim(allo.customize(merge), [1, 2], [3], [], targets=["llvm"])
    assert "results depend on timing" in str(report) and "try_put (" in report.timing


def test_cosim_names_a_stream_of_another_length():
    def whole(x: Stream[int32], y: Stream[int32], k: Live[int32]):
        while True:
            y.put(x.get() + k)

    def halve(x: Stream[int32], y: Stream[int32], k: Live[int32]):
        while True:
            y.put(x.get() + x.get() + k)

    s = allo.customize(whole)
    s.design = allo.customize(halve).design
    with pytest.raises(allo.SimulationError, match="y has 2 items, not 4"):
        allo.cosim(s, [1, 2, 3, 4], [], 0, targets=["llvm"])


@each_target
def test_a_live_register_keeps_its_value_through_a_fault(target):
    def divide(x: Stream[int32], y: Stream[int32], k: Live[int32]):
        while True:
            divisor = x.get()
            k.swap()
            y.put(k // divisor)

    module, y = built(divide, target), []
    module([1], y, 100)
    for value in (None, 60):
        with pytest.raises(allo.SimulationError, match="zero"):
            module([0], y, value)
        module([10], y, None)
    assert y == [100, 10, 6]


def test_put_takes_a_list_of_run_time_values():
    def pairs(x: Stream[int32], y: Stream[uint8[2]], z: Stream[Axis(uint8[2], last=True)]):
        before: int32 = 0
        while True:
            now = x.get()
            y.put([before, now])
            z.put([now, 7], last=1)
            before = now

    report = allo.cosim(allo.customize(pairs), [1, 258] * 20, [], [], targets=["llvm", "verilog"])
    assert report.streams["y"][:2] == [[0, 1], [1, 2]] and report.streams["z"][1] == ([2, 7], 1)
    assert report.cycles < 50
