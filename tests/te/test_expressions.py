"""Scalar expressions have TVM's types, and NumPy's values."""

import operator

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from allo_like import te
from allo_like.ir.types import Fixed, Int, int8
from tests.te.support import evaluate, interpreted, mapped, random


def element(dtype):
    return te.placeholder((1,), dtype)[0]


@pytest.mark.parametrize(
    ("left", "right", "result"),
    [
        ("int32", "int32", "int32"),
        ("int8", "int16", "int16"),
        ("uint8", "int8", "uint8"),
        ("uint8", "int16", "int16"),
        ("int64", "float16", "float16"),
        ("float16", "float64", "float64"),
        ("bool", "int8", "int8"),
        (Int(12), np.int8, "int12"),
    ],
)
def test_operands_take_a_common_type(left, right, result):
    assert (element(left) * element(right)).dtype == (element(right) - element(left)).dtype == result


def test_python_numbers_are_int32_and_float32():
    assert (element("int8") + 1).dtype == "int32"
    assert (element("int8") + te.const(1, int8)).dtype == "int8"
    assert (0.5 * element("int32")).dtype == (np.float32(2) * element("float16")).dtype == "float32"
    assert (element("int8") < 1).dtype == te.const(True).dtype == "bool"
    assert te.exp(element("int32")).dtype == te.placeholder((1,)).dtype == "float32"


@pytest.mark.parametrize("dtype", ["int8", "uint16", "int32", "uint64"])
@pytest.mark.parametrize(
    "name", ["add", "sub", "mul", "floordiv", "mod", "and_", "or_", "xor", "lt", "ge", "eq", "ne"]
)
def test_integer_operators_wrap_as_in_numpy(name, dtype):
    a, b, op = random(16, dtype), random(16, dtype, seed=1) | 1, getattr(operator, name)
    assert_array_equal(mapped(op, a, b), op(a, b), strict=True)


def test_each_operator_wraps_and_not_only_the_store():
    a, b = random(16, "int8"), random(16, "int8", seed=1)
    assert_array_equal(mapped(lambda x, y: (x * y).astype("int32"), a, b), (a * b).astype("int32"))
    assert_array_equal(mapped(lambda x, y: x.astype("int32") * y, a, b), a.astype("int32") * b)
    assert_array_equal(mapped(lambda x: (~x ^ -x) >> 2 << 1, a), (~a ^ -a).astype("int32") >> 2 << 1)


def test_division_rounds_as_its_name_says():
    a, b = np.array([7, -7, 7, -7], "int32"), np.array([2, 2, -2, -2], "int32")
    for divide, modulo in ((te.floordiv, te.floormod), (te.indexdiv, te.indexmod)):
        assert_array_equal(mapped(divide, a, b), a // b)
        assert_array_equal(mapped(modulo, a, b), a % b)
    assert_array_equal(mapped(te.truncdiv, a, b), [3, -3, -3, 3])
    assert_array_equal(mapped(te.truncmod, a, b), np.fmod(a, b))
    assert_array_equal(mapped(lambda x, y: x.astype("float32") / y, a, b), a / b)


def test_math():
    a = random(8)
    for name in ("exp", "log", "sqrt", "tanh", "abs"):
        assert_allclose(mapped(getattr(te, name), a), getattr(np, name)(a), rtol=1e-6)
    assert_allclose(mapped(lambda x: te.power(x, 1.5) + x**2, a), a**1.5 + a**2, rtol=1e-6)
    assert_array_equal(
        mapped(lambda x: te.min(te.max(x, 0.5), 1.5, x + 0.125), a), np.minimum(a.clip(0.5, 1.5), a + 0.125)
    )


def test_a_float_constant_keeps_the_precision_of_its_use():
    a = random(8, "float64")
    assert_array_equal(mapped(lambda x: x * 0.1, a), a * 0.1)


@pytest.mark.parametrize("dtype", ["int8", "uint32", "float16", "float64"])
def test_limits(dtype):
    limits = (np.finfo if dtype.startswith("float") else np.iinfo)(dtype)
    ends = te.compute((2,), lambda i: te.if_then_else(i == 0, te.min_value(dtype), te.max_value(dtype)))
    assert_array_equal(evaluate(ends, {}), np.array([limits.min, limits.max], dtype), strict=True)


def test_conditions_guard_subscripts():
    A = te.placeholder((4, 5), "int32")
    padded = te.compute(
        (6, 7), lambda y, x: te.if_then_else(te.all(y >= 1, y < 5, x >= 1, x < 6), A[y - 1, x - 1], 0)
    )
    edged = te.compute(A.shape, lambda y, x: te.any(y == 0, A[y - 1, x] > 0) & ~(x == 2))
    a = random((4, 5), "int32")
    got, marks = evaluate((padded, edged), {A: a})
    assert_array_equal(got, np.pad(a, 1))
    assert_array_equal(marks, (np.pad(a[:3], ((1, 0), (0, 0)), constant_values=1) > 0) & (np.arange(5) != 2))


def test_three_spellings_of_an_element():
    A = te.placeholder((3, 4))
    a = random((3, 4))
    got = evaluate(te.compute((4, 3), lambda i, j: A[j, i] + A[j][i] * A(j, i)), {A: a})
    assert_array_equal(got, (a + a * a).T)


def test_fixed_point_is_exact():
    A = te.placeholder((3,), Fixed(8, 4))
    B = te.compute((3,), lambda i: A[i] * A[i] + 0.5)
    C = te.compute((3,), lambda i: B[i].astype(Fixed(8, 4, overflow="saturate")))
    a, b, c = np.array([-7.9375, 0.0625, 2.5]), np.zeros(3), np.zeros(3)
    interpreted(te.create_schedule(C.op), [A, B, C])(a, b, c)
    assert_array_equal(b, a * a + 0.5)
    assert_array_equal(c, [7.9375, 0.5, 6.75])
