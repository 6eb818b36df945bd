"""Deals the iterations of a loop out to compute units."""

from dataclasses import replace

from allo_like.analysis.trips import constant_trips, most_trips
from allo_like.ir.build import as_expr, counter, exact, guarded
from allo_like.ir.expr import Const, Var
from allo_like.ir.linear import linear
from allo_like.ir.ops import Op
from allo_like.ir.stmt import Block, Design, For, Stmt
from allo_like.ir.substitute import captured_bounds, substituted
from allo_like.ir.visit import is_straight, map_bodies, with_blocks


def dealt_out(loop: For, units: int) -> Block:
    """Unit `u` runs iterations `u`, `u + units` and so on. The iterations must be independent."""
    if units == constant_trips(loop) and isinstance(loop.start, Const):
        return (replace(loop, spatial=True, units=1),)
    setup: list[Stmt] = []
    name, span, zero = loop.var.name, loop.span, as_expr(0)
    start, stop = map(linear, captured_bounds(loop, setup))
    count = stop - start
    turns = ((count + (units - 1)) // units).expr()
    unit, turn = counter(f"{name}.unit", zero, as_expr(units), span), counter(name, zero, turns, span)
    offset = linear(Var(turn)) * units + linear(Var(unit))
    body = substituted(loop.body, {loop.var: (start + offset).expr(span)})
    if (count % units).hi:
        body = guarded(exact(Op.LT, offset.expr(span), count.expr(span), span=span), body, span)
    own = replace(loop, var=turn, start=zero, stop=turns, body=body, label="", units=1, spatial=False)
    return (
        *setup,
        For(unit, zero, as_expr(units), (own,), loop.label, spatial=True, origin=loop.origin, span=span),
    )


def replicate_parallel_loops(design: Design) -> Design:
    """An innermost loop gets its units as lanes of one pipeline, and any other as processes."""

    def replicate(block: Block) -> Block:
        result: list[Stmt] = []
        for stmt in block:
            if not isinstance(stmt, For) or (units := min(stmt.units, most_trips(stmt))) < 2:
                pipelined = isinstance(stmt, For) and stmt.pipeline and stmt.pipeline.ii
                result.append(stmt if pipelined else with_blocks(stmt, replicate))
                continue
            if is_straight(*stmt.body) or (stmt.pipeline and stmt.pipeline.ii):
                result.append(replace(stmt, unroll=stmt.unroll and max(stmt.unroll, units), units=1))
            elif is_independent(design, stmt):
                result += dealt_out(replace(stmt, body=replicate(stmt.body)), units)
            else:
                result.append(with_blocks(stmt, replicate))
        return tuple(result)

    return map_bodies(design, lambda function: replicate(function.body))


def is_independent(design: Design, loop: For) -> bool:
    """Asked again here: a reduction, or a FIFO that was added later, needs the iterations in order."""
    from allo_like.analysis.dependences import carried
    from allo_like.analysis.model import Model

    return not any(carried(Model(design, (loop,)), loop))
