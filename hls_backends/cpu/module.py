"""What `build` returns for the CPU."""

from __future__ import annotations

import ctypes
import os
import threading
import weakref
from collections.abc import Callable

from allo_like.analysis.effects import Effects
from allo_like.ir.stmt import Design
from allo_like.mlir import mlir_text, translate
from allo_like.runtime.module import Module
from allo_like.runtime.raw import Array
from allo_like.targets import BuildOptions
from hls_backends.cpu.arguments import PackedArguments
from hls_backends.cpu.foreign import entry_point
from hls_backends.cpu.host import OUT_OF_MEMORY, Host
from hls_backends.cpu.jit import compiled, vector_bytes
from hls_backends.cpu.pieces import in_pieces
from hls_backends.cpu.ports import Ports
from hls_backends.cpu.processes import PAUSED, runtime_layout
from hls_backends.cpu.work import LEAST_TUNED, with_pauses, with_shared_pauses, without_directives, work_of
from hls_backends.rendering import render

# Calls through ctypes release the GIL.
_PackedFunction = ctypes.CFUNCTYPE(None, ctypes.c_void_p)


def build(design: Design, options: BuildOptions) -> LLVMModule:
    return LLVMModule(design)


def _scheduled(design: Design) -> Design:
    if work_of(design, design.top.body) < LEAST_TUNED:
        return in_pieces(with_pauses(without_directives(design)))
    # This needs ISL, which a small design should not wait for.
    from hls_backends.cpu.tuning import Processor, tune

    return in_pieces(with_pauses(tune(design, Processor(vector_bytes(), len(os.sched_getaffinity(0))))))


class LLVMModule(Module):
    """A kernel as machine code. Its stateful variables last as long as it does, and its calls take turns."""

    def __init__(self, design: Design) -> None:
        super().__init__(design.top, Effects(design).of_function(design.top_name)[1], design)
        self.top_func_name, self._design = design.top_name, design
        self._program = program = translate(design, _scheduled, with_shared_pauses)
        self._arguments = PackedArguments(design.top, self.written)
        self._host, self._records = Host(program), Ports(design.top, self.ports)
        #: The arrays that a free-running design was started on, and goes on reading.
        self._held: list[Array] = []
        self._busy = threading.Lock()
        guarded = bool(program.events or program.allocated or program.network)
        definitions = "\n".join(program.definitions)
        text = render(
            "cpu/module.mlir.j2",
            definitions=definitions,
            guarded=guarded,
            out_of_memory=OUT_OF_MEMORY,
            concurrent=bool(program.network),
            **(runtime_layout(program, program.network) if program.network else {}),
        )
        self._engine = compiled(text, bool(program.network))
        for symbol, callback in self._host.callbacks.items():
            self._engine.raw_register_runtime(symbol, ctypes.cast(callback, ctypes.c_void_p))
        for symbol, cpp in program.foreign.items():
            self._engine.raw_register_runtime(symbol, entry_point(cpp))
        top = self._engine.raw_lookup(program.top)
        self._status = ctypes.c_int32()
        self._entry = _PackedFunction(self._engine.raw_lookup("allo.guard") if guarded else top)
        self._packed = self._arguments.addresses
        if guarded:
            self._guarded = ctypes.c_uint64(top), ctypes.c_uint64(ctypes.addressof(self._packed))
            self._packed = (ctypes.c_uint64 * 3)(*map(ctypes.addressof, (*self._guarded, self._status)))
        if self.free_running:
            weakref.finalize(self, _abandon, self._engine, self._entry)

    @property
    def module(self) -> str:
        """The design as MLIR, before it was scheduled for the processor."""
        return mlir_text(self._design)

    def __str__(self) -> str:
        return str(self._program)

    def run(self, values: list[Array]) -> None:
        with self._busy:
            arguments = self._records.load(values) if self.ports else values
            if self.free_running and not self._held:
                arguments = [argument.copy() for argument in arguments]
            arrays = self._held or self._arguments.load(arguments)
            self._entry(self._packed)
            self._held = arrays if self._status.value == PAUSED else []
            if error := self._host.outcome(self.top_func_name, self._status.value):
                raise error
            self._arguments.unload(arrays, values)
            self._records.unload(values)


def _abandon(engine: object, guard: Callable[[object], None]) -> None:
    """With no function to run, the guard only frees what a paused design holds. `engine` has its code."""
    nothing, status = ctypes.c_uint64(), ctypes.c_int32()
    guard((ctypes.c_uint64 * 3)(*map(ctypes.addressof, (nothing, nothing, status))))
