"""Gives each copy that `dma_copy` marked its lanes. This waits for the build, when all layouts are known."""

from collections.abc import Mapping
from dataclasses import replace

from allo_like.analysis.trips import MOST_COPIES, most_trips
from allo_like.ir.expr import Load, Var
from allo_like.ir.linear import linear, step_along
from allo_like.ir.stmt import Block, Design, For, Stmt, Store
from allo_like.ir.symbols import Buffer, Partition
from allo_like.ir.visit import all_expressions, loops_in, map_bodies, symbols_in, transform, walk
from allo_like.lowering.layouts import bank_count


def widen_bursts(design: Design) -> Design:
    if not any(_is_burst(loop) for function in design.functions.values() for loop in loops_in(function.body)):
        return design
    return map_bodies(design, lambda function: widened(function.body, {}))


def widened(block: Block, buses: Mapping[Buffer, int]) -> Block:
    """`buses` has the lanes of the arrays that are behind a bus, whose own layout does not count."""

    def widen(stmt: Stmt) -> Stmt:
        if not _is_burst(stmt) or not isinstance(stmt, For) or loops_in(stmt.body):
            return stmt
        ends: list[Load | Store] = [e for e in all_expressions(stmt.body) if isinstance(e, Load) and e.index]
        ends += [inner for inner in walk(stmt.body) if isinstance(inner, Store)]
        if stmt.unroll != 1 and not any(end.buffer in buses for end in ends):
            return stmt
        lanes = min([most_trips(stmt), MOST_COPIES, *(_lanes(stmt, end, buses) for end in ends)])
        return replace(stmt, unroll=max(lanes, 1))

    return transform(block, widen)


def _is_burst(stmt: Stmt) -> bool:
    return isinstance(stmt, For) and stmt.pipeline is not None and stmt.pipeline.burst


def _lanes(loop: For, end: Load | Store, buses: Mapping[Buffer, int]) -> int:
    """How many iterations of the loop this end of the copy can serve in one cycle."""
    buffer, var = end.buffer, Var(loop.var)
    moving = [dim for dim, subscript in enumerate(end.index) if loop.var in symbols_in(subscript)]
    if not moving or (bank_count(buffer) == buffer.size and buffer not in buses):
        return MOST_COPIES
    subscript, banking = linear(end.index[moving[0]]), buffer.banking_of(moving[0])
    if len(moving) > 1 or step_along(end.index[moving[0]], loop.var) != 1:
        return 1
    if buffer in buses:
        return buses[buffer] if moving[0] == len(buffer.shape) - 1 else 1
    first, factor = subscript - linear(var) + linear(loop.start), buffer.lanes_of(moving[0])
    # A read may straddle two words, since a RAM has two ports. A write has to be of one whole word.
    if first.stride % factor or (isinstance(end, Store) and first.constant % factor):
        return 1
    return factor * (banking.banks if banking and banking.kind is not Partition.Block else 1)
