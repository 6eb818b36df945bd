"""Calls that run the vendor's tools, against stand-ins, and the reports that they read."""

import configparser
import re
import runpy
import subprocess
import sys
from types import SimpleNamespace

import numpy as np
import pytest

import allo_like as allo
from allo_like import progress
from allo_like.backend import hls
from allo_like.errors import ConfigError, ToolError
from allo_like.ir.types import Int, int8, int32
from hls_backends.vitis import read_cosimulation, read_synthesis
from hls_backends.vitis.boards import BOARDS
from hls_backends.vitis.reports import Area, Count, Pin
from tests.vitis.stand_ins import COSIMULATION, SYNTHESIS, Tools
from tests.vitis.test_project import scale
from tests.vitis.test_systems import sized, store_oversize_inputs

AWKWARD = "a b 'c' \"d\" $HOME $(e) `f` <g> #h; [i] {j} \\k%"
A = np.arange(8, dtype=np.int32)


@pytest.fixture
def tools(tmp_path, monkeypatch):
    return Tools(tmp_path / "bin", monkeypatch)


@pytest.fixture
def project(tmp_path):
    return tmp_path / AWKWARD


def built(project, mode, target="vitis_hls", **configs):
    return allo.customize(scale).build(target, mode, project, configs)


def test_a_report_of_synthesis(tmp_path):
    (tmp_path / "csynth.xml").write_text(SYNTHESIS)
    report = read_synthesis(tmp_path / "csynth.xml")
    top, (module,) = report.top, report.modules
    assert (report.version, report.target_ns, report.uncertainty_ns, top.period_ns) == (
        "2023.2",
        8,
        2.16,
        5.84,
    )
    assert (top.latency, top.average_latency, top.interval) == (Count(31, 40), 35, Count(32, 41))
    assert (top.area, report.available) == (Area(2, 3, 500, 700, 0), Area(280, 220, 106400, 53200, None))
    assert report.pins == (Pin("ap_clk", "ap_ctrl_hs", "in", 1),)
    assert (module.latency, module.interval, module.pipeline) == (Count(None, None), Count(1, 94), "dataflow")
    assert module.area == Area(None, 0, 12, None, None)
    assert str(report).splitlines()[1:] == [
        "  latency 31 to 40 cycles, interval 32 to 41",
        "  clock period 5.84 ns for a target of 8.0 ns",
        "  2 BRAM_18K, 3 DSP, 500 FF, 700 LUT, 0 URAM",
        "  load_A/l_rows: 1 to 4 iterations, not pipelined, ? cycles",
        "  load_A/Latency_: 8 iterations, II 2, 9 cycles",
        "  kernel.cpp:9: unroll: warning: Ignored.",
    ]


@pytest.mark.parametrize(
    ("text", "total"), [(COSIMULATION, 104), (COSIMULATION.replace("    104|", ""), None)]
)
def test_a_report_of_cosimulation(tmp_path, text, total):
    (tmp_path / "rpt").write_text(text)
    report = read_cosimulation(tmp_path / "rpt")
    assert (report.language, report.passed, report.total_cycles) == ("Verilog", True, total)
    assert (report.latency, report.average_latency, report.interval) == (Count(50, 53), 51, Count(None, None))


@pytest.mark.parametrize("text", [None, "", SYNTHESIS[:500], "<html/>", COSIMULATION.replace("Pass", "NA")])
@pytest.mark.parametrize("read", [read_synthesis, read_cosimulation])
def test_a_missing_or_broken_report(tmp_path, read, text):
    if text is not None:
        (tmp_path / "report").write_text(text)
    with pytest.raises(ToolError, match="cannot read the report"):
        read(tmp_path / "report")


@pytest.mark.parametrize(
    ("target", "mode", "present", "absent"),
    [
        ("vhls", "csyn", ["vitis_hls"], "vivado_hls"),
        ("vitis_hls", "cosim", [], "vitis_hls or vitis-run"),
        ("vitis_hls", "hw", ["vitis_hls"], r"v\+\+"),
        ("vitis_hls", "hw_emu", ["v++"], "emconfigutil"),
        ("pynq", "impl", ["vitis_hls"], "vivado"),
    ],
)
def test_a_missing_tool_is_named_before_any_runs(tools, project, target, mode, present, absent):
    tools.install(*present)
    with pytest.raises(ToolError, match=f"needs {absent} on PATH"):
        built(project, mode, target)()
    assert tools.calls() == []


@pytest.mark.parametrize(
    ("target", "command"),
    [
        ("vivado_hls", ["vivado_hls", "-f", "run.tcl"]),
        ("vitis_hls", ["vitis_hls", "-f", "run.tcl"]),
        ("pynq", ["vitis-run", "--mode", "hls", "--tcl", "run.tcl"]),
    ],
)
def test_a_call_runs_the_tool_and_returns_its_reports(tools, project, target, command):
    assert not hls.is_available(target)
    tools.install(command[0])
    assert hls.is_available(target)
    module = built(project, "cosim", target)
    report = module()
    assert tools.calls() == [command] and report is module.vendor_report
    assert (report.synthesis.top.area.dsp, report.cosimulation.total_cycles) == (3, 104)
    assert "has started" in (project / "make-hls.log").read_text()


def test_progress_shows_the_tools_lines_as_they_come(tools, project, monkeypatch):
    shown = []
    monkeypatch.setattr(
        progress.Task, "__setattr__", lambda t, k, v: (vars(t).update({k: v}), shown.append(v))
    )
    tools.install("vitis_hls")
    built(project, "csyn")()
    assert "Vitis HLS" in shown and "INFO: vitis_hls has started" in shown


def test_failures_and_stale_reports_do_not_pass(tools, project, monkeypatch):
    tools.install("vitis_hls")
    module = built(project, "cosim")
    module()
    for variable, value, words in [
        ("STAND_IN_IDLE", "", "cannot read the report .*csynth.xml"),
        ("STAND_IN_VERDICT", "Fail", "failed co-simulation"),
        ("STAND_IN_FAILS", "run.tcl", "(?s)Vitis HLS failed.*out of licences.*make-hls.log"),
    ]:
        with monkeypatch.context() as patched, pytest.raises(ToolError, match=words):
            patched.setenv(variable, value)
            module()
        assert module.vendor_report is None
    with pytest.raises(ConfigError, match="does not run the kernel"):
        built(project, "csyn")(A, 1)


def test_the_unified_flow_takes_each_step_from_its_cfg(tools, project):
    tools.install("vitis-run", "v++")
    module = built(project, "csim|cosim|export", flow="unified", device="kv260", frequency=250)
    np.testing.assert_array_equal(module(A, -3), A * -3)
    component = " --config hls_config.cfg --work_dir unified.prj"
    assert [" ".join(call).removesuffix(component) for call in tools.calls()] == [
        "vitis-run --mode hls --csim",
        "v++ -c --mode hls",
        "vitis-run --mode hls --cosim",
        "vitis-run --mode hls --package",
    ]
    assert module.vendor_report.cosimulation.passed
    config = configparser.ConfigParser()
    config.read_string("[top]\n" + (project / "hls_config.cfg").read_text())
    assert dict(config["top"]) == {"part": "xck26-sfvc784-2LV-c"}
    wanted = {"flow_target": "vitis", "clock": "4ns", "syn.top": "scale", "package.output.format": "xo"}
    assert wanted.items() <= dict(config["hls"]).items()
    assert all((project / config["hls"][key]).is_file() for key in ("syn.file", "tb.file"))


def mixed(A: int32[2, 3], by: int8, small: Int(5)[3], wide: Int(100)[2], tail: int32[...]) -> int32:
    for i, j in allo.grid(2, 3):
        A[i, j] *= by
        small[j] -= 3
        wide[i] = -wide[i]
    return tail[len(tail) - 1]


def test_the_xrt_host_carries_arguments_to_what_vpp_built_and_back(tools, project, tmp_path):
    tools.install("v++", "emconfigutil")
    tools.install_xrt()
    platform = str(tmp_path / f"{AWKWARD}.xpfm")
    configs = {"platform": platform, "frequency": 250, "hbm_mapping": {"A": 3, "output_0": "DDR[1]"}}
    s = allo.customize(mixed)
    module = s.build("vitis_hls", "hw_emu", project, configs)

    def arguments():
        wide = np.array([1 << 90, -5], object)
        return [np.arange(6, dtype=np.int32).reshape(2, 3), -7, np.array([-14, 0, 9], np.int8), wide, A[:5]]

    got, expected = arguments(), arguments()
    assert module(*got) == s.build()(*expected) == 4
    assert [np.asarray(value).tolist() for value in got] == [np.asarray(value).tolist() for value in expected]
    compiling, linking, configuring = tools.calls()
    assert compiling[1:5] == linking[1:5] == ["-t", "hw_emu", "--platform", platform]
    assert "-c -k mixed --hls.clock 250000000:mixed kernel.cpp" in " ".join(compiling)
    assert "-l --kernel_frequency 250 --config mixed.cfg" in " ".join(linking)
    assert configuring[:3] == ["emconfigutil", "--platform", platform]
    assert (project / "mixed.cfg").read_text().splitlines()[1:] == [
        "[connectivity]",
        "nk=mixed:1:mixed_1",
        "sp=mixed_1.A:HBM[3]",
        "sp=mixed_1.result:DDR[1]",
    ]
    assert module.vendor_report.synthesis.version == "2023.2"

    # Nothing is built twice, and the host checks the kernel on inputs of its own.
    (project / "inputs.dat").unlink()
    assert [path.is_file() for path in module().products] == [True]
    assert [call[0] for call in tools.calls()] == ["emconfigutil"]
    assert (project / "make-run.log").read_text().splitlines()[-1] == "PASS"


def test_the_xrt_host_reads_the_status_of_a_kernel_with_sizes(tools, project):
    tools.install("v++", "emconfigutil")
    tools.install_xrt()
    module, B = allo.customize(sized).build("vitis_hls", "hw_emu", project), np.zeros(8, np.int32)
    module(A, B, 3)
    assert (B == A + 3).all()
    store_oversize_inputs(project)
    with pytest.raises(ToolError, match="a size is outside its range"):
        module()


def test_a_link_that_fails_leaves_no_binary_and_new_options_rebuild(tools, project, monkeypatch):
    tools.install("v++")
    module = built(project, "hw")
    with monkeypatch.context() as patched, pytest.raises(ToolError, match="out of licences"):
        patched.setenv("STAND_IN_FAILS", "-l")
        module()
    assert not (project / "vpp.prj/hw/scale.xclbin").exists() and len(tools.calls()) == 2
    assert module().products == (project / "vpp.prj/hw/scale.xclbin",)
    assert [call[4] for call in tools.calls() if "-l" in call] == [BOARDS["u280"].platform]
    built(project, "hw", frequency=200)()
    assert len(tools.calls()) == 2
    subprocess.run(["make", "xclbin", "PLATFORM=other"], cwd=project, check=True, capture_output=True)
    assert [call[4] for call in tools.calls()] == ["other", "other"]


def test_an_arm_system_gets_a_package_and_runs_nothing_here(tools, project):
    tools.install("v++", "emconfigutil")
    module = built(project, "sw_emu", device="vck190")
    assert module().synthesis is None
    _, linking, packaging = tools.calls()
    assert linking[-1].endswith(".xsa") and "-p" in packaging and packaging[-3] == linking[-1]
    with pytest.raises(ConfigError, match="does not run the kernel on this machine"):
        module(A, 1)
    with pytest.raises(ConfigError, match="needs a platform"):
        built(project, "hw", device="zcu111")()


def test_pynq_exports_its_block_and_then_runs_vivado(tools, project):
    tools.install("vitis_hls", "vivado")
    assert [path.name for path in built(project, "impl", "pynq")().products] == ["scale.bit", "scale.hwh"]
    assert tools.calls()[1:] == [["vivado", "-mode", "batch", "-source", "block_design.tcl"]]


def test_the_pynq_driver_uses_the_registers_that_the_pragmas_name(project, monkeypatch):
    code = allo.customize(mixed).build("pynq", "impl", project).hls_code
    offset = {name: int(at, 16) for name, at in re.findall(r"port=(\w+) bundle=control offset=(\w+)", code)}
    registers, buffers = {}, []

    class Memory(np.ndarray):
        flush = invalidate = lambda _: None

    def allocate(shape, dtype):
        buffers.append(np.zeros(shape, dtype).view(Memory))
        buffers[-1].device_address = len(buffers) - 1
        return buffers[-1]

    def write(at, value):
        registers[at] = value if isinstance(value, int) else int.from_bytes(value, "little")
        if at == 0:
            A, tail = (buffers[registers[offset[name]]].view(np.int32) for name in ("A", "tail"))
            A *= registers[offset["by"]]
            buffers[registers[offset["small"]]][:] = 0b11110
            registers[offset["result"]] = int(tail[registers[offset["tail_len"]] - 1])

    mmio = SimpleNamespace(write=write, read=lambda at: registers[at] if at else 0b110)
    board = SimpleNamespace(allocate=allocate, MMIO=lambda *_: mmio)
    monkeypatch.setitem(sys.modules, "pynq", board)
    overlay = SimpleNamespace(ip_dict={"mixed_0": {"phys_addr": 0, "addr_range": 4096}})
    kernel = runpy.run_path(project / "mixed_pynq.py")["Kernel"](overlay)
    matrix, small = np.ones((2, 3), np.int32), np.zeros(3, np.int8)
    assert kernel(matrix, 7, small, np.array([1, 2], object), A[:5]) == 4
    assert (matrix == 7).all() and (small == -2).all()


@pytest.mark.parametrize(
    ("mode", "configs", "words"),
    [
        ("hw|csyn", {}, "cannot be joined"),
        ("hw", {"platform": "a\nb"}, "the platform is"),
        ("hw", {"flow": "gui"}, "no flow 'gui'"),
        ("hw", {"flow_target": "vivado"}, "needs a kernel that XRT can start"),
        ("hw", {"num_output_args": 2}, "has 1 outputs"),
        ("hw", {"hbm_mapping": [0]}, "hbm_mapping is"),
        ("hw", {"hbm_mapping": {"by": 0}}, "names 'by', which is no array in memory"),
        ("hw", {"hbm_mapping": {"A": 32}}, r"u280 has no HBM\[32\]"),
        ("hw", {"hbm_mapping": {"A": 0}, "device": "u250"}, r"use DDR\[0\] to DDR\[3\]"),
        ("hw", {"hbm_mapping": {"A": "HBM[0]\nslr=x"}}, "puts A in"),
        ("hw", {"hbm_mapping": {"B": 0, "output_0": 1}}, "a bank twice"),
    ],
)
def test_bad_options_write_nothing(project, mode, configs, words):
    with pytest.raises(ConfigError, match=words):
        built(project, mode, **configs)
    assert not project.exists()
