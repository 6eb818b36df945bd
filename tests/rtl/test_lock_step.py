import numpy as np
import pytest

import allo_like as allo
from allo_like import dataflow as df
from allo_like.ir.types import Stream, int32
from tests.schedule.loop_kernels import inputs, two_stages


def in_step(s, **configs):
    return not s.build("verilog", configs=configs).manifest.fifos


def streamed():
    s = allo.customize(two_stages)
    s.to(s.B, "second", depth=1)
    return s


@pytest.mark.parametrize("configs", [{}, {"lock_step": False}, {"stalls": 0.6}])
def test_results_do_not_depend_on_timing(configs):
    s = streamed()
    hw = s.build("verilog", configs=configs)
    for seed in range(2):
        (A,) = inputs(s, seed)
        assert (hw(A) == A * 5 + 1).all()
    assert in_step(s, **configs) == (not configs)
    # A FIFO of one item halves the rate, and a register does not.
    assert (hw.cycles < 200) == (not configs)
    assert hw.report.fifos[0].peak == 1 and hw.lint() == []


def pair(written, read, depth=2):
    @df.region()
    def top(A: int32[16], B: int32[16]):
        pipe: Stream[int32, depth]

        @df.kernel(mapping=[1], args=[A])
        def source(a: int32[16]):
            for i in range(16):
                if i % written < written // 2:
                    pipe.put(a[i])

        @df.kernel(mapping=[1], args=[B])
        def sink(b: int32[16]):
            for i in range(16):
                if i % read >= read // 2:
                    b[i] = pipe.get()

    return df.customize(top)


@pytest.mark.parametrize(("written", "read", "expected"), [(4, 4, True), (4, 8, False)])
def test_only_one_rhythm_gives_lock_step(written, read, expected):
    s = pair(written, read)
    assert in_step(s) == expected
    allo.cosim(s, np.arange(16), np.zeros(16, np.int32), targets=["verilog"])


def test_lock_step_never_hides_a_fifo_that_is_too_shallow():
    def design(depth):
        @df.region()
        def top(A: int32[8], B: int32[8]):
            early: Stream[int32, depth]
            late: Stream[int32, 2]

            @df.kernel(mapping=[1], args=[A])
            def source(a: int32[8]):
                for i in range(8):
                    early.put(a[i])
                for j in range(8):
                    late.put(a[j])

            @df.kernel(mapping=[1], args=[B])
            def sink(b: int32[8]):
                for k in range(8):
                    b[k] = late.get() + early.get()

        return df.customize(top)

    A, B = np.arange(8), np.zeros(8, np.int32)
    assert in_step(design(16))
    design(16).build("verilog")(A, B)
    assert (B == 2 * A).all()
    with pytest.raises(allo.DeadlockError, match="early"):
        design(4).build("verilog")(A, B)


def test_a_chain_between_irregular_processes_keeps_step_under_one_enable():
    @df.region()
    def top(A: int32[24], B: int32[24]):
        link: Stream[int32, 2][7]

        @df.kernel(mapping=[1], args=[A])
        def source(a: int32[24]):
            for i in range(24):
                value: int32 = a[i]
                while value > 9:
                    value -= 7
                link[0].put(value)

        @df.kernel(mapping=[6])
        def tap():
            n = df.get_pid()
            seen: int32[3] = 0
            for i in range(24):
                item: int32 = link[n].get()
                link[n + 1].put(item * item + seen[i % 3] + n)
                seen[i % 3] = item

        @df.kernel(mapping=[1], args=[B])
        def sink(b: int32[24]):
            for i in range(24):
                value: int32 = link[6].get()
                while value % 4:
                    value -= 1
                b[i] = value

    s = df.customize(top)
    hw = s.build("verilog")
    assert [fifo.name for fifo in hw.manifest.fifos] == ["link_0", "link_6"] and hw.lint() == []
    A = np.random.default_rng(0).integers(0, 40, 24)
    allo.cosim(s, A, np.zeros(24, np.int32), targets=["verilog"])
