"""Gives constant bounds to the loops that Vitis has to unroll whole, as it does all inside a pipeline.

Left as they are, the tool would only warn, and drop the request.
"""

from __future__ import annotations

from dataclasses import replace
from functools import cache

from allo_like.analysis.trips import constant_trips, has_constant_bounds, most_trips
from allo_like.ir.build import as_expr, counter, exact, guarded
from allo_like.ir.expr import Var
from allo_like.ir.ops import Op
from allo_like.ir.stmt import Block, Call, Design, For, Stmt, While
from allo_like.ir.substitute import captured_bounds, substituted
from allo_like.ir.visit import loops_in, reachable, walk, with_blocks

#: The greatest trip count that is worth a guarded copy of the body for each iteration.
_MOST_GUARDED = 1024


def settle_unrolling(design: Design) -> tuple[Design, list[str]]:
    """Also returns a sentence for each request that cannot be met, and so is dropped."""
    notes: list[str] = []
    in_pipelines: set[str] = set()

    @cache
    def obstacle_in(block: Block) -> str | None:
        for stmt in walk(block):
            if isinstance(stmt, While):
                return "it holds a while loop"
            if isinstance(stmt, For) and not _can_unroll(stmt):
                return f"{stmt.var.name} in it has no small bound"
            if isinstance(stmt, Call):
                callee = design.functions[stmt.callee]
                if found := "it holds a dataflow region" if callee.dataflow else obstacle_in(callee.body):
                    return found
        return None

    def settled(stmt: Stmt, inside: bool) -> Block:
        if isinstance(stmt, Call) and inside:
            in_pipelines.add(stmt.callee)
        if not isinstance(stmt, For):
            return (with_blocks(stmt, lambda inner: block_of(inner, inside)),)
        loop, where = stmt, f"{stmt.var.name} (line {stmt.span.line})"
        if is_pipelined(loop) and (why := obstacle_in(loop.body)):
            notes.append(f"{where} is not pipelined: {why}")
            loop = replace(loop, pipeline=None)
        if loop.unroll == 0 and not _can_unroll(loop):
            notes.append(f"{where} is not unrolled: it has no small bound")
            loop = replace(loop, unroll=1)
        body = block_of(loop.body, inside or is_pipelined(loop))
        loop = _with_inner_request(loop if body == loop.body else replace(loop, body=body))
        return _padded(loop) if (inside or loop.unroll == 0) and not has_constant_bounds(loop) else (loop,)

    def block_of(block: Block, inside: bool) -> Block:
        return tuple(new for stmt in block for new in settled(stmt, inside))

    changed = []
    for function in reversed(reachable(design)):
        if (body := block_of(function.body, function.name in in_pipelines)) != function.body:
            changed.append(replace(function, body=body))
    return design.with_functions(*changed) if changed else design, list(dict.fromkeys(notes))


def is_pipelined(loop: For) -> bool:
    return bool(loop.pipeline and loop.pipeline.ii)


def called_in_pipelines(design: Design) -> set[str]:
    """The functions that some pipeline calls, directly or not."""
    found: set[str] = set()
    for function in reversed(reachable(design)):
        inside = function.body if function.name in found else filter(is_pipelined, loops_in(function.body))
        found.update(stmt.callee for stmt in walk(inside) if isinstance(stmt, Call))
    return found


def _with_inner_request(loop: For) -> For:
    """A loop of one iteration leaves nothing to overlap, so its pipeline is that of the loop around it."""
    match loop.body:
        case (For() as inner,) if is_pipelined(inner) and constant_trips(inner) == 1:
            if loop.unroll == 1 and not (loop.pipeline or loop.dataflow or loop.spatial):
                return replace(loop, pipeline=inner.pipeline, body=(replace(inner, pipeline=None),))
    return loop


def _can_unroll(loop: For) -> bool:
    return has_constant_bounds(loop) or most_trips(loop) <= _MOST_GUARDED


def _padded(loop: For) -> Block:
    """The loop at its greatest trip count, with a guard."""
    setup: list[Stmt] = []
    start, stop = captured_bounds(loop, setup)
    zero, most = as_expr(0), as_expr(most_trips(loop))
    step = counter(loop.var.name, zero, most, loop.var.span)
    at = exact(Op.ADD, start, Var(step))
    body = guarded(exact(Op.LT, at, stop), substituted(loop.body, {loop.var: at}), loop.span)
    return (*setup, replace(loop, var=step, start=zero, stop=most, body=body))
