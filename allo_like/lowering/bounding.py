"""Makes a design safe to run on any input."""

from collections.abc import Callable
from dataclasses import replace

from allo_like.analysis.effects import Effects, early_exit
from allo_like.analysis.trips import constant_trips, most_trips
from allo_like.errors import GENERATED
from allo_like.ir.build import cast, exact
from allo_like.ir.expr import Const, Load
from allo_like.ir.ops import Op
from allo_like.ir.scalars import INDEX
from allo_like.ir.stmt import Assert, Block, Declare, Design, For, Function, If, Stmt, Store, While
from allo_like.ir.symbols import Buffer, Lifetime
from allo_like.ir.visit import map_bodies, transform, with_blocks

GAVE_UP = "a loop ran for too long on this input"
#: A loop whose length depends on data is counted if it may be longer.
_LONGEST_FREE = 1 << 16


def with_iteration(loop: Stmt, effects: Effects, change: Callable[[Block], Block]) -> Stmt:
    """Changes what each iteration does. A loop that stops early still has all of that under its test."""
    if isinstance(loop, For) and early_exit(loop, effects):
        (guard,) = loop.body
        assert isinstance(guard, If)
        return replace(loop, body=(replace(guard, then=change(guard.then)),))
    return with_blocks(loop, change)


def bounded(design: Design, most_iterations: int) -> Design:
    """With a count of iterations that stops a call, since a random input may keep a loop going for ever."""
    span, effects = GENERATED, Effects(design)
    count = Buffer("iterations", INDEX, (), span, Lifetime.STATEFUL, (0,))

    def counted(block: Block) -> Block:
        step = Store(count, (), cast(exact(Op.ADD, Load(count), 1), INDEX), span=span)
        return (step, Assert(exact(Op.LT, Load(count), most_iterations), GAVE_UP, span=span), *block)

    def limited(stmt: Stmt) -> Stmt:
        is_open = isinstance(stmt, For) and constant_trips(stmt) is None and most_trips(stmt) > _LONGEST_FREE
        return with_iteration(stmt, effects, counted) if is_open or isinstance(stmt, While) else stmt

    def body(function: Function) -> Block:
        restart = (Store(count, (), Const(0, INDEX), span=span),) * (function is design.top)
        return (Declare(count, span=span), *restart, *transform(function.body, limited))

    return map_bodies(design, body)
