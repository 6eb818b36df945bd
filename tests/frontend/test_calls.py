import dataclasses
import functools
import math
import sys

import numpy as np
import pytest

import allo_like as allo
from allo_like.ir import visit
from allo_like.ir.types import ConstExpr, Int, Stateful, UInt, float32, int8, int32, uint8
from tests.frontend.support import built, design_of, refusal, run


def bump(A: int32[2], by: int32 = 1) -> int32:
    A[0] += by
    return A[0]


def shift(source: int32[3], target: int32[3]):
    for i in range(1, 3):
        target[i] = source[i - 1]


@pytest.mark.parametrize(
    "body",
    [
        "return A[0] + bump(A) * 10 + A[0] * 100",
        "A[0] += bump(A)\nreturn 0",
        "A[bump(A) - 1] = A[0] + 5\nreturn 0",
        "A[A[0]] += bump(A)\nreturn 0",
        "A[A[0]] = bump(A) + 4\nreturn 0",
        "return n and bump(A) or bump(A, by=7)",
        "return bump(A) if n else bump(A, 5)",
        "return 0 <= A[0] < n < bump(A, 9)",
        "return max(A[0] + 3, bump(A))",
        "x, y = A[0], bump(A)\nreturn x * 10 + y",
        "return ((A + 1) + bump(A))[0]",
    ],
)
@pytest.mark.parametrize("n", [0, 1])
def test_calls_keep_pythons_order(body, n):
    source = "def f(A: int32[2], n: int32) -> int32:\n    " + body.replace("\n", "\n    ")
    python = {"int32": int32, "bump": bump}
    exec(source, python)
    got, want = np.zeros(2, int), np.zeros(2, int)
    assert built(source, bump=bump)(got, n) == python["f"](want, n)
    assert got.tolist() == want.tolist()


@pytest.mark.parametrize(
    "arguments",
    [
        "A[0], A[0]",
        "A[n], A[1]",
        "A[n], A[n + 1]",
        "A[:, n], A[1]",
        "A[0, ::-1], A[::-1, 0]",
        "A.T[1], A[0]",
    ],
)
def test_views_are_passed_by_reference_even_if_they_overlap(arguments):
    source = f"def f(A: int32[3, 3], n: int32):\n    shift({arguments})"
    python = {"int32": int32, "shift": shift}
    exec(source, python)
    got, want = (np.arange(9).reshape(3, 3) for _ in range(2))
    built(source, shift=shift)(got, 1)
    python["f"](want, 1)
    assert got.tolist() == want.tolist()
    assert list(design_of(source, shift=shift).functions) == ["shift", "f"]


def test_an_overlap_reaches_through_calls_and_shares_state():
    def count(a: int32[3], b: int32[3]) -> int32:
        calls: int32 @ Stateful = 0
        calls += 1
        shift(a, b)
        return calls

    def f(A: int32[3], B: int32[3]) -> int32:
        count(A, B)
        return count(A, A)

    A = np.array([1, 2, 3])
    assert run(f, A, [0, 0, 0]) == 2
    assert A.tolist() == [1, 1, 1]


def test_named_results_are_not_copied():
    def twice(A: int32[2]) -> (int32[2], int32):
        return A * 2, A[0]

    def f(A: int32[2]) -> int32[2]:
        B, first = twice(A)
        C, _ = twice(B)
        A[0] = first
        return C

    top = design_of(f).top
    assert [buffer.name for buffer in (*visit.declared_in(top.body), *top.results)] == [
        "B",
        "first",
        "_",
        "C",
    ]
    assert not visit.loops_in(top.body)


def test_arguments_are_converted():
    def first(A: int32[2], x: uint8) -> int32:
        return A[0] + x

    def f(A: int8[2]) -> int32:
        return first(x=257, A=A) + first([10, 0], 0)

    assert run(f, [-3, 0]) == 8


@allo.generic("T", N=int32)
def total(A: "T[N]") -> "T":  # noqa: F821
    s: T = 0  # noqa: F821
    for i in range(N):  # noqa: F821
        s += A[i]
    return s


TEMPLATES = """
@allo.generic("T")
def inner(x: T) -> T:
    calls: T @ Stateful = 0
    calls += x
    return calls

@allo.generic("T")
def outer(x: T) -> T:
    return inner(x)

def f() -> (int32, int32, int32, int32):
    return outer[int8](100), outer[int8](100), outer[int32](100), outer[int8, "a"](1)
"""


def test_instances_are_named_and_have_their_own_state():
    assert sorted(design_of(TEMPLATES).functions) == [
        "f",
        "inner",
        "inner_1",
        "inner_a",
        "outer",
        "outer_1",
        "outer_a",
    ]
    assert run(TEMPLATES) == (100, -56, 100, 1)


def test_a_template_is_instantiated_or_run_as_python():
    assert built(total, int8, 2)([100, 100]) == -56
    assert run(total[float32, 2], [0.5, 1]) == total[float32, 2]([0.5, 1]) == 1.5
    assert "must be like int32" in refusal(total, int8, 2.5).cause
    assert "takes 2 template arguments" in refusal(total).cause


def test_type_parameters_need_python_3_12():
    source = "def f[T: (int32, float32), N: uint8](A: T[N]) -> T:\n    return A[N - 1]"
    if sys.version_info >= (3, 12):
        assert built(source, int8, 2)([1, 2]) == 2
        assert "must be like" in refusal(source, int8, -2).cause
    else:
        assert "not valid Python" in refusal(source, int8, 2).cause


def test_a_template_may_recurse_on_other_arguments():
    source = """
    @allo.generic("W")
    def ones(x: UInt(W)) -> int32:
        with allo.meta_if(W == 1):
            return x
        with allo.meta_else():
            return ones[W // 2](x[0 : W // 2]) + ones[W - W // 2](x[W // 2 : W])
    """
    assert built(source, 11)(0b10110000111) == 6


def test_meta_blocks_and_constant_expressions():
    @dataclasses.dataclass
    class Config:
        lanes: int

        def width(self, lane: int) -> int:
            return lane.bit_length() + 2

    config = Config(4)

    def f(A: int32[config.lanes]):
        half: ConstExpr[int32] = sum(1 for _ in range(len(A))) / 2
        with allo.meta_for(config.lanes) as i:
            with allo.meta_if(i < half):
                x: UInt(config.width(i)) = -1
                A[i] = x
            A[i] += math.ceil(i / 2) * 100
            with allo.meta_elif(A.dtype == Int(32) and i == half):
                A[i] += config.width(i)
            with allo.meta_else():
                A[i] = -A[i]

    A = np.zeros(4, int)
    run(f, A)
    assert A.tolist() == [3, 107, 104, -200]


def test_a_variable_may_share_its_name_with_a_function():
    assert run("def f(x: int32) -> int32:\n    max: int32 = 3\n    max = max(max, x)\n    return max", 5) == 5


def test_nested_functions_see_constants():
    def f(x: int32) -> int32:
        scale: ConstExpr[int32] = 3

        def times(y: int32) -> int32:
            return y * scale

        return times(times(x))

    assert run(f, 2) == 18


def test_decorated_python_and_numpy_run_at_compile_time():
    weights = np.array([1, 2, 3])

    @functools.cache
    def square(n):
        return n * n

    def scaled(x: np.int16) -> int32:
        return x * np.sum(weights) + square(4) + np.dot(weights, weights)

    assert run(scaled, 100) == 600 + 16 + 14
    assert design_of(scaled).top.params[0].dtype == Int(16)


def test_a_template_in_plain_python_keeps_its_keyword_defaults():
    @allo.generic("N")
    def step(x: int32, *, by: int32 = 2) -> int32:
        return x + by * N  # noqa: F821

    assert step[10](1) == 21


def test_a_comprehension_over_constants_may_have_run_time_items():
    k = 100

    def combine(A: int32[2], B: int32[4]) -> int32[5]:
        return [
            sum(B[k] * weight for k, weight in enumerate((1, 10, 0, 1000)) if weight),
            max(B[i] - B[j] for i in range(4) for j in range(i)),
            sum([A[0] * 10 + bump(A) for _ in range(3)], start=B[0]),
            sum(range(5)) + min([B[k] for k in (2,)]),
            k,
        ]

    B = [3, 1, 4, 9]
    assert run(combine, np.array([1, 0]), B) == combine([1, 0], B) == [9013, 8, 72, 14, 100]


def test_a_compiled_kernel_takes_template_arguments_and_defaults():
    @allo.kernel
    @allo.generic("N")
    def last(A: "int32[N]", by: int32 = 10) -> int32:  # noqa: F821
        return A[N - 1] * by  # noqa: F821

    assert (last[3]([1, 2, 3]), last[2]([4, 5], by=2), last[2]([4, 5], 3)) == (30, 10, 15)
    assert last[3] is last[3] and design_of(last[3]).top.params[0].shape == (3,)
