"""The memory primitives: accepted cases on every target, and their effect in hardware."""

# A kernel declares an array with an annotation alone.

import numpy as np
import pytest

import allo_like as allo
from allo_like.ir.types import Fixed, float32, int8, int16, int32, uint8
from tests.schedule.memory_support import (
    arguments,
    intervals,
    memories,
    on_every_target,
    on_the_cpu,
    ports,
    report,
)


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
