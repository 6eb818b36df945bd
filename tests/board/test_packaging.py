import ast
from dataclasses import replace
from xml.etree import ElementTree

import pytest

import allo_like as allo
from allo_like.ir.types import float32, int16, int32
from hls_backends import tools
from hls_backends.board import board_files
from hls_backends.project import write_files
from tests.vitis import test_scripts

VIVADO = """create_project add_files set_property update_compile_order close_project package_xo
ipx::package_project ipx::current_core ipx::associate_bus_interfaces ipx::create_xgui_files
ipx::update_checksums ipx::save_core"""


def scaled(A: float32[64], x: int16[64], factor: int16, y: int32[64], B: float32[64]) -> int16:
    for i in range(64):
        y[i] = x[i] * factor
        B[i] = A[i]
    return factor


def built(project=None, kind="axis", **configs):
    s = allo.customize(scaled)
    s.interface("x", "axis")
    s.interface("y", kind)
    s.interface("A", "m_axi", bundle="hbm", width=512)
    return s.build(target="verilog", project=project, configs={"interface": "axi", **configs})


def test_kernel_xml_describes_the_pins_and_the_registers():
    manifest = built().manifest
    kernel = ElementTree.fromstring(board_files(manifest)["kernel.xml"]).find("kernel")
    assert [kernel.get(key) for key in ("name", "hwControlProtocol", "interrupt")] == [
        "scaled",
        "ap_ctrl_hs",
        "true",
    ]
    ports = [[port.get(key) for key in ("name", "mode", "dataWidth")] for port in kernel.iter("port")]
    assert ports == [
        ["s_axi_control", "slave", "32"],
        ["m_axi_hbm", "master", "512"],
        ["m_axi_gmem0", "master", str(manifest.masters[1].width)],
        ["x", "read_only", "16"],
        ["y", "write_only", "32"],
    ]
    keys = ("id", "name", "addressQualifier", "port", "offset", "size", "type")
    assert [" ".join(arg.get(key) for key in keys) for arg in kernel.iter("arg")] == [
        "0 A 1 m_axi_hbm 0x10 0x8 float*",
        "1 x 4 x 0x0 0x4 stream<int16_t>&",
        "2 factor 0 s_axi_control 0x1C 0x4 int16_t",
        "3 y 4 y 0x0 0x4 stream<int32_t>&",
        "4 B 1 m_axi_gmem0 0x24 0x8 float*",
    ]
    # XRT wants every pin in an interface, but for these.
    loose = [
        pin.name for pin in manifest.pins if not any(pin.name.startswith(f"{port[0]}_") for port in ports)
    ]
    assert sorted(loose) == ["ap_clk", "ap_rst_n", "interrupt"]


@pytest.mark.parametrize(
    ("options", "why"),
    [({"kind": "ap_memory"}, "it has ap_memory pins"), ({"reset": "high"}, "its reset is active high")],
)
def test_what_cannot_be_a_kernel_is_still_ip(options, why):
    files = board_files(built(**options).manifest)
    assert "kernel.xml" not in files and "package_xo" not in files["package.tcl"]
    assert f"cannot be a Vitis kernel, since {why}" in files["package.tcl"]


def test_a_design_with_no_axi_has_no_board_files():
    assert board_files(allo.customize(scaled).build(target="verilog").manifest) == {}


def test_names_stay_text(tmp_path):
    manifest = built().manifest
    names = ['a "b" <c> & $d */ \\', "'''\"\"\"\n#error", "int", "é??/", "a b c d", "STATUS"]
    renamed = tuple(
        replace(argument, name=name) for argument, name in zip(manifest.arguments, names, strict=True)
    )
    files = board_files(replace(manifest, arguments=renamed))
    found = [arg.get("name") for arg in ElementTree.fromstring(files["kernel.xml"]).iter("arg")]
    assert found == [name.replace("\n", " ") for name in names[:5]]
    keywords = (
        node for node in ast.walk(ast.parse(files["scaled_pynq.py"])) if isinstance(node, ast.keyword)
    )
    assert [node.value.value for node in keywords if node.arg == "name"] == names
    write_files(tmp_path, files)
    for language in ("c", "c++"):
        tools.run(["gcc", "-Wall", "-Werror", "-fsyntax-only", "-x", language, "scaled_driver.h"], tmp_path)


@pytest.mark.system
def test_the_script_packages_every_file_and_bus(tmp_path):
    hw = built(tmp_path / 'a "$b" [c] {d *', device="u280")
    board = hw.project / "board"
    commands, errors = test_scripts.recorded(board, "package.tcl", VIVADO)
    assert errors == ""
    assert commands[0] == [
        "create_project",
        "packaging",
        f"{board}/build/project",
        "-part",
        "xcu280-fsvh2892-2L-e",
    ]
    assert all(name in commands[1][2] for name in hw.rtl.files)
    buses = [words[2] for words in commands if words[0] == "ipx::associate_bus_interfaces"]
    assert buses == ["s_axi_control", "m_axi_hbm", "m_axi_gmem0", "x", "y"]
    assert dict(zip(commands[-1][1::2], commands[-1][2::2], strict=True)) == {
        "-xo_path": f"{board}/build/scaled.xo",
        "-kernel_name": "scaled",
        "-ip_directory": f"{board}/build/ip",
        "-kernel_xml": f"{board}/kernel.xml",
    }


@pytest.mark.system
@pytest.mark.parametrize(
    ("device", "processor"), [("pynqz2", "processing_system7"), ("kv260", "zynq_ultra_ps_e")]
)
def test_a_zynq_gets_an_overlay_around_the_packaged_ip(tmp_path, device, processor):
    assert "block_design.tcl" not in board_files(built(device="u280").manifest)
    board = built(tmp_path, device=device).project / "board"
    commands, _ = test_scripts.recorded(board, "block_design.tcl", test_scripts.VIVADO)
    assert f"{board}/build/ip" in commands[1]
    cells = {words[-1]: words[-2] for words in commands if words[0] == "create_bd_cell"}
    assert (cells["ps"], cells["scaled_0"]) == (f"xilinx.com:ip:{processor}", "user.org:kernel:scaled:1.0")
    joined = [pin for words in commands if words[0] == "connect_bd_intf_net" for pin in words[1:]]
    ours = sorted(pin.removeprefix("scaled_0/") for pin in joined if pin.startswith("scaled_0/"))
    assert ours == ["m_axi_gmem0", "m_axi_hbm", "s_axi_control", "x", "y"]
    assert {"dma_x/M_AXIS_MM2S", "dma_y/S_AXIS_S2MM"} <= set(joined)
