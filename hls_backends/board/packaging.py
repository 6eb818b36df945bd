"""Packaging generated Verilog as IP for Vivado and, where its pins allow, as a kernel for Vitis."""

from __future__ import annotations

import re
from dataclasses import dataclass

from allo_like.hardware.devices import device_named
from hls_backends.board.formats import format_of, role_of
from hls_backends.board.overlay import Engine, Package, block_design, engine_of, is_zynq
from hls_backends.manifest import Argument, Manifest
from hls_backends.rendering import render

_VENDOR, _LIBRARY = "user.org", "kernel"
#: XRT's `addressQualifier`s.
_SCALAR, _MEMORY, _STREAM = 0, 1, 4
_DMA_WIDTHS = (8, 16, 32, 64, 128, 256, 512, 1024)
_SIDES = {"input": "mm2s", "output": "s2mm"}


@dataclass(frozen=True)
class _KernelArgument:
    name: str
    port: str
    qualifier: int
    type: str
    offset: int
    size: int


def packaging_files(manifest: Manifest) -> dict[str, str]:
    widths = {pin.name: pin.width for pin in manifest.pins}
    streams = [
        (_bus_of(a), a.stream.direction, widths[a.stream.fields[0].pin])
        for a in manifest.arguments
        if a.stream and a.interface == "axis"
    ]
    buses = [part.prefix for part in (manifest.slave, *manifest.masters) if part] + [s[0] for s in streams]
    if not buses:
        return {}
    part, obstacle = device_named(manifest.device).part, _obstacle(manifest)
    values = {
        "manifest": manifest,
        "vendor": _VENDOR,
        "library": _LIBRARY,
        "protocol": _protocol(manifest),
        "obstacle": obstacle,
        "buses": buses,
        "streams": streams,
        # Vivado knows only AMD's parts.
        "part": part if part.startswith("xc") else "",
        "tcl": _tcl_word,
    }
    files = {"package.tcl": render("board/package.tcl.j2", **values)}
    if not obstacle:
        arguments = [_kernel_argument(manifest, a) for a in manifest.arguments if _is_passed(a)]
        files["kernel.xml"] = render("board/kernel.xml.j2", arguments=arguments, **values)
    if not obstacle and is_zynq(part) and (package := _package(manifest, widths)):
        files["block_design.tcl"] = block_design(package, part, manifest.frequency_mhz)
    return files


def _package(manifest: Manifest, widths: dict[str, int]) -> Package | None:
    """None if the processor cannot serve all its pins. A DMA carries an array, on a power of two of bytes."""
    engines = []
    for argument in manifest.arguments:
        if port := argument.stream:
            bits = widths[port.fields[0].pin]
            if not argument.shape or bits not in _DMA_WIDTHS:
                return None
            engines.append(Engine(engine_of(argument.name), _bus_of(argument), _SIDES[port.direction], bits))
    command, masters = "vivado -mode batch -source package.tcl", [m.prefix for m in manifest.masters]
    package = Package(manifest.top, f"{_VENDOR}:{_LIBRARY}", "build/ip", command, masters, engines)
    return package if manifest.slave else None


def _tcl_word(text: str) -> str:
    return re.sub(r"[^\w.:-]", lambda match: f"\\u{ord(match[0]):04x}", text, flags=re.ASCII) or "{}"


def _bus_of(argument: Argument) -> str:
    assert argument.stream
    return argument.stream.valid.removesuffix("_TVALID")


def _obstacle(manifest: Manifest) -> str:
    """Why it cannot be a Vitis kernel, whose every pin has to belong to an AXI interface."""
    if manifest.reset != "ap_rst_n":
        return "its reset is active high"
    if manifest.control == "ap_ctrl_hs":
        return "it is started by pins"
    others = sorted({a.interface for a in manifest.arguments} - {"m_axi", "axis", "s_axilite"})
    return f"it has {' and '.join(others)} pins" if others else ""


def _protocol(manifest: Manifest) -> str:
    """XRT starts an `ap_ctrl_hs` kernel and waits for it. Any other it leaves to the user."""
    if not manifest.free_running and manifest.control == "s_axilite":
        return "ap_ctrl_hs"
    return "user_managed" if manifest.slave else "ap_ctrl_none"


def _is_passed(argument: Argument) -> bool:
    """XRT only writes registers, so one that the design sets is no argument."""
    return argument.interface != "s_axilite" or not (
        argument.role == "result" or role_of(argument) == "status"
    )


def _kernel_argument(manifest: Manifest, argument: Argument) -> _KernelArgument:
    name, register, format = argument.name, argument.register, format_of(argument)
    if argument.stream:
        return _KernelArgument(name, _bus_of(argument), _STREAM, f"stream<{format.c_type}>&", 0, 4)
    assert register and manifest.slave
    if master := next((master for master in manifest.masters if master.bundle == argument.bundle), None):
        return _KernelArgument(name, master.prefix, _MEMORY, f"{format.c_type}*", register.offset, 8)
    spelling = format.c_type + (f"[{format.c_length}]" if format.c_length else "")
    return _KernelArgument(
        name, manifest.slave.prefix, _SCALAR, spelling, register.offset, 4 * register.words
    )
