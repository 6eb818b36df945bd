"""Turns what a simulator saw into prints and errors in the kernel's terms."""

from __future__ import annotations

import io
import re
import sys
from collections.abc import Callable
from contextlib import redirect_stdout

from allo_like.errors import DeadlockError, SimulationError
from allo_like.ir import events
from allo_like.ir.deadlock import Wait, deadlock, stuck
from allo_like.ir.expr import Operation
from allo_like.ir.ops import Op
from allo_like.ir.stmt import Assert, Print
from allo_like.ir.symbols import Stream
from hls_backends.manifest import FAULTS, Manifest, Rtl
from hls_backends.simulation.arrays import plain
from hls_backends.simulation.host import ends_in_interrupt
from hls_backends.simulation.image import Entry, Header, Image, Stop
from hls_backends.simulation.outcome import Outcome

_EVENT = re.compile(r"\[allo:(\d+)\](.*)")
_DONE = 0b10


def show(rtl: Rtl, image: Image, line: str) -> None:
    """Prints or raises what one line of the design's output, or a peer's, stands for."""
    if line.startswith("FAIL: "):
        raise _fault(rtl, image, line.removeprefix("FAIL: "))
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


def _fault(rtl: Rtl, image: Image, what: str) -> SimulationError:
    places = [
        f"{argument.name} is at {start:#x} to {start + image.entry(n, Entry.SIZE):#x}"
        for n, argument in enumerate(rtl.manifest.arguments)
        for master in rtl.manifest.masters
        if master.bundle == argument.bundle and re.match(rf"{plain(master.prefix)}[ _]", what)
        for start in [image.entry(n, Entry.BUS_ADDRESS)]
    ]
    cause = f"in cycle {image[Header.CYCLES]}, {what}"
    return SimulationError(cause, rtl.function.span, witness="; ".join(places))


def require_success(rtl: Rtl, image: Image, outcome: Outcome) -> None:
    """Raises the reason why a call has no results."""
    manifest, span, stop = rtl.manifest, rtl.function.span, image[Header.STOP]
    if stop == Stop.TIMEOUT:
        state = "still moves" if manifest.free_running else "is not done"
        raise SimulationError(
            f"{manifest.top} {state} after {image[Header.MAX_CYCLES]} cycles",
            span,
            remedy="look for an endless loop, or raise `hw.max_cycles`",
        )
    if faults := [fault for bit, fault in enumerate(FAULTS) if image[Header.STATUS] >> bit & 1]:
        raise SimulationError(
            f"the status of {manifest.top} shows: {', '.join(faults)}",
            span,
            remedy="its outputs are not valid",
        )
    if stop == Stop.DEADLOCK or manifest.free_running:
        inside = _waits(manifest, outcome)
        outside = _outside_waits(rtl, image)
        waits = _stuck(manifest, inside) if outside or manifest.free_running else inside
        if waits or stop == Stop.DEADLOCK:
            when = f"no process has moved since cycle {image[Header.LAST_MOVE]}"
            raise deadlock(manifest.top, waits or [*outside, *inside], when=when)
    if ends_in_interrupt(manifest) and not image[Header.CONTROL] & _DONE:
        raise SimulationError(f"{manifest.top} raised its interrupt, but register 0 does not show done", span)


def _stuck(manifest: Manifest, inside: list[Wait]) -> list[Wait]:
    """A process that waits for no FIFO is taken to wait for the outside, if that has nothing to offer."""
    waiting, names = {wait.process for wait in inside}, [process.name for process in manifest.processes]
    idle = {process.name for process in manifest.processes if process.may_idle} - waiting
    still = {wait.partner for wait in inside} - waiting
    implied = [Wait(name, "", False, 0, 0, outside=True) for name in idle | still.difference(names)]
    for part in still:
        # A part of a process may be started again, once the rest of that has moved on.
        wholes = tuple(f"{name}." for name in names if part.startswith(f"{name}."))
        implied += [Wait(part, "", False, 0, 0, name) for name in names if f"{name}.".startswith(wholes)]
    return [wait for wait in stuck([*inside, *implied]) if wait in inside]


def _outside_waits(rtl: Rtl, image: Image) -> list[Wait]:
    """For each input stream that is used up, and each output that takes no more."""
    return [
        Wait(rtl.manifest.top, argument.name, argument.written, 0, 0, outside=True)
        for n, (param, argument) in enumerate(
            zip(rtl.function.signature, rtl.manifest.arguments, strict=True)
        )
        if isinstance(param, Stream) and argument.stream
        if image.entry(n, Entry.MOVED) == image.entry(n, Entry.LIMIT if argument.written else Entry.SIZE)
    ]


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
