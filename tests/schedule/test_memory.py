"""The memory primitives: accepted cases on every target, and their effect in hardware."""

# A kernel declares an array with an annotation alone.

import itertools
import json

import numpy as np
import pytest

import allo_like as allo
from allo_like.ir.types import Fixed, Stateful, float32, int8, int16, int32, uint8


def arguments(s):
    rng = np.random.default_rng(0)
    return [rng.integers(-60 if p.dtype.signed else 0, 60, p.shape) for p in s.design.top.params]


def on_every_target(s):
    """Returns the measured cycles."""
    return allo.cosim(s, *arguments(s), targets=["llvm", "vitis_hls", "verilog"]).cycles


def on_the_cpu(s):
    return allo.cosim(s, *arguments(s), targets=["llvm"]).agreed == ["llvm"]


def report(s):
    return s.build("verilog").report


def memories(s):
    return {memory.name: memory for memory in report(s).memories}


def intervals(s):
    return {loop.name: loop.ii for loop in report(s).loops}


def ports(s, name):
    (argument,) = (a for a in s.build("verilog").manifest.arguments if a.name == name)
    return [port for bank in argument.banks for port in bank.ports]


def row_sums(A: int16[8, 8], B: int32[8]):
    for i in range(8):
        for j in range(8):
            B[i] += A[i, j]


def test_partition_gives_an_unrolled_loop_its_ports():
    s = allo.customize(row_sums)
    s.pipeline("i")
    assert intervals(s) == {"i": 4}
    s.partition(s.A, allo.Partition.Cyclic, dim=2, factor=4)
    assert intervals(s) == {"i": 1}
    assert len(ports(s, "A")) == 8


def scatter(A: int16[4, 6], where: uint8[4, 6], old: int16[4, 6], some: int16[4, 6], bins: int32[4, 5]):
    for i in range(4):
        for j in range(6):
            old[i, j] += A[i, j] * A[i, 5 - j]
            if A[i, j] > 0:
                some[i, j] = A[i, where[i, j] % 6]
            bins[i, where[i, j] % 5] += 1


def test_buffer_at_keeps_old_values_under_conditions_and_indirect_subscripts():
    s = allo.customize(scatter)
    copies = [s.buffer_at(name, "i") for name in ("A", "old", "some", "bins")]
    s.partition(copies[0])
    s.partition(s.old, allo.Partition.Block, dim=2, factor=4)
    s.partition(s.where, allo.Partition.Cyclic, dim=0, factor=3)
    s.partition(s.bins, dim=1)
    on_every_target(s)
    sizes = {name: (m.kind, m.banks * m.words) for name, m in memories(s).items() if name.endswith("_buf")}
    assert sizes == {
        "A_buf": ("register", 6),
        "old_buf": ("ram", 6),
        "some_buf": ("ram", 6),
        "bins_buf": ("ram", 5),
    }


def gemm(A: int8[8, 6], B: int8[6, 10]) -> int32[8, 10]:
    C: int32[8, 10] = 0
    for i, j in allo.grid(8, 10):
        for k in allo.reduction(6):
            C[i, j] += A[i, k] * B[k, j]
    return C


def test_caches_go_into_named_memories():
    s = allo.customize(gemm)
    s.cache_read(s.A, "registers", "i")
    s.cache_read(s.B, "BRAM")
    s.cache_write(s.C, "lutram", "i")
    on_every_target(s)
    found = {name: (m.kind, m.resource, m.banks, m.words) for name, m in memories(s).items()}
    assert found["A_cache"] == ("register", "auto", 6, 1)
    assert found["B_cache"] == ("ram", "bram", 1, 60)
    assert found["C_cache"] == ("ram", "lutram", 1, 10)


def test_a_cache_in_registers_frees_a_pipeline_from_the_ports():
    s = allo.customize(gemm)
    s.pipeline("j")
    assert intervals(s)["j"] == 3
    s.cache_read(s.B, "registers")
    assert intervals(s)["j"] == 1


def reverse(A: int16[100], C: int16[100]):
    B: int16[100]
    for i in range(100):
        B[i] = A[i] + 1
    for j in range(100):
        C[j] = B[99 - j]


@pytest.mark.parametrize(
    ("scope", "resource", "style"),
    [
        ("LUTRAM", "lutram", "distributed"),
        ("bram", "bram", "block"),
        ("shared", "bram", "block"),
        ("uram", "uram", "ultra"),
        (allo.Memory("BRAM", "RAM_1P"), "bram", "block"),
    ],
)
def test_set_scope_reaches_the_verilog_the_cpp_and_the_report(scope, resource, style):
    s = allo.customize(reverse)
    s.set_scope(s.B, scope)
    hw = s.build("verilog")
    assert f'ram_style = "{style}"' in hw.verilog
    assert f"ram ({resource})" in str(hw.report)
    assert f"impl={resource}" in str(s.build("vitis_hls"))


def test_tvms_local_is_registers_only_when_small():
    large, small = allo.customize(reverse), allo.customize(gemm)
    large.set_scope(large.B, "bram")
    large.set_scope(large.B, "local")
    small.partition(small.A, allo.Partition.Cyclic, dim=1, factor=2)
    small.set_scope(small.A, "local")
    assert (memories(large)["B"].kind, memories(large)["B"].resource) == ("ram", "auto")
    assert memories(small)["A"].banks == 48


def blur(A: int16[6, 8], C: int16[6, 8]):
    B: int16[6, 8]
    T: int16[20] = 1
    for y, x in allo.grid(6, 8):
        B[y, x] = A[y, x] * 3
    for i, j in allo.grid(6, 8):
        if A[i, j] > 0:
            T[j + 10] = B[i, 7 - j]
        C[i, j] = B[i, 7 - j] + T[17 - j]


def test_allocate_at_tile_and_align_set_the_storage():
    s = allo.customize(blur)
    s.compute_at("y", "i")
    assert (memories(s)["B"].words, memories(s)["T"].words) == (48, 20)
    s.allocate_at(s.B, "i")
    s.buffer_tile(s.T, (10, 8))
    assert (memories(s)["B"].words, memories(s)["T"].words) == (8, 8)
    s.buffer_align(s.B, None, (1, 5))
    s.buffer_align(s.T, 3)
    s.set_scope(s.B, "lutram")
    assert (memories(s)["B"].words, memories(s)["T"].words) == (10, 9)
    on_every_target(s)


def test_allocate_at_gives_each_iteration_the_first_value():
    def kernel(A: int16[4, 6], C: int16[4]):
        T: int16[4, 3] = 7
        for i in range(4):
            for j in range(6):
                T[i, j % 2] += A[i, j]
            C[i] = T[i, 0] * T[i, 1] + T[i, 2]

    s = allo.customize(kernel)
    s.allocate_at(s.T, "i")
    assert "T: int16[1, 3]" in s.loops_text
    assert on_the_cpu(s)


def rams(s):
    return [(m.name, *m.sharers) for m in report(s).memories if m.kind == "ram"]


def test_arrays_share_a_ram_by_default_at_no_cost_unless_one_is_unique():
    def kernel(A: int16[24], E: int16[24]):
        B: int16[24]
        C: int16[24]
        D: int16[24]
        for i in range(24):
            B[i] = A[i] + 1
        for j in range(24):
            C[j] = B[23 - j] * 3
        for k in range(24):
            D[k] = C[23 - k] - A[k]
        for m in range(24):
            E[m] = D[23 - m]

    s = allo.customize(kernel)
    assert rams(s) == [("B", "D"), ("C",)]
    cycles = allo.cosim(s, *arguments(s), targets=["verilog"]).cycles
    s.mem_unique(s.D)
    assert rams(s) == [("B",), ("C",), ("D",)]
    assert on_every_target(s) == cycles


def test_the_tiles_of_two_nests_share_a_ram():
    def kernel(A: int16[4, 9], B: int16[4, 9]):
        for i, j in allo.grid(4, 9):
            B[i, j] += A[i, 8 - j]
        for m, n in allo.grid(4, 9):
            A[m, n] += B[m, 8 - n]

    s = allo.customize(kernel)
    s.cache_read(s.A, axis="i")
    s.cache_read(s.B, axis="m")
    assert rams(s) == [("A_cache", "B_cache")]


def test_reused_by_takes_other_shapes_and_types():
    def kernel(A: int16[4, 6], E: float32[24]):
        B: Fixed(12, 2)[4, 6]
        C: int16[24]
        D: float32[5, 5] = 0.5
        for i, j in allo.grid(4, 6):
            B[i, j] = A[i, j] + 1
        for k in range(24):
            C[k] = B[3 - k // 6, k % 6]
        for m, n in allo.grid(4, 5):
            if A[m, n] > 0:
                D[m, n] = C[m * 6 + n]
        for p in range(24):
            E[p] = D[p // 5, p % 5]

    s = allo.customize(kernel)
    assert len(rams(s)) == 3
    s.reused_by(s.B, s.D)
    s.set_scope(s.D, "bram")
    assert rams(s) == [("B", "D"), ("C",)]
    shared = memories(s)["B"]
    assert (shared.words, shared.width, shared.resource) == (25, 32, "bram")
    on_every_target(s)


def test_reused_by_allows_an_update_in_place():
    def kernel(A: int16[9], D: int16[9]):
        B: int16[9]
        C: int16[9]
        for i in range(9):
            B[i] = A[i] + 1
        for j in range(9):
            C[j] = B[j] * 3
        for k in range(9):
            D[k] = C[8 - k]

    s = allo.customize(kernel)
    s.reused_by(s.B, s.C)
    assert rams(s) == [("B", "C")]
    assert on_the_cpu(s)


def test_reshape_changes_the_ports_and_the_call():
    s = allo.customize(gemm)
    s.reshape(s.A, (48,))
    s.reshape(s.C, (4, 4, 5))
    s.reshape(s.B, (4, 15))
    s.partition(s.C, dim=2)
    on_every_target(s)
    assert [a.shape for a in s.build("verilog").manifest.arguments] == [(48,), (4, 15), (4, 4, 5)]
    A, B = (np.arange(n, dtype=np.int8) for n in (48, 60))
    expected = A.reshape(8, 6).astype(np.int32) @ B.reshape(6, 10)
    assert np.array_equal(s.build()(A, B.reshape(4, 15)), expected.reshape(4, 4, 5))


def scale(A: int8[64], B: int8[64]):
    for i in range(64):
        B[i] = A[i] * 3


def test_an_unrolled_loop_moves_a_packed_word_in_one_access(tmp_path):
    s = allo.customize(scale)
    s.unroll("i", 8)
    assert intervals(s) == {"i": 4}
    s.pack(s.A, 0, 8)
    s.pack(s.B, 0, 8)
    assert intervals(s) == {"i": 1}
    (reader,), (writer,) = ports(s, "A"), ports(s, "B")
    assert (reader.we, writer.q) == (None, None)
    s.build("verilog", project=tmp_path)
    manifest = json.loads((tmp_path / "manifest.json").read_text())
    assert {pin["width"] for pin in manifest["pins"] if pin["name"] in (reader.q, writer.d)} == {64}
    assert manifest["arguments"][0]["packed"] == {"axis": 0, "factor": 8, "shape": [64]}
    assert "array_reshape variable=A cyclic factor=8 dim=1" in str(s.build("vitis_hls"))


def test_a_packed_array_is_still_written_an_element_a_cycle():
    s = allo.customize(scale)
    s.pack(s.B, 0, 4)
    assert intervals(s) == {"i": 1}


def test_the_first_element_is_in_the_low_bits():
    def kernel(i: uint8) -> int8:
        table: int8[40] @ Stateful = list(range(1, 41))
        table[i] += 1
        return table[i]

    s = allo.customize(kernel)
    s.pack(s.table, 0, 4)
    assert "32'h04030201" in s.build("verilog").verilog


def packable(A: int8[5, 7], F: float32[7], where: uint8[7], B: Fixed(10, 3)[5, 7]) -> int16[5, 7]:
    weights: int8[7] = [1, -2, 3, -4, 5, -6, 7]
    T: int16[5, 7]
    R: int16[5, 7]
    for i, j in allo.grid(5, 7):
        T[i, j] = A[i, j] * weights[j]
    for m, n in allo.grid(5, 7):
        R[m, n] = T[4 - m, where[n] % 7]
        if A[m, n] > 0:
            B[m, where[n] % 7] = A[m, n]
    for k in range(3):
        F[k] = -F[6 - k]
    return R


def packed_unevenly():
    s = allo.customize(packable)
    layouts = {"A": (0, 2), "F": (0, 3), "B": (1, 3), "weights": (0, 4), "T": (1, 4), "R": (1, 4)}
    for name, (axis, factor) in layouts.items():
        s.pack(name, axis, factor)
    s.unroll("j", 4)
    s.unroll("n", 4)
    return s


def test_pack_takes_any_array_and_extents_that_do_not_divide():
    s = packed_unevenly()
    on_every_target(s)
    assert (memories(s)["T"].words, memories(s)["T"].width) == (10, 64)


@pytest.mark.system
def test_packed_ports_have_no_unknown_bits():
    s = packed_unevenly()
    assert allo.cosim(s, *arguments(s), targets=["verilog"], configs={"simulator": "icarus"}).cycles


def test_units_that_write_one_word_do_not_race():
    s = allo.customize(scale)
    s.pack(s.B, 0, 4)
    s.parallel("i", 4)
    assert allo.cosim(s, *arguments(s), targets=["verilog"]).cycles


def padded(A: int8[8, 16], P: int8[10, 24]):
    for y, x in allo.grid(10, 24):
        if y >= 1 and y < 9 and x >= 4 and x < 20:
            P[y, x] = A[y - 1, x - 4]
        else:
            P[y, x] = -1


@pytest.mark.parametrize("dma_first", [False, True])
def test_a_burst_is_as_wide_as_both_of_its_ends(dma_first):
    s = allo.customize(padded)
    steps = [
        lambda: s.pack(s.A, 1, 4),
        lambda: s.partition(s.P, allo.Partition.Cyclic, dim=2, factor=8),
        lambda: s.dma_copy("y"),
    ]
    for step in steps[::-1] if dma_first else steps:
        step()
    (burst,) = report(s).loops
    assert (burst.loops, burst.ii, burst.iterations) == (("y", "x"), 1, 60)


def test_a_burst_pads_without_reading():
    s = allo.customize(padded)
    s.pack(s.A, 1, 4)
    s.pack(s.P, 1, 4)
    s.dma_copy("y")
    assert on_every_target(s) <= 60 + 5
    assert [port.q for port in ports(s, "P")] == [None]
    hw = s.build("verilog", configs={"waveform": "padded.vcd"})
    hw(*arguments(s))
    assert cycles_high(hw.waveform.read_text(), ports(s, "A")[0].ce) == 8 * 16 // 4


def cycles_high(vcd, pin):
    """At how many rising clock edges the pin is high."""
    header, _, changes = vcd.partition("$enddefinitions")
    codes = {words[4]: words[3] for words in map(str.split, header.splitlines()) if words[:1] == ["$var"]}
    high, count = False, 0
    for moment in changes.split("\n#"):
        lines = moment.splitlines()
        count += high and f"1{codes['ap_clk']}" in lines
        high = f"1{codes[pin]}" in lines or (high and f"0{codes[pin]}" not in lines)
    return count


def test_a_padded_cache_takes_the_guards_of_a_stencil():
    def kernel(A: int8[6, 8], B: int16[6, 8]):
        for i, j in allo.grid(6, 8):
            B[i, j] = (A[i, j - 1] if j > 0 else 9) + (A[i + 1, j] if i < 5 else 9) * (A[i, j] if j else 9)

    s = allo.customize(kernel)
    cache = s.cache_read(s.A, "lutram", "i", pad=9)
    s.dma_copy(cache)
    assert "A_cache: int8[2, 9]" in s.loops_text
    # The last guard skips an element of the array, so it has to stay.
    assert s.loops_text.splitlines()[-1].count(" if ") == 1
    on_every_target(s)


def add_flipped(X: int8[4, 6], Y: int8[4, 6]):
    for a, b in allo.grid(4, 6):
        Y[a, b] += X[3 - a, b]


def flip(row: int8[6], out: int8[6]):
    for c in range(6):
        out[c] = row[5 - c]


def caller(A: int8[4, 6], D: int8[4, 6]):
    T: int8[4, 6] = 1
    U: int8[4, 6]
    V: int8[4, 6] = 2
    add_flipped(A, T)
    for i in range(4):
        flip(T[i], U[i])
    add_flipped(U, V)
    add_flipped(V, D)


THROUGH_CALLS = [
    lambda s: s.pack(s.U, 1, 2),
    lambda s: s.reused_by(s.T, s.V),
    lambda s: s.cache_read(s.A, "bram"),
    lambda s: s.cache_write(s.D, "lutram"),
    lambda s: s.buffer_align(s.U, 3, 4),
    lambda s: s.partition(s.T, allo.Partition.Cyclic, dim=1, factor=2),
    lambda s: s.buffer_at(s.U, "i"),
]


def test_arrays_may_be_passed_to_callees():
    s = allo.customize(caller)
    for step in THROUGH_CALLS:
        step(s)
    on_every_target(s)


def test_the_order_of_the_primitives_does_not_matter():
    kernel = allo.customize(caller)
    for first, second in itertools.permutations(THROUGH_CALLS, 2):
        s = kernel.copy()
        first(s)
        second(s)
        assert allo.cosim(s, *arguments(s), targets=["llvm"]).agreed, s.script


def test_a_callees_schedule_reaches_the_callers_arrays():
    part = allo.customize(add_flipped)
    part.pack(part.X, 1, 3)
    part.set_scope(part.Y, "bram")
    s = allo.customize(caller)
    s.compose(part)
    assert (memories(s)["T"].resource, memories(s)["A"].width) == ("bram", 24)
    assert on_the_cpu(s)


def tiles(A: int8[8, 32], B: int8[8, 32]):
    for t in range(8):
        for i in range(32):
            B[t, i] = A[t, 31 - i] * 3


def load_compute_store():
    s = allo.customize(tiles)
    caches = s.cache_read(s.A, allo.Memory("BRAM"), "t"), s.cache_write(s.B, "bram", "t")
    for cache in caches:
        s.dma_copy(cache)
    return s, caches


def test_packed_bursts_and_double_buffers_work_together():
    s, caches = load_compute_store()
    before = report(s).estimated_cycles
    for array in (s.A, s.B):
        s.pack(array, 1, 8)
    for cache in caches:
        s.pack(cache, 0, 8)
        s.double_buffer(cache)
    s.vectorize("i", 8)
    assert allo.cosim(s, *arguments(s), targets=["verilog"]).cycles < before / 6


def test_the_script_recreates_the_schedule():
    s, caches = load_compute_store()
    s.buffer_tile(caches[0], (0, 40))
    scope = {"allo": allo, "tiles": tiles}
    exec(s.script, scope)
    assert scope["s"].loops_text == s.loops_text
