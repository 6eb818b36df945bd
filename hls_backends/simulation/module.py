"""A Verilog design that is called like the kernel it came from."""

from __future__ import annotations

import numbers
import os
import threading
from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from numpy.typing import NDArray

from allo_like.errors import ConfigError, DeadlockError, InternalError
from allo_like.ir.scalars import AlloType
from allo_like.ir.symbols import Buffer
from allo_like.lowering.words import packed, unpacked, word_type
from allo_like.runtime import raw
from allo_like.runtime.extents import crop, padded
from allo_like.runtime.module import Module
from hls_backends.manifest import Argument, Rtl
from hls_backends.project import write_project
from hls_backends.simulation import diagnosis, verilator
from hls_backends.simulation.bench import arrays_of, project_files
from hls_backends.simulation.compiled import CompiledSimulator
from hls_backends.simulation.icarus import IcarusSimulator
from hls_backends.simulation.outcome import Outcome, Simulator, Stop
from hls_backends.simulation.report import Report, report_of
from hls_backends.simulation.timeline import Timeline

if TYPE_CHECKING:
    from hls_backends.synthesis import Synthesis

CONFIG_KEYS = frozenset({"max_cycles", "record_timeline", "simulator", "waveform"})
_SIMULATORS = ("verilator", "icarus")


class VerilogModule(Module):
    """Building one needs no tool. The first call compiles a simulator, and later calls go on from its state.

    After a call that fails or is interrupted, the next starts from power-up.
    """

    def __init__(
        self, rtl: Rtl, written: set[Buffer], project: Path | None, configs: Mapping[str, Any]
    ) -> None:
        super().__init__(rtl.function, written)
        self.rtl = rtl
        self.manifest = rtl.manifest
        self.project = None if project is None else Path(project).absolute()
        #: Clock edges from the one that took `ap_start` to the one that saw `ap_done`, in the last call.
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
        self._sizes = [array.size * array.item_bytes for array in arrays_of(rtl)]
        self._simulator: Simulator | None = None
        self._outcome: Outcome | None = None
        #: Runs raw arguments on the CPU's bounded FIFOs, to explain a deadlock.
        self.replay: Callable[[list[NDArray[Any]]], None] | None = None
        self._busy = threading.Lock()
        if self.project is not None:
            write_project(self.project, project_files(rtl))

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
            limit = 10**8 if estimate is None else 10**6 + 100 * estimate
        if isinstance(limit, bool) or not isinstance(limit, numbers.Real) or not 1 <= float(limit) < 2**63:
            raise ConfigError(f"max_cycles must be a number from 1 to 2**63, not {limit!r}")
        self._max_cycles: int = int(limit)

    @property
    def verilog(self) -> str:
        """Every module of the design."""
        return "\n".join(self.rtl.files.values())

    @property
    def report(self) -> Report:
        return report_of(self.rtl, self._outcome, self.cycles)

    @property
    def timeline(self) -> Timeline | None:
        """Of the last call, finished or not, if `record_timeline` was set."""
        return self._outcome.timeline if self._outcome else None

    def lint(self) -> list[str]:
        """The warnings of `verilator --lint-only -Wall`."""
        return verilator.lint(self.rtl)

    def synthesize(self, place: bool = False, device: str | None = None) -> Synthesis:
        """Area from Yosys and, with `place`, the clock from nextpnr. Any `device` gets the same Verilog."""
        from hls_backends.synthesis import synthesize

        return synthesize(self.rtl.files, self.manifest, place, device)

    def run(self, values: list[NDArray[Any]]) -> None:
        ports = list(zip(self.function.signature, self.manifest.arguments, values, strict=True))
        stored = [padded(value, param) for param, _, value in ports]
        words = [
            _as_words(s, param.dtype, argument) for (param, argument, _), s in zip(ports, stored, strict=True)
        ]
        replay = self.replay if self.manifest.fifos and not self.manifest.stateful else None
        inputs = [value.copy() for value in values] if replay else []
        try:
            self._simulate(words)
        except DeadlockError as error:
            if replay:
                diagnosis.add_cure(error, partial(replay, inputs))
            raise
        for (param, argument, value), storage, held in zip(ports, stored, words, strict=True):
            if param not in self.written:
                continue
            if layout := argument.packed:
                ints = raw.to_ints(held, word_type(param.dtype, layout.factor))
                elements = unpacked(ints, layout.shape, layout.axis, layout.factor, param.dtype)
                storage[...] = raw.from_ints(elements, param.dtype, storage.shape)
            crop(storage, value)

    def _simulate(self, values: list[NDArray[Any]]) -> None:
        if [value.nbytes for value in values] != self._sizes:
            raise InternalError("the arguments do not have the sizes that the manifest gives")
        with self._busy:
            simulator = self._prepare()
            simulator.records = self.record_timeline
            self._simulator = self._outcome = self.cycles = None
            outcome = simulator.call(
                values, self.max_cycles, self.waveform, partial(diagnosis.show, self.rtl)
            )
            self._outcome = outcome
            if outcome.stop is not Stop.DONE:
                raise diagnosis.error_of(self.rtl, outcome)
            self._simulator, self.cycles = simulator, outcome.cycles

    def _prepare(self) -> Simulator:
        if self.waveform:
            _check_writable(self.waveform)
        if self._simulator is not None:
            if self._simulator.traces or not self.waveform:
                return self._simulator
            if self.manifest.stateful:
                raise ConfigError(
                    "a waveform needs another model of the design, which would lose its Stateful values",
                    remedy="ask for the waveform before the first call",
                )
        if self._simulator_name == "icarus":
            return IcarusSimulator(self.rtl)
        return CompiledSimulator(self.rtl, traces=bool(self.waveform))


def _as_words(value: NDArray[Any], dtype: AlloType, argument: Argument) -> NDArray[Any]:
    """The raw array that is behind the argument's ports."""
    layout = argument.packed
    if layout is None:
        return value
    words = packed(raw.to_ints(value, dtype), layout.shape, layout.axis, layout.factor, dtype.bits)
    return raw.from_ints(words, word_type(dtype, layout.factor), argument.shape)


def _check_writable(path: Path) -> None:
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.open("ab").close()
    except OSError as error:
        raise ConfigError(f"cannot write the waveform {path}: {error.strerror}") from None
