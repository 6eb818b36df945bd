"""Has Verilator check that a user's module has just the pins that its intrinsic's kernel calls for."""

from __future__ import annotations

import re
from pathlib import Path

from allo_like.errors import Span, ToolError
from allo_like.ir.external import VerilogModule
from hls_backends import tools
from hls_backends.cache import cached
from hls_backends.project import write_files
from hls_backends.simulation.verilator import find_verilator

_PROBE = "allo_pin_check"
_PIN_FAULTS = "PINMISSING|PINNOTFOUND|WIDTH|UNDRIVEN|ASSIGNIN"


def _pins(user: VerilogModule) -> dict[str, str]:
    """Each pin's declaration, by name."""
    pins = {"clk": "input clk"} if user.latency else {}
    for direction, listed in (("input", user.inputs), ("output", user.outputs)):
        pins |= {p.name: f"{direction} {f'[{p.width - 1}:0] ' * (p.width > 1)}{p.name}" for p in listed}
    return pins


def check_pins(user: VerilogModule, span: Span) -> None:
    pins = _pins(user)
    header = f"({', '.join(pins.values())});"
    connections = ", ".join(f".{name}({name})" for name in pins)
    probe = f"module {_PROBE}{header}\n  {user.name} {_PROBE}_of({connections});\nendmodule\n"
    source = re.sub(r"[^\w.]", "_", f"{Path(user.file).stem}.v")
    files = {f"{_PROBE}.v": probe, source: user.text}

    def build(folder: Path) -> None:
        verilator = find_verilator()
        write_files(folder, files)
        command = [
            str(verilator.program),
            "--lint-only",
            "-Wall",
            "-Wno-fatal",
            "--top-module",
            _PROBE,
            *files,
        ]
        finished = tools.run(command, folder, verilator.link_into(folder), check=False)
        faults = re.findall(
            rf"^%\w+-(?:{_PIN_FAULTS})\w*: {_PROBE}\.v:[\d:]+ (.*)", finished.stdout, re.MULTILINE
        )
        if faults:
            raise ToolError(
                f"the pins of {user.name} in {user.file} do not fit its kernel",
                span,
                witness=faults[0],
                remedy=f"declare it as `module {user.name}{header}`",
            )
        if finished.returncode:
            raise tools.failure(finished, f"reading {user.file} with Verilator")
        (folder / "verilator-root").unlink()

    cached("verilog-pins", [source, *files.values()], build)
