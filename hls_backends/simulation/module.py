"""A Verilog design that is called like the kernel it came from."""

from __future__ import annotations

import numbers
import os
import threading
from collections.abc import Callable, Mapping
from dataclasses import fields, replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from allo_like.errors import ConfigError, DeadlockError, SimulationError
from allo_like.ir.stmt import Design
from allo_like.ir.symbols import Buffer
from allo_like.runtime import raw
from allo_like.runtime.module import Module
from hls_backends.manifest import Rtl
from hls_backends.project import write_project
from hls_backends.simulation import conditions, diagnosis, jobs, vectors, verilator
from hls_backends.simulation.arrays import arrays_of
from hls_backends.simulation.calls import Call, traffic_of
from hls_backends.simulation.compiled import CompiledSimulator
from hls_backends.simulation.conditions import Conditions
from hls_backends.simulation.host import LateWrite
from hls_backends.simulation.icarus import IcarusSimulator
from hls_backends.simulation.image import Header, Image
from hls_backends.simulation.outcome import Outcome, Simulator, Traffic, Watch
from hls_backends.simulation.project import project_files
from hls_backends.simulation.report import Report, report_of
from hls_backends.simulation.timeline import Timeline

if TYPE_CHECKING:
    from hls_backends.synthesis import Synthesis

_CONDITIONS = [field.name for field in fields(Conditions)]
CONFIG_KEYS = frozenset({"max_cycles", "record_timeline", "simulator", "vectors", "waveform", *_CONDITIONS})
_SIMULATORS = ("verilator", "icarus")


class VerilogModule(Module, Conditions):
    """Building one needs no tool. The first call compiles a simulator, and later calls go on from its state.

    After a call that fails or is interrupted, the next starts from power-up.
    """

    def __init__(
        self,
        rtl: Rtl,
        written: set[Buffer],
        project: Path | None,
        configs: Mapping[str, Any],
        design: Design | None = None,
        original: Design | None = None,
    ) -> None:
        """Streams need the `design`. A project's vectors come from the `original`, before its schedule."""
        Module.__init__(self, rtl.function, written, design)
        Conditions.__init__(self, **{key: configs[key] for key in _CONDITIONS if key in configs})
        self.rtl = rtl
        self.manifest = rtl.manifest
        self.project = None if project is None else Path(project).absolute()
        #: Clock edges from the start of the last call to done or, if it is never done, to its last move.
        self.cycles: int | None = None
        self.waveform = configs.get("waveform")
        self.max_cycles = configs.get("max_cycles")
        self.record_timeline = configs.get("record_timeline", False)
        self._simulator_name = configs.get("simulator", "verilator")
        if self._simulator_name not in _SIMULATORS:
            raise ConfigError(
                f"there is no simulator {self._simulator_name!r}",
                remedy=f"use one of: {', '.join(_SIMULATORS)}",
            )
        draws = configs.get("vectors", True)
        if not isinstance(draws, bool):
            raise ConfigError(f"vectors is True or False, not {draws!r}", remedy="see `hw.write_vectors`")
        self._arrays = arrays_of(rtl)
        self.design, self._original = design, original
        self._simulator: Simulator | None = None
        self._outcome: Outcome | None = None
        self._area: Synthesis | None = None
        self._failure = ""
        #: For the next call, and by position the last value that one of these gave a live register.
        self._late_writes: list[tuple[int, int, raw.Array]] = []
        self._late_values: dict[int, raw.Array] = {}
        #: Runs raw arguments on the CPU's bounded FIFOs, to explain a deadlock.
        self.replay: Callable[[list[raw.Array]], None] | None = None
        self._busy = threading.Lock()
        conditions.check(self, self.manifest)
        if self.project is not None:
            oracle = design and draws and vectors.Oracle(design, original, self)
            self._write_project(oracle.drawn() if oracle else "none were asked for")

    def _write_project(self, case: vectors.Case | str) -> None:
        assert self.project is not None
        call = self._call()
        if isinstance(case, str):
            data = vectors.no_vectors(case)
        else:
            data = vectors.vector_files(self.rtl, call, case, self.written)
        write_project(self.project, project_files(self.rtl, call) | data)

    def write_vectors(self, /, *args: Any, **kwargs: Any) -> None:
        """Makes the project's `make sim` run this call, under the present conditions. Changes no argument."""
        if self.project is None or self.design is None:
            raise ConfigError("there is no project to write vectors to", remedy="build with `project=`")
        self._write_project(vectors.Oracle(self.design, self._original, self).given(args, kwargs))

    @property
    def waveform(self) -> Path | None:
        """The VCD file that each call writes. Set it to a path, to True for `<top>.vcd`, or to None."""
        return self._waveform

    @waveform.setter
    def waveform(self, path: str | os.PathLike[str] | bool | None) -> None:
        if isinstance(path, bool):
            folder = self.project / "sim" if self.project else Path()
            path = folder / f"{self.manifest.top}.vcd" if path else None
        if path is not None and not isinstance(path, str | os.PathLike):
            raise ConfigError(f"waveform must be a path, True or None, not {path!r}")
        self._waveform = Path(path).absolute() if path else None

    @property
    def max_cycles(self) -> int:
        """A call fails if it is not done after this many cycles. Set it to None for the default."""
        return self._max_cycles

    @max_cycles.setter
    def max_cycles(self, limit: float | None) -> None:
        if limit is None:
            estimate = self.rtl.estimated_cycles
            waits = self.manifest.masters or any(argument.stream for argument in self.manifest.arguments)
            limit = max(10**8 * bool(estimate is None or waits), 10**6 + 100 * (estimate or 0))
        if isinstance(limit, bool) or not isinstance(limit, numbers.Real) or not 1 <= float(limit) <= 2**63:
            raise ConfigError(f"max_cycles must be a number from 1 to 2**63, not {limit!r}")
        self._max_cycles: int = int(limit)

    @property
    def verilog(self) -> str:
        """Every module of the design."""
        return "\n".join(self.rtl.files.values())

    @property
    def report(self) -> Report:
        return report_of(self.rtl, self._outcome, self.cycles, self._area, self._failure, self.tables, self)

    @property
    def timeline(self) -> Timeline | None:
        """Of the last call, finished or not, if `record_timeline` was set."""
        return self._outcome.timeline if self._outcome else None

    @property
    def traffic(self) -> dict[str, Traffic]:
        """For each bundle, the beats and bursts of the last call, finished or not."""
        return self._outcome.traffic if self._outcome else {}

    def lint(self) -> list[str]:
        """The warnings of `verilator --lint-only -Wall`."""
        return verilator.lint(self.rtl)

    def synthesize(
        self, place: bool = False, device: str | None = None, flatten: bool | None = None
    ) -> Synthesis:
        """Area from Yosys and, with `place`, the clock from nextpnr. Any `device` gets the same Verilog.

        Without `flatten`, each distinct module is synthesised once. That is the default for a large design.
        """
        from hls_backends.synthesis import synthesize

        self._area = synthesize(self.rtl.files, self.manifest, place, device, flatten)
        return self._area

    def simulation_job(self, arguments: Mapping[str, Any], expected: list[raw.Array]) -> jobs.Job:
        """One call from power-up, for any process to run. It must leave the raw values `expected`."""
        design = self.design if self.ports else None
        return jobs.Simulate(jobs.portable(self.rtl), self.written, design, arguments, expected)

    def synthesis_job(self) -> jobs.Job:
        return jobs.Synthesize(jobs.portable(self.rtl))

    def write_at(self, cycle: int, name: str, value: object) -> None:
        """In the next call, the host begins to write a live register `cycle` cycles after the start."""
        live = {port.stream.name: at for at, port in self._ports.items() if port.stream.register == "live"}
        if name not in live:
            remedy = f"use {', '.join(live)}" if live else "declare a parameter as `Live[...]`"
            raise ConfigError(f"{self.manifest.top} has no live register {name!r}", remedy=remedy)
        words = self._ports[live[name]].entry(value)
        if not words.size:
            raise ConfigError(f"there is no value to write to {name}")
        self._late_writes.append((self._cycle(cycle), live[name], words.copy()))

    def reset_during(self, cycle: int, /, *args: Any, **kwargs: Any) -> None:
        """Starts a call, and resets the design and its buses after `cycle` cycles. Changes no argument.

        The next call meets whatever the reset has left.
        """
        values, cycle = self.bind(*args, **kwargs).values, self._cycle(cycle)
        try:
            self._simulate(self._call(cycle), values)
        finally:
            self.forget_inputs()
            self._late_values.clear()

    def _cycle(self, cycle: int) -> int:
        conditions.require_integer("the cycle", cycle, 0, self.max_cycles)
        return int(cycle)

    def exchange(self, values: list[raw.Array]) -> None:
        # A mistake here must not cost the items that wait for this call.
        conditions.check(self, self.manifest)
        # To the calling convention, a value from `write_at` is new in the call after it.
        for at, words in self._late_values.items():
            values[at] = values[at] if values[at].size else words
        late = {at: words for _, at, words in sorted(self._late_writes, key=lambda write: write[0])}
        self._late_values = {}
        super().exchange(values)
        self._late_values = late

    def run(self, values: list[raw.Array]) -> None:
        call = self._call()
        try:
            image = self._simulate(call, values)
        except DeadlockError as error:
            if self.replay and self.manifest.fifos and not self.manifest.stateful:
                diagnosis.add_cure(error, partial(self.replay, [value.copy() for value in values]))
                self._failure = str(error)
            raise
        call.unload(image, values, self.written)

    def _call(self, reset_at: int | None = None) -> Call:
        conditions.check(self, self.manifest)
        late = [
            LateWrite(cycle, register, int.from_bytes(words.tobytes(), "little"))
            for cycle, at, words in self._late_writes
            if (register := self.manifest.arguments[at].register)
        ]
        return Call(self.manifest, self._arrays, self, self.max_cycles, late, reset_at)

    def _simulate(self, call: Call, values: list[raw.Array]) -> Image:
        image = call.image(values)
        watch = Watch(partial(diagnosis.show, self.rtl, image), self.waveform, bool(self.record_timeline))
        with self._busy:
            simulator = self._prepare()
            self._simulator = self._outcome = self.cycles = None
            self._late_writes, self._failure = [], ""
            try:
                outcome = simulator.call(image, watch)
                self._outcome = replace(outcome, traffic=traffic_of(image, self.manifest))
                if call.reset_at is None:
                    diagnosis.require_success(self.rtl, image, outcome)
                    self.cycles = image[Header.LAST_MOVE if self.manifest.free_running else Header.CYCLES]
            except SimulationError as error:
                self._failure = str(error)
                raise
            self._simulator = simulator
        return image

    def _prepare(self) -> Simulator:
        if self.waveform:
            _check_writable(self.waveform)
        if self._simulator is not None:
            if self._simulator.traces or not self.waveform:
                return self._simulator
            if self.manifest.stateful or self.ports:
                raise ConfigError(
                    "a waveform needs another model of the design, which would lose its state",
                    remedy="ask for the waveform before the first call",
                )
        if self._simulator_name == "icarus":
            return IcarusSimulator(self.rtl)
        return CompiledSimulator(self.rtl, traces=bool(self.waveform))


def _check_writable(path: Path) -> None:
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.open("ab").close()
    except OSError as error:
        raise ConfigError(f"cannot write the waveform {path}: {error.strerror}") from None
