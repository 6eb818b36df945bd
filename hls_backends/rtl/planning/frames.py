"""A host changes a free-running design's sizes between frames, so no frame may begin ahead of its items."""

from __future__ import annotations

from dataclasses import dataclass

from allo_like.errors import Span
from allo_like.ir.expr import Const
from allo_like.ir.stmt import Block, Call, For, Get, Print, Put
from allo_like.ir.substitute import substituted
from allo_like.ir.visit import is_straight, walk
from hls_backends.rtl.planning.regions import Region
from hls_backends.rtl.scheduling.banks import Bank
from hls_backends.rtl.scheduling.graph import Kind


@dataclass(frozen=True)
class Await:
    """A step that lasts until the FIFO has an item, and leaves that there."""

    bank: Bank
    span: Span
    #: What the program does before it gets the item. Nobody outside can tell that it has been put off.
    prelude: Block

    def is_implied_by(self, step: object) -> bool:
        """Whether the step's first iteration waits in its first stage, where it sees each size anew."""
        if not isinstance(step, Region) or not is_straight(*self.prelude):
            return False
        gets = (node for node in step.table.problem.graph.of_kind(Kind.GET) if node.bank == self.bank)
        return next((step.table.start[node] == 0 for node in gets), False)


def first_wait(block: Block, prelude: Block = ()) -> Await | None:
    """The get that the block surely comes to before it does anything else that can be seen."""
    for position, stmt in enumerate(block):
        if not any(isinstance(inner, Get | Put | Print | Call) for inner in walk([stmt])):
            continue
        prelude += block[:position]
        if isinstance(stmt, Get) and not stmt.moved and all(isinstance(e, Const) for e in stmt.index):
            return Await(Bank(stmt.stream, tuple(e.lo for e in stmt.index)), stmt.span, prelude)
        if isinstance(stmt, For) and stmt.start.hi < stmt.stop.lo:
            return first_wait(substituted(stmt.body, {stmt.var: stmt.start}), prelude)
        break
    return None
