"""A network's stages as plain loop nests, one after another. This form defines its results."""

from __future__ import annotations

from dataclasses import replace

from allo_like.ir.expr import Load, Var
from allo_like.ir.linear import linear
from allo_like.ir.stmt import Block, Declare, Design, Function, Store
from allo_like.ir.substitute import Substitution
from allo_like.ir.verify import verify
from allo_like.ir.visit import buffers_in, symbols_in
from allo_like.networks.expansion import Program
from allo_like.networks.stages import Stage, counter, extent_of, loads_in, loops

TOP = "forward"
#: Of a block on the CPU: whole vectors, and enough independent sums to hide an adder's latency.
_CHANNELS = (64, 48, 32)


def nest(stage: Stage) -> Block:
    span = stage.span
    if stage.op is None:
        return loops(stage.space, (Store(stage.target, stage.index, stage.value, span=span),), stage.name)
    total = stage.folded(Load(stage.target, stage.index, span=span), stage.value)
    steps = loops(stage.inner, (Store(stage.target, stage.index, total, span=span),), reduction=True)
    return loops(stage.space, (Store(stage.target, stage.index, stage.start, span=span), *steps), stage.name)


def design_of(program: Program, body: Block) -> Design:
    """The top function around a body that leaves undeclared the stages' own arrays and the program's ROMs."""
    used = set(buffers_in(body)) - set(program.results)
    own = [
        buffer for buffer in (*program.roms, *(stage.target for stage in program.stages)) if buffer in used
    ]
    for param, new in program.updates.items():
        axes = [counter(f"{param.name}_i{axis}", extent, new.span) for axis, extent in enumerate(param.shape)]
        index = tuple(map(Var, axes))
        body += loops(axes, (Store(param, index, Load(new, index), span=new.span),), f"{param.name}_update")
    declarations = (Declare(buffer, span=buffer.span) for buffer in own)
    top = Function(TOP, program.params, program.results, (*declarations, *body), program.span)
    return verify(Design({TOP: top}, TOP), after="the lowering of a network")


def sequential(program: Program) -> Design:
    return design_of(program, tuple(stmt for stage in program.stages for stmt in nest(stage)))


def blocked(program: Program) -> Design:
    """The same sums in the same order, for a processor: a few channels at a time, whose weights stay near."""
    return design_of(program, tuple(stmt for stage in program.stages for stmt in nest(_by_channels(stage))))


def _by_channels(stage: Stage) -> Stage:
    if stage.op is None or len(stage.space) < 2:
        return stage
    *outer, channel = stage.space
    extent = extent_of(channel)
    width = next((n for n in _CHANNELS if extent % n == 0), extent)
    has_weights = any(
        channel in symbols_in(x) and outer[-1] not in symbols_in(x) for x in loads_in(stage.value)
    )
    if width == extent or not has_weights:
        return stage
    block, lane = (
        counter(f"{channel.name}_block", extent // width, stage.span),
        counter(channel.name, width, stage.span),
    )
    split = Substitution({channel: (linear(Var(block)) * width + linear(Var(lane))).expr()})
    index = tuple(map(split.expr, stage.index))
    return replace(stage, space=(block, *outer, lane), index=index, value=split.expr(stage.value))
