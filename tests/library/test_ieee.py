"""The correctly rounded units against NumPy."""

import numpy as np
import pytest

from allo_like.ir.types import uint8
from tests.library.units_support import (
    FORMATS,
    NUMPY,
    assert_none,
    assert_same_floats,
    compiled,
    operand_pairs,
    single_operands,
)

pytestmark = [
    pytest.mark.filterwarnings("ignore::RuntimeWarning"),
    pytest.mark.parametrize("dtype", FORMATS, ids=str),
]
SIZES = pytest.mark.parametrize(
    ("target", "count"),
    [
        ("llvm", 10**5),
        pytest.param("llvm", 10**7, marks=pytest.mark.sweep),
        pytest.param("verilog", 10**6, marks=pytest.mark.sweep),
    ],
)

ARITHMETIC = {
    "a + b": np.add,
    "a - b": np.subtract,
    "a * b": np.multiply,
    "a / b": np.divide,
    "a / 0.25": lambda a, b: a / a.dtype.type(0.25),
    "-a": lambda a, b: -a,
    "abs(a)": lambda a, b: abs(a),
    "min(a, b)": lambda a, b: np.where(b < a, b, a),
    "max(a, b)": lambda a, b: np.where(b > a, b, a),
}


def in_float32(function):
    """NumPy itself computes the 16-bit formats this way."""
    return lambda a, b: function(*(x.astype(np.promote_types(x.dtype, np.float32)) for x in (a, b))).astype(
        a.dtype
    )


def check_pairs(references, dtype, target, count):
    a, b = operand_pairs(dtype, count)
    rows = compiled(list(references), [dtype, dtype], dtype, target)(a, b)
    for got, (expression, reference) in zip(rows, references.items(), strict=True):
        assert_same_floats(got, reference(a, b), expression, a, b)


@SIZES
def test_arithmetic(dtype, target, count):
    check_pairs(ARITHMETIC, dtype, target, count)


@SIZES
def test_floor_division_and_modulo(dtype, target, count):
    check_pairs({"a % b": in_float32(np.mod), "a // b": in_float32(np.floor_divide)}, dtype, target, count)


@SIZES
def test_square_root(dtype, target, count):
    a = single_operands(dtype, count)
    (got,) = compiled(["allo.sqrt(a)"], [dtype], dtype, target)(a)
    assert_same_floats(got, np.sqrt(a), "sqrt", a)


@SIZES
def test_comparisons(dtype, target, count):
    a, b = operand_pairs(dtype, count)
    wanted = {"<": a < b, "<=": a <= b, ">": a > b, ">=": a >= b, "==": a == b, "!=": a != b}
    rows = compiled([f"a {op} b" for op in wanted], [dtype, dtype], uint8, target)(a, b)
    for got, (op, want) in zip(rows, wanted.items(), strict=True):
        assert_none(got != want, op, a, b)


def rounded_once(values, dtype):
    """NumPy's casts to the 16-bit formats may round twice."""
    exact = values.astype(np.float64)
    quantum = np.ldexp(1.0, np.maximum(np.frexp(exact)[1] - 1, 1 - dtype.bias) - dtype.fracs)
    return (np.rint(exact / quantum) * quantum).astype(NUMPY[dtype])


@SIZES
def test_conversion_to_other_formats(dtype, target, count):
    a = single_operands(dtype, count)
    for result in FORMATS:
        if result != dtype:
            (got,) = compiled(["a"], [dtype], result, target)(a)
            assert_same_floats(got, rounded_once(a, result), f"to {result}", a)
