"""`jam`: runs neighbouring iterations of an outer loop side by side, a statement at a time."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace

from allo_like.analysis.accesses import Access
from allo_like.analysis.dependences import carried
from allo_like.analysis.effects import Effects, is_total
from allo_like.analysis.model import Model, lex_less
from allo_like.analysis.trips import MOST_COPIES, trips
from allo_like.errors import ScheduleError
from allo_like.ir.build import as_expr, counter, exact
from allo_like.ir.expr import Var
from allo_like.ir.linear import Linear, linear
from allo_like.ir.ops import Op
from allo_like.ir.stmt import Block, Call, Declare, Design, For, Stmt, View, While
from allo_like.ir.substitute import Substitution, substituted
from allo_like.ir.symbols import Buffer
from allo_like.ir.visit import expressions, loaded_by, symbols_in, walk, with_blocks
from allo_like.schedule.handles import Cursor, whole_number
from allo_like.schedule.loops.perfect import expanded


def jam(at: Cursor, factor: int) -> Design:
    factor = whole_number(factor, "the factor", 1)
    if factor > MOST_COPIES:
        raise ScheduleError(f"cannot jam {factor} iterations: the limit is {MOST_COPIES}", at.loop.span)
    require_one_shape(at.design, at.loop)
    require_jammable(Model.of(at.design, at.function, at.loop), at.loop)
    return at.replaced_by(*jammed(at.loop, [factor]))


def is_step(stmt: Stmt) -> bool:
    """Whether each lane runs the statement as a whole: it has no loop that is not unrolled."""
    return not any(isinstance(s, While) or (isinstance(s, For) and s.unroll != 0) for s in walk([stmt]))


def require_one_shape(design: Design, loop: For) -> None:
    """All the iterations have to take the same way through the loops inside."""
    changing = Effects(design).writes([loop])
    for stmt in (stmt for stmt in walk([loop]) if stmt is loop or not is_step(stmt)):
        deciding = expressions(stmt)
        varies = loop.var in symbols_in(*deciding) or not changing.isdisjoint(loaded_by(*deciding))
        concurrent = isinstance(stmt, For) and (stmt.spatial or stmt.dataflow)
        if isinstance(stmt, While) or concurrent or varies or not all(map(is_total, deciding)):
            raise ScheduleError(
                f"cannot jam {loop.var.name}: its iterations may take different ways through this line",
                stmt.span,
                remedy="jam a loop on which no inner loop's bounds or conditions depend",
            )


def require_jammable(model: Model, loop: For) -> None:
    """No iteration may need what an earlier one does at a later step."""
    lane = 2 * len(model.bodies[loop].loops) - 1

    def step_of(access: Access) -> Stmt:
        inside = access.site.path[access.site.path.index(loop) + 1 :]
        return next((stmt for stmt in inside if is_step(stmt) or isinstance(stmt, Call)), access.stmt)

    for found in carried(model, loop):
        step, path = step_of(found.first), found.first.site.path
        around = sum(isinstance(stmt, For) for stmt in path[: path.index(step)])
        last = 2 * around if step is step_of(found.second) else model.width
        overtaken = found.pairs.intersect(model.pairs(lex_less(range(lane + 1, last), "t", "s")))
        if not overtaken.is_empty():
            raise replace(found, pairs=overtaken).refusal(
                f"cannot jam {loop.var.name}: that would reverse a dependence",
                "jam a loop whose iterations are independent",
            )


def jammed(loop: For, factors: Sequence[int], whole: Callable[[Stmt], bool] = is_step) -> Block:
    """Tiles of the first factor, then tiles of the next for what is left, and so on; the last go singly.

    Each lane runs a `whole` statement before the next lane does.
    """
    count = trips(loop) if trips(loop).lo >= 0 else linear(exact(Op.MAX, trips(loop).expr(), 0))
    start, name = linear(loop.start), loop.var.name
    parts: list[Stmt] = []
    for factor in (*factors, 1):
        if (tiles := count // factor).hi > 0:
            suffix = "" if not parts else ".rest" if factor == 1 else f".by{factor}"
            label = loop.label and loop.label + suffix.replace(".", "_")
            parts.append(replace(_tiles(loop, name + suffix, start, tiles, factor, whole), label=label))
        start, count = start + tiles * factor, count % factor
    return tuple(parts)


def _tiles(
    loop: For, name: str, start: Linear, count: Linear, factor: int, whole: Callable[[Stmt], bool]
) -> For:
    zero, stop, width, span = as_expr(0), count.expr(), as_expr(factor), loop.span
    tile = counter(name, zero, stop, loop.var.span)
    lanes = For(counter(f"{loop.var.name}.lane", zero, width, span), zero, width, (), unroll=0, span=span)
    views: dict[Buffer, View] = {}

    def in_lanes(block: Block) -> Block:
        result: list[Stmt] = []
        for stmt in block:
            if isinstance(stmt, Declare):
                views[stmt.buffer] = expanded(stmt.buffer, [lanes])
                result.append(replace(stmt, buffer=views[stmt.buffer].buffer))
            elif whole(stmt):
                value = (first + linear(Var(lanes.var))).expr(span)
                result.append(replace(lanes, body=Substitution({loop.var: value}, views).block((stmt,))))
            else:
                result.append(with_blocks(stmt, in_lanes))
        return tuple(result)

    first = start + linear(Var(tile)) * factor
    body = (
        substituted(in_lanes(loop.body), {})
        if factor > 1
        else substituted(loop.body, {loop.var: first.expr()})
    )
    return replace(loop, var=tile, start=zero, stop=stop, body=body)
