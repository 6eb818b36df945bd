import pytest

import allo_like as allo
from allo_like.errors import ConfigError, ToolError
from allo_like.ir.scalars import Int
from hls_backends import cores
from hls_backends.synthesis import flow, hierarchy
from hls_backends.synthesis.cells import count
from tests.simulation.handmade import BODY, tiny


def test_luts_include_shift_registers_and_ram():
    assert count({"LUT6": 3, "SRL16E": 2, "RAM32M16": 1, "CARRY4": 9, "FDRE": 9}, "lut") == 13


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"device": "u280", "place": True}, "no open tool places"),
        ({"device": "vck190"}, "Yosys cannot map"),
        ({"device": "u999"}, "there is no device"),
    ],
)
def test_refusals(options, words):
    with pytest.raises(ConfigError, match=words):
        tiny(Int(8)).synthesize(**options)


@pytest.mark.system
@pytest.mark.parametrize("device", ["u280", "pynqz2", None])
def test_area_leaves_out_the_arguments(device):
    area = tiny(Int(32)).synthesize(device=device)
    assert (area.dsp, area.bram, area.latches, area.fmax_mhz) == (0, 0, 0, None)
    assert 64 < area.ff < 100 and 64 < area.lut < 300


@pytest.mark.system
def test_paths_through_pins_are_timed():
    quick = tiny(Int(32)).synthesize(place=True)
    slow = tiny(Int(32), body=BODY.replace("total_i + item", "total_i * A_0_q0")).synthesize(place=True)
    assert 100 < quick.fmax_mhz > 1.5 * slow.fmax_mhz
    assert slow.critical_path[-1].arrival_ns == pytest.approx(1000 / slow.fmax_mhz, abs=0.05)


@pytest.mark.system
@pytest.mark.parametrize("device", ["u280", None])
def test_a_latch_is_an_error(device):
    body = "reg held;\nalways @(*) if (ap_start) held = mode[0];" + BODY.replace("= calls;", "= held;")
    with pytest.raises(ToolError, match=r"Latch inferred for signal .*held"):
        tiny(Int(8), body=body).synthesize(device=device)


@pytest.mark.system
@pytest.mark.parametrize("family", ["ecp5", "xcup"])
def test_memories_need_no_collision_logic(family):
    ports = [["rw"], ["rw", "rw"], ["r", "w"], ["rw", "r"]]
    files = {f"m{n}.v": cores.ram(f"m{n}", 18, 1024, each) for n, each in enumerate(ports)}
    instances = ["m0 a", "m1 b", "m2 c", "m3 d"]
    pins = [
        "clock, at[0+:10], on[0], on[1], d, q[0+:18]",
        "clock, at[0+:10], on[2], on[1], d, q[18+:18], at[10+:10], on[3], on[4], d, q[36+:18]",
        "clock, at[0+:10], on[0], q[54+:18], at[10+:10], on[5], on[1], d",
        "clock, at[0+:10], on[6], on[1], d, q[72+:18], at[10+:10], on[0], q[90+:18]",
    ]
    files["top.v"] = (
        "module top (input clock, input [19:0] at, input [6:0] on, input [17:0] d, output [107:0] q);"
        + "".join(f"{instance}_ram ({each});" for instance, each in zip(instances, pins, strict=True))
        + "endmodule"
    )
    cells = flow.map_cells(files, "top", family)
    assert (count(cells, "bram"), count(cells, "ff")) == (4, 0)
    assert count(cells, "lut") <= 10


def copies(count, padding=0):
    """A top with `count` instances of a module with two instances of an 8-bit register."""
    pins = "(input clock, input [7:0] d, output [7:0] q);"
    chain = "".join(f"\npair p{n} (clock, w[{8 * n}+:8], w[{8 * n + 8}+:8]);" for n in range(count))
    return {
        "cell8.v": f"module cell8 {pins} reg [7:0] r; always @(posedge clock) r <= r + d; assign q = r;"
        f"{' ' * padding}endmodule",
        "pair.v": f"module pair {pins} wire [7:0] m;"
        "\ncell8 a (clock, d, m);\ncell8 b (clock, m, q); endmodule",
        "top.v": f"module top {pins} wire [{8 * count + 7}:0] w; assign w[7:0] = d, q = w[{8 * count}+:8];"
        f"{chain} endmodule",
    }


def test_only_a_large_design_of_many_copies_is_split():
    assert hierarchy.is_worth_splitting(copies(20, padding=100_000), "top")
    assert not hierarchy.is_worth_splitting(copies(10, padding=100_000), "top")
    assert not hierarchy.is_worth_splitting({"top.v": " " * 10**7}, "top")


@pytest.mark.system
@pytest.mark.parametrize("family", ["ecp5", "xcup"])
def test_each_module_counts_as_often_as_it_is_used(family):
    cells = flow.map_cells(copies(3), "top", family, flatten=False)
    assert count(cells, "ff") == 3 * 2 * 8
    assert not {"pair", "cell8"} & cells.keys()


@pytest.mark.system
def test_a_design_that_was_not_flattened_says_so():
    area = tiny(Int(8)).synthesize(device="u280", flatten=False)
    assert not area.flattened
    assert "multiplied by its instances" in str(area)


@pytest.mark.system
def test_a_long_stateful_array_is_synthesised():
    source = """
def delay(x: int8, at: UInt(13)) -> int8:
    past: int8[1 << 13] @ Stateful
    old = past[at]
    past[at] = x
    return old
"""
    assert allo.customize(source).build(target="verilog").synthesize().bram == 4


@pytest.mark.system
def test_a_design_that_does_not_fit_is_not_placed():
    source = """
def delay(x: int32[1 << 17], y: int32[1 << 17]):
    past: int32[1 << 17]
    for i in range(1 << 17):
        past[i] = x[i]
    for j in range(1 << 17):
        y[j] = past[(1 << 17) - 1 - j]
"""
    hw = allo.customize(source).build(target="verilog")
    assert not hw.synthesize().fits
    with pytest.raises(ConfigError, match=r"\d+ BRAM, and ecp5-85f has 83640, 156 and 208"):
        hw.synthesize(place=True)
