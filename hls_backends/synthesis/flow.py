"""Runs Yosys and nextpnr, through the cache."""

from __future__ import annotations

import importlib.metadata
import json
import re
import shutil
import sys
from collections.abc import Mapping
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import Any

from allo_like.errors import ToolError
from hls_backends import tools
from hls_backends.cache import cached
from hls_backends.project import write_files

_XILINX = "synth_xilinx -noiopad -noclkbuf -family"
#: The Yosys command for each fabric.
FAMILIES = {"ecp5": "synth_ecp5", "xc7": f"{_XILINX} xc7", "xcup": f"{_XILINX} xcup"}
_ULTRA_RAM = '_style = "ultra"'


@dataclass(frozen=True)
class PathStep:
    #: "clk-to-q", "routing", "logic" or "setup".
    kind: str
    #: A net for routing, else a cell.
    name: str
    arrival_ns: float


@dataclass(frozen=True)
class Timing:
    fmax_mhz: float
    critical_path: tuple[PathStep, ...]
    seed: int


@dataclass(frozen=True)
class _Program:
    name: str
    command: list[str]
    version: str

    def run(self, arguments: list[str], folder: Path) -> None:
        finished = tools.run([*self.command, *arguments], folder, check=False)
        if finished.returncode:
            raise tools.failure(finished, self.name)


def find_program(name: str) -> _Program:
    """The program on PATH, else its WebAssembly build from PyPI."""
    if path := shutil.which(name):
        return _Program(name, [path], tools.run([path, "--version"]).stdout)
    try:
        version = importlib.metadata.version(f"yowasp-{name}")
    except importlib.metadata.PackageNotFoundError:
        raise tools.missing(name) from None
    module = name.replace("-", "_")
    script = f"import sys, yowasp_{module} as tool; sys.exit(tool.run_{module}(sys.argv[1:]))"
    return _Program(name, [sys.executable, "-c", script], version)


def _run_yosys(files: Mapping[str, str], top: str, family: str, last_step: str, flatten: bool = True) -> Path:
    yosys = find_program("yosys")
    command = FAMILIES[family]
    # The two commands have opposite defaults.
    command += " -noflatten" * (not flatten) if family == "ecp5" else " -flatten" * flatten
    if family != "xcup":
        files = {name: text.replace(_ULTRA_RAM, '_style = "block"') for name, text in files.items()}
    elif any(_ULTRA_RAM in text for text in files.values()):
        command += " -uram"
    # Yosys has another word than AMD's for a ROM in LUTs.
    sources = {
        f"rtl/{name}": text.replace('rom_style = "distributed"', 'rom_style = "logic"')
        for name, text in files.items()
    }
    script = "\n".join(
        [*(f"read_verilog {name}" for name in sources), f"{command} -top {top}", last_step, ""]
    )

    def build(folder: Path) -> None:
        write_files(folder, sources | {"script.ys": script})
        yosys.run(["-q", "-l", "yosys.log", "script.ys"], folder)
        # Not every version refuses a latch, and on ECP5 one would pass for a LUT.
        log = (folder / "yosys.log").read_text(errors="replace")
        if latches := re.findall(r"\bLatch inferred for signal `.*?'", log):
            raise ToolError("\n".join(latches))

    return cached("yosys", [yosys.version, script, *chain(*sources.items())], build)


def map_cells(files: Mapping[str, str], top: str, family: str, flatten: bool = True) -> dict[str, int]:
    """How many of each cell the design takes. Without `flatten`, each module is mapped once."""
    folder = _run_yosys(files, top, family, f"tee -q -o cells.json stat -json -top {top}", flatten)
    cells = json.loads((folder / "cells.json").read_text())["design"]["num_cells_by_type"]
    return {
        cell: number for cell, number in cells.items() if cell != "$scopeinfo" and f"{cell}.v" not in files
    }


def time_clocks(files: Mapping[str, str], top: str, target_mhz: float, seed: int = 1) -> dict[str, Timing]:
    """Places and routes on an ECP5-85F of speed grade 8. Only paths between registers are timed."""
    nextpnr = find_program("nextpnr-ecp5")
    netlist = _run_yosys(files, top, "ecp5", "write_json netlist.json") / "netlist.json"
    options = [
        *["--85k", "--package", "CABGA381", "--speed", "8", "--out-of-context"],
        *["--freq", str(target_mhz), "--timing-allow-fail", "--seed", str(seed)],
        *["--json", "netlist.json", "--report", "report.json", "--quiet", "--log", "nextpnr.log"],
    ]

    def build(folder: Path) -> None:
        # The WebAssembly build follows no link out of its folder.
        shutil.copy(netlist, folder)
        nextpnr.run(options, folder)
        (folder / netlist.name).unlink()

    folder = cached("nextpnr", [nextpnr.version, netlist.parent.name, *options], build)
    report = json.loads((folder / "report.json").read_text())
    paths = {(path["from"], path["to"]): path["path"] for path in report["critical_paths"]}
    return {
        clock: Timing(result["achieved"], _steps(paths[f"posedge {clock}", f"posedge {clock}"]), seed)
        for clock, result in report["fmax"].items()
    }


def _steps(path: list[dict[str, Any]]) -> tuple[PathStep, ...]:
    steps, arrival = [], 0.0
    for step in path:
        arrival += step["delay"]
        if step["delay"]:
            steps.append(PathStep(step["type"], step.get("net") or step["to"]["cell"], arrival))
    return tuple(steps)
