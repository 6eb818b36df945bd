"""How much a block computes, and pauses in it at which Ctrl-C can stop a call."""

from __future__ import annotations

from dataclasses import replace

from allo_like.analysis.effects import Effects
from allo_like.analysis.points import typical_trips
from allo_like.analysis.trips import most_trips, steps
from allo_like.ir.build import cast, exact
from allo_like.ir.expr import Const, Load
from allo_like.ir.ops import Op
from allo_like.ir.scalars import INDEX
from allo_like.ir.stmt import Block, Call, Declare, Design, For, Function, If, Print, Stmt, Store, While
from allo_like.ir.symbols import Buffer
from allo_like.ir.visit import loops_in, map_bodies, transform, with_blocks
from allo_like.lowering.bounding import with_iteration

#: A design of fewer statements runs in less time than scheduling it would save.
LEAST_TUNED = 40_000
#: Stands in for a trip count that has no useful bound.
_UNKNOWN_TRIPS = 100
#: Statements between two pauses, about a tenth of a second, and the most that may run with none.
_BETWEEN_PAUSES, _MOST_UNBROKEN = 1 << 27, 1 << 32


def usual_trips(loop: For | While) -> int:
    return typical_trips(loop, _UNKNOWN_TRIPS)


def work_of(design: Design, block: Block) -> int:
    """In statements."""
    return steps(design, block, usual_trips)


def _may_be_long(design: Design, block: Block) -> bool:
    def repeats(loop: For | While) -> int:
        return most_trips(loop) if isinstance(loop, For) else _MOST_UNBROKEN

    return steps(design, block, repeats) >= _MOST_UNBROKEN


def undirected(stmt: Stmt) -> Stmt:
    if isinstance(stmt, For) and (stmt.unroll != 1 or stmt.units != 1 or stmt.spatial or stmt.dataflow):
        return replace(stmt, unroll=1, units=1, spatial=False, dataflow=False)
    return stmt


def without_directives(design: Design) -> Design:
    """They are meant for hardware. On a processor, `unroll` and `units` stand for vectors and threads."""
    return map_bodies(design, lambda function: transform(function.body, undirected))


def with_pauses(design: Design) -> Design:
    """An empty print now and then gives Python its turn, in which it raises any pending interrupt."""
    if not _may_be_long(design, design.top.body):
        return design
    effects = Effects(design)
    # Stopping one thread would leave the others at work.
    threaded = (loop for loop in loops_in(design.top.body) if loop.units > 1)
    shared = {stmt.callee for loop in threaded for stmt in loop.body if isinstance(stmt, Call)}

    def paused(function: Function) -> Block:
        if function.name in shared:
            return function.body
        span = function.span
        done = Buffer("since_pause", INDEX, (), span)

        def reset() -> Stmt:
            return Store(done, (), Const(0, INDEX), span=span)

        def visit(stmt: Stmt) -> Stmt:
            if not _may_be_long(design, (stmt,)) or (isinstance(stmt, For) and stmt.units > 1):
                return stmt
            stmt = with_blocks(stmt, lambda block: tuple(map(visit, block)))
            if not isinstance(stmt, For | While):
                return stmt
            total = cast(exact(Op.ADD, Load(done), min(work_of(design, stmt.body), _BETWEEN_PAUSES)), INDEX)
            pause = If(exact(Op.GE, Load(done), _BETWEEN_PAUSES), (reset(), Print((), span=span)), span=span)
            count = (Store(done, (), total, span=span), pause)
            return with_iteration(stmt, effects, lambda body: (*body, *count))

        body = tuple(map(visit, function.body))
        return body if body == function.body else (Declare(done, span=span), reset(), *body)

    return map_bodies(design, paused)
