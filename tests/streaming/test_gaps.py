"""Endless loops of several shapes take an item in every cycle."""

import numpy as np
import pytest

import allo_like as allo
import allo_like.dataflow as df
from allo_like.analysis.trips import most_steps
from allo_like.ir.types import Stream, int16, int32, uint8
from tests.streaming.stream_kernels import built


def frames(x: Stream[int16], y: Stream[int32]):
    while True:
        total: int32 = 0
        for i, j in allo.grid(2, 3):
            total += x.get() * (i + j)
        y.put(total)


def line_buffer(x: Stream[int16], y: Stream[int32]):
    above: int16[2] = 0
    while True:
        for i in range(2):
            pixel = x.get()
            y.put(above[i] + pixel)
            above[i] = pixel


def delay(x: Stream[int16], y: Stream[int32]):
    held: int16 = 0
    while True:
        y.put(held)
        held = x.get()


def packets(x: Stream[int16], y: Stream[int32]):
    while True:
        length: uint8 = x.get() & 7
        for _ in range(length):
            y.put(x.get())


def two_loops(x: Stream[int16], y: Stream[int32]):
    key: int16[20] = 0
    while True:
        for i in range(20):
            key[i] = x.get()
        for j in range(20):
            y.put(x.get() ^ key[19 - j])


def window(x: Stream[int16], y: Stream[int32]):
    last: int16[5] = 0
    while True:
        last[1:] = last[:-1]
        last[0] = x.get()
        total: int32 = 0
        for k in range(5):
            total += last[k] * (k + 1)
        y.put(total)


def until_a_mark(x: Stream[int16], y: Stream[int32]):
    while True:
        total: int32 = 0
        while True:
            item = x.get()
            total += item
            if item & 3 == 0:
                break
        y.put(total)


@df.region()
def taps(x: Stream[int16], y: Stream[int32]):
    samples: Stream[int16, 2][3]
    sums: Stream[int32, 2][3]

    @df.kernel(mapping=[3])
    def tap():
        t = df.get_pid()
        held: int16 = 0
        while True:
            sample: int16 = x.get() if t == 0 else samples[t].get()
            total: int32 = sample * held + (0 if t == 0 else sums[t].get())
            if t == 2:
                y.put(total)
            else:
                samples[t + 1].put(held)
                sums[t + 1].put(total)
            held = sample


@pytest.mark.parametrize(
    "kernel", [frames, line_buffer, delay, packets, two_loops, window, until_a_mark, taps]
)
def test_an_item_a_cycle(kernel):
    hw, cpu = built(kernel, "verilog", control="none"), built(kernel, "llvm")
    for count in (3, 601):
        x = np.random.default_rng(count).integers(-999, 999, count)
        hw(x, got := [])
        cpu(x, expected := [])
        assert got == expected
    assert got and len(x) <= hw.cycles <= len(x) + 12


def test_a_double_buffer_lets_an_endless_loop_fill_and_drain_at_once():
    def interleave(x: Stream[int16], y: Stream[int16]):
        while True:
            block: int16[8, 16]
            for i, j in allo.grid(8, 16):
                block[i, j] = x.get()
            for column, row in allo.grid(16, 8):
                y.put(block[row, column])

    s, x = allo.customize(interleave), np.arange(5 * 128)
    s.double_buffer(s.block)
    report = allo.cosim(s, x, [], configs={"control": "none"})
    assert report.agreed == ["llvm", "vitis_hls", "verilog"] and not report.behind
    assert report.streams["y"] == x.reshape(5, 8, 16).transpose(0, 2, 1).ravel().tolist()
    assert report.cycles <= 6 * (128 + 5)
    # This sets how many items a project's test bench gets.
    assert most_steps(s.design) < 2 * most_steps(s.original)
