"""Turns what a simulator saw into prints and errors in the kernel's terms."""

from __future__ import annotations

import re
import sys

from allo_like.errors import DeadlockError, SimulationError
from allo_like.ir import events
from allo_like.ir.expr import Operation
from allo_like.ir.ops import Op
from allo_like.ir.stmt import Assert, Print
from hls_backends.manifest import Manifest, Rtl
from hls_backends.simulation.outcome import Outcome, Stop

_EVENT = re.compile(r"\[allo:(\d+)\](.*)")
_MOST_WAITS_SHOWN = 24


def show(rtl: Rtl, line: str) -> None:
    """Prints or raises what one line of the design's output stands for."""
    match = _EVENT.match(line)
    if match is None:
        print(line)
        return
    event = rtl.events[int(match[1])]
    if re.search("[xXzZ]", match[2]):
        raise SimulationError("a printed or checked value is X", event.span)
    raws = [int(word) for word in match[2].split()]
    if isinstance(event, Print):
        left = iter(raws)
        parts = (
            p if isinstance(p, str) else events.shown(p.dtype.wrap(next(left)), p.dtype) for p in event.parts
        )
        sys.stdout.write("".join(parts))
    elif isinstance(event, Assert):
        raise events.failed_assertion(event)
    elif isinstance(event, Operation) and event.op is Op.IN_BOUNDS:
        raise events.out_of_bounds(event.span, *raws)
    else:
        raise events.division_by_zero(event.span)


def error_of(rtl: Rtl, outcome: Outcome) -> SimulationError:
    """Why a call stopped before it was done."""
    manifest, span = rtl.manifest, rtl.function.span
    if outcome.stop is Stop.RUNNING:
        return SimulationError(
            f"{manifest.top} is not done after {outcome.cycles} cycles",
            span,
            remedy="look for an endless loop, or raise `hw.max_cycles`",
        )
    if outcome.stop is Stop.DEADLOCK:
        return DeadlockError(
            f"{manifest.top} is deadlocked: no process has moved since cycle "
            f"{max(0, outcome.cycles - manifest.patience)}",
            span,
            witness=_waits(manifest, outcome),
            remedy="deepen a full FIFO, or make the puts and gets of an empty one match",
        )
    pin = manifest.pins[outcome.pin].name
    what = {
        Stop.BAD_ADDRESS: f"{pin} is {outcome.address}, beyond the end of its bank",
        Stop.DOUBLE_WRITE: f"{pin} writes address {outcome.address}, and so does the bank's other port",
        Stop.UNKNOWN: f"{pin} is X",
    }[outcome.stop]
    return SimulationError(f"in cycle {outcome.cycles}, {what}", span)


def _waits(manifest: Manifest, outcome: Outcome) -> str:
    sources = {process.name: f" ({process.source})" for process in manifest.processes if process.source}
    lines = []
    for fifo, state in zip(manifest.fifos, outcome.fifos, strict=True):
        for bit, process, need in ((1, fifo.writer, "room in"), (2, fifo.reader, "an item from")):
            if state.waits & bit:
                who = f"{process}{sources.get(process, '')}" if process else "a process"
                lines.append(f"{who} waits for {need} {fifo.name}, which holds {state.fill} of {fifo.depth}")
    if len(lines) > _MOST_WAITS_SHOWN:
        lines[_MOST_WAITS_SHOWN:] = [f"and {len(lines) - _MOST_WAITS_SHOWN} more"]
    return "".join(f"\n  {line}" for line in lines)
