"""A network's stages as plain loop nests, one after another. This form defines its results."""

from __future__ import annotations

import math
from collections.abc import Sequence

from allo_like.ir.build import as_expr, loop_nest
from allo_like.ir.expr import Expr, Load, Var
from allo_like.ir.linear import linear
from allo_like.ir.stmt import Block, Declare, Design, For, Function, Stmt, Store
from allo_like.ir.substitute import Substitution, load_or_zero, substituted
from allo_like.ir.symbols import Buffer, Symbol
from allo_like.ir.verify import verify
from allo_like.ir.visit import buffers_in, loaded_by, symbols_in, transform_expr
from allo_like.networks.expansion import Program
from allo_like.networks.stages import Stage, counter, divisors, extent_of, loads_in

TOP = "forward"
#: Four registers of eight floats: enough independent sums to hide an adder's latency.
_VECTOR = 32


def loops(variables: Sequence[Symbol], body: Block, label: str = "", reduction: bool = False) -> Block:
    for var in reversed(variables):
        name = label if var is variables[0] else ""
        body = (For(var, as_expr(0), as_expr(extent_of(var)), body, name, reduction, span=var.span),)
    return body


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
        names = [f"{param.name}_i{axis}" for axis in range(len(param.shape))]
        body += loop_nest(
            names,
            param.shape,
            lambda i, param=param, new=new: (Store(param, i, Load(new, i), span=new.span),),  # type: ignore[misc]
            new.span,
            f"{param.name}_update",
        )
    declarations = (Declare(buffer, span=buffer.span) for buffer in own)
    top = Function(TOP, program.params, program.results, (*declarations, *body), program.span)
    return verify(Design({TOP: top}, TOP), after="the lowering of a network")


def sequential(program: Program) -> Design:
    return design_of(program, tuple(stmt for stage in program.stages for stmt in nest(stage)))


def vectorised(program: Program) -> Design:
    """The same sums in the same order, arranged for a processor's vector unit."""
    nests = (_blocked(stage) if stage.op and stage.space else nest(stage) for stage in program.stages)
    return design_of(program, tuple(stmt for block in nests for stmt in block))


def _blocked(stage: Stage) -> Block:
    """Several channels at a time, with their sums in registers and their weights side by side."""
    *outer, channel = stage.space
    span, extent = stage.span, extent_of(channel)
    width = max(n for n in divisors(extent) if n <= _VECTOR)
    tile, lane = counter(f"{channel.name}_tile", extent // width, span), counter("lane", width, span)
    split = Substitution({channel: (linear(Var(tile)) * width + linear(Var(lane))).expr()})
    value, index = split.expr(stage.value), tuple(map(split.expr, stage.index))
    packing: list[Stmt] = []
    panels: dict[Expr, Expr] = {}
    for load in loads_in(value):
        used = [var for var in (*outer, *stage.inner, lane) if var in symbols_in(*load.index)]
        shape = tuple(map(extent_of, used))
        reuse = math.prod(extent_of(var) for var in outer if var not in used)
        if lane in used and reuse > 1 and math.prod(shape) <= load.buffer.size and not loaded_by(*load.index):
            panel, place = Buffer(f"{stage.name}_panel", load.dtype, shape, span), tuple(map(Var, used))
            fill = Store(panel, place, load_or_zero(load.buffer, load.index, span), span=span)
            packing += [Declare(panel, span=span), *substituted(loops(used, (fill,)), {})]
            panels[load] = Load(panel, place, span=span)
    sums = Load(Buffer(f"{stage.name}_sums", stage.target.dtype, (width,), span), (Var(lane),))

    def in_lanes(buffer: Buffer, place: tuple[Expr, ...], element: Expr) -> Block:
        return substituted(loops([lane], (Store(buffer, place, element, span=span),)), {})

    term = transform_expr(value, lambda expr: panels.get(expr, expr))
    body = (
        Declare(sums.buffer, span=span),
        *in_lanes(sums.buffer, sums.index, stage.start),
        *loops(stage.inner, in_lanes(sums.buffer, sums.index, stage.folded(sums, term))),
        *in_lanes(stage.target, index, sums),
    )
    return loops([tile], (*packing, *loops(outer, body)), stage.name)
