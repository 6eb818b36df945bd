"""The definition of each operator, against NumPy, `decimal` and worked examples."""

import decimal
import math
from fractions import Fraction

import ml_dtypes
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from allo_like.errors import InternalError
from allo_like.ir.ops import Op
from allo_like.ir.scalars import BOOL, Fixed, Int, UInt
from allo_like.ir.semantics import convert, meaning, number
from allo_like.ir.types import bfloat16, float16, float32, float64, int8, int32, uint8

FORMATS = {float16: np.float16, bfloat16: ml_dtypes.bfloat16, float32: np.float32, float64: np.float64}
FLOAT_OPS = {
    Op.ADD: np.add,
    Op.SUB: np.subtract,
    Op.MUL: np.multiply,
    Op.DIV: np.divide,
    Op.SQRT: np.sqrt,
    Op.LT: np.less,
    Op.GE: np.greater_equal,
    Op.EQ: np.equal,
    Op.NE: np.not_equal,
}


@pytest.mark.parametrize(
    ("op", "operands", "expected"),
    [
        (Op.DIV, (-7, 2), -3),
        (Op.DIV, (7, -2), -3),
        (Op.DIV, (-7, -2), 3),
        (Op.DIV, (-128, -1), 128),
        (Op.FLOORDIV, (-7, 2), -4),
        (Op.MOD, (-7, 2), 1),
        (Op.MOD, (7, -2), -1),
        (Op.MUL, (-128, -128), 16384),
        (Op.ABS, (-128,), 128),
        (Op.AND, (-1, 100), 100),
        (Op.XOR, (-1, 5), -6),
        (Op.SHR, (-7, 1), -4),
        (Op.SHR, (-7, 100), -1),
        (Op.SHL, (1, 31), -(2**31)),
        (Op.SHL, (1, 32), 0),
        (Op.SELECT, (0, 1, -2), -2),
        (Op.IN_BOUNDS, (3, 4), 3),
    ],
)
def test_integers_are_exact_and_only_a_left_shift_wraps(op, operands, expected):
    assert meaning(op, (int8,) * len(operands), int32)(*operands) == expected


def test_a_huge_shift_count_costs_nothing():
    assert meaning(Op.SHL, (int8, UInt(64)), int32)(1, 2**63) == 0


@pytest.mark.parametrize(
    ("op", "operands", "fault"),
    [
        (Op.DIV, (1, 0), ZeroDivisionError),
        (Op.FLOORDIV, (1, 0), ZeroDivisionError),
        (Op.MOD, (1, 0), ZeroDivisionError),
        (Op.NONZERO, (0,), ZeroDivisionError),
        (Op.IN_BOUNDS, (4, 4), IndexError),
        (Op.IN_BOUNDS, (-1, 4), IndexError),
    ],
)
def test_faults(op, operands, fault):
    with pytest.raises(fault):
        meaning(op, (int8,) * len(operands), int32)(*operands)


def test_bits_are_moved_as_they_are():
    assert meaning(Op.REVERSE, (uint8,), uint8)(0b0000_0110) == 0b0110_0000
    assert meaning(Op.REVERSE, (int8,), int8)(1) == -128
    assert meaning(Op.BITCAST, (float32,), int32)(0xBF80_0000) == -0x4080_0000


def test_fixed_point_operands_keep_their_own_scales():
    halves, quarters = Fixed(8, 1), Fixed(8, 2)
    assert number(-3, quarters) == Fraction(-3, 4)
    assert number(3, Fixed(8, -2)) == 12
    assert meaning(Op.ADD, (halves, quarters), Fixed(10, 2))(1, 1) == 3
    assert meaning(Op.MUL, (halves, quarters), Fixed(16, 3))(3, -3) == -9
    assert meaning(Op.DIV, (halves, int8), quarters)(-2, 3) == -1
    assert meaning(Op.EQ, (halves, quarters), BOOL)(1, 2) == 1
    assert meaning(Op.SELECT, (BOOL, halves, quarters), Fixed(9, 2))(1, 3, 0) == 6


@pytest.mark.parametrize(
    ("rounding", "if_positive", "if_negative"),
    [
        ("floor", decimal.ROUND_FLOOR, decimal.ROUND_FLOOR),
        ("zero", decimal.ROUND_DOWN, decimal.ROUND_DOWN),
        ("half_up", decimal.ROUND_HALF_UP, decimal.ROUND_HALF_DOWN),
        ("half_down", decimal.ROUND_HALF_DOWN, decimal.ROUND_HALF_UP),
        ("half_zero", decimal.ROUND_HALF_DOWN, decimal.ROUND_HALF_DOWN),
        ("half_away", decimal.ROUND_HALF_UP, decimal.ROUND_HALF_UP),
        ("even", decimal.ROUND_HALF_EVEN, decimal.ROUND_HALF_EVEN),
    ],
)
def test_rounding_modes(rounding, if_positive, if_negative):
    for eighths in range(-24, 25):
        mode = if_positive if eighths > 0 else if_negative
        expected = (decimal.Decimal(eighths) / 4).to_integral_value(mode)
        assert convert(Fraction(eighths, 8), Fixed(8, 1), rounding) == expected


@pytest.mark.parametrize(
    ("overflow", "dtype", "expected"),
    [
        ("wrap", Int(4), [7, -8, 7, -8]),
        ("saturate", Int(4), [-8, -8, 7, 7]),
        ("zero", Int(4), [0, -8, 7, 0]),
        ("symmetric", Int(4), [-7, -7, 7, 7]),
        ("symmetric", UInt(3), [0, 0, 7, 7]),
    ],
)
def test_overflow_modes(overflow, dtype, expected):
    assert [convert(value, dtype, overflow=overflow) for value in (-9, -8, 7, 8)] == expected


def test_infinities_saturate_and_nan_is_zero():
    assert [convert(x, int8, "zero", "saturate") for x in (-math.inf, math.nan, math.inf)] == [-128, 0, 127]


def test_an_integer_is_rounded_to_a_float_once():
    # By way of a double, the last bit would be lost, and the tie that remained would round down.
    assert number(convert(2**60 + 2**36 + 1, float32), float32) == 2**60 + 2**37
    assert [number(convert(x, float16), float16) for x in (65519, 65520)] == [65504, math.inf]


def patterns(dtype):
    edges = [0, 1, (1 << dtype.fracs) - 1, 1 << dtype.fracs, dtype.infinity - 1, dtype.infinity, dtype.nan]
    near_one = st.integers(dtype.bias - 4 << dtype.fracs, dtype.bias + 4 << dtype.fracs)
    magnitudes = st.sampled_from(edges) | near_one | st.integers(0, dtype.sign_bit - 1)
    return st.builds(int.__or__, magnitudes, st.sampled_from([0, dtype.sign_bit]))


@pytest.mark.parametrize("dtype", FORMATS, ids=str)
@given(data=st.data())
def test_floats_agree_with_numpy_bit_for_bit(dtype, data):
    raws = data.draw(st.tuples(patterns(dtype), patterns(dtype)))
    storage = f"u{dtype.bits // 8}"
    for op, function in FLOAT_OPS.items():
        operands = raws[: function.nin]
        with np.errstate(all="ignore"):
            expected = function(*(np.array(raw, storage).view(FORMATS[dtype]) for raw in operands))
            is_nan = np.isnan(expected)
        is_comparison = expected.dtype == bool
        got = meaning(op, (dtype,) * function.nin, BOOL if is_comparison else dtype)(*operands)
        assert got == (expected if is_comparison else dtype.nan if is_nan else expected.view(storage)), op


def test_min_and_max_of_floats_are_pythons():
    one, nan, minus_zero = convert(1, float32), float32.nan | 5, float32.sign_bit
    for op in (Op.MIN, Op.MAX):
        choose = meaning(op, (float32, float32), float32)
        assert [choose(nan, one), choose(one, nan), choose(minus_zero, 0)] == [nan, one, minus_zero]


def test_library_math_has_no_second_definition():
    with pytest.raises(InternalError, match="library kernel"):
        meaning(Op.EXP, (float32,), float32)
