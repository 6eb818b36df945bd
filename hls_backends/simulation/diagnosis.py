"""Turns what a simulator saw into prints and errors in the kernel's terms."""

from __future__ import annotations

import io
import re
import sys
from collections.abc import Callable
from contextlib import redirect_stdout

from allo_like.errors import DeadlockError, SimulationError
from allo_like.ir import events
from allo_like.ir.deadlock import Wait, deadlock
from allo_like.ir.expr import Operation
from allo_like.ir.ops import Op
from allo_like.ir.stmt import Assert, Print
from hls_backends.manifest import Manifest, Rtl
from hls_backends.simulation.outcome import Outcome, Stop

_EVENT = re.compile(r"\[allo:(\d+)\](.*)")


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
        when = f"no process has moved since cycle {max(0, outcome.cycles - manifest.patience)}"
        return deadlock(manifest.top, _waits(manifest, outcome), when=when)
    pin = manifest.pins[outcome.pin].name
    what = {
        Stop.BAD_ADDRESS: f"{pin} is {outcome.address}, beyond the end of its bank",
        Stop.DOUBLE_WRITE: f"{pin} writes address {outcome.address}, and so does the bank's other port",
        Stop.UNKNOWN: f"{pin} is X",
    }[outcome.stop]
    return SimulationError(f"in cycle {outcome.cycles}, {what}", span)


def _waits(manifest: Manifest, outcome: Outcome) -> list[Wait]:
    sources = {process.name: process.source for process in manifest.processes}
    waits = []
    for fifo, state in zip(manifest.fifos, outcome.fifos, strict=True):
        for bit, process, partner in ((1, fifo.writer, fifo.reader), (2, fifo.reader, fifo.writer)):
            if state.waits & bit:
                who, at = process or "a process", sources.get(process or "", "")
                waits.append(Wait(who, fifo.name, bit == 1, state.fill, fifo.depth, partner or "", at))
    return waits


def add_cure(error: DeadlockError, replay: Callable[[], None]) -> None:
    """Hardware cannot run on with deeper FIFOs. The same call on the CPU can, and knows the lines."""
    try:
        with redirect_stdout(io.StringIO()):
            replay()
    except DeadlockError as same:
        error.spans, error.remedy = same.spans, same.remedy
    except SimulationError:
        # A fault that the hardware did not get as far as says nothing about its deadlock.
        return
