"""`pack` and `dma_copy`, alone and with the other memory primitives."""

# A kernel declares an array with an annotation alone.

import itertools
import json

import pytest

import allo_like as allo
from allo_like.ir.types import Fixed, Stateful, float32, int8, int16, uint8
from tests.schedule.memory_support import (
    arguments,
    intervals,
    memories,
    on_every_target,
    on_the_cpu,
    ports,
    report,
)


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
