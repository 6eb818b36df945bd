"""`make sim` in a project."""

import shutil

import numpy as np
import pytest

import allo_like as allo
from allo_like.designs import catalog
from allo_like.ir.types import Int, Stream, float32, int16, int32, uint8
from hls_backends import tools
from hls_backends.simulation.verilator import find_verilator
from tests.rtl import axi_kernels
from tests.simulation.test_buses import negate, repeat

system = pytest.mark.system
AXI = {"interface": "axi"}
W = allo.Dim(max=30)


def make_sim(project, *options, env=None):
    finished = tools.run(["make", "-s", "sim", *options], project / "sim", env, check=False)
    return finished.returncode, finished.stdout.partition("make[")[0].partition("make:")[0]


def pick(table: Int(70)[3, 5], at: uint8[4]) -> Int(70)[2, 4]:
    found: Int(70)[2, 4] = 0
    for i, j in allo.grid(2, 4):
        found[i, j] = table[i, at[j]] - 1
    return found


def spoil(project, name, line):
    path = project / "sim" / "vectors" / name
    lines = path.read_text().splitlines()
    was, lines[line] = lines[line], f"{int(lines[line], 16) ^ 1:0{len(lines[line])}x}"
    path.write_text("\n".join(lines))
    return f"is 0x{was}, not 0x{lines[line]}\n"


@pytest.mark.parametrize("simulator", ["verilator", pytest.param("icarus", marks=system)])
def test_it_passes_or_names_the_first_difference(simulator, tmp_path):
    """Most sample inputs make a subscript of `pick` fault. make takes the simulator that it finds."""
    hw = allo.customize(pick).build(target="verilog", project=tmp_path / 'it\'s a "$HOME" <#1>')
    hw(np.zeros((3, 5), np.int8), np.zeros(4, np.uint8))
    verilator = find_verilator()
    env = {"VERILATOR": str(verilator.program) if simulator == "verilator" else "absent"}
    env["VERILATOR_ROOT"] = str(verilator.root)
    assert make_sim(hw.project, "OPT=-O0", env=env) == (0, f"PASS: pick in {hw.cycles} cycles\n")
    name = hw.manifest.arguments[-1].name
    spoil(hw.project, f"{name}.expected.hex", 7)
    first = spoil(hw.project, f"{name}.expected.hex", 6)
    assert make_sim(hw.project, env=env) == (2, f"FAIL: {name}[1, 2] {first}")


def ratios(A: float32[W, 3], n: int16) -> float32[W]:
    B: float32[W] = 0
    for i in range(W):
        B[i] = (A[i, 0] - A[i, 0]) / (A[i, 1] - A[i, 1]) if i == 2 else A[i, 2] + n
    return B


CASES = {
    "nan and sizes": (lambda: allo.customize(ratios), {}),
    "packed": (axi_kernels.copied, {}),
    "systolic": (lambda: catalog.load("systolic_explicit_gemm", (4, 4, 4)).schedule(), {}),
    "masters": (axi_kernels.uneven_lanes, AXI | {"memory_stalls": 0.3, "addresses": {"A": 0xFFE}}),
    "other pins": (axi_kernels.other_pins, AXI),
    "sizes on axi": (lambda: allo.customize(negate), AXI),
    "free-running": (lambda: allo.customize(repeat), AXI | {"control": "none", "stream_stalls": 0.5}),
}


@system
@pytest.mark.parametrize("name", CASES)
def test_every_kind_of_argument(name, tmp_path):
    schedule, configs = CASES[name]
    schedule().build(target="verilog", project=tmp_path, configs=configs)
    code, said = make_sim(tmp_path, "SIM=icarus")
    assert (code, said[:6]) == (0, "PASS: ")
    if name == "other pins":
        assert make_sim(tmp_path, "SIM=verilator", "OPT=-O0") == (0, said)
    spoilt = min(path.name for path in (tmp_path / "sim" / "vectors").glob("*.expected.hex"))
    difference = spoil(tmp_path, spoilt, 0)
    code, said = make_sim(tmp_path, "SIM=icarus")
    assert code and said.startswith(f"FAIL: {spoilt.partition('.')[0]}") and said.endswith(difference)


@system
def test_simulate_takes_files_through_axi(tmp_path):
    hw = axi_kernels.more_lanes_than_the_bus().build(target="verilog", project=tmp_path, configs=AXI)
    A, sim = np.arange(100, dtype=np.int32), tmp_path / "sim"
    hw(A, 0 * A)
    A.tofile(sim / "A.bin")
    tools.run(["make", "OPT=-O0"], sim)
    assert tools.run([sim / "simulate"], sim).stdout == f"done after {hw.cycles} cycles\n"
    assert (np.fromfile(sim / "B.out.bin", np.int32) == -A).all()


def copy(x: Stream[int32], y: Stream[int32]):
    for _ in range(3):
        y.put(x.get())


@system
def test_chosen_vectors_and_a_design_that_was_broken_by_hand(tmp_path):
    hw = allo.customize(copy).build(target="verilog", project=tmp_path)
    hw.write_vectors([10, -1, 3], [])
    assert (tmp_path / "sim/vectors/y.expected.hex").read_text() == "0000000a\nffffffff\n00000003\n"
    assert make_sim(tmp_path, "SIM=icarus")[0] == 0
    top = tmp_path / "rtl/copy.v"
    for pin, said in [("y_write", "FAIL: y gave 0 items, not 3\n"), ("ap_done", "FAIL: deadlock")]:
        top.write_text(hw.rtl.files["copy.v"].replace("endmodule", f"initial force {pin} = 0;\nendmodule"))
        shutil.rmtree(tmp_path / "sim/build")
        code, printed = make_sim(tmp_path, "SIM=icarus")
        assert code and printed.startswith(said)


def endless(n: int32) -> int32:
    steps: int32 = 0
    while n != 123456:
        steps += 1
    return steps


def huge(A: int32[2048, 1024]):
    for i, j in allo.grid(2048, 1024):
        A[i, j] += 1


@pytest.mark.parametrize(
    ("kernel", "configs", "why"),
    [
        (endless, {}, "took none of the sample inputs (assertion failed: a loop ran for too long"),
        (huge, {}, "too large"),
        (copy, {"vectors": False}, "none were asked for"),
    ],
)
def test_a_project_with_no_vectors_says_why(kernel, configs, why, tmp_path):
    allo.customize(kernel).build(target="verilog", project=tmp_path, configs=configs)
    code, said = make_sim(tmp_path)
    assert code and why in said and "hw.write_vectors" in said


def test_writing_vectors_needs_no_tool_and_is_repeatable(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", "")
    texts = []
    for name in "ab":
        catalog.load("gemm_int", (64, 64, 64)).schedule().build(target="verilog", project=tmp_path / name)
        texts.append({path.name: path.read_text() for path in (tmp_path / name / "sim/vectors").iterdir()})
    assert texts[0] == texts[1] and len(set(texts[0]["A.hex"].split())) > 100
