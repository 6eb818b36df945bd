import _thread
import threading

import numpy as np
import pytest
from mlir import ir

import allo_like as allo
import allo_like.dataflow as df
from allo_like.ir.types import Fixed, Int, Stream, float16, int32
from tests.dataflow.programs import PROGRAMS
from tests.dataflow.test_deadlock import crossed, failure, outer


@pytest.mark.parametrize("name", PROGRAMS)
def test_the_simulator_matches_numpy(name):
    region, args, expected = PROGRAMS[name](np.random.default_rng(2))
    df.build(region, target="simulator")(*args)
    np.testing.assert_array_equal(args[-1], expected)


@df.region()
def ring():
    link: Stream[int32, 2][40]

    @df.kernel(mapping=[40])
    def node():
        i = df.get_pid()
        link[i].put(link[i - 1].get())


@pytest.mark.parametrize(
    ("region", "args"), [(crossed(2), [np.zeros(1, np.int32)]), (ring, []), (outer, [3, 4])]
)
def test_a_deadlock_is_told_as_the_interpreter_tells_it(region, args, capsys):
    expected, printed = failure(region, *args), capsys.readouterr().out
    module = df.build(region, target="simulator")
    for _ in range(2):
        with pytest.raises(allo.DeadlockError) as caught:
            module(*args)
        assert (str(caught.value), capsys.readouterr().out) == (str(expected), printed)


def test_the_call_after_a_deadlock_has_empty_fifos_of_the_declared_depths():
    module = df.build(outer, target="simulator")
    for _ in range(2):
        with pytest.raises(allo.DeadlockError, match="a depth of 5 for pipe"):
            module(8, 3)
        assert module(5, 3) is None


@df.region()
def handover(at: int32, shared: int32[1], out: int32[2]):
    go: Stream[int32, 1][2]
    done: Stream[int32, 1][2]

    @df.kernel(mapping=[2])
    def worker():
        i = df.get_pid()
        large: int32[20000] = i
        shared[0] = go[i].get()
        done[i].put(0)
        out[i] = go[i].get() + shared[0] + large[at]

    @df.kernel(mapping=[1])
    def master():
        for i in range(2):
            go[i].put(5)
            done[i].get()
        shared[0] = 100
        for i in range(2):
            go[1 - i].put(10)


def test_processes_keep_their_own_arrays_and_see_the_shared_ones_even_after_a_fault():
    module, shared, out = df.build(handover, target="simulator"), np.zeros(1, np.int32), np.zeros(2, np.int32)
    with pytest.raises(allo.SimulationError, match="20000"):
        module(20000, shared, out)
    module(7, shared, out)
    assert out.tolist() == [110, 111]


def test_the_module_is_upstream_mlir_and_does_not_grow_with_the_grid():
    small, large = (str(allo.library.systolic_gemm(32, 32, 32, n, n).module) for n in (4, 8))
    with ir.Context():
        assert ir.Module.parse(large).operation.verify()
    assert large.count("call @allo.spawn") == small.count("call @allo.spawn")


@pytest.mark.parametrize("dtype", [Int(200), Fixed(12, 4), float16])
def test_a_deepened_fifo_keeps_its_items_in_order(dtype):
    @df.region()
    def top():
        early: Stream[dtype, 3]
        late: Stream[int32, 1]

        @df.kernel(mapping=[1])
        def writer():
            for n in range(9):
                early.put(n)
            late.put(0)

        @df.kernel(mapping=[1])
        def reader():
            for n in range(9):
                if n == 2:
                    late.get()
                item: dtype = early.get()
                assert item == n

    with pytest.raises(allo.DeadlockError, match="a depth of 7 for early"):
        df.build(top, target="simulator")()


def spins(x: Stream[int32], y: Stream[int32]):
    while True:
        n: int32 = x.get()
        while n > 0:
            n = (n * 5 + 1) & 0xFFFF | 1
        y.put(n)


def counts(x: Stream[int32], y: Stream[int32]):
    n: int32 = x.get()
    for i, j in allo.grid(100_000, 100_000):
        if n:
            n = (n * n + i ^ j) | 1
    y.put(n)


@df.region()
def rally(x: Stream[int32], y: Stream[int32]):
    ball: Stream[int32, 1][64]

    @df.kernel(mapping=[1])
    def serve():
        n = x.get()
        for _ in range(1 << 28):
            if n:
                ball[0].put(1)
                n = ball[63].get()
            else:
                break
        ball[0].put(0)
        y.put(ball[63].get())

    @df.kernel(mapping=[63])
    def hit():
        i = df.get_pid()
        for _ in range(1 << 28):
            n = ball[i].get()
            ball[i + 1].put(n)
            if not n:
                break


@pytest.mark.parametrize("kernel", [spins, counts, rally])
def test_ctrl_c_stops_processes_and_leaves_the_module_usable(kernel):
    module, y = allo.customize(kernel).build(), []
    with pytest.raises(KeyboardInterrupt):
        threading.Timer(0.05, _thread.interrupt_main).start()
        module([1], y)
    module([0], y)
    assert y == [0]
