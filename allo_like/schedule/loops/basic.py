"""Primitives on one loop: `split`, `unroll`, `pipeline` and `unfold`."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from allo_like.analysis.effects import is_total
from allo_like.analysis.trips import MOST_COPIES, constant_trips, is_settled, most_trips, trips
from allo_like.errors import ScheduleError
from allo_like.ir.build import as_expr, counter, exact, guarded
from allo_like.ir.expr import Expr, Var
from allo_like.ir.linear import linear
from allo_like.ir.ops import Op
from allo_like.ir.stmt import Block, Design, For, Pipeline, Stmt
from allo_like.ir.substitute import captured_bounds, substituted, tidy
from allo_like.ir.symbols import Symbol
from allo_like.ir.visit import transform
from allo_like.schedule.handles import Cursor, whole_number


def split(at: Cursor, factor: int) -> tuple[Design, Symbol, Symbol]:
    """Also returns the two new loop variables."""
    factor = whole_number(factor, "the factor of a split", 1)
    loop, span, zero = at.loop, at.loop.span, as_expr(0)
    setup: list[Stmt] = []
    start, stop = captured_bounds(loop, setup)
    count = linear(stop) - linear(start)
    tiles = ((count + (factor - 1)) // factor).expr()
    outer = counter(f"{loop.var.name}.outer", zero, tiles, loop.var.span)
    inner = counter(f"{loop.var.name}.inner", zero, as_expr(factor), loop.var.span)
    offset = linear(Var(outer)) * factor + linear(Var(inner))
    body = substituted(loop.body, {loop.var: (linear(start) + offset).expr(span)})
    if (count % factor).hi:
        body = guard_innermost(exact(Op.LT, offset.expr(span), count.expr(span), span=span), body, loop)
    tile = replace(
        loop, var=inner, start=zero, stop=as_expr(factor), body=body, label="", units=1, pragmas=()
    )
    whole = replace(
        loop, var=outer, start=zero, stop=tidy(tiles), body=(tile,), pipeline=None, unroll=1, dataflow=False
    )
    return at.replaced_by(*setup, whole), outer, inner


def guard_innermost(condition: Expr, body: Block, loop: For, reductions: bool = True) -> Block:
    """Keeps a perfect nest perfect, or without `reductions` only as far as its first reduction loop."""
    match body:
        case (For() as inner,) if (
            is_settled(trips(inner))
            and is_total(inner.start)
            and is_total(inner.stop)
            and (reductions or not inner.reduction)
        ):
            return (replace(inner, body=guard_innermost(condition, inner.body, loop, reductions)),)
    return guarded(condition, body, loop.span)


def unroll(at: Cursor, factor: int) -> Design:
    factor = whole_number(factor, "the factor of an unroll", 0)
    copies = min(factor or most_trips(at.loop), most_trips(at.loop))
    if copies > MOST_COPIES:
        count = constant_trips(at.loop) or f"up to {most_trips(at.loop)}"
        raise ScheduleError(
            f"cannot unroll {at.loop.var.name}: it has {count} iterations, and the limit is {MOST_COPIES}",
            at.loop.span,
            remedy="give a smaller factor",
        )
    return at.replaced_by(replace(at.loop, unroll=factor))


def pipeline(at: Cursor, initiation_interval: int, rewind: bool, share: bool = False) -> Design:
    ii = whole_number(initiation_interval, "the initiation interval (0 turns pipelining off)", 0)
    return at.replaced_by(replace(at.loop, pipeline=Pipeline(ii, bool(rewind), share=bool(share))))


def require_constant_trips(loop: For, verb: str) -> int:
    count = constant_trips(loop)
    if count is None:
        raise ScheduleError(
            f"cannot {verb}: the length of {loop.var.name} is not constant", loop.span, remedy="give a number"
        )
    return count


def with_directives(block: Block, changes: Mapping[Symbol, Mapping[str, Any]]) -> Block:
    """Sets fields of the loops that count the given variables."""

    def change(stmt: Stmt) -> Stmt:
        return replace(stmt, **changes[stmt.var]) if isinstance(stmt, For) and stmt.var in changes else stmt

    return transform(block, change)
