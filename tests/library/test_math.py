"""The math functions against the C library's `long double` ones."""

import math
from fractions import Fraction

import numpy as np
import pytest

from allo_like.ir.types import float32
from allo_like.library.arith.curves import two_over_pi
from allo_like.library.arith.trigonometric import cancelled_bits
from tests.library.units_support import (
    FORMATS,
    NUMPY,
    assert_none,
    assert_same_floats,
    compiled,
    from_bits,
    operand_pairs,
    single_operands,
    to_bits,
)

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")
EACH_FORMAT = pytest.mark.parametrize("dtype", FORMATS, ids=str)
SIZES = pytest.mark.parametrize("count", [5 * 10**4, pytest.param(10**7, marks=pytest.mark.sweep)])
UNARY = ["exp", "log", "log2", "log10", "sin", "cos", "tan", "tanh"]
#: The language promises 4. Staying under 1 is what makes every result that a format can hold exact.
ULPS = 1


def extended(values):
    return values.astype(np.float64).astype(np.longdouble)


def assert_faithful(got, true, dtype, what, *operands):
    got = extended(got)
    # Infinity counts as the float after the greatest.
    limit = np.ldexp(np.longdouble(1), dtype.bias + 1)
    finite_got, finite_true = np.clip(got, -limit, limit), np.clip(true, -limit, limit)
    exponent = np.where(true == 0, -dtype.bias, np.frexp(finite_true)[1] - 1)
    ulps = abs(finite_got - finite_true) / np.ldexp(
        np.longdouble(1), np.clip(exponent, 1 - dtype.bias, dtype.bias) - dtype.fracs
    )
    print(f"{dtype} {what}: at most {np.nanmax(ulps):.3f} ULP on {len(got)} operands")
    right = (ulps < ULPS) & (np.signbit(got) == np.signbit(true)) | np.isnan(got) & np.isnan(true)
    assert_none(~right, what, *operands, got, true)


def closest_to_right_angles(dtype):
    """For each exponent, the float nearest to a multiple of pi/2 and how near, by continued fractions."""
    bits = dtype.bias + 4 * dtype.bits
    ratio = Fraction(two_over_pi(bits), 1 << bits)
    for exponent in range(-dtype.fracs, dtype.bias - dtype.fracs + 1):
        step = ratio * Fraction(2) ** exponent % 1
        rest, previous, best = step, 0, 1
        while (following := previous + best * math.floor(1 / rest)) < 2 << dtype.fracs:
            rest, previous, best = 1 / rest % 1, best, following
        if round(best * ratio * Fraction(2) ** exponent):
            yield math.ldexp(best, exponent), abs(best * step - round(best * step))


def hard_operands(dtype, count):
    """Near 1, near multiples of pi/2, and spread over the range where exp is finite."""
    rng = np.random.default_rng(1)
    near_one = from_bits((dtype.bias << dtype.fracs) + np.arange(-100, 100), dtype)
    angles = [angle for angle, _ in closest_to_right_angles(dtype)]
    reach = (dtype.bias + dtype.fracs + 2) * math.log(2)
    spread = np.concatenate([angles, rng.uniform(-reach, reach, count), rng.uniform(-4, 4, count)])
    return np.concatenate([near_one, spread.astype(NUMPY[dtype])])


def power_operands(dtype, count):
    """Exponents that take each base, near 1 or not, to a result that is finite or nearly."""
    rng = np.random.default_rng(2)
    a, b = operand_pairs(dtype, count)
    offsets = rng.integers(-1 << dtype.fracs, 1 << dtype.fracs, count) >> rng.integers(
        dtype.fracs, size=count
    )
    bases = np.concatenate([abs(a[-count:]), from_bits((dtype.bias << dtype.fracs) + offsets, dtype)])
    reach = dtype.bias + dtype.fracs + 2
    exponents = rng.uniform(-reach, reach, len(bases)) / np.log2(bases.astype(np.float64))
    exponents[::3], bases[::3] = np.rint(exponents[::3]), -bases[::3]
    return np.concatenate([a, bases]), np.concatenate([b, exponents.astype(NUMPY[dtype])])


@EACH_FORMAT
@SIZES
def test_unary_functions(dtype, count):
    a = single_operands(dtype, count)
    if dtype.bits > 16:
        a = np.concatenate([a, hard_operands(dtype, count // 4)])
    rows = compiled([f"allo.{name}(a)" for name in UNARY], [dtype], dtype)(a)
    for name, got in zip(UNARY, rows, strict=True):
        assert_faithful(got, getattr(np, name)(extended(a)), dtype, name, a)


@EACH_FORMAT
@SIZES
def test_power(dtype, count):
    a, b = power_operands(dtype, count // 2)
    (got,) = compiled(["a ** b"], [dtype, dtype], dtype)(a, b)
    assert_faithful(got, np.power(extended(a), extended(b)), dtype, "pow", a, b)


def test_exact_cases():
    cases = {
        "a ** b": ([2, 3, -2, 10, 49, 0.5], [3, 4, 5, 7, 0.5, 149], [8, 81, -32, 1e7, 7, 2.0**-149]),
        "allo.log2(a)": ([8, 1, 2.0**-149], [0] * 3, [3, 0, -149]),
        "allo.log10(a)": ([10.0**k for k in range(11)], [0] * 11, range(11)),
        "allo.exp(a)": ([0, -0.0, -np.inf], [0] * 3, [1, 1, 0]),
    }
    for expression, columns in cases.items():
        a, b, want = (np.array(column, np.float32) for column in columns)
        (got,) = compiled([expression], [float32, float32], float32)(a, b)
        assert_same_floats(got, want, expression, a, b)


@EACH_FORMAT
def test_range_reduction_keeps_enough_bits(dtype):
    nearest = min(distance for _, distance in closest_to_right_angles(dtype))
    assert nearest > Fraction(1, 1 << cancelled_bits(dtype))


@EACH_FORMAT
@pytest.mark.sweep
def test_verilog_gives_the_bits_of_the_cpu(dtype):
    a, b = power_operands(dtype, 10**6 // 3)
    expressions = [*(f"allo.{name}(b)" for name in UNARY), "a ** b"]
    cpu, rtl = (compiled(expressions, [dtype, dtype], dtype, target)(a, b) for target in ("llvm", "verilog"))
    for expression, want, got in zip(expressions, cpu, rtl, strict=True):
        assert_none(to_bits(got) != to_bits(want), expression, a, b, got, want)
