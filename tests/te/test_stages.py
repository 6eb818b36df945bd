"""TVM's stage calls give the loops that TVM gives, and keep every result."""

import contextlib
from random import Random

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import allo_like as allo
from allo_like import te
from allo_like.ir.stmt import Call
from allo_like.ir.symbols import Buffer
from allo_like.ir.types import int32
from allo_like.ir.visit import declared_in, loops_in, walk
from allo_like.runtime.interpreted import InterpretedModule
from tests.te.support import argmax, matmul, random


def checked(s, args, **options):
    """The scheduled function, once it has given the results of the graph as written."""
    schedule = s.customize(args, **options)
    inputs = [random(p.shape, str(p.dtype), seed) for seed, p in enumerate(schedule.design.top.params)]
    expected, got = ([array.copy() for array in inputs] for _ in range(2))
    InterpretedModule(schedule.original)(*expected)
    InterpretedModule(schedule.design)(*got)
    for ours, theirs in zip(got, expected, strict=True):
        assert_allclose(ours, theirs, rtol=1e-6) if schedule.design.reassociated else assert_array_equal(
            ours, theirs
        )
    return schedule.design.top


def extents(function):
    return [(loop.var.name, loop.stop.hi) for loop in loops_in(function.body)]


def local(function) -> dict[str, Buffer]:
    return {buffer.name: buffer for buffer in declared_in(function.body)}


def blur(height=7, width=9):
    A = te.placeholder((height, width), "int32", name="A")
    P = te.compute(A.shape, lambda y, x: A[y, x] * 3 + x, name="P")
    B = te.compute(
        A.shape,
        lambda y, x: P[y, x] + te.if_then_else(te.all(y > 0, x < width - 1), P[y - 1, x + 1], 0),
        name="B",
    )
    return te.create_schedule(B.op), A, P, B


def test_split_fuse_and_reorder():
    A, B, C = matmul(6, 8, 5, "int32")
    s = te.create_schedule(C.op)
    mo, no, mi, ni = s[C].tile(*C.op.axis, x_factor=4, y_factor=2)
    ko, ki = s[C.op].split(C.op.reduce_axis[0], nparts=2)
    tile = s[C].fuse(mo, no)
    s[C].reorder(ko, mi, ni, ki)
    assert s[C].leaf_iter_vars == [tile, ko, mi, ni, ki]
    assert extents(checked(s, [A, B, C])) == [
        ("m.outer_n.outer_fused", 8),
        ("m.inner_init", 4), ("n.inner_init", 2),
        ("k.outer", 2), ("m.inner", 4), ("n.inner", 2), ("k.inner", 3),
    ]  # fmt: skip


def test_directives_reach_their_loops():
    A, B, C = matmul(4, 8, 6, "int32")
    s = te.create_schedule(C.op)
    (m, n), (k,) = C.op.axis, C.op.reduce_axis
    s[C].vectorize(n)
    ko, ki = s[C].split(k, 2)
    s[C].reorder(ko, ki, n)
    s[C].parallel(m, 4)
    s[C].pipeline(ko, 2)
    s[C].unroll(ki)
    function = checked(s, [A, B, C])
    rows, first, steps, pair, lanes = loops_in(function.body)
    assert (rows.units, steps.pipeline.ii, pair.unroll, lanes.unroll, first.unroll) == (4, 2, 0, 0, 0)
    assert function.params[1].banking_of(1).banks == 8


def test_first_values_stay_where_they_must():
    """One that reads a stage computed inside the reduction, and one whose reduction starts at an axis."""
    A, k = te.placeholder((4, 4), "int32", name="A"), te.reduce_axis((0, 4), "k")
    bias = te.compute((4,), lambda i: A[i, i] * 2, name="bias")
    B = te.compute((4,), lambda i: te.sum(A[i, k], axis=k, init=bias[i]), name="B")

    def tail(i):
        j = te.reduce_axis((i, 4), "j")
        return te.sum(B[j], axis=j)

    C = te.compute((4,), tail, name="C")
    s = te.create_schedule(C.op)
    for tensor in (B, C):
        s[tensor].reorder(*tensor.op.reduce_axis, *tensor.op.axis)
    assert ("i_init", 4) in extents(checked(s, [A, C]))
    s[bias].compute_at(s[B], B.op.axis[0])
    assert [name for name, _ in extents(checked(s, [A, C]))] == ["k", "i", "bias_i", "j", "i"]


def test_bind_replicates():
    s, A, P, B = blur()
    block, _ = s[B].split(B.op.axis[0], factor=4)
    s[B].bind(block, te.thread_axis("blockIdx.x"))
    s[P].compute_at(s[B], block)
    assert [loop.stop.hi for loop in loops_in(checked(s, [A, B]).body) if loop.spatial] == [2]


def test_compute_at_takes_the_footprint():
    s, A, P, B = blur()
    yo, xo, _, xi = s[B].tile(*B.op.axis, 3, 4)
    for axis, box in ((yo, (4, 9)), (xo, (4, 5)), (xi, (2, 2))):
        s[P].compute_at(s[B], axis)
        function = checked(s, [A, B])
        assert local(function)["P"].shape == box
        assert {("P_y", box[0]), ("P_x", box[1])} < set(extents(function))
    s[P].compute_root()
    assert local(checked(s, [A, B]))["P"].shape == (7, 9)


def test_a_box_as_large_as_its_tensor_still_moves():
    s, A, P, B = blur(2, 2)
    s[P].compute_at(s[B], B.op.axis[1])
    assert local(checked(s, [A, B]))["P"].shape == (2, 2)


def test_the_axes_of_an_attached_stage_cover_its_box():
    s, A, P, B = blur()
    outer, inner = s[P].split(P.op.axis[0], nparts=2)
    s[P].reorder(inner, outer)
    s[P].compute_at(s[B], s[B].split(B.op.axis[0], 3)[0])
    assert extents(checked(s, [A, B]))[1:4] == [("P_y.inner", 2), ("P_y.outer", 2), ("P_x", 9)]


def test_compute_at_with_tuples_scalars_and_gathers():
    A, k = te.placeholder((4, 5), "int32", name="A"), te.reduce_axis((0, 5), "k")
    at, peak = te.compute((4,), lambda i: argmax((k, A[i, k]), axis=k), name="best")
    total = te.compute((), lambda: te.sum(A[0, k], axis=k), name="total")
    table = te.compute((5,), lambda i: A[1, i] + 1, name="table")
    B = te.compute((4,), lambda i: table[at[i]] + peak[i] + total, name="B")
    s = te.create_schedule(B.op)
    for tensor in (at, total, table):
        s[tensor].compute_at(s[B], B.op.axis[0])
    shapes = {name: buffer.shape for name, buffer in local(checked(s, [A, B])).items()}
    assert shapes.items() >= {"best_v0": (1,), "best_v1": (1,), "total": (), "table": (5,)}.items()


def test_compute_inline():
    s, A, P, B = blur()
    s[P].compute_inline()
    assert not local(checked(s, [A, B]))


def test_caches_are_stages():
    A, B, C = matmul(6, 8, 4, "int32")
    s = te.create_schedule(C.op)
    AS = s.cache_read(A, "shared", [C])
    AL = s.cache_read(AS, "local", [C])
    CL = s.cache_write(C, "local")
    assert [stage.op.name for stage in s.stages] == ["A", "B", "A_shared", "A_shared_local", "C_local", "C"]
    assert not s[C].op.reduce_axis
    mo, no, _, _ = s[C].tile(*s[C].op.axis, 2, 4)
    s[CL].compute_at(s[C], no)
    (k,) = s[CL].op.reduce_axis
    s[CL].reorder(k, *s[CL].op.axis)
    s[AS].compute_at(s[C], mo)
    s[AL].compute_at(s[CL], k)
    buffers = local(checked(s, [A, B, C]))
    shapes = {name: buffer.shape for name, buffer in buffers.items()}
    assert shapes == {"A_shared": (2, 4), "A_shared_local": (2, 1), "C_local": (2, 4)}
    assert buffers["A_shared"].memory.resource == "BRAM"
    assert buffers["C_local"].banking_of(1).banks == 4
    s[AS].set_scope("uram")
    s[AS].double_buffer()
    doubled = local(checked(s, [A, B, C]))["A_shared"]
    assert (doubled.memory.resource, doubled.ahead) == ("URAM", 1)


def test_two_schedules_of_one_graph_are_apart():
    A, B, C = matmul(4, 4, 4, "int32")
    first, second = te.create_schedule(C.op), te.create_schedule(C.op)
    before = te.lower(second, [A, B, C])
    first.rfactor(C, first[C].split(C.op.reduce_axis[0], 2)[1])
    assert te.lower(first, [A, B, C]) != before == te.lower(second, [A, B, C])


@pytest.mark.parametrize("dtype", ["float32", "int16"])
def test_rfactor(dtype):
    n = te.var("n")
    A, r, c = te.placeholder((3, 3, n), dtype), te.reduce_axis((1, 3), "r"), te.reduce_axis((1, n), "c")
    B = te.compute((3,), lambda i: te.sum(A[i, r, c], axis=[r, c], where=c != 2, init=A[i, 0, 0]), name="B")
    s = te.create_schedule(B.op)
    _, lane = s[B].split(s[B].fuse(r, c), factor=4)
    BF = s.rfactor(B, lane, factor_axis=1)
    assert BF.shape == (3, 4)
    s[BF].reorder(*s[BF].op.reduce_axis, s[BF].op.axis[1])
    s[BF].compute_at(s[B], s[B].op.axis[0])
    assert local(checked(s, [A, B], sizes={n: 8}))["B_rf"].shape == (1, 4)
    assert s.customize([A, B], sizes={n: 8}).design.reassociated == (dtype == "float32")


def test_open_sizes_print_as_far_as_they_can():
    s, A, P, B = blur(te.var("h"), te.var("w"))
    _, lanes = s[B].split(B.op.axis[1], 4)
    s[B].vectorize(lanes)
    assert "for x.outer in range((w + 3) // 4):" in te.lower(s, [A, B])
    s[P].fuse(*P.op.axis)
    with pytest.raises(allo.KernelError, match="w has no value, which this fuse needs"):
        te.lower(s, [A, B])


def optimised_gemm(dtype, block, depth):
    """The schedule of TVM's guide to optimising GEMM, with the two tile loops fused."""
    M, K, N = te.var("M"), te.var("K"), te.var("N")
    k = te.reduce_axis((0, K), "k")
    A, B = te.placeholder((M, K), dtype, name="A"), te.placeholder((K, N), dtype, name="B")
    packedB = te.compute(
        (N // block, K, block), lambda bigN, k, littleN: B[k, bigN * block + littleN], name="packedB"
    )
    C = te.compute(
        (M, N), lambda m, n: te.sum(A[m, k] * packedB[n // block, k, te.indexmod(n, block)], axis=k), name="C"
    )
    s = te.create_schedule(C.op)
    CC = s.cache_write(C, "global")
    mo, no, _, ni = s[C].tile(C.op.axis[0], C.op.axis[1], block, block)
    tile = s[C].fuse(mo, no)
    s[C].parallel(tile)
    s[C].vectorize(ni)
    s[CC].compute_at(s[C], tile)
    mc, nc = s[CC].op.axis
    (kaxis,) = s[CC].op.reduce_axis
    ko, ki = s[CC].split(kaxis, factor=depth)
    s[CC].reorder(ko, mc, ki, nc)
    s[CC].vectorize(nc)
    s[CC].unroll(ki)
    bigN, _, littleN = s[packedB].op.axis
    s[packedB].vectorize(littleN)
    s[packedB].parallel(bigN)
    return s, [A, B, C]


@pytest.mark.parametrize("dtype", ["int32", pytest.param("float32", marks=pytest.mark.system)])
def test_optimised_gemm_runs_on_every_target(dtype):
    s, args = optimised_gemm(dtype, block=4, depth=2)
    schedule = s.customize(args, name="gemm", sizes={"M": 10, "K": 7, "N": 8})
    assert local(schedule.design.top)["C_global"].shape == (4, 4)
    a, b, c = random((10, 7), dtype), random((7, 8), dtype, seed=1), np.ones((10, 8), dtype)
    allo.cosim(schedule, a, b, c, targets=["llvm", "vitis_hls", "verilog"])
    schedule.build()(a, b, c)
    assert_allclose(c, a @ b, rtol=1e-6 if dtype == "float32" else 0)


def test_optimised_gemm_takes_any_size():
    module = te.build(*optimised_gemm("float32", block=32, depth=4))
    for m, k, n in ((64, 64, 64), (45, 30, 96)):
        a, b, c = random((m, k)), random((k, n), seed=1), np.ones((m, n), "float32")
        module(a, b, c)
        assert_allclose(c, a @ b, rtol=1e-5)


def drawn_schedule(rng):
    """A padded convolution and its sum along rows, under a random sequence of calls."""
    height, width = rng.randint(1, 5), rng.randint(2, 6)
    _, A, _, B = blur(height, width)
    r, c = te.reduce_axis((-1, 2), "r"), te.reduce_axis((0, 2), "c")
    C = te.compute(
        (height, width - 1),
        lambda y, x: te.sum(B[y + r, x + c] * (c - 3), axis=[r, c], where=te.all(y + r >= 0, y + r < height)),
        name="C",
    )
    s = te.create_schedule(C.op)
    for _ in range(rng.randint(2, 10)):
        stage = rng.choice(s.stages[1:])
        leaves, later = stage.leaf_iter_vars, s.stages[s.stages.index(stage) + 1 :] or [stage]
        axis, host, tensor = rng.choice(leaves), rng.choice(later[:2]), stage.op.output(0)
        calls = [
            (stage.split, axis, rng.randint(1, 4)),
            (stage.split, axis, None, rng.randint(1, 3)),
            (stage.fuse, *leaves[rng.randrange(len(leaves)) :][:2]),
            (stage.reorder, *rng.sample(leaves, len(leaves))),
            *[(stage.compute_at, host, rng.choice(host.leaf_iter_vars))] * 3,
            (stage.compute_inline,),
            (stage.vectorize, axis),
            (s.cache_write, tensor, "global"),
            (s.cache_read, stage.op.input_tensors[0], "global", [tensor]),
            (s.rfactor, tensor, leaves[-1]),
        ]
        call, *args = rng.choice(calls)
        with contextlib.suppress(allo.ScheduleError):
            call(*args)
    return s, [A, C]


@pytest.mark.parametrize("count", [40, pytest.param(2000, marks=pytest.mark.sweep)])
def test_random_schedules_keep_the_result(count):
    accepted = 0
    for seed in range(count):
        with contextlib.suppress(allo.ScheduleError):
            checked(*drawn_schedule(Random(seed)))
            accepted += 1
    assert accepted > count * 0.4


def test_tensorize_finds_an_accumulating_tile():
    def block(X: int32[2, 3], Y: int32[3, 2], Z: int32[2, 2]):
        for i, j, k in allo.grid(2, 2, 3):
            Z[i, j] += X[i, k] * Y[k, j]

    A, B, C = matmul(4, 6, 9, "int32")
    s = te.create_schedule(C.op)
    _, _, mi, ni = s[C].tile(*C.op.axis, 2, 2)
    ko, ki = s[C].split(C.op.reduce_axis[0], 3)
    s[C].reorder(ko, mi, ni, ki)
    s[C].tensorize(mi, allo.Intrinsic(block))
    assert [stmt.callee for stmt in walk(checked(s, [A, B, C]).body) if isinstance(stmt, Call)] == ["block"]


def test_a_pragma_marks_its_loop():
    s, A, _, B = blur()
    s[B].pragma(B.op.axis[1], "mine", 3)
    marks = [
        (loop.var.name, mark.name, mark.value)
        for loop in loops_in(checked(s, [A, B]).body)
        for mark in loop.pragmas
    ]
    assert marks == [("x", "mine", 3)]
