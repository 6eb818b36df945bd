from fractions import Fraction
from math import floor

import numpy as np
import pytest

import allo_like as allo
from allo_like.ir.types import int8, int16, int32, uint8
from allo_like.library import multipliers, requantize_channels, requantized

M, N = allo.Dim(max=8), allo.Dim(max=8)


@pytest.mark.parametrize("bits", [2, 8, 16, 32])
def test_multipliers_are_as_close_as_their_bits_allow(bits):
    scales = np.array([1.0, 0.999999999, 0.5, -0.3, 3e-7, 0.0, 1e-30])
    multiplier, shift = multipliers(scales, bits)
    assert (np.abs(multiplier) < 2 ** (bits - 1)).all() and (shift >= 0).all() and (shift < 64).all()
    assert np.allclose(multiplier / 2.0**shift, scales, rtol=2.0 ** (1 - bits), atol=2.0**-64)


@pytest.mark.parametrize("scale", [40000.0, np.nan, np.inf])
def test_a_scale_that_does_not_fit_is_refused(scale):
    with pytest.raises(allo.ConfigError, match="does not fit a multiplier of 16 bits"):
        multipliers([0.5, scale])


def test_the_reference_rounds_half_up_and_saturates():
    assert requantized([5, -5, 7, 1000, -1000], 0, 1, 1, 3, int8).tolist() == [6, 1, 7, 127, -128]
    assert requantized(5, 1, 3, 0, 0, int8) == 18


@pytest.mark.parametrize(("multiplier_type", "out"), [(int16, int8), (int32, uint8)])
def test_every_target_gives_the_exactly_rounded_value(multiplier_type, out):
    random = np.random.default_rng(1)
    totals, bias = random.integers(-40_000, 40_000, (7, 6)), random.integers(-999, 999, 6)
    totals[0], totals[1], bias[:2] = int32.hi, int32.lo, (int32.hi, int32.lo)
    multiplier, shift = multipliers([1e-8, 3e-8, 0.003, -0.002, 0.5, 1e-20], multiplier_type.bits)
    totals[2:, 4] = np.arange(-2, 3) - bias[4]
    multiplier[5], shift[5] = 1, 0
    expected = [
        [
            min(max(floor(Fraction(int(t + b) * int(m), 2 ** int(s)) + Fraction(1, 2)) + 9, out.lo), out.hi)
            for t, b, m, s in zip(row, bias, multiplier, shift, strict=True)
        ]
        for row in totals
    ]
    s = allo.customize(requantize_channels, instantiate=[int32, multiplier_type, out, M, N])
    report = allo.cosim(s, totals, bias, multiplier, shift, 9, targets=["llvm", "verilog"])
    assert report.results.tolist() == expected
    assert requantized(totals, bias, multiplier, shift, 9, out).tolist() == expected
    assert report.cycles < totals.size + 20
