"""Runs a Verilated design, whose clock loop is in C++."""

from __future__ import annotations

import ctypes
import os
import time
import weakref
from collections.abc import Callable

from allo_like import progress
from allo_like.errors import SimulationError
from hls_backends.manifest import Rtl
from hls_backends.simulation.image import Header, Image, Stop
from hls_backends.simulation.outcome import FifoState, Outcome, Watch
from hls_backends.simulation.timeline import empty_record, timeline_of
from hls_backends.simulation.verilator import compile_model

#: Python sees Ctrl-C only between slices, so they grow to about this long and no further.
_SLICE_SECONDS = 0.05
_FIRST_SLICE_EDGES = 128


class CompiledSimulator:
    def __init__(self, rtl: Rtl, traces: bool) -> None:
        self.traces = traces
        self._manifest = rtl.manifest
        self._edges = _FIRST_SLICE_EDGES
        self._library = library = ctypes.CDLL(str(compile_model(rtl, traces)))
        library.allo_create.restype = ctypes.c_void_p
        library.allo_start.restype = ctypes.c_bool
        library.allo_run.restype = ctypes.c_char_p
        # All state is behind this handle, so any number of simulators can share one library.
        self._bench = ctypes.c_void_p(library.allo_create())
        weakref.finalize(self, library.allo_destroy, self._bench).atexit = False

    def call(self, image: Image, watch: Watch) -> Outcome:
        library, manifest = self._library, self._manifest
        if not library.allo_start(self._bench, watch.waveform and os.fsencode(watch.waveform)):
            raise SimulationError(f"cannot write the waveform {watch.waveform}")
        record = empty_record(manifest) if watch.timeline else None
        if record is not None:
            library.allo_record(
                self._bench, ctypes.c_void_p(record.ctypes.data), ctypes.c_uint64(len(record))
            )
        fifos = (ctypes.c_uint64 * 5 * len(manifest.fifos))()
        try:
            with progress.task(f"simulating {manifest.top}") as task:
                while image[Header.STOP] == Stop.RUNNING:
                    self._run_slice(image, watch.show)
                    task.detail = f"{image[Header.CYCLES]:,} cycles"
        finally:
            library.allo_finish(self._bench, fifos)
        timeline = None if record is None else timeline_of(record, manifest)
        return Outcome(tuple(FifoState(*fifo) for fifo in fifos), timeline)

    def _run_slice(self, image: Image, show: Callable[[str], None]) -> None:
        left, began = ctypes.c_uint64(self._edges), time.perf_counter()
        printed = self._library.allo_run(
            self._bench, ctypes.c_void_p(image.words.ctypes.data), ctypes.byref(left)
        )
        if not left.value and time.perf_counter() - began < _SLICE_SECONDS:
            self._edges *= 2
        for line in printed.decode(errors="replace").splitlines():
            show(line)
        if image[Header.STOP] == Stop.FULL:
            image[Header.STOP] = Stop.RUNNING
            for argument in image.filled():
                image.enlarge(argument)
