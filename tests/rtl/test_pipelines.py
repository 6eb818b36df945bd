"""What the Verilog compiler does for a kernel with no schedule, or hardly any."""

import dataclasses
import random

import numpy as np
import pytest

import allo_like as allo
from allo_like.errors import InternalError
from allo_like.ir.names import Namer
from allo_like.ir.types import float32, int16, int32, uint8
from hls_backends.rtl import netlist
from hls_backends.rtl.planning import regions
from hls_backends.rtl.scheduling.check import check_timetable
from tests.schedule.loop_kernels import cycles, gemm, inputs


def test_repeated_keys_are_forwarded_at_one_a_cycle():
    def histogram(keys: uint8[200], counts: int32[256]):
        for i in range(200):
            counts[keys[i]] += 1

    keys = np.random.default_rng(0).integers(0, 3, 200)
    assert (
        allo.cosim(allo.customize(histogram), keys, np.ones(256, np.int32), targets=["verilog"]).cycles < 208
    )


def test_independent_float_sums_take_turns():
    def matvec(A: float32[12, 40], x: float32[40]) -> float32[12]:
        y: float32[12]
        for i in range(12):
            total: float32 = 0
            for k in range(40):
                total += A[i, k] * x[k]
            y[i] = total
        return y

    assert cycles(allo.customize(matvec)) < 12 * 40 + 20


def test_a_sliding_window_needs_no_banks():
    def smooth(x: int16[107], y: int32[100]):
        for n in range(100, pipeline=True):
            y[n] = 0
            for t in range(8):
                y[n] += x[n + t]

    assert cycles(allo.customize(smooth)) < 107 + 8


def test_a_triangle_is_one_pipeline():
    def triangle(A: int32[24, 24], y: int32[24]):
        for i in range(24):
            for j in range(i + 1):
                y[j] += A[i, j] * A[j, i]

    assert cycles(allo.customize(triangle)) < 24 * 25 / 2 + 20


def test_banks_that_are_chosen_at_run_time_share_their_ports():
    def rotate(A: int32[64], B: int32[20], shift: uint8):
        for i in range(20):
            B[i] = A[3 * i + shift % 4] - A[3 * i + shift % 4 + 1] * 2 + A[3 * i + shift % 4 + 2] * 4

    s = allo.customize(rotate)
    s.partition(s.A, allo.Partition.Cyclic, dim=1, factor=5)
    assert allo.cosim(s, np.arange(64) ** 2, np.zeros(20, np.int32), 7, targets=["verilog"]).cycles < 32


@pytest.mark.parametrize("carried, adders", [("A[i]", 1), ("total", 2)])
def test_a_unit_with_many_users_gets_a_stage_or_a_twin(carried, adders):
    terms = " + ".join(f"{n}.5" for n in range(12))
    s = allo.customize(f"""
def chain(A: float32[8000], B: float32[8000]):
    total: float32 = 0
    for i in range(8000):
        total = {carried} + {terms}
        B[i] = total
""")
    s.pipeline("i", 12)
    hw = s.build("verilog")
    text = hw.rtl.files["chain.v"]
    assert text.count("chain_float32_add u_") == adders
    assert ("float32_add_operand" in text) == (adders == 1)
    hw(np.ones(8000, np.float32), B := np.zeros(8000, np.float32))
    np.testing.assert_array_equal(B, 73 if adders == 1 else 72 * np.arange(1, 8001))


def test_a_ram_deeper_than_any_block_is_built_in_two_parts():
    def shuffle(order: int32[33_000], out: int32[33_000]):
        kept: int32[33_000]
        for i in range(33_000):
            kept[i] = 7 * i
        for j in range(33_000):
            kept[order[j]] += j
        for k in range(33_000):
            out[k] = kept[k]

    hw = allo.customize(shuffle).build("verilog")
    assert len([name for name in hw.rtl.files if "_d32768_" in name or "_d232_" in name]) == 2
    order = np.random.default_rng(0).integers(32_760, 32_775, 33_000)
    expected = 7 * np.arange(33_000)
    np.add.at(expected, order, np.arange(33_000))
    hw(order, out := np.zeros(33_000, np.int32))
    np.testing.assert_array_equal(out, expected)
    assert hw.cycles < 4.1 * 33_000


def test_multipliers_are_shared_where_the_ii_allows():
    s = allo.customize(gemm)
    s.pipeline("j")
    report = s.build("verilog").report
    assert (report.loops[0].ii, report.estimated_dsp) == (6, 2)


def test_addresses_need_no_multiplier_or_divider():
    def shuffle(A: int32[7, 13], B: int32[91]):
        for n in range(91):
            B[n] = A[n // 13, n % 13]

    s = allo.customize(shuffle)
    code = [line.partition("//")[0] for line in s.build("verilog").verilog.splitlines()]
    assert not [line for line in code if " * " in line or " / " in line or " % " in line]
    assert cycles(s) < 96


def test_the_estimate_is_exact_where_nothing_stalls():
    s = allo.customize(gemm)
    s.buffer_at(s.A, "i")
    hw = s.build("verilog")
    hw(*inputs(s))
    assert hw.cycles == hw.report.estimated_cycles


@pytest.mark.parametrize("rule", ["used before it is computed", "a chain is too long|hardware is used twice"])
def test_the_checker_finds_a_broken_timetable(rule, monkeypatch):
    def broken(table):
        if "before" in rule:
            return check_timetable(dataclasses.replace(table, start=dict.fromkeys(table.start, 0)))
        return check_timetable(dataclasses.replace(table, binding=dict.fromkeys(table.binding, 0)))

    monkeypatch.setattr(regions, "check_timetable", broken)
    s = allo.customize(gemm)
    s.unroll("k", 2)
    with pytest.raises(InternalError, match=rule):
        s.build("verilog")


def test_the_netlist_checks_widths_drivers_and_loops():
    def module():
        made = netlist.Module("m", "", Namer())
        return made, made.declare("a", 4)

    m, a = module()
    with pytest.raises(InternalError, match="another width"):
        m.assign(a, netlist.LOW)
    m.output("o", a)
    with pytest.raises(InternalError, match="a has no driver"):
        m.finish()
    m.assign(a, m.wire("b", netlist.invert(a)))
    with pytest.raises(InternalError, match="combinational loop"):
        m.finish()
    m.assign(a, netlist.bits(0, 4))
    with pytest.raises(InternalError, match="two drivers"):
        m.finish()


@pytest.mark.parametrize(
    "configs",
    [{"frequency": 0}, {"frequency": "fast"}, {"devise": "u280"}, {"interface": "pci"}, {"stalls": 1}],
)
def test_bad_configs_are_refused(configs):
    with pytest.raises(allo.ConfigError):
        allo.customize(gemm).build("verilog", configs=configs)


def test_a_long_unrolled_sum_becomes_a_tree_even_as_a_subscript():
    def lookup(A: int16[600], T: int32[16], n: int16) -> int32:
        total: int32 = 0
        for k in range(600, unroll=True):
            total += A[k] + n
        return T[total % 16]

    s = allo.customize(lookup)
    s.partition(s.A)
    assert s.build("verilog").report.estimated_cycles < 12


def remainders(bits, divisor):
    source = f"""
def remainders(A: Int({bits})[40], B: Int({bits})[40]):
    for i in range(40, pipeline=True):
        B[i] = A[i] % {divisor}
"""
    return allo.customize(source)


@pytest.mark.parametrize(
    ("bits", "divisor", "device"),
    [(64, 10, "ecp5-85f"), (64, 1_000_003, "ecp5-85f"), (131, -77_777, "u280"), (300, 2**61 - 1, "ecp5-85f")],
)
def test_wide_remainders_by_a_constant(bits, divisor, device):
    draw, half = random.Random(bits), 1 << bits - 1
    A = [-half, half - 1, -1, 0, divisor, *(draw.randrange(-half, half) for _ in range(35))]
    B = np.zeros(40, object if bits > 64 else np.int64)
    remainders(bits, divisor).build("verilog", configs={"device": device})(np.array(A, B.dtype), B)
    assert B.tolist() == [a % divisor for a in A]


def test_the_area_of_a_remainder_grows_no_faster_than_its_width():
    short, long = (remainders(bits, 1_000_003).build("verilog").report.estimated_dsp for bits in (128, 1024))
    assert 0 < long <= 8 * short
