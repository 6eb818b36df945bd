"""Integer division, and conversions between integers and floats, against the IR's definitions."""

import itertools
import random
from typing import get_args

import numpy as np
import pytest

from allo_like.ir import semantics
from allo_like.ir.scalars import Int, Overflow, Rounding, UInt
from allo_like.ir.types import bfloat16, float16, float32, float64, int32, int64
from allo_like.lowering.units import apply_units
from allo_like.runtime import raw
from allo_like.targets import BuildOptions, back_end
from tests.library.units_support import (
    FORMATS,
    NUMPY,
    assert_none,
    assert_same_floats,
    compiled,
    edges,
    elementwise,
    random_floats,
    single_operands,
)

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")


def run_raw(expressions, operands, result, *columns):
    """The raw values of each expression, from those of the operands."""
    size = len(columns[0])
    module = back_end("llvm")(apply_units(elementwise(expressions, operands, result, size)), BuildOptions())
    shape = (len(expressions), size)
    arrays = [raw.from_ints(column, dtype, (size,)) for column, dtype in zip(columns, operands, strict=True)]
    out = raw.from_ints([0] * (shape[0] * size), result, shape)
    module.run([*arrays, out])
    return [raw.to_ints(row, result) for row in out]


def integers(dtype, count):
    """Every value of a narrow type; else the ends and random values of every length, many of them ties."""
    if dtype.bits <= 6:
        return list(range(dtype.lo, dtype.hi + 1))
    rng = random.Random(0)
    values = [dtype.lo, dtype.lo + 1, -1, 0, 1, 2, dtype.hi - 1, dtype.hi]
    for _ in range(count):
        bits = rng.getrandbits(rng.choice([9, 12, 25, 54, dtype.bits])) << rng.randrange(dtype.bits)
        values.append(rng.choice([1, -1]) * ((bits >> rng.randrange(dtype.bits)) + rng.choice([0, 0, 1, -1])))
    return [dtype.wrap(value) for value in values]


@pytest.mark.parametrize(
    "operands",
    [
        *itertools.product([Int(1), Int(5), UInt(6)], [Int(1), UInt(1), Int(6), UInt(4)]),
        (int32, int32),
        (UInt(64), Int(7)),
        (Int(4), Int(40)),
        (UInt(3), UInt(6)),
        (Int(100), UInt(70)),
    ],
    ids=str,
)
def test_division(operands):
    pairs = [(a, b) for a, b in itertools.product(*(integers(dtype, 60) for dtype in operands)) if b]
    got = run_raw(["a / b", "a // b", "a % b"], operands, Int(128), *zip(*pairs, strict=True))
    assert got[0] == [abs(a) // abs(b) * (1 if (a < 0) == (b < 0) else -1) for a, b in pairs]
    assert got[1] == [a // b for a, b in pairs]
    assert got[2] == [a % b for a, b in pairs]


@pytest.mark.parametrize("result", FORMATS, ids=str)
@pytest.mark.parametrize("source", [UInt(1), Int(1), Int(6), int32, UInt(64), Int(200)], ids=str)
def test_integer_to_float(source, result):
    values = integers(source, 1000)
    assert run_raw(["a"], [source], result, values) == [[semantics.convert(v, result) for v in values]]


def check_float_to_integer(source, result, modes):
    rng = np.random.default_rng(0)
    halves = [end + step / 4 for end in (result.lo, 0, result.hi) for step in range(-8, 9)]
    scaled = np.ldexp(rng.uniform(-1, 1, 100), rng.integers(result.bits + 2, size=100))
    near = np.concatenate([halves, scaled]).astype(NUMPY[source])
    values = np.concatenate([edges(source), random_floats(source, 100, rng), near])
    expressions = [
        f"allo.cast(a, R, round={rounding!r}, overflow={overflow!r})" for rounding, overflow in modes
    ]
    rows = run_raw(expressions, [source], result, values.view(f"u{values.itemsize}").tolist())
    for got, mode in zip(rows, modes, strict=True):
        assert got == [semantics.convert(float(value), result, *mode) for value in values], mode


@pytest.mark.parametrize("source", FORMATS, ids=str)
@pytest.mark.parametrize("result", [UInt(1), Int(1), Int(8), int32, UInt(64), Int(200)], ids=str)
def test_float_to_integer(source, result):
    check_float_to_integer(source, result, [("zero", "saturate")])


@pytest.mark.parametrize(
    ("source", "result"),
    [(float32, Int(6)), (float16, UInt(17)), (bfloat16, Int(1)), (float64, UInt(3))],
    ids=str,
)
def test_float_to_integer_in_every_mode(source, result):
    overflows = [mode for mode in get_args(Overflow) if mode != "wrap"]
    modes = list(zip(get_args(Rounding), itertools.cycle(overflows)))
    check_float_to_integer(source, result, [*modes, ("zero", "zero"), ("zero", "symmetric")])


@pytest.mark.sweep
@pytest.mark.parametrize(("target", "count"), [("llvm", 10**7), ("verilog", 10**6)])
class TestAgainstNumPy:
    @staticmethod
    def int32s(count, seed):
        rng = np.random.default_rng(seed)
        return rng.integers(int32.lo, int32.hi + 1, count, np.int32) >> rng.integers(
            32, size=count, dtype=np.int32
        )

    def test_division(self, target, count):
        a, b = self.int32s(count, 0), self.int32s(count, 1)
        b[b == 0] = 1
        got = compiled(["a / b", "a // b", "a % b"], [int32, int32], int64, target)(a, b)
        a = a.astype(np.int64)
        np.testing.assert_array_equal(got, [(a - np.fmod(a, b)) // b, a // b, a % b])

    @pytest.mark.parametrize("dtype", [float16, float32, float64], ids=str)
    def test_conversions(self, dtype, target, count):
        whole, real = self.int32s(count, 0), single_operands(dtype, count)
        (got,) = compiled(["a"], [int32], dtype, target)(whole)
        assert_same_floats(got, whole.astype(NUMPY[dtype]), "from int32", whole)
        (got,) = compiled(["a"], [dtype], int32, target)(real)
        want = np.nan_to_num(real.astype(np.float64)).clip(int32.lo, int32.hi).astype(np.int32)
        assert_none(got != want, "to int32", real, got)
