"""C simulation. The kernel runs in a process of its own, which holds its state and cannot harm Python."""

from __future__ import annotations

import contextlib
import io
import struct
import subprocess
import sys
import threading
import weakref
from enum import IntEnum

import numpy as np

from allo_like.errors import DeadlockError, SimulationError
from allo_like.ir import events
from allo_like.ir.ops import Op
from allo_like.ir.stmt import Assert, Design, Print
from allo_like.ir.symbols import Lifetime
from allo_like.ir.visit import declared_in
from allo_like.runtime.extents import too_large
from allo_like.targets import BuildOptions, back_end
from hls_backends.vitis import compiler, wire
from hls_backends.vitis.sources import Sources, top_call
from hls_backends.vitis.unit import Site

#: The exit status of a harness that could not allocate.
_NO_MEMORY = 71


class Reply(IntEnum):
    DONE = 0
    PRINTED = 1
    FAULTED = 2
    STARVED = 3
    DEADLOCKED = 4


def _end(process: subprocess.Popen[bytes]) -> None:
    process.kill()
    # Leaving closes the pipes, and so flushes a request that the process will never read.
    with contextlib.suppress(BrokenPipeError), process:
        pass


def _fault(site: Site, subscript: int, extent: int) -> SimulationError:
    if isinstance(site.node, Assert):
        return events.failed_assertion(site.node)
    assert not isinstance(site.node, Print)
    if site.node.op is Op.IN_BOUNDS:
        return events.out_of_bounds(site.span, subscript, extent)
    return events.division_by_zero(site.span)


def _printed(site: Site, values: list[bytes]) -> str:
    assert isinstance(site.node, Print)
    raws = (
        dtype.wrap(int.from_bytes(data, "little")) for dtype, data in zip(site.types, values, strict=True)
    )
    return "".join(
        part if isinstance(part, str) else events.shown(next(raws), part.dtype) for part in site.node.parts
    )


class Simulation:
    def __init__(self, sources: Sources, design: Design) -> None:
        """`design` is the one that was translated."""
        self._design = design
        program, call = sources.program, top_call(sources.program)
        harness = sources.render("harness.cpp", call=call, Reply=Reply, no_memory=_NO_MEMORY)
        self._executable = compiler.executable(sources, {**sources.files(), "harness.cpp": harness})
        self._sites = program.unit.sites
        self._span = program.layout.design.top.span
        self._written = [argument.written for argument in call.arguments]
        buffers = (buffer for function in program.layout.functions for buffer in declared_in(function.body))
        self._streams = [
            at for at, argument in enumerate(call.arguments) if argument.pins or argument.register_bits
        ]
        self._has_state = (
            call.free_running
            or any(argument.register_bits and argument.written for argument in call.arguments)
            or any(buffer.lifetime is Lifetime.STATEFUL for buffer in buffers)
        )
        self._process: subprocess.Popen[bytes] | None = None
        self._calls = 0
        self._lock = threading.Lock()

    def run(self, values: list[np.ndarray]) -> None:
        with self._lock:
            if self._process is None:
                pipe = subprocess.PIPE
                # In a group of its own, so that Ctrl-C between calls does not cost it its state.
                self._process = subprocess.Popen([self._executable], stdin=pipe, stdout=pipe, process_group=0)
                self._finalize = weakref.finalize(self, _end, self._process)
            keep = False
            self._calls += 1
            try:
                error = self._exchange(self._process, values)
                keep = self._has_state
            finally:
                if not keep:
                    self._finalize()
                    self._process = None
        if error:
            raise error

    def _deadlock(self, values: list[np.ndarray]) -> DeadlockError:
        """The CPU target has the same FIFOs, and knows their names. It cannot take over the state."""
        if not (self._has_state and self._calls > 1):
            try:
                with contextlib.redirect_stdout(io.StringIO()):
                    module = back_end("simulator")(self._design, BuildOptions("simulator"))
                    module.run([value.copy() for value in values])
            except DeadlockError as error:
                return error
        return DeadlockError(
            f"{self._design.top_name} is deadlocked",
            self._span,
            remedy='make the same calls with target="simulator" to see which processes wait',
        )

    def _exchange(self, process: subprocess.Popen[bytes], values: list[np.ndarray]) -> SimulationError | None:
        """Returns the fault of a call after which the process can take another."""
        assert process.stdin and process.stdout
        try:
            process.stdin.write(wire.encoded(values))
            process.stdin.flush()
            while True:
                head, *rest = wire.read(process.stdout)
                match struct.unpack(f"<{len(head) // 8}q", head):
                    case (Reply.PRINTED, site):
                        sys.stdout.write(_printed(self._sites[site - 1], rest))
                    case (Reply.FAULTED, site, subscript, extent):
                        return _fault(self._sites[site - 1], subscript, extent)
                    case (Reply.DEADLOCKED,):
                        return self._deadlock(values)
                    case (Reply.STARVED,):
                        return DeadlockError(
                            "a FIFO was read while empty: C simulation runs the processes one after another",
                            self._span,
                            remedy="write each item before the process that reads it starts",
                        )
                    case _:
                        wire.copy_back(values, rest, self._written, self._streams)
                        return None
        except (EOFError, BrokenPipeError):
            raise self._ended(process.wait()) from None

    def _ended(self, status: int) -> SimulationError:
        if status == _NO_MEMORY:
            return too_large(self._design.top.signature) or SimulationError(
                "the C simulation ran out of memory", self._span, remedy="use smaller arrays or fewer items"
            )
        return SimulationError(
            f"the C simulation ended with status {status}",
            self._span,
            remedy="see its message on standard error; with none, it may have run out of memory",
        )
