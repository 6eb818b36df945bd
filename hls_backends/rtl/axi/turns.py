"""Lets an array stream although it is read, or written again, after it was written.

Its uses are cut into *turns*, in each of which reads may run ahead and writes behind. A turn starts at a
barrier, which opens once all earlier writes have reached memory. So a round trip is paid for each turn, such
as a tile or a pass over the array, and not for each element.
"""

from __future__ import annotations

from dataclasses import dataclass

from allo_like.analysis.model import Model
from allo_like.ir.build import once
from allo_like.ir.stmt import Block, Declare, Design, For, If, Stmt, While
from allo_like.ir.symbols import Buffer
from allo_like.ir.visit import buffers_in, is_straight, with_blocks
from hls_backends.rtl.axi.foresight import starts_processes
from hls_backends.rtl.axi.groups import Group
from hls_backends.rtl.axi.order import Order, order_of


@dataclass(frozen=True)
class Turn:
    #: A loop of one iteration around the turn. Rewriting replaces the loop, and keeps its variable.
    loop: For
    order: Order

    def holds(self, group: Group) -> bool:
        return any(loop.var is self.loop.var for loop in group.loops)


def in_turns(design: Design, body: Block, array: Buffer) -> tuple[Block, list[Turn]] | None:
    """None if they cannot be kept apart, or none has a loop. Only straight statements use the array."""
    turns: list[Turn] = []

    def cut(block: Block) -> Block:
        return tuple(enclosed(stmt) if array in buffers_in([stmt]) else stmt for stmt in block)

    def enclosed(stmt: Stmt) -> Stmt:
        model = Model(design, (stmt,))
        order = order_of(model, array)
        writers = sum(use.writes for use in model.of_buffer(array))
        if (order.obstacle or (order.overwrites_written and writers > 1)) and _runs_in_order(stmt):
            return with_blocks(stmt, cut)
        name = stmt.label if isinstance(stmt, For) and stmt.label else f"{array.name}_turn"
        turns.append(Turn(once(name, (stmt,), stmt.span), order))
        return turns[-1].loop

    body = cut(body)
    hopeless = any(turn.order.obstacle for turn in turns) or all(is_straight(t.loop.body[0]) for t in turns)
    return None if hopeless else (body, turns)


def _runs_in_order(stmt: Stmt) -> bool:
    """Whether it has loops inside, and finishes one statement that stores to a token before the next."""
    if isinstance(stmt, While):
        return not (starts_processes(stmt) or is_straight(*stmt.body))
    if not isinstance(stmt, For):
        return isinstance(stmt, If) and not is_straight(stmt)
    overlaps = (stmt.dataflow and stmt.stop.hi - stmt.start.lo > 1) or any(
        inner.buffer.ahead for inner in stmt.body if isinstance(inner, Declare)
    )
    parallel = stmt.spatial or stmt.concurrent or stmt.units > 1 or stmt.unroll != 1 or stmt.pipeline
    return not (overlaps or parallel or is_straight(*stmt.body))
