"""An arithmetic unit as a module of fixed latency, pipelined for the clock like any other code."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from allo_like.analysis.effects import Effects
from allo_like.ir.expr import Apply
from allo_like.ir.stmt import Design, Function
from allo_like.ir.symbols import Symbol
from allo_like.lowering.fills import lower_fills
from hls_backends.rtl import netlist
from hls_backends.rtl.building.pipeline import Datapath
from hls_backends.rtl.building.workshop import Facts, Workshop
from hls_backends.rtl.lowering.registers import with_registers
from hls_backends.rtl.lowering.unrolling import unroll
from hls_backends.rtl.netlist import FlipFlops, Module, Net, Register, Signal
from hls_backends.rtl.planning.regions import scheduled
from hls_backends.rtl.scheduling.convert import Converter
from hls_backends.rtl.scheduling.graph import Graph, Kind
from hls_backends.rtl.scheduling.operators import multiplier
from hls_backends.rtl.scheduling.timing import Context, Timing

if TYPE_CHECKING:
    from hls_backends.rtl.compiler import Compiler

#: A longer delay than this is left to synthesis, which makes it a shift register in LUTs.
_LONGEST_IN_FLIP_FLOPS = 10


@dataclass(frozen=True)
class Unit:
    module: Module
    #: The clock, an enable for the registers after each stage, then the operands.
    inputs: list[str]
    output: str
    timing: Timing
    facts: Facts


def unit_workshop(
    compiler: Compiler, function: Function, comment: str, latency: int
) -> tuple[Workshop, list[Signal]]:
    """A module with no reset, and its enables."""
    shop = Workshop(compiler, compiler.module_name(function.name), comment, ())
    del shop.module.pins[netlist.RESET]
    return shop, [shop.module.pin(f"enable{stage}", 1, "input") for stage in range(latency)]


def _graph(function: Function) -> Graph:
    design = lower_fills(Design({function.name: function}, function.name))
    effects = Effects(design)
    body = with_registers(unroll(design.top.body, effects, everything=True), effects)
    converter = Converter(body)
    converter.block(body)
    return converter.finish(lambda buffer: buffer in function.results)


def build_unit(compiler: Compiler, function: Function) -> Unit:
    graph = _graph(function)
    # Leave room in the first cycle for the multiplexers that share the unit or restart a sum.
    lead_in = 2 * compiler.clock.fabric.mux(32)
    is_amd = compiler.clock.fabric.lut_inputs >= 6
    # A design has many units of a fused sum, and independent sums to fill their stages with.
    lean = bool(function.lanes or function.accumulates) and is_amd
    context = Context(compiler.clock, compiler.unit_timing, input_arrival=lead_in, lean=lean)
    table = scheduled(graph, context, 1)
    (write,) = graph.of_kind(Kind.WRITE)
    latency, arrival = table.ready(write.inputs[1])
    if not latency and function is multiplier(*compiler.clock.fabric.dsp):
        latency, arrival = 1, 0.0  # Sharing needs a register, or the multiplexers could form a loop.
    head = max((time for node, time in table.arrival.items() if not table.start[node]), default=lead_in)
    timing = Timing(min(head, compiler.clock.budget) - lead_in / 2, latency, arrival)

    comment = f"{function.name}, with a latency of {latency} and a new operation in every cycle."
    shop, enables = unit_workshop(compiler, function, comment, latency)
    module = shop.module
    for param in function.params:
        assert isinstance(param, Symbol)
        shop.symbols[param] = module.pin(param.name, param.dtype.bits, "input")
    inputs = [pin.name for pin in module.pins]
    datapath = Datapath(shop, replace(table, ii=1), enables.__getitem__)
    datapath.inputs_hold = False
    for node in table.problem.nodes:
        if isinstance(node.result, Apply):
            datapath.own_unit(node, node.result, enables.__getitem__)
        elif node.kind is Kind.LOOKUP:
            datapath.lookup(node, enables.__getitem__)
        elif node.kind is Kind.COMPUTE:
            datapath.compute(node)
    output = module.output("result", datapath.at(write.inputs[1], latency, function.results[0].dtype.bits))
    if is_amd:
        _keep_flip_flops(module, datapath.delay_lines())
    shop.account_for(table)
    shop.facts.banks += shop.storage.owned
    module.finish()
    return Unit(module, inputs, output.name, timing, shop.facts)


def _keep_flip_flops(module: Module, lines: Iterable[Sequence[Net]]) -> None:
    """Synthesis spends a LUT on each run of three registers, and a chip runs out of LUTs first."""
    kept = {net for line in lines if len(line) <= _LONGEST_IN_FLIP_FLOPS for net in line[1::2]}
    module.items = [
        FlipFlops(item.signal, item.updates) if isinstance(item, Register) and item.signal in kept else item
        for item in module.items
    ]
