"""Primitives on one loop: `split`, `unroll`, `pipeline` and `unfold`."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from allo_like.analysis.effects import is_total
from allo_like.analysis.trips import MOST_COPIES, MOST_INSTANCES, constant_trips, most_trips, trips
from allo_like.errors import ScheduleError
from allo_like.ir.build import as_expr, counter, exact, guarded
from allo_like.ir.expr import Expr, Var
from allo_like.ir.linear import linear
from allo_like.ir.ops import Op
from allo_like.ir.stmt import Block, Design, For, Pipeline, Stmt
from allo_like.ir.substitute import captured, substituted, tidy
from allo_like.ir.symbols import Symbol
from allo_like.ir.visit import transform
from allo_like.schedule.handles import Cursor, whole_number


def split(at: Cursor, factor: int) -> Design:
    factor = whole_number(factor, "the factor of a split", 1)
    loop, span, zero = at.loop, at.loop.span, as_expr(0)
    setup: list[Stmt] = []
    start = captured(f"{loop.var.name}_start", loop.start, setup, loop)
    stop = captured(f"{loop.var.name}_stop", loop.stop, setup, loop)
    count = linear(stop) - linear(start)
    tiles = ((count + (factor - 1)) // factor).expr()
    outer = counter(f"{loop.var.name}.outer", zero, tiles, loop.var.span)
    inner = counter(f"{loop.var.name}.inner", zero, as_expr(factor), loop.var.span)
    offset = linear(Var(outer)) * factor + linear(Var(inner))
    body = substituted(loop.body, {loop.var: (linear(start) + offset).expr(span)})
    if (count % factor).hi:
        body = _guard_innermost(exact(Op.LT, offset.expr(span), count.expr(span), span=span), body, loop)
    tile = replace(loop, var=inner, start=zero, stop=as_expr(factor), body=body, label="")
    return at.replaced_by(
        *setup, replace(loop, var=outer, start=zero, stop=tidy(tiles), body=(tile,), pipeline=None, unroll=1)
    )


def _guard_innermost(condition: Expr, body: Block, loop: For) -> Block:
    """Keeps a perfect nest perfect."""
    match body:
        case (For() as inner,) if constant_trips(inner) is not None and is_total(inner.start):
            return (replace(inner, body=_guard_innermost(condition, inner.body, loop)),)
    return guarded(condition, body, loop.span)


def unroll(at: Cursor, factor: int) -> Design:
    factor = whole_number(factor, "the factor of an unroll", 0)
    copies = min(factor or most_trips(at.loop), most_trips(at.loop))
    if copies > MOST_COPIES:
        count = constant_trips(at.loop) or "a run-time number of"
        raise ScheduleError(
            f"cannot unroll {at.loop.var.name}: it has {count} iterations, and the limit is {MOST_COPIES} copies",
            at.loop.span,
            remedy="give a smaller factor",
        )
    return at.replaced_by(replace(at.loop, unroll=factor))


def pipeline(at: Cursor, initiation_interval: int, rewind: bool) -> Design:
    ii = whole_number(initiation_interval, "the initiation interval (0 turns pipelining off)", 0)
    return at.replaced_by(replace(at.loop, pipeline=Pipeline(ii, bool(rewind))))


def unfold(band: Cursor, axes: Sequence[int]) -> Design:
    depths = sorted(whole_number(axis, "an axis of a band", 0) for axis in axes)
    if not depths or depths != list(range(depths[0], depths[-1] + 1)):
        raise ScheduleError(f"unfold takes consecutive depths, not {list(axes)}", band.loop.span)
    nest = [band.loop]
    while len(nest) <= depths[-1]:
        inner = [stmt for stmt in nest[-1].body if isinstance(stmt, For)]
        if len(inner) != 1:
            raise ScheduleError(
                f"band {band.loop.label} has no single loop at depth {len(nest)}",
                nest[-1].span,
                remedy=f"its loops are {', '.join(loop.var.name for loop in nest)}, at depths from 0",
            )
        nest.append(inner[0])
    grid = nest[depths[0] :]
    instances = 1
    for loop in grid:
        if loop.start.lo != loop.start.hi or constant_trips(loop) is None:
            raise ScheduleError(
                f"cannot unfold {loop.var.name}: its bounds are not constant",
                loop.span,
                remedy="loop over the whole range, and guard the body with an `if`",
            )
        instances *= max(trips(loop).hi, 0)
    if instances > MOST_INSTANCES:
        raise ScheduleError(
            f"cannot unfold {instances} processing elements: the limit is {MOST_INSTANCES}",
            grid[0].span,
            remedy="split the loops, and unfold the inner parts",
        )
    require_no_race(replace(band, loop=grid[0]), grid)
    spatial = with_directives((grid[0],), {loop.var: {"spatial": True} for loop in grid})
    return replace(band, loop=grid[0]).replaced_by(*spatial)


def with_directives(block: Block, changes: Mapping[Symbol, Mapping[str, Any]]) -> Block:
    """Sets fields of the loops that count the given variables."""

    def change(stmt: Stmt) -> Stmt:
        return replace(stmt, **changes[stmt.var]) if isinstance(stmt, For) and stmt.var in changes else stmt

    return transform(block, change)


def require_no_race(at: Cursor, grid: Sequence[For]) -> None:
    """Refuses if two iterations of the nested loops `grid`, which start at `at`, write one element."""
    from allo_like.analysis.dependences import carried, is_handover
    from allo_like.analysis.model import Model

    model = Model.of(at.design, at.function, at.loop)
    for loop in grid:
        for race in carried(model, loop, lambda a, b: a.writes and b.writes and not is_handover(a, b)):
            raise race.refusal(
                f"cannot unfold {loop.var.name}: two processing elements would race to write "
                f"{race.first.buffer.name}",
                "unfold only loops whose iterations write different elements",
            )
