"""Measurements of a design that can run in any process or on any machine, and whose results are kept."""

from __future__ import annotations

import json
from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, replace
from itertools import chain
from pathlib import Path
from typing import Any

from allo_like.ir.stmt import Design
from allo_like.ir.symbols import Buffer
from allo_like.runtime.comparison import Trial
from allo_like.runtime.raw import Array
from hls_backends import entries
from hls_backends.cache import cache_root, cached, digest
from hls_backends.manifest import Rtl

Figures = dict[str, int]

_KIND, _FILE = "measured", "figures.json"


@dataclass(frozen=True)
class Job(ABC):
    """Call it anywhere. `recall` and `keep` use the cache of the process that they are called in."""

    rtl: Rtl

    @abstractmethod
    def __call__(self) -> Figures: ...

    @abstractmethod
    def _depends_on(self) -> list[str | bytes]:
        """Besides the Verilog."""

    def _key(self) -> list[str | bytes]:
        return [self.rtl.manifest.device, *chain(*self.rtl.files.items()), *self._depends_on()]

    def recall(self) -> Figures | None:
        folder = cache_root() / _KIND / digest(self._key())
        return json.loads((folder / _FILE).read_text()) if entries.is_whole(folder) else None

    def keep(self, figures: Figures) -> None:
        def write(folder: Path) -> None:
            (folder / _FILE).write_text(json.dumps(figures))

        cached(_KIND, self._key(), write)


@dataclass(frozen=True)
class Simulate(Job):
    """Counts the cycles of one call. Raises `SimulationError` unless it ends with the expected raw values."""

    written: set[Buffer]
    #: Only if it has streams.
    design: Design | None
    arguments: Mapping[str, Any]
    expected: list[Array]

    def _trial(self) -> Trial:
        return Trial(self.design or self.rtl.function, (), self.arguments)

    def _depends_on(self) -> list[str | bytes]:
        arrays = [*self._trial().inputs, *self.expected]
        return ["cycles", *(part for array in arrays for part in (str(array.shape), array.tobytes()))]

    def __call__(self) -> Figures:
        from hls_backends.simulation.module import VerilogModule

        module, trial = VerilogModule(self.rtl, self.written, None, {}, self.design), self._trial()
        trial.require_same("verilog", trial.outcome(module), self.expected, roughly=False)
        assert module.cycles is not None
        return {"cycles": module.cycles}


@dataclass(frozen=True)
class Synthesize(Job):
    def _depends_on(self) -> list[str | bytes]:
        from hls_backends.synthesis.flow import find_program

        return ["area", find_program("yosys").version]

    def __call__(self) -> Figures:
        from hls_backends.synthesis import synthesize

        area = synthesize(self.rtl.files, self.rtl.manifest)
        return {name: getattr(area, name) for name in ("dsp", "lut", "ff", "bram", "flattened")}


def portable(rtl: Rtl) -> Rtl:
    """Without the kernel's statements, which may hold a user's Python objects."""
    return replace(rtl, function=replace(rtl.function, body=()))
