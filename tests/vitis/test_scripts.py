"""The Tcl scripts in a real tclsh, and the host against Debian's XRT."""

import json
import subprocess

import pytest

import allo_like as allo
from allo_like.ir.types import float16, int8, int32
from hls_backends.vitis.boards import BOARDS
from tests.vitis.test_project import scale
from tests.vitis.test_systems import sized
from tests.vitis.test_vendor import AWKWARD, mixed

pytestmark = pytest.mark.system

#: Defines each of COMMANDS to print its words as JSON. Any other command is an error, as it is in the tool.
RECORDER = r"""
proc record {args} {
  puts "\[[join [lmap word $args {string cat \" [string map {\\ \\\\ \" \\\"} $word] \"}] ,]\]"
}
foreach name $::env(COMMANDS) {
  interp alias {} $name {} record $name
}
foreach name {get_bd_cells get_bd_pins get_bd_intf_pins get_files get_runs current_project current_fileset} {
  proc $name {args} {lindex $args end}
}
proc get_property {name run} {dict get [list PROGRESS 100% STATS.WNS $::env(SLACK)] $name}
source $::env(SCRIPT)
"""
HLS = """open_project set_top add_files open_solution set_part create_clock
config_compile config_rtl config_interface csim_design csynth_design cosim_design export_design"""
VIVADO = """create_project set_property update_ip_catalog create_bd_design create_bd_cell apply_bd_automation
connect_bd_net connect_bd_intf_net assign_bd_address validate_bd_design save_bd_design make_wrapper
launch_runs wait_on_run"""


def recorded(project, script, commands, slack="0.1"):
    (project / "recorder").write_text(RECORDER)
    variables = {"COMMANDS": commands, "SCRIPT": script, "SLACK": slack, "PATH": "/usr/bin"}
    run = subprocess.run(["tclsh", "recorder"], cwd=project, env=variables, capture_output=True, text=True)
    return [json.loads(line) for line in run.stdout.splitlines()], run.stderr


MODES = {
    "vivado_hls": "csim csyn cosim export impl hw debug custom",
    "vitis_hls": "csim csyn cosim export impl sw_emu hw_emu hw",
    "pynq": "csim csyn cosim export impl",
}


@pytest.mark.parametrize(
    ("target", "mode"), [(t, mode) for t, modes in MODES.items() for mode in modes.split()]
)
def test_run_tcl_sets_up_and_then_takes_its_steps(tmp_path, target, mode):
    project = tmp_path / AWKWARD
    module = allo.customize(scale).build(target, mode, project, {"device": "zcu104", "frequency": 200})
    module.write_inputs([0] * 8, 1)
    calls, errors = recorded(project, "run.tcl", HLS)
    names = [call[0] for call in calls]
    assert errors == "" and names == sorted(names, key=HLS.split().index)
    assert ["set_top", "scale"] in calls and ["set_part", "xczu7ev-ffvc1156-2-e"] in calls
    assert ["create_clock", "-period", "5"] in calls and ["add_files", "-tb", "inputs.dat"] in calls
    assert all((project / call[1 + (call[1] == "-tb")]).is_file() for call in calls if call[0] == "add_files")
    assert ("csynth_design" in names) == (mode not in ("csim", "sw_emu", "custom"))
    assert ("export_design" in names) == (mode in ("export", "impl", "hw"))


def mover(a: int8[64], b: int32[4], c: int32[4], d: int32[4], n: int32, out: int32[64]):
    for i in range(64):
        out[i] = a[i] + b[i % 4] + c[i % 4] + d[i % 4] + n


@pytest.mark.parametrize("device", [name for name, board in BOARDS.items() if board.runs_pynq])
def test_the_block_design_connects_every_bus_once(tmp_path, device):
    project, s = tmp_path / AWKWARD, allo.customize(mover)
    s.interface(s.a, "axis", width=64)
    s.interface(s.out, "axis")
    s.build("pynq", "impl", project, {"device": device})
    for name in ("gen/sources_1/bd/system/hw_handoff/system.hwh", "runs/impl_1/system_wrapper.bit"):
        (project / f"overlay.prj/overlay.{name}").parent.mkdir(parents=True)
        (project / f"overlay.prj/overlay.{name}").write_text(name[-3:])

    calls, errors = recorded(project, "block_design.tcl", VIVADO)
    assert errors == "" and [(project / f"mover.{end}").read_text() for end in ("bit", "hwh")] == [
        "bit",
        "hwh",
    ]
    (repositories,) = [call[2] for call in calls if call[1:2] == ["ip_repo_paths"]]
    only = subprocess.run(
        ["tclsh"],
        input="puts [lindex $::env(L) 0]",
        env={"L": repositories, "PATH": "/usr/bin"},
        capture_output=True,
        text=True,
    )
    assert only.stdout == f"{project}/out.prj/solution1/impl/ip\n"
    cells = {call[-1] for call in calls if call[0] == "create_bd_cell"}
    ends = [end for call in calls if call[0] == "connect_bd_intf_net" for end in call[1:]]
    driven = [call[2] for call in calls if call[0] == "connect_bd_net"]
    assert len(set(ends)) == len(ends) and len(set(driven)) == len(driven)
    assert {end.split("/")[0] for end in ends} == cells - {"reset"}
    assert {pin.split("/")[0] for pin in driven if "clk" in pin.lower()} == cells
    buses = {end.removeprefix("mover_0/") for end in ends if end.startswith("mover_0/")}
    assert buses == {"a", "out", "s_axi_control", "m_axi_gmem0", "m_axi_gmem1", "m_axi_gmem2"}

    _, errors = recorded(project, "block_design.tcl", VIVADO, slack="-0.25")
    assert "misses its clock by 0.25 ns" in errors and not (project / "mover.bit").exists()


def halves(x: float16[4], gain: float16) -> float16:
    return x[0] * gain


@pytest.mark.parametrize("kernel", [mixed, halves, sized])
def test_the_host_compiles_and_links_against_xrt(tmp_path, monkeypatch, kernel):
    monkeypatch.delenv("XILINX_XRT", raising=False)
    project = tmp_path / AWKWARD
    allo.customize(kernel).build("vitis_hls", "hw", project)
    made = subprocess.run(["make", "xrt_host", "CXXFLAGS=-O0"], cwd=project, capture_output=True, text=True)
    assert made.returncode == 0, made.stderr
    # With no binary named, it stops before it looks for a device.
    assert "give the .xclbin" in subprocess.run([project / "xrt_host"], capture_output=True, text=True).stdout
