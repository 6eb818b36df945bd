"""`allo.autoschedule` as a user sees it. Cycles are the back end's count unless a test simulates."""

import pickle

import numpy as np
import pytest

import allo_like as allo
from allo_like.autoscheduler import candidates
from allo_like.designs import catalog
from allo_like.ir.types import Fixed, float32, int8, int32
from tests.autoscheduler import kernels


def report(s, device="u280", frequency=100):
    return s.build("verilog", configs={"device": device, "frequency": frequency}).report


def steps(s):
    return {step.primitive for step in s.steps}


def simulated(example, s):
    hw = s.build("verilog", configs={"device": "u280"})
    example.check(hw)
    return hw.cycles


@pytest.mark.parametrize(
    ("example", "dsp", "each"),
    [
        (kernels.product(float32, 19, 23, 29), 20, 2),
        pytest.param(kernels.product(int32, 31, 17, 23), 23, 2, marks=pytest.mark.sweep),
        pytest.param(kernels.product(float32, 1, 101, 103), 18, 2, marks=pytest.mark.sweep),
        (kernels.product_in_scalar(int8, 37, 41, 43), 59, 1),
        pytest.param(kernels.two_products(float32, 11, 17, 19), 14, 2, marks=pytest.mark.sweep),
        (kernels.convolution(float32, 5, 3, 11, 13, 3), 22, 2),
        (kernels.convolution(int8, 5, 3, 31, 31, 3, stride=2), 29, 1),
        pytest.param(kernels.convolution(int8, 1, 1, 37, 41, 5), 23, 1, marks=pytest.mark.sweep),
        (kernels.fir(int8, 1009, 17), 16, 1),
        (kernels.dot(10007), 16, 2),
    ],
    ids=lambda value: getattr(value, "name", None),
)
def test_three_quarters_of_the_multipliers_are_busy(example, dsp, each):
    s = allo.autoschedule(example.kernel, "u280", dsp=dsp)
    example.check(s.build())
    estimate = s.cost_estimate
    assert estimate.dsp <= dsp
    assert sum(stage.multiply_adds for stage in estimate.stages) >= 0.75 * estimate.cycles * (dsp // each)
    # The model alone, without the back end's timetable.
    assert sum(stage.cycles for stage in estimate.stages) == pytest.approx(estimate.cycles, rel=0.05)


def test_the_script_recreates_the_schedule_and_the_estimate_is_what_verilator_counts():
    example = catalog.load("polybench.gemm", (13, 11, 17))
    s = allo.autoschedule(example.kernel, "u280", dsp=16)
    scope = {"allo": allo, "gemm": example.kernel}
    exec(s.script, scope)
    assert scope["s"].loops_text == s.loops_text
    assert allo.autoschedule(example.kernel, "u280", dsp=16).script == s.script
    assert "fuse_sum" in steps(s)
    assert simulated(example, s) == s.cost_estimate.cycles < 13 * 11 * 17 / 4
    assert pickle.loads(pickle.dumps(s.cost_estimate)) == s.cost_estimate
    s.partition("A", dim=1)
    assert s.cost_estimate is None


def test_flattened_subscripts_keep_as_many_multipliers_busy_and_are_still_passed_flat():
    M, N, K = 11, 13, 17

    def flat(A: int8[M * K], B: int8[K * N], total: int32[M * N]) -> int32[M * N]:
        C: int32[M * N] = 0
        for i, j, k in allo.grid(M, N, K):
            C[i * N + j] += A[i * K + k] * B[k * N + j]
            total[i * N + j] += A[i * K + k]
        return C

    s = allo.autoschedule(flat, "u280", dsp=21)
    assert s.cost_estimate.cycles * 21 * 0.75 < M * N * K
    A, B = (np.random.default_rng(n).integers(-128, 128, n, np.int8) for n in (M * K, K * N))
    total = np.zeros(2 * M * N, np.int32)[::2]
    C = s.build()(A, B, total)
    assert C.tolist() == (A.reshape(M, K).astype(int) @ B.reshape(K, N)).ravel().tolist()
    assert total.tolist() == A.reshape(M, K).sum(axis=1).repeat(N).tolist()
    configs = {"device": "u280"}
    assert allo.cosim(s, A, B, total, targets=["verilog"], configs=configs).cycles == s.cost_estimate.cycles


def test_a_float_sum_over_range_keeps_its_bits():
    def ordered(A: float32[12, 20], x: float32[20], y: float32[12]):
        for i, j in allo.grid(12, 20):
            y[i] += A[i, j] * x[j]

    s = allo.autoschedule(ordered, "u280", dsp=8)
    assert not s.design.reassociated
    assert s.cost_estimate.cycles < 12 * 20 / 2
    A, x = np.random.default_rng(0).normal(size=(12, 20)).astype("f"), np.geomspace(1, 1e6, 20, dtype="f")
    ours, theirs = np.zeros(12, "f"), np.zeros(12, "f")
    s.build()(A, x, ours)
    allo.customize(ordered).build()(A, x, theirs)
    assert ours.tobytes() == theirs.tobytes()


@pytest.mark.parametrize("make", [kernels.product, kernels.product_in_scalar])
def test_a_long_product_that_would_broadcast_widely_becomes_a_systolic_array(make):
    example = make(int8, 2, 19, 601)
    s = allo.autoschedule(example.kernel, "u280", dsp=38)
    assert {"unfold", "to"} <= steps(s)
    assert s.cost_estimate.dsp == 38
    assert simulated(example, s) == pytest.approx(s.cost_estimate.cycles, rel=0.02)
    assert s.cost_estimate.cycles < 1.05 * 601
    # With short sums, filling the array would cost too much.
    assert "unfold" not in steps(allo.autoschedule(make(int8, 2, 19, 101).kernel, "u280", dsp=38))


def test_partial_tiles_of_a_nest_with_an_epilogue_are_no_array():
    s = allo.autoschedule(kernels.product_in_scalar(int8, 3, 19, 1201).kernel, "u280", dsp=38)
    assert "unfold" not in steps(s)


def test_integer_nests_take_turns_at_one_engine():
    example = kernels.two_products(int32, 8, 12, 12)
    s = allo.autoschedule(example.kernel, "u280", dsp=8)
    assert report(s).estimated_dsp <= 8
    assert simulated(example, s) < 2 * 8 * 12 * 12 / 4 * 1.1


@pytest.mark.parametrize(
    ("name", "size", "points"),
    [
        ("jacobi_2d", (2, 40), 2 * 2 * 38**2),
        ("heat_3d", (1, 14), 2 * 12**3),
        ("fdtd_2d", (2, 30, 31), 2 * 3 * 29 * 30),
    ],
)
def test_a_stencil_takes_a_point_a_cycle(name, size, points):
    example = catalog.load(f"polybench.{name}", size)
    s = allo.autoschedule(example.kernel, "u280", dsp=32, lut=20_000)
    example.check(s.build())
    assert s.cost_estimate.cycles <= points


def test_a_stencil_in_place_runs_along_its_wavefronts():
    example = catalog.load("polybench.seidel_2d", (1, 120))
    s = allo.autoschedule(example.kernel, "u280", lut=9000)
    example.check(s.build())
    assert "skew" in steps(s)
    assert 3 * s.cost_estimate.cycles < report(allo.customize(example.kernel)).estimated_cycles


def test_without_block_ram_filters_stream_through_line_buffers():
    example = kernels.blur_and_edges(40, 50)
    s = allo.autoschedule(example.kernel, "u280", lut=2200, bram=0)
    assert {"reuse_at", "to"} <= steps(s)
    assert simulated(example, s) == pytest.approx(s.cost_estimate.cycles, rel=0.05)
    assert s.cost_estimate.cycles < 40 * 50 + 20


def test_the_stages_of_a_loop_overlap():
    example = kernels.batched_layers(20, 16)
    s = allo.autoschedule(example.kernel, "u280", dsp=16, lut=5200)
    assert "dataflow" in steps(s)
    assert simulated(example, s) == pytest.approx(s.cost_estimate.cycles, rel=0.05)


def test_two_sums_over_one_matrix_run_side_by_side():
    example = catalog.load("polybench.bicg", (45, 42))
    s = allo.autoschedule(example.kernel, "u280", dsp=24)
    assert simulated(example, s) == s.cost_estimate.cycles < 1.2 * 2 * 45 * 42 / 12


def test_a_schedule_keeps_its_directives_and_is_left_as_it_was():
    example = catalog.load("polybench.two_mm", (8, 9, 10, 12))
    given = allo.customize(example.kernel)
    given.unroll(given.get_loops().first.k, 2)
    given.partition("C", allo.Partition.Block, dim=1, factor=3)
    before = given.script
    s = allo.autoschedule(given, "u280", dsp=20)
    assert given.script == before
    assert s.script.startswith(before)
    first, *_, last = s.cost_estimate.stages
    assert first.plan == "as written" != last.plan
    example.check(s.build())


def test_source_text_with_a_table_and_fixed_point():
    source = """
def weigh(x: Fixed(12, 4)[16, 8], y: Fixed(24, 4)[16]):
    weights: int8[8] = [1, -7, 23, 45, -91, 77, 11, 5]
    for i in range(16):
        for k in allo.reduction(8):
            y[i] += x[i, k] * weights[k]
"""
    s = allo.autoschedule(allo.customize(source, global_vars={"Fixed": Fixed}), dsp=4)
    assert allo.cosim(s, np.arange(128.0).reshape(16, 8) / 16, np.zeros(16), targets=["verilog"]).cycles < 45


def test_sizes_that_are_set_at_run_time_are_planned_at_their_largest():
    N = allo.Dim(64)

    def scale(A: int32[N, 16], B: int32[N, 16]):
        for i, j in allo.grid(N, 16):
            B[i, j] = A[i, j] * A[i, j]

    s = allo.autoschedule(scale, "u280", dsp=12)
    A, B = np.arange(80, dtype=np.int32).reshape(5, 16), np.zeros((5, 16), np.int32)
    assert s.cost_estimate.cycles is None
    assert allo.cosim(s, A, B, targets=["verilog"]).cycles < 80 / 3


def test_dimensions_whose_size_is_set_at_run_time_get_banks():
    M, N, K = (allo.Dim(max=size) for size in (23, 29, 31))

    def product(A: int8[M, K], B: int8[K, N], C: int32[M, N]):
        for i, j, k in allo.grid(M, N, K):
            C[i, j] += A[i, k] * B[k, j]

    hw = allo.autoschedule(product, "u280", dsp=8).build("verilog", configs={"device": "u280"})
    for m, n, k in [(1, 1, 1), (5, 3, 7), (23, 29, 31)]:
        A, B = (np.random.default_rng(m).integers(-128, 128, shape, np.int8) for shape in [(m, k), (k, n)])
        C = np.ones((m, n), np.int32)
        hw(A, B, C)
        assert (1 + A.astype(np.int32) @ B == C).all()
    assert m * n * k >= 0.75 * 8 * hw.cycles


def test_the_guarded_sums_of_a_padded_convolution_keep_their_multipliers_busy():
    def padded(X: int8[5, 7], W: int8[3, 7, 11], Y: int32[5, 11]):
        for x, o in allo.grid(5, 11):
            total: int32 = 0
            for q, c in allo.reduction(3, 7):
                if 1 <= x + q < 6:
                    total -= X[x + q - 1, c] * W[q, c, o]
            Y[x, o] = total

    s = allo.autoschedule(padded, dsp=15)
    X, W = (np.random.default_rng(0).integers(-128, 128, shape, np.int8) for shape in [(5, 7), (3, 7, 11)])
    Y = np.zeros((5, 11), np.int32)
    hw = s.build("verilog")
    hw(X, W, Y)
    wide = np.pad(X.astype(np.int32), [(1, 1), (0, 0)])
    assert (-sum(wide[q : q + 5] @ W[q] for q in range(3)) == Y).all()
    assert 0.75 * 15 * hw.cycles <= 5 * 11 * 3 * 7


def test_a_tile_of_thousands_of_multipliers_is_not_compiled_during_the_search(monkeypatch):
    built, build = [], allo.Schedule.build
    monkeypatch.setattr(allo.Schedule, "build", lambda s, *a, **k: built.append(s) or build(s, *a, **k))
    s = allo.autoschedule(kernels.product_in_scalar(int8, 61, 43, 47).kernel, "u280")
    assert s.cost_estimate.dsp > 4000
    assert built
    assert s not in built


@pytest.mark.parametrize("budget", [{"dsp": 1}, {"lut": 100}, {"dsp": 0, "lut": 0}])
def test_a_budget_that_is_too_small_is_refused_with_the_smallest_that_fits(budget):
    kernel = catalog.load("polybench.gesummv").kernel
    with pytest.raises(allo.BudgetError, match=r"no design of gesummv fits (dsp|lut)=") as refused:
        allo.autoschedule(kernel, "u280", **budget)
    smallest = {key: getattr(refused.value.smallest, key) for key in budget}
    assert all(f"{key}={value}" in refused.value.remedy for key, value in smallest.items())
    assert smallest.get("dsp", 2) == 2
    assert allo.autoschedule(kernel, "u280", **smallest).cost_estimate.dsp <= smallest.get("dsp", 4)
    for key in smallest:
        with pytest.raises(allo.BudgetError):
            allo.autoschedule(kernel, "u280", **{**smallest, key: smallest[key] - 1})


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"dsp": -1}, "dsp is a count of at least 0, not -1"),
        ({"lut": 2.5}, "lut is a count"),
        ({"bram": True}, "bram is a count"),
        ({"dsp": 220}, "dsp=220 is more than ecp5-85f has"),
        ({"device": "u281"}, "there is no device 'u281'"),
        ({"frequency": 0}, "the frequency must be between"),
    ],
)
def test_options_that_mean_nothing_are_refused(options, message):
    with pytest.raises(allo.ConfigError, match=message):
        allo.autoschedule(kernels.dot(8).kernel, **options)


def test_candidates_trade_area_for_cycles():
    front = [each.estimate for each in candidates(kernels.product(int8, 12, 12, 12).kernel, "u280", dsp=48)]
    assert len(front) > 3
    assert [e.lut for e in front] == sorted({e.lut for e in front})
    assert [e.cycles for e in front] == sorted({e.cycles for e in front}, reverse=True)


@pytest.mark.sweep
@pytest.mark.parametrize("name", catalog.POLYBENCH + catalog.IRREGULAR)
def test_every_design_is_right_no_slower_and_as_estimated(name):
    example = catalog.load(name)
    s = allo.autoschedule(example.kernel, "u280", dsp=32, lut=16_000)
    cycles = simulated(example, s)
    assert cycles <= simulated(example, allo.customize(example.kernel))
    assert name not in catalog.POLYBENCH or s.cost_estimate.cycles == pytest.approx(cycles, rel=0.05)


@pytest.mark.system
@pytest.mark.parametrize(
    ("example", "device", "budget"),
    [
        (catalog.load("polybench.atax", (30, 35)), "u280", {"dsp": 12, "lut": 4000, "bram": 0}),
        (kernels.convolution(int8, 4, 3, 12, 12, 3), "ecp5-85f", {"dsp": 12, "lut": 2000, "bram": 0}),
    ],
    ids=["float", "integer"],
)
def test_synthesis_stays_within_the_budget(example, device, budget):
    s = allo.autoschedule(example.kernel, device, **budget)
    area = s.build("verilog", configs={"device": device}).synthesize()
    assert area.dsp <= s.cost_estimate.dsp <= budget["dsp"]
    assert 0.25 * s.cost_estimate.lut < area.lut <= s.cost_estimate.lut <= budget["lut"]
    assert area.bram == 0
