"""Prints the tables of docs/benchmarks.md."""

import os
import platform
import re
import tempfile
from pathlib import Path
from typing import Annotated

import typer

from allo_like.designs.command import run
from benchmarks import (
    arrays,
    autoscheduling,
    buses,
    commands,
    compiling,
    exploring,
    hardware,
    networks,
    running,
    simulating,
    sizes,
    streaming,
    units,
)
from benchmarks.bench import Bench
from hls_backends import tools
from hls_backends.simulation.verilator import find_verilator

SECTIONS = {
    "cycles": hardware.cycles,
    "area": hardware.area,
    "closure": hardware.closure,
    "units": units.on_u280,
    "unit-clocks": units.on_ecp5,
    "fused-sums": units.fused_sums,
    "utilisation": arrays.utilisation,
    "array-area": arrays.array_area,
    "array-clock": arrays.array_clock,
    "array-tools": arrays.array_tools,
    "streaming": streaming.streaming,
    "stream-speed": streaming.stream_speed,
    "sizes": sizes.sizes,
    "size-speed": sizes.size_speed,
    "axi-gemm": buses.products,
    "axi-add": buses.vector_adds,
    "axi-sparse": buses.sparse_rows,
    "auto-220": autoscheduling.small_share,
    "auto-2560": autoscheduling.large_share,
    "auto-suite": autoscheduling.suite,
    "import": compiling.imports,
    "build": compiling.builds,
    "scaling": compiling.scaling,
    "turnaround": simulating.turnaround,
    "commands": commands.commands,
    "explore": exploring.sweeps,
    "simulation": simulating.simulation,
    "array-simulation": simulating.array_simulation,
    "bus-speed": simulating.buses,
    "cpu": running.cpu,
    "digits": networks.digits,
    "resnet": networks.resnet,
    "polybench": running.polybench,
}
#: These run only by name. The first two need the extra `dev-torch`; the others take long to synthesise.
_ON_REQUEST = ("digits", "resnet", "closure", "auto-220", "auto-2560")


def _machine() -> str:
    processor = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    compiler = tools.run([tools.require("g++"), "-dumpfullversion"]).stdout.strip()
    verilator = tools.run([find_verilator().program, "--version"]).stdout.split()[:2]
    return (
        f"{os.cpu_count()} cores of {processor[1] if processor else platform.machine()}, "
        f"Python {platform.python_version()}, g++ {compiler}, {' '.join(verilator)}"
    )


def main(
    sections: Annotated[list[str] | None, typer.Argument(help=f"Any of: {', '.join(SECTIONS)}.")] = None,
    repeats: Annotated[int, typer.Option(min=1, help="Each time is the median of this many.")] = 3,
    cpu_time: Annotated[
        bool, typer.Option("--cpu-time", help="Count processor time, for a machine that is not idle.")
    ] = False,
) -> None:
    """Measure, and print Markdown tables."""
    if unknown := [name for name in sections or () if name not in SECTIONS]:
        raise typer.BadParameter(f"there is no section {unknown[0]!r}; use any of: {', '.join(SECTIONS)}")
    print(f"{_machine()}. {'Processor' if cpu_time else 'Wall-clock'} time, medians of {repeats}.\n")
    with tempfile.TemporaryDirectory() as scratch:
        bench = Bench("cpu" if cpu_time else "wall", repeats, Path(scratch))
        bench.isolate()
        for name in sections or [name for name in SECTIONS if name not in _ON_REQUEST]:
            print(f"## {name}\n")
            SECTIONS[name](bench)


if __name__ == "__main__":
    run(main)
