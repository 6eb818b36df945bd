"""Projects, their test benches, and the modes that need a vendor's tool."""

import subprocess

import numpy as np
import pytest

import allo_like as allo
from allo_like.errors import ConfigError, ToolError
from allo_like.ir.types import Int, Stateful, float32, int8, int32
from hls_backends.vitis import compiler


def scale(A: int32[8], by: int8) -> int32[8]:
    B: int32[8] = 0
    for i in range(8):
        B[i] = A[i] * by
    return B


def make_csim(project):
    return subprocess.run(["make", "csim", "CXXFLAGS=-O0"], cwd=project, capture_output=True, text=True)


def edit(path, old, new):
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new))


def test_the_test_bench_passes_and_can_fail(tmp_path):
    def gemv(A: float32[4, 6], x: float32[6], count: Int(5)[1]) -> float32[4]:
        y: float32[4] = 0
        for i, k in allo.grid(4, 6):
            y[i] += A[i, k] * x[k]
        count[0] += 1
        return y

    s = allo.customize(gemv)
    s.reorder("k", "i")
    project = tmp_path / "my $HOME 'a' <prj>"
    module = s.build(target="vitis_hls", mode="csyn", project=project)
    assert module.hls_code == (project / "kernel.cpp").read_text()
    assert module.host_code == (project / "host.cpp").read_text()
    assert str(module) == f"HLSModule(gemv, csyn, {project})"
    passed = make_csim(project)
    assert (passed.returncode, passed.stdout.splitlines()[-1]) == (0, "PASS")

    edit(project / "kernel.cpp", "k < 6", "k < 5")
    failed = make_csim(project)
    assert failed.returncode != 0
    assert "y, element 0: got" in failed.stdout and "FAIL" in failed.stdout


def test_the_test_bench_finds_inputs_on_which_the_kernel_ends_or_takes_given_ones(tmp_path):
    def chase(links: int32[8], key: int32) -> int32:
        calls: int32 @ Stateful = 0
        calls += 1
        assert key == 77 or key < 8
        at: int32 = links[links[0]]
        while key > 1 and key != 77:
            at += 1
        return at + calls

    module = allo.customize(chase).build(target="vhls", mode="csim", project=tmp_path)
    edit(tmp_path / "host.cpp", "(1ll << 28)", "1000")
    edit(tmp_path / "kernel.cpp", "result = at", "result = (key == 77) + at")
    assert make_csim(tmp_path).returncode == 0
    module.write_inputs(np.arange(8, dtype=np.int32), 77)
    assert "result, element 0: got 0x00000002, expected 0x00000001" in make_csim(tmp_path).stdout


@pytest.mark.parametrize(
    ("target", "mode", "solution", "steps"),
    [
        ("vhls", "csyn", "", ["csynth_design"]),
        ("vivado_hls", "csyn|csim", "", ["csim_design -O", "csynth_design"]),
        ("vivado_hls", "hw", "", ["csynth_design", "export_design -format ip_catalog"]),
        ("vitis_hls", "hw_emu", " -flow_target vitis", ["csynth_design", "cosim_design -rtl verilog"]),
        ("vitis_hls", "hw", " -flow_target vitis", ["csynth_design", "export_design -format xo"]),
        ("vivado_hls", "impl", "", ["csynth_design", "export_design -format ip_catalog -flow impl"]),
        ("pynq", "impl", " -flow_target vivado", ["csynth_design", "export_design -format ip_catalog"]),
    ],
)
def test_run_tcl(tmp_path, target, mode, solution, steps):
    configs = {"device": "pynqz2", "frequency": 125, "num_output_args": 1}
    allo.customize(scale).build(target=target, mode=mode, project=tmp_path, configs=configs)
    lines = [line for line in (tmp_path / "run.tcl").read_text().splitlines() if line]
    assert "set_top scale" in lines
    assert lines[lines.index(f"open_solution -reset solution1{solution}") + 1 :] == [
        "set_part {xc7z020clg400-1}",
        "create_clock -period 8",
        *steps,
        "exit",
    ]


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"mode": "hw_emu"}, "vhls has no mode 'hw_emu'"),
        ({"mode": "csim|"}, "no mode ''"),
        ({"project": "unwritten.prj"}, "a project needs a mode"),
        ({"configs": {"device": "ecp5-85f"}}, "no device 'ecp5-85f'"),
        ({"configs": {"frequency": 0}}, "the frequency is 0"),
        ({"configs": {"frequency": "300"}}, "the frequency is '300'"),
        ({"configs": {"devise": "u280"}}, "no config 'devise'"),
        ({"configs": {"interface": "axi"}}, "the default interface of vhls is 'memory', not 'axi'"),
    ],
)
def test_bad_options(options, words):
    with pytest.raises(ConfigError, match=words):
        allo.customize(scale).build(target="vhls", **options)


@pytest.mark.parametrize(("target", "interface"), [("vitis_hls", "axi"), ("vhls", "memory")])
def test_a_config_may_name_the_default_interface(target, interface):
    s = allo.customize(scale)
    assert s.build(target, configs={"interface": interface}).hls_code == s.build(target).hls_code


def test_missing_headers_are_needed_only_by_kernels_that_use_them(monkeypatch):
    def odd(x: Int(5)) -> Int(5):
        return x + 1

    monkeypatch.setattr(compiler, "find_headers", lambda: None)
    assert (
        allo.customize(scale).build(target="vhls", mode="csim")(np.ones(8, np.int32), 2).tolist() == [2] * 8
    )
    with pytest.raises(ToolError, match=r"pip install .allo-like\[csim\]"):
        allo.customize(odd).build(target="vhls", mode="csim")(1)
