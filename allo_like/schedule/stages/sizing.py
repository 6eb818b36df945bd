"""`size_fifos`: the smallest depths at which the design is as fast as with FIFOs that never fill."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from allo_like.errors import DeadlockError, ScheduleError
from allo_like.ir.stmt import Design
from allo_like.ir.substitute import with_buffers
from allo_like.ir.symbols import Buffer, Stream
from allo_like.ir.visit import declared_in
from allo_like.runtime.comparison import Trial
from allo_like.targets import BuildOptions, back_end

#: A stream by its function and its name.
Place = tuple[str, str]
_FIRST_GUESS, _DEEPEST = 64, 1 << 20


def streams_of(design: Design) -> dict[Place, Stream]:
    return {
        (function.name, buffer.name): buffer
        for function in design.functions.values()
        for buffer in declared_in(function.body)
        if isinstance(buffer, Stream)
    }


def with_depths(design: Design, depths: Mapping[Place, int]) -> Design:
    changed = []
    for function in design.functions.values():
        new: dict[Buffer, Buffer] = {
            buffer: replace(buffer, depth=depths[function.name, buffer.name])
            for buffer in declared_in(function.body)
            if isinstance(buffer, Stream) and (function.name, buffer.name) in depths
        }
        changed += [with_buffers(function, new)] if new else []
    return design.with_functions(*changed)


def smallest_depths(design: Design, args: Sequence[Any], configs: Mapping[str, Any]) -> dict[Place, int]:
    """No one of them can be lowered without costing a cycle. Each trial is a run under Verilator."""
    streams = streams_of(design)
    if not streams:
        return {}
    trial = Trial(design.top, args or [np.zeros(getattr(p, "shape", ()), np.int8) for p in design.top.params])
    # With real FIFOs, so that the depths also hold for C++.
    options = BuildOptions("verilog", configs={**configs, "lock_step": False})

    def run(depths: Mapping[Place, int]) -> tuple[float, bool]:
        """The cycles, and whether any FIFO was ever too full."""
        hardware: Any = back_end("verilog")(with_depths(design, depths), options)
        try:
            trial.outcome(hardware)
        except DeadlockError:
            if not any(fifo.writer_stalls for fifo in hardware.report.fifos):
                raise
            return math.inf, True
        return hardware.cycles, any(fifo.writer_stalls for fifo in hardware.report.fifos)

    ample = _FIRST_GUESS
    while (outcome := run(dict.fromkeys(streams, ample)))[1]:
        if (ample := 8 * ample) > 8 * _DEEPEST:
            raise ScheduleError(f"cannot size the FIFOs: one still fills at a depth of {ample // 8}")
    depths = dict.fromkeys(streams, ample)
    for place in streams:
        too_small, enough = 0, ample
        while enough - too_small > 1:
            # Most FIFOs need next to nothing, so start from below.
            depth = min(2 * too_small or 2, (too_small + enough) // 2)
            if run({**depths, place: depth})[0] <= outcome[0]:
                enough = depth
            else:
                too_small = depth
        depths[place] = enough
    return depths
