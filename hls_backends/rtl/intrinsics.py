"""A user's Verilog module as an arithmetic unit, which a pipeline starts in any cycle like our own."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

from allo_like.errors import KernelError, Span
from allo_like.ir.build import as_expr, cast, exact, operation
from allo_like.ir.expr import Apply, Expr, Load
from allo_like.ir.external import External, VerilogModule
from allo_like.ir.ops import Op
from allo_like.ir.scalars import UInt, raw_type
from allo_like.ir.stmt import Block, Call, Declare, Design, Function, Stmt, Store, View
from allo_like.ir.symbols import Buffer, Symbol
from allo_like.ir.visit import map_bodies, pruned, transform
from hls_backends.rtl import netlist
from hls_backends.rtl.netlist import CLOCK, HIGH, Heading, Instance, Module, Net, Signal
from hls_backends.rtl.pins import check_pins
from hls_backends.rtl.timing import Timing
from hls_backends.rtl.units import Unit
from hls_backends.rtl.workshop import Workshop

if TYPE_CHECKING:
    from hls_backends.rtl.compiler import Compiler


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


def build_wrapper(compiler: Compiler, function: Function, user: VerilogModule) -> Unit:
    """Gives the user's module the pins of a unit."""
    adopt(compiler, user, function.span)
    comment = f"{user.name}, with a latency of {user.latency}, made safe against stalls."
    shop = Workshop(compiler, compiler.module_name(function.name), comment, ())
    module = shop.module
    del module.pins[netlist.RESET]
    enables = [module.pin(f"enable{stage}", 1, "input") for stage in range(user.latency)]
    inputs: dict[str, Net] = {"clk": CLOCK} if user.latency else {}
    inputs |= {pin.name: module.pin(pin.name, pin.width, "input") for pin in user.inputs}
    names = [pin.name for pin in module.pins]
    outputs = {pin.name: module.declare(pin.name, pin.width) for pin in user.outputs}
    module.items.append(Instance(user.name, module.namer.fresh(f"u_{user.name}"), inputs, outputs))
    answer = module.wire("answer", netlist.joined(*reversed(outputs.values())))
    output = module.output("result", _kept_through_stalls(module, answer, enables))
    module.finish()
    shop.facts.notes[f"the estimates leave out {user.name}, which is given a whole cycle for each stage"] = (
        None
    )
    mux = compiler.clock.fabric.mux(32)
    timing = Timing(compiler.clock.budget - 2 * mux, user.latency, mux if user.latency else 0.0)
    return Unit(module, names, output.name, timing, shop.facts)


def _kept_through_stalls(module: Module, answer: Net, enables: Sequence[Signal]) -> Net:
    """The user's pipeline never stalls, so an answer may come while its iteration is still stages behind.

    Each stage knows the age of its iteration, one-hot, and catches the answer when that is due. Where the
    enables are always high the ages are constants, and synthesis removes all of this.
    """
    latency = len(enables)
    module.items += [Heading("Answers that come during a stall")] * bool(enables)
    older: Net = netlist.bits(1, latency or 1)
    value = answer
    for stage, enable in enumerate(enables, 1):
        age, kept = module.declare(f"age{stage}", latency), module.declare(f"kept{stage}", answer.width)
        aged = netlist.joined(netlist.part(age, 0, latency - 1), netlist.LOW) if latency > 1 else netlist.LOW
        current = module.wire(f"value{stage}", netlist.mux(netlist.part(age, latency - 1, 1), answer, kept))
        module.update(age, (enable, older), (HIGH, aged))
        module.update(kept, *[(enable, value)] * (stage > 1), (HIGH, current))
        older, value = aged, current
    return value


def adopt(compiler: Compiler, user: VerilogModule, span: Span) -> None:
    """Copies the user's file into the project, once however many of its modules are used."""
    check_pins(user, span)
    files, name = compiler.cores.files, f"{user.name}.v"
    holder = next((file for file, text in files.items() if text == user.text), name)
    text = user.text if holder == name else f"// {user.name} is in {holder}.\n"
    if files.setdefault(name, text) != text or user.name == compiler.top_name:
        raise KernelError(
            f"the design would have two modules called {user.name}", span, remedy="rename one of them"
        )
