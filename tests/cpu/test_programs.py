"""Control, storage, prints and faults in compiled kernels."""

import _thread
import io
import sys
import threading
from dataclasses import replace

import numpy as np
import pytest

import allo_like as allo
from allo_like.errors import GENERATED, SimulationError
from allo_like.ir.build import as_expr, loop_nest
from allo_like.ir.expr import Load
from allo_like.ir.stmt import Call, Declare, Design, Function, Get, Put, Store, View
from allo_like.ir.symbols import Buffer, Stream
from allo_like.ir.types import (
    Fixed,
    Int,
    Stateful,
    UInt,
    bfloat16,
    float32,
    float64,
    int8,
    int32,
    int64,
    uint64,
)
from allo_like.ir.verify import verify
from allo_like.runtime.interpreted import InterpretedModule
from hls_backends.cpu import LLVMModule


def built(kernel):
    return allo.customize(kernel).build()


def design_of(*functions):
    return verify(Design({f.name: f for f in functions}, functions[-1].name), "a test")


def test_gemm_matches_numpy_after_a_schedule():
    def gemm(A: int8[33, 20], B: int8[20, 17]) -> int32[33, 17]:
        C: int32[33, 17] = 0
        for i, j, k in allo.grid(33, 17, 20):
            C[i, j] += A[i, k] * B[k, j]
        return C

    s = allo.customize(gemm)
    s.reorder("k", "j")
    s.split("i", 8)
    rng = np.random.default_rng(0)
    A, B = rng.integers(-128, 128, (33, 20), np.int8), rng.integers(-128, 128, (20, 17), np.int8)
    module = s.build()
    np.testing.assert_array_equal(module(A, B), A.astype(np.int32) @ B)
    assert (module.top_func_name, module.module) == ("gemm", s.module)


def test_faults_are_the_interpreters_and_the_module_goes_on():
    def pick(A: int32[4], at: Int(70)) -> int32:
        return A[at]

    def kernel(A: int32[2, 4], at: Int(70), d: int32, wide: Int(100)) -> int32:
        assert d != 7, 'seven is "unlucky"'
        return pick(A[1], at) // d + at // wide

    design, A = allo.customize(kernel).design, np.arange(8).reshape(2, 4)
    modules = LLVMModule(design), InterpretedModule(design)
    for args in [(4, 1, 1), (-1, 1, 1), (2**64, 1, 1), (0, 0, 1), (0, 7, 1), (0, 1, 0)]:
        messages = []
        for module in modules:
            with pytest.raises(SimulationError) as caught:
                module(A, *args)
            messages.append(str(caught.value))
        assert messages[0] == messages[1]
        assert modules[0](A, 3, -2, 1) == -1


def test_guards_keep_their_arms_from_running():
    def kernel(A: int32[4], at: int32, d: int32) -> int32:
        return (A[at] if 0 <= at < 4 else -1) + (100 // d if d != 0 else 0)

    module, A = built(kernel), np.arange(4, dtype=np.int32)
    assert [module(A, 2**30, 0), module(A, 2, 7)] == [-1, 16]


def test_print(capsys):
    def kernel(x: float32, h: bfloat16, f: Fixed(70, 4), w: Int(130)):
        for i in range(2):
            print(f"{i}: é {{}} %d \\", x, h, f, w, i == 1)

    design, outputs = allo.customize(kernel).design, []
    for module in (LLVMModule(design), InterpretedModule(design)):
        module(0.1, -2.5, -3.0625, -(2**100))
        outputs.append(capsys.readouterr().out)
    assert outputs[0] == outputs[1]
    assert f"1: é {{}} %d \\ 0.1 -2.5 -3.0625 {-(2**100)}" in outputs[0]


def test_a_failing_print_stops_the_run(monkeypatch):
    def kernel(A: int32[1]):
        print(A[0])
        A[0] = 5

    module, A, closed = built(kernel), np.zeros(1, np.int32), io.StringIO()
    closed.close()
    monkeypatch.setattr(sys, "stdout", closed)
    with pytest.raises(ValueError, match="closed file"):
        module(A)
    assert A[0] == 0


def test_state_belongs_to_one_module():
    def kernel(x: int32) -> int32:
        total: int32 @ Stateful = 10
        total += x
        return total

    s = allo.customize(kernel)
    first, second = s.build(), s.build()
    assert [first(1), first(2), second(5)] == [11, 13, 15]


@pytest.mark.parametrize("size", [6, 100])
def test_tables(size):
    reals = np.array([np.inf, -0.0, 1e-40, 3e38, 1e16, 0.1] * 20, np.float32)[:size].reshape(2, -1)
    wide = [(-3) ** (n + 20) % 2**150 - 2**149 for n in range(size)]

    def kernel(n: int32) -> (float32, Int(150)):
        R: float32[2, size // 2] = reals
        W: Int(150)[size] = wide
        return R[n // (size // 2), n % (size // 2)], W[n]

    module = built(kernel)
    assert [repr(module(n)) for n in range(size)] == [
        repr([float(r), w]) for r, w in zip(reals.flat, wide, strict=True)
    ]


def test_large_locals_and_locals_in_loops():
    def kernel(n: int32, at: int32) -> int64:
        total: int64 = 0
        big: int64[4_000_000] = 0
        for i in range(4_000_000):
            big[i] = i
        for i in range(n):
            small: int32[256] = 0
            small[i % 256] = 1
            total += small[at % 256]
        return total + big[at]

    module = built(kernel)
    with pytest.raises(SimulationError, match="out of bounds"):
        module(1, 4_000_000)
    assert module(256_000, 3_999_999) == 1000 + 3_999_999


def test_a_local_beyond_memory_is_an_error():
    huge, at = Buffer("huge", int64, (2**29, 2**29), GENERATED), Buffer("at", UInt(8), (2,), GENERATED)
    first, second = (Load(at, (as_expr(n),)) for n in range(2))
    result = Buffer("result", int64, (), GENERATED)
    body = (
        Declare(huge, span=GENERATED),
        Store(huge, (first, first), Load(result), span=GENERATED),
        Store(result, (), Load(huge, (second, second)), span=GENERATED),
    )
    with pytest.raises(SimulationError, match=r"not enough memory.*huge"):
        LLVMModule(design_of(Function("top", (at,), (result,), body, GENERATED)))([0, 0])


def test_break_stops_a_long_loop():
    def kernel(n: uint64) -> int64:
        found: int64 = -1
        for i in range(n):
            if i * i > 1000:
                found = i
                break
        return found

    assert built(kernel)(2**64 - 1) == 32


def test_while_and_negative_subscript_arithmetic():
    def kernel(A: int32[8], n: int32) -> int32[8]:
        B: int32[8] = 0
        for i in range(8):
            B[i] = A[(i - 5) % 8] + A[(3 - i) // 2 + 2] + A[7 - i]
        k: int32 = n
        while k > 1:
            k = k // 2 if k % 2 == 0 else 3 * k + 1
            B[0] += 1
        return B

    A, i = np.arange(8, dtype=np.int32) ** 2, np.arange(8)
    wanted = A[(i - 5) % 8] + A[(3 - i) // 2 + 2] + A[7 - i] + 111 * (i == 0)
    np.testing.assert_array_equal(built(kernel)(A, 27), wanted)


def test_views_and_run_time_lengths():
    def total(X: float64[...]) -> float64:
        s: float64 = 0
        for i in range(len(X)):
            s += X[i]
        return s

    def rows(M: float64[1, 3]) -> float64:
        return total(M[0])

    def kernel(A: float64[2, 1, 3], X: float64[...], at: int32) -> float64:
        return rows(A[at]) + total(X)

    module, A = built(kernel), np.arange(6.0).reshape(2, 1, 3)
    assert [module(A, np.ones(n), 1) for n in (5, 0, 100)] == [17, 12, 112]


def test_a_column_as_a_view():
    row, A = Buffer("row", int32, (3,), GENERATED), Buffer("A", int32, (3, 4), GENERATED)
    mark = Store(row, (as_expr(2),), Load(row, (as_expr(1),)), span=GENERATED)
    call = Call("callee", (View(A, (None, as_expr(1))),), span=GENERATED)
    design = design_of(
        Function("callee", (row,), (), (mark,), GENERATED), Function("top", (A,), (), (call,), GENERATED)
    )
    array = np.arange(12, dtype=np.int32).reshape(3, 4)
    LLVMModule(design)(array)
    assert array[2].tolist() == [8, 5, 10, 11]


def test_streams_wrap_round_and_pass_as_views():
    span = GENERATED
    fifo, source = Stream("fifo", int32, (), span), Buffer("source", int32, (2,), span)
    puts = loop_nest(["k"], [2], lambda k: (Put(fifo, (), Load(source, k), span=span),), span)
    fifos = replace(fifo, shape=(2,), capacity=3)
    A, B, item = (
        Buffer("A", int32, (5, 2), span),
        Buffer("B", int32, (5, 2), span),
        Buffer("item", int32, (), span),
    )
    one = (as_expr(1),)

    def turn(i):
        def take(k):
            return (
                Declare(item, span=span),
                Get(fifos, one, item, span=span),
                Store(B, i + k, Load(item), span=span),
            )

        return (
            Call("send", (View(fifos, one), View.of(A, *i)), span=span),
            *loop_nest(["k"], [2], take, span),
        )

    top = Function("top", (A,), (B,), (Declare(fifos, span=span), *loop_nest(["i"], [5], turn, span)), span)
    array = np.arange(10).reshape(5, 2)
    np.testing.assert_array_equal(
        LLVMModule(design_of(Function("send", (fifo, source), (), puts, span), top))(array), array
    )


def test_names_of_the_c_library_and_of_other_scripts():
    def memset(größe: int32[5000]):
        for i in range(5000):
            größe[i] = 0

    def malloc(A: int32[5000], c0: int32) -> int32:
        free: int32[20000] = 1
        free[c0] = 2
        memset(A)
        return free[A[c0]]

    assert built(malloc)(np.ones(5000, np.int32), 0) == 2


def test_a_run_releases_the_gil(monkeypatch):
    def kernel(n: int64) -> uint64:
        print("started")
        x: uint64 = 1
        for _ in range(n):
            x = x * x + 12345
        print("finished")
        return x

    started, seen = threading.Event(), []

    class Output:
        def write(self, text):
            seen.append(text.strip())
            started.set()

    worker = threading.Thread(target=built(kernel), args=(300_000_000,))
    monkeypatch.setattr(sys, "stdout", Output())
    worker.start()
    started.wait()
    seen.append("python ran")
    worker.join()
    assert seen == ["started", "python ran", "finished"]


def test_ctrl_c_stops_a_run_at_its_next_print(capsys):
    def kernel(n: int64):
        x: uint64 = 1
        for _round in range(100):
            for _ in range(n):
                x = x * x + 12345
            print(x)

    module = built(kernel)
    with pytest.raises(KeyboardInterrupt):
        threading.Timer(0.02, _thread.interrupt_main).start()
        module(50_000_000)
    assert len(capsys.readouterr().out.split()) < 99
    module(1)
    assert len(capsys.readouterr().out.split()) == 100
