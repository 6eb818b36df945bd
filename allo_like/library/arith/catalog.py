"""The units as functions of the IR, each elaborated once in a process."""

from collections.abc import Callable
from dataclasses import replace
from functools import cache
from typing import Any

from allo_like.frontend import elaborate
from allo_like.ir.build import as_expr
from allo_like.ir.expr import Var
from allo_like.ir.ops import Op
from allo_like.ir.scalars import AlloType, Float, IntegerType
from allo_like.ir.stmt import Block, Declare, Fill, For, Function, Stmt, Store
from allo_like.ir.substitute import exchanged, inline_calls
from allo_like.ir.symbols import Banking, Buffer, Partition, Symbol
from allo_like.ir.visit import declared_in, transform
from allo_like.library.arith import (
    conversions,
    curves,
    division,
    exponential,
    fused,
    ieee,
    remainder,
    trigonometric,
)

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


@cache
def terms_unit(dtype: Float, lanes: int, factors: int) -> Function:
    """The partial sum of floats or products. The operands are the live flags, then each factor's row."""
    name, kernel = ("dot", fused.dot) if factors == 2 else ("total", fused.total)
    unit = _unit(f"{dtype}_{name}{lanes}", kernel, dtype, lanes)
    params: list[Symbol] = []
    gather: list[Stmt] = []
    for row in unit.params:
        assert isinstance(row, Buffer)
        gather.append(Declare(row, span=row.span))
        for lane in range(lanes):
            params.append(Symbol(f"{row.name}{lane}", row.dtype, row.span))
            gather.append(Store(row, (as_expr(lane),), Var(params[-1]), span=row.span))
    return replace(unit, params=tuple(params), body=_side_by_side((*gather, *unit.body)), lanes=lanes)


def _side_by_side(body: Block) -> Block:
    """With every loop unrolled and every array in registers. No element is read before it is written."""

    def spread(stmt: Stmt) -> Stmt | Block:
        return replace(stmt, unroll=0) if isinstance(stmt, For) else () if isinstance(stmt, Fill) else stmt

    registers = {
        array: replace(array, banking=(Banking(0, Partition.Complete, array.size),))
        for array in declared_in(body)
        if array.shape
    }
    return exchanged(transform(body, spread), registers)


def scale_unit(dtype: Float, width: int) -> Function:
    return _unit(f"{dtype}_scale{width}", fused.scale, dtype, width)


@cache
def accumulate_unit(dtype: Float, width: int) -> Function:
    return replace(_unit(f"{dtype}_accumulate{width}", fused.accumulate, dtype, width), accumulates=True)
