import dataclasses

import numpy as np
import pytest

import allo_like as allo
from allo_like.ir.types import float32, int32


def add_one(A: int32[4], B: int32[4]) -> int32:
    for i in range(4):
        B[i] = A[i] + 1
    return A[0]


def test_all_targets_run_and_the_arguments_stay_as_they_are():
    A, B = np.arange(5, 9), np.zeros(4, np.int32)
    report = allo.cosim(allo.customize(add_one), A, B)
    assert (report.agreed, report.results, report.skipped) == (["llvm", "vitis_hls", "verilog"], 5, {})
    assert str(report).startswith("PASS") and report.cycles > 4 and not B.any()


def test_the_first_difference_is_named():
    def wrong(A: int32[4], B: int32[4]) -> int32:
        for i in range(4):
            B[i] = A[i] + 1 + (i > 1)
        return A[0]

    s = allo.customize(add_one)
    s.design = allo.customize(wrong).design
    with pytest.raises(allo.SimulationError, match="llvm differs") as caught:
        allo.cosim(s, np.arange(4), np.zeros(4, np.int32))
    assert caught.value.witness == "B[2] is 4, not 3 (2 of 4 elements differ)"


def test_floats_are_exact_unless_a_sum_was_reordered():
    def total(a: float32[64]) -> float32:
        t: float32 = 0
        for k in allo.reduction(64):
            t += a[k]
        return t

    s, a = allo.customize(total), np.array([2**24, *[1] * 63], np.float32)
    s.rfactor("k", 5)
    assert allo.cosim(s, a, targets=["llvm"]).results != s.build()(a)
    s.design = dataclasses.replace(s.design, reassociated=False)
    with pytest.raises(allo.SimulationError, match="llvm differs"):
        allo.cosim(s, a, targets=["llvm"])


def test_a_target_that_cannot_take_the_kernel_is_skipped_only_by_default():
    def clear(A: int32[...]):
        for i in range(len(A)):
            A[i] = 0

    s = allo.customize(clear)
    with pytest.warns(UserWarning, match="skipped verilog"):
        assert list(allo.cosim(s, np.ones(3, np.int32)).skipped) == ["verilog"]
    with pytest.raises(allo.KernelError, match="length of A"):
        allo.cosim(s, np.ones(3, np.int32), targets=["verilog"])
