"""Each stage primitive: accepted on every target, with its effect in hardware, and a refused near miss."""

import pytest

import allo_like as allo
from allo_like.ir.types import int16, int32, uint8
from tests.schedule.loop_kernels import (
    agreed_cycles,
    cycles,
    estimate,
    gemm,
    inputs,
    mirror,
    seidel,
    transposing,
    two_stages,
)

ELEMENTS = 12 * 16


def memories(s):
    return {memory.name: memory for memory in s.build("verilog").report.memories}


def test_to_overlaps_two_stages():
    s = allo.customize(two_stages)
    assert estimate(s) > 2 * ELEMENTS
    s.to(s.B, "second", depth=2)
    assert agreed_cycles(s) < ELEMENTS + 10
    assert "B" not in memories(s)


def test_to_forks_keeps_a_sum_and_serves_a_reader_that_comes_back():
    def forked(A: int32[6, 8], W: int32[6]) -> (int32[6], int32[5, 6]):
        T: int32[6] = 7
        for i, k in allo.grid(6, 8):
            T[i] += A[i, k]
        P: int32[6]
        for p in range(6, name="once"):
            P[p] = T[p] * W[p]
        Q: int32[5, 6]
        for r, q in allo.grid(5, 6):
            Q[r, q] = T[q] + r
        return P, Q

    s = allo.customize(forked)
    s.to(s.T, "once")
    assert len(s.build("verilog").report.fifos) == 2
    agreed_cycles(s)


def test_dataflow_streams_what_it_can_and_names_the_rest():
    s = allo.customize(two_stages)
    s.dataflow("two_stages")
    assert agreed_cycles(s) < ELEMENTS + 10
    s = allo.customize(transposing)
    s.dataflow("transposing")
    assert s.build("verilog").report.notes == ("second waits for earlier processes, because they share B",)
    cycles(s)


def both_halves(A: int32[64], B: int32[64]):
    for i in range(64):
        A[i] += 1
    for j in range(64):
        B[j] *= 3


def test_inline_gives_a_callees_stages_to_its_caller():
    def top(A: int32[64], B: int32[64]):
        both_halves(A, B)

    s = allo.customize(top)
    s.dataflow("top")
    assert estimate(s) > 128
    s.inline("both_halves")
    assert agreed_cycles(s) < 74


def test_compute_at_runs_both_in_one_pipeline():
    s = allo.customize(two_stages)
    s.compute_at("j", "x")
    assert agreed_cycles(s) < ELEMENTS + 10


def test_compute_at_runs_ahead_of_a_stencil():
    def stencil(A: int32[10, 12]) -> int32[8, 12]:
        B: int32[10, 12]
        for i, j in allo.grid(10, 12):
            B[i, j] = A[i, j] * 2
        C: int32[8, 12]
        for y, x in allo.grid(8, 12):
            C[y, x] = B[y, x] + B[y + 2, 11 - x]
        return C

    s = allo.customize(stencil)
    s.compute_at("j", "y")
    assert len(s.get_loops().loops) == 1
    agreed_cycles(s)


@pytest.mark.parametrize("how", ["double_buffer", "preload", "dataflow"])
def test_tiles_overlap(how):
    s = allo.customize(mirror)
    tile_in, tile_out = s.buffer_at(s.A, "t"), s.buffer_at(s.B, "t")
    longest = max(loop.iterations + loop.depth - 1 for loop in s.build("verilog").report.loops)
    assert estimate(s) > 3 * 32 * 128
    if how == "dataflow":
        s.dataflow(s.get_loops().S_t_0.t)
    else:
        s.double_buffer(tile_in, preload=2 if how == "preload" else 1)
        s.double_buffer(tile_out)
    assert memories(s)["A_buf"].banks == (3 if how == "preload" else 2)
    assert agreed_cycles(s) <= 1.1 * longest * (32 + (how == "preload"))


def test_a_convolution_reads_each_pixel_once():
    def convolve(A: int16[128, 128], W: int16[3, 3]) -> int32[126, 126]:
        B: int32[126, 126] = 0
        for y, x in allo.grid(126, 126):
            for r, c in allo.reduction(3, 3):
                B[y, x] += A[y + r, x + c] * W[r, c]
        return B

    s = allo.customize(convolve)
    s.reuse_at(s.reuse_at(s.A, "y"), "x")
    s.pipeline("x")
    assert s.loops_text.count(" A[") == 1
    assert agreed_cycles(s) <= 1.05 * 128 * 128


def test_a_sobel_pipeline_takes_a_cycle_a_pixel():
    def sobel(image: int16[128, 128], edges: uint8[126, 126]):
        g: int16[128, 128]
        for i, j in allo.grid(128, 128):
            g[i, j] = image[i, j] >> 1
        strength: int32[126, 126]
        for y, x in allo.grid(126, 126):
            gx = g[y, x + 2] + 2 * g[y + 1, x + 2] + g[y + 2, x + 2] - g[y, x] - 2 * g[y + 1, x] - g[y + 2, x]
            gy = g[y + 2, x] + 2 * g[y + 2, x + 1] + g[y + 2, x + 2] - g[y, x] - 2 * g[y, x + 1] - g[y, x + 2]
            strength[y, x] = abs(gx) + abs(gy)
        for a, b in allo.grid(126, 126):
            edges[a, b] = min(strength[a, b], 255)

    s = allo.customize(sobel)
    s.reuse_at(s.reuse_at(s.g, "y"), "x")
    s.dataflow("sobel")
    image = inputs(s)[0]
    assert allo.cosim(s, image, abs(image[2:, 2:])).cycles <= 1.05 * 128 * 128


def strided_and_padded(A: int32[16, 20], W: int32[3, 3], B: int32[8, 10]):
    for y, x in allo.grid(8, 10):
        for r, c in allo.reduction(3, 3):
            if 0 <= 2 * y + r - 1 < 16 and 0 <= 2 * x + c - 1 < 20:
                B[y, x] += A[2 * y + r - 1, 2 * x + c - 1] * W[r, c]


def one_row_high(A: int32[6, 12], B: int32[6, 10]):
    for y, x in allo.grid(6, 10):
        B[y, x] += A[y, x] - A[y, x + 2]


def one_output_row(A: int32[3, 12], B: int32[1, 10]):
    for y, x in allo.grid(1, 10):
        for r, c in allo.reduction(3, 3):
            B[y, x] += A[y + r, x + c]


def two_stencils(A: int32[9, 12], B: int32[7, 10], C: int32[8, 11]):
    for y, x in allo.grid(7, 10, name="wide"):
        B[y, x] = A[y, x] + A[y + 2, x + 2]
    for v, u in allo.grid(8, 11, name="narrow"):
        C[v, u] = A[v + 1, u] - A[v, u + 1]


@pytest.mark.parametrize(
    ("kernel", "split", "axes"),
    [
        (strided_and_padded, None, ["y x"]),
        (strided_and_padded, 4, ["y x.inner"]),
        (one_row_high, None, ["y x"]),
        (one_row_high, 3, ["x.inner"]),
        (one_output_row, None, ["y x"]),
        (two_stencils, None, ["y x", "v u"]),
    ],
)
def test_reuse_at_keeps_the_result(kernel, split, axes):
    s = allo.customize(kernel)
    if split:
        s.split("x", split)
    for chain in axes:
        window = s.A
        for axis in chain.split():
            window = s.reuse_at(window, axis)
    assert s.loops_text.count(" A[") == len(axes)
    agreed_cycles(s)


def test_compose_carries_layouts_through_nested_and_repeated_calls():
    def twice(A: int16[8, 12], D: int16[8, 12], B: int16[12, 16]) -> int32[8, 16]:
        return gemm(A, B) + gemm(D, B)

    def top(X: int16[2, 8, 12], Y: int16[12, 16]) -> int32[8, 16]:
        return twice(X[0], X[1], Y)

    inner = allo.customize(gemm)
    inner.vectorize("k", 4)
    middle = allo.customize(twice)
    middle.compose(inner)
    s = allo.customize(top)
    plain = estimate(s)
    s.compose(middle)
    assert (memories(s)["X"].banks, memories(s)["Y"].banks) == (4, 4)
    assert agreed_cycles(s) < plain / 3


def test_compose_finds_an_instance_by_its_id():
    @allo.generic("N")
    def double(A: "int32[N]"):
        for i in range(N):
            A[i] *= 2

    def top(A: int32[8], B: int32[12]):
        double[8, "a"](A)
        double[12, "b"](B)

    part = allo.customize(double, instantiate=[4])
    part.unroll(part.split("i", 2)[1])
    s = allo.customize(top)
    s.compose(part, id="b")
    assert [list(band.loops) for f in ("double_a", "double_b") for _, band in s.get_loops(f)] == [
        ["i"],
        ["i.outer", "i.inner"],
    ]


def test_a_schedule_prints_as_the_python_that_recreates_it():
    def top(A: int16[8, 12], B: int16[12, 16]) -> int32[8, 16]:
        return gemm(A, B)

    part = allo.customize(gemm)
    part.pipeline(part.tile("i", "j", 2, 4)[3], initiation_interval=2)
    part.partition(part.A, allo.Partition.Block, dim=[1], factor=2)
    s = allo.customize(top)
    s.compose([part])
    part.unroll("k")
    scope = {"allo": allo, "top": top, "gemm": gemm}
    exec(str(s), scope)
    assert str(scope["s"]) == str(s) and "unroll" not in str(s)


def test_two_schedules_of_one_kernel_are_apart():
    first, second = allo.customize(gemm), allo.customize(gemm)
    before = str(second)
    first.partition(first.A)
    twin = first.copy()
    first.split("i", 2)
    assert str(second) == before and "i.outer" not in str(twin) and "Complete" in twin.loops_text


def chained(A: int32[8, 16]):
    for t in range(1, 8):
        tile: int32[16]
        for j in range(16):
            tile[j] = A[t - 1, j]
        for k in range(16):
            A[t, k] += tile[k]


def overwritten(A: int32[8], B: int32[8], C: int32[8]):
    for i in range(8):
        B[i] = A[i]
    for m in range(8):
        A[m] = 0
    for j in range(8):
        C[j] = B[j]


def relayed_the_wrong_way(s):
    row = s.buffer_at(s.A, "j")
    return s.relay, row, s.unfold("S_i_j_0", [0, 1]), 0


REFUSALS = {
    "to": (transposing, lambda s: (s.to, s.B, "second")),
    "to an unknown stage": (two_stages, lambda s: (s.to, s.B, "secnd")),
    "to of an argument": (two_stages, lambda s: (s.to, s.A, "first")),
    "relay": (gemm, relayed_the_wrong_way),
    "compute_at": (overwritten, lambda s: (s.compute_at, "i", "j")),
    "compute_at backwards": (two_stages, lambda s: (s.compute_at, "x", "j")),
    "reuse_at": (seidel, lambda s: (s.reuse_at, s.A, "i")),
    "double_buffer": (chained, lambda s: (s.double_buffer, "tile")),
    "double_buffer of an argument": (chained, lambda s: (s.double_buffer, s.A)),
    "dataflow": (two_stages, lambda s: (s.dataflow, "first")),
    "inline": (two_stages, lambda s: (s.inline, "two_stage")),
    "compose": (two_stages, lambda s: (s.compose, allo.customize(gemm))),
}


def test_near_misses_are_refused(refusal, golden):
    messages = {}
    for name, (kernel, attempt) in REFUSALS.items():
        s = allo.customize(kernel)
        messages[name] = refusal(s, *attempt(s))
    golden("stage_refusals.txt", "".join(f"== {name}\n{text}\n" for name, text in messages.items()))


def test_size_fifos_finds_the_depth_of_a_bypass():
    def bypassed(A: int32[40]) -> int32[40]:
        B: int32[40]
        D: int32[40]
        for i in range(40, name="source"):
            B[i] = A[i]
            D[i] = A[i] + 1
        E: int32[40]
        for j in range(40, name="slow"):
            E[j] = D[j] * D[j] * D[j] * D[j]
        F: int32[40]
        for k in range(40, name="sink"):
            F[k] = B[k] + E[k]
        return F

    def with_fifos(s):
        return allo.cosim(s, *inputs(s), targets=["verilog"], configs={"lock_step": False}).cycles

    s = allo.customize(bypassed)
    s.dataflow("bypassed")
    full_speed = with_fifos(s)
    depths = s.size_fifos()
    assert depths["B"] > 4 and (depths["D"], depths["E"]) == (2, 2) and with_fifos(s) == full_speed
    assert f"depth={depths['B']}" in s.build("vitis_hls").hls_code and "s.fifo_depth('E', 2)" in str(s)
    s.fifo_depth("B", depths["B"] - 1)
    assert with_fifos(s) > full_speed


def test_compute_at_reaches_across_two_callees():
    def produce(A: int32[40], B: int32[40]):
        for i in range(40):
            B[i] = A[i] * 3

    def consume(B: int32[40], C: int32[40]):
        for j in range(40):
            C[j] = B[j] + 1

    def top(A: int32[40], C: int32[40]):
        B: int32[40]
        produce(A, B)
        consume(B, C)

    s = allo.customize(top)
    s.compute_at("produce:i", "consume:j")
    assert cycles(s) < 50


@pytest.mark.parametrize("streamed_first", [False, True])
def test_one_pe_can_have_a_schedule_of_its_own(streamed_first):
    def step(west: int32[6], east: int32[6]):
        for k in range(6):
            east[k] = west[k] + k

    def chain(A: int32[2, 6], B: int32[2, 6]):
        link: int32[2, 4, 6]
        for t, m in allo.grid(6, 2):
            link[m, 0, t] = A[m, t]
        for i, j in allo.grid(2, 3, name="PE"):
            step(link[i, j], link[i, j + 1])
        for u, n in allo.grid(6, 2):
            B[n, u] = link[n, 3, u]

    s = allo.customize(chain)
    pe = s.unfold("PE", [0, 1])
    if streamed_first:
        s.to(s.link, pe, axis=1)
    s.pipeline("step_2_1:k", 3)
    s.pipeline(s.get_loops("step_0_0")["S_k_0"]["k"], 2)
    s.to(s.link, pe, axis=1)
    assert sorted(loop.ii for loop in s.build("verilog").report.loops if loop.name == "k") == [1, 2, 3]
    cycles(s)
    with pytest.raises(allo.ScheduleError, match="no function 'step_1_2'"):
        s.pipeline("step_1_2:k")


def test_compute_at_leaves_the_caller_a_function():
    def produce(A: int32[8], B: int32[8]):
        for i in range(8):
            B[i] = A[i] * 3

    def middle(A: int32[8], C: int32[8]):
        B: int32[8]
        produce(A, B)
        for j in range(8):
            C[j] = B[j] + 1

    def top(A: int32[8], C: int32[8]):
        middle(A, C)

    s = allo.customize(top)
    s.compute_at("produce:i", "middle:j")
    assert list(s.design.functions) == ["middle", "top"]
    agreed_cycles(s, ["llvm"])
