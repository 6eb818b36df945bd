"""A user's Verilog module as an arithmetic unit, which a pipeline starts in any cycle like our own."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from allo_like.errors import KernelError, Span
from allo_like.ir.external import VerilogModule
from allo_like.ir.stmt import Function
from hls_backends.rtl import netlist
from hls_backends.rtl.building.pins import check_pins
from hls_backends.rtl.building.units import Unit, unit_workshop
from hls_backends.rtl.netlist import CLOCK, HIGH, Heading, Instance, Module, Net, Signal
from hls_backends.rtl.scheduling.timing import Timing

if TYPE_CHECKING:
    from hls_backends.rtl.compiler import Compiler


def build_wrapper(compiler: Compiler, function: Function, user: VerilogModule) -> Unit:
    """Gives the user's module the pins of a unit."""
    adopt(compiler, user, function.span)
    comment = f"{user.name}, with a latency of {user.latency}, made safe against stalls."
    shop, enables = unit_workshop(compiler, function, comment, user.latency)
    module = shop.module
    inputs: dict[str, Net] = {"clk": CLOCK} if user.latency else {}
    inputs |= {pin.name: module.pin(pin.name, pin.width, "input") for pin in user.inputs}
    names = [pin.name for pin in module.pins]
    outputs = {pin.name: module.declare(pin.name, pin.width) for pin in user.outputs}
    module.items.append(Instance(user.name, module.namer.fresh(f"u_{user.name}"), inputs, outputs))
    answer = module.wire("answer", netlist.joined(*reversed(outputs.values())))
    output = module.output("result", _kept_through_stalls(module, answer, enables))
    module.finish()
    shop.facts.note(f"the estimates leave out {user.name}, which is given a whole cycle for each stage")
    mux = compiler.clock.fabric.mux(32)
    timing = Timing(compiler.clock.budget - 2 * mux, user.latency, mux if user.latency else 0.0)
    return Unit(module, names, output.name, timing, shop.facts)


def _kept_through_stalls(module: Module, answer: Net, enables: Sequence[Signal]) -> Net:
    """The user's pipeline never stalls, so an answer may come while its iteration is still stages behind.

    Each stage knows the age of its iteration, one-hot, and catches the answer when that is due. Where the
    enables are always high the ages are constants, and synthesis removes all of this.
    """
    latency = len(enables)
    if not latency:
        return answer
    module.items.append(Heading("Answers that come during a stall"))
    older: Net = netlist.bits(1, latency)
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
