import numpy as np
import pytest

import allo_like as allo
from allo_like.ir.types import float32, int8, int32, uint8
from allo_like.primitives.unify import unify


def gemm(A: int32[4, 4], B: int32[4, 4], C: int32[4, 4]):
    for i, j, k in allo.grid(4, 4, 4):
        C[i, j] += A[i, k] * B[k, j]


def renamed(X: int32[4, 4], Y: int32[4, 4], Z: int32[4, 4]):
    for p, q, r in allo.grid(4, 4, 4):
        Z[p, q] += X[p, r] * Y[r, q]


def by_hand(A: int32[4, 4], B: int32[4, 4], C: int32[4, 4]):
    for k, j, i in allo.grid(4, 4, 4):
        C[i, j] += B[k, j] * A[i, k]


def transposed(A: int32[4, 4], B: int32[4, 4], C: int32[4, 4]):
    for i, j, k in allo.grid(4, 4, 4):
        C[i, j] += A[i, k] * B[j, k]


def verdict(f, g):
    return allo.verify(allo.customize(f), allo.customize(g))


def test_proofs():
    assert (
        repr(verdict(gemm, renamed))
        == "equivalent (proved): the designs are the same up to names and directives"
    )
    s, t = allo.customize(gemm), allo.customize(renamed)
    s.tile("i", "j", 2, 3)
    t.reorder("r", "p")
    found = allo.verify(s, t)
    assert (found == True, found != False, found.proved) == (True, True, True)  # noqa: E712
    assert found.reason == "both come from one kernel, by primitives that keep every result"


def test_tests_are_not_called_proofs():
    assert repr(verdict(gemm, by_hand)) == "equivalent (tested): they agree on 200 random and edge inputs"

    def total(A: float32[64]) -> float32:
        result: float32 = 0
        for k in allo.reduction(64):
            result += A[k]
        return result

    s = allo.customize(total)
    s.rfactor("k", 4)
    found = allo.verify(s, allo.customize(total))
    assert found and not found.proved and "rounding" in found.reason


def test_a_small_input_space_is_exhausted():
    def shifted(x: int8) -> int8:
        return x << 1

    def doubled(x: int8) -> int8:
        return x + x

    def nearly(x: int8) -> int8:
        return 0 if x == 77 else x + x

    assert repr(verdict(shifted, doubled)) == "equivalent (proved): they agree on all 256 inputs"
    assert repr(verdict(shifted, nearly)) == (
        "not equivalent: in the second, result is 0, not -102\n  x = 77"
    )


def test_a_difference_comes_with_inputs_that_show_it():
    found = verdict(gemm, transposed)
    assert not found and found == False and found.reason.startswith("in the second, C[")  # noqa: E712
    outputs = []
    for kernel in (gemm, transposed):
        A, B, C = (value.copy() for value in found.inputs.values())
        allo.customize(kernel).build()(A, B, C)
        outputs.append(C)
    assert not np.array_equal(*outputs)


def test_edges_faults_and_signatures():
    def mean(a: int32, b: int32) -> int32:
        return (a + b) >> 1

    def overflowing(a: int32, b: int32) -> int32:
        total: int32 = a + b
        return total >> 1

    def faulting(a: int32, b: int32) -> int32:
        return ((a + b) >> 1) * b // b

    assert not verdict(mean, overflowing)
    assert verdict(mean, faulting).reason.startswith("only the second stops")
    assert verdict(mean, gemm).reason.startswith("the signatures differ: (int32, int32) -> int32 and")


def test_an_endless_input_is_given_up_on():
    def down(x: uint8) -> uint8:
        while x > 1 and x != 200:
            x -= 1
        while x == 0:
            x *= 3
        return x

    def direct(x: uint8) -> uint8:
        return 200 if x >= 200 else 1

    assert repr(verdict(down, direct)) == "equivalent (tested): they agree on 255 random and edge inputs"


def plus(A: float32[8], B: float32[8]):
    for i in range(8):
        B[i] = B[i] + A[i] * A[i]


def minus(X: float32[8], Y: float32[8]):
    last: float32 = X[7]
    for n in range(8):
        Y[n] = Y[n] + X[n] * last
    Y[0] = 1


def test_unify_runs_either_kernel_on_one_multiplier():
    module = unify(plus, minus, 3)
    A, B, inst = np.arange(8, dtype=np.float32), np.ones(8, np.float32), np.array([0, 1, 0], np.int8)
    expected = B + A * A + A * 7
    expected[0] = 1
    expected += A * A
    for built in (
        allo.LLVMModule(module, "plus_minus_unified"),
        allo.HLSModule(module, "plus_minus_unified", platform="vitis_hls", mode="csim"),
        allo.HLSModule(module, "plus_minus_unified", platform="verilog"),
    ):
        got = B.copy()
        built(A, got, inst)
        assert np.array_equal(got, expected)
    assert module.count("arith.mulf") == module.count("arith.addf") == 1
    assert len(built.report.loops) == 1
    with pytest.raises(allo.ScheduleError, match="cannot unify plus and gemm: their signatures differ"):
        unify(plus, gemm, 2)


def test_modules_are_built_from_the_text_of_a_schedule():
    def twice(A: int32[4, 4], B: int32[4, 4], C: int32[4, 4]):
        gemm(A, B, C)
        gemm(A, B, C)

    s = allo.customize(twice)
    s.pipeline("gemm:j")
    A, C = np.eye(4, dtype=np.int32), np.zeros((4, 4), np.int32)
    allo.LLVMModule(s.module, "gemm")(A, A, C)
    assert np.array_equal(C, A)
    assert "pipeline" in str(allo.HLSModule(s.module, "twice"))
    with pytest.raises(allo.ConfigError, match=r"a module is `s\.module`"):
        allo.LLVMModule(str(s.module), "twice")
    with pytest.raises(allo.ScheduleError, match="has no function 'thrice'"):
        allo.LLVMModule(s.module, "thrice")
