"""Runs the front end's output in the interpreter, with plain Python numbers in and out."""

import numpy as np
import pytest

from allo_like.errors import KernelError
from allo_like.frontend import elaborate
from allo_like.ir import semantics
from allo_like.ir.interpreter import Array, Interpreter
from allo_like.ir.printer import python_text
from allo_like.ir.scalars import IntegerType, Struct
from allo_like.ir.symbols import Symbol
from allo_like.ir.verify import verify
from allo_like.lowering.units import apply_math


def design_of(kernel, *instantiate, **global_vars):
    return verify(elaborate(kernel, instantiate, global_vars), after="the front end")


def text_of(kernel, *instantiate, **global_vars):
    return python_text(design_of(kernel, *instantiate, **global_vars))


def _numbers(array, dtype):
    values = [semantics.number(raw, dtype) for raw in array.items]
    exact = isinstance(dtype, IntegerType | Struct)
    return np.array(values if exact else [float(v) for v in values], object).reshape(array.shape).tolist()


def built(kernel, *instantiate, **global_vars):
    """Results come back as numbers and nested lists. NumPy arguments are changed in place."""
    design = apply_math(design_of(kernel, *instantiate, **global_vars))
    interpreter, top = Interpreter(design), design.top

    def call(*args):
        raws = []
        for param, arg in zip(top.params, args, strict=True):
            items = [semantics.convert(item, param.dtype) for item in np.array(arg, object).ravel()]
            raws.append(items[0] if isinstance(param, Symbol) else Array.of(items, np.shape(arg)))
        results = [Array.of([None] * result.size, result.shape) for result in top.results]
        interpreter.run([*raws, *results])
        for param, arg, raw in zip(top.params, args, raws, strict=True):
            if isinstance(arg, np.ndarray):
                arg[...] = _numbers(raw, param.dtype)
        values = tuple(_numbers(array, r.dtype) for array, r in zip(results, top.results, strict=True))
        return values[0] if len(values) == 1 else values

    return call


def run(kernel, *args):
    return built(kernel)(*args)


def refusal(kernel, *instantiate, **global_vars):
    with pytest.raises(KernelError) as caught:
        elaborate(kernel, instantiate, global_vars)
    return caught.value


def kernel_text(signature, body):
    return f"def f{signature}:\n" + "".join(f"    {line}\n" for line in body.split("\n"))
