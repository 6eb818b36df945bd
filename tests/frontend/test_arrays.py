# A kernel declares a variable by annotating it, which a Python linter cannot know.
# ruff: noqa: F821
import numpy as np
import pytest

import allo_like as allo
from allo_like.errors import SimulationError
from allo_like.ir import visit
from allo_like.ir.symbols import Lifetime
from allo_like.ir.types import Stateful, float32, float64, int8, int32
from tests.frontend.support import built, design_of, kernel_text, run


@pytest.mark.parametrize(
    "body",
    [
        "A[1:] = A[:-1]",
        "A[:-1] = A[1:]",
        "A[:] = A.T",
        "A[:] = A[::-1, ::-1] + A",
        "A[:] = A - A[0]",
        "A[:] = A * A[1, 1]",
        "A[1:3, ::2] = A[2, 2] + 1",
        "A[0] = A[3:]",
        "A[:, 1] = A[2]",
        "A[n][1] = A[-1][-2]",
        "A[n : n + 2, 0] = v[1:3]",
        "A[A[0, 0]] = v + 1",
        "A += v",
        "A[n] -= A[:, n] * 2",
        "A[:] = A @ A",
        "v[:] = A @ v + v @ A\nA[0, 0] = v @ v",
        "A[:] = (A + v)[::-1].T",
        "A[:] = -A if n else ~A",
        "row = A[n]\nn = 0\nrow[1:][1] = 77",
        "B = A.copy()\nB[0] = 5\nA[1] = B[0] + A[0]",
        "v[:] = [v[3], v[2], n, 7]",
        "A[0] = [9, 8, 7, 6]",
        "v[0] = len(A) + A.shape[1] + len(A[1:]) + A.ndim",
    ],
)
def test_statements_do_what_numpy_does(body):
    source = kernel_text("(A: int32[4, 4], v: int32[4], n: int32)", body)
    python = {"int32": int32}
    exec(source, python)
    got, want = ([np.arange(16).reshape(4, 4), np.array([3, 1, 4, 2])] for _ in range(2))
    run(source, *got, 1)
    python["f"](*want, 1)
    np.testing.assert_equal(got, want)


@pytest.mark.parametrize(
    ("expression", "shapes"),
    [
        ("allo.add(allo.sub(a, b), allo.div(allo.mul(a, 2), b + 9))", [(2, 3), (3,)]),
        ("allo.exp(a) + allo.log(allo.abs(a)) + allo.relu(allo.copy(a))", [(2, 3)]),
        ("allo.gelu(a)", [(5,)]),
        ("allo.tril(a)", [(2, 3, 4)]),
        ("allo.softmax(a * 30)", [(2, 2, 3)]),
        ("allo.softmax(a, name='soft')", [(3,)]),
        ("allo.layernorm(a, b, c, eps=1e-3)", [(2, 4), (4,), (4,)]),
        ("allo.matmul(a + 1, b.T)", [(2, 3), (4, 3)]),
        ("allo.matmul(a, b)", [(2, 1, 2, 3), (1, 2, 3, 2)]),
        ("allo.bmm(a, b)", [(2, 2, 3), (2, 3, 4)]),
        ("allo.linear(a, b, c)", [(2, 2, 3), (4, 3), (4,)]),
        ("allo.linear(a, b)", [(2, 3), (4, 3)]),
        ("allo.transpose(a, (1, 2, 0))", [(2, 3, 4)]),
        ("allo.view(a, (4, -1))", [(2, 3, 4)]),
        ("allo.concat(a, b, axis=-1)", [(2, 3), (2, 1)]),
        ("allo.ones((2, 3), dtype=float) + allo.zeros(3, dtype=int) + a", [(2, 1)]),
        ("allo.log_softmax(a * 30) + allo.sigmoid(a)", [(2, 3)]),
        ("allo.batchnorm(a, b, c, c, b * b)", [(2, 3, 2), (3,), (3,)]),
        ("allo.repeat(a, (2, 1, 3))", [(2, 2)]),
        ("allo.attention(a, b, c, causal=True)", [(4, 3, 2), (2, 3, 2), (2, 3, 5)]),
        ("allo.attention(a, b, b, c, scale=2)", [(2, 3), (4, 3), (2, 4)]),
        (
            "allo.conv2d(a, b, bias=c, stride=(2, 1), padding=1, dilation=(1, 2), groups=2)",
            [(1, 4, 4, 5), (4, 2, 2, 2), (4,)],
        ),
        ("allo.maxpool(a - 9, (3, 2), stride=2, padding=1)", [(2, 5, 4)]),
        ("allo.avgpool(a, (2, 2), stride=(1, 2), padding=(1, 0))", [(2, 5, 4)]),
        ("allo.conv2d(a, b)", [(1, 2, 4, 5), (3, 2, 2, 3)]),
        ("allo.maxpool(a - 9, b) + allo.sumpool(a, b)", [(1, 2, 4, 4), (2, 3)]),
    ],
)
def test_operations_match_their_numpy_forms(expression, shapes):
    rng = np.random.default_rng(0)
    inputs = {
        name: rng.normal(size=shape).astype(np.float32) for name, shape in zip("abc", shapes, strict=False)
    }
    want = eval(expression, {"allo": allo, **inputs})
    params = ", ".join(f"{name}: float32{list(value.shape)}" for name, value in inputs.items())
    source = kernel_text(f"({params}) -> float32{list(want.shape)}", f"out = {expression}\nreturn out")
    np.testing.assert_allclose(run(source, *inputs.values()), want, rtol=2e-5, atol=2e-6)


def test_operators_are_exact_and_operations_keep_the_first_type():
    def f(A: int8[1, 1]) -> (int32[1, 1], int32[1, 1], int32[1, 1], int32[1, 1]):
        return A * A, A @ A, allo.mul(A, A), allo.matmul(A, A)

    assert run(f, [[100]]) == ([[10000]], [[10000]], [[16]], [[16]])


def test_a_name_for_a_whole_array_is_a_copy():
    def f(A: int32[2, 2]) -> int32[2, 2]:
        B = A
        row: int32[2] = B[1]
        other = row
        row[0] = 7
        other[1] = 8
        return B

    A = np.zeros((2, 2), int)
    assert run(f, A) == [[0, 0], [7, 0]]
    assert not A.any()


def test_a_subscript_of_a_slice_stays_in_the_slice():
    f = built(kernel_text("(A: int32[8], k: int32) -> int32", "return A[2:4][k] if k < 9 else -1"))
    assert [f(list(range(8)), k) for k in (1, 9)] == [3, -1]
    with pytest.raises(SimulationError, match="out of bounds for an extent of 2"):
        f(list(range(8)), 2)


def test_constant_arrays_are_roms_unless_written():
    weights = np.array([[0.1, 0.2], [0.3, 0.4]])
    squares = [n * n for n in range(4)]

    def f(k: int32) -> (float64, int32[2]):
        W: float64[2] = weights[1]
        counts: int32[2] = [1, 2]
        counts[k] += squares[k + 2]
        return W[k] + weights[0, k], counts

    top = design_of(f).top
    lifetimes = {buffer.name: buffer.lifetime for buffer in visit.declared_in(top.body)}
    assert lifetimes["W"] is Lifetime.CONSTANT
    assert top.results[1].name == "counts"
    kernel = built(f)
    assert kernel(1) == kernel(1) == (0.4 + 0.2, [1, 11])


def test_stateful_data_lasts_from_call_to_call():
    def f(x: int32) -> int32:
        calls: int32 @ Stateful = 10
        window: int32[2] @ Stateful
        calls += 1
        window[0], window[1] = x, window[0]
        return calls + window[1]

    kernel = built(f)
    assert [kernel(100), kernel(200), kernel(300)] == [11, 112, 213]


def test_memory_reaches_the_buffer():
    def f(A: float32[4] @ allo.Memory(resource="uram")) -> float32[4]:
        B: float32[4] @ allo.Memory("BRAM", "ram_2p") = A
        return B

    top = design_of(f).top
    assert top.params[0].memory == allo.Memory("URAM")
    assert top.results[0].memory.storage_type == "RAM_2P"
    with pytest.raises(ValueError, match="Invalid resource"):
        design_of(kernel_text("()", "B: int8[4] @ allo.Memory('DRAM')"))


def test_run_time_length():
    def total(A: int32[...]) -> int32:
        s: int32 = 0
        for i in range(len(A)):
            s += A[i]
        return s + A[-1] * 1000

    def f(A: int32[...], B: int32[2, 3]) -> (int32, int32, int32, int32):
        return total(A), total(B[1]), total(B[:, 0]), total(A[1:3])

    assert run(f, [1, 2, 3, 4], [[1, 2, 3], [4, 5, 6]]) == (4010, 6015, 4005, 3005)
