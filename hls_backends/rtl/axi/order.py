"""Whether an array's reads may run ahead and its writes behind, and what keeps their order if it matters.

Once an array's uses are FIFO traffic, no later pass can see their dependences. A *token* stands in: a scalar
that each use stores to, which costs no hardware, and which keeps the processes that share it in order.
"""

from __future__ import annotations

import itertools
from collections.abc import Collection, Sequence
from dataclasses import dataclass

from allo_like.analysis.accesses import Access
from allo_like.analysis.dependences import dependences
from allo_like.analysis.model import Model
from allo_like.ir.build import once
from allo_like.ir.stmt import Block, Declare, For, Function, Stmt
from allo_like.ir.symbols import Buffer, Stream
from allo_like.ir.visit import buffers_in, expressions, is_straight, loaded_by, transform, with_blocks
from allo_like.lowering.overlap import stages_of
from hls_backends.rtl.axi.groups import grid_around


@dataclass(frozen=True)
class Order:
    """The dependences among the uses of one array."""

    #: Why reads cannot be fetched ahead, if they cannot.
    obstacle: str = ""
    overwrites_read: bool = False
    overwrites_written: bool = False


def order_of(model: Model, array: Buffer) -> Order:
    uses = model.of_buffer(array)

    def meet(first_writes: bool, second_writes: bool) -> bool:
        def wanted(first: Access, second: Access) -> bool:
            return first.buffer is array and (first.writes, second.writes) == (first_writes, second_writes)

        return any(dependences(model, model.earlier, wanted))

    if not any(use.writes for use in uses):
        return Order()
    if any(isinstance(stmt, For) and stmt.units > 1 for use in uses for stmt in use.site.path):
        return Order("parallel units write it")
    if meet(True, False):
        return Order("it is read after it is written")
    overwrites_read = meet(False, True)
    if overwrites_read and not _token_suffices(uses):
        return Order("one process writes what another reads")
    return Order("", overwrites_read, meet(True, True))


def with_whole_stages(function: Function, arrays: Collection[Buffer]) -> Block:
    """The body, with a loop around each stage that would fall apart when its uses of these are rewritten.

    Every branch and loop of a network is a process, so a put and a get could lose their token and race.
    """

    def sealed(block: Block, is_network: bool) -> Block:
        declarations = [stmt for stmt in block if isinstance(stmt, Declare)]
        if not (is_network or any(isinstance(stmt.buffer, Stream) for stmt in declarations)):
            return block
        stages = stages_of(block)
        if not any(map(is_bare, stages)):
            return block
        whole = ((once("stage", stage, stage[0].span),) if is_bare(stage) else stage for stage in stages)
        return (*declarations, *itertools.chain.from_iterable(whole))

    def is_bare(stage: Block) -> bool:
        used = buffers_in(stage) if is_straight(stage[0]) else loaded_by(*expressions(stage[0]))
        return any(buffer in arrays for buffer in used)

    def inside(stmt: Stmt) -> Stmt:
        return with_blocks(stmt, lambda block: sealed(block, _overlaps(stmt)))

    return sealed(transform(function.body, inside), function.dataflow)


def common_path(paths: Sequence[Sequence[Stmt]]) -> list[Stmt]:
    return [steps[0] for steps in itertools.takewhile(lambda s: len(set(s)) == 1, zip(*paths, strict=False))]


def _token_suffices(uses: Sequence[Access]) -> bool:
    """It does not among a region's kernels, nor where an earlier stage writes for a later iteration."""
    shared = common_path([use.site.path for use in uses])
    own = [stmt for use in uses for stmt in use.site.path[max(len(shared) - 1, 0) :]]
    if any(grid_around(use.site.path) for use in uses) or any(
        isinstance(s, For) and s.concurrent for s in own
    ):
        return False
    reads_last = any(a.writes and not b.writes for a, b in itertools.combinations(uses, 2))
    return not (reads_last and shared and _overlaps(shared[-1]))


def _overlaps(stmt: Stmt) -> bool:
    return isinstance(stmt, For) and (
        stmt.dataflow or any(inner.buffer.ahead for inner in stmt.body if isinstance(inner, Declare))
    )
