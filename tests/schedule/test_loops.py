"""Each loop primitive: accepted on every target, with its effect in hardware, and a refused near miss."""

import pytest

import allo_like as allo
from allo_like.ir.types import float32, int16, int32
from tests.schedule.loop_kernels import (
    agreed_cycles,
    cycles,
    dot,
    estimate,
    gemm,
    ordered_sum,
    prefix,
    scale,
    seidel,
)


def loops_of(s):
    return {loop.name: loop for loop in s.build("verilog").report.loops}


def test_split_and_unroll_give_lanes():
    s = allo.customize(scale)
    plain = estimate(s)
    _, inner = s.split("j", 5)
    s.unroll(inner)
    s.partition(s.A, allo.Partition.Cyclic, dim=2, factor=5)
    s.partition(s.B, allo.Partition.Cyclic, dim=2, factor=5)
    assert plain > 240 and agreed_cycles(s) < 60
    assert loops_of(s)["j.outer"].iterations == 10 * 5


def test_nparts_counts_the_outer_loop():
    s = allo.customize(scale)
    s.split("j", nparts=4)
    s.pipeline("j.outer")
    assert loops_of(s)["j.outer"].iterations == 10 * 4
    agreed_cycles(s)


def test_pipeline_reaches_the_request_or_names_the_limit():
    s = allo.customize(gemm)
    s.pipeline("k", 3)
    assert (loops_of(s)["k"].ii, loops_of(s)["k"].limit) == (3, "")
    s.pipeline("k", 0)
    assert not loops_of(s)
    s.pipeline("j")
    assert loops_of(s)["j"].ii == 6
    assert loops_of(s)["j"].limit == "the ports of A: 12 reads and 0 writes an iteration"
    assert agreed_cycles(s) < 8 * 16 * 12


def test_reorder_takes_a_recurrence_out_of_the_innermost_loop():
    def running(A: int32[12, 16], B: int32[12, 16]):
        for i in range(12):
            for j in range(1, 16):
                A[i, j] = A[i, j - 1] * B[i, j]

    s = allo.customize(running)
    assert loops_of(s)["j"].ii > 1
    s.reorder("j", "i")
    assert loops_of(s)["i"].ii == 1
    agreed_cycles(s)


def test_reorder_finds_the_bounds_of_a_triangle_and_sinks_what_is_between():
    def triangle(A: int32[9, 9], y: int32[9]):
        for i in range(9):
            total: int32 = 1
            for j in range(i + 1):
                total = total * 3 + A[i, j]
            y[i] = total

    s = allo.customize(triangle)
    s.reorder("j", "i")
    assert "for i in range(j, 9)" in s.loops_text
    agreed_cycles(s)


def test_tile_gives_a_smaller_copy():
    s = allo.customize(gemm)
    outer_i, outer_j, *_ = s.tile("i", "j", 3, 4)
    s.buffer_at(s.B, outer_j)
    assert list(s.get_loops()[outer_i.band].loops)[:2] == ["i.outer", "j.outer"]
    assert [m.banks * m.words for m in s.build("verilog").report.memories if m.name == "B_buf"] == [12 * 4]
    agreed_cycles(s)


def test_fuse_lets_lanes_cross_rows():
    def narrow(A: int32[32, 3], B: int32[32, 3]):
        for i, j in allo.grid(32, 3):
            B[i, j] = A[i, j] + 1

    apart, fused = allo.customize(narrow), allo.customize(narrow)
    apart.unroll("j", 2)
    handle = fused.fuse("i", "j")
    fused.unroll(handle, 2)
    assert handle.name == "i_j_fused"
    assert agreed_cycles(fused) < 56 < 64 < estimate(apart)


def test_fission_frees_a_statement_from_a_recurrence():
    def mixed(A: int32[64], B: int32[64], C: int32[64]):
        for i in range(1, 64):
            A[i] = A[i - 1] * A[i]
            C[i] = B[i] + A[i]

    s = allo.customize(mixed)
    s.fission("i")
    assert sorted(loop.ii > 1 for loop in s.build("verilog").report.loops) == [False, True]
    agreed_cycles(s)


def test_skew_makes_a_wavefront_legal():
    def relax(A: int32[40, 40]):
        for i in range(1, 39):
            for j in range(1, 39):
                A[i, j] = A[i - 1, j + 1] * A[i, j - 1] * A[i, j - 1] * A[i, j - 1]

    s = allo.customize(relax)
    before = estimate(s)
    s.skew("i", "j", 2)
    s.reorder("j", "i")
    assert agreed_cycles(s) < before / 2


@pytest.mark.parametrize(
    ("primitive", "args", "speedup"),
    [("parallel", ("i",), 2), ("bind", ("i", 4), 4), ("bind", ("i", "blockIdx.x"), 8)],
)
def test_compute_units_share_the_work(primitive, args, speedup):
    s = allo.customize(gemm)
    plain = estimate(s)
    getattr(s, primitive)(*args)
    assert agreed_cycles(s) < 1.05 * plain / speedup
    assert s.build("verilog").report.estimated_dsp == speedup


def test_vectorize_banks_the_arrays():
    s = allo.customize(scale)
    s.vectorize("j", 8)
    assert agreed_cycles(s) < 240 / 8 + 8
    assert [m.banks for m in s.build("verilog").report.memories] == [8, 8]


def test_unfold_makes_one_module_for_all_pes():
    s = allo.customize(gemm)
    s.split("j", 16)
    s.unfold("S_i_j_0", [0])
    hw = s.build("verilog")
    assert hw.report.estimated_dsp == 8 and len(hw.manifest.processes) == 8
    assert hw.verilog.count("\nmodule ") == 2
    agreed_cycles(s)


def test_rfactor_gives_a_float_sum_one_term_a_cycle():
    s = allo.customize(dot)
    assert loops_of(s)["k"].limit == "a recurrence through total"
    s.rfactor("k")
    assert agreed_cycles(s) <= 4250


def test_reordering_and_buffering_give_a_float_product_one_term_a_cycle():
    def product(A: float32[64, 64], B: float32[64, 64]) -> float32[64, 64]:
        C: float32[64, 64] = 0.0
        for i, j in allo.grid(64, 64):
            for k in allo.reduction(64):
                C[i, j] += A[i, k] * B[k, j]
        return C

    s = allo.customize(product)
    s.reorder("k", "j")
    s.buffer_at(s.C, axis="i")
    s.pipeline("j")
    assert loops_of(s)["j"].ii == 1
    assert cycles(s) < 1.05 * 64**3


SPELLINGS = {
    "augmented": "for k in {kind}(16):\n            y[i] += A[i, k]",
    "mirrored": "for k in {kind}(16):\n            y[i] = A[i, k] + y[i]",
    "scalar": "t: {T} = y[i]\n        for k in {kind}(16):\n            t += A[i, k]\n        y[i] = t",
}


@pytest.mark.parametrize("kind", ["range", "allo.reduction"])
@pytest.mark.parametrize("dtype", ["int32", "float32"])
def test_spellings_of_a_sum_get_the_same_verdicts_and_ii(dtype, kind):
    def outcome(spelling, primitive, *args):
        body = SPELLINGS[spelling].format(kind=kind, T=dtype)
        s = allo.customize(
            f"def f(A: {dtype}[16, 16], y: {dtype}[16]):\n    for i in range(16):\n        {body}\n"
        )
        try:
            getattr(s, primitive)(*args)
        except allo.ScheduleError:
            return "refused"
        return max(loop.ii for loop in s.build("verilog").report.loops)

    for step in [
        ("pipeline", "k"),
        ("reorder", "k", "i"),
        ("parallel", "k"),
        ("parallel", "i"),
        ("rfactor", "k"),
    ]:
        outcomes = {outcome(spelling, *step) for spelling in SPELLINGS}
        in_order = (dtype, kind) == ("float32", "range") and step in [("parallel", "k"), ("rfactor", "k")]
        assert len(outcomes) == 1 and (outcomes == {"refused"}) == in_order, (step, outcomes)


def histogram(keys: int16[16], counts: int32[4, 4]):
    for i in range(16, name="count"):
        counts[keys[i] % 4, 0] = i


def variable(A: int32[16], n: int32):
    for i in range(n):
        A[i % 16] = i


REFUSALS = {
    "split": (scale, "split", "j", 0),
    "nparts": (variable, "split", "i", None, 2),
    "unroll": (variable, "unroll", "i"),
    "pipeline": (scale, "pipeline", "j", -1),
    "unknown loop": (gemm, "pipeline", "kk"),
    "reorder": (seidel, "reorder", "j", "i"),
    "reorder floats": (ordered_sum, "reorder", "k", "i"),
    "tile": (seidel, "tile", "i", "j", 4, 4),
    "fuse": (gemm, "fuse", "i", "k"),
    "fission": (prefix, "fission", "i"),
    "skew": (seidel, "skew", "j", "i"),
    "parallel": (seidel, "parallel", "i"),
    "vectorize": (seidel, "vectorize", "j", 2),
    "bind": (gemm, "bind", "k", 2),
    "unfold": (gemm, "unfold", "S_i_j_0", [1, 2]),
    "unfold on data": (histogram, "unfold", "count", [0]),
    "rfactor": (ordered_sum, "rfactor", "k"),
    "rfactor of no sum": (scale, "rfactor", "j"),
}


def test_near_misses_are_refused(refusal, golden):
    messages = {}
    for name, (kernel, primitive, *args) in REFUSALS.items():
        s = allo.customize(kernel)
        messages[name] = refusal(s, getattr(s, primitive), *args)
    golden("loop_refusals.txt", "".join(f"== {name}\n{text}\n" for name, text in messages.items()))
