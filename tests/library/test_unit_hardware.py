"""The units in Verilog: their bits, area and clock."""

import numpy as np
import pytest

import allo_like as allo
from allo_like.ir.types import float32
from tests.library.units_support import assert_same_floats, compiled, operand_pairs


def multiply_add(A: float32[64], B: float32[64], C: float32[64], out: float32[64]):
    for i in range(64):
        out[i] = A[i] * B[i] + C[i]


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_verilog_gives_the_bits_of_the_cpu():
    expressions = ["a + b", "a * b", "a / b", "allo.sqrt(a)", "allo.sin(a)", "a ** b", "min(a, b)", "int(a)"]
    a, b = (operands[::16] for operands in operand_pairs(float32, 10**5))
    cpu, rtl = (compiled(expressions, [float32] * 2, float32, target)(a, b) for target in ("llvm", "verilog"))
    for expression, want, got in zip(expressions, cpu, rtl, strict=True):
        assert_same_floats(got, want, expression, a, b)


@pytest.mark.system
def test_multiply_add_area():
    hw = allo.customize(multiply_add).build(target="verilog", configs={"device": "u280"})
    hw(*np.ones((4, 64), np.float32))
    area = hw.synthesize()
    assert hw.cycles < 64 + 16
    assert area.dsp == 2
    assert area.lut <= 950


def divide(A: float32[64], B: float32[64], C: float32[64]):
    for i in range(64):
        C[i] = A[i] / B[i]


@pytest.mark.system
@pytest.mark.parametrize("kernel", [multiply_add, divide])
def test_it_closes_the_default_clock(kernel):
    assert allo.customize(kernel).build(target="verilog").synthesize(place=True).fmax_mhz >= 100
