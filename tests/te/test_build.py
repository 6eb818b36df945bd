"""Sizes, the ordinary schedule, and every target."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import allo_like as allo
from allo_like import te
from allo_like.runtime.interpreted import InterpretedModule
from tests.te.support import argmax, interpreted, matmul, random


def window_sum():
    n = te.var("n")
    A, k = te.placeholder((n,), "int32", name="A"), te.reduce_axis((0, 3), name="k")
    doubled = te.compute((n,), lambda i: A[i] * 2, name="doubled")
    B = te.compute((n - 2,), lambda i: te.sum(doubled[i + k], axis=k), name="B")
    return te.create_schedule(B.op), [A, B], n


def test_lower_prints_the_loops():
    s, args, n = window_sum()
    symbolic = """\
def window(A: int32[n], B: int32[n - 2]):
    doubled: int32[n]
    for i in range(n, name='doubled'):
        doubled[i] = int32(A[i] * 2)
    for i in range(n - 2, name='B'):
        B[i] = 0
        for k in reduction(3):
            B[i] = int32(B[i] + doubled[i + k])"""
    assert te.lower(s, args, name="window", simple_mode=True) == symbolic
    assert "def default_function(A: int32[8], B: int32[6]):" in te.lower(s, args, sizes={n: 8})
    assert te.lower(s, args, sizes={"n": 8}) == te.lower(s, args, sizes={n: 8})


def test_open_sizes_come_from_each_call():
    s, args, _ = window_sum()
    module = te.build(s, args, target="llvm", name="window")
    for n in (5, 9, 5):
        a, b = np.arange(n, dtype="int32"), np.zeros(n - 2, "int32")
        module(a, B=b)
        assert_array_equal(b, np.convolve(a, [2, 2, 2], "valid"))
    assert list(module.modules) == [(5,), (9,)]
    assert module.function is module.modules[5,].function
    with pytest.raises(allo.SimulationError, match=r"argument B has the shape \(5,\)"):
        module(a, a.copy())
    with pytest.raises(allo.SimulationError, match="window is missing B"):
        module(a)
    with pytest.raises(allo.SimulationError, match=r"argument A has the shape \(1, 5\)"):
        module(a[None], b)
    with pytest.raises(allo.KernelError, match=r"(?s)cannot be empty.*witness: n = 2"):
        module(a[:2], b)


def test_a_size_may_be_an_argument():
    n, step = te.var("n"), te.var("step")
    ramp = te.compute((2 * n,), lambda i: i * step)
    module = te.create_schedule(ramp.op).build([n, step, ramp])
    out = np.zeros(6, "int32")
    for stride in (5, -1):
        module(3, stride, out)
        assert_array_equal(out, np.arange(6) * stride)
    assert len(module.modules) == 1


def test_primitives_apply_to_the_ordinary_schedule():
    A, B, C = matmul(te.var("M"), 6, 5)
    s = te.create_schedule(C.op).customize([A, B, C], name="gemm", sizes={"M": 7})
    assert isinstance(s, allo.Schedule)
    s.split("m", 4)
    s.reorder("k", "n")
    s.buffer_at(s.C, "m.inner")
    s.pipeline(s.get_loops().C.n)
    a, b, c = random((7, 5)), random((5, 6), seed=1), np.ones((7, 6), "float32")
    InterpretedModule(s.design)(a, b, c)
    assert_allclose(c, a @ b, rtol=1e-6)


def classifier():
    """Padding, a convolution, a float stage, a tuple reduction and a tensor of no dimensions."""
    n = te.var("n")
    image, taps = te.placeholder((n, n), "uint8", name="image"), te.placeholder((3, 3), "int8", name="taps")
    padded = te.compute(
        (n + 2, n + 2),
        lambda y, x: te.if_then_else(te.all(y > 0, y <= n, x > 0, x <= n), image[y - 1, x - 1], 0),
        name="padded",
    )
    r, c, k = te.reduce_axis((0, 3), "r"), te.reduce_axis((0, 3), "c"), te.reduce_axis((0, n), "k")
    conv = te.compute((n, n), lambda y, x: te.sum(padded[y + r, x + c] * taps[r, c], axis=[r, c]), "conv")
    at, peak = te.compute((n,), lambda y: argmax((k, conv[y, k]), axis=k), name="best")
    total = te.compute((), lambda: te.sum(peak[k] * 0.25, axis=k), name="total")
    return te.create_schedule([at.op, total.op]), [image, taps, at, total]


@pytest.mark.parametrize("target", ["interpreter", "llvm", "vitis_hls", "verilog"])
def test_every_target_agrees_with_numpy(target, tmp_path):
    s, args = classifier()
    if target == "interpreter":
        module = interpreted(s, args, sizes={"n": 5})
    elif target == "vitis_hls":
        module = s.build(args, target, "csim", tmp_path / "project", name="classify", sizes={"n": 5})
    else:
        module = te.build(s, args, target=target, name="classify")
    image, taps = random((5, 5), "uint8"), random((3, 3), "int8")
    at, total = np.zeros(5, "int32"), np.ones((), "float32")
    module(image, taps, at, total)
    windows = np.lib.stride_tricks.sliding_window_view(np.pad(image, 1).astype("int32"), (3, 3))
    conv = (windows * taps).sum((2, 3))
    assert_array_equal(at, conv.argmax(1))
    assert total == conv.max(1).sum() / 4
    if target == "verilog":
        assert module.cycles > 5 * 5 * 9
