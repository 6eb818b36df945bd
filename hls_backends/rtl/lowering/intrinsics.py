"""Makes each call of a user's Verilog module a value, as the float operators are."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from dataclasses import replace

from allo_like.errors import KernelError, Span
from allo_like.ir.build import as_expr, cast, exact, operation
from allo_like.ir.expr import Apply, Expr, Load
from allo_like.ir.external import External, VerilogModule
from allo_like.ir.ops import Op
from allo_like.ir.scalars import UInt, raw_type
from allo_like.ir.stmt import Block, Call, Declare, Design, Function, Stmt, Store, View
from allo_like.ir.symbols import Buffer, Symbol
from allo_like.ir.visit import map_bodies, pruned, transform


def apply_intrinsics(design: Design) -> Design:
    """A call of a function that has Verilog becomes an `Apply`, from all its inputs' bits to its outputs'."""
    units: dict[VerilogModule, Function] = {}

    def applied(call: Stmt) -> Stmt | Block:
        if not isinstance(call, Call):
            return call
        callee = design.functions[call.callee]
        if callee.is_opaque:
            raise KernelError(
                f"{callee.name} is C++, which the Verilog target cannot take",
                call.span,
                remedy="write a kernel that does the same, and make the two an allo.Intrinsic",
            )
        module = callee.external.verilog if callee.external and not callee.external.is_process else None
        if module is None:
            return call
        return _applied(call, units.setdefault(module, _unit_function(callee, module)), module)

    return pruned(map_bodies(pruned(design), lambda function: transform(function.body, applied)))


def _unit_function(callee: Function, module: VerilogModule) -> Function:
    params = tuple(Symbol(pin.name, UInt(pin.width), callee.span) for pin in module.inputs)
    result = Buffer("result", UInt(sum(pin.width for pin in module.outputs)), (), callee.span)
    return Function(
        f"{module.name}_unit", params, (result,), (), callee.span, external=External(verilog=module)
    )


def _elements(view: View, span: Span) -> list[Load]:
    points = itertools.product(*map(range, view.shape))
    return [Load(view.buffer, view.element(tuple(map(as_expr, point))), span=span) for point in points]


def _packed(values: Sequence[Expr]) -> Expr:
    """The first is in the low bits. Halving keeps the expression shallow."""
    if len(values) == 1:
        (value,) = values
        return cast(operation(Op.BITCAST, [value], raw_type(value.dtype)), UInt(value.dtype.bits))
    low, high = _packed(values[: len(values) // 2]), _packed(values[len(values) // 2 :])
    word = UInt(low.dtype.bits + high.dtype.bits)
    return operation(Op.OR, [operation(Op.SHL, [high, as_expr(low.dtype.bits)], word), low], word)


def _applied(call: Call, unit: Function, module: VerilogModule) -> Block:
    span = call.span
    operands = (call.args[pin.position] for pin in module.inputs)
    args = tuple(_packed(_elements(arg, span) if isinstance(arg, View) else [arg]) for arg in operands)
    answer = replace(unit.results[0], name=f"{module.name}_answer")
    block: list[Stmt] = [
        Declare(answer, span=span),
        Store(answer, (), Apply(unit, args, span=span), span=span),
    ]
    low = 0
    for pin in module.outputs:
        view = call.args[pin.position]
        assert isinstance(view, View)
        for element in _elements(view, span):
            bits = cast(exact(Op.SHR, Load(answer), low), raw_type(element.dtype))
            value = operation(Op.BITCAST, [bits], element.dtype, span)
            block.append(Store(element.buffer, element.index, value, span=span))
            low += element.dtype.bits
    return tuple(block)
