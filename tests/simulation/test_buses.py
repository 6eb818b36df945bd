"""The memory, the host, the sources and the sinks of the built-in simulation."""

import itertools
from dataclasses import replace
from functools import cache

import numpy as np
import pytest

import allo_like as allo
from allo_like.errors import ConfigError, DeadlockError, SimulationError
from allo_like.ir.types import Live, Status, Stream, int16, int32, uint8, uint16
from hls_backends.simulation import VerilogModule

either_simulator = pytest.mark.parametrize(
    "simulator", ["verilator", pytest.param("icarus", marks=pytest.mark.system)]
)
N = allo.Dim(max=2000)
A = np.arange(-500, 500, dtype=np.int32) * 4321


def negate(A: int32[N], B: int32[N], flaw: uint8, y: Stream[uint8]):
    for i in range(N):
        B[i] = -A[i]
    y.put(flaw)


@cache
def negator():
    s = allo.customize(negate)
    s.interface("A", "m_axi", bundle="m", width=32)
    s.interface("B", "m_axi", bundle="m")
    s.interface("flaw", "ap_none")
    return s.build(target="verilog", configs={"interface": "axi"})


def module(built, simulator="verilator", rtl=None, **configs):
    return VerilogModule(
        rtl or built.rtl, built.written, None, {"simulator": simulator, **configs}, built.design
    )


def cycles(hw, count=1000):
    B, y = np.zeros(count, np.int32), []
    hw(A[:count], B, 0, y)
    assert (-A[:count] == B).all() and y == [0]
    return hw.cycles


@either_simulator
def test_each_latency_is_paid_once_since_bursts_overlap(simulator):
    hw = module(negator(), simulator, read_latency=1, write_latency=1)
    least = cycles(hw)
    assert 1000 < least < 1350
    hw.read_latency = 41
    assert cycles(hw) == least + 40
    hw.write_latency = 8
    assert cycles(hw) == least + 47
    traffic = hw.traffic["m"]
    assert traffic.read_beats == traffic.write_beats == 1000
    assert 4 <= traffic.read_bursts < 100 and 4 <= traffic.write_bursts < 100


def test_stalls_cost_what_their_chance_says_and_follow_the_seed():
    hw = module(negator(), memory_stalls=0.75)
    first = cycles(hw)
    assert 3700 < first < 6000 and cycles(hw) == first
    hw.stall_seed = 1
    assert cycles(hw) != first


def test_waiting_for_memory_is_a_stall_and_no_deadlock():
    hw = module(negator(), read_latency=5000, write_latency=3000, memory_stalls=0.99, record_timeline=True)
    assert cycles(hw, 3) > 8000
    assert hw.timeline.lengths.sum() == hw.cycles + 1
    assert 5000 < hw.timeline.stalled.sum(axis=1).max() < hw.cycles - 3000


@pytest.mark.system
def test_both_simulators_count_the_same():
    conditions = {"memory_stalls": 0.4, "stream_stalls": 0.5, "addresses": {"A": 0xFF4, "B": 0x2_0000_1FFC}}
    pair = [module(negator(), simulator, **conditions) for simulator in ("verilator", "icarus")]
    assert len({(cycles(hw, 300), cycles(hw, 7), hw.traffic["m"]) for hw in pair}) == 1


def test_arrays_lie_where_they_are_told():
    hw = module(negator())
    cycles(hw, 2)
    assert (hw.traffic["m"].read_bursts, hw.traffic["m"].write_bursts) == (1, 1)
    hw.addresses = {"A": 0x7_0000_0FFC, "B": 0x7_0000_1004}
    cycles(hw, 2)
    assert (hw.traffic["m"].read_bursts, hw.traffic["m"].write_bursts) == (2, 1)
    with pytest.raises(ConfigError, match="A and B overlap: A ends at 0x700001008"):
        cycles(hw, 3)


@either_simulator
@pytest.mark.parametrize(("name", "fault"), [("A", "read error"), ("B", "write error")])
def test_an_injected_error_comes_back_through_the_status_register(simulator, name, fault):
    hw = module(negator(), simulator, bus_errors={name: 19})
    with pytest.raises(SimulationError, match=f"the status of negate shows: {fault}\n"):
        cycles(hw, 20)
    with pytest.raises(ConfigError, match="is 19, but the array has 19 elements"):
        cycles(hw, 19)
    hw.bus_errors = {}
    cycles(hw, 20)


@pytest.mark.parametrize(
    ("configs", "words"),
    [
        ({"read_latency": 0}, "read_latency must be an integer from 1"),
        ({"write_latency": 2.5}, "write_latency must be an integer"),
        ({"memory_stalls": 1}, "memory_stalls is a chance from 0 to 0.99"),
        ({"stream_stalls": "often"}, "stream_stalls is a chance"),
        ({"addresses": [4096]}, "addresses must be a dict"),
        ({"addresses": {"y": 4096}}, "'y', which is no array behind m_axi"),
        ({"addresses": {"A": 4098}}, "must be a multiple of 4, not 0x1002"),
        ({"bus_errors": {"A": -1}}, r"bus_errors\['A'\] must be an integer from 0"),
        ({"vectors": "yes"}, "vectors is True or False"),
    ],
)
def test_bad_conditions(configs, words):
    with pytest.raises(ConfigError, match=words):
        module(negator(), **configs)


@either_simulator
def test_a_reset_in_mid_run_leaves_a_design_that_works(simulator):
    hw, B = module(negator(), simulator, memory_stalls=0.3), np.zeros(200, np.int32)
    undisturbed = cycles(hw, 200)
    for cycle in (0, 30, 150, 2000):
        hw.reset_during(cycle, A[::5], B, 0, [])
        assert not B.any() and hw.cycles is None
        assert hw.traffic["m"].read_beats == 200 if cycle == 2000 else hw.traffic["m"].read_beats < 100
        assert cycles(hw, 200) == undisturbed


#: For each value of `flaw` from 1: a pin, what it carries instead of `own`, and what the bench has to say.
FLAWS = [
    ("m_axi_m_AWADDR", "own + 4", "writes the beat at 0x100002050, which is outside its arguments"),
    ("m_axi_m_ARADDR", "own + 4092", "starts a burst of .* beats that crosses 4 KiB"),
    (
        "m_axi_m_ARADDR",
        "own + 4",
        "reads the beat at 0x100000050, which is outside.*A is at 0x100000000 to 0x100000050",
    ),
    ("m_axi_m_AWADDR", "own - 8192", "writes bytes outside its outputs"),
    ("m_axi_m_ARBURST", "2'd2", "is narrow or not INCR"),
    ("m_axi_m_AWSIZE", "3'd0", "is narrow or not INCR"),
    ("m_axi_m_WLAST", "1'b0", "WLAST is wrong on beat"),
    ("m_axi_m_WDATA", "own ^ {31'd0, tick}", "m_axi_m_WVALID fell, or its payload changed"),
    ("interrupt", "own || m_axi_m_WVALID", "done before its memory has answered every burst"),
    ("s_axi_control_BVALID", "1'b0", "the slave does not answer an access of register 0x10"),
    ("s_axi_control_RRESP", "2'd2", "the slave refused an access of register 0x0"),
    ("s_axi_control_RDATA", "32'd0", "raised its interrupt, but register 0 does not show done"),
    ("y_TVALID", "own || m_axi_m_WVALID && tick", "y_TVALID fell, or its payload changed"),
]


@cache
def flawed():
    rtl = negator().rtl
    pins = rtl.manifest.pins
    lines = [f"module flawed ({', '.join(f'{p.direction} wire [{p.width - 1}:0] {p.name}' for p in pins)});"]
    lines += ["reg tick = 0;", "always @(posedge ap_clk) tick <= !tick;"]
    for pin in (pin for pin in pins if pin.direction == "output"):
        choices = [
            f"flaw == {n} ? {text} : " for n, (name, text, _) in enumerate(FLAWS, 1) if name == pin.name
        ]
        value = "".join([*choices, "own"]).replace("own", f"own_{pin.name}")
        lines += [f"wire [{pin.width - 1}:0] own_{pin.name};", f"assign {pin.name} = {value};"]
    joined = ", ".join(f".{p.name}({'own_' * (p.direction == 'output')}{p.name})" for p in pins)
    lines += [f"negate inner ({joined});", "endmodule"]
    processes = tuple(
        replace(process, moves=f"inner.{process.moves}", edge_waits=()) for process in rtl.manifest.processes
    )
    manifest = replace(rtl.manifest, top="flawed", processes=processes, fifos=())
    return replace(rtl, manifest=manifest, files=rtl.files | {"flawed.v": "\n".join(lines)})


@either_simulator
def test_every_breach_of_the_protocol_is_named(simulator):
    hw = module(negator(), simulator, flawed(), memory_stalls=0.6, stream_stalls=0.8)
    for flaw, (_, _, words) in enumerate(FLAWS, 1):
        with pytest.raises(SimulationError, match=f"(?s){words}"):
            hw(A[:20], np.zeros(20, np.int32), flaw, [])
    cycles(hw, 20)


def repeat(x: Stream[int16], y: Stream[int32], gain: Live[int16], seen: Status[uint16]):
    count: uint16 = 0
    while True:
        sample = x.get()
        gain.swap()
        count += 1
        for _ in range(3):
            y.put(sample * gain)
        seen.put(count)


@cache
def repeater():
    return allo.customize(repeat).build(target="verilog", configs={"control": "none"})


@either_simulator
def test_a_free_running_design_drains_and_goes_on(simulator):
    hw, x, y, seen = module(repeater(), simulator), np.arange(600), [], []
    hw(x, y, 2, seen)
    assert y == np.repeat(2 * x, 3).tolist() and 1800 <= hw.cycles < 1820
    hw.stream_stalls = 0.9
    hw([7, 8], y, None, seen)
    assert y[1800:] == [14] * 3 + [16] * 3 and seen == [600, 602]


@either_simulator
def test_what_an_output_has_no_room_for_comes_in_the_next_call(simulator):
    hw, first, rest = module(repeater(), simulator, stream_stalls=0.5), np.zeros(4, np.int32), []
    hw(np.arange(1, 21), first, 1, [])
    assert hw.unread["x"] > 10
    hw([], rest, None, [])
    assert [*first, *rest] == np.repeat(np.arange(1, 21), 3).tolist()


@either_simulator
def test_a_live_register_changes_in_mid_call_and_stays(simulator):
    hw, y = module(repeater(), simulator), []
    hw.write_at(200, "gain", 5)
    hw.write_at(100, "gain", -3)
    hw(np.ones(100, np.int16), y, 2, [])
    runs = [(gain, len(list(items))) for gain, items in itertools.groupby(y)]
    assert [gain for gain, _ in runs] == [2, -3, 5]
    assert 100 <= runs[0][1] <= 120 and 97 <= runs[1][1] <= 103
    hw([1], y, None, [])
    assert y[-1] == 5
    with pytest.raises(ConfigError, match="has no live register 'seen'"):
        hw.write_at(0, "seen", 1)


def test_a_reset_takes_a_free_running_design_back_to_its_start():
    hw, y, seen = module(repeater()), [], []
    hw.reset_during(50, np.arange(100), y, 9, seen)
    hw([4], y, 1, seen)
    assert (y, seen) == ([4, 4, 4], [1])


def total(x: Stream[int16]) -> int32:
    result: int32 = 0
    for _ in range(4):
        result += x.get()
    return result


@either_simulator
def test_a_kernel_that_ends_leaves_items_or_starves(simulator):
    hw = allo.customize(total).build(target="verilog", configs={"simulator": simulator, "stream_stalls": 0.5})
    assert (hw([1, 2, 3, 4, 5, 6]), hw.unread, hw([7, 8])) == (10, {"x": 2}, 26)
    with pytest.raises(DeadlockError, match="waits for the input x, which is used up"):
        hw([1, 2, 3])
