"""Arrays and state that several processes of a design use."""

import numpy as np
import pytest

import allo_like as allo
from allo_like import dataflow as df
from allo_like.ir.types import Stateful, Stream, int32
from hls_backends.rtl.lowering.fences import needing_fences
from hls_backends.rtl.lowering.passes import lower


@df.region()
def handed_over(x: int32[8], y: int32[8]):
    cubes: int32[8] = 0
    box: int32[2] = 0
    full: Stream[int32, 2]
    passed: Stream[int32, 2]
    free: Stream[int32, 2]

    @df.kernel(mapping=[1])
    def writer():
        for n in range(8):
            full.put(0)
            cubes[n] = x[n] * x[n] * x[n]
            box[0] = x[n]
            full.put(1)
            free.get()

    @df.kernel(mapping=[1])
    def relay():
        for _ in range(8):
            full.get()
            full.get()
            passed.put(1)

    @df.kernel(mapping=[1])
    def reader():
        for n in range(8):
            passed.get()
            y[n] = cubes[n] + box[0]
            free.put(1)


def test_a_token_orders_the_accesses_around_it():
    x, y = np.arange(1, 9, dtype=np.int32), np.zeros(8, np.int32)
    hw = df.build(handed_over, target="verilog")
    hw(x, y)
    assert (y == x**3 + x).all() and hw.lint() == []


@pytest.mark.parametrize(("start", "fenced"), [(8, set()), (7, {"load", "store"})])
def test_only_kernels_that_meet_at_an_element_lose_their_pipelines(start, fenced):
    @df.region()
    def top(x: int32[16]):
        pipe: Stream[int32, 2]

        @df.kernel(mapping=[1])
        def load():
            for n in range(8):
                pipe.put(x[n])

        @df.kernel(mapping=[1])
        def store():
            for n in range(8):
                x[start + n] = pipe.get()

    assert needing_fences(lower(df.customize(top).design, {})[0]) == fenced


@df.region()
def counting(x: int32[4], y: int32[4]):
    pipe: Stream[int32, 2]

    @df.kernel(mapping=[2])
    def stage():
        me = df.get_pid()
        count: int32 @ Stateful = 0
        for n in range(4):
            count += n + 1
            with allo.meta_if(me == 0):
                pipe.put(x[n] + count)
            with allo.meta_else():
                y[n] = pipe.get() * count


def test_two_calls_of_a_region_share_its_state():
    def twice(x: int32[4], y: int32[4]):
        counting(x, y)
        counting(y, x)

    allo.cosim(
        allo.customize(twice), np.arange(4, dtype=np.int32), np.zeros(4, np.int32), targets=["verilog"]
    )
