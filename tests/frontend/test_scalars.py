import itertools
import math
import struct
from fractions import Fraction

import numpy as np
import pytest

from allo_like.errors import SimulationError
from allo_like.ir import types, visit
from tests.frontend.support import built, design_of, kernel_text, refusal, run, text_of

INTEGERS = ["int1", "uint1", "int8", "uint8", "int32", "uint32", "uint64", "index", "int128"]
EXACT = [
    *(f"a {op} b" for op in ["+", "-", "*", "&", "|", "^", "<", "<=", "==", "!=", "and", "or"]),
    "a // b if b else 7",
    "a % b if b else 7",
    "-a - abs(b)",
    "min(a, b, 3) + max(a, b)",
    "(a << 9) + (b >> 2)",
    "a ** 3 - b ** 0",
    "a * 0xFFFFFFFF ^ b | 0x80000000",
    "-5 < a <= b",
    "a if a > b else b",
    "not a or b in (1, 255)",
]


def edges(name):
    dtype = getattr(types, name)
    return sorted({v for v in (dtype.lo, -1, 0, 1, 5, dtype.hi) if dtype.lo <= v <= dtype.hi})


@pytest.mark.parametrize("expression", EXACT)
def test_integer_expressions_have_pythons_value(expression):
    code = compile(expression, "<expression>", "eval")
    for left, right in itertools.product(INTEGERS, repeat=2):
        f = built(kernel_text(f"(a: {left}, b: {right}) -> int512", f"return {expression}"))
        for a, b in itertools.product(edges(left), edges(right)):
            assert f(a, b) == eval(code, {"a": a, "b": b}), (left, right, a, b)


@pytest.mark.parametrize(
    ("signature", "body", "args", "expected"),
    [
        ("(a: int8, b: int8) -> int8", "return a * b", (100, 3), 44),
        ("() -> uint8", "return 300", (), 44),
        ("(a: int32, b: int32) -> int32", "return a / b", (-7, 2), -3),
        ("() -> int32", "return -7 / 2", (), -3),
        ("() -> float32", "return 8 / 2", (), 4.0),
        ("(a: int32) -> float32", "return float(a) / 2 + int(a / 2)", (7,), 6.5),
        ("(a: uint8) -> int32", "return ~a", (1,), 254),
        ("(a: int8) -> int32", "return ~a", (1,), -2),
        ("(a: uint8, n: int8) -> int128", "return a << n", (255, 60), 15 << 60),
        ("(a: int512, n: int8) -> int512", "return a >> n", (1 << 400, -1), 0),
        ("(n: uint8) -> uint256", "return 2 ** n", (200,), 2**200),
        ("(a: float32) -> int8", "return a", (-3.9,), -3),
        ("(a: float32) -> int8", "return a", (1e9,), 127),
        ("(a: float32) -> int8", "return a", (math.nan,), 0),
        ("(a: int32) -> bool", "return a == 16777217.0", (16777216,), 0),
        ("(a: int32) -> bool", "return 2.5 > a", (2,), 1),
        ("(a: int32) -> bool", "return bool(a)", (2,), 1),
        ("(a: int, b: float) -> float", "return a + b", (2, 0.5), 2.5),
        ("(a: float64) -> float64", "return a * 0.1", (3.0,), 3.0 * 0.1),
        ("(a: int32) -> float64", "return a * 0.1 + 1.0 / a", (3,), 3 * 0.1 + 1.0 / 3),
        ("(a: bool) -> float64", "return 0.1 if a else 0.2", (1,), 0.1),
        ("(a: float32) -> float64", "return a * 0.1", (3.0,), float(np.float32(3) * np.float32(0.1))),
        ("(a: float16, b: float64) -> float64", "return a + b", (1.0, 1e-9), 1 + 1e-9),
        ("(a: float32) -> float32", "return a ** 2 + abs(-a) + allo.sqrt(a)", (4.0,), 22.0),
        ("(a: float32) -> float32", "return a % 2 + a // 2", (-3.5,), -1.5),
        ("() -> float64", "return allo.exp(1) + float('inf') ** -1", (), math.e),
        ("(a: int32) -> int64", "x = 3000000000\nx += a\nreturn x * 2", (2000000000,), 10**10),
        ("(a: int8, b: int8) -> int32", "x = a + b\nx += 200\nreturn x", (100, 0), 300 - 512),
        ("(a: Fixed(8, 4), b: UFixed(6, 5)) -> float64", "return a * b - b", (-1.5, 0.25), -0.625),
        ("(a: Fixed(8, 4), b: Fixed(8, 2)) -> Fixed(16, 8)", "return a / b", (-1.0, 3.0), -86 / 256),
        ("(a: Fixed(8, 4)) -> Fixed(16, 8)", "return 1 / a + a / 3", (3.0,), 341 / 256),
        ("(a: Fixed(8, 7)) -> Fixed(16, 8)", "return a * 2.5 + 100.0", (0.5,), 101.25),
        ("(a: Fixed(8, 4)) -> Fixed(16, 12)", "return a * 0.1", (1.0,), 409 / 4096),
        ("(a: Fixed(8, 4)) -> Fixed(16, 4)", "return a % 2 + a // 2", (-3.5,), -1.5),
        ("(a: Fixed(8, 4)) -> Fixed(16, 8)", "return (a >> 4) + (a << 2)", (-2.5,), -3 / 16 + 6),
        ("(a: Fixed(8, 4), n: int8) -> float32", "return max(a, n) if a > 0.1 else -a", (0.0625, 9), -0.0625),
        ("(a: Fixed(8, 4)) -> int32", "return a", (-1.5,), -2),
        ("(a: float32) -> Fixed(8, 1)", "return a", (-1.75,), -1.5),
        ("(a: int32) -> Fixed(8, 4)", "return a", (9,), -7.0),
        ("(a: int32) -> Fixed(8, 4, overflow='saturate')", "return a", (9,), 127 / 16),
        ("(a: Fixed(8, 4)) -> Fixed(8, 0, round='even')", "return a", (2.5,), 2.0),
        ("(a: float32) -> int32", "return allo.cast(a, int8, round='half_away')", (-2.5,), -3),
        ("(a: int32) -> int32", "return allo.cast(a, uint8, overflow='saturate')", (-2,), 0),
        ("(a: int8) -> int32", "return a[7] + a[4:8] + a[-1]", (-16,), 17),
        ("(a: int8, i: int8) -> int32", "return a[i] + a[i : i + 4]", (-1, 6), 4),
        ("(a: int8, i: int2) -> int32", "return a[i]", (-1, -1), 0),
        ("(a: int8) -> int32", "a[7] = 1\na[0:2] += 5\nreturn a", (3,), -128),
        ("(a: uint16, i: int8) -> int32", "a[i : i + 8][4:8] = -1\nreturn a", (0, 4), 0xF00),
        ("(A: uint8[2]) -> int32", "A[1][2:6] = 0\nreturn A[1]", ([0, 255],), 0b11000011),
        ("(a: uint8) -> int32", "return a.reverse + a[0:4].reverse()", (1,), 136),
        ("(a: float32) -> uint32", "return a.bitcast()", (1.0,), 0x3F800000),
        ("(a: uint32) -> float32", "return (a ^ 0x80000000 | 0).bitcast()", (0x3F800000,), -1.0),
        ("(a: uint16) -> bfloat16", "return a.bitcast(bfloat16)", (0x3F80,), 1.0),
    ],
)
def test_scalar_rules(signature, body, args, expected):
    assert run(kernel_text(signature, body), *args) == expected


FIXED = ["Fixed(8, 4)", "UFixed(5, 7)", "Fixed(4, -2)", "Fixed(1, 0)", "uint8", "int8", "index"]


@pytest.mark.parametrize(
    "expression",
    [
        "a + b",
        "a - b",
        "a * b * 0.75",
        "-a - abs(b)",
        "min(a, b)",
        "a if a <= b else b",
        "a % b + a // b",
        "a / b",
    ],
)
def test_fixed_point_expressions_are_exact(expression):
    for left, right in itertools.product(FIXED, repeat=2):
        if "Fixed" not in left + right:
            continue
        f = built(kernel_text(f"(a: {left}, b: {right}) -> int256", f"return ({expression}) * 2**40"))
        dtypes = [eval(name, vars(types)) for name in (left, right)]
        values = [[raw * Fraction(2) ** -t.fracs for raw in (t.lo, t.hi // 3, t.hi)] for t in dtypes]
        for a, b in itertools.product(values[0], filter(None, values[1])):
            exact = eval(expression.replace("0.75", "3 / 4"), {"a": a, "b": b})
            got = Fraction(f(a, b), 2**40)
            if expression == "a / b":
                assert 0 <= abs(exact) - abs(got) < 1 and exact * got >= 0, (left, right, a, b)
            else:
                assert got == exact, (left, right, a, b)


def test_bit_slice_of_varying_width_warns():
    source = kernel_text("(a: uint16, n: int8) -> int32", "a[4:n] = 0\nreturn a + a[0:n]")
    with pytest.warns(UserWarning, match="not constant"):
        assert run(source, 0xFFFF, 8) == 0xFF0F + 0x0F


def test_struct_fields_are_packed_from_the_low_bits():
    source = """
    Point = Struct({"x": int8, "y": float32})
    def f(a: int8) -> (Point, float32):
        P: Point[2]
        P[1] = {"y": 1.5, "x": a} if a else P[0]
        return P[1], P[1]["x"] * P[1]["y"]
    """
    packed = int.from_bytes(struct.pack("<bf", -2, 1.5), "little")
    assert run(source, -2) == (packed, -3.0)


@pytest.mark.parametrize(
    "body",
    [
        "return a / 2",
        "return a / 2 * 0.5",
        "q = a / 2\nreturn q + 1",
        "return 1 / 3",
        "return allo.sqrt(a / 2)",
    ],
)
def test_truncated_quotient_cannot_become_a_float(body):
    assert "float(a) / b" in refusal(kernel_text("(a: int32) -> float32", body)).remedy


def test_division_by_zero_names_its_line():
    with pytest.raises(SimulationError, match=r"division by zero\n.*:2:12"):
        run(kernel_text("(a: int32) -> int32", "return 1 // a"), 0)


def test_fixed_point_with_float_constants_needs_no_float():
    assert "float" not in text_of(
        kernel_text("(a: Fixed(8, 4)) -> Fixed(8, 4)", "return a * 0.3 if a < 0.7 else 1.0")
    )


def test_types_of_unannotated_variables():
    source = """
    def f(A: int8[1], B: uint8[1]):
        s, p, c, n, z = A[0] + B[0], A[0] * B[0], A[0] < B[0], -B[0], 0
        for i in range(4):
            k = i + 1
            k += 1
            z += 1
    """
    design = design_of(source)
    declared = {b.name: str(b.dtype) for b in visit.declared_in(design.top.body)}
    assert declared == {"s": "int10", "p": "int16", "c": "uint1", "n": "int9", "z": "int32", "k": "index"}


def test_a_sum_of_many_terms():
    assert run(kernel_text("(a: int8) -> int32", "return " + " + ".join(["a"] * 150)), 2) == 300
