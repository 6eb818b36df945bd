"""Every operator and cast gives the interpreter's bits."""

import random

import ml_dtypes
import numpy as np
import pytest

from allo_like.ir import build
from allo_like.ir.ops import COMPARISONS, DIVISIONS, Op
from allo_like.ir.scalars import BOOL, INDEX, Fixed, Int, UFixed, UInt, integer, raw_type
from allo_like.ir.types import bfloat16, float16
from hls_backends.cpu import LLVMModule
from tests.cpu.support import FORMATS, MODES, assert_tabulates_as_interpreter, tabulated

BINARY = [
    Op.ADD,
    Op.SUB,
    Op.MUL,
    Op.MIN,
    Op.MAX,
    Op.AND,
    Op.OR,
    Op.XOR,
    Op.DIV,
    Op.FLOORDIV,
    Op.MOD,
    Op.SHL,
    Op.SHR,
]
BINARY += sorted(COMPARISONS, key=str)
WIDTHS = [1, 2, 5, 8, 9, 16, 31, 32, 33, 63, 64, 65, 128, 130]


def agrees(dtypes, expressions, count=60, seed=0):
    assert_tabulates_as_interpreter(LLVMModule, dtypes, expressions, count, seed)


def binary(op, a, b):
    if op in (Op.SHL, Op.SHR):
        return build.operation(op, (a, build.exact(Op.ABS, b)), a.dtype)
    if op in DIVISIONS:
        return build.select(build.exact(Op.NE, b, 0), build.exact(op, a, b), build.as_expr(0))
    return build.exact(op, a, b)


def unary(a):
    flipped = integer(a.dtype.bits, not a.dtype.signed)
    return [
        build.exact(Op.NEG, a),
        build.exact(Op.ABS, a),
        build.operation(Op.REVERSE, (a,), a.dtype),
        build.operation(Op.BITCAST, (a,), flipped),
    ]


@pytest.mark.parametrize(
    "types",
    [
        (Int(8), Int(8)),
        (Int(32), Int(32)),
        (Int(64), Int(64)),
        (UInt(64), Int(7)),
        (UInt(32), UInt(32)),
        (Int(1), BOOL),
        (Int(128), UInt(65)),
        (UInt(130), Int(190)),
    ],
    ids=str,
)
def test_integer_operators(types):
    def expressions(a, b):
        by_constants = [build.exact(op, a, by) for op in (Op.DIV, Op.FLOORDIV, Op.MOD) for by in (8, -3)]
        return [*(binary(op, a, b) for op in BINARY), *unary(a), *by_constants]

    agrees(types, expressions)


def random_type(rng):
    return INDEX if rng.random() < 0.1 else integer(rng.choice(WIDTHS), rng.random() < 0.5)


def random_expression(rng, leaves, depth):
    if not depth:
        constant = rng.choice([0, 1, -1, 3, 16, 255, -128, 2**31, 2**64 - 1])
        return rng.choice(leaves) if rng.random() < 0.8 else build.as_expr(constant)
    a, b, kind = (
        random_expression(rng, leaves, depth - 1),
        random_expression(rng, leaves, rng.randrange(depth)),
        rng.random(),
    )
    if kind < 0.2:
        return build.cast(a, random_type(rng), *(rng.choice(MODES) if kind < 0.08 else ()))
    if kind < 0.3:
        return rng.choice(unary(a))
    if kind < 0.4:
        return build.select(build.exact(Op.LT, a, rng.choice(leaves)), a, b)
    return binary(rng.choice(BINARY), a, b)


@pytest.mark.parametrize(
    "seed", [*range(6), *(pytest.param(n, marks=pytest.mark.sweep) for n in range(6, 150))]
)
def test_random_integer_expressions(seed):
    rng = random.Random(seed)

    def expressions(*leaves):
        return [build.cast(random_expression(rng, leaves, 3), random_type(rng)) for _ in range(20)]

    agrees([random_type(rng), random_type(rng)], expressions, seed=seed)


def test_a_vector_of_sign_bits_with_several_uses():
    """With AVX-512, LLVM 22 gets one lane in four of this loop wrong."""

    def expressions(a, b):
        exceeds = build.exact(Op.GT, build.exact(Op.NE, 255, b), build.exact(Op.FLOORDIV, b, -1))
        first = build.exact(Op.SUB, build.exact(Op.MIN, build.exact(Op.ADD, a, b), b), exceeds)
        least = build.exact(Op.MIN, a, b)
        second = build.select(build.exact(Op.LT, least, b), least, build.as_expr(1))
        return [build.cast(first, UInt(64)), build.cast(second, UInt(65))]

    agrees([UInt(9), INDEX], expressions)


@pytest.mark.parametrize("dtype", FORMATS, ids=str)
def test_float_operators(dtype):
    def expressions(a, b):
        product = build.operation(Op.MUL, (a, b), dtype)
        return [
            *(build.operation(op, (a, b), dtype) for op in (Op.ADD, Op.SUB, Op.DIV, Op.MIN, Op.MAX)),
            *(build.operation(op, (a, b), BOOL) for op in sorted(COMPARISONS, key=str)),
            *(build.operation(op, (a,), dtype) for op in (Op.NEG, Op.ABS, Op.SQRT)),
            build.operation(Op.BITCAST, (a,), raw_type(dtype)),
            # A fused multiply-add would give the product's rounding error here, and not zero.
            build.operation(Op.SUB, (product, build.operation(Op.MUL, (b, a), dtype)), dtype),
            build.operation(Op.ADD, (product, a), dtype),
        ]

    agrees([dtype, dtype], expressions, count=300)


@pytest.mark.parametrize("source", FORMATS, ids=str)
def test_casts_from_floats(source):
    integers = [
        BOOL,
        Int(1),
        Int(5),
        UInt(8),
        Int(32),
        UInt(32),
        Int(64),
        UInt(64),
        Int(65),
        UInt(128),
        Int(200),
    ]
    fixed = [Fixed(16, 8), UFixed(70, 40), Fixed(12, 150), Fixed(8, -20)]

    def expressions(x):
        modes = [("even", "saturate"), ("floor", "zero"), ("half_away", "symmetric")]
        plain = [build.cast(x, target, "zero") for target in (*FORMATS, *integers)]
        return plain + [build.cast(x, target, *mode) for target in fixed for mode in modes]

    agrees([source], expressions, count=400)


@pytest.mark.parametrize(
    "source",
    [
        BOOL,
        Int(8),
        UInt(32),
        Int(64),
        UInt(64),
        Int(128),
        UInt(1030),
        Fixed(32, 16),
        Fixed(70, 160),
        UFixed(60, 1100),
        Fixed(9, -1020),
    ],
    ids=str,
)
def test_casts_to_floats(source):
    agrees([source], lambda x: [build.cast(x, target) for target in FORMATS], count=600)


@pytest.mark.parametrize(("dtype", "numpy_type"), [(float16, np.float16), (bfloat16, ml_dtypes.bfloat16)])
def test_every_half_against_numpy(dtype, numpy_type):
    ops = {Op.ADD: np.add, Op.MUL: np.multiply, Op.DIV: np.divide}
    module = LLVMModule(
        tabulated([dtype, dtype], lambda a, b: [build.operation(op, (a, b), dtype) for op in ops], 1 << 16)
    )
    bits = np.arange(1 << 16, dtype=np.uint16)
    a, b = bits.view(numpy_type), np.random.default_rng(0).permutation(bits).view(numpy_type)
    with np.errstate(all="ignore"):
        for got, function in zip(module(a, b), ops.values(), strict=True):
            np.testing.assert_array_equal(got.astype(np.float32), function(a, b).astype(np.float32))
