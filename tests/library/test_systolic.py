"""The templates that Allo's programs import, with their stock schedules."""

import subprocess
import sys

import numpy as np
import pytest

import allo_like as allo
from allo_like.ir.types import float32, int8, int16, int32
from allo_like.library.gemv import int8xint8_mat_vec, schedule_int8xint8_mat_vec
from allo_like.library.systolic import (
    packed_int8xint8_systolic,
    packed_systolic,
    schedule_systolic,
    schedule_systolic_tile,
    systolic,
    systolic_tile,
)
from allo_like.schedule.stages.sizing import streams_of

TARGETS = ["llvm", "verilog", pytest.param("vitis_hls", marks=pytest.mark.system)]


def built(s, target):
    return s.build(target, mode="csim" if target == "vitis_hls" else None)


def operands(M, K, N, seed=0):
    rng = np.random.default_rng(seed)
    A, B = (rng.integers(-128, 128, shape).astype(np.int8) for shape in ((M, K), (K, N)))
    A[0, 0] = B[0, 0] = B[0, 1] = -128
    return A, B, A.astype(np.int32) @ B


def packed(X, axis, P):
    rows = np.ascontiguousarray(np.moveaxis(X, axis, -1))
    return np.ascontiguousarray(np.moveaxis(rows.view(f"<i{P * X.itemsize}"), -1, axis))


def test_a_tile_takes_one_step_a_cycle():
    s = schedule_systolic_tile(allo.customize(systolic_tile, instantiate=[int8, int8, int32, 40, 2, 3]))
    hw = s.build("verilog")
    A, B, expected = operands(2, 40, 3)
    C = np.ones_like(expected)
    hw(A, B, C)
    assert (expected == C).all() and hw.cycles <= 40 + 2 + 3 + 12


@pytest.mark.parametrize("target", TARGETS)
def test_systolic_pads_edge_tiles_and_overwrites(target):
    s = allo.customize(systolic, instantiate=[int8, int8, int32, 5, 6, 7, 2, 3])
    assert list(s.get_loops()["outer_tile"].loops) == ["mi", "ni", "ak", "ai", "bk", "bj", "sj", "si"]
    assert schedule_systolic(s) is s
    module = built(s, target)
    C = np.ones((5, 7), np.int32)
    for seed in range(2):
        A, B, expected = operands(5, 6, 7, seed)
        module(A, B, C)
        assert (expected == C).all()


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize("pairs", [False, True])
def test_packed_products_wrap_to_their_lanes(pairs, target):
    template, types = (packed_int8xint8_systolic, []) if pairs else (packed_systolic, [int8, int8, int16])
    s = schedule_systolic(allo.customize(template, instantiate=[*types, 4, 5, 6, 2, 4, 2]))
    A, B, product = operands(4, 5, 6)
    expected = packed(product.astype(np.int8 if pairs else np.int16), 0, 2)
    C = np.ones_like(expected)
    module = built(s, target)
    module(packed(A, 0, 2), packed(B, 1, 2), C)
    assert (expected == C).all()
    assert s.design.functions["systolic_tile"].params[-1].shape == (2, 2 if pairs else 4)


def test_floats_are_packed_as_their_bits():
    s = allo.customize(packed_systolic, instantiate=[float32, float32, float32, 4, 3, 2, 2, 2, 2])
    A, B, product = (X.astype(np.float32) for X in operands(4, 3, 2))
    C = np.zeros((2, 2), np.int64)
    schedule_systolic(s).build()(packed(A, 0, 2), packed(B, 1, 2), C)
    assert (packed(product, 0, 2) == C).all()


@pytest.mark.parametrize("target", TARGETS)
def test_mat_vec_takes_one_word_a_cycle(target):
    module = built(
        schedule_int8xint8_mat_vec(allo.customize(int8xint8_mat_vec, instantiate=[9, 12, 4])), target
    )
    X, Y, product = operands(12, 9, 2)
    out = np.ones(12, np.int8)
    module(packed(X, 0, 4), Y[:, 0].copy(), out)
    assert (out == product[:, 0].astype(np.int8)).all()
    assert target != "verilog" or module.cycles <= 9 * 12 // 4 + 8


def two_layers(X: int8[4, 3], V: int8[3, 4], W: int8[4, 3]) -> int32[4, 3]:
    hidden: int8[4, 4] = 0
    Y: int32[4, 3] = 0
    systolic[int8, int8, int8, 4, 3, 4, 2, 2, "first"](X, V, hidden)
    systolic[int8, int8, int32, 4, 4, 3, 1, 3, "second"](hidden, W, Y)
    return Y


@pytest.mark.parametrize("target", TARGETS)
def test_compose_applies_the_stock_schedule_to_each_call(target):
    s = allo.customize(two_layers)
    s.compose(systolic, instantiate=[int8, int8, int8, 4, 3, 4, 2, 2], id="first")
    s.compose(systolic, instantiate=[int8, int8, int32, 4, 4, 3, 1, 3], id="second")
    assert {("systolic_tile_first", "A_fifo"), ("systolic_tile_second", "B_fifo")} <= set(
        streams_of(s.design)
    )
    X, V, hidden = operands(4, 3, 4)
    W = operands(4, 3, 2, seed=1)[0]
    assert (built(s, target)(X, V, W) == hidden.astype(np.int8).astype(np.int32) @ W).all()
    names = {"allo": allo, "two_layers": two_layers, "systolic": systolic}
    exec(s.script, names)
    assert names["s"].loops_text == s.loops_text


def test_misuse_is_explained():
    s = allo.customize(two_layers)
    with pytest.raises(allo.ScheduleError, match="not for two_layers"):
        schedule_systolic(s)
    with pytest.raises(allo.ScheduleError, match="schedules and library functions"):
        s.compose(two_layers)
    with pytest.raises(allo.KernelError, match="template"):
        s.compose(systolic, id="first")
    with pytest.raises(allo.KernelError, match="Mt is 3"):
        allo.customize(packed_int8xint8_systolic, instantiate=[4, 4, 4, 3, 2, 2])
    assert not s.steps


def test_each_spelling_of_the_imports_works(tmp_path):
    script = tmp_path / "imports.py"
    script.write_text(
        "import allo\n"
        "from allo.library.systolic import systolic, systolic_tile\n"
        "from allo.library.gemv import int8xint8_mat_vec\n"
        "from allo.library import systolic as function\n"
        "import allo.library.systolic as module\n"
        "assert function is systolic is module.systolic\n"
        "assert allo.library.systolic.systolic_tile is systolic_tile\n"
    )
    command = [sys.executable, "-c", "from allo_like.cli import app; app()", "run", script]
    finished = subprocess.run(command, capture_output=True, text=True)
    assert finished.returncode == 0, finished.stderr


def test_two_columns_share_a_dsp():
    s = schedule_systolic(allo.customize(packed_int8xint8_systolic, instantiate=[4, 4, 4, 4, 4, 4]))
    assert s.build("verilog", configs={"device": "u280"}).report.estimated_dsp == 4 * 4 // 2
