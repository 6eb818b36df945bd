"""How much a block computes, and pauses in it at which Ctrl-C can stop a call."""

from __future__ import annotations

from dataclasses import replace
from functools import cache

from allo_like.analysis.effects import Effects, early_exit
from allo_like.analysis.points import typical_trips
from allo_like.analysis.trips import most_trips, steps
from allo_like.errors import GENERATED
from allo_like.ir.build import cast, exact
from allo_like.ir.expr import Const, Expr, Load
from allo_like.ir.ops import Op
from allo_like.ir.scalars import INDEX
from allo_like.ir.stmt import Block, Call, Declare, Design, For, Function, If, Print, Stmt, Store, While
from allo_like.ir.symbols import Buffer, Lifetime, Stream
from allo_like.ir.visit import calls_of, loops_in, map_bodies, transform, with_blocks
from allo_like.lowering.bounding import with_iteration

#: A design of fewer statements runs in less time than scheduling it would save.
LEAST_TUNED = 40_000
#: Stands in for a trip count that has no useful bound.
_UNKNOWN_TRIPS = 100
#: Statements between two pauses, about a tenth of a second, and the most that may run with none.
_BETWEEN_PAUSES, _MOST_UNBROKEN = 1 << 27, 1 << 32
#: The same for processes, whose statements are slower, and the most in a loop that does not count itself.
_BETWEEN_SHARED_PAUSES, _MOST_UNCOUNTED = 1 << 25, 1 << 10


def usual_trips(loop: For | While) -> int:
    return typical_trips(loop, _UNKNOWN_TRIPS)


def work_of(design: Design, block: Block) -> int:
    """In statements."""
    return steps(design, block, usual_trips)


def _most_turns(loop: For | While) -> int:
    return most_trips(loop) if isinstance(loop, For) else _MOST_UNBROKEN


def _may_be_long(design: Design, block: Block) -> bool:
    return steps(design, block, _most_turns) >= _MOST_UNBROKEN


def undirected(stmt: Stmt) -> Stmt:
    if isinstance(stmt, For) and (stmt.unroll != 1 or stmt.units != 1 or stmt.spatial or stmt.dataflow):
        return replace(stmt, unroll=1, units=1, spatial=False, dataflow=False)
    return stmt


def without_directives(design: Design) -> Design:
    """They are meant for hardware. On a processor, `unroll` and `units` stand for vectors and threads."""
    return map_bodies(design, lambda function: transform(function.body, undirected))


def _counted(done: Buffer, work: Expr | int, between: int) -> Block:
    """An empty print now and then gives Python its turn, in which it raises any pending interrupt."""
    span = done.span
    pause = (Store(done, (), Const(0, INDEX), span=span), Print((), span=span))
    total = cast(exact(Op.ADD, Load(done), work), INDEX)
    return Store(done, (), total, span=span), If(exact(Op.GE, Load(done), between), pause, span=span)


def with_pauses(design: Design) -> Design:
    """For a design with no processes. Each function counts for itself, which a register can do."""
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

        def visit(stmt: Stmt) -> Stmt:
            if not _may_be_long(design, (stmt,)) or (isinstance(stmt, For) and stmt.units > 1):
                return stmt
            stmt = with_blocks(stmt, lambda block: tuple(map(visit, block)))
            if not isinstance(stmt, For | While):
                return stmt
            count = _counted(done, min(work_of(design, stmt.body), _BETWEEN_PAUSES), _BETWEEN_PAUSES)
            return with_iteration(stmt, effects, lambda body: (*body, *count))

        body = tuple(map(visit, function.body))
        reset = Store(done, (), Const(0, INDEX), span=span)
        return body if body == function.body else (Declare(done, span=span), reset, *body)

    return map_bodies(design, paused)


def with_shared_pauses(design: Design) -> Design:
    """For processes. They keep one count, since a call may be long though none of them does much."""
    effects, between = Effects(design), _BETWEEN_SHARED_PAUSES
    done = Buffer("since_pause", INDEX, (), GENERATED, Lifetime.STATEFUL, (0,))
    # One that waits may look at all the others before it finds one that can run.
    search = sum(len(calls_of(function)) for function in design.functions.values() if function.concurrent)

    @cache
    def most_work(loop: For | While) -> int:
        return steps(design, (loop,), _most_turns)

    def uncounted_turns(loop: For | While) -> int:
        return _most_turns(loop) if most_work(loop) <= _MOST_UNCOUNTED else 0

    def visit(stmt: Stmt) -> Block:
        if not isinstance(stmt, For | While):
            return (with_blocks(stmt, visited),)
        if most_work(stmt) <= _MOST_UNCOUNTED:
            return (stmt,)
        waits = any(isinstance(b, Stream) for b in (*effects.reads(stmt.body), *effects.writes(stmt.body)))
        work = min(1 + steps(design, stmt.body, uncounted_turns) + search * waits, between)
        loop = with_iteration(stmt, effects, visited)
        if isinstance(stmt, For) and most_work(stmt) <= between and not (waits or early_exit(stmt, effects)):
            # A count inside the loop would keep it from its vectors.
            turns = exact(Op.MAX, exact(Op.SUB, stmt.stop, stmt.start), 0)
            return (*_counted(done, exact(Op.MUL, turns, work), between), loop)
        return (with_iteration(loop, effects, lambda body: (*_counted(done, work, between), *body)),)

    def visited(block: Block) -> Block:
        return tuple(part for stmt in block for part in visit(stmt))

    def paused(function: Function) -> Block:
        body = visited(function.body)
        return body if body == function.body else (Declare(done, span=GENERATED), *body)

    return map_bodies(design, paused)
