"""The checks of `allo-like doctor`."""

from __future__ import annotations

import os
import tempfile
from functools import partial
from importlib.metadata import version

import allo_like as allo
from allo_like.cli.doctor import Check
from allo_like.errors import ToolError
from allo_like.ir.types import int32
from hls_backends import entries, tools
from hls_backends.cache import cache_limit, cache_root
from hls_backends.headers import find_headers, missing_headers
from hls_backends.simulation.verilator import find_verilator
from hls_backends.synthesis.flow import find_program

_KERNEL = "def square(x: int32) -> int32:\n    return x * x\n"


def _first_line(*command: str) -> str:
    return tools.run(command).stdout.strip().partition("\n")[0]


def _program(name: str, option: str = "--version") -> str:
    return _first_line(tools.require(name), option)


def _runs(target: str) -> None:
    allo.cosim(allo.customize(_KERNEL, global_vars={"int32": int32}), -12, targets=[target])


def _cpu() -> str:
    try:
        _runs("llvm")
    except (ImportError, OSError) as error:
        raise ToolError(f"MLIR does not load: {error}", remedy="install the package again") from None
    return f"MLIR {version('xtc-mlir-python-bindings')} ran a kernel"


def _verilator() -> str:
    program = find_verilator().program
    _runs("verilog")
    return f"{program} simulated a kernel"


def _cache() -> str:
    root = cache_root()
    try:
        root.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryFile(dir=root, buffering=0) as file:
            file.write(b"room")
    except OSError as error:
        raise ToolError(
            f"cannot write to {root}: {error.strerror}", remedy="set ALLO_LIKE_CACHE to another folder"
        ) from None
    size = sum(entry.size for entry in entries.listed(root))
    return f"{root} holds {size // 10**6} of at most {cache_limit() // 10**6} MB"


def _headers() -> str:
    if folder := find_headers():
        return os.fspath(folder)
    raise missing_headers("C simulation", "ap_int.h")


def _synthesis_tool(name: str) -> str:
    return find_program(name).version.strip().partition("\n")[0]


def _vendor(target: str) -> str:
    if allo.backend.hls.is_available(target):
        return "on PATH"
    raise ToolError("not on PATH", remedy="source the tool's settings64.sh")


def checks() -> list[Check]:
    simulating = "simulating Verilog and C++"
    return [
        Check("cache", "every build", _cache, required=True),
        Check("CPU target", "running kernels", _cpu, required=True),
        Check("g++", simulating, partial(_program, "g++"), required=True),
        Check("make", simulating, partial(_program, "make"), required=True),
        Check("Verilator", "simulating Verilog", _verilator, required=True),
        Check("HLS headers", "C simulation of odd widths and fixed point", _headers),
        Check("Yosys", "area", partial(_synthesis_tool, "yosys")),
        Check("nextpnr", "the clock on an ECP5", partial(_synthesis_tool, "nextpnr-ecp5")),
        Check("Icarus", "four-state simulation", partial(_program, "iverilog", "-V")),
        Check("Vitis HLS", "running vitis_hls and pynq projects", partial(_vendor, "vitis_hls")),
        Check("Vivado HLS", "running vivado_hls projects", partial(_vendor, "vivado_hls")),
    ]
