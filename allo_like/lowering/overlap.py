"""Overlaps the stages of successive iterations: while one tile is computed, the next is loaded.

The loop is skewed, so that step `t` runs the first stage for tile `t` and each later one for an earlier
tile. A buffer that passes between them gets a copy for each tile in flight. The stages of a step then
share nothing, and become processes like those of any dataflow region.
"""

from __future__ import annotations

from contextlib import suppress
from dataclasses import replace

from allo_like.analysis.effects import Effects
from allo_like.analysis.trips import most_trips
from allo_like.errors import ScheduleError
from allo_like.ir.build import all_of, as_expr, counter, exact, guarded
from allo_like.ir.expr import Var
from allo_like.ir.linear import linear
from allo_like.ir.ops import Op
from allo_like.ir.ports import is_free_running
from allo_like.ir.sizes import sizes_of, storage_for, uses_sizes
from allo_like.ir.stmt import Block, Call, Declare, Design, For, Get, If, Stmt, View, While
from allo_like.ir.substitute import Substitution, captured_bounds
from allo_like.ir.symbols import Banking, Buffer, Lifetime, Partition, Stream
from allo_like.ir.visit import buffers_in, map_bodies, transform, walk


def stages_of(block: Block) -> list[Block]:
    """Each loop, branch and call is a stage, and so is each run of other statements."""
    stages: list[Block] = []
    plain = False
    for stmt in (stmt for stmt in block if not isinstance(stmt, Declare)):
        joins, plain = plain, not isinstance(stmt, For | While | If | Call)
        stages.append((*stages.pop(), stmt) if joins and plain else (stmt,))
    return stages


def overlap_iterations(design: Design) -> Design:
    def overlap(stmt: Stmt) -> Stmt | Block:
        # Where a dependence forbids it, the iterations stay in order, and the report names the array.
        with suppress(ScheduleError):
            if isinstance(stmt, For) and not stmt.spatial and (lags := stage_lags(design, stmt))[-1:] > [0]:
                return overlapped(design, stmt, lags)
        return stmt

    return map_bodies(design, lambda function: transform(function.body, overlap))


def stage_lags(design: Design, loop: For) -> list[int]:
    """By how many iterations each stage runs behind the first."""
    own = [stmt.buffer for stmt in loop.body if isinstance(stmt, Declare)]
    ahead = {b: b.ahead or int(loop.dataflow and bool(b.shape)) for b in own if not isinstance(b, Stream)}
    if not any(ahead.values()) or most_trips(loop) < 2:
        return []
    effects, stages = Effects(design), stages_of(loop.body)
    lags: list[int] = []
    filled_at: dict[Buffer, int] = {}
    for stage in stages:
        reads, writes = effects.of(stage)
        waits = [filled_at[buffer] + ahead[buffer] for buffer in reads - writes if buffer in filled_at]
        lags.append(max([*lags[-1:], *waits], default=0))
        filled_at.update({buffer: lags[-1] for buffer in writes if buffer in ahead})
    return lags


def require_overlap(design: Design, loop: For, buffer: Buffer) -> None:
    """Refuses unless the loop can run as its buffers' `ahead` asks."""
    if most_trips(loop) < 2:
        return
    lags = stage_lags(design, loop)
    users = {
        lag for lag, stage in zip(lags, stages_of(loop.body), strict=True) if buffer in buffers_in(stage)
    }
    if len(users) < 2 or loop.spatial:
        raise ScheduleError(
            f"cannot double-buffer {buffer.name}: no stage of {loop.var.name} fills it for a later one",
            loop.span,
            remedy="give the copy a loop of its own, as buffer_at and cache_read do",
        )
    overlapped(design, loop, lags)


def overlapped(design: Design, loop: For, lags: list[int]) -> Block:
    stages, span = stages_of(loop.body), loop.span
    _require_order_kept(design, loop, stages, lags)
    if joined := _ahead_of_frame(design, stages, lags):
        stages, lags = [sum(stages[: joined + 1], ()), *stages[joined + 1 :]], lags[joined:]
    setup: list[Stmt] = []
    start, end = map(linear, captured_bounds(loop, setup))
    count = end - start
    zero, stop = as_expr(0), (count + lags[-1]).expr()
    step = counter(loop.var.name, zero, stop, span)
    body: list[Stmt] = []
    copies: dict[Buffer, Buffer] = {}
    for declaration in (stmt for stmt in loop.body if isinstance(stmt, Declare)):
        buffer = declaration.buffer
        users = [lag for lag, stage in zip(lags, stages, strict=True) if buffer in buffers_in(stage)] or [0]
        if users[0] == users[-1] or buffer.lifetime is not Lifetime.LOCAL:
            body.append(declaration)
            continue
        if isinstance(buffer, Stream):
            raise ScheduleError(
                f"cannot overlap the iterations of {loop.var.name} across a FIFO", buffer.span
            )
        tiles = users[-1] - users[0] + 1
        banking = (
            Banking(0, Partition.Complete, tiles),
            *(replace(b, dim=b.dim + 1) for b in buffer.banking),
        )
        storage = storage_for((tiles, *sizes_of(buffer)))
        copies[buffer] = replace(buffer, **storage, banking=banking, ahead=0)
        setup.append(replace(declaration, buffer=copies[buffer]))
    for stage, lag in zip(stages, lags, strict=True):
        tile = linear(Var(step)) - lag
        views = {old: View.of(new, (tile % new.shape[0]).expr()) for old, new in copies.items()}
        work = Substitution({loop.var: (start + tile).expr(span)}, views).block(stage)
        due = all_of([exact(Op.GE, Var(step), lag), exact(Op.LT, Var(step), (count + lag).expr())])
        body += guarded(due, work, stage[0].span)
    return (*setup, replace(loop, var=step, start=zero, stop=stop, body=tuple(body), dataflow=True))


def _ahead_of_frame(design: Design, stages: list[Block], lags: list[int]) -> int:
    """How many stages would use the sizes before a frame's first item, as processes of their own."""
    first = next((n for n, stage in enumerate(stages) if any(isinstance(s, Get) for s in walk(stage))), 0)
    return first * (not lags[first] and any(map(uses_sizes, stages[:first])) and is_free_running(design))


def _require_order_kept(design: Design, loop: For, stages: list[Block], lags: list[int]) -> None:
    from allo_like.analysis.dependences import Dependence, carried
    from allo_like.analysis.model import Model

    model = Model(design, (loop,))
    lag_of = {stmt: lag for stage, lag in zip(stages, lags, strict=True) for stmt in stage}
    for dependence in carried(model, loop):
        first, second = (lag_of[access.site.path[1]] for access in (dependence.first, dependence.second))
        overtaken = dependence.pairs.intersect(model.pairs(f"t1 + {second} <= s1 + {first}"))
        if not overtaken.is_empty():
            raise Dependence(model, dependence.first, dependence.second, overtaken).refusal(
                f"cannot overlap the iterations of {loop.var.name}: a tile needs what an earlier one leaves",
                "double-buffer only what the loop does not write back for later tiles",
            )
