"""Runs a Verilated design, whose clock loop and memories are in C++."""

from __future__ import annotations

import ctypes
import os
import time
import weakref
from collections.abc import Callable
from pathlib import Path
from typing import Any

from numpy.typing import NDArray

from allo_like.errors import SimulationError
from hls_backends.manifest import Rtl
from hls_backends.simulation.outcome import FifoState, Outcome, Stop
from hls_backends.simulation.timeline import empty_record, timeline_of
from hls_backends.simulation.verilator import compile_model

#: Python sees Ctrl-C only between slices, so they grow to about this long and no further.
_SLICE_SECONDS = 0.05
_FIRST_SLICE_EDGES = 128


class CompiledSimulator:
    def __init__(self, rtl: Rtl, traces: bool) -> None:
        self.traces = traces
        self.records = False
        self._manifest = rtl.manifest
        self._fifo_count = len(rtl.manifest.fifos)
        self._edges = _FIRST_SLICE_EDGES
        self._library = library = ctypes.CDLL(str(compile_model(rtl, traces)))
        library.allo_create.restype = ctypes.c_void_p
        library.allo_start.restype = ctypes.c_bool
        library.allo_run.restype = ctypes.c_char_p
        # All state is behind this handle, so any number of simulators can share one library.
        self._bench = ctypes.c_void_p(library.allo_create())
        weakref.finalize(self, library.allo_destroy, self._bench).atexit = False

    def call(
        self, values: list[NDArray[Any]], max_cycles: int, waveform: Path | None, show: Callable[[str], None]
    ) -> Outcome:
        arrays = (ctypes.c_void_p * len(values))(*(value.ctypes.data for value in values))
        if not self._library.allo_start(self._bench, arrays, waveform and os.fsencode(waveform)):
            raise SimulationError(f"cannot write the waveform {waveform}")
        fifos = (ctypes.c_uint64 * 5 * self._fifo_count)()
        record = empty_record(self._manifest) if self.records else None
        if record is not None:
            self._library.allo_record(
                self._bench, ctypes.c_void_p(record.ctypes.data), ctypes.c_uint64(len(record))
            )
        try:
            stop, cycles, pin, address = self._run(max_cycles, show)
        finally:
            self._library.allo_finish(self._bench, fifos)
        return Outcome(
            Stop(stop),
            cycles,
            pin,
            address,
            tuple(FifoState(*fifo) for fifo in fifos),
            None if record is None else timeline_of(record, self._manifest),
        )

    def _run(self, max_cycles: int, show: Callable[[str], None]) -> list[int]:
        status = (ctypes.c_uint64 * 4)()
        left = max_cycles + 1
        while left and status[0] == Stop.RUNNING:
            edges, began = min(left, self._edges), time.perf_counter()
            printed = self._library.allo_run(self._bench, ctypes.c_uint64(edges), status)
            ran = left - (max_cycles - status[1])
            if ran == self._edges and time.perf_counter() - began < _SLICE_SECONDS:
                self._edges *= 2
            left -= ran
            for line in printed.decode(errors="replace").splitlines():
                show(line)
        return list(status)
