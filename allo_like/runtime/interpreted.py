"""The interpreter behind the calling convention of every other module."""

from __future__ import annotations

from collections import deque
from typing import Any

import numpy as np

from allo_like.analysis.effects import Effects
from allo_like.ir.concurrent import ConcurrentInterpreter, Fifo
from allo_like.ir.interpreter import Array, Interpreter
from allo_like.ir.ports import has_processes
from allo_like.ir.stmt import Design
from allo_like.ir.symbols import Stream, Symbol
from allo_like.lowering.network import outline_processes
from allo_like.lowering.units import apply_math
from allo_like.runtime import raw
from allo_like.runtime.foreign import foreign_caller
from allo_like.runtime.module import Module
from allo_like.runtime.ports import room_for


class InterpretedModule(Module):
    def __init__(self, design: Design) -> None:
        super().__init__(design.top, Effects(design).writes(design.top.body), design)
        self._fifos = {stream: Fifo(stream.name, None, outside=True) for stream in self.ports}
        foreign = {name: foreign_caller(f) for name, f in design.functions.items() if f.is_opaque}
        if has_processes(design):
            self._interpreter: Interpreter = ConcurrentInterpreter(
                apply_math(outline_processes(design)), foreign
            )
        else:
            self._interpreter = Interpreter(apply_math(design), foreign)

    def _loaded(self, stream: Stream, entry: np.ndarray[Any, Any]) -> Fifo:
        fifo = self._fifos[stream]
        if self.ports[stream]:
            fifo.items, fifo.depth = deque(maxlen=1 if stream.register else None), room_for(entry)
        else:
            fifo.items = deque(raw.to_ints(entry, stream.dtype))
        return fifo

    def run(self, values: list[np.ndarray[Any, Any]]) -> None:
        args: list[int | Array] = []
        for param, value in zip(self.function.signature, values, strict=True):
            if isinstance(param, Stream):
                args.append(Array.of([self._loaded(param, value)], ()))
                continue
            is_result = param in self.function.results
            items: list[Any] = [None] * value.size if is_result else raw.to_ints(value, param.dtype)
            args.append(items[0] if isinstance(param, Symbol) else Array.of(items, value.shape))
        self._interpreter.run(args)
        for at, (param, value, arg) in enumerate(zip(self.function.signature, values, args, strict=True)):
            if isinstance(param, Stream):
                values[at] = raw.from_ints(self._fifos[param].items, param.dtype, (-1,))
            elif isinstance(arg, Array) and param in self.written:
                value[...] = raw.from_ints(arg.items, param.dtype, value.shape)
