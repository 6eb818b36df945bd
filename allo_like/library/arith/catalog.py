"""The units as functions of the IR, each elaborated once in a process."""

from collections.abc import Callable
from dataclasses import replace
from functools import cache
from typing import Any

from allo_like.frontend import elaborate
from allo_like.ir.ops import Op
from allo_like.ir.scalars import AlloType, Float, IntegerType
from allo_like.ir.stmt import Function
from allo_like.ir.substitute import inline_calls
from allo_like.library.arith import conversions, curves, division, exponential, ieee, remainder, trigonometric

Kernel = Callable[..., Any]

#: Each kernel, and its template arguments after the format.
FLOAT_KERNELS: dict[Op, tuple[Kernel, tuple[object, ...]]] = {
    Op.ADD: (ieee.add, ()),
    Op.MUL: (ieee.multiply, ()),
    Op.DIV: (ieee.divide, ()),
    Op.SQRT: (ieee.square_root, ()),
    Op.EXP: (exponential.exp, ()),
    Op.LOG: (exponential.log, (curves.BASE_E,)),
    Op.LOG2: (exponential.log, (curves.BASE_2,)),
    Op.LOG10: (exponential.log, (curves.BASE_10,)),
    Op.POW: (exponential.power, ()),
    Op.TANH: (exponential.tanh, ()),
    Op.SIN: (trigonometric.sine, (0,)),
    Op.COS: (trigonometric.sine, (1,)),
    Op.TAN: (trigonometric.tangent, ()),
    Op.MOD: (remainder.modulo, ()),
    Op.FLOORDIV: (remainder.floor_divide, ()),
}
_DIVISION_KERNELS: dict[Op, Kernel] = {
    Op.DIV: division.truncating_divide,
    Op.FLOORDIV: division.floor_divide,
    Op.MOD: division.modulo,
}


@cache
def _unit(name: str, kernel: Kernel, *arguments: object) -> Function:
    design = elaborate(kernel, instantiate=list(arguments))
    return replace(design.top, name=name, body=inline_calls(design, design.top.body))


def float_unit(op: Op, dtype: Float) -> Function:
    """Takes and gives bit patterns."""
    kernel, arguments = FLOAT_KERNELS[op]
    return _unit(f"{dtype}_{op.name.lower()}", kernel, dtype, *arguments)


def division_unit(op: Op, dividend: IntegerType, divisor: IntegerType, result: IntegerType) -> Function:
    name = f"{dividend}_{op.name.lower()}_{divisor}_to_{result}"
    return _unit(name, _DIVISION_KERNELS[op], dividend, divisor, result)


def conversion_unit(source: AlloType, result: AlloType) -> Function:
    """From a float to a float or an integer, or from an integer to a float. Floats are bit patterns."""
    from_float = conversions.float_to_float if isinstance(result, Float) else conversions.float_to_integer
    kernel = from_float if isinstance(source, Float) else conversions.integer_to_float
    return _unit(f"{source}_to_{result}", kernel, source, result)
