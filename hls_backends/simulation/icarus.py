"""Runs a design under Icarus Verilog, whose four states show every value that was never set."""

from __future__ import annotations

import shutil
import tempfile
from collections.abc import Callable
from itertools import chain
from pathlib import Path
from typing import Any

from numpy.typing import NDArray

from allo_like.errors import SimulationError
from allo_like.runtime import raw
from hls_backends import tools
from hls_backends.cache import cached
from hls_backends.manifest import Rtl
from hls_backends.project import write_files
from hls_backends.simulation.bench import arrays_of, render_bench, rtl_files
from hls_backends.simulation.outcome import FifoState, Outcome, Stop


class IcarusSimulator:
    """Each call is a new process, which first repeats the earlier calls to reach the state that they left."""

    traces = True
    records = False

    def __init__(self, rtl: Rtl) -> None:
        self._rtl = rtl
        self._arrays = arrays_of(rtl)
        self._calls = 0
        self._inputs: dict[str, str] = {}
        compiler = tools.require("iverilog")
        files = render_bench(rtl, "testbench.v") | rtl_files(rtl)

        def build(folder: Path) -> None:
            write_files(folder, files)
            tools.run([compiler, "-g2005", "-o", "bench.vvp", *files], folder)

        version = tools.run([compiler, "-V"]).stdout
        self._program = cached("icarus-model", [version, *chain(*files.items())], build) / "bench.vvp"

    def call(
        self, values: list[NDArray[Any]], max_cycles: int, waveform: Path | None, show: Callable[[str], None]
    ) -> Outcome:
        self._record(values)
        options = [f"+calls={self._calls}", f"+limit={max_cycles}", *["+waveform"] * bool(waveform)]
        with tempfile.TemporaryDirectory() as scratch:
            folder = Path(scratch)
            write_files(folder, self._inputs)
            log = tools.run([tools.require("vvp"), "-N", self._program, *options], folder).stdout
            if waveform:
                shutil.copyfile(folder / "waveform.vcd", waveform)
            outcome = _read_log(log, show)
            if outcome.stop is Stop.DONE:
                self._read_arrays(folder, values)
        return outcome

    def _record(self, values: list[NDArray[Any]]) -> None:
        self._calls += 1
        for number, argument in enumerate(self._rtl.manifest.arguments):
            if argument.role == "parameter":
                items = raw.to_ints(values[number], self._arrays[number].dtype)
                mask = (1 << argument.width) - 1
                self._inputs[f"{self._calls}_{number}.hex"] = "".join(f"{item & mask:x}\n" for item in items)

    def _read_arrays(self, folder: Path, values: list[NDArray[Any]]) -> None:
        for number, argument in enumerate(self._rtl.manifest.arguments):
            writes = any(bank.write or any(port.we for port in bank.ports) for bank in argument.banks)
            if argument.role == "parameter" and not writes:
                continue
            lines = (folder / f"out_{number}.hex").read_text().lower().splitlines()
            words = [line for line in lines if not line.startswith("//")]
            for position, word in enumerate(words):
                if "x" in word or "z" in word:
                    raise SimulationError(
                        f"element {position} of {argument.name} is X when the design is done"
                    )
            dtype = self._arrays[number].dtype
            items = [dtype.wrap(int(word, 16)) for word in words]
            values[number][...] = raw.from_ints(items, dtype, argument.shape)


def _read_log(log: str, show: Callable[[str], None]) -> Outcome:
    reports: dict[str, list[list[int]]] = {"[bench:stop]": [], "[bench:fifo]": []}
    for line in log.partition("[bench:call]\n")[2].splitlines():
        tag, _, rest = line.partition(" ")
        if tag in reports:
            reports[tag].append([int(word) if word.isdecimal() else 0 for word in rest.split()])
        elif tag.startswith("[allo:"):
            show(line)
    ((stop, cycles, pin, address),) = reports["[bench:stop]"]
    return Outcome(
        Stop(stop), cycles, pin, address, tuple(FifoState(*fifo) for fifo in reports["[bench:fifo]"])
    )
