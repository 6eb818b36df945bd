"""A reset brings back the state of power-up, RAMs included."""

import numpy as np
import pytest

import allo_like as allo
import allo_like.dataflow as df
from allo_like.ir.types import Stateful, Stream, int16, int32
from tests.simulation.cocotb_kit import under_cocotb
from tests.streaming.stream_kernels import built

FIRST = np.arange(300, dtype=np.int32) * 7 - 1000


def integrate(A: int32[300], B: int32[300]):
    sums: int32[300] @ Stateful = FIRST
    for i in range(300):
        sums[i] += A[i]
        B[i] = sums[i]


@df.region()
def tally(x: Stream[int16], y: Stream[int16]):
    between: Stream[int16, 2]

    @df.kernel(mapping=[1])
    def delay():
        line: int16[3] @ Stateful = 99
        at: int16 @ Stateful = 0
        while True:
            item = x.get()
            between.put(line[at])
            line[at], at = item, 0 if at == 2 else at + 1

    @df.kernel(mapping=[1])
    def count():
        counts: int16[100] @ Stateful = 5
        while True:
            item = between.get()
            counts[item] += 1
            y.put(counts[item])


def assert_integrates_afresh(hw):
    A, B = np.arange(300, dtype=np.int32) + 1, np.zeros(300, np.int32)
    hw(A, B)
    hw(A, B)
    assert (B == FIRST + 2 * A).all()
    # The second reset comes while the first is still restoring.
    hw.reset_during(290, A, B)
    hw.reset_during(100, A, B)
    hw(A, B)
    assert (B == FIRST + A).all()


@pytest.mark.parametrize("simulator", ["verilator", pytest.param("icarus", marks=pytest.mark.system)])
def test_only_the_call_after_a_reset_waits_for_a_ram(simulator):
    hw, A, B = built(integrate, "verilog", simulator=simulator), np.ones(300), np.zeros(300, np.int32)
    hw(A, B)
    assert hw.cycles == (usual := hw.report.estimated_cycles) and hw.lint() == []
    hw.reset_during(0, A, B)
    assert_integrates_afresh(hw)
    assert usual + 290 < hw.cycles <= usual + 300
    hw(A, B)
    assert hw.cycles == usual


def test_the_rams_of_free_running_processes_are_restored():
    hw, x = built(tally, "verilog", interface="axi", control="none"), np.arange(203) % 100
    hw(x, before := [])
    hw.reset_during(20, x, [])
    hw(x, after := [])
    assert after == before == [6, 7, 8, *[6] * 99, 9, *[7] * 99, 10]


@pytest.mark.system
def test_under_cocotb():
    with under_cocotb(allo.customize(integrate).build("verilog", configs={"interface": "axi"})) as dut:
        assert_integrates_afresh(dut)
