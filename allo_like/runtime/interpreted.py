"""The interpreter behind the calling convention of every other module."""

from __future__ import annotations

from typing import Any

import numpy as np

from allo_like.analysis.effects import Effects
from allo_like.ir.concurrent import ConcurrentInterpreter
from allo_like.ir.ends import has_regions
from allo_like.ir.interpreter import Array, Interpreter
from allo_like.ir.stmt import Design
from allo_like.ir.symbols import Symbol
from allo_like.lowering.network import outline_processes
from allo_like.lowering.units import apply_math
from allo_like.runtime import raw
from allo_like.runtime.foreign import foreign_caller
from allo_like.runtime.module import Module


class InterpretedModule(Module):
    def __init__(self, design: Design) -> None:
        super().__init__(design.top, Effects(design).writes(design.top.body))
        foreign = {name: foreign_caller(f) for name, f in design.functions.items() if f.is_opaque}
        if has_regions(design):
            self._interpreter: Interpreter = ConcurrentInterpreter(
                apply_math(outline_processes(design)), foreign
            )
        else:
            self._interpreter = Interpreter(apply_math(design), foreign)

    def run(self, values: list[np.ndarray[Any, Any]]) -> None:
        args: list[int | Array] = []
        for param, value in zip(self.function.signature, values, strict=True):
            is_result = param in self.function.results
            items: list[Any] = [None] * value.size if is_result else raw.to_ints(value, param.dtype)
            args.append(items[0] if isinstance(param, Symbol) else Array.of(items, value.shape))
        self._interpreter.run(args)
        for param, value, arg in zip(self.function.signature, values, args, strict=True):
            if isinstance(arg, Array) and param in self.written:
                value[...] = raw.from_ints(arg.items, param.dtype, value.shape)
