"""The AXI hardware against an independent host, memory, source and sink."""

import itertools
from pathlib import Path

import numpy as np
import pytest

import allo_like as allo
from allo_like.ir.types import Live, Status, Stream, int16, int32, uint16
from allo_like.runtime.comparison import Trial
from allo_like.runtime.samples import some_inputs
from tests.rtl import axi_kernels
from tests.simulation.cocotb_kit import in_one_top, together, under_cocotb
from tests.simulation.test_buses import flawed, module, negator

pytestmark = pytest.mark.system
rng = np.random.default_rng(0)


def on_axi(s, **configs):
    return s.build(target="verilog", configs={"interface": "axi", **configs})


@pytest.mark.parametrize(
    "case",
    [
        axi_kernels.uneven_lanes,
        axi_kernels.more_lanes_than_the_bus,
        axi_kernels.in_place,
        axi_kernels.transposed,
        axi_kernels.copied,
        axi_kernels.wide_elements,
        axi_kernels.histogram,
        axi_kernels.kernels,
        axi_kernels.wide_streams,
        axi_kernels.passes,
    ],
    ids=lambda case: case.__name__,
)
def test_back_to_back_runs_on_buffers_that_straddle_pages(case):
    s = case()
    cpu = s.build()
    with under_cocotb(on_axi(s)) as dut:
        inputs = itertools.islice(some_inputs(s.design.top, tame=True), 0, None, 4)
        for args, dut.stalls, dut.interrupts in zip(inputs, (0.4, 0.1), (True, False), strict=False):
            trial = Trial(s.design, args)
            assert trial.difference(trial.outcome(dut), trial.outcome(cpu)) is None


def test_a_systolic_gemm_whose_sizes_fit_neither_the_array_nor_the_bus():
    A, B = (rng.integers(-128, 128, shape, np.int8) for shape in ((9, 21), (21, 10)))
    C = np.zeros((9, 10), np.int32)
    with under_cocotb(on_axi(allo.library.systolic_gemm(9, 10, 21, rows=4, cols=4))) as dut:
        for sign in (1, -1):
            dut(A, B // 2 * sign, C)
            assert (A.astype(np.int32) @ (B // 2 * sign) == C).all()


def test_an_error_response_is_reported_and_the_next_run_is_clean():
    A, B = rng.integers(-1000, 1000, 100, np.int32), np.zeros(100, np.int32)
    with under_cocotb(on_axi(axi_kernels.more_lanes_than_the_bus())) as dut:
        for dut.bus_errors, words in [({"A": 99}, ": read error$"), ({"B": 0}, ": write error$")]:
            with pytest.raises(allo.SimulationError, match=words):
                dut(A, B)
        dut.bus_errors = {}
        dut(A, B)
    assert (B == -A).all()


def test_the_bench_sees_a_write_beside_an_output():
    hw, B = module(negator(), rtl=flawed()), np.zeros(20, np.int32)
    with (
        pytest.raises(AssertionError, match="bytes beside B have changed"),
        under_cocotb(hw, addresses={"B": 4096}) as dut,
    ):
        dut(np.arange(20), B, 1, [])


def square(x: int16) -> int32:
    return x * x


def test_the_control_registers_are_those_of_vitis():
    with under_cocotb(on_axi(allo.customize(square))) as dut:
        wait = [(0x04,)] * 5
        assert dut.access((0x10, 300), (0x00, 1), *wait)
        # Done, idle and ready, of which a read leaves only idle; then a result that is valid once.
        assert dut.access((0x00,), (0x00,), (0x18,), (0x1C,), (0x1C,)) == [0b1110, 0b0100, 90_000, 1, 0]
        # An interrupt that is enabled shows in bit 9, but only under the global enable. Writing 1 toggles it.
        assert dut.access((0x08, 1), (0x00, 1), *wait, (0x0C,), (0x00,))[-2:] == [1, 0b1110]
        assert dut.access((0x04, 1), (0x00,), (0x0C, 1), (0x00,), (0x0C,)) == [0x204, 0x004, 0]


def scale(x: Stream[int16], y: Stream[int32], gain: Live[int16], seen: Status[uint16]):
    count: uint16 = 0
    while True:
        sample = x.get()
        gain.swap()
        y.put(sample * gain + count)
        count += 1
        seen.put(count)


def test_a_free_running_design_takes_a_register_in_mid_stream():
    x, y, seen = np.arange(1, 301), [], []
    with under_cocotb(on_axi(allo.customize(scale), control="none")) as dut:
        dut.write_at(150, "gain", 7)
        dut(x, y, 2, seen)
        gains = (np.array(y) - np.arange(300)) // x
        assert [gain for gain, _ in itertools.groupby(gains)] == [2, 7]
        dut([1], y, -3, seen)
        assert (y[-1], seen) == (297, [300, 301])
        dut.reset_during(40, x, [], 1, [])
        dut([5, 6], y, 10, seen)
        assert (y[-2:], seen[-1]) == ([50, 61], 2)


def accumulator(length, kind, **configs):
    def kernel(A: int32[length], B: int32[length]) -> int32:
        total: int32 = 0
        for i in range(length):
            total += A[i]
            B[i] = total
        return total

    s = allo.customize(kernel)
    s.interface(s.A, "axis")
    s.interface(s.B, kind)
    return on_axi(s, **configs)


def test_two_designs_of_one_name_share_a_top_and_survive_a_reset_in_mid_run():
    designs = {
        "a_": accumulator(300, "m_axi", prefix="left_", reset="low"),
        "b_": accumulator(211, "axis", prefix="right_", reset="high"),
    }
    assert not designs["a_"].rtl.files.keys() & designs["b_"].rtl.files.keys()
    with in_one_top("soc", Path(__file__).with_name("soc.v").read_text(), designs) as (left, right):
        for cycle in (3, 40, 200):
            A, B = (rng.integers(-1000, 1000, size, np.int32) for size in (300, 211))
            sums = np.zeros_like(A), np.zeros_like(B)
            left.reset_during(cycle, -A, sums[0])
            right.reset_during(cycle + 7, -B, sums[1])
            assert together((left, A, sums[0]), (right, B, sums[1])) == [A.sum(), B.sum()]
            assert (sums[0] == A.cumsum()).all() and (sums[1] == B.cumsum()).all()
