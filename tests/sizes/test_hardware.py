"""The primitives and lock step on `Dim`s: a small call costs what its own size does, not the maximum's."""

import subprocess

import numpy as np
import pytest

import allo_like as allo
import allo_like.dataflow as df
from allo_like.designs import image_pipeline
from allo_like.ir.types import Stream, int32

H, W = allo.Dim(max=64), allo.Dim(max=200)


def image(*shape):
    return np.random.default_rng(shape).integers(0, 99, shape, np.int32)


def box(A: int32[H, W], B: int32[H, W]):
    for y, x in allo.grid(H, W):
        total: int32 = 0
        for r, c in allo.reduction(3, 3):
            total += A[y + r - 1, x + c - 1] if 0 <= y + r - 1 < H and 0 <= x + c - 1 < W else 0
        B[y, x] = total


def line_buffers(s):
    s.reuse_at(s.reuse_at(s.A, "y"), "x")
    s.pipeline("x")


def padded_rows(s):
    rows = s.cache_read(s.A, "lutram", "y", pad=0)
    s.dma_copy(rows)
    s.partition(rows, dim=1)
    s.pipeline("x")


def packed_tiles(s):
    s.tile("y", "x", 4, 4)
    s.pack(s.B, 1, 4)
    s.dma_copy(s.cache_read(s.A, "registers", "x.outer"))
    s.dma_copy(s.cache_write(s.B, "registers", "x.outer"))
    s.pipeline("x.inner")


@pytest.mark.parametrize(
    ("primitives", "most"), [(line_buffers, 9 * 11 + 8), (padded_rows, 450), (packed_tiles, 500)]
)
def test_copies_move_only_what_a_call_uses(primitives, most):
    s = allo.customize(box)
    primitives(s)
    hw = s.build("verilog")
    for shape in [(1, 1), (2, 200), (7, 9)]:
        A, B = image(*shape), np.zeros(shape, np.int32)
        hw(A, B)
        assert (np.lib.stride_tricks.sliding_window_view(np.pad(A, 1), (3, 3)).sum(axis=(2, 3)) == B).all()
    assert hw.cycles <= most


def test_stages_stream_to_each_other_at_one_pixel_a_cycle():
    example = image_pipeline.example(H, W)
    hw, pixels = example.schedule().build("verilog"), image(13, 17)
    assert (hw(pixels, 80) == example.reference(pixels, 80)).all()
    assert hw.cycles < pixels.size + 20


def test_reshape_is_refused():
    with pytest.raises(allo.ScheduleError, match="constant extents"):
        allo.customize(box).reshape("A", (64 * 200,))


def test_the_cpp_bench_passes_with_dense_and_copied_arrays(tmp_path):
    s = allo.customize(box)
    s.partition(s.B, allo.Partition.Cyclic, dim=2, factor=2)
    code = s.build("vitis_hls", "csim", tmp_path).hls_code
    assert "void box(const int *A, int *B, int H, int W, volatile uint32_t &status)" in code
    assert "loop_tripcount min=1 max=200" in code
    assert "PASS" in subprocess.run(["make", "csim"], cwd=tmp_path, capture_output=True, text=True).stdout


def chain(taken):
    """Rows of `max(W, 4)` steps pass through four stages, and are added up."""

    @df.region()
    def top(A: int32[H, W], B: int32[H]):
        links: Stream[int32, 4][5]
        sums: Stream[int32, 4]
        steps = max(W, 4)

        @df.kernel(mapping=[1], args=[A])
        def feed(a: int32[H, W]):
            for y, x in allo.grid(H, steps):
                links[0].put(a[y, x] if x < W else 0)

        @df.kernel(mapping=[4])
        def stage():
            n = df.get_pid()
            for _ in range(H * steps):
                links[n + 1].put(links[n].get() * 2)

        @df.kernel(mapping=[1])
        def add():
            for _y in range(H):
                total: int32 = 0
                for x in range(steps):
                    total += links[4].get()
                    if x == steps - 1:
                        sums.put(total)

        @df.kernel(mapping=[1], args=[B])
        def drain(b: int32[H]):
            for y, x in allo.grid(H, steps):
                if x == (steps - 3 if taken == "near the end" else 0):
                    b[y] = sums.get()

    return allo.customize(top).build("verilog")


@pytest.mark.parametrize(("taken", "in_step"), [("near the end", 7), ("at the start", 6)])
def test_lock_step_holds_where_the_rhythms_agree_at_every_size(taken, in_step):
    hw = chain(taken)
    assert f"{in_step} processes run in lock step" in str(hw.report)
    for shape in [(1, 1), (5, 3), (3, 4), (7, 29)]:
        A, B = image(*shape), np.zeros(shape[0], np.int32)
        hw(A, B)
        assert (16 * A.sum(axis=1) == B).all()
    assert hw.cycles <= (7 + (in_step < 7)) * 29 + 20
