"""Lets the interpreter call a function that is C++ alone."""

from __future__ import annotations

from collections.abc import Sequence

from allo_like.ir.interpreter import Array, Entry
from allo_like.ir.stmt import Design, Function
from allo_like.runtime import raw
from allo_like.targets import BuildOptions, back_end


def foreign_caller(function: Function) -> Entry:
    """The CPU target compiles and loads the C++."""
    module = back_end("llvm")(Design({function.name: function}, function.name), BuildOptions())

    def call(args: Sequence[int | Array]) -> None:
        values = [
            raw.from_ints([arg.items[at] or 0 for at in arg.positions()], param.dtype, arg.shape)
            if isinstance(arg, Array)
            else raw.from_ints([arg], param.dtype, ())
            for param, arg in zip(function.signature, args, strict=True)
        ]
        module.run(values)
        for param, arg, value in zip(function.signature, args, values, strict=True):
            if isinstance(arg, Array) and param in module.written:
                for at, item in zip(arg.positions(), raw.to_ints(value, param.dtype), strict=True):
                    arg.items[at] = item

    return call
