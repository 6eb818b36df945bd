"""Endless loops of several shapes take an item in every cycle."""

import numpy as np
import pytest

import allo_like as allo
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


@pytest.mark.parametrize("kernel", [frames, line_buffer, delay, packets, two_loops, window])
def test_an_item_a_cycle(kernel):
    hw, cpu = built(kernel, "verilog", control="none"), built(kernel, "llvm")
    for count in (3, 601):
        x = np.random.default_rng(count).integers(-999, 999, count)
        hw(x, got := [])
        cpu(x, expected := [])
        assert got == expected
    assert got and len(x) <= hw.cycles <= len(x) + 8
