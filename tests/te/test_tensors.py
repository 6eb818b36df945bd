"""Computes and reductions against NumPy, in the interpreter."""

import numpy as np
from numpy.testing import assert_allclose, assert_array_equal

from allo_like import te
from tests.te.support import argmax, evaluate, interpreted, matmul, random


def test_what_a_tensor_tells():
    n = te.var("n")
    A, B, C = matmul(n, 4, 8)
    assert (C.shape, C.dtype, C.name, C.ndim) == ((n, 4), "float32", "C", 2)
    assert A.shape[0] == C.shape[0]
    assert [axis.name for axis in (*C.op.axis, *C.op.reduce_axis)] == ["m", "n", "k"]
    assert C.op.reduce_axis[0].dom == (0, 8)
    assert C.op.input_tensors == [A, B]
    assert C.op.output(0) is C


def test_loops_take_the_names_of_the_parameters():
    A = te.placeholder((2, 3, 4))
    assert [a.name for a in te.compute(A.shape, lambda *i: A[i]).op.axis] == ["i0", "i1", "i2"]
    assert [a.name for a in te.compute(A.shape, lambda b, *i: A(b, *i)).op.axis] == ["b", "i1", "i2"]
    assert [a.name for a in te.compute(2, lambda row, scale=2: row * scale).op.axis] == ["row"]


def test_integer_product_wraps():
    A, B, C = matmul(3, 4, 5, "int32")
    a, b = random((3, 5), "int32"), random((5, 4), "int32", seed=1)
    assert_array_equal(evaluate(C, {A: a, B: b}), a @ b, strict=True)


def test_several_axes_and_a_tensor_of_no_dimensions():
    A = te.placeholder((4, 6))
    r, c = te.reduce_axis((1, 4)), te.reduce_axis((2, 5))
    peak = te.compute((), lambda: te.max(A[r, c], axis=[r, c]))
    least = te.compute((4,), lambda i: te.min(A[i, c], c))
    scaled = te.compute((4,), lambda i: te.if_then_else(peak == 0, 0, least[i] / peak + peak[()]))
    a = random((4, 6))
    top = a[1:, 2:5].max()
    assert_array_equal(evaluate(scaled, {A: a}), a[:, 2:5].min(1) / top + top)


def test_where_and_init():
    A, bias = te.placeholder((4, 4), "int16"), te.placeholder((4,), "int16")
    k = te.reduce_axis((0, 4))
    B = te.compute((4,), lambda i: te.sum(A[i, k], axis=k, where=k < i, init=bias[i]))
    a, b = random((4, 4), "int16"), random(4, "int16", seed=1)
    assert_array_equal(evaluate(B, {A: a, bias: b}), np.tril(a, -1).sum(1, dtype="int16") + b)


def test_a_range_may_depend_on_axes_and_on_data():
    starts, columns = te.placeholder((4,), "int32"), te.placeholder((5,), "int32")
    x = te.placeholder((3,))

    def row(i):
        k = te.reduce_axis((starts[i], starts[i + 1]))
        return te.sum(x[columns[k]], axis=k)

    inputs = {
        starts: np.array([0, 2, 2, 5], "int32"),
        columns: np.array([2, 0, 1, 1, 2], "int32"),
        x: np.array([1, 10, 100], "float32"),
    }
    assert_array_equal(evaluate(te.compute((3,), row), inputs), [101, 0, 120])


def test_own_reducer():
    product = te.comm_reducer(lambda x, y: x * y, lambda t: te.const(1, dtype=t), name="product")
    A, k = te.placeholder((3, 5)), te.reduce_axis((0, 5))
    a = random((3, 5))
    assert_allclose(evaluate(te.compute((3,), lambda i: product(A[i, k], axis=k)), {A: a}), a.prod(1), 1e-6)


def test_argmax():
    A, k = te.placeholder((4, 9)), te.reduce_axis((0, 9))
    a = random((4, 9))
    at, peak = evaluate(te.compute((4,), lambda i: argmax((k.var, A[i, k]), axis=k)), {A: a})
    assert_array_equal(at, a.argmax(1))
    assert_array_equal(peak, a.max(1))
    only = te.compute((4,), lambda i: argmax((k, A[i, k]), axis=k)[0])
    assert_array_equal(evaluate(only, {A: a}), a.argmax(1))


def test_a_tuple_of_totals_is_updated_at_once():
    times = te.comm_reducer(
        lambda x, y: (x[0] * y[0] - x[1] * y[1], x[0] * y[1] + x[1] * y[0]), lambda *types: (1, 0)
    )
    A, k = te.placeholder((3, 2), "int32"), te.reduce_axis((0, 3))
    product = te.compute((), lambda: times((A[k, 0], A[k, 1]), axis=k))
    real, imaginary = evaluate(product, {A: np.array([[1, 2], [3, -1], [2, 5]], "int32")})
    assert complex(real, imaginary) == (1 + 2j) * (3 - 1j) * (2 + 5j)


def test_tuple_outputs():
    A = te.placeholder((5,), "int32")
    B0, B1 = te.compute((5,), lambda i: (A[i] + 2, A[i] * 0.5), name="B")
    assert (B0.name, B1.name, B1.dtype, B0.op) == ("B_v0", "B_v1", "float32", B1.op)
    a = np.arange(5, dtype="int32")
    assert_array_equal(evaluate(te.compute((5,), lambda i: B0[i] - B1[i]), {A: a}), a / 2 + 2)


def test_default_names_do_not_collide():
    A, r, s = te.placeholder((3, 3), "int32"), te.reduce_axis((0, 3)), te.reduce_axis((0, 3))
    B = te.compute((3,), lambda i: te.sum(A[r, s] * i, axis=(r, s)))
    C = te.compute((3,), lambda i: te.max(B[r] - i, axis=r))
    loops = te.create_schedule(C.op).customize([A, C]).get_loops()
    assert {band: list(members.loops) for band, members in loops} == {
        "compute_1": ["i", "rv", "rv_1"],
        "compute": ["i", "rv"],
    }
    assert_array_equal(evaluate(C, {A: np.ones((3, 3), "int32")}), [18, 17, 16])


def test_a_variable_may_be_a_scalar_argument():
    alpha, A = te.var("alpha", "float32"), te.placeholder((4,))
    B = te.compute((4,), lambda i: alpha * A[i])
    a, b = random(4), np.zeros(4, "float32")
    interpreted(te.create_schedule(B.op), [B, alpha, A])(b, 1.5, a)
    assert_array_equal(b, a * 1.5)
