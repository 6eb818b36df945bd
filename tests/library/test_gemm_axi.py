import numpy as np
import pytest

import allo_like as allo
from allo_like.ir.types import float32, int8, int16, int32
from allo_like.library import Epilogue, multipliers, requantized, requantizer, systolic_gemm
from benchmarks.buses import on_chip_bytes
from tests.simulation.cocotb_kit import under_cocotb

AXI = {"interface": "axi", "read_latency": 64}


def sizes(most):
    return [allo.Dim(max=most, name=name) for name in "MNK"]


def multiply(module, M, N, K, requantises=False, limit=128):
    rng = np.random.default_rng(M)
    A, B = rng.integers(-limit, limit, (M, K)), rng.integers(-limit, limit, (K, N))
    C, expected, extra = np.ones((M, N)), A @ B, ()
    if requantises:
        extra = (rng.integers(-9999, 9999, N), *multipliers(rng.uniform(1e-4, 2e-3, N)), -5)
        expected = requantized(expected, *extra, int8)
    module(A, B, C, *extra)
    assert (expected == C).all()


def test_one_netlist_requantises_any_shape_through_one_bundle():
    s = systolic_gemm(*sizes(70), rows=4, cols=2, epilogue=requantizer())
    for name in "ABC":
        s.interface(name, "m_axi", bundle="memory", width=128)
    hw = s.build("verilog", configs=AXI)
    assert not any("copied" in note for note in hw.report.notes)
    for shape in ((1, 1, 1), (9, 19, 3), (64, 70, 64)):
        multiply(hw, *shape, requantises=True)
    assert hw.cycles < 1.02 * 64 * 70 * 64 / 8
    hw.memory_stalls = 0.6
    multiply(hw, 13, 11, 17, requantises=True)


@pytest.mark.parametrize("options", [{"dtype": float32, "acc": float32}, {"dsp_packing": True}])
def test_panels_take_other_arrays(options):
    s = systolic_gemm(19, 11, 7, 2, 2, **options)
    for name in "ABC":
        s.interface(name, "m_axi")
    multiply(s.build("simulator"), 19, 11, 7, limit=8)


@pytest.mark.parametrize("stationary", ["output", "weight"])
def test_an_epilogue_of_ones_own(stationary):
    def relu(total: int32) -> int16:
        return max(total, 0) >> 4

    def shifted(total: int32, offset: int16, scale: int8) -> int32:
        return total * scale + offset

    A, B = np.random.randint(-99, 99, (5, 6)), np.random.randint(-99, 99, (6, 7))
    C = np.zeros((5, 7), np.int32)
    systolic_gemm(*sizes(9), 2, 3, stationary=stationary, epilogue=relu).build()(A, B, C)
    assert (np.maximum(A @ B, 0) >> 4 == C).all()
    s = systolic_gemm(5, 7, 6, 2, 3, stationary=stationary, epilogue=Epilogue(shifted, scalars=["scale"]))
    assert allo.cosim(s, A, B, C, np.arange(7), 3, targets=["llvm", "vitis_hls"]).agreed
    s.build()(A, B, C, np.arange(7), 3)
    assert (3 * (A @ B) + np.arange(7) == C).all()


def test_a_bad_epilogue_is_refused():
    def rowwise(total: int32[4]) -> int32:
        return total[0]

    with pytest.raises(allo.ConfigError, match="takes the sum and other scalars"):
        systolic_gemm(4, 4, 4, epilogue=rowwise)
    with pytest.raises(allo.ConfigError, match="'zero' is not a parameter"):
        systolic_gemm(4, 4, 4, epilogue=Epilogue(requantizer().kernel, scalars=["zero"]))


@pytest.mark.system
def test_a_full_array_stays_busy_on_little_memory():
    hw = systolic_gemm(256, 256, 256).build("verilog", configs=AXI)
    multiply(hw, 256, 256, 256)
    assert hw.cycles * 0.97 < 256**3 / 256
    assert on_chip_bytes(hw) <= 64 * 1024 and {master.width for master in hw.manifest.masters} == {512}


@pytest.mark.system
def test_a_full_array_takes_run_time_sizes():
    hw = systolic_gemm(*sizes(256), epilogue=requantizer()).build("verilog", configs=AXI)
    for shape in ((1, 1, 1), (37, 53, 129), (256, 256, 256)):
        multiply(hw, *shape, requantises=True)
    assert hw.cycles * 0.9 < 256**3 / 256
    with under_cocotb(hw, stalls=0.3) as dut:
        for shape in ((1, 1, 1), (37, 53, 129)):
            multiply(dut, *shape, requantises=True)


@pytest.mark.sweep
def test_a_full_array_stays_busy_under_back_pressure():
    hw = systolic_gemm(*sizes(256), epilogue=requantizer()).build("verilog", configs=AXI)
    with under_cocotb(hw, stalls=0.3) as dut:
        multiply(dut, 256, 256, 256, requantises=True)
        assert dut.cycles * 0.9 < 256**3 / 256
