import numpy as np
import pytest

import allo_like as allo
from allo_like.ir.types import Stream, UInt, int8, int32, int64
from allo_like.runtime.interpreted import InterpretedModule
from tests.rtl.axi_kernels import CASES, LARGE, shared

AXI = {"interface": "axi"}


def inputs_for(s, rng):
    def draw(param):
        shape, dtype = getattr(param, "shape", ()), param.dtype
        if dtype.bits > 64:
            return np.asarray(rng.integers(-(2**62), 2**62, shape)).astype(object) << dtype.bits - 70
        values = rng.integers(max(dtype.lo, -(2**20)), min(dtype.hi, 2**20), shape)
        return values.astype(np.float32) if "float" in dtype.name else values if shape else int(values)

    return [draw(param) for param in s.design.top.params]


def outcome(module, args):
    own = [arg.copy() if isinstance(arg, np.ndarray) else arg for arg in args]
    results = module(*own)
    return [
        np.asarray(value).tolist() for value in (*own, *(results if isinstance(results, list) else [results]))
    ]


def check(case, configs):
    s, rng = case(), np.random.default_rng(1)
    hw, reference = s.build(target="verilog", configs=AXI | configs), InterpretedModule(s.original)
    kept = {
        word
        for note in hw.report.notes
        if "copied" in note or "waits for memory" in note
        for word in note.split()
    }
    assert kept & {param.name for param in s.design.top.signature} == set(CASES[case].split())
    in_memory = [argument for argument in hw.manifest.arguments if argument.bundle]
    for latency, stalls in ((64, 0), (1, 0.5), (300, 0.1)):
        hw.read_latency, hw.memory_stalls, hw.stream_stalls = latency, stalls, stalls
        hw.addresses = {
            argument.name: (n + 1 << 32) - min(argument.item_bytes, 8) * int(rng.integers(1, 70))
            for n, argument in enumerate(in_memory)
        }
        args = inputs_for(s, rng)
        assert outcome(hw, args) == outcome(reference, args)
        if not stalls and in_memory and hw.report.estimated_cycles:
            assert hw.report.estimated_cycles == pytest.approx(hw.cycles, rel=0.15)
    return hw


@pytest.mark.parametrize("case", CASES, ids=lambda case: case.__name__)
def test_every_way_to_use_memory_at_any_address_and_pace(case):
    assert check(case, {}).lint() == []


@pytest.mark.system
@pytest.mark.parametrize("case", CASES, ids=lambda case: case.__name__)
def test_no_unknown_value_reaches_a_pin(case):
    check(case, {"simulator": "icarus"})


@pytest.mark.parametrize("lanes, width", [(1, None), (16, 512)])
def test_a_vector_add_keeps_each_bus_busy(lanes, width):
    def add(A: int32[65536], B: int32[65536], C: int32[65536]):
        for i in range(65536):
            C[i] = A[i] + B[i]

    s = allo.customize(add)
    s.unroll("i", lanes)
    for name in "ABC":
        s.interface(name, "m_axi", bundle=f"bus_{name}", width=width)
    hw = s.build(target="verilog", configs={"read_latency": 64})
    A, B, C = np.arange(65536), np.arange(65536) * 7, np.zeros(65536, np.int32)
    hw(A, B, C)
    assert (C == A + B).all()
    for traffic in hw.traffic.values():
        beats = traffic.read_beats + traffic.write_beats
        assert beats >= 0.95 * hw.cycles
        assert beats >= 15 * (traffic.read_bursts + traffic.write_bursts)


def test_tiles_that_are_read_back_pay_a_round_trip_each():
    def mirror(A: int32[300, 256]):
        for t in range(20):
            for i in range(256):
                A[t + 1, i] = A[t, 255 - i] + 1

    s = allo.customize(mirror)
    s.dma_copy(s.cache_read(s.A, axis="t"))
    hw = s.build(target="verilog", configs=AXI | {"write_latency": 40})
    A = np.arange(300 * 256).reshape(300, 256)
    first = A[0].copy()
    hw(A)
    assert (A[20] == first + 20).all() and hw.cycles < 20 * (2 * 256 + 200)
    assert hw.report.estimated_cycles == pytest.approx(hw.cycles, rel=0.03)
    assert "A_arrival" not in hw.report.html()


def test_a_row_whose_bounds_are_data_pays_one_round_trip():
    def sums(starts: int32[11], values: int32[LARGE], totals: int32[10]):
        for row in range(10):
            total: int32 = 0
            for k in range(starts[row], starts[row + 1]):
                total += values[k]
            totals[row] = total

    hw = allo.customize(sums).build(target="verilog", configs=AXI)
    starts, values = np.arange(11) ** 2 * 20, np.arange(LARGE)
    hw(starts, values, totals := np.zeros(10, np.int32))
    assert (totals == np.add.reduceat(values[: starts[-1]], starts[:-1])).all()
    assert hw.cycles < starts[-1] + 12 * 110 and hw.traffic["gmem1"].read_beats == starts[-1]
    assert any("waits once each time for values" in note for note in hw.report.notes)


def test_no_master_is_narrower_than_an_element():
    def widen(A: int8[4], B: int64[4], C: UInt(1100)[4]):
        for i in range(4):
            B[i] = A[i] + C[i]

    for first, second in (
        ({"arg": "A", "width": 32}, {"arg": "B"}),
        ({"arg": "B"}, {"arg": "A", "width": 32}),
    ):
        s = allo.customize(widen)
        s.interface(kind="m_axi", bundle="memory", **first)
        with pytest.raises(allo.ScheduleError, match="for B, with elements of 64 bits, cannot be 32"):
            s.interface(kind="m_axi", bundle="memory", **second)
    with pytest.raises(allo.KernelError, match="the elements of C are wider than the 1024 bits"):
        allo.customize(widen).build(target="verilog", configs=AXI)


def test_a_stream_output_must_be_written_whichever_way_a_branch_goes():
    def halves(x: int8[8], y: int8[8]):
        for i in range(8):
            if x[i] > 0:
                y[i] = 1
            else:
                y[7 - i] = 0

    s = allo.customize(halves)
    s.interface(s.y, "axis")
    with pytest.raises(allo.KernelError, match="y cannot leave on a stream"):
        s.build(target="verilog")


def test_a_stray_subscript_is_a_fault_and_not_a_transfer():
    def shift(A: int32[LARGE], B: int32[LARGE], by: int32, to: int32):
        for i in range(40):
            B[i + to] = A[i + by]

    hw = allo.customize(shift).build(target="verilog", configs=AXI)
    A, B = np.arange(LARGE, dtype=np.int32), np.zeros(LARGE, np.int32)
    hw(A, B, LARGE - 40, 3)
    assert (B[3:43] == A[-40:]).all()
    for by, to in ((LARGE - 39, 0), (0, -1)):
        with pytest.raises(allo.SimulationError, match=r"subscript|bounds"):
            hw(A, B, by, to)


def test_run_time_shapes_are_dense_in_memory():
    H, W = allo.Dim(max=600), allo.Dim(max=700)

    def brighten(A: int8[H, W], B: int8[H, W], edge: int32[H]):
        for i in range(H):
            edge[i] = i
            for j in range(W):
                B[i, j] = A[i, j] + 1

    s = shared(allo.customize(brighten))
    s.unroll("j", 8)
    hw = s.build(target="verilog")
    for shape in ((1, 1), (5, 13), (3, 700)):
        A, B, edge = np.random.randint(-9, 9, shape), np.zeros(shape, np.int8), np.zeros(shape[0], np.int32)
        hw(A, B, edge)
        assert (B == A + 1).all() and (edge == np.arange(shape[0])).all()


def test_pins_follow_the_configs():
    def twice(x: Stream[int8], y: Stream[int8]):
        while True:
            y.put(x.get() * 2)

    def pins(**configs):
        hw = allo.customize(twice).build(target="verilog", configs=configs)
        assert all(name.startswith(hw.manifest.top) for name in hw.rtl.files) and hw.lint() == []
        return hw.manifest.top, {pin.name for pin in hw.manifest.pins}

    axis = {f"{name}_T{pin}" for name in "xy" for pin in ("DATA", "VALID", "READY")}
    assert pins(interface="axi", control="none", prefix="soc_") == (
        "soc_twice",
        {"ap_clk", "ap_rst_n", *axis},
    )
    assert pins(interface="axi", control="none", reset="high")[1] == {"ap_clk", "ap_rst", *axis}
    assert {"interrupt", "s_axi_control_AWADDR"} < pins(interface="axi")[1]
    assert {"ap_rst_n", "ap_start", "x_dout", "y_full_n"} < pins(reset="low")[1]


def test_registers_are_where_vitis_puts_them():
    def add(a: int32[8], b: int32[8], c: int32[8], n: int32):
        for i in range(8):
            c[i] = a[i] + b[i] + n

    arguments = allo.customize(add).build(target="verilog", configs=AXI).manifest.arguments
    assert [argument.register.offset for argument in arguments] == [0x10, 0x1C, 0x28, 0x34]


def _accumulate(A: int32[8], B: int32[8], n: int32):
    local: int32[8] = 1
    for i in range(8):
        B[i] += A[i] * n + local[i]


@pytest.mark.parametrize(
    "args, options, words",
    [
        (("local", "m_axi"), {}, "local is not an argument"),
        (("n", "m_axi"), {}, "n cannot have the interface 'm_axi'"),
        (("A", "pcie"), {}, "use ap_memory, m_axi, axis"),
        (("A", "m_axi"), {"width": 48}, "cannot be 48 bits wide"),
        (("A", "axis"), {"width": 48}, "a multiple of 32"),
        (("A", "m_axi"), {"bundle": "a b"}, "cannot be part of a pin's name"),
        (("A", "axis"), {"bundle": "gmem"}, "takes no bundle"),
        (("A", "m_axi"), {"bundle": "gmem", "width": 64}, "the bundle gmem is 128 bits wide"),
    ],
)
def test_a_bad_interface_is_refused(args, options, words):
    s = allo.customize(_accumulate)
    s.interface(s.B, "m_axi", bundle="gmem", width=128)
    with pytest.raises(allo.ScheduleError, match=words):
        s.interface(*args, **options)


@pytest.mark.parametrize(
    "kind, configs, words",
    [
        ("axis", {}, "B cannot leave on a stream"),
        ("m_axi", {"control": "none"}, "before the host had given its address|free-running|no control"),
        ("m_axi", {"prefix": "2 fast"}, "cannot start with '2 fast'"),
        ("m_axi", {"reset": "falling"}, "use 'high' or 'low'"),
    ],
)
def test_what_cannot_be_built_is_refused(kind, configs, words):
    s = allo.customize(_accumulate)
    s.interface(s.B, kind)
    with pytest.raises(allo.AlloError, match=words):
        s.build(target="verilog", configs=configs)


def test_the_examples_of_the_manual_run(manual):
    assert manual("interfaces.md")["hw"].traffic["gmem0"].read_beats == 300 * 64


def test_the_report_points_out_a_bus_that_is_mostly_idle():
    def copy(A: int32[LARGE], B: int32[LARGE]):
        for i in range(LARGE):
            B[i] = A[i]

    notes = shared(allo.customize(copy), 512).build(target="verilog").report.notes
    assert any(note.startswith("A moves 4 of its bus's 64 bytes a cycle") for note in notes)


def test_a_design_with_no_control_waits_for_its_registers():
    W = allo.Dim(max=100)

    def count(x: Stream[int32], y: Stream[int32], first: int32):
        total: int32 = first + W
        while True:
            total += x.get()
            y.put(total)

    totals = []
    allo.customize(count).build(target="verilog", configs=AXI | {"control": "none"})([1, 2], totals, 30, W=7)
    assert totals == [38, 40]


def test_a_tensor_of_no_dimensions_is_a_register():
    values, k = allo.te.placeholder((5,), "int32", name="values"), allo.te.reduce_axis((0, 5), name="k")
    total = allo.te.compute((), lambda: allo.te.sum(values[k], axis=k), name="total")
    hw = allo.te.create_schedule(total.op).build([values, total], target="verilog", configs=AXI)
    hw(np.arange(5, dtype=np.int32), out := np.zeros((), np.int32))
    assert out == 10
