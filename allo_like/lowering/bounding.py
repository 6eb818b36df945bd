"""Makes a design safe to run on any input."""

from dataclasses import replace

from allo_like.analysis.effects import Effects, early_exit
from allo_like.analysis.trips import constant_trips
from allo_like.errors import GENERATED
from allo_like.ir.build import cast, exact
from allo_like.ir.expr import Const, Load
from allo_like.ir.ops import Op
from allo_like.ir.scalars import INDEX
from allo_like.ir.stmt import Assert, Block, Declare, Design, For, Function, If, Stmt, Store, While
from allo_like.ir.symbols import Buffer, Lifetime
from allo_like.ir.visit import map_bodies, transform

GAVE_UP = "a loop ran for too long on this input"


def bounded(design: Design, most_iterations: int) -> Design:
    """With a count of iterations that stops a call, since a random input may keep a loop going for ever."""
    span, effects = GENERATED, Effects(design)
    count = Buffer("iterations", INDEX, (), span, Lifetime.STATEFUL, (0,))

    def counted(block: Block) -> Block:
        step = Store(count, (), cast(exact(Op.ADD, Load(count), 1), INDEX), span=span)
        return (step, Assert(exact(Op.LT, Load(count), most_iterations), GAVE_UP, span=span), *block)

    def limited(stmt: Stmt) -> Stmt:
        is_open = (
            isinstance(stmt, For) and constant_trips(stmt) is None and stmt.stop.hi - stmt.start.lo > 1 << 16
        )
        if isinstance(stmt, For) and is_open and early_exit(stmt, effects):
            (guard,) = stmt.body
            assert isinstance(guard, If)
            return replace(stmt, body=(replace(guard, then=counted(guard.then)),))
        if isinstance(stmt, While) or (isinstance(stmt, For) and is_open):
            return replace(stmt, body=counted(stmt.body))
        return stmt

    def body(function: Function) -> Block:
        restart = (Store(count, (), Const(0, INDEX), span=span),) * (function is design.top)
        return (Declare(count, span=span), *restart, *transform(function.body, limited))

    return map_bodies(design, body)
